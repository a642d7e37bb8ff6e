"""Solves and inverses in blocks of columns, which our threads share."""

from collections.abc import Callable

import numpy as np

from tensolve.runtime import blas
from tensolve.runtime.linalg import lapack
from tensolve.runtime.linalg.lapack import Array
from tensolve.runtime.parts import share, slices

_WIDTH = 96

_LEAST_SHARED = 15_000_000
"""Operations that repay the calls of Python between the blocks."""

_CACHED = 60_000
"""Elements of a block that stays in the second cache between its routines."""


def _is_shared(operations: int) -> bool:
    return operations >= _LEAST_SHARED and blas.is_on_one_thread()


def _blocks(length: int, width: int) -> list[slice]:
    """An even number, of nearly equal widths in whole vectors."""
    count = max(length // (2 * width), 1) * 2
    return slices(length, -(length // -(8 * count)) * 8)


def by_columns(work: Callable[[slice], object], order: int, count: int) -> None:
    """Share the substitutions for so many right-hand sides."""
    operations = order * order * count
    with blas.for_blocks(operations, order):
        if not _is_shared(operations):
            work(slice(None))
            return
        # Each block packs the triangles anew, so the larger they are the wider it is.
        share(work, _blocks(count, max(_CACHED // order, order // 2)))


def invert(lower: Array, is_factor: bool) -> Array:
    """The inverse of a triangle, or the lower half of that of ``lower @ lower.T``."""
    order = len(lower)
    inverse = np.eye(order, dtype=lower.dtype, order="F")

    def solve(columns: slice) -> None:
        rest = slice(columns.start, None)
        lapack.substitute(lower[rest, rest], inverse[rest, columns], True, False)
        if is_factor:
            lapack.substitute(lower[rest, rest].T, inverse[rest, columns], False, False)

    if _is_shared(order**3):
        share(solve, _blocks(order, _WIDTH))
    else:  # Blocks still skip the zeros.
        for columns in slices(order, 3 * _WIDTH):
            solve(columns)
    return inverse
