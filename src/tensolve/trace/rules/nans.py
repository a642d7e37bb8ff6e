"""Reductions that pass over NaN."""

from typing import Any

import numpy as np

from tensolve.trace.arrays import Array
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.rules import averages
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.operands import MISSING, as_array, deliver
from tensolve.trace.rules.reductions import all_, position, reduce, sum_
from tensolve.trace.rules.registry import RULES, rule, rule_for_each
from tensolve.trace.rules.ufuncs import any_true, apply
from tensolve.trace.rules.wordings import ALL_NAN, ALL_NAN_AXIS, EMPTY_MEAN, NO_FREEDOM

_NEUTRAL: dict[Any, tuple[Any, float]] = {
    np.nansum: (np.sum, 0),
    np.nanprod: (np.prod, 1),
    np.nancumsum: (np.cumsum, 0),
    np.nancumprod: (np.cumprod, 1),
}
_POSITIONS: dict[Any, tuple[Any, float]] = {
    np.nanargmin: (np.argmin, np.inf),
    np.nanargmax: (np.argmax, -np.inf),
}


def _replaced(t: Recorder, x: Array, value: float) -> Array:
    if x.dtype.kind not in "fc":
        return x
    return _in_copy(t, x, value, x)


def _in_copy(t: Recorder, x: Array, for_nan: float, otherwise: Array) -> Array:
    """NumPy copies ``x``, which gives another order than a ufunc if an axis repeats."""
    chosen = choose(t, apply(t, np.isnan, x), for_nan, otherwise)
    return Array.of(t, chosen.node, x.kept_order())


@rule_for_each(*_NEUTRAL)
def fold(t: Recorder, function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    plain, neutral = _NEUTRAL[function]
    return RULES[plain](t, _replaced(t, as_array(t, a), neutral), *args, **kwargs)


@rule_for_each(np.nanmin, np.nanmax)
def extreme(
    t: Recorder, function: Any, a: Any, axis: Any = None, *args: Any, **kwargs: Any
) -> Array:
    ufunc = np.fmin if function is np.nanmin else np.fmax
    result = reduce(t, ufunc, a, axis, None, *args, **kwargs)
    if result.dtype.kind in "biu":
        return result
    text = ALL_NAN if isinstance(a, Array) and not a.is_scalar else ALL_NAN_AXIS
    hopeless = t.warn_where(t.map("isnan", BOOL, result.node), text)
    if result.dtype.kind == "c" or result.is_view or result.storage.order is None:
        return result
    nan = t.constant(np.nan, result.dtype)
    node = t.map("where", result.dtype, hopeless, nan, result.node)
    if result.is_scalar:
        return Array.result(t, node)
    result.write(node)
    return result


@rule_for_each(*_POSITIONS)
def extreme_position(
    t: Recorder, function: Any, a: Any, axis: Any = None, **kwargs: Any
) -> Array:
    x, (plain, worst) = as_array(t, a), _POSITIONS[function]
    if x.dtype.kind in "fc" and 0 not in x.shape:
        hopeless = any_true(t, all_(t, apply(t, np.isnan, x), axis).node)
        some = t.map("greater", BOOL, t.size(x.size), t.constant(0, INT64))
        t.check(t.map("logical_and", BOOL, hopeless, some), reject_all_nan)
    return position(t, plain, _replaced(t, x, worst), axis, **kwargs)


def reject_all_nan() -> None:
    np.nanargmin([np.nan])


def _count(t: Recorder, x: Array, axis: Any, keepdims: Any, where: Any) -> Array:
    known = apply(t, np.logical_not, apply(t, np.isnan, x))
    return sum_(t, known, axis, INT64, keepdims=keepdims, where=where)


def _require_inexact(total: Array) -> Array:
    if total.dtype.kind not in "fc":
        raise TypeError("the result is not a float")
    return total


@rule(np.nanmean)
def nanmean(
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
    if x.dtype.kind not in "fc":
        return averages.mean(t, x, axis, dtype, out, keepdims, where=where)
    total = _total(t, x, axis, dtype, out, keepdims, where=where)
    count = averages.positive(t, _count(t, x, axis, keepdims, where), EMPTY_MEAN)
    return deliver(t, _divided(t, total, count), out)


def _total(t: Recorder, x: Array, *args: Any, **kwargs: Any) -> Array:
    return _require_inexact(sum_(t, _replaced(t, x, 0), *args, **kwargs))


def _divided(t: Recorder, total: Array, count: Any) -> Array:
    with t.warnings.silence():
        return averages.divided(t, total, count, total.dtype)


@rule(np.nanvar)
def nanvar(
    t: Recorder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    correction: Any = MISSING,
) -> Array:
    x, ddof = as_array(t, a), averages.lost_freedom(t, ddof, correction)
    if x.dtype.kind not in "fc":
        return averages.var(t, x, axis, dtype, out, ddof, keepdims, where=where)
    total = _total(t, x, axis, dtype, keepdims=True, where=where)
    centre = _divided(t, total, _count(t, x, axis, True, where))
    # What `where` leaves out must not warn, and NaN never does.
    values = x if where is True else choose(t, where, x, np.nan)
    with t.warnings.operation("subtract"):
        centred = t.cast(apply(t, np.subtract, values, centre).node, x.dtype)
    squares = averages.squared_magnitude(t, _in_copy(t, x, 0, Array.of(t, centred)))
    total = _require_inexact(sum_(t, squares, axis, dtype, out, keepdims, where=where))
    with t.warnings.silence():
        freedom = apply(t, np.subtract, _count(t, x, axis, keepdims, where), ddof)
    freedom = averages.positive(t, freedom, f"{NO_FREEDOM}.", np.nan)
    return deliver(t, _divided(t, total, freedom), out)


@rule(np.nanstd)
def nanstd(t: Recorder, *args: Any, **kwargs: Any) -> Array:
    return averages.deviation(t, nanvar(t, *args, **kwargs))
