"""Strip-mining of loops down a large matrix, so that memory is read along rows.

A vector loop around a loop over rows walks down one narrow strip after another,
which main memory serves at half its speed. So a thread takes a wide panel, and passes
across it a few rows at a time. Between passes, each strip's folds and scans wait in
scratch memory. Every element sees the same operations in the same order either way.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import takewhile
from typing import NamedTuple

from tensolve.codegen import ir
from tensolve.codegen.cpu.accesses import PREFETCHED_BYTES
from tensolve.codegen.cpu.loops import NestEmitter, shared_loops
from tensolve.codegen.cpu.routine import RoutineBuilder
from tensolve.codegen.cpu.splitting import find_digits, find_split_points
from tensolve.codegen.cpu.transfer import Elements
from tensolve.codegen.frame import advance
from tensolve.codegen.geometry import blocks, greatest, least, quotient, round_up
from tensolve.codegen.nest import Indexing
from tensolve.codegen.values import Vector
from tensolve.graph.nodes import Input, Node
from tensolve.index import Lookup, typical
from tensolve.kernel.blocks import Accumulate, Block
from tensolve.kernel.nodes import Read, Tile, Value, Write
from tensolve.plan.memory import Memory, bytes_of
from tensolve.program.steps import THREADS
from tensolve.symbolic import ZERO, Expr, product, total

_ROWS = 8
"""To a pass: as many as hardware prefetches well, and as a cache set has lines."""

LARGE_BYTES = 4 << 20
_PANEL_BYTES = 16384
_CACHED_BYTES = 24 << 20
_PREFETCHED_RUN_BYTES = 4096
_FRACTION_BITS = 32
"""Of a reciprocal, which spares each row a division."""

_ALL = 1 << 60


class Columns(NamedTuple):
    """A vector loop, the shared loops around it, and the matrix that it walks down."""

    block: Block
    around: Sequence[Block]
    itemsize: int
    is_large: Expr
    """1 or 0."""


def find_columns(root: Block, indexing: Indexing) -> Columns | None:
    *around, block = shared_loops(root) or [root]
    if not block.is_vector or any(child.children for child in block.children):
        return None
    # Each pass would read again what an earlier one may have overwritten.
    rereads = any(isinstance(item, Read) for item in block.items)
    if rereads and any(x.array in indexing.memory.owners for x in _early_writes(block)):
        return None
    if any(isinstance(x, Write) and isinstance(x.array, Tile) for x in block.values()):
        return None
    matrix = _walked_down(block, indexing)
    if matrix is None:
        return None
    if any(find_split_points(block, indexing)) or find_digits(block, indexing)[0]:
        return None
    size = matrix.dtype.itemsize
    whole = quotient(product(matrix.shape) * size, LARGE_BYTES)
    across = quotient(block.loop.extent * size, 2 * PREFETCHED_BYTES)
    return Columns(block, around, size, least(least(whole, across), 1))


def _early_writes(block: Block) -> list[Write]:
    """All but those after its inner loops, which only the last pass makes."""
    last = takewhile(lambda x: not isinstance(x, Block), reversed(block.items))
    late = set(last)
    return [x for x in block.values() if isinstance(x, Write) and x not in late]


def _walked_down(block: Block, indexing: Indexing) -> Node | None:
    """An array whose rows lie along the vector loop, and far apart for an inner one."""
    for child in block.children:
        for touch in (x for x in child.items if isinstance(x, Read | Write)):
            address, array = indexing.address(touch), touch.array
            if isinstance(array, Tile) or array in indexing.memory.blocks:
                continue
            slope, size = address.slope(child.loop) or ZERO, array.dtype.itemsize
            is_far = abs(typical(slope)) * size > PREFETCHED_BYTES
            if is_far and address.slope(block.loop) == 1:
                return array
    return None


class PanelEmitter(NestEmitter):
    """A matrix that is not large gets one panel and one pass, of all its rows.

    The loops inside the vector loop run one after another, so a pass's ``top``
    counts the rows of all of them.
    """

    def __init__(
        self,
        routine: RoutineBuilder,
        indexing: Indexing,
        lookups: Mapping[Lookup, Value],
        columns: Columns,
    ) -> None:
        super().__init__(routine, indexing, lookups)
        self.columns, block = columns, columns.block
        # Several folds have more to save between passes, and so make fewer.
        self._is_busy = any(len(child.folds) > 1 for child in block.children)
        self._height = 2 * _ROWS if self._is_busy else _ROWS
        width, extent = self._width(block), block.loop.extent
        self._widest = max(_PANEL_BYTES // columns.itemsize, width)
        wanted = blocks(THREADS.expr, self._units(columns.around))
        panels = blocks(extent, wanted * self._widest) * wanted
        self._panel = greatest(round_up(blocks(extent, panels), width), width)

    def _unit(self, block: Block) -> Expr:
        usual = super()._unit(block)
        if block is not self.columns.block:
            return usual
        return usual + (self._panel - usual) * self.columns.is_large

    def _span(self, child: Block) -> ir.Value:
        rows = self.evaluate(child.loop.extent).intrinsic("smax", 1)
        return (rows + (self._height - 1)) & -self._height

    def _range(self, block: Block, start: ir.Value, stop: ir.Value) -> None:
        if block is not self.columns.block:
            return super()._range(block, start, stop)
        function, large = self.function, self.evaluate(self.columns.is_large).ne(0)
        panel = large.select(self.evaluate(self._panel), _ALL)
        height = large.select(function.index(self._height), _ALL)
        self._rows = sum(map(self._span, block.children), function.index(0))
        with (
            function.loop(start, stop, panel) as self._left,
            function.loop(0, self._rows, height) as self._top,
        ):
            self._bottom = self._top + height
            right = (self._left + panel).intrinsic("smin", stop)
            self._wide = right - self._left
            self._per_panel = function.index(1 << _FRACTION_BITS) // self._wide + 1
            return super()._range(block, self._left, right)

    def _vector_body(self, block: Block, vector: Vector) -> None:
        self.vector, passed = vector, self.function.index(0)
        with ExitStack() as later:
            for item in block.items:
                if isinstance(item, Block):
                    self._run_pass(item, passed, vector)
                    passed += self._span(item)
                    later.enter_context(self.function.when(self._bottom >= passed))
                    self._finish_loop(item)
                else:
                    assert not isinstance(item, Accumulate)  # Its loop is shared.
                    self.compute(item)
        self.vector = None

    def _run_pass(self, child: Block, passed: ir.Value, vector: Vector) -> None:
        """Run the rows of an inner loop that are in this pass, if any are."""
        self._begin_loop(child)
        # Rounding up gives a last strip that stepped back a place of its own.
        column = self.bindings[vector.loop] - self._left
        strip = (column + vector.width - 1) // vector.width
        strip = strip * self.evaluate(self.columns.is_large)
        busy, idle = self.state(child)
        homes = {x: self._home(x.type, strip) for x in (*busy, *idle)}
        with self.function.when(self._top <= passed):
            _save(idle, homes)
        with self.function.when(self._top > passed):
            for variable in busy:
                variable.set(homes[variable].load(variable.type))
        for variable in idle:
            variable.rebind(homes[variable])
        rows = self.evaluate(child.loop.extent)
        first = (self._top - passed).intrinsic("smax", 0)
        self._range(child, first, (self._bottom - passed).intrinsic("smin", rows))
        with self.function.when(self._bottom < self._rows):
            _save(busy, homes)

    def _home(self, kind: ir.Type, strip: ir.Value) -> ir.Value:
        size = max(kind.bits // 8, 1)
        room = (self._widest * self.columns.is_large + kind.lanes) * size
        return self.routine.reserve(room).at(strip * (kind.lanes * size))

    def _further_down(self, read: Read, now: Elements, step: Expr) -> ir.Value:
        """The next pass, row after row: memory is quickest when asked in its order."""
        usual = super()._further_down(read, now, step)
        row, across = next(reversed(self.bindings)), self.columns.block.loop
        is_along = row is not across and self.indexing.address(read).slope(across) == 1
        if not is_along or now.mask is not None:
            return usual
        # Each strip of this pass fetches as much as it reads.
        column, within = (
            self.bindings[across] - self._left,
            self.bindings[row] & (self._height - 1),
        )
        done = column * self._height + within * now.lanes
        below = (done * self._per_panel) >> _FRACTION_BITS
        down = (below + self._height - within) * self.evaluate(step)
        ahead = advance(
            now.start, down + done - below * self._wide - column, read.dtype
        )
        # From a cache, hardware keeps up with long runs by itself.
        run = quotient(self._panel * self.columns.itemsize, _PREFETCHED_RUN_BYTES)
        is_long = self.evaluate(least(run, self.columns.is_large) * (not self._is_busy))
        is_cold = self.evaluate(self.columns.is_large * _is_cold(self.indexing.memory))
        return is_cold.ne(0).select(ahead, is_long.ne(0).select(now.start, usual))


def _is_cold(memory: Memory) -> Expr:
    """1 if the arguments are too large to stay in a cache from one call to the next."""
    given = total(bytes_of(x) for x in memory.orders if isinstance(x, Input))
    return least(quotient(given, _CACHED_BYTES), 1)


def _save(
    variables: Sequence[ir.Variable], homes: Mapping[ir.Variable, ir.Value]
) -> None:
    for variable in variables:
        homes[variable].store(variable.get())
