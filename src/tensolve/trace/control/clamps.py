"""Arithmetic on a number that is Python's on some paths and a float64 on others.

``max(x[i], 0.0)`` is one. Both kinds give the same value, but only NumPy's warns. So
one operation serves both, with no branch, where Python's case is too small to overflow.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tensolve.graph.nodes import Node
from tensolve.symbolic import Expr
from tensolve.trace.arithmetic import WideInteger, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.control.flags import node_of
from tensolve.trace.control.forms import cases_of
from tensolve.trace.control.unions import Key, UnionTracer, code_of
from tensolve.trace.dynamic_sizes import bind_integer
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import FloatTracer, IntTracer
from tensolve.trace.lifting.tracer import ORDERINGS, real_type
from tensolve.trace.numbers.intervals import magnitude, set_magnitude
from tensolve.trace.recorder import BOOL, FLOAT64, INT64
from tensolve.trace.rules.operands import node_as

_MODERATE = 1e30
"""What a guard asks of a float that is known at each call, and of its reciprocal."""

_SAFE = 1e280
"""No finite float overflows when so much is added."""

_EXACT = 2**53
"""Python compares a larger int with a float exactly, and NumPy does not."""

_COMPARISONS = *ORDERINGS, "eq", "ne"
_ARITHMETIC = "add", "sub", "mul", "truediv", "pow"
_NAMES = {
    getattr(operator, prefix + name): name
    for name in (*_ARITHMETIC, *_COMPARISONS, "neg", "abs")
    for prefix in ("", "i" * (name in _ARITHMETIC))
} | {abs: "abs"}


def is_mixed(value: Any) -> bool:
    if type(value) is not UnionTracer:
        return False
    return {np.float64} < value._possible_().keys() <= {np.float64, float, int}


def note_bound(session: Context, merged: Any, sources: Sequence[Any]) -> None:
    """For what a branch gives, from the values that it has in the arms."""
    if not (is_mixed(merged) and session.t.depth):
        return
    for kind in (int, float):
        number = getattr(merged._cases_.get(kind), "_traced_", None)
        if isinstance(number, Expr if kind is int else GraphNumber):
            given = (cases_of(x, real_type).get(kind, 0) for x in sources)
            bound = max(_bound(session, x) for x in given)
            if isinstance(number, GraphNumber):
                session.bounds[number] = bound
            elif bound <= _EXACT:
                set_magnitude(session.t, number, int(bound))


def without_branches(
    session: Context, function: Callable[..., Any], args: Sequence[Any]
) -> Any:
    """The result of a call that has a union among its operands, or None.

    Outside loops a branch costs less than the guards would.
    """
    name = _NAMES.get(function) if isinstance(function, type(abs)) else None
    if not (name and session.t.depth and all(map(_is_operand, args))):
        return None
    cases = [cases_of(x, real_type) for x in args]
    is_exact = name in (*_COMPARISONS, "truediv")
    ints = (x[int] for x in cases if int in x and (is_exact or np.float64 in x))
    if any(_bound(session, x) > _EXACT for x in ints):
        return None
    if name in _COMPARISONS:
        return _as_numpy(session, function, args, bool)
    if name != "truediv" and all(int in x for x in cases):
        return None
    bounds = [max(_bound(session, x[k]) for k in (int, float) if k in x) for x in cases]
    if (bound := _result_bound(session, name, args, bounds)) is None:
        return None
    result = _as_numpy(session, function, args, float)
    session.bounds[result._cases_[float]._traced_] = bound
    return result


def _is_operand(value: Any) -> bool:
    is_number = type(value) in (int, float, IntTracer, FloatTracer)
    return is_mixed(value) or (is_number and real_type(value) in (int, float))


def _bound(session: Context, number: Any) -> float:
    """On the magnitude of one of Python's numbers. It is infinite for NaN too."""
    if type(number) is IntTracer:
        if isinstance(number._exact_, WideInteger):
            return math.inf
        with session:
            return magnitude(session.t, number._traced_)
    if type(number) is not FloatTracer:
        return abs(number) if abs(number) < _SAFE else math.inf
    if isinstance(number._traced_, GraphNumber):
        return session.bounds.get(number._traced_, math.inf)
    return _MODERATE if abs(number) < _MODERATE else math.inf


def _result_bound(
    session: Context, name: str, args: Sequence[Any], bounds: Sequence[float]
) -> float | None:
    """None if Python's case may be invalid, overflow or divide by zero."""
    first, second, last = bounds[0], bounds[-1], args[-1]
    if name in ("neg", "abs"):
        return first
    if name in ("add", "sub"):
        return first + second if min(bounds) < _SAFE else None
    if name == "pow":
        is_low = type(last) is int and 0 < last < 9
        bound = math.prod([float(first)] * last) if is_low else math.inf
    elif name == "mul":
        bound = first * second
    elif type(last) is not UnionTracer and _is_far_from_zero(session, last):
        bound = first * _MODERATE
    else:
        return None
    return bound if bound < _SAFE else None


def _is_far_from_zero(session: Context, number: Any) -> bool:
    with session:
        is_known = is_eager(session.t, session.unwrap(number))
    return is_known and bool(abs(number) > 1 / _MODERATE)


def _as_numpy(
    session: Context, function: Callable[..., Any], args: Sequence[Any], kind: type
) -> Any:
    """It is of Python's ``kind`` where no operand is a float64."""
    t, unions = session.t, [x for x in args if type(x) is UnionTracer]
    with session:
        given = [_as_float64(session, x) if is_mixed(x) else x for x in args]
    result = function(*given)
    with session:
        node, numpys = session.unwrap(result).node, real_type(result)
        pythons = session.wrap(GraphNumber(node, kind))
        cases: dict[Key, Any] = {numpys: result, kind: pythons}
        if not unions[1:] and unions[0]._possible_().keys() == cases.keys():
            return UnionTracer(session, unions[0]._tag_, cases, node)
        flags = (node_of(t, x._test_(np.float64)) for x in unions)
        is_numpys = reduce(partial(t.map, "logical_or", BOOL), flags)
        codes = (t.constant(code_of(session, key), INT64) for key in cases)
        tag = bind_integer(t, t.map("where", INT64, is_numpys, *codes), 0)
        return UnionTracer(session, tag, cases, node)


def _as_float64(session: Context, union: UnionTracer) -> Any:
    t, node = session.t, union._common_
    if node is None:
        cases = union._possible_()

        def either(other: Node, key: type) -> Node:
            own = node_as(t, session.unwrap(cases[key]), FLOAT64)
            return t.map("where", FLOAT64, node_of(t, union._test_(key)), own, other)

        others = (x for x in (float, int) if x in cases)
        node = reduce(either, others, session.unwrap(cases[np.float64]).node)
    return session.wrap(Array.result(t, node))
