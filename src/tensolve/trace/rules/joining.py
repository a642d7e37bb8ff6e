"""Arrays side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensolve.graph.nodes import Concatenate, DType, Node, Order
from tensolve.symbolic import ZERO, total
from tensolve.trace.arrays import Array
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
from tensolve.trace.strides import joined_order


def _parts(t: Recorder, arrays: Any) -> list[Array]:
    if isinstance(arrays, Array) and arrays.ndim:
        arrays = [getitem(t, arrays, i) for i in range(t.sizes.pin(arrays.shape[0]))]
    if not isinstance(arrays, list | tuple) or not arrays:
        raise TypeError("it is not given a list or tuple of arrays")
    return [as_array(t, part) for part in arrays]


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
    parts = _parts(t, arrays)
    along = as_axis(t, axis, parts[0].ndim + 1)
    slabs = [expand_dims(t, part, along) for part in parts]
    return concatenate(t, slabs, along, out, dtype=dtype)


@rule(np.hstack)
def hstack(t: Recorder, tup: Any, *, dtype: Any = None) -> Array:
    parts = [with_rank(part, 1) for part in _parts(t, tup)]
    return concatenate(t, parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@rule(np.vstack)
def vstack(t: Recorder, tup: Any, *, dtype: Any = None) -> Array:
    return concatenate(t, [with_rank(x, 2) for x in _parts(t, tup)], dtype=dtype)


@rule(np.dstack)
def dstack(t: Recorder, tup: Any) -> Array:
    return concatenate(t, [with_depth(x) for x in _parts(t, tup)], 2)


@rule(np.column_stack)
def column_stack(t: Recorder, tup: Any) -> Array:
    parts = _parts(t, tup)
    columns = [x if x.ndim > 1 else with_rank(x, 2).rearrange(1, 0) for x in parts]
    return concatenate(t, columns, 1)


@rule(np.append)
def append(t: Recorder, arr: Any, values: Any, axis: Any = None) -> Array:
    return concatenate(t, [as_array(t, arr), as_array(t, values)], axis)
