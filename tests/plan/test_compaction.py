"""Selections by a mask and repeats by counts need no call into NumPy."""

import numpy as np
import pytest

import tensolve
from tensolve.graph.nodes import Call
from tensolve.graph.selection import is_native
from tests.codegen.cpu.test_scalar_folds import target  # noqa: F401
from tests.compiling import assert_compiles, plan_of, whole
from tests.fuzz.guarded import guarded


def masks(dtype):
    """None, few, half and all are selected."""
    for n in (0, 1, 63, 200, 70_001):
        for share in (0, 0.01, 0.5, 1):
            yield whole(n, dtype=dtype), np.random.default_rng(n).random(n) < share


def in_a_loop(x, m):
    total = 0.0
    for step in range(len(x) % 5):
        total += np.repeat(x[m], (x[m] > step) * 2).std(ddof=-1) if m.any() else 1
    return total


def before_a_write(x, m):
    kept = x[m]
    m[::2] = x[::2] = 1
    return kept, x[m]


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x, m: x[m], "u1"),
        (lambda x, m: x[::-2][m[::-2]], "c16"),
        (lambda x, m: (np.flatnonzero(m), x[m] * 2), "f2"),
        (lambda x, m: x[x > 0][m[x > 0]], "f8"),
        (lambda x, m: np.repeat(x, m), "?"),
        (before_a_write, "f4"),
    ],
)
def test_selections(function, dtype):
    with guarded(True):
        assert_compiles(function, lambda: [*masks(dtype)])


def test_selections_on_each_target(target):  # noqa: F811
    with guarded(True):
        assert_compiles(lambda x, m: x[m], lambda: [*masks("i2")][8:])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_in_a_loop():
    assert_compiles(in_a_loop, lambda: [*masks("f8")][8:])


@pytest.mark.parametrize(
    ("dtype", "counted"), [("f8", "i8"), ("u1", "i1"), ("c16", "u4")]
)
def test_repeats(dtype, counted):
    def calls():
        for n in (9, 70_001):
            for scale in (0, 1, 3):
                yield whole(n, dtype=dtype), (scale * abs(whole(n))).astype(counted)

    with guarded(True):
        assert_compiles(
            lambda x, counts: np.repeat(x[::-1], counts), lambda: [*calls()]
        )


@pytest.mark.parametrize("counts", [[2, -1, 3], [1, 2]])
def test_bad_counts_raise_as_in_numpy(counts):
    x, counts = np.ones(3), np.array(counts)
    with pytest.raises(ValueError) as plain:
        np.repeat(x, counts)
    with pytest.raises(ValueError) as ours:
        tensolve.jit(np.repeat, strict=True)(x, counts)
    assert str(ours.value) == str(plain.value)


def test_counts_whose_sum_wraps_are_refused():
    with pytest.raises(ValueError, match="64 bits"):
        tensolve.jit(np.repeat, strict=True)(np.ones(4), np.full(4, 2**62))


def test_a_count_may_be_large():
    x, counts = np.array([1, 2], "u1"), np.array([2**24 + 5, 1])
    assert np.array_equal(
        tensolve.jit(np.repeat, strict=True)(x, counts), x.repeat(counts)
    )


def test_nothing_is_left_to_numpy():
    plan = plan_of(lambda x: np.repeat(x[x > 0], np.nonzero(x > 0)[0]), whole(99))
    calls = [step for step in plan.fusion.steps if isinstance(step, Call)]
    assert len(calls) == 2 and all(map(is_native, calls))
