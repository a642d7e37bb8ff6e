"""Solving a system: state it to the engine, and read the answer or the conflict."""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from math import fsum, prod
from typing import NamedTuple

from tensolve.layout import engine
from tensolve.layout.base import Layout
from tensolve.layout.candidates import Candidates
from tensolve.layout.conflict import Conflict
from tensolve.layout.constraints import (
    Constraint,
    IsTransferable,
    OneOf,
    PricedRelayout,
)
from tensolve.layout.engine.network import UnionFind
from tensolve.layout.expressions import leaves
from tensolve.layout.patterns import Pattern, Ranked, form
from tensolve.layout.preferences import Tier, default
from tensolve.layout.registers import Splat
from tensolve.layout.system import System, equated
from tensolve.layout.target import HOPPER, Target
from tensolve.layout.variables import ArrayType, Variable


class Conversion(NamedTuple):
    """A ``PricedRelayout`` that a solution pays for."""

    constraint: PricedRelayout
    source: Layout
    target: Layout
    price: float

    def __str__(self) -> str:
        return (
            f"convert {self.constraint.source} from {self.source} to {self.target} "
            f"for {self.constraint.target}, at a price of {self.price:g}"
        )


@dataclass(frozen=True)
class Solution:
    """A layout for each variable. ``optimal`` says that none cheaper exists."""

    layouts: Mapping[Variable, Layout]
    conversions: tuple[Conversion, ...] = ()
    optimal: bool = True

    def __getitem__(self, variable: Variable) -> Layout:
        return self.layouts[variable]

    @property
    def cost(self) -> float:
        return fsum(conversion.price for conversion in self.conversions)


def solve(
    system: System,
    variables: Iterable[Variable] = (),
    target: Target = HOPPER,
    effort: engine.Effort | None = None,
) -> Solution:
    """The preferred solution among the cheapest; raises ``Conflict`` if there is none.

    ``variables`` adds those that no constraint mentions, and orders the defaults.
    ``effort`` grows with the system's size. Past it, this raises ``SearchLimitError``.
    """
    statement = _Statement(system, variables, target, effort or engine.Effort())
    solution = statement.solve(no_splat=())
    # A splat that no neighbour hands down stays only where nothing else will do.
    no_splat: set[Variable] = set()
    needed: set[Variable] = set()
    while regions := [
        r for r in statement.unfounded_splats(solution) if not r & needed
    ]:
        try:
            solution = statement.solve(no_splat.union(*regions))
            no_splat.update(*regions)
        except Conflict as conflict:
            if not conflict.indices:
                raise  # no constraint asks for the splat: it would be a default
            needed.update(conflict.variables)
    return solution


class _Use(NamedTuple):
    """A constraint's variables, by number, and its pattern: None for ``a = b``."""

    scope: list[int]
    pattern: Pattern | None


class _Statement:
    """A system with its variables numbered and its constraints sorted into patterns."""

    def __init__(
        self,
        system: System,
        variables: Iterable[Variable],
        target: Target,
        effort: engine.Effort,
    ) -> None:
        self.system, self.effort = system, effort
        numbers: dict[Variable, int] = defaultdict(lambda: len(numbers))
        for variable in variables:
            numbers[variable]  # looking one up numbers it
        self.given = [(numbers[v], layout) for v, layout in system.assignments.items()]
        for variable, layout in system.assignments.items():
            variable.type.check_space(layout)
        multiples = system.tile_multiples()
        patterns: dict[Hashable, Pattern] = {}
        self.uses: list[_Use] = []
        for constraint in system.constraints:
            if ends := equated(constraint):
                self.uses.append(_Use([numbers[ends[0]], numbers[ends[1]]], None))
                continue
            scope: list[Variable] = []
            key = form(constraint, scope)
            if isinstance(constraint, IsTransferable):
                key = key, *map(multiples.get, scope)
            if (pattern := patterns.get(key)) is None:
                pattern = patterns[key] = Pattern(
                    constraint, scope, multiples, target, effort
                )
            self.uses.append(_Use([numbers[v] for v in scope], pattern))
        self.variables = list(numbers)
        effort.allow(len(self.variables) + len(self.uses))
        self.priced = {
            index: pattern
            for index, (_, pattern) in enumerate(self.uses)
            if pattern and isinstance(pattern.constraint, PricedRelayout)
        }
        stated = system.assignments.values()
        self.candidates = Candidates(stated, patterns.values(), target, effort)

    def solve(self, no_splat: Collection[Variable]) -> Solution:
        problem, slots = self._problem(no_splat)
        prices = {p: partial(_price, p) for p in self.priced.values()}
        for index, pattern in self.priced.items():
            if scope := [slots[i] for i in self.uses[index].scope]:
                problem.cost(scope, prices[pattern])
        try:
            cheapest = found = problem.solve(effort=self.effort)
        except engine.Unsatisfiable as failure:
            raise self._conflict(failure) from None
        if cheapest.cost:
            # Minimising ignores preferences, so choose again within the prices paid.
            paid = [cheapest[slot] for slot in slots]
            problem, slots = self._problem(no_splat)
            within = cache(lambda pattern, limit: partial(_is_within, pattern, limit))
            for index, pattern in self.priced.items():
                if numbers := self.uses[index].scope:
                    limit = _price(pattern, *[paid[i] for i in numbers])
                    problem.require(
                        [slots[i] for i in numbers], within(pattern, limit), index
                    )
            found = problem.solve(effort=self.effort)
        values = [found[slot] for slot in slots]
        layouts = dict(zip(self.variables, values, strict=True))
        return Solution(layouts, tuple(self._conversions(values)), cheapest.optimal)

    def _problem(
        self, no_splat: Collection[Variable]
    ) -> tuple[engine.Problem, list[engine.Variable[Layout]]]:
        self.effort.spend(4 * (len(self.variables) + len(self.uses)))
        problem = engine.Problem()
        slots = [
            problem.variable(
                v, self.candidates.domain(v, not no_splat or v not in no_splat)
            )
            for v in self.variables
        ]
        equal_to = cache(lambda layout: partial(operator.eq, layout))
        for number, layout in self.given:
            slot = slots[number]
            problem.require([slot], equal_to(layout), slot.name)
            problem.prefer(slot, partial(list, [((-1,), layout)]))
        for index, (numbers, pattern) in enumerate(self.uses):
            scope = [slots[number] for number in numbers]
            if pattern is None:
                problem.equate(scope[0], scope[1], index)
            elif scope:
                problem.require(scope, pattern, index)
                for edge in pattern.edges:
                    given = None if edge.given is None else scope[edge.given]
                    problem.prefer(scope[edge.wanted], edge, given)
            elif not pattern():
                constraint = self.system.constraints[index]
                raise Conflict(System([constraint]), [index], [])
        defaults = cache(_default)
        for variable, slot in zip(self.variables, slots, strict=True):
            problem.prefer(slot, defaults(variable.type))
        return problem, slots

    def _conflict(self, failure: engine.Unsatisfiable) -> Conflict:
        whole = self.system
        indices = [reason for reason in failure.reasons if isinstance(reason, int)]
        given = [reason for reason in failure.reasons if isinstance(reason, Variable)]
        part = System(
            [whole.constraints[index] for index in indices],
            {variable: whole.assignments[variable] for variable in given},
            {variable: whole.origins.get(variable) for variable in given},
        )
        names = [slot.name for slot in failure.variables]
        return Conflict(part, indices, [v for v in names if isinstance(v, Variable)])

    def _conversions(self, values: list[Layout]) -> Iterator[Conversion]:
        for index, pattern in self.priced.items():
            constraint = self.system.constraints[index]
            assert isinstance(constraint, PricedRelayout)
            found = pattern.conversion(*[values[i] for i in self.uses[index].scope])
            if found is not None:
                yield Conversion(constraint, *found)

    def unfounded_splats(self, solution: Solution) -> list[set[Variable]]:
        """Connected sets of splats that touch no stated splat."""
        values = list(solution.layouts.values())
        splats = {i: x for i, x in enumerate(values) if isinstance(x, Splat)}
        founded = [number for number, _ in self.given]
        founded += [i for i, splat in splats.items() if prod(splat.shape) == 1]
        if splats.keys() <= set(founded):
            return []
        regions = UnionFind()
        for numbers, pattern in self.uses:
            if inside := [number for number in numbers if number in splats]:
                for number in inside[1:]:
                    regions.join(inside[0], number)
                if pattern and _states_a_splat(pattern.constraint):
                    founded.append(inside[0])
        roots = set(map(regions.find, founded))
        members = defaultdict(set)
        for number in splats:
            if (root := regions.find(number)) not in roots:
                members[root].add(self.variables[number])
        return list(members.values())


def _default(array: ArrayType) -> Callable[[], Ranked]:
    layout = default(array)
    ranked: Ranked = [] if layout is None else [((Tier.DEFAULT,), layout)]
    return lambda: ranked


def _price(pattern: Pattern, *layouts: Layout) -> float:
    conversion = pattern.conversion(*layouts)
    return 0.0 if conversion is None else conversion[2]


def _is_within(pattern: Pattern, limit: float, *layouts: Layout) -> bool:
    return _price(pattern, *layouts) <= limit


def _states_a_splat(constraint: Constraint) -> bool:
    stated = [leaf for operand in constraint.operands for leaf in leaves(operand)]
    if isinstance(constraint, OneOf):
        stated += constraint.allowed
    return any(isinstance(leaf, Splat) for leaf in stated)
