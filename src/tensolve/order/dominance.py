"""Comparing costs without knowing the sizes.

One cost dominates another when none of its coefficients is greater. No atom is
negative, so that proves it is never dearer; the converse fails. Where extents are
known to be ``nonempty``, writing ``s + 1`` for each symbol ``s`` proves more.
"""

import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeVar

from tensolve.symbolic import Atom, Expr, ExprLike, Symbol, TooComplex, as_expr

MOST_COMPARISONS = 16_000_000
"""For one Pareto set. Nine matrices with ten different names take a million."""

T = TypeVar("T")
_Terms = dict[tuple[str, ...], int]


def exact(value: ExprLike) -> ExprLike:
    """With Python's int for one of NumPy's, which would wrap."""
    return value if isinstance(value, Expr) else operator.index(value)


def dominates(cost: ExprLike, other: ExprLike, *, nonempty: bool = False) -> bool:
    """Whether the coefficients prove ``cost <= other`` at every size."""
    return _at_most(_terms(cost, nonempty), _terms(other, nonempty))


def undominated(
    items: Iterable[T], cost: Callable[[T], ExprLike], *, nonempty: bool = False
) -> list[T]:
    """The Pareto set, in the given order. Among equals the first stays."""
    items = list(items)
    if len(items) < 2:
        return items
    costs = [exact(cost(item)) for item in items]
    numbers = [value for value in costs if isinstance(value, int)]
    if len(numbers) == len(costs):
        return [items[numbers.index(min(numbers))]]
    terms = [_terms(value, nonempty) for value in costs]
    kept: list[int] = []
    comparisons = 0
    # Whatever dominates an item has the smaller sum, and so comes before it.
    for index in sorted(range(len(items)), key=lambda at: sum(terms[at].values())):
        for rival in kept:
            comparisons += 1
            if _at_most(terms[rival], terms[index]):
                break
        else:
            kept.append(index)
        if comparisons > MOST_COMPARISONS:
            raise TooComplex(
                f"{len(items):,} costs take over {MOST_COMPARISONS:,} comparisons: "
                "give numbers for some of the names"
            )
    return [items[index] for index in sorted(kept)]


def coefficients(cost: ExprLike) -> dict[str, int]:
    """A cost as plain data, such as ``{"1": 24, "m*n": 8}``."""
    return {
        "*".join(sorted(map(repr, monomial))) or "1": coefficient
        for monomial, coefficient in as_expr(cost).terms
    }


def _at_most(terms: _Terms, others: _Terms) -> bool:
    for monomial, coefficient in terms.items():
        if coefficient > others.get(monomial, 0):
            return False
    return all(value >= 0 or key in terms for key, value in others.items())


def _terms(cost: ExprLike, nonempty: bool) -> _Terms:
    terms: _Terms = {}
    for monomial, coefficient in as_expr(cost).terms:
        for key in _expansion(monomial, nonempty):
            terms[key] = terms.get(key, 0) + coefficient
    return terms


@lru_cache(maxsize=1 << 12)
def _expansion(monomial: tuple[Atom, ...], nonempty: bool) -> list[tuple[str, ...]]:
    """The monomials, repeats included, that one turns into under the shift."""
    keys: list[tuple[str, ...]] = [()]
    for atom in monomial:
        longer = [(*key, atom.key) for key in keys]
        keys = longer + keys if nonempty and isinstance(atom, Symbol) else longer
    return keys
