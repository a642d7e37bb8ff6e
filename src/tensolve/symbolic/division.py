"""Quotients and remainders, folded wherever range facts allow.

Divisors are extents, so every fold assumes that one whose sign is unknown is
positive. One that is zero belongs to an empty array whose indices nobody uses;
dividing by it gives ``(0, dividend)``.
"""

from collections.abc import Sequence
from functools import lru_cache

from tensolve.symbolic.expr import ZERO, Atom, Expr, Monomial, as_expr
from tensolve.symbolic.ranges import is_nonnegative


class Quotient(Atom):
    """``dividend // divisor`` where no rule applies."""

    __slots__ = ()

    def __init__(self, dividend: Expr, divisor: Expr) -> None:
        super().__init__(f"({dividend.key})//({divisor.key})", (dividend, divisor))

    def bounds(self) -> tuple[Expr | None, Expr | None]:
        return (None, None) if self.is_opaque else _quotient_bounds(*self.operands)

    def fraction(self) -> tuple[Expr, int] | None:
        dividend, divisor = self.operands
        return None if divisor.constant is None else (dividend, divisor.constant)

    def rebuild(self, operands: Sequence[Expr]) -> Expr:
        return divide(*operands)[0]

    def __repr__(self) -> str:
        return "({}//{})".format(*map(_bracket, self.operands))


class Remainder(Atom):
    """``dividend % divisor`` where no rule applies."""

    __slots__ = ()

    def __init__(self, dividend: Expr, divisor: Expr) -> None:
        super().__init__(f"({dividend.key})%({divisor.key})", (dividend, divisor))

    def bounds(self) -> tuple[Expr | None, Expr | None]:
        return ZERO, self.operands[1] - 1

    def rebuild(self, operands: Sequence[Expr]) -> Expr:
        return divide(*operands)[1]

    def __repr__(self) -> str:
        return "({}%{})".format(*map(_bracket, self.operands))


@lru_cache(maxsize=1 << 14)
def divide(dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """``divmod`` in normal form."""
    if divisor == 0:
        return ZERO, dividend
    if dividend.constant is not None and divisor.constant is not None:
        quotient, remainder = divmod(dividend.constant, divisor.constant)
        return as_expr(quotient), as_expr(remainder)
    if is_nonnegative(-divisor) and not is_nonnegative(divisor):
        whole, rest = divide(-dividend, -divisor)
        return whole, -rest
    whole, rest = _split_multiples(dividend, divisor)
    if _is_digit(rest, divisor):
        return whole, rest

    # (g*q + r) // (g*m) is q // m when r is a digit in base g.
    for base in _bases(rest):
        factor, inexact = _long_division(divisor, base)
        if inexact != 0 or factor == 1:
            continue
        high, digit = _split_multiples(rest, base)
        if _is_digit(digit, base):
            outer, inner = divide(high, factor)
            return whole + outer, inner * base + digit

    atom = rest.atom
    quotient_, remainder_ = Quotient(rest, divisor).expr, Remainder(rest, divisor).expr
    if isinstance(atom, Quotient):
        quotient_ = atom.operands[0] // (atom.operands[1] * divisor)
    elif isinstance(atom, Remainder):
        factor, inexact = _long_division(atom.operands[1], divisor)
        if inexact == 0:
            outer, remainder_ = divide(atom.operands[0], divisor)
            quotient_ = outer % factor
    return whole + quotient_, remainder_


def rejoin(value: Expr) -> Expr:
    """Put digits back together: ``n*(e//n) + e%n`` becomes ``e``."""
    for atom in value.factors:
        if not isinstance(atom, Remainder):
            continue
        dividend, divisor = atom.operands
        weight, others = value.split(atom)
        quotient = dividend // divisor
        # What the next digit up may be, and what the two then make.
        joins = [(quotient, dividend)]
        for upper in others.factors:
            if isinstance(upper, Remainder) and upper.operands[0] == quotient:
                joins.append((upper.expr, dividend % (divisor * upper.operands[1])))
        for digit, joined in joins:
            candidate = others + weight * (joined - divisor * digit)
            if _count_divisions(candidate) < _count_divisions(value):
                return rejoin(candidate)
    return value


def _count_divisions(value: Expr) -> int:
    return sum(isinstance(atom, Quotient | Remainder) for atom in value.factors)


def _is_digit(value: Expr, base: Expr) -> bool:
    return is_nonnegative(value) and is_nonnegative(base - 1 - value)


def _split_multiples(dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """``(q, r)`` with ``dividend == q*divisor + r``, and ``r`` a digit if it can be."""
    whole, rest = _long_division(dividend, divisor)
    # A reversed axis, n - 1 - i, leaves -1 - i behind: borrow one.
    if not _is_digit(rest, divisor) and _is_digit(rest + divisor, divisor):
        return whole - 1, rest + divisor
    return whole, rest


def _long_division(dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """Take out the terms that are multiples of the divisor's leading term."""
    if divisor == 0:
        return ZERO, dividend
    lead, scale = _leading_term(divisor)
    whole, rest = ZERO, dividend
    while True:
        multiples = []
        for monomial, coefficient in rest.terms:
            left = _without(monomial, lead)
            if left is not None and (coefficient % scale == 0 or not monomial):
                multiples.append((left, coefficient // scale))
        step = Expr.from_terms(multiples)
        if step == 0:
            return whole, rest
        whole, rest = whole + step, rest - step * divisor


def _leading_term(value: Expr) -> tuple[Monomial, int]:
    return max(value.terms, key=lambda term: (len(term[0]), term[0]))


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    left = list(monomial)
    for atom in factors:
        if atom not in left:
            return None
        left.remove(atom)
    return tuple(left)


def _bases(value: Expr) -> list[Expr]:
    """The strides of the loop-dependent atoms: where digits could begin."""
    slopes = (value.slope(atom) for atom in value.factors if atom.expr.loops)
    uniform = (s for s in slopes if s is not None and not s.loops)
    strides = (s if _leading_term(s)[1] > 0 else -s for s in uniform)
    return [stride for stride in strides if stride != 1]


@lru_cache(maxsize=1 << 12)
def _quotient_bounds(dividend: Expr, divisor: Expr) -> tuple[Expr | None, Expr | None]:
    if not is_nonnegative(dividend):
        return None, None
    greatest = _greatest(dividend)
    if greatest is None:
        return ZERO, None
    blocks, left_over = _long_division(greatest + 1, divisor)
    if left_over == 0:
        return ZERO, blocks - 1
    if greatest.constant is not None and divisor.constant is not None:
        return ZERO, blocks
    return ZERO, greatest


def _greatest(value: Expr) -> Expr | None:
    """An upper bound that mentions no loop variable."""
    varying = [atom for atom in value.factors if atom.expr.loops]
    if not varying:
        return value
    slope, rest = value.split(varying[0])
    low, high = varying[0].bounds()
    end = high if is_nonnegative(slope) else low if is_nonnegative(-slope) else None
    return None if end is None else _greatest(slope * end + rest)


def _bracket(value: Expr) -> str:
    simple = value.atom is not None or value.constant is not None
    return repr(value) if simple else f"({value})"


Expr._divide = divide
