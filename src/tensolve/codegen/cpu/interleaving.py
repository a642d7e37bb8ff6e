"""Accesses whose lanes lie between one another's, as the colours of pixels do.

Such a group moves as whole registers, which shuffles take apart or put together.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.target import Target
from tensolve.codegen.elementwise import Number, pack, storage, unpack
from tensolve.codegen.ir import Type, Value
from tensolve.codegen.nest import Indexing
from tensolve.graph.nodes import Unused
from tensolve.kernel.blocks import Block
from tensolve.kernel.nodes import Read, Tile, Write
from tensolve.plan.costs import can_interleave
from tensolve.symbolic import Loop

Group = dict[Read | Write, int]
"""How many elements after the first member each one lies, all less than a step."""


def find_groups(vector: Block, indexing: Indexing) -> dict[Read | Write, Group]:
    """Of the accesses in a vector loop. Stores make a group if they leave no gap."""
    found: dict[Read | Write, Group] = {}
    for block in (vector, *vector.descendants()):
        for step, touches in _alike(block, vector.loop, indexing):
            places = {x: indexing.address(x).constant_term for x in touches}
            while places:
                first = min(places.values())
                near = sorted(places.items(), key=lambda item: item[1])
                group = {x: at - first for x, at in near if at - first < step}
                places = {x: at for x, at in places.items() if x not in group}
                if isinstance(touches[0], Read) or [*group.values()] == [*range(step)]:
                    found |= dict.fromkeys(group, group)
    return found


def _alike(
    block: Block, along: Loop, indexing: Indexing
) -> list[tuple[int, list[Read | Write]]]:
    """Accesses that differ only by constants, with the length of their step."""
    kinds: dict[tuple[int, Hashable], list[Read | Write]] = defaultdict(list)
    for x in block.items:
        if not isinstance(x, Read | Write) or isinstance(x.array, Tile | Unused):
            continue
        address = indexing.address(x)
        slope = address.slope(along)
        if slope is not None and can_interleave(x, slope):
            start = address - address.constant_term
            kind = isinstance(x, Read), x.array, x.access.guards, start
            kinds[abs(slope.constant_term), kind].append(x)
    return [(step, touches) for (step, _), touches in kinds.items()]


class _Lane(NamedTuple):
    vector: Value
    number: int


class Shuffler:
    """Elements that are stored as they were loaded are shuffled once, or not at all."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._origins: dict[str, list[_Lane]] = {}

    def load(self, first: transfer.Elements, offsets: Sequence[int]) -> list[Number]:
        """The lanes of ``first``, and those that lie so many elements after them."""
        held: dict[int, _Lane] = {}
        for start, piece in _pieces(first, max(offsets) + 1):
            (loaded,) = transfer.load(piece, self._target)
            held = dict(enumerate(self._lanes(loaded), start)) | held
        kind, numbers = storage(first.dtype).times(first.lanes), []
        for offset in offsets:
            lanes = [held[_start(first, lane) + offset] for lane in range(first.lanes)]
            part = self._gathered(lanes).bitcast(kind)
            self._origins[part.text] = lanes
            numbers.append(unpack(first.dtype, [part]))
        return numbers

    def store(self, first: transfer.Elements, numbers: Sequence[Number]) -> None:
        held: dict[int, _Lane] = {}
        for offset, (number,) in enumerate(numbers):
            (part,) = pack(first.dtype, (number.splat(first.lanes),))
            lanes = self._origins.get(part.text) or self._lanes(part)
            held |= {_start(first, k) + offset: lane for k, lane in enumerate(lanes)}
        for start, piece in _pieces(first, len(numbers)):
            part = self._gathered([held[start + k] for k in range(first.lanes)])
            transfer.store(piece, (part,), self._target)

    def _width(self, kind: Type) -> int:
        """How many lanes the processor shuffles freely, with one instruction or two."""
        crosses_halves = {8: "avx512vbmi", 16: "avx512bw"}.get(kind.bits, "avx2")
        size = self._target.vector_bytes if self._target.has(crosses_halves) else 16
        return min(8 * size // kind.bits, kind.lanes)

    def _lanes(self, vector: Value) -> list[_Lane]:
        bits, width = (
            vector.bitcast(vector.type.as_kind("uint")),
            self._width(vector.type),
        )
        starts = range(0, vector.type.lanes, width)
        parts = [bits.shuffle(range(start, start + width)) for start in starts]
        return [_Lane(part, number) for part in parts for number in range(width)]

    def _gathered(self, lanes: Sequence[_Lane]) -> Value:
        """LLVM would move each lane of a shuffle of several registers by itself."""
        count, width = len(lanes), lanes[0].vector.type.lanes
        if count > width:
            low, high = map(self._gathered, (lanes[: count // 2], lanes[count // 2 :]))
            return low.shuffle(range(count), high)
        first, *others = dict.fromkeys(lane.vector for lane in lanes)
        result = first.shuffle(
            [x.number if x.vector is first else width for x in lanes]
        )
        for other in others:
            picks = [
                width + lane.number if lane.vector is other else place
                for place, lane in enumerate(lanes)
            ]
            result = result.shuffle(picks, other)
        return result


def _start(elements: transfer.Elements, lane: int) -> int:
    """How far a lane lies after the lowest."""
    assert isinstance(elements.step, int)
    last = elements.lanes - 1 if elements.step < 0 else 0
    return (lane - last) * elements.step


def _pieces(
    first: transfer.Elements, width: int
) -> list[tuple[int, transfer.Elements]]:
    """Dense vectors over a group of which each lane has ``width`` elements.

    The last steps back, so as to end with the group. A gap counts as enabled if the
    lanes on both sides of it are.
    """
    lanes, mask, pieces = first.lanes, first.mask, []
    upward = sorted(range(lanes), key=lambda lane: _start(first, lane))
    step, bits = _start(first, upward[1]), f"u{first.dtype.itemsize}"
    length = (lanes - 1) * step + width
    low = first._replace(dtype=np.dtype(bits), start=first.address(upward[0]), step=1)
    for start in (min(at, length - lanes) for at in range(0, length, lanes)):
        piece, places = (
            low._replace(start=low.address(start)),
            range(start, start + lanes),
        )
        if mask is not None and mask.type.lanes > 1:
            below = mask.shuffle([upward[x // step] for x in places])
            above = mask.shuffle([upward[(x + step - width) // step] for x in places])
            piece = piece._replace(mask=below & above if width < step else below)
        pieces.append((start, piece))
    return pieces
