"""Rows that are not dense, copied into scratch memory for a routine that needs that.

Neighbouring columns share cache lines, so a block of them is copied together. So are
their results, on the way back.
"""

from collections.abc import Iterator

from tensolve.codegen.cpu.selection.rows import Rows, each_tile
from tensolve.codegen.ir import Value
from tensolve.symbolic import ONE

_GAP = 16
"""Elements that keep the copies out of each other's cache sets."""


class Columns:
    """``is_needed`` says whether even a lone row must be copied."""

    def __init__(self, rows: Rows, is_needed: bool) -> None:
        self.rows, self.function, self.across = rows, rows.function, rows.batch[-1]
        are_adjacent = not (rows.is_dense or rows.row[1:]) and self.across.step == 1
        self.width = max(rows.how.unrolled * are_adjacent, 1)
        self.copies_rows = not rows.is_dense and (is_needed or self.width > 1)
        self.copies_results = self.width > 1 and self.across.result_step == 1
        self.rank_step = ONE if self.copies_results else rows.rank_step
        self._pitch, self._result_pitch = rows.length + _GAP, rows.count + _GAP
        room = self._pitch * self.width * self.copies_rows
        self._copies = rows.scratch(room, rows.type)
        room = self._result_pitch * self.width * self.copies_results
        self._results = rows.scratch(room, rows.result_type)

    def each(
        self, start: Value, result: Value, left: Value
    ) -> Iterator[tuple[Value, Value]]:
        """Emit a loop over one block, with where each row and its results lie."""
        if not self.copies_rows:
            yield start, result
            return
        rows, function, size = self.rows, self.function, self.rows.size
        count = left.intrinsic("smin", self.width)
        has_tiles = function.constant(count.eq(0).type, False)
        if self.width > 1:
            has_tiles = count.eq(self.width) & (size(rows.length) >= self.width)
            with function.when(has_tiles):
                self._copy_tiles(start)
        with function.loop(0, count) as column:
            with function.when(~has_tiles):
                row = start.at(column * size(self.across.step), rows.type)
                rows.copy(row, self._copy(column), may_negate=False)
            own = result.at(column * size(self.across.result_step), rows.result_type)
            yield (
                self._copy(column),
                self._found(column) if self.copies_results else own,
            )
        if self.copies_results:
            self._copy_back(result, count)

    def _copy(self, column: Value | int) -> Value:
        return self._copies.at(self.rows.size(self._pitch) * column, self.rows.type)

    def _found(self, column: Value | int) -> Value:
        offset = self.rows.size(self._result_pitch) * column
        return self._results.at(offset, self.rows.result_type)

    def _copy_tiles(self, start: Value) -> None:
        rows, kind = self.rows, self.rows.type.times(self.width)

        def load(at: Value, k: int) -> Value:
            return start.at((at + k) * rows.size(rows.row[0].step), kind).load(kind)

        for at, column, vector in each_tile(rows.size(rows.length), self.width, load):
            self._copy(column).at(at, kind).store(vector)

    def _copy_back(self, result: Value, columns: Value) -> None:
        rows, function, kind = self.rows, self.function, self.rows.result_type
        count = rows.size(rows.count)

        def load(at: Value, column: Value | int, lanes: int = self.width) -> Value:
            return self._found(column).at(at, kind).load(kind.times(lanes))

        has_tiles = columns.eq(self.width) & (count >= self.width)
        with function.when(has_tiles):
            for number, _, vector in each_tile(count, self.width, load, follows=True):
                rows.put(result, number, vector)
        with (
            function.when(~has_tiles),
            function.loop(0, count) as number,
            function.loop(0, columns) as column,
        ):
            rows.put(result.at(column, kind), number, load(number, column, 1))
