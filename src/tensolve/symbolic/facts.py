"""Proofs from stated facts, by Fourier-Motzkin elimination with a bounded effort.

Atoms are ranked, the youngest highest, and a fact bounds its highest atom. What two
opposite bounds imply of lower atoms is filed as they are stated. A proof then only
has to replace the highest atom of its goal by a bound, until a number is left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from tensolve.symbolic.conditions import Condition
from tensolve.symbolic.division import Quotient, Remainder
from tensolve.symbolic.expr import ONE, Atom, Expr
from tensolve.symbolic.ranges import Minimum, is_nonnegative

_MOST_STEPS = 64
"""How many goals one proof may visit."""
_FEW_STEPS = 12
"""The same, for a side question that only helps to file a fact."""
_MOST_DERIVED = 16
"""How many facts one statement may file."""
_MOST_BOUNDS = 8
"""How many bounds an atom keeps on each side: its first ones and its latest."""

_MOST_TERMS = 24
_USUAL_DEGREE = 2
"""Each product with a bound may raise the degree, which only the goal's may exceed."""

Premises: TypeAlias = tuple[Expr, ...]
"""What a proof takes to be at least 0."""

_Bound: TypeAlias = tuple[Expr, Expr]
"""A fact, and the magnitude of its slope along the atom that it bounds."""


class Facts:
    """``age`` ranks the atoms that have no operands: the greater, the younger."""

    def __init__(self, age: Callable[[Atom], int]) -> None:
        self._age = age
        self._bounds: dict[tuple[Atom, bool], tuple[_Bound, ...]] = {}
        """By atom, and by whether they are from below."""
        self._nonzero: tuple[Expr, ...] = ()
        self._proven: set[Expr] = set()
        self._unproven: set[Expr] = set()
        self._steps_left = 0
        self.is_absurd = False
        """Whether the facts have been found to exclude each other."""

    def copy(self) -> Facts:
        """What is stated in the copy does not show here."""
        other = Facts(self._age)
        other._bounds, other._nonzero = dict(self._bounds), self._nonzero
        other._proven, other.is_absurd = set(self._proven), self.is_absurd
        return other

    def assume(self, condition: Condition) -> None:
        value = condition.value
        if condition.relation == "!=":
            self._nonzero = (*self._nonzero, value)[-_MOST_BOUNDS:]
        else:
            self._state(value)
        if condition.relation == "==":
            self._state(-value)
        self._sharpen()

    def proves(self, condition: Condition) -> bool:
        return self.premises(condition) is not None

    def premises(
        self, condition: Condition, admits: Callable[[Expr], bool] | None = None
    ) -> Premises | None:
        """Those of a proof that may rest on any expression that the caller admits."""
        if (known := condition.decide()) is not None:
            return () if known else None
        value, self._steps_left = condition.value, _MOST_STEPS
        if condition.relation == ">=":
            return self._prove(value, admits)
        if condition.relation == "==":
            return self._prove_all((value, -value), admits)
        if value in self._nonzero or -value in self._nonzero:
            return ()
        above = self._prove(value - 1, admits)
        return self._prove(-value - 1, admits) if above is None else above

    def _holds(self, goal: Expr) -> bool:
        self._steps_left = _FEW_STEPS
        return self._prove(goal, None) is not None

    def _sharpen(self) -> None:
        """What is not 0 and has a sign is at least 1 away."""
        for value in self._nonzero:
            for signed in (value, -value):
                if self._holds(signed):
                    self._nonzero = tuple(x for x in self._nonzero if x != value)
                    self._state(signed - 1)
                    return self._sharpen()
        return None

    def _state(self, stated: Expr) -> None:
        waiting = [stated]
        for _ in range(_MOST_DERIVED):
            if not waiting:
                break
            fact = _tightened(waiting.pop(0))
            self.is_absurd |= is_nonnegative(-fact - 1)
            if fact.constant is None and not is_nonnegative(fact):
                waiting += self._file(fact)
        self._proven.add(stated)

    def _file(self, fact: Expr) -> list[Expr]:
        """Keep a fact as a bound, and list what follows from it."""
        implied = list(self._only_cases(fact))
        atom = self._highest(fact)
        slope = fact.split(atom)[0]
        from_below = self._holds(slope - 1)
        if not from_below and not self._holds(-slope - 1):
            return implied
        bound = fact, slope if from_below else -slope
        known = self._bounds.get((atom, from_below), ())
        if any(is_nonnegative(fact - other) for other, _ in known):
            return implied
        kept = [x for x in known if not is_nonnegative(x[0] - fact)]
        if len(kept) == _MOST_BOUNDS:
            del kept[_MOST_BOUNDS // 2]
        self._bounds[atom, from_below] = (*kept, bound)
        self._unproven.clear()
        opposites = self._bounds_on(atom, not from_below)
        sums = [fact * scale + other * bound[1] for other, scale in opposites]
        return implied + [x for x in sums if _is_modest(x, fact)]

    def _only_cases(self, fact: Expr) -> Iterator[Expr]:
        """A minimum is one of its operands, and the fact may rule the other out."""
        for atom in fact.factors:
            if isinstance(atom, Minimum) and not atom.is_opaque:
                slope, rest = fact.split(atom)
                if is_nonnegative(slope):  # Then it holds of both operands.
                    continue
                first, second = (slope * x + rest for x in atom.operands)
                if self._holds(-first - 1):
                    yield second
                elif self._holds(-second - 1):
                    yield first

    def _highest(self, value: Expr) -> Atom:
        return max(value.factors, key=self._rank)

    def _rank(self, atom: Atom) -> tuple[int, int]:
        if not atom.operands:
            return self._age(atom), 0
        inner = (x for each in atom.operands for x in each.atoms if not x.operands)
        return max(map(self._age, inner)), atom.depth

    def _bounds_on(self, atom: Atom, from_below: bool) -> Iterator[_Bound]:
        """The stated ones, the latest first, and then those of its definition."""
        yield from reversed(self._bounds.get((atom, from_below), ()))
        own, sign = atom.expr, 1 if from_below else -1
        if atom.is_opaque or not atom.operands:
            if (end := atom.bounds()[not from_below]) is not None:
                yield (own - end) * sign, ONE
        elif isinstance(atom, Minimum):
            yield from () if from_below else ((x - own, ONE) for x in atom.operands)
        elif self._prove(atom.operands[1] - 1, None) is not None:
            dividend, divisor = atom.operands
            left_over = dividend - divisor * own
            if isinstance(atom, Quotient):
                yield divisor - 1 - left_over if from_below else left_over, divisor
            elif isinstance(atom, Remainder):
                yield own if from_below else divisor - 1 - own, ONE
            if self._prove(dividend, None) is not None:
                yield own if from_below else dividend - own, ONE

    def _prove(
        self, goal: Expr, admits: Callable[[Expr], bool] | None
    ) -> Premises | None:
        if goal.constant is not None:
            return () if goal.constant >= 0 else None
        if goal in self._proven or is_nonnegative(goal):
            return ()
        if self._steps_left <= 0 or (admits is None and goal in self._unproven):
            return None
        self._steps_left -= 1
        tight = _tightened(goal)
        if admits is not None and admits(tight):
            return (tight,) if self._prove(tight, None) is None else ()
        premises = self._eliminate(tight, admits)
        if premises == ():
            self._proven.add(goal)
        elif premises is None and self._steps_left > 0:
            self._unproven.add(goal)
        return premises

    def _prove_all(
        self, goals: tuple[Expr, ...], admits: Callable[[Expr], bool] | None
    ) -> Premises | None:
        premises: Premises = ()
        for goal in goals:
            if (more := self._prove(goal, admits)) is None:
                return None
            premises += more
        return premises

    def _eliminate(
        self, goal: Expr, admits: Callable[[Expr], bool] | None
    ) -> Premises | None:
        atom = self._highest(goal)
        slope, rest = goal.split(atom)
        for is_rising, weight in ((True, slope), (False, -slope)):
            if (signs := self._prove(weight, admits)) is None:
                continue
            for fact, scale in self._bounds_on(atom, is_rising):
                if weight == scale:
                    worst = goal - fact
                else:  # An integer that is above -1 is at least 0.
                    worst = (goal + 1) * scale - fact * weight - 1
                if not _is_modest(worst, goal):
                    continue
                if (premises := self._prove(worst, admits)) is not None:
                    return signs + premises
            if not is_rising:
                return None
            break
        if isinstance(atom, Minimum) and not atom.is_opaque:
            cases = tuple(slope * x + rest for x in atom.operands)
            return self._prove_all(cases, admits)
        return None


def _is_modest(derived: Expr, source: Expr) -> bool:
    most = max(_USUAL_DEGREE, *(len(monomial) for monomial, _ in source.terms))
    is_low = all(len(monomial) <= most for monomial, _ in derived.terms)
    return is_low and len(derived.terms) <= max(_MOST_TERMS, len(source.terms))


def _tightened(value: Expr) -> Expr:
    """What is at least 0 for just the same integers, with least coefficients."""
    common = math.gcd(*(scale for monomial, scale in value.terms if monomial))
    if common < 2:
        return value
    terms = ((monomial, scale // common) for monomial, scale in value.terms)
    return Expr(tuple(term for term in terms if term[1]))
