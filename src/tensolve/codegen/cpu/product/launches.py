"""A product's blocks and tasks, and the launches that run them.

Blocks of depth depend on the sizes alone. Only the blocks of rows and columns,
which cannot change a result, depend on the number of threads.
"""

from __future__ import annotations

from typing import NamedTuple

from tensolve.codegen.cpu.product import drivers
from tensolve.codegen.cpu.product.microkernel import (
    STRIP,
    Factors,
    Fetching,
    Tabulated,
    Unpacked,
    microkernel,
)
from tensolve.codegen.cpu.product.pieces import DEPTH, SLICE, Pieces
from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.frame import Parameter
from tensolve.codegen.geometry import blocks, greatest, least, quotient, round_up
from tensolve.codegen.ir import Type
from tensolve.codegen.nest import Part
from tensolve.graph.strides import dense_strides
from tensolve.index import Access
from tensolve.kernel.nodes import Kernel
from tensolve.plan.costs import SPARE_PACKED_BYTES, UNROLLED, is_short
from tensolve.plan.place import Placement
from tensolve.plan.reorder.writer import Triangular
from tensolve.plan.split_k import SplitK
from tensolve.program.steps import THREADS, Code, Launch, Pointer
from tensolve.symbolic import ONE, ZERO, Expr, as_expr, product

_PACKED_BYTES = 128 * 1024
"""How much of the packed factor one task keeps in its core's own cache."""

_MOST_COLUMNS = 768
_FEWEST_PANELS = 6
_THIN_PANELS = 96
_MOST_STRIPS = 16
_MOST_CHUNKS = 32
_TASKS_A_THREAD = 6


def product_launches(
    kernel: Kernel, placement: Placement, context: Context, part: Part | None
) -> list[Launch]:
    how = placement.orientations[kernel]
    pieces = Pieces(kernel, how, placement.memory, context, part)
    tasks, split = _Tasks(pieces), context.split_k.get(kernel)
    if how.is_thin:
        return tasks.thin()
    work = tasks.direct() if split is None else tasks.split_k(split)
    return pieces.tabulate() + work


class _Cut(NamedTuple):
    """A task's size, as in the drivers' header, and its scratch memory in elements."""

    tall: Expr
    wide: Expr
    pitch: Expr = ZERO
    keeps: Expr = ZERO
    kept_strips: Expr = ZERO
    own_panels: Expr = ZERO
    sums: Expr = ZERO
    teams: Expr = ONE
    is_symmetric: bool = False

    @property
    def panels_at(self) -> Expr:
        return greatest(self.keeps * self.kept_strips, 1) * drivers.COPY_ELEMENTS

    @property
    def sums_at(self) -> Expr:
        return self.panels_at + self.own_panels


class _Tasks:
    def __init__(self, pieces: Pieces) -> None:
        self.pieces, self.context, self.lanes = pieces, pieces.context, pieces.lanes
        self.dtype = pieces.node.dtype
        self.pack, self.slice = pieces.pack()
        self.stream, self.streamed = pieces.stream()
        self.finish, self.finishing_cycles = pieces.finish()
        self.sources: list[tuple[Pointer, Expr]] = []
        # Blocks are laid out for the whole product, though a part may need fewer.
        whole = pieces.part.whole if pieces.part else {}
        self.rows, self.columns = (
            pieces.row.extent,
            pieces.column.extent.substitute(whole),
        )
        self.terms = pieces.term.extent.substitute(whole)
        self.batch = product(loop.extent for loop in pieces.batch)
        self.strips = blocks(self.rows, STRIP)
        self.panels = blocks(self.columns, self.lanes)
        self.depth = greatest(blocks(self.terms, blocks(self.terms, DEPTH)), 1)
        if pieces.how.is_thin:
            # More rows have more sums to fetch for each block, and more time to do so.
            self.depth = least(blocks(self.rows, 12), 2) * SLICE
        self.blocks = greatest(blocks(self.terms, self.depth), 1)
        tiles = self.batch * self.strips * self.panels
        self.summing_cycles = tiles * self.terms * (STRIP // 2)
        self.finishing_cycles *= self.batch * self.strips * self.columns

    def _width(self, wanted: Expr) -> Expr:
        """Panels to a task: what fits in cache, or less to make ``wanted`` tasks."""
        fitting = quotient(
            _PACKED_BYTES // self.context.target.vector_bytes, self.depth
        )
        sides = blocks(self.panels, least(fitting, _MOST_COLUMNS // self.lanes))
        sides = greatest(sides, least(wanted, blocks(self.panels, _FEWEST_PANELS)))
        return greatest(round_up(blocks(self.panels, sides), 2), 2)

    def _keeps(self, uses: Expr) -> Expr:
        """Strips are kept if they are used again, or quicker to copy side by side."""
        if self.streamed.group > 1:
            return ONE
        return least(uses - 1, 1) if self.streamed.are_copied else ZERO

    def _direct_cut(self) -> tuple[_Cut, Expr]:
        """Also 1 if tasks share the packed factor, and 0 if each packs its own."""
        if self.pieces.part is not None:
            shares, wide, tall = ONE, self._width(ONE), self.strips
        else:
            sharing = product(loop.extent for loop in self.pieces.sharing)
            shares = least(quotient(self.strips * sharing, _MOST_STRIPS + 1), 1)
            shares *= self._is_packing_affordable()
            # Tasks that pack for themselves are few, and differ in their columns.
            tasks = THREADS.expr + (THREADS.expr - 1) * shares * _TASKS_A_THREAD
            by_rows = self.batch * greatest(self.strips * shares, 1)
            wide = self._width(blocks(tasks, by_rows))
            downs = blocks(tasks, self.batch * blocks(self.panels, wide))
            tall = blocks(self.strips, downs)
            # A narrow factor stays in cache whole, so memory can be read row by row.
            tall -= (tall - 1) * shares * self._is_narrow()
        tall, pitch = least(tall, _MOST_STRIPS), (wide + 2) * self.lanes
        sides = blocks(self.panels, wide)
        kept = tall * ((self.blocks - 1) * least(sides - 1, 1) + 1)
        own = (1 - shares) * wide * self.depth * self.lanes
        slots = (tall - 1) * least(self.blocks - 1, 1) + 1
        sums = slots * STRIP * pitch
        return _Cut(tall, wide, pitch, self._keeps(sides), kept, own, sums), shares

    def _is_narrow(self) -> Expr:
        """1 if rows that lie in place meet only a few panels, and not too long ones."""
        if self.streamed.are_copied or self.pieces.tables:
            return ZERO
        size = self.panels * self.terms * self.context.target.vector_bytes
        fits = quotient(4 * _PACKED_BYTES, size + 1)
        return least(least(quotient(4, self.panels), fits), 1)

    def _is_packing_affordable(self) -> Expr:
        """1 if a packed copy of a whole factor is small beside the result, else 0."""
        copies = product(loop.extent for loop in self.pieces.copies)
        results = self.batch * self.rows * self.columns
        room = quotient(results, 2) + SPARE_PACKED_BYTES // self.dtype.itemsize
        return least(quotient(room, copies * self.terms * self.columns + 1), 1)

    def direct(self) -> list[Launch]:
        pieces, (cut, shares) = self.pieces, self._direct_cut()
        sides = blocks(self.panels, cut.wide)
        needed_sides = blocks(blocks(pieces.column.extent, self.lanes), cut.wide)
        each = shares * self.blocks * self.panels * self.depth * self.lanes
        shape = (*(loop.extent for loop in pieces.copies), each)
        packed = self.context.buffer(pieces.array(*shape))
        fixed = pieces.part.fixed if pieces.part else {}
        start = Access.at(*(fixed.get(loop, ZERO) for loop in pieces.copies), 0)
        own = Pointer(packed, start.offset(dense_strides(shape)))
        nodes = pieces.kernel.nodes
        skips = any(isinstance(x, Triangular) for x in nodes) and not pieces.tables
        only_wide = _Cut(ZERO, cut.wide)
        packing = self.batch * self.panels * self.terms * self.lanes * (1 - shares)
        return [
            Launch(
                self._driver(drivers.pack_all),
                self._parameters(Pointer(packed, ZERO), only_wide, whole=False),
                shares * product(shape[:-1]) * self.blocks * sides,
                product(shape),
                ZERO,
            ),
            Launch(
                self._driver(drivers.multiply_triangle if skips else drivers.multiply),
                self._parameters(own, cut),
                self.batch * blocks(self.strips, cut.tall) * needed_sides,
                packing + self.summing_cycles + self.finishing_cycles,
                self._scratch(cut),
            ),
        ]

    def thin(self) -> list[Launch]:
        sharers = blocks(THREADS.expr, self.batch)
        sides = blocks(self.panels, sharers * _THIN_PANELS) * sharers
        wide = greatest(blocks(self.panels, sides), 1)
        pitch, own = (wide + 1) * self.lanes, self.depth * self.lanes
        sums = self.strips * STRIP * pitch
        cut = _Cut(self.strips, wide, pitch, ONE, self.strips, own, sums)
        return [
            Launch(
                self._driver(drivers.multiply_thin),
                self._parameters(ZERO, cut),
                self.batch * blocks(self.panels, wide),
                self.summing_cycles + self.finishing_cycles,
                self._scratch(cut),
            )
        ]

    def split_k(self, split: SplitK) -> list[Launch]:
        if self.streamed.are_copied:
            self.sources = self.pieces.sources()
        # A chunk's sums should be few beside what it reads.
        most = quotient(self.terms, (self.rows + self.columns) * 4 * self.batch)
        tall = blocks(self.blocks, least(greatest(round_up(most, 4), 1), _MOST_CHUNKS))
        chunks = self.batch * blocks(self.blocks, tall)
        wanted = blocks((THREADS.expr - 1) * 4, chunks)
        wide, pitch = self._width(wanted), (self.panels + 2) * self.lanes
        sides = blocks(self.panels, wide)
        teams = least(greatest(wanted, 1), sides)
        keeps, own = self._keeps(blocks(sides, teams)), wide * self.depth * self.lanes
        is_symmetric = split is SplitK.SYMMETRIC
        sums = STRIP * pitch
        cut = _Cut(
            tall, wide, pitch, keeps, self.strips, own, sums, teams, is_symmetric
        )
        form = pitch, as_expr(int(is_symmetric))
        shape = (chunks * drivers.sums_before(self.strips * STRIP, *form),)
        partial_sums = self.context.buffer(self.pieces.array(*shape))
        parameters = self._parameters(Pointer(partial_sums, ZERO), cut)
        return [
            Launch(
                self._driver(drivers.sum_chunks),
                parameters,
                chunks * teams,
                self.summing_cycles,
                self._scratch(cut),
            ),
            Launch(
                self._driver(drivers.finish_chunks),
                parameters,
                self.batch * self.strips,
                shape[0] + self.finishing_cycles,
                self._scratch(cut),
            ),
        ]

    def _scratch(self, cut: _Cut) -> Expr:
        return (cut.sums_at + cut.sums) * self.dtype.itemsize

    def _driver(self, body: drivers.Body) -> Code:
        finishes = body not in (drivers.pack_all, drivers.sum_chunks)
        turns = drivers.Turns(
            self.pieces.packs_across and body is not drivers.finish_chunks,
            self.pieces.how.finishes_down and finishes,
        )
        vector = Type.of(self.dtype, self.lanes)
        return self.context.code(drivers.driver(body, vector, turns))

    def _parameters(
        self, array: Pointer | Expr, cut: _Cut, whole: bool = True
    ) -> tuple[Parameter, ...]:
        """Unless ``whole``, only what packing needs: it runs outside any band."""
        stream_at = len(drivers.Header._fields) + len(self.pack.parameters)
        kind = Tabulated if self.pieces.tables else Factors
        kind = Fetching if self.sources else kind
        sources: list[tuple[Parameter, Expr]] = [*self.sources, *[(ZERO, ZERO)] * 2]
        (source, step), (other, other_step) = sources[:2]
        kind = Unpacked if self.pieces.how.is_thin else kind
        tallest = UNROLLED if is_short(self.rows) and kind is Unpacked else STRIP
        core = microkernel(Type.of(self.dtype), self.context.target, kind, tallest)
        group = self.streamed.group
        header = drivers.Header[Parameter](
            self.context.code(core),
            self.pack.code,
            self.stream.code,
            self.finish.code,
            array,
            source,
            other,
            stream_at=as_expr(stream_at),
            finish_at=as_expr(stream_at + len(self.stream.parameters)),
            rows=self.rows if whole else ZERO,
            columns=self.pieces.column.extent,
            terms=self.pieces.term.extent,
            packed_panels=self.panels,
            packed_blocks=self.blocks,
            depth=self.depth,
            pack_slice=as_expr(self.slice),
            stream_slice=as_expr(SLICE if group > 1 else DEPTH),
            group_step=self.streamed.group_step if whole else ZERO,
            group_bits=as_expr(group.bit_length() - 1),
            sharing=product(loop.extent for loop in self.pieces.sharing),
            tall=cut.tall,
            wide=cut.wide,
            pitch=cut.pitch,
            keeps=cut.keeps,
            panels_at=cut.panels_at,
            sums_at=cut.sums_at,
            teams=cut.teams,
            is_symmetric=as_expr(int(cut.is_symmetric)),
            source_step=step,
            other_step=other_step,
            term_step=self.pieces.term_step,
        )
        others = (*self.stream.parameters, *self.finish.parameters) if whole else ()
        return (*header, *self.pack.parameters, *others)
