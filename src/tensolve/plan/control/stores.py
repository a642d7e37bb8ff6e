"""The stores that are due before an error are readied only when there may be one.

The trace readies them before each library call. If planning has made compiled code of
that call, only a rare check can still raise, and the stores move under its flag.
"""

from dataclasses import replace
from itertools import takewhile

from tensolve.graph.effects import may_raise, reads, writes
from tensolve.graph.nodes import (
    BAIL_OUT,
    EVALUATE,
    Check,
    Control,
    Graph,
    If,
    MayRaise,
    Node,
)
from tensolve.graph.traverse import prune, results_of, substitute, transform, walk
from tensolve.plan.kinds import Once


def narrow_stores(graph: Graph) -> Graph:
    """In its bodies too."""
    made: dict[Node, Node] = {}
    for node in graph.nodes:
        made[node] = new = transform(node, made)
        if isinstance(new, Control):
            made[node] = replace(new, bodies=tuple(map(narrow_stores, new.bodies)))
    graph = substitute(graph, made)
    nodes, used = list(graph.nodes), results_of(graph)
    for node in graph.nodes:
        if (
            isinstance(node, If)
            and type(node.condition) is MayRaise
            and node not in used
        ):
            _move(node, nodes)
    return prune(Graph(tuple(nodes), graph.outputs))


def _move(branch: If, nodes: list[Node]) -> None:
    at = nodes.index(branch)
    covered = list(takewhile(lambda x: not _evaluates(x), nodes[at + 1 :]))
    match [x for x in covered if may_raise(x) and not _bails_out(x)]:
        case [Check(when=flag) | Once(condition=flag) as raiser]:
            passed = covered[: covered.index(raiser)]
            if reads(branch.arguments).isdisjoint(x for y in passed for x in writes(y)):
                nodes[at : at + 1 + len(passed)] = (
                    *passed,
                    replace(branch, condition=flag),
                )


def _evaluates(node: Node) -> bool:
    inside = walk(Graph((node,), ()))
    return any(isinstance(x, Check) and x.function == EVALUATE for x in inside)


def _bails_out(node: Node) -> bool:
    return isinstance(node, Check) and node.function == BAIL_OUT
