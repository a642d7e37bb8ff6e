"""Whether a formula's plan beats the best orders of its products, at some sizes.

The planner sees each extent only to within a factor of two. So one plan serves a range
of sizes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import Node
from tensolve.graph.traverse import operands
from tensolve.order import Picoseconds
from tensolve.order.algebra import planner
from tensolve.order.algebra.identities import Sizes
from tensolve.order.algebra.steps import Step, needed_by
from tensolve.order.costs import PADDED
from tensolve.plan.assumptions import Assumptions, is_known
from tensolve.plan.reorder.candidates import Candidate, Problem
from tensolve.plan.reorder.costs import Prices
from tensolve.plan.reorder.decisions import Alternative, Decision, Notation
from tensolve.plan.reorder.formulas import notation
from tensolve.plan.reorder.formulas.gathering import Formula
from tensolve.plan.reorder.regions import Region
from tensolve.symbolic import (
    Atom,
    Cheaper,
    Condition,
    Expr,
    Preference,
    Symbol,
    product,
    total,
)

_WORTH_PLANNING = 40_000_000
"""Picoseconds as written."""

_SURE_LEAD = 64
"""No size within a plan's range makes up for this."""


@dataclass(eq=False)
class Plan:
    formula: Formula
    steps: Mapping[Node, Step]
    """The last of each root."""
    cost: Expr


class Plans:
    """Those of one formula, each with the conditions under which it is found."""

    def __init__(self, formula: Formula, vector_bytes: int) -> None:
        self._formula, dtype = formula, formula.roots[0].dtype
        self._model = Picoseconds(kind_of(dtype), dtype.itemsize, vector_bytes)
        self._written = total(map(Prices(self._model).written, formula.nodes))
        arrays = (x for node in formula.nodes for x in (node, *operands(node)))
        self._extents = list(dict.fromkeys(n for x in arrays for n in x.shape))
        self._plans: dict[tuple[Step, ...], Plan] = {}
        self._ranges: dict[tuple[Condition, ...], Plan] = {}

    def meets(self, region: Region) -> bool:
        return not {*region.roots, *region.inner}.isdisjoint(self._formula.nodes)

    def choose(
        self, sizes: Mapping[Symbol, int], rivals: Mapping[Problem, Candidate]
    ) -> tuple[Plan | None, tuple[Condition, ...]]:
        """The plan if it wins, and conditions under which the answer stands."""
        values, asked = dict[Atom, int](sizes.items()), Assumptions(sizes)
        if not all(is_known(extent, values) for extent in self._extents):
            return None, ()
        if self._written.evaluate(values) < _WORTH_PLANNING:
            return None, (
                Preference.of(Condition.below(self._written, _WORTH_PLANNING)),
            )
        if not all(asked.holds(Condition.at_least(n, 1)) for n in self._extents):
            return None, asked.conditions
        plan, conditions = self._plan(sizes)
        saved = total(x.written.cost - winner.cost for x, winner in rivals.items())
        # Between near equals, the simpler plan is the better guess.
        ours, theirs = 9 * plan.cost, 8 * (self._written - saved)
        conditions += asked.conditions
        if _SURE_LEAD * ours.evaluate(values) < theirs.evaluate(values):
            return plan, conditions
        if (wins := Condition.below(ours, theirs)).holds(values):
            return plan, (*conditions, Cheaper.of(wins))
        return None, (*conditions, Cheaper.of(~wins))

    def decision(
        self, plan: Plan, sizes: Mapping[Symbol, int], names: Notation
    ) -> Decision:
        values = dict[Atom, int](sizes.items())
        written, planned = (
            Alternative(text, str(cost), cost.evaluate(values))
            for text, cost in (
                (notation.written(self._formula, names), self._written),
                (notation.planned(self._formula, plan.steps, names), plan.cost),
            )
        )
        return Decision(
            self._formula.roots[-1].location,
            written.order,
            (written, planned),
            planned.order,
            "planned for sizes like these",
            names.computed,
        )

    def _plan(self, sizes: Mapping[Symbol, int]) -> tuple[Plan, tuple[Condition, ...]]:
        values, asked = dict[Atom, int](sizes.items()), Assumptions(sizes)
        for conditions, plan in self._ranges.items():
            if all(condition.holds(values) for condition in conditions):
                return plan, conditions

        bounds: list[Condition] = []

        @cache
        def roughly(extent: Expr) -> int:
            if extent.constant is not None:
                return extent.constant
            size = max(extent.evaluate(values), PADDED)
            low = 1 << size.bit_length() - 1
            bounds.append(Condition.below(extent, 2 * low))
            if low > PADDED:
                bounds.append(Condition.at_least(extent, low))
            return 3 * low // 2

        readings = self._formula.readings
        formulas = [(x.operator, x.goal) for x in readings.values()]
        last = planner.plan(formulas, self._model, Sizes(roughly, asked.holds))
        steps = dict(zip(readings, last, strict=True))
        costs = [x.cost(self._model, lambda n: n) for x in needed_by(steps.values())]
        costs += (self._model.check(product(root.shape)) for root in steps)
        plan = Plan(self._formula, steps, total(costs))
        plan = self._plans.setdefault(tuple(steps.values()), plan)
        conditions = *asked.conditions, *map(Preference.of, bounds)
        self._ranges[conditions] = plan
        return plan, conditions
