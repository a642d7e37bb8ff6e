"""The written order of ``np.linalg.multi_dot``, which NumPy picks by the sizes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tensolve.graph.nodes import Contract, Graph, MultiDot, Node
from tensolve.graph.traverse import rewrite_all, walk
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.prepare import extents_of
from tensolve.symbolic import ONE, ZERO, Condition, Expr

_MOST_GUARDED = 12
"""A longer chain keeps the order of the sizes that it was planned for."""

_Span = tuple[int, int]


def has_chains(graph: Graph) -> bool:
    return any(isinstance(node, MultiDot) for node in walk(graph))


def bracket_chains(graph: Graph, assumptions: Assumptions) -> Graph:
    if not has_chains(graph):
        return graph
    return rewrite_all(graph, partial(_in_pairs, assumptions))


def _in_pairs(assumptions: Assumptions, chain: Node) -> Iterator[Node]:
    if not isinstance(chain, MultiDot):
        yield chain
        return
    first, *_, last = labels = chain.labels
    extents, count = extents_of(chain), len(labels)
    sizes = [extents[first[0]] if first[1:] else ONE]
    sizes += (extents[own[-1]] for own in labels[:-1])
    sizes.append(extents[last[-1]] if last[1:] else ONE)
    cuts = _cheapest(
        sizes, assumptions if count <= _MOST_GUARDED else assumptions.aside()
    )

    def part(start: int, stop: int) -> tuple[Node, tuple[int, ...]]:
        if stop - start == 1:
            return chain.operands[start], labels[start]
        cut = cuts[start, stop]
        (left, rows), (right, columns) = part(start, cut), part(cut, stop)
        kept = rows[:-1] + columns[1:]
        shape = tuple(extents[label] for label in kept)
        node = Contract(shape, chain.dtype, (left, right), (rows, columns), kept)
        return replace(node, location=chain.location, site=chain.site), kept

    yield part(0, count)[0]


def _cheapest(sizes: list[Expr], assumptions: Assumptions) -> dict[_Span, int]:
    """Where to cut each span of the chain. As in NumPy, the first of equals wins."""
    count, cuts = len(sizes) - 1, dict[_Span, int]()
    costs = {(at, at + 1): ZERO for at in range(count)}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            span = start, (stop := start + length)
            for cut in range(start + 1, stop):
                cost = costs[start, cut] + costs[cut, stop]
                cost += sizes[start] * sizes[cut] * sizes[stop]
                if span not in costs or assumptions.holds(
                    Condition.below(cost, costs[span])
                ):
                    costs[span], cuts[span] = cost, cut
    return cuts
