"""Other orders for the steps of loops that update arrays in place, on a CPU."""

from collections.abc import Callable, Iterator
from functools import partial

from tensolve.graph.nodes import Graph, Node, Repeat
from tensolve.graph.safe_points import unstoppable
from tensolve.graph.traverse import rewrite_all
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.loops.columns import by_columns
from tensolve.plan.loops.skewing import skew

_Change = Callable[[Repeat, Assumptions], Repeat | None]


def reorder_steps(graph: Graph, assumptions: Assumptions) -> Graph:
    """What the first change leaves is a nest of recurrences, which suits the second."""

    def rule(change: _Change, node: Node) -> Iterator[Node]:
        if isinstance(node, Repeat):
            node = change(unstoppable(node), assumptions) or node
        yield node

    for change in (by_columns, skew):
        graph = rewrite_all(graph, partial(rule, change))
    return graph
