"""Medians and quantiles, from the two elements between which each lies."""

from typing import Any

import numpy as np

from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import FLOAT64, INT64
from tensolve.graph.nodes import Gather
from tensolve.graph.selection import Ranking
from tensolve.plan.selection.ranks import (
    Ranks,
    by_network,
    by_routine,
    with_method,
    written_out_length,
)
from tensolve.plan.selection.spans import Span
from tensolve.plan.selection.writer import (
    Expansion,
    anywhere,
    element,
    is_real,
    joined,
    require,
)
from tensolve.symbolic import ZERO, Expr, as_expr, product

_ROUNDINGS = {"linear": "floor", "lower": "floor", "higher": "ceil", "nearest": "rint"}


class Rows:
    """An array as rows to be put in order. What it gives leads with one more axis."""

    def __init__(self, w: Expansion, x: Value, axis: tuple[int, ...] | None) -> None:
        self.axes = tuple(range(x.ndim) if axis is None else sorted(axis))
        require(self.axes and is_real(x.dtype) and 0 not in x.shape)
        self.w, self.x = w, x
        self.batch = tuple(n for a, n in enumerate(x.shape) if a not in self.axes)
        self.length = product(x.shape[a] for a in self.axes)
        self.skips_nan = w.name.startswith("nan") and x.dtype.kind == "f"

    def pinned_length(self) -> int | None:
        """That of many short rows, for which a kernel has a network of its own."""
        return None if self.skips_nan else written_out_length(self.w, self.x, self.axes)

    def count(self) -> Value:
        """Of the numbers in each row."""
        if not self.skips_nan:
            return self.w.number(self.length, INT64)
        return (~self.x.map("isnan")).cast(INT64).sum(self.axes)

    def by_network(self, rank: int) -> Value:
        return by_network(self.w, self.x, self.axes, f"{rank} or nan ranked")

    def by_routine(self, ranks: Ranks) -> Value:
        spreads_nan = self.x.dtype.kind == "f" and not self.skips_nan
        how = Ranking(self.axes, 0, spreads_nan=spreads_nan)
        return by_routine(
            self.w, self.x, ranks, with_method(self.w, self.x, ranks, how)
        )

    def pairs(self, low: Value, high: Value) -> list[Value]:
        """The elements of these ranks, which differ by row if NaN is skipped."""
        w, x, span, shape = self.w, self.x, Span(ZERO, self.length), low.shape
        if not (self.skips_nan and self.batch):
            # Side by side, the two are found in one pass.
            ranks = joined([low.ravel().expand(1), high.ravel().expand(1)], 1).ravel()
            both = self.by_routine(ranks)
            return [both.slice(0, start, product(shape), 2) for start in (0, 1)]
        require(w.at_least(self.length, 1))
        how = with_method(w, x, span, Ranking(self.axes, len(self.batch)))
        ordered = by_routine(w, x, span, how).node
        axes = range(len(shape) - len(self.batch), len(shape))
        places = ((*axes, each.map("maximum", 0).node) for each in (low, high))
        return [Value(w, w.add(Gather, shape, x.dtype, ordered, at)) for at in places]

    def finish(self, result: Value, low: Value, doubts: list[Value]) -> list[Value]:
        """NumPy warns of an empty row, and of a result that is newly not finite."""
        w = self.w
        if self.skips_nan or not w.at_least(self.length, 1):
            doubts.append(self.count().equals(0))
        if low.dtype.kind == "f":
            doubts.append(~result.map("isfinite") & ~low.map("isnan"))
        first, *others = map(anywhere, doubts) if doubts else [None]
        result = _with_shape(result, w.returned.shape)
        for other in others:
            first |= other  # type: ignore[operator]
        return [result if first is None else w.unless(first, result)]


def _with_shape(x: Value, shape: tuple[Expr, ...]) -> Value:
    """It differs only in axes of one element."""
    long = iter(axis for axis, n in enumerate(x.shape) if n != 1)
    return x.view(shape, [None if n == 1 else next(long) for n in shape])


def median(w: Expansion, x: Value, axis: Any, keepdims: bool) -> list[Value]:
    rows, dtype = Rows(w, x, axis), w.returned.dtype
    if length := rows.pinned_length():
        low, high = (rows.by_network(k) for k in ((length - 1) // 2, length // 2))
        if length % 2:
            # A mean starts from 0.0, which shows if the middle is -0.0.
            return [_with_shape(low.cast(dtype) + 0, w.returned.shape)]
    elif rows.skips_nan:
        count = rows.count()
        low, high = rows.pairs(*((count - k).map("right_shift", 1) for k in (1, 0)))
    else:
        pair = rows.by_routine(Span((rows.length - 1) // 2, as_expr(2)))
        low, is_odd = element(pair, 0), w.number(rows.length % 2, INT64).equals(1)
        high = is_odd.choose(low, element(pair, 1))
    return rows.finish((low.cast(dtype) + 0 + high.cast(dtype)) / 2, low, [])


def quantile(
    w: Expansion, x: Value, q: Any, method: str, axis: Any, keepdims: bool
) -> list[Value]:
    rows, dtype = Rows(w, x, axis), w.returned.dtype
    is_percent, blends = w.name.endswith("percentile"), method == "linear"
    given = q.dtype if isinstance(q, Value) else INT64 if type(q) is not float else None
    require(given is None or given == FLOAT64 or (given.kind in "iu" and is_percent))
    require(method in _ROUNDINGS and is_real(dtype) and getattr(q, "ndim", 0) < 2)
    levels = w.number(q, FLOAT64)
    number = levels.constant if not levels.ndim else None
    levels = (levels / 100 if is_percent else levels).ravel()
    require(0 not in levels.shape)
    is_valid = (levels >= 0) & (levels <= 1)
    shape = (*levels.shape, *rows.batch)

    def each(vector: Value) -> Value:
        return vector.spread(shape, range(1, len(shape)))

    levels, last = is_valid.choose(levels, 0), rows.count() - 1
    place = (each(levels) if rows.skips_nan else levels) * last.cast(FLOAT64)
    below = place.map(_ROUNDINGS[method])
    rank, share = below.cast(INT64), place - below
    following = (rank + 1).map("minimum", last) if blends else rank
    if number is not None and (length := rows.pinned_length()):
        at = (length - 1) * np.clip(number / 100 if is_percent else number, 0, 1)
        k = int(getattr(np, _ROUNDINGS[method])(np.nan_to_num(at)))
        low, high = (rows.by_network(min(k + j, length - 1)) for j in (0, blends))
    else:
        low, high = rows.pairs(rank, following)
    if not blends:
        return rows.finish(low.cast(dtype), low.cast(INT64), [~is_valid])
    share = share if rows.skips_nan else each(share)
    rise = high - low
    from_low = low.cast(dtype) + rise.cast(dtype) * share.cast(dtype)
    from_high = high.cast(dtype) - rise.cast(dtype) * (1 - share).cast(dtype)
    doubts = [~is_valid, rise < 0] if x.dtype.kind == "i" else [~is_valid]
    return rows.finish((share >= 0.5).choose(from_high, from_low), low, doubts)


nanmedian, percentile, nanquantile, nanpercentile = median, quantile, quantile, quantile
