"""Bounds on ints, which show where 64 bits are sure to be enough."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensolve.graph.nodes import (
    LIST_POSITIONS,
    BindSize,
    Call,
    Constant,
    DType,
    Map,
    Node,
    Reduce,
    Size,
)
from tensolve.symbolic import (
    Atom,
    Expr,
    Minimum,
    Quotient,
    Remainder,
    Symbol,
    is_nonnegative,
    product,
)
from tensolve.trace.arithmetic import WideInteger
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.numbers.values import Integer
from tensolve.trace.recorder import BOOL, Recorder

_USUAL_SIZE = 2**31 - 1
_LONGEST_ARRAY = 2**48


class Interval(NamedTuple):
    """Both ends belong to it."""

    low: int
    high: int

    @staticmethod
    def of(dtype: DType) -> Interval:
        if dtype == BOOL:
            return Interval(0, 1)
        limits = np.iinfo(dtype)
        return Interval(limits.min, limits.max)

    @staticmethod
    def around(*points: int) -> Interval:
        return Interval(min(points), max(points))

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def is_within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def meet(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def minus(self, other: Interval) -> Interval:
        return Interval(self.low - other.high, self.high - other.low)

    def times(self, other: Interval) -> Interval:
        return Interval.around(*(a * b for a in self for b in other))

    def over(self, divisor: Interval) -> Interval:
        """The floored quotient, where the divisor is not 0."""
        ends = (x for x in (*divisor, -1, 1) if x and divisor.low <= x <= divisor.high)
        return Interval.around(*[a // b for b in ends for a in self] or [0])

    def modulo(self, divisor: Interval) -> Interval:
        high = max(divisor.high - 1, 0)
        return Interval(
            min(divisor.low + 1, 0), high if self.low < 0 else min(high, self.high)
        )


SIGNED, UNSIGNED = Interval(-(2**63), 2**63 - 1), Interval(0, 2**64 - 1)


def magnitude(t: Recorder, number: Integer) -> int:
    """A bound on the absolute value. It may guard that a static size is usual."""
    return interval(t, number).magnitude


def set_magnitude(t: Recorder, number: Expr | Node, bound: int) -> None:
    restrict(t, number, Interval(-bound, bound))


def restrict(t: Recorder, number: Expr | Node, bounds: Interval) -> None:
    """State where a run-time int lies, for the rest of the scope."""
    t.memo[interval, number] = bounds.meet(interval(t, number))


def interval(t: Recorder, number: Integer | Node) -> Interval:
    if isinstance(number, int):
        return Interval(int(number), int(number))
    if isinstance(number, WideInteger):
        return Interval(number.low, number.high)
    if isinstance(number, GraphNumber):
        number = number.node
    found: Interval | None = t.memo.get((interval, number))
    if found is None:
        found = _of_size(t, number) if isinstance(number, Expr) else _of_node(t, number)
        t.memo[interval, number] = found
    return found


def is_safe_to_evaluate(t: Recorder, value: Expr) -> bool:
    """Whether its terms can be added in any order without overflow."""
    return sum(term.magnitude for term in _terms(t, value)) <= SIGNED.high


def _of_size(t: Recorder, value: Expr) -> Interval:
    sizes = t.sizes
    value = sizes.resolve(value)
    if value.constant is not None:
        return interval(t, value.constant)
    if value.atom is not None and sizes.depends_on_data(value):
        return _of_atom(t, value.atom).meet(SIGNED)
    if sizes.depends_on_data(value):
        terms = _terms(t, value)
        return Interval(*map(sum, zip(*terms, strict=True))).meet(SIGNED)
    sizes.require_fit(value)
    if not sizes.at_least(_USUAL_SIZE, value):
        return Interval(0, SIGNED.high)
    if is_nonnegative(value):
        return Interval(0, _USUAL_SIZE)
    is_usual = sizes.at_least(value, -_USUAL_SIZE)
    return Interval(-_USUAL_SIZE if is_usual else SIGNED.low, _USUAL_SIZE)


def _terms(t: Recorder, value: Expr) -> list[Interval]:
    terms = []
    for monomial, coefficient in value.terms:
        term = Interval(coefficient, coefficient)
        for atom in monomial:
            term = term.times(interval(t, atom.expr))
        terms.append(term)
    return terms


def _of_atom(t: Recorder, atom: Atom) -> Interval:
    if isinstance(atom, Symbol):
        low, high = _of_binding(t, t.bindings.get(atom))
        least = low if atom.low is None else atom.low
        return Interval(max(low, least), max(high, least))
    left, right = (interval(t, operand) for operand in atom.operands)
    if isinstance(atom, Minimum):
        return Interval(min(left.low, right.low), min(left.high, right.high))
    assert isinstance(atom, Quotient | Remainder)
    divisor = Interval(max(right.low, 1), max(right.high, 1))
    return left.over(divisor) if isinstance(atom, Quotient) else left.modulo(divisor)


def _of_binding(t: Recorder, binding: BindSize | Call | None) -> Interval:
    if binding is None:
        return SIGNED
    if isinstance(binding, BindSize):
        return interval(t, binding.value)
    if binding.function == LIST_POSITIONS:
        return _up_to_size_of(t, binding.arguments[0])
    return Interval(0, _LONGEST_ARRAY)


def _of_node(t: Recorder, node: Node) -> Interval:
    """Narrow integers, counts and positions are small."""
    match node:
        case Constant():
            return interval(t, node.value.item())
        case Size():
            return interval(t, node.value)
        case Map(op="cast" | "copy", operands=(x,)) if np.can_cast(x.dtype, node.dtype):
            return interval(t, x)
        case Reduce(op="argmax" | "argmin"):
            return _up_to_size_of(t, node.operand)
        case Reduce(op="add", operand=Map(op="cast", operands=(flags,))):
            if flags.dtype == BOOL and node.dtype.itemsize == 8:
                return _up_to_size_of(t, flags)
    return Interval.of(node.dtype)


def _up_to_size_of(t: Recorder, array: Node) -> Interval:
    return Interval(0, min(magnitude(t, product(t.shape(array))), SIGNED.high))
