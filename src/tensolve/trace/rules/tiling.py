"""Arrays made of moved or repeated pieces of one array."""

from typing import Any

import numpy as np

from tensolve.graph.nodes import Iota
from tensolve.symbolic import ONE, Condition, Expr
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import as_size, bind_integer, require
from tensolve.trace.orders import note_short_axes
from tensolve.trace.recorder import INT64, Recorder
from tensolve.trace.rules.averages import mean
from tensolve.trace.rules.indexing import sliced
from tensolve.trace.rules.joining import joined
from tensolve.trace.rules.operands import (
    as_array,
    as_axis,
    as_shape,
    as_tuple,
    order_like,
    stored,
)
from tensolve.trace.rules.picking import gathered
from tensolve.trace.rules.reductions import amax, amin
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import (
    broadcast_to,
    flatten,
    flip,
    reshape,
    with_extent,
    with_rank,
)
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.windows import Reshaped, rearranged

_STATISTICS: dict[str, Any] = {"maximum": amax, "minimum": amin, "mean": mean}
_PERIODIC = ("wrap", "reflect", "symmetric")


@rule(np.roll)
def roll(t: Recorder, a: Any, shift: Any, axis: Any = None) -> Array:
    x = as_array(t, a)
    if axis is None:
        return reshape(t, roll(t, flatten(t, x), shift, 0), x.shape).copy()
    if not x.ndim:
        raise ValueError("the array has no axes")
    shifts, axes = as_tuple(shift), as_tuple(axis)
    count = max(len(shifts), len(axes))
    shifts, axes = (v * count if len(v) == 1 else v for v in (shifts, axes))
    rolled = x
    for by, given in zip(shifts, axes, strict=True):
        rolled = _rolled(t, rolled, as_axis(t, given, x.ndim), by)
    return rolled.copy(x.kept_order())


def _rolled(t: Recorder, x: Array, axis: int, shift: Any) -> Array:
    extent, sizes = x.shape[axis], t.sizes
    if getattr(shift, "ndim", 0):
        raise TypeError("a shift is not an integer")
    cut = -as_size(t, shift)
    if extent in (0, 1):
        return x
    if any(map(sizes.depends_on_data, (cut, extent))):
        may_be_empty = not sizes.expect(Condition.at_least(extent, 1))
        period = bind_integer(t, extent, 1) if may_be_empty else extent
        cut = extent - bind_integer(t, -cut % period, 0)
        sizes.assume(Condition.at_least(cut, 0))
    elif not (sizes.at_least(cut, -extent) and sizes.at_least(extent, cut)):
        cut -= extent * sizes.floor_divide(cut, extent)
    halves = sliced(t, x, axis, cut, None), sliced(t, x, axis, None, cut)
    return Array.of(t, joined(t, halves, axis))


@rule(np.tile)
def tile(t: Recorder, A: Any, reps: Any) -> Array:
    counts = as_shape(t, reps)
    x = with_rank(as_array(t, A), len(counts))
    if all(count == 1 for count in counts):
        return x.copy(x.kept_order())
    pairs = list(zip((*[ONE] * (x.ndim - len(counts)), *counts), x.shape, strict=True))
    shape = tuple(k * n for k, n in pairs)
    # NumPy only reshapes an empty array, which keeps its strides if its shape stays.
    note_short_axes(t, [x])
    if 0 in x.shape:
        return reshape(t, x, shape)
    axes = tuple(source for axis in range(x.ndim) for source in (None, axis))
    apart = t.select(x.node, rearranged(x.ndim, sum(pairs, ()), axes))
    return Array.of(t, t.select(apart, Reshaped(shape)))


@rule(np.pad)
def pad(
    t: Recorder, array: Any, pad_width: Any, mode: Any = "constant", **options: Any
) -> Array:
    x = as_array(t, array)
    values = _pairs(
        options.pop("constant_values", 0) if mode == "constant" else 0, x.ndim
    )
    if mode in ("reflect", "symmetric") and options.get("reflect_type") == "even":
        del options["reflect_type"]
    if options or mode not in ("constant", "edge", *_PERIODIC, *_STATISTICS):
        raise ValueError(f"mode={mode!r} with these options")
    padded = x
    for axis, given in enumerate(_pairs(pad_width, x.ndim)):
        if any(as_array(t, width).dtype.kind != "i" for width in given):
            raise TypeError("a width is not a signed integer")
        widths = as_shape(t, given)
        if all(width == 0 for width in widths):
            continue
        if mode != "constant":
            require(t, Condition.at_least(x.shape[axis], 1))
        if mode in _PERIODIC and x.shape[axis] != 1:
            padded = _continued(t, padded, axis, widths, mode)
            continue
        before, after = (
            broadcast_to(t, filler, with_extent(padded.shape, axis, width))
            for filler, width in zip(
                _fillers(t, padded, axis, mode, values[axis]), widths, strict=True
            )
        )
        padded = Array.of(t, joined(t, (before, padded, after), axis))
    return padded.copy(order_like(t, "A", x, padded.shape))


def _pairs(value: Any, rank: int) -> list[list[Any]]:
    """For each axis, what goes before and after it."""
    table = np.broadcast_to(np.array(value, object), (rank, 2))
    return [list(row) for row in table]


def _fillers(
    t: Recorder, x: Array, axis: int, mode: str, values: list[Any]
) -> list[Array]:
    if mode == "constant":
        if any(getattr(value, "ndim", 0) for value in values):
            raise TypeError("`constant_values` is an array")
        scalars = (Array.result(t, as_array(t, value).node) for value in values)
        return [Array.of(t, stored(t, scalar, x.dtype)) for scalar in scalars]
    if mode not in _STATISTICS:
        return [sliced(t, x, axis, None, 1), sliced(t, x, axis, -1, None)]
    statistic = _STATISTICS[mode](t, x, axis, keepdims=True)
    if mode == "mean" and x.dtype.kind in "iu":
        statistic = apply(t, np.rint, statistic)
    return [Array.of(t, t.cast(statistic.node, x.dtype))] * 2


def _continued(
    t: Recorder, x: Array, axis: int, widths: tuple[Expr, ...], mode: str
) -> Array:
    """Views serve while one period covers each side."""
    (before, after), extent = widths, x.shape[axis]
    skip = int(mode == "reflect")
    if all(
        t.sizes.expect(Condition.at_least(extent - skip, width)) for width in widths
    ):
        source = x if mode == "wrap" else flip(t, x, axis)
        left = sliced(t, source, axis, extent - skip - before, extent - skip)
        right = sliced(t, source, axis, skip, skip + after)
        return Array.of(t, joined(t, (left, x, right), axis))
    require(t, Condition.at_least(extent - skip, 1))
    period = extent if mode == "wrap" else 2 * (extent - skip)
    counter = t.add(Iota, (before + extent + after,), INT64)
    offsets = t.map("subtract", INT64, counter, t.size(before))
    phase = t.map("remainder", INT64, offsets, t.size(period))
    if mode != "wrap":
        back = t.map("subtract", INT64, t.size(period - 1 + skip), phase)
        phase = t.map("minimum", INT64, phase, back)
    return Array.of(t, gathered(t, x, axis, phase))
