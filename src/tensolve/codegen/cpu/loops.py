"""Loop nests as explicit vector code.

A vector loop runs several registers at a time, and then finishes one register at
a time under a mask. Loops inside it run once for all its lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from tensolve.codegen import ir
from tensolve.codegen.cpu.accesses import AccessEmitter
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
from tensolve.codegen.cpu.unrolling import masks_cheaply, vector_shape
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.representation import register
from tensolve.codegen.geometry import blocks
from tensolve.codegen.values import Vector
from tensolve.kernel.blocks import Accumulate, Block
from tensolve.kernel.nodes import (
    Literal,
    Product,
    Read,
    Value,
    Write,
)
from tensolve.symbolic import Expr, Loop, as_expr, product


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


def _waits_on_sums(block: Block) -> bool:
    """Whether a single register would wait for itself all the way down a column."""
    return not _folds(block) and any(child.folds for child in block.children)


class NestEmitter(AccessEmitter):
    @cached_property
    def _shapes(self) -> dict[Block, tuple[int, int]]:
        return {}

    @cached_property
    def _exits(self) -> dict[Block, tuple[list[ScalarFold], str]]:
        """For a vector loop that may end early: its folds, and the label after them."""
        return {}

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
                self._prepare_vectors(block)
                points = list(find_split_points(block, self.indexing))
                if has_only_edges(points) and masks_cheaply(block, self.target):
                    self._between_edges(block, points, *span)
                elif points:
                    self._split(block, points, *span)
                else:
                    extent = None if digits else block.loop.extent.constant
                    self._vectors(block, *span, extent)
            self.indexing, self._groups = whole, {}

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
        """Finish the iterations from ``start`` to ``stop``, under a mask."""
        lanes, copies = self._shape(block)
        narrow = ir.Type("int", 8 * self.target.vector_bytes // lanes)
        if copies >= 4 and _waits_on_sums(block) and masks_cheaply(block, self.target):
            lanes *= copies // 2
        with self._running(block.loop, done, stop, lanes) as at:
            if self._may_repeat(block):
                # Stepping back to end on a whole vector spares a masked store.
                at = at.intrinsic("smin", stop - lanes).intrinsic("smax", start)
                self.bindings[block.loop] = at
            # Compare in lanes as wide as the data's, which is what masks need.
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
