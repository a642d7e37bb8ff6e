"""Variables merged by union-find, and the connected components that remain."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from tensolve.layout.engine.model import (
    Cost,
    Domain,
    Preference,
    Rank,
    Requirement,
    Variable,
)


@dataclass(eq=False, slots=True)
class Factor:
    """A predicate or a cost over groups. A group may appear twice in the scope."""

    scope: tuple[Group, ...]
    function: Callable[..., Any]


@dataclass(eq=False, slots=True)
class Offer:
    """A preference between groups; ``order`` breaks ties between equal ranks."""

    order: int
    target: Group
    propose: Callable[..., Iterable[tuple[Rank, Hashable]]]
    given: Group | None


class Group:
    """Variables that must be equal, and so are decided as one."""

    __slots__ = ("checks", "component", "domains", "incoming", "outgoing")

    def __init__(self, component: Component) -> None:
        self.component = component
        self.domains: dict[int, Domain[Any]] = {}
        self.checks: list[Factor] = []
        self.incoming: list[Offer] = []
        self.outgoing: list[Offer] = []

    def admits(self, value: Hashable) -> bool:
        return all(map(operator.contains, self.domains.values(), repeat(value)))

    def __iter__(self) -> Iterator[Hashable]:
        """The values common to all members, in the first member's order."""
        first, *others = self.domains.values()
        return (value for value in first if all(value in other for other in others))


Assignment = dict[Group, Hashable]


@dataclass(eq=False, slots=True)
class Component:
    groups: list[Group] = field(default_factory=list)
    checks: list[Factor] = field(default_factory=list)
    costs: list[Factor] = field(default_factory=list)


class UnionFind:
    """Disjoint sets of hashable items, each alone until it is joined to another."""

    def __init__(self) -> None:
        self._parent: dict[Any, Any] = {}

    def find(self, item: Any) -> Any:
        parent = self._parent
        root = item
        while root in parent:
            root = parent[root]
        while item in parent:
            parent[item], item = root, parent[item]
        return root

    def join(self, a: Any, b: Any) -> bool:
        """Merge the sets of ``a`` and ``b``; false if they were one already."""
        a, b = self.find(a), self.find(b)
        if a == b:
            return False
        self._parent[b] = a
        return True


def is_equation(requirement: Requirement) -> bool:
    return requirement.predicate is operator.eq


class Network:
    """Groups and components, both in the order of their first variable."""

    def __init__(
        self,
        variables: Iterable[Variable[Any]],
        requirements: Iterable[Requirement],
        costs: Iterable[Cost] = (),
        preferences: Iterable[Preference] = (),
    ) -> None:
        equal = UnionFind()
        checks: list[Requirement] = []
        for requirement in requirements:
            if is_equation(requirement):
                equal.join(*requirement.scope)
            else:
                checks.append(requirement)
        costs = list(costs)
        linked = UnionFind()
        for scope in [check.scope for check in checks] + [c.scope for c in costs]:
            for variable in scope[1:]:
                linked.join(equal.find(scope[0]), equal.find(variable))

        self.group: dict[Variable[Any], Group] = {}
        components: dict[Variable[Any], Component] = {}
        for variable in variables:
            root = equal.find(variable)
            if (group := self.group.get(root)) is None:
                if (component := components.get(link := linked.find(root))) is None:
                    component = components[link] = Component()
                group = self.group[root] = Group(component)
                component.groups.append(group)
            self.group[variable] = group
            group.domains[id(variable.domain)] = variable.domain
        self.components = list(components.values())

        self._add_checks(checks)
        for cost in costs:
            factor = Factor(self._groups(cost.scope), cost.function)
            factor.scope[0].component.costs.append(factor)
        self._add_offers(preferences)

    def _groups(self, scope: tuple[Variable[Any], ...]) -> tuple[Group, ...]:
        return tuple([self.group[variable] for variable in scope])

    def _add_checks(self, checks: Iterable[Requirement]) -> None:
        # Merging leaves many copies of one check; a single one is enough.
        seen = set()
        for check in checks:
            scope = self._groups(check.scope)
            if (key := (scope, id(check.predicate))) not in seen:
                seen.add(key)
                factor = Factor(scope, check.predicate)
                scope[0].component.checks.append(factor)
                for group in dict.fromkeys(scope):
                    group.checks.append(factor)

    def _add_offers(self, preferences: Iterable[Preference]) -> None:
        seen = set()
        for order, preference in enumerate(preferences):
            target = self.group[preference.target]
            given = None if preference.given is None else self.group[preference.given]
            if (key := (target, id(preference.propose), given)) in seen:
                continue
            seen.add(key)
            offer = Offer(order, target, preference.propose, given)
            if given is None:
                target.incoming.append(offer)
            elif given is not target and given.component is target.component:
                target.incoming.append(offer)
                given.outgoing.append(offer)
