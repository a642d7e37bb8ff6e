"""Formulas with inverses, determinants, slices or structure, for ``order.algebra``.

``reading`` gives nodes their meaning as operators, and ``gathering`` groups them into
formulas. ``choosing`` lets a formula's plan compete with the orders of its products,
``writing`` makes nodes of the steps that win, and ``notation`` shows them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensolve.graph.nodes import Contract, Graph, Iota, Node, Reshape, View
from tensolve.plan.reorder.patterns import solver_of

if TYPE_CHECKING:
    from tensolve.plan.reorder.formulas.gathering import Formula


def formulas_in(graph: Graph) -> list[Formula]:
    """Most graphs have none, and never import the algebra."""
    products = sum(isinstance(node, Contract) for node in graph.nodes)
    has_structure = products > 1 or (products and any(map(_is_hint, graph.nodes)))
    if not (has_structure or any(map(solver_of, graph.nodes))):
        return []
    from tensolve.plan.reorder.formulas.gathering import gather

    return gather(graph)


def _is_hint(node: Node) -> bool:
    """Whether it may belong to a triangle, a Kronecker product or a slice."""
    if isinstance(node, View) and len(node.operand.shape) == 2:
        return not {*node.operand.shape} <= {*node.shape}
    is_folded = isinstance(node, Reshape) and len(node.operand.shape) == 4
    return is_folded or isinstance(node, Iota)
