"""Solves and inverses in blocks of columns, which our threads share."""

import numpy as np

from tensolve.runtime import blas
from tensolve.runtime.linalg import lapack
from tensolve.runtime.linalg.lapack import Array
from tensolve.runtime.parts import share, slices

_WIDTH = 96

_LEAST_SHARED = 4_000_000
"""Operations that repay the calls of Python between the blocks."""

Triangle = tuple[Array, bool, bool]
"""A matrix, whether its lower triangle is meant, and whether its diagonal has ones."""


def _blocks(length: int, operations: int, most: int | None = None) -> list[slice]:
    """Of nearly equal widths, in whole vectors."""
    if operations < _LEAST_SHARED or not blas.is_on_one_thread():
        return [slice(0, length)]
    count = min(max(length // _WIDTH, 2), most or length)
    return slices(length, -(length // -(8 * count)) * 8)


def substitute(triangles: list[Triangle], sides: Array) -> None:
    """Overwrite the sides with the solutions for one triangle after another."""

    def solve(part: Array) -> None:
        for matrix, is_lower, is_unit in triangles:
            lapack.substitute(matrix, part, is_lower, is_unit)

    if sides.ndim == 1:
        return solve(sides)
    # Each block packs the triangles anew, so two wide ones beat many on few cores.
    work, count = len(triangles) * len(sides) * sides.size, sides.shape[1]
    parts = _blocks(count, work, max(count // (8 * _WIDTH), 1) * 2)
    return share(solve, [sides[:, columns] for columns in parts])


def invert(lower: Array, is_factor: bool) -> Array:
    """The inverse of a triangle, or the lower half of that of ``lower @ lower.T``."""
    inverse = np.eye(len(lower), dtype=lower.dtype, order="F")

    def solve(columns: slice) -> None:
        rest = slice(columns.start, None)
        lapack.substitute(lower[rest, rest], inverse[rest, columns], True, False)
        if is_factor:
            lapack.substitute(lower[rest, rest].T, inverse[rest, columns], False, False)

    share(solve, _blocks(len(lower), len(lower) ** 3))
    return inverse
