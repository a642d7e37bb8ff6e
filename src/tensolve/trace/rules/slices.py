"""What a slice takes of an axis.

Its bounds are clamped by guards where those can tell, which leaves the length a
polynomial. Otherwise each becomes a symbol that is bound at run time.
"""

from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.nodes import Constant, Map, Node
from tensolve.symbolic import (
    ONE,
    ZERO,
    Condition,
    Expr,
    as_expr,
    is_nonnegative,
    minimum,
)
from tensolve.trace.arithmetic import as_integer
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import (
    bind_integer,
    data_integer,
    dynamic_size,
    require,
)
from tensolve.trace.recorder import INT64, Recorder
from tensolve.trace.rules.bounds import wrapped
from tensolve.trace.sizes import MAX_INTEGER

_MAX_REACH = 2**20
"""A dynamic slice may start or step past the end, so far that no offset overflows."""

_Bound = Node | Expr | None


class Slice(NamedTuple):
    start: _Bound
    stop: _Bound
    step: _Bound


class Span(NamedTuple):
    first: Expr
    step: Expr
    length: Expr


def as_slice(t: Recorder, given: slice) -> Slice:
    return Slice(_bound(t, given.start), _bound(t, given.stop), _bound(t, given.step))


def _bound(t: Recorder, bound: Any) -> _Bound:
    """Bounds that are far out act alike, and leave room for the arithmetic."""
    if isinstance(bound, int):
        return as_expr(max(-MAX_INTEGER // 2, min(bound, MAX_INTEGER // 2)))
    is_scalar = isinstance(bound, Array) and bound.is_scalar and bound.eager is None
    if is_scalar and bound.dtype == np.uint64:
        most = t.constant(MAX_INTEGER, bound.dtype)
        return t.cast(t.map("minimum", bound.dtype, bound.node, most), INT64)
    return None if bound is None else data_integer(t, bound) or as_integer(t, bound)


def span_of(t: Recorder, given: Slice, extent: Expr) -> Span:
    if given == (None, None, None):
        return Span(ZERO, ONE, extent)
    sizes = t.sizes
    start, stop, step = (
        bind_integer(t, x, -MAX_INTEGER) if isinstance(x, Node) else x for x in given
    )
    if t.depth and start is not None and _keeps_one(t, given, start):
        require(t, Condition.at_least(start, 0))
        require(t, Condition.below(start, extent))
        return Span(start, ONE, ONE)
    forward, stride = (True, ONE) if step is None else _way_and_stride(t, step)
    if extent == 0:
        return Span(ZERO, ONE, ZERO)
    first, end = (ZERO, extent) if forward else (extent - 1, -ONE)
    # A trim that passes the other end leaves nothing, clamped or not. So however it is
    # split between the ends, what is left has one length.
    if start is not None:
        is_trim = forward and _is_near(t, start, extent, 1)
        first = start if is_trim else _clamped(t, start, extent, forward)
    if stop is not None:
        is_trim = forward and _is_near(t, stop, extent, -1)
        end = stop + extent if is_trim else _clamped(t, stop, extent, forward)
    width = end - first if forward else first - end
    if any(map(sizes.depends_on_data, (width, stride))):
        if not sizes.expect(Condition.at_least(_MAX_REACH, stride)):
            stride = bind_integer(t, minimum(stride, extent + 1), 1)
        length = dynamic_size(t, (width - 1) // stride + 1)
    elif sizes.at_least(width, stride + 1):
        length = sizes.extent(sizes.floor_divide(width + stride - 1, stride))
    else:
        return Span(first, ONE, ONE if sizes.at_least(width, 1) else ZERO)
    return Span(first, stride if forward else -stride, length)


def _keeps_one(t: Recorder, given: Slice, start: Expr) -> bool:
    """Whether it is ``k : k + 1``, which is to broadcast as only a literal 1 does."""
    if not t.sizes.depends_on_data(start) or t.sizes.proves(Condition.below(start, 0)):
        return False
    match given:
        case Expr(), Expr() as stop, None:
            return stop - start == 1
        case node, Map(op="add", operands=(left, Constant() as right)), None:
            return left is node and bool(right.value == 1)
    return False


def _way_and_stride(t: Recorder, step: Expr) -> tuple[bool, Expr]:
    """Whether a step goes forward, and how far. One of unknown sign is taken to."""
    if t.sizes.decide(Condition.below(step, 0)):
        return False, -step
    if not t.sizes.expect(Condition.at_least(step, 1)):
        require(t, ~Condition.equal(step, 0), (reject_zero_step,))
        require(t, Condition.at_least(step, 1))
    return True, step


def reject_zero_step() -> None:
    np.empty(0)[::0]


def _is_near(t: Recorder, bound: Expr, extent: Expr, sign: int) -> bool:
    """Whether it is a small literal of this sign, on a dynamic axis."""
    is_small = bound.constant is not None and 0 < sign * bound.constant <= _MAX_REACH
    return is_small and t.sizes.depends_on_data(extent)


def _clamped(t: Recorder, bound: Expr, extent: Expr, forward: bool) -> Expr:
    """A bound counted from the start, and at most one step outside the axis."""
    sizes, low = t.sizes, 0 if forward else -1
    high = extent + low
    if sizes.decide(Condition.below(bound, 0)):
        position, limit = bound + extent, as_expr(low)
        inside = Condition.at_least(position, low)
    elif sizes.expect(Condition.at_least(bound, 0)):
        position, limit, inside = bound, high, Condition.at_least(high, bound)
    else:
        return _clamped_at_run_time(t, bound, None, extent, low)
    if sizes.expect(inside):
        return position
    if sizes.decide(~inside):
        return limit
    return _clamped_at_run_time(t, bound, position, extent, low)


def _clamped_at_run_time(
    t: Recorder, bound: Expr, position: Expr | None, extent: Expr, low: int
) -> Expr:
    """Equal bounds on equal axes share a symbol, so that the slices fit each other."""
    sizes, key = t.sizes, (_clamped_at_run_time, bound, low)
    earlier: dict[Expr, Expr] = t.memo.get(key, {})
    for other, found in earlier.items():
        is_comparable = not sizes.depends_on_data(extent - other)
        if is_comparable and sizes.equal(extent, other):
            return found
    is_opaque = position is None
    if position is None:
        if not is_nonnegative(bound + MAX_INTEGER):
            bound = bind_integer(t, bound, -MAX_INTEGER)
        position = wrapped(bound, extent)
    clamped = bind_integer(t, minimum(position, extent + low), low, is_opaque)
    sizes.assume(Condition.at_least(extent + low, clamped))
    t.memo[key] = earlier | {extent: clamped}
    return clamped
