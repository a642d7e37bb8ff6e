"""The equations that each kind of operation declares.

``backward`` equations lead from the result's coordinates, and the iterators that
the operation opens, to each operand's. ``forward`` equations go the other way,
and exist only where the map can be inverted.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile

from tensolve.index import equations as eq
from tensolve.index.access import Access
from tensolve.index.equations import Equation, Variable
from tensolve.index.walk import solve
from tensolve.symbolic import (
    ONE,
    ZERO,
    Comparison,
    Expr,
    ExprLike,
    as_expr,
    compare,
    is_nonnegative,
    maximum,
    minimum,
    product,
)

Extents = Sequence[ExprLike]


class Port:
    """One operand or result of one operation: indices belong here, not to tensors."""

    def __init__(self, name: str, shape: Extents) -> None:
        self.shape = tuple(map(as_expr, shape))
        self.index, self.guards = Variable(name), Variable(name)
        self.iterators = tuple(Variable(name) for _ in shape)
        self.label(name)

    def label(self, name: str) -> None:
        """What a conflict calls this port."""
        self.index.name = f"the index of {name}"
        self.guards.name = f"the guard of {name}"
        for axis, iterator in enumerate(self.iterators):
            iterator.name = f"axis {axis} of {name}"

    @property
    def variables(self) -> tuple[Variable, Variable]:
        """What passes between operations."""
        return self.index, self.guards

    def ravel(self) -> Equation:
        return eq.ravel(self.guards, self.iterators, self.shape, self.index)

    def unravel(self) -> Equation:
        return eq.unravel(self.index, self.shape, self.iterators)

    def starts(self, access: Access) -> dict[Variable, object]:
        """The start of a walk that touches this port at ``access``."""
        if len(access.coordinates) != len(self.shape):
            raise ValueError(f"{access} is no place in the shape {self.shape}")
        coordinates = zip(self.iterators, access.coordinates, strict=True)
        return {self.guards: access.guards, **dict(coordinates)}

    def access(self, values: dict[Variable, object]) -> Access:
        """Where a finished walk touches this port."""
        coordinates = tuple(values[iterator] for iterator in self.iterators)
        return Access(coordinates, values[self.guards])  # type: ignore[arg-type]


@dataclass(eq=False)
class Operation:
    """Ports, and the equations among them.

    ``opened`` has the iterators that the result lacks, with their extents; a
    reduction runs over them. An ``uneven`` operand may have elements that are
    read never, or more than once.
    """

    kind: str
    result: Port
    operands: tuple[Port, ...]
    opened: dict[Variable, Expr] = field(default_factory=dict)
    backward: list[Equation] = field(default_factory=list)
    forward: list[Equation] = field(default_factory=list)
    uneven: set[Port] = field(default_factory=set)

    def reads(self, access: Access, *opened: Expr) -> tuple[Access, ...]:
        """What each operand is read at, to make the result at ``access``."""
        if len(opened) != len(self.opened):
            raise ValueError(f"this {self.kind} opens {len(self.opened)} iterators")
        starts = self.result.starts(access)
        starts.update(zip(self.opened, opened, strict=True))
        values = solve(self.backward, starts)
        return tuple(port.access(values) for port in self.operands)

    def opened_extents(self, access: Access) -> tuple[Expr, ...]:
        """How far each opened iterator runs, to make the result at ``access``."""
        return tuple(self.opened.values())

    def pair(self, ours: Variable, theirs: Variable) -> None:
        """Declare a variable of the result equal to one of an operand."""
        self.backward.append(eq.identity(ours, theirs))
        self.forward.append(eq.identity(theirs, ours))


def _begin(kind: str, shape: Extents, *operands: Extents) -> Operation:
    """An operation whose operands are read wherever its result is made."""
    ports = [Port(f"{kind} operand {k}", each) for k, each in enumerate(operands)]
    operation = Operation(kind, Port(f"{kind} result", shape), tuple(ports))
    for port in ports:
        operation.pair(operation.result.guards, port.guards)
    return operation


def _differ(left: ExprLike, right: ExprLike) -> bool:
    return compare(left, right) is Comparison.DIFFERENT


def elementwise(shape: Extents, *operands: Extents) -> Operation:
    """Operands broadcast to ``shape`` by NumPy's rule."""
    operation = _begin("elementwise", shape, *operands)
    result = operation.result
    for port in operation.operands:
        added = len(shape) - len(port.shape)
        if added < 0:
            raise ValueError(f"cannot broadcast {port.shape} to {result.shape}")
        for axis, extent in enumerate(port.shape):
            ours, theirs = result.iterators[added + axis], port.iterators[axis]
            wide = result.shape[added + axis]
            if extent == wide:
                operation.pair(ours, theirs)
                continue
            if _differ(extent, 1) and _differ(extent, wide):
                raise ValueError(f"cannot broadcast {port.shape} to {result.shape}")
            operation.backward.append(eq.broadcast(ours, theirs, extent, wide))
        if _without_leading_ones(port.shape) != _without_leading_ones(result.shape):
            operation.uneven.add(port)
    return operation


def _without_leading_ones(shape: Sequence[Expr]) -> list[Expr]:
    return list(dropwhile(lambda extent: extent == 1, shape))


def window(
    operand: Extents,
    shape: Extents,
    starts: Extents,
    moves: Sequence[Sequence[tuple[int, ExprLike]]],
) -> Operation:
    """A strided view. Each of its axes ``moves`` some operand axes, each by a step."""
    operation = _begin("window", shape, operand)
    result, (port,) = operation.result, operation.operands
    moved = {axis for move in moves for axis, _ in move}
    if len(starts) != len(operand) or not moved <= set(range(len(operand))):
        raise ValueError(f"the starts and moves do not suit the shape {port.shape}")
    inverses = []
    for axis, theirs in enumerate(port.iterators):
        start, extent = as_expr(starts[axis]), port.shape[axis]
        movers = [
            (k, as_expr(step))
            for k, move in enumerate(moves)
            for along, step in move
            if along == axis
        ]
        terms = [(result.iterators[k], step) for k, step in movers]
        if not terms:
            operation.backward.append(eq.constant(result.guards, theirs, start))
            if extent != 1:
                operation.uneven.add(port)
            continue
        operation.backward.append(eq.affine(terms, start, theirs))
        (k, step), *others = movers
        whole = (start, step) in ((ZERO, ONE), (extent - 1, -ONE))
        if whole and not others and len(moves[k]) == 1 and result.shape[k] == extent:
            # An axis kept whole, or reversed, is its own inverse.
            inverses.append(eq.affine([(theirs, step)], start, result.iterators[k]))
        else:
            operation.uneven.add(port)
    for ours, extent, move in zip(result.iterators, result.shape, moves, strict=True):
        if extent == 1 and not move:
            inverses.append(eq.constant(port.guards, ours, ZERO))
        elif not move:
            operation.uneven.add(port)
    if not operation.uneven:
        operation.forward += inverses
    return operation


def transpose(operand: Extents, axes: Sequence[int]) -> Operation:
    if sorted(axes) != list(range(len(operand))):
        raise ValueError(f"{tuple(axes)} is no permutation of {len(operand)} axes")
    shape = [operand[axis] for axis in axes]
    return window(operand, shape, [0] * len(axes), [[(axis, 1)] for axis in axes])


def strided_slice(operand: Extents, *slices: slice) -> Operation:
    """``x[slices]``, with NumPy's clamping. Bounds and steps are ints or None."""
    if len(slices) > len(operand):
        raise ValueError(f"{len(slices)} slices are too many for {tuple(operand)}")
    whole = [slice(None)] * (len(operand) - len(slices))
    shape, starts, moves = [], [], []
    for axis, (n, part) in enumerate(zip(operand, [*slices, *whole], strict=True)):
        step = 1 if part.step is None else operator.index(part.step)
        if step == 0:
            raise ValueError("slice step cannot be zero")
        start, count = _clamp(as_expr(n), part.start, part.stop, step)
        shape.append(count)
        starts.append(start)
        moves.append([(axis, step)])
    return window(operand, shape, starts, moves)


def _clamp(
    extent: Expr, start: int | None, stop: int | None, step: int
) -> tuple[Expr, Expr]:
    """A slice's first position and its length."""
    low, high = (ZERO, extent) if step > 0 else (-ONE, extent - 1)

    def position(bound: int | None, default: Expr) -> Expr:
        if bound is None:
            return default
        return minimum(bound, high) if bound >= 0 else maximum(extent + bound, low)

    first, last = (low, high) if step > 0 else (high, low)
    first, last = position(start, first), position(stop, last)
    span = last - first if step > 0 else first - last
    return first, (maximum(span, 0) + abs(step) - 1) // abs(step)


def diagonal(operand: Extents, offset: int = 0) -> Operation:
    """``x[i, i + offset]`` of a matrix."""
    rows, columns = map(as_expr, operand)
    offset = operator.index(offset)
    starts = (max(-offset, 0), max(offset, 0))
    length = maximum(minimum(rows - starts[0], columns - starts[1]), 0)
    return window(operand, [length], starts, [[(0, 1), (1, 1)]])


def reshape(operand: Extents, shape: Extents) -> Operation:
    if _differ(product(operand), product(shape)):
        raise ValueError(f"cannot reshape {tuple(operand)} to {tuple(shape)}")
    operation = _begin("reshape", shape, operand)
    result, (port,) = operation.result, operation.operands
    operation.pair(result.index, port.index)
    operation.backward += [result.ravel(), port.unravel()]
    return operation


def contract(
    operands: Sequence[Extents],
    labels: Sequence[Sequence[Hashable]],
    result_labels: Sequence[Hashable],
) -> Operation:
    """An einsum: labels that the result lacks are opened, in order of appearance."""
    extents: dict[Hashable, ExprLike] = {}
    for shape, names in zip(operands, labels, strict=True):
        for label, extent in zip(names, shape, strict=True):
            if _differ(extents.setdefault(label, extent), extent):
                raise ValueError(f"{label} has extents {extents[label]} and {extent}")
    if len(extents.keys() & set(result_labels)) < len(result_labels):
        raise ValueError(f"{result_labels} are not distinct labels of the operands")
    operation = _begin("contract", [extents[x] for x in result_labels], *operands)
    iterators = dict(zip(result_labels, operation.result.iterators, strict=True))
    for port, names in zip(operation.operands, labels, strict=True):
        for label, theirs in zip(names, port.iterators, strict=True):
            if label not in iterators:
                iterators[label] = Variable(f"contracted axis {label}")
                operation.opened[iterators[label]] = as_expr(extents[label])
            operation.pair(iterators[label], theirs)
        if not len(set(names)) == len(names) == len(extents):
            operation.uneven.add(port)
    return operation


def reduce(operand: Extents, axes: Sequence[int], keepdims: bool = False) -> Operation:
    """Only the kept axes are paired, so the result never determines the operand."""
    if not set(axes) <= set(range(len(operand))):
        raise ValueError(f"{tuple(axes)} are not axes of {tuple(operand)}")
    places = [axis for axis in range(len(operand)) if keepdims or axis not in axes]
    shape = [1 if axis in axes else operand[axis] for axis in places]
    operation = _begin("reduce", shape, operand)
    (port,) = operation.operands
    for ours, axis in zip(operation.result.iterators, places, strict=True):
        if axis in axes:
            operation.forward.append(eq.constant(port.guards, ours, ZERO))
        else:
            operation.pair(ours, port.iterators[axis])
    operation.opened = {port.iterators[k]: port.shape[k] for k in sorted(axes)}
    return operation


@dataclass(eq=False)
class _ChunkedReduce(Operation):
    remaining: Expr = ZERO

    def opened_extents(self, access: Access) -> tuple[Expr, ...]:
        chunk, *others = self.opened.values()
        left = self.remaining - access.coordinates[0] * chunk
        return (minimum(chunk, left), *others)


def chunked_reduce(
    operand: Extents, axes: Sequence[int], chunks: Expr, length: Expr
) -> Operation:
    """``reduce`` with its first axis cut into ``chunks``, a new leading axis.

    Chunks of this ``length`` must cover the axis. The last ones may be short, or have
    a negative extent and so be empty.
    """
    whole = reduce(operand, axes)
    (cut, extent), *others = whole.opened.items()
    result, within = Port("chunks", [chunks, *whole.result.shape]), Variable("in chunk")
    ours = (result.guards, *result.iterators[1:])
    theirs = (whole.result.guards, *whole.result.iterators)
    backward = [
        *whole.backward,
        *map(eq.identity, ours, theirs),
        eq.affine([(result.iterators[0], length), (within, ONE)], ZERO, cut),
    ]
    opened = {within: length, **dict(others)}
    return _ChunkedReduce(
        "reduce", result, whole.operands, opened, backward, remaining=extent
    )


def _embed(
    kind: str, shape: Extents, pieces: Sequence[tuple[Extents, Extents]]
) -> Operation:
    """A result with each ``(operand, corner)`` somewhere inside it."""
    result, ports, backward = Port(f"{kind} result", shape), [], []
    for number, (operand, corner) in enumerate(pieces):
        port, bounded = Port(f"{kind} operand {number}", operand), []
        for axis, theirs in enumerate(port.iterators):
            terms = [(result.iterators[axis], ONE)]
            backward.append(eq.affine(terms, -as_expr(corner[axis]), theirs))
            if corner[axis] != 0 or port.shape[axis] != result.shape[axis]:
                bounded.append((theirs, port.shape[axis]))
        backward.append(eq.guard(result.guards, bounded, port.guards))
        ports.append(port)
    return Operation(kind, result, tuple(ports), backward=backward)


def concatenate(operands: Sequence[Extents], axis: int) -> Operation:
    """Each operand is read under the guard that the coordinate falls in it."""
    pieces, end = [], ZERO
    for shape in operands:
        pairs = enumerate(zip(shape, operands[0], strict=False))
        clash = any(_differ(ours, theirs) for k, (ours, theirs) in pairs if k != axis)
        if clash or len(shape) != len(operands[0]) or axis not in range(len(shape)):
            raise ValueError(f"cannot join {tuple(operands)} along axis {axis}")
        pieces.append((shape, [end if k == axis else 0 for k in range(len(shape))]))
        end += shape[axis]
    shape = [end if k == axis else extent for k, extent in enumerate(operands[0])]
    return _embed("concatenate", shape, pieces)


def pad(operand: Extents, widths: Sequence[tuple[ExprLike, ExprLike]]) -> Operation:
    """The operand is read only under the guard that the coordinates fall in it."""
    if any(is_nonnegative(-1 - as_expr(width)) for pair in widths for width in pair):
        raise ValueError(f"cannot pad by {tuple(widths)}")
    shape = [as_expr(n) + a + b for n, (a, b) in zip(operand, widths, strict=True)]
    return _embed("pad", shape, [(operand, [before for before, _ in widths])])


def gather(
    operand: Extents,
    shape: Extents,
    coordinates: Sequence[int | str],
    repeats: Collection[tuple[str, int]] = (),
) -> Operation:
    """Each operand axis follows a result axis, or is looked up in a named tensor.

    Those tensors have the result's shape, and are the operands after the first.
    ``repeats`` pairs a name with an axis along which that tensor does not change,
    so that a row which is looked up is still seen to be contiguous.
    """
    axes = {source for source in coordinates if not isinstance(source, str)}
    if not axes <= set(range(len(shape))):
        raise ValueError(f"{tuple(coordinates)} are not axes of {tuple(shape)}")
    names = [source for source in coordinates if isinstance(source, str)]
    operation = _begin("gather", shape, operand, *[shape] * len(names))
    result, (port, *tables) = operation.result, operation.operands
    operation.uneven.add(port)
    for name, table in zip(names, tables, strict=True):
        for axis, theirs in enumerate(table.iterators):
            if (name, axis) in repeats:
                operation.backward.append(eq.constant(result.guards, theirs, ZERO))
                operation.uneven.add(table)
            else:
                operation.pair(result.iterators[axis], theirs)
    places = {x: table.iterators for x, table in zip(names, tables, strict=True)}
    for source, theirs, n in zip(coordinates, port.iterators, port.shape, strict=True):
        operation.backward.append(
            eq.lookup(source, result.guards, places[source], n, theirs)
            if isinstance(source, str)
            else eq.identity(result.iterators[source], theirs)
        )
    return operation
