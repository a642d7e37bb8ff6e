"""The written order of ``multi_dot`` and of an optimised einsum: NumPy's own choice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tensolve.graph.nodes import Contract, Graph, Node, Searched
from tensolve.graph.traverse import rewrite_all, walk
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.prepare import extents_of
from tensolve.plan.reorder.patterns import has_no_written_order
from tensolve.symbolic import ONE, ZERO, Condition

_MOST_GUARDED = 12
"""Like an einsum, a longer chain keeps the order of the sizes that were planned for."""

_MOST_LABELS = 52

_Path: TypeAlias = Sequence[Sequence[int]]
"""As NumPy's: each step takes some operands from a list, and appends their product."""


def bracket(graph: Graph, assumptions: Assumptions) -> Graph:
    if not any(isinstance(node, Searched) for node in walk(graph)):
        return graph
    return rewrite_all(graph, partial(_in_steps, assumptions))


def _in_steps(assumptions: Assumptions, node: Node) -> Iterator[Node]:
    if not isinstance(node, Searched) or (path := _path(node, assumptions)) is None:
        yield node
        return
    extents = extents_of(node)
    factors = list(zip(node.operands, node.labels, strict=True))
    for step in path:
        taken = [factors[at] for at in step]
        factors = [x for at, x in enumerate(factors) if at not in step]
        operands, labels = zip(*taken, strict=True)
        needed = set(node.result_labels).union(*(own for _, own in factors))
        kept = tuple(dict.fromkeys(x for own in labels for x in own if x in needed))
        kept = kept if factors else node.result_labels
        shape = tuple(extents[label] for label in kept)
        made = Contract(shape, node.dtype, operands, labels, kept)
        factors.append((replace(made, location=node.location, site=node.site), kept))
    yield factors[0][0]


def _path(node: Searched, assumptions: Assumptions) -> _Path | None:
    """None if only the data tell, or if any order is as good as another."""
    extents = extents_of(node)
    if not all(map(assumptions.knows, extents.values())) or has_no_written_order(node):
        return None
    if node.search is None:
        is_guarded = len(node.operands) <= _MOST_GUARDED
        return _chain_path(node, assumptions if is_guarded else assumptions.aside())
    if len(extents) > _MOST_LABELS:
        return None
    given: list[Any] = []
    for labels in node.labels:
        shape = [assumptions.evaluate(extents[label]) for label in labels]
        given += np.broadcast_to(False, shape), list(labels)
    search = list(node.search) if isinstance(node.search, tuple) else node.search
    (_, *path), _ = np.einsum_path(*given, list(node.result_labels), optimize=search)
    return path if all(x[1:] for x in path) else None


def _chain_path(node: Searched, assumptions: Assumptions) -> _Path:
    """That with the fewest multiplications. As in NumPy, the first of equals wins."""
    extents, count = extents_of(node), len(node.labels)
    first, *_, last = node.labels
    sizes = [extents[first[0]] if first[1:] else ONE]
    sizes += (extents[own[-1]] for own in node.labels[:-1])
    sizes.append(extents[last[-1]] if last[1:] else ONE)
    costs = {(at, at + 1): ZERO for at in range(count)}
    spans, cuts = list(costs), dict[tuple[int, int], int]()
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

    def steps(start: int, stop: int) -> Iterator[list[int]]:
        if cut := cuts.get((start, stop)):
            yield from steps(start, cut)
            yield from steps(cut, stop)
            halves = (start, cut), (cut, stop)
            yield [spans.index(half) for half in halves]
            spans[:] = *(x for x in spans if x not in halves), (start, stop)

    return list(steps(0, count))
