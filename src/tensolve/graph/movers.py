"""Library functions that move elements in less memory than a kernel would."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK = 1 << 15


def compress(array: NDArray[Any], flags: NDArray[np.bool], size: int) -> NDArray[Any]:
    """``array[flags]``, which is slow if the flags keep changing, by short lists."""
    has_long_runs = 16 * (flags.size - size) < flags.size
    if has_long_runs or not (array.flags.c_contiguous and flags.flags.c_contiguous):
        return array[flags]
    if size <= 8 * _BLOCK:
        return array.ravel()[np.flatnonzero(flags)]
    selected, done = np.empty(size, array.dtype), 0
    array, flags = array.ravel(), flags.ravel()
    for start in range(0, len(flags), _BLOCK):
        block = slice(start, start + _BLOCK)
        (positions,) = flags[block].nonzero()
        part = selected[done : done + len(positions)]
        array[block].take(positions, out=part, mode="wrap")
        done += len(part)
    return selected


def assign(target: NDArray[Any], value: NDArray[Any], key: Any = ...) -> tuple[()]:
    _unlocked(target)[key] = value
    return ()


def sort(target: NDArray[Any], **options: Any) -> tuple[()]:
    _unlocked(target).sort(**options)
    return ()


def _unlocked(window: NDArray[Any]) -> NDArray[Any]:
    """A writable alias. NumPy's flag would not do, if the memory's owner lacks it."""
    interface = window.__array_interface__ | {"data": (window.ctypes.data, False)}
    holder = SimpleNamespace(__array_interface__=interface, window=window)
    return np.asarray(holder).view(window.dtype)
