"""Questions about sizes, answered from the present call and kept as guards.

An answer also sharpens what is known. An equality eliminates a symbol, and a small
lower bound replaces a symbol by one that carries it. Guards keep the symbols they
were written with; ``resolve`` brings any other expression up to date.

A *run-time* symbol, such as a loop's counter or an int from the data, has no value in
the present call. A question about one is answered from the facts of its scope, or by
a guard on the worst case that they allow, or not at all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from tensolve.graph.guards import Define, Guard, Holds
from tensolve.graph.nodes import Shape
from tensolve.symbolic import (
    Atom,
    Condition,
    Expr,
    ExprLike,
    Symbol,
    as_expr,
    is_nonnegative,
    minimum,
)
from tensolve.trace.aborts import UnknownSize

if TYPE_CHECKING:
    from tensolve.symbolic.facts import Facts

MAX_INTEGER = 2**62
"""Python ints beyond this are constants, so that guards stay within 64 bits."""

_MAX_CARRIED_BOUND = 16

_RUN_TIME_AGE = 1 << 32
"""Proofs eliminate run-time symbols first, as if they were the youngest."""


class Sizes:
    def __init__(
        self, guards: list[Guard], note_pin: Callable[[Hashable], None]
    ) -> None:
        self.values: dict[Atom, int] = {}
        self._replaced: dict[Atom, Expr] = {}
        """A replacement may itself be out of date, until ``_latest`` is asked."""
        self.version = 0
        """It changes whenever ``resolve`` would give something new."""
        self._guards = guards
        self._note_pin = note_pin
        self._births: dict[str, int] = {}
        self._resolved: dict[Shape, Shape] = {}
        self._answers: dict[tuple[Expr, str], bool] = {}
        self._least: dict[Expr, tuple[int, int]] = {}
        self._defined: dict[Expr, Expr] = {}
        self._pins: list[int] = []
        self._bound: set[Symbol] = set()
        self._stated: list[Condition] = []
        """The facts of this scope and those around it."""
        self._prover: tuple[Facts, int, int] | None = None
        """With the version that it knows, and how many facts it has been told."""

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Facts that are assumed within it end with it."""
        outer, count = self._facts(), len(self._stated)
        version = self.version
        self._prover = outer.copy(), version, count
        try:
            yield
        finally:
            del self._stated[count:]
            self._prover = outer, version, count

    def assume(self, condition: Condition) -> None:
        """State what is so whenever the rest of the scope runs."""
        self._stated.append(condition)

    def proves(self, condition: Condition) -> bool:
        """Whether the facts alone show it. It guards nothing."""
        if condition.value.constant is not None:
            return condition.holds({})
        return self._facts().proves(self._current(condition))

    def decide(self, condition: Condition, may_guard: bool = True) -> bool | None:
        """Whether it holds, or None if only run time can tell.

        Without ``may_guard``, a question about run-time symbols gets only a proof.
        No guard here holds just for short loops, which would soon be traced again.
        """
        if (answer := self._recall(condition)) is not None:
            return answer
        current = self._current(condition)
        if not self.depends_on_data(current.value):
            if condition.relation == "!=":
                return not self._ask(condition.value, "==")
            return self._ask(condition.value, condition.relation)
        if current.relation != ">=":
            current = Condition(_primitive(current.value), current.relation)
            if not self.depends_on_data(current.value):
                return self.decide(current)
        cases = (True, current), (False, ~current)
        for answer, case in cases:
            if self._facts().proves(case):
                return answer
        for answer, case in cases if may_guard else ():
            if self._guard_worst_case(case, self._holds_with_room):
                return answer
        return None

    def expect(self, condition: Condition) -> bool:
        """Whether a proof or a guard secures what rarely fails, such as a bound."""
        if (answer := self._recall(condition)) is not None:
            return answer
        current = self._current(condition)
        if not self.depends_on_data(current.value):
            return bool(self.decide(condition))
        return self.proves(current) or self._guard_worst_case(current, self._holds_now)

    def _recall(self, condition: Condition) -> bool | None:
        """Most questions are about literals, or have been guarded before."""
        if condition.value.constant is not None:
            return condition.holds({})
        return self._answers.get((condition.value, condition.relation))

    def _current(self, condition: Condition) -> Condition:
        value = self.resolve(condition.value)
        is_same = value is condition.value
        return condition if is_same else Condition(value, condition.relation)

    def _facts(self) -> Facts:
        if self._prover is None or self._prover[1] != self.version:
            from tensolve.symbolic.facts import Facts

            self._prover = Facts(self._age), self.version, 0
        facts, version, told = self._prover
        for condition in self._stated[told:]:
            facts.assume(self._current(condition))
        self._prover = facts, version, len(self._stated)
        return facts

    def _age(self, symbol: Atom) -> int:
        assert isinstance(symbol, Symbol)
        return self._births[symbol.name] + _RUN_TIME_AGE * (symbol not in self.values)

    def _guard_worst_case(
        self, condition: Condition, admits: Callable[[Expr], bool]
    ) -> bool:
        premises = self._facts().premises(condition, admits)
        if premises is None:
            return False
        for premise in premises:
            self._ask(premise, ">=")
        self.assume(condition)
        return True

    def _holds_now(self, gap: Expr) -> bool:
        if self.depends_on_data(gap) or any(abs(c) > MAX_INTEGER for _, c in gap.terms):
            return False
        return 0 <= self.value(gap) <= MAX_INTEGER

    def _holds_with_room(self, gap: Expr) -> bool:
        """It holds now, and not just because the sizes are small."""
        may_grow = any(monomial and scale > 0 for monomial, scale in gap.terms)
        return may_grow and self._holds_now(gap)

    def symbol(self, value: int | None, low: int | None) -> Symbol:
        """A new symbol for the caller to bind; one with no value depends on data."""
        symbol = Symbol(f"n{len(self._births)}", low)
        self._births[symbol.name] = len(self._births)
        if value is not None:
            self.values[symbol] = value
        return symbol

    def resolve(self, value: ExprLike) -> Expr:
        if isinstance(value, int):
            return as_expr(value)
        if not self._replaced:
            return value
        stale = [atom for atom in value.atoms if atom in self._replaced]
        return value.substitute({x: self._latest(x) for x in stale}) if stale else value

    @property
    def substitution(self) -> dict[Atom, Expr]:
        """What each symbol that has been eliminated stands for."""
        return {symbol: self._latest(symbol) for symbol in self._replaced}

    def _latest(self, symbol: Atom) -> Expr:
        """A loop may replace each symbol by a new one, so chains are shortened here."""
        replaced, waiting = self._replaced, [symbol]
        while waiting:
            value = replaced[waiting[-1]]
            stale = {x: replaced[x] for x in value.atoms if x in replaced}
            behind = [x for x in stale if any(y in replaced for y in stale[x].atoms)]
            if behind:
                waiting += behind
            else:
                replaced[waiting.pop()] = value.substitute(stale)
        return replaced[symbol]

    def resolve_all(self, shape: Shape) -> Shape:
        if not self._replaced:
            return shape
        resolved = self._resolved.get(shape)
        if resolved is None:
            resolved = self._resolved[shape] = tuple(map(self.resolve, shape))
        return resolved

    def depends_on_data(self, value: Expr) -> bool:
        """Whether it has a run-time symbol."""
        return any(x not in self.values and not x.operands for x in value.atoms)

    def newly_bound(self, extents: Iterable[Expr]) -> tuple[Symbol, ...]:
        """The symbols among these extents that nothing has bound until now."""
        atoms = (x.atom for x in extents if self.depends_on_data(x))
        new = [x for x in atoms if isinstance(x, Symbol) and x not in self._bound]
        self._bound.update(new)
        return tuple(new)

    def value(self, value: Expr) -> int:
        """The value in the present call. It guards nothing."""
        if self.depends_on_data(value):
            raise UnknownSize
        return value.evaluate(self.values)

    def equal(self, left: ExprLike, right: ExprLike) -> bool:
        return left == right or self._ask(as_expr(left) - right, "==")

    def at_least(self, left: ExprLike, right: ExprLike) -> bool:
        return self._ask(as_expr(left) - right, ">=")

    def lesser(self, left: Expr, right: Expr) -> Expr:
        is_ordered = self.decide(Condition.at_least(right, left))
        return (
            minimum(left, right)
            if is_ordered is None
            else left
            if is_ordered
            else right
        )

    def extent(self, value: ExprLike) -> Expr:
        """A value as an extent: 0, 1, or known to be more. Less than 0 is an error."""
        value = self.resolve(value)
        if self.depends_on_data(value) and self.expect(Condition(value, ">=")):
            return self.resolve(value)
        if self.at_least(value, 2):
            return self.resolve(value)
        if not self.at_least(value, 0):
            raise ValueError("negative dimensions are not allowed")
        small = self.value(value)
        self.equal(value, small)
        return as_expr(small)

    def pin(self, value: Expr) -> int:
        """Specialise the trace to the present value."""
        value = self.resolve(value)
        present = self.value(value)
        if value.constant is None:
            self._note_pin(present)
            self._pins.append(len(self._guards))
            self._guards.append(Holds(Condition.equal(value, present)))
            self._eliminate(value - present)
        return present

    def widen_pins(self) -> None:
        """Let the guards admit larger values too, which only a refusal may do."""
        for position in self._pins:
            guard = self._guards[position]
            assert isinstance(guard, Holds)
            self._guards[position] = Holds(Condition(guard.condition.value, ">="))

    def floor_divide(self, dividend: ExprLike, divisor: ExprLike) -> Expr:
        """A quotient that does not fold gets a symbol, which equalities can solve."""
        if not self.at_least(divisor, 1):
            if self.equal(divisor, 0):
                raise ZeroDivisionError
            dividend, divisor = -dividend, -divisor
        quotient = self.resolve(dividend) // self.resolve(divisor)
        is_plain = all(isinstance(atom, Symbol) for atom in quotient.atoms)
        if is_plain or self.depends_on_data(quotient):
            return quotient
        self.require_fit(self.resolve(dividend))
        self.require_fit(self.resolve(divisor))
        whole = self.value(self.resolve(dividend))
        present = whole // self.value(self.resolve(divisor))
        return self.define(quotient, present, 0 if is_nonnegative(quotient) else None)

    def define(self, value: Expr, present: int, low: int | None) -> Expr:
        """A symbol for a value that is at least ``low``."""
        if value not in self._defined:
            symbol = self.symbol(present, low)
            self._guards.append(Define(symbol, value))
            self._defined[value] = symbol.expr
        return self.resolve(self._defined[value])

    def require_fit(self, value: Expr) -> None:
        """Guard that machine integers can evaluate this, as Python's always can."""
        if value.constant is not None or value.atom or self.depends_on_data(value):
            return
        if (value, "fits") not in self._answers:
            self._answers[value, "fits"] = True
            self._guards.append(Holds(Condition.at_least(value, -MAX_INTEGER)))

    def _ask(self, gap: Expr, relation: Literal["==", ">="]) -> bool:
        if gap.constant is not None:
            return gap.constant == 0 if relation == "==" else gap.constant >= 0
        answer = self._answers.get((gap, relation))
        if answer is not None:
            return answer
        current = self.resolve(gap)
        if self.depends_on_data(current):
            if (answer := self.decide(Condition(current, relation))) is None:
                raise UnknownSize
            return answer
        decide = self._decide_zero if relation == "==" else self._decide_sign
        return self._answers.setdefault((gap, relation), decide(current))

    def _decide_zero(self, gap: Expr) -> bool:
        gap = _primitive(gap)
        condition = Condition(gap, "==")
        answer = condition.decide()
        if answer is None:
            answer = self.value(gap) == 0
            self._guards.append(Holds(condition if answer else ~condition))
            if answer:
                self._eliminate(gap)
        return answer

    def _decide_sign(self, gap: Expr) -> bool:
        answer = self.value(gap) >= 0
        self._assume_nonnegative(gap if answer else -gap - 1)
        return answer

    def _assume_nonnegative(self, gap: Expr) -> None:
        if is_nonnegative(gap):
            return
        least = -gap.constant_term
        varying = gap + least
        (monomial, scale), *others = varying.terms
        low = -(-least // scale)
        bounds_one_atom = not others and len(monomial) == 1 and scale > 0
        is_small = 0 <= low <= _MAX_CARRIED_BOUND
        if bounds_one_atom and is_small and isinstance(monomial[0], Symbol):
            return self._raise_bound(monomial[0], low)
        # A loop over indices asks for ever more; only the strongest guard is kept.
        guard = Holds(Condition(gap, ">="))
        position, known = self._least.get(varying, (len(self._guards), least - 1))
        if least > known:
            self._guards[position : position + 1] = [guard]
            self._least[varying] = position, least
        return None

    def _raise_bound(self, symbol: Symbol, low: int) -> None:
        sharper = Symbol(symbol.name, low)
        self.values[sharper] = self.values[symbol]
        self._guards.append(Define(sharper, symbol.expr))
        self._replace(symbol, sharper.expr)

    def _eliminate(self, zero: Expr) -> None:
        """Solve for the youngest symbol that allows it, if any does."""
        symbols = [atom for atom in zero.factors if isinstance(atom, Symbol)]
        for symbol in sorted(symbols, key=lambda s: -self._births[s.name]):
            slope, rest = zero.split(symbol)
            if slope in (1, -1) and symbol not in rest.atoms:
                solution = -rest * slope
                self._replace(symbol, solution)
                if symbol.low is not None:
                    self._assume_nonnegative(solution - symbol.low)
                return

    def _replace(self, symbol: Atom, value: Expr) -> None:
        self._replaced[symbol] = value
        self._resolved.clear()
        self.version += 1


def _primitive(value: Expr) -> Expr:
    """``value`` without the positive factors that all its terms share."""
    for atom in value.factors:
        slope, rest = value.split(atom)
        if rest == 0 and is_nonnegative(atom.expr - 1):
            return _primitive(slope)
    common = math.gcd(*(coefficient for _, coefficient in value.terms))
    return value // common if common > 1 else value
