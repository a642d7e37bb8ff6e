"""A flat row-major position, kept as the coordinates that it was made from.

Coordinates are in range wherever their guards hold, which range facts alone often
cannot show. Keeping them lets a reshape leave alone the axes that it does not mix.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tensolve.symbolic import ZERO, Comparison, Expr, compare, product, rejoin


@dataclass(frozen=True)
class Position:
    """``ravel(coordinates, shape)``."""

    coordinates: tuple[Expr, ...]
    shape: tuple[Expr, ...]

    @property
    def flat(self) -> Expr:
        return _ravel(self.coordinates, self.shape)

    def unravel(self, shape: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """The same element's coordinates in another shape of the same size."""
        if shape == self.shape:
            return self.coordinates
        long = [axis for axis, extent in enumerate(self.shape) if extent != 1]
        found = _regroup(
            [self.coordinates[axis] for axis in long],
            [self.shape[axis] for axis in long],
            [extent for extent in shape if extent != 1],
        )
        return tuple(ZERO if extent == 1 else found.pop(0) for extent in shape)

    def agrees(self, other: Position) -> bool:
        """Whether the two are provably the same element."""
        return (
            self.unravel(other.shape) == other.coordinates
            or other.unravel(self.shape) == self.coordinates
            or compare(self.flat, other.flat) is Comparison.EQUAL
        )

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.coordinates))}] of {self.shape}"


def _regroup(coordinates: list[Expr], old: list[Expr], new: list[Expr]) -> list[Expr]:
    """Cut both shapes where their running products agree; resolve each block alone."""
    for a in range(1, len(old)):
        before, after = product(old[:a]), product(old[a:])
        for b in range(1, len(new)):
            if before == product(new[:b]) or after == product(new[b:]):
                leading = _regroup(coordinates[:a], old[:a], new[:b])
                return leading + _regroup(coordinates[a:], old[a:], new[b:])
    position, digits = _ravel(coordinates, old), []
    for extent in reversed(new[1:]):
        position, digit = divmod(position, extent)
        digits.append(digit)
    # A position is in range, so the leading axis needs no remainder.
    return [position, *reversed(digits)] if new else []


def _ravel(coordinates: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    position = ZERO
    for coordinate, extent in zip(coordinates, shape, strict=True):
        position = position * extent + coordinate
    return rejoin(position)
