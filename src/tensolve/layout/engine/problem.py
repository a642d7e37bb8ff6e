"""Stating a problem, and solving it one component at a time."""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any, TypeVar, cast

from tensolve.layout.engine.conflict import minimal_conflict
from tensolve.layout.engine.consistency import Memo
from tensolve.layout.engine.effort import Effort
from tensolve.layout.engine.model import (
    Cost,
    Domain,
    Predicate,
    Preference,
    Rank,
    Requirement,
    Variable,
)
from tensolve.layout.engine.network import Assignment, Component, Network
from tensolve.layout.engine.search import satisfy

V = TypeVar("V", bound=Hashable)

DEFAULT_BUDGET = 10_000


@dataclass(frozen=True)
class Solution:
    """A value for each variable. ``optimal`` says that none cheaper exists."""

    values: dict[Variable[Any], Hashable]
    cost: float
    optimal: bool

    def __getitem__(self, variable: Variable[V]) -> V:
        return cast(V, self.values[variable])


class Unsatisfiable(Exception):
    """No solution exists.

    The requirements in ``conflict`` cannot hold together, but can without any one of
    them. It is empty when one of ``variables`` has no value to begin with.
    """

    def __init__(
        self, conflict: Sequence[Requirement], variables: Sequence[Variable[Any]]
    ) -> None:
        super().__init__(conflict, variables)
        self.conflict = tuple(conflict)
        self.variables = tuple(variables)

    @property
    def reasons(self) -> tuple[Any, ...]:
        return tuple(requirement.reason for requirement in self.conflict)

    def __str__(self) -> str:
        if not self.conflict:
            return f"{self.variables[0].name} has no possible value"
        lines = [f"- {reason}" for reason in self.reasons]
        return "\n".join(["these cannot all hold:", *lines])


class Problem:
    """Variables with finite domains, requirements on them, and costs to minimise.

    >>> problem = Problem()
    >>> a, b = (problem.variable(name, ["rows", "columns"]) for name in "ab")
    >>> problem.require([a], lambda a: a == "columns", "a is Fortran-ordered")
    >>> problem.cost([a, b], lambda a, b: 0.0 if a == b else 5.0)
    >>> problem.solve()[b]
    'columns'
    """

    def __init__(self) -> None:
        self._variables: list[Variable[Any]] = []
        self._requirements: list[Requirement] = []
        self._costs: list[Cost] = []
        self._preferences: list[Preference] = []

    def variable(self, name: Hashable, domain: Domain[V] | Iterator[V]) -> Variable[V]:
        """Add a variable. Of two equally good values, the earlier one wins."""
        if isinstance(domain, (set, frozenset)):
            raise TypeError(f"the domain of {name} needs an order, and a set has none")
        if isinstance(domain, Iterator):
            domain = tuple(domain)
        variable = Variable(name, domain)
        self._variables.append(variable)
        return variable

    def require(
        self, scope: Iterable[Variable[Any]], predicate: Predicate, reason: object
    ) -> None:
        """Demand that ``predicate`` is true of the values of ``scope``."""
        self._requirements.append(Requirement(_scope(scope), predicate, reason))

    def equate(self, a: Variable[V], b: Variable[V], reason: object) -> None:
        """Demand equal values. The two variables are then decided as one."""
        self._requirements.append(Requirement((a, b), operator.eq, reason))

    def cost(
        self, scope: Iterable[Variable[Any]], function: Callable[..., float]
    ) -> None:
        """Add a non-negative function of the values of ``scope`` to the total."""
        self._costs.append(Cost(_scope(scope), function))

    def prefer(
        self,
        target: Variable[V],
        propose: Callable[..., Iterable[tuple[Rank, V]]],
        given: Variable[Any] | None = None,
    ) -> None:
        """Steer the search: ``propose`` returns (rank, value) pairs for ``target``.

        It receives the value of ``given``, if there is one, once that is decided. The
        lowest rank on offer anywhere in a component is tried first, ahead of the
        order of variables and domains. Preferences never change what is solvable.
        """
        self._preferences.append(Preference(target, propose, given))

    def solve(
        self, budget: int = DEFAULT_BUDGET, effort: Effort | None = None
    ) -> Solution:
        """The cheapest solution; raises ``Unsatisfiable`` if there is none.

        Chains, trees and other narrow problems are minimised exactly, in linear time.
        Wide ones get ``budget`` steps of branch and bound, and may end not ``optimal``.
        Past its ``effort``, it raises ``SearchLimitError``.
        """
        if effort is None:
            effort = Effort()
            effort.allow(len([*self._variables, *self._requirements, *self._costs]))
        network = Network(
            self._variables, self._requirements, self._costs, self._preferences
        )
        memo = Memo(effort)
        chosen: Assignment = {}
        for component in network.components:
            if (assignment := satisfy(component, memo)) is None:
                raise self._explain(network, component, memo)
            chosen.update(assignment)
        optimal = True
        for component in network.components:
            if component.costs and (cost := _total(component, chosen)):
                # Imported here because it loads NumPy, which only costs need.
                from tensolve.layout.engine.optimize import optimize

                optimum = optimize(component, chosen, cost, memo, budget)
                chosen.update(optimum.assignment)
                optimal &= optimum.proved
                budget -= optimum.steps
        return Solution(
            {variable: chosen[network.group[variable]] for variable in self._variables},
            fsum(_total(c, chosen) for c in network.components if c.costs),
            optimal,
        )

    def _explain(self, network: Network, failed: Component, memo: Memo) -> Exception:
        inside = {
            v: None for v in self._variables if network.group[v].component is failed
        }
        for variable in inside:
            if not any(True for _ in variable.domain):
                return Unsatisfiable([], [variable])
        requirements = [r for r in self._requirements if r.scope[0] in inside]
        preferences = [p for p in self._preferences if p.target in inside]
        conflict = minimal_conflict(requirements, preferences, memo)
        involved = dict.fromkeys(v for r in conflict for v in r.scope)
        return Unsatisfiable(conflict, list(involved))


def _scope(variables: Iterable[Variable[Any]]) -> tuple[Variable[Any], ...]:
    if not (scope := tuple(variables)):
        raise ValueError("a requirement or a cost needs at least one variable")
    return scope


def _total(component: Component, chosen: Assignment) -> float:
    costs = [c.function(*[chosen[g] for g in c.scope]) for c in component.costs]
    for cost in costs:
        if not cost >= 0:
            raise ValueError(f"a cost must be non-negative, not {cost}")
    return fsum(costs)
