"""Library calls that sort, search, count or slide."""

from typing import Any

import numpy as np

from tensolve.graph.nodes import Returned, Shape
from tensolve.symbolic import ONE, ZERO, Condition
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import (
    as_size,
    dynamic_size,
    first_made,
    new_extent,
    require,
)
from tensolve.trace.eager import Method
from tensolve.trace.orders import note_short_axes
from tensolve.trace.recorder import INT64, Recorder, qualified_name
from tensolve.trace.rules.bounds import note_in_range
from tensolve.trace.rules.creation import asarray
from tensolve.trace.rules.library import call
from tensolve.trace.rules.operands import (
    MISSING,
    as_array,
    as_axes,
    as_axis,
    as_constant,
    as_extent,
    as_flag,
    as_operand,
    as_tuple,
)
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.shapes import with_rank
from tensolve.trace.strides import c_order

_ORDERINGS: dict[Any, Any] = {
    np.sort: np.sort,
    np.argsort: np.argsort,
    Method("argsort"): np.argsort,
}
_PARTITIONS: dict[Any, Any] = {
    np.partition: np.partition,
    np.argpartition: np.argpartition,
    Method("argpartition"): np.argpartition,
}
_SKIP_NAN = (np.nanpercentile, np.nanquantile)


def _sorted_shape(t: Recorder, x: Array, axis: Any) -> tuple[Shape, int | None]:
    if axis is None:
        return (x.size,), None
    return x.shape, as_axis(t, axis, x.ndim)


@rule_for_each(*_ORDERINGS)
def sort(
    t: Recorder,
    function: Any,
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    *,
    stable: Any = None,
) -> Array:
    x = as_array(t, a)
    shape, axis = _sorted_shape(t, x, axis)
    stable = None if stable is None else as_flag(t, stable)
    options = {"axis": axis, "kind": kind, "stable": stable}
    return call(t, _ORDERINGS[function], [shape], x, may_raise=False, **options)[0]


@rule(Method("sort"))
def sort_in_place(
    t: Recorder, x: Array, axis: Any = -1, *args: Any, **kwargs: Any
) -> None:
    x.write(sort(t, np.sort, x, as_constant(t, axis), *args, **kwargs).node)


@rule_for_each(*_PARTITIONS)
def partition(t: Recorder, function: Any, a: Any, kth: Any, axis: Any = -1) -> Array:
    x, function = as_array(t, a), _PARTITIONS[function]
    shape, axis = _sorted_shape(t, x, axis)
    moves = function is np.partition
    order = x.kept_order() if moves and axis is not None else c_order(len(shape))
    returns = [Returned(shape, x.dtype if moves else INT64, order)]
    if as_array(t, kth).ndim > 1:
        raise ValueError("`kth` has more than one axis")
    arguments = x.node, as_array(t, kth).node, axis
    (node,) = t.library(qualified_name(function), arguments, returns, may_raise=True)
    return Array.of(t, node, order)


@rule(Method("partition"))
def partition_in_place(t: Recorder, x: Array, kth: Any, axis: Any = -1) -> None:
    x.write(partition(t, np.partition, x, kth, as_constant(t, axis)).node)


def _reduced(t: Recorder, x: Array, axis: Any, keepdims: Any) -> tuple[Shape, Any]:
    """The shape that is left, and the keywords that ask for it."""
    axes = as_axes(t, axis if axis is None else as_tuple(axis), x.ndim)
    keeps = as_flag(t, keepdims)
    left = (
        ONE if a in axes else n for a, n in enumerate(x.shape) if keeps or a not in axes
    )
    return tuple(left), {"axis": None if axis is None else axes, "keepdims": keeps}


@rule_for_each(np.median, np.nanmedian)
def median(
    t: Recorder, function: Any, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Array:
    x = as_array(t, a)
    shape, options = _reduced(t, x, axis, keepdims)
    with t.warnings.operation("", relays=True):
        (result,) = call(t, function, [shape], x, may_raise=False, **options)
    note_short_axes(t, [x])
    return result


@rule_for_each(np.percentile, np.quantile, *_SKIP_NAN)
def percentile(
    t: Recorder,
    function: Any,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: Any = "linear",
    keepdims: Any = False,
) -> Array:
    x, q = as_array(t, a), as_operand(t, q)
    shape, options = _reduced(t, x, axis, keepdims)
    if function in _SKIP_NAN:
        require(t, Condition.at_least(x.size, 1))
    shape = (*getattr(q, "shape", ()), *shape)
    with t.warnings.operation("", relays=function in _SKIP_NAN):
        (result,) = call(t, function, [shape], x, q, method=method, **options)
    # There, a NaN among the values would give the result the array's dtype.
    may_pass_nan = result.is_scalar or function in _SKIP_NAN
    if may_pass_nan and x.dtype.kind == "f" and result.dtype != x.dtype:
        raise TypeError(f"`q` is wider than {x.dtype}")
    note_short_axes(t, [x])
    return result


def _optional(t: Recorder, value: Any) -> Array | None:
    return None if value is None else as_array(t, value)


@rule(np.searchsorted, Method("searchsorted"))
def searchsorted(
    t: Recorder, a: Any, v: Any, side: Any = "left", sorter: Any = None
) -> Array:
    keys, sorter = as_array(t, v), _optional(t, sorter)
    args = as_array(t, a), keys, side, sorter
    may_raise = sorter is not None
    return call(t, np.searchsorted, [keys.shape], *args, may_raise=may_raise)[0]


@rule(np.digitize)
def digitize(t: Recorder, x: Any, bins: Any, right: Any = False) -> Array:
    values, edges = as_array(t, x), as_array(t, bins)
    return call(t, np.digitize, [values.shape], values, edges, as_flag(t, right))[0]


@rule(np.isin)
def isin(
    t: Recorder,
    element: Any,
    test_elements: Any,
    assume_unique: Any = False,
    invert: Any = False,
    *,
    kind: Any = None,
) -> Array:
    x, among = as_array(t, element), as_array(t, test_elements)
    flags, may_raise = (as_flag(t, assume_unique), as_flag(t, invert)), kind == "table"
    return call(
        t, np.isin, [x.shape], x, among, *flags, may_raise=may_raise, kind=kind
    )[0]


@rule(np.interp)
def interp(
    t: Recorder,
    x: Any,
    xp: Any,
    fp: Any,
    left: Any = None,
    right: Any = None,
    period: Any = None,
) -> Array:
    arrays = [as_array(t, each) for each in (x, xp, fp)]
    return call(t, np.interp, [arrays[0].shape], *arrays, left, right, period)[0]


@rule_for_each(np.convolve, np.correlate)
def slide(t: Recorder, function: Any, a: Any, v: Any, mode: Any = MISSING) -> Array:
    first, second = as_array(t, a), as_array(t, v)
    (m,), (n,) = with_rank(first, 1).shape, with_rank(second, 1).shape
    if mode is MISSING:
        mode = "full" if function is np.convolve else "valid"
    cut = ZERO if mode == "full" else t.sizes.lesser(n, m) - 1
    length = m + n - 1 - {"full": 0, "same": 1, "valid": 2}[mode] * cut
    return call(t, function, [(dynamic_size(t, length),)], first, second, mode)[0]


@rule(np.histogram)
def histogram(
    t: Recorder,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> tuple[Array, ...]:
    if isinstance(bins, str):
        count = t.sizes.symbol(None, 1).expr
    elif as_array(t, bins).ndim:
        bins = asarray(t, bins)
        count = new_extent(t, bins.shape[0] - 1)
    else:
        count = bins = as_extent(t, bins)
    args = as_array(t, a), bins, range, as_flag(t, density), _optional(t, weights)
    with t.warnings.operation("", relays=True):
        counts, edges = call(t, np.histogram, [(count,), (count + 1,)], *args)
    return counts, bins if isinstance(bins, Array) else edges


@rule(np.bincount)
def bincount(t: Recorder, x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    labels, least = as_array(t, x), as_size(t, minlength)
    if not isinstance(x, Array) and labels.dtype.kind != "i":
        raise TypeError("it is not given integers")
    if (
        weights is not None
        and t.sizes.decide(Condition.at_least(labels.size, 1)) is None
    ):
        raise Unsupported(
            "the dtype of `np.bincount` depends on whether any label is left",
            "keep the labels whole, and give the unwanted ones a weight of 0",
        )
    # Counts of the same labels are equally long, so they can be combined.
    key = bincount, first_made(t, labels.node), least
    if key not in t.memo:
        is_long = not t.sizes.depends_on_data(least) and t.sizes.at_least(least, 2)
        t.memo[key] = t.sizes.symbol(None, 2 if is_long else 0).expr
    args = labels, _optional(t, weights), least
    (totals,) = call(t, np.bincount, [(t.memo[key],)], *args)
    note_in_range(t, labels, t.memo[key])
    return totals
