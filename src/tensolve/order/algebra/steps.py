"""The steps of a plan. Each gives a dense matrix, and a vector is one column.

Equal steps are one step, so a plan that uses a value twice pays for it once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from tensolve.order.costs import Picoseconds
from tensolve.symbolic import ONE, Expr, ExprLike


class Op(Enum):
    GIVEN = auto()
    """An array of the caller's, which the detail names."""
    IDENTITY = auto()
    ONES = auto()
    TRANSPOSE = auto()
    ROWS = auto()
    """Those of a ``Span``."""
    DIAGONAL = auto()
    REFOLD = auto()
    """The elements as three axes of the detail's extents, the first two exchanged."""
    RECIPROCAL = auto()
    SCALE = auto()
    """A matrix and a number, with ``"multiply"`` or ``"divide"``."""
    SCALE_ROWS = auto()
    """A matrix and a column."""
    SUM = auto()
    """The detail says which terms are subtracted."""
    PRODUCT = auto()
    """The detail says whether it is symmetric."""
    ROW_DOTS = auto()
    KRONECKER = auto()
    FACTORS = auto()
    """No matrix, but what the next five take: LU, Cholesky's, or a triangle itself."""
    SOLVE = auto()
    """Factors and right-hand sides, with a ``Substitution``."""
    QUADRATIC = auto()
    """The same, and then the sides' transpose times the solutions, or its diagonal."""
    INVERT = auto()
    REGULAR = auto()
    """A matrix, provided that its factors show it far from singular."""
    DETERMINANT = auto()
    """Of a product of factors and of diagonals, with a ``Power`` for each."""


class Triangle(Enum):
    LOWER = "lower"
    UPPER = "upper"

    @property
    def other(self) -> Triangle:
        return Triangle.UPPER if self is Triangle.LOWER else Triangle.LOWER


class Span(NamedTuple):
    start: Expr
    stride: Expr
    length: Expr


class Substitution(NamedTuple):
    """If it ``amplifies``, no written inverse excuses the error of a bad condition."""

    transposed: bool = False
    amplifies: bool = False


class Power(NamedTuple):
    """A huge capacitance means that the written sum has rounded its base away."""

    exponent: Expr
    amplifies: bool = False
    is_capacitance: bool = False

    def of(self, inner: Power) -> Power:
        amplifies = self.amplifies or inner.amplifies
        is_capacitance = self.is_capacitance or inner.is_capacitance
        return Power(self.exponent * inner.exponent, amplifies, is_capacitance)


@dataclass(frozen=True)
class Step:
    op: Op
    operands: tuple[Step, ...]
    rows: Expr
    columns: Expr
    detail: Any = None
    triangle: Triangle | None = None
    """Outside which it has only zeros."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.op, self.operands, self.rows, self.columns, self.detail))

    @cached_property
    def T(self) -> Step:
        if self.op is Op.TRANSPOSE:
            return self.operands[0]
        if self.op is Op.IDENTITY or (self.op is Op.PRODUCT and self.detail):
            return self
        triangle = self.triangle and self.triangle.other
        return Step(Op.TRANSPOSE, (self,), self.columns, self.rows, None, triangle)

    @property
    def untransposed(self) -> Step:
        return self.operands[0] if self.op is Op.TRANSPOSE else self

    def cost(self, model: Picoseconds, size: Callable[[Expr], ExprLike]) -> ExprLike:
        """With the scan that checks it."""
        rows, columns = size(self.rows), size(self.columns)
        first, last = (self.operands[at] if self.operands else self for at in (0, -1))
        elements, is_triangular = rows * columns, first.triangle is not None
        match self.op:
            case Op.PRODUCT:
                depth = size(first.columns)
                if first.columns == 1:
                    return model.elementwise(elements) + model.scan(elements)
                is_halved = self.detail or is_triangular or last.triangle is not None
                work = model.batched(1, rows, depth, columns)
                saved = model.triangle(rows, depth, columns) if is_halved else 0
                return work - saved + model.scan(elements)
            case Op.ROW_DOTS:
                terms = rows * size(first.columns)
                return model.loop(terms, 2 * terms, rows)
            case Op.FACTORS:
                return model.factors(rows, is_triangular)
            case Op.SOLVE:
                return model.substitution(rows, columns, 1 if is_triangular else 2)
            case Op.QUADRATIC:  # Its matrix is nearly always symmetric and definite.
                order = size(first.rows)
                squares = model.batched(1, rows, order, columns)
                return model.substitution(order, rows, 1) + squares
            case Op.INVERT:
                return model.inversion(rows, is_triangular)
            case Op.RECIPROCAL | Op.SCALE | Op.SCALE_ROWS | Op.SUM | Op.KRONECKER:
                return model.elementwise(elements) + model.scan(elements)
            case Op.REFOLD:
                return model.scan(elements)
        return 0


def needed_by(steps: Iterable[Step]) -> Iterator[Step]:
    """These and all that they need, each once and after its operands."""
    seen: set[Step] = set()

    def visit(step: Step) -> Iterator[Step]:
        if step not in seen:
            seen.add(step)
            for operand in step.operands:
                yield from visit(operand)
            yield step

    for step in steps:
        yield from visit(step)


def given(
    name: Hashable, rows: Expr, columns: Expr, triangle: Triangle | None = None
) -> Step:
    return Step(Op.GIVEN, (), rows, columns, name, triangle)


def identity(order: Expr) -> Step:
    return Step(Op.IDENTITY, (), order, order)


def ones(length: Expr) -> Step:
    return Step(Op.ONES, (), length, ONE)


def elementwise(op: Op, *operands: Step, detail: Any = None) -> Step:
    return Step(op, operands, operands[0].rows, operands[0].columns, detail)


def rows_of(matrix: Step, span: Span) -> Step:
    return Step(Op.ROWS, (matrix,), span.length, matrix.columns, span)


def multiplied(left: Step, right: Step, is_symmetric: bool = False) -> Step:
    return Step(Op.PRODUCT, (left, right), left.rows, right.columns, is_symmetric)


def refolded(matrix: Step, first: Expr, second: Expr, rest: Expr) -> Step:
    """With a row for each place along the second extent."""
    return Step(Op.REFOLD, (matrix,), second, first * rest, (first, second, rest))


def factorised(matrix: Step, is_symmetric: bool) -> Step:
    """A matrix and its transpose share their factors."""
    matrix = matrix.untransposed
    factors = elementwise(Op.FACTORS, matrix, detail=is_symmetric)
    return replace(factors, triangle=matrix.triangle)
