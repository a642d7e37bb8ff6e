"""The register-tiled core that every matrix product of a dtype shares.

    multiply(rows, panels, depth, a, group_step, group_bits, lead, b, b_step,
             c, c_step, accumulate)

sets, or adds to, ``rows`` rows of ``c``. A panel is a part of ``b`` that is one
register wide. Rows are rounded up to a whole tile by repeating the last one, so ``c``
has room for a whole strip. How ``a`` and ``b`` lie is up to the ``Factors``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.cpu.transfer import prefetch
from tensolve.codegen.ir import I64, PTR, Function, Module, Type, Value, Variable
from tensolve.program.steps import ENTRY, Routine

STRIP = 24
"""Rows to a strip: a multiple of every tile's height."""

_Offsets = Iterator[tuple[Value, Value]]


class Factors:
    """``b`` is packed: its panels are ``depth`` long, and ``b_step`` apart.

    The rows of ``a`` are interleaved in groups of ``2 ** group_bits``, so a row-major
    matrix is read where it lies. The next call will read ``lead`` elements further on.
    """

    def __init__(self, function: Function, vector: Type, usual_width: int) -> None:
        self.function, self.vector, self.usual_width = function, vector, usual_width
        self.rows, self.panels, self.depth, self.a, *rest = function.arguments
        self.group_step, self.bits, self.lead, self.b, self.b_step = rest[:5]
        self.depth_step = function.index(1) << self.bits

    def row(self, row: Value) -> Value:
        group, within = row >> self.bits, row & (self.depth_step - 1)
        return self.a.at(group * self.group_step + within, self.vector)

    def panel(self, panel: Value) -> Value:
        return self.b.at(panel * self.b_step, self.vector)

    @contextmanager
    def terms(self, top: Value, first: Value, width: int, height: int) -> _Offsets:
        """Emit a tile's loop over each term's offsets in a row and in a panel."""
        # Successive columns of tiles fetch what comes next, one row each.
        function, is_narrow = self.function, width < self.usual_width
        row = self.row(top + (0 if is_narrow else first // 2 % height))
        ahead, in_panel = row.at(self.lead, self.vector), Variable(function.index(0))
        with function.loop(0, self.depth << self.bits, self.depth_step) as in_row:
            # A narrow column may be the only one, so it takes the rows in turn.
            below = (in_row & 7) * self.group_step + in_row if is_narrow else in_row
            prefetch(ahead.at(below, self.vector))
            yield in_row, in_panel.get()
            in_panel.set(in_panel.get() + self.vector.lanes)


class Tabulated(Factors):
    """``a`` holds an array's address, that of its terms' offsets, and its rows'.

    So a factor such as an image's windows is read where it lies.
    """

    def row(self, row: Value) -> Value:
        return self.a.load(PTR).at(self._offset(row), self.vector)

    def _offset(self, row: Value) -> Value:
        return self.a.at(row + 2, I64).load(I64)

    @contextmanager
    def terms(self, top: Value, first: Value, width: int, height: int) -> _Offsets:
        last, table = self.rows - 1, self.a.at(1, I64).load(PTR)
        step = self._offset(last.intrinsic("smin", 1)) - self._offset(last.like(0))
        row = self.row((top + first // 2 % height).intrinsic("smin", last))
        ahead = row.at(step * STRIP, self.vector)
        # Loaded in its own step, an offset makes LLVM hoist loads, and spill sums.
        offset = Variable(table.load(I64))
        with self.function.loop(0, self.depth) as k:
            prefetch(ahead.at(offset.get(), self.vector))
            yield offset.get(), k * self.vector.lanes
            offset.set(table.at(k + 1, I64).load(I64))


class Unpacked(Factors):
    """``b`` is a few rows of a matrix, ``b_step`` apart.

    Memory is quickest along a row, so the tiles fetch the next rows one after another,
    at the pace at which they use these up.
    """

    def __init__(self, function: Function, vector: Type, usual_width: int) -> None:
        super().__init__(function, vector, usual_width)
        self._length = self.panels * vector.lanes
        start = self.b.at(self.depth * self.b_step, vector)
        self._next_row, self._fetched = Variable(start), Variable(function.index(0))

    def panel(self, panel: Value) -> Value:
        return self.b.at(panel * self.vector.lanes, self.vector)

    @contextmanager
    def terms(self, top: Value, first: Value, width: int, height: int) -> _Offsets:
        function, vector, fetched = self.function, self.vector, self._fetched
        tiles = (self.rows + (height - 1)) // height
        pace = (tiles + (width * vector.lanes - 1)) // tiles
        with function.loop(0, self.depth) as k:
            ahead = self._next_row.get().at(fetched.get(), vector)
            for panel in range(width):
                prefetch(ahead.at(panel * vector.lanes, vector))
            yield k * self.depth_step, k * self.b_step
            fetched.set(fetched.get() + pace)
            with function.when(fetched.get() >= self._length, rare=True):
                self._next_row.set(self._next_row.get().at(self.b_step, vector))
                fetched.set(0)


class Fetching(Factors):
    """While both factors are copies, the tiles fetch what will be copied next.

    ``lead`` is the address of a pointer to that, and of the bytes that it moves on by
    for each term of each tile.
    """

    @contextmanager
    def terms(self, top: Value, first: Value, width: int, height: int) -> _Offsets:
        cursor = self.lead.convert("inttoptr", PTR)
        ahead, pace = Variable(cursor.load(PTR)), cursor.at(1, I64).load(I64)
        with self.function.loop(0, self.depth) as k:
            prefetch(ahead.get())
            yield k * self.depth_step, k * self.vector.lanes
            ahead.set(ahead.get().at(pace))
        cursor.store(ahead.get())


def tile_height(target: Target, width: int) -> int:
    """The most rows whose sums fit in registers, beside one row of each factor."""
    fitting = (target.registers - width - (1 if target.fma else 2)) // width
    return max(rows for rows in (2, 3, 4, 6, 8) if rows <= fitting)


@cache
def microkernel(
    scalar: Type, target: Target, kind: type[Factors], tallest: int
) -> Routine:
    module = Module(target.fma)
    signature = [I64, I64, I64, PTR, I64, I64, I64, PTR, I64, PTR, I64, I64]
    function = module.function(ENTRY, signature)
    vector = scalar.times(8 * target.vector_bytes // scalar.bits)
    factors = kind(function, vector, 2 if target.registers == 16 else 3)
    done = Variable(function.constant(I64, 0))
    with function.loop_while(lambda: done.get() < factors.panels):
        first = done.get()
        left = factors.panels - first
        # Not to end on a single panel, which starves the adders.
        usual = left.eq(4).select(left.like(2), factors.usual_width)
        width = (left <= 3).select(left, usual)
        for option in (1, 2, 3):
            with function.when(width.eq(option)):
                _column(
                    factors, first, option, min(tile_height(target, option), tallest)
                )
        done.set(first + width)
    function.ret()
    return Routine.of(str(module))


def _column(factors: Factors, first: Value, width: int, height: int) -> None:
    """All the tiles under ``width`` panels, from the ``first`` on."""
    function, vector, rows = factors.function, factors.vector, factors.rows
    c, c_step, adds = function.arguments[-3:]

    def along(address: Value, elements: Value | int) -> Value:
        return address.at(elements, vector)

    panels = [factors.panel(first + j) for j in range(width)]
    with function.loop(0, rows, height) as top:
        clamped = ((top + i).intrinsic("smin", rows - 1) for i in range(height))
        lefts = [factors.row(row) for row in clamped]
        zero = function.constant(vector, 0)
        sums = [[Variable(zero) for _ in range(width)] for _ in range(height)]
        with factors.terms(top, first, width, height) as (in_row, in_panel):
            rights = [along(panel, in_panel).load(vector) for panel in panels]
            for left, row in zip(lefts, sums, strict=True):
                factor = along(left, in_row).load(vector.times(1))
                for right, total in zip(rights, row, strict=True):
                    total.set(right.intrinsic("fmuladd", factor, total.get()))
        corner = c.at(top * c_step + first * vector.lanes, vector)
        starts = accumulate([c_step] * (height - 1), along, initial=corner)
        places = [
            (along(first_sum, j * vector.lanes), total)
            for first_sum, row in zip(starts, sums, strict=True)
            for j, total in enumerate(row)
        ]
        with function.when(adds.ne(0)):
            for place, total in places:
                total.set(place.load(vector) + total.get())
        for place, total in places:
            place.store(total.get())
