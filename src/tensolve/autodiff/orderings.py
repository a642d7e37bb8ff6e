"""The rules of sorting and of order statistics. Equal elements rank as they stand."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.activity import RANKS
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call
from tensolve.autodiff.writer import FLOAT64, INT64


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


def _order(x: Value, axis: int) -> Value:
    options: dict[str, Any] = {"axis": axis, "kind": None, "stable": True}
    return call("numpy:argsort", [x], [(x.shape, INT64)], **options)[0]


def _of_permutation(use: Use) -> Parts:
    given, g = use.arguments[0], use.g
    axis = use.keywords["axis"] if use.name == "sort" else use.arguments[2]
    x, axis = (given.ravel(), 0) if axis is None else (given, axis)
    if use.name == "partition":
        g = g.take_along(_order(use.results[0], axis), axis)
    target = Value(g.w, g.w.blank(x.shape, x.dtype)).take_along(_order(x, axis), axis)
    if 0 not in x.shape:
        yield given, Value(g.w, g.w.update(target.node, g.node)).reshape(given.shape)


def _of_quantile(use: Use) -> Parts:
    """The same quantile of the ranks tells between which two elements it lies."""
    (x, *levels), g, axes = use.arguments, use.g, use.keywords["axis"]
    if any(map(use.varies, levels)):
        raise use.refusal("with respect to `q`")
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


_STATISTICS = "median", "quantile", "percentile"

RULES: dict[str, Rule] = {
    "numpy:sort": _of_permutation,
    "numpy:partition": _of_permutation,
    **{f"numpy:{nan}{x}": _of_quantile for nan in ("", "nan") for x in _STATISTICS},
}
