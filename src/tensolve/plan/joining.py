"""Concatenations that are better written piece by piece than read under guards.

Under guards, every element pays for every piece. That is next to nothing for a
roll or a pad, but not for many pieces, or for several that are costly.
"""

from collections.abc import Iterator

from tensolve.graph.nodes import (
    Blank,
    Concatenate,
    Constant,
    Graph,
    Node,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import rewrite
from tensolve.index.decisions import RECOMPUTE_BUDGET
from tensolve.plan.cones import Cone, summarize_cones
from tensolve.plan.costs import UNROLLED, is_short
from tensolve.symbolic import ONE, ZERO


def join_in_memory(graph: Graph) -> Graph:
    joins = [node for node in graph.nodes if isinstance(node, Concatenate)]
    if not joins:
        return graph
    cones = summarize_cones(graph)
    verdicts = (_is_heavy(node, cones) for node in joins)

    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Concatenate) and next(verdicts):
            node = _filled(node)
        yield node

    return rewrite(graph, rule)


def _is_heavy(node: Concatenate, cones: dict[Node, Cone]) -> bool:
    if is_short(node.shape[node.axis]):
        return False
    if node.axis and all(is_short(x.shape[node.axis]) for x in node.operands):
        return True  # Each lane of a row would lie in another piece.
    costly = {viewed(x) for x in node.operands if cones[x].cost > RECOMPUTE_BUDGET}
    return len(node.operands) > UNROLLED or len(costly) > 1


def _filled(node: Concatenate) -> Node:
    shape, dtype, where = node.shape, node.dtype, node.location
    zeros = Constant(shape, dtype, bytes(dtype.itemsize), location=where)
    whole: Node = Blank(shape, dtype, zeros, location=where)
    moves = tuple(((axis, ONE),) for axis in range(len(shape)))
    starts = [ZERO] * len(shape)
    for piece in node.operands:
        part = View(piece.shape, dtype, whole, tuple(starts), moves, location=where)
        whole = Update(shape, dtype, part, piece, location=where)
        starts[node.axis] += piece.shape[node.axis]
    return whole
