"""Arrays of indices: their bounds, and those that count from the end."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensolve.graph.nodes import Addressing, DType, Iota, Node, viewed
from tensolve.symbolic import Expr
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.rules.ufuncs import any_true
from tensolve.trace.strides import Strides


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
    if _counts_up_to(t, index, extent):
        return index

    def step(op: str, dtype: DType, *operands: Node) -> Node:
        return t.map(op, dtype, *operands, kind=Addressing)

    outside = step("greater_equal", BOOL, index, size)
    if given.dtype.kind == "i" or given.dtype.itemsize == INT64.itemsize:
        below = step("less", BOOL, index, t.size(-extent))
        outside = step("logical_or", BOOL, below, outside)
        negative = step("less", BOOL, index, t.constant(0, INT64))
        index = step("where", INT64, negative, step("add", INT64, index, size), index)
    if checked:
        details = given.node, strides, axis, extent, each
        t.check(any_true(t, outside), check_bounds, *details)
    return index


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
