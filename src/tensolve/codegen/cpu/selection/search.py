"""A search of a sorted table, for vectors of keys.

A first launch cuts the table's range into equal buckets, and notes where each begins.
A key's bucket is then a matter of arithmetic, and a few halvings finish the search.
"""

import numpy as np

from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.routine import Context, RoutineBuilder
from tensolve.codegen.cpu.selection.rows import (
    Axis,
    by_step,
    each_unit,
    is_less,
    unit_count,
    window_of,
)
from tensolve.codegen.elementwise.ieee import is_finite, is_nan
from tensolve.codegen.geometry import least, quotient
from tensolve.codegen.ir import BOOL, F64, I32, I64, Type, Value, Variable
from tensolve.graph.nodes import Fresh, Node
from tensolve.program.steps import Launch, Pointer, Window
from tensolve.symbolic import ONE, ZERO, Expr, product

_BUCKETS_PER_ELEMENT, _KEYS_PER_BUCKET = 8, 2
_MOST_BUCKETS = 1 << 22
_GUIDE_LANES = 8
_CYCLES_PER_KEY = 8
_INT32 = np.dtype(np.int32)


def search_launches(
    table: Node, keys: Node, side: str, result: Window, context: Context
) -> list[Launch]:
    (length,), count = table.shape, product(keys.shape)
    wanted = least(_BUCKETS_PER_ELEMENT * length, quotient(count, _KEYS_PER_BUCKET))
    buckets = least(wanted, _MOST_BUCKETS) + 1
    guide = Pointer(
        context.buffer(Fresh((buckets + _GUIDE_LANES,), _INT32, table)), ZERO
    )
    form = context, window_of(table, context), guide, buckets
    launch = _Table(*form).search(window_of(keys, context), side, result)
    return [_Table(*form).make_guide(side == "any"), launch]


class _Table:
    """The guide has each bucket's first place, and then the first step of a search."""

    def __init__(
        self, context: Context, table: Window, guide: Pointer, buckets: Expr
    ) -> None:
        self.routine, self.table, self.buckets = RoutineBuilder(context), table, buckets
        self.function, self.size = self.routine.function, self.routine.frame.parameter
        self.dtype, self.guide = table.start.buffer.dtype, self.size(guide)
        self.kind, self.length = Type.of(self.dtype), self.size(table.shape[0])
        # The outermost elements are often infinite.
        inner = self.function.index(1).intrinsic("smin", self.length - 1)
        ends = (self._at(x) for x in (inner, self.length - 1 - inner))
        self.low, high = map(_as_real, ends)
        self.top = self.size(buckets - 1).convert("sitofp", F64)
        width = high - self.low
        is_usable = is_finite(width) & is_less(width.like(1e-290), width)
        self.scale = is_usable.select(self.top / is_usable.select(width, 1), 0)
        self.low = is_usable.select(self.low, 0)

    def _at(self, places: Value) -> Value:
        steps = places.resize(I64) * self.size(self.table.strides[0])
        return _gather(self.size(self.table.start).at(steps, self.kind), self.kind)

    def _bucket(self, values: Value) -> Value:
        """It never falls as a value rises, and NaN is in the last."""
        real = _as_real(values)
        at = (real - self.low) * self.scale
        at = is_less(real.like(self.low), real).select(at, 0)
        is_inside = is_less(at, at.like(self.top)) & ~is_nan(real)
        return is_inside.select(at, self.top).convert("fptosi", I32).resize(I64)

    def make_guide(self, skips_repeats: bool) -> Launch:
        function, buckets = self.function, self.size(self.buckets)
        zero = function.constant(I32, 0)
        with function.loop(0, buckets, _GUIDE_LANES) as at:
            self.guide.at(at, I32).store(zero.splat(_GUIDE_LANES))
        # First each bucket has the end of its own elements, if there are any.
        with function.loop(0, self.length, _GUIDE_LANES) as at:
            places = function.vector(I64, range(_GUIDE_LANES)) + at
            places = places.intrinsic("smin", self.length - 1)
            homes = self.guide.at(self._bucket(self._at(places)), I32)
            for lane in range(_GUIDE_LANES):
                end = (at + (lane + 1)).intrinsic("smin", self.length)
                homes.extract(lane).store(end.resize(I32))
        start, fullest = Variable(zero), Variable(zero)
        with function.loop(0, buckets) as at:
            end = self.guide.at(at, I32).load(I32).intrinsic("smax", start.get())
            self.guide.at(at, I32).store(start.get())
            count = end - start.get()
            if skips_repeats:  # Among equal elements, the first will do.
                last = (end - 1).intrinsic("smax", 0)
                first = start.get().intrinsic("smin", last)
                count = self._at(first).eq(self._at(last)).select(0, count)
            fullest.set(fullest.get() | count)
            start.set(end)
        step = Variable(zero + 1)
        with function.loop_while(lambda: step.get() <= fullest.get() >> 1):
            step.set(2 * step.get())
        self.guide.at(buckets, I32).store(step.get())
        return self.routine.launch(ONE, 2 * self.buckets + 4 * self.table.shape[0])

    def search(self, keys: Window, side: str, result: Window) -> Launch:
        function, target = self.function, self.routine.target
        lanes = target.vector_bytes  # Several registers, so that their loads overlap.
        axes = by_step(map(Axis, keys.shape, keys.strides, result.strides))
        steps = [x.constant or self.size(x) for x in axes[-1][1:]]
        dtype = result.start.buffer.dtype
        with each_unit(self.routine, axes, lanes) as (at, result_at, left):
            some = left.intrinsic("smin", lanes).resize(I32)
            live = function.vector(I32, range(lanes)) < some
            first = self.size(keys.start).at(at, self.kind)
            values = Variable(function.constant(self.kind.times(lanes), 0))
            for flag, mask in (left >= lanes, None), (left < lanes, live):
                with function.when(flag):
                    where = transfer.Elements(self.dtype, lanes, first, steps[0], mask)
                    values.set(*transfer.load(where, target))
            places = self._places(values.get(), side).resize(Type.of(dtype))
            first = self.size(result.start).at(result_at, Type.of(dtype))
            for flag, mask in (left >= lanes, None), (left < lanes, live):
                with function.when(flag):
                    where = transfer.Elements(dtype, lanes, first, steps[1], mask)
                    transfer.store(where, (places,), target)
        units = unit_count(axes, lanes)
        return self.routine.launch(units, units * (lanes * _CYCLES_PER_KEY))

    def _places(self, keys: Value, side: str) -> Value:
        length = self.length.resize(I32)
        place = Variable(_gather(self.guide.at(self._bucket(keys), I32), I32))
        step = Variable(self.guide.at(self.size(self.buckets), I32).load(I32))
        with self.function.loop_while(lambda: step.get() > 0):
            further = (place.get() + step.get()).intrinsic("umin", length)
            seen = self._at(further - 1)
            passes = ~is_less(keys, seen) if side == "right" else is_less(seen, keys)
            place.set(passes.select(further, place.get()))
            step.set(step.get() >> 1)
        is_last = is_nan(keys) if self.kind.kind == "float" else keys.ne(keys)
        return is_last.select(length, place.get())


def _gather(addresses: Value, kind: Type) -> Value:
    function, lanes = addresses.function, addresses.type.lanes
    if lanes == 1:
        return addresses.load(kind)
    wide, everywhere = kind.times(lanes), function.constant(BOOL.times(lanes), True)
    callee = f"llvm.masked.gather.{wide.suffix}.{addresses.type.suffix}"
    align = function.constant(I32, 1)
    return function.call(
        callee, wide, addresses, align, everywhere, function.poison(wide)
    )


def _as_real(values: Value) -> Value:
    if values.type.kind == "float":
        return values if values.type.bits == 64 else values.convert("fpext", F64)
    return values.convert("sitofp" if values.type.kind == "int" else "uitofp", F64)
