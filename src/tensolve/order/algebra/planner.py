"""The cheapest steps for some formulas, by a dynamic program over their parts.

A way to compute a part costs the steps that it needs, each counted once, other than
those that an earlier formula has taken. So a factorisation or a partial product that
exists already is free.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import TypeAlias

from tensolve.order.algebra import identities, steps
from tensolve.order.algebra.identities import Factors, Sizes
from tensolve.order.algebra.operators import (
    UNSCALED,
    Dense,
    Diagonal,
    Goal,
    Inverse,
    Kronecker,
    Operator,
    PseudoInverse,
    Regular,
    Scale,
    Selection,
    Sum,
    dense,
    entries_of,
    factors_of,
    is_definite,
    product,
    scale_of,
    total,
    unscaled,
)
from tensolve.order.algebra.steps import Op, Power, Step, Substitution
from tensolve.order.costs import Picoseconds
from tensolve.symbolic import ONE, Expr, as_expr

_MOST_PARTS = 600
"""After so many parts of one formula, no more identities are tried."""

_MOST_ATTEMPTS = 4

_Powers: TypeAlias = list[tuple[Step, Power]]


def plan(
    formulas: Sequence[tuple[Operator, Goal]], model: Picoseconds, sizes: Sizes
) -> list[Step]:
    """The last step of each. A product that recurs may be worth forming in advance."""

    def attempt(advance: Sequence[Operator]) -> tuple[int, list[Step], _Planner]:
        planner = _Planner(model, sizes)
        for operator in advance:
            planner.plan(operator, "matrix")
        last = [planner.plan(*formula) for formula in formulas]
        return sum(map(planner.price, steps.needed_by(last))), last, planner

    chosen: list[Operator] = []
    least, best, planner = attempt(chosen)
    pairs = (
        pair
        for pair in _recurring([operator for operator, _ in formulas])
        if least // 32 < planner.price(steps.multiplied(*pair)) < least // 2
    )
    for pair in islice(pairs, _MOST_ATTEMPTS):
        if not planner.has_formed(operator := product(*map(dense, pair))):
            cost, last, other = attempt([*chosen, operator])
            if cost < least:
                least, best, planner = cost, last, other
                chosen.append(operator)
    return best


def _recurring(operators: Iterable[Operator]) -> list[tuple[Step, Step]]:
    """The pairs of arrays that are neighbours in several places."""
    counts = Counter[tuple[Step, Step]]()
    for part in (x for operator in operators for x in operator.walk()):
        for left, right in pairwise(factors_of(part)):
            if isinstance(left, Dense) and isinstance(right, Dense):
                mirrored = right.step.T, left.step.T
                counts[mirrored if mirrored in counts else (left.step, right.step)] += 1
    return [pair for pair, count in counts.most_common() if count > 1]


class _Planner:
    def __init__(self, model: Picoseconds, sizes: Sizes) -> None:
        self._model, self._sizes = model, sizes
        self._taken: set[Step] = set()
        self._settled: dict[Operator, Step] = {}
        """The parts that the steps taken have formed."""
        self._best: dict[Operator, Step] = {}
        self._diagonals: dict[Operator, Step] = {}
        self._needs: dict[Step, frozenset[Step]] = {}
        self._prices: dict[Step, int] = {}

    def plan(self, operator: Operator, goal: Goal) -> Step:
        if goal == "matrix":
            return self._take(self._formed(operator))
        if goal == "diagonal":
            return self._take(self._diagonal(operator))
        return self._take(_as_step(self._determinant(operator, Power(ONE))))

    def has_formed(self, operator: Operator) -> bool:
        return operator in self._settled or operator.T in self._settled

    def price(self, step: Step) -> int:
        if step not in self._prices:
            cost = step.cost(self._model, self._sizes.roughly)
            self._prices[step] = as_expr(cost).constant_term
        return self._prices[step]

    def _take(self, step: Step) -> Step:
        self._taken |= self._needed(step)
        for operator, best in self._best.items():
            if best.untransposed in self._taken:
                self._settled[operator] = best
        self._best, self._diagonals, self._needs = {}, {}, {}
        return step

    def _needed(self, step: Step) -> frozenset[Step]:
        if step in self._taken:
            return frozenset()
        if step not in self._needs:
            below = map(self._needed, step.operands)
            self._needs[step] = frozenset([step]).union(*below)
        return self._needs[step]

    def _cost(self, step: Step) -> int:
        return sum(map(self.price, self._needed(step)))

    def _cheapest(self, ways: Iterable[Step]) -> Step:
        return min(ways, key=self._cost)

    def _formed(self, operator: Operator) -> Step:
        if isinstance(operator, Dense):
            return operator.step
        for table in (self._settled, self._best):
            if operator in table:
                return table[operator]
            if operator.T in table:
                return table[operator.T].T
        best = self._best[operator] = self._cheapest(self._ways(operator))
        return best

    def _ways(self, operator: Operator) -> Iterator[Step]:
        factors, scale = factors_of(operator), scale_of(operator)
        if scale != UNSCALED:
            yield from self._scaled(self._formed(unscaled(operator)), scale)
        elif any(isinstance(factor, PseudoInverse) for factor in factors):
            inverses = identities.without_pseudoinverses(
                factors, self._sizes, self._formed
            )
            yield self._formed(inverses)
        else:
            yield from self._chains(factors) if factors[1:] else self._alone(operator)
            yield from map(self._formed, self._equals(factors))

    def _equals(self, factors: Factors) -> Iterator[Operator]:
        if len(self._best) < _MOST_PARTS:
            yield from identities.equal_products(factors, self._sizes)

    def _scaled(self, step: Step, scale: Scale) -> Iterator[Step]:
        """Numbers go wherever they touch the fewest elements."""
        yield scale.applied(step)
        if step.op is Op.TRANSPOSE:
            yield self._cheapest(self._scaled(step.T, scale)).T
        elif step.op is Op.PRODUCT and not step.detail:
            left, right = step.operands
            yield steps.multiplied(scale.applied(left), right)
            yield steps.multiplied(left, scale.applied(right))

    def _alone(self, operator: Operator) -> Iterator[Step]:
        match operator:
            case Sum(terms=terms):
                yield self._sum(terms, map(self._formed, map(_positive, terms)))
                yield from self._factored(terms)
                yield from (x.T for x in self._factored(operator.T.parts))
            case Kronecker():
                parts = tuple(map(self._formed, operator.parts))
                yield Step(Op.KRONECKER, parts, operator.rows, operator.columns)
            case Inverse(matrix=matrix, amplifies=amplifies):
                factors, how = self._factors(matrix), Substitution(False, amplifies)
                inverse = steps.elementwise(Op.INVERT, factors, detail=how)
                yield inverse.T if self._is_transposed(matrix) else inverse
            case Regular(matrix=matrix):
                operands = self._formed(matrix), self._factors(matrix)
                yield steps.elementwise(Op.REGULAR, *operands)
            case Selection(of_rows=False):
                yield self._formed(operator.T).T
            case Selection() | Diagonal() | Inverse():
                yield from self._applied(operator, steps.identity(operator.columns))
            case _:
                yield steps.identity(operator.rows)

    def _factors(self, matrix: Operator) -> Step:
        return steps.factorised(self._formed(matrix), is_definite(matrix))

    def _is_transposed(self, matrix: Operator) -> bool:
        return self._formed(matrix).op is Op.TRANSPOSE

    def _sum(self, terms: Factors, values: Iterable[Step]) -> Step:
        signs = tuple(scale_of(term).negative for term in terms)
        return steps.elementwise(Op.SUM, *values, detail=signs)

    def _factored(self, terms: Factors) -> Iterator[Step]:
        if len(self._best) < _MOST_PARTS:
            for common, rest, others in identities.common_factors(terms):
                merged = product(common, dense(self._formed(rest)))
                yield self._formed(total([*others, merged]))

    def _chains(self, factors: Factors) -> Iterator[Step]:
        is_symmetric = is_definite(product(*factors))
        for left, right in self._cuts(factors):
            yield steps.multiplied(left, right, is_symmetric and left.rows != 1)
        yield from self._quadratic(factors, factors[0].rows)
        first, *_, last = factors
        if not isinstance(first, Dense):
            yield from self._applied(first, self._formed(product(*factors[1:])))
        if not isinstance(last, Dense):
            rest = self._formed(product(*factors[:-1]))
            yield from (step.T for step in self._applied(last.T, rest.T))

    def _quadratic(self, factors: Factors, columns: Expr) -> Iterator[Step]:
        """An inverse between some factors and their transposes, or its diagonal."""
        half, odd = divmod(len(factors), 2)
        middle, rows = factors[half], factors[0].rows
        if half and odd and isinstance(middle, Inverse) and self._model.kind == "f":
            sides, matrix = product(*factors[half + 1 :]), middle.matrix
            if product(*factors[:half]) == sides.T and rows != 1:
                how = Substitution(self._is_transposed(matrix), middle.amplifies)
                operands = self._factors(matrix), self._formed(sides)
                yield Step(Op.QUADRATIC, operands, rows, columns, how)

    def _cuts(self, factors: Factors) -> Iterator[tuple[Step, Step]]:
        for cut in range(1, len(factors)):
            left, right = product(*factors[:cut]), product(*factors[cut:])
            yield self._formed(left), self._formed(right)

    def _applied(self, operator: Operator, sides: Step) -> Iterator[Step]:
        """The ways to multiply by an operator without forming it."""
        match operator:
            case Diagonal(entries=entries):
                yield steps.elementwise(Op.SCALE_ROWS, sides, entries)
            case Selection(span=span, of_rows=True):
                yield steps.rows_of(sides, span)
            case Inverse(matrix=matrix, amplifies=amplifies):
                how = Substitution(self._is_transposed(matrix), amplifies)
                operands = self._factors(matrix), sides
                yield Step(Op.SOLVE, operands, sides.rows, sides.columns, how)
            case Sum(terms=terms):
                yield self._formed(total(product(x, dense(sides)) for x in terms))
            case Kronecker(coarse=a, fine=b):
                width = sides.columns
                step = steps.refolded(sides, ONE, a.columns, b.columns * width)
                step = self._formed(product(a, dense(step)))
                step = steps.refolded(step, a.rows, b.columns, width)
                step = self._formed(product(b, dense(step)))
                fold = b.rows, a.rows, width
                yield Step(Op.REFOLD, (step,), operator.rows, width, fold)

    def _diagonal(self, operator: Operator) -> Step:
        if operator not in self._diagonals:
            self._diagonals[operator] = self._cheapest(self._diagonal_ways(operator))
        return self._diagonals[operator]

    def _diagonal_ways(self, operator: Operator) -> Iterator[Step]:
        factors, scale = factors_of(operator), scale_of(operator)
        if (entries := entries_of(operator)) is not None:
            yield entries
        elif scale != UNSCALED:
            yield scale.applied(self._diagonal(unscaled(operator)))
        else:
            yield Step(Op.DIAGONAL, (self._formed(operator),), operator.rows, ONE)
            for left, right in self._cuts(factors):
                yield Step(Op.ROW_DOTS, (left, right.T), operator.rows, ONE)
            yield from self._quadratic(factors, ONE)
            if isinstance(operator, Sum):
                terms = operator.terms
                yield self._sum(terms, map(self._diagonal, map(_positive, terms)))
            for end, rest in ((factors[0], factors[1:]), (factors[-1], factors[:-1])):
                if isinstance(end, Diagonal):
                    inner = self._diagonal(product(*rest))
                    yield steps.elementwise(Op.SCALE_ROWS, inner, end.entries)
            if isinstance(operator, Kronecker) and self._sizes.are_square(
                operator.parts
            ):
                parts = tuple(map(self._diagonal, operator.parts))
                yield Step(Op.KRONECKER, parts, operator.rows, ONE)
            yield from map(self._diagonal, self._equals(factors))

    def _determinant(self, operator: Operator, power: Power) -> _Powers:
        if (entries := entries_of(operator)) is not None:
            return [(entries, power)]
        ways = [[(self._factors(operator), power)]]
        for others in identities.equal_determinants(operator, self._sizes):
            ways.append([])
            for matrix, inner in others:
                ways[-1] += self._determinant(matrix, power.of(inner))
        return min(ways, key=lambda way: self._cost(_as_step(way)))


def _as_step(powers: _Powers) -> Step:
    operands, detail = zip(*powers, strict=True)
    return Step(Op.DETERMINANT, operands, ONE, ONE, detail)


def _positive(term: Operator) -> Operator:
    return product(unscaled(term), scale=scale_of(term)._replace(negative=False))
