"""Sizes that only the data decide.

A library call binds each one, by returning an empty array of that extent. Such a size
may be 0 or 1, so nothing can be broadcast against it until a check has passed.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensolve.graph.effects import is_pure
from tensolve.graph.nodes import Node, Returned, Shape
from tensolve.graph.traverse import fields, operands, transform
from tensolve.symbolic import ZERO, Expr, is_nonnegative, product
from tensolve.trace.arrays import Array, Datum
from tensolve.trace.endings import UnknownSize
from tensolve.trace.recorder import BOOL, INT64, Recorder, qualified_name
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
    is_scalar = isinstance(value, Array) and value.is_scalar and value.host is None
    if is_scalar or isinstance(value, Datum):
        node: Node = value.node
        if node.dtype != BOOL and np.can_cast(node.dtype, INT64):
            return first_made(t, t.cast(node, INT64))
    return None


def _bind(
    t: Recorder, count: int, function: Callable[..., Any], *arguments: Any
) -> list[Expr]:
    sizes = [t.sizes.symbol(None, 0).expr for _ in range(count)]
    returns = [Returned((size, ZERO), BOOL, (0, 1)) for size in sizes]
    t.library(qualified_name(function), arguments, returns, may_raise=False)
    return sizes


def measure(t: Recorder, value: Node | Expr) -> Expr:
    """The greater of a number and 0, as an extent. Equal numbers share one."""
    measured: dict[Node | Expr, Expr] = t.memo.setdefault(measure, {})
    if isinstance(value, Expr):
        if is_nonnegative(value):
            return value
        # Cutting twice leaves what one longer cut does.
        for uncut, size in measured.items():
            if isinstance(uncut, Expr) and size == value - value.constant_term:
                return measure(t, uncut + value.constant_term)
    if value not in measured:
        (measured[value],) = _bind(t, 1, clamped, value)
    return measured[value]


def clamped(number: Any) -> Any:
    return np.empty((max(int(number), 0), 0), bool)


def new_extent(t: Recorder, value: Node | Expr) -> Expr:
    """As ``measure``, for the shape of a new array, where less than 0 is an error."""
    if isinstance(value, Expr) and is_nonnegative(value):
        return value
    node = t.size(value) if isinstance(value, Expr) else value
    t.check(t.map("less", BOOL, node, t.constant(0, INT64)), reject_negative_extent)
    return measure(t, value)


def reject_negative_extent() -> None:
    np.empty(-1)


def measure_slice(t: Recorder, extent: Expr, *bounds: Bound) -> list[Expr]:
    """The first position and the length. Equal slices of equal axes share them."""
    earlier: dict[Expr, list[Expr]] = t.memo.setdefault((measure_slice, bounds), {})
    for other, found in earlier.items():
        comparable = not t.sizes.depends_on_data(extent - other)
        if comparable and t.sizes.equal(extent, other):
            return found
    earlier[extent] = _bind(t, 2, slice_span, extent, *bounds)
    return earlier[extent]


def slice_span(extent: int, *bounds: Any) -> tuple[Any, Any]:
    positions = range(extent)[slice(*bounds)]
    return clamped(positions[0] if positions else 0), clamped(len(positions))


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
    blanks = (np.broadcast_to(0.0, shape) for shape in shapes)
    ufunc(*blanks, out=None if out is None else np.empty(out))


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
