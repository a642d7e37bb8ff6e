"""Counts and weighted sums by label, as scatters that threads share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensolve.autodiff.values import Value, iota
from tensolve.autodiff.writer import FLOAT64, INT64
from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import BindSize, Gather, Returned, Shape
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
    require(np.can_cast(labels.dtype, INT64) and w.at_least(labels.shape[0], 1))
    require(w.at_least(least, 0))
    weights = None if weights is None else _require_alike(w, labels, weights)
    # Without a sign, a negative label is the largest.
    unsigned = labels.cast(np.dtype(f"u{labels.dtype.itemsize}"))
    top = unsigned.reduce("maximum", [0]).cast(labels.dtype).cast(INT64)
    if w.call.binds:
        w.check((top < 0) | (top > _MOST_LABELS), "numpy:bincount", top.expand(0))
        length = (top + 1).map("maximum", least)
        w.append(BindSize, (), BOOL, *w.call.binds, length.node)
    return [_totals(w, labels, weights, *w.returned.shape)]


def _extremes(w: Expansion, x: Value, span: Any) -> Value:
    """A sample from which NumPy makes the same edges as from all of ``x``."""
    require(is_real(x.dtype) and x.ndim and w.at_least(product(x.shape), 1))
    if span is not None:
        return x.zeros((as_expr(2),))
    return joined(x.reduce(op, range(x.ndim)) for op in ("minimum", "maximum"))


def _bins_of(
    w: Expansion, x: Value, edges: Value, is_even: bool
) -> tuple[Value, Value, Value]:
    """Each element's bin, whether it has one, and whether to doubt all that."""
    dtype, bins = common_dtype(x, edges), edges.shape[0] - 1
    x, edges = x.cast(dtype), edges.cast(dtype)
    first, last = element(edges, 0), element(edges, bins)
    if is_even:
        require(w.at_least(2**31 - 2, bins))
        # Arithmetic finds the nearest edge, and the edge itself says which side.
        scale = x.like(bins) / (last - first)
        drift = (edges - first) * scale - iota(w, bins + 1).cast(dtype)
        doubt = anywhere(~(drift.map("absolute") <= 0.25))
        estimate = (x.map("fmax", first).map("fmin", last) - first) * scale + 0.5
        nearest = (
            estimate.cast(INT32).cast(INT64).map("maximum", 0).map("minimum", bins)
        )
        found = nearest - (x < edges.take(nearest)).cast(INT64)
    else:
        doubt = is_disordered(w, edges)
        found = places(w, edges, x, "right", INT32).cast(INT64) - 1
    found = found.map("minimum", bins - 1).map("maximum", 0)
    return found, (x >= first) & (x <= last), doubt


def _histogram(
    w: Expansion,
    samples: Sequence[Value],
    edges: Sequence[Value],
    are_even: Sequence[bool],
    density: bool,
    weights: Value | None,
) -> Value:
    shape, first = w.returned.shape, samples[0]
    if weights is not None:
        require(weights.dtype.char in "fd")
        weights = _require_alike(w, first, weights)
    label, is_inside, doubt = _bins_of(w, first, edges[0], are_even[0])
    for x, own, is_even in zip(samples[1:], edges[1:], are_even[1:], strict=True):
        found, is_kept, more = _bins_of(w, _require_alike(w, first, x), own, is_even)
        label = label * (own.shape[0] - 1) + found
        is_inside, doubt = is_inside & is_kept, doubt | more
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
    if is_even := not isinstance(bins, Value):
        arguments = _extremes(w, x, span), bins, span
        (bins,) = w.library("numpy:histogram_bin_edges", arguments, w.call.returns[1:])
    require(x.ndim and bins.shape == w.call.returns[1].shape)
    return [_histogram(w, [x], [bins], [is_even], density, weights), bins]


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
    dtype = common_dtype(x, y)
    x, y = x.cast(dtype), y.cast(dtype)
    ends = (
        _extremes(w, *pair) for pair in zip((x, y), spans or (None, None), strict=False)
    )
    returns: Sequence[Returned] = w.call.returns
    _, *edges = w.library("numpy:histogram2d", (*ends, bins, spans), returns)
    are_even = [isinstance(each, Expr) for each in bins]
    return [_histogram(w, [x, y], edges, are_even, density, weights), *edges]
