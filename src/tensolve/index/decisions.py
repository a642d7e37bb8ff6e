"""From the set of accesses to a tensor, how it should be computed."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache, partial

from tensolve.index.access import Access
from tensolve.symbolic import (
    Atom,
    Comparison,
    Expr,
    ExprLike,
    Loop,
    Symbol,
    as_expr,
    compare,
)

RECOMPUTE_BUDGET = 6.0
"""Repeated simple operations an element that cost about as much as storing it."""

MOST_COPIES = 16
"""How often one operation's code may be repeated."""

TYPICAL_EXTENT = 300
"""What a symbolic size counts as: decisions must hold for every call."""


class Action(Enum):
    INLINE = "inline"
    HOIST = "hoist"
    RECOMPUTE = "recompute"
    TILE = "keep a tile"
    STORE = "store"


@dataclass(frozen=True)
class Use:
    """An access made inside ``loops``, outermost first, of some ``kernel``."""

    access: Access
    loops: tuple[Loop, ...]
    kernel: Hashable = None

    @cached_property
    def scope(self) -> tuple[Loop, ...]:
        """The loops that the access cannot be hoisted out of."""
        depth = len(self.loops)
        while depth and self.loops[depth - 1] not in self.access.loops:
            depth -= 1
        return self.loops[:depth]


@dataclass(frozen=True)
class Decision:
    """What to do and why. ``reason`` reads on from the tensor's name.

    A tile is made once inside the loops ``shared``, and spans ``tile_axes``.
    """

    action: Action
    reason: str
    shared: tuple[Loop, ...] = ()
    tile_axes: tuple[int, ...] = ()


@lru_cache(maxsize=1 << 12)
def typical(extent: Expr) -> int:
    """A size's value in a call of typical size."""
    guesses = _guesses(extent)
    value = _value(extent, guesses)
    return value if value > 0 or not guesses else TYPICAL_EXTENT


def iterations(loops: Iterable[Loop]) -> int:
    """How often nested loops run their body, in a call of typical size."""
    return round(math.prod(map(_trips, loops)))


@lru_cache(maxsize=1 << 10)
def _trips(loop: Loop) -> float:
    """A loop whose extent follows another, as a chunk's does, counts by its mean."""
    if len(loop.extent.loops) != 1:
        return typical(loop.extent)
    (outer,) = loop.extent.loops
    guesses, count = _guesses(loop.extent), typical(outer.extent)
    samples = range(0, count, count // 32 + 1)
    extents = (_value(loop.extent, guesses | {outer: at}) for at in samples)
    return sum(max(extent, 0) for extent in extents) / max(len(samples), 1)


def _guesses(extent: Expr) -> dict[Atom, int]:
    """A difference of two sizes is not small just because both are typical."""
    alike: dict[Atom, int] = {
        atom: TYPICAL_EXTENT if isinstance(atom, Symbol) else 0
        for atom in sorted(extent.atoms)
        if isinstance(atom, Symbol | Loop)
    }
    symbols = [atom for atom, value in alike.items() if value]
    if len(symbols) < 2 or _value(extent, alike) > TYPICAL_EXTENT // 8:
        return alike
    apart = (alike | {symbol: TYPICAL_EXTENT // 2} for symbol in symbols)
    return max(alike, *apart, key=partial(_value, extent))


def _value(extent: Expr, guesses: dict[Atom, int]) -> int:
    try:
        return extent.evaluate(guesses)
    except ZeroDivisionError:
        return 0


def decide(shape: Sequence[ExprLike], uses: Sequence[Use], cost: float) -> Decision:
    """Judge the distinct ``uses`` of a computed tensor, listed as they run.

    ``cost`` counts the simple operations that computing one element takes.
    """
    if not uses:
        raise ValueError("a tensor that nothing uses needs no decision")
    first, extents = uses[0], tuple(map(as_expr, shape))
    if len(uses) > MOST_COPIES:
        return Decision(Action.STORE, f"is read at {len(uses)} places")
    waste = _waste(extents, uses)
    if waste == 0 and len(uses) == 1:
        if first.scope == first.loops:
            return Decision(Action.INLINE, f"is read once, at {first.access}")
        ignored = _names(first.loops[len(first.scope) :])
        return Decision(Action.HOIST, f"at {first.access} ignores {ignored}")
    reason = _disagreement(uses)
    if waste == 0 or waste * len(uses) * cost <= RECOMPUTE_BUDGET:
        return Decision(Action.RECOMPUTE, reason)
    return _tile(extents, uses, reason) or Decision(Action.STORE, reason)


def _waste(shape: Sequence[Expr], uses: Sequence[Use]) -> float:
    """The share of evaluations that would repeat another."""
    evaluations = sum(iterations(use.scope) for use in uses)
    distinct = sum(iterations(use.access.loops) for use in uses)
    if any(use.access.is_data_dependent for use in uses):
        distinct //= 2
    if not any(use.access.guards for use in uses) or len(uses) > 1:
        distinct = min(distinct, math.prod(map(typical, shape)))
    waste = 1 - distinct / evaluations if evaluations else 0
    return waste if waste > 0.15 else 0


def _disagreement(uses: Sequence[Use]) -> str:
    first = uses[0]
    places = list(dict.fromkeys(use.access for use in uses))
    kernels = len({use.kernel for use in uses})
    listed = " and ".join(map(str, places[:3])) + " and more" * (len(places) > 3)
    if kernels > 1:
        return f"is read by {kernels} kernels, at {listed}"
    if len(places) > 1:
        halo = _halo(places)
        return f"is read at {listed}" + (f", a halo of {halo}" if halo else "")
    ignored = [loop for loop in first.scope if loop not in first.access.loops]
    if ignored:
        return f"is read at {listed}, again for every {_names(ignored)}"
    return f"is read at {listed}, which may repeat elements"


def _halo(places: Sequence[Access]) -> tuple[int, ...] | None:
    """How far the accesses spread on each axis, if they differ only by constants."""
    spreads = []
    for column in zip(*(place.coordinates for place in places), strict=True):
        gaps = [(value - column[0]).constant for value in column]
        known = [gap for gap in gaps if gap is not None]
        if len(known) < len(gaps):
            return None
        spreads.append(max(known) - min(known))
    return tuple(spreads)


def _tile(shape: Sequence[Expr], uses: Sequence[Use], reason: str) -> Decision | None:
    """A tile needs a first use that fills it, and the others in later inner loops."""
    first, *later = uses
    if not later or any(use.kernel != first.kernel for use in later):
        return None
    depth = 0
    while all(
        use.scope[depth : depth + 1] == first.scope[depth : depth + 1] for use in later
    ):
        if depth == len(first.scope):
            return None
        depth += 1
    shared, inner = first.scope[:depth], first.scope[depth:]
    if not shared or not inner:
        return None
    if any(use.scope[depth : depth + 1] in ((), inner[:1]) for use in later):
        return None
    places = first.access.coordinates
    axes = tuple(k for k, place in enumerate(places) if not place.loops <= set(shared))
    filled = Access(tuple(places[k] for k in axes), first.access.guards)
    if not filled.is_one_to_one(inner, [shape[k] for k in axes]):
        return None
    outer = [k for k in range(len(shape)) if k not in axes]
    if any(use.access.coordinates[k] != places[k] for use in later for k in outer):
        return None
    if not set(shared) <= first.access.loops:
        return None
    return Decision(Action.TILE, reason, shared, axes)


def overwrite_hazard(write: Access, read: Access) -> str | None:
    """Why a loop nest may not both read and write one array at these accesses.

    It may if each iteration reads only what it then writes itself, or if no
    iteration's read meets any iteration's write. Only a data-dependent write may
    touch an element twice.
    """
    if read.coordinates == write.coordinates and not write.is_data_dependent:
        return None
    elsewhen: dict[Atom, Expr] = {
        loop: Loop(f"{loop.name}'", loop.extent).expr for loop in read.loops
    }
    pairs = zip(write.coordinates, read.substitute(elsewhen).coordinates, strict=True)
    if any(compare(ours, theirs) is Comparison.DIFFERENT for ours, theirs in pairs):
        return None
    return f"is written at {write} but read at {read}"


def _names(loops: Sequence[Loop]) -> str:
    return " and ".join(loop.name for loop in loops)
