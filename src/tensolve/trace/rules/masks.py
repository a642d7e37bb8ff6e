"""The positions that a mask selects."""

from typing import Any

import numpy as np

from tensolve.graph.nodes import LIST_POSITIONS, Node, Returned, Shape
from tensolve.symbolic import ZERO
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import first_made
from tensolve.trace.eager import Method
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.rules.operands import as_array
from tensolve.trace.rules.registry import rule


@rule(np.nonzero, Method("nonzero"))
def nonzero(t: Recorder, a: Any) -> tuple[Array, ...]:
    lists = tuple(Array.of(t, node) for node in coordinates(t, as_array(t, a)))
    for each in lists:  # NumPy's are the columns of one matrix.
        each.storage.is_order_known = len(lists) == 1
    return lists


def positions(t: Recorder, mask: Array) -> Node:
    """In the flattened mask. Equal masks share their count, and so can be combined."""
    if not mask.ndim:
        raise ValueError("the mask has no axes")
    if 0 in mask.shape:
        return t.constant(0, INT64, (ZERO,))
    # NumPy searches flags several times as fast as any other dtype.
    flags = t.cast(mask.node, BOOL)
    key = positions, first_made(t, flags)
    if key not in t.memo:
        returns = [Returned((t.sizes.symbol(None, 0).expr,), INT64, (0,))]
        (t.memo[key],) = t.library(LIST_POSITIONS, [flags], returns, may_raise=False)
    flat: Node = t.memo[key]
    return flat


def coordinates(t: Recorder, mask: Array) -> list[Node]:
    return unravelled(t, positions(t, mask), mask.shape)


def unravelled(t: Recorder, flat: Node, shape: Shape) -> list[Node]:
    """The coordinates of positions in a flattened array, which are within bounds."""
    digits: list[Node] = []
    for base in map(t.size, reversed(shape[1:])):
        rest = t.map("floor_divide", INT64, flat, base)
        whole = t.map("multiply", INT64, rest, base)
        digits, flat = [t.map("subtract", INT64, flat, whole), *digits], rest
    return [flat, *digits]
