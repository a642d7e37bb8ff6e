"""Arrays in a GPU's memory, and blank NumPy arrays that stand for them."""

from __future__ import annotations

import mmap
from dataclasses import field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.nodes import DType
from tensolve.records import dataclass

Numbers = tuple[int, ...]


@dataclass(frozen=True, eq=False)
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

    def blank(self) -> NDArray[Any]:
        return _Pages(self).laid_out_as(self)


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


def blanks_together(
    first: DeviceArray, second: DeviceArray
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Blanks that overlap just as the arrays do."""
    low, *_, high = sorted((*first.bounds, *second.bounds))
    pages = _Pages(DeviceArray(low, (high - low,), (1,), np.dtype(np.uint8)))
    return pages.laid_out_as(first), pages.laid_out_as(second)


class _Pages:
    """Zeros in place of an array's bytes. They take no memory, and are never written.

    NumPy can then work out views and overlaps, with no pointer to the GPU in hand.
    """

    def __init__(self, array: DeviceArray) -> None:
        low, high = array.bounds
        pages = mmap.mmap(-1, max(high - low, 1), mmap.MAP_PRIVATE, mmap.PROT_READ)
        self._bytes = np.frombuffer(pages, np.uint8)
        self.array, self.shift = array, address_of(self._bytes) - low

    def laid_out_as(self, array: DeviceArray) -> NDArray[Any]:
        self.__array_interface__ = {
            "version": 3,
            "data": (array.address + self.shift, not array.writable),
            "shape": array.shape,
            "strides": array.strides,
            "typestr": f"V{array.dtype.itemsize}",
        }
        return np.asarray(self).view(array.dtype)
