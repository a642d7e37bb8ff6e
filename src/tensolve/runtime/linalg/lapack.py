"""Routines of the LAPACK that NumPy has loaded, on arrays of either memory order.

Arrays are float64 or complex128, with one axis contiguous.
"""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.linalg import _umath_linalg
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# NumPy's own wheels, Apple's Accelerate, and the builds of distributions.
_SPELLINGS = ("scipy_{}_64_", "{}_64_", "{}$NEWLAPACK$ILP64", "scipy_{}_", "{}_")


class _Library(NamedTuple):
    handle: ctypes.CDLL
    spelling: str
    integer: Any


@cache
def library() -> _Library | None:
    # A module's handle finds the symbols of what it links to, except on Windows.
    paths = [_umath_linalg.__file__]
    paths += map(str, Path(np.__file__).parents[1].glob("numpy.libs/*openblas*.dll"))
    for handle in map(ctypes.CDLL, paths):
        for spelling in _SPELLINGS:
            is_wide = "64" in spelling
            if is_wide == _umath_linalg._ilp64 and hasattr(
                handle, spelling.format("dtrsm")
            ):
                return _Library(
                    handle, spelling, ctypes.c_int64 if is_wide else ctypes.c_int32
                )
    return None


@cache
def _routine(name: str) -> tuple[Callable[..., None], Any]:
    found = library()
    assert found is not None
    return getattr(found.handle, found.spelling.format(name)), found.integer


def _call(name: str, like: Array, *arguments: Array | bytes | int) -> int:
    """Fortran takes references, and then the lengths of strings. Gives ``info``."""
    routine, integer = _routine(("z" if like.dtype.kind == "c" else "d") + name)
    passed: list[Any] = []
    lengths, status = [], integer()
    for x in arguments:
        if type(x) is int:
            passed.append(
                ctypes.byref(status) if x == _INFO else _reference(integer, x)
            )
        elif isinstance(x, np.ndarray):
            passed.append(ctypes.c_void_p(x.ctypes.data))
        else:
            passed.append(x)
            lengths.append(_ONE_LETTER)
    routine(*passed, *lengths)
    return int(status.value)


_INFO, _ONE_LETTER = -1, ctypes.c_size_t(1)


@lru_cache(64)
def _reference(integer: Any, value: int) -> object:
    return ctypes.byref(integer(value))


def usable(matrix: Array) -> Array:
    """The matrix, or a copy if its strides are none that LAPACK knows."""
    fast, slow = sorted(matrix.strides)
    length = matrix.shape[matrix.strides.index(fast)]
    is_plain = fast == matrix.itemsize and slow >= length * fast and not slow % fast
    return matrix if is_plain and matrix.flags.aligned else matrix.copy()


def _by_columns(matrix: Array) -> bool:
    return matrix.strides[0] == matrix.itemsize and (
        matrix.strides[1] >= len(matrix) * matrix.itemsize
    )


def _stored(matrix: Array) -> tuple[Array, int]:
    """With its leading dimension."""
    return matrix, max(max(matrix.strides) // matrix.itemsize, 1)


def _triangle(
    matrix: Array, is_lower: bool, is_unit: bool, transposed: bool = False
) -> tuple[bytes, bytes, bytes]:
    is_turned = not _by_columns(matrix)
    return (
        b"L" if is_lower != is_turned else b"U",
        b"T" if transposed != is_turned else b"N",
        b"U" if is_unit else b"N",
    )


def cholesky(matrix: Array) -> bool:
    """Overwrite the lower triangle with its factor. False if it is not definite."""
    side = _triangle(matrix, True, False)[0]
    return not _call("potrf", matrix, side, len(matrix), *_stored(matrix), _INFO)


def eliminate(matrix: Array) -> Array | None:
    """Overwrite a matrix in Fortran order with L and U. Gives the exchanges of rows."""
    order, pivots = len(matrix), np.empty(len(matrix), _routine("dgetrf")[1])
    is_singular = _call("getrf", matrix, order, order, *_stored(matrix), pivots, _INFO)
    return None if is_singular else pivots


def permutation(pivots: Array) -> Array:
    order, rows = len(pivots), np.arange(len(pivots), dtype=np.float64)
    _call("laswp", rows, 1, rows, order, 1, order, pivots, 1)
    return rows.astype(np.intp)


def substitute(matrix: Array, sides: Array, is_lower: bool, is_unit: bool) -> None:
    """Overwrite the sides with the solutions for one triangle of the matrix."""
    if sides.ndim == 1:
        form = _triangle(matrix, is_lower, is_unit)
        _call("trsv", matrix, *form, len(matrix), *_stored(matrix), sides, 1)
        return
    is_turned = not _by_columns(sides)
    form = _triangle(matrix, is_lower, is_unit, is_turned)
    side, shape = (b"R", sides.shape[::-1]) if is_turned else (b"L", sides.shape)
    one = np.array(1, matrix.dtype)
    _call("trsm", matrix, side, *form, *shape, one, *_stored(matrix), *_stored(sides))


def multiply(matrix: Array, vector: Array, is_lower: bool) -> None:
    """Overwrite the vector with its product with one triangle of the matrix."""
    form = _triangle(matrix, is_lower, False)
    _call("trmv", matrix, *form, len(matrix), *_stored(matrix), vector, 1)
