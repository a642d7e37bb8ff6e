"""Proofs about signs, from the bounds that atoms carry. False means unproven."""

from collections.abc import Sequence
from functools import lru_cache

from tensolve.symbolic.expr import ZERO, Atom, Expr, ExprLike, Symbol, as_expr

MOST_BRANCHES = 4
"""How often one line of proof may fork, which keeps the search small."""


@lru_cache(maxsize=1 << 14)
def is_nonnegative(value: Expr) -> bool:
    """Whether ``value >= 0`` wherever its loop variables are in range."""
    extents = frozenset(loop.extent for loop in value.loops)
    return _prove(value, extents, MOST_BRANCHES)


def _prove(value: Expr, positive: frozenset[Expr], branches: int) -> bool:
    """Replace one atom after another by its worst case."""
    if value.constant is not None:
        return value.constant >= 0
    if value in positive or value + 1 in positive:
        return True
    bounded = [atom for atom in value.factors if not isinstance(atom, Symbol)]
    if not bounded:
        return _sizes_nonnegative(value, positive)
    # The longest key goes first: an atom's bounds mention only shorter ones.
    atom = max(bounded, key=lambda atom: (atom.is_opaque, len(atom.key)))
    if atom.is_opaque:
        branches = 0
    slope, rest = value.split(atom)
    rising = _prove(slope, positive, 0)
    if not rising and not _prove(-slope, positive, 0):
        return False

    if branches and isinstance(atom, Minimum):
        cases = (
            _prove(slope * x + rest, positive, branches - 1) for x in atom.operands
        )
        return all(cases) if rising else any(cases)
    if branches and (fraction := atom.fraction()):
        # d*(a//d) is between a - (d - 1) and a, and an integer above -1 is at least 0.
        dividend, divisor = fraction
        worst = dividend - (divisor - 1) if rising else dividend
        branches -= 1
        if _prove(slope * worst + rest * divisor + divisor - 1, positive, branches):
            return True
    end = atom.bounds()[0 if rising else 1]
    return end is not None and _prove(slope * end + rest, positive, branches)


def _sizes_nonnegative(value: Expr, positive: frozenset[Expr]) -> bool:
    """Measure each symbol from its least value, then read the coefficients."""
    shifts: dict[Atom, Expr] = {}
    for atom in value.factors:
        # A running loop of extent n - 2 shows that n is at least 3.
        floors = [atom.bounds()[0], *(atom.expr - extent + 1 for extent in positive)]
        known = [x.constant for x in floors if x is not None and x.constant is not None]
        if not known:
            return False
        if max(known):
            shifts[atom] = atom.expr + max(known)
    return all(coefficient > 0 for _, coefficient in value.substitute(shifts).terms)


class Minimum(Atom):
    """The lesser of two operands."""

    __slots__ = ()

    def __init__(self, left: Expr, right: Expr) -> None:
        super().__init__(f"min({left.key},{right.key})", (left, right))

    def bounds(self) -> tuple[Expr | None, Expr | None]:
        if self.is_opaque:
            return None, None
        low = ZERO if all(map(is_nonnegative, self.operands)) else None
        return low, self.operands[0]

    def rebuild(self, operands: Sequence[Expr]) -> Expr:
        return minimum(*operands)

    def __repr__(self) -> str:
        return "min({}, {})".format(*self.operands)


def minimum(left: ExprLike, right: ExprLike) -> Expr:
    left, right = sorted((as_expr(left), as_expr(right)), key=lambda value: value.key)
    if is_nonnegative(right - left):
        return left
    return right if is_nonnegative(left - right) else Minimum(left, right).expr


def maximum(left: ExprLike, right: ExprLike) -> Expr:
    return -minimum(-as_expr(left), -as_expr(right))
