"""Expressions: the layout that an operation gives its result.

Evaluating one gives a layout, ``Unsatisfiable``, or an expression that is left: either
a variable is still unknown, or no rule applies and it is *stuck*.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from math import prod
from typing import ClassVar

from tensolve.layout.base import (
    THREADS,
    Layout,
    RuleError,
    Shape,
    dimensions,
    divides,
    normalize,
)
from tensolve.layout.memory import SMEMTransforms
from tensolve.layout.registers import RegisterLayout, Splat, Strided, Tiled
from tensolve.layout.variables import Space, Variable, space_of


@dataclass(frozen=True)
class Unsatisfiable:
    """No layout can do. It absorbs whatever it is conjoined with."""

    reason: str = field(default="", compare=False)

    def __and__(self, other: object) -> Unsatisfiable:
        return self

    __rand__ = __and__


@dataclass(frozen=True)
class Operation:
    """An expression with one operand, which must be in the memory space ``SPACE``."""

    of: Expression

    SPACE: ClassVar[Space] = "reg"

    @abstractmethod
    def apply(self, layout: Layout) -> Layout | Unsatisfiable | None:
        """The result for a known operand, or None if it is stuck."""


@dataclass(frozen=True)
class Reduce(Operation):
    """A reduction over sorted, non-negative ``axes`` of an array of ``rank``."""

    axes: Shape
    rank: int
    keep_dims: bool = False

    KEEPING = " keeping dims (which no tiled layout can)"

    def __post_init__(self) -> None:
        normalize(self, "axes", "rank")
        inside = sorted({axis for axis in self.axes if 0 <= axis < self.rank})
        if not self.axes or list(self.axes) != inside:
            raise ValueError(
                f"axes {self.axes} must increase, below rank {self.rank}, "
                "and count from 0"
            )

    def apply(self, layout: Layout) -> Layout | None:
        match layout:
            case Splat(shape) | Strided(shape) if self.axes[-1] >= len(shape):
                raise RuleError(f"{layout} has no axis {self.axes[-1]}")
            case Splat(shape):
                return Splat(self._reduced(shape))
            case Strided(shape, vec_size):
                if prod(shape[self.axes[-1] + 1 :]) % (THREADS * vec_size) == 0:
                    return Strided(self._reduced(shape), vec_size)
            case Tiled() if not self.keep_dims:
                return layout.reduce(axis - self.rank for axis in self.axes)
        return None

    def _reduced(self, shape: Shape) -> Shape:
        if self.keep_dims:
            return tuple(1 if i in self.axes else n for i, n in enumerate(shape))
        return tuple(n for i, n in enumerate(shape) if i not in self.axes)

    def __str__(self) -> str:
        axes = ", ".join(map(str, self.axes))
        axes = f"axis {axes}" if len(self.axes) == 1 else f"axes {axes}"
        return f"{self.of} reduced over {axes}" + self.keep_dims * self.KEEPING


@dataclass(frozen=True)
class ReduceKeepingDims(Reduce):
    """``Reduce`` with ``keep_dims``, and a rule for tiled layouts that JAX lacks."""

    keep_dims: bool = field(default=True, init=False)

    KEEPING = " keeping dims"

    def apply(self, layout: Layout) -> Layout | None:
        if isinstance(layout, Tiled):
            return layout.reduce([a - self.rank for a in self.axes], keep_dims=True)
        return super().apply(layout)


@dataclass(frozen=True)
class Reshape(Operation):
    source_shape: Shape
    target_shape: Shape

    def __post_init__(self) -> None:
        normalize(self, "source_shape target_shape")
        if prod(self.source_shape) != prod(self.target_shape):
            raise ValueError(
                f"cannot reshape {self.source_shape} to {self.target_shape}"
            )

    def apply(self, layout: Layout) -> Layout | None:
        source, target = self.source_shape, self.target_shape
        match layout:
            case Splat(shape) | Strided(shape) if prod(shape) != prod(target):
                raise RuleError(f"cannot reshape {layout} to {target}")
            case Splat() | Strided():
                return replace(layout, shape=target)
            case Tiled() if layout.fits(source) and layout.fits(target):
                minor = range(1, len(layout.base_tile))
                if all(source[-i] == target[-i] for i in minor):
                    return layout
        return None

    def __str__(self) -> str:
        return f"{self.of} reshaped to {dimensions(self.target_shape)}"


@dataclass(frozen=True)
class Transpose(Operation):
    """Permutes a shared-memory array; by default it swaps the last two dimensions."""

    permutation: Shape = (1, 0)

    SPACE = "smem"

    def __post_init__(self) -> None:
        normalize(self, "permutation")
        if sorted(self.permutation) != list(range(len(self.permutation))):
            raise ValueError(f"{self.permutation} is no permutation")

    def apply(self, layout: Layout) -> Layout | Unsatisfiable | None:
        if not isinstance(layout, SMEMTransforms):
            return None
        untiled = len(self.permutation) - len(layout.tiling)
        if untiled < 0 or any(axis < untiled for axis in self.permutation[untiled:]):
            return Unsatisfiable(f"{self} would mix tiled and untiled dimensions")
        tile = [layout.tiling[axis - untiled] for axis in self.permutation[untiled:]]
        return SMEMTransforms(tuple(tile), layout.swizzle)

    def __str__(self) -> str:
        return f"{self.of} transposed by {self.permutation}"


@dataclass(frozen=True)
class CollapseShape(Operation):
    """Merges runs of dimensions, whose lengths ``reassociation`` lists."""

    source_shape: Shape
    reassociation: Shape

    SPACE = "smem"

    def __post_init__(self) -> None:
        normalize(self, "source_shape reassociation")
        groups, rank = self.reassociation, len(self.source_shape)
        if min(groups, default=1) < 1 or sum(groups) != rank:
            raise ValueError(f"the groups {groups} must be positive and sum to {rank}")

    def groups(self) -> Iterator[range]:
        """The negative axes of each group, last group first."""
        stop = 0
        for length in reversed(self.reassociation):
            yield range(stop - length, stop)
            stop -= length

    def apply(self, layout: Layout) -> Layout | Unsatisfiable:
        if not isinstance(layout, SMEMTransforms):
            raise RuleError(f"only shared memory can be collapsed, not {layout}")
        tile, shape = layout.tiling, self.source_shape
        if not divides(tile, shape):
            return Unsatisfiable(f"{layout} does not fit {dimensions(shape)}")
        merged: list[int] = []
        for group in self.groups():
            if group.stop <= -len(tile):
                break
            if group.start < -len(tile):
                return Unsatisfiable(f"{self} would mix tiled and untiled dimensions")
            partial = [axis for axis in group if tile[axis] != shape[axis]]
            if partial and any(tile[a] != 1 for a in range(group.start, partial[-1])):
                return Unsatisfiable(f"{self} would break up the tiles of {layout}")
            merged.insert(0, prod(tile[axis] for axis in group))
        return SMEMTransforms(tuple(merged), layout.swizzle)

    def __str__(self) -> str:
        return f"{self.of} collapsed in groups of {self.reassociation}"


@dataclass(frozen=True)
class BroadcastInDim(Operation):
    """Broadcasts a splat to ``shape``, of which its own dimensions are ``axes``."""

    axes: Shape
    shape: Shape

    def __post_init__(self) -> None:
        normalize(self, "axes shape")
        if not all(0 <= axis < len(self.shape) for axis in self.axes):
            raise ValueError(f"the shape {self.shape} has no axes {self.axes}")

    def apply(self, layout: Layout) -> Layout | Unsatisfiable | None:
        if not isinstance(layout, Splat):
            return None
        if layout.shape != tuple(self.shape[axis] for axis in self.axes):
            return Unsatisfiable(f"{layout} is not {self.shape} at axes {self.axes}")
        return Splat(self.shape)

    def __str__(self) -> str:
        return f"{self.of} broadcast to {dimensions(self.shape)}"


@dataclass(frozen=True)
class Extremum:
    """A pick among register layouts, in the order that puts a splat above the rest."""

    of: tuple[Expression, ...]

    def __post_init__(self) -> None:
        if not self.of:
            raise ValueError(f"{type(self).__name__} needs an operand")

    @abstractmethod
    def _pick(self, splat: Layout, other: Layout) -> Layout: ...

    def combine(self, a: Layout | Unsatisfiable, b: Layout) -> Layout | Unsatisfiable:
        if isinstance(a, Unsatisfiable):
            return a
        if not isinstance(a, RegisterLayout) or not isinstance(b, RegisterLayout):
            raise RuleError(f"only register layouts are replicated, not {a} and {b}")
        for splat, other in (a, b), (b, a):
            if isinstance(splat, Splat) and other.fits(splat.shape):
                return self._pick(splat, other)
        if isinstance(a, Tiled) and isinstance(b, Tiled) and a != b:
            raise RuleError(f"comparing {a} with {b} is not implemented")
        return a if a == b else Unsatisfiable(f"{a} and {b} are not comparable")


class LeastReplicated(Extremum):
    """The meet: a splat gives way to any layout that fits its shape."""

    def _pick(self, splat: Layout, other: Layout) -> Layout:
        return other

    def __str__(self) -> str:
        return f"the least replicated of ({', '.join(map(str, self.of))})"


class MostReplicated(Extremum):
    """The join: a splat wins over any layout that fits its shape."""

    def _pick(self, splat: Layout, other: Layout) -> Layout:
        return splat

    def __str__(self) -> str:
        return f"the most replicated of ({', '.join(map(str, self.of))})"


Expression = Variable | Layout | Operation | Extremum
Assignments = Mapping[Variable, Layout]


def evaluate(expression: Expression, known: Assignments) -> Expression | Unsatisfiable:
    """Substitute the known variables and apply every rule that then can be."""
    if isinstance(expression, Variable):
        return known.get(expression, expression)
    if isinstance(expression, Layout):
        return expression
    if isinstance(expression, Extremum):
        return _evaluate_extremum(expression, known)
    operand = evaluate(expression.of, known)
    if isinstance(operand, Unsatisfiable):
        return operand
    result = expression.apply(operand) if isinstance(operand, Layout) else None
    return result or replace(expression, of=operand)


def _evaluate_extremum(
    extremum: Extremum, known: Assignments
) -> Expression | Unsatisfiable:
    layouts: list[Layout] = []
    operands: list[Expression] = []
    for operand in dict.fromkeys(evaluate(each, known) for each in extremum.of):
        if isinstance(operand, Unsatisfiable):
            return operand
        if isinstance(operand, Layout):
            layouts.append(operand)
        else:
            operands.append(operand)
    if layouts:
        first: Layout | Unsatisfiable = layouts[0]
        folded = reduce(extremum.combine, layouts[1:], first)
        if isinstance(folded, Unsatisfiable):
            return folded
        operands.insert(0, folded)
    return operands[0] if len(operands) == 1 else replace(extremum, of=tuple(operands))


def leaves(expression: Expression) -> list[Variable | Layout]:
    """The variables and layouts that an expression mentions, in order."""
    if isinstance(expression, (Variable, Layout)):
        return [expression]
    if isinstance(expression, Extremum):
        return [leaf for operand in expression.of for leaf in leaves(operand)]
    return leaves(expression.of)


def memory_space(expression: Expression) -> Space:
    """Where an expression's value lives; an error if an operand lives elsewhere."""
    if isinstance(expression, Variable):
        return expression.type.space
    if isinstance(expression, Layout):
        return space_of(expression)
    if isinstance(expression, Extremum):
        space, spaces = Operation.SPACE, {memory_space(e) for e in expression.of}
    else:
        space, spaces = expression.SPACE, {memory_space(expression.of)}
    if spaces != {space}:
        raise RuleError(f"{expression}: an operand is in the wrong memory space")
    return space
