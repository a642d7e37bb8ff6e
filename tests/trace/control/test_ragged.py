"""Lists of arrays that differ in one extent, which are then concatenated."""

import warnings

import numpy as np
import pytest

from tensolve import NotCompiledWarning, jit
from tests.control_oracle import assert_same_calls


def arguments(rows, block):
    return lambda: (np.random.default_rng(rows).standard_normal((rows, 11)), block)


CALLS = [arguments(*x) for x in [(40, 16), (41, 1), (9, 32), (64, 16), (700, 50)]]


def by_blocks(x, block):
    return np.concatenate(
        [np.exp(x[i : i + block]).sum(axis=1) for i in range(0, len(x), block)]
    )


def nearest(x, block):
    parts = []
    for i in range(0, len(x), block):
        parts.append(np.argsort(x[i : i + block] @ x.T, axis=1)[:, :3])
    return np.vstack(parts)


def by_columns(x, block):
    parts = [x @ x[i : i + block].T for i in range(0, len(x), block)]
    return np.hstack(parts), np.concatenate(parts, axis=-1)


def selections(x, block):
    found = []
    for row in x:
        if row[0] > 0:
            found.append(row[row > 4 / block])
    found.append(x[0])
    return np.hstack(found)


def maybe_none(x, block):
    """With no piece it raises, and with only empty ones it does not."""
    parts = [x[i, x[i] > 9] for i in range(len(x) - 40)]
    return np.concatenate(parts)


def nested(x, block):
    parts = []
    for i in range(0, len(x), block):
        for j in range(i % 3):
            parts.append(x[i : i + block] * j)
    parts.append(x[:2])
    return np.concatenate(parts, 0)


@pytest.mark.parametrize(
    "function", [by_blocks, nearest, by_columns, selections, maybe_none, nested]
)
def test_one_trace_serves_all_sizes(function):
    compiled = jit(function, strict=True)
    assert_same_calls(compiled, function, CALLS)
    assert compiled.cache_info().traces == 1


def blocks(x, block):
    return [x[i : i + block] * 2 for i in range(0, len(x), block)]


def counted(x, block):
    parts = blocks(x, block)
    return np.concatenate(parts) / len(parts), parts[-1]


def across(x, block):
    return np.concatenate(blocks(x, block), axis=1)


def flattened(x, block):
    return np.concatenate(blocks(x, block), axis=None)


def transposed(x, block):
    return np.concatenate([y.T for y in blocks(x, block)], axis=1)


def fortran(x, block):
    return np.vstack(
        [np.asfortranarray(x[i : i + block]) for i in range(0, len(x), block)]
    )


def begun(x, block):
    parts = [x[:1]]
    for i in range(0, len(x), block):
        parts.append(x[i : i + block])
    return np.concatenate(parts)


def of_two_dtypes(x, block):
    parts = [x[i : i + block].astype("f4") for i in range(0, len(x), block)]
    parts.append(x)
    return np.concatenate(parts)


def written_later(x, block):
    parts = [x[i : i + block] for i in range(0, len(x), block)]
    x += 1
    return np.concatenate(parts)


@pytest.mark.parametrize(
    "function",
    [
        blocks,
        counted,
        across,
        flattened,
        transposed,
        fortran,
        begun,
        of_two_dtypes,
        written_later,
    ],
)
def test_other_uses_are_still_right(function):
    with warnings.catch_warnings(action="ignore", category=NotCompiledWarning):
        assert_same_calls(jit(function), function, [CALLS[0], CALLS[2]])
