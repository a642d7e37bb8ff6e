"""Less common views: parts, turns, added axes and windows."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tensolve.symbolic import ONE, ZERO, Condition, as_expr
from tensolve.trace.aborts import TooLong
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import require
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.indexing import MAX_KEYS, sliced
from tensolve.trace.rules.operands import (
    as_array,
    as_axes,
    as_axis,
    as_constant,
    as_shape,
    as_tuple,
    broadcast_shapes,
)
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.shapes import (
    as_ndarray,
    broadcast_to,
    flip,
    swapaxes,
    with_depth,
    with_rank,
)
from tensolve.trace.windows import Window

_RANKS: dict[Any, int] = {np.atleast_1d: 1, np.atleast_2d: 2, np.atleast_3d: 3}
_SPLIT_AXES: dict[Any, int] = {np.vsplit: 0, np.hsplit: 1, np.dsplit: 2}


@rule_for_each(*_RANKS)
def at_least(t: Recorder, function: Any, *arys: Any) -> Any:
    rank, arrays = _RANKS[function], (as_ndarray(t, x) for x in arys)
    results = tuple(with_depth(x) if rank == 3 else with_rank(x, rank) for x in arrays)
    return results[0] if len(results) == 1 else results


@rule_for_each(np.flipud, np.fliplr)
def flip_matrix(t: Recorder, function: Any, m: Any) -> Array:
    return flip(t, m, int(function is np.fliplr))


@rule(np.rot90)
def rot90(t: Recorder, m: Any, k: Any = 1, axes: Any = (0, 1)) -> Array:
    x, turns = as_array(t, m), as_constant(t, k) % 4
    first, second = as_axes(t, as_tuple(axes), x.ndim)
    flipped = flip(t, x, ((), second, (first, second), first)[turns])
    return swapaxes(t, flipped, first, second) if turns % 2 else flipped


@rule_for_each(np.split, np.array_split)
def split(
    t: Recorder, function: Any, ary: Any, indices_or_sections: Any, axis: Any = 0
) -> list[Array]:
    if not isinstance(ary, Array):
        raise TypeError("it is not given an array")
    axis, cuts = as_axis(t, axis, ary.ndim), indices_or_sections
    if not isinstance(cuts, list | tuple | range):
        count, extent = as_constant(t, cuts), ary.shape[axis]
        if count < 1:
            raise ValueError("there are no sections")
        if count > MAX_KEYS:
            raise TooLong(f"it splits an array into more than {MAX_KEYS:,} parts")
        each = t.sizes.floor_divide(extent, count)
        spare = extent - each * count
        if function is np.split:
            require(t, Condition.equal(spare, 0))
        cuts = [i * each + t.sizes.lesser(as_expr(i), spare) for i in range(1, count)]
    return [sliced(t, ary, axis, *span) for span in pairwise((None, *cuts, None))]


@rule_for_each(*_SPLIT_AXES)
def split_along(
    t: Recorder, function: Any, ary: Any, indices_or_sections: Any
) -> list[Array]:
    rank = as_array(t, ary).ndim
    if function is np.vsplit and rank < 2:
        raise ValueError("it is not given a matrix")
    axis = 0 if function is np.hsplit and rank == 1 else _SPLIT_AXES[function]
    return split(t, np.split, ary, indices_or_sections, axis)


@rule(np.broadcast_arrays)
def broadcast_arrays(t: Recorder, *args: Any) -> tuple[Array, ...]:
    arrays = [as_ndarray(t, x) for x in args]
    shape = broadcast_shapes(t, *(x.shape for x in arrays))
    if any(
        x is not given or x.is_mapped for x, given in zip(arrays, args, strict=True)
    ):
        raise TypeError("it is given something other than plain arrays")
    return tuple(x if x.shape == shape else broadcast_to(t, x, shape) for x in arrays)


@rule(sliding_window_view)
def sliding_windows(t: Recorder, x: Any, window_shape: Any, axis: Any = None) -> Array:
    a, widths = as_ndarray(t, x), as_shape(t, window_shape)
    given = range(a.ndim) if axis is None else as_tuple(axis)
    axes, places = [as_axis(t, each, a.ndim) for each in given], list(a.shape)
    for each, width in zip(axes, widths, strict=True):
        require(t, Condition.at_least(places[each], width))
        places[each] = t.sizes.extent(places[each] - width + 1)
    moves = [((each, ONE),) for each in (*range(a.ndim), *axes)]
    shape = t.sizes.resolve_all((*places, *widths))
    windows = a.view(Window.of(shape, [ZERO] * a.ndim, moves))
    windows.writable = False
    return windows
