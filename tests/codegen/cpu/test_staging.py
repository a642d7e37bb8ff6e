"""Narrow elements that are read across their rows are transposed by blocks."""

import numpy as np
import pytest

from tests.codegen.cpu.test_scalar_folds import target  # noqa: F401
from tests.compiling import assert_compiles, whole
from tests.fuzz.guarded import guarded


def add_in_place(x):
    x += x.T.copy().T


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x.T.copy(), "?"),
        (lambda x: np.rot90(x).copy(), "u1"),
        (lambda x: np.rot90(x, 3).copy(), "f2"),
        (lambda x: np.divide(x.T, 2, order="C"), "f4"),
        (add_in_place, "i2"),
    ],
)
@pytest.mark.parametrize("at_end", [False, True])
def test_it_runs_within_its_arrays(function, dtype, at_end, target):  # noqa: F811
    shapes = (9, 11), (64, 128), (70, 17), (131, 203), (2, 100)
    with guarded(at_end):
        assert_compiles(function, lambda: [(whole(*x, dtype=dtype),) for x in shapes])
