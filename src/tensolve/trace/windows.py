"""The steps that lead from an array's storage to a view of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from tensolve.graph.nodes import Moves, Node, Shape
from tensolve.symbolic import ONE, ZERO, Expr, total


@dataclass(frozen=True)
class Window:
    """A ``View`` without its operand. An axis of one element has no moves."""

    shape: Shape
    starts: tuple[Expr, ...]
    moves: tuple[Moves, ...]

    @staticmethod
    def of(shape: Shape, starts: Sequence[Expr], moves: Sequence[Moves]) -> Window:
        needed = (() if n == 1 else m for n, m in zip(shape, moves, strict=True))
        return Window(shape, tuple(starts), tuple(needed))

    def strides(self, operand: Sequence[Expr]) -> tuple[Expr, ...]:
        return _strides(self.moves, tuple(operand))


@dataclass(frozen=True)
class Reshaped:
    """A ``Reshape`` without its operand. As a view's step, it has ``strides``."""

    shape: Shape
    strides: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Picked:
    """A ``Gather`` without its operand."""

    shape: Shape
    coordinates: tuple[Node | int, ...]


@dataclass(frozen=True)
class Part:
    """The "real" or "imag" half of each complex element."""

    shape: Shape
    op: str


Step: TypeAlias = Window | Reshaped | Picked | Part


@lru_cache(maxsize=1 << 12)
def rearranged(rank: int, shape: Shape, axes: tuple[int | None, ...]) -> Window:
    """Each new axis runs along the given one of ``rank`` axes, or along none."""
    moves = [() if axis is None else ((axis, ONE),) for axis in axes]
    return Window.of(shape, (ZERO,) * rank, moves)


def whole(shape: Shape) -> Window:
    return rearranged(len(shape), shape, tuple(range(len(shape))))


@lru_cache(maxsize=1 << 12)
def broadcast(old: Shape, new: Shape) -> Window:
    """Stretch a shape that is known to broadcast to another."""
    kept = (None if extent == 1 else axis for axis, extent in enumerate(old))
    return rearranged(len(old), new, (*[None] * (len(new) - len(old)), *kept))


@lru_cache(maxsize=1 << 12)
def compose(first: Window, second: Window) -> Window:
    """The one window that shows what ``second`` shows of ``first``."""
    starts = list(first.starts)
    for start, moves in zip(second.starts, first.moves, strict=True):
        for axis, step in moves:
            starts[axis] += start * step
    composed = []
    for moves in second.moves:
        steps: dict[int, Expr] = {}
        for middle, outer in moves:
            for axis, inner in first.moves[middle]:
                steps[axis] = steps.get(axis, ZERO) + outer * inner
        composed.append(tuple((a, steps[a]) for a in sorted(steps) if steps[a] != 0))
    return Window(second.shape, tuple(starts), tuple(composed))


@lru_cache(maxsize=1 << 12)
def _strides(moves: tuple[Moves, ...], operand: tuple[Expr, ...]) -> tuple[Expr, ...]:
    return tuple(total(operand[axis] * step for axis, step in m) for m in moves)
