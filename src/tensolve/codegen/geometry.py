"""Arithmetic on block sizes. It is only ever evaluated, so nothing is proved of it.

A divisor may be zero, in which case there is nothing to launch.
"""

from tensolve.symbolic import (
    Atom,
    Expr,
    ExprLike,
    Minimum,
    Quotient,
    as_expr,
    product,
    total,
)


def quotient(dividend: ExprLike, divisor: ExprLike) -> Expr:
    dividend, divisor = as_expr(dividend), as_expr(divisor)
    if divisor == 1 or not (dividend.atoms or divisor.atoms):
        return dividend // divisor
    return Quotient(dividend, divisor).expr


def least(left: ExprLike, right: ExprLike) -> Expr:
    left, right = as_expr(left), as_expr(right)
    gap = (left - right).constant
    return Minimum(left, right).expr if gap is None else right if gap > 0 else left


def greatest(left: ExprLike, right: ExprLike) -> Expr:
    return -least(-left, -right)


def blocks(extent: Expr, size: ExprLike) -> Expr:
    """How many blocks of ``size`` cover ``extent``."""
    return quotient(extent + size - 1, size)


def round_up(extent: Expr, multiple: int) -> Expr:
    return blocks(extent, multiple) * multiple


def given(value: Expr, old: Atom, new: Expr) -> Expr:
    """``value`` with one atom replaced."""

    def replaced(atom: Atom) -> Expr:
        if atom == old:
            return new
        if old not in atom.expr.atoms:
            return atom.expr
        operands = [given(operand, old, new) for operand in atom.operands]
        if isinstance(atom, Quotient | Minimum):
            return (quotient if isinstance(atom, Quotient) else least)(*operands)
        return atom.rebuild(operands)

    return total(product(map(replaced, atoms)) * count for atoms, count in value.terms)
