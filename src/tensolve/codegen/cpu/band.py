"""A band: a routine that calls its kernels' routines on one block of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tensolve.codegen import ir
from tensolve.codegen.cpu.kernel import launches
from tensolve.codegen.cpu.product import STRIP
from tensolve.codegen.cpu.routine import Context, RoutineBuilder
from tensolve.codegen.frame import Bindings, Parameter
from tensolve.codegen.geometry import blocks, given, greatest, least, quotient
from tensolve.codegen.nest import Part, flatten
from tensolve.graph.nodes import Fresh, Node
from tensolve.graph.strides import dense_strides
from tensolve.kernel.nodes import Tile
from tensolve.plan.bands import Band, Reach
from tensolve.plan.place import Placement
from tensolve.program.steps import THREADS, Launch, Pointer
from tensolve.symbolic import (
    ONE,
    ZERO,
    Atom,
    Expr,
    Loop,
    Symbol,
    as_expr,
    product,
    total,
)

_BLOCK_BYTES = 192 * 1024
"""What a thread's tiles should come to, to stay in its core's own cache."""

_TASKS = 16
_KEYS_AT_ONCE = 16
_MOST_STRIPS = 8
_PACKED_BYTES_A_STRIP = 4 << 20
"""Packed factors this large come from main memory, so each pass must do more."""

_FIRST, _COUNT = Symbol("first row"), Symbol("rows")

Home = tuple[Node | Tile, Expr]
"""Where a tile lies: an array, and an element of it."""


@dataclass(frozen=True)
class _Rows:
    first: Expr
    count: Expr


class BandEmitter:
    def __init__(self, band: Band, placement: Placement, context: Context) -> None:
        self.band, self.placement, self.context = band, placement, context
        first = band.kernels[0]
        self.extent = band.rows[first].extent
        self.loops = [shared[first] for shared in band.fixed]
        self.symbols = [Symbol(f"lead {k}") for k in range(len(self.loops))]
        self.row_elements = {x: product(self._block(x, ONE)) for x in band.tiles}
        row_bytes = total(n * x.dtype.itemsize for x, n in self.row_elements.items())
        self._row_steps: dict[Node, Expr] = {}
        self._whole: dict[Atom, Expr] = {}
        if band.reach is not None:
            self._whole[band.reach.keys] = band.reach.whole
        self.fitting = quotient(_BLOCK_BYTES, row_bytes.substitute(self._whole) + 1)

    def launches(self) -> Iterator[Launch]:
        if self.band.halo is None:
            return self._with_products()
        return self._in_place(self.band.halo)

    def _with_products(self) -> Iterator[Launch]:
        packed = total(map(self.band.packed_bytes, self.band.kernels))
        packed = packed.substitute(self._whole)
        strips = greatest(
            quotient(self.fitting, STRIP), blocks(packed + 1, _PACKED_BYTES_A_STRIP)
        )
        # Where blocks decide how far sums run, threads must not decide the blocks.
        tasks = as_expr(_TASKS) if self.band.reach else THREADS.expr * 4
        wanted = blocks(tasks, product(x.extent for x in self.loops))
        shared = blocks(blocks(self.extent, STRIP), wanted)
        height = least(least(strips, _MOST_STRIPS), shared) * STRIP
        members = []
        for *before, member in self._members(height):
            yield from before
            members.append(member)
        block = Loop("block", blocks(self.extent, height))
        first = block.expr * height
        rows = _Rows(first, least(height, self.extent - first))
        yield self._launch_over(members, block, rows, height, self._scratch(height))

    def _in_place(self, halo: int) -> Iterator[Launch]:
        """Rows that two blocks read are computed first, set aside, and written last."""
        height = least(greatest(self.fitting, 32 * halo + 1), self.extent + 2 * halo)
        ([compute], [write]), (tile,) = self._members(height), self.band.tiles
        block = Loop("block", blocks(self.extent, height))
        boundary = Loop("boundary", greatest(block.extent - 1, 0))
        each = self.row_elements[tile] * 2 * halo
        boundaries = Fresh((boundary.extent * each,), tile.dtype, tile)
        aside = {tile: (boundaries, boundary.expr * each)}
        top = (boundary.expr + 1) * height - halo
        shared = _Rows(top, least(2 * halo, self.extent - top))
        first = block.expr * height + least(block.expr, 1) * halo
        is_followed = least(block.extent - 1 - block.expr, 1)
        last = least((block.expr + 1) * height - is_followed * halo, self.extent)
        own = _Rows(first, last - first)
        if halo:
            yield self._launch_over(
                [compute], boundary, shared, as_expr(2 * halo), aside
            )
        yield self._launch_over(
            [compute, write], block, own, height, self._scratch(height)
        )
        if halo:
            yield self._launch_over([write], boundary, shared, as_expr(2 * halo), aside)

    def _block(self, tile: Node, height: Expr) -> tuple[Expr, ...]:
        extents = {self.band.axis(tile, shared): ONE for shared in self.band.fixed}
        extents[self.band.axis(tile, self.band.rows)] = height
        return tuple(extents.get(axis, n) for axis, n in enumerate(tile.shape))

    def _scratch(self, height: Expr) -> dict[Node, Home]:
        return {
            tile: (Tile(tile, (elements * height,), frozenset()), ZERO)
            for tile, elements in self.row_elements.items()
        }

    def _members(self, height: Expr) -> list[list[Launch]]:
        """Each kernel's launches, the last of which covers only one block."""
        memory, strides = self.placement.memory, {}
        for tile in self.band.tiles:
            shape = self._block(tile, height)
            rows = self.band.axis(tile, self.band.rows)
            order = memory.fixed_order(tile) or tuple(range(len(shape)))
            if self.band.halo is not None:
                # Boundaries are lower than blocks, and must have the same strides.
                order = (rows, *(axis for axis in order if axis != rows))
            dense = zip(shape, dense_strides(shape, order), strict=True)
            strides[tile] = tuple(ZERO if n == 1 else step for n, step in dense)
            self._row_steps[tile] = strides[tile][rows]
        placement = self.placement._replace(memory=replace(memory, blocks=strides))
        members = []
        for kernel in self.band.kernels:
            pairs = zip(self.band.fixed, self.symbols, strict=True)
            fixed: dict[Atom, Expr] = {shared[kernel]: x.expr for shared, x in pairs}
            part = Part(
                fixed, self.band.rows[kernel], _FIRST.expr, _COUNT.expr, self._whole
            )
            members.append(launches(kernel, placement, self.context, part))
        return members

    def _keys(
        self, reach: Reach, routine: RoutineBuilder, bindings: Bindings
    ) -> ir.Value:
        """How many the block's rows need, in whole vectors."""
        function, row = routine.function, self.band.rows[self.band.kernels[0]]
        position = reach.place.offset(self.placement.memory.strides(reach.array))
        most = ir.Variable(function.index(1))
        with function.loop(bindings[_FIRST], bindings[_FIRST] + bindings[_COUNT]) as at:
            own = routine.element(reach.array, position, {**bindings, row: at})
            most.set(most.get().intrinsic("smax", own.load(ir.I64)))
        keys = (most.get() + (_KEYS_AT_ONCE - 1)) & -_KEYS_AT_ONCE
        return keys.intrinsic("smin", routine.frame.parameter(reach.whole))

    def _launch_over(
        self,
        members: Sequence[Launch],
        block: Loop,
        rows: _Rows,
        height: Expr,
        homes: Mapping[Node, Home],
    ) -> Launch:
        """Run the members on ``rows``, at most ``height`` of them, for each block."""
        routine = RoutineBuilder(self.context)
        function, frame = routine.function, routine.frame
        frame.variables = {_FIRST, _COUNT, *self.symbols, *self._whole}
        tiles = {self.context.buffer(tile): tile for tile in homes}
        scratch = routine.reserve(
            total(given(x.scratch, _COUNT, height) for x in members)
        )
        slots = function.stack(ir.I64, max(len(x.parameters) for x in members))

        def value(parameter: Parameter) -> ir.Value:
            if isinstance(parameter, Expr):
                return frame.evaluate(parameter, bindings)
            if not isinstance(parameter, Pointer):
                return frame.parameter(parameter)
            if parameter.buffer not in tiles:
                return frame.element(parameter.buffer, parameter.offset, bindings)
            tile = tiles[parameter.buffer]
            array, start = homes[tile]
            within = parameter.offset - _FIRST.expr * self._row_steps[tile]
            return routine.element(array, start + within, bindings)

        task, digits = flatten([*self.loops, block])
        with function.loop(routine.begin, routine.end) as unit:
            bindings = {x: frame.evaluate(at, {task: unit}) for x, at in digits.items()}
            for symbol, loop in zip(self.symbols, self.loops, strict=True):
                bindings[symbol] = bindings[loop]
            bindings[_FIRST] = frame.evaluate(rows.first, bindings)
            bindings[_COUNT] = frame.evaluate(rows.count, bindings)
            if reach := self.band.reach:
                bindings[reach.keys] = self._keys(reach, routine, bindings)
            for member in members:
                units = frame.evaluate(member.units, bindings)
                with function.when((bindings[_COUNT] > 0) & (units > 0)):
                    for slot, parameter in enumerate(member.parameters):
                        slots.at(slot, ir.I64).store(value(parameter))
                    code = frame.parameter(member.code)
                    function.call_void(code, slots, function.index(0), units, scratch)
        work = total(given(member.work, _COUNT, height) for member in members)
        return routine.launch(task.extent, task.extent * work)
