"""Searches of a sorted table, and what is built on them."""

from typing import Any

import numpy as np

from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import FLOAT64, INT64
from tensolve.graph.nodes import Call, DType, Result, Returned
from tensolve.graph.selection import RANKED, SEARCH
from tensolve.plan.selection.ranks import sorted_vector
from tensolve.plan.selection.writer import (
    Expansion,
    anywhere,
    common_dtype,
    element,
    is_real,
    require,
)
from tensolve.symbolic import product

INT32 = np.dtype(np.int32)

_LONGEST_SCANNED = 20
"""Each key is compared with all of a table this short."""

_HALVINGS = 5, 8, 12, 20

_ELEMENTS_PER_KEY = 32
"""With fewer keys, even one pass over the table takes longer than NumPy's search."""


def places(w: Expansion, table: Value, keys: Value, side: str, dtype: DType) -> Value:
    """As ``np.searchsorted``, for operands of one dtype.

    From "any" side, a key that the table has is at its place, and no more is known.
    """
    require(table.ndim == 1 and 0 not in (*table.shape, *keys.shape))
    (length,) = table.shape
    if w.at_least(_LONGEST_SCANNED, length):
        # Put this way round, a NaN comes after the whole table.
        is_beyond = table.map(
            "greater" if side == "right" else "greater_equal", _column(keys)
        )
        counter = np.dtype(f"i{max(keys.dtype.itemsize, 4)}")
        return (~is_beyond).cast(counter).sum([keys.ndim]).cast(dtype)
    require(w.has_routines and w.at_least(2**31 - 2, length) and w.at_least(length, 1))
    require(not w.at_least(length, _ELEMENTS_PER_KEY * product(keys.shape)))
    returned = Returned(keys.shape, dtype, tuple(range(keys.ndim)))
    return w.library(SEARCH, (table, keys, side, dtype.name), [returned])[0]


def _bisected(w: Expansion, table: Value, key: Value, side: str) -> Value:
    """NumPy's own halvings, written out for one key in a step of a loop."""
    require(table.ndim == 1 and w.at_least(length := table.shape[0], 1))
    steps = next((n for n in _HALVINGS if w.at_least((1 << n) - 1, length)), 0)
    require(steps)
    low, high = w.number(0, INT64), w.number(length, INT64)
    for _ in range(steps):
        middle = (low + high).map("right_shift", 1)
        seen = table.take(middle.map("minimum", length - 1))
        passes = _precedes(seen, key) if side == "left" else ~_precedes(key, seen)
        low = passes.choose((middle + 1).map("minimum", high), low)
        high = passes.choose(high, middle)
    return low


def _precedes(a: Value, b: Value) -> Value:
    return (
        (a < b) | (b.map("isnan") & ~a.map("isnan")) if a.dtype.kind == "f" else a < b
    )


def _column(keys: Value) -> Value:
    return keys.expand(keys.ndim)


def neighbours(table: Value) -> tuple[Value, Value]:
    return table.slice(0, 0, table.shape[0] - 1), table.slice(0, 1, table.shape[0] - 1)


def is_disordered(w: Expansion, table: Value) -> Value:
    """Or has a NaN."""
    require(table.ndim == 1 and w.at_least(table.shape[0], 2))
    before, after = neighbours(table)
    return anywhere(~(before <= after))


def searchsorted(
    w: Expansion, table: Value, keys: Value, side: Any = "left", sorter: Any = None
) -> list[Value]:
    require(side in ("left", "right") and table.ndim == 1)
    if sorter is not None:
        require(_is_order_of(sorter, table))
        table = Value(w, w.fresh(table.take(sorter).node))
    dtype = common_dtype(table, keys)
    table, keys = table.cast(dtype), keys.cast(dtype)
    if w.usage.is_in_loop and not keys.ndim and w.name == "searchsorted":
        return [_bisected(w, table, keys, side)]
    return [w.unless(is_disordered(w, table), places(w, table, keys, side, INT64))]


def _is_order_of(sorter: Value, table: Value) -> bool:
    """Whether it comes from a sort, and so is sure to be in range."""
    call = sorter.node.call if isinstance(sorter.node, Result) else None
    is_sort = isinstance(call, Call) and call.function in (RANKED, "numpy:argsort")
    if not is_sort or sorter.dtype != INT64 or sorter.shape != table.shape:
        return False
    assert isinstance(call, Call)
    is_order = dict(call.keywords).get("positions", True)
    return bool(is_order) and call.arguments[0].shape == table.shape


def digitize(w: Expansion, keys: Value, edges: Value, right: bool) -> list[Value]:
    return searchsorted(w, edges, keys, "left" if right else "right", None)


def interp(
    w: Expansion, x: Value, xp: Value, fp: Value, left: Any, right: Any, period: Any
) -> list[Value]:
    require(period is None and all(is_real(each.dtype) for each in (x, xp, fp)))
    require(xp.ndim == fp.ndim == 1 and w.at_least(xp.shape[0], 2))
    (length,) = xp.shape
    require(w.at_least(length, fp.shape[0]) and w.at_least(fp.shape[0], length))
    x, xp, fp = (each.cast(FLOAT64) for each in (x, xp, fp.slice(0, 0, length)))
    first, last, end = element(fp, 0), element(fp, length - 1), element(xp, length - 1)
    left, right = (
        default if given is None else w.number(given, FLOAT64)
        for given, default in ((left, first), (right, last))
    )
    require(not (left.ndim or right.ndim))

    def interval(found: Value) -> Value:
        return (found - 1).map("minimum", length - 2).map("maximum", 0)

    def with_ends(inside: Value) -> Value:
        inside = (x < element(xp, 0)).choose(left, x.equals(end).choose(last, inside))
        return (x > end).choose(right, inside)

    if w.usage.is_in_loop and not x.ndim:
        at = interval(_bisected(w, xp, x, "right"))
        return [
            with_ends(_on_line(x, *(y.take(at + k) for y in (xp, fp) for k in (0, 1))))
        ]
    run, rise = (after - before for before, after in map(neighbours, (xp, fp)))
    slopes = rise / (run > 0).choose(run, 1)
    is_sound = (run >= 0) & run.map("isfinite") & slopes.map("isfinite")
    at = interval(places(w, xp, x, "right", INT32).cast(INT64))
    inside = Value(w, w.fresh(slopes.node)).take(at) * (x - xp.take(at)) + fp.take(at)
    return [w.unless(~is_sound, with_ends(inside))]


def _on_line(x: Value, start: Value, end: Value, low: Value, high: Value) -> Value:
    """With NumPy's second and third tries, which matter beside an infinity."""
    slope = (high - low) / (end > start).choose(end - start, 1)
    value = slope * (x - start) + low
    value = value.map("isnan").choose(slope * (x - end) + high, value)
    is_level = value.map("isnan") & low.equals(high) & ~x.map("isnan")
    return (is_level | x.equals(start)).choose(low, value)


def isin(
    w: Expansion, x: Value, among: Value, is_unique: bool, inverts: bool, kind: Any
) -> list[Value]:
    dtype = common_dtype(x, among)
    # NumPy compares integers exactly, and relies on a promise of no repeats.
    require(dtype.kind != "f" or "f" in (x.dtype.kind, among.dtype.kind))
    require(kind is None and not is_unique and 0 not in (*x.shape, *among.shape))
    x, among, count = x.cast(dtype), among.cast(dtype), product(among.shape)
    if w.at_least(_LONGEST_SCANNED, count):
        found = _column(x).equals(among.ravel()).reduce("logical_or", [x.ndim])
    else:
        table = sorted_vector(w, among)
        at = places(w, table, x, "any", INT32).cast(INT64)
        found = table.take(at.map("minimum", count - 1)).equals(x)
    return [~found if inverts else found]
