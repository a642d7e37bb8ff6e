"""Counts and weighted sums by label, as scatters that threads share."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensolve.autodiff.values import Value, iota
from tensolve.autodiff.writer import FLOAT64, INT64
from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import BindSize, Gather, Shape
from tensolve.plan.reductions import ChunkedUpdate
from tensolve.plan.selection.searching import (
    INT32,
    is_disordered,
    neighbours,
    places,
)
from tensolve.plan.selection.writer import (
    Expansion,
    anywhere,
    common_dtype,
    element,
    is_real,
    joined,
    require,
)
from tensolve.symbolic import Expr, as_expr, minimum, product

_FEWEST_SHARED = 1 << 16
_MOST_CHUNKS = 64
_GAP = 16
"""Elements between the totals of two chunks, so that they share no cache line."""

_MOST_LABELS = 1 << 60
_MOST_EVEN_BINS = 1 << 20
_FEWEST_PAIRS = 1000
"""NumPy takes as long to make the edges of a table as to count so many pairs."""


def _totals(w: Expansion, labels: Value, weights: Value | None, bins: Expr) -> Value:
    """The labels are in range. Each chunk of them has totals of its own."""
    require(w.has_routines)
    labels, count = labels.ravel().cast(INT64), product(labels.shape)
    terms = labels.like(1) if weights is None else weights.ravel().cast(FLOAT64)
    shape: Shape = (bins,)
    if not w.at_least(_FEWEST_SHARED, count):
        wanted = 4 * (count // (32 * bins + _FEWEST_SHARED))
        shape = -minimum(-minimum(wanted, _MOST_CHUNKS), -1), bins + _GAP
    table = w.fresh(terms.zeros(shape).node)
    row = w.block(table, shape[1:]) if shape[1:] else table
    target = w.add(Gather, labels.shape, table.dtype, row, (labels.node,))
    form = table.shape, table.dtype, target, terms.broadcast(labels.shape).node, "add"
    totals = Value(w, w.append(ChunkedUpdate, *form))
    return totals.slice(1, 0, bins).sum([0]) if shape[1:] else totals


def _require_alike(w: Expansion, x: Value, other: Value) -> Value:
    require(x.ndim == other.ndim and other.dtype.kind != "c")
    for axis, (ours, theirs) in enumerate(zip(x.shape, other.shape, strict=True)):
        require(w.at_least(ours, theirs) and w.at_least(theirs, ours))
        other = other.slice(axis, 0, ours)
    return other


def bincount(
    w: Expansion, labels: Value, weights: Value | None, least: Expr
) -> list[Value]:
    require(labels.ndim == 1 and labels.dtype.kind in "iu")
    require(np.can_cast(labels.dtype, INT64) and labels.shape[0] != 0)
    require(w.at_least(least, 0))
    weights = None if weights is None else _require_alike(w, labels, weights)
    # Without a sign, a negative label is the largest.
    unsigned = labels.cast(np.dtype(f"u{labels.dtype.itemsize}"))
    top = unsigned.reduce("maximum", [0]).cast(labels.dtype).cast(INT64)
    if w.call.binds:
        w.check((top < 0) | (top > _MOST_LABELS), "numpy:bincount", top.expand(0))
        length = (top + (top.like(labels.shape[0]) > 0).cast(INT64)).map(
            "maximum", least
        )
        w.append(BindSize, (), BOOL, *w.call.binds, length.node)
    return [_totals(w, labels, weights, *w.returned.shape)]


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
    x, first, last = x.cast(dtype), element(edges, 0), element(edges, count)
    start, stop = first, last
    if span is not None:
        start, stop = (w.number(end, FLOAT64) for end in _pair(w, span))

    def edge(number: Value) -> Value:
        return (number.cast(start.dtype) * ((stop - start) / count) + start).cast(dtype)

    scale, numbers = x.like(count) / (last - first), iota(w, count).cast(dtype)
    lower = edges.slice(0, 0, count)
    drift = ((lower - first) * scale - numbers).map("absolute")
    doubt = anywhere(~((drift <= 0.25) & edge(numbers).equals(lower)))
    is_inside = (x >= first) & (x <= last)
    nearest = is_inside.choose((x - first) * scale, 0).map("rint")
    found = (x < edge(nearest)).choose(nearest - 1, nearest).cast(INT32)
    # In doubt it may be anything, and must still lie within the table.
    safe = found.cast(np.dtype(np.uint32)).map("minimum", count - 1)
    return _Binned(safe.cast(INT64), is_inside, doubt)


def _pair(w: Expansion, span: Any) -> list[Any]:
    if isinstance(span, Value):
        require(span.ndim == 1 and w.at_least(span.shape[0], 2))
        return [element(span, 0), element(span, 1)]
    require(isinstance(span, tuple) and len(span) == 2)
    return list(span)


def _histogram(
    w: Expansion,
    axes: Sequence[_Binned],
    edges: Sequence[Value],
    density: bool,
    weights: Value | None,
) -> Value:
    shape, (label, is_inside, doubt) = w.returned.shape, axes[0]
    if weights is not None:
        require(weights.dtype.char in "fd")
        weights = _require_alike(w, label, weights)
    for other, extent in zip(axes[1:], shape[1:], strict=True):
        label = label * extent + other.bins
        is_inside, doubt = is_inside & other.is_inside, doubt | other.doubt
    bins = product(shape)
    totals = _totals(w, is_inside.choose(label, bins), weights, bins + 1)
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


def histogram2d(
    w: Expansion,
    x: Value,
    y: Value,
    bins: Any,
    spans: Any,
    density: bool,
    weights: Value | None,
) -> list[Value]:
    require(x.ndim == y.ndim == 1 and 0 not in w.returned.shape)
    require(not w.at_least(_FEWEST_PAIRS, x.shape[0]))
    dtype = common_dtype(x, y)
    samples = x.cast(dtype), _require_alike(w, x, y).cast(dtype)
    each = [None, None] if spans is None else _pair(w, spans)
    ends = map(partial(_extremes, w), samples, each)
    _, *edges = w.library("numpy:histogram2d", (*ends, bins, spans), w.call.returns)
    axes = [
        _by_arithmetic(w, sample, own, span)
        if isinstance(given, Expr)
        else _by_search(w, sample, own)
        for sample, own, given, span in zip(samples, edges, bins, each, strict=True)
    ]
    return [_histogram(w, axes, edges, density, weights), *edges]
