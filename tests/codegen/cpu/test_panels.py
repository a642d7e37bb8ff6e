import numpy as np
import pytest

import tensolve
from tensolve.codegen.cpu import panels
from tests.compiling import assert_compiles, whole

SHAPES = [(1031, 1101), (9, 140_001), (8200, 131), (40_003, 9), (33, 65)]


def centre(x):
    x -= x.max(axis=0)


def centre_on_first_row(x):
    x -= x[0] + x.min(axis=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, 0] @ x,
        lambda x: (x.sum(axis=0), x.argmax(axis=0), (x > 3).any(axis=0)),
        lambda x: ((x - x.max(axis=0)) ** 2).sum(axis=0) + x[0],
        lambda x: (x - x.min(axis=0)) * x.sum(axis=0),
        lambda x: x.cumsum(axis=0),
        lambda x: x[::-1, 1:].sum(axis=0),
        lambda x: x[: len(x) // 3 * 3].reshape(3, -1, x.shape[1]).max(axis=1),
        centre,
        centre_on_first_row,
    ],
)
def test_columns_of_large_matrices(function):
    assert_compiles(function, lambda: [(whole(*n, dtype="f4"),) for n in SHAPES])


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f8", "c16"])
def test_every_kind_of_state_waits_between_passes(dtype):
    def function(x):
        return x.max(axis=0), x.argmin(axis=0), (x * x).sum(axis=0)

    assert_compiles(function, lambda: [(whole(67, 70_001, dtype=dtype),)])


def test_a_swept_sum_has_the_bits_of_one_that_is_not():
    x = np.random.default_rng(0).standard_normal((1500, 1000), "f4")
    narrow = x[:, :100].copy()
    assert narrow.nbytes < panels.LARGE_BYTES < x.nbytes
    total = tensolve.jit(lambda x: x.sum(axis=0), strict=True)
    np.testing.assert_array_equal(total(x)[:100], total(narrow))
