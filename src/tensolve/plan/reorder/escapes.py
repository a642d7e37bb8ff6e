"""Which products stay as written in a program with loops or branches.

A redo reaches back no further than its own graph. So if a small error could leave its
graph and become a NaN in another, the products that leave stay. So do small ones in a
body, where one redo would cost more than a new order saves in a hundred steps.
"""

from functools import lru_cache

from tensolve.graph.nodes import Control, Graph, HostOp, Node
from tensolve.graph.traverse import crossings, operands, walk
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.kinds import Once
from tensolve.plan.reorder.domains import (
    Harm,
    Influence,
    is_factorisation,
    restriction_of,
)
from tensolve.plan.reorder.formulas import formulas_in
from tensolve.plan.reorder.patterns import linear_operands, rounds
from tensolve.plan.reorder.regions import Region, Survey
from tensolve.symbolic import Condition, product, total

_FEW_ELEMENTS = 8192
"""In all the arrays of a region."""


def fixed_regions(
    program: Graph,
    within: Control | None,
    assumptions: Assumptions,
    graph: Graph,
    regions: list[Region],
) -> list[Region]:
    """Of a graph that is the ``program``, or one of the bodies of ``within``."""
    small = [x for x in regions if within and _is_small(x, assumptions)]
    # What is hoisted has left the graph that could have redone it.
    if small == regions or not (
        isinstance(within, Once) or _may_break_elsewhere(program)
    ):
        return small
    leaving = _leaving(graph, within is not None)
    return small + [x for x in regions if not leaving.isdisjoint(x.roots)]


def _is_small(region: Region, assumptions: Assumptions) -> bool:
    nodes = (*region.roots, *region.inner)
    arrays = {*nodes, *(x for node in nodes for x in linear_operands(node))}
    elements = total(product(x.shape) for x in arrays)
    return assumptions.holds(Condition.below(elements, _FEW_ELEMENTS))


@lru_cache(maxsize=1)
def _may_break_elsewhere(graph: Graph) -> bool:
    """Whether a new order's error could cross into an operation's forbidden range."""
    nodes = list(walk(graph))
    graphs = [graph, *(b for x in nodes if isinstance(x, Control) for b in x.bodies)]
    regions = (
        x for each in graphs for x in (*Survey(each).regions, *formulas_in(each))
    )
    roots = {root for region in regions for root in region.roots}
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


def _leaving(graph: Graph, is_body: bool) -> set[Node]:
    """The nodes whose rounding may show in another graph."""
    found = {output.node for output in graph.outputs if is_body}
    for node in reversed(graph.nodes):
        if isinstance(node, Control):
            found.update(node.arguments)
        elif node in found and (isinstance(node, HostOp) or rounds(node.dtype)):
            found.update(operands(node))
    return {node for node in found if rounds(node.dtype)}
