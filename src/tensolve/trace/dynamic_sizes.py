"""Sizes that only run time decides, and checks on them.

Each has a symbol that a loop or a ``BindSize`` gives its value. Such a size may be 0
or 1, and is never broadcast: it is proved or checked to equal the size that it meets.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensolve.graph.effects import is_pure
from tensolve.graph.nodes import BindSize, Input, Node, Size
from tensolve.graph.traverse import fields, operands, transform
from tensolve.symbolic import (
    ZERO,
    Condition,
    Expr,
    maximum,
)
from tensolve.trace.arithmetic import as_integer
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.strides import may_be_one

Rejection = tuple[Callable[..., None], *tuple[Any, ...]]
"""A function that raises as NumPy does, and its arguments."""

_COMPARISONS = {">=": "greater_equal", "==": "equal", "!=": "not_equal"}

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
    if isinstance(left, Input):  # Those of bodies have equal numbers.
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


def bind_integer(
    t: Recorder, value: Node | Expr, low: int | None = None, is_opaque: bool = False
) -> Expr:
    """A symbol for an int64 scalar or a size, raised to ``low``. Equals share one.

    Proofs are not told the formula of one that ``is_opaque``, as it would not help.
    """
    key = bind_integer, value, low
    if key not in t.memo:
        symbol = t.sizes.symbol(None, low)
        t.sizes.newly_bound([symbol.expr])
        t.append(BindSize, (), BOOL, symbol, value)
        t.memo[key] = symbol.expr
        known = value.value if isinstance(value, Size) else value
        if isinstance(known, Expr) and not is_opaque:
            raised = known if low is None else maximum(known, low)
            t.sizes.assume(Condition.equal(symbol.expr, raised))
    size: Expr = t.memo[key]
    return size


def as_size(t: Recorder, value: Any) -> Expr:
    """As ``as_integer``, also for an integer from the data."""
    node = data_integer(t, value)
    return as_integer(t, value) if node is None else bind_integer(t, node)


def dynamic_size(t: Recorder, value: Node | Expr) -> Expr:
    """The greater of a number and 0, as an extent."""
    if not isinstance(value, Expr):
        return bind_integer(t, value, 0)
    if t.sizes.expect(Condition.at_least(value, 0)):
        return t.sizes.extent(value)
    if t.sizes.decide(Condition.below(value, 1)):
        return ZERO
    # Cutting twice leaves what one longer cut does.
    if (uncut := t.memo.get((dynamic_size, value - value.constant_term))) is not None:
        return dynamic_size(t, uncut + value.constant_term)
    size = bind_integer(t, value, 0)
    t.memo[dynamic_size, size] = value
    return size


def new_extent(t: Recorder, value: Node | Expr, error: Rejection | None = None) -> Expr:
    """As ``dynamic_size``, where less than 0 is an error."""
    if not isinstance(value, Expr):
        _stop_if(t, t.map("less", BOOL, value, t.constant(0, INT64)), error)
    elif t.sizes.depends_on_data(value):
        require(t, Condition.at_least(value, 0), error)
    else:
        return t.sizes.extent(value)
    return dynamic_size(t, value)


def require(t: Recorder, condition: Condition, error: Rejection | None = None) -> None:
    """Go on only where a condition holds: by proof, by a guard or by a check.

    Where the check fails, ``error`` raises; or with none, Python takes the call.
    """
    if t.sizes.expect(condition):
        return
    if not t.sizes.depends_on_data(t.sizes.resolve(condition.value)):
        raise ValueError("the sizes do not fit")
    _stop_if(t, flag_of(t, ~condition), error)
    t.sizes.assume(condition)


def _stop_if(t: Recorder, when: Node, error: Rejection | None) -> None:
    if error is None:
        t.bail_out(when)
    else:
        t.reject(when, *error)


def flag_of(t: Recorder, condition: Condition) -> Node:
    """A bool scalar. The sides are compared, since their difference may overflow."""
    left = Expr(tuple(term for term in condition.value.terms if term[1] > 0))
    right, op = left - condition.value, _COMPARISONS[condition.relation]
    if op == "greater_equal" and right.constant_term > 0:
        op, right = "greater", right - 1
    return t.map(op, BOOL, t.size(left), t.size(right))


def common_extent(
    t: Recorder, left: Expr, right: Expr, error: Rejection | None = None
) -> Expr:
    """What two extents broadcast to. Here ``error`` returns if NumPy would go on."""
    if left == right or left == 1 or right == 1:
        return right if left == 1 else left
    same, sizes = Condition.equal(left, right), t.sizes
    if error is not None and sizes.depends_on_data(same.value):
        if not may_be_one(sizes, left) and not may_be_one(sizes, right):
            require(t, same, error)
        elif not sizes.expect(same):
            t.check(flag_of(t, ~same), *error)
    require(t, same)
    return min(left, right, key=sizes.depends_on_data)
