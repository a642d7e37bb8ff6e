"""Other ways to write a product or a determinant. The planner decides if they pay."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from tensolve.order.algebra.operators import (
    NEGATED,
    Dense,
    Diagonal,
    Inverse,
    Kronecker,
    Operator,
    Product,
    PseudoInverse,
    Regular,
    Scale,
    Sum,
    dense,
    factors_of,
    identity,
    inverse,
    kronecker,
    product,
    scale_of,
    total,
    unscaled,
)
from tensolve.order.algebra.steps import Power, Step
from tensolve.symbolic import ONE, Condition, Expr

Factors: TypeAlias = tuple[Operator, ...]


class Sizes(NamedTuple):
    """All that a plan knows of the extents: roughly each, and some exact facts."""

    roughly: Callable[[Expr], int]
    holds: Callable[[Condition], bool]

    def are_equal(self, one: Expr, other: Expr) -> bool:
        return one == other or self.holds(Condition.equal(one, other))

    def are_square(self, operators: Factors) -> bool:
        return all(self.are_equal(x.rows, x.columns) for x in operators)


class _Update(NamedTuple):
    """A sum as ``base + scale * tall @ wide``."""

    base: Operator
    scale: Scale
    tall: Operator
    wide: Operator

    @property
    def capacitance(self) -> Operator:
        inner = product(self.wide, self.base_inverse, self.tall, scale=self.scale)
        return total([identity(self.wide.rows), inner])

    @property
    def base_inverse(self) -> Operator:
        return inverse(self.base, amplifies=True)

    @property
    def amplifies(self) -> bool:
        """If not, the capacitance is no worse conditioned than the sum."""
        return bool(factors_of(self.base)) or self.tall != self.wide.T


def equal_products(factors: Factors, sizes: Sizes) -> Iterator[Operator]:
    for at, factor in enumerate(factors):
        before, after = factors[:at], factors[at + 1 :]
        if isinstance(factor, Sum) and len(factors) > 1:
            yield total(product(*before, term, *after) for term in factor.terms)
        elif isinstance(factor, Inverse):
            for other in _inverses(factor, sizes):
                yield product(*before, other, *after)
            for other in _pushed_through(factor, after, sizes):
                yield product(*before, other)
            mirrored = tuple(x.T for x in reversed(before))
            for other in _pushed_through(factor.T, mirrored, sizes):
                yield product(other.T, *after)
        elif isinstance(factor, Kronecker) and after:
            for other in _mixed_product(factor, after[0], sizes):
                yield product(*before, other, *after[1:])


def without_pseudoinverses(
    factors: Factors, sizes: Sizes, formed: Callable[[Operator], Step]
) -> Operator:
    """As if each had full rank. Only a factorisation of the whole matrix can tell."""

    def expanded(factor: Operator) -> Operator:
        if not isinstance(factor, PseudoInverse):
            return factor
        a = dense(formed(factor.matrix))
        if sizes.are_square((a,)):
            return inverse(a)
        if sizes.holds(Condition.below(a.columns, a.rows)):
            return product(inverse(product(a.T, a), amplifies=True), a.T)
        return product(a.T, inverse(product(a, a.T), amplifies=True))

    return product(*map(expanded, factors))


def common_factors(terms: Factors) -> Iterator[tuple[Operator, Operator, Factors]]:
    """A factor that some terms begin with, the sum that it multiplies, and the rest."""
    groups: dict[Operator, list[int]] = {}
    for at, term in enumerate(terms):
        if len(factors_of(term)) > 1:
            groups.setdefault(factors_of(term)[0], []).append(at)
    for group in (x for x in groups.values() if len(x) > 1):
        chains = [factors_of(terms[at]) for at in group]
        length = 1
        while all(x[length + 1 :] and x[length] == chains[0][length] for x in chains):
            length += 1
        yield (
            product(*chains[0][:length]),
            total(
                product(*chain[length:], scale=scale_of(terms[at]))
                for at, chain in zip(group, chains, strict=True)
            ),
            tuple(term for at, term in enumerate(terms) if at not in group),
        )


def equal_determinants(
    matrix: Operator, sizes: Sizes
) -> Iterator[list[tuple[Operator, Power]]]:
    """Each is a product of powers of other determinants."""
    once = Power(ONE)
    match matrix:
        case Product(scale=scale) if scale != Scale():
            yield [
                (product(identity(matrix.rows), scale=scale), once),
                (unscaled(matrix), once),
            ]
        case Product(factors=factors) if _are_triangles(factors, sizes):
            yield [(factor, once) for factor in factors]
        case Inverse(matrix=inner):
            yield [(inner, Power(-ONE))]
        case Regular(matrix=inner):
            yield [(inner, once)]
        case Kronecker(coarse=a, fine=b) if sizes.are_square((a, b)):
            yield [(a, Power(b.rows)), (b, Power(a.rows))]
        case Sum():
            for x in _updates(matrix, sizes):
                yield [
                    (x.base, Power(ONE, True)),
                    (x.capacitance, Power(ONE, x.amplifies, True)),
                ]


def _inverses(of: Inverse, sizes: Sizes) -> Iterator[Operator]:
    match of.matrix:
        case Kronecker(coarse=a, fine=b) if sizes.are_square((a, b)):
            yield kronecker(inverse(a, of.amplifies), inverse(b, of.amplifies))
        case Product(factors=factors) if _are_triangles(factors, sizes):
            yield product(*(inverse(x, of.amplifies) for x in reversed(factors)))
        case Sum():  # Woodbury's identity.
            for x in _updates(of.matrix, sizes):
                small = inverse(x.capacitance, amplifies=True)
                scale, base = NEGATED.times(x.scale), x.base_inverse
                correction = product(x.tall, small, x.wide, base, scale=scale)
                yield product(base, total([identity(of.rows), correction]))


def _pushed_through(of: Operator, after: Factors, sizes: Sizes) -> Iterator[Operator]:
    """Where the update's own factor follows, Woodbury's identity subtracts nothing."""
    assert isinstance(of, Inverse)
    for x in _updates(of.matrix, sizes):
        if after[: len(tall := factors_of(x.tall))] == tall:
            small = inverse(x.capacitance, of.amplifies or x.amplifies)
            yield product(x.base_inverse, x.tall, small, *after[len(tall) :])


def _updates(matrix: Operator, sizes: Sizes) -> Iterator[_Update]:
    """Each term of a sum that passes through fewer dimensions, cut where it does."""
    terms = matrix.terms if isinstance(matrix, Sum) else ()
    for at, term in enumerate(terms):
        factors = factors_of(term)
        joints = [sizes.roughly(x.rows) for x in factors[1:]]
        for cut, rank in enumerate(joints, 1):
            if rank == min(joints) < sizes.roughly(matrix.rows):
                base = total(terms[:at] + terms[at + 1 :])
                sides = product(*factors[:cut]), product(*factors[cut:])
                yield _Update(base, scale_of(term), *sides)


def _mixed_product(
    left: Kronecker, right: Operator, sizes: Sizes
) -> Iterator[Operator]:
    if isinstance(right, Kronecker):
        pairs = list(zip(left.parts, right.parts, strict=True))
        if all(sizes.are_equal(a.columns, b.rows) for a, b in pairs):
            yield kronecker(*(product(a, b) for a, b in pairs))


def _are_triangles(factors: Factors, sizes: Sizes) -> bool:
    return sizes.are_square(factors) and all(
        isinstance(x, Diagonal) or (isinstance(x, Dense) and x.step.triangle)
        for x in factors
    )
