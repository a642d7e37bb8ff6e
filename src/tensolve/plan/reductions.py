"""How a reduction runs: from what value, in what order, and in how many chunks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import (
    Constant,
    DType,
    Gather,
    Input,
    Map,
    Node,
    Reduce,
    Size,
    Update,
    View,
)
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.cones import broadcasts
from tensolve.plan.memory import input_order, under_windows
from tensolve.symbolic import Condition, Expr, as_expr, minimum, product

_FEW_RESULTS = 64
_CHUNK_ELEMENTS = 16384
_MOST_CHUNKS = 256
_TALL_ROWS, _TALL_CHUNKS = 8192, 64

ChunkCount: TypeAlias = Callable[[Reduce], Expr | None]
"""Into how many chunks a back end cuts a reduction, or None to leave it whole."""


@dataclass(eq=False, repr=False)
class ChunkedReduce(Reduce):
    """A reduction of each chunk of its first axis; the chunks lead its shape."""

    @property
    def length(self) -> Expr:
        """Of every chunk but the last ones."""
        extent, chunks = self.operand.shape[self.axes[0]], self.shape[0]
        return (extent + chunks - 1) // chunks


@dataclass(eq=False, repr=False)
class ChunkedUpdate(Update):
    """A scatter of a vector into the first row of a table, whose rows are then summed.

    So each chunk of the vector may go to a row of its own instead. A table of one axis
    takes the whole vector.
    """


@dataclass(eq=False, repr=False)
class RoughSum(Reduce):
    """A sum of which only the first digit matters."""


def is_sequential(op: str, dtype: DType) -> bool:
    """A product of floats overflows, or meets a zero, by the order of its factors."""
    return op == "multiply" and kind_of(dtype) in "fc"


def is_decidable(op: str, dtype: DType) -> bool:
    """Whether one element of this dtype can settle the result, as in ``any``."""
    return dtype.kind == "b" and not op.endswith("xor")


def few_chunks(assumptions: Assumptions, has_loops: bool, node: Reduce) -> Expr | None:
    """Give threads something to share when a long reduction has few results.

    The chunks depend on the sizes alone, so the result does not depend on threads.
    In a program with loops they are smaller, since its threads are seldom asleep.
    """
    is_stored = isinstance(under_windows(node.operand), Input)
    if is_stored and not node.shape and is_decidable(node.op, node.operand.dtype):
        return None  # It mostly stops before a thread could start.
    each = _CHUNK_ELEMENTS // 4 if has_loops else _CHUNK_ELEMENTS
    results, elements = product(node.shape).constant, product(node.operand.shape)
    if results is None or results > _FEW_RESULTS:
        return _tall_chunks(assumptions, node)
    # Asked this way round, a size known only during the call counts as long.
    if assumptions.prefers(Condition.below(elements, 4 * each)):
        return None
    return minimum(elements // each + 1, _MOST_CHUNKS)


def _tall_chunks(assumptions: Assumptions, node: Reduce) -> Expr | None:
    """Threads share the rows of a tall matrix, so that each reads whole ones."""
    rows, dense = node.operand.shape[node.axes[0]], _dense_axis(node.operand)
    if dense is None or dense in node.axes:
        return None
    tall = Condition.at_least(rows, 16 * product(node.shape) + _TALL_ROWS)
    return as_expr(_TALL_CHUNKS) if assumptions.holds(tall) else None


def _dense_axis(node: Node) -> int | None:
    """The axis along which an array that ``node`` is made from lies in memory."""
    views = []
    while isinstance(node, Map | View):
        if isinstance(node, View):
            views.append(node)
            node = node.operand
        elif whole := [x for x in node.operands if not _is_broadcast(x)]:
            node = whole[0]
        else:
            return None
    order = input_order(node) if isinstance(node, Input) else range(len(node.shape))
    axes = [axis for axis in order if node.shape[axis] != 1]
    for view in reversed(views):
        moving = [k for k, moves in enumerate(view.moves) if moves]
        axes = [k for k in moving if view.moves[k][0][0] in axes[-1:]]
    return axes[-1] if axes else None


def _is_broadcast(node: Node) -> bool:
    return isinstance(node, Constant) or (isinstance(node, View) and broadcasts(node))


def in_chunks(count: ChunkCount, node: Node) -> Iterator[Node]:
    """Reduce each chunk, and then the chunks."""
    if (
        not isinstance(node, Reduce)
        or isinstance(node, ChunkedReduce)
        or (node.op.startswith("arg") and node.shape)
        or is_sequential(node.op, node.dtype)
        or (chunks := count(node)) is None
    ):
        yield node
        return
    parts = ChunkedReduce(
        (chunks, *node.shape),
        node.dtype,
        node.op,
        node.operand,
        node.axes,
        location=node.location,
        site=node.site,
    )
    yield parts
    if node.op.startswith("arg"):
        yield from _best_chunk(node, parts)
    else:
        yield replace(node, operand=parts, axes=(0,))


def _best_chunk(node: Reduce, places: ChunkedReduce) -> Iterator[Node]:
    """A search's answer, from the place of each chunk's extreme within the chunk."""
    op = "maximum" if node.op == "argmax" else "minimum"
    extremes = replace(places, dtype=node.operand.dtype, op=op)
    winner = replace(node, operand=extremes, axes=(0,))
    at = node.location
    each = Size((), node.dtype, places.length, location=at)
    start = Map((), node.dtype, "multiply", (winner, each), location=at)
    within = Gather((), node.dtype, places, (winner,), location=at)
    yield from (extremes, winner, each, start, within)
    yield Map((), node.dtype, "add", (start, within), location=at)


def with_narrow_places(assumptions: Assumptions, node: Node) -> Iterator[Node]:
    """A search among narrow elements is twice as quick if it counts in 32 bits."""
    if (
        isinstance(node, Reduce)
        and node.op.startswith("arg")
        and node.operand.dtype.itemsize <= 4
        and assumptions.holds(Condition.below(node.operand.shape[node.axes[0]], 2**31))
    ):
        yield (narrow := replace(node, dtype=np.dtype(np.int32)))
        yield Map(node.shape, node.dtype, "cast", (narrow,), location=node.location)
    else:
        yield node
