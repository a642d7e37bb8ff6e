"""Reordered values that go into a body, or come out of one.

A redo reaches back no further than its own graph. So if a small error could leave its
graph and become a NaN in another, the products that leave are computed as written.
"""

from tensolve.graph.nodes import Control, Graph, HostOp, Node
from tensolve.graph.traverse import crossings, operands, walk
from tensolve.plan.reorder.domains import (
    Harm,
    Influence,
    is_factorisation,
    restriction_of,
)
from tensolve.plan.reorder.patterns import rounds
from tensolve.plan.reorder.regions import Survey


def may_break_elsewhere(graph: Graph) -> bool:
    """Whether a new order's error could cross into an operation's forbidden range."""
    nodes = list(walk(graph))
    graphs = [graph, *(b for x in nodes if isinstance(x, Control) for b in x.bodies)]
    roots = {root for each in graphs for root in Survey(each).region_of}
    if not roots:
        return False
    sources, crossed = crossings(graph), dict[Node, Harm]()
    while True:
        near, far = Influence(), Influence()
        for node in nodes:
            if node in roots:
                near.begin(node, node)
            if node in crossed:
                far.begin(node, node, crossed[node])
            near.follow(node)
            far.follow(node)
            if _breaks(node, far):
                return True
        harms = {
            x: near.harms(given) + far.harms(given) for x, given in sources.items()
        }
        worse = {
            node: max(found)
            for node, found in harms.items()
            if found and max(found) > crossed.get(node, -1)
        }
        if not worse:
            return False
        crossed |= worse


def _breaks(node: Node, influence: Influence) -> bool:
    if restriction := restriction_of(node):
        return influence.may_break(operands(node)[restriction.place], restriction)
    return is_factorisation(node) and influence.reaches(node.arguments[0])


def leaving(graph: Graph, is_body: bool) -> set[Node]:
    """The nodes whose rounding may show in another graph."""
    found = {output.node for output in graph.outputs if is_body}
    for node in reversed(graph.nodes):
        if isinstance(node, Control):
            found.update(node.arguments)
        elif node in found and (isinstance(node, HostOp) or rounds(node.dtype)):
            found.update(operands(node))
    return {node for node in found if rounds(node.dtype)}
