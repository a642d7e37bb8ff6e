"""NumPy's solvers for large operands, with fewer copies.

They take NumPy's steps. Any other operands, and any failure, go to NumPy's own.
"""

import numpy as np

from tensolve.runtime import blas
from tensolve.runtime.linalg import lapack
from tensolve.runtime.linalg.factors import Kind, Solver
from tensolve.runtime.linalg.lapack import Array

_LEAST_SIDES = 40_000
"""Elements. If they also far outnumber the matrix's, copying them is NumPy's work."""

_LEAST_CHOLESKY = 512
"""From this order, NumPy's transposing copies take a good part of its time."""

_LEAST_PIVOT = 64 * np.finfo(np.float64).eps
"""For each row, as a share of its diagonal element. Rounding may decide a lesser."""

_BAND = 64


def solve(matrix: Array, sides: Array) -> Array:
    is_large = sides.size >= max(_LEAST_SIDES, 4 * matrix.size) and sides.ndim == 2
    if is_large and (found := _solved(matrix, sides)) is not None:
        return found
    return np.asarray(blas.call("solve", np.linalg.solve, matrix, sides))


def cholesky(matrix: Array, upper: bool = False) -> Array:
    order = len(matrix)
    if order >= _LEAST_CHOLESKY and matrix.dtype.kind == "f" and _is_taken(matrix):
        factor = matrix.astype(np.float64, "C")
        with blas.for_work(order**3 // 3), np.errstate(all="ignore"):
            if lapack.cholesky(factor.T if upper else factor):
                least = (factor.diagonal() ** 2 / matrix.diagonal()).min()
                if least > order * _LEAST_PIVOT:
                    _clear(factor, is_upper=not upper)
                    return factor.astype(matrix.dtype, copy=False)
    return np.asarray(blas.call("cholesky", np.linalg.cholesky, matrix, upper=upper))


def _is_taken(matrix: Array) -> bool:
    is_square = matrix.shape == (len(matrix),) * 2
    return is_square and matrix.dtype.char in "fdFD" and lapack.library() is not None


def _solved(matrix: Array, sides: Array) -> Array | None:
    order = len(matrix)
    if not (_is_taken(matrix) and (sides.dtype, len(sides)) == (matrix.dtype, order)):
        return None
    packed = matrix.astype(np.result_type(matrix, np.float64), "F")
    with blas.for_work(order**3 // 3):
        if (pivots := lapack.eliminate(packed)) is None:
            return None
    found = np.empty(sides.shape, packed.dtype)
    Solver(Kind.LU, packed, lapack.permutation(pivots), False).fill(sides, found)
    return found.astype(sides.dtype, copy=False)


def _clear(matrix: Array, is_upper: bool) -> None:
    """Fill one side of the diagonal with zeros."""
    inside = np.tri(_BAND, k=-1, dtype=bool)
    for at in range(0, len(matrix), _BAND):
        band = slice(at, at + _BAND)
        matrix[band, slice(band.stop, None) if is_upper else slice(at)] = 0
        corner = matrix[band, band].T if is_upper else matrix[band, band]
        np.copyto(corner, 0.0, where=inside[: len(corner), : len(corner)])
