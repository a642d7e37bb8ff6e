"""What the producer and the consumers of a block share: layouts, rings and loops."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tensolve.codegen.cuda.hopper.chunks import Chunks, chunks_for
from tensolve.codegen.cuda.hopper.design import CONSUMERS, ROWS, Design
from tensolve.codegen.cuda.hopper.layouts import Demands, RegisterTile
from tensolve.codegen.cuda.hopper.matrices import Matrices, Matrix
from tensolve.codegen.cuda.hopper.rings import TILE_ALIGNMENT, Operand, Ring
from tensolve.codegen.cuda.routine import Context, KernelBuilder
from tensolve.codegen.ir import U32, Value, Variable
from tensolve.kernel.nodes import Write
from tensolve.layout.base import THREADS
from tensolve.symbolic import Expr, Loop

Corner = dict[Loop, Value]
"""Where a tile begins, along each loop that is under way."""

_PATCH_ROW_TILES = 16
"""Blocks that run together cover a patch this tall, and so share the L2 cache."""


class Block:
    """``rings`` has one for each stage, and ``held`` is that of a held left factor."""

    def __init__(self, design: Design, context: Context) -> None:
        self.design, self.matrices = design, Matrices(design, context)
        self.builder = KernelBuilder(context, (1 + CONSUMERS) * THREADS)
        self.function = self.builder.function
        self.results: dict[Write, tuple[Matrix, str]] = {}
        """The writes that leave through shared memory, and their buffers' names."""
        self.chunks: list[Chunks] = []
        self._demands = Demands(context.target.widest_swizzle)
        self._factors: dict[str, tuple[Matrix, Loop]] = {}
        for number in range(len(design.stages)):
            self._state(number)
        self.answer = self._demands.solve()
        first, builder = design.stages[0], self.builder
        self.left = self._operand("left 1", design.held_slots or first.slots)
        rights = [
            self._operand(f"right {number}", stage.slots)
            for number, stage in enumerate(design.stages, 1)
        ]
        self.held = None
        contents = [[right] for right in rights]
        if design.held_slots:
            self.held = Ring(builder, [self.left], design.held_slots)
        else:
            contents[0].insert(0, self.left)
        self.rings = [
            Ring(builder, operands, stage.slots)
            for operands, stage in zip(contents, design.stages, strict=True)
        ]

    def _state(self, number: int) -> None:
        """Tell the solver what one stage needs."""
        design, demands, stage = self.design, self._demands, self.design.stages[number]
        node, name = stage.product, f"product {number + 1}"
        if number == 0:
            self._state_factor("left 1", design.row, ROWS, number)
        else:
            demands.register_factor(f"left {number + 1}", f"product {number}")
        self._state_factor(f"right {number + 1}", stage.axis, stage.width, number)
        demands.accumulator(name, stage.width)
        demands.folded(f"rows of {name}", name)
        writes = (root for root in design.roots(number) if isinstance(root, Write))
        found = {x: self.matrices.result(x, node.columns[0]) for x in writes}
        staged = {write: matrix for write, matrix in found.items() if matrix}
        roots, rows = design.roots(number), design.row_loops
        self.chunks.append(chunks_for(roots, rows, stage.axis, stage.width, staged))
        for write, matrix in staged.items():
            label = f"result {len(self.results) + 1}"
            demands.staging(
                label, name, self.chunks[-1].columns, 8 * write.dtype.itemsize
            )
            self.results[write] = matrix, label

    def _state_factor(self, name: str, side: Loop, extent: int, number: int) -> None:
        stage = self.design.stages[number]
        node, (depth,) = stage.product, stage.product.depth
        value = node.right if side == stage.axis else node.left
        matrix = self.matrices.factor(value, side, depth)
        extents = {side: extent, depth: stage.depth}
        self._demands.shared_factor(
            name, (extents[matrix.outer], extents[matrix.inner])
        )
        self._factors[name] = matrix, depth

    def _operand(self, name: str, slots: int) -> Operand:
        tile = self.answer.shared(name)
        offset = self.builder.reserve(slots * tile.size, TILE_ALIGNMENT)
        return Operand(*self._factors[name], tile, offset)

    def accumulator(self, number: int) -> RegisterTile:
        return self.answer.registers(f"product {number + 1}")

    def folded(self, number: int) -> RegisterTile:
        return self.answer.registers(f"rows of product {number + 1}")

    def size(self, value: Expr) -> Value:
        """Extents and counts of tiles are known to fit 32 bits."""
        return self.builder.frame.evaluate(value, {}).resize(U32)

    @contextmanager
    def each_item(self) -> Iterator[Corner]:
        """This block's share of the work. Axes begin at 0 unless they are spread."""
        design, builder = self.design, self.builder
        first, step = builder.block.resize(U32), builder.special("nctaid.x").resize(U32)
        with self.count(first, self.size(design.items), step) as item:
            depth = design.stages[0].product.depth
            corner = dict.fromkeys((*depth, *design.group.axes), item.like(0))
            in_batch = self.size(design.row_tiles * design.column_tiles)
            rest, tile = (
                (item // in_batch, item % in_batch) if design.batch else (item, item)
            )
            for loop in reversed(design.batch[1:]):
                extent = self.size(loop.extent)
                rest, corner[loop] = rest // extent, rest % extent
            corner.update(dict.fromkeys(design.batch[:1], rest))
            if design.is_spread:
                tile, column = self._in_patches(tile)
                corner[design.stages[0].axis] = column * design.stages[0].width
            yield {**corner, design.row: tile * ROWS}

    def _in_patches(self, tile: Value) -> tuple[Value, Value]:
        """Go down a few rows of tiles, then across, and only then further down."""
        size = self.size(self.design.column_tiles) * _PATCH_ROW_TILES
        top, inside = tile // size * _PATCH_ROW_TILES, tile % size
        left = self.size(self.design.row_tiles) - top
        height = left.intrinsic("umin", _PATCH_ROW_TILES)
        return top + inside % height, inside // height

    @contextmanager
    def each_tile(self, number: int, corner: Corner) -> Iterator[Corner]:
        """The tiles of a stage that one item covers."""
        if self.design.is_looped(number):
            stage = self.design.stages[number]
            with self.along(stage.axis, stage.width, corner) as inner:
                yield inner
        else:
            yield corner

    @contextmanager
    def along(self, loop: Loop, step: int, corner: Corner) -> Iterator[Corner]:
        stop = self.size(loop.extent)
        with self.count(stop.like(0), stop, stop.like(step)) as start:
            yield {**corner, loop: start}

    @contextmanager
    def count(self, first: Value, stop: Value, step: Value) -> Iterator[Value]:
        """A 32-bit loop that is known to run at least once."""
        function, counter = self.function, Variable(first)
        body, after = function.label(), function.label()
        function.jump(body)
        function.begin(body)
        current = counter.get()
        yield current
        counter.set(current + step)
        function.branch(counter.get() < stop, body, after)
        function.begin(after)
