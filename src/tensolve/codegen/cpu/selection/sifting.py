"""Long rows, one at a time: sift out a few candidates, and have NumPy sort those.

The candidates are all the elements between two bounds. If they turn out to miss a
wanted rank, the whole row is sorted instead.
"""

from math import inf, nan

import numpy as np

from tensolve.codegen.cpu.selection.columns import Columns
from tensolve.codegen.cpu.selection.packing import (
    LONGEST,
    SHORTEST,
    WORDS,
    argsort_by_words,
)
from tensolve.codegen.cpu.selection.rows import (
    Rows,
    each_set_bit,
    each_unit,
    is_less,
    set_bits,
    unit_count,
)
from tensolve.codegen.ir import BOOL, F64, I64, Value, Variable
from tensolve.graph.sorters import can_sort
from tensolve.program.steps import Launch, Window
from tensolve.symbolic import ZERO

_CACHED, _MOST_THINNED = 1 << 16, 16
"""Of a longer row, the groups take only every so many vectors."""

_GROUPS_PER_RANK = 2
_DEVIATIONS = 3

_CYCLES_PER_ELEMENT = {"whole": 8, "parts": 8, "sample": 2, "lowest": 1, "highest": 1}
_CYCLES_PER_ROW = 200


def sift_rows(rows: Rows) -> Launch:
    return _Sifter(rows).launch()


class _Sifter:
    """The ``found`` candidates have the ranks from ``below`` on.

    For values they lie sorted in ``values``. For positions, ``order`` has those.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.function, self.how = rows, rows.function, rows.how
        self.kind, self.length = rows.type, rows.size(rows.length)
        self.lanes = 8 * rows.routine.target.vector_bytes // self.kind.bits
        self.below, self.found = (Variable(self.function.index(0)) for _ in range(2))
        self.sifts, has_positions = not self.how.sorts_all, bool(self.how.positions)
        self.columns = Columns(rows, self.sifts)
        is_plain = not (self.sifts or self.how.spreads_nan)
        is_whole = rows.ranks == (ZERO, rows.length) and self.columns.rank_step == 1
        self.is_direct = is_plain and is_whole
        """Whether the row can be sorted in the result."""
        is_ready = rows.is_dense and not self.how.is_negated
        self.reads_in_place = is_plain and has_positions and is_ready
        is_spared = self.reads_in_place or (self.is_direct and not has_positions)
        self.values = rows.scratch(0 if is_spared else rows.length, self.kind)
        room = rows.length * has_positions
        self.order = rows.scratch(0 if self.is_direct else room, I64)
        self.places = rows.scratch(room * self.sifts, I64)

    def launch(self) -> Launch:
        rows, width = self.rows, self.columns.width
        with (
            self.function.when(self.length > 0),
            each_unit(rows.routine, rows.batch, width) as (at, result_at, left),
        ):
            start = rows.x.at(at, self.kind)
            result = rows.result.at(result_at, rows.result_type)
            for row, own in self.columns.each(start, result, left):
                self._one_row(row, own)
        units = unit_count(rows.batch, width)
        each = rows.length * _CYCLES_PER_ELEMENT[self.how.method] + _CYCLES_PER_ROW
        return rows.routine.launch(units, units * each * width)

    def _one_row(self, row: Value, result: Value) -> None:
        self.row = row
        if not self.is_direct:
            self._pick(result)
            return
        if self.how.positions:
            self.order = result
        else:
            self.values = result
        self._sort_all()

    def _pick(self, result: Value) -> None:
        rows, function, kind = self.rows, self.function, self.rows.result_type
        count, is_list = rows.size(rows.count), isinstance(rows.ranks, Window)
        self.found.set(0)
        if not self.sifts:
            self._sort_all()
        elif not is_list:
            self._find(rows.rank(0), rows.rank(count - 1))
        with function.loop(0, count) as number:
            rank = rows.rank(number)
            if self.sifts and is_list:
                with function.when(~self._covers(rank, rank)):
                    self._find(rank, rank)
            ordered = self.order if self.how.positions else self.values
            value = ordered.at(rank - self.below.get(), kind).load(kind)
            if self.how.spreads_nan:
                value = self._ends_in_nan().select(nan, value)
            result.at(number * rows.size(self.columns.rank_step), kind).store(value)

    def _covers(self, first: Value, last: Value) -> Value:
        below = self.below.get()
        return (first >= below) & (last < below + self.found.get())

    def _ends_in_nan(self) -> Value:
        at = self.found.get() - 1
        if self.how.positions:
            at = self.order.at(at, I64).load(I64)
        return self.rows.has_nan(self.values.at(at, self.kind).load(self.kind))

    def _sort_all(self) -> None:
        if self.reads_in_place:
            self.values = self.row
        else:
            self.rows.copy(self.row, self.values, is_dense=self.columns.copies_rows)
        self.below.set(0)
        self.found.set(self.length)
        if not self.how.positions:
            self._sort_found()
            return
        with self.function.when(~self._order_if_monotonic()):
            self._order_all()

    def _order_if_monotonic(self) -> Value:
        """Whether the values only rise or only fall, and so needed no sort."""
        function, last = self.function, self.length - 1

        def value(at: Value) -> Value:
            return self.values.at(at, self.kind).load(self.kind)

        falls, rank = is_less(value(last), value(last.like(0))), Variable(last.like(0))
        first, step = falls.select(last, 0), falls.select(last.like(-1), 1)

        def goes_on() -> Value:
            at = first + rank.get() * step
            self.order.at(rank.get(), I64).store(at)
            here, after = value(at), value(rank.get().eq(last).select(at, at + step))
            rises = is_less(here, after)
            if self.how.positions == "stable":
                rises |= here.eq(after) & ~falls
            return rises & (rank.get() < last)

        with function.loop_while(goes_on):
            rank.set(rank.get() + 1)
        return rank.get().eq(last)

    def _order_all(self) -> None:
        is_due = Variable(self.function.constant(BOOL, True))
        is_stable = self.how.positions == "stable"
        # Ties are NumPy's to order, and only doubles are likely to have none.
        if (is_stable or self.kind == F64) and can_sort(WORDS):
            is_apt = Variable((self.length >= SHORTEST) & (self.length <= LONGEST))
            if not is_stable:
                with self.function.when(is_apt.get()):
                    is_apt.set(~self._sample_has_ties())
            with self.function.when(is_apt.get()):
                tied = argsort_by_words(self.rows, self.values, self.order, self.length)
                is_due.set(False if is_stable else tied)
        with self.function.when(is_due.get()):
            self._sort_found()
            if is_stable:
                self._order_ties()

    def _sample_has_ties(self) -> Value:
        """It is long enough to meet a tie if more than a few elements have one."""
        function, kind = self.function, self.kind
        gap = (_real(self.length).intrinsic("sqrt") / 6).convert("fptosi", I64) + 8
        count, ties = self.length // gap, Variable(function.constant(BOOL, False))
        self.rows.sample(self.values, self.order, count, gap)
        with function.loop(1, count) as at:
            a, b = (self.order.at(at - k, kind).load(kind) for k in (1, 0))
            ties.set(ties.get() | a.eq(b) | self.rows.has_nan(a))
        return ties.get()

    def _sort_found(self) -> None:
        if self.how.positions:
            self.rows.argsort(self.values, self.order, self.found.get())
        else:
            self.rows.sort(self.values, self.found.get())

    def _ties(self, at: Value) -> Value:
        """Whether the candidate of this rank equals the one before it."""
        places = (self.order.at(at - k, I64).load(I64) for k in (1, 0))
        a, b = (self.values.at(x, self.kind).load(self.kind) for x in places)
        return a.eq(b) | self.rows.has_nan(a)

    def _order_ties(self) -> None:
        """Sort each run of equal candidates by position."""
        function, found = self.function, self.found.get()
        begun = Variable(function.index(0))
        with function.loop(1, found + 1) as at:
            goes_on = Variable(function.constant(BOOL, False))
            with function.when(at < found):
                goes_on.set(self._ties(at))
            with function.when(~goes_on.get()):
                with function.when(at - begun.get() > 1):
                    run = self.order.at(begun.get(), I64)
                    self.rows.sort(run, at - begun.get(), np.dtype(np.int64))
                begun.set(at)

    def _find(self, first: Value, last: Value) -> None:
        function = self.function
        if self.how.method == "sample":
            self._sift(*self._bounds_by_sample(first, last))
        elif self.how.method == "lowest":
            self._sift(None, self._bound_by_groups(last + 1))
        else:
            self._sift(self._bound_by_groups(self.length - first), None)
        is_done = Variable(self._covers(first, last))
        with function.when(is_done.get()):
            self._sort_found()
            if not (self.how.spreads_nan or self.how.method == "highest"):
                self._drop_nans()
                is_done.set(self._covers(first, last))
        if self.how.positions:
            with function.when(is_done.get()):
                if self.how.positions == "default":
                    is_done.set(~self._has_ties(first, last))
                else:
                    self._order_ties()
                with function.loop(0, self.found.get()) as at:
                    among = self.order.at(at, I64)
                    among.store(self.places.at(among.load(I64), I64).load(I64))
        with function.when(~is_done.get()):
            self._sort_all()

    def _drop_nans(self) -> None:
        """They rank after the elements that were not kept."""
        goes_on = Variable(self._ends_in_nan())
        with self.function.loop_while(goes_on.get):
            self.found.set(self.found.get() - 1)
            goes_on.set(self.found.get() > 0)
            with self.function.when(goes_on.get()):
                goes_on.set(self._ends_in_nan())

    def _has_ties(self, first: Value, last: Value) -> Value:
        """Only NumPy's sort of the whole row knows in what order it leaves those."""
        ties, below = Variable(self.function.constant(BOOL, False)), self.below.get()
        stop = (last - below + 2).intrinsic("smin", self.found.get())
        with self.function.loop((first - below).intrinsic("smax", 1), stop) as at:
            ties.set(ties.get() | self._ties(at))
        return ties.get()

    def _limit(self, is_top: bool) -> Value:
        limits = (-inf, inf)
        if self.kind.kind != "float":
            limits = np.iinfo(self.rows.dtype).min, np.iinfo(self.rows.dtype).max
        return self.function.constant(self.kind, limits[is_top])

    def _bound_by_groups(self, depth: Value) -> Value:
        """At least ``depth`` elements reach that many groups' most extreme ones."""
        function, lanes = self.function, self.lanes
        is_lowest = self.how.method == "lowest"
        segments = (depth * _GROUPS_PER_RANK + (lanes - 1)) // lanes
        each = self.length // (segments * lanes) * lanes
        bound = Variable(self._limit(is_lowest))
        step = (self.length // _CACHED + 1).intrinsic("smin", _MOST_THINNED) * lanes
        with function.when(each > 0):
            with function.loop(0, segments) as segment:
                best = Variable(self._limit(is_lowest).splat(lanes))
                with function.loop(segment * each, (segment + 1) * each, step) as at:
                    new, old = self.rows.load(self.row, at, lanes), best.get()
                    best.set((new < old if is_lowest else new > old).select(new, old))
                self.values.at(segment * lanes, self.kind).store(best.get())
            self.rows.sort(self.values, segments * lanes)
            at = depth - 1 if is_lowest else segments * lanes - depth
            bound.set(self.values.at(at, self.kind).load(self.kind))
        return bound.get()

    def _bounds_by_sample(self, first: Value, last: Value) -> tuple[Value, Value]:
        """As Floyd and Rivest do, from about ``length ** (2 / 3)`` elements."""
        function, length = self.function, self.length
        gap = Variable(function.index(1))
        with function.loop_while(lambda: gap.get() * gap.get() * gap.get() < length):
            gap.set(gap.get() + 1)
        count = length // gap.get()
        self.rows.sample(self.row, self.values, count, gap.get())
        bounds = []
        for rank, sign in (first, -1), (last, 1):
            middle = rank // gap.get()
            variance = _real(middle) * _real(length - rank) / _real(length)
            spread = (variance.intrinsic("sqrt") * _DEVIATIONS).convert("fptosi", I64)
            at = middle + (spread + _DEVIATIONS) * sign
            inside = at.intrinsic("smax", 0).intrinsic("smin", count - 1)
            value = self.values.at(inside, self.kind).load(self.kind)
            bounds.append(inside.eq(at).select(value, self._limit(sign > 0)))
        return bounds[0], bounds[1]

    def _sift(self, low: Value | None, high: Value | None) -> None:
        """Keep what is not outside the bounds, which takes in every NaN."""
        self.below.set(0)
        self.found.set(0)
        for at, values in self.rows.each_word(self.row):
            is_outside = self.function.constant(BOOL.times(values.type.lanes), False)
            if low is not None:
                is_outside = is_less(values, values.like(low))
            if high is not None:
                self.below.set(self.below.get() + set_bits(is_outside))
                is_outside |= is_less(values.like(high), values)
            with each_set_bit(~is_outside) as lane:
                self._keep(at + lane)
        if high is None:
            self.below.set(self.length - self.found.get())

    def _keep(self, at: Value) -> None:
        found = self.found.get()
        self.values.at(found, self.kind).store(self.rows.load(self.row, at))
        if self.how.positions:
            self.places.at(found, I64).store(at)
        self.found.set(found + 1)


def _real(count: Value) -> Value:
    return count.convert("sitofp", F64)
