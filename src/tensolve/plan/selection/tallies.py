"""Counts and sums by label, as scatters that threads share."""

from typing import Any

import numpy as np

from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import FLOAT64, INT64
from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import BindSize, Gather, Shape, Update
from tensolve.graph.selection import DISTINCT
from tensolve.kernel.nodes import identity
from tensolve.plan.reductions import ChunkedUpdate
from tensolve.plan.selection.writer import Expansion, Planning, require
from tensolve.symbolic import Expr, Symbol, minimum, product

FEWEST_SHARED = 1 << 16
_TERMS_PER_BIN = 32
_MOST_CHUNKS = 64
_GAP = 16
"""Elements between the totals of two chunks, so that they share no cache line."""

_MOST_LABELS = 1 << 60
_NARROW_RANGE = 1 << 12
_UINT64 = np.dtype(np.uint64)


def tally(
    w: Planning, labels: Value, terms: Value, bins: Expr, op: str = "add"
) -> Value:
    """The labels are in range. Each chunk of them has totals of its own."""
    require(w.has_routines)
    count, start = product(labels.shape), terms.like(identity(op, terms.dtype))
    labels, terms = labels.ravel().cast(INT64), terms.broadcast(labels.shape).ravel()
    shape: Shape = (bins,)
    if not w.at_least(FEWEST_SHARED, count):
        wanted = 4 * (count // (_TERMS_PER_BIN * bins + FEWEST_SHARED))
        shape = -minimum(-minimum(wanted, _MOST_CHUNKS), -1), bins + _GAP
    table = w.fresh(start.broadcast(shape).node)
    row = w.block(table, shape[1:]) if shape[1:] else table
    target = w.add(Gather, labels.shape, table.dtype, row, (labels.node,))
    form = table.shape, table.dtype, target, terms.node, op
    totals = Value(w, w.append(ChunkedUpdate, *form))
    return totals.slice(1, 0, bins).reduce(op, [0]) if shape[1:] else totals


def terms_of(w: Planning, labels: Value, weights: Value | None) -> Value:
    if weights is None:
        return w.number(1, INT64)
    return alike(w, labels, weights).cast(FLOAT64)


def alike(w: Planning, x: Value, other: Value) -> Value:
    """``other``, which must be real and as large, in the shape of ``x``."""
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
    terms = terms_of(w, labels, weights)
    if w.call.binds:
        # Without a sign, a negative label is the largest.
        unsigned = labels.cast(np.dtype(f"u{labels.dtype.itemsize}"))
        top = unsigned.reduce("maximum", [0]).cast(labels.dtype).cast(INT64)
        w.check((top < 0) | (top > _MOST_LABELS), "numpy:bincount", top.expand(0))
        length = (
            (top.like(labels.shape[0]) > 0).choose(top + 1, 0).map("maximum", least)
        )
        w.append(BindSize, (), BOOL, *w.call.binds, length.node)
    return [tally(w, labels, terms, w.returned.shape[0])]


def unique(
    w: Expansion,
    x: Value,
    has_index: bool,
    has_inverse: bool,
    has_counts: bool,
    axis: Any,
    equal_nan: bool,
) -> list[Value]:
    """Integers of a narrow range are counted. Of any others, none are."""
    require(x.dtype.kind in "iu" and not has_index and axis is None and w.call.binds)
    require(w.at_least(size := product(x.shape), 1))
    low, high = (x.reduce(op, range(x.ndim)) for op in ("minimum", "maximum"))
    width = high.cast(_UINT64) - low.cast(_UINT64)
    is_narrow = width < width.like(size // 2 + _NARROW_RANGE)

    def bound(name: str, value: Value) -> Expr:
        symbol = Symbol(f"{w.call.binds[0].name}_{name}")
        w.append(BindSize, (), BOOL, symbol, is_narrow.choose(value, 0).node)
        return symbol.expr

    bins, count = (
        bound("bins", width.cast(INT64) + 1),
        bound("counted", w.number(size, INT64)),
    )
    labels = x.ravel().slice(0, 0, count).cast(INT64) - low.cast(INT64)
    counts = tally(w, labels, w.number(1, INT64), bins)
    arguments = x, counts, low, has_inverse, has_counts
    return w.library(DISTINCT, arguments, w.call.returns, binds=w.call.binds)


def scatter(w: Planning, update: Update) -> None:
    """``ufunc.at`` into a small array, if the order of its steps cannot matter."""
    target, base, op = update.target, Value(w, update.base), update.combine
    assert op is not None
    require(isinstance(target, Gather) and target.operand is base.node)
    assert isinstance(target, Gather)
    require(update.value.dtype == base.dtype and 0 not in base.shape)
    bins, (count,) = product(base.shape), target.shape
    require(w.at_least(count, _TERMS_PER_BIN * bins + FEWEST_SHARED))
    labels = w.number(0, INT64)
    for place, extent in zip(target.coordinates, base.shape, strict=True):
        require(not isinstance(place, int))
        assert not isinstance(place, int)
        labels = labels * extent + Value(w, place)
    totals = tally(w, labels, Value(w, update.value), bins, op).reshape(base.shape)
    w.update(base.node, base.map(op, totals).node)
