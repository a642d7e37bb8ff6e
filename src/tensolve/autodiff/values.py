"""Nodes with operators, so that a rule reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tensolve.autodiff.writer import INT64, Writer
from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import (
    Call,
    Concatenate,
    Constant,
    Contract,
    DType,
    Gather,
    Iota,
    Map,
    Node,
    Reduce,
    Reshape,
    Result,
    Returned,
    Scan,
    Shape,
    View,
)
from tensolve.symbolic import ONE, ZERO, Expr, as_expr, product, total

_TESTS = frozenset(
    {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
    | {"isnan", "isfinite", "signbit"}
)
_TO_REAL = frozenset({"absolute", "real", "imag"})


def _operator(op: str, is_reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        return self.like(other).map(op, self) if is_reflected else self.map(op, other)

    return method


class Value:
    """Operands broadcast as in NumPy, and a number takes the other's dtype."""

    def __init__(self, w: Writer, node: Node) -> None:
        self.w, self.node = w, node
        self.shape, self.dtype, self.ndim = w.shape(node), node.dtype, len(node.shape)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    equals = _operator("equal")

    def __neg__(self) -> Value:
        return self.map("negative")

    def __invert__(self) -> Value:
        return self.map("logical_not")

    def __matmul__(self, other: Value) -> Value:
        batch = common_shape([self.shape[:-2], other.shape[:-2]])
        left, right = (x.broadcast((*batch, *x.shape[-2:])) for x in (self, other))
        *stack, i, j, k = range(len(batch) + 3)
        labels = (*stack, i, j), (*stack, j, k)
        return contract([left, right], labels, (*stack, i, k))

    @property
    def constant(self) -> Any:
        return self.node.value if isinstance(self.node, Constant) else None

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def mT(self) -> Value:
        *batch, rows, columns = range(self.ndim)
        return self.transpose([*batch, columns, rows])

    @property
    def mH(self) -> Value:
        return self.mT.conjugate()

    def conjugate(self) -> Value:
        return self.map("conjugate") if self.is_complex else self

    def _made(self, kind: Any, shape: Shape, *parts: Any) -> Value:
        return Value(self.w, self.w.add(kind, shape, self.dtype, *parts))

    def like(self, other: Any) -> Value:
        if isinstance(other, Value):
            return other
        if isinstance(other, Expr):
            return Value(self.w, self.w.size(other)).cast(self.dtype)
        return Value(self.w, self.w.constant(other, self.dtype))

    def zeros(self, shape: Shape) -> Value:
        return self.like(0).broadcast(shape)

    def map(self, op: str, *others: Any, dtype: DType | None = None) -> Value:
        given = [self, *map(self.like, others)]
        shape = common_shape([x.shape for x in given])
        if op == "multiply" and (ones := [x for x in given if x.constant == 1]):
            return given[given[0] is ones[0]].broadcast(shape)
        if dtype is None:
            dtype = self.dtype
            if op in _TESTS or (op in _TO_REAL and self.is_complex):
                dtype = BOOL if op in _TESTS else np.dtype(dtype.char.lower())
        nodes = tuple(x.broadcast(shape).node for x in given)
        return Value(self.w, self.w.add(Map, shape, dtype, op, nodes))

    def choose(self, chosen: Any, other: Any) -> Value:
        """``np.where``, with these flags."""
        model = chosen if isinstance(chosen, Value) else other
        arms = model.like(chosen), model.like(other)
        return self.map("where", *arms, dtype=model.dtype)

    def cast(self, dtype: DType) -> Value:
        if self.is_complex and dtype.kind != "c":
            return self.map("real").cast(dtype)
        return self if dtype == self.dtype else self.map("cast", dtype=dtype)

    def view(self, shape: Shape, axes: Sequence[int | None]) -> Value:
        """Each new axis runs along the given one, or along none."""
        if isinstance(self.node, Constant):
            return self._made(Constant, shape, self.node.bits)
        if shape == self.shape and list(axes) == list(range(self.ndim)):
            return self
        moves = tuple(
            () if axis is None or self.shape[axis] == 1 else ((axis, ONE),)
            for axis in axes
        )
        return self._made(View, shape, self.node, (ZERO,) * self.ndim, moves)

    def broadcast(self, shape: Shape) -> Value:
        new = [None] * (len(shape) - self.ndim)
        return self.view(shape, [*new, *range(self.ndim)])

    def spread(self, shape: Shape, axes: Iterable[int]) -> Value:
        """Repeated along new ``axes``, as the transpose of a sum over them."""
        new, own = set(axes), iter(range(self.ndim))
        places = [None if a in new else next(own) for a in range(len(shape))]
        return self.view(shape, places)

    def expand(self, axis: int) -> Value:
        axis %= self.ndim + 1
        return self.spread((*self.shape[:axis], ONE, *self.shape[axis:]), [axis])

    def transpose(self, axes: Sequence[int]) -> Value:
        return self.view(tuple(self.shape[axis] for axis in axes), axes)

    def reshape(self, shape: Shape) -> Value:
        if isinstance(self.node, Constant):
            return self._made(Constant, shape, self.node.bits)
        return self if shape == self.shape else self._made(Reshape, shape, self.node)

    def ravel(self) -> Value:
        return self.reshape((product(self.shape),))

    def slice(self, axis: int, start: Expr | int, length: Expr, step: int = 1) -> Value:
        axis %= self.ndim
        shape = with_extent(self.shape, axis, length)
        if (shape, start, step) == (self.shape, 0, 1):
            return self
        starts = with_extent((ZERO,) * self.ndim, axis, as_expr(start))
        moves = tuple(
            () if n == 1 else ((a, as_expr(step if a == axis else 1)),)
            for a, n in enumerate(shape)
        )
        return self._made(View, shape, self.node, starts, moves)

    def flip(self, axis: int) -> Value:
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def padded(self, axis: int, before: Expr, after: Expr, fill: Any = 0) -> Value:
        axis %= self.ndim
        first, last = (
            self.like(fill).broadcast(with_extent(self.shape, axis, n))
            for n in (before, after)
        )
        parts = [x for x in (first, self, last) if x.shape[axis] != 0]
        if len(parts) < 2:
            return parts[0] if parts else self
        return joined(parts, axis)

    def shifted(self, axis: int, fill: Any) -> Value:
        """Moved one place on, so that each element has its predecessor."""
        return self.padded(axis, ONE, ZERO, fill).slice(axis, 0, self.shape[axis])

    def take_along(self, places: Value, axis: int) -> Value:
        coordinates = (places.node if a == axis else a for a in range(self.ndim))
        return self._made(Gather, places.shape, self.node, tuple(coordinates))

    def take(self, places: Value) -> Value:
        """Elements of a vector."""
        return self._made(Gather, places.shape, self.node, (places.node,))

    def reduce(self, op: str, axes: Iterable[int]) -> Value:
        axes = tuple(sorted(axes))
        shape = tuple(n for a, n in enumerate(self.shape) if a not in axes)
        if all(self.shape[axis] == 1 for axis in axes):
            return self.view(shape, [a for a in range(self.ndim) if a not in axes])
        return self._made(Reduce, shape, op, self.node, axes)

    def sum(self, axes: Iterable[int]) -> Value:
        return self.reduce("add", axes)

    def summed_to(self, shape: Shape) -> Value:
        """The transpose of a broadcast from that shape."""
        extra = self.ndim - len(shape)
        ones = [axis for axis, n in enumerate(shape) if n == 1]
        summed = self.sum([*range(extra), *(extra + axis for axis in ones)])
        return summed.spread(shape, ones)

    def scan(self, op: str, axis: int) -> Value:
        return self._made(Scan, self.shape, op, self.node, axis)


def with_extent(shape: Shape, axis: int, extent: Expr) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def iota(w: Writer, extent: Expr) -> Value:
    return Value(w, w.add(Iota, (extent,), INT64))


def joined(parts: Sequence[Value], axis: int) -> Value:
    shape = with_extent(parts[0].shape, axis, total(x.shape[axis] for x in parts))
    return parts[0]._made(Concatenate, shape, tuple(x.node for x in parts), axis)


def extents_of(
    factors: Iterable[Value], labels: Iterable[tuple[int, ...]]
) -> dict[int, Expr]:
    return {
        label: extent
        for x, own in zip(factors, labels, strict=True)
        for label, extent in zip(own, x.shape, strict=True)
    }


def contract(
    factors: Sequence[Value],
    labels: Sequence[tuple[int, ...]],
    result: tuple[int, ...],
    in_loops: bool = False,
) -> Value:
    extents = extents_of(factors, labels)
    shape, nodes = tuple(extents[x] for x in result), tuple(x.node for x in factors)
    if 0 in extents.values():
        return factors[0].zeros(shape)
    return factors[0]._made(Contract, shape, nodes, tuple(labels), result, in_loops)


def call(
    function: str,
    arguments: Sequence[Any],
    returns: Sequence[tuple[Shape, DType]],
    may_raise: bool = False,
    **keywords: Any,
) -> list[Value]:
    """Python between kernels. Some argument is a ``Value``."""
    w = next(x.w for x in arguments if isinstance(x, Value))
    declared = tuple(Returned(s, dtype, tuple(range(len(s)))) for s, dtype in returns)
    form = (
        function,
        _nodes(tuple(arguments)),
        _nodes(tuple(keywords.items())),
        declared,
        may_raise,
    )
    made = w.append(Call, (), BOOL, *form)
    return [
        Value(w, w.append(Result, x.shape, x.dtype, made, number))
        for number, x in enumerate(declared)
    ]


def _nodes(given: Any) -> Any:
    if isinstance(given, tuple):
        return tuple(map(_nodes, given))
    return given.node if isinstance(given, Value) else given


def common_shape(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    padded = ((ONE,) * (rank - len(shape)) + shape for shape in shapes)
    columns = zip(*padded, strict=True)
    return tuple(next((n for n in column if n != 1), ONE) for column in columns)
