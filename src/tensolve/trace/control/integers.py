"""The user's integers as sizes."""

import operator
from collections.abc import Callable
from typing import Any

from tensolve.symbolic import Condition, Expr, as_expr
from tensolve.trace.arithmetic import is_eager
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.control.flags import assume, flag_of, node_of, reject
from tensolve.trace.control.unions import UnionTracer
from tensolve.trace.dynamic_sizes import bind_integer
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import NumericTracer
from tensolve.trace.recorder import BOOL, INT64
from tensolve.trace.sizes import MAX_INTEGER


def is_run_time(session: Context, value: Any) -> bool:
    """Whether it is a number or an array that guards cannot see."""
    if isinstance(value, NumericTracer):
        return not is_eager(session.t, value._traced_)
    return type(value) is UnionTracer


def integer_of(session: Context, value: Any) -> Expr:
    """As ``operator.index``. A huge constant becomes one that no loop would reach."""
    t = session.t
    if type(value) is UnionTracer or isinstance(value, NumericTracer):
        value = session.call(int, (session.call(operator.index, (value,)),))
    number = session.unwrap(value)
    if isinstance(number, GraphNumber):
        node = t.cast(number.node, INT64)
        if number.node.dtype.kind == "u":
            t.bail_out(t.map("less", BOOL, node, t.constant(0, INT64)))
        return bind_integer(t, node)
    if isinstance(number, Expr):
        return t.sizes.resolve(number)
    return as_expr(max(-MAX_INTEGER, min(operator.index(value), MAX_INTEGER)))


def position_in(
    session: Context, index: Any, length: Expr, raises: Callable[[], None]
) -> Expr:
    """An index that may count from the end, once it is checked."""
    t, position = session.t, integer_of(session, index)
    is_negative = flag_of(t, Condition.below(position, 0))
    if not isinstance(is_negative, bool):
        wrapped = t.map("add", INT64, t.size(position), t.size(length))
        position = bind_integer(
            t, t.map("where", INT64, is_negative, wrapped, t.size(position))
        )
    elif is_negative:
        position += length
    bounds = Condition.at_least(position, 0), Condition.below(position, length)
    flags = [x for bound in bounds if (x := flag_of(t, ~bound)) is not False]
    if flags:
        nodes = [node_of(t, flag) for flag in flags]
        reject(t, t.map("logical_or", BOOL, *nodes) if nodes[1:] else nodes[0], raises)
        assume(t, bounds)
    return position
