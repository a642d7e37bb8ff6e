"""A kernel that fusion wrote out along a short axis, with that axis as a loop again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tensolve.codegen.cuda.hopper.unfit import Unfit
from tensolve.graph.nodes import Node
from tensolve.index import Access
from tensolve.kernel.nodes import (
    Apply,
    Fold,
    Kernel,
    Nest,
    Position,
    Read,
    Tile,
    Value,
    Write,
)
from tensolve.symbolic import Expr, Loop


def rolled(kernel: Kernel) -> Kernel:
    """A kernel that writes each array once."""
    copies: dict[tuple[Node, bool], list[Write]] = defaultdict(list)
    for write in kernel.writes:
        array = write.array
        key = (array.node, True) if isinstance(array, Tile) else (array, False)
        copies[key].insert(0, write)
    counts = set(map(len, copies.values()))
    if counts == {1}:
        return kernel
    if len(counts) > 1:
        raise Unfit
    roller = _Roller(Loop("copy", counts.pop()))
    writes = [roller.merge(tuple(each)) for each in copies.values()]
    return replace(
        kernel,
        nest=Nest((roller.loop, *kernel.nest.loops)),
        writes=tuple(write for write in writes if isinstance(write, Write)),
    )


class _Roller:
    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self._merged: dict[tuple[Value, ...], Value] = {}

    def merge(self, copies: tuple[Value, ...]) -> Value:
        """The value that is each of the copies in turn, as the loop runs."""
        if len(set(copies)) == 1:
            return copies[0]
        if copies not in self._merged:
            self._merged[copies] = self._merge(copies)
        return self._merged[copies]

    def _merge(self, copies: tuple[Value, ...]) -> Value:
        if len(set(map(_form, copies))) > 1:
            raise Unfit
        first, columns = copies[0], zip(*(x.operands for x in copies), strict=True)
        operands, loops = tuple(map(self.merge, columns)), first.loops | {self.loop}
        match first:
            case Apply() | Fold():
                return replace(first, loops=loops, operands=operands)
            case Position() if not operands:
                values = [x.value for x in copies if isinstance(x, Position)]
                return replace(first, loops=loops, value=self._line(values))
            case Read() | Write() if not first.access.is_data_dependent:
                places = [x.access for x in copies if isinstance(x, Read | Write)]
                axes = zip(*(place.coordinates for place in places), strict=True)
                access = Access(tuple(map(self._line, axes)), first.access.guards)
                return replace(first, loops=loops, operands=operands, access=access)
        raise Unfit

    def _line(self, points: Sequence[Expr]) -> Expr:
        start, step = points[0], points[1] - points[0]
        if any(point != start + step * k for k, point in enumerate(points)):
            raise Unfit
        return start + step * self.loop.expr


def _form(value: Value) -> tuple[object, ...]:
    """What the copies of a value have in common."""
    form: tuple[object, ...] = type(value), value.dtype, len(value.operands)
    match value:
        case Apply():
            return *form, value.op
        case Fold():
            return *form, value.op, value.nest
        case Read(array=Tile(node=node)) | Write(array=Tile(node=node)):
            return *form, node, value.access
        case Read() | Write():
            return *form, value.array, value.access.guards
    return form
