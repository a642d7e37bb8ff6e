"""Real arrays as inputs of the graph: their guards, and how they may overlap.

Inputs that are written must not overlap any other. Where they do, the function is
traced again with each such group as views of one flat input that spans it.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np

from tensolve.graph.dtypes import compiles
from tensolve.graph.guards import (
    BindArray,
    BindInteger,
    Computed,
    Disjoint,
    Fixed,
    HasType,
    Holds,
    Is,
    Source,
    Writable,
)
from tensolve.graph.nodes import Input, Node, Order, Shape
from tensolve.graph.strides import dense_strides
from tensolve.symbolic import ONE, ZERO, Condition, Expr, Symbol, as_expr, minimum
from tensolve.trace import chunked, spans
from tensolve.trace.aborts import Retrace, Unfit, Unsupported
from tensolve.trace.arrays import Array
from tensolve.trace.eager import EagerValue
from tensolve.trace.longlong import is_longlong
from tensolve.trace.recorder import Recorder, unsupported_dtype
from tensolve.trace.spans import Real
from tensolve.trace.storage import Storage
from tensolve.trace.strides import Strides, c_order, f_order
from tensolve.trace.windows import Window


@dataclass(eq=False)
class _Bound:
    array: Array
    eager: EagerValue
    number: int
    offset: Symbol | None


class Inputs:
    def __init__(
        self,
        t: Recorder,
        groups: dict[int, int],
        open_axes: Mapping[Hashable, Hashable],
    ) -> None:
        """``groups`` maps the ids of overlapping arrays to one id for each group."""
        self.t = t
        self._groups, self._open_axes = groups, open_axes
        self.extents: dict[Hashable, int] = {}
        """Of each axis that has been bound."""
        self.open_sizes: dict[Symbol, int] = {}
        """The values of symbols that guards bind, but that count as run-time ones."""
        self._open_symbols: dict[Hashable, Symbol] = {}
        self._bound: list[_Bound] = []
        self._spans: dict[int, tuple[Input, Storage]] = {}

    def bind(self, real: Real, source: Source, is_chunked: bool = False) -> Array:
        """With ``is_chunked``, the source gives the Dask array that this stands for."""
        t, number = self.t, next(self.t.input_numbers)
        shape = tuple(self._extent(real, axis) for axis in range(real.ndim))
        strides = self._strides(real, shape)
        is_mapped, plain = type(real) is np.memmap, source
        if is_mapped:
            t.guards.append(HasType(source, np.memmap))
            plain = Computed(np.asarray, (source,))
        elif is_chunked:
            plain = Computed(chunked.stand_in, (source,))
            t.chunked.add(id(real))
        t.guards.append(BindArray(plain, number, real.dtype, shape, strides))
        offset = None
        if id(real) in self._groups:
            offset = t.sizes.symbol(None, 0)
            moves = [() if stride == 0 else ((0, stride),) for stride in strides]
            window = Window.of(shape, [offset.expr], moves)
            array = Array(t, self._span_of(real), shape, strides, (window,))
        else:
            node = t.append(Input, shape, real.dtype, number, strides)
            array = Array(t, Storage(node, argument=id(real)), shape, strides)
        eager = EagerValue(source, real)
        array.eager, array.owner, array.writable = eager, array, real.flags.writeable
        array.is_mapped, array.dtype, array.depth = is_mapped, real.dtype, 0
        t.has_longlong |= is_longlong(array)
        self._bound.append(_Bound(array, eager, number, offset))
        return array

    def guard_writes(self) -> None:
        """Once all inputs are known, guard what writing to them relies on."""
        for bound in self._bound:
            if bound.array.is_written:
                self._guard_writable(bound)
        self._regroup()
        memories: dict[Storage, list[_Bound]] = {}
        for bound in self._bound:
            memories.setdefault(bound.array.storage, []).append(bound)
        numbered = [(self._bind_memory(m), _is_written(m)) for m in memories.values()]
        for (first, writes), (second, also_writes) in combinations(numbered, 2):
            if writes or also_writes:
                self.t.guards.append(Disjoint(first, second))

    def guard_open_extents(self) -> None:
        """Calls in which all are long get an ordinary trace, which knows more."""
        if extents := [symbol.expr for symbol in self.open_sizes]:
            self.t.guards.append(Holds(Condition.below(reduce(minimum, extents), 2)))

    def release(self) -> None:
        for bound in self._bound:
            bound.array.eager = None
        self._bound.clear()

    def _extent(self, real: Real, axis: int) -> Expr:
        key, extent = (len(self._bound), real.ndim, axis), real.shape[axis]
        self.extents[key] = extent
        if key in self._open_axes and real.flags.c_contiguous:
            return self._open_extent((self._open_axes[key], extent), extent)
        if self.t.history.is_constant(key, extent):
            return as_expr(extent)
        return self.t.sizes.symbol(extent, 2).expr

    def _open_extent(self, label: Hashable, extent: int) -> Expr:
        if label not in self._open_symbols:
            symbol = self._open_symbols[label] = self.t.sizes.symbol(None, 0)
            self.t.sizes.newly_bound([symbol.expr])
            self.open_sizes[symbol] = extent
        return self._open_symbols[label].expr

    def _strides(self, real: Real, shape: Shape) -> Strides:
        if 0 in shape:
            return (ZERO,) * real.ndim  # No guard looks at them.
        order = _dense_order(real)
        if order is not None:
            return dense_strides(shape, order)
        strides = []
        for extent, step in zip(real.shape, real.strides, strict=True):
            step //= real.itemsize
            if extent == 1 or abs(step) <= 1:
                strides.append(ZERO if extent == 1 else as_expr(step))
            else:
                strides.append(self.t.sizes.symbol(step, 2 if step > 0 else None).expr)
        return tuple(strides)

    def _span_of(self, real: Real) -> Storage:
        t, group = self.t, self._groups[id(real)]
        if group not in self._spans:
            shape = (t.sizes.symbol(None, 1).expr,)
            node = t.append(Input, shape, real.dtype, next(t.input_numbers), (ONE,))
            self._spans[group] = node, Storage(node, argument=group)
        return self._spans[group][1]

    def _guard_writable(self, bound: _Bound) -> None:
        if id(bound.eager.value) in self.t.chunked:
            raise Unfit("it writes to a Dask array", "write to a copy of it")
        if overlaps_itself(bound.eager.value):
            test = Computed(overlaps_itself, (bound.eager.source,))
            self.t.guards.append(Is(test, True))
            raise Unfit(
                "it writes to an array whose elements share memory", "pass a copy"
            )
        self.t.guards.append(Writable(bound.number))

    def _regroup(self) -> None:
        """Join the groups of any two inputs that clash, and start again."""
        groups: dict[int, list[_Bound]] = {}
        for bound in self._bound:
            key = id(bound.eager.value)
            groups.setdefault(self._groups.get(key, key), []).append(bound)
        joined = False
        while clash := _find_clash(groups):
            first, second = clash
            groups[first] += groups.pop(second)
            eagers = [bound.eager for bound in groups[first]]
            if not spans.is_one_grid(*(eager.value for eager in eagers)):
                test = Computed(spans.overlap_off_grid, tuple(h.source for h in eagers))
                self.t.guards.append(Is(test, True))
                raise Unfit(
                    "it writes to an array that overlaps one of another dtype",
                    "pass a copy of one of them",
                )
            self._groups.update((id(eager.value), first) for eager in eagers)
            joined = True
        if joined:
            raise Retrace

    def _bind_memory(self, members: list[_Bound]) -> int:
        """The number of the input that holds these arrays, bound now if a span."""
        if members[0].offset is None:
            return members[0].number
        t = self.t
        node, _ = self._spans[self._groups[id(members[0].eager.value)]]
        eagers = [
            m.eager for m in sorted(members, key=lambda m: not m.array.is_written)
        ]
        span = spans.span(*(eager.value for eager in eagers))
        source = Computed(spans.span, tuple(eager.source for eager in eagers))
        t.guards.append(BindArray(source, node.index, node.dtype, node.shape, (ONE,)))
        t.guards.append(Writable(node.index))
        t.sizes.values[node.shape[0].factors[0]] = len(span)
        for member in members:
            assert member.offset is not None
            offset = Computed(spans.offset, (member.eager.source, source))
            t.guards.append(BindInteger(offset, member.offset))
            t.sizes.values[member.offset] = spans.offset(member.eager.value, span)
        return node.index


def literal(t: Recorder, real: Real) -> Node:
    """The values of a C-ordered array that no one else can reach."""
    if not compiles(real.dtype):
        raise unsupported_dtype(real.dtype)
    shape = tuple(map(as_expr, real.shape))
    if real.size <= 1:
        return t.constant(real.flat[0] if real.size else 0, real.dtype, shape)
    key = (literal, real.dtype, real.shape, real.tobytes())
    if key not in t.memo:
        number, strides = (
            next(t.input_numbers),
            dense_strides(shape, c_order(real.ndim)),
        )
        t.guards.append(BindArray(Fixed(real), number, real.dtype, shape, strides))
        t.memo[key] = t.append(Input, shape, real.dtype, number, strides)
    node: Node = t.memo[key]
    return node


def defect(real: Real) -> Unsupported | None:
    """Why an array cannot be an input, if it cannot."""
    if not compiles(real.dtype):
        return unsupported_dtype(real.dtype)
    steps = (s for s, n in zip(real.strides, real.shape, strict=True) if n > 1)
    if any(step % real.itemsize for step in steps):
        return Unfit("an array is not aligned in memory", "pass a copy of it")
    return None


def _dense_order(real: Real) -> Order | None:
    if real.flags.c_contiguous:
        return c_order(real.ndim)
    if real.flags.f_contiguous:
        return f_order(real.ndim)
    order = tuple(sorted(range(real.ndim), key=lambda axis: -real.strides[axis]))
    return order if real.transpose(order).flags.c_contiguous else None


def overlaps_itself(real: Real) -> bool:
    """False only if each stride clears all the shorter ones."""
    reach = real.itemsize
    for step, extent in sorted(zip(map(abs, real.strides), real.shape, strict=True)):
        if extent > 1 and step < reach and real.size:
            return True
        reach += step * (extent - 1)
    return False


def _is_written(members: list[_Bound]) -> bool:
    return any(member.array.is_written for member in members)


def _find_clash(groups: dict[int, list[_Bound]]) -> tuple[int, int] | None:
    for key, members in groups.items():
        if not _is_written(members):
            continue
        for other, others in groups.items():
            pairs = ((a.eager.value, b.eager.value) for a in members for b in others)
            if other != key and any(spans.overlap(a, b) for a, b in pairs):
                return key, other
    return None
