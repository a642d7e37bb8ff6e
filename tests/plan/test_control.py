"""What planning makes of the bodies of loops: no copies, and nothing done twice."""

import numpy as np
import pytest

import tensolve
from tensolve.graph.nodes import Check, Contract, Repeat
from tensolve.graph.traverse import walk
from tensolve.plan.kinds import Once
from tensolve.trace import History, trace
from tests.compiling import plan_of, whole
from tests.control_oracle import assert_same_calls
from tests.passes import assert_stages_agree
from tests.plan.test_lifting import function_of

START = "u, v, w = a + 0, b + 0, c + 0\nfor t in range(n):\n "
END = "\nc[:] = u + 2 * v + 3 * w"

KERNELS_IN_A_STEP = {
    "u, v = v, u": 0,
    "w[1:] = u[:-1] - v[1:]; u, v, w = v, w, u": 1,
    "u += 2 * w; v -= u % 3": 1,
    "z = u[::-1] + 1\n if z.sum() > 9: u = z": 1,
    "u += 1\n if u[0, t] > 3: break\n v, w = w, v": 1,
}
HOISTED = [
    "u = u % 5 + np.floor(np.log(a) > 1)",
    "if u[t, 0] > 0: u = u % 5 - a @ b",
    "for k in range(t): v = v[::-1] + np.sort(a, 0)",
    "u[0, 0] = x[p[t]]; v = v[::-1] + (np.log(a) > 1)",
]


def arguments(steps=4, size=9):
    return *whole(3, size, size), *whole(2, size), np.arange(size)[::-1] + 1, steps


def bodies(plan):
    for planned in plan.bodies.values():
        for body in planned:
            yield from (body, *bodies(body))


def assert_does_as_python(function):
    plan = assert_stages_agree(function, *arguments())
    makers = [arguments, lambda: arguments(0), lambda: arguments(7, 30)]
    assert_same_calls(tensolve.jit(function, strict=True), function, makers)
    return plan


@pytest.mark.parametrize("step", KERNELS_IN_A_STEP)
def test_no_step_copies_an_array(step):
    plan = assert_does_as_python(function_of(START + step + END))
    kernels = [x for body in bodies(plan) for x in body.fusion.kernels]
    assert len(kernels) == KERNELS_IN_A_STEP[step]


@pytest.mark.parametrize("step", HOISTED)
def test_an_invariant_waits_for_the_first_step_that_needs_it(step):
    plan = assert_does_as_python(function_of(START + step + END))
    assert any(isinstance(x, Once) for x in walk(plan.fusion.graph))


def test_a_loop_carries_only_what_it_changes_and_something_reads():
    def function(u, v, n):
        unread, same = u.copy(), v.copy()
        for _ in range(n):
            unread, same, u = unread[::-1].copy(), same, u[::-1] + same
        return u

    graph = trace(function, (*whole(2, 9), 3), {}, History()).graph
    (loop,) = (x for x in graph.nodes if isinstance(x, Repeat))
    assert sum(bool(x.shape) for x in loop.consumed) == 1


@pytest.mark.parametrize(
    ("step", "is_reordered"),
    [
        ("x = np.tanh(a[:, t:] @ b[t:] @ x)", True),
        ("x = np.tanh(a[:, :t] @ b[:t] @ x + 1)", True),
        ("x = (a + t) @ b @ np.sqrt(x)", False),
    ],
)
def test_a_new_order_stays_where_its_error_can_be_redone(step, is_reordered):
    function = function_of(f"for t in range(n):\n {step}")

    def positive():
        a, b, *others = arguments(40, 100)
        return abs(a) / 1000, abs(b) / 100, *map(abs, others)

    nodes = [
        x
        for body in bodies(plan_of(function, *positive()))
        for x in walk(body.fusion.graph)
    ]
    assert any(isinstance(x, Check) and x.amends for x in nodes) == is_reordered
    assert any(isinstance(x, Contract) for x in nodes) != is_reordered
    assert_same_calls(tensolve.jit(function, strict=True), function, [positive])
