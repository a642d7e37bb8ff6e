"""A signal that stops a loop leaves the caller's objects as after some whole steps."""

import io
import signal
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cpu.target import host
from tensolve.graph.nodes import Repeat
from tensolve.graph.traverse import walk
from tensolve.pipeline import Compiler, Options
from tensolve.trace.history import History
from tensolve.trace.run import trace
from tests.systems import signalling

ENDLESS = 10**15


class Alarm(Exception):
    pass


@contextmanager
def alarm(is_due, times=1):
    """Raise once an array shows progress, so never in the compilation."""
    left = list(range(times))

    def ring(*_):
        if left and is_due():
            raise Alarm(left.pop())

    with signalling(ring, 0.002, 0.002), pytest.raises(Alarm, match="0"):
        yield


class Model:
    def __init__(self, size):
        self.steps, self.t, self.calls, self.history = 0, 0.0, 0, []
        self.w, self.u = np.zeros(size), np.zeros(size)
        self.table = {"sum": 0.0}

    def step(self):
        self.u += 1.0
        self.w = self.w + 2.0
        self.t += 0.5
        self.table["sum"] += self.w[0]
        self.steps += 1

    def check(self):
        n = self.steps
        assert n > 0
        assert (self.u == n).all()
        assert (self.w == 2 * n).all()
        assert (self.t, self.table) == (n / 2, {"sum": n * (n + 1)})


def stopped(function, m, *arguments):
    with alarm(lambda: m.u.flat[0] > 0):
        tensolve.jit(function, strict=True)(m, *arguments)
    return m


def counted(m, n):
    for _ in range(n):
        m.step()


def conditional(m, n):
    while m.t < n:
        m.step()


def nested(m, n):
    for _ in range(n):
        m.calls += 1
        for _ in range(n):
            m.step()


@pytest.mark.parametrize("size", [3, 1000, 300_000])
@pytest.mark.parametrize("function", [counted, conditional, nested])
def test_parts_agree(function, size):
    m = stopped(function, Model(size), ENDLESS)
    m.check()
    assert m.calls == (function is nested)


def test_history_is_kept():
    def train(m, n):
        for _ in range(n):
            m.step()
            m.history.append(m.w.sum())

    m = stopped(train, Model(5000), ENDLESS)
    m.check()
    assert m.history == [10_000 * (k + 1) for k in range(m.steps)]


def test_variable_that_no_step_reads():
    last = None

    def run(m, n):
        nonlocal last
        for k in range(n):
            m.u += 1.0
            last = m.new = k

    m = stopped(run, Model(100), ENDLESS)
    assert last == m.new == m.u[0] - 1


def test_loop_that_stores_nothing_itself():
    def run(m, n):
        m.calls += 1
        m.history.append(m.u.sum())
        for _ in range(n):
            m.u += 1.0
        m.calls += 1

    m = stopped(run, Model(100), ENDLESS)
    assert (m.calls, m.history) == (1, [0.0])
    assert (m.u == m.u[0]).all()


def test_endless_steps_on_several_threads():
    def run(m, n):
        m.calls += 1
        for k in range(len(m.u)):
            while m.u[k] < n:
                m.u[k] += 1.0
        m.calls += 1

    assert stopped(run, Model(100_000), ENDLESS).calls == 1


def test_output_in_the_loop():
    def run(m, n, log):
        for k in range(n):
            m.step()
            if k % 1000 == 999:
                print(k, file=log)

    m = Model(5000)
    with alarm(lambda: m.u[0] > 20_000):  # By then the handlers are wrapped.
        tensolve.jit(run, strict=True)(m, ENDLESS, io.StringIO())
    m.check()


def test_value_that_cannot_be_stored_still_compiles():
    def run(m, n):
        m.table = {1, 2}
        for _ in range(n):
            m.u += 1.0
        m.table = None

    tensolve.jit(run, strict=True)(m := Model(100), 1000)
    assert (m.table, m.u[0]) == (None, 1000)


@pytest.mark.parametrize("repeat", range(4))
def test_library_call_in_every_step(repeat):
    def run(m, n, a):
        for _ in range(n):
            m.x = np.linalg.solve(a, m.w)
            m.step()

    m, handler = Model(20), signal.getsignal(signal.SIGINT)
    with alarm(lambda: m.u[0] > 3000):
        tensolve.jit(run, strict=True)(m, ENDLESS, np.eye(20))
    m.check()
    assert (m.x == m.w - 2).all()
    assert signal.getsignal(signal.SIGINT) is handler


def test_stencil_in_time_tiles():
    def run(m, n):
        m.calls += 1
        for _ in range(n):
            m.w[1:-1] = (m.u[:-2] + m.u[2:]) / 2 + 1
            m.u[1:-1] = m.w[1:-1]

    m = Model((4000, 2000))
    with alarm(lambda: m.u[1, 0] > 0):
        tensolve.jit(run, strict=True)(m, 10**6)
    assert m.calls == 1
    assert (m.u == m.w).all()


def counting_stencil(u, w, n):
    for _ in range(n):
        w[1:-1] = np.maximum(u[:-2], u[2:]) + 1
        u[1:-1] = w[1:-1]


def counting_sweep(u, w, n):
    for _ in range(n):
        for i in range(1, len(u) - 1):
            for j in range(1, u.shape[1]):
                u[i, j] += 1 + 0 * (u[i, j - 1] + u[i - 1, j])


@pytest.mark.parametrize("function", [counting_stencil, counting_sweep])
def test_arguments_are_left_as_by_the_written_order(function):
    u, w = np.zeros((2, 2000, 2000))
    compiled = tensolve.jit(function, strict=True)
    for _ in range(3):
        u[:] = w[:] = 0
        with alarm(lambda: u[1, 1] > 0):
            compiled(u, w, 10**6)
        steps = u[1:-1, 1:].ravel()
        assert steps[0] - steps[-1] <= 1
        assert (np.diff(steps) <= 0).all()


def test_a_lifted_loop_writes_all_its_arrays_or_none():
    def count(u, w, n):
        for _ in range(n):
            for i in range(len(u)):
                u[i] += 1
                w[i] += 1

    compiled = tensolve.jit(count, strict=True)
    for _ in range(8):
        u, w = np.zeros(10**6), np.zeros(10**6)
        with alarm(lambda u=u: u[0] > 0):
            compiled(u, w, 10**6)
        assert (u - w).sum() <= 1


def test_columns_are_left_whole():
    def count(u, n):
        for _ in range(n):
            for k in range(1, u.shape[1]):
                u[:, k] += 1 + 0 * u[:, k - 1]

    u = np.zeros((2000, 2000))
    with alarm(lambda: u[0, 1] > 0):
        tensolve.jit(count, strict=True)(u, 10**6)
    assert (u == u[0]).all()


class SlowLog(io.StringIO):
    """It counts as a stream of the standard library's."""

    __module__ = "io"

    def __init__(self, at_last):
        self.at_last = at_last

    def write(self, text):
        time.sleep(0.0002)
        if text == "99":
            self.at_last()


def logged(m, n, log):
    for k in range(n):
        m.step()
        print(k, file=log)
    m.calls += 1


def test_interrupt_in_the_last_step_is_raised_after_the_stores():
    m, log = Model(100), SlowLog(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        tensolve.jit(logged, strict=True)(m, 100, log)
    m.check()
    assert (m.steps, m.calls) == (100, 1)


def test_second_signal_does_not_wait():
    is_stuck = threading.Event()
    log = SlowLog(lambda: is_stuck.set() or time.sleep(1000))
    with alarm(is_stuck.is_set, times=2):
        tensolve.jit(logged, strict=True)(Model(100), ENDLESS, log)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_loops_are_still_lifted_and_shared():
    def run(m, x):
        m.calls += 1
        for k in range(len(x)):
            m.t += x[k] * x[k]
        for k in range(len(x)):
            while m.u[k] < x[k]:
                m.u[k] += 1.0

    x = np.ones(10**5)
    traced = trace(run, (Model(len(x)), x), {}, History())
    plan = Compiler(traced.graph, Options(), host()).plan_for(traced.sizes)
    assert plan.liftings[0].obstacle is None
    loops = (x for x in walk(plan.fusion.graph) if isinstance(x, Repeat))
    assert "shared" in {loop.threads for loop in loops}


def test_sum_whose_terms_are_computed_apart():
    def run(m, n):
        for k in range(n):
            z = k * 1e-9
            while z < 1e4:
                z = z * 1.001 + 0.001
            m.u[k] = 1.0
            m.t += 1.0 + (z < 0)

    m = stopped(run, Model(10**6), 10**6)
    assert m.t == m.u.sum()


def test_gpu_has_no_safe_points():
    tensolve.jit(counted, strict=True, device="cuda-sim")(m := Model(64), 50)
    m.check()


def test_raise_after_a_library_call_makes_the_latest_stores():
    def run(m, n, a):
        for _ in range(n):
            if m.t > 20:
                raise Alarm
            m.x = np.linalg.solve(a, m.w)
            m.step()

    with pytest.raises(Alarm):
        tensolve.jit(run, strict=True)(m := Model(20), 1000, np.eye(20))
    m.check()


def test_swapped_buffers_and_random_draws():
    def run(m, n, rng):
        for _ in range(n):
            m.w[:] = m.u + 1.0
            m.u, m.w = m.w, m.u
            m.history.append(rng.random())

    m, rng, plain = Model(1000), np.random.default_rng(1), np.random.default_rng(1)
    buffers = {id(m.u), id(m.w)}
    stopped(run, m, ENDLESS, rng)
    assert {id(m.u), id(m.w)} == buffers
    assert m.u[0] == m.w[0] + 1 == len(m.history)
    assert [*m.history, rng.random()] == plain.random(len(m.history) + 1).tolist()


def test_loop_with_nothing_but_a_safe_point():
    def run(m, n):
        m.calls += 1
        for _ in range(n):
            pass

    tensolve.jit(run, strict=True)(m := Model(1), 1000)
    assert m.calls == 1
