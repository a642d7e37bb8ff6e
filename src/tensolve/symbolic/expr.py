"""Polynomials with integer coefficients over atoms, in a normal form.

Atoms carry their own range facts, so an expression simplifies the same way
wherever it stands, and ``==`` on two expressions is structural.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from numbers import Integral
from typing import ClassVar, TypeAlias

MOST_DEPTH = 256
"""How deeply atoms may nest, which keeps every walk within Python's stack."""

_LONGEST_KEY = 4096

_remembered = lru_cache(maxsize=1 << 13, typed=True)
"""Passes do the same few sums again and again. A remembered result also knows its
hash and its atoms already, and is equal to itself at a glance."""


class TooComplex(ValueError):
    """An index would pass one of the stated limits."""


class Atom:
    """A term that polynomial arithmetic does not look into.

    ``key`` is its identity and its place in the normal form. A compound atom
    lists its ``operands`` and can ``rebuild`` itself from new ones.

    Written out, nested atoms can double in length with each level. One that is too
    long ``is_opaque``: its key is a digest, and proofs do not look inside it.
    """

    __slots__ = ("depth", "is_opaque", "key", "operands")

    def __init__(self, key: str, operands: tuple[Expr, ...] = ()) -> None:
        self.operands, self.depth = operands, 0
        self.is_opaque: bool = False
        if operands:
            inner = [x for each in operands for term in each.terms for x in term[0]]
            self.depth = 1 + max([atom.depth for atom in inner], default=0)
            self.is_opaque = len(key) > _LONGEST_KEY or any(x.is_opaque for x in inner)
        if self.depth > MOST_DEPTH:
            raise TooComplex(f"an index nests more than {MOST_DEPTH} levels deep")
        if self.is_opaque:
            key = "#" + blake2b(key.encode(), digest_size=20).hexdigest()
        self.key = key

    def bounds(self) -> tuple[Expr | None, Expr | None]:
        """The least and greatest value, where known."""
        return None, None

    def fraction(self) -> tuple[Expr, int] | None:
        """``(a, d)`` if the atom is ``a // d`` for a positive literal ``d``."""
        return None

    def rebuild(self, operands: Sequence[Expr]) -> Expr:
        """The same function of other operands, simplified."""
        return self.expr

    @property
    def expr(self) -> Expr:
        return _alone(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __lt__(self, other: Atom) -> bool:
        return self.key < other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.key


class Symbol(Atom):
    """An integer that is fixed during a call and is at least ``low``, if given."""

    __slots__ = ("low", "name")

    def __init__(self, name: str, low: int | None = 0) -> None:
        self.name = name
        self.low = None if low is None else operator.index(low)
        super().__init__(f"{name}>={self.low}")

    def bounds(self) -> tuple[Expr | None, Expr | None]:
        return (None if self.low is None else as_expr(self.low)), None

    def __repr__(self) -> str:
        return self.name


class Loop(Atom):
    """A loop variable, from 0 up to but not including ``extent``."""

    __slots__ = ("extent", "name")

    def __init__(self, name: str, extent: ExprLike) -> None:
        self.name = name
        self.extent = as_expr(extent)
        super().__init__(f"{name}<({self.extent.key})")

    def bounds(self) -> tuple[Expr | None, Expr | None]:
        return ZERO, self.extent - 1

    def __repr__(self) -> str:
        return self.name


Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A sum of ``(monomial, coefficient)`` terms, sorted, with no zero coefficient.

    A monomial is a sorted tuple of atoms in which a power repeats its atom.
    ``//`` and ``%`` round down; a divisor of unknown sign must be positive.
    """

    __slots__ = ("_atoms", "_hash", "_loops", "_slopes", "constant", "terms")

    constant: int | None
    """The value, if there are no atoms."""
    _divide: ClassVar[Callable[[Expr, Expr], tuple[Expr, Expr]]]
    """Set by ``division``, which needs range facts, which are built on this module."""

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms
        self.constant = 0 if not terms else None if terms[-1][0] else terms[0][1]
        self._hash: int | None = None
        self._atoms: frozenset[Atom] | None = None
        self._loops: frozenset[Loop] | None = None
        self._slopes: dict[Atom, Expr | None] | None = None

    @staticmethod
    def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Expr:
        """The sum of terms that may repeat a monomial or be zero."""
        sums: list[tuple[Monomial, int]] = []
        for term in sorted(terms):
            if sums and sums[-1][0] == term[0]:
                term = term[0], sums.pop()[1] + term[1]
            if term[1]:
                sums.append(term)
        return Expr(tuple(sums))

    @property
    def constant_term(self) -> int:
        """The term that has no atoms, or 0."""
        return self.terms[0][1] if self.terms and not self.terms[0][0] else 0

    @property
    def atom(self) -> Atom | None:
        """The atom, if the expression is nothing more."""
        if len(self.terms) != 1:
            return None
        monomial, coefficient = self.terms[0]
        return monomial[0] if coefficient == 1 and len(monomial) == 1 else None

    @property
    def factors(self) -> list[Atom]:
        """The atoms of the monomials, sorted."""
        return sorted({atom for monomial, _ in self.terms for atom in monomial})

    @property
    def atoms(self) -> frozenset[Atom]:
        """Every atom, those inside other atoms included."""
        if self._atoms is None:
            found = {atom for monomial, _ in self.terms for atom in monomial}
            inner = [operand.atoms for atom in found for operand in atom.operands]
            self._atoms = frozenset(found.union(*inner))
        return self._atoms

    @property
    def loops(self) -> frozenset[Loop]:
        if self._loops is None:
            self._loops = frozenset(x for x in self.atoms if isinstance(x, Loop))
        return self._loops

    @property
    def key(self) -> str:
        """Text that equal expressions, and only they, share."""
        return "+".join(
            "*".join([str(coefficient), *(atom.key for atom in monomial)])
            for monomial, coefficient in self.terms
        )

    def split(self, atom: Atom) -> tuple[Expr, Expr]:
        """``(slope, rest)`` such that ``self == slope * atom + rest``."""
        slope, rest = [], []
        for monomial, coefficient in self.terms:
            if atom in monomial:
                at = monomial.index(atom)
                slope.append((monomial[:at] + monomial[at + 1 :], coefficient))
            else:
                rest.append((monomial, coefficient))
        return Expr.from_terms(slope), Expr(tuple(rest))

    def slope(self, atom: Atom) -> Expr | None:
        """The change for each step of ``atom``, or None if that is not uniform."""
        if self._slopes is None:
            self._slopes = {}
        try:
            return self._slopes[atom]
        except KeyError:
            slope, rest = self.split(atom) if atom in self.atoms else (ZERO, ZERO)
        is_uniform = atom not in slope.atoms and atom not in rest.atoms
        return self._slopes.setdefault(atom, slope if is_uniform else None)

    def substitute(self, values: Mapping[Atom, ExprLike]) -> Expr:
        """Replace atoms, all at once and at any depth, and simplify."""
        return self._substitute(values, {}) if values else self

    def _substitute(
        self, values: Mapping[Atom, ExprLike], rebuilt: dict[Atom, Expr]
    ) -> Expr:
        if not any(map(values.__contains__, self.atoms)):
            return self
        if (atom := self.atom) is not None and atom in values:
            return as_expr(values[atom])
        terms = []
        for monomial, weight in self.terms:
            for atom in monomial:
                if atom not in values and atom not in rebuilt:
                    operands = [x._substitute(values, rebuilt) for x in atom.operands]
                    rebuilt[atom] = atom.rebuild(operands)
            factors = [values[x] if x in values else rebuilt[x] for x in monomial]
            terms.append(product(factors) * weight)
        return total(terms)

    def evaluate(self, values: Mapping[Atom, int]) -> int:
        """The value, given one for every symbol and loop variable."""
        return self._evaluate(values, {})

    def _evaluate(self, values: Mapping[Atom, int], found: dict[Atom, int]) -> int:
        result = 0
        for monomial, term in self.terms:
            for atom in monomial:
                if atom in values:
                    term *= operator.index(values[atom])
                    continue
                if atom not in found:
                    inner = [as_expr(x._evaluate(values, found)) for x in atom.operands]
                    value = atom.rebuild(inner).constant
                    if value is None:
                        raise KeyError(f"{atom} has no value")
                    found[atom] = value
                term *= found[atom]
            result += term
        return result

    def __add__(self, other: ExprLike) -> Expr:
        other = as_expr(other)
        if not other.terms or not self.terms:
            return self if self.terms else other
        return _sum(self, other, 1)

    __radd__ = __add__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: ExprLike) -> Expr:
        other = as_expr(other)
        return _sum(self, other, -1) if other.terms else self

    def __rsub__(self, other: ExprLike) -> Expr:
        return -self + other

    def __mul__(self, other: ExprLike) -> Expr:
        factor = other.constant if isinstance(other, Expr) else operator.index(other)
        if factor == 1:
            return self
        if factor == 0:
            return ZERO
        return _product(self, as_expr(other))

    __rmul__ = __mul__

    def __divmod__(self, divisor: ExprLike) -> tuple[Expr, Expr]:
        return Expr._divide(self, as_expr(divisor))

    def __floordiv__(self, divisor: ExprLike) -> Expr:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: ExprLike) -> Expr:
        return divmod(self, divisor)[1]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expr):
            return self.terms == other.terms
        return isinstance(other, (int, Integral)) and self.constant == other

    def __hash__(self) -> int:
        if self._hash is None:
            constant = self.constant
            self._hash = hash(self.terms if constant is None else constant)
        return self._hash

    def __reduce__(self) -> tuple[type[Expr], tuple[object, ...]]:
        # A cached hash is good only in the process that computed it.
        return Expr, (self.terms,)

    def __repr__(self) -> str:
        text = ""
        for monomial, coefficient in sorted(
            self.terms, key=lambda term: (term[1] < 0, -len(term[0]))
        ):
            names = ["(...)" if atom.is_opaque else repr(atom) for atom in monomial]
            if abs(coefficient) != 1 or not names:
                names.insert(0, str(abs(coefficient)))
            text += (" - " if coefficient < 0 else " + ") + "*".join(names)
        return "-" * text.startswith(" -") + text[3:] or "0"


ExprLike: TypeAlias = Expr | int

ZERO = Expr(())
ONE = Expr((((), 1),))


def as_expr(value: ExprLike) -> Expr:
    return value if isinstance(value, Expr) else _number(operator.index(value))


@_remembered
def _number(value: int) -> Expr:
    return ZERO if value == 0 else ONE if value == 1 else Expr((((), value),))


@_remembered
def _alone(atom: Atom) -> Expr:
    return Expr((((atom,), 1),))


@_remembered
def _sum(left: Expr, right: Expr, sign: int) -> Expr:
    return _shared(Expr.from_terms([*left.terms, *(right * sign).terms]))


@_remembered
def _product(left: Expr, right: Expr) -> Expr:
    terms = [
        (tuple(sorted(first + second)), a * b)
        for first, a in left.terms
        for second, b in right.terms
    ]
    return _shared(Expr.from_terms(terms))


@_remembered
def _shared(value: Expr) -> Expr:
    """One object for equal expressions, however each was reached."""
    if value.constant is not None:
        return _number(value.constant)
    return value if (atom := value.atom) is None else _alone(atom)


def symbol(name: str, low: int | None = 0) -> Expr:
    """A size, or with ``low=None`` any integer."""
    return Symbol(name, low).expr


def loop(name: str, extent: ExprLike) -> Expr:
    """A loop variable over ``range(extent)``."""
    return Loop(name, extent).expr


def total(values: Iterable[ExprLike]) -> Expr:
    return _shared(Expr.from_terms([t for x in values for t in as_expr(x).terms]))


def product(values: Iterable[ExprLike]) -> Expr:
    result = ONE
    for value in values:
        result = as_expr(value) if result is ONE else result * value
    return result
