"""Nested tiles dealt to warps, lanes and registers: the core of two kinds of layout.

Applying a tile of rank k turns the last k extents into k quotients followed by the
tile. A *position* is a negative index into the shape that all the tiles leave.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise, product, starmap
from math import prod
from operator import index as as_int
from typing import NamedTuple, Self, cast

from tensolve.layout.base import (
    LANES,
    WARPS,
    Layout,
    RuleError,
    Shape,
    as_shape,
    checked_index,
    divides,
    normalize,
)


@dataclass(frozen=True)
class Replicated:
    """A digit of the warp or lane number that selects no data."""

    times: int

    def __post_init__(self) -> None:
        normalize(self, ints="times")


@dataclass(frozen=True)
class Unreduced:
    """A digit whose threads hold partial results of a pending reduction."""

    times: int

    def __post_init__(self) -> None:
        normalize(self, ints="times")


Dim = int | Replicated | Unreduced


class Position(NamedTuple):
    """A digit below ``extent`` that moves ``step`` elements along a negative axis."""

    extent: int
    axis: int
    step: int


class Holder(NamedTuple):
    """Where a thread keeps an element: ``item`` counts within the register."""

    thread: int
    register: int
    item: int = 0

    @property
    def warp(self) -> int:
        return self.thread // LANES

    @property
    def lane(self) -> int:
        return self.thread % LANES


def split(shape: Shape, tiles: Iterable[Shape]) -> list[Position]:
    """The positions that ``tiles`` make of ``shape``."""
    positions = [Position(n, axis - len(shape), 1) for axis, n in enumerate(shape)]
    for tile in tiles:
        first = len(positions) - len(tile)
        for index, t in enumerate(tile, first):
            extent, axis, _ = positions[index]
            positions[index] = Position(extent // t, axis, t)
            positions.append(Position(t, axis, 1))
    return positions


@dataclass(frozen=True, init=False)
class TiledBase(Layout):
    """The parameters are kept canonical, so that equal tilings compare equal."""

    tiles: tuple[Shape, ...]
    warp_dims: tuple[Dim, ...]
    lane_dims: tuple[Dim, ...]
    vector_dim: int
    positions: Sequence[Position] = field(compare=False, repr=False)  # in a base tile
    # Solving hashes layouts far more often than it builds them.
    _hash: int = field(compare=False, repr=False)

    def __init__(
        self,
        tiles: Iterable[Iterable[int]],
        warp_dims: Iterable[Dim],
        lane_dims: Iterable[Dim],
        vector_dim: int,
    ) -> None:
        given = [as_shape(tile) for tile in tiles]
        warp_dims, lane_dims = _as_dims(warp_dims), _as_dims(lane_dims)
        vector_dim = as_int(vector_dim)
        old = _checked_positions(given, warp_dims, lane_dims, vector_dim)
        kept = _canonical_tiles(given)
        new = old if kept == given else split(kept[0], kept[1:])
        if old[vector_dim] not in new:  # a vector of one element lost its position
            if kept[-1][-1] != 1 or len(kept) == 1:
                kept.append((1,))
                new = split(kept[0], kept[1:])
            old[vector_dim] = new[-1]
        moved = {position: index - len(new) for index, position in enumerate(new)}

        def move(dims: tuple[Dim, ...]) -> tuple[Dim, ...]:
            dims = tuple(d for d in dims if not isinstance(d, int) or old[d].extent > 1)
            return tuple(moved[old[d]] if isinstance(d, int) else d for d in dims)

        fields = {
            "tiles": tuple(kept),
            "warp_dims": move(warp_dims),
            "lane_dims": move(lane_dims),
            "vector_dim": moved[old[vector_dim]],
        }
        vars(self).update(fields, positions=new, _hash=hash(tuple(fields.values())))

    def __hash__(self) -> int:
        return self._hash

    @property
    def base_tile(self) -> Shape:
        return self.tiles[0]

    @property
    def vector_length(self) -> int:
        return self.positions[self.vector_dim].extent

    @cached_property
    def replication(self) -> int:
        """How many threads hold a copy of each element."""
        dims = self.warp_dims + self.lane_dims
        return prod(dim.times for dim in dims if isinstance(dim, Replicated))

    def fits(self, shape: Shape) -> bool:
        return divides(self.base_tile, as_shape(shape))

    def registers(self, shape: Shape | None = None) -> int:
        """Registers per thread, for an array of ``shape`` or else one base tile."""
        return prod(
            digit.extent for digit in _digits(self, self._whole(shape)).register
        )

    def element(self, holder: Holder, shape: Shape | None = None) -> Shape:
        """The index of the element that a holder keeps."""
        shape = self._whole(shape)
        index = [0] * len(shape)
        for number, digits in zip(as_shape(holder), _digits(self, shape), strict=True):
            for extent, axis, step in reversed(digits):
                index[axis] += number % extent * step
                number //= extent
            if number:
                raise IndexError(f"{self} has no {holder}")
        return tuple(index)

    def holders(self, index: Shape, shape: Shape | None = None) -> list[Holder]:
        """Every holder of the element at ``index``, by thread."""
        shape = self._whole(shape)
        index = checked_index(index, shape)

        def numbers(digits: list[Position]) -> list[int]:
            found = [0]
            for extent, axis, step in digits:
                options = [index[axis] // step % extent] if step else range(extent)
                found = [n * extent + option for n in found for option in options]
            return found

        return list(starmap(Holder, product(*map(numbers, _digits(self, shape)))))

    def _whole(self, shape: Shape | None) -> Shape:
        return self.base_tile if shape is None else as_shape(shape)

    def reduce(
        self, axes: Iterable[int], *, rank: int | None = None, keep_dims: bool = False
    ) -> Self:
        """The layout after a reduction over ``axes`` of an array of ``rank``.

        Axes count as in NumPy, and by default the array has the base tile's rank.
        Those ahead of the base tile change nothing.

        The threads that shared the reduced elements all hold the result, and so do
        those of a pending reduction.
        """
        axes, tiled = as_shape(axes), len(self.base_tile)
        count = tiled if rank is None else as_int(rank)
        if count < tiled:
            raise RuleError(f"{self} does not fit an array of rank {count}")
        for axis in axes:
            if axis >= count or (rank is not None and axis < -count):
                raise ValueError(
                    f"an array of rank {count} has no axis {axis}; "
                    "give the array's rank as `rank`"
                )
        from_end = (axis - count if axis >= 0 else axis for axis in axes)
        gone = frozenset(axis for axis in from_end if axis >= -tiled)
        return cast(Self, _reduced(self, gone, keep_dims)) if gone else self


@lru_cache(maxsize=256)
def _reduced(layout: TiledBase, gone: frozenset[int], keep_dims: bool) -> TiledBase:
    tiles = []
    for tile in layout.tiles:
        pairs = enumerate(tile, -len(tile))
        if keep_dims:
            tiles.append([1 if axis in gone else t for axis, t in pairs])
        else:
            tiles.append([t for axis, t in pairs if axis not in gone])
    tiles = [tile for tile in tiles if tile]
    lost_vector = layout.positions[layout.vector_dim].axis in gone
    if lost_vector:
        tiles.append([1])

    def move(dim: int) -> int:
        later = layout.positions[dim:]
        removed = 0 if keep_dims else sum(p.axis in gone for p in later)
        return dim + removed - lost_vector

    def spread(dim: Dim) -> Dim:
        if not isinstance(dim, int):
            return Replicated(dim.times)
        position = layout.positions[dim]
        return Replicated(position.extent) if position.axis in gone else move(dim)

    return type(layout)(
        tiles,
        map(spread, layout.warp_dims),
        map(spread, layout.lane_dims),
        -1 if lost_vector else move(layout.vector_dim),
    )


class _Digits(NamedTuple):
    """The digits of each part of a ``Holder``. One that selects no data has step 0."""

    thread: list[Position]
    register: list[Position]
    item: list[Position]


@lru_cache(maxsize=64)
def _digits(layout: TiledBase, shape: Shape) -> _Digits:
    if not layout.fits(shape):
        raise RuleError(f"{layout} does not fit the shape {shape}")
    positions = split(shape, layout.tiles)
    dims = layout.warp_dims + layout.lane_dims
    taken = {*dims, layout.vector_dim}
    return _Digits(
        [
            positions[d] if isinstance(d, int) else Position(d.times, -1, 0)
            for d in dims
        ],
        [positions[d] for d in range(-len(positions), 0) if d not in taken],
        [positions[layout.vector_dim]],
    )


def _as_dims(dims: Iterable[Dim]) -> tuple[Dim, ...]:
    return tuple(
        d if isinstance(d, Replicated | Unreduced) else as_int(d) for d in dims
    )


def _checked_positions(
    tiles: list[Shape], warp_dims: Sequence[Dim], lane_dims: Sequence[Dim], vector: int
) -> list[Position]:
    if not tiles or not all(tile and min(tile) > 0 for tile in tiles):
        raise ValueError("a tiled layout needs tiles, with positive extents")
    for outer, inner in pairwise(tiles):
        if not divides(inner, outer):
            raise ValueError(f"the tile {inner} does not divide the tile {outer}")
    positions = split(tiles[0], tiles[1:])
    used = [dim for dim in (*warp_dims, *lane_dims, vector) if isinstance(dim, int)]
    if len(set(used)) < len(used) or not all(-len(positions) <= d < 0 for d in used):
        raise ValueError(
            "warp, lane and vector dimensions must be distinct, "
            f"and between {-len(positions)} and -1"
        )
    for name, dims, count in ("warp", warp_dims, WARPS), ("lane", lane_dims, LANES):
        extents = [positions[d].extent if isinstance(d, int) else d.times for d in dims]
        if prod(extents) != count or min(extents) < 1:
            raise ValueError(f"the {name} extents {extents} do not make {count}")
    return positions


def _canonical_tiles(tiles: list[Shape]) -> list[Shape]:
    kept = tiles[:1]
    for tile in tiles[1:]:
        while len(tile) > 1 and tile[0] == 1:
            tile = tile[1:]
        if tile != kept[-1][-len(tile) :]:
            kept.append(tile)
    return kept
