"""Means and variances."""

import operator
from contextlib import nullcontext
from typing import Any

import numpy as np

from tensolve.graph.dtypes import is_half, kind_of
from tensolve.graph.nodes import DType
from tensolve.symbolic import Condition, Expr, product
from tensolve.trace.arithmetic import arithmetic, is_eager
from tensolve.trace.arrays import Array
from tensolve.trace.eager import Method
from tensolve.trace.recorder import FLOAT64, INT64, Recorder, real_dtype
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.operands import (
    MISSING,
    as_array,
    as_axes,
    as_dtype,
    deliver,
    elementwise_order,
    node_as,
)
from tensolve.trace.rules.operators import operate
from tensolve.trace.rules.reductions import sum_
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.shapes import broadcast_to
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.rules.wordings import (
    NO_FREEDOM,
    first_warning,
    operation_like,
    operator_name,
)


@rule(np.mean, Method("mean"))
def mean(
    t: Recorder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Array:
    x = as_array(t, a)
    wide = _sum_dtype(x, dtype)
    is_narrow = dtype is None and is_half(x.dtype)
    count = _count(t, x, axis, keepdims, where)
    count = positive(t, count, first_warning(_empty_mean))
    total = sum_(t, x, axis, "f" if is_narrow else wide, out, keepdims, where=where)
    result = x.dtype if is_narrow and out is None else total.dtype
    return deliver(t, divided(t, total, count, result), out)


@rule(np.var)
def var(
    t: Recorder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = MISSING,
) -> Array:
    x, ddof = as_array(t, a), lost_freedom(t, ddof, correction)
    wide = _sum_dtype(x, dtype)
    with t.warnings.silence():
        freedom = operate(t, operator.sub, _count(t, x, axis, keepdims, where), ddof)
    freedom = positive(t, freedom, NO_FREEDOM)
    if mean is None:
        total = sum_(t, x, axis, wide, keepdims=True, where=where)
        mean = divided(t, total, _count(t, x, axis, True, where), total.dtype)
    elif as_array(t, mean).dtype.kind == "c" != x.dtype.kind:
        raise TypeError("real values have a complex mean")
    gaps = apply(t, np.subtract, x, mean)
    with operation_like(t, _variance):
        squares = squared_magnitude(t, gaps)
    total = sum_(t, squares, axis, wide, out, keepdims, where=where)
    return deliver(t, divided(t, total, freedom, total.dtype), out)


@rule(np.std)
def std(t: Recorder, *args: Any, **kwargs: Any) -> Array:
    return deviation(t, var(t, *args, **kwargs))


@rule_for_each(Method("var"), Method("std"))
def spread_method(t: Recorder, method: Method, *args: Any, **kwargs: Any) -> Array:
    if "correction" in kwargs:
        raise TypeError("only the function takes `correction`")
    return (var if method.name == "var" else std)(t, *args, **kwargs)


def lost_freedom(t: Recorder, ddof: Any, correction: Any) -> Any:
    if correction is not MISSING and ddof != 0:
        raise ValueError("both `ddof` and `correction` are given")
    lost = ddof if correction is MISSING else correction
    if (given := as_array(t, lost)).ndim or given.dtype.kind == "c":
        raise TypeError("`ddof` is not a real number")
    return lost


def deviation(t: Recorder, variance: Array) -> Array:
    if kind_of(variance.dtype) not in "fc":
        raise TypeError("the dtype is not a float")
    with t.warnings.silence():
        return apply(t, np.sqrt, variance, out=None if variance.is_scalar else variance)


def positive(t: Recorder, count: Any, text: str | None, otherwise: float = 0) -> Any:
    """The count; but where it is not above 0, another number and a warning."""
    assert text is not None
    if _is_above_zero(t, count):
        return count
    if not is_eager(t, count):
        flags = t.warn_where(apply(t, np.less_equal, count, 0).node, text)
        chosen = choose(t, Array.of(t, flags), otherwise, count)
        return Array.result(t, chosen.node, chosen.storage.order)
    if arithmetic(t, operator.le, count, 0):
        t.warnings.always(text)
        return otherwise
    return count


def _is_above_zero(t: Recorder, count: Any) -> bool:
    return isinstance(count, Expr) and t.sizes.expect(Condition.at_least(count, 1))


def _empty_mean(x: Any) -> Any:
    return x[:0].mean()


def _variance(x: Any) -> Any:
    return x.var()


def squared_magnitude(t: Recorder, x: Array) -> Array:
    if x.dtype.kind != "c":
        return apply(t, np.multiply, x, x)
    dtype = real_dtype(x.dtype)
    halves = (t.map(op, dtype, x.node) for op in ("real", "imag"))
    with t.warnings.operation("multiply"):
        node = t.map("add", dtype, *(t.map("square", dtype, half) for half in halves))
    return Array.result(t, node, elementwise_order(t, x.shape, [x]))


def _sum_dtype(x: Array, wanted: Any) -> DType | None:
    if wanted is not None:
        return as_dtype(wanted)
    return None if kind_of(x.dtype) in "fc" else FLOAT64


def _count(t: Recorder, x: Array, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return product([x.shape[a] for a in as_axes(t, axis, x.ndim)])
    return sum_(t, broadcast_to(t, where, x.shape), axis, INT64, keepdims=keepdims)


def divided(t: Recorder, total: Array, count: Any, dtype: DType) -> Array:
    """float16 and the integers cannot hold a count, so they divide in float64."""
    wide = total.dtype if total.dtype.char in "fdFD" else FLOAT64
    name = "divide"
    if total.is_scalar:
        name = operator_name(
            name, np.promote_types(total.dtype, INT64), total.dtype, INT64
        )
    is_safe = _is_above_zero(t, count)
    with t.warnings.silence() if is_safe and wide.kind != "c" else nullcontext():
        with t.warnings.operation(name):
            operands = t.cast(total.node, wide), node_as(t, count, wide)
            node = t.map("divide", wide, *operands)
            node = node if total.is_scalar else t.cast(node, dtype)
        return Array.result(t, t.cast(node, dtype), total.kept_order())
