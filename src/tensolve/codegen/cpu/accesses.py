"""A kernel's loads and stores: their addresses, their lanes, and what is prefetched."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tensolve.codegen import elementwise, ir
from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.flags import FlagEmitter, keep
from tensolve.codegen.cpu.interleaving import Group, Shuffler, find_groups
from tensolve.codegen.cpu.routine import CACHE_LINE, RoutineBuilder
from tensolve.codegen.cpu.staging import MOST_ROWS, Stage, stageable
from tensolve.codegen.cpu.unrolling import MOST_LANES
from tensolve.codegen.elementwise import Number
from tensolve.codegen.frame import advance
from tensolve.codegen.nest import Indexing
from tensolve.graph.nodes import Input, Unused
from tensolve.index import Lookup, typical
from tensolve.kernel.blocks import Accumulate, Block
from tensolve.kernel.nodes import (
    Read,
    Tile,
    Value,
    Write,
    ordered,
)
from tensolve.symbolic import Atom, Expr, Loop, as_expr

_STREAM_AHEAD_BYTES = 2048
"""Hardware alone keeps too few lines of one or two streams on their way."""

_PREFETCH_ROWS, _PREFETCH_LOOKUPS = 16, 12
PREFETCHED_BYTES = 256
"""Hardware prefetches a walk with steps up to this long, but not down a strip."""


def _few_streams(block: Block, indexing: Indexing) -> list[Read]:
    """A fold's reads of arguments along its loop, if there are at most two."""
    if not any(isinstance(item, Accumulate) for item in block.items):
        return []
    reads = (x for x in block.items if isinstance(x, Read))
    along = [x for x in reads if indexing.address(x).slope(block.loop) == 1]
    # What an outer loop reads again, as a matrix's vector, is in a cache already.
    along = [x for x in along if not any(x.loops < other.loops for other in along)]
    return [x for x in along if isinstance(x.array, Input)] if len(along) <= 2 else []


class AccessEmitter(FlagEmitter):
    """With ``padded`` lanes, each vector is stored whole, and a tail ends in zeros."""

    def __init__(
        self,
        routine: RoutineBuilder,
        indexing: Indexing,
        lookups: Mapping[Lookup, Value],
        bindings: Mapping[Atom, ir.Value] | None = None,
        padded: int = 0,
    ) -> None:
        super().__init__(routine.frame, indexing, lookups, bindings)
        self.routine, self.target, self.padded = routine, routine.target, padded
        self._streams: set[Read] = set()
        self._origins: dict[Value, tuple[ir.Value, Expr]] = {}
        self._stages: dict[Read, tuple[Stage, Loop]] = {}
        self._groups: dict[Read | Write, Group] = {}
        self._shuffler = Shuffler(self.target)
        self._waiting: dict[Read | Write, Number] = {}
        """Members of groups that are loaded before their turn, or stored after it."""

    def _prepare_vectors(self, block: Block) -> None:
        """Call this before a vector loop."""
        self._fix_origins(block)
        self._groups = find_groups(block, self.indexing)
        self._streams.update(_few_streams(block, self.indexing))

    def _fix_origins(self, block: Block) -> None:
        """Work out before a loop where each of its accesses begins.

        Freezing hides the outer loops from LLVM's strength reduction, which would
        spend a quarter of the compile time on them.
        """
        for touch in (x for x in block.items if isinstance(x, Read | Write)):
            if self._owners(touch) & {block.loop, self.vector and self.vector.loop}:
                continue
            position = self.indexing.address(touch)
            step, rest = position.slope(block.loop), position.split(block.loop)[1]
            if step is not None and not any(isinstance(x, Lookup) for x in rest.atoms):
                origin = self.routine.element(touch.array, rest, self.bindings)
                frozen = self.function.emit(ir.PTR, f"freeze {origin}")
                self._origins[touch] = frozen, position - rest

    def _owners(self, touch: Read | Write) -> set[Loop]:
        """If it is to a tile, the running loops whose every iteration has its own."""
        shared = touch.array.shared if isinstance(touch.array, Tile) else ()
        return {x for loop in shared for x in self.indexing.of(loop.expr).loops}

    def _address(self, touch: Read | Write, position: Expr) -> ir.Value:
        """Of the first lane."""
        if touch not in self._origins:
            return self.routine.element(touch.array, position, self.bound(position))
        origin, steps = self._origins[touch]
        return advance(origin, self.evaluate(steps), touch.dtype)

    def _stage(self, block: Block, start: ir.Value, stop: ir.Value) -> None:
        if self.vector is None or self.padded:
            return
        self.bindings[block.loop] = start
        for read in stageable(block, self.vector.loop, self.indexing):
            direction = 1 if self.indexing.address(read).slope(block.loop) == 1 else -1
            size = MOST_ROWS * self.vector.width * read.dtype.itemsize
            room = self.routine.reserve(as_expr(size))
            stage = Stage.fill(room, self._elements(read), direction, start, stop)
            self._stages[read] = stage, block.loop
        del self.bindings[block.loop]

    def read(self, read: Read) -> Number:
        if self.never_hold(read.access.guards):
            return elementwise.constant(self.function, read.dtype.type(0))
        if group := self._groups.get(read):
            if read not in self._waiting:
                first = self._elements(next(iter(group)))
                numbers = self._shuffler.load(first, list(group.values()))
                self._waiting.update(zip(group, numbers, strict=True))
            return self._waiting.pop(read)
        elements = self._elements(read)
        if read in self._stages:
            stage, rows = self._stages.pop(read)
            (part,) = transfer.load(
                stage.row(elements, self.bindings[rows]), self.target
            )
            return (part if elements.mask is None else elements.mask.select(part, 0),)
        self._prefetch(read, elements)
        return transfer.load(elements, self.target)

    def _prefetch(self, touch: Read | Write, elements: transfer.Elements) -> None:
        if self.padded or elements.lanes == 1 or not elements.is_dense:
            return
        ahead = self._later_row(touch)
        if ahead is None and isinstance(touch, Read):
            ahead = self._later_elements(touch, elements)
        if ahead is not None:
            for line in range(0, elements.lanes * touch.dtype.itemsize, CACHE_LINE):
                transfer.prefetch(ahead.at(line))

    def _later_elements(self, read: Read, now: transfer.Elements) -> ir.Value | None:
        innermost, size = next(reversed(self.bindings)), read.dtype.itemsize
        slope = self.indexing.address(read).slope(innermost)
        if slope is not None and abs(typical(slope)) * size > PREFETCHED_BYTES:
            return self._further_down(read, now, slope)
        is_stream = read in self._streams and now.mask is None
        return now.start.at(_STREAM_AHEAD_BYTES) if is_stream else None

    def _later_row(self, touch: Read | Write) -> ir.Value | None:
        """Of a gather or scatter of rows, by an argument's index a few places on."""
        position = self.indexing.address(touch)
        lookups = [x for x in position.atoms if isinstance(x, Lookup)]
        reads = [
            x
            for x in ordered(map(self.lookups.__getitem__, lookups))
            if isinstance(x, Read)
        ]
        if len(lookups) != 1 or len(reads) != 1 or isinstance(touch.array, Tile):
            return None
        (index,), place = reads, self.indexing.address(reads[0])
        loops = [x for x in self.bindings if isinstance(x, Loop) and x in place.loops]
        is_plain = isinstance(index.array, Input) and not index.access.guards
        if not (is_plain and loops and index.dtype.kind in "iu"):
            return None
        last = self.evaluate(loops[-1].extent) - 1
        step = (self.bindings[loops[-1]] + _PREFETCH_LOOKUPS).intrinsic("smin", last)
        address = self.routine.element(
            index.array, place, self.bindings | {loops[-1]: step}
        )
        row = address.load(ir.Type.of(index.dtype)).resize(ir.I64)
        return self.routine.element(
            touch.array, position, self.bindings | {lookups[0]: row}
        )

    def _further_down(self, read: Read, now: transfer.Elements, step: Expr) -> ir.Value:
        """What to prefetch, in a loop down rows that are ``step`` apart."""
        return advance(now.start, self.evaluate(step * _PREFETCH_ROWS), read.dtype)

    def write(self, write: Write) -> None:
        if isinstance(write.array, Unused):
            return keep(self.numbers[write.operands[0]])
        if group := self._groups.get(write):
            self._waiting[write] = self.numbers[write.operands[0]]
            if all(member in self._waiting for member in group):
                first = self._elements(next(iter(group)))
                self._shuffler.store(first, list(map(self._waiting.pop, group)))
            return
        elements, number = self._elements(write), self.numbers[write.operands[0]]
        self._prefetch(write, elements)
        lanes_may_meet = elements.lanes > 1 and elements.step in (None, 0)
        if write.combine is not None and lanes_may_meet:
            for one, part in transfer.each_lane(elements, number):
                self.numbers[write.operands[0]] = part
                part = self.combined(write, transfer.load(one, self.target))
                transfer.store(one, part, self.target)
            self.numbers[write.operands[0]] = number
            return None
        if write.combine is not None:
            number = self.combined(write, transfer.load(elements, self.target))
        if self.padded and elements.mask is not None:
            number = tuple(elements.mask.select(part, 0) for part in number)
        if self.padded:
            elements = elements._replace(step=1, mask=None)
        transfer.store(elements, number, self.target)

    def _elements(self, touch: Read | Write) -> transfer.Elements:
        position, vector = self.indexing.address(touch), self.vector
        if vector is None or vector.loop not in self._owners(touch):
            return self._elements_at(touch, position)
        # Each lane has a tile of its own, and the tiles are interleaved.
        assert isinstance(touch.array, Tile)
        self.routine.allocate_tile(touch.array, MOST_LANES)
        if vector.loop not in position.loops:
            self.vector = replace(vector, mask=None)
        found = self._elements_at(touch, position * vector.width + vector.loop.expr)
        self.vector = vector
        start = advance(found.start, -self.bindings[vector.loop], touch.dtype)
        return found._replace(start=start)

    def _elements_at(self, touch: Read | Write, position: Expr) -> transfer.Elements:
        vector, guards = self.vector, touch.access.guards
        tests = [x.value for x in self.scheduled(guards) if x not in self.settled]
        followed = {loop for x in (position, *tests) for loop in x.loops}
        if vector is None or vector.loop not in followed:
            start = self._address(touch, position)
            return transfer.Elements(touch.dtype, 1, start, 1, self.holds(guards))
        step: int | ir.Value | None
        if (slope := position.slope(vector.loop)) is None:
            start = self.routine.element(touch.array, position, self.spread(position))
            # What is looked up may turn out the same in every lane.
            step = 0 if start.type.lanes == 1 else None
        else:
            start = self._address(touch, position)
            step = self.evaluate(slope) if slope.constant is None else slope.constant
        mask = self.holds(guards, vector.mask)
        return transfer.Elements(touch.dtype, vector.width, start, step, mask)
