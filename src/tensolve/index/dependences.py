"""Whether two steps of a loop nest can touch one element.

The coordinates of two accesses are equated, with one set of unknowns for each. What
those equations cannot solve is left to proofs from the bounds of the loops. An answer
of "never" is a proof, and any other may be only a failure to find one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from tensolve.index.access import Access, Lookup, Stretch
from tensolve.symbolic import Atom, Condition, Expr, Loop, Symbol
from tensolve.symbolic.facts import Facts

Prover = Callable[[Facts, Condition], bool]
"""It may add what the caller knows of the sizes, or is willing to guard."""

Steps = dict[str, int]
"""A value for each loop, by name."""

_WITNESS_SIZES = (3, 5)
_MOST_VISITS = 20_000


class Kind(Enum):
    INDEPENDENT = "independent"
    REDUCTION = "reduction"
    DISTANCE = "distance"
    CONFLICT = "conflict"


class Dependence(NamedTuple):
    """How the steps that touch one element differ: the second's less the first's."""

    kind: Kind
    directions: frozenset[tuple[int, ...]]
    """The signs that the differences may have, loop by loop, other than all 0."""
    distance: tuple[int | None, ...]
    """Each difference, where it is always the same."""


class Witness(NamedTuple):
    sizes: dict[str, int]
    first: Steps
    second: Steps
    element: tuple[int, ...]


class Meeting:
    """The steps in which two accesses touch one element.

    Both lie inside ``loops``, the outermost first. Any other loop is one access's own,
    and the symbols that are ``varying`` may differ between the two.
    """

    def __init__(
        self,
        first: Access,
        second: Access,
        loops: Sequence[Loop],
        varying: Iterable[Symbol] = (),
        prove: Prover = Facts.proves,
    ) -> None:
        self._prove, self._ages = prove, dict[Atom, int]()
        self._bounds: list[Condition] = []
        own = {*varying}
        ours, theirs = dict[Atom, Expr](), dict[Atom, Expr]()
        self.gaps = tuple(self._unknown(None) for _ in loops)
        """For each loop, the second's step less the first's."""
        for loop, gap in zip(loops, self.gaps, strict=True):
            step = self._renamed(loop.expr, ours, own)
            extent = self._renamed(loop.extent, theirs, own)
            theirs[loop] = step + gap
            self._bounds += _within(step + gap, extent)
        places = []
        for access, names in ((first, ours), (second, theirs)):
            places.append([self._renamed(x, names, own) for x in access.coordinates])
            for guard in access.guards:
                value = self._renamed(guard.value, names, own)
                self._bounds.append(Condition(value, guard.relation))
        self._differences = [b - a for a, b in zip(*places, strict=True)]

    @cached_property
    def solved(self) -> tuple[Expr, ...]:
        """The gaps in as few unknowns as the coordinates alone allow."""
        solution, _ = self._solve(self._differences)
        return tuple(gap.substitute(solution) for gap in self.gaps)

    @property
    def distance(self) -> tuple[int | None, ...]:
        return tuple(gap.constant for gap in self.solved)

    def is_possible(self, *given: Condition) -> bool:
        """Whether they may meet under these conditions on the ``gaps``."""
        zeros = [x.value for x in given if x.relation == "=="]
        others = [x for x in (*given, *self._bounds) if x.relation != "=="]
        zeros += (x.value for x in self._bounds if x.relation == "==")
        if self._refutes([*zeros, *self._differences], others):
            return False
        # A flat position i*n + j is better compared whole than solved for j.
        for difference in self._differences:
            if any(len(monomial) > 1 for monomial, _ in difference.terms):
                rest = [x for x in self._differences if x is not difference]
                if self._refutes([*zeros, *rest], others, difference):
                    return False
        return True

    def directions(self, signs: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
        """The sign vectors that begin so and cannot be ruled out, other than all 0."""
        if len(signs) == len(self.gaps) and not any(signs):
            return
        if not self.is_possible(*map(_with_sign, self.gaps, signs)):
            return
        if len(signs) == len(self.gaps):
            yield signs
        for sign in (-1, 0, 1) if len(signs) < len(self.gaps) else ():
            yield from self.directions((*signs, sign))

    def _unknown(self, low: int | None) -> Expr:
        symbol = Symbol(f"?{len(self._ages)}", low)
        self._ages[symbol] = len(self._ages)
        return symbol.expr

    def _renamed(self, value: Expr, names: dict[Atom, Expr], own: set[Symbol]) -> Expr:
        """With an unknown for each loop, and for each value that is not a formula."""
        for atom in sorted(value.atoms, key=lambda atom: (atom.depth, atom.key)):
            if atom in names:
                continue
            if isinstance(atom, Symbol) and atom in own:
                names[atom] = self._unknown(atom.low)
            elif isinstance(atom, Loop | Lookup | Stretch):
                extent = atom.extent if isinstance(atom, Loop) else atom.operands[-1]
                extent = self._renamed(extent, names, own)
                names[atom] = self._unknown(0)
                self._bounds.append(Condition.below(names[atom], extent))
        return value.substitute(names)

    def _solve(self, zeros: Iterable[Expr]) -> tuple[dict[Atom, Expr], list[Expr]]:
        """The youngest unknowns in terms of the others, and the equations left over."""
        solution, left = dict[Atom, Expr](), list[Expr]()
        for zero in zeros:
            zero = _lowest_terms(zero.substitute(solution))
            unknowns = (x for x in zero.factors if x in self._ages)
            for unknown in sorted(unknowns, key=self._ages.__getitem__, reverse=True):
                if (slope := zero.slope(unknown)) is not None and slope in (1, -1):
                    found = {unknown: unknown.expr - zero * slope}
                    solution = {x: y.substitute(found) for x, y in solution.items()}
                    solution.update(found)
                    break
            else:
                left.append(zero)
        return solution, [zero.substitute(solution) for zero in left]

    def _refutes(
        self, zeros: list[Expr], others: list[Condition], nonzero: Expr | None = None
    ) -> bool:
        """Whether the conditions exclude each other, or show that a value is not 0."""
        solution, left = self._solve(zeros)
        lows = (x for x in solution if isinstance(x, Symbol) and x.low is not None)
        others = [*others, *(Condition.at_least(x.expr, x.low or 0) for x in lows)]
        stated = [x.substitute(solution) for x in others]
        stated += (Condition(zero, "==") for zero in left)
        verdicts = [x.decide() for x in stated]
        if False in verdicts:
            return True
        facts = Facts(lambda symbol: self._ages.get(symbol, -1))
        # Each is tested against those before it, so the bounds of the gaps come last.
        open_ = [x for x, known in zip(stated, verdicts, strict=True) if known is None]
        for condition in sorted(open_, key=self._youngest, reverse=True):
            if self._prove(facts, ~condition):
                return True
            facts.assume(condition)
        if nonzero is None:
            return facts.is_absurd
        return self._prove(facts, Condition(nonzero.substitute(solution), "!="))

    def _youngest(self, condition: Condition) -> int:
        return max((self._ages.get(x, -1) for x in condition.value.atoms), default=-1)


def _within(value: Expr, extent: Expr) -> tuple[Condition, Condition]:
    return Condition.at_least(value, 0), Condition.below(value, extent)


def _with_sign(gap: Expr, sign: int) -> Condition:
    return Condition.at_least(gap * sign, 1) if sign else Condition.equal(gap, 0)


def _lowest_terms(zero: Expr) -> Expr:
    common = math.gcd(*(coefficient for _, coefficient in zero.terms))
    return zero // common if common > 1 else zero


def dependence(
    first: Access, second: Access, loops: Sequence[Loop], commute: bool = False
) -> Dependence:
    """Of two accesses to one array, at least one of which writes.

    They ``commute`` if both only fold into it by one operation, as ``+=`` does.
    """
    meeting = Meeting(first, second, loops)
    directions, distance = frozenset(meeting.directions()), meeting.distance
    if not directions:
        kind = Kind.INDEPENDENT
    elif commute:
        kind = Kind.REDUCTION
    else:
        kind = Kind.CONFLICT if None in distance else Kind.DISTANCE
    return Dependence(kind, directions, distance)


def witness(first: Access, second: Access, loops: Sequence[Loop]) -> Witness | None:
    """Two different steps that touch one element, if a search at small sizes finds any.

    None also if a coordinate is loaded from data.
    """
    if first.is_data_dependent or second.is_data_dependent:
        return None
    values = (*first.expressions, *second.expressions, *(x.expr for x in loops))
    symbols = sorted(x for x in _closure(values) if isinstance(x, Symbol))
    for size in _WITNESS_SIZES:
        sizes: dict[Atom, int] = {x: max(size, x.low or 0) for x in symbols}
        visited: dict[tuple[int, ...], list[Steps]] = {}
        for steps, element in _visits(first, loops, sizes):
            visited.setdefault(element, []).append(steps)
        for steps, element in _visits(second, loops, sizes):
            for earlier in visited.get(element, ()):
                if any(earlier[x.name] != steps[x.name] for x in loops):
                    named = {x.name: sizes[x] for x in symbols}
                    return Witness(named, earlier, steps, element)
    return None


def _closure(values: Iterable[Expr]) -> dict[Atom, None]:
    """The atoms, each loop after those that its extent mentions."""
    found: dict[Atom, None] = {}
    for atom in (x for value in values for x in sorted(value.atoms)):
        if isinstance(atom, Loop):
            found |= _closure([atom.extent])
        found[atom] = None
    return found


def _visits(
    access: Access, shared: Sequence[Loop], sizes: Mapping[Atom, int]
) -> Iterator[tuple[Steps, tuple[int, ...]]]:
    atoms = _closure((*(x.expr for x in shared), *access.expressions))
    loops = [x for x in atoms if isinstance(x, Loop)]
    for point in itertools.islice(_points(loops, sizes), _MOST_VISITS):
        if all(guard.holds(point) for guard in access.guards):
            element = tuple(x.evaluate(point) for x in access.coordinates)
            yield {x.name: point[x] for x in loops}, element


def _points(
    loops: Sequence[Loop], values: Mapping[Atom, int]
) -> Iterator[Mapping[Atom, int]]:
    if not loops:
        yield values
        return
    for step in range(loops[0].extent.evaluate(values)):
        yield from _points(loops[1:], {**values, loops[0]: step})
