"""``np.memmap`` arguments, which compute as plain arrays but may pass on their type.

A view is made again by NumPy, which gives it the right type. Most new arrays are plain.
The others are marked, and may be used but not returned.
"""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensolve.trace.aborts import Unfit, Unsupported
from tensolve.trace.arrays import Array
from tensolve.trace.eager import Method

_FOLDS = "sum prod min max mean var std any all clip"
_MAKE_PLAIN_ARRAYS = {
    *(getattr(np, name) for name in _FOLDS.split()),
    *map(Method, _FOLDS.split()),
    *(np.array, np.asarray, np.ascontiguousarray, np.asfortranarray, np.copy),
    *(np.where, np.einsum, np.concatenate, np.stack, np.linalg.norm, divmod),
}


def pass_on(function: Any, given: list[Array], made: Iterable[Array]) -> None:
    """Mark what a call made, if it may have the type of an argument."""
    if not any(x.is_mapped for x in given):
        return
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    is_operator = getattr(function, "__module__", None) == operator.add.__module__
    makes_plain = is_ufunc or is_operator or function in _MAKE_PLAIN_ARRAYS
    for array in made:
        if not array.is_scalar and not any(array is x for x in given):
            keeps_type = array.is_view and function is not np.asarray
            array.is_mapped = keeps_type or not makes_plain


def unknown_type() -> Unsupported:
    return Unfit(
        "it depends on whether an array is an `np.memmap`",
        "take `np.asarray` of it first",
    )
