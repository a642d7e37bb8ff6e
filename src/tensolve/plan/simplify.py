"""Merge equal nodes, see through views of constants, and keep diagonal matrices so."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tensolve.graph.effects import is_pure
from tensolve.graph.nodes import (
    Constant,
    Fresh,
    Graph,
    Map,
    Node,
    Output,
    Reshape,
    View,
)
from tensolve.graph.traverse import fields, operands, rewrite
from tensolve.plan.reorder.patterns import diagonal_matrix
from tensolve.symbolic import ONE, ZERO

_KEEP_ZERO = "sqrt", "square", "absolute"


def simplify(graph: Graph) -> Graph:
    seen: dict[tuple[Any, ...], Node] = {}

    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, View | Reshape) and isinstance(node.operand, Constant):
            bits = node.operand.bits
            node = Constant(node.shape, node.dtype, bits, location=node.location)
        if isinstance(node, Map) and node.op in _KEEP_ZERO:
            node = _of_the_diagonal(node)
        if is_pure(node):
            form = type(node), node.site, *fields(node).values()
            node = seen.setdefault(form, node)
        yield node

    return _separate_outputs(rewrite(graph, rule))


def _of_the_diagonal(node: Map) -> Node:
    """``sqrt(diag(v))`` as ``diag(sqrt(v))``, whose structure a product can use."""
    match node.operands:
        case (Map(operands=(mask, View() as spread, Constant() as zero)) as matrix,):
            if (
                matrix.dtype.kind != "f"
                or any(zero.bits)
                or not diagonal_matrix(matrix)
            ):
                return node
            moves, length = (spread.moves[0] or spread.moves[1],), node.shape[:1]
            entries = replace(spread, shape=length, moves=moves)
            mapped = replace(node, shape=length, operands=(entries,))
            rows = View(node.shape, node.dtype, mapped, (ZERO,), (((0, ONE),), ()))
            return replace(matrix, operands=(mask, rows, zero), location=node.location)
    return node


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
