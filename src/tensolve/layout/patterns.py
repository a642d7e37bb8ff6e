"""Constraints up to the names of their variables.

A kernel repeats a few forms of constraint many times over. Each form becomes one
``Pattern``, whose predicate and wishes are worked out once and shared.
"""

from collections.abc import Hashable, Iterator
from contextlib import suppress

from tensolve.layout.base import Layout, RuleError, Shape
from tensolve.layout.constraints import Constraint, PricedRelayout
from tensolve.layout.engine.effort import EVALUATION, Effort
from tensolve.layout.expressions import (
    Expression,
    Extremum,
    Operation,
    evaluate,
    leaves,
)
from tensolve.layout.memory import SMEMTransforms
from tensolve.layout.preferences import WISHFUL, wishes
from tensolve.layout.registers import RegisterLayout
from tensolve.layout.target import Target
from tensolve.layout.variables import Variable

Ranked = list[tuple[tuple[int], Layout]]


def form(node: Constraint | Operation | Extremum, scope: list[Variable]) -> Hashable:
    """What is left without the variables' names; the variables join ``scope``."""
    if isinstance(node, Extremum):
        fields: list[object] = list(node.of)
    else:
        fields = [getattr(node, name) for name in node.__match_args__]
    for index, field in enumerate(fields):
        if type(field) is Variable:
            if field not in scope:
                scope.append(field)
            fields[index] = scope.index(field), field.type
        elif isinstance(field, (Operation, Extremum)):
            fields[index] = form(field, scope)
    return type(node), *fields


def _operations(expression: Expression) -> int:
    if isinstance(expression, Extremum):
        return len(expression.of) + sum(map(_operations, expression.of))
    return 1 + _operations(expression.of) if isinstance(expression, Operation) else 0


class Pattern:
    """One constraint, standing for all of its form."""

    def __init__(
        self,
        constraint: Constraint,
        scope: list[Variable],
        multiples: dict[Variable, Shape],
        target: Target,
        effort: Effort,
    ) -> None:
        constraint.check_spaces()
        self.constraint = constraint
        self.scope = scope
        self.target = target
        self._effort = effort
        self._steps = EVALUATION // 2 * sum(map(_operations, constraint.operands))
        self.edges = list(self._edges(multiples))

    def __call__(self, *layouts: Layout) -> bool:
        self._effort.spend(self._steps)
        known = dict(zip(self.scope, layouts, strict=True))
        return self.target.meets(self.constraint, known)

    def conversion(self, *layouts: Layout) -> tuple[Layout, Layout, float] | None:
        """The two ends and the price, where a ``PricedRelayout`` needs converting."""
        assert isinstance(self.constraint, PricedRelayout)
        known = dict(zip(self.scope, layouts, strict=True))
        with suppress(RuleError):
            source, target = (evaluate(e, known) for e in self.constraint.operands)
            if (
                isinstance(source, RegisterLayout)
                and isinstance(target, RegisterLayout)
                and not self.constraint.is_free(source, target)
            ):
                return source, target, self.constraint.cost(source, target)
        return None

    def _edges(self, multiples: dict[Variable, Shape]) -> Iterator["Edge"]:
        if not isinstance(self.constraint, WISHFUL):
            return
        sides = [
            [self.scope.index(x) for x in leaves(operand) if isinstance(x, Variable)]
            for operand in self.constraint.operands
        ]
        for side, mine in enumerate(sides):
            theirs = sides[1 - side] if len(sides) == 2 else []
            if len(mine) == 1 and len(theirs) <= 1:
                multiple = multiples.get(self.scope[mine[0]])
                yield Edge(self, side, mine[0], theirs[0] if theirs else None, multiple)


class Edge:
    """A pattern's wishes for one variable of its scope, ``given`` another or none."""

    def __init__(
        self,
        pattern: Pattern,
        side: int,
        wanted: int,
        given: int | None,
        multiple: Shape | None,
    ) -> None:
        self.pattern = pattern
        self.side = side
        self.wanted = wanted
        self.given = given
        self.multiple = multiple
        self._ranked: dict[Layout | None, Ranked] = {}

    def __call__(self, layout: Layout | None = None) -> Ranked:
        if (ranked := self._ranked.get(layout)) is None:
            ranked = self._ranked[layout] = []
            with suppress(RuleError):
                ranked += self._wishes(layout)
        return ranked

    def _wishes(self, layout: Layout | None) -> Iterator[tuple[tuple[int], Layout]]:
        pattern = self.pattern
        other: Layout | None = None
        if len(operands := pattern.constraint.operands) == 2:
            known = {}
            if self.given is not None and layout is not None:
                known[pattern.scope[self.given]] = layout
            value = evaluate(operands[1 - self.side], known)
            if not isinstance(value, Layout):
                return
            other = value
        for tier, wish in wishes(
            pattern.constraint, self.side, other, self.multiple, pattern.target
        ):
            if isinstance(wish, SMEMTransforms) and not pattern.target.swizzle:
                wish = SMEMTransforms(wish.tiling)
            yield (tier,), wish
