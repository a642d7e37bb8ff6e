"""``sqrt(diag(v))`` becomes ``diag(sqrt(v))``, whose structure a product can use."""

from collections.abc import Iterator
from dataclasses import replace

from tensolve.graph.nodes import Constant, Graph, Iota, Map, Node, View
from tensolve.graph.traverse import rewrite
from tensolve.plan.reorder.patterns import diagonal_matrix
from tensolve.symbolic import ONE, ZERO

_KEEP_ZERO = "sqrt", "square", "absolute"


def keep_diagonals(graph: Graph) -> Graph:
    has_mask = any(isinstance(node, Iota) for node in graph.nodes)
    return rewrite(graph, _of_the_diagonal) if has_mask else graph


def _of_the_diagonal(node: Node) -> Iterator[Node]:
    match node:
        case Map(operands=(Map(operands=(mask, View() as values, zero)) as diag,)) if (
            node.op in _KEEP_ZERO
            and diag.dtype.kind == "f"
            and isinstance(zero, Constant)
            and not any(zero.bits)
            and diagonal_matrix(diag)
        ):
            moves, length = (values.moves[0] or values.moves[1],), node.shape[:1]
            entries = replace(values, shape=length, moves=moves)
            mapped = replace(node, shape=length, operands=(entries,))
            rows = View(node.shape, node.dtype, mapped, (ZERO,), (((0, ONE),), ()))
            yield replace(diag, operands=(mask, rows, zero), location=node.location)
        case _:
            yield node
