"""Merge equal nodes, and see through views of constants."""

from collections.abc import Iterator
from typing import Any

from tensolve.graph.effects import is_pure
from tensolve.graph.nodes import (
    Constant,
    Fresh,
    Graph,
    Node,
    Output,
    Reshape,
    View,
)
from tensolve.graph.traverse import fields, operands, rewrite


def simplify(graph: Graph) -> Graph:
    seen: dict[tuple[Any, ...], Node] = {}

    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, View | Reshape) and isinstance(node.operand, Constant):
            bits = node.operand.bits
            node = Constant(node.shape, node.dtype, bits, location=node.location)
        if is_pure(node):
            form = type(node), node.site, *fields(node).values()
            node = seen.setdefault(form, node)
        yield node

    return _separate_outputs(rewrite(graph, rule))


def _separate_outputs(graph: Graph) -> Graph:
    """Give outputs that have become one node memory of their own again."""
    taken: set[Node] = set()
    copies: dict[Node, list[Node]] = {}
    outputs = []
    for output in graph.outputs:
        node = output.node
        if node in taken:
            node = Fresh(node.shape, node.dtype, node, location=node.location)
            copies.setdefault(operands(node)[0], []).append(node)
        taken.add(node)
        outputs.append(Output(node, output.order))
    nodes = (each for node in graph.nodes for each in (node, *copies.get(node, ())))
    return Graph(tuple(nodes), tuple(outputs))
