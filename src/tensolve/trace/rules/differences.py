"""Finite differences, and their inverse."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensolve.symbolic import ONE, Condition
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import require
from tensolve.trace.recorder import BOOL, FLOAT64, Recorder
from tensolve.trace.rules.creation import array
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import getitem, sliced
from tensolve.trace.rules.joining import concatenate
from tensolve.trace.rules.operands import (
    MISSING,
    as_array,
    as_axes,
    as_axis,
    as_constant,
    as_operand,
    as_tuple,
    same_shape,
)
from tensolve.trace.rules.reductions import all_, sum_
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import along, broadcast_to, expand_dims, with_extent
from tensolve.trace.rules.ufuncs import apply


@rule(np.diff)
def diff(
    t: Recorder,
    a: Any,
    n: Any = 1,
    axis: Any = -1,
    prepend: Any = MISSING,
    append: Any = MISSING,
) -> Array:
    x, times = as_array(t, a), as_constant(t, n)
    if times == 0 and isinstance(a, Array):
        return x
    if times <= 0:
        raise ValueError("the order is not positive")
    axis = as_axis(t, axis, x.ndim)
    parts = [as_array(t, part) for part in (prepend, x, append) if part is not MISSING]
    if len(parts) > 1:
        slab = with_extent(x.shape, axis, ONE)
        parts = [part if part.ndim else broadcast_to(t, part, slab) for part in parts]
        x = concatenate(t, parts, axis)
    minus = np.not_equal if x.dtype == BOOL else np.subtract
    for _ in range(times):
        x = apply(t, minus, sliced(t, x, axis, 1, None), sliced(t, x, axis, None, -1))
        if x.shape[axis] == 0:
            break
    return x


@rule(np.gradient)
def gradient(
    t: Recorder, f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1
) -> Any:
    x, order = as_array(t, f), as_constant(t, edge_order)
    axes = as_axes(t, axis if axis is None else as_tuple(axis), x.ndim)
    if order not in (1, 2) or x.dtype.kind not in "iufc":
        raise ValueError(f"edge_order={order} for {x.dtype}")
    x = _inexact(t, x)
    steps = [as_operand(t, spacing) for spacing in spacings] or [1.0]
    if len(steps) == 1 and not getattr(steps[0], "ndim", 0):
        steps *= len(axes)
    slopes = tuple(
        _slope(t, x, a, step, order) for a, step in zip(axes, steps, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


def _inexact(t: Recorder, x: Array) -> Array:
    return array(t, x, FLOAT64) if x.dtype.kind in "iu" else x


def _slope(t: Recorder, x: Array, axis: int, step: Any, order: int) -> Array:
    require(t, Condition.at_least(x.shape[axis], order + 1))
    if not getattr(step, "ndim", 0):
        parts = _even_slopes(t, x, axis, Term(t, step), order)
    else:
        same_shape(t, step.shape, (x.shape[axis],))
        gaps = _gaps(t, step)
        first = getitem(t, gaps, 0)
        # NumPy's formula for even gaps leaves out the middle value, be it NaN.
        is_even = all_(t, apply(t, np.equal, gaps, first))
        # The formula that is not chosen works on values that cannot warn.
        gap = Term(t, Array.result(t, choose(t, is_even, first, 1).node))
        even = _even_slopes(t, choose(t, is_even, x, 0), axis, gap, order)
        values, gaps = choose(t, is_even, 0, x), choose(t, is_even, 1, gaps)
        pairs = zip(even, _uneven_slopes(t, values, axis, gaps, order), strict=True)
        parts = (Term(t, choose(t, is_even, a.value, b.value)) for a, b in pairs)
    inside, *ends = (array(t, part.value, x.dtype, copy=None) for part in parts)
    start, end = (expand_dims(t, part, axis) for part in ends)
    return concatenate(t, [start, inside, end], axis).copy(x.kept_order())


def _gaps(t: Recorder, points: Array) -> Array:
    """Newer versions of NumPy subtract integers exactly, and round afterwards."""
    is_long = points.dtype.kind in "iu" and points.dtype.itemsize == 8
    with np.errstate(all="ignore"):
        is_exact = is_long and np.gradient([0, 1], [2**60, 2**60 + 1])[0] == 1
    if not is_exact:
        return diff(t, _inexact(t, points))
    ends = sliced(t, points, 0, None, -1), sliced(t, points, 0, 1, None)
    high, low = (
        array(t, apply(t, f, *ends), np.uint64) for f in (np.maximum, np.minimum)
    )
    size = array(t, apply(t, np.subtract, high, low), FLOAT64)
    return choose(t, apply(t, np.greater, *ends), apply(t, np.negative, size), size)


def _at(t: Recorder, x: Array, axis: int, *places: int) -> list[Term]:
    return [Term(t, getitem(t, x, (*[slice(None)] * axis, i))) for i in places]


def _weighted(weights: Sequence[Term], values: Sequence[Term]) -> Term:
    (a, b, c), (x, y, z) = weights, values
    return a * x + b * y + c * z


def _even_slopes(
    t: Recorder, x: Array, axis: int, h: Term, order: int
) -> Iterator[Term]:
    """Inside, at the first point, and at the last."""
    behind, ahead = sliced(t, x, axis, None, -2), sliced(t, x, axis, 2, None)
    yield (Term(t, ahead) - behind) / (2.0 * h)
    if order == 1:
        yield from _end_slopes(t, x, axis, h, h)
    else:
        yield _weighted((-1.5 / h, 2.0 / h, -0.5 / h), _at(t, x, axis, 0, 1, 2))
        yield _weighted((0.5 / h, -2.0 / h, 1.5 / h), _at(t, x, axis, -3, -2, -1))


def _end_slopes(t: Recorder, x: Array, axis: int, p: Term, q: Term) -> Iterator[Term]:
    a, b, y, z = _at(t, x, axis, 0, 1, -2, -1)
    yield (b - a) / p
    yield (z - y) / q


def _uneven_slopes(
    t: Recorder, x: Array, axis: int, gaps: Array, order: int
) -> Iterator[Term]:
    """The slopes of parabolas through three points that are p and q apart."""
    spread = along(gaps, axis, x.ndim)
    p, q = (Term(t, sliced(t, spread, axis, *span)) for span in ((0, -1), (1, None)))
    spans = (None, -2), (1, -1), (2, None)
    weights = -q / (p * (p + q)), (q - p) / (p * q), p / (q * (p + q))
    yield _weighted(weights, [Term(t, sliced(t, x, axis, *span)) for span in spans])
    if order == 1:
        yield from _end_slopes(t, x, axis, *_at(t, gaps, 0, 0, -1))
        return
    p, q = _at(t, gaps, 0, 0, 1)
    weights = -(2.0 * p + q) / (p * (p + q)), (p + q) / (p * q), -p / (q * (p + q))
    yield _weighted(weights, _at(t, x, axis, 0, 1, 2))
    p, q = _at(t, gaps, 0, -2, -1)
    weights = q / (p * (p + q)), -(q + p) / (p * q), (2.0 * q + p) / (q * (p + q))
    yield _weighted(weights, _at(t, x, axis, -3, -2, -1))


@rule(np.trapezoid)
def trapezoid(
    t: Recorder, y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1
) -> Array:
    heights = as_array(t, y)
    place = as_axis(t, axis, heights.ndim)
    if x is None:
        widths = as_operand(t, dx)
    elif (points := as_array(t, x)).ndim == 1:
        widths = along(diff(t, points), place, heights.ndim)
    else:
        widths = diff(t, points, axis=axis)
    left, right = (
        sliced(t, heights, place, None, -1),
        sliced(t, heights, place, 1, None),
    )
    return sum_(t, (widths * (Term(t, right) + left) / 2.0).value, axis)
