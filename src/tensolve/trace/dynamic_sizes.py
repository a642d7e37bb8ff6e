"""Sizes that only the data decide.

Each is a symbol that a ``BindSize`` gives its value. Such a size may be 0 or 1, so
nothing can be broadcast against it until a check has passed.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensolve.graph.effects import is_pure
from tensolve.graph.nodes import BindSize, Node, Shape, Size
from tensolve.graph.traverse import fields, operands, transform
from tensolve.symbolic import (
    ONE,
    ZERO,
    Condition,
    Expr,
    as_expr,
    is_nonnegative,
    maximum,
    minimum,
    product,
)
from tensolve.trace.aborts import UnknownSize
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.sizes import MAX_INTEGER
from tensolve.trace.windows import whole

Bound = Node | Expr | int | None

_RECENT, _DEPTH = 8, 8


def first_made(t: Recorder, node: Node) -> Node:
    """A recent node of the same value, or this one, to key a size by.

    ``x > 0`` is two nodes if the trace learnt about its shape in between.
    """
    recent: tuple[Node, ...] = t.memo.get(first_made, ())
    for other in recent:
        if _is_same(t, node, other, _DEPTH):
            return other
    t.memo[first_made] = (*recent, node)[-_RECENT:]
    return node


def _is_same(t: Recorder, left: Node, right: Node, depth: int) -> bool:
    if left is right:
        return True
    if not is_pure(left) or type(left) is not type(right) or not depth:
        return False
    pairs = dict(zip(operands(left), operands(right), strict=False))
    if not all(_is_same(t, a, b, depth - 1) for a, b in pairs.items()):
        return False
    learnt = t.sizes.substitution
    return fields(transform(left, pairs, learnt)) == fields(
        transform(right, {}, learnt)
    )


def data_integer(t: Recorder, value: Any) -> Node | None:
    """The node of an integer that came out of an array, if this is one."""
    is_scalar = isinstance(value, Array) and value.is_scalar and value.eager is None
    if is_scalar or isinstance(value, GraphNumber):
        node: Node = value.node
        if node.dtype != BOOL and np.can_cast(node.dtype, INT64):
            return first_made(t, t.cast(node, INT64))
    return None


def bind_integer(t: Recorder, value: Node | Expr, low: int | None = None) -> Expr:
    """A symbol for an int64 scalar or a size, raised to ``low``. Equals share one."""
    key = bind_integer, value, low
    if key not in t.memo:
        symbol = t.sizes.symbol(None, low)
        t.sizes.newly_bound([symbol.expr])
        t.append(BindSize, (), BOOL, symbol, value)
        t.memo[key] = symbol.expr
        known = value.value if isinstance(value, Size) else value
        if isinstance(known, Expr):
            raised = known if low is None else maximum(known, low)
            t.sizes.assume(Condition.equal(symbol.expr, raised))
    size: Expr = t.memo[key]
    return size


def dynamic_size(t: Recorder, value: Node | Expr) -> Expr:
    """The greater of a number and 0, as an extent."""
    if not isinstance(value, Expr):
        return bind_integer(t, value, 0)
    if is_nonnegative(value):
        return value
    # Cutting twice leaves what one longer cut does.
    if (uncut := t.memo.get((dynamic_size, value - value.constant_term))) is not None:
        return dynamic_size(t, uncut + value.constant_term)
    size = bind_integer(t, value, 0)
    t.memo[dynamic_size, size] = value
    return size


def new_extent(t: Recorder, value: Node | Expr) -> Expr:
    """As ``dynamic_size``, for a new array, where less than 0 is an error."""
    if isinstance(value, Expr) and is_nonnegative(value):
        return value
    node = t.size(value) if isinstance(value, Expr) else value
    t.check(t.map("less", BOOL, node, t.constant(0, INT64)), reject_negative_extent)
    return dynamic_size(t, value)


def reject_negative_extent() -> None:
    np.empty(-1)


def dynamic_slice(
    t: Recorder, extent: Expr, start: Bound, stop: Bound, step: Expr
) -> tuple[Expr, Expr]:
    """The first position and the length. Equal slices of equal axes share them."""
    key = dynamic_slice, start, stop, step
    earlier: dict[Expr, tuple[Expr, Expr]] = t.memo.get(key, {})
    for other, found in earlier.items():
        comparable = not t.sizes.depends_on_data(extent - other)
        if comparable and t.sizes.equal(extent, other):
            return found
    forward = t.sizes.at_least(step, 1)
    low, high = (ZERO, extent) if forward else (-ONE, extent - 1)

    def clamp(given: Bound, default: Expr) -> Expr:
        if given is None:
            return default
        # Bounds this far out act alike, and leave room for the arithmetic.
        if isinstance(given, Node):
            given = bind_integer(t, given, -MAX_INTEGER)
        elif (number := as_expr(given).constant) is not None:
            given = max(-MAX_INTEGER, min(number, MAX_INTEGER))
        is_negative = minimum(-minimum(given, 0), 1)
        return maximum(minimum(given + is_negative * extent, high), low)

    first = clamp(start, low if forward else high)
    end = clamp(stop, high if forward else low)
    span, stride = (end - first, step) if forward else (first - end, -step)
    length = bind_integer(t, (span + stride - 1) // stride, 0)
    first = ZERO if first == 0 else bind_integer(t, first * minimum(length, 1), 0)
    t.memo[key] = earlier | {extent: (first, length)}
    return first, length


def fit_operands(t: Recorder, given: Sequence[Any], out: Array | None) -> list[Any]:
    """A ufunc's operands and ``out``, once their unknown extents are checked.

    An extent that cannot be 1 broadcasts only with an equal one.
    """
    arrays = [x for x in (*given, out) if isinstance(x, Array)]
    shapes = tuple(getattr(x, "shape", ()) for x in given)
    fitted = {x: list(x.shape) for x in arrays}
    for axis in range(-max(x.ndim for x in arrays), 0):
        long = [x for x in arrays if x.ndim >= -axis and x.shape[axis] != 1]
        extents = dict.fromkeys(x.shape[axis] for x in long)
        unknown = [n for n in extents if t.sizes.depends_on_data(n)]
        if len(extents) < 2 or not unknown:
            continue
        if not all(is_nonnegative(n - 2) for n in unknown):
            raise UnknownSize
        common = min(extents, key=t.sizes.depends_on_data)
        for x in long:
            if x.shape[axis] in unknown:
                details = shapes, None if out is None else out.shape
                _require(t, x.shape[axis], common, reject_broadcast, *details)
                fitted[x][axis] = common
    return [
        x.view(whole(tuple(fitted[x]))) if isinstance(x, Array) else x
        for x in (*given, out)
    ]


def reject_broadcast(shapes: Any, out: Any) -> None:
    ufunc: Any = np.add if len(shapes) == 2 else np.negative
    dummies = (np.broadcast_to(0.0, shape) for shape in shapes)
    ufunc(*dummies, out=None if out is None else np.empty(out))


def fit_vector(t: Recorder, vector: Array, shape: Shape) -> Array:
    """A vector, once it is checked to have as many elements as a new shape."""
    _require(t, vector.size, product(shape), reject_reshape, vector.size, shape)
    return vector.view(whole((product(shape),)))


def reject_reshape(size: int, shape: Any) -> None:
    np.broadcast_to(0.0, size).reshape(shape)


def _require(
    t: Recorder, size: Expr, wanted: Expr, reject: Callable[..., None], *details: Any
) -> None:
    if size != wanted:
        differs = t.map("not_equal", BOOL, t.size(size), t.size(wanted))
        t.check(differs, reject, *details)
