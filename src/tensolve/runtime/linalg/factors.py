"""What a program calls to factorise a matrix, and then to solve with it or invert it.

A factorisation is three arrays: the packed triangles, the order of the rows, and a
summary of the condition, the determinant's sign and logarithm, and the ``Kind``. The
method follows the structure that the values have. If the matrix is near singular or not
finite, all that comes of it is NaN, which leaves the answer or the error to NumPy.
"""

import math
from enum import IntEnum
from typing import TypeAlias

import numpy as np

from tensolve.graph.factorisations import WORST_CONDITION
from tensolve.runtime import blas
from tensolve.runtime.linalg import blocks, lapack
from tensolve.runtime.linalg.lapack import Array

_ASYMMETRY = 16 * np.finfo(np.float64).eps
"""What products leave of a matrix's symmetry, relative to its diagonal."""

_BAND = 64

_MOST_CANCELLED = 100.0
"""How much larger than an indefinite quadratic form its terms may be."""


class Kind(IntEnum):
    DOUBTFUL, LOWER, UPPER, CHOLESKY, LU = range(5)


_Triangle: TypeAlias = tuple[Array, bool, bool]
"""A matrix, whether its lower triangle is meant, and whether its diagonal has ones."""

_Notes: TypeAlias = tuple[Array, Array]


@np.errstate(all="ignore")
def factorise(matrix: Array, is_symmetric: bool) -> tuple[Array, Array, Array]:
    matrix = lapack.usable(matrix.astype(np.result_type(matrix, float), copy=False))
    if lapack.library() is None:
        return matrix, *_doubtful(matrix)
    for is_lower in (True, False):
        if _is_lower(matrix if is_lower else matrix.T):
            return matrix.copy("F"), *examine(matrix, is_lower)
    rows = np.arange(len(matrix))
    with blas.for_work(len(matrix) ** 3 // 3):
        image = matrix @ _probe(len(matrix))
        if matrix.dtype.kind == "f" and (is_symmetric or _is_symmetric(matrix)):
            packed = (matrix.T if matrix.flags.c_contiguous else matrix).copy("F")
            if lapack.cholesky(packed):
                return packed, *_notes(Kind.CHOLESKY, packed, rows, image)
        packed = matrix.copy("F")
        if (pivots := lapack.eliminate(packed)) is None:
            return packed, *_doubtful(matrix)
        swaps = int(np.count_nonzero(pivots != rows + 1))
        return packed, *_notes(
            Kind.LU, packed, lapack.permutation(pivots), image, swaps
        )


@np.errstate(all="ignore")
def examine(matrix: Array, is_lower: bool) -> _Notes:
    """Only one triangle is read."""
    if lapack.library() is None:
        return _doubtful(matrix)
    matrix, image = lapack.usable(matrix), _probe(len(matrix)).astype(matrix.dtype)
    with blas.for_work(matrix.size):
        lapack.multiply(matrix, image, is_lower)
        kind = Kind.LOWER if is_lower else Kind.UPPER
        return _notes(kind, matrix, np.arange(len(matrix)), image)


@np.errstate(all="ignore")
def solve(
    packed: Array,
    rows: Array,
    summary: Array,
    sides: Array,
    transposed: bool,
    is_across: bool,
) -> Array:
    if (kind := Kind(int(summary[-1]))) is Kind.DOUBTFUL:
        return np.full(sides.shape, np.nan, sides.dtype)
    found = np.empty(sides.shape, packed.dtype)
    solver = Solver(kind, packed, rows, transposed)
    solver.fill(*((sides.T, found.T) if is_across else (sides, found)))
    return found.astype(sides.dtype, copy=False)


@np.errstate(all="ignore")
def quadratic_form(
    packed: Array,
    rows: Array,
    summary: Array,
    sides: Array,
    transposed: bool,
    is_diagonal: bool,
) -> Array:
    """``sides.T @ inv(matrix) @ sides``. Cholesky's factor saves half the work."""
    kind, count = Kind(int(summary[-1])), sides.shape[1]
    if kind is Kind.DOUBTFUL:
        return np.full((count, 1 if is_diagonal else count), np.nan, sides.dtype)
    is_gram = kind is Kind.CHOLESKY
    kind, transposed = (Kind.LOWER, False) if is_gram else (kind, transposed)
    solver = Solver(kind, packed, rows, transposed)
    whole = None if is_diagonal else np.empty_like(sides, packed.dtype)
    form, terms = np.empty((count, 1)), np.zeros(count)

    def work(columns: slice) -> None:
        given = sides[:, columns]
        found = (
            np.empty_like(given, packed.dtype) if whole is None else whole[:, columns]
        )
        solver.fill_block(given, found)
        if is_diagonal:
            form[columns, 0] = _dots(found if is_gram else given, found)
        if not is_gram:
            terms[columns] = np.sqrt(_dots(given, given) * _dots(found, found))

    blocks.by_columns(work, *sides.shape)
    if whole is not None:
        with blas.for_work(count * sides.size):
            form = (whole if is_gram else sides).T @ whole
    if not (is_gram or terms.max() <= _MOST_CANCELLED * max(form.max(), -form.min())):
        form[...] = np.nan
    return form.astype(sides.dtype, copy=False)


@np.errstate(all="ignore")
def invert(packed: Array, rows: Array, summary: Array, dtype: str) -> Array:
    kind, order = Kind(int(summary[-1])), len(packed)
    if kind in (Kind.DOUBTFUL, Kind.LU):
        unit = np.eye(order, dtype=dtype)
        return solve(packed, rows, summary, unit, False, False)
    with blas.for_blocks(order**3 // 3, order):
        lower = lapack.usable(packed.T if kind is Kind.UPPER else packed)
        inverse = blocks.invert(lower, kind is Kind.CHOLESKY)
    if kind is Kind.CHOLESKY:
        _mirror(inverse.T)
    inverse = np.ascontiguousarray(inverse if kind is Kind.LOWER else inverse.T)
    return inverse.astype(dtype, copy=False)


def keep_factors(matrix: Array) -> tuple[Array, ...]:
    return *factorise(matrix, False), matrix.copy()


def solve_again(
    packed: Array, rows: Array, summary: Array, matrix: Array, sides: Array
) -> Array:
    """``np.linalg.solve``, by what ``keep_factors`` gave wherever that serves."""
    found = solve(packed, rows, summary, sides, False, False)
    if np.isfinite(found).all():
        return found
    return np.asarray(blas.call("solve", np.linalg.solve, matrix, sides))


class Solver:
    """Fills an array with the solutions for some right-hand sides."""

    def __init__(
        self, kind: Kind, packed: Array, rows: Array, transposed: bool
    ) -> None:
        self._triangles = _triangles(kind, lapack.usable(packed), transposed)
        self._rows, self._transposed = rows if kind is Kind.LU else None, transposed

    def fill(self, sides: Array, found: Array) -> None:
        """On all threads."""
        if sides.ndim == 1:
            self.fill_block(sides, found)
            return
        blocks.by_columns(
            lambda x: self.fill_block(sides[:, x], found[:, x]), *sides.shape
        )

    def fill_block(self, sides: Array, found: Array) -> None:
        rows = self._rows
        found[...] = sides if rows is None or self._transposed else sides[rows]
        for matrix, is_lower, is_unit in self._triangles:
            lapack.substitute(matrix, found, is_lower, is_unit)
        if rows is not None and self._transposed:
            found[rows] = found.copy("K")


def _dots(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", left, right, dtype=np.float64))


def _triangles(kind: Kind, packed: Array, transposed: bool) -> list[_Triangle]:
    triangles = [(packed, kind is not Kind.UPPER, kind is Kind.LU)]
    if kind in (Kind.CHOLESKY, Kind.LU):
        triangles.append((packed if kind is Kind.LU else packed.T, False, False))
    if transposed:
        return [(x.T, not lower, unit) for x, lower, unit in reversed(triangles)]
    return triangles


def _notes(
    kind: Kind, packed: Array, rows: Array, image: Array, swaps: int = 0
) -> _Notes:
    """The condition is what the matrix and its inverse both make of one vector."""
    probe, solved = _probe(len(packed)), np.empty(len(packed), packed.dtype)
    Solver(kind, packed, rows, False).fill(probe, solved)
    image_size, size = (math.sqrt(np.vdot(x, x).real) for x in (image, solved))
    condition = image_size * size / probe.dot(probe)
    if not 0 < condition < WORST_CONDITION:
        return _doubtful(packed)
    pivots = packed.diagonal()
    sign = (-1) ** (swaps + int(np.count_nonzero(pivots.real < 0)))
    log = np.add.reduce(np.log(np.abs(pivots))) * (2 if kind is Kind.CHOLESKY else 1)
    return rows, np.array([condition, sign, log, kind.value], np.float64)


def _doubtful(matrix: Array) -> _Notes:
    return np.arange(len(matrix)), np.array([np.nan] * 3 + [Kind.DOUBTFUL])


def _probe(order: int) -> Array:
    """Scattered values, which no matrix of a user's is made to suit."""
    return np.cos(np.arange(order, dtype=np.float64) ** 2)


def _is_lower(matrix: Array) -> bool:
    if np.count_nonzero(matrix[0, 1:]):
        return False
    bands = (matrix[at : at + _BAND, at:] for at in range(0, len(matrix), _BAND))
    return not any(x[:, _BAND:].any() or np.triu(x[:, :_BAND], 1).any() for x in bands)


def _is_symmetric(matrix: Array) -> bool:
    """Within rounding, once rows and columns are scaled to a diagonal of ones."""
    scales = np.sqrt(matrix.diagonal())
    if not abs(matrix[0, -1] - matrix[-1, 0]) <= _ASYMMETRY * scales[0] * scales[-1]:
        return False
    probe = _probe(len(matrix)) / scales
    ours, theirs = matrix @ probe / scales, probe @ matrix / scales
    return bool(np.abs(ours - theirs).max() <= _ASYMMETRY * max(np.abs(ours).max(), 1))


def _mirror(matrix: Array) -> None:
    """Copy the upper triangle into the lower."""
    for at in range(0, len(matrix), _BAND):
        band = slice(at, at + _BAND)
        matrix[band, :at] = matrix[:at, band].T
        corner = matrix[band, band]
        corner[...] = np.triu(corner) + np.triu(corner, 1).T
