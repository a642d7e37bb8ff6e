"""Elements chosen by position, other than through ``x[key]``."""

import inspect
from typing import Any

import numpy as np

from tensolve.graph.nodes import Iota, Node, Returned
from tensolve.graph.strides import dense_strides
from tensolve.symbolic import ONE, Condition, Expr, product, total
from tensolve.trace.arithmetic import is_eager
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import first_made, require
from tensolve.trace.eager import Method
from tensolve.trace.hazards import require_apart
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.rules.bounds import in_range
from tensolve.trace.rules.indexing import getitem, setitem
from tensolve.trace.rules.masks import nonzero
from tensolve.trace.rules.operands import (
    MISSING,
    as_array,
    as_axis,
    as_extent,
    deliver,
)
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import along, flatten, flattened, with_extent
from tensolve.trace.strides import c_order
from tensolve.trace.windows import Picked, Reshaped, rearranged

_SMALL_SLAB_BYTES = 32


def gathered(t: Recorder, x: Array, axis: int, positions: Node) -> Node:
    """``x`` with the axes of ``positions``, which are in range, in place of one."""
    block = t.shape(positions)
    shape = (*x.shape[:axis], *block, *x.shape[axis + 1 :])
    sources = (
        a - axis if 0 <= a - axis < len(block) else None for a in range(len(shape))
    )
    spread = t.select(positions, rearranged(len(block), shape, tuple(sources)))
    after = range(axis + len(block), len(shape))
    return t.select(x.node, Picked(shape, (*range(axis), spread, *after)))


def on_axis(t: Recorder, a: Any, axis: Any) -> tuple[Array, int]:
    """An array and an axis of it; None means the only one, once it is flat."""
    x = as_array(t, a)
    if axis is None:
        return (x if x.ndim == 1 else Array.of(t, flattened(t, x.node))), 0
    return x, as_axis(t, axis, x.ndim)


@rule(np.take, Method("take"))
def take(
    t: Recorder,
    a: Any,
    indices: Any,
    axis: Any = None,
    out: Any = None,
    mode: Any = "raise",
) -> Array:
    (x, axis), index = on_axis(t, a, axis), as_array(t, indices, INT64)
    extent = x.shape[axis]
    if index.dtype.kind not in "biu" or mode not in ("raise", "wrap", "clip"):
        raise TypeError(f"{index.dtype} indices with mode={mode!r}")
    if mode != "raise" and isinstance(out, Array) and out.steps != index.steps:
        require_apart(t, out, index, "the index")
    if index.dtype in (BOOL, np.uint64):  # Here they are only cast; flags are no mask.
        index = Array.of(t, t.cast(index.node, INT64))
    reads = 0 not in (*x.shape[:axis], *index.shape)
    if reads and mode != "raise":
        require(t, Condition.at_least(extent, 1))
    if mode == "raise":
        if reads and t.sizes.depends_on_data(extent):
            _check_not_empty(t, extent, index.size * product(x.shape[axis + 1 :]))
        strides = dense_strides(index.shape)
        positions = in_range(t, index, strides, axis, extent, reads, ONE)
    elif mode == "wrap":
        positions = t.map("remainder", INT64, t.cast(index.node, INT64), t.size(extent))
    else:
        ends = t.constant(0, INT64), t.size(extent - 1)
        positions = t.map("clip", INT64, t.cast(index.node, INT64), *ends)
    return deliver(t, Array.result(t, gathered(t, x, axis, positions)), out)


def _check_not_empty(t: Recorder, extent: Expr, wanted: Expr) -> None:
    zero = t.constant(0, INT64)
    empty = t.map("equal", BOOL, t.size(extent), zero)
    some = t.map("greater", BOOL, t.size(wanted), zero)
    t.check(t.map("logical_and", BOOL, empty, some), reject_empty_take)


def reject_empty_take() -> None:
    np.take([], 0)


def _key_along(t: Recorder, x: Array, indices: Any, axis: int) -> tuple[Array, ...]:
    if not isinstance(indices, Array) or indices.dtype.kind not in "iu":
        raise IndexError("the indices are not an array of integers")
    if indices.ndim != x.ndim:
        raise ValueError("the indices differ in rank")
    counters = (Array.of(t, t.add(Iota, (n,), INT64)) for n in x.shape)
    return tuple(
        indices if a == axis else along(counter, a, x.ndim)
        for a, counter in enumerate(counters)
    )


@rule(np.take_along_axis)
def take_along_axis(t: Recorder, arr: Any, indices: Any, axis: Any = MISSING) -> Array:
    if not isinstance(arr, Array):
        raise TypeError("it is not given an array")
    if axis is MISSING:
        axis = inspect.signature(np.take_along_axis).parameters["axis"].default
    x, axis = on_axis(t, arr, axis)
    return getitem(t, x, _key_along(t, x, indices, axis))


@rule(np.put_along_axis)
def put_along_axis(t: Recorder, arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if not isinstance(arr, Array):
        raise TypeError("it is not given an array")
    setitem(t, arr, _key_along(t, arr, indices, as_axis(t, axis, arr.ndim)), values)


@rule(np.repeat, Method("repeat"))
def repeat(t: Recorder, a: Any, repeats: Any, axis: Any = None) -> Array:
    x, axis = on_axis(t, a, axis)
    is_sequence = isinstance(repeats, list | tuple | range)
    if is_sequence or not (isinstance(repeats, Expr) or is_eager(t, repeats)):
        return Array.of(t, _repeated(t, x, axis, repeats))
    count, shape = as_extent(t, repeats), x.shape
    apart = (*shape[: axis + 1], count, *shape[axis + 1 :])
    axes = (*range(axis + 1), None, *range(axis + 1, x.ndim))
    node = t.select(x.node, rearranged(x.ndim, apart, axes))
    return Array.of(
        t, t.select(node, Reshaped(with_extent(shape, axis, shape[axis] * count)))
    )


def _repeated(t: Recorder, x: Array, axis: int, repeats: Any) -> Node:
    """NumPy repeats the positions, or the slabs themselves if those are small."""
    counts, extent = as_array(t, repeats), x.shape[axis]
    if counts.dtype.kind not in "biu" or counts.ndim > 1:
        raise TypeError("the counts are not a vector of integers")
    key = _repeated, extent, first_made(t, counts.node)
    if key not in t.memo:
        if isinstance(repeats, list | tuple) and repeats[1:] and is_eager(t, repeats):
            t.memo[key] = as_extent(t, total(as_extent(t, n) for n in repeats))
        else:
            t.memo[key] = t.sizes.symbol(None, 0).expr

    def by_numpy(node: Node, axis: int) -> Node:
        if (key, node, axis) not in t.memo:
            shape = with_extent(t.shape(node), axis, t.memo[key])
            returns = [Returned(shape, node.dtype, c_order(len(shape)))]
            arguments = node, counts.node, axis
            (t.memo[key, node, axis],) = t.library(
                "numpy:repeat", arguments, returns, may_raise=True
            )
        repeated: Node = t.memo[key, node, axis]
        return repeated

    slab = product(with_extent(x.shape, axis, ONE)).constant
    if slab is not None and slab * x.dtype.itemsize < _SMALL_SLAB_BYTES:
        return by_numpy(x.node, axis)
    return gathered(t, x, axis, by_numpy(t.add(Iota, (extent,), INT64), 0))


@rule(np.flatnonzero)
def flatnonzero(t: Recorder, a: Any) -> Array:
    return nonzero(t, flatten(t, as_array(t, a)))[0]
