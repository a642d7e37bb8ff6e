"""What fusion, which walks backward, must know about all that lies behind a node."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from tensolve.graph.dtypes import is_half
from tensolve.graph.effects import is_pure, overwritten
from tensolve.graph.nodes import (
    Addressing,
    Concatenate,
    Constant,
    Contract,
    Fresh,
    Gather,
    Graph,
    Input,
    Iota,
    Map,
    Node,
    Reduce,
    Reshape,
    Scan,
    Size,
    View,
)
from tensolve.graph.traverse import operands
from tensolve.index import typical
from tensolve.index.decisions import MOST_COPIES
from tensolve.plan.costs import is_short, operation_cost
from tensolve.symbolic import ONE, product

REDUCTION_COST = 100
_MOST_SOURCES = 16


class Cone(NamedTuple):
    """A summary of a node's cone: what would be computed if it were inlined.

    ``cost`` counts operations an element and ``phase`` nested reductions. After the
    position ``deadline``, an array that the cone reads has been overwritten.
    ``sources`` samples the cone's leaves. ``crossed`` is the shortest axis that it
    reduces or concatenates along, since its last matrix product. It ``regroups`` if
    one of its views since then does.
    """

    cost: float
    phase: int
    deadline: float
    sources: frozenset[Node]
    reduces: bool = False
    crossed: float = math.inf
    regroups: bool = False


def is_resident(node: Node) -> bool:
    """Whether the node is in memory whatever fusion decides."""
    return isinstance(node, Input | Scan) or not is_pure(node)


def is_index_map(node: Node) -> bool:
    """Whether the node costs about a load, so that its operands are stored instead."""
    if isinstance(node, Map) and node.op == "cast":
        narrow, wide = node.operands[0].dtype, node.dtype
        if is_half(narrow):
            return wide.kind == "f" and wide.itemsize > narrow.itemsize
        return wide.kind in "iu" and wide.itemsize > narrow.itemsize
    kinds = View | Reshape | Gather | Addressing | Constant | Size | Iota
    return isinstance(node, kinds)


def summarize_cones(graph: Graph) -> dict[Node, Cone]:
    ends = overwritten(graph)
    consumers = Counter(x for node in graph.nodes for x in set(operands(node)))
    cones: dict[Node, Cone] = {}
    for position, node in enumerate(graph.nodes):
        behind = [
            _as_loaded(x, cones[x], ends.get(x, math.inf))
            if is_resident(x)
            else _as_operand(x, cones[x], consumers[x])
            for x in operands(node)
        ]
        # An operand whose own deadline has passed is stored by now.
        deadlines = (x.deadline for x in behind if x.deadline > position)
        sources = frozenset().union(*(x.sources for x in behind))
        cones[node] = Cone(
            _cost(node, [x.cost for x in behind]),
            max((x.phase for x in behind), default=0) + isinstance(node, Reduce),
            min(deadlines, default=math.inf),
            sources if len(sources) <= _MOST_SOURCES else frozenset([node]),
            isinstance(node, Reduce | Contract) or any(x.reduces for x in behind),
            _crossed(node, min((x.crossed for x in behind), default=math.inf)),
            not isinstance(node, Contract)
            and (regroups(node) or any(x.regroups for x in behind)),
        )
    return cones


def _as_loaded(node: Node, cone: Cone, deadline: float) -> Cone:
    """A reader may store a ``Fresh`` in passing, and so has to wait for its sums."""
    phase = cone.phase if type(node) is Fresh else 0
    return Cone(1, phase, deadline, frozenset([node]))


def _as_operand(node: Node, cone: Cone, consumers: int) -> Cone:
    """A product with several consumers will likely be stored, and cost them a load."""
    if isinstance(node, Contract) and consumers > 1:
        return cone._replace(cost=1, sources=frozenset([node]))
    return cone


def _crossed(node: Node, earlier: float) -> float:
    match node:
        case Reduce():
            length = product(node.operand.shape[axis] for axis in node.axes)
            return min(earlier, typical(length))
        case Concatenate():
            return min(earlier, typical(node.shape[node.axis]))
    return math.inf if isinstance(node, Contract) else earlier


def _cost(node: Node, costs: list[float]) -> float:
    operands_cost = sum(costs)
    match node:
        case Concatenate():
            return max(costs)
        case Reduce() | Contract():
            return REDUCTION_COST
        case Map():
            own = operation_cost(node.op, node.operands[0].dtype)
            return min(own + operands_cost, REDUCTION_COST)
        case View() if broadcasts(node):
            # What is broadcast is hoisted or stored, if it costs anything much.
            return min(operands_cost, 1)
    return operands_cost


def regroups(node: Node) -> bool:
    """Whether its last two axes may no longer run on as one through memory."""
    if not isinstance(node, View):
        return isinstance(node, Gather)
    rank = len(node.starts)
    in_order = tuple(((axis, ONE),) for axis in range(rank))
    is_kept = (
        node.moves[-2:] == in_order[-2:] and node.shape[-1:] == node.operand.shape[-1:]
    )
    return bool(rank) and len(node.shape) > 1 and not is_kept


def is_small_window(node: Reduce) -> bool:
    """Whether it folds sliding windows of a few taps, as a 3 by 3 filter does."""
    terms = node.operand
    views = terms.operands if isinstance(terms, Map) else (terms,)
    extents = [terms.shape[axis] for axis in node.axes]
    is_small = all(map(is_short, extents)) and typical(product(extents)) <= MOST_COPIES
    return is_small and any(map(_overlaps, views))


def _overlaps(node: Node) -> bool:
    if not isinstance(node, View):
        return False
    moved = [axis for moves in node.moves for axis, _ in moves]
    return len(set(moved)) < len(moved) or _overlaps(node.operand)


def broadcasts(view: View) -> bool:
    axes = zip(view.moves, view.shape, strict=True)
    return any(not moves and extent != 1 for moves, extent in axes)
