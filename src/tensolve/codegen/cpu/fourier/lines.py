"""Lines on their way to the passes and back, as complex points or as pairs of reals."""

from collections.abc import Callable

import numpy as np

from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.fourier.stockham import Point, passes
from tensolve.codegen.cpu.routine import Context, RoutineBuilder
from tensolve.codegen.cpu.selection.rows import Axis, each_unit, unit_count, window_of
from tensolve.codegen.cpu.transposing import transposed
from tensolve.codegen.elementwise import part_count
from tensolve.codegen.frame import advance
from tensolve.codegen.ir import PTR, Type, Value, Variable
from tensolve.graph.nodes import Call, Node
from tensolve.graph.transforms import HEADROOM
from tensolve.index import typical
from tensolve.program.steps import Launch, Window
from tensolve.symbolic import Expr

_CYCLES_PER_POINT = 30


def transform_launch(call: Call, result: Node, context: Context) -> Launch:
    x, roots, axis, name, scaling, radices = call.arguments
    source, target, table = (window_of(node, context) for node in (x, result, roots))
    real, (n,) = np.finfo(roots.dtype).dtype, roots.shape
    kind = Type.of(real, context.target.vector_bytes // real.itemsize)
    every = map(Axis, source.shape, source.strides, target.strides)
    others = [each for at, each in enumerate(every) if at != axis and each.extent != 1]
    others.sort(key=lambda each: -min(abs(typical(step)) for step in each[1:]))
    routine = RoutineBuilder(context)
    function, size = routine.function, routine.frame.parameter
    is_real, is_inverse = "r" in name, name.startswith("i")
    # A real transform takes its numbers in pairs, as points of half as long a one.
    count = n // 2 if is_real else n
    first, second = (
        routine.reserve((count + 1) * (kind.bits // 4 * kind.lanes)) for _ in "ab"
    )
    root = size(n).convert("sitofp", kind.times(1))
    factor = 1 / (root.intrinsic("sqrt") if scaling == 1 else root) if scaling else None
    core = size(context.code(passes(kind, context.target.fma, radices)))
    with each_unit(routine, others, kind.lanes) as (offset, result_offset, left):
        _Lines(routine, source, axis, offset, others[-1].step, left, kind).load(
            first, is_inverse and not is_real
        )
        if name == "irfft":
            _mix(first, size(table.start), size(count), kind, True)
        steps = function.index(1 + is_real), size(count)
        points = function.call(core, PTR, first, second, size(table.start), *steps)
        if name == "rfft":
            _mix(points, size(table.start), size(count), kind, False)
        _finish(points, size(count + int(name == "rfft")), kind, factor, is_inverse)
        step = others[-1].result_step
        _Lines(routine, target, axis, result_offset, step, left, kind).store(points)
    units = unit_count(others, kind.lanes)
    return routine.launch(units, units * count * _CYCLES_PER_POINT)


def _mix(
    points: Value, roots: Value, half: Value, kind: Type, is_inverse: bool
) -> None:
    """Between the transform of the pairs and that of the real numbers.

    An inverse is a forward transform with the two parts of each point exchanged.
    """
    first = Point.load(points, 0, kind)
    last = Point.load(points, half, kind) if is_inverse else None
    with points.function.loop(1, (half >> 1) + 1) as k:
        ours, theirs = (Point.load(points, at, kind) for at in (k, half - k))
        theirs, root = (
            theirs._replace(im=-theirs.im),
            Point.load(roots, k, kind.times(1)),
        )
        turn = root._replace(im=-root.im) if is_inverse else root
        pair = ours.plus(theirs).around(ours.minus(theirs).times(turn))
        if is_inverse:
            Point(pair[1].im, pair[1].re).store(points, k)
            Point(-pair[0].im, pair[0].re).store(points, half - k)
        else:
            pair[0].scaled(0.5).store(points, k)
            Point(pair[1].re * 0.5, pair[1].im * -0.5).store(points, half - k)
    if last is not None:
        Point(first.re - last.re, first.re + last.re).store(points, 0)
    else:
        Point(first.re + first.im, first.re.like(0)).store(points, 0)
        Point(first.re - first.im, first.re.like(0)).store(points, half)


def _finish(
    points: Value, count: Value, kind: Type, factor: Value | None, swaps: bool
) -> None:
    """Scale the points, and put a NaN first in any line that comes near to overflow."""
    function = points.function
    marks = Variable(function.constant(kind.as_kind("int"), 0))
    with function.loop(0, count) as k:
        point = Point.load(points, k, kind)
        re, im = point.scaled(HEADROOM)
        zeros = (re - re) + (im - im)
        marks.set(marks.get() | zeros.bitcast(marks.type))
        point = Point(point.im, point.re) if swaps else point
        if factor is not None or swaps:
            (point if factor is None else point.scaled(factor)).store(points, k)
    points.store(marks.get().eq(0).select(points.load(kind), np.nan))


class _Lines:
    """Up to a vector's lanes of them, ``step`` apart. Each is a run of real numbers."""

    def __init__(
        self,
        routine: RoutineBuilder,
        array: Window,
        axis: int,
        offset: Value,
        step: Expr,
        left: Value,
        kind: Type,
    ) -> None:
        size, self._dtype = routine.frame.parameter, array.start.buffer.dtype
        self._function, self._target, self._kind = (
            routine.function,
            routine.target,
            kind,
        )
        self._first = advance(size(array.start), offset, self._dtype)
        self._step, self._left = step.constant or size(step), left
        self._is_dense, self._along = (
            array.strides[axis] == 1,
            size(array.strides[axis]),
        )
        self._length, self._parts = size(array.shape[axis]), part_count(self._dtype)

    def load(self, points: Value, swaps: bool) -> None:
        def keep(first: Value, vectors: list[Value]) -> None:
            for k, vector in enumerate(vectors):
                self._at(points, first + (k ^ swaps)).store(vector)

        def tile(first: Value, rows: list[Value]) -> None:
            keep(first, transposed([row.load(self._kind) for row in rows]))

        def element(first: Value, elements: transfer.Elements) -> None:
            keep(first, list(transfer.load(elements, self._target)))

        self._walk(tile, element)

    def store(self, points: Value) -> None:
        def kept(first: Value, count: int) -> list[Value]:
            return [self._at(points, first + k).load(self._kind) for k in range(count)]

        def tile(first: Value, rows: list[Value]) -> None:
            pairs = zip(rows, transposed(kept(first, len(rows))), strict=True)
            for row, vector in reversed(list(pairs)):
                row.store(vector)

        def element(first: Value, elements: transfer.Elements) -> None:
            transfer.store(elements, tuple(kept(first, self._parts)), self._target)

        self._walk(tile, element)

    def _at(self, points: Value, number: Value) -> Value:
        return points.at(number * self._kind.lanes, self._kind)

    def _walk(
        self,
        tile: Callable[[Value, list[Value]], None],
        element: Callable[[Value, transfer.Elements], None],
    ) -> None:
        """By squares if the lines lie along memory. Idle lanes repeat the last line."""
        function, lanes, left = self._function, self._kind.lanes, self._left
        if self._is_dense:
            lines = ((left - 1).intrinsic("smin", k) for k in range(lanes))
            rows = [advance(self._first, k * self._step, self._dtype) for k in lines]
            count = self._length * self._parts
            with function.loop(0, count, lanes) as start:
                first = start.intrinsic("smin", count - lanes)
                tile(first, [row.at(first, self._kind) for row in rows])
            return
        narrow = self._kind.times(1).as_kind("int")
        some = function.vector(narrow, range(lanes)) < left.intrinsic(
            "smin", lanes
        ).resize(narrow)
        for flag, mask in (left >= lanes, None), (left < lanes, some):
            with function.when(flag), function.loop(0, self._length) as k:
                start = advance(self._first, k * self._along, self._dtype)
                form = self._dtype, lanes, start, self._step, mask
                element(k * self._parts, transfer.Elements(*form))
