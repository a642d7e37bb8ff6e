"""Library functions that move elements in less memory than a kernel would."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

COMPRESS, CHECK_COUNTS = f"{__name__}:compress", f"{__name__}:check_counts"

REPEATED = f"{__name__}:repeated"
"""The CPU has a routine for this one, and never runs its Python."""


def repeated(
    vector: NDArray[Any] | None, counts: NDArray[Any], parts: NDArray[Any]
) -> NDArray[Any]:
    """Each element, or else its position, as often as its count or flag says.

    ``parts`` has the sum of the counts in each of some equal chunks.
    """
    return np.repeat(np.arange(len(counts)) if vector is None else vector, counts)


def check_counts(counts: NDArray[Any]) -> None:
    if counts.min() < 0:
        np.repeat(counts, counts)  # It raises.
    if counts.sum(dtype=float) >= 2.0**63:
        raise ValueError("the sum of the repeats does not fit in 64 bits")


def compress(array: NDArray[Any], flags: NDArray[np.bool]) -> NDArray[Any]:
    return array[flags]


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
