"""Size expressions as integers in a routine that binds symbols of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from operator import add, mul

from tensolve.codegen.cpu.control.activation import Activation
from tensolve.codegen.elementwise.integers import (
    divide_by_power_of_two,
    is_power_of_two,
    with_overflow,
)
from tensolve.codegen.ir import U64, Value
from tensolve.program.activation import Outcome
from tensolve.symbolic import (
    Atom,
    Expr,
    Minimum,
    Quotient,
    Symbol,
    as_expr,
    is_nonnegative,
)

_LARGEST = (1 << 63) - 1

_LARGEST_COUNT = 1 << 56
"""No loop takes so many steps, and no array has so many elements."""


class Sizes:
    """A symbol that is not ``bound`` is a parameter. ``extents`` are arrays' own."""

    def __init__(self, activation: Activation, extents: Iterable[Atom]) -> None:
        self._activation, self._function = activation, activation.function
        self.bound: dict[Atom, Value] = {}
        """With the minima, quotients and remainders that have been worked out."""
        self._parameters: dict[Atom, Value] = {}
        self._limits = dict.fromkeys(extents, _LARGEST_COUNT)
        self._counts: dict[Atom, Expr] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Code that may not run, so that nothing after it can use its values."""
        outside = dict(self.bound)
        yield
        self.bound = outside

    def bind(self, symbol: Symbol, value: Value, source: Expr | int = _LARGEST) -> None:
        """``source`` is what the value was worked out from, or a bound on it."""
        low, source = symbol.low, as_expr(source)
        self.bound[symbol] = value if low is None else value.intrinsic("smax", low)
        # Once it is raised to a floor, the least of some values is within each's bound.
        is_least = low is not None and isinstance(source.atom, Minimum)
        bounds = source.atom.operands if is_least and source.atom else (source,)
        limit = max(min(map(self._limit, bounds)), abs(low or 0))
        self._limits[symbol] = min(limit, _LARGEST)

    def inherit(self, outer: Sizes, values: Mapping[Symbol, Value]) -> None:
        """Know what the routine that calls this one does, and its symbols' values."""
        self._limits, self._counts = dict(outer._limits), dict(outer._counts)
        for symbol, value in values.items():
            self.bind(symbol, value, symbol.expr)

    def bind_counter(self, symbol: Symbol, value: Value, count: Expr | None) -> None:
        self.bound[symbol], self._limits[symbol] = value, _LARGEST_COUNT
        if count is not None:
            self._counts[symbol] = count

    def coordinate(self, value: Value) -> Expr:
        """A new symbol for a value that is known to lie inside an array."""
        symbol = Symbol(f"at{value.text}")
        self.bound[symbol], self._limits[symbol] = value, _LARGEST_COUNT
        return symbol.expr

    def is_static(self, value: Expr) -> bool:
        return not any(atom in self.bound for atom in value.atoms)

    def wrapping(self, value: Expr) -> Value:
        """For a value that surely fits, or is only an estimate."""
        return self._polynomial(value, add, mul, self.exact)

    def unchecked(self, value: Expr) -> Value:
        """For a value that surely fits, as the operands of its atoms do."""
        return self._polynomial(value, add, mul, self.unchecked)

    def exact(self, value: Expr) -> Value:
        """The routine ends if the value does not fit in 64 bits."""
        if self._fits(value):
            return self.wrapping(value)
        if any(abs(coefficient) > _LARGEST for _, coefficient in value.terms):
            self._overflow_if(self._function.index(0).eq(0))
        return self._polynomial(
            value, self._checked("add"), self._checked("mul"), self.exact
        )

    def _fits(self, value: Expr) -> bool:
        if value.atom is not None or self._limit(value) <= _LARGEST:
            return True
        # A value that moves steadily with a counter lies between its two ends.
        for counter in filter(self._counts.__contains__, value.factors):
            slope, first = value.split(counter)
            if slope.constant is not None and counter not in first.atoms:
                last = first + slope * self._counts[counter]
                return self._fits(first) and (
                    self._fits(last) or self._fits(last - slope)
                )
        return False

    def _limit(self, value: Expr) -> int:
        """A bound on its magnitude."""
        return sum(
            reduce(mul, map(self._atom_limit, monomial), abs(coefficient))
            for monomial, coefficient in value.terms
        )

    def _atom_limit(self, atom: Atom) -> int:
        if atom.operands and atom not in self._limits:
            return min(max(map(self._limit, atom.operands)), _LARGEST)
        return self._limits.get(atom, _LARGEST)

    def _checked(self, op: str) -> Callable[[Value, Value], Value]:
        def checked(left: Value, right: Value) -> Value:
            result, overflowed = with_overflow(op, left, right)
            self._overflow_if(overflowed)
            return result

        return checked

    def _overflow_if(self, condition: Value) -> None:
        self._activation.leave_if(condition, Outcome.OVERFLOWED)

    def _polynomial(
        self,
        value: Expr,
        plus: Callable[[Value, Value], Value],
        times: Callable[[Value, Value], Value],
        evaluate: Callable[[Expr], Value],
    ) -> Value:
        terms = []
        for monomial, coefficient in value.terms:
            factors = [self._atom(atom, evaluate) for atom in monomial]
            if coefficient != 1 or not factors:
                factors.append(self._function.index(coefficient))
            terms.append(reduce(times, factors))
        return reduce(plus, terms[::-1]) if terms else self._function.index(0)

    def _atom(self, atom: Atom, evaluate: Callable[[Expr], Value]) -> Value:
        if atom not in self.bound:
            if self.is_static(atom.expr):
                return self._parameter(atom)
            self.bound[atom] = self._compound(atom, evaluate)
        return self.bound[atom]

    def _compound(self, atom: Atom, evaluate: Callable[[Expr], Value]) -> Value:
        left, right = map(evaluate, atom.operands)
        if isinstance(atom, Minimum):
            return left.intrinsic("smin", right)
        if is_power_of_two(divisor := atom.operands[1].constant or 0):
            quotient, rest = divide_by_power_of_two(left, divisor)
            return quotient if isinstance(atom, Quotient) else rest
        if right.type.lanes > 1 or not is_nonnegative(atom.operands[1] - 1):
            # It is the extent of an empty array, or in an idle lane.
            right = right.intrinsic("smax", 1)
        if is_nonnegative(atom.operands[0]):
            quotient = (left.resize(U64) // right).resize(left.type)
        else:
            sign = left >> 63
            quotient = ((left ^ sign).resize(U64) // right).resize(left.type) ^ sign
        return quotient if isinstance(atom, Quotient) else left - quotient * right

    def _parameter(self, atom: Atom) -> Value:
        if atom not in self._parameters:
            value = self._activation.frame.parameter(atom.expr)
            self._parameters[atom] = value
            if isinstance(atom, Symbol) and atom.low is not None:
                with self._function.prologue():
                    self._function.call_void("llvm.assume", value >= atom.low)
        return self._parameters[atom]
