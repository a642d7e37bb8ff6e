"""Keeps the steps of a view few, however many reshapes it has been through.

A reshape that copies nothing is only another window on the same memory.
"""

from tensolve.graph.nodes import Moves, Shape
from tensolve.symbolic import ONE, ZERO, Expr
from tensolve.trace.sizes import Sizes
from tensolve.trace.strides import Strides, reshaped
from tensolve.trace.windows import Reshaped, Step, Window, compose, whole

_FEW = 4
"""Merging asks questions about sizes, which so few steps are not worth."""

_MOST_TERMS = 8
"""Each step may add to an offset, so a longer one gets a symbol of its own."""


def with_reshape(
    sizes: Sizes, steps: tuple[Step, ...], step: Reshaped
) -> tuple[Step, ...]:
    """The steps and one more, merged into an earlier reshape where that is possible."""
    if len(steps) > _FEW:
        match steps[-2:]:
            case Reshaped() as earlier, Window() as window:
                kept = steps[:-2]
            case _, Reshaped() as earlier:
                kept, window = steps[:-1], whole(earlier.shape)
            case _:
                return (*steps, step)
        if merged := _merged(sizes, earlier, window, step.shape):
            return (*kept, *merged)
    return (*steps, step)


def _merged(
    sizes: Sizes, earlier: Reshaped, window: Window, shape: Shape
) -> tuple[Reshaped, Window] | None:
    resolve = sizes.resolve_all
    extents = resolve((*earlier.shape, *window.shape, *shape))
    if 0 in extents or any(map(sizes.depends_on_data, extents)):
        return None
    runs, split = _runs(sizes, resolve(earlier.shape), resolve(earlier.strides))
    window = compose(split, window)
    moves: list[Moves] = [()] * len(shape)
    for run in range(len(runs.shape)):
        old = tuple(dict(each).get(run, ZERO) for each in window.moves)
        new = reshaped(sizes, resolve(window.shape), resolve(old), shape)
        if new is None:
            return None
        for axis, stride in enumerate(new):
            if stride != 0:
                moves[axis] += ((run, stride),)
    starts = [_shortened(sizes, start) for start in resolve(window.starts)]
    return runs, Window.of(shape, starts, moves)


def _shortened(sizes: Sizes, start: Expr) -> Expr:
    if len(start.terms) <= _MOST_TERMS or sizes.depends_on_data(start):
        return start
    return sizes.define(start, sizes.value(start), 0)


def _runs(sizes: Sizes, shape: Shape, strides: Strides) -> tuple[Reshaped, Window]:
    """One axis for each run of axes that continue in memory, and the way back."""
    extents: list[Expr] = []
    steps: list[Expr] = []
    places: list[tuple[int, Expr] | None] = []
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent == 1:
            places.append(None)
            continue
        if not extents or not sizes.equal(stride, steps[0] * extents[0]):
            extents, steps = [ONE, *extents], [stride, *steps]
        places.append((len(extents), extents[0]))
        extents[0] *= extent
    rank = len(extents)
    moves = [() if x is None else ((rank - x[0], x[1]),) for x in reversed(places)]
    runs = Reshaped(tuple(extents), tuple(steps))
    return runs, Window.of(shape, [ZERO] * rank, moves)
