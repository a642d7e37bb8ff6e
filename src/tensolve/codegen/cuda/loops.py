"""Loop nests on any card: maps, stencils, scans, and reductions with what follows.

A *run* is some loops nested directly in one another, which count as one. Teams share
the outermost run, and a team's members each run directly inside it; see ``teams``.
Anything deeper is one thread's own. All threads of a block reach every barrier and
shuffle, so a team with no task stays, with its loops empty and its accesses masked.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from tensolve.codegen import ir
from tensolve.codegen.cuda.dealing import linear
from tensolve.codegen.cuda.estimates import is_below, is_large, magnitude, step_bytes
from tensolve.codegen.cuda.exchange import from_partner
from tensolve.codegen.cuda.program import VECTOR_BYTES, Workspace
from tensolve.codegen.cuda.routine import Context, KernelBuilder
from tensolve.codegen.cuda.scatters import with_shared_loops
from tensolve.codegen.cuda.teams import MEMBERS, TASKS, Demands, form_teams
from tensolve.codegen.cuda.values import ThreadEmitter, both
from tensolve.codegen.geometry import blocks, least, round_up
from tensolve.codegen.nest import arrange
from tensolve.graph.nodes import Node, Update
from tensolve.kernel.blocks import Accumulate, Block
from tensolve.kernel.nodes import Kernel, Read, Tile, Write, touches
from tensolve.layout.base import THREADS
from tensolve.plan.costs import lane_count
from tensolve.plan.place import Placement
from tensolve.plan.reductions import is_sequential
from tensolve.program.steps import GridLaunch, Pointer
from tensolve.symbolic import ZERO, Expr, product, total

_SHARED_KIB = (4, 8, 16, 32, 48)
"""Tiles get the least of these that holds them, or else global memory."""

_RESIDENT_BLOCKS = 8
"""For each multiprocessor, when every block needs global memory of its own."""

_LOADS_IN_FLIGHT, _MOST_UNITS = 8, 4
_LONG_BODY = 32
"""Values enough to keep a multiprocessor busy while other warps wait for loads."""


class NestEmitter(ThreadEmitter):
    def __init__(self, kernel: Kernel, placement: Placement, context: Context) -> None:
        vectors, kernel = placement.vector_loops[kernel], with_shared_loops(kernel)
        root, indexing = arrange(kernel, placement.memory, vectors, None)
        super().__init__(KernelBuilder(context, THREADS), indexing, kernel.lookups)
        self.kernel, self.context = kernel, context
        self.watch_kernel(kernel)
        self.lanes = self._lanes(root)
        self.outer = _run_from(root)
        self.inner = [_run_from(child) for child in self.outer[-1].children]
        self._tiles = list(
            dict.fromkeys(w.array for w in kernel.writes if isinstance(w.array, Tile))
        )
        self.is_large = any(
            is_large((x.loop for x in (*self.outer, *run)), context.assumptions)
            for run in self.inner or [[]]
        )
        demands = self._demands()
        self.teams = form_teams(demands)
        self._is_long = demands.length >= _MOST_UNITS * self.teams.count(MEMBERS)
        self.team, self.member = (
            linear(self.builder.thread, self.teams.images(axis))
            for axis in (TASKS, MEMBERS)
        )

    def launch(self) -> GridLaunch:
        tasks, teams = self._units(self.outer), self.teams.count(TASKS)
        groups = blocks(tasks, teams)
        grid = self._place_tiles(groups)
        with self._each_group(groups, grid) as group:
            task = group * teams + self.team
            self.active = task < self.evaluate(tasks)
            if self.teams.partners:
                self.storing = self.member.eq(0)
            self._iteration(self.outer, task)
        kind = "reduction" if self.kernel.nests[1:] else "map"
        return self.builder.finish(kind, grid, (("threads", self.teams.layout),))

    def _lanes(self, root: Block) -> int:
        """Enough to fill the widest access with the narrowest array, within reason."""
        vectors = [block for block in root.descendants() if block.is_vector]
        values = [value for block in vectors for value in block.values()]
        sizes = (touch.dtype.itemsize for touch in touches(values))
        wanted = VECTOR_BYTES // min(sizes, default=VECTOR_BYTES)
        return min(wanted, 2 * lane_count(values, VECTOR_BYTES))

    def _width(self, block: Block) -> int:
        return self.lanes if block.is_vector else 1

    def _units(self, run: Sequence[Block]) -> Expr:
        return product(blocks(x.loop.extent, self._width(x)) for x in run)

    def _demands(self) -> Demands:
        assumptions, inner = self.context.assumptions, self.inner
        across = max(map(self._width, self.outer))
        along = max((self._width(x) for run in inner for x in run), default=1)
        starts = [run[0] for run in inner]
        folds = [fold for start in starts for fold in start.folds]
        in_order = any(x.is_serial for run in inner for x in run) or any(
            is_sequential(fold.op, fold.dtype) for fold in folds
        )
        is_free = bool(inner) and not in_order
        accesses = [
            (
                step_bytes(address, self.outer[-1].loop, touch.dtype.itemsize),
                step_bytes(address, run[-1].loop, touch.dtype.itemsize),
            )
            for run in inner
            for touch in touches(dict.fromkeys(run[0].values()))
            if not isinstance(touch.array, Tile)
            for address in [self.indexing.address(touch)]
        ]

        def size(value: Expr) -> int:
            return magnitude(value, assumptions) if is_free else 1

        return Demands(
            tasks=size(self._units(self.outer)),
            length=max((size(self._units(run)) for run in inner), default=1),
            vector=(across, along),
            accesses=tuple(accesses),
            folds=len(folds),
            in_order=not is_free,
            kept_bytes=size(self._kept_bytes()),
            multiprocessors=self.context.target.card.multiprocessors,
        )

    def _kept_bytes(self) -> Expr:
        """A task's tiles, or else what its inner runs read more than once."""
        if self._tiles:
            return total(map(_pitch, self._tiles))
        first: dict[Node | Tile, list[Block]] = {}
        again, outer = {}, {block.loop for block in self.outer}
        for run in self.inner:
            for touch in touches(run[0].values()):
                is_own = self.indexing.address(touch).loops & outer
                if is_own and first.setdefault(touch.array, run) is not run:
                    length = product(block.loop.extent for block in run)
                    again[touch.array] = length * touch.dtype.itemsize
        return total(again.values())

    def _is_common(self, tile: Tile) -> bool:
        """Whether a team fills the tile together, or each thread one of its own."""
        shared = {x for loop in tile.shared for x in self.indexing.of(loop.expr).loops}
        return shared <= {block.loop for block in self.outer}

    def _place_tiles(self, groups: Expr) -> Expr:
        """Give the tiles memory, and return how many blocks may then run."""
        if not self._tiles:
            return groups
        builder, teams = self.builder, self.teams.count(TASKS)
        offsets, size = {}, ZERO
        for tile in self._tiles:
            is_common = self._is_common(tile)
            slot = self.team if is_common else builder.thread
            offsets[tile] = self.evaluate(size) + slot * self.evaluate(_pitch(tile))
            size += _pitch(tile) * (teams if is_common else THREADS)
        limits = (1024 * kib for kib in _SHARED_KIB)
        fitting = (n for n in limits if is_below(size, n + 1, self.context.assumptions))
        if room := next(fitting, None):
            grid, start = groups, builder.shared(builder.reserve(room))
        else:
            card = self.context.target.card
            grid = least(groups, card.multiprocessors * _RESIDENT_BLOCKS)
            served = self._tiles[0].node
            purpose = "holds tiles that do not fit on the chip"
            scratch = Workspace((grid, size), np.dtype(np.uint8), served, purpose)
            memory = self.frame.parameter(Pointer(self.context.buffer(scratch), ZERO))
            start = memory.at(builder.block * self.evaluate(size))
        self.tiles = {tile: start.at(offset) for tile, offset in offsets.items()}
        return grid

    @contextmanager
    def _each_group(self, groups: Expr, grid: Expr) -> Iterator[ir.Value]:
        """The groups of tasks that this block takes."""
        if grid == groups:
            yield self.builder.block
            return
        stop, step = self.evaluate(groups), self.evaluate(grid)
        with self.function.loop(self.builder.block, stop, step) as group:
            yield group
            self.builder.barrier()

    def _iteration(self, run: Sequence[Block], unit: ir.Value) -> None:
        """One unit of a run. What an outer loop stores is left to its first unit."""
        block, *inside = run
        around, storing = self.vector, self.storing
        if inside:
            each = self.evaluate(self._units(inside)).intrinsic("smax", 1)
            at = unit // each if block.loop.extent != 1 else unit.like(0)
            unit, rest = at, unit - at * each
        self._enter(block, unit)
        for item in block.items:
            if isinstance(item, Accumulate):
                self.accumulate(item.fold, block)
            elif isinstance(item, Write) and inside:
                self.storing = both(storing, rest.eq(0))
                self.compute(item)
                self.storing = storing
            elif not isinstance(item, Block):
                self.compute(item)
            elif inside:
                self._iteration(inside, rest)
            elif block is self.outer[-1]:
                self._together(item)
            else:
                self._loop([item], self.function.index(0), 1)
                self._finish(item, ())
        self.flush(block)
        self.vector = around
        del self.bindings[block.loop]

    def _enter(self, block: Block, unit: ir.Value) -> None:
        self.bindings[block.loop] = unit * self._width(block)
        if self._width(block) > 1:
            self.vector = self.vector_along(block.loop, self.lanes)

    def _together(self, block: Block) -> None:
        """A run that the members of a team share."""
        members, partners = self.teams.count(MEMBERS), self.teams.partners
        self._loop(_run_from(block) if partners else [block], self.member, members)
        self._finish(block, partners)
        arrays = (write.array for write in self.kernel.writes)
        if partners and any(isinstance(array, Tile | Update) for array in arrays):
            self.builder.barrier()

    def _loop(self, run: Sequence[Block], start: ir.Value, step: int) -> None:
        block, active, storing = run[0], self.active, self.storing
        width = self.vector.width if self.vector else 1
        lanes = max(width, *map(self._width, block.same_nest()))
        self.begin_folds(block, lanes, 1)
        for scan in block.scans:
            self.begin_scan(scan)
        stop = self.evaluate(self._units(run))
        if active is not None:
            stop, self.active, self.storing = active.select(stop, 0), None, None
        reads = self._early_reads(block)
        count = min(_MOST_UNITS, _LOADS_IN_FLIGHT // len(reads)) if reads else 0
        with self.function.loop(start, stop, step * max(count, 1)) as first:
            if count > 1:
                units = [first + step * n for n in range(count)]
                self._overlap(block, reads, units, stop)
            else:
                self._iteration(run, first)
        self.active, self.storing = active, storing

    def _early_reads(self, block: Block) -> list[Read]:
        """The loads that an innermost loop may start some iterations ahead."""
        if not self._is_long or block.children or len(block.items) > _LONG_BODY:
            return []
        owner = self.indexing.memory.owner
        arrays = (write.array for write in self.kernel.writes)
        written = {owner(x) for x in arrays if not isinstance(x, Tile)}
        return [
            item
            for item in block.items
            if isinstance(item, Read) and not item.operands
            if not isinstance(item.array, Tile) and owner(item.array) not in written
        ]

    def _overlap(
        self, block: Block, reads: list[Read], units: list[ir.Value], stop: ir.Value
    ) -> None:
        """Start the loads of several units, so that a thread waits once for all."""
        around, loads = self.vector, []
        wanted = [unit < stop for unit in units]
        for unit, condition in zip(units, wanted, strict=True):
            self.active = condition
            self._enter(block, unit)
            loads.append({read: self.read(read) for read in reads})
        self.active, self.vector = None, around
        for unit, condition, loaded in zip(units, wanted, loads, strict=True):
            self.loaded = loaded
            with self.function.when(condition):
                self._iteration([block], unit)
        self.loaded = {}

    def _finish(self, block: Block, partners: Sequence[int]) -> None:
        exchanges = [partial(from_partner, self.builder, bit) for bit in partners]
        for fold in block.folds:
            self.finish_fold(fold, self.vector is None, exchanges)


def _run_from(block: Block) -> list[Block]:
    run = [block]
    while len(run[-1].children) == 1 and not run[-1].is_serial:
        (child,) = run[-1].children
        follows = child.loop.extent.loops & {outer.loop for outer in run}
        if child.folds or child.is_serial or follows:
            break
        run.append(child)
    return run


def _pitch(tile: Tile) -> Expr:
    """The bytes from one copy of a tile to the next."""
    return round_up(product(tile.shape) * tile.dtype.itemsize, VECTOR_BYTES)
