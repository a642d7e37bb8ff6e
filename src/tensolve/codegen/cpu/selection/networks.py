"""Short rows, put in order with one row in each lane of a vector.

Each place of the rows has a *wire* in scratch memory: a vector of keys, and one of
positions if those are wanted.
"""

from collections.abc import Iterator

from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.selection.exchanges import Wires
from tensolve.codegen.cpu.selection.rows import (
    Rows,
    each_set_bit,
    each_tile,
    each_unit,
    unit_count,
)
from tensolve.codegen.elementwise.ieee import is_nan
from tensolve.codegen.ir import BOOL, I32, I64, Value, Variable
from tensolve.graph.nodes import DType
from tensolve.program.steps import Launch
from tensolve.symbolic import Expr

_MOST_LANES, _MOST_TRANSPOSED = 32, 16
_CYCLES_PER_ELEMENT = 24
"""Of a whole vector of rows."""


def sort_across_rows(rows: Rows) -> Launch:
    return _Network(rows).launch()


class _Network:
    def __init__(self, rows: Rows) -> None:
        self.rows, self.function, self.how = rows, rows.function, rows.how
        self.length, self.across = rows.size(rows.length), rows.batch[-1]
        most = _MOST_LANES if self.across.step == 1 else _MOST_TRANSPOSED
        self.lanes = min(rows.routine.target.vector_bytes // rows.dtype.itemsize, most)
        self.kind = rows.type.times(self.lanes)
        self.wires = Wires(rows, self.lanes)

    def launch(self) -> Launch:
        rows, function = self.rows, self.function
        with (
            function.when(self.length > 0),
            each_unit(rows.routine, rows.batch, self.lanes) as (at, result_at, left),
        ):
            start = rows.x.at(at, rows.type)
            result = rows.result.at(result_at, rows.result_type)
            has_tiles = rows.is_dense and self.across.step != 1
            for mask in self._cases(left, self.length if has_tiles else None):
                self._load(start, mask)
            if has_tiles:
                with function.when(self._fills_tile(left, self.length)):
                    self._load_tiles(start)
            self.wires.put_in_order()
            has_tiles = rows.rank_step == 1 and not self.how.spreads_nan
            has_tiles &= isinstance(rows.ranks, tuple) and not self.wires.inserts
            for mask in self._cases(left, rows.size(rows.count) if has_tiles else None):
                self._store(result, mask)
            if has_tiles:
                with function.when(self._fills_tile(left, rows.size(rows.count))):
                    self._store_tiles(result)
            if self.how.positions == "default":
                self._settle_ties(start, result, left)
        units = unit_count(rows.batch, self.lanes)
        return rows.routine.launch(units, units * rows.length * _CYCLES_PER_ELEMENT)

    def _fills_tile(self, left: Value, count: Value) -> Value:
        return (left >= self.lanes) & (count >= self.lanes)

    def _cases(self, left: Value, tiled: Value | None) -> Iterator[Value | None]:
        """The mask for a whole vector of rows that fills no tile, and for fewer."""
        is_whole = left >= self.lanes
        with self.function.when(
            is_whole if tiled is None else is_whole & (tiled < self.lanes)
        ):
            yield None
        with self.function.when(~is_whole):
            yield self._live(left)

    def _live(self, left: Value) -> Value:
        some = left.intrinsic("smin", self.lanes).resize(I32)
        return self.function.vector(I32, range(self.lanes)) < some

    def _elements(
        self, dtype: DType, start: Value, step: Expr, mask: Value | None
    ) -> transfer.Elements:
        steps = self.rows.size(step) if step.constant is None else step.constant
        return transfer.Elements(dtype, self.lanes, start, steps, mask)

    def _key(self, values: Value) -> Value:
        return self.rows.key(self.rows.signed(values), bool(self.how.positions))

    def _load(self, start: Value, mask: Value | None) -> None:
        rows = self.rows
        with rows.each_element() as (place, offset):
            first = start.at(offset, rows.type)
            elements = self._elements(rows.dtype, first, self.across.step, mask)
            values = transfer.load(elements, rows.routine.target)
            self.wires.keys(place).store(self._key(*values))

    def _load_tiles(self, start: Value) -> None:
        kind, step = self.kind, self.rows.size(self.across.step)

        def load(at: Value, lane: int) -> Value:
            return start.at(at + step * lane, kind).load(kind)

        for at, _, values in each_tile(self.length, self.lanes, load, True):
            self.wires.keys(at).store(self._key(values))

    def _found(self, rank: Value) -> Value:
        if self.how.positions:
            return self.wires.places(rank).load(self.wires.place)
        return self.rows.value(self.wires.keys(rank).load(self.wires.key))

    def _widened(self, found: Value) -> Value:
        return found.resize(I64) if self.how.positions else found

    def _store(self, result: Value, mask: Value | None) -> None:
        rows, step = self.rows, self.across.result_step
        with self.function.loop(0, rows.size(rows.count)) as number:
            values = self._widened(self._found(rows.rank(number)))
            if self.how.spreads_nan:
                last = self._found(self.length - 1)
                values = is_nan(last).select(last, values)
            first = result.at(number * rows.size(rows.rank_step), rows.result_type)
            elements = self._elements(rows.result_dtype, first, step, mask)
            transfer.store(elements, (values,), rows.routine.target)

    def _store_tiles(self, result: Value) -> None:
        rows, step = self.rows, self.rows.size(self.across.result_step)

        def load(at: Value, k: int) -> Value:
            return self._found(rows.rank(at + k))

        for at, lane, found in each_tile(rows.size(rows.count), self.lanes, load):
            result.at(at + step * lane, rows.result_type).store(self._widened(found))

    def _settle_ties(self, start: Value, result: Value, left: Value) -> None:
        """Only NumPy's routine knows in what order it leaves equal elements."""
        rows, function, wires = self.rows, self.function, self.wires
        count, (_, step, result_step) = rows.size(rows.count), self.across
        ties = Variable(function.constant(BOOL.times(self.lanes), False))
        stop = (rows.rank(count - 1) + 2).intrinsic("smin", self.length)
        with function.loop(rows.rank(0).intrinsic("smax", 1), stop) as rank:
            before, after = (wires.keys(rank - k).load(wires.key) for k in (1, 0))
            ties.set(ties.get() | before.eq(after))
        row, order = (rows.scratch(rows.length, x) for x in (rows.type, I64))
        with each_set_bit(ties.get() & self._live(left)) as lane:
            rows.copy(start.at(lane * rows.size(step), rows.type), row)
            rows.argsort(row, order, self.length)
            own = result.at(lane * rows.size(result_step), I64)
            with function.loop(0, count) as number:
                rows.put(own, number, order.at(rows.rank(number), I64).load(I64))
