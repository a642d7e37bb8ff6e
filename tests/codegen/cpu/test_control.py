"""What a loop's routine does with memory, small arrays, calls and errors."""

import contextlib
import tracemalloc
import warnings

import numpy as np
import pytest

import tensolve
from tensolve.runtime.warnings import Reporter
from tests.control_oracle import assert_same_calls

CASES = {}


def case(*argument_sets):
    def register(function):
        makers = [
            lambda given=given: [x.copy("K") if np.ndim(x) else x for x in given]
            for given in argument_sets
        ]
        CASES[function.__name__] = function, makers
        return function

    return register


def noise(*shape, dtype=float):
    return (np.random.default_rng(shape).random(shape) * 4).astype(dtype)


def steps(*arrays):
    return [(*arrays, count) for count in (40, 41, 0)]


@case(*steps(noise(50), noise(50)[::-1]))
def rotates_three_arrays(a, b, n):
    a, b, c = a + 1, b + 2, a * b
    for _ in range(n):
        a, b, c = b, c, np.roll(a, 1) - b / 2
    return a, b, c


@case(*steps(noise(50)), *steps(noise(3)))
def keeps_an_array_in_one_arm(x, n):
    best = x * 0
    for i in range(n):
        trial = np.cos(x * i)
        if trial.sum() > best.sum():
            best = trial
    return best


@case(*steps(noise(2)))
def outgrows_its_block(x, n):
    x = x + 0
    for i in range(n):
        x = np.concatenate([x[::-1], x[:9] + i])
    return x


@case(*steps(noise(9, 7).T), *steps(noise(3, 2).T))
def carries_column_major_arrays(x, n):
    y, z = x + 1, x * 2
    for _ in range(n):
        y, z = z, y - z / 3
    return y, z


@case(
    *steps(noise(3, 3), noise(3)), *steps(noise(2, 2, dtype="D"), noise(2, dtype="D"))
)
def works_on_small_arrays(a, v, n):
    total = v * 0
    for _ in range(n):
        v = a.T @ v
        v = np.sqrt(v / np.abs(v).max())
        total = total + np.cumsum(v[::-1]) + np.outer(v, v).ravel()[1] + v.prod()
    return total, np.abs(v).argmax()


@case(*steps(noise(41, dtype=int)))
def indexes_a_small_array_by_data(bins, n):
    counts, table = np.zeros(4, np.int8), np.array([3, 0, 2, 1])
    for i in range(n):
        counts[table[bins[i]]] += 1
        np.add.at(counts, table[:2] // 3, 1)
        table = table[table[::-1]]
    return counts, table


@case(*steps(noise(60)), *steps(noise(4)))
def calls_a_library(x, n):
    sizes = 0
    for i in range(n):
        x = np.sort(np.cos(x / 2 + i))
        sizes += np.flatnonzero(x > 0)[:3].sum()
    return x, sizes


@case(*steps(np.eye(9) * 99), *steps(np.eye(9) * 20))
def meets_a_singular_matrix(a, n):
    total = 0.0
    for _ in range(n):
        a -= np.eye(9)
        total += np.linalg.inv(a)[0, 0]
    return total


@case((noise(9000),), (noise(3),), (noise(2),))
def recurs_through_memory(x):
    """Each store is forwarded, but not past another that may hit the same element."""
    y, z = x + 1, x + 2
    for i in range(1, len(x)):
        y[i] = y[i - 1] / 2 + x[i]
        z[i] = z[i - 1] / 3
        z[len(x) - 1 - i] = i
    for i in range(len(x) - 2, -1, -1):
        x[i] -= x[i + 1] / 4
    return y, z


@case(*steps(noise(41, dtype="e")), *steps(noise(41, dtype="f")))
def uses_a_function_many_times(x, n):
    total = x[0]
    for i in range(n):
        total = np.tanh(np.tanh(np.tanh(np.tanh(total) + 1) - x[i]))
    return total


@case(*steps(noise(300, 300)))
def launches_long_kernels(x, n):
    for _ in range(n // 10):
        x = np.cos(x @ x / 300)
    return x


@pytest.mark.parametrize("name", CASES)
def test_it_does_what_python_does(name):
    function, makers = CASES[name]
    assert_same_calls(tensolve.jit(function, strict=True), function, makers)


def overwrites_the_result(x, out):
    for i in range(len(x)):
        last = 1 / x[i]
    return last


def uses_it_in_one_arm(x, out):
    total = 0.0
    for value in x:
        logarithm = np.log(value)
        if value > 0:
            total += logarithm
    return total


def divides_by_a_chosen_constant(x, out):
    total = np.float64(0)
    for value in x:
        divisor = np.float64(0)
        if value > 0:
            divisor = value
        total += 1 / divisor
    return total


def writes_as_it_goes(x, out):
    for i in range(len(x)):
        out[i] = 1 / x[i] - np.inf
        out[:] += np.sqrt(x - 1)


def errs_in_the_last_lane(x, out):
    for i in range(len(x) - 3):
        out[:4] = np.sqrt(x[:4] + 1) % 5 // x[:4] + i


def raises_later(x, out):
    total = 0.0
    for i in range(len(x) + (x.min() == 0)):
        total += x[i] / x[i]
    return total


def wraps_an_integer(x, out):
    product = np.int64(2**62)
    for value in x:
        if value == 0:
            product *= 2
    return product


def warned(function, x):
    with warnings.catch_warnings(record=True, action="always") as seen:
        try:
            function(x, np.zeros(len(x)))
        except IndexError:
            seen.append(None)
    return [x and (str(x.message), x.lineno) for x in seen]


@pytest.mark.parametrize(
    "function",
    [
        overwrites_the_result,
        uses_it_in_one_arm,
        divides_by_a_chosen_constant,
        writes_as_it_goes,
        errs_in_the_last_lane,
        raises_later,
        wraps_an_integer,
    ],
)
def test_each_operation_warns_once(function):
    compiled, calm = tensolve.jit(function, strict=True), noise(50) + 1
    for x in (calm, np.where(np.arange(50) % 9 == 3, 0, calm), calm):
        ours, theirs = warned(compiled, x), warned(function, x)
        assert len(ours) == len(set(ours)) and set(ours) == set(theirs)


def test_a_long_loop_starts_again_as_soon_as_it_has_an_error(monkeypatch):
    def endless(x):
        total = x[0]
        while total != 0:
            total = 1 / (x[1] / total)
        return total

    def suspect(_):
        raise TimeoutError

    monkeypatch.setattr(Reporter, "suspect", suspect)
    with pytest.raises(TimeoutError):
        tensolve.jit(endless, strict=True)(np.array([1.0, 0.0]))


def relaxes(x, n, limit):
    for _ in range(n):
        x = np.roll(x, 1) - np.sort(x) / x.max()
        if x[0] > limit:
            raise ValueError(x[0])
    return x


@pytest.mark.parametrize("limit", [np.inf, -np.inf])
def test_memory_does_not_grow_with_steps_or_calls(limit):
    compiled, x = tensolve.jit(relaxes, strict=True), noise(20_000)
    compiled(x, 20, np.inf)
    tracemalloc.start()
    try:
        for _ in range(10):
            with contextlib.suppress(ValueError):
                assert compiled(x, 20, limit).flags.owndata
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 3 * x.nbytes and peak < 6 * x.nbytes
