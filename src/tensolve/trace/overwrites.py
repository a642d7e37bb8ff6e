"""Assignments in which NumPy reads elements that it has just overwritten.

It copies an overlapping source first, except between vectors that run the same way.
There it only picks a direction, which does not always serve if the strides differ. A
graph reads before it writes, so such a call runs plain.
"""

from functools import lru_cache

import numpy as np

from tensolve.graph.guards import Computed, Is
from tensolve.graph.nodes import Input, Node, Update
from tensolve.symbolic import ZERO, Expr, total
from tensolve.trace.arithmetic import integer_source
from tensolve.trace.arrays import Array
from tensolve.trace.endings import Unsupported
from tensolve.trace.measures import first_made
from tensolve.trace.recorder import Recorder
from tensolve.trace.strides import Strides, allocated, reshaped
from tensolve.trace.windows import Picked, Reshaped, Window, rearranged


def note_copy(t: Recorder, target: Array, source: Array) -> None:
    """The test has to wait until it is known where overlapping inputs begin."""
    if target.storage is not source.storage or target.ndim != 1 or not source.ndim:
        return
    (count,), is_alike = target.shape, target.dtype == source.dtype
    if count in (0, 1) or (is_alike and target.strides == source.strides):
        return
    walks = (*_walk(t, target), *_walk(t, source))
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
    if step == stride or not t.sizes.at_least(step * stride, 1):
        return False
    if any(map(t.sizes.depends_on_data, walks)):
        return not _only_cross(t, *walks)
    answer = overwrites(*map(t.sizes.value, walks))
    if any(part.constant is None for part in walks):
        sources = tuple(integer_source(t, part) for part in walks)
        t.guards.append(Is(Computed(overwrites, sources), answer))
    return answer


@lru_cache(1 << 12)
def overwrites(count: int, target: int, step: int, source: int, stride: int) -> bool:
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


def _only_cross(
    t: Recorder, count: Expr, target: Expr, step: Expr, source: Expr, stride: Expr
) -> bool:
    """Whether they are as a row and a column with one index, and meet at that."""
    gap = source - target
    if not any(gap == index.expr * (step - stride) for index in gap.atoms):
        return False
    at_least = t.sizes.at_least
    pairs = (step, stride), (stride, step)
    return any(at_least(near, 1) and at_least(far, count * near) for near, far in pairs)


def _walk(t: Recorder, x: Array) -> tuple[Expr, Expr]:
    """Where a vector begins in its storage, and its stride, both in whole elements."""
    node, order = x.storage.node, x.storage.order
    while isinstance(node, Update):
        node = node.base
    shape, start = t.shape(node), ZERO
    strides = node.strides if isinstance(node, Input) else allocated(shape, order)
    for step in x.steps:
        if isinstance(step, Window):
            start += total(i * s for i, s in zip(step.starts, strides, strict=True))
            strides = step.strides(strides)
        elif isinstance(step, Picked):
            offset, strides = _picked(t, step, strides)
            start += offset
        elif isinstance(step, Reshaped):
            new = t.sizes.resolve_all(step.shape)
            strides = reshaped(t.sizes, shape, t.sizes.resolve_all(strides), new) or ()
        shape = t.sizes.resolve_all(step.shape)
    return start, ZERO if shape[-1] == 1 else strides[-1]


def _picked(t: Recorder, step: Picked, strides: Strides) -> tuple[Expr, Strides]:
    """The offset and strides of a view at integers from the data."""
    pairs = list(zip(step.coordinates, strides, strict=True))
    offset = total(_index(t, at) * s for at, s in pairs if not isinstance(at, int))
    return offset, tuple(s for at, s in pairs if isinstance(at, int))


def _index(t: Recorder, node: Node) -> Expr:
    scalar = t.select(node, rearranged(len(node.shape), (), ()))
    key = _index, first_made(t, scalar)
    if key not in t.memo:
        t.memo[key] = t.sizes.symbol(None, 0).expr
    index: Expr = t.memo[key]
    return index
