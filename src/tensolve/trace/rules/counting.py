"""Library calls that find distinct values, count in two axes, fit or pack bits."""

import builtins
from typing import Any

import numpy as np

from tensolve.graph.selection import histogramdd as of_columns
from tensolve.symbolic import Condition, Expr
from tensolve.trace.arithmetic import pin
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import new_extent
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.library import call
from tensolve.trace.rules.operands import (
    as_array,
    as_axis,
    as_constant,
    as_extent,
    as_flag,
    same_shape,
)
from tensolve.trace.rules.registry import UfuncMethod, rule, rule_for_each
from tensolve.trace.rules.shapes import with_extent


def _some(t: Recorder, least: int = 0) -> Expr:
    return t.sizes.symbol(None, least).expr


@rule(np.unique)
def unique(
    t: Recorder,
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    x = as_array(t, ar)
    if not x.ndim:
        raise TypeError("it is given a scalar")
    flags = [as_flag(t, each) for each in (return_index, return_inverse, return_counts)]
    count = _some(t, int(bool(Condition.at_least(x.size, 1).decide())))
    values, inverse = (count,), x.shape
    if axis is not None:
        axis, t.order_is_unknown = as_axis(t, axis, x.ndim), True
        values, inverse = with_extent(x.shape, axis, count), (x.shape[axis],)  # type: ignore[assignment]
    others = zip([(count,), inverse, (count,)], flags, strict=True)
    shapes = [values, *(shape for shape, is_asked in others if is_asked)]
    found = call(t, np.unique, shapes, x, *flags, axis, equal_nan=as_flag(t, equal_nan))
    return tuple(found) if found[1:] else found[0]


@rule_for_each(np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d)
def combine_sets(t: Recorder, function: Any, ar1: Any, ar2: Any) -> Array:
    return call(t, function, [(_some(t),)], as_array(t, ar1), as_array(t, ar2))[0]


@rule(np.lexsort)
def lexsort(t: Recorder, keys: Any, axis: Any = -1) -> Array:
    if isinstance(keys, Array):
        shape = keys.shape[1:]
    else:
        keys = [as_array(t, key) for key in keys]
        shape = same_shape(t, *(key.shape for key in keys))
    if not shape:
        raise TypeError("the keys are scalars")
    return call(t, np.lexsort, [shape], keys, as_constant(t, axis))[0]


@rule(np.histogram2d)
def histogram2d(
    t: Recorder,
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> tuple[Array, ...]:
    is_pair = isinstance(bins, tuple | list) and len(bins) == 2
    if (
        not is_pair
        and (edges := as_array(t, bins)).ndim
        and not t.sizes.at_least(edges.shape[0], 3)
    ):
        raise TypeError("`bins` is an array of one or two counts")
    samples, each = (as_array(t, x), as_array(t, y)), bins if is_pair else (bins, bins)
    return _histogram(t, np.histogram2d, samples, each, range, density, weights)


@rule(np.histogramdd)
def histogramdd(
    t: Recorder,
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> tuple[Array, list[Array]]:
    if isinstance(sample, Array):
        _, width = sample.shape
        places = builtins.range(as_constant(t, width))
        sample = [getitem(t, sample, (slice(None), place)) for place in places]
    columns = tuple(as_array(t, column) for column in sample)
    if not isinstance(bins, tuple | list):
        bins = [as_extent(t, bins)] * len(columns)
    if any(x.ndim != 1 for x in columns) or len(bins) != len(columns):
        raise ValueError("it needs a vector and bins for each axis")
    table, *edges = _histogram(t, of_columns, (columns,), bins, range, density, weights)
    return table, edges


def _histogram(
    t: Recorder,
    function: Any,
    samples: tuple[Any, ...],
    bins: Any,
    spans: Any,
    density: Any,
    weights: Any,
) -> tuple[Array, ...]:
    given = [as_array(t, x) if as_array(t, x).ndim else as_extent(t, x) for x in bins]
    counts = [
        new_extent(t, x.shape[0] - 1) if isinstance(x, Array) else x for x in given
    ]
    shapes = [tuple(counts), *((count + 1,) for count in counts)]
    weights = None if weights is None else as_array(t, weights)
    args = *samples, given, spans, as_flag(t, density), weights
    with t.warnings.operation("", relays=True):
        table, *made = call(t, function, shapes, *args)
    t.order_is_unknown = True  # NumPy's is a part of a larger table.
    pairs = zip(given, made, strict=True)
    return table, *(old if isinstance(old, Array) else new for old, new in pairs)


@rule(np.polyfit)
def polyfit(
    t: Recorder, x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None
) -> Array:
    values, degree = as_array(t, y), as_constant(t, deg)
    shape = as_extent(t, degree + 1), *values.shape[1:]

    def sampled(places: Any, given: Any, *args: Any, w: Any) -> Any:
        weights = None if w is None else np.ones_like(w)
        return np.polyfit(np.ones_like(places), given, args[0], args[1], w=weights)

    weights = None if w is None else as_array(t, w)
    args = as_array(t, x), values, degree, pin(t, rcond)
    return call(t, np.polyfit, [shape], *args, sampled=sampled, w=weights)[0]


@rule(UfuncMethod("reduceat"))
def reduceat(
    t: Recorder, ufunc: Any, array: Any, indices: Any, axis: Any = 0, dtype: Any = None
) -> Array:
    x, starts = as_array(t, array), as_array(t, indices)
    if vars(np).get(ufunc.__name__, np) is not ufunc or starts.ndim != 1:
        raise TypeError("it is not one of NumPy's ufuncs, on a vector of indices")
    shape = with_extent(x.shape, axis := as_axis(t, axis, x.ndim), starts.shape[0])
    name = f"numpy:{ufunc.__name__}.reduceat"
    return call(t, ufunc.reduceat, [shape], x, starts, axis, dtype, name=name)[0]


@rule_for_each(np.packbits, np.unpackbits)
def pack(
    t: Recorder, function: Any, a: Any, /, axis: Any = None, *, bitorder: Any = "big"
) -> Array:
    x = as_array(t, a)
    axis = None if axis is None else as_axis(t, axis, x.ndim)
    shape = (x.size,) if axis is None else x.shape
    length, t.order_is_unknown = shape[axis or 0], len(shape) > 1
    packed = t.sizes.extent(t.sizes.floor_divide(length + 7, 8))
    shape = with_extent(
        shape, axis or 0, packed if function is np.packbits else 8 * length
    )
    options = {} if bitorder == "big" else {"bitorder": bitorder}
    return call(t, function, [shape], x, axis, **options)[0]
