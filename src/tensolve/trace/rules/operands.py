"""Reading a rule's arguments as NumPy would."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tensolve.graph.dtypes import compiles, is_bfloat16
from tensolve.graph.guards import Fixed
from tensolve.graph.nodes import Concatenate, DType, Node, Order, Shape
from tensolve.symbolic import ONE, Condition, Expr, as_expr
from tensolve.trace.aborts import UnknownSize
from tensolve.trace.arithmetic import arithmetic, as_integer, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.dynamic_sizes import (
    Rejection,
    common_extent,
    data_integer,
    new_extent,
    require,
)
from tensolve.trace.eager import EagerValue
from tensolve.trace.inputs import literal
from tensolve.trace.orders import result_order
from tensolve.trace.recorder import BOOL, FLOAT64, Recorder, unsupported_dtype
from tensolve.trace.strides import c_order, f_order, is_order_stable, iteration_order
from tensolve.trace.validation import silenced
from tensolve.trace.warnings import is_small
from tensolve.trace.windows import rearranged

MISSING: Any = object()
"""The default of an argument for which None means something."""


def weak_kind(value: Any) -> type | None:
    """``int``, ``float`` or ``complex`` for a Python number, which adapts its dtype."""
    kind = type(value)
    if kind is Expr:
        return int
    if kind is EagerValue:
        return type(value.value)
    if kind is GraphNumber:
        number: GraphNumber = value
        return number.kind
    return kind if kind in (int, float, complex) else None


def as_operand(t: Recorder, value: Any) -> Any:
    """An array, or a Python number left as it is. A bool does not adapt its dtype."""
    is_kept = type(value) is Array or weak_kind(value) not in (None, bool)
    return value if is_kept else as_array(t, value)


def result_type(*operands: Any) -> DType:
    """The common dtype of arrays and Python numbers."""
    kinds = ((x, weak_kind(x)) for x in operands)
    return np.result_type(*(kind() if kind else x.dtype for x, kind in kinds))


def loop_dtype(*operands: Any) -> DType:
    """As ``result_type``, for a ufunc to which ``ml_dtypes`` adds no loop."""
    dtype = result_type(*operands)
    return np.dtype(np.float32) if is_bfloat16(dtype) else dtype


def as_array(t: Recorder, value: Any, dtype: DType | None = None) -> Array:
    """``dtype`` is for numbers and lists; an ``Array`` is returned as it is."""
    if isinstance(value, Array):
        return value
    if _is_literal(value):
        return Array.of(t, _converted(t, value, dtype))
    if isinstance(value, list | tuple):
        return Array.of(t, _nested(t, value, dtype or _discover_dtype(value)))
    if weak_kind(value):
        return Array.of(t, stored(t, value, dtype or _discover_dtype(value)))
    raise TypeError(f"a {type(value).__name__} is not an array of numbers")


def constant_scalar(t: Recorder, value: np.generic) -> Array:
    scalar = Array.result(t, literal(t, np.array(value)))
    scalar.eager = EagerValue(Fixed(value), value)
    return scalar


def _is_literal(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return isinstance(value, int | float | complex | range)


def _converted(t: Recorder, value: Any, dtype: DType | None) -> Node:
    with t.warnings.folding("cast"):
        real = np.array(value, dtype)
    return literal(t, real)


def _discover_dtype(value: Any) -> DType:
    if isinstance(value, Array):
        return value.dtype
    if _is_literal(value):
        return np.array(value).dtype
    if isinstance(value, list | tuple):
        return np.result_type(*map(_discover_dtype, value))
    kind = weak_kind(value)
    if kind is None:
        raise TypeError(f"a {type(value).__name__} is not a number")
    return np.dtype(kind)


def _nested(t: Recorder, value: Any, dtype: DType) -> Node:
    if _is_literal(value):
        return _converted(t, value, dtype)
    if not isinstance(value, list | tuple):
        return stored(t, value, dtype)
    items = [_nested(t, item, dtype) for item in value]
    shape = same_shape(t, *map(t.shape, items))
    row = rearranged(len(shape), (ONE, *shape), (None, *range(len(shape))))
    rows = tuple(t.select(item, row) for item in items)
    if len(rows) == 1:
        return rows[0]
    return t.add(Concatenate, (as_expr(len(rows)), *shape), dtype, rows, 0)


def node_as(t: Recorder, value: Any, dtype: DType, is_strict: bool = False) -> Node:
    """An operand's values in a dtype. A Python int that does not fit is an error.

    If only run time can tell, the call bails out, unless NumPy surely ``is_strict``.
    """
    if not compiles(dtype):
        raise unsupported_dtype(dtype)
    if isinstance(value, Array):
        return t.cast(value.node, dtype)
    # NumPy narrows a Python number before it starts on any operation.
    if dtype.char not in "efF" or is_small(value):
        return _number_as(t, value, dtype, is_strict)
    with t.warnings.operation("cast", is_first=True):
        return _number_as(t, value, dtype, is_strict)


def is_run_time_number(t: Recorder, value: Any) -> bool:
    return type(value) in (GraphNumber, Expr) and not is_eager(t, value)


def _number_as(t: Recorder, value: Any, dtype: DType, is_strict: bool) -> Node:
    if is_run_time_number(t, value):
        from tensolve.trace.numbers.conversions import to_dtype

        return to_dtype(t, value, dtype, is_strict)
    if isinstance(value, EagerValue):
        if isinstance(value.value, complex) and dtype.kind not in "cb":
            raise TypeError("a complex number is not real")
        if dtype.kind in "iu":
            return node_as(t, arithmetic(t, int, value), dtype)
        return t.cast(t.scalar(value), dtype)
    if isinstance(value, Expr):
        if dtype.kind in "iu" and not fits(t, value, dtype):
            raise OverflowError(f"a Python integer is out of bounds for {dtype}")
        return t.cast(t.size(value), dtype)
    return t.constant(value, dtype)


def fits(t: Recorder, value: Expr | int, dtype: DType) -> bool:
    """Whether a Python int lies in an integer dtype's range."""
    limits = np.iinfo(dtype)
    if isinstance(value, int):
        return limits.min <= value <= limits.max
    if dtype.itemsize == 8:
        return dtype.kind == "i" or t.sizes.at_least(value, 0)
    return t.sizes.at_least(value, limits.min) and t.sizes.at_least(limits.max, value)


def stored(t: Recorder, value: Any, dtype: DType) -> Node:
    """As ``node_as``, where NumPy also checks a scalar against a signed dtype."""
    is_scalar = isinstance(value, Array) and value.is_scalar
    if is_scalar and dtype.kind == "i" and not np.can_cast(value.dtype, dtype):
        t.check(
            _may_not_fit(t, value.node, dtype), check_storable, value.node, dtype.name
        )
    return node_as(t, value, dtype, is_strict=True)


def _may_not_fit(t: Recorder, node: Node, dtype: DType) -> Node:
    if node.dtype.kind == "i":
        return t.map("not_equal", BOOL, t.cast(t.cast(node, dtype), node.dtype), node)
    wide, limits = t.cast(node, FLOAT64), np.iinfo(dtype)
    above = t.map("greater", BOOL, wide, t.constant(limits.min - 1.0, FLOAT64))
    below = t.map("less", BOOL, wide, t.constant(limits.max + 1.0, FLOAT64))
    return t.map("logical_not", BOOL, t.map("logical_and", BOOL, above, below))


def check_storable(value: Any, dtype: str) -> None:
    np.empty(1, dtype)[0] = value[()]


def as_constant(t: Recorder, value: Any) -> int:
    """An int that shapes the graph itself, such as an axis."""
    return t.sizes.pin(as_integer(t, value))


def as_flag(t: Recorder, value: Any) -> bool:
    if isinstance(value, str):
        raise TypeError("a string is not a flag")
    return bool(value if type(value) is bool else arithmetic(t, bool, value))


def as_axis(t: Recorder, axis: Any, rank: int) -> int:
    return normalize_axis_index(as_constant(t, axis), rank)


def as_axes(t: Recorder, axes: Any, rank: int) -> tuple[int, ...]:
    """One axis, a tuple of different ones, or None for all."""
    if axes is None:
        return tuple(range(rank))
    given = axes if isinstance(axes, tuple) else (axes,)
    return normalize_axis_tuple([as_constant(t, axis) for axis in given], rank)


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list | range) else (value,)


def as_extent(t: Recorder, value: Any, error: Rejection | None = None) -> Expr:
    """``error`` is for one that turns out negative at run time."""
    return new_extent(t, data_integer(t, value) or as_integer(t, value), error)


def as_shape(t: Recorder, value: Any, error: Rejection | None = None) -> Shape:
    return t.sizes.resolve_all(tuple(as_extent(t, n, error) for n in as_tuple(value)))


def as_dtype(value: Any) -> DType:
    if isinstance(value, Array):
        raise TypeError("an array is not a dtype")
    if not isinstance(value, np.dtype):
        with silenced():  # A deprecated spelling runs plain, and warns there.
            value = np.dtype(value)
    dtype: DType = value
    if not compiles(dtype):
        raise unsupported_dtype(dtype)
    return dtype


def as_order(order: Any, rank: int, like: Array | None = None) -> Order:
    """What ``order=`` means; "K" and "A" follow the array ``like``."""
    if (
        like is not None
        and like.ndim == rank
        and (order == "K" or (order == "A" and rank < 2))
    ):
        return like.kept_order()
    if like is not None and order in ("A", "K"):
        fortran = like.is_dense(f_order(like.ndim))
        is_c = not fortran or like.is_dense(c_order(like.ndim))
        order = "C" if is_c or order == "K" else "F"
    if order not in ("C", "F"):
        raise ValueError(f"order={order!r}")
    return c_order(rank) if order == "C" else f_order(rank)


def order_like(t: Recorder, order: Any, like: Array, shape: Shape) -> Order:
    """As ``as_order``, for a result that has elements even if ``like`` has none."""
    if order not in ("K", "A"):
        return as_order(order, len(shape))

    def order_of() -> Order:
        grows = like.ndim == len(shape) and any(
            old == 1 != new for old, new in zip(like.shape, shape, strict=True)
        )
        if order == "K" and grows:
            for dense in (c_order(like.ndim), f_order(like.ndim)):
                if like.is_dense(dense):
                    return dense
            t.order_is_unknown = True  # The stride of an axis of one element decides.
        return as_order(order, len(shape), like)

    if order == "K" and shape == like.shape:
        return like.kept_order()
    return result_order(t, shape, [like], order_of)


def same_shape(
    t: Recorder, first: Shape, *others: Shape, error: Rejection | None = None
) -> Shape:
    """The first. Equal extents may be spelt differently, so broadcast nodes to it."""
    for other in others:
        if len(other) != len(first):
            raise ValueError("the shapes differ")
        for left, right in zip(first, other, strict=True):
            if left != right:
                require(t, Condition.equal(left, right), error)
    return t.sizes.resolve_all(first)


def broadcast_shapes(
    t: Recorder, *shapes: Shape, error: Rejection | None = None
) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if not result or not shape or shape == result:
            result = result or shape
            continue
        gap = len(result) - len(shape)
        pairs = zip((*[ONE] * -gap, *result), (*[ONE] * gap, *shape), strict=True)
        result = tuple(common_extent(t, *pair, error) for pair in pairs)
    return t.sizes.resolve_all(result)


def stretch(
    t: Recorder, node: Node, shape: Shape, error: Rejection | None = None
) -> Node:
    """Broadcast one way only, as an assignment does."""
    both = broadcast_shapes(t, shape, t.shape(node), error=error)
    same_shape(t, shape, both, error=error)
    return t.broadcast(node, t.sizes.resolve_all(shape))


def elementwise_order(t: Recorder, shape: Shape, operands: Sequence[Any]) -> Order:
    """The memory order of a ufunc's result."""
    if len(shape) < 2 or 0 in shape:
        return c_order(len(shape))
    strides = tuple(x.strides_in(shape) for x in operands if type(x) is Array)
    key = (elementwise_order, shape, strides)
    if key not in t.memo:
        walk = t.sizes, shape, strides
        try:
            t.memo[key] = iteration_order(*walk), is_order_stable(*walk)
        except UnknownSize:
            t.memo[key] = c_order(len(shape)), False
    order: Order = t.memo[key][0]
    t.order_is_unknown |= not t.memo[key][1]
    return order


def deliver(t: Recorder, result: Array, out: Any, casting: Any = "no") -> Array:
    """Honour an ``out=`` of the result's own shape."""
    if out is None:
        return result
    if not isinstance(out, Array) or not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError("`out` is not an array of the result's dtype")
    node = t.cast(result.node, out.dtype)
    out.write(t.broadcast(node, same_shape(t, out.shape, result.shape)))
    return out
