"""New arrays, copies and conversions."""

import math
import operator
from contextlib import suppress
from typing import Any

import numpy as np

from tensolve.graph.dtypes import TYPE_CODES
from tensolve.graph.float_errors import possible_errors
from tensolve.graph.nodes import DType, Iota, Node, Order, Shape
from tensolve.symbolic import Condition, Expr
from tensolve.trace.aborts import PlainRaises, UnknownOrder, UnknownSize
from tensolve.trace.arithmetic import arithmetic, as_integer, is_eager
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import (
    as_size,
    bind_integer,
    data_integer,
    dynamic_size,
    require,
)
from tensolve.trace.eager import Method
from tensolve.trace.hazards import note_copy, require_mask_apart
from tensolve.trace.orders import require_known_order, view_or_copy
from tensolve.trace.recorder import BOOL, FLOAT64, INT64, Recorder
from tensolve.trace.rules.indexing import assigned
from tensolve.trace.rules.operands import (
    as_array,
    as_constant,
    as_dtype,
    as_flag,
    as_operand,
    as_order,
    as_shape,
    node_as,
    order_like,
    result_type,
    stored,
    stretch,
    weak_kind,
)
from tensolve.trace.rules.operators import operate
from tensolve.trace.rules.python import to_python
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.shapes import with_rank
from tensolve.trace.strides import c_order, f_order
from tensolve.trace.validation import silenced
from tensolve.trace.windows import rearranged

_HALF_INT32 = 2**30

_FILLS: dict[Any, int] = {np.empty: 0, np.zeros: 0, np.ones: 1}
_FILLS_LIKE: dict[Any, int] = {np.empty_like: 0, np.zeros_like: 0, np.ones_like: 1}


@rule_for_each(*_FILLS)
def filled(
    t: Recorder, function: Any, shape: Any, dtype: Any = None, order: Any = "C"
) -> Array:
    return full(t, shape, _FILLS[function], as_dtype(dtype), order)


@rule(np.ndarray)
def ndarray(t: Recorder, shape: Any, dtype: Any = None, *, order: Any = "C") -> Array:
    return filled(t, np.empty, shape, dtype, order)


@rule(np.full)
def full(
    t: Recorder, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C"
) -> Array:
    dtype = as_array(t, fill_value).dtype if dtype is None else as_dtype(dtype)
    extents = _new_shape(t, shape)
    return _filled_with(t, fill_value, dtype, extents, as_order(order, len(extents)))


@rule_for_each(*_FILLS_LIKE)
def filled_like(
    t: Recorder, function: Any, a: Any, *args: Any, **options: Any
) -> Array:
    return full_like(t, a, _FILLS_LIKE[function], *args, **options)


@rule(np.full_like)
def full_like(
    t: Recorder,
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    *,
    shape: Any = None,
) -> Array:
    x = as_array(t, a)
    dtype = x.dtype if dtype is None else as_dtype(dtype)
    extents = x.shape if shape is None else _new_shape(t, shape)
    return _filled_with(t, fill_value, dtype, extents, order_like(t, order, x, extents))


def _new_shape(t: Recorder, shape: Any) -> Shape:
    return as_shape(t, shape, (reject_negative_extent,))


def reject_negative_extent() -> None:
    np.empty(-1)


def _filled_with(
    t: Recorder, value: Any, dtype: DType, shape: Shape, order: Order
) -> Array:
    value = value if weak_kind(value) is int else as_array(t, value)
    return Array.of(t, assigned(t, node_as(t, value, dtype), shape), order)


@rule(np.eye)
def eye(
    t: Recorder, N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C"
) -> Array:
    shape = _new_shape(t, (N, N if M is None else M))
    mask = band(t, "equal", shape, as_size(t, k))
    return Array.of(t, t.cast(mask, as_dtype(dtype)), as_order(order, 2))


@rule(np.identity)
def identity(t: Recorder, n: Any, dtype: Any = None) -> Array:
    return eye(t, n, dtype=dtype)


def band(t: Recorder, comparison: str, shape: Shape, shift: Expr) -> Node:
    """For each element of a matrix, how its row plus a shift compares to its column."""
    rows, columns = (
        t.select(t.add(Iota, (extent,), INT64), rearranged(1, shape, axes))
        for extent, axes in zip(shape, ((0, None), (None, 0)), strict=True)
    )
    if shift != 0:
        rows = t.map("add", INT64, rows, t.size(shift))
    return t.map(comparison, BOOL, rows, columns)


@rule(np.arange)
def arange(t: Recorder, *args: Any, dtype: Any = None, **named: Any) -> Array:
    given = list(args)
    if len(given) == 4 and dtype is None:
        dtype = given.pop()
    if len(given) == 1 and "stop" not in named:
        given.insert(0, 0)
    start, stop, step = _range(*given, **named)
    if type(start) is type(step) is int and (start, step) == (0, 1):
        stop = _count(t, stop)
    start, stop, step = (as_bound(t, bound) for bound in (start, stop, step))
    integral = all(weak_kind(bound) is int for bound in (start, stop, step))
    dtype = (INT64 if integral else FLOAT64) if dtype is None else as_dtype(dtype)
    if dtype == BOOL:
        raise TypeError(f"the dtype is {dtype}")
    length = dynamic_size(t, step_count(t, start, stop, step))
    wide = np.dtype("f") if dtype == "e" else dtype
    node = t.cast(t.add(Iota, (length,), INT64), wide)
    # NumPy finds the step again from the first two values, once they are stored.
    origin = t.cast(node_as(t, start, dtype), wide)
    if length in (0, 1):
        node = t.broadcast(origin, (length,))
    elif not (start == 0 and step == 1) or (type(start) is float and np.signbit(start)):
        second = node_as(t, _combined(t, operator.add, start, step), dtype)
        gap = t.map("subtract", wide, t.cast(second, wide), origin)
        count_so_far = node
        node = t.map("add", wide, origin, t.map("multiply", wide, node, gap))
        if weak_kind(start) is not int and not (type(start) is float and start):
            # The start is stored as it is, and may be -0.0.
            node = t.map("where", wide, t.cast(count_so_far, BOOL), node, origin)
    with t.warnings.silence():
        return Array.of(t, t.cast(node, dtype))


def _combined(t: Recorder, op: Any, left: Any, right: Any) -> Any:
    """Ints stay polynomials, since a range that is too wide for them is too long."""
    are_ints = weak_kind(left) is weak_kind(right) is int
    return (arithmetic if are_ints else operate)(t, op, left, right)


def _range(start: Any = 0, stop: Any = None, step: Any = None) -> tuple[Any, ...]:
    return start, stop, 1 if step is None else step


def _count(t: Recorder, stop: Any) -> Any:
    """Counting up from 0, any integer that int64 can hold acts as a Python int."""
    if node := data_integer(t, stop):
        return dynamic_size(t, node)
    is_integer = isinstance(stop, Array) and stop.dtype.kind in "iu"
    is_narrow = is_integer and stop.dtype.itemsize < INT64.itemsize
    return as_integer(t, stop) if is_narrow else stop


def step_count(t: Recorder, start: Any, stop: Any, step: Any) -> Expr:
    if all(weak_kind(bound) is int for bound in (start, stop, step)):
        first, end, stride = (as_integer(t, bound) for bound in (start, stop, step))
        if not (descends := t.sizes.decide(Condition.below(stride, 0))):
            require(t, Condition.at_least(stride, 1))
        # NumPy counts in floats, and so can miss the last step of a very wide range.
        if stride not in (1, -1):
            require(t, Condition.below(first - end if descends else end - first, 2**53))
        return -t.sizes.floor_divide(first - end, stride)
    if is_eager(t, (start, stop, step)):
        return as_integer(t, arithmetic(t, _float_count, start, stop, step))
    with t.warnings.silence():
        span = node_as(t, _combined(t, operator.sub, stop, start), FLOAT64)
        steps = t.map("divide", FLOAT64, span, node_as(t, step, FLOAT64))
        size, most = t.map("absolute", FLOAT64, steps), t.constant(2**53, FLOAT64)
        t.bail_out(t.map("logical_not", BOOL, t.map("less", BOOL, size, most)))
        t.bail_out(t.map("not_equal", BOOL, t.cast(steps, BOOL), t.cast(span, BOOL)))
        return bind_integer(t, t.cast(t.map("ceil", FLOAT64, steps), INT64))


def as_bound(t: Recorder, number: Any) -> Any:
    if (node := data_integer(t, number)) and number.node.dtype in (np.int32, INT64):
        bound = bind_integer(t, node)
        if number.node.dtype.itemsize < INT64.itemsize:  # NumPy subtracts them as such.
            require(t, Condition.below(bound, _HALF_INT32))
            require(t, Condition.at_least(bound, -_HALF_INT32))
        return bound
    if isinstance(number, Array) and number.dtype in (INT64, FLOAT64):
        return to_python(t, float if number.dtype.kind == "f" else int, number)
    if weak_kind(number) not in (int, float):
        raise TypeError("a bound is not a Python int or float")
    return number


def _float_count(start: float, stop: float, step: float) -> int:
    steps = (stop - start) / step
    if steps == 0 and start != stop:  # It has underflowed, and yet its sign tells.
        return int(math.copysign(1, steps) > 0)
    return math.ceil(steps)


@rule(np.array)
def array(
    t: Recorder,
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: Any = 0,
) -> Array:
    wanted = None if dtype is None else as_dtype(dtype)
    x = as_array(t, object, wanted)
    wanted = x.dtype if wanted is None else wanted
    must_copy = copy is not None and as_flag(t, copy)
    may_stay = not must_copy and x is object and x.dtype == wanted
    if may_stay and order in ("C", "F") and _may_or_may_not_be(x, order):
        if copy is not None:
            raise UnknownOrder("whether `copy=False` raises")
        x = view_or_copy(x, x.node, as_order(order, x.ndim))
        t.has_unknown_identity = True
    elif not may_stay or not _is_already(x, order):
        if copy is not None and not must_copy:
            raise PlainRaises
        x = Array.of(t, t.cast(x.node, wanted), as_order(order, x.ndim, x))
    elif x.is_mapped and not as_flag(t, subok):
        x = x.rearrange(*range(x.ndim))
    return with_rank(x, as_constant(t, ndmin))


def _may_or_may_not_be(x: Array, order: Any) -> bool:
    """Whether the trace cannot tell if it lies in this order."""
    if not x.has_unknown_order:
        with suppress(UnknownSize):
            _is_already(x, order)
            return False
    return True


def _is_already(x: Array, order: Any) -> bool:
    if x.is_scalar:
        return False
    return order in ("K", "A") or x.is_dense(as_order(order, x.ndim))


@rule(np.asarray)
def asarray(
    t: Recorder, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None
) -> Array:
    return array(t, a, dtype, copy=copy, order=order or "K")


@rule(np.asanyarray)
def asanyarray(t: Recorder, a: Any, dtype: Any = None, order: Any = None) -> Array:
    return array(t, a, dtype, copy=None, order=order or "K", subok=True)


@rule(np.ascontiguousarray)
def ascontiguousarray(t: Recorder, a: Any, dtype: Any = None) -> Array:
    return array(t, a, dtype, copy=None, order="C", ndmin=1)


@rule(np.asfortranarray)
def asfortranarray(t: Recorder, a: Any, dtype: Any = None) -> Array:
    return array(t, a, dtype, copy=None, order="F", ndmin=1)


@rule(np.copy)
def copy(t: Recorder, a: Any, order: Any = "K") -> Array:
    return array(t, a, order=order)


@rule(Method("copy"))
def copy_method(t: Recorder, x: Array, order: Any = "C") -> Array:
    return astype(t, x, x.dtype, order)


@rule(Method("astype"))
def astype(
    t: Recorder,
    x: Array,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    *,
    copy: Any = True,
) -> Array:
    if not np.can_cast(x.dtype, as_dtype(dtype), casting):
        raise TypeError("the cast is not allowed")
    if x.is_scalar:
        return Array.result(t, t.cast(x.node, as_dtype(dtype)))
    if order == "A" and not as_flag(t, copy):
        require_known_order(x, "the meaning of `order='A'`")
    scattered = order == "A" and not any(
        x.is_dense(f(x.ndim)) for f in (c_order, f_order)
    )
    must_copy = as_flag(t, copy) or scattered
    return array(t, x, as_dtype(dtype), copy=must_copy or None, order=order, subok=True)


@rule(np.astype)
def astype_function(t: Recorder, x: Any, dtype: Any, /, *, copy: Any = True) -> Array:
    if not isinstance(x, Array):
        raise TypeError("it is not given an array")
    return astype(t, x, dtype, copy=copy)


@rule_for_each(*(np.dtype(code).type for code in TYPE_CODES))
def construct(t: Recorder, kind: Any, value: Any = 0, /) -> Array:
    """``np.float32(x)`` and the like."""
    converted = asarray(t, value, kind)
    if converted.ndim and converted.size == 1:
        with silenced():
            if not kind(np.ones(1)).ndim:
                raise TypeError("older versions of NumPy make one element a scalar")
    return converted if converted.ndim else Array.result(t, converted.node)


@rule(Method("fill"))
def fill(t: Recorder, x: Array, value: Any) -> None:
    node = stretch(t, stored(t, as_operand(t, value), x.dtype), ())
    x.write(t.broadcast(node, x.shape))


@rule(np.copyto)
def copyto(
    t: Recorder, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True
) -> None:
    if not isinstance(dst, Array):
        raise TypeError("the destination is not an array")
    value = as_operand(t, src)
    if weak_kind(value) and casting in ("no", "equiv"):
        raise TypeError(f"casting={casting!r} for a Python number")
    given = result_type(dst, value) if weak_kind(value) else value.dtype
    if not np.can_cast(given, dst.dtype, casting):
        raise TypeError("the cast is not allowed")
    node = node_as(t, value, given)
    if where is True:
        node = assigned(t, t.cast(node, dst.dtype), dst.shape)
    else:
        mask = as_array(t, where, BOOL)
        if mask.dtype != BOOL:
            raise TypeError("`where` is not boolean")
        require_mask_apart(t, dst, mask)
        flags, node = stretch(t, mask.node, dst.shape), assigned(t, node, dst.shape)
        if possible_errors(
            "cast", [given], dst.dtype
        ):  # NumPy casts only what it copies.
            node = t.map("where", given, flags, node, t.constant(0, given))
        node = t.map("where", dst.dtype, flags, t.cast(node, dst.dtype), dst.node)
    if isinstance(value, Array):
        note_copy(t, dst, value)
    dst.write(node)
