"""Questions about sizes whose answers a plan then depends on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from tensolve.symbolic import Atom, Condition, Expr, Preference, Symbol

if TYPE_CHECKING:
    from tensolve.plan.ranges import Ranges
    from tensolve.symbolic.facts import Facts


def is_known(value: Expr, sizes: Mapping[Atom, int]) -> bool:
    """False if it has a size that only the data decide, such as a mask's count."""
    return all(atom in sizes for atom in value.atoms if isinstance(atom, Symbol))


class Assumptions:
    """Answers from the present call, each kept as a condition of the program.

    Another answer means another program, so passes ask few and coarse questions.
    """

    def __init__(
        self, sizes: Mapping[Symbol, int], ranges: Ranges | None = None
    ) -> None:
        self._sizes: dict[Atom, int] = dict(sizes.items())
        self._ranges = ranges
        self._made: dict[Condition, None] = {}
        self._aliases: dict[Atom, Expr] = {}

    def alias(self, name: str, value: Expr) -> Symbol:
        """A symbol that a pass binds to a size. Questions about it are about that."""
        symbol = Symbol(name)
        self._aliases[symbol] = value
        self._sizes[symbol] = value.evaluate(self._sizes)
        return symbol

    def _assume(
        self, condition: Condition, kind: Callable[[Condition], Condition]
    ) -> bool:
        if self._aliases:
            condition = Condition(
                condition.value.substitute(self._aliases), condition.relation
            )
        answer = condition.holds(self._sizes)
        if condition.value.constant is None:
            self._made[kind(condition if answer else ~condition)] = None
        return answer

    def aside(self) -> Assumptions:
        """The same answers, for questions on which no plan will depend."""
        other = Assumptions({}, self._ranges)
        other._sizes = self._sizes
        return other

    def holds(self, condition: Condition) -> bool:
        """For sizes that are known only during the call, whether it always does."""
        if (known := condition.decide()) is not None:
            return known
        if not is_known(condition.value, self._sizes):
            return self._holds_at_worst(condition)
        return self._assume(condition, lambda kept: kept)

    def prefers(self, condition: Condition) -> bool:
        """As ``holds``, where either answer gives a plan that is right at all sizes.

        The wrong one must cost little time, and no more memory than NumPy takes.
        """
        if condition.decide() is not None or not self.knows(condition.value):
            return self.holds(condition)
        return self._assume(condition, Preference.of)

    def _holds_at_worst(self, condition: Condition) -> bool:
        if self._ranges is None:
            return False
        facts = self._ranges.facts_about(condition.value)
        # Failing that, a premise which is false now keeps other sizes from this plan.
        for admits in (self._is_met, self.knows):
            if (premises := facts.premises(condition, admits)) is not None:
                return all(self.holds(Condition(x, ">=")) for x in premises)
        return False

    def proves(self, facts: Facts, condition: Condition) -> bool:
        """Whether it follows from the facts, or from them and the present sizes."""
        if facts.proves(condition):
            return True
        premises = facts.premises(condition, self._is_roomy)
        return premises is not None and all(
            self.holds(Condition(premise, ">=")) for premise in premises
        )

    def _is_roomy(self, premise: Expr) -> bool:
        """What holds only of short loops would soon want another program."""
        may_grow = any(monomial and scale > 0 for monomial, scale in premise.terms)
        return may_grow and self._is_met(premise)

    def _is_met(self, premise: Expr) -> bool:
        return self.knows(premise) and premise.evaluate(self._sizes) >= 0

    def value(self, symbol: Symbol) -> int | None:
        """In the present call, unless the data decide it. It assumes nothing."""
        return self._sizes.get(symbol)

    def evaluate(self, value: Expr) -> int:
        """As ``value``, for an expression that it ``knows``."""
        return value.evaluate(self._sizes)

    @property
    def guesses(self) -> Mapping[Atom, Expr]:
        """For some of the sizes that change during the call, a middling value."""
        return self._ranges.guesses if self._ranges else {}

    def knows(self, value: Expr) -> bool:
        return is_known(value, self._sizes)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(self._made)
