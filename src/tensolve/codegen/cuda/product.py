"""The matrix product for any card, dtype and strides.

A block makes one tile of the result. It loads a few terms of each factor into
registers while it multiplies the ones before, which lie in shared memory. Floats
multiply in their own precision, never in tf32.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np

from tensolve.codegen import elementwise, ir
from tensolve.codegen.cuda.dealing import (
    Pair,
    held_elements,
    linear,
    register_steps,
    thread_steps,
    vector_axis,
)
from tensolve.codegen.cuda.estimates import is_below, is_large, step_bytes
from tensolve.codegen.cuda.program import Workspace
from tensolve.codegen.cuda.routine import Context, KernelBuilder
from tensolve.codegen.cuda.tiling import (
    DEPTH,
    Demands,
    Staging,
    run_length,
    tile_product,
)
from tensolve.codegen.cuda.transfer import load_aligned, store_aligned
from tensolve.codegen.cuda.values import Loads, ThreadEmitter, both
from tensolve.codegen.geometry import blocks, least, round_up
from tensolve.codegen.nest import Indexing, by_stride, flatten, tiled_run
from tensolve.graph.nodes import DType, Node
from tensolve.kernel.nodes import Kernel, Read, Value, ordered, touches
from tensolve.layout import Tiled
from tensolve.layout.base import THREADS
from tensolve.plan.memory import Memory
from tensolve.program.steps import GridLaunch, Pointer
from tensolve.symbolic import ZERO, Expr, Loop, as_expr, product

_TERMS_IN_A_RUN = 256
"""Summed before they join the total, which bounds the rounding error."""

_SWIZZLE_PERIOD = 1024
_TERMS_IN_A_SHARE = 128
_BLOCKS_TO_FILL = 4
"""For each multiprocessor."""


def launches(kernel: Kernel, memory: Memory, context: Context) -> list[GridLaunch]:
    """Where there are too few tiles to occupy the card, blocks share the terms."""
    emitter, assumptions = ProductEmitter(kernel, memory, context), context.assumptions
    tiles, depth = emitter.task.extent, emitter.term.extent
    enough = _BLOCKS_TO_FILL * context.target.card.multiprocessors
    is_deep = not is_below(depth, 4 * _TERMS_IN_A_SHARE, assumptions)
    if not (is_deep and is_below(tiles, enough // 2, assumptions)):
        return [emitter.whole()]
    shares = least(blocks(depth, _TERMS_IN_A_SHARE), blocks(as_expr(enough), tiles))
    shape = (tiles, shares, *map(as_expr, emitter.shape))
    purpose = "holds the partial sums of a product whose depth blocks share"
    parts = Workspace(shape, emitter.dtype, kernel.nodes[0], purpose)
    finisher = ProductEmitter(kernel, memory, context)
    return [emitter.share(shares, parts), finisher.gather(shares, parts)]


class ProductEmitter(ThreadEmitter):
    def __init__(self, kernel: Kernel, memory: Memory, context: Context) -> None:
        node = kernel.product
        assert node is not None
        self.kernel, self.node, self.context = kernel, node, context
        self.factors = ordered([node.left]), ordered([node.right])
        indexing = Indexing(memory)
        left, right, results = map(indexing.positions, (*self.factors, kernel.values))
        rows = tiled_run(node.rows, left + results)
        columns = tiled_run(node.columns, right + results)
        self.batch = [x for x in kernel.nest.loops if x not in (*rows, *columns)]
        indexing, row = indexing.merge(rows)
        indexing, column = indexing.merge(columns)
        indexing, self.term = indexing.merge(by_stride(node.depth, left))
        self.axes = row, column
        super().__init__(KernelBuilder(context, THREADS), indexing, kernel.lookups)
        self.is_large = is_large(
            (*self.batch, *self.axes, self.term), context.assumptions
        )

        self.dtype = _working_dtype(node.dtype)
        self.scalar = ir.Type.of(self.dtype)
        self.shape = self._tile_shape()
        self.tiling = tile_product(
            Demands(
                self.shape,
                self.dtype.itemsize,
                (
                    self._steps(self.factors[0], (self.term, row)),
                    self._steps(self.factors[1], (self.term, column)),
                ),
                self._steps(kernel.values, self.axes),
                context.target.widest_swizzle,
            )
        )
        self.thread = self.builder.thread.resize(ir.I32)
        self.watch_kernel(kernel)
        self._staged: list[int] = []
        self._tiles = [
            Loop(f"{loop.name}'", blocks(loop.extent, size))
            for loop, size in zip(self.axes, self.shape, strict=True)
        ]
        self.task, self._digits = flatten([*self.batch, *self._tiles])

    def whole(self) -> GridLaunch:
        corner = self._corner(self.builder.block)
        terms = self.function.index(0), self.evaluate(self.term.extent)
        self._finish(self._sums(corner, *terms), corner)
        return self._launch("product", self.task.extent)

    def share(self, shares: Expr, parts: Node) -> GridLaunch:
        """Several blocks to a tile, which each sum some terms into ``parts``."""
        count, block = self.evaluate(shares), self.builder.block
        length = self.evaluate(round_up(blocks(self.term.extent, shares), DEPTH))
        first = block % count * length
        last = (first + length).intrinsic("smin", self.evaluate(self.term.extent))
        sums = self._sums(self._corner(block // count), first, last)
        for address, vector in zip(self._slots(parts, block), sums, strict=True):
            store_aligned(address, vector)
        return self._launch("parts of a product", self.task.extent * shares)

    def gather(self, shares: Expr, parts: Node) -> GridLaunch:
        """Add up each tile's parts, always in one order, and run the epilogue."""
        count, block = self.evaluate(shares), self.builder.block
        layout = self.tiling.sums
        zero = self.function.constant(self.scalar.times(layout.vector_length), 0)
        sums = [ir.Variable(zero) for _ in range(layout.registers(self.shape))]
        with self.function.loop(block * count, (block + 1) * count) as part:
            for address, total in zip(self._slots(parts, part), sums, strict=True):
                total.set(total.get() + load_aligned(address, total.type))
        self._finish([total.get() for total in sums], self._corner(block))
        return self._launch("sum of parts", self.task.extent)

    def _slots(self, parts: Node, part: ir.Value) -> list[ir.Value]:
        """Where this thread's registers lie in a part; a warp's are side by side."""
        layout, size = self.tiling.sums, self.shape[0] * self.shape[1]
        start = self.frame.parameter(Pointer(self.context.buffer(parts), ZERO))
        own = part * size + self.builder.thread * layout.vector_length
        steps = range(0, size, THREADS * layout.vector_length)
        return [start.at(own + step, self.scalar) for step in steps]

    def _corner(self, task: ir.Value) -> list[ir.Value]:
        """Bind the batch loops, and give the first row and column of the tile."""
        for loop, digit in self._digits.items():
            self.bindings[loop] = self.frame.evaluate(digit, {self.task: task})
        pairs = zip(self._tiles, self.shape, strict=True)
        return [self.bindings[tile] * size for tile, size in pairs]

    def _launch(self, kind: str, grid: Expr) -> GridLaunch:
        left, right = self.tiling.factors
        layouts = (
            ("sums", self.tiling.sums),
            ("left in registers", left.copy),
            ("left in shared memory", left.memory),
            ("right in registers", right.copy),
            ("right in shared memory", right.memory),
        )
        return self.builder.finish(kind, grid, layouts)

    def _tile_shape(self) -> Pair:
        """Large, unless the result is narrow or would leave multiprocessors idle."""
        assumptions, card = self.context.assumptions, self.context.target.card
        elements = product(loop.extent for loop in self.kernel.nest.loops)
        is_small = is_below(elements, 64 * 64 * card.multiprocessors, assumptions)

        def side(loop: Loop) -> int:
            if is_below(loop.extent, 17, assumptions):
                return 16
            return 32 if is_small or is_below(loop.extent, 33, assumptions) else 64

        rows, columns = map(side, self.axes)
        return rows, columns

    def _steps(
        self, values: Iterable[Value], loops: Sequence[Loop]
    ) -> tuple[Pair, ...]:
        found = []
        for touch in touches(values):
            address, size = self.indexing.address(touch), touch.dtype.itemsize
            down, across = (step_bytes(address, loop, size) for loop in loops)
            found.append((down, across))
        return tuple(found)

    def _sums(
        self, corner: Sequence[ir.Value], start: ir.Value, stop: ir.Value
    ) -> list[ir.Value]:
        """This thread's registers of a tile, summed over a range of terms."""
        self._staged = [
            self.builder.reserve(DEPTH * n * self.dtype.itemsize, _SWIZZLE_PERIOD)
            for n in self.shape
        ]
        function, layout = self.function, self.tiling.sums
        registers = held_elements(layout, self.shape)
        zero = function.constant(self.scalar, 0)
        runs = {index: ir.Variable(zero) for index in itertools.chain(*registers)}
        totals = {index: ir.Variable(zero) for index in runs}
        with function.loop(start, stop + DEPTH, DEPTH) as first:
            loads = [self._load(axis, first, corner[axis]) for axis in (0, 1)]
            with function.when(first > start):
                self._multiply(runs)
            self.builder.barrier()
            for axis in 0, 1:
                self._stage(axis, self._factor(axis, first, corner[axis], loads[axis]))
            self.builder.barrier()
            with function.when((first & _TERMS_IN_A_RUN - 1).eq(0), rare=True):
                for index, run in runs.items():
                    totals[index].set(totals[index].get() + run.get())
                    run.set(0)
        return [
            _vector([totals[index].get() + runs[index].get() for index in register])
            for register in registers
        ]

    def _enter(
        self, loops: Sequence[Loop], layout: Tiled, starts: Sequence[ir.Value]
    ) -> None:
        """Stand at the first element of a register, whatever the matrix lacks of it."""
        self.bindings.update(zip(loops, starts, strict=True))
        first, second = (self.bindings[x] < self.evaluate(x.extent) for x in loops)
        self.active, self.vector = first & second, None
        if layout.vector_length > 1:
            along = loops[vector_axis(layout)]
            self.vector = self.vector_along(along, layout.vector_length)

    def _origin(
        self, layout: Tiled, shape: Pair, corner: Sequence[ir.Value]
    ) -> list[ir.Value]:
        """The coordinates of this thread's first element."""
        images = zip(*thread_steps(layout, shape), strict=True)
        return [
            start + linear(self.builder.thread, steps)
            for start, steps in zip(corner, images, strict=True)
        ]

    def _each_register(
        self, axis: int, term: ir.Value, start: ir.Value
    ) -> Iterator[None]:
        """Stand at each of the registers that this thread copies of a factor."""
        staging = self.tiling.factors[axis]
        origin = self._origin(staging.copy, staging.shape, (term, start))
        for first, *_ in held_elements(staging.copy, staging.shape):
            starts = [base + step for base, step in zip(origin, first, strict=True)]
            self._enter((self.term, self.axes[axis]), staging.copy, starts)
            yield

    def _load(self, axis: int, term: ir.Value, start: ir.Value) -> list[Loads]:
        """Only the loads: anything that used them would wait for them."""
        reads = [
            x for x in self.factors[axis] if isinstance(x, Read) and not x.operands
        ]
        return [
            {read: self.read(read) for read in reads}
            for _ in self._each_register(axis, term, start)
        ]

    def _factor(
        self, axis: int, term: ir.Value, start: ir.Value, loads: list[Loads]
    ) -> list[ir.Value]:
        """This thread's registers of a factor, with zeros past its ends."""
        values, vectors = self.factors[axis], []
        width = self.tiling.factors[axis].copy.vector_length
        registers = self._each_register(axis, term, start)
        for loaded, _ in zip(loads, registers, strict=True):
            self.loaded = loaded
            for value in values:
                self.compute(value)
            number = self.numbers[values[-1]]
            (part,) = elementwise.apply("cast", [number], [self.node.dtype], self.dtype)
            inside = both(self.active, self.vector.mask if self.vector else None)
            assert inside is not None
            vectors.append(inside.select(part.splat(width), 0))
        self.loaded = {}
        return vectors

    def _shared(self, axis: int, images: Sequence[int], offset: int) -> ir.Value:
        """The address ``offset`` from this thread's own, in a factor's swizzled tile.

        Bits that no thread sets can be added, and so become part of the instruction.
        """
        mixed = offset & reduce(or_, images)
        own = linear(self.thread, images) ^ mixed
        return self.builder.shared(own).at(self._staged[axis] + offset - mixed)

    def _stage(self, axis: int, vectors: Sequence[ir.Value]) -> None:
        staging = self.tiling.factors[axis]
        images = [
            staging.address(*x) for x in thread_steps(staging.copy, staging.shape)
        ]
        registers = held_elements(staging.copy, staging.shape)
        for register, vector in zip(registers, vectors, strict=True):
            for item in range(0, len(register), staging.run):
                address = self._shared(axis, images, staging.address(*register[item]))
                store_aligned(address, vector.shuffle(range(item, item + staging.run)))

    def _fragment(
        self, axis: int, staging: Staging, term: int, places: Sequence[int]
    ) -> dict[int, ir.Value]:
        """One term of a factor, at the rows or columns whose sums this thread holds."""
        steps = thread_steps(self.tiling.sums, self.shape)
        images = [staging.address(0, step[axis]) for step in steps]
        run, found = run_length(self.tiling.sums, axis), {}
        for first in places[::run]:
            address = self._shared(axis, images, staging.address(term, first))
            vector = load_aligned(address, self.scalar.times(run))
            found.update({first + item: vector.extract(item) for item in range(run)})
        return found

    def _multiply(self, sums: dict[Pair, ir.Variable]) -> None:
        places = [sorted(set(along)) for along in zip(*sums, strict=True)]
        values = {index: variable.get() for index, variable in sums.items()}
        for term in range(DEPTH):
            left, right = (
                self._fragment(axis, staging, term, places[axis])
                for axis, staging in enumerate(self.tiling.factors)
            )
            for (row, column), total in values.items():
                a, b = left[row], right[column]
                is_float = self.scalar.kind == "float"
                values[row, column] = (
                    a.intrinsic("fma", b, total) if is_float else a * b + total
                )
        for index, variable in sums.items():
            variable.set(values[index])

    def _finish(self, sums: Sequence[ir.Value], corner: Sequence[ir.Value]) -> None:
        """The epilogue, written once: the registers move up a place each time round."""
        layout, queue = self.tiling.sums, [ir.Variable(vector) for vector in sums]
        origin = self._origin(layout, self.shape, corner)
        steps = register_steps(layout, self.shape)
        with self.function.loop(0, len(queue)) as register:
            starts = [
                base + linear(register, [step[axis] for step in steps])
                for axis, base in enumerate(origin)
            ]
            self._enter(self.axes, layout, starts)
            self.numbers[self.node] = elementwise.apply(
                "cast", [(queue[0].get(),)], [self.dtype], self.node.dtype
            )
            self.examine_product(self.node, self.numbers[self.node])
            for value in self.kernel.values:
                if value is not self.node:
                    self.compute(value)
            for earlier, later in itertools.pairwise(queue):
                earlier.set(later.get())


def _working_dtype(dtype: DType) -> DType:
    """Narrow integers wrap the same if they wrap at the end, and bools are counted."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


def _vector(scalars: Sequence[ir.Value]) -> ir.Value:
    vector = scalars[0].function.poison(scalars[0].type.times(len(scalars)))
    for lane, scalar in enumerate(scalars):
        vector = vector.insert(lane, scalar)
    return vector
