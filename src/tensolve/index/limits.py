"""How costly an access is to work out, and how large its arithmetic can get.

Folding a chain of views gives one index, which a few divisions can make dearer than
a store and a load, and whose coefficients soon pass any machine integer.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

from tensolve.index.access import Access, Lookup, Stretch
from tensolve.symbolic import Atom, Expr, Loop, Minimum, Quotient, Remainder, Symbol


def cost(access: Access) -> int:
    """How many divisions and lookups an iteration makes, if it shares none."""
    return sum(map(_cost, access.expressions))


@lru_cache(maxsize=1 << 12)
def _cost(value: Expr) -> int:
    varying = (atom for atom in value.factors if atom.operands and _varies(atom))
    return sum(1 + sum(map(_cost, atom.operands)) for atom in varying)


def _varies(atom: Atom) -> bool:
    return isinstance(atom, Lookup) or any(x.loops for x in atom.operands)


def peak(
    values: Iterable[Expr], ceiling: Callable[[Symbol], int], longest: int | None = None
) -> int:
    """A bound on every coefficient, term and partial sum in some expressions.

    It holds where no symbol's magnitude passes its ``ceiling``, and no loop or
    array is longer than ``longest``, if that is given.
    """
    magnitudes = _Magnitudes(ceiling, longest)
    for value in values:
        magnitudes.of(value)
    return magnitudes.peak


class _Magnitudes:
    def __init__(self, ceiling: Callable[[Symbol], int], longest: int | None) -> None:
        self._ceiling, self._longest = ceiling, longest
        self._known: dict[Atom, int] = {}
        self.peak = 0

    def of(self, value: Expr) -> int:
        bound = self._sum(value)
        self.peak = max(self.peak, bound)
        return bound

    def _sum(self, value: Expr) -> int:
        bound = 0
        for monomial, coefficient in value.terms:
            term = abs(coefficient)
            for atom in monomial:
                if atom not in self._known:
                    # At least 1, so that a term bounds its coefficient too.
                    self._known[atom] = max(self._atom(atom), 1)
                term *= self._known[atom]
            bound += term
        return bound

    def _atom(self, atom: Atom) -> int:
        if isinstance(atom, Symbol):
            return self._ceiling(atom)
        if isinstance(atom, Loop):
            return self._extent(atom.extent)
        if isinstance(atom, Lookup):
            for value in atom.access.expressions:
                self.of(value)
            return self._extent(atom.extent)
        left, right = map(self.of, atom.operands)
        if isinstance(atom, Minimum):
            return max(left, right)
        if isinstance(atom, Remainder | Stretch):
            return right
        assert isinstance(atom, Quotient), atom
        if divisor := atom.operands[1].constant:
            return left // abs(divisor) + 1
        low, high = atom.bounds()
        return left if low != 0 or high is None else min(left, self._sum(high))

    def _extent(self, extent: Expr) -> int:
        bound = self._sum(extent)
        return bound if self._longest is None else min(bound, self._longest)
