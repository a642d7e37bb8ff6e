"""Elementwise work on flattened arrays, done in the shape that they had before.

Where a loop works out that shape, no index can be shown to fit across the flattening,
so each operand would be stored on both sides of it. Only the result is, this way.
"""

from collections.abc import Iterator
from dataclasses import replace

from tensolve.graph.nodes import (
    Constant,
    Graph,
    Map,
    Node,
    Reshape,
    Shape,
    View,
    viewed,
)
from tensolve.graph.traverse import rewrite
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.cones import broadcasts
from tensolve.plan.inplace import Snapshot
from tensolve.symbolic import ONE, ZERO, product


def sink_reshapes(graph: Graph, assumptions: Assumptions) -> Graph:
    if not any(isinstance(x, Reshape) for x in graph.nodes):
        return graph

    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Reshape) and isinstance(node.operand, Reshape):
            node = replace(node, operand=node.operand.operand)
        shape = _shape_before(node) if isinstance(node, Map) else ()
        if (
            isinstance(node, Map)
            and shape[1:]
            and not assumptions.knows(product(shape))
        ):
            parts = tuple(_unflattened(x, shape) for x in node.operands)
            inner = replace(node, shape=shape, operands=parts)
            stored = _stored(inner, "is flattened")
            node = Reshape(node.shape, node.dtype, stored, location=node.location)
        yield node

    return rewrite(graph, rule)


def _stored(node: Node, reason: str) -> Node:
    return Snapshot(node.shape, node.dtype, node, reason, location=node.location)


def _shape_before(node: Map) -> Shape:
    """The one from which all its operands are flattened, if there is one."""
    shapes = {
        tuple(n for n in x.operand.shape if n != 1) if isinstance(x, Reshape) else ()
        for x in node.operands
        if not isinstance(x, Constant)
    }
    return shapes.pop() if len(shapes) == len(node.shape) == 1 else ()


def _unflattened(node: Node, shape: Shape) -> Node:
    if not isinstance(node, Reshape):
        return replace(node, shape=shape)
    under = node.operand.operand if isinstance(node.operand, Snapshot) else node.operand
    if isinstance(under, View) and broadcasts(under) and isinstance(viewed(under), Map):
        # Hoisted above loops that may be short, it would have no vectors.
        under = replace(under, operand=_stored(under.operand, "is repeated"))
    if under.shape == shape:
        return under
    moves = tuple(((axis, ONE),) for axis, n in enumerate(under.shape) if n != 1)
    starts = (ZERO,) * len(under.shape)
    return View(shape, node.dtype, under, starts, moves, location=node.location)
