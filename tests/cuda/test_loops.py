"""Loops and branches on a GPU: their results, and what the host does for each step."""

import signal
import warnings
from collections import Counter

import numpy as np
import pytest

import tensolve
from tensolve.ptxsim import Simulator
from tensolve.runtime.cuda import gpu
from tensolve.runtime.cuda.gpu import Gpu
from tests.control_cases import CASES
from tests.control_oracle import assert_same_calls
from tests.cuda.running import assembled, on_gpu, whole  # noqa: F401

simulated = tensolve.jit(strict=True, device="cuda-sim")


class Counting(Simulator):
    def __init__(self, runs_kernels=True, **options):
        super().__init__(**options)
        self.counts, self._runs_kernels = Counter(), runs_kernels

    def launch(self, *arguments):
        self.counts["launches"] += 1
        if self._runs_kernels:
            super().launch(*arguments)

    def batch(self, launches):
        self.counts["batches"] += 1
        return super().batch(launches)

    def allocate(self, size):
        self.counts["allocations"] += 1
        return super().allocate(size)

    def copy_in(self, *arguments):
        self.counts["uploads"] += 1
        super().copy_in(*arguments)

    def copy_out(self, *arguments):
        self.counts["reads"] += 1
        super().copy_out(*arguments)


def diffuse(u, steps):
    for _ in range(steps):
        u = u + 0.25 * (np.roll(u, 1) - np.roll(u, -1))
    return u


def leapfrog(before, now, steps):
    """The arguments change places, and either may be the result."""
    for step in range(steps):
        before[1:] += now[:-1] * step
        before, now = now, before
    return now


def count_on_the_host(u, steps):
    odd, total = False, 0
    for step in range(steps):
        if step % 3 == 0 or odd:
            total += step
        u = u + total
        odd = not odd
    return u, total, odd


def sum_on_the_gpu(u, steps):
    positive = np.int64(0)
    for _ in range(steps):
        u = u - 1
        positive += (u > 0).sum()
    return positive


def halve_until_small(u, steps):
    for step in range(steps):  # noqa: B007
        u = u / 2
        if np.abs(u).max() < 1e-30:
            break
    return u, step


def shrink(u, steps):
    out = u.copy()
    for step in range(steps):
        out[step:] += np.cumsum(out[step:]) % 3
    return out


def hoist(u, steps):
    total = u * 0
    for step in range(steps):
        total += np.exp(np.sin(u) * np.cos(u)) * step
    return total


def solve_each_step(u, steps):
    matrix, history = np.eye(len(u)) * 2 + 0.01, []
    for _ in range(steps):
        u = np.linalg.solve(matrix, u)
        history.append(u.sum())
    return u, np.array(history)


def grow(u, steps):
    while len(u) < 10 * steps:
        u = np.concatenate([u, u[::2] + 1])
    return u


PER_STEP = {
    diffuse: (1, 0),
    count_on_the_host: (1, 0),
    sum_on_the_gpu: (2, 0),
    halve_until_small: (1, 1),
    shrink: (2, 0),
    hoist: (1, 0),
}
"""At most so many launches, and so many values read back."""


@pytest.mark.usefixtures("assembled")
@pytest.mark.parametrize("function", [*PER_STEP, solve_each_step, grow])
def test_any_number_of_steps(function):
    sizes = (20, 9), (21, 10), (33, 2), (20, 1), (20, 0)
    makers = [lambda n=n, k=k: (whole(n, dtype="f8"), k) for n, k in sizes]
    assert_same_calls(simulated(function), function, makers)


@pytest.mark.parametrize("name", list(CASES)[:24])
def test_traps(name):
    """A long loop over elements would be too many launches to interpret."""
    function, makers = CASES[name]
    short = [make for make in makers if all(np.size(x) < 45 for x in make())]
    assert_same_calls(tensolve.jit(function, device="cuda-sim"), function, short)


def test_arguments_change_places():
    makers = [lambda k=k: (whole(33), whole(34)[1:], k) for k in (9, 10, 0)]
    assert_same_calls(simulated(leapfrog), leapfrog, makers)


@pytest.mark.parametrize("function", PER_STEP)
def test_the_work_of_a_step(function):
    driver, counts = Counting(), []
    compiled = on_gpu(Gpu(driver), function)
    for steps in (9, 19):
        driver.counts.clear()
        with np.errstate(all="ignore"):
            compiled(whole(40, dtype="f8"), steps)
        counts.append(Counter(driver.counts))
    more, (launches, reads) = counts[1] - counts[0], PER_STEP[function]
    assert 0 < more["launches"] <= 10 * launches and more["reads"] <= 10 * reads
    assert more["uploads"] == 0 and (more["allocations"] == 0 or function is shrink)


def test_launches_that_return_are_batches_that_exist():
    driver = Counting(runs_kernels=False)
    card, u = Gpu(driver, spare_bytes=1 << 20), whole(40, dtype="f8")
    steady, counted = on_gpu(card, diffuse), on_gpu(card, count_on_the_host)
    with np.errstate(all="ignore"):
        steady(u, 10_000)
        assert driver.counts["launches"] >= 10_000 and driver.counts["batches"] < 10
        for _ in range(3):
            driver.counts.clear()
            counted(u, 1000)
    assert driver.counts["batches"] == 0


def test_a_loop_uses_the_tensor_cores_on_each_layer():
    def layers(x, weights):
        for weight in weights:
            x = np.maximum(x @ weight, 0) % 3
        return x

    def arguments():
        return whole(64, 64, dtype="f2"), whole(9, 64, 64, dtype="f2")

    facts = simulated(layers).explain(*arguments()).to_dict()
    assert [x["loop"] for x in facts["launches"] if "WGMMA" in x["layouts"].values()]
    assert not any(array["kind"] == "workspace" for array in facts["temporaries"])
    np.testing.assert_array_equal(simulated(layers)(*arguments()), layers(*arguments()))


@pytest.mark.parametrize("action", ["always", "error"])
def test_warnings_and_writes_before_an_exception(action):
    def function(x, limit):
        for step in range(len(x)):
            x[step:] = 1 / x[step:]
            if x[step] > limit:
                raise RuntimeError(f"step {step} gave {x[step]}")

    outcomes = []
    for each in (function, simulated(function)):
        x = np.arange(-9.0, 4) * 1.5
        with (
            warnings.catch_warnings(record=True, action=action) as seen,
            pytest.raises((RuntimeError, RuntimeWarning)) as raised,
        ):
            each(x, 0.5)
        outcomes.append((repr(raised.value), {str(w.message) for w in seen}, [*x]))
    assert outcomes[0] == outcomes[1]


def spin_on_the_host(x):
    n = 0
    while n != len(x):
        n = (n + 2) % 16
    return x + n


def spin_on_the_gpu(x):
    while x.sum() >= 0:
        x *= 1


@pytest.mark.parametrize("function", [spin_on_the_host, spin_on_the_gpu])
def test_ctrl_c_stops_a_loop_without_end(function):
    compiled, x = simulated(function), np.ones(13)
    compiled(-np.ones(12))
    # It comes again, since Python drops an exception that lands in a finaliser.
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 1)
            compiled(x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    np.testing.assert_array_equal(simulated(diffuse)(x, 9), np.ones(13))


def test_loops_come_from_the_disk_cache(monkeypatch):
    def function(u, steps):
        return halve_until_small(*count_on_the_host(u, steps)[:1], steps)

    u = whole(20, dtype="f8")
    on_gpu(Gpu(Simulator()), function)(u, 9)
    monkeypatch.setattr(gpu, "compile_ptx", None)
    monkeypatch.setattr("tensolve.runtime.cuda.compiler.GpuCompiler", None)
    np.testing.assert_equal(on_gpu(Gpu(Simulator()), function)(u, 11), function(u, 11))


def test_arrays_that_shrink_are_not_all_kept():
    u = np.zeros(200_000)
    driver = Counting(runs_kernels=False, memory_bytes=8 * u.nbytes)
    with np.errstate(all="ignore"):
        on_gpu(Gpu(driver), shrink)(u, 30)
    assert driver.counts["launches"] > 30


def test_what_library_calls_return_reuses_memory():
    def function(u, steps):
        for _ in range(steps):
            u[:] = np.sort(u)[::-1]

    driver, u = Counting(runs_kernels=False), whole(40)
    on_gpu(Gpu(driver), function)(u, 200)
    assert driver.counts["uploads"] > 200 and driver.counts["allocations"] < 10
