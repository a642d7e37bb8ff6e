"""Layouts of arrays in shared memory (SMEM) and in Blackwell's tensor memory (TMEM)."""

from dataclasses import dataclass
from math import prod
from operator import index as as_int
from typing import NamedTuple

from tensolve.layout.base import (
    Layout,
    RuleError,
    Shape,
    as_shape,
    checked_index,
    divides,
    normalize,
    row_major,
)
from tensolve.layout.registers import Tiled
from tensolve.layout.tiling import TiledBase

SWIZZLES = (128, 64, 32)
BANK_BYTES = 4
LINE_BYTES = 128  # the banks repeat after this many bytes
CHUNK_BYTES = 16  # a swizzle moves chunks of this many bytes


class TMEMLayout(TiledBase):
    """4 banks of 32 rows. Its holders read as: thread is row, register is column."""

    @property
    def packing(self) -> int:
        return self.vector_length

    @property
    def twin(self) -> Tiled:
        """The register layout with the same parameters."""
        return Tiled(self.tiles, self.warp_dims, self.lane_dims, self.vector_dim)


class Piece(NamedTuple):
    """A digit below ``extent``, of which each step moves ``stride`` elements."""

    extent: int
    stride: int


@dataclass(frozen=True)
class SMEMTransforms(Layout):
    """A tile, possibly empty, and a swizzle of 32, 64 or 128 bytes, or none."""

    tiling: Shape = ()
    swizzle: int | None = None

    def __post_init__(self) -> None:
        normalize(self, "tiling", "swizzle")
        if self.swizzle not in (*SWIZZLES, None):
            raise ValueError(f"a swizzle is 32, 64 or 128 bytes, not {self.swizzle}")
        if min(self.tiling, default=1) < 1:
            raise ValueError(f"the tile {self.tiling} needs positive extents")

    def fits(self, shape: Shape, strides: Shape, bitwidth: int) -> bool:
        shape, strides, bitwidth = as_shape(shape), as_shape(strides), as_int(bitwidth)
        if not shape:
            return self == SMEMTransforms()
        if min(strides) != 1:
            raise RuleError(f"shared memory needs a stride of 1, unlike {strides}")
        if not divides(self.tiling, shape):
            return False
        if strides.count(1) > 1:
            return self.swizzle is None
        if not _covers_smallest(strides, len(self.tiling)):
            return False
        minor = (self.tiling or shape)[strides.index(1) - len(shape)]
        return self.swizzle is None or minor * bitwidth % (8 * self.swizzle) == 0

    def pieces(self, shape: Shape, strides: Shape) -> list[list[Piece]]:
        """For each dimension, the digits of an index into it, most significant first.

        Tiles are contiguous and keep the array's order of dimensions.
        """
        shape, strides = as_shape(shape), as_shape(strides)
        pieces = [[Piece(*pair)] for pair in zip(shape, strides, strict=True)]
        tile = self.tiling
        if not divides(tile, shape) or not _covers_smallest(strides, len(tile)):
            raise RuleError(f"{self} does not fit {shape} with strides {strides}")
        inside, outside = prod(tile), 1
        for axis in sorted(range(-len(tile), 0), key=lambda axis: -strides[axis]):
            inside //= tile[axis]
            outside *= tile[axis]
            pieces[axis] = [
                Piece(shape[axis] // tile[axis], strides[axis] * outside),
                Piece(tile[axis], inside),
            ]
        return pieces

    def address(
        self, index: Shape, shape: Shape, bitwidth: int, strides: Shape | None = None
    ) -> int:
        """The byte that holds (the start of) the element at ``index``."""
        shape, offset = as_shape(shape), 0
        index = checked_index(index, shape)
        pieces = self.pieces(shape, row_major(shape) if strides is None else strides)
        for rest, digits in zip(index, pieces, strict=True):
            for extent, stride in reversed(digits):
                rest, digit = divmod(rest, extent)
                offset += digit * stride
        return swizzled(offset * as_int(bitwidth) // 8, self.swizzle)

    def bank(
        self, index: Shape, shape: Shape, bitwidth: int, strides: Shape | None = None
    ) -> int:
        """Which of the 32 banks holds the element at ``index``."""
        return self.address(index, shape, bitwidth, strides) % LINE_BYTES // BANK_BYTES


def swizzled(address: int, swizzle: int | None) -> int:
    chunks = (swizzle or CHUNK_BYTES) // CHUNK_BYTES
    return address ^ (address // LINE_BYTES % chunks * CHUNK_BYTES)


def _covers_smallest(strides: Shape, rank: int) -> bool:
    """Whether the last ``rank`` dimensions are those with the smallest strides."""
    return not 0 < rank < len(strides) or max(strides[-rank:]) <= min(strides[:-rank])
