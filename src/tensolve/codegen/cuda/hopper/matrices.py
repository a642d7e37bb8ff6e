"""Arrays as the copy engine (TMA) sees them, and copies of those it cannot read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tensolve.codegen.cuda.estimates import is_multiple
from tensolve.codegen.cuda.hopper.design import Design
from tensolve.codegen.cuda.hopper.layouts import SharedTile
from tensolve.codegen.cuda.loops import NestEmitter
from tensolve.codegen.cuda.program import VECTOR_BYTES, Workspace
from tensolve.codegen.cuda.routine import Context
from tensolve.codegen.geometry import round_up
from tensolve.codegen.ir import Value as Number
from tensolve.codegen.nest import by_stride
from tensolve.graph.strides import dense_strides
from tensolve.index import Access
from tensolve.kernel.nodes import (
    Kernel,
    Nest,
    Read,
    Tile,
    Value,
    Write,
    ordered,
    touches,
)
from tensolve.plan.place import Placement
from tensolve.program.steps import Boxes, GridLaunch, Pointer
from tensolve.symbolic import ONE, ZERO, Condition, Expr, Loop

_LINE_BYTES = 128
_MOST_AXES = 5


@dataclass(frozen=True)
class Matrix:
    """``inner`` is contiguous. ``strides`` has ``outer`` first, then the batches."""

    start: Pointer
    inner: Loop
    strides: Mapping[Loop, Expr]

    @property
    def outer(self) -> Loop:
        return next(iter(self.strides))

    def boxes(self, tile: SharedTile) -> Boxes:
        extents = tuple(loop.extent for loop in (self.inner, *self.strides))
        box = (*tile.panel[::-1], *(1 for _ in extents[2:]))
        return Boxes(self.start, extents, (*self.strides.values(),), box, tile.swizzle)

    def corner(self, at: Mapping[Loop, Number], column: int) -> list[Number]:
        """The coordinates of the box that lies ``column`` elements further in."""
        return [at[self.inner] + column, *(at[loop] for loop in self.strides)]


class Matrices:
    """``copies`` are the launches that must come before the product."""

    def __init__(self, design: Design, context: Context) -> None:
        self.design, self.context = design, context
        self.copies: list[GridLaunch] = []

    def factor(self, value: Value, side: Loop, depth: Loop) -> Matrix:
        """A factor where it lies if possible, or else in a padded temporary."""
        if isinstance(value, Read):
            for inner, outer in ((depth, side), (side, depth)):
                if matrix := self._in_place(value, inner, outer):
                    return matrix
        reads = touches(ordered([value]))
        addresses = [self.design.indexing.address(read) for read in reads]
        outer, inner = by_stride((side, depth), addresses)
        return self._copy(value, inner, outer)

    def result(self, write: Write, axis: Loop) -> Matrix | None:
        """A write's array, if the copy engine can fill it."""
        if write.dtype.itemsize not in (2, 4):
            return None
        matrix = self._in_place(write, axis, self.design.row)
        fills_vectors = matrix and self._divides(VECTOR_BYTES, axis.extent, write)
        return matrix if fills_vectors else None

    def is_in_runs(self, read: Read, axis: Loop, length: int) -> bool:
        """Whether each ``length`` elements along the axis are one aligned word."""
        size = length * read.dtype.itemsize
        found = self._affine(read, axis, self.design.row, size)
        return (
            size <= 8 and found is not None and self._divides(size, axis.extent, read)
        )

    def _divides(self, size: int, elements: Expr, touch: Read | Write) -> bool:
        divisor = max(size // touch.dtype.itemsize, 1)
        return is_multiple(elements, divisor, self.context.assumptions)

    def _affine(
        self, touch: Read | Write, inner: Loop, outer: Loop, alignment: int
    ) -> Matrix | None:
        """An access that moves by fixed steps, and whose every line is aligned."""
        if touch.access.guards or touch.access.is_data_dependent:
            return None
        position = self.design.indexing.address(touch)
        if position.slope(inner) != ONE:
            return None
        strides = {}
        for loop in (outer, *self.design.batch):
            stride = position.slope(loop)
            if stride is None or stride.loops:
                return None
            if stride != 0 or loop == outer:
                strides[loop] = stride
        assert not isinstance(touch.array, Tile)
        offset = position.substitute(dict.fromkeys(position.loops, 0))
        start = Pointer(self.context.buffer(touch.array), offset)
        address, assumptions = self.context.address(start), self.context.assumptions
        aligned = is_multiple(address, alignment, assumptions) and all(
            self._divides(alignment, stride, touch) for stride in strides.values()
        )
        return Matrix(start, inner, strides) if aligned else None

    def _in_place(self, touch: Read | Write, inner: Loop, outer: Loop) -> Matrix | None:
        matrix = self._affine(touch, inner, outer, VECTOR_BYTES)
        if matrix is None or len(matrix.strides) >= _MOST_AXES:
            return None
        forward = (Condition.at_least(step, 1) for step in matrix.strides.values())
        return matrix if all(map(self.context.assumptions.holds, forward)) else None

    def _copy(self, value: Value, inner: Loop, outer: Loop) -> Matrix:
        design = self.design
        axes = [*(loop for loop in design.batch if loop in value.loops), outer, inner]
        line = _LINE_BYTES // value.dtype.itemsize
        pitch = round_up(inner.extent, line)
        shape = (*(loop.extent for loop in axes[:-1]), pitch)
        purpose = "is a factor, copied to padded rows that the copy engine can read"
        array = Workspace(shape, value.dtype, design.group.kernels[0].nodes[0], purpose)
        runs = [design.row_loops if x == design.row else (x,) for x in axes]
        loops = tuple(loop for run in runs for loop in run)
        access = Access(tuple(map(_flat, runs)))
        write = Write(value.dtype, frozenset(loops), (value,), array, access)
        used = set(ordered([value]))
        lookups = {key: x for key, x in design.group.lookups.items() if x in used}
        kernel = Kernel(Nest(loops), (write,), lookups=lookups)
        placement = Placement(
            design.indexing.memory, {kernel: frozenset(loops[-1:])}, {}
        )
        self.copies.append(NestEmitter(kernel, placement, self.context).launch())
        buffer = self.context.buffer(array)
        strides = dict(zip(axes[-2::-1], buffer.strides[-2::-1], strict=True))
        return Matrix(Pointer(buffer, ZERO), inner, strides)


def _flat(loops: Sequence[Loop]) -> Expr:
    """The number of an iteration of nested loops."""
    return Access.at(*loops).offset(dense_strides(tuple(x.extent for x in loops)))
