"""Statements about expressions, and what range facts can say of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from tensolve.symbolic.division import rejoin
from tensolve.symbolic.expr import Atom, Expr, ExprLike, as_expr
from tensolve.symbolic.ranges import is_nonnegative


class Comparison(Enum):
    """Whether two expressions agree always, never, or neither provably."""

    EQUAL = "equal"
    DIFFERENT = "different"
    UNKNOWN = "unknown"


def compare(left: ExprLike, right: ExprLike) -> Comparison:
    gap = rejoin(as_expr(left) - right)
    if gap == 0:
        return Comparison.EQUAL
    if is_nonnegative(gap - 1) or is_nonnegative(-gap - 1):
        return Comparison.DIFFERENT
    # 2*i and 2*j + 1 never meet.
    step = math.gcd(*(coefficient for monomial, coefficient in gap.terms if monomial))
    return Comparison.DIFFERENT if gap.constant_term % step else Comparison.UNKNOWN


@dataclass(frozen=True)
class Condition:
    """``value relation 0``."""

    value: Expr
    relation: Literal["==", "!=", ">="]

    @staticmethod
    def at_least(left: ExprLike, right: ExprLike) -> Condition:
        return Condition(as_expr(left) - right, ">=")

    @staticmethod
    def below(left: ExprLike, right: ExprLike) -> Condition:
        return Condition(as_expr(right) - left - 1, ">=")

    @staticmethod
    def equal(left: ExprLike, right: ExprLike) -> Condition:
        return Condition(as_expr(left) - right, "==")

    def __invert__(self) -> Condition:
        if self.relation == ">=":
            return Condition(-self.value - 1, ">=")
        return Condition(self.value, "!=" if self.relation == "==" else "==")

    def decide(self) -> bool | None:
        """True or False if range facts settle it, else None."""
        if self.relation == ">=":
            if is_nonnegative(self.value):
                return True
            return False if is_nonnegative(-self.value - 1) else None
        comparison = compare(self.value, 0)
        if comparison is Comparison.UNKNOWN:
            return None
        return (comparison is Comparison.EQUAL) == (self.relation == "==")

    def holds(self, values: Mapping[Atom, int]) -> bool:
        value = self.value.evaluate(values)
        if self.relation == ">=":
            return value >= 0
        return (value == 0) == (self.relation == "==")

    def substitute(self, values: Mapping[Atom, ExprLike]) -> Condition:
        return type(self)(self.value.substitute(values), self.relation)

    def __str__(self) -> str:
        return f"{self._left} {self.relation} {self._left - self.value}"

    @property
    def _left(self) -> Expr:
        return Expr(tuple(term for term in self.value.terms if term[1] > 0))


class Preference(Condition):
    """A condition under which a plan is the best. Elsewhere it is only slower."""

    @classmethod
    def of(cls, condition: Condition) -> Preference:
        return cls(condition.value, condition.relation)

    def within(self, factor: float) -> Condition:
        """That the greater side of an inequality falls short by at most a factor."""
        over, under = factor.as_integer_ratio()
        return Condition(self.value * under + self._left * (over - under), ">=")


class Cheaper(Preference):
    """One that compares costs, so that all of its shortfall is lost time."""
