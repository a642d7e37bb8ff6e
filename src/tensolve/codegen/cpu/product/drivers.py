"""The loops that take a product through its blocks, shared by all products.

Each task of ``multiply`` makes and finishes some strips of the result. If many tasks
need the same panels, ``pack_all`` has packed them; otherwise a task packs its own. A
split-K product instead has each task of ``sum_chunks`` sum one chunk of the depth,
after which ``finish_chunks`` adds the chunks up. With so few rows that packing would
cost as much as multiplying, each task of ``multiply_thin`` reads its columns in place.

A thread's scratch memory holds copied strips, then its own panels, then sums.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from math import gcd
from typing import Generic, NamedTuple, TypeVar

from tensolve.codegen.cpu.product.microkernel import STRIP
from tensolve.codegen.cpu.product.pieces import COPY_PITCH
from tensolve.codegen.cpu.product.zeros import Runs, trimmed
from tensolve.codegen.cpu.routine import CACHE_LINE
from tensolve.codegen.cpu.transposing import transposed
from tensolve.codegen.ir import I64, PTR, UNOPTIMISED, Module, Type, Value, Variable
from tensolve.program.steps import ENTRY, Routine
from tensolve.symbolic import Expr

T = TypeVar("T")
N = TypeVar("N", Value, Expr)

_TIER = 2 * STRIP
"""Rows that begin at one column, which is a whole number of any vectors."""

_TURNED = 64
"""Columns to transpose at a time, for an epilogue that runs down the rows."""


class Header(NamedTuple, Generic[T]):
    """The first parameters of every driver. Those of the pieces follow."""

    microkernel: T
    pack: T
    stream: T
    finish: T
    # The packed factor, or the sums of a split-K product.
    array: T
    # If split-K: two arrays that the factors are copied from, a row for each term.
    source: T
    other_source: T
    # Where the parameters of the second and third piece begin.
    stream_at: T
    finish_at: T
    rows: T
    columns: T
    terms: T
    # Of the packed factor, which may have more columns or terms than a band needs.
    packed_panels: T
    packed_blocks: T
    depth: T
    # Terms that one call of ``pack`` takes, and one of ``stream``.
    pack_slice: T
    stream_slice: T
    group_step: T
    group_bits: T
    # How many batch elements in a row have one packed factor.
    sharing: T
    # A task's strips, or its blocks of depth if split-K, and its panels.
    tall: T
    wide: T
    pitch: T
    # Whether a task copies all its strips of a block first, and keeps them.
    keeps: T
    # Where the second and third part of scratch memory begin. The second may be empty.
    panels_at: T
    sums_at: T
    # If split-K: how many tasks share a chunk's columns.
    teams: T
    is_symmetric: T
    # If thin: from one row of the unpacked factor to the next.
    term_step: T
    # From one row of each source to the next, in bytes, or 0 if there is none.
    source_step: T
    other_step: T


_POINTERS = Header._fields.index("other_source") + 1

COPY_ELEMENTS = STRIP * COPY_PITCH
"""The room that one copied strip takes."""


_Span = tuple[Value, Value]
"""A start and a length."""


class Turns(NamedTuple):
    """What a driver transposes, so that each piece can run along memory."""

    panels: bool
    sums: bool


class _Driver:
    def __init__(self, vector: Type, attributes: str, turns: Turns) -> None:
        self.turns = turns
        self.vector, self.lanes, self.module = vector, vector.lanes, Module()
        self.function = self.module.function(
            ENTRY, [PTR, I64, I64, PTR], suffix=attributes
        )
        self.parameters, self.begin, self.end, self.scratch = self.function.arguments
        count = len(Header._fields)
        kinds = [PTR] * _POINTERS + [I64] * (count - _POINTERS)
        words = (self.parameters.at(k, I64).load(t) for k, t in enumerate(kinds))
        self.of = Header(*words)
        self.own_panels = self.scratch.at(self.of.panels_at, vector)
        self.sums = self.scratch.at(self.of.sums_at, vector)
        self.panels = _blocks(self.of.columns, self.lanes)
        self.strips = _blocks(self.of.rows, STRIP)
        # A product over no terms still has one block, which gives its zeros.
        self.blocks = _blocks(self.of.terms, self.of.depth).intrinsic("smax", 1)
        self.sides = _blocks(self.panels, self.of.wide)
        form = self.of.pitch, self.of.is_symmetric
        self.chunk_elements = sums_before(self.strips * STRIP, *form)

    @contextmanager
    def tasks(self, *extents: Value) -> Iterator[list[Value]]:
        """Each unit as a batch element, and then an index for each extent."""
        with self.function.loop(self.begin, self.end) as self.unit:
            rest, digits = self.unit, []
            for extent in reversed(extents):
                rest, digit = rest // extent, rest % extent
                digits.append(digit)
            yield [rest, *reversed(digits)]

    def terms(self, block: Value) -> _Span:
        return _span(block, self.of.depth, self.of.terms)

    def rows(self, strip: Value) -> _Span:
        return _span(strip, strip.like(STRIP), self.of.rows)

    def columns(self, side: Value) -> _Span:
        return _span(side, self.of.wide * self.lanes, self.of.columns)

    def piece(self, code: Value, at: Value | int, *arguments: Value) -> Value:
        return self.function.call(code, PTR, self.parameters.at(at, I64), *arguments)

    def pack(self, copy: Value, side: Value, block: Value, panels: Value) -> None:
        of, (first, count) = self.of, self.terms(block)
        if self.turns.panels:
            return self._pack_across(copy, self.columns(side), (first, count), panels)
        with self.function.loop(0, count, of.pack_slice) as done:
            terms = first + done, of.pack_slice.intrinsic("smin", count - done)
            place = panels.at(done * self.lanes, self.vector)
            at = len(Header._fields)
            self.piece(of.pack, at, copy, *self.columns(side), *terms, place, of.depth)

    def _pack_across(
        self, copy: Value, columns: _Span, terms: _Span, panels: Value
    ) -> None:
        of, function, vector, lanes = self.of, self.function, self.vector, self.lanes
        copied = function.stack(vector, COPY_PITCH)
        with function.loop(0, columns[1], lanes) as done:
            some = columns[0] + done, (columns[1] - done).intrinsic("smin", lanes)
            self.piece(
                of.pack, len(Header._fields), copy, *some, *terms, copied, of.depth
            )
            panel = panels.at(done * of.depth, vector)
            # The last column repeats to fill the panel.
            rows = [
                copied.at((some[1] - 1).intrinsic("smin", k) * COPY_PITCH, vector)
                for k in range(lanes)
            ]
            with function.loop(0, terms[1], lanes) as first:
                block = transposed([x.at(first, vector).load(vector) for x in rows])
                # Terms past the end fall on the last one, which is stored after them.
                for k, term in reversed(list(enumerate(block))):
                    place = (first + k).intrinsic("smin", terms[1] - 1)
                    panel.at(place * lanes, vector).store(term)

    def slot(self, number: Value) -> Value:
        return self.scratch.at(number * COPY_ELEMENTS, self.vector)

    def stream(self, batch: Value, strip: Value, terms: _Span, slot: Value) -> Value:
        of, rows = self.of, self.rows(strip)
        return self.piece(of.stream, of.stream_at, batch, *rows, *terms, slot, of.pitch)

    def keep(self, batch: Value, strips: _Span, block: Value, slots: Value) -> None:
        """Copy ``(first, count)`` strips of a block, into successive slots."""
        of, (first, count) = self.of, self.terms(block)
        with (
            self.function.loop(0, count, of.stream_slice) as done,
            self.function.loop(0, strips[1]) as number,
        ):
            terms = first + done, of.stream_slice.intrinsic("smin", count - done)
            place = self.slot(slots + number).at(done << of.group_bits, self.vector)
            self.stream(batch, strips[0] + number, terms, place)

    def accumulate(
        self,
        where: tuple[Value, Value, Value],
        kept: Value,
        panels: tuple[Value, Value],
        sums: tuple[Value, Value],
        adds: Value,
        lead: Value,
        nonzero: _Span | None = None,
    ) -> None:
        """At a ``(batch, strip, block)``, multiply by ``(address, count)`` panels.

        ``sums`` has an address and a pitch. Given the panels' ``nonzero`` terms, it
        leaves out the others, and those at either end that are zero in the strip.
        """
        of, (batch, strip, block) = self.of, where
        terms, left = self.terms(block), Variable(self.slot(kept))
        with self.function.when(of.keeps.eq(0)):
            left.set(self.stream(batch, strip, terms, self.scratch))
        rows, a, b, count = self.rows(strip)[1], left.get(), panels[0], terms[1]
        if nonzero is not None:
            group = rows.like(1) << of.group_bits
            runs = Runs(a, (rows + group - 1) >> of.group_bits, of.group_step, group)
            first, count = trimmed(runs, self.vector, *nonzero)
            a, b = runs.at(first, self.vector), b.at(first * self.lanes, self.vector)
        self.function.call_void(
            of.microkernel,
            *(rows, panels[1], count, a, of.group_step, of.group_bits, lead),
            *(b, of.depth * self.lanes, *sums, adds),
        )

    def nonzero_terms(self, panels: Value, count: Value, block: Value) -> _Span:
        runs = Runs(panels, count, self.of.depth * self.lanes, count.like(self.lanes))
        return trimmed(runs, self.vector, count.like(0), self.terms(block)[1])

    def lead(self, block: Value) -> Value:
        """From a strip's rows to those of the next that a task is likely to read."""
        of = self.of
        below = (of.group_step * STRIP) >> of.group_bits
        along = (block < self.blocks - 1).select(of.depth, below - block * of.depth)
        return (of.tall.eq(1) & of.keeps.eq(0)).select(along, below)

    def fetch_after(self, block: Value) -> Value:
        """The core's ``lead``, for it to fetch the next block of the wider source."""
        of, cursor = self.of, self.function.stack(I64, 2)
        is_first = of.source_step >= of.other_step
        step = is_first.select(of.source_step, of.other_step)
        source = is_first.select(of.source, of.other_source)
        cursor.store(source.at((block + 1) * of.depth * step))
        tiles = _blocks(of.rows, 8) * _blocks(self.panels, 3) >> of.is_symmetric
        pace = _blocks(step * of.teams, tiles + 1).intrinsic("smin", CACHE_LINE)
        cursor.at(1, I64).store(pace)
        address = cursor.convert("ptrtoint", I64)
        return of.source_step.ne(0).select(address, self.lead(block))

    def finish(self, batch: Value, strip: Value, columns: _Span, sums: Value) -> None:
        of, function, rows = self.of, self.function, self.rows(strip)
        piece = partial(self.piece, of.finish, of.finish_at, batch, *rows)
        if not self.turns.sums:
            piece(*columns, sums, of.pitch)
            return
        (first, count), vector, height = columns, self.vector, gcd(self.lanes, STRIP)
        turned = function.stack(vector, _TURNED * STRIP // self.lanes)
        with function.loop(0, count, _TURNED) as done:
            some = (count - done).intrinsic("smin", _TURNED)
            with (
                function.loop(0, rows[1], height) as top,
                function.loop(0, some, self.lanes) as left,
            ):
                corner = sums.at(top * of.pitch + done + left, vector)
                block = [corner.at(of.pitch * k, vector) for k in range(height)]
                place = turned.at(left * STRIP + top, vector)
                for k, column in enumerate(transposed([x.load(vector) for x in block])):
                    place.at(k * STRIP, vector).store(column)
            piece(first + done, some, turned, of.pitch)

    def packed(self, copy: Value, block: Value, side: Value) -> Value:
        of = self.of
        panel = (copy * of.packed_blocks + block) * of.packed_panels + side * of.wide
        return of.array.at(panel * of.depth * self.lanes, self.vector)

    def partial_sums(self, batch: Value, chunk: Value, row: Value) -> Value:
        """Where column 0 of a row of one chunk's sums would be."""
        matrix = batch * _blocks(self.blocks, self.of.tall) + chunk
        form = self.of.pitch, self.of.is_symmetric
        start = matrix * self.chunk_elements + sums_before(row, *form)
        return self.of.array.at(start - self.indent(row), self.vector)

    def indent(self, row: Value) -> Value:
        return row // _TIER * _TIER * self.of.is_symmetric


def sums_before(row: N, pitch: N, is_symmetric: N) -> N:
    """The sums above a row. If symmetric, rows leave out the tiers to their left."""
    tier, within = row // _TIER, row % _TIER
    left_out = tier * ((tier - 1) * (_TIER // 2) + within) * _TIER
    return row * pitch - left_out * is_symmetric


def pack_all(driver: _Driver) -> None:
    with driver.tasks(driver.blocks, driver.sides) as (copy, block, side):
        driver.pack(copy, side, block, driver.packed(copy, block, side))


def multiply(driver: _Driver, skips_zeros: bool = False) -> None:
    of, function = driver.of, driver.function
    downs, packs = _blocks(driver.strips, of.tall), of.sums_at > of.panels_at
    with driver.tasks(downs, driver.sides) as (batch, down, side):
        first, count = _span(down, of.tall, driver.strips)
        _, panels = _span(side, of.wide, driver.panels)
        copy = batch // of.sharing
        # With one block of depth, each strip is finished at once and can reuse a slot.
        slot = (driver.blocks > 1).select(of.pitch * STRIP, 0)
        # Otherwise the task before this one had the same strips, and kept them.
        is_new = side.eq(0) | driver.unit.eq(driver.begin)
        with function.loop(0, driver.blocks) as block:
            packed = packs.select(driver.own_panels, driver.packed(copy, block, side))
            with function.when(packs):
                driver.pack(copy, side, block, packed)
            kept = (driver.sides > 1).select(block * of.tall, 0)
            with function.when(is_new & of.keeps.ne(0)):
                driver.keep(batch, (first, count), block, kept)
            terms = driver.nonzero_terms(packed, panels, block) if skips_zeros else None
            with function.loop(0, count) as done:
                strip, sums = first + done, driver.sums.at(done * slot, driver.vector)
                where = batch, strip, block
                into = sums, of.pitch
                form = (packed, panels), into, block, driver.lead(block)
                driver.accumulate(where, kept + done, *form, terms)
                with function.when(block.eq(driver.blocks - 1)):
                    driver.finish(batch, strip, driver.columns(side), sums)


def multiply_triangle(driver: _Driver) -> None:
    multiply(driver, skips_zeros=True)


def multiply_thin(driver: _Driver) -> None:
    of, function, vector = driver.of, driver.function, driver.vector
    with driver.tasks(driver.sides) as (batch, side):
        first, count = driver.columns(side)
        whole = count & -driver.lanes
        with function.loop(0, driver.blocks) as block:
            terms = driver.terms(block)
            with function.loop(1, driver.strips) as strip:
                driver.stream(batch, strip, terms, driver.slot(strip))
            rows = driver.stream(batch, function.index(0), terms, driver.scratch)
            left = terms[1], rows, of.group_step, of.group_bits, function.index(0)
            core = partial(function.call_void, of.microkernel, of.rows)
            # A register's load would run past the last columns, so those are packed.
            rest = first + whole, count - whole, *terms, driver.own_panels, of.depth
            end = driver.piece(of.pack, len(Header._fields), batch // of.sharing, *rest)
            right = end.at(-whole, vector), of.term_step
            core(whole // driver.lanes, *left, *right, driver.sums, of.pitch, block)
            with function.when(whole < count):
                right = driver.own_panels, function.index(driver.lanes)
                sums = driver.sums.at(whole, vector)
                core(function.index(1), *left, *right, sums, of.pitch, block)
        with function.loop(0, driver.strips) as strip:
            sums = driver.sums.at(strip * of.pitch * STRIP, vector)
            driver.finish(batch, strip, (first, count), sums)


def sum_chunks(driver: _Driver) -> None:
    of, function, lanes = driver.of, driver.function, driver.lanes
    chunks, zero = _blocks(driver.blocks, of.tall), function.index(0)

    def strips(side: Value) -> Value:
        """Of a symmetric product, only those that reach the upper triangle."""
        last = _blocks((side + 1) * of.wide * lanes, STRIP)
        needed = last.intrinsic("smin", driver.strips)
        return of.is_symmetric.ne(0).select(needed, driver.strips)

    with driver.tasks(chunks, of.teams) as (batch, chunk, team):
        first, count = _span(chunk, of.tall, driver.blocks)
        with function.loop(0, count) as done:
            block = first + done
            lead = driver.fetch_after(block)
            # The last columns of a triangle are the longest, so they start first.
            with function.when(of.keeps.ne(0)):
                driver.keep(batch, (zero, strips(driver.sides - 1 - team)), block, zero)
            with function.loop(team, driver.sides, of.teams) as place:
                side = driver.sides - 1 - place
                left, panels = _span(side, of.wide, driver.panels)
                driver.pack(batch // of.sharing, side, block, driver.own_panels)
                with function.loop(0, strips(side)) as strip:
                    diagonal = strip * STRIP * of.is_symmetric // lanes
                    skipped = (diagonal - left).intrinsic("smax", 0)
                    at = driver.own_panels.at(skipped * of.depth * lanes, driver.vector)
                    row = driver.partial_sums(batch, chunk, strip * STRIP)
                    sums = row.at((left + skipped) * lanes, driver.vector)
                    where = batch, strip, block
                    into = sums, of.pitch - driver.indent(strip * STRIP)
                    driver.accumulate(
                        where, strip, (at, panels - skipped), into, done, lead
                    )


def finish_chunks(driver: _Driver) -> None:
    of, function, vector = driver.of, driver.function, driver.vector
    chunks = _blocks(driver.blocks, of.tall)
    with driver.tasks(driver.strips) as (batch, strip):

        def total(row: Value, column: Value, kind: Type) -> Value:
            running = Variable(function.constant(kind, 0))
            with function.loop(0, chunks) as chunk:
                term = row.at(chunk * driver.chunk_elements + column, kind).load(kind)
                running.set(running.get() + term)
            return running.get()

        (top, rows), zero = driver.rows(strip), function.index(0)
        mirrored, lanes = top * of.is_symmetric, driver.lanes
        with function.loop(0, rows) as row:
            parts = driver.partial_sums(batch, zero, top + row)
            with function.loop(mirrored & -lanes, of.columns, lanes) as column:
                place = driver.sums.at(row * of.pitch + column, vector)
                place.store(total(parts, column, vector))
        few = vector.times(min(lanes, 8))
        with function.loop(0, mirrored) as column:
            parts = driver.partial_sums(batch, zero, column)
            with function.loop(0, rows, few.lanes) as row:
                sums = total(parts, top + row, few)
                for lane in range(few.lanes):
                    place = driver.sums.at((row + lane) * of.pitch + column, vector)
                    place.store(sums.extract(lane))
        driver.finish(batch, strip, (zero, of.columns), driver.sums)


Body = Callable[[_Driver], None]


@cache
def driver(body: Body, vector: Type, turns: Turns) -> Routine:
    # Its few tasks are all long ones.
    is_idle = body is pack_all and not turns.panels
    builder = _Driver(vector, UNOPTIMISED if is_idle else "nounwind", turns)
    body(builder)
    builder.function.ret()
    return Routine.of(str(builder.module))


def _blocks(extent: Value, size: Value | int) -> Value:
    return (extent + size - 1) // size


def _span(index: Value, size: Value, extent: Value) -> _Span:
    """The start and length of a block."""
    first = index * size
    return first, size.intrinsic("smin", extent - first)
