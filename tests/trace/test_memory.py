"""Strides, views of the same bytes, and functions that are applied along an axis."""

import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tensolve import NotCompiledWarning, jit
from tests.control_oracle import assert_same_calls


def windows(x, width=3, step=2):
    shape = (len(x) - width) // step + 1, x.shape[1] - width + 1, width, width
    rows, columns = x.strides
    strides = rows * step, columns, rows, columns
    return np.lib.stride_tricks.as_strided(x, shape, strides).sum(axis=(2, 3))


def diagonal_blocks(x):
    y = x * 2
    as_strided(y, (len(y) // 2, 2), (2 * y.strides[0], y.strides[1]))[:] = 0
    return y


def write_through_windows(x):
    row = x[0].copy()
    as_strided(row, (len(row) - 1, 2), row.strides * 2)[:, 0] = 1
    return row


def write_through_bytes(x):
    x.view(np.int64)[0] = 0


def stale_bytes(x):
    y = x * 2
    bits = y.view(np.uint64)
    y[0] = 1
    return bits + 1


COMPILED = [
    windows,
    diagonal_blocks,
    lambda x: (x.strides, x.T[::2].strides, (x + 1).strides),
    lambda x: as_strided(x[0], (x.shape[1] - 2, 3), x.strides[1:] * 2, writeable=False),
    lambda x: as_strided(x[0], (4, x.shape[1]), (0, x.strides[1])) + 1,
    lambda x: x.view(np.int64) >> 52,
    lambda x: (x.astype("f4").view("i4") ^ 1).view("f4"),
    lambda x: (x.copy() + 0j).view(float)[:, ::2] * 2,
    lambda x: x[0, 0].view(np.uint64),
    lambda x: np.apply_along_axis(lambda v: v.max() - v.min(), 0, x),
    lambda x: np.apply_along_axis(lambda v, k: v[:k] * 2, axis=-1, arr=x, k=3),
    lambda x: np.apply_along_axis(lambda v: np.outer(v, v), 1, x[:, :, None] * x[0]),
    lambda x: np.apply_along_axis(lambda v: 1 if v[0] > 0 else 2, 0, x[0]),
]
PLAIN = [
    write_through_windows,
    write_through_bytes,
    stale_bytes,
    lambda x: x.view(np.int64),
    lambda x: x[:, :-1].view(np.uint8) + 1,
    lambda x: x[:1].strides,
    lambda x: as_strided(x.copy(), (x.size,), (8,)) + 1,
    lambda x: np.apply_along_axis(np.sum, 0, x[:, :0]),
    lambda x: np.apply_along_axis(np.sum, 2, x),
    lambda x: np.apply_along_axis(lambda v: v[v > 0], 0, x),
]


def matrix(shape, order):
    values = np.random.default_rng(shape).standard_normal(shape)
    return lambda: (np.array(values, order=order),)


CALLS = [matrix((12, 10), "C"), matrix((9, 14), "C"), matrix((11, 13), "F")]


@pytest.mark.parametrize("function", COMPILED)
def test_it_compiles(function):
    assert_same_calls(jit(function, strict=True), function, CALLS)


@pytest.mark.parametrize("function", PLAIN)
def test_what_could_tell_a_copy_is_still_right(function):
    with warnings.catch_warnings(action="ignore", category=NotCompiledWarning):
        assert_same_calls(jit(function), function, CALLS)
