"""The library functions that stand in for a list of a mask's positions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK = 1 << 15


def count(flags: NDArray[np.bool]) -> NDArray[np.bool]:
    """An empty array, whose first extent binds the size of a selection."""
    return np.empty((np.count_nonzero(flags), 0), bool)


def compress(array: NDArray[Any], flags: NDArray[np.bool], size: int) -> NDArray[Any]:
    """``array[flags]``, which is slow if the flags keep changing, by short lists."""
    has_long_runs = 16 * (flags.size - size) < flags.size
    if has_long_runs or not (array.flags.c_contiguous and flags.flags.c_contiguous):
        return array[flags]
    selected, done = np.empty(size, array.dtype), 0
    array, flags = array.ravel(), flags.ravel()
    for start in range(0, len(flags), _BLOCK):
        block = slice(start, start + _BLOCK)
        (positions,) = flags[block].nonzero()
        part = selected[done : done + len(positions)]
        array[block].take(positions, out=part, mode="wrap")
        done += len(part)
    return selected
