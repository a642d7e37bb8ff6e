"""SciPy's median filter, as a rank of the windows of a padded array."""

from typing import Any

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
    require(footprint is output is axes is None and is_real(x.dtype) and x.ndim)
    require(isinstance(origin, int | Expr) and origin == 0)
    given = size if isinstance(size, tuple) else (size,) * x.ndim
    require(all(isinstance(each, int | Expr) for each in given))
    # SciPy takes 64-bit integers through doubles.
    require(x.dtype.kind == "f" or x.dtype.itemsize < 8)
    extents = tuple(map(as_expr, given))
    padded = x
    for axis, (extent, length) in enumerate(zip(extents, x.shape, strict=True)):
        require(w.at_least(extent, 1) and w.at_least(length, extent))
        before = w.pinned(extent) // 2
        padded = _padded(
            padded, axis, before, w.pinned(extent) - 1 - before, mode, cval
        )
    moves = tuple(((axis, ONE),) for axis in range(x.ndim)) * 2
    form = x.dtype, w.fresh(padded.node), (ZERO,) * x.ndim, moves
    windows = Value(w, w.add(View, (*x.shape, *extents), *form))
    rows = Rows(w, windows, tuple(range(x.ndim, 2 * x.ndim)))
    if count := rows.pinned_length():
        result = rows.by_network(count // 2)
    else:
        result = element(rows.by_routine(Span(rows.length // 2, ONE)), 0)
    return [w.unless(x.map("isnan"), result) if x.dtype.kind == "f" else result]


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
