"""Indices and arrays of them: their bounds, and those that count from the end."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensolve.graph.nodes import Addressing, DType, Iota, Node, Reduce, Size, viewed
from tensolve.symbolic import Condition, Expr, minimum
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import bind_integer, require
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.rules.ufuncs import any_true
from tensolve.trace.strides import Strides

_UINT64 = np.dtype(np.uint64)


def from_start(t: Recorder, index: Expr, extent: Expr, last: Expr) -> Expr | None:
    """An index as a position from 0 to ``last``, unless only run time can tell."""
    sizes = t.sizes
    position = index + extent if sizes.decide(Condition.below(index, 0)) else index
    bounds = Condition.at_least(position, 0), Condition.at_least(last, position)
    if all(map(sizes.expect, bounds)):
        return position
    if any(map(sizes.depends_on_data, (position, last))):
        return None
    raise IndexError("the index is out of bounds")


def checked_position(t: Recorder, index: Node | Expr, extent: Expr, axis: int) -> Expr:
    """One integer as a position on an axis, which a check has found it to be."""
    key = checked_position, index, extent
    if key not in t.memo:
        t.memo[key] = _checked_position(t, index, extent, axis)
    position: Expr = t.memo[key]
    return position


def _checked_position(t: Recorder, given: Node | Expr, extent: Expr, axis: int) -> Expr:
    sizes, error = t.sizes, (reject_index, given, extent, axis)
    index = _with_range(t, given) if isinstance(given, Node) else given
    if isinstance(index, Node):
        node, may_wrap = t.cast(index, INT64), index.dtype.kind == "i"
    elif sizes.decide(Condition.below(index, 0)):
        require(t, Condition.at_least(index, -extent), error)
        return index + extent
    elif sizes.expect(Condition.at_least(index, 0)):
        require(t, Condition.below(index, extent), error)
        return index
    elif all(sizes.expect(Condition.below(x, extent)) for x in (index, -index - 1)):
        return _known_position(t, wrapped(index, extent), extent)
    else:
        node, may_wrap = t.size(index), True
    size = t.size(extent)
    node = t.map("wrap", INT64, node, size) if may_wrap else node
    # Without its sign, what is still negative is larger than any extent.
    unsigned = (t.cast(x, _UINT64) for x in (node, size))
    t.reject(t.map("greater_equal", BOOL, *unsigned), *error)
    return _known_position(t, node, extent)


def wrapped(index: Expr, extent: Expr) -> Expr:
    """With the extent added if it is negative. It must be above the least int64."""
    return index + extent * minimum(-minimum(index, 0), 1)


def _known_position(t: Recorder, value: Node | Expr, extent: Expr) -> Expr:
    position = bind_integer(t, value, is_opaque=True)
    t.sizes.assume(Condition.at_least(position, 0))
    t.sizes.assume(Condition.below(position, extent))
    return position


def _with_range(t: Recorder, index: Node) -> Node | Expr:
    """A size, if the node is one or its dtype bounds it, as for a table of bytes."""
    if isinstance(index, Size):
        return t.sizes.resolve(index.value)
    if index.dtype.kind == "i" or index.dtype == _UINT64:
        return index
    bound = bind_integer(t, t.cast(index, INT64), 0)
    t.sizes.assume(Condition.at_least(np.iinfo(index.dtype).max, bound))
    return bound


def reject_index(index: Any, size: int, axis: int) -> None:
    number = index[()] if isinstance(index, np.ndarray) else index
    np.broadcast_to(False, (*[1] * axis, size))[(*[0] * axis, number)]


def outside(t: Recorder, indices: Node, extent: Node) -> Node:
    """Whether any is negative, or reaches the extent."""
    flags = t.map(
        "greater_equal", BOOL, *(t.cast(x, _UINT64) for x in (indices, extent))
    )
    axes = tuple(range(len(flags.shape)))
    return t.add(Reduce, (), BOOL, "logical_or", flags, axes) if axes else flags


def in_range(
    t: Recorder,
    given: Array,
    strides: Strides,
    axis: int,
    extent: Expr,
    checked: bool,
    each: Expr,
) -> Node:
    """Indices counted from the start, once a check has found them within bounds.

    NumPy walks them with these ``strides``, and reads ``each`` elements for one
    before it checks the next.
    """
    if checked and extent == 0:
        raise IndexError("the axis is empty")
    index, size = t.cast(given.node, INT64), t.size(extent)
    if _counts_up_to(t, index, extent) or (note_in_range, given.node, extent) in t.memo:
        return index

    def step(op: str, dtype: DType, *operands: Node) -> Node:
        return t.map(op, dtype, *operands, kind=Addressing)

    outside = step("greater_equal", BOOL, index, size)
    if given.dtype == _UINT64 and not given.ndim:  # Only an array of them is cast.
        outside = step("greater_equal", BOOL, given.node, t.cast(size, _UINT64))
    elif given.dtype.kind == "i" or given.dtype == _UINT64:
        below = step("less", BOOL, index, t.size(-extent))
        outside = step("logical_or", BOOL, below, outside)
        negative = step("less", BOOL, index, t.constant(0, INT64))
        index = step("where", INT64, negative, step("add", INT64, index, size), index)
    if checked:
        details = given.node, strides, axis, extent, each
        t.check(any_true(t, outside), check_bounds, *details)
    return index


def note_in_range(t: Recorder, indices: Array, extent: Expr) -> None:
    """From here on these lie from 0 below the extent, or else the call has raised."""
    t.memo[note_in_range, indices.node, extent] = True


def _counts_up_to(t: Recorder, index: Node, extent: Expr) -> bool:
    """Whether these are values of ``np.arange(extent)``, and so need no check."""
    counter = viewed(index)
    return isinstance(counter, Iota) and t.shape(counter) == (extent,)


def check_bounds(
    values: Any, strides: tuple[int, ...], axis: int, size: int, each: int
) -> None:
    """Which of several bad indices NumPy names depends on how they lie in memory."""
    reaches = [(n - 1) * step for n, step in zip(values.shape, strides, strict=True)]
    memory = np.empty(sum(map(abs, reaches)) + 1, values.dtype)
    first = -sum(reach for reach in reaches if reach < 0)
    steps = [step * memory.itemsize for step in strides]
    index = as_strided(memory[first:], values.shape, steps)
    index[...] = values
    dummy = np.broadcast_to(False, (*[1] * axis, size, 2 if each > 1 else 1))
    # A second array in the key has all indices checked before any is read.
    rest = slice(None) if each else [0]
    dummy[(*[0] * axis, index if index.ndim else int(values), rest)]
