"""Comparisons and truth. An int and a float compare exactly, as in Python."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensolve.graph.nodes import DType, Node, Reduce
from tensolve.symbolic import Condition, Expr
from tensolve.trace.aborts import PlainRaises
from tensolve.trace.arithmetic import arithmetic, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.numbers.flags import (
    Flag,
    as_flag,
    every,
    imply,
    negation,
    predicate,
    raise_if,
    some,
)
from tensolve.trace.numbers.intervals import (
    SIGNED,
    UNSIGNED,
    Interval,
    interval,
    magnitude,
)
from tensolve.trace.numbers.symbols import as_symbolic
from tensolve.trace.numbers.values import (
    COMPLEX128,
    converted,
    is_integer,
    node_of,
    real,
    type_of,
)
from tensolve.trace.recorder import BOOL, FLOAT64, INT64, Recorder
from tensolve.trace.windows import rearranged

EXACT_IN_FLOAT = 2**53

COMPARISONS: dict[Any, str] = {
    operator.eq: "equal",
    operator.ne: "not_equal",
    operator.lt: "less",
    operator.le: "less_equal",
    operator.gt: "greater",
    operator.ge: "greater_equal",
}
_MIRRORED: dict[Any, Any] = {
    operator.lt: operator.gt,
    operator.le: operator.ge,
    operator.gt: operator.lt,
    operator.ge: operator.le,
}
CONDITIONS: dict[Any, Callable[[Any, Any], Condition]] = {
    operator.eq: Condition.equal,
    operator.ne: lambda a, b: ~Condition.equal(a, b),
    operator.lt: Condition.below,
    operator.le: lambda a, b: Condition.at_least(b, a),
    operator.gt: lambda a, b: Condition.below(b, a),
    operator.ge: Condition.at_least,
}


def compare(t: Recorder, op: Any, left: Any, right: Any) -> Flag:
    """An operator of ``COMPARISONS``, on any Python numbers but wide ints."""
    if is_eager(t, (left, right)):
        return bool(arithmetic(t, op, left, right))
    if complex in (type_of(left), type_of(right)):
        return _compare_complex(t, op, left, right)
    if is_integer(left) and is_integer(right):
        return _compare_integers(t, op, as_symbolic(t, left), as_symbolic(t, right))
    if is_integer(right):
        op, left, right = _MIRRORED.get(op, op), right, left
    if is_integer(left):
        return _compare_with_float(t, op, left, right)
    return _compare_floats(t, op, left, right)


def is_outside(t: Recorder, number: Any, dtype: DType) -> Flag:
    """Whether an int does not fit an integer dtype."""
    limits = zip((operator.lt, operator.gt), Interval.of(dtype), strict=True)
    return some(t, *(compare(t, op, number, limit) for op, limit in limits))


def _compare_floats(t: Recorder, op: Any, left: Any, right: Any) -> Flag:
    nodes = (converted(t, number, FLOAT64) for number in (left, right))
    return predicate(t, COMPARISONS[op], *nodes)


def _compare_integers(t: Recorder, op: Any, left: Any, right: Any) -> Flag:
    if GraphNumber not in (type(left), type(right)) and _are_signed(left, right):
        condition = CONDITIONS[op](left, right)
        if (answer := t.sizes.decide(condition, may_guard=False)) is not None:
            return answer
    else:
        condition = None
    if int in (type(left), type(right)):
        low, high = interval(t, left).minus(interval(t, right))
        if len(answers := {op(x, 0) for x in (low, high, max(low, min(high, 0)))}) == 1:
            return bool(answers.pop())
    flag = t.map(COMPARISONS[op], BOOL, _machine(t, left), _machine(t, right))
    if condition is not None:
        imply(t, flag, True, [condition])
        imply(t, flag, False, [~condition])
    return as_flag(flag)


def _are_signed(*numbers: int | Expr) -> bool:
    return all(SIGNED.low <= x <= SIGNED.high for x in numbers if isinstance(x, int))


def _machine(t: Recorder, number: Any) -> Node:
    node = node_of(t, number)
    return t.cast(node, INT64) if node.dtype == BOOL else node


def _compare_with_float(t: Recorder, op: Any, whole: Any, other: Any) -> Flag:
    if type(other) is float and math.isfinite(other):
        if op in (operator.eq, operator.ne) and not other.is_integer():
            return op is operator.ne
        nearest = math.ceil if op in (operator.lt, operator.ge) else math.floor
        return compare(t, op, whole, nearest(other))
    if type(other) is float:
        return bool(op(0, other))
    if magnitude(t, whole) <= EXACT_IN_FLOAT:
        return _compare_floats(t, op, whole, other)
    # Rounding keeps the order, so only a tie needs to know what was lost.
    rounded, lost = _rounded_and_lost(t, whole)
    is_tie = _compare_floats(t, operator.eq, rounded, other)
    by_loss = every(t, is_tie, _compare_floats(t, op, lost, 0.0))
    by_value = every(t, negation(t, is_tie), _compare_floats(t, op, rounded, other))
    return some(t, by_loss, by_value)


def _rounded_and_lost(t: Recorder, whole: Any) -> tuple[Any, Any]:
    if isinstance(whole, int):
        limit = int(np.finfo(float).max)
        nearest = float(max(-limit, min(whole, limit)))
        return nearest, float((whole > nearest) - (whole < nearest))
    node = node_of(t, whole)
    dtype, spare = node.dtype, UNSIGNED.high // EXACT_IN_FLOAT
    low = t.map("bitwise_and", dtype, node, t.constant(spare, dtype))
    high = GraphNumber(t.map("subtract", dtype, node, low), int)
    return whole, real(
        t, "add", real(t, "subtract", high, whole), GraphNumber(low, int)
    )


def _compare_complex(t: Recorder, op: Any, left: Any, right: Any) -> Flag:
    if op not in (operator.eq, operator.ne):
        raise PlainRaises
    pairs = zip(parts(t, left), parts(t, right), strict=True)
    is_equal = every(t, *(compare(t, operator.eq, *pair) for pair in pairs))
    return is_equal if op is operator.eq else negation(t, is_equal)


def parts(t: Recorder, number: Any) -> tuple[Any, Any]:
    """The real and the imaginary part."""
    if type_of(number) is not complex:
        return number, 0.0
    if type(number) is complex:
        return number.real, number.imag
    node = converted(t, number, COMPLEX128)
    x, y = (GraphNumber(t.map(op, FLOAT64, node), float) for op in ("real", "imag"))
    return x, y


def truth(t: Recorder, value: Any) -> Flag:
    """``bool(value)``, for a number or an array."""
    if isinstance(value, Array) and not is_eager(t, value):
        return as_flag(_truth_of_array(t, value))
    if isinstance(value, GraphNumber) and value.kind is bool:
        return value
    if is_eager(t, value):
        return bool(arithmetic(t, bool, value))
    return compare(t, operator.ne, value, 0)


def _truth_of_array(t: Recorder, x: Array) -> Node:
    raise_if(t, compare(t, operator.ne, x.size, 1), truth_of_size, x.size)
    if x.size == 1:
        element = t.select(x.node, rearranged(x.ndim, (), ()))
        return t.snapshot(t.cast(element, BOOL))
    axes = tuple(range(x.ndim))
    return t.add(Reduce, (), BOOL, "logical_or", t.cast(x.node, BOOL), axes)


def truth_of_size(size: int) -> bool:
    return bool(np.broadcast_to(0, size))
