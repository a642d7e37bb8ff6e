"""The kinds of equation. Each runs one way; a two-way relation takes a pair."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from tensolve.index.access import Access, Lookup, Stretch, stretch
from tensolve.index.position import Position
from tensolve.symbolic import Condition, Expr, total


@dataclass(eq=False)
class Variable:
    """An iterator, a flat index, a tuple of guards, or an operation's marker."""

    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Equation:
    """Once everything it ``needs`` is known, ``rule`` yields what it ``gives``."""

    kind: str
    needs: tuple[Variable, ...]
    gives: tuple[Variable, ...]
    rule: Callable[..., Sequence[Any]]


def identity(source: Variable, target: Variable) -> Equation:
    return Equation("identity", (source,), (target,), lambda value: (value,))


def constant(trigger: Variable, target: Variable, value: Expr) -> Equation:
    return Equation("constant", (trigger,), (target,), lambda _: (value,))


def ravel(
    trigger: Variable,
    iterators: Sequence[Variable],
    shape: Sequence[Expr],
    index: Variable,
) -> Equation:
    """The row-major position. The trigger stands in for a scalar's iterators."""

    def rule(_: Any, *coordinates: Expr) -> tuple[Position]:
        return (Position(coordinates, tuple(shape)),)

    return Equation("ravel", (trigger, *iterators), (index,), rule)


def unravel(
    index: Variable, shape: Sequence[Expr], iterators: Sequence[Variable]
) -> Equation:
    def rule(position: Position) -> tuple[Expr, ...]:
        return position.unravel(tuple(shape))

    return Equation("unravel", (index,), tuple(iterators), rule)


def broadcast(source: Variable, target: Variable, extent: Expr, wide: Expr) -> Equation:
    """From an axis of extent ``wide`` to one whose ``extent`` is that or 1."""

    def rule(coordinate: Expr) -> tuple[Expr]:
        # Wrappers merge only here, where ``wide`` being 1 makes ``extent`` 1 too.
        atom = coordinate.atom
        if isinstance(atom, Stretch) and atom.operands[1] == wide:
            coordinate = atom.operands[0]
        return (stretch(coordinate, extent),)

    return Equation("broadcast", (source,), (target,), rule)


def affine(
    terms: Sequence[tuple[Variable, Expr]], start: Expr, target: Variable
) -> Equation:
    """``start`` plus each iterator times its step."""

    def rule(*coordinates: Expr) -> tuple[Expr]:
        pairs = zip(coordinates, terms, strict=True)
        return (start + total(value * step for value, (_, step) in pairs),)

    return Equation("affine", tuple(source for source, _ in terms), (target,), rule)


def guard(
    outer: Variable,
    bounded: Sequence[tuple[Variable, Expr]],
    target: Variable,
) -> Equation:
    """The ``outer`` guards, and that each iterator is in ``range(extent)``."""

    def rule(guards: tuple[Condition, ...], *coordinates: Expr) -> Sequence[Any]:
        tests = list(guards)
        for value, (_, extent) in zip(coordinates, bounded, strict=True):
            tests += [Condition.at_least(value, 0), Condition.below(value, extent)]
        return (tuple(t for t in dict.fromkeys(tests) if t.decide() is not True),)

    return Equation("guard", (outer, *(it for it, _ in bounded)), (target,), rule)


def lookup(
    name: str,
    guards: Variable,
    iterators: Sequence[Variable],
    extent: Expr,
    target: Variable,
) -> Equation:
    """A coordinate that is the element of the tensor ``name`` at ``iterators``."""

    def rule(tests: tuple[Condition, ...], *coordinates: Expr) -> tuple[Expr]:
        return (Lookup(name, Access(coordinates, tests), extent).expr,)

    return Equation("gather", (guards, *iterators), (target,), rule)


def message(
    copies: Mapping[Variable, Variable],
    marker: Variable,
    masked: Collection[Variable] = (),
) -> Equation:
    """Once all of an operation is solved, copy each value out unless ``masked``."""
    passed = [variable not in masked for variable in copies]

    def rule(*values: Any) -> Sequence[Any]:
        return (*compress(values, passed), True)

    gives = (*compress(copies.values(), passed), marker)
    return Equation("message", tuple(copies), gives, rule)


def gate(keys: Sequence[Variable], copies: Mapping[Variable, Variable]) -> Equation:
    """Identities that hold only once all ``keys`` are known."""
    needs, gives = (*keys, *copies), tuple(copies.values())
    return Equation("identity", needs, gives, lambda *values: values[len(keys) :])
