"""Arrays side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensolve.graph.nodes import Concatenate, DType, Node, Order
from tensolve.symbolic import ZERO, Condition, total
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import require
from tensolve.trace.hazards import require_apart
from tensolve.trace.orders import result_order
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.indexing import getitem, setitem, sliced
from tensolve.trace.rules.operands import (
    as_array,
    as_axis,
    as_dtype,
    deliver,
    result_type,
    same_shape,
    weak_kind,
)
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import expand_dims, ravel, with_depth, with_rank
from tensolve.trace.strides import c_order, joined_order
from tensolve.trace.windows import Reshaped


def _parts(t: Recorder, arrays: Any) -> list[Array]:
    if isinstance(arrays, Array) and arrays.ndim:
        arrays = [getitem(t, arrays, i) for i in range(t.sizes.pin(arrays.shape[0]))]
    if not isinstance(arrays, list | tuple) or not arrays:
        raise TypeError("it is not given a list or tuple of arrays")
    return [as_array(t, part) for part in arrays]


def _is_stack(arrays: Any) -> bool:
    """Whether the parts are the rows of one array, of which there may be any number."""
    if not isinstance(arrays, Array) or not arrays.ndim:
        return False
    is_fresh = not arrays.steps and arrays.storage.order == c_order(arrays.ndim)
    return is_fresh and arrays.shape[0].constant is None


def _rows_joined(t: Recorder, rows: Array, axis: Any) -> Array:
    """The concatenation of an array's rows."""
    require(t, Condition.at_least(rows.shape[0], 1))
    along, (count, *shape) = as_axis(t, axis, rows.ndim - 1), rows.shape
    beside = rows.rearrange(*range(1, along + 1), 0, *range(along + 1, rows.ndim))
    shape[along] *= count
    return Array.of(t, t.select(beside.node, Reshaped(tuple(shape))))


def _each_with_axis(t: Recorder, rows: Array, axis: int) -> Array:
    return expand_dims(t, rows, axis + 1).copy()


@rule(np.concatenate)
def concatenate(
    t: Recorder,
    arrays: Any,
    /,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Array:
    if _is_stack(arrays) and axis is not None and out is None and dtype is None:
        return _rows_joined(t, arrays, axis)
    parts = _parts(t, arrays)
    if axis is None:
        if isinstance(arrays, list | tuple) and any(map(weak_kind, arrays)):
            raise TypeError("axis=None with a Python number")
        if isinstance(out, Array):
            for part in parts:
                require_apart(t, out, part, "the part")
        parts, axis = [ravel(t, part) for part in parts], 0
    if dtype is not None and out is not None:
        raise TypeError("both `out` and `dtype` are given")
    if isinstance(out, Array):
        dtype = out.dtype
    dtype = result_type(*parts) if dtype is None else as_dtype(dtype)
    if not all(np.can_cast(part.dtype, dtype, casting) for part in parts):
        raise TypeError("a part cannot be cast to the dtype")
    along = as_axis(t, axis, parts[0].ndim)
    if any(part.ndim != parts[0].ndim for part in parts):
        raise ValueError("the parts differ in rank")
    node = joined(t, parts, along, dtype)
    if isinstance(out, Array) and any(x.storage is out.storage for x in parts):
        same_shape(t, out.shape, t.shape(node))
        return _joined_in_turn(t, parts, along, out)

    def order_of() -> Order:
        return joined_order(t.sizes, [(x.shape, x.strides) for x in parts])

    order = result_order(t, node.shape, parts, order_of)
    return deliver(t, Array.of(t, node, order), out)


def _joined_in_turn(
    t: Recorder, parts: Sequence[Array], axis: int, out: Array
) -> Array:
    """NumPy copies one part after another, so each sees what the earlier ones wrote."""
    start = ZERO
    for part in parts:
        end = start + part.shape[axis]
        setitem(t, sliced(t, out, axis, start, end), ..., part)
        start = end
    return out


def joined(
    t: Recorder, parts: Sequence[Array], axis: int, dtype: DType | None = None
) -> Node:
    """The values of a concatenation, by default in the first part's dtype."""
    dtype = parts[0].dtype if dtype is None else dtype
    rest = same_shape(t, *(x.shape[:axis] + x.shape[axis + 1 :] for x in parts))
    nodes = tuple(
        t.broadcast(t.cast(x.node, dtype), (*rest[:axis], x.shape[axis], *rest[axis:]))
        for x in parts
        if x.shape[axis] != 0
    )
    shape = (*rest[:axis], total(x.shape[axis] for x in parts), *rest[axis:])
    return (
        nodes[0] if len(nodes) == 1 else t.add(Concatenate, shape, dtype, nodes, axis)
    )


@rule(np.stack)
def stack(
    t: Recorder, arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None
) -> Array:
    if _is_stack(arrays) and out is None and dtype is None:
        along = as_axis(t, axis, arrays.ndim)
        return _rows_joined(t, _each_with_axis(t, arrays, along), along)
    parts = _parts(t, arrays)
    along = as_axis(t, axis, parts[0].ndim + 1)
    slabs = [expand_dims(t, part, along) for part in parts]
    return concatenate(t, slabs, along, out, dtype=dtype)


@rule(np.hstack)
def hstack(t: Recorder, tup: Any, *, dtype: Any = None) -> Array:
    if _is_stack(tup) and dtype is None:
        return (
            stack(t, tup) if tup.ndim == 1 else concatenate(t, tup, int(tup.ndim > 2))
        )
    parts = [with_rank(part, 1) for part in _parts(t, tup)]
    return concatenate(t, parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@rule(np.vstack)
def vstack(t: Recorder, tup: Any, *, dtype: Any = None) -> Array:
    if _is_stack(tup) and tup.ndim > 1 and dtype is None:
        return stack(t, tup) if tup.ndim == 2 else concatenate(t, tup)
    return concatenate(t, [with_rank(x, 2) for x in _parts(t, tup)], dtype=dtype)


@rule(np.dstack)
def dstack(t: Recorder, tup: Any) -> Array:
    return concatenate(t, [with_depth(x) for x in _parts(t, tup)], 2)


@rule(np.column_stack)
def column_stack(t: Recorder, tup: Any) -> Array:
    if _is_stack(tup) and tup.ndim > 1:
        return stack(t, tup, 1) if tup.ndim == 2 else concatenate(t, tup, 1)
    parts = _parts(t, tup)
    columns = [x if x.ndim > 1 else with_rank(x, 2).rearrange(1, 0) for x in parts]
    return concatenate(t, columns, 1)


@rule(np.append)
def append(t: Recorder, arr: Any, values: Any, axis: Any = None) -> Array:
    return concatenate(t, [as_array(t, arr), as_array(t, values)], axis)
