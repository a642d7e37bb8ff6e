"""A routine that finds ranks in rows: where its rows, ranks and results lie."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import nan
from typing import NamedTuple

from tensolve.codegen.cpu.routine import Context, RoutineBuilder
from tensolve.codegen.cpu.transposing import transposed
from tensolve.codegen.elementwise.flags import compare_quietly
from tensolve.codegen.elementwise.ieee import from_bits, is_nan, signed
from tensolve.codegen.geometry import blocks
from tensolve.codegen.ir import BOOL, I32, I64, PTR, U64, Type, Value, Variable
from tensolve.graph.nodes import DType, Node
from tensolve.graph.selection import Ranking
from tensolve.graph.sorters import Sorter, symbol
from tensolve.index import typical
from tensolve.plan.memory import under_windows, window_on
from tensolve.program.steps import Pointer, Window
from tensolve.symbolic import ONE, ZERO, Expr, ExprLike, product

WORD = 64
"""Elements whose flags are tested at once."""

_GOLDEN = 0x9E3779B97F4A7C15


class Axis(NamedTuple):
    """With its steps through the operand and through the result."""

    extent: Expr
    step: Expr
    result_step: Expr


def window_of(node: Node, context: Context) -> Window:
    stored = under_windows(node)
    buffer = context.buffer(stored)
    start, strides = window_on(stored, buffer.strides, node)
    return Window(Pointer(buffer, start), node.shape, strides)


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """At least one, and none that only continues the next."""
    found: list[Axis] = []
    for axis in (x for x in axes if x.extent != 1):
        steps = axis.step * axis.extent, axis.result_step * axis.extent
        if found and found[-1][1:] == steps:
            axis = axis._replace(extent=found.pop().extent * axis.extent)
        found.append(axis)
    return found or [Axis(ONE, ONE, ZERO)]


def by_step(axes: Iterable[Axis]) -> list[Axis]:
    return merged(sorted(axes, key=lambda axis: -abs(typical(axis.step))))


def unit_count(axes: Sequence[Axis], width: int) -> Expr:
    """A unit of work takes ``width`` places along the last axis."""
    return product(x.extent for x in axes[:-1]) * blocks(axes[-1].extent, width)


@contextmanager
def each_unit(
    routine: RoutineBuilder, axes: Sequence[Axis], width: int
) -> Iterator[tuple[Value, Value, Value]]:
    """Its offsets in the operand and in the result, and the places from it on."""
    size, function, last = routine.frame.parameter, routine.function, axes[-1]
    with function.loop(routine.begin, routine.end) as rest:
        offset = result_offset = left = function.index(0)
        for axis in reversed(axes):
            at = rest
            if axis is not axes[0]:
                count = size(blocks(axis.extent, width if axis is last else 1))
                at, rest = rest % count, rest // count
            if axis is last:
                at *= width
                left = size(axis.extent) - at
            offset += at * size(axis.step)
            result_offset += at * size(axis.result_step)
        yield offset, result_offset, left


def each_tile(
    count: Value, width: int, load: Callable[[Value, int], Value], follows: bool = False
) -> Iterator[tuple[Value, int, Value]]:
    """Emit a loop that transposes ``count`` places, at least ``width``, by squares.

    ``load`` gives a tile's vectors by number, from its first place. Each transposed one
    comes with that place, or with its own if it ``follows`` the places, and its number.
    """
    with count.function.loop(0, count, width) as start:
        first = start.intrinsic("smin", count - width)
        for k, vector in enumerate(transposed([load(first, k) for k in range(width)])):
            yield first + k if follows else first, k, vector


def is_less(a: Value, b: Value) -> Value:
    return compare_quietly("olt", a, b) if a.type.kind == "float" else a < b


class Rows:
    def __init__(
        self,
        context: Context,
        x: Window,
        ranks: Node | tuple[Expr, Expr],
        result: Window,
        how: Ranking,
    ) -> None:
        self.routine, self.how = RoutineBuilder(context), how
        self.function, self.size = self.routine.function, self.routine.frame.parameter
        self.dtype: DType = x.start.buffer.dtype
        self.type = Type.of(self.dtype)
        self.key_type = (
            self.type.as_kind("int") if self.dtype.kind == "f" else self.type
        )
        self.result_dtype: DType = result.start.buffer.dtype
        self.result_type = Type.of(self.result_dtype)
        self.x, self.result = self.size(x.start), self.size(result.start)
        steps = list(result.strides)
        self.rank_step, self.count = steps.pop(how.place), result.shape[how.place]
        axes = list(enumerate(zip(x.shape, x.strides, strict=True)))
        others = (axis for a, axis in axes if a not in how.axes)
        self.batch = by_step(Axis(*x, by) for x, by in zip(others, steps, strict=True))
        own = [Axis(*axis, ZERO) for a, axis in axes if a in how.axes]
        # Only positions depend on the order in which a row is read.
        self.row = merged(own) if how.positions else by_step(own)
        self.length = product(axis.extent for axis in self.row)
        self.is_dense = not self.row[1:] and self.row[0].step == 1
        self.ranks = ranks if isinstance(ranks, tuple) else window_of(ranks, context)

    def scratch(self, count: ExprLike, kind: Type) -> Value:
        return self.routine.reserve(ONE * count * (kind.lanes * kind.bits // 8))

    def rank(self, number: Value | int) -> Value:
        """Within the row, if that has an element."""
        if isinstance(self.ranks, Window):
            at = self.size(self.ranks.strides[0]) * number
            rank = self.size(self.ranks.start).at(at, I64).load(I64)
        else:
            rank = self.size(self.ranks[0]) + number
        return rank.intrinsic("smin", self.size(self.length - 1)).intrinsic("smax", 0)

    @contextmanager
    def each_element(self) -> Iterator[tuple[Value, Value]]:
        """Its place in the row, and its offset in the operand."""
        place = offset = self.function.index(0)
        with ExitStack() as loops:
            for extent, step, _ in self.row:
                at = loops.enter_context(self.function.loop(0, self.size(extent)))
                place = place * self.size(extent) + at
                offset += at * self.size(step)
            yield place, offset

    def signed(self, values: Value) -> Value:
        return -values if self.how.is_negated else values

    def load(self, row: Value, at: Value, lanes: int = 1) -> Value:
        """From a row in dense memory."""
        return self.signed(row.at(at, self.type).load(self.type.times(lanes)))

    def each_word(
        self, row: Value, count: Value | None = None
    ) -> Iterator[tuple[Value, Value]]:
        """Emit loops over a dense row, with a place and the elements from it on."""
        count = self.size(self.length) if count is None else count
        for first, stop, width in (0, count & -WORD, WORD), (count & -WORD, count, 1):
            with self.function.loop(first, stop, width) as at:
                yield at, self.load(row, at, width)

    def key(self, values: Value, ties_zeros: bool = False) -> Value:
        """A float's is an integer of the same order, among which NaN is the largest."""
        if self.type.kind != "float":
            return values
        values = values.eq(0).select(0, values) if ties_zeros else values
        return _reflect(signed(is_nan(values).select(nan, values)))

    def value(self, keys: Value) -> Value:
        return from_bits(_reflect(keys)) if self.type.kind == "float" else keys

    def sample(self, row: Value, to: Value, count: Value, gap: Value) -> None:
        """One element of every ``gap`` in a dense row, sorted."""
        with self.function.loop(0, count) as at:
            # Evenly spaced elements would fall in step with periodic data.
            noise = ((at.resize(U64) * _GOLDEN >> 32) * gap >> 32).resize(I64)
            to.at(at, self.type).store(self.load(row, at * gap + noise))
        self.sort(to, count)

    def has_nan(self, values: Value) -> Value:
        return is_nan(values) if self.type.kind == "float" else values.ne(values)

    def copy(
        self, start: Value, to: Value, may_negate: bool = True, is_dense: bool = False
    ) -> None:
        """One row, into dense memory."""
        kind, extent = self.type, self.length
        convert = self.signed if may_negate else lambda values: values
        if not (is_dense or self.is_dense):
            with self.each_element() as (place, offset):
                to.at(place, kind).store(convert(start.at(offset, kind).load(kind)))
            return
        lanes = 8 * self.routine.target.vector_bytes // kind.bits
        whole = self.size(extent) & -lanes
        for first, stop, width in (0, whole, lanes), (whole, self.size(extent), 1):
            with self.function.loop(first, stop, width) as at:
                values = start.at(at, kind).load(kind.times(width))
                to.at(at, kind).store(convert(values))

    def sort(self, values: Value, count: Value, dtype: DType | None = None) -> None:
        dtype = self.dtype if dtype is None else dtype
        if dtype.itemsize > 1:
            self._call("sort", dtype, values, count)
            return
        # This one counts bytes into place, unless it finds no memory to do so.
        with self.function.when(self._call("stablesort", dtype, values, count) < 0):
            self._call("sort", dtype, values, count)

    def argsort(self, values: Value, order: Value, count: Value) -> None:
        with self.function.loop(0, count) as at:
            order.at(at, I64).store(at)
        self._call("argsort", self.dtype, values, order, count)

    def _call(self, sorter: Sorter, dtype: DType, *arguments: Value) -> Value:
        no_array = self.function.constant(PTR, 0)
        return self.function.call(symbol(sorter, dtype), I32, *arguments, no_array)

    def put(self, start: Value, number: Value, value: Value) -> None:
        start.at(number * self.size(self.rank_step), self.result_type).store(value)


def _reflect(bits: Value) -> Value:
    """Between a float's bits and its key, either way."""
    return bits ^ ((bits >> bits.type.bits - 1) & (1 << bits.type.bits - 1) - 1)


def _as_word(flags: Value) -> Value:
    return flags.bitcast(Type("uint", flags.type.lanes * flags.type.bits)).resize(I64)


def set_bits(flags: Value) -> Value:
    return _as_word(flags).intrinsic("ctpop")


@contextmanager
def each_set_bit(flags: Value) -> Iterator[Value]:
    """The places of the flags that are set in a vector."""
    function, left = flags.function, Variable(_as_word(flags))
    with function.loop_while(lambda: left.get().ne(0)):
        bits, never_zero = left.get(), function.constant(BOOL, True)
        left.set(bits & (bits - 1))
        yield function.call("llvm.cttz.i64", I64, bits, never_zero)
