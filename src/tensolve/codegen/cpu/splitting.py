"""Index-set splitting: a loop is cut where guards or quotients change, not masked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensolve.codegen import ir
from tensolve.codegen.nest import Indexing
from tensolve.index import Lookup, typical
from tensolve.kernel.blocks import Block
from tensolve.kernel.nodes import guards_of
from tensolve.symbolic import Atom, Condition, Expr, Loop, Quotient, Remainder, Symbol

_SHORTEST_SEGMENT = 8
_MOST_DIGITS = 32
"""Resolving one division simplifies those around it, which can make new ones."""


class SplitPoint(NamedTuple):
    """A guard that changes at most once along a loop, where its margin crosses zero.

    One near the end of its loops, as a pad's is, has a ``usual`` answer.
    """

    guard: Condition
    slope: int
    usual: bool | None

    def steps_to_change(self, margin: ir.Value, at_most: ir.Value) -> ir.Value:
        if self.slope == 0:
            return at_most
        if self.slope > 0:
            changes, steps = margin < 0, (self.slope - 1 - margin) // self.slope
        else:
            changes, steps = margin >= 0, margin // -self.slope + 1
        return changes.select(steps.intrinsic("smin", at_most), at_most)


def find_split_points(block: Block, indexing: Indexing) -> Iterator[SplitPoint]:
    inner = {child.loop for child in block.descendants()}
    guards = (guard for value in block.values() for guard in guards_of(value))
    for guard in dict.fromkeys(map(indexing.guard, guards)):
        slope = guard.value.slope(block.loop)
        if any(isinstance(x, Lookup) or x in inner for x in guard.value.atoms):
            continue
        if guard.relation == ">=" and slope is not None and slope.constant is not None:
            # A cut such as a roll's may be anywhere, since it bounds no loop.
            shares = (1, 2) if slope.constant else (1,)
            found = {_holds_at(guard, at, share) for at in (1, 3) for share in shares}
            yield SplitPoint(
                guard, slope.constant, None if len(found) > 1 else found.pop()
            )


def has_only_edges(points: Sequence[SplitPoint]) -> bool:
    return bool(points) and all(point.usual is not None for point in points)


def usual_steps(
    points: Sequence[SplitPoint], evaluate: Callable[[Expr], ir.Value], left: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """Of the steps ``left``, the range in which each guard has its usual answer."""
    low, high = left.like(0), left
    wanted = (x if x.usual else SplitPoint(~x.guard, -x.slope, True) for x in points)
    for point in dict.fromkeys(wanted):
        margin = evaluate(point.guard.value)
        if point.slope > 0:
            low = low.intrinsic("smax", (point.slope - 1 - margin) // point.slope)
        else:
            high = (margin < 0).select(0, point.steps_to_change(margin, high))
    return low, high


class Digit(NamedTuple):
    """A quotient that keeps its value, ``name``, for a segment of a loop."""

    name: Symbol
    quotient: Quotient

    @property
    def steps_to_change(self) -> Expr:
        dividend, base = self.quotient.operands
        return (self.name.expr + 1) * base - dividend


def find_digits(block: Block, indexing: Indexing) -> tuple[list[Digit], Indexing]:
    """For a loop over a flattened array: the digits, and addresses in their terms."""
    digits: list[Digit] = []
    inner, values = {child.loop for child in block.descendants()}, list(block.values())
    while len(digits) < _MOST_DIGITS:
        atoms = {a for x in indexing.positions(values) for a in x.atoms}
        divisions = (x for x in atoms if isinstance(x, Quotient | Remainder))
        steady = [
            (dividend, base)
            for dividend, base in (x.operands for x in sorted(divisions))
            if dividend.slope(block.loop) == 1
            and not (dividend.loops & inner or base.loops)
            and Quotient(dividend, base) not in indexing.resolved
            and typical(base) >= _SHORTEST_SEGMENT
        ]
        if not steady or any(isinstance(atom, Lookup) for atom in atoms):
            break
        (dividend, base), name = steady[0], Symbol(f"digit {len(digits)}", low=None)
        digits.append(Digit(name, Quotient(dividend, base)))
        resolved: dict[Atom, Expr] = {
            Quotient(dividend, base): name.expr,
            Remainder(dividend, base): dividend - name.expr * base,
        }
        indexing = replace(indexing, resolved={**indexing.resolved, **resolved})
    return digits, indexing


def _holds_at(guard: Condition, quarters: int, share: int) -> bool:
    """In a call of typical size, that far through every loop.

    Sizes that are in no loop's extent are divided by ``share``.
    """
    values: dict[Atom, int] = {}
    bounding = {atom for loop in guard.value.loops for atom in loop.extent.atoms}
    for atom in guard.value.atoms:
        if isinstance(atom, Loop):
            values[atom] = typical(atom.extent) * quarters // 4
        elif isinstance(atom, Symbol):
            values[atom] = typical(atom.expr) // (1 if atom in bounding else share)
    return guard.holds(values)
