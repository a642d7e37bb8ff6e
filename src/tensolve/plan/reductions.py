"""How a reduction runs: from what value, in what order, and in how many chunks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import DType, Node, Reduce
from tensolve.plan.assumptions import Assumptions
from tensolve.records import dataclass
from tensolve.symbolic import Condition, Expr, minimum, product

_FEW_RESULTS = 64
_CHUNK_ELEMENTS = 16384
_MOST_CHUNKS = 256

ChunkCount: TypeAlias = Callable[[Reduce], Expr | None]
"""Into how many chunks a back end cuts a reduction, or None to leave it whole."""


@dataclass(frozen=True, eq=False, repr=False)
class ChunkedReduce(Reduce):
    """A reduction of each chunk of its first axis; the chunks lead its shape."""


def is_sequential(op: str, dtype: DType) -> bool:
    """A product of floats overflows, or meets a zero, by the order of its factors."""
    return op == "multiply" and kind_of(dtype) in "fc"


def identity(op: str, dtype: DType) -> np.generic:
    """The value that a fold starts from, and that lanes past the end hold."""
    value: complex
    if op in ("fmax", "fmin") and kind_of(dtype) in "fc":
        value = math.nan
    elif "max" in op or "min" in op:
        if dtype.kind in "iu":
            ends: tuple[complex, complex] = np.iinfo(dtype).min, np.iinfo(dtype).max
        else:
            top = complex(math.inf, math.inf) if dtype.kind == "c" else math.inf
            ends = (0, 1) if dtype.kind == "b" else (-top, top)
        value = ends["min" in op]
    else:
        value = getattr(np, op).identity
    scalar: np.generic = np.array([value]).astype(dtype)[0]
    return scalar


def few_chunks(assumptions: Assumptions, node: Reduce) -> Expr | None:
    """Give threads something to share when a long reduction has few results.

    The chunks depend on the sizes alone, so the result does not depend on threads.
    """
    results, elements = product(node.shape).constant, product(node.operand.shape)
    if results is None or results > _FEW_RESULTS:
        return None
    # Asked this way round, a size known only during the call counts as long.
    if assumptions.holds(Condition.below(elements, 4 * _CHUNK_ELEMENTS)):
        return None
    return minimum(elements // _CHUNK_ELEMENTS + 1, _MOST_CHUNKS)


def in_chunks(count: ChunkCount, node: Node) -> Iterator[Node]:
    """Reduce each chunk, and then the chunks."""
    if (
        not isinstance(node, Reduce)
        or node.op.startswith("arg")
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
    )
    yield from (parts, replace(node, operand=parts, axes=(0,)))
