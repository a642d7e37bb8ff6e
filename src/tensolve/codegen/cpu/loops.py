"""Loop nests as explicit vector code.

A vector loop runs several registers at a time, and then finishes one register at
a time under a mask. Loops inside it run once for all its lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from tensolve.codegen import elementwise, ir
from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.flags import FlagEmitter, keep
from tensolve.codegen.cpu.interleaving import Group, Shuffler, find_groups
from tensolve.codegen.cpu.routine import CACHE_LINE, RoutineBuilder
from tensolve.codegen.cpu.scalar_folds import ScalarFold, scalar_folds, stops_early
from tensolve.codegen.cpu.skipping import under_mask
from tensolve.codegen.cpu.splitting import (
    Digit,
    SplitPoint,
    find_digits,
    find_split_points,
    has_only_edges,
    usual_steps,
)
from tensolve.codegen.cpu.staging import MOST_ROWS, Stage, stageable
from tensolve.codegen.cpu.unrolling import MOST_LANES, vector_shape
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.representation import register
from tensolve.codegen.frame import advance
from tensolve.codegen.geometry import blocks
from tensolve.codegen.nest import Indexing
from tensolve.codegen.values import Vector
from tensolve.graph.nodes import Input, Unused
from tensolve.index import Lookup, typical
from tensolve.kernel.blocks import Accumulate, Block
from tensolve.kernel.nodes import (
    Literal,
    Product,
    Read,
    Tile,
    Value,
    Write,
    ordered,
    touches,
)
from tensolve.symbolic import Atom, Expr, Loop, as_expr, product

_STREAM_AHEAD_BYTES = 2048
"""Hardware alone keeps too few lines of one or two streams on their way."""

_PREFETCH_ROWS, _PREFETCH_LOOKUPS = 16, 12
PREFETCHED_BYTES = 256
"""Hardware prefetches a walk with steps up to this long, but not down a strip."""


class _Share(NamedTuple):
    """Nested loops, and the range of all their units that is to run."""

    blocks: Sequence[Block]
    begin: ir.Value
    end: ir.Value


@dataclass(eq=False)
class Sums(Read):
    """A product's element, from the block in which it was summed."""

    product: Product


def shared_loops(root: Block) -> list[Block]:
    """The outer loops, whose iterations may run in any order and on any thread."""
    outer: list[Block] = []
    block = root
    while len(block.children) == 1 and not block.is_vector:
        (block,) = block.children
        if block.folds or block.is_serial or block.loop.extent.loops:
            break
        outer.append(block)
    return outer


def _folds(block: Block) -> bool:
    """Whether the loop runs along a reduced axis."""
    items = (item for inner in block.same_nest() for item in inner.items)
    return any(isinstance(item, Accumulate) for item in items)


def _few_streams(block: Block, indexing: Indexing) -> list[Read]:
    """A fold's reads of arguments along its loop, if there are at most two."""
    if not any(isinstance(item, Accumulate) for item in block.items):
        return []
    reads = (x for x in block.items if isinstance(x, Read))
    along = [x for x in reads if indexing.address(x).slope(block.loop) == 1]
    # What an outer loop reads again, as a matrix's vector, is in a cache already.
    along = [x for x in along if not any(x.loops < other.loops for other in along)]
    return [x for x in along if isinstance(x.array, Input)] if len(along) <= 2 else []


class NestEmitter(FlagEmitter):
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
        self._shapes: dict[Block, tuple[int, int]] = {}
        self._streams: set[Read] = set()
        self._origins: dict[Value, tuple[ir.Value, Expr]] = {}
        self._exits: dict[Block, tuple[list[ScalarFold], str]] = {}
        self._stages: dict[Read, tuple[Stage, Loop]] = {}
        self._groups: dict[Read | Write, Group] = {}
        self._shuffler = Shuffler(self.target)
        self._waiting: dict[Read | Write, Number] = {}
        """Members of groups that are loaded before their turn, or stored after it."""

    def shared_nest(self, root: Block) -> Expr:
        """Write the nest with its outer loops cut into units; returns how many."""
        outer = shared_loops(root)
        self.body(root, _Share(outer, self.routine.begin, self.routine.end))
        return self._units(outer)

    def body(self, block: Block, share: _Share | None = None) -> None:
        for item in block.items:
            if isinstance(item, Accumulate):
                self.accumulate(item.fold, block)
            elif not isinstance(item, Block):
                self.compute(item)
            elif share is not None and item in share.blocks:
                self._shared_loop(share)
            else:
                self._loop(item)
        self.flush(block)

    def _shape(self, block: Block) -> tuple[int, int]:
        """A loop's lanes to a register, and registers to an iteration."""
        if not block.is_vector:
            return 1, 1
        if self.padded:
            return self.padded, 1
        if block not in self._shapes:
            lanes, copies = vector_shape(block, self.indexing, self.target)
            if self.watch and not _folds(block):  # It must not regroup a sum.
                # Each step's operands wait in registers until they are known sound.
                steps = sum(value.site is not None for value in block.values())
                copies = min(copies, 2 if steps <= 2 else 1)
            self._shapes[block] = lanes, copies
        return self._shapes[block]

    def _width(self, block: Block) -> int:
        lanes, copies = self._shape(block)
        return lanes * copies

    def _unit(self, block: Block) -> Expr:
        """The iterations of a shared loop that threads do not split."""
        return as_expr(self._width(block))

    def _units(self, nested: Sequence[Block]) -> Expr:
        return product(blocks(x.loop.extent, self._unit(x)) for x in nested)

    @contextmanager
    def _running(
        self, loop: Loop, start: ir.Value, stop: ir.Value, step: int = 1
    ) -> Iterator[ir.Value]:
        with self.function.loop(start, stop, step) as self.bindings[loop]:
            yield self.bindings[loop]
        del self.bindings[loop]

    def _shared_loop(self, share: _Share) -> None:
        (block, *inner), begin, end = share.blocks, share.begin, share.end
        if not inner:
            unit, extent = map(self.evaluate, (self._unit(block), block.loop.extent))
            self._range(block, begin * unit, (end * unit).intrinsic("smin", extent))
            return
        each = self.evaluate(self._units(inner))
        with self._running(block.loop, begin // each, (end + each - 1) // each) as at:
            first = (begin - at * each).intrinsic("smax", 0)
            last = (end - at * each).intrinsic("smin", each)
            self.body(block, _Share(inner, first, last))

    def _loop(self, block: Block) -> None:
        self._begin_loop(block)
        with self._scalar_folds(block):
            self._range(block, self.function.index(0), self.evaluate(block.loop.extent))
        self._finish_loop(block)

    @contextmanager
    def _scalar_folds(self, block: Block) -> Iterator[None]:
        """Around a reduction's loops, which may end as soon as it is decided."""
        along = [x for x in block.same_nest() if x.is_vector and block.folds]
        stops = bool(along) and stops_early(block)
        states = scalar_folds(self.function, block.folds if along else (), stops)
        self.accumulators.update(states)
        if not stops:
            yield
            return
        self._exits[along[0]] = [*states.values()], (after := self.function.label())
        yield
        self.function.jump(after)
        self.function.begin(after)

    def _leave_if_decided(self, block: Block) -> None:
        if block in self._exits:
            states, after = self._exits[block]
            decided = reduce(ir.Value.__and__, (x.decided() for x in states))
            with self.function.when(decided):
                self.function.jump(after)

    def _begin_loop(self, block: Block) -> None:
        if block.folds:
            along = next((x for x in block.same_nest() if x.is_vector), None)
            width = self.vector.width if self.vector else 1
            lanes, copies = self._shape(along) if along else (width, 1)
            self.begin_folds(block, lanes, copies)
        for scan in block.scans:
            self.begin_scan(scan, self._width(block))

    def _finish_loop(self, block: Block) -> None:
        across_lanes = any(inner.is_vector for inner in block.same_nest())
        for fold in block.folds:
            self.finish_fold(fold, across_lanes)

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

    def _range(self, block: Block, start: ir.Value, stop: ir.Value) -> None:
        if not block.is_vector:
            self._fix_origins(block)
            self._stage(block, start, stop)
            with self._running(block.loop, start, stop):
                self.body(block)
        elif self.padded:
            # A split would put a packed panel's vectors out of step.
            self._fix_origins(block)
            self._vectors(block, start, stop, block.loop.extent.constant)
        else:
            whole = self.indexing
            digits, self.indexing = find_digits(block, whole)
            with self._between_digits(block, digits, start, stop) as span:
                self._fix_origins(block)
                self._groups = find_groups(block, self.indexing)
                self._streams.update(_few_streams(block, self.indexing))
                points = list(find_split_points(block, self.indexing))
                if has_only_edges(points) and self._masks_cheaply(block):
                    self._between_edges(block, points, *span)
                elif points:
                    self._split(block, points, *span)
                else:
                    extent = None if digits else block.loop.extent.constant
                    self._vectors(block, *span, extent)
            self.indexing, self._groups = whole, {}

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

    @contextmanager
    def _segments(
        self,
        loop: Loop,
        start: ir.Value,
        stop: ir.Value,
        steady: Callable[[ir.Value], ir.Value],
    ) -> Iterator[tuple[ir.Value, ir.Value]]:
        """Emit a loop over the parts of a range.

        At the start of each, ``steady`` says how many of the steps left belong to it.
        """
        position = ir.Variable(start)
        with self.function.loop_while(lambda: position.get() < stop):
            self.bindings[loop] = first = position.get()
            position.set(last := first + steady(stop - first))
            del self.bindings[loop]
            yield first, last

    @contextmanager
    def _between_digits(
        self, block: Block, digits: Sequence[Digit], start: ir.Value, stop: ir.Value
    ) -> Iterator[tuple[ir.Value, ir.Value]]:
        """Emit a loop over the parts of a range in which no digit changes."""

        def steady(length: ir.Value) -> ir.Value:
            for digit in digits:
                self.bindings[digit.name] = self.evaluate(digit.quotient.expr)
                length = length.intrinsic("smin", self.evaluate(digit.steps_to_change))
            # The base is 0 only for a piece that is empty, and so never read.
            return length.intrinsic("smax", 1)

        if not digits:
            yield start, stop
            return
        self.frame.variables.update(digit.name for digit in digits)
        with self._segments(block.loop, start, stop, steady) as span:
            yield span
        for digit in digits:
            del self.bindings[digit.name]

    def _split(
        self, block: Block, points: list[SplitPoint], start: ir.Value, stop: ir.Value
    ) -> None:
        """Run segment by segment. The usual segment gets code with no tests at all."""
        function, is_usual = self.function, self.function.constant(ir.BOOL, True)
        usual = {
            point.guard: point.usual for point in points if point.usual is not None
        }

        def steady(length: ir.Value) -> ir.Value:
            nonlocal is_usual
            for point in points:
                margin = self.evaluate(point.guard.value)
                self.settled[point.guard] = holds = margin >= 0
                length = point.steps_to_change(margin, length)
                is_usual &= holds.eq(usual.get(point.guard, holds))
            return length

        with self._segments(block.loop, start, stop, steady) as (first, last):
            if usual:
                with function.when(~is_usual):
                    self._tail(block, first, first, last)
            with function.when(is_usual):
                self.settled.update(usual)
                self._vectors(block, first, last, None)
        self.settled.clear()

    def _masks_cheaply(self, block: Block) -> bool:
        dtypes = (x.dtype for x in touches(block.values()))
        return all(transfer.has_masks(dtype, self.target) for dtype in dtypes)

    def _between_edges(
        self, block: Block, points: list[SplitPoint], start: ir.Value, stop: ir.Value
    ) -> None:
        """Where masks are cheap, an edge shares a register with what lies beside it."""
        lanes, width = self._shape(block)[0], self._width(block)
        self.bindings[block.loop] = start
        low, high = usual_steps(points, self.evaluate, stop - start)
        del self.bindings[block.loop]
        low = (low + (lanes - 1)) & -lanes
        inside = (high - low).intrinsic("smax", 0) & -width
        middle = inside.eq(0).select(stop, start + low)

        def steady(left: ir.Value) -> ir.Value:
            gap = middle - self.bindings[block.loop]
            return (gap > 0).select(gap, gap.eq(0).select(inside, left))

        with self._segments(block.loop, start, stop, steady) as (first, last):
            with self.function.when(first.ne(middle)):
                self._tail(block, start, first, last)
            with self.function.when(first.eq(middle)):
                self.settled.update({x.guard: bool(x.usual) for x in points})
                self._vectors(block, first, last, width)
        self.settled.clear()

    def _vectors(
        self, block: Block, start: ir.Value, stop: ir.Value, extent: int | None
    ) -> None:
        width = self._width(block)
        whole = start + ((stop - start).intrinsic("smax", 0) & -width)
        if extent is None or extent >= width:
            with self._running(block.loop, start, whole, width):
                self._vector_body(block, Vector(block.loop, width))
                self._leave_if_decided(block)
        if extent is None or extent % width:
            self._tail(block, start, whole, stop)

    def _tail(
        self, block: Block, start: ir.Value, done: ir.Value, stop: ir.Value
    ) -> None:
        """Finish the iterations from ``start`` to ``stop``, one register at a time."""
        lanes = self._shape(block)[0]
        with self._running(block.loop, done, stop, lanes) as at:
            if self._may_repeat(block):
                # Stepping back to end on a whole vector spares a masked store.
                at = at.intrinsic("smin", stop - lanes).intrinsic("smax", start)
                self.bindings[block.loop] = at
            # Compare in lanes as wide as the data's, which is what masks need.
            narrow = ir.Type("int", 8 * self.target.vector_bytes // lanes)
            left = (stop - at).intrinsic("smin", lanes).resize(narrow)
            mask = self.function.vector(narrow, range(lanes)) < left
            self._vector_body(block, Vector(block.loop, lanes, mask))

    def _vector_body(self, block: Block, vector: Vector) -> None:
        self.vector = vector
        if (masked := under_mask(block)) is None:
            self.body(block)
        else:
            for value in masked.always:
                self.compute(value)
            with self.function.when(self.numbers[masked.flags][0].any()):
                for value in masked.if_selected:
                    self.compute(value)
        self.vector = None

    def _may_repeat(self, block: Block) -> bool:
        """Whether running an iteration twice is harmless."""
        written = (x.array for x in block.values() if isinstance(x, Write))
        in_place = any(x in self.indexing.memory.owners for x in written)
        return not (self.padded or _folds(block) or block.scans or in_place)

    def known(self, value: Value) -> np.generic | None:
        return None if value in self.routine.context.passed else super().known(value)

    def literal(self, literal: Literal) -> Number:
        if literal not in self.routine.context.passed:
            return super().literal(literal)
        kind = register(literal.dtype)
        words = map(self.frame.parameter, self.routine.context.passed[literal])
        return tuple(x.resize(ir.Type("int", kind.bits)).bitcast(kind) for x in words)

    def compute(self, value: Value) -> None:
        super().compute(value)
        if isinstance(value, Sums):
            self.examine_product(value.product, self.numbers[value])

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
