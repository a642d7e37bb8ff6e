"""One slab more or less, and positions in other forms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensolve.symbolic import Condition, Expr, product
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import as_size, bind_integer, require
from tensolve.trace.recorder import INT64, Recorder
from tensolve.trace.rules.bounds import from_start, outside
from tensolve.trace.rules.creation import array
from tensolve.trace.rules.indexing import sliced
from tensolve.trace.rules.joining import joined, stack
from tensolve.trace.rules.masks import nonzero, unravelled
from tensolve.trace.rules.operands import as_array, as_shape, order_like
from tensolve.trace.rules.picking import on_axis
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import broadcast_to, moveaxis, transpose, with_extent


def _place(t: Recorder, index: Any, extent: Expr, last: Expr) -> Expr:
    if getattr(index, "ndim", 0):
        raise TypeError("the position is not one integer")
    given = as_size(t, index)
    if (place := from_start(t, given, extent, last)) is not None:
        return place
    place = bind_integer(t, t.map("wrap", INT64, t.size(given), t.size(extent)))
    require(t, Condition.at_least(place, 0))
    require(t, Condition.at_least(last, place))
    return place


@rule(np.insert)
def insert(t: Recorder, arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    x, axis = on_axis(t, arr, axis)
    place = _place(t, obj, x.shape[axis], x.shape[axis])
    new = moveaxis(t, array(t, values, x.dtype, ndmin=x.ndim), 0, axis)
    slab = broadcast_to(t, new, with_extent(x.shape, axis, new.shape[axis]))
    parts = sliced(t, x, axis, None, place), slab, sliced(t, x, axis, place, None)
    return _joined_like(t, x, parts, axis)


@rule(np.delete)
def delete(t: Recorder, arr: Any, obj: Any, axis: Any = None) -> Array:
    x, axis = on_axis(t, arr, axis)
    place = _place(t, obj, x.shape[axis], x.shape[axis] - 1)
    parts = sliced(t, x, axis, None, place), sliced(t, x, axis, place + 1, None)
    return _joined_like(t, x, parts, axis)


def _joined_like(t: Recorder, x: Array, parts: Sequence[Array], axis: int) -> Array:
    node = joined(t, parts, axis)
    return Array.of(t, node, order_like(t, "A", x, node.shape))


@rule(np.argwhere)
def argwhere(t: Recorder, a: Any) -> Array:
    return transpose(t, stack(t, nonzero(t, a))).copy((1, 0))


@rule(np.unravel_index)
def unravel_index(t: Recorder, indices: Any, shape: Any) -> tuple[Array, ...]:
    given, extents = as_array(t, indices), as_shape(t, shape)
    if given.dtype.kind != "i" or not extents or 0 in extents:
        raise TypeError("it is not given integers and a shape that holds them")
    flat = t.cast(given.node, INT64)
    t.check(outside(t, flat, t.size(product(extents))), check_unravels, flat, extents)
    digits = tuple(Array.result(t, node) for node in unravelled(t, flat, extents))
    for each in digits if given.ndim else ():  # NumPy's are the columns of one array.
        each.storage.is_order_known = False
    return digits


def check_unravels(index: Any, shape: tuple[int, ...]) -> None:
    np.unravel_index(index, shape)
