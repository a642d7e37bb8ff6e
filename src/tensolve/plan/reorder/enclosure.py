"""Part of a graph as a graph of its own, which a redo runs on arrays in memory."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensolve.graph.nodes import Fresh, Graph, Input, Node, Output, Update, viewed
from tensolve.graph.traverse import operands, symbols, transform
from tensolve.plan.simplify import simplify
from tensolve.symbolic import Expr, Symbol


class Enclosure(NamedTuple):
    """The ``graph`` has an input for each of the ``arrays``, with no strides yet."""

    graph: Graph
    symbols: tuple[Symbol, ...]
    sizes: tuple[Expr, ...]
    arrays: tuple[Node, ...]


def enclose(
    results: Sequence[Node],
    is_given: Callable[[Node], bool],
    computed: Container[Node],
    instead: Mapping[Node, Node],
) -> Enclosure:
    """All that the results need, back to the nodes that are given.

    Those that the call has ``computed`` have given their warnings already. A node
    may be replaced by what stands ``instead`` of it.
    """
    copies: dict[Node, Node] = {}
    arrays: list[Node] = []
    nodes: list[Node] = []
    pending = [(node, False) for node in reversed(results)]
    while pending:
        node, is_ready = pending.pop()
        if node in copies:
            continue
        if is_ready and node in instead:
            copies[node] = copies[instead[node]]
        elif is_ready:
            site = None if node in computed else node.site
            copy = transform(node, copies)
            if isinstance(copy, Update):
                copy = replace(copy, target=_on_a_copy(copy.target, nodes))
            copies[node] = replace(copy, site=site)
            nodes.append(copies[node])
        elif is_given(node):
            copies[node] = Input(node.shape, node.dtype, len(arrays), ())
            arrays.append(node)
            nodes.append(copies[node])
        else:
            parts = (instead[node],) if node in instead else operands(node)
            pending += [(node, True), *((x, False) for x in reversed(parts))]
    outputs = (Output(copies[x], tuple(range(len(x.shape)))) for x in results)
    graph = simplify(Graph(tuple(nodes), tuple(outputs)))
    used = tuple(sorted({x for node in graph.nodes for x in symbols(node)}))
    return Enclosure(graph, used, tuple(x.expr for x in used), tuple(arrays))


def _on_a_copy(target: Node, nodes: list[Node]) -> Node:
    """An update of a copy overwrites nothing, so it may be redone at any time."""
    if viewed(target) is target:
        nodes.append(Fresh(target.shape, target.dtype, target))
    else:
        under = operands(target)[0]
        nodes.append(transform(target, {under: _on_a_copy(under, nodes)}))
    return nodes[-1]
