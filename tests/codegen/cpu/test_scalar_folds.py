"""Searches, counts, early ends and scans along the lanes of a vector."""

import numpy as np
import pytest

import tensolve
from tensolve.runtime.cpu import executor
from tests.codegen.cpu.test_interleaving import HERE
from tests.codegen.cpu.test_targets import TARGETS
from tests.compiling import assert_compiles, whole
from tests.fuzz.guarded import guarded

LENGTHS = 9, 64, 201, 70_001


@pytest.fixture(params=HERE)
def target(request, monkeypatch):
    monkeypatch.setattr(executor, "host", lambda: TARGETS[request.param])


def marked(dtype, background, *marks):
    """Vectors with the marks one after another, from each of several places."""
    for n in LENGTHS:
        yield (np.full(n, background, dtype),)
        for place in (0, n // 2, n - len(marks)):
            x = np.full(n, background, dtype)
            x[place : place + len(marks)] = marks
            yield (x,)


@pytest.mark.parametrize(
    "function",
    [
        lambda m: (m.any(), (~m).all()),
        lambda m: (m.argmax(), (~m).argmin()),
        lambda m: np.count_nonzero(m[::-1]) + m.sum(dtype="u1"),
        lambda m: np.concatenate([m[3:], m[:2]]).argmax(),
        lambda m: np.logical_xor.reduce(m),
    ],
)
def test_flags(function, target):
    with guarded(True):
        assert_compiles(function, lambda: [*marked(bool, False, True, False, True)])


@pytest.mark.parametrize(
    "values",
    [
        ("f8", -np.inf, 1, np.nan, np.nan),
        ("f4", -0.0, 0.0, -2, 3, -2, 3),
        ("u1", 7, 200, 0, 255, 255, 0),
        ("i8", -(2**63), -5, -5),
    ],
)
def test_the_first_extreme_wins(values, target):
    assert_compiles(
        lambda x: (x.argmax(), x.argmin(), x.max()), lambda: [*marked(*values)]
    )


def test_any_reads_no_further_than_it_must():
    """Only the start of this array exists."""
    start = np.arange(8192) == 5000
    flags = np.lib.stride_tricks.as_strided(start, [1 << 40])
    compiled = tensolve.jit(lambda m: (m.any(), m.argmax()), strict=True)
    assert compiled(flags) == (True, 5000)


def test_a_decided_test_still_warns_of_later_elements():
    x = np.r_[np.full(999, 3.0), 0.0]
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert tensolve.jit(lambda x: (np.log(x) > 0).any(), strict=True)(x)


def in_place(x):
    x[:] = np.cumsum(x, dtype=x.dtype)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (np.cumsum, "?"),
        (in_place, "i2"),
        (lambda x: np.cumsum(np.concatenate([x[5:], x[:3]])[::-1]), "i4"),
        (lambda x: np.cumprod(x | 1, dtype="u1"), "i1"),
        (lambda x: np.logical_xor.accumulate(x), "?"),
        (lambda x: np.maximum.accumulate(x + np.arange(len(x)) // 9), "f8"),
        (lambda x: np.minimum.accumulate(np.where(x.cumsum() > 9, np.nan, x)), "f4"),
    ],
)
def test_scans(function, dtype, target):
    with guarded(True):
        assert_compiles(
            function, lambda: [(whole(n, dtype=dtype),) for n in LENGTHS[:3]]
        )


def test_a_running_sum_begins_with_its_first_element():
    sums = tensolve.jit(np.cumsum, strict=True)(np.array([-0.0, -0.0, 0.0]))
    assert np.signbit(sums).tolist() == [True, True, False]
