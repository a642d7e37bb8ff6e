"""A loop schedule: reshapes, transposes and padding of an anchor's axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tensolve.index import operations
from tensolve.index.access import Access
from tensolve.index.operations import Extents, Operation
from tensolve.symbolic import ZERO, Expr, ExprLike, Loop, as_expr

LOOP_NAMES = (*"ijklmn", *(f"i{k}" for k in range(6, 64)))


@dataclass(frozen=True)
class Schedule:
    """Loops of the given ``extents``, outermost first, and how they came about.

    Each step is an operation like any other, from the anchor towards the loops.
    """

    extents: tuple[Expr, ...]
    steps: tuple[Operation, ...] = ()

    @staticmethod
    def over(shape: Extents) -> Schedule:
        """One loop for each axis, in order."""
        return Schedule(tuple(map(as_expr, shape)))

    @property
    def shape(self) -> tuple[Expr, ...]:
        """The anchor's."""
        return self.steps[0].operands[0].shape if self.steps else self.extents

    def reshape(self, *extents: ExprLike) -> Schedule:
        """Split or merge loops."""
        return self._then(operations.reshape(self.extents, extents))

    def transpose(self, *axes: int) -> Schedule:
        return self._then(operations.transpose(self.extents, axes))

    def pad(self, axis: int, extent: ExprLike) -> Schedule:
        """Run a loop up to ``extent``; the extra iterations are guarded off."""
        if axis not in range(len(self.extents)):
            raise ValueError(f"{axis} is not an axis of {self.extents}")
        widths = [(ZERO, ZERO)] * len(self.extents)
        widths[axis] = ZERO, as_expr(extent) - self.extents[axis]
        return self._then(operations.pad(self.extents, widths))

    def _then(self, step: Operation) -> Schedule:
        return Schedule(step.result.shape, (*self.steps, step))

    def loops(self, names: Sequence[str]) -> tuple[Loop, ...]:
        if len(names) < len(self.extents):
            raise ValueError(f"{len(self.extents)} loops need as many names")
        return tuple(map(Loop, names, self.extents))

    def access(self, *iteration: ExprLike | Loop) -> Access:
        """The element of the anchor that an iteration makes."""
        access = Access.at(*iteration)
        for step in reversed(self.steps):
            (access,) = step.reads(access)
        return access
