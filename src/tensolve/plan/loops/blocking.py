"""Work on arrays that no cache holds, by blocks of rows that one does."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from tensolve.graph.nodes import Contract, Control, Graph, Node, Repeat
from tensolve.graph.pruning import prune_control
from tensolve.graph.traverse import substitute, transform
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.kinds import AsWritten
from tensolve.plan.loops.one_pass import in_one_pass
from tensolve.plan.loops.substitution import in_panels
from tensolve.plan.loops.time_tiles import in_time_tiles


def in_blocks(graph: Graph, assumptions: Assumptions) -> Graph:
    blocked = _blocked(graph, assumptions, (f"pass{number}" for number in count()))
    return graph if blocked is graph else prune_control(blocked)


def _blocked(graph: Graph, assumptions: Assumptions, names: Iterator[str]) -> Graph:
    """The graph itself, if nothing in it changes."""
    made: dict[Node, Node] = {}
    for node in graph.nodes:
        made[node] = new = transform(node, made)
        if type(new) is Repeat and (tiled := in_time_tiles(new, assumptions)):
            made[node] = tiled
        elif type(new) is Repeat and (solved := in_panels(new, assumptions)):
            made[node] = solved
        elif isinstance(new, Control) and not isinstance(new, AsWritten):
            bodies = tuple(_blocked(x, assumptions, names) for x in new.bodies)
            made[node] = new if bodies == new.bodies else replace(new, bodies=bodies)
    if tuple(made.values()) != graph.nodes:
        graph = substitute(graph, made)
    while True:
        products = (x for x in graph.nodes if isinstance(x, Contract))
        passes = (in_one_pass(x, graph, next(names), assumptions) for x in products)
        if (fused := next(filter(None, passes), None)) is None:
            return graph
        graph = fused
