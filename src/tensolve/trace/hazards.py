"""Writes during which NumPy reads elements that it has just overwritten.

It copies an overlapping source first, except between vectors that run the same way.
There it only picks a direction, which does not always serve if the strides differ.
Nor does it copy a mask, and some of its functions copy nothing. A graph reads before
it writes, so such a call runs plain.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from tensolve.graph.guards import Computed, Is
from tensolve.graph.nodes import Node, Shape
from tensolve.symbolic import ONE, ZERO, Condition, Expr, is_nonnegative, total
from tensolve.trace.aborts import UnknownSize, Unsupported
from tensolve.trace.arithmetic import integer_source
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import first_made
from tensolve.trace.orders import require_known_order
from tensolve.trace.recorder import Recorder
from tensolve.trace.strides import reshaped
from tensolve.trace.windows import (
    Part,
    Picked,
    Reshaped,
    Step,
    Window,
    compose,
    rearranged,
    whole,
)

_Affine = tuple[Expr, Expr]
"""A vector's first coordinate along some axis, and its step there."""


def require_apart(t: Recorder, target: Array, source: Array, role: str) -> None:
    """Refuse an operand that NumPy reads while it writes, if the two may overlap."""
    if target.storage is source.storage and not _are_apart(t, target, source):
        raise Unsupported(
            f"{role} may overlap the array that is written, "
            "and NumPy may read elements that it has just written",
            f"pass a copy of {role}",
        )


def require_mask_apart(t: Recorder, target: Array, mask: Array) -> None:
    """A flag may lie in the very element that it selects."""
    if target.steps != mask.steps:
        require_apart(t, target, mask, "the mask")


def _are_apart(t: Recorder, *arrays: Array) -> bool:
    """Whether, along some axis of their storage, one ends before the other begins."""
    if any(0 in x.shape for x in arrays):
        return True
    if not all(isinstance(step, Window) for x in arrays for step in x.steps):
        return False
    try:
        return any(
            t.sizes.at_least(first, last + 1)
            for ours, theirs in zip(*(_reaches(t, x) for x in arrays), strict=True)
            for first, last in ((ours[0], theirs[1]), (theirs[0], ours[1]))
        )
    except UnknownSize:
        return False


def _reaches(t: Recorder, x: Array) -> list[list[Expr]]:
    """A window's least and greatest coordinate, along each axis of its storage."""
    window = x.steps[0] if x.steps else whole(x.shape)
    assert isinstance(window, Window)
    reaches = [[start, start] for start in window.starts]
    for extent, moves in zip(window.shape, window.moves, strict=True):
        for axis, step in moves:
            reaches[axis][t.sizes.at_least(step, 0)] += step * (extent - 1)
    return reaches


def note_copy(t: Recorder, target: Array, source: Array) -> None:
    """The test has to wait until it is known where overlapping inputs begin."""
    if target.storage is not source.storage or target.ndim != 1 or not source.ndim:
        return
    (count,), is_alike = target.shape, target.dtype == source.dtype
    if count in (0, 1) or (is_alike and target.strides == source.strides):
        return
    if _is_harmless(t, target, source):
        return
    require_known_order(target, "an assignment between overlapping vectors")
    walks = (*_start_and_stride(t, target), *_start_and_stride(t, source))
    if any(map(t.sizes.depends_on_data, (count, *walks))):
        # The facts that could tell end with the scope.
        start, step, first, stride = walks
        if t.sizes.decide(Condition.below(step * stride, 1)):
            return
        if _keeps_ahead(t, (start, step), (first, stride)):
            return
    t.copies.setdefault((count, *walks), t.location)


def guard_copies(t: Recorder) -> None:
    for walks, location in t.copies.items():
        if _may_overwrite(t, t.sizes.resolve_all(walks)):
            raise Unsupported(
                "it assigns to a vector from an overlapping one with another stride, "
                "and NumPy may read elements that it has just written",
                "assign a copy of the source",
                location,
            )


def _may_overwrite(t: Recorder, walks: tuple[Expr, ...]) -> bool:
    _, _, step, _, stride = walks
    if step == stride or t.sizes.decide(Condition.below(step * stride, 1)):
        return False
    if any(map(t.sizes.depends_on_data, walks)):
        return True
    answer = has_hazard(*map(t.sizes.value, walks))
    if any(part.constant is None for part in walks):
        sources = tuple(integer_source(t, part) for part in walks)
        t.guards.append(Is(Computed(has_hazard, sources), answer))
    return answer


@lru_cache(1 << 12)
def has_hazard(count: int, target: int, step: int, source: int, stride: int) -> bool:
    """Whether NumPy's loop writes an element before it reads it; both go one way."""
    if step < 0:
        target, source = target + (count - 1) * step, source + (count - 1) * stride
        step, stride = -step, -stride
    read_at = np.arange(count)
    written_at, miss = np.divmod(source - target + read_at * stride, step)
    is_written = (miss == 0) & (written_at >= 0) & (written_at < count)
    is_backward = source < target < source + count * stride
    is_earlier = written_at > read_at if is_backward else written_at < read_at
    return bool(np.any(is_written & is_earlier))


def _is_harmless(t: Recorder, target: Array, source: Array) -> bool:
    """Whether at all sizes they share no element, or one that has the same index."""
    ours, theirs = (
        [step for step in x.steps if not isinstance(step, Part)]
        for x in (target, source)
    )
    shape = t.shape(target.storage.node)
    while ours and ours[:1] == theirs[:1]:
        shape, ours, theirs = ours[0].shape, ours[1:], theirs[1:]
    if any(isinstance(step, Reshaped) for step in (*ours, *theirs)):
        return False
    axes = list(
        zip(_coordinates(t, shape, ours), _coordinates(t, shape, theirs), strict=True)
    )
    (count,) = target.shape
    return any(
        _stays_below(t, count, x, y) or _stays_below(t, count, y, x) for x, y in axes
    ) or any(_meet_in_step(*one, *other) for one, other in combinations(axes, 2))


def _coordinates(t: Recorder, shape: Shape, steps: Sequence[Step]) -> list[_Affine]:
    """How the vector that these steps make of an array runs along each of its axes."""
    window = whole(shape)
    for step in steps:
        assert isinstance(step, Window | Picked)
        window = compose(window, _as_window(t, step))
    moves, resolve = dict(window.moves[-1]), t.sizes.resolve
    return [
        (resolve(start), resolve(moves.get(axis, ZERO)))
        for axis, start in enumerate(window.starts)
    ]


def _stays_below(t: Recorder, count: Expr, low: _Affine, high: _Affine) -> bool:
    rise, fall = low[1].constant, high[1].constant
    if rise is None or fall is None:
        return False
    approach = (count - 1) * (max(rise, 0) - min(fall, 0))
    return _is_sure(t, high[0] - low[0] - approach - 1)


def _keeps_ahead(t: Recorder, written: _Affine, read: _Affine) -> bool:
    """Whether reads are never behind writes, as in ``x[:h] = x[::2]``."""
    gaps = written[1] - 1, read[0] - written[0], read[1] - written[1]
    return all(_is_sure(t, gap) for gap in gaps)


def _is_sure(t: Recorder, gap: Expr) -> bool:
    """Whether it is at least 0. Static sizes get an exact judgement later."""
    if t.sizes.depends_on_data(gap):
        return t.sizes.expect(Condition.at_least(gap, 0))
    return is_nonnegative(gap)


def _meet_in_step(x: _Affine, y: _Affine, u: _Affine, v: _Affine) -> bool:
    """Whether ``x`` and ``u`` equal ``y`` and ``v`` only at one index in both."""
    crosses = bool((x[1] * v[1] - y[1] * u[1]).constant)
    return crosses and (y[0] - x[0]) * (u[1] - v[1]) == (v[0] - u[0]) * (x[1] - y[1])


def _start_and_stride(t: Recorder, x: Array) -> tuple[Expr, Expr]:
    """Where a vector begins in its storage, and its stride, both in whole elements."""
    shape, start = t.shape(x.storage.node), ZERO
    strides = t.sizes.resolve_all(x.storage.strides)
    for step in x.steps:
        if isinstance(step, Window | Picked):
            window = _as_window(t, step)
            start += total(i * s for i, s in zip(window.starts, strides, strict=True))
            strides = window.strides(strides)
        elif isinstance(step, Reshaped):
            new = t.sizes.resolve_all(step.shape)
            strides = reshaped(t.sizes, shape, t.sizes.resolve_all(strides), new) or ()
        shape = t.sizes.resolve_all(step.shape)
    return start, ZERO if shape[-1] == 1 else strides[-1]


def _as_window(t: Recorder, step: Window | Picked) -> Window:
    """Integers from the data become symbols."""
    if isinstance(step, Window):
        return step
    places = step.coordinates
    starts = [ZERO if isinstance(at, int) else _index(t, at) for at in places]
    moves = [((axis, ONE),) for axis, at in enumerate(places) if isinstance(at, int)]
    return Window.of(step.shape, starts, moves)


def _index(t: Recorder, node: Node) -> Expr:
    scalar = t.select(node, rearranged(len(node.shape), (), ()))
    key = _index, first_made(t, scalar)
    if key not in t.memo:
        t.memo[key] = t.sizes.symbol(None, 0).expr
    index: Expr = t.memo[key]
    return index
