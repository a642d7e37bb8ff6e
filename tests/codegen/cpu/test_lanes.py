"""Steps that run in the lanes of vectors give what they give one by one."""

import math
import warnings

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cpu.target import host
from tensolve.plan.loops import fission, scheduling

pytestmark = pytest.mark.skipif(host().vector_bytes < 32, reason="no masked loads")


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(scheduling, "LEAST_WORK", 0)
    monkeypatch.setattr(fission, "BLOCK", 512)


def escape_times(x, n, out):
    for i in range(len(out)):
        z, k = 0j, 0
        while k < 30 and z.real * z.real + z.imag * z.imag <= 4.0:
            z, k = z * z + complex(x[i] - 1, 0.4), k + 1
        out[i, 0] = k


def newton(x, n, out):
    for i in range(len(out)):
        root = x[i]
        for _ in range(50):
            if abs(root * root - x[i]) < 1e-9:
                break
            root = (root + x[i] / root) / 2
        out[i, 1] += 1 / root


def collatz(x, n, out):
    for i in range(len(out)):
        k, steps = int(n[i]) + 1, 0
        while k > 1:
            k = 3 * k + 1 if k % 2 else k // 2
            steps += 1
        if steps > 5:
            out[-1 - i, 2] = steps


def pendulums(x, n, out):
    for i in range(len(out)):
        state = np.array([x[i], 0.0])
        for _ in range(n[i]):
            state += 0.1 * np.array([state[1], -np.sin(state[0])])
            if state @ state > 1:
                state[1] *= 0.5
        out[i, :2] = state
        out[i, 2] = np.abs(state).max() + state.argmin()


def guarded(x, n, out):
    for i in range(len(out)):
        total, k = 0.0, 0
        while total < 3 and k < 20:
            if x[i] > 0.5:
                total += math.log(x[i] - 0.5) ** 2
            else:
                total += np.exp(x[n[i] + k])
            k += 1
        out[i, 0] = total


def raises(x, n, out):
    for i in range(len(out)):
        out[i, 0] = value = x[i]
        while value < 10:
            value = value * 2 + 0.01
            if n[i] > 100:
                raise ValueError(f"step {i}")
        out[i, 1] = value / x[i]


def narrow(x, n, out):
    counts, flags = np.zeros(len(out), np.uint8), np.zeros(len(out), bool)
    for i in range(len(out)):
        value = np.float32(x[i])
        k = 0
        while value < 100 and k < 9:
            value, k = value * np.float32(3), k + 1
        counts[i], flags[i] = k, value > 200
    return counts, flags


def without_inner_loops(x, n, out):
    y = np.ones(len(x))
    for i in range(len(x)):
        if x[i] > 2:
            raise ValueError
        y[i] += n[i] / x[i]
    return y


def sums_up(x, n, out):
    total, count, longest, where = 0.0, 0, 0, -1
    for i in range(len(out)):
        value, k = float(x[i]), 0
        while value < 50 and k < 20:
            value, k = value * 1.7, k + 1
        out[i, 0] = k
        total = total / 2 + value * float(x[i])
        count += k
        if k > longest:
            longest, where = k, i
    return total, count, longest, where


def counts_in_a_nest(x, n, out):
    inside = 0
    for i in range(3):
        for j in range(len(out)):
            z, k = 0j, 0
            while k < 30 and abs(z.real) <= 2:
                z, k = z * z + complex(x[j] - 1, i / 4), k + 1
            if k == 30:
                inside += 1
    return inside


def shortest_paths(x, n, out):
    d = np.where(n[:, None] == n + 1, x[:, None] - 0.6 * x, np.inf)[:40, :40].copy()
    for k in range(len(d)):
        d[k, k] = -0.01
        for i in range(len(d)):
            for j in range(len(d)):
                if d[i, k] + d[k, j] < d[i, j]:
                    d[i, j] = d[i, k] + d[k, j]
    return d


def scales_by_its_own_element(x, n, out):
    y = x.copy()
    for k in range(20):
        for j in range(len(y)):
            y[j] = y[j] / 2 + y[k] / 4
    return y


def keeps_a_history(x, n, out):
    history = np.zeros((9, len(out)))
    for i in range(len(out)):
        history[1, i] = value = x[i]
        for t in range(n[i] % 9):
            value += np.log(value) ** 2 / 4
            if value < 2:
                history[t, i] = value
        history[3, i] = -1
    out[:] = history.reshape(3, 3, -1).sum(axis=0).T


def pair_forces(x, n, out):
    energy = 0.0
    for i in range(9):
        for j in range(i + 1, len(out)):
            d = x[i : i + 2] - x[j] / 2
            d -= np.rint(d / 0.7) * 0.7
            r = np.sqrt(d[0] * d[0] + d[1] * d[1]) / x[j]
            if r < 0.5:
                energy = energy / 2 + np.sqrt(1 / r)
                push = d / r / r
                out[i, :2] += push
                if n[j] > 4:
                    out[j, :2] -= push / np.sqrt(r / 3)
            else:
                energy -= np.sqrt(r)
    return energy


def nearest(x, n, out):
    best, where = np.inf, -1
    for i in range(len(out)):
        distance = np.sqrt(np.sqrt(x[i]) / (x[i + 1] + 1) / 3 + 1 / x[i + 2])
        if distance < best:
            best, where = distance, i
    return best, where


def counts_by_place(x, n, out):
    last = np.zeros(len(x), int)
    for i in range(len(out)):
        if np.sqrt(np.sqrt(x[i]) / (x[i + 1] + 1) / 3 + 1 / x[i + 2]) > 1.2:
            last[n[i]] = i
    return last


def periodic(x, n, out):
    m, y = len(x), x.copy()
    for i in range(m):
        y[i] = x[i - 1] / x[(i + 2) % m] + x[min(i + 1, m - 1)]
    return y


def branches_at_edges(x, n, out):
    m, y = len(out), x.copy()
    for i in range(m):
        left = x[i - 1] if i > 0 else -1.0
        if i == 1 or i >= m - 2:
            y[i] = left
        elif i != m - 4 and m > 17:
            y[i] = left / x[i + 40] / x[i + 1] if i <= 3 else 1 / left / x[i]
    return y


def at_a_distance_from_the_data(x, n, out):
    best = x.copy()
    for k in range(25):
        for c in range(len(out), 0, -1):
            best[c] = max(best[c], best[c - n[k] + 9] + x[k])
    return best


def reads_ahead(x, n, out):
    y = x.copy()
    for k in range(25):
        for j in range(len(out) - 1):
            y[j] = y[j + 1] / 2 + y[j] * x[j]
            if x[j] > 0.5:
                y[j - n[k] + 9] = x[j]
    return y


PROGRAMS = (
    periodic,
    branches_at_edges,
    at_a_distance_from_the_data,
    reads_ahead,
    pair_forces,
    nearest,
    counts_by_place,
    keeps_a_history,
    sums_up,
    counts_in_a_nest,
    shortest_paths,
    scales_by_its_own_element,
    escape_times,
    newton,
    collatz,
    pendulums,
    guarded,
    raises,
    narrow,
    without_inner_loops,
)


def _arguments(steps, value=None, count=None):
    rng = np.random.default_rng(steps)
    x, n = rng.random(steps + 40) + 0.01, rng.integers(20, size=steps + 40)
    if value is not None:
        x[[5, 21]] = value
    if count is not None:
        n[19] = count
    return x, n, np.ones((steps, 3))


def _outcome(function, arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
        except (IndexError, ValueError) as error:
            result = repr(error)
    messages = {str(x.message).replace("scalar ", "") for x in caught}
    return result, arguments[2], messages


@pytest.mark.parametrize("function", PROGRAMS)
def test_results_errors_and_warnings(function):
    compiled = tensolve.jit(function, strict=True)
    loops = compiled.explain(*_arguments(37)).to_dict()["loops"]
    assert any(loop["lanes"] > 1 for loop in loops)
    cases = [(steps,) for steps in (16, 17, 19, 37, 2000)]
    cases += [(37, 0.0), (37, np.nan), (37, None, 500), (37, 0.0, 500)]
    for case in cases:
        result, out, messages = _outcome(compiled, _arguments(*case))
        expected = _outcome(function, _arguments(*case))
        np.testing.assert_allclose(out, expected[1], rtol=1e-9)
        np.testing.assert_equal((result, messages), expected[::2])


def reads_its_own_store(x, n, out):
    for i in range(len(out)):
        out[i, n[i] % 3] = x[i]
        value = out[i, 1]
        while value < 10:
            value *= 2
        out[i, 0] = value


def writes_an_argument_before_it_raises(x, n, out):
    for _ in range(2):
        for i in range(len(out)):
            value = x[i]
            for t in range(n[i] % 4):
                out[i, t % 3] = value = np.sqrt(np.sqrt(np.sqrt(np.sqrt(value))))
            if n[i] > 100:
                raise ValueError


@pytest.mark.parametrize(
    "function", [reads_its_own_store, writes_an_argument_before_it_raises]
)
def test_stores_that_can_neither_wait_nor_come_early(function):
    ours = _outcome(tensolve.jit(function, strict=True), _arguments(37, None, 500))
    np.testing.assert_equal(ours, _outcome(function, _arguments(37, None, 500)))
