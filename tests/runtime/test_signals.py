"""An exception from a signal handler reaches the caller, wherever it falls."""

import ctypes
import functools
import operator
import signal
import sys

import numpy as np
import pytest

import tensolve
from tensolve.graph.guards import CallForm, Computed, Is
from tensolve.trace.lifting.tracer import StandIn
from tests.runtime.handmade import DECLINED, function
from tests.systems import WINDOWS, posix

X = np.arange(20.0)
SIGNAL = signal.SIGBREAK if WINDOWS else signal.SIGUSR1


class Expired(Exception):
    pass


@pytest.fixture
def handle():
    before = signal.getsignal(SIGNAL)
    yield functools.partial(signal.signal, SIGNAL)
    signal.signal(SIGNAL, before)
    sys.setprofile(None)


def raising(error):
    def handler(number, frame):
        del number, frame
        raise error

    return handler


def signal_on_entering(name, file=""):
    """A signal arrives as the next function of this name begins."""

    def watch(frame, event, _):
        code = frame.f_code
        if event == "call" and code.co_name == name and file in code.co_filename:
            sys.setprofile(None)
            signal.raise_signal(SIGNAL)

    sys.setprofile(watch)


def guarded(x):
    try:
        return np.exp(-x) * 3
    except (Exception, KeyboardInterrupt):
        return x


def swallows_all(x):
    try:
        return np.exp(-x) * 5
    except:  # noqa: E722
        return x


@pytest.mark.parametrize("error", [Expired, TimeoutError, ValueError, RecursionError])
@pytest.mark.parametrize(
    ("name", "file", "device"),
    [
        ("_lift_array", "lifter", None),
        ("elementwise_order", "operands", None),
        ("open_privately", "system", None),
        ("fuse", "fuse", None),
        ("libraries", "loader", None),
        ("finish", "assemble", None),
        ("elementwise_order", "operands", "cuda-sim"),
        ("fuse", "fuse", "cuda-sim"),
    ],
)
def test_a_first_call_raises_it_and_the_next_compiles(
    name, file, device, error, handle, tmp_path, monkeypatch
):
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path))
    compiled = tensolve.jit(lambda x: x * 7 + 1, strict=True, device=device)
    handler = raising(raised := error())
    handle(handler)
    signal_on_entering(name, file)
    with pytest.raises(error) as caught:
        compiled(X)
    assert caught.value is raised
    assert signal.getsignal(SIGNAL) is handler
    np.testing.assert_array_equal(compiled(X), X * 7 + 1)


@pytest.mark.parametrize("plain", [guarded, swallows_all])
def test_the_traced_function_cannot_catch_it(plain, handle):
    compiled = tensolve.jit(plain, strict=True)
    handle(raising(Expired))
    signal_on_entering("elementwise_order")
    with pytest.raises(Expired):
        compiled(X)
    np.testing.assert_allclose(compiled(X), plain(X))


def test_a_handler_runs_once_among_real_objects(handle):
    seen, inner = [], tensolve.jit(lambda x: x - 2, strict=True)

    def handler(_, frame):
        seen.append(inner(X))
        while frame:
            assert not any(isinstance(x, StandIn) for x in frame.f_locals.values())
            frame = frame.f_back
        signal.signal(SIGNAL, signal.SIG_IGN)

    handle(handler)
    signal_on_entering("elementwise_order")
    np.testing.assert_array_equal(tensolve.jit(lambda x: -x, strict=True)(X), -X)
    np.testing.assert_array_equal(seen, [X - 2])
    assert signal.getsignal(SIGNAL) is signal.SIG_IGN


@posix
def test_compiling_leaves_the_systems_side_of_a_handler_alone(handle):
    def action():
        found = ctypes.create_string_buffer(512)
        ctypes.CDLL(None).sigaction(SIGNAL, None, found)
        return found.raw[:16], found.raw[136:140]  # The mask between has padding.

    handle(raising(Expired))
    signal.siginterrupt(SIGNAL, False)
    before = action()
    tensolve.jit(lambda x: x / 3)(X)
    assert action() == before


class Alarm:
    def __call__(self, *args):
        signal.signal(SIGNAL, signal.SIG_IGN)
        raise KeyError


@pytest.mark.parametrize("handler", [raising(KeyError), Alarm()])
def test_a_guard_that_runs_python_lets_it_through(handler, handle):
    def passes(ask):
        guards = [CallForm(0, ()), Is(Computed(ask, ()), None)]
        return function(guards)() != DECLINED

    handle(handler)
    assert not passes(lambda: operator.getitem({}, 0))
    with pytest.raises(KeyError):
        passes(lambda: signal.raise_signal(SIGNAL))
