"""SciPy's filters that rank or average the windows of a padded array."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensolve.autodiff.values import Value, with_extent
from tensolve.graph.nodes import View
from tensolve.plan.selection.quantiles import Rows
from tensolve.plan.selection.spans import Span
from tensolve.plan.selection.writer import (
    Expansion,
    element,
    is_real,
    joined,
    require,
)
from tensolve.symbolic import ONE, ZERO, Expr, ExprLike, as_expr

_FLOAT64 = np.dtype(np.float64)

_WIDEST_MEAN, _WIDEST_EXTREME = 21, 64
"""Past these, SciPy wins: its time does not grow with the window."""


def median_filter(
    w: Expansion,
    x: Value,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> list[Value]:
    require(footprint is output is axes is None)
    windows = _windows(w, x, _extents(w, x, size, origin), mode, cval)
    rows = Rows(w, windows, tuple(range(x.ndim, 2 * x.ndim)))
    if count := rows.pinned_length():
        result = rows.by_network(count // 2)
    else:
        result = element(rows.by_routine(Span(rows.length // 2, ONE)), 0)
    return [w.unless(x.map("isnan"), result) if x.dtype.kind == "f" else result]


def maximum_filter(
    w: Expansion,
    x: Value,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> list[Value]:
    require(footprint is output is axes is None)
    result = x
    for windows in _along_each(_extents(w, x, size, origin), _WIDEST_EXTREME):
        result = _windows(w, result, windows, mode, cval).reduce(
            w.name.removesuffix("_filter"), range(x.ndim, 2 * x.ndim)
        )
    return [w.unless(x.map("isnan"), result) if x.dtype.kind == "f" else result]


minimum_filter = maximum_filter


def uniform_filter(
    w: Expansion,
    x: Value,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> list[Value]:
    """SciPy's running sum carries a NaN or an infinity to the end of its line."""
    require(output is axes is None and x.dtype.kind == "f")
    result = x
    for windows in _along_each(_extents(w, x, size, origin), _WIDEST_MEAN):
        near = _windows(w, result, windows, mode, cval).cast(_FLOAT64)
        mean = near.sum(range(x.ndim, 2 * x.ndim)) / math.prod(windows)
        result = mean.cast(x.dtype)
    return [w.unless(~x.map("isfinite"), result)]


def _extents(w: Expansion, x: Value, size: Any, origin: Any) -> list[int]:
    require(is_real(x.dtype) and x.ndim)
    require(isinstance(origin, int | Expr) and origin == 0)
    given = size if isinstance(size, tuple) else (size,) * x.ndim
    require(all(isinstance(each, int | Expr) for each in given))
    # SciPy takes 64-bit integers through doubles.
    require(x.dtype.kind == "f" or x.dtype.itemsize < 8)
    for extent, length in zip(given, x.shape, strict=True):
        require(w.at_least(extent, 1) and w.at_least(length, extent))
    return [w.pinned(as_expr(extent)) for extent in given]


def _along_each(extents: Sequence[int], widest: int) -> Iterator[list[int]]:
    """A box's filter is that of each of its sides in turn."""
    require(max(extents) <= widest)
    for axis, extent in enumerate(extents):
        if extent > 1:
            yield [extent if each == axis else 1 for each in range(len(extents))]


def _windows(
    w: Expansion, x: Value, extents: Sequence[int], mode: Any, fill: Any
) -> Value:
    padded = x
    for axis, extent in enumerate(extents):
        padded = _padded(padded, axis, extent // 2, (extent - 1) // 2, mode, fill)
    moves = tuple(((axis, ONE),) for axis in range(x.ndim)) * 2
    form = x.dtype, w.fresh(padded.node), (ZERO,) * x.ndim, moves
    return Value(w, w.add(View, (*x.shape, *map(as_expr, extents)), *form))


def _padded(
    x: Value, axis: int, before: int, after: int, mode: Any, fill: Any
) -> Value:
    length, counts = x.shape[axis], (as_expr(before), as_expr(after))
    if mode == "constant":
        require(isinstance(fill, int | float | Expr) and fill == 0)
        return x.padded(axis, *counts)
    starts: dict[str, tuple[tuple[ExprLike, ExprLike], int]] = {
        "reflect": ((before - 1, length - 1), -1),
        "mirror": ((before, length - 2), -1),
        "wrap": ((length - before, 0), 1),
        "nearest": ((0, length - 1), 0),
    }
    require(isinstance(mode, str) and mode in starts)
    places, step = starts[mode]
    first, last = (
        x.slice(axis, at, n, step)
        if step
        else x.slice(axis, at, ONE).broadcast(with_extent(x.shape, axis, n))
        for at, n in zip(places, counts, strict=True)
    )
    return joined([first, x, last], axis)
