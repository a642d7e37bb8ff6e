"""The same elements, arranged differently."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from tensolve.graph.nodes import Node, Shape, View
from tensolve.symbolic import ONE, ZERO, Condition, Expr, minimum, product
from tensolve.trace.aborts import PlainRaises, UnknownOrder, UnknownSize
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import (
    as_size,
    bind_integer,
    dynamic_size,
    new_extent,
    require,
)
from tensolve.trace.eager import Method, Property
from tensolve.trace.orders import require_known_order, view_or_copy
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.operands import (
    as_array,
    as_axes,
    as_axis,
    as_flag,
    as_order,
    as_shape,
    as_tuple,
    broadcast_shapes,
    same_shape,
)
from tensolve.trace.rules.registry import rule
from tensolve.trace.strides import c_order, reshaped
from tensolve.trace.windows import Reshaped, Window, broadcast, rearranged


def as_ndarray(t: Recorder, value: Any) -> Array:
    """As ``np.asarray``: a scalar becomes an array of no axes."""
    x = as_array(t, value)
    return x.copy() if x.is_scalar else x


def with_rank(x: Array, rank: int) -> Array:
    """With axes of one element in front, if it has fewer."""
    return (
        x.rearrange(*[None] * (rank - x.ndim), *range(x.ndim)) if rank > x.ndim else x
    )


def with_depth(x: Array) -> Array:
    """As ``np.atleast_3d``."""
    return x if x.ndim > 2 else with_rank(x, 2).rearrange(0, 1, None)


def along(vector: Array, axis: int, rank: int) -> Array:
    """A vector laid along one of several axes."""
    return vector.rearrange(*(0 if a == axis else None for a in range(rank)))


def with_extent(shape: Shape, axis: int, extent: Expr) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _reshaping(old: Shape, new: Shape) -> Window | Reshaped:
    """Adding or dropping axes of one element is only a window."""
    axes = [axis for axis, extent in enumerate(old) if extent != 1]
    if [old[axis] for axis in axes] != [extent for extent in new if extent != 1]:
        return Reshaped(new)
    sources = tuple(None if extent == 1 else axes.pop(0) for extent in new)
    return rearranged(len(old), new, sources)


def flattened(t: Recorder, node: Node) -> Node:
    shape = t.shape(node)
    return t.select(node, _reshaping(shape, (product(shape),)))


@rule(np.reshape)
def reshape(
    t: Recorder, a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None
) -> Array:
    x = as_array(t, a)
    extents = [as_size(t, extent) for extent in as_tuple(shape)]
    # A dense array's axes merge with no index at all, but those of a view do not.
    _align_axes(t, x.shape, extents, isinstance(x.node, View))
    _align_axes(t, x.shape[::-1], extents[::-1], isinstance(x.node, View))
    new = _complete_shape(t, t.sizes.resolve(x.size), extents)
    if order != "C":
        as_order(order, x.ndim)
        return transpose(t, reshape(t, transpose(t, x), new[::-1], copy=copy))
    step = _reshaping(x.shape, new)
    must_copy = copy is not None and as_flag(t, copy)
    if must_copy:
        return Array.of(t, t.select(x.node, step))
    if isinstance(step, Window):
        return x.view(step)
    if not x.has_unknown_order or not _merges_axes(x.shape, new):
        with suppress(UnknownSize):
            if (strides := reshaped(t.sizes, x.shape, x.strides, new)) is not None:
                return x.through(step, strides)
            if copy is not None:
                raise PlainRaises
            return Array.of(t, t.select(x.node, step))
    if copy is not None:
        raise UnknownOrder("whether `copy=False` raises")
    result = view_or_copy(x, t.select(x.node, step))
    result.storage.is_order_known = False
    return result


def _align_axes(t: Recorder, old: Shape, new: Sequence[Expr], merges: bool) -> None:
    """Where the first axes of both shapes hold as many elements, guard that they do.

    Then an index into those axes has nothing to do with the others.
    """
    sizes = t.sizes
    for i, before in enumerate(accumulate(old[:-1], operator.mul)):
        for j, after in enumerate(accumulate(new[:-1], operator.mul)):
            gap = sizes.resolve(before - after)
            is_telling = j or (merges if i else after.constant is None)
            if is_telling and not sizes.depends_on_data(gap) and sizes.value(gap) == 0:
                sizes.equal(before, after)


def _merges_axes(old: Shape, new: Shape) -> bool:
    """A reshape that only splits axes is a view, whatever the strides."""
    before, after = (set(accumulate(x, operator.mul, initial=ONE)) for x in (old, new))
    return not before <= after


@rule(Method("reshape"))
def reshape_method(
    t: Recorder, x: Array, first: Any, *more: Any, **options: Any
) -> Array:
    return reshape(t, x, (first, *more) if more else first, **options)


def _complete_shape(t: Recorder, size: Expr, extents: list[Expr]) -> Shape:
    """An extent whose sign only run time tells is taken not to be left out."""
    sizes = t.sizes
    known = {
        axis: new_extent(t, extent)
        for axis, extent in enumerate(extents)
        if not sizes.decide(Condition.below(extent, 0))
    }
    if len(known) < len(extents) - 1:
        raise ValueError("only one extent can be left out")
    rest, error = ONE, (reject_reshape, size, tuple(extents))
    if len(known) < len(extents):
        divisor = product(known.values())
        require(t, Condition.at_least(divisor, 1), error)
        rest = new_extent(t, sizes.floor_divide(size, divisor))
    shape = tuple(known.get(axis, rest) for axis in range(len(extents)))
    fits = Condition.equal(size, product(shape))
    if fits.decide() is False:
        raise ValueError("the size changes")
    require(t, fits, error)
    return sizes.resolve_all(shape)


def reject_reshape(size: int, shape: tuple[int, ...]) -> None:
    np.broadcast_to(False, size).reshape(shape)


@rule(np.ravel, Method("ravel"))
def ravel(t: Recorder, a: Any, order: Any = "C") -> Array:
    x = as_ndarray(t, a)
    if order in ("A", "K"):
        require_known_order(x, f"the meaning of `order={order!r}`")
    walked = x.rearrange(*as_order(order, x.ndim, x))
    if not x.has_unknown_order:
        with suppress(UnknownSize):
            is_dense = walked.is_dense(c_order(x.ndim))
            if order == "K" and not is_dense:
                raise ValueError("order='K' of an array that is not contiguous")
            return reshape(t, walked, x.size, copy=not is_dense)
    if order == "K":
        raise UnknownSize
    return view_or_copy(x, flattened(t, walked.node))


@rule(Method("flatten"))
def flatten(t: Recorder, x: Array, order: Any = "C") -> Array:
    if order == "C":
        return Array.of(t, flattened(t, x.node))
    return ravel(t, x, order).copy()


@rule(np.transpose, Property("T"))
def transpose(t: Recorder, a: Any, axes: Any = None) -> Array:
    x = as_array(t, a)
    if axes is None:
        return x.rearrange(*reversed(range(x.ndim)))
    if len(as_tuple(axes)) != x.ndim:
        raise ValueError("the axes do not match the array")
    return x.rearrange(*as_axes(t, as_tuple(axes), x.ndim))


@rule(Method("transpose"))
def transpose_method(t: Recorder, x: Array, *axes: Any) -> Array:
    return transpose(t, x, axes[0] if len(axes) == 1 else axes or None)


@rule(np.swapaxes, Method("swapaxes"))
def swapaxes(t: Recorder, a: Any, axis1: Any, axis2: Any) -> Array:
    x = as_array(t, a)
    axes = list(range(x.ndim))
    first, second = as_axis(t, axis1, x.ndim), as_axis(t, axis2, x.ndim)
    axes[first], axes[second] = second, first
    return x.rearrange(*axes)


@rule(np.matrix_transpose, np.linalg.matrix_transpose, Property("mT"))
def matrix_transpose(t: Recorder, x: Any, /) -> Array:
    return swapaxes(t, x, -1, -2)


@rule(np.moveaxis)
def moveaxis(t: Recorder, a: Any, source: Any, destination: Any) -> Array:
    x = as_array(t, a)
    sources, places = (as_axes(t, as_tuple(v), x.ndim) for v in (source, destination))
    axes = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        axes.insert(place, axis)
    return x.rearrange(*axes)


@rule(np.squeeze, Method("squeeze"))
def squeeze(t: Recorder, a: Any, axis: Any = None) -> Array:
    x = as_array(t, a)
    axes = as_axes(t, axis, x.ndim)
    for named in axes if axis is not None else ():
        require(t, Condition.equal(x.shape[named], 1))
    dropped = [a for a in axes if t.sizes.equal(x.shape[a], 1)]
    return (
        x.rearrange(*(a for a in range(x.ndim) if a not in dropped)) if dropped else x
    )


@rule(np.expand_dims)
def expand_dims(t: Recorder, a: Any, axis: Any) -> Array:
    x = as_ndarray(t, a)
    rank = x.ndim + len(as_tuple(axis))
    added, old = as_axes(t, as_tuple(axis), rank), iter(range(x.ndim))
    return x.rearrange(*(None if a in added else next(old) for a in range(rank)))


@rule(np.broadcast_to)
def broadcast_to(t: Recorder, array: Any, shape: Any) -> Array:
    x, new = as_ndarray(t, array), as_shape(t, shape)
    new = same_shape(t, new, broadcast_shapes(t, new, x.shape))
    stretched = x.view(broadcast(x.shape, new))
    stretched.writable = False
    return stretched


@rule(np.flip)
def flip(t: Recorder, m: Any, axis: Any = None) -> Array:
    x = as_array(t, m)
    axes = as_axes(t, axis if axis is None else as_tuple(axis), x.ndim)
    if not x.ndim:
        return Array.result(t, x.node)
    starts = [n - 1 if a in axes else ZERO for a, n in enumerate(x.shape)]
    moves = [((a, -ONE if a in axes else ONE),) for a in range(x.ndim)]
    return x.view(Window.of(x.shape, starts, moves))


@rule(np.diagonal, Method("diagonal"))
def diagonal(
    t: Recorder, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1
) -> Array:
    x, sizes, shift = as_array(t, a), t.sizes, as_size(t, offset)
    rows, columns = as_axes(t, (axis1, axis2), x.ndim)
    starts = [ZERO] * x.ndim
    is_above = sizes.decide(Condition.at_least(shift, 0))
    for axis, start in ((columns, shift), (rows, -shift)):
        if is_above is None:
            starts[axis] = bind_integer(t, minimum(start, x.shape[axis]), 0)
        elif is_above == (axis == columns):
            starts[axis] = start
    down, across = (x.shape[axis] - starts[axis] for axis in (rows, columns))
    length = dynamic_size(t, sizes.lesser(down, across))
    others = [axis for axis in range(x.ndim) if axis not in (rows, columns)]
    both = tuple((axis, ONE) for axis in sorted((rows, columns)))
    shape = (*(x.shape[axis] for axis in others), length)
    view = x.view(Window.of(shape, starts, [*(((a, ONE),) for a in others), both]))
    view.writable = False
    return view
