"""Short rows, sorted by a network with one row in each lane of a vector.

The network is a list that the routine makes, so one routine serves every length.
Floats are sorted as integers of the same order, among which NaN is the largest.
"""

from collections.abc import Iterator
from math import nan

from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.selection.rows import (
    Rows,
    each_set_bit,
    each_unit,
    unit_count,
)
from tensolve.codegen.elementwise.ieee import is_nan
from tensolve.codegen.ir import BOOL, I32, I64, Value, Variable
from tensolve.graph.nodes import DType
from tensolve.program.steps import Launch
from tensolve.symbolic import Expr

_MOST_LANES = 32
_CYCLES_PER_ELEMENT = 24
"""Of a whole vector of rows."""


def sort_across_rows(rows: Rows) -> Launch:
    return _Network(rows).launch()


class _Network:
    def __init__(self, rows: Rows) -> None:
        self.rows, self.function, self.how = rows, rows.function, rows.how
        self.length = rows.size(rows.length)
        bytes_ = rows.routine.target.vector_bytes
        self.lanes = min(bytes_ // rows.dtype.itemsize, _MOST_LANES)
        kind = rows.type.times(self.lanes)
        self.key = kind.as_kind("int") if kind.kind == "float" else kind
        self.place = kind.as_kind("uint")
        # A place follows each key, if positions are wanted.
        self.wire_bytes = kind.lanes * kind.bits // 8 * (1 + bool(self.how.positions))
        self.wires = rows.routine.reserve(rows.length * self.wire_bytes)

    def launch(self) -> Launch:
        rows, function = self.rows, self.function
        pairs, count = self._list_comparators()
        with each_unit(rows.routine, rows.batch, self.lanes) as (at, result_at, left):
            start = rows.x.at(at, rows.type)
            result = rows.result.at(result_at, rows.result_type)
            for mask in self._whole_or_masked(left):
                self._load(start, mask)
            with function.loop(0, count, 2) as number:
                offsets = (pairs.at(number + k, I32).load(I32) for k in (0, 1))
                self._exchange(*(self.wires.at(x.resize(I64)) for x in offsets))
            for mask in self._whole_or_masked(left):
                self._store(result, mask)
            if self.how.positions == "default":
                self._settle_ties(start, result, left)
        units = unit_count(rows.batch, self.lanes)
        return rows.routine.launch(units, units * rows.length * _CYCLES_PER_ELEMENT)

    def _list_comparators(self) -> tuple[Value, Value]:
        """As ``kernel.networks`` does: pairs of offsets, and how many offsets."""
        function, length = self.function, self.length
        pairs = self.rows.scratch(self.rows.length * (self.rows.length + 1) + 2, I32)
        count, top = Variable(function.index(0)), Variable(function.index(1))
        with function.loop_while(lambda: 2 * top.get() < length):
            top.set(2 * top.get())
        bit = Variable(top.get())
        with function.loop_while(lambda: bit.get() > 0):
            span, distance = Variable(top.get()), Variable(bit.get())
            wanted = Variable(function.index(0))
            with function.loop_while(lambda: distance.get() > 0):
                with function.loop(0, length - distance.get()) as first:
                    for k, wire in enumerate((first, first + distance.get())):
                        offset = (wire * self.wire_bytes).resize(I32)
                        pairs.at(count.get() + k, I32).store(offset)
                    is_kept = (first & bit.get()).eq(wanted.get())
                    count.set(count.get() + 2 * is_kept.resize(I64))
                distance.set(span.get() - bit.get())
                span.set(span.get() >> 1)
                wanted.set(bit.get())
            bit.set(bit.get() >> 1)
        return pairs, count.get()

    def _whole_or_masked(self, left: Value) -> Iterator[Value | None]:
        with self.function.when(left >= self.lanes):
            yield None
        with self.function.when(left < self.lanes):
            yield self._live(left)

    def _live(self, left: Value) -> Value:
        some = left.intrinsic("smin", self.lanes).resize(I32)
        return self.function.vector(I32, range(self.lanes)) < some

    def _across(
        self, dtype: DType, start: Value, step: Expr, mask: Value | None
    ) -> transfer.Elements:
        steps = self.rows.size(step) if step.constant is None else step.constant
        return transfer.Elements(dtype, self.lanes, start, steps, mask)

    def _wire(self, number: Value) -> Value:
        return self.wires.at(number * self.wire_bytes)

    def _place_on(self, wire: Value) -> Value:
        return wire.at(self.wire_bytes // 2)

    def _load(self, start: Value, mask: Value | None) -> None:
        rows = self.rows
        with rows.each_element() as (place, offset):
            first = start.at(offset, rows.type)
            elements = self._across(rows.dtype, first, rows.batch[-1].step, mask)
            values = rows.signed(*transfer.load(elements, rows.routine.target))
            if rows.type.kind == "float":
                if self.how.positions:
                    values = values.eq(0).select(0, values)  # Zeros tie.
                values = _reflect(is_nan(values).select(nan, values).bitcast(self.key))
            self._wire(place).store(values)
            if self.how.positions:
                places = place.resize(self.place).splat(self.lanes)
                self._place_on(self._wire(place)).store(places)

    def _exchange(self, low: Value, high: Value) -> None:
        a, b = low.load(self.key), high.load(self.key)
        if self.how.positions:
            homes = self._place_on(low), self._place_on(high)
            i, j = (home.load(self.place) for home in homes)
            swaps = a > b
            if self.how.positions == "stable":
                swaps |= a.eq(b) & (i > j)
            homes[0].store(swaps.select(j, i))
            homes[1].store(swaps.select(i, j))
        sign = "s" if self.key.kind == "int" else "u"
        low.store(a.intrinsic(f"{sign}min", b))
        high.store(a.intrinsic(f"{sign}max", b))

    def _value_on(self, wire: Value) -> Value:
        keys, kind = wire.load(self.key), self.rows.type.times(self.lanes)
        return _reflect(keys).bitcast(kind) if kind.kind == "float" else keys

    def _store(self, result: Value, mask: Value | None) -> None:
        rows, dtype = self.rows, self.rows.result_dtype
        with self.function.loop(0, rows.size(rows.count)) as number:
            wire = self._wire(rows.rank(number))
            if self.how.positions:
                values = self._place_on(wire).load(self.place).resize(I64)
            else:
                values = self._value_on(wire)
            if self.how.spreads_nan:
                last = self._value_on(self._wire(self.length - 1))
                values = is_nan(last).select(last, values)
            first = result.at(number * rows.size(rows.rank_step), rows.result_type)
            elements = self._across(dtype, first, rows.batch[-1].result_step, mask)
            transfer.store(elements, (values,), rows.routine.target)

    def _settle_ties(self, start: Value, result: Value, left: Value) -> None:
        """Only NumPy's routine knows in what order it leaves equal elements."""
        rows, function = self.rows, self.function
        count, (_, step, result_step) = rows.size(rows.count), rows.batch[-1]
        ties = Variable(function.constant(BOOL.times(self.lanes), False))
        stop = (rows.rank(count - 1) + 2).intrinsic("smin", self.length)
        with function.loop(rows.rank(0).intrinsic("smax", 1), stop) as rank:
            before, after = (self._wire(rank - k).load(self.key) for k in (1, 0))
            ties.set(ties.get() | before.eq(after))
        row, order = (rows.scratch(rows.length, x) for x in (rows.type, I64))
        with each_set_bit(ties.get() & self._live(left)) as lane:
            rows.copy(start.at(lane * rows.size(step), rows.type), row)
            rows.argsort(row, order, self.length)
            own = result.at(lane * rows.size(result_step), I64)
            with function.loop(0, count) as number:
                rows.put(own, number, order.at(rows.rank(number), I64).load(I64))


def _reflect(bits: Value) -> Value:
    """Between a float's bits and an integer of the same order, either way."""
    return bits ^ ((bits >> bits.type.bits - 1) & (1 << bits.type.bits - 1) - 1)
