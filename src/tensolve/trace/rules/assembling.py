"""Arrays assembled from parts, and indices for parts of arrays."""

from typing import Any

import numpy as np

from tensolve.graph.nodes import Order
from tensolve.symbolic import ONE
from tensolve.trace.arithmetic import arithmetic, as_integer
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.rules.creation import arange, array, full
from tensolve.trace.rules.grids import linspace, slice_bounds
from tensolve.trace.rules.joining import concatenate
from tensolve.trace.rules.masks import nonzero
from tensolve.trace.rules.operands import (
    as_array,
    as_constant,
    as_extent,
    as_flag,
    as_operand,
    result_type,
    same_shape,
    weak_kind,
)
from tensolve.trace.rules.reductions import accumulate
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.shapes import along, broadcast_to, flip, with_rank
from tensolve.trace.rules.triangles import tri
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.strides import c_order, f_order

_MOST_JOINED = 2 * 512 * 512
"""Up to this size times depth of lists, NumPy makes a block by concatenating."""


@rule_for_each(np.r_.__getitem__, np.c_.__getitem__)
def rows_or_columns(t: Recorder, function: Any, key: Any) -> Array:
    items = [_item(t, item) for item in (key if isinstance(key, tuple) else (key,))]
    dtype = result_type(*items)
    parts = [array(t, item, dtype, copy=None, ndmin=1) for item in items]
    if function.__self__ is np.r_:
        return concatenate(t, parts)
    return concatenate(t, [x if x.ndim > 1 else along(x, 0, 2) for x in parts], -1)


def _item(t: Recorder, item: Any) -> Any:
    if not isinstance(item, slice):
        return as_operand(t, item)
    start, stop, step = slice_bounds(t, item)
    if weak_kind(step) is complex:
        return linspace(t, start, stop, arithmetic(t, int, arithmetic(t, abs, step)))
    return arange(t, start, stop, step)


@rule(np.block)
def block(t: Recorder, arrays: Any) -> Array:
    depth, leaves = 0, [arrays]
    while all(isinstance(item, list) and item for item in leaves):
        depth, leaves = depth + 1, [leaf for item in leaves for leaf in item]
    if not depth or any(isinstance(leaf, list | tuple) for leaf in leaves):
        raise ValueError("it is not given lists of one depth")
    parts = [as_array(t, leaf) for leaf in leaves]
    rank, dtype = max(depth, *(x.ndim for x in parts)), result_type(*parts)

    def joined(item: Any, axis: int) -> Array:
        if axis == 0:
            return with_rank(as_array(t, item), rank)
        return concatenate(t, [joined(each, axis + 1) for each in item], axis)

    whole = joined(arrays, -depth)
    if whole.dtype != dtype:
        raise TypeError("the dtype depends on the order of joining")
    order = _filled_order(parts, rank)
    if whole.is_dense(order) or t.sizes.at_least(_MOST_JOINED, depth * whole.size):
        return whole
    return whole.copy(order)


def _filled_order(parts: list[Array], rank: int) -> Order:
    """The order of a large ``np.block``, which NumPy fills part by part."""
    # Unlike contiguity, this can be asked of a part whose size depends on the data.
    orders = (
        [a for a in x.kept_order() if x.shape[a] != 1] for x in parts if x.size != 0
    )
    lies_in_rows = any(axes != sorted(axes, reverse=True) for axes in orders)
    if rank < 2 or lies_in_rows or all(x.is_dense(c_order(x.ndim)) for x in parts):
        return c_order(rank)
    is_fortran = all(x.is_dense(f_order(x.ndim)) for x in parts)
    return f_order(rank) if is_fortran else c_order(rank)


@rule(np.vander)
def vander(t: Recorder, x: Any, N: Any = None, increasing: Any = False) -> Array:
    points = as_array(t, x)
    (rows,), dtype = points.shape, np.promote_types(points.dtype, INT64)
    columns = rows if N is None else as_extent(t, N)
    if columns in (0, 1):
        return full(t, (rows, columns), 1, dtype)
    repeated = broadcast_to(t, along(points, 0, 2), (rows, columns - 1))
    powers = accumulate(t, np.multiply, repeated, 1, dtype)
    rising = concatenate(t, [full(t, (rows, ONE), 1, dtype), powers], 1)
    return (rising if as_flag(t, increasing) else flip(t, rising, 1)).copy()


@rule(np.ix_)
def mesh_of_indices(t: Recorder, *args: Any) -> tuple[Array, ...]:
    vectors = [as_array(t, x) for x in args]
    for vector, given in zip(vectors, args, strict=True):
        if vector.ndim != 1 or (vector is not given and vector.size == 0):
            raise ValueError("an index is not a vector")
    vectors = [nonzero(t, x)[0] if x.dtype == BOOL else x for x in vectors]
    return tuple(along(x, axis, len(vectors)) for axis, x in enumerate(vectors))


@rule(np.diag_indices)
def diag_indices(t: Recorder, n: Any, ndim: Any = 2) -> tuple[Array, ...]:
    return (arange(t, n),) * as_constant(t, ndim)


@rule(np.diag_indices_from)
def diag_indices_from(t: Recorder, arr: Any) -> tuple[Array, ...]:
    if not isinstance(arr, Array) or arr.ndim < 2:
        raise ValueError("it is not given a matrix")
    (extent,) = same_shape(t, *((n,) for n in arr.shape))
    return diag_indices(t, extent, arr.ndim)


@rule_for_each(np.tril_indices, np.triu_indices)
def triangle_indices(
    t: Recorder, function: Any, n: Any, k: Any = 0, m: Any = None
) -> tuple[Array, ...]:
    if function is np.tril_indices:
        mask = tri(t, n, m, k, BOOL)
    else:
        mask = apply(t, np.logical_not, tri(t, n, m, as_integer(t, k) - 1, BOOL))
    return tuple(x.copy() for x in nonzero(t, mask))  # These lists are contiguous.


@rule_for_each(np.tril_indices_from, np.triu_indices_from)
def triangle_indices_from(
    t: Recorder, function: Any, arr: Any, k: Any = 0
) -> tuple[Array, ...]:
    if not isinstance(arr, Array) or arr.ndim != 2:
        raise ValueError("it is not given a matrix")
    side = np.tril_indices if function is np.tril_indices_from else np.triu_indices
    return triangle_indices(t, side, arr.shape[0], k, arr.shape[1])
