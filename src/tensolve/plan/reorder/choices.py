"""The winning order of each region at some sizes, and the graph that they make."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from tensolve.graph.nodes import Graph
from tensolve.order import Dispatcher
from tensolve.plan.assumptions import is_known
from tensolve.plan.reorder.build import LONGEST_BLOCKED_SUM, blocked_length, build
from tensolve.plan.reorder.candidates import Candidate, Problem
from tensolve.plan.reorder.decisions import Alternative, Decision, Notation
from tensolve.plan.reorder.regions import Survey
from tensolve.symbolic import (
    Atom,
    Cheaper,
    Condition,
    Expr,
    Preference,
    Symbol,
    as_expr,
)

if TYPE_CHECKING:
    from tensolve.plan.reorder.formulas.choosing import Plan, Plans
    from tensolve.plan.reorder.formulas.gathering import Formula

MAX_GRAPHS = 64


class _Choice(NamedTuple):
    winner: Candidate
    rivals: Sequence[Candidate]
    conditions: list[Condition]
    reason: str


class Choices:
    """Without a survey, every product is taken from left to right."""

    def __init__(
        self,
        graph: Graph,
        survey: Survey | None,
        formulas: Sequence[Formula],
        vector_bytes: int,
    ) -> None:
        self._graph = graph
        self._notation = Notation()
        self._graphs: dict[Hashable, Graph] = {}
        self._dispatchers: dict[Problem, Dispatcher[Candidate]] = {}
        if survey:
            for region in survey.regions:
                problem = Problem(region, survey, vector_bytes)
                dispatcher = Dispatcher(problem)
                if not (problem.is_lone and _keeps_written(dispatcher)):
                    self._dispatchers[problem] = dispatcher
        self._formulas: list[Plans] = []
        for formula in formulas:
            from tensolve.plan.reorder.formulas import choosing

            self._formulas.append(choosing.Plans(formula, vector_bytes))

    def choose(
        self, sizes: Mapping[Symbol, int], guesses: Mapping[Atom, Expr]
    ) -> tuple[Graph, tuple[Condition, ...], tuple[Decision, ...]]:
        values: dict[Atom, int] = dict(sizes.items())
        for symbol, guess in guesses.items():
            with suppress(KeyError, ZeroDivisionError):
                values[symbol] = guess.evaluate(values)
        choices = {x: _choose(each, values) for x, each in self._dispatchers.items()}
        conditions = [c for choice in choices.values() for c in choice.conditions]
        plans: dict[Plan, Decision] = {}
        for formula in self._formulas:
            # A plan takes the place of the orders of every region that it touches.
            rivals = {x: choices[x].winner for x in choices if formula.meets(x.region)}
            plan, needed = formula.choose(sizes, rivals)
            conditions += needed
            if plan is not None:
                plans[plan] = formula.decision(plan, sizes, self._notation)
                choices = {x: choices[x] for x in choices if x not in rivals}
        winners = [choice.winner for choice in choices.values()]
        rewrites = [rewrite for winner in winners for rewrite in winner.rewrites]
        lengths = [c for winner in winners for c in _sum_lengths(winner, values)]
        key = (*rewrites, *plans, *lengths)
        if key not in self._graphs:
            if len(self._graphs) == MAX_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = build(self._graph, rewrites, plans, values, guesses)
        conditions += lengths
        conditions = [c.substitute(guesses) if guesses else c for c in conditions]
        decisions = [self._decision(x, choice, values) for x, choice in choices.items()]
        return (
            self._graphs[key],
            tuple(c for c in dict.fromkeys(conditions) if c.value.constant is None),
            (*decisions, *plans.values()),
        )

    def regret(self, planned: Mapping[Atom, int], sizes: Mapping[Atom, int]) -> float:
        """What the orders for some sizes cost at others, as a multiple of the least."""
        costs = [0, 0]
        for dispatcher in self._dispatchers.values():
            extents = list(map(as_expr, dispatcher.problem.extents))
            if not all(is_known(extent, sizes) for extent in extents):
                continue
            if any(extent.evaluate(sizes) < 1 for extent in extents):
                return math.inf
            for side, at in enumerate((planned, sizes)):
                costs[side] += dispatcher.select(at)[0].cost.evaluate(sizes)
        return costs[0] / max(costs[1], 1)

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


def _keeps_written(dispatcher: Dispatcher[Candidate]) -> bool:
    return list(dispatcher.candidates or ()) == [dispatcher.written]


def _choose(dispatcher: Dispatcher[Candidate], sizes: Mapping[Atom, int]) -> _Choice:
    extents = list(map(as_expr, dispatcher.problem.extents))
    if _keeps_written(dispatcher):
        return _Choice(dispatcher.written, [], [], "that is cheapest at every size")
    if not all(is_known(extent, sizes) for extent in extents):
        return _Choice(dispatcher.written, [], [], "its sizes depend on the data")
    winner, conditions = dispatcher.select(sizes)
    if any(extent.evaluate(sizes) < 1 for extent in extents):
        return _Choice(winner, [], conditions, "an array is empty")
    if dispatcher.candidates is None:
        conditions = list(map(Preference.of, conditions))
        return _Choice(winner, [winner], conditions, "planned for these sizes")
    rivals = list(dispatcher.candidates)
    conditions[: len(rivals) - 1] = map(Cheaper.of, conditions[: len(rivals) - 1])
    reason = "the sizes decide" if rivals[1:] else "one order is cheapest at every size"
    return _Choice(winner, rivals, conditions, reason)


def _sum_lengths(winner: Candidate, sizes: Mapping[Atom, int]) -> Iterator[Condition]:
    """Which sums are short enough for a matrix product, and which are not."""
    for reading, paths in winner.rewrites:
        for term, path in zip(reading.terms, paths, strict=True):
            for step in path:
                if (length := blocked_length(term, step)) is not None:
                    is_short = Condition.at_least(LONGEST_BLOCKED_SUM, length)
                    yield is_short if is_short.holds(sizes) else ~is_short
