"""The rules of sorts, sets and order statistics. Equal elements rank as they stand."""

import pkgutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.activity import RANKS
from tensolve.autodiff.scatters import added_at
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, joined
from tensolve.autodiff.writer import FLOAT64, INT64
from tensolve.symbolic import ONE, ZERO

_STRETCHES: dict[Any, float] = {
    "linear": 0,
    "interpolated_inverted_cdf": 1,
    "hazen": 1,
    "weibull": 2,
}
_STRETCHES |= {"median_unbiased": 4 / 3, "normal_unbiased": 5 / 4}
"""For each continuous method, by how much the span of its ranks exceeds the data's."""


def ranks(x: NDArray[Any], axes: tuple[int, ...] | None) -> NDArray[np.float64]:
    """Each element's place in sorted order over some axes, or NaN if it is NaN."""
    axes = tuple(range(x.ndim)) if axes is None else axes
    last = range(-len(axes), 0)
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], -1 if x.size else 0)
    places = np.empty(rows.shape)
    order = np.argsort(rows, stable=True)
    np.put_along_axis(places, order, np.arange(rows.shape[-1]), -1)
    places[np.isnan(rows)] = np.nan
    return np.moveaxis(places.reshape(moved.shape), last, axes)


def stable_order(x: Value, axis: int) -> Value:
    options: dict[str, Any] = {"axis": axis, "kind": None, "stable": True}
    return call("numpy:argsort", [x], [(x.shape, INT64)], **options)[0]


def _of_permutation(use: Use) -> Parts:
    given, g = use.arguments[0], use.g
    axis = use.keywords["axis"] if use.name == "sort" else use.arguments[2]
    x, axis = (given.ravel(), 0) if axis is None else (given, axis)
    if use.name == "partition":
        g = g.take_along(stable_order(use.results[0], axis), axis)
    target = Value(g.w, g.w.blank(x.shape, x.dtype)).take_along(
        stable_order(x, axis), axis
    )
    if 0 not in x.shape:
        yield given, Value(g.w, g.w.update(target.node, g.node)).reshape(given.shape)


def _of_quantile(use: Use) -> Parts:
    """The same quantile of the ranks tells between which two elements it lies."""
    (x, *levels), g, axes = use.arguments, use.g, use.keywords["axis"]
    (places,) = call(RANKS, [x, axes], [(x.shape, FLOAT64)])
    numbers = [q.cast(FLOAT64) if isinstance(q, Value) else q for q in levels]
    returns = [(g.shape, FLOAT64)]
    (place,) = call(use.function, [places, *numbers], returns, **use.keywords)
    axes = range(x.ndim) if axes is None else axes
    extra = g.ndim - x.ndim + (0 if use.keywords["keepdims"] else len(axes))
    shape, new = (*g.shape[:extra], *x.shape), [extra + axis for axis in axes]
    if not use.keywords["keepdims"]:
        g, place = g.spread(shape, new), place.spread(shape, new)
    weights = (1 - (places - place).map("absolute")).map("fmax", 0)
    yield x, (g * weights.cast(g.dtype)).sum(range(extra))
    method = use.keywords.get("method")
    if any(map(use.varies, levels)) and method in _STRETCHES:
        last = places.map("fmax", 0).reduce("maximum", axes).spread(x.shape, axes)
        low = place.map("floor").map("minimum", last - 1)
        rise = places.equals(low + 1).choose(x, places.equals(low).choose(-x, 0))
        moves = (place > 0) & (place < last) | g.like(method == "linear").equals(1)
        pace = (last + _STRETCHES[method]) / (100 if "percentile" in use.name else 1)
        slope = (moves & (last > 0)).choose(rise.cast(FLOAT64) * pace, 0)
        yield levels[0], (g.cast(FLOAT64) * slope).sum(range(extra, len(shape)))


def sources(y: NDArray[Any], x: NDArray[Any], axis: int | None) -> NDArray[np.int64]:
    """For each element or slice of ``y``, the first of ``x`` that equals it."""
    if axis is not None:
        return np.unique(x, return_index=True, axis=axis)[1].astype(np.int64)
    order = np.argsort(x, None, stable=True)
    return order[np.searchsorted(x.ravel(), y, sorter=order)].astype(np.int64)


def _of_set(use: Use) -> Parts:
    given, g = use.arguments[: 1 if use.name == "unique" else 2], use.g
    axis = use.arguments[4] if use.name == "unique" else None
    flat = [each.cast(g.dtype).ravel() for each in given]
    x = joined(flat, 0) if axis is None else given[0]
    arguments, returns = [use.results[0], x, axis], [((g.shape[axis or 0],), INT64)]
    (places,) = call(f"{__name__}:sources", arguments, returns)
    places = places.spread(g.shape, {*range(g.ndim)} - {axis or 0})
    total, start = added_at(x, places, g, axis or 0).ravel(), ZERO
    for each, (size,) in zip(given, (each.shape for each in flat), strict=True):
        yield each, total.slice(0, start, size).reshape(each.shape)
        start += size


def chosen(x: NDArray[Any], function: str, **options: Any) -> NDArray[np.int64]:
    """The flat place of the element that a filter picks, or the size for ``cval``."""
    order = np.argsort(np.append(x, options["cval"]), stable=True)
    places = np.empty(order.shape)
    places[order] = np.arange(len(order))
    options["cval"], select = places[-1], pkgutil.resolve_name(function)
    picked = select(places[:-1].reshape(x.shape), **options)
    return np.asarray(order[picked.astype(np.intp)], np.int64)


def _of_rank_filter(use: Use) -> Parts:
    """The same filter of the ranks tells which element each result is."""
    options, g = use.named(), use.g
    x, cval = options.pop("input"), options["cval"]
    if options.get("structure") is not None:
        raise use.refusal("with a `structure`", "use a `footprint`")
    del options["output"]
    returns = [(g.shape, INT64)]
    (places,) = call(f"{__name__}:chosen", [x, use.function], returns, **options)
    (size,) = x.ravel().shape
    total = added_at(g.zeros((size + 1,)), places, g)
    yield x, total.slice(0, 0, size).reshape(x.shape)
    yield from use.among(cval, total.slice(0, size, ONE))


_SETS = "unique", "union1d", "intersect1d", "setdiff1d", "setxor1d"
_STATISTICS = "median", "quantile", "percentile"

RULES: dict[str, Rule] = {
    "numpy:sort": _of_permutation,
    "numpy:partition": _of_permutation,
    **{f"numpy:{nan}{x}": _of_quantile for nan in ("", "nan") for x in _STATISTICS},
    **{f"numpy:{name}": _of_set for name in _SETS},
}

NDIMAGE: dict[str, Rule] = dict.fromkeys(
    (
        *(f"{x}_filter{y}" for x in ("minimum", "maximum") for y in ("", "1d")),
        *(f"{x}_filter" for x in ("median", "rank", "percentile")),
        *(f"grey_{x}" for x in ("erosion", "dilation", "opening", "closing")),
    ),
    _of_rank_filter,
)
