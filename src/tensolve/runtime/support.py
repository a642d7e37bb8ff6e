"""The Python that scripts call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.warnings import only_warns

_OVERLAP_EFFORT = 10_000


def errors_pass() -> bool:
    return only_warns(np.geterr())


def disjoint(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return not np.shares_memory(first, second, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return False


def with_strides(array: NDArray[Any], *strides: int) -> NDArray[Any]:
    """The array, or a copy if it does not have these dense strides."""
    if _has_strides(array, strides):
        return array
    order = sorted(range(array.ndim), key=lambda axis: -strides[axis])
    return array.transpose(order).copy().transpose(np.argsort(order))


def zeros(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """Their pages stay untouched, if they are in C or Fortran order."""
    for order in ("C", "F"):
        if _has_strides(array := np.zeros(shape, dtype, order), strides):
            return array
    array = np.ndarray(shape, dtype, strides=strides)
    array.fill(0)
    return array


def whole(window: NDArray[Any], owner: NDArray[Any]) -> NDArray[Any]:
    """The owner if that is the very array that the window shows, and else a copy."""
    is_same = (owner.shape, owner.dtype) == (window.shape, window.dtype)
    return (
        owner if is_same and _has_strides(owner, window.strides) else window.copy("K")
    )


def _has_strides(array: NDArray[Any], strides: tuple[int, ...]) -> bool:
    if array.strides == strides:
        return True
    axes = zip(array.shape, array.strides, strides, strict=True)
    return all(extent == 1 or actual == wanted for extent, actual, wanted in axes)
