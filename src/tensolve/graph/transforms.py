"""Calls that planning makes of Fourier transforms, and what they mean.

The CPU has a routine for ``transform``, so it never runs that one's Python.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

TRANSFORM, ROOTS = f"{__name__}:transform", f"{__name__}:roots"

HEADROOM = 2.0**18
"""With less, NumPy's order of the sums might overflow."""


def transform(
    x: NDArray[Any],
    roots: NDArray[Any],
    axis: int,
    name: str,
    scaling: int,
    radices: Any,
) -> NDArray[Any]:
    """``fft``, ``ifft``, ``rfft`` or ``irfft``, over ``len(roots)`` points.

    It is divided by the root of that length, ``scaling`` times. A line with a value
    that is not finite, or nearly overflows, begins with NaN.
    """
    unscaled = "forward" if name.startswith("i") else "backward"
    with np.errstate(all="ignore"):
        y: NDArray[Any] = getattr(np.fft, name)(x, len(roots), axis, unscaled)
        lines = np.moveaxis(y, axis, 0)
        lines[:1][:, ~np.isfinite(lines * HEADROOM).all(axis=0)] = np.nan
        y /= len(roots) ** (scaling / 2)
    return y


def roots(n: int, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """Powers of the ``n``-th root of unity, each by the product of its coordinates."""
    return _roots(n, shape, dtype).copy()


@lru_cache(16)
def _roots(n: int, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    powers = np.indices(shape).prod(axis=0)
    # Whole quarter turns are exact, and what is left is a small angle.
    quarters = (8 * powers + n) // (2 * n)
    small = np.exp(-0.5j * np.pi * ((4 * powers - quarters * n) / n))
    return np.asarray(small * np.array([1, -1j, -1, 1j])[quarters % 4], dtype)
