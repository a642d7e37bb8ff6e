"""Arrays in a GPU's memory, and blank NumPy arrays that stand for them."""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.nodes import DType
from tensolve.system import system

Numbers = tuple[int, ...]

_LOWEST = 16
"""NumPy takes a null pointer for no memory. Only an empty array lies below this."""

_ADDRESSES = memoryview((ctypes.c_char * (sys.maxsize >> 1)).from_address(_LOWEST))
_READ_ONLY_ADDRESSES = _ADDRESSES.toreadonly()


@dataclass(eq=False)
class DeviceArray:
    """Strides count bytes. The memory lasts as long as ``owner``."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    writable: bool = True
    owner: object = field(default=None, repr=False)

    @property
    def bounds(self) -> tuple[int, int]:
        """The first byte of any element, and the end of the last."""
        if 0 in self.shape:
            return self.address, self.address
        reaches = [s * (n - 1) for n, s in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.dtype.itemsize

    def header(self) -> NDArray[Any]:
        """An array at this very address, for guards. Reading an element would crash."""
        memory = _ADDRESSES if self.writable else _READ_ONLY_ADDRESSES
        offset = max(self.address - _LOWEST, 0)
        return np.ndarray(self.shape, self.dtype, memory, offset, self.strides)

    def blank(self) -> NDArray[Any]:
        return np.asarray(_Pages(self)).view(self.dtype)


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def behind(view: NDArray[Any]) -> DeviceArray:
    """The device array for which a view of a blank stands."""
    base: Any = view
    while not isinstance(base, _Pages):
        base = base.base
    return replace(
        base.array,
        address=address_of(view) - base.shift,
        shape=view.shape,
        strides=view.strides,
        dtype=view.dtype,
        writable=view.flags.writeable,
    )


class _Pages:
    """Zeros in place of an array's bytes. They take no memory, and are never written.

    NumPy can then work out views, with no pointer to the GPU in hand.
    """

    def __init__(self, array: DeviceArray) -> None:
        low, high = array.bounds
        pages = system.blank_pages(max(high - low, 1))
        self._bytes = np.frombuffer(pages, np.uint8)
        self.array, self.shift = array, address_of(self._bytes) - low
        self.__array_interface__ = {
            "version": 3,
            "data": (array.address + self.shift, not array.writable),
            "shape": array.shape,
            "strides": array.strides,
            "typestr": f"V{array.dtype.itemsize}",
        }
