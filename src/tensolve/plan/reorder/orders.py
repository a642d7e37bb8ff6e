"""The pass itself: once for each trace, then once for each set of winning orders."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from tensolve.graph.nodes import Graph
from tensolve.order import pick
from tensolve.plan.assumptions import is_known
from tensolve.plan.reorder.build import LONGEST_BLOCKED_SUM, blocked_length, build
from tensolve.plan.reorder.candidates import Candidate, Problem
from tensolve.plan.reorder.decisions import Alternative, Decision, Notation
from tensolve.plan.reorder.equal_sums import align_sums
from tensolve.plan.reorder.regions import Survey
from tensolve.records import dataclass
from tensolve.symbolic import Atom, Condition, Symbol

MAX_GRAPHS = 64


@dataclass(frozen=True)
class Variant:
    """A graph, and conditions on the sizes under which its orders win."""

    graph: Graph
    conditions: tuple[Condition, ...]
    decisions: tuple[Decision, ...]


@dataclass(frozen=True)
class _Choice:
    winner: Candidate
    rivals: Sequence[Candidate]
    conditions: list[Condition]
    reason: str


class Orders:
    """The candidate orders of a graph."""

    def __init__(self, graph: Graph, enabled: bool, vector_bytes: int) -> None:
        self._graph = graph = align_sums(graph)
        self._notation = Notation()
        self._graphs: dict[Hashable, Graph] = {}
        self._problems: list[Problem] = []
        if enabled:
            survey = Survey(graph)
            problems = (Problem(x, survey, vector_bytes) for x in survey.regions)
            self._problems = [problem for problem in problems if not problem.is_trivial]

    def choose(self, sizes: Mapping[Symbol, int]) -> Variant:
        values: dict[Atom, int] = dict(sizes.items())
        choices = [_choose(problem, values) for problem in self._problems]
        rewrites = [rewrite for choice in choices for rewrite in choice.winner.rewrites]
        lengths = [c for choice in choices for c in _sum_lengths(choice.winner, values)]
        key = (*rewrites, *lengths)
        if key not in self._graphs:
            if len(self._graphs) == MAX_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = build(self._graph, rewrites, values)
        conditions = [c for choice in choices for c in choice.conditions] + lengths
        return Variant(
            self._graphs[key],
            tuple(c for c in dict.fromkeys(conditions) if c.value.constant is None),
            tuple(
                self._decision(problem, choice, values)
                for problem, choice in zip(self._problems, choices, strict=True)
            ),
        )

    def _decision(
        self, problem: Problem, choice: _Choice, sizes: Mapping[Atom, int]
    ) -> Decision:
        def alternative(candidate: Candidate) -> Alternative:
            order, cost = self._notation.describe(problem, candidate), candidate.cost
            value = cost.evaluate(sizes) if is_known(cost, sizes) else None
            return Alternative(order, str(cost), value)

        candidates = dict.fromkeys([problem.written, *choice.rivals])
        shown = {candidate: alternative(candidate) for candidate in candidates}
        return Decision(
            problem.region.roots[-1].location,
            shown[problem.written].order,
            tuple(shown.values()),
            shown[choice.winner].order,
            choice.reason,
            self._notation.computed,
        )


def _choose(problem: Problem, sizes: Mapping[Atom, int]) -> _Choice:
    written, survivors, extents = problem.written, problem.survivors, problem.extents
    if survivors == [written]:
        return _Choice(written, [], [], "that is cheapest at every size")
    if not all(is_known(extent, sizes) for extent in extents):
        return _Choice(written, [], [], "its sizes depend on the data")
    # Costs assume that no extent is zero, and so do the checks.
    nonempty = [Condition.at_least(extent, 1) for extent in extents]
    for condition in nonempty:
        if not condition.holds(sizes):
            return _Choice(written, [], [~condition], "an array is empty")

    if survivors is None:
        exactly = [Condition.equal(n, n.evaluate(sizes)) for n in extents]
        winner = problem.plan(sizes)
        return _Choice(winner, [winner], exactly, "planned for these sizes")
    at, cheapest = pick([candidate.cost for candidate in survivors], sizes)
    reason = "the sizes decide" if cheapest else "one order is cheapest at every size"
    conditions = cheapest + nonempty if survivors[at].rewrites else cheapest
    return _Choice(survivors[at], survivors, conditions, reason)


def _sum_lengths(winner: Candidate, sizes: Mapping[Atom, int]) -> Iterator[Condition]:
    """Which sums are short enough for a matrix product, and which are not."""
    for reading, paths in winner.rewrites:
        for term, path in zip(reading.terms, paths, strict=True):
            for step in path:
                if (length := blocked_length(term, step)) is not None:
                    is_short = Condition.at_least(LONGEST_BLOCKED_SUM, length)
                    yield is_short if is_short.holds(sizes) else ~is_short
