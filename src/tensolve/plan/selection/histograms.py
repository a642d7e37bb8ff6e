"""Histograms: each element's bin, and then a tally."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensolve.autodiff.values import Value, iota
from tensolve.autodiff.writer import FLOAT64, INT64
from tensolve.graph.selection import HISTOGRAM
from tensolve.plan.selection.searching import (
    INT32,
    is_disordered,
    neighbours,
    places,
)
from tensolve.plan.selection.tallies import alike, tally, terms_of
from tensolve.plan.selection.writer import (
    Expansion,
    anywhere,
    common_dtype,
    element,
    is_real,
    joined,
    require,
)
from tensolve.symbolic import Expr, as_expr, product

_MOST_EVEN_BINS = 1 << 20
_FEWEST_POINTS = 1000
"""NumPy takes as long to make the edges of a table as to count so many points."""


def _extremes(w: Expansion, x: Value, span: Any) -> Value:
    """A sample from which NumPy makes the same edges as from all of ``x``."""
    require(is_real(x.dtype) and x.ndim and 0 not in x.shape)
    if span is not None:
        return x.zeros((as_expr(2),))
    has_any, axes = w.number(product(x.shape), INT64) > 0, range(x.ndim)
    ends = enumerate(("minimum", "maximum"))  # Those of an empty array are 0 and 1.
    return joined(has_any.choose(x.reduce(op, axes), default) for default, op in ends)


class _Binned(NamedTuple):
    """Each element's bin, whether it has one, and whether to doubt all that."""

    bins: Value
    is_inside: Value
    doubt: Value


def _by_search(w: Expansion, x: Value, edges: Value) -> _Binned:
    dtype, count = common_dtype(x, edges), edges.shape[0] - 1
    x, edges = x.cast(dtype), edges.cast(dtype)
    found = places(w, edges, x, "right", INT32).cast(INT64) - 1
    is_inside = (x >= element(edges, 0)) & (x <= element(edges, count))
    return _Binned(found.map("minimum", count - 1), is_inside, is_disordered(w, edges))


def _by_arithmetic(w: Expansion, x: Value, edges: Value, span: Any) -> _Binned:
    """Find the nearest edge, make it as ``np.linspace`` does, and compare with that."""
    count, dtype = edges.shape[0] - 1, edges.dtype
    require(common_dtype(x, edges) == dtype and w.at_least(_MOST_EVEN_BINS, count))
    is_wide = span is not None and x.dtype.kind != "f" and x.dtype.itemsize == 8
    x, first, last = x.cast(dtype), element(edges, 0), element(edges, count)
    start, stop = first, last
    if span is not None:
        start, stop = (w.number(end, FLOAT64) for end in _items(w, span, 2))

    def edge(number: Value) -> Value:
        return (number.cast(start.dtype) * ((stop - start) / count) + start).cast(dtype)

    scale, numbers = x.like(count) / (last - first), iota(w, count).cast(dtype)
    lower = edges.slice(0, 0, count)
    drift = ((lower - first) * scale - numbers).map("absolute")
    doubt = anywhere(~((drift <= 0.25) & edge(numbers).equals(lower)))
    if is_wide:  # NumPy compares integers with the ends of a given range exactly.
        doubt |= first.map("absolute").map("maximum", last.map("absolute")) >= 2.0**53
    is_inside = (x >= first) & (x <= last)
    nearest = is_inside.choose((x - first) * scale, 0).map("rint")
    found = (x < edge(nearest)).choose(nearest - 1, nearest).cast(INT32)
    # In doubt it may be anything, and must still lie within the table.
    safe = found.cast(np.dtype(np.uint32)).map("minimum", count - 1)
    return _Binned(safe.cast(INT64), is_inside, doubt)


def _items(w: Expansion, given: Any, count: int) -> list[Any]:
    if isinstance(given, Value):
        require(given.ndim and w.at_least(given.shape[0], count))
        return [element(given, number) for number in range(count)]
    require(isinstance(given, tuple) and len(given) == count)
    return list(given)


def _histogram(
    w: Expansion,
    axes: Sequence[_Binned],
    edges: Sequence[Value],
    density: bool,
    weights: Value | None,
) -> Value:
    shape, (label, is_inside, doubt) = w.returned.shape, axes[0]
    require(weights is None or weights.dtype.char in "fd")
    for other, extent in zip(axes[1:], shape[1:], strict=True):
        label = label * extent + other.bins
        is_inside, doubt = is_inside & other.is_inside, doubt | other.doubt
    bins = product(shape)
    totals = tally(
        w, is_inside.choose(label, bins), terms_of(w, label, weights), bins + 1
    )
    table = totals.slice(0, 0, bins).reshape(shape).cast(w.returned.dtype)
    if density:
        whole = table.sum(range(len(shape)))
        for axis, own in enumerate(edges):
            before, after = neighbours(own)
            others = (a for a in range(len(shape)) if a != axis)
            table /= (after - before).cast(table.dtype).spread(shape, others)
        table /= whole
    if density or weights is not None:
        doubt |= anywhere(~table.map("isfinite"))
    return w.unless(doubt, table)


def histogram(
    w: Expansion, x: Value, bins: Any, span: Any, density: bool, weights: Value | None
) -> list[Value]:
    require(not isinstance(bins, str) and 0 not in (*x.shape, *w.returned.shape))
    if isinstance(bins, Value):
        require(x.ndim and bins.shape == w.call.returns[1].shape)
        edges, binned = bins, _by_search(w, x, bins)
    else:
        arguments = _extremes(w, x, span), bins, span
        (edges,) = w.library("numpy:histogram_bin_edges", arguments, w.call.returns[1:])
        binned = _by_arithmetic(w, x, edges, span)
    return [_histogram(w, [binned], [edges], density, weights), edges]


def histogramdd(
    w: Expansion,
    columns: Sequence[Value],
    bins: Any,
    spans: Any,
    density: bool,
    weights: Value | None,
) -> list[Value]:
    first, dtype = columns[0], common_dtype(*columns)
    require(first.ndim == 1 and 0 not in w.returned.shape)
    require(not w.at_least(_FEWEST_POINTS, first.shape[0]))
    samples = [alike(w, first, column).cast(dtype) for column in columns]
    each = [None] * len(samples) if spans is None else _items(w, spans, len(samples))
    ends = tuple(map(partial(_extremes, w), samples, each))
    _, *edges = w.library(HISTOGRAM, (ends, bins, spans), w.call.returns)
    axes = [
        _by_arithmetic(w, sample, own, span)
        if isinstance(given, Expr)
        else _by_search(w, sample, own)
        for sample, own, given, span in zip(samples, edges, bins, each, strict=True)
    ]
    return [_histogram(w, axes, edges, density, weights), *edges]


def histogram2d(w: Expansion, x: Value, y: Value, *options: Any) -> list[Value]:
    return histogramdd(w, (x, y), *options)
