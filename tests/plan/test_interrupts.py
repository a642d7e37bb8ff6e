"""Ctrl-C waits only for quick passes, and leaves no assignment half done."""

import numpy as np
import pytest

from tensolve.codegen.cpu.backend import emit
from tensolve.codegen.cpu.target import host
from tensolve.kernel.nodes import Apply, Running
from tensolve.plan import interrupts
from tensolve.program.steps import Launch
from tests.compiling import assert_compiles, plan_of, whole


def chain(x):
    for _ in range(6):
        x = np.sin(x)
    return x


def kick(x, y):
    x[0] += np.sin(y[0, :, None] - y[1]).sum(axis=1)


def settle(x, y):
    x[1:] = chain(x[:-1])


def smooth(x, y):
    x[1:] += x[:-1]


def scatter(x, y):
    np.add.at(x, np.arange(len(x)) // 2, chain(y))


def scan(x, y):
    return np.cumsum(chain(y))


def only_read(x, y):
    x[0] = 0
    return chain(x)


def stops(plan):
    return [x.stops for x in emit(plan, host()).steps if isinstance(x, Launch)]


@pytest.mark.parametrize("function", [kick, settle, scatter, scan])
def test_costly_values_are_made_where_a_signal_can_stop_them(function, monkeypatch):
    monkeypatch.setattr(interrupts, "_LONG", 1000)
    plan = plan_of(function, whole(40, 50), whole(40, 50))
    last = plan.fusion.kernels[-1]
    assert not plan.bands and stops(plan)[0] == "within"
    assert not any(isinstance(x, Apply) and x.op == "sin" for x in last.values)
    assert function is not scan or any(isinstance(x, Running) for x in last.values)
    assert_compiles(function, lambda: [(whole(40, 50), whole(40, 50))], slack=1)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (kick, ["before"]),
        (smooth, ["within", "before", "never"]),
        (only_read, ["before", "within"]),
    ],
)
def test_where_each_launch_stops(function, expected):
    assert stops(plan_of(function, whole(40, 50), whole(40, 50))) == expected
