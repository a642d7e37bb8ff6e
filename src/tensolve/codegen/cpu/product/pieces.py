"""The three routines that are a product's own. Each works on one block:

    ptr run(parameters, batch, first, count, first2, count2, ptr block, pitch)

``pack`` takes columns and terms, and fills panels ``pitch`` terms long; for a thin
product, it also returns where they lie. If it packs across, it copies one panel's
columns as rows, for the driver to transpose. ``stream``
takes rows and terms, and returns where they lie, having copied them to the block
if it must. ``finish`` takes rows and columns, whose sums are in the block:
transposed, if it runs down the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import gcd
from typing import NamedTuple

import numpy as np

from tensolve.codegen import ir
from tensolve.codegen.cpu.loops import NestEmitter, Sums
from tensolve.codegen.cpu.product.microkernel import STRIP
from tensolve.codegen.cpu.routine import Context, RoutineBuilder
from tensolve.codegen.cpu.unrolling import cycles
from tensolve.codegen.elementwise import part_count
from tensolve.codegen.frame import Parameter
from tensolve.codegen.ir import I64, PTR
from tensolve.codegen.nest import Indexing, Part, by_stride, flatten, tiled_run
from tensolve.graph.nodes import DType, Fresh, Node
from tensolve.index import Access
from tensolve.kernel.blocks import Block, build
from tensolve.kernel.nodes import (
    Apply,
    Kernel,
    Nest,
    Position,
    Read,
    Tile,
    Value,
    Write,
    is_plain_read,
    ordered,
    read_in_place,
    touches,
)
from tensolve.plan.costs import breaks
from tensolve.plan.memory import Memory, separated
from tensolve.plan.place import Orientation
from tensolve.program.steps import Code, Launch, Pointer
from tensolve.symbolic import (
    ONE,
    ZERO,
    Atom,
    Expr,
    Loop,
    Symbol,
    as_expr,
    is_nonnegative,
    minimum,
)

DEPTH = 256
"""Terms summed in registers at a time, which also bounds the rounding error."""

COPY_PITCH = DEPTH + 16
"""Keeps the rows of a copied strip from sharing cache sets."""

SLICE = 16
"""Terms to copy at a time if each is a row in memory: hardware follows so many."""

_ENOUGH_COLUMNS = 8
_OFFSET = np.dtype(np.int64)
_DIVIDING = 20
"""Cycles to find a term's offset."""

_FIRSTS = Symbol("first"), Symbol("first2")
_COUNTS = Symbol("count"), Symbol("count2")
_PITCH = Symbol("pitch")


class Piece(NamedTuple):
    code: Code
    parameters: tuple[Parameter, ...]


class Strips(NamedTuple):
    """How ``stream`` leaves its rows: interleaved in groups, ``group_step`` apart."""

    are_copied: bool
    group_step: Expr
    group: int = 1


class Pieces:
    """A product as one loop each of rows, columns and terms, inside batch loops.

    The packed factor follows the batch loops ``copies``, and not those ``sharing``.
    """

    def __init__(
        self,
        kernel: Kernel,
        how: Orientation,
        memory: Memory,
        context: Context,
        part: Part | None,
    ) -> None:
        node = kernel.product
        assert node is not None
        self.kernel, self.node, self.how, self.context = kernel, node, how, context
        self.part, self.lanes = part, context.target.vector_bytes // node.dtype.itemsize
        sides = [(node.left, node.rows), (node.right, node.columns)]
        if how.swapped:
            sides.reverse()
        (self.streamed, rows), (self.packed, columns) = sides

        indexing = Indexing(memory)
        streamed = indexing.positions(ordered([self.streamed]))
        packed = indexing.positions(ordered([self.packed]))
        finished = indexing.positions(kernel.values)
        terms = by_stride(node.depth, streamed)
        self.tables = self._separate(indexing, terms)
        """If tables address the streamed factor: the terms' offsets, and the rest."""
        if self.tables:
            streamed, terms = [], by_stride(terms, packed)
        rows = (part.rows,) if part else tiled_run(rows, streamed + finished)
        columns = tiled_run(columns, packed + finished, _ENOUGH_COLUMNS)
        indexing, self.row = indexing.merge(rows)
        indexing, self.column = indexing.merge(columns)
        self.indexing, self.term = indexing.merge(terms)

        fixed = part.fixed if part else {}
        outer = [x for x in kernel.nest.loops if x not in (*rows, *columns)]
        outer.sort(key=lambda loop: loop not in fixed)
        self.copies = [x for x in outer if x in self.packed.loops]
        self.sharing = [x for x in outer if x not in (*self.copies, *fixed)]
        self.batch = [x for x in self.copies if x not in fixed] + self.sharing
        self._in_part = self.indexing
        if part is not None:
            self._in_part, self.row = self.indexing.then(part.scheduled), part.loop

    def _separate(
        self, indexing: Indexing, terms: Sequence[Loop]
    ) -> tuple[Expr, Expr] | None:
        read = read_in_place(self.streamed)
        if read is None or self.how.copies_down or self.how.is_thin:
            return None
        position = indexing.address(read) * part_count(read.dtype)
        if position.slope(terms[-1]) == ONE and not breaks(position, terms):
            return None
        is_second = isinstance(self.streamed, Apply) and self.streamed.op == "imag"
        return separated(position + int(is_second), terms)

    def array(self, *shape: Expr, dtype: DType | None = None) -> Node:
        """A node to stand for memory that only this product uses."""
        return Fresh(shape, dtype or self.node.dtype, self.kernel.nodes[0])

    @cached_property
    def _term_step(self) -> Expr | None:
        """Terms that lie evenly apart need a table of only one block."""
        assert self.tables is not None
        return self.indexing.of(self.tables[0]).slope(self.term)

    @cached_property
    def _tabulated_terms(self) -> Expr:
        terms = self.term.extent
        return terms if self._term_step is None else minimum(terms, DEPTH)

    @cached_property
    def _term_table(self) -> Node:
        """The core reads one offset ahead, so there is room for one more."""
        return self.array(self._tabulated_terms + 1, dtype=_OFFSET)

    def tabulate(self) -> list[Launch]:
        """Fill the table of the terms' offsets, if there is one."""
        if self.tables is None:
            return []
        routine, term = RoutineBuilder(self.context), self.term
        with routine.function.loop(routine.begin, routine.end) as at:
            offset = routine.frame.evaluate(
                self.indexing.of(self.tables[0]), {term: at}
            )
            routine.element(self._term_table, term.expr, {term: at}).store(offset)
        count = self._tabulated_terms
        return [routine.launch(count, count * _DIVIDING)]

    @cached_property
    def packs_across(self) -> bool:
        """Whether the packed factor lies along its terms, and so is transposed."""
        reads = map(self.indexing.address, touches(ordered([self.packed])))
        steps = [(x.slope(self.term), x.slope(self.column)) for x in reads]
        is_across = any(term == 1 and column != 0 for term, column in steps)
        return is_across and not self.how.is_thin

    def pack(self) -> tuple[Piece, int]:
        """Also how many terms to take at a time: few, if they are rows in memory."""
        piece = _Builder(self, self.indexing, self.copies, self.column, self.term)
        column, term = piece.loops
        if self.packs_across:
            piece.fill(self.packed, column.expr * COPY_PITCH + term.expr)
            piece.emit([column, term], term)
            return piece.finish(), DEPTH
        piece.fill(self.packed, column.expr * _PITCH.expr + term.expr * self.lanes)
        reads = piece.indexing.positions(ordered([self.packed]))
        # Terms that span several axes take divisions to find, so do that once each.
        is_plain = all(position.slope(term) is not None for position in reads)
        loops = [column, term] if is_plain else [term, column]
        piece.emit(loops, column, padded=self.lanes)
        by_rows = by_stride([term, column], reads)[0] == term
        corner = piece.corner(self.packed) if self.how.is_thin else None
        return piece.finish(corner), SLICE if by_rows else DEPTH

    @property
    def term_step(self) -> Expr:
        """In the factor that a thin product does not pack."""
        if not (self.how.is_thin and is_plain_read(self.packed)):
            return ZERO
        return self.indexing.address(self.packed).slope(self.term) or ZERO

    def sources(self) -> list[tuple[Pointer, Expr]]:
        """Each factor's matrix with a row for each term, and its step in bytes."""
        found = []
        for factor, along in (self.streamed, self.row), (self.packed, self.column):
            for read in touches(ordered([factor])):
                position = self.indexing.address(read)
                step = position.slope(self.term)
                is_matrix = (
                    position.loops == {along, self.term} and position.slope(along) == 1
                )
                if is_matrix and step is not None and is_nonnegative(step - 1):
                    assert not isinstance(read.array, Tile)
                    start = position.substitute({along: 0, self.term: 0})
                    pointer = Pointer(self.context.buffer(read.array), start)
                    found.append((pointer, step * read.dtype.itemsize))
                    break
        return found

    def stream(self) -> tuple[Piece, Strips]:
        piece = _Builder(self, self._in_part, self.batch, self.row, self.term)
        (row, term), value = piece.loops, self.streamed
        if self.tables and (read := read_in_place(value)):
            return self._tabulated(piece, read, self.tables[1]), Strips(False, ZERO)
        if is_plain_read(value):
            position = piece.indexing.address(value)
            row_step = position.slope(row)
            if position.slope(term) == ONE and row_step is not None:
                return piece.finish(piece.corner(value)), Strips(False, row_step)
        group = gcd(self.lanes, STRIP) if self.how.copies_down else 1
        piece.fill(value, row.expr * COPY_PITCH + term.expr * group)
        if self.how.copies_down:
            piece.emit([term, row], row, padded=group)
        else:
            piece.emit([row, term], term)
        return piece.finish(), Strips(True, as_expr(COPY_PITCH * group), group)

    def _tabulated(self, piece: _Builder, read: Read, offset: Expr) -> Piece:
        """The block gets the array's address, the terms' table, and the rows'."""
        (row, _), routine = piece.loops, piece.routine
        piece.address.store(routine.element(read.array, ZERO, {}))
        first = _FIRSTS[1].expr
        if self._term_step is not None:
            first, offset = ZERO, offset + first * self._term_step
        terms = routine.element(self._term_table, first, piece.bindings)
        piece.address.at(1, I64).store(terms)
        place = Position(_OFFSET, offset.loops | {row}, (), offset)
        piece.fill(place, row.expr + 2)
        piece.emit([row], row)
        return piece.finish()

    def finish(self) -> tuple[Piece, Expr]:
        """Also the cycles that one column of a strip takes."""
        piece = _Builder(self, self._in_part, self.batch, self.row, self.column)
        row, column = piece.loops
        if is_down := self.how.finishes_down:
            place = Access.at(column.expr * STRIP + row.expr)
        else:
            place = Access.at(row.expr * _PITCH.expr + column.expr)
        dtype = self.node.dtype
        sums = Sums(dtype, place.loops, (), piece.block(dtype), place, self.node)
        known: dict[Value, Value] = {self.node: sums}
        for value in self.kernel.values:
            if any(operand in known for operand in value.operands):
                operands = tuple(known.get(x, x) for x in value.operands)
                known[value] = replace(value, operands=operands)
        piece.writes += (known.get(write, write) for write in self.kernel.writes)
        piece.lookups = {x: known.get(at, at) for x, at in piece.lookups.items()}
        loops = [column, row] if is_down else [row, column]
        work = cycles(piece.emit(loops, loops[-1]), piece.indexing, self.context.target)
        return piece.finish(), work.substitute({_COUNTS[0]: STRIP, _COUNTS[1]: 1})


class _Builder:
    """One piece, whose ``loops`` cover its block."""

    def __init__(
        self, pieces: Pieces, indexing: Indexing, batch: Sequence[Loop], *spanned: Loop
    ) -> None:
        self.lookups, self.writes = pieces.kernel.lookups, list[Value]()
        self.routine = RoutineBuilder(pieces.context, [*[I64] * 5, PTR, I64], PTR)
        _, number, *ranges, self.address, pitch = self.routine.function.arguments
        symbols = (_FIRSTS[0], _COUNTS[0], _FIRSTS[1], _COUNTS[1], _PITCH)
        self.bindings: dict[Atom, ir.Value] = dict(
            zip(symbols, [*ranges, pitch], strict=True)
        )
        self.routine.frame.variables.update(symbols)
        flat, digits = flatten(batch)
        for loop, digit in digits.items():
            self.bindings[loop] = self.routine.frame.evaluate(digit, {flat: number})
        counts = [count.expr for count in _COUNTS]
        if spanned[0] is pieces.row:
            counts[0] = minimum(counts[0], STRIP)
        self.loops = [
            Loop(f"in {x.name}", n) for x, n in zip(spanned, counts, strict=True)
        ]
        offsets = zip(spanned, _FIRSTS, self.loops, strict=True)
        self.indexing = indexing.then(
            {old: at.expr + new.expr for old, at, new in offsets}
        )
        self._pieces = pieces

    def block(self, dtype: DType) -> Tile:
        tile = Tile(self._pieces.array(ONE, dtype=dtype), (ONE,), frozenset())
        self.routine.tiles[tile] = self.address
        return tile

    def corner(self, read: Value) -> ir.Value:
        """Where the block begins, in the array that is read."""
        assert isinstance(read, Read)
        start = self.indexing.address(read).substitute(dict.fromkeys(self.loops, 0))
        return self.routine.element(read.array, start, self.bindings)

    def fill(self, value: Value, position: Expr) -> None:
        place, block = Access.at(position), self.block(value.dtype)
        self.writes.append(Write(value.dtype, place.loops, (value,), block, place))

    def emit(self, loops: list[Loop], vector: Loop, padded: int = 0) -> Block:
        nests = {Nest(tuple(loops)): loops}
        values, routine = ordered(self.writes), self.routine
        root = build(values, nests, self.indexing.running, [vector])
        emitter = NestEmitter(
            routine, self.indexing, self.lookups, self.bindings, padded
        )
        emitter.watch = routine.watch(values)
        emitter.body(root)
        return root

    def finish(self, result: ir.Value | None = None) -> Piece:
        code = self.routine.code(self.address if result is None else result)
        return Piece(code, self.routine.frame.parameters)
