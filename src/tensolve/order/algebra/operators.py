"""Linear operators: matrices that are described, and may never be formed.

``product``, ``total`` and ``inverse`` keep them in a normal form. Products are flat and
carry all their scalars, and the identity is the product of nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal, NamedTuple, TypeAlias

from tensolve.order.algebra import steps
from tensolve.order.algebra.steps import Op, Span, Step
from tensolve.symbolic import Expr

Goal: TypeAlias = Literal["matrix", "diagonal", "det", "sign", "log"]
"""What is wanted of an operator. The last two are of its determinant."""


class Scale(NamedTuple):
    """A sign, and numbers of which each is ``"multiply"`` or ``"divide"``."""

    negative: bool = False
    numbers: tuple[tuple[str, Step], ...] = ()

    def times(self, other: Scale) -> Scale:
        return Scale(self.negative ^ other.negative, self.numbers + other.numbers)

    @property
    def reciprocal(self) -> Scale:
        swap = {"multiply": "divide", "divide": "multiply"}
        return Scale(self.negative, tuple((swap[op], x) for op, x in self.numbers))

    def applied(self, step: Step) -> Step:
        for op, number in self.numbers:
            step = steps.elementwise(Op.SCALE, step, number, detail=op)
        if self.negative:
            return steps.elementwise(Op.SUM, step, detail=(True,))
        return step


UNSCALED, NEGATED = Scale(), Scale(negative=True)


@dataclass(frozen=True, eq=False)
class Operator:
    """Two are equal if they have the same form."""

    rows: Expr
    columns: Expr

    @cached_property
    def T(self) -> Operator:
        return self._transposed()

    @property
    def parts(self) -> tuple[Operator, ...]:
        return ()

    @cached_property
    def leaves(self) -> int:
        return max(1, sum(part.leaves for part in self.parts))

    def walk(self) -> Iterator[Operator]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def _transposed(self) -> Operator:
        raise NotImplementedError

    @cached_property
    def _form(self) -> tuple[int, tuple[object, ...]]:
        form = type(self), *(getattr(self, name) for name in self.__match_args__)
        return hash(form), form

    def __hash__(self) -> int:
        return self._form[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operator) and self._form == other._form


@dataclass(frozen=True, eq=False)
class Dense(Operator):
    step: Step

    def _transposed(self) -> Operator:
        return dense(self.step.T)


@dataclass(frozen=True, eq=False)
class Diagonal(Operator):
    entries: Step

    def _transposed(self) -> Operator:
        return self


@dataclass(frozen=True, eq=False)
class Selection(Operator):
    """Some rows of the identity, or its columns. A slice is a product with one."""

    span: Span
    of_rows: bool = True

    def _transposed(self) -> Operator:
        return Selection(self.columns, self.rows, self.span, not self.of_rows)


@dataclass(frozen=True, eq=False)
class Product(Operator):
    factors: tuple[Operator, ...]
    scale: Scale = UNSCALED

    @property
    def parts(self) -> tuple[Operator, ...]:
        return self.factors

    def _transposed(self) -> Operator:
        factors = tuple(x.T for x in reversed(self.factors))
        return Product(self.columns, self.rows, factors, self.scale)


@dataclass(frozen=True, eq=False)
class Sum(Operator):
    terms: tuple[Operator, ...]

    @property
    def parts(self) -> tuple[Operator, ...]:
        return self.terms

    def _transposed(self) -> Operator:
        return Sum(self.columns, self.rows, tuple(x.T for x in self.terms))


@dataclass(frozen=True, eq=False)
class Kronecker(Operator):
    coarse: Operator
    fine: Operator

    @property
    def parts(self) -> tuple[Operator, ...]:
        return self.coarse, self.fine

    def _transposed(self) -> Operator:
        return Kronecker(self.columns, self.rows, self.coarse.T, self.fine.T)


@dataclass(frozen=True, eq=False)
class _Function(Operator):
    """One that commutes with transposition."""

    matrix: Operator

    @property
    def parts(self) -> tuple[Operator, ...]:
        return (self.matrix,)

    def _transposed(self) -> Operator:
        return replace(self, rows=self.columns, columns=self.rows, matrix=self.matrix.T)


@dataclass(frozen=True, eq=False)
class Inverse(_Function):
    amplifies: bool = False


class PseudoInverse(_Function):
    pass


class Regular(_Function):
    """The inverse of an inverse, which is the matrix unless that is singular."""


def dense(step: Step) -> Operator:
    return Dense(step.rows, step.columns, step)


def diagonal(entries: Step) -> Operator:
    return Diagonal(entries.rows, entries.rows, entries)


def identity(order: Expr) -> Operator:
    return Product(order, order, ())


def kronecker(coarse: Operator, fine: Operator) -> Operator:
    shape = coarse.rows * fine.rows, coarse.columns * fine.columns
    return Kronecker(*shape, coarse, fine)


def factors_of(operator: Operator) -> tuple[Operator, ...]:
    return operator.factors if isinstance(operator, Product) else (operator,)


def scale_of(operator: Operator) -> Scale:
    return operator.scale if isinstance(operator, Product) else UNSCALED


def terms_of(operator: Operator) -> tuple[Operator, ...]:
    return operator.terms if isinstance(operator, Sum) else (operator,)


def product(*operators: Operator, scale: Scale = UNSCALED) -> Operator:
    factors = tuple(x for operator in operators for x in factors_of(operator))
    scale = reduce(Scale.times, map(scale_of, operators), scale)
    if len(factors) == 1 and scale == UNSCALED:
        return factors[0]
    return Product(operators[0].rows, operators[-1].columns, factors, scale)


def unscaled(operator: Operator) -> Operator:
    return product(*factors_of(operator) or [identity(operator.rows)])


def total(operators: Iterable[Operator]) -> Operator:
    terms: list[Operator] = []
    for operator in operators:
        inner, scale = unscaled(operator), scale_of(operator)
        terms += (product(term, scale=scale) for term in terms_of(inner))
    first, *others = terms
    return Sum(first.rows, first.columns, tuple(terms)) if others else first


def inverse(operator: Operator, amplifies: bool = False) -> Operator:
    inner, order = unscaled(operator), operator.rows
    if not factors_of(inner):
        result = inner
    elif (entries := entries_of(inner)) is not None:
        result = diagonal(steps.elementwise(Op.RECIPROCAL, entries))
    elif isinstance(inner, Inverse):
        result = Regular(order, order, inner.matrix)
    else:
        result = Inverse(order, order, inner, amplifies)
    return product(result, scale=scale_of(operator).reciprocal)


def entries_of(operator: Operator) -> Step | None:
    """Its diagonal as a column, if it has nothing else."""
    if isinstance(operator, Diagonal):
        return operator.entries
    if not isinstance(operator, Sum | Product):
        return None
    parts = [x for x in map(entries_of, operator.parts) if x is not None]
    if len(parts) < len(operator.parts):
        return None
    if isinstance(operator, Sum):
        return steps.elementwise(Op.SUM, *parts, detail=(False,) * len(parts))
    entries, *others = parts or [steps.ones(operator.rows)]
    for other in others:
        entries = steps.elementwise(Op.SCALE_ROWS, entries, other)
    return operator.scale.applied(entries)


def is_definite(operator: Operator) -> bool:
    """Whether its form makes it symmetric, and definite for positive weights."""
    match operator:
        case Sum(terms=terms):
            return all(map(is_definite, terms))
        case Product(factors=factors, scale=scale):
            middle = factors[len(factors) // 2 :][: len(factors) % 2]
            is_positive = not scale.negative and all(map(is_definite, middle))
            return is_positive and operator == operator.T
        case Inverse(matrix=matrix):
            return is_definite(matrix)
    return isinstance(operator, Diagonal)
