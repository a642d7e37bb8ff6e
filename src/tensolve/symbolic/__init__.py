"""Sizes and index expressions: integer polynomials with division and range facts."""

from tensolve.symbolic.conditions import (
    Cheaper,
    Comparison,
    Condition,
    Preference,
    compare,
)
from tensolve.symbolic.division import Quotient, Remainder, divide, rejoin
from tensolve.symbolic.expr import (
    ONE,
    ZERO,
    Atom,
    Expr,
    ExprLike,
    Loop,
    Symbol,
    TooComplex,
    as_expr,
    loop,
    product,
    symbol,
    total,
)
from tensolve.symbolic.ranges import Minimum, is_nonnegative, maximum, minimum

__all__ = [
    "ONE",
    "ZERO",
    "Atom",
    "Cheaper",
    "Comparison",
    "Condition",
    "Expr",
    "ExprLike",
    "Loop",
    "Minimum",
    "Preference",
    "Quotient",
    "Remainder",
    "Symbol",
    "TooComplex",
    "as_expr",
    "compare",
    "divide",
    "is_nonnegative",
    "loop",
    "maximum",
    "minimum",
    "product",
    "rejoin",
    "symbol",
    "total",
]
