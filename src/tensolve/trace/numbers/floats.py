"""The operators on Python's floats: IEEE 754's results, and Python's exceptions."""

import math
import operator
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from tensolve.graph.nodes import Constant, Map, Node
from tensolve.trace.aborts import PlainRaises, Unsupported
from tensolve.trace.arithmetic import arithmetic, is_eager
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.numbers.comparisons import compare
from tensolve.trace.numbers.flags import (
    Flag,
    bail_out_if,
    every,
    negation,
    predicate,
    raise_if,
)
from tensolve.trace.numbers.intervals import interval
from tensolve.trace.numbers.values import converted, is_integer, real
from tensolve.trace.recorder import FLOAT64, Recorder

LARGEST = sys.float_info.max

_TOTAL: dict[Any, str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.neg: "negative",
    operator.abs: "absolute",
}
_DIVISIONS: dict[Any, str] = {
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
}
_DEEPEST_PROOF = 8


def operate(t: Recorder, op: Any, *operands: Any) -> Any:
    """An arithmetic operator, on real numbers of which one is a float."""
    if op in _TOTAL:
        return real(t, _TOTAL[op], *operands)
    if op in _DIVISIONS:
        raise_if(t, compare(t, operator.eq, operands[1], 0), op, 1.0, 0.0)
        return real(t, _DIVISIONS[op], *operands)
    if op is operator.pow:
        return power(t, *operands)
    if op is operator.pos:
        return operands[0]
    raise PlainRaises


def classify(t: Recorder, function: Callable[[Any], bool], number: Any) -> Flag:
    """``math.isnan``, ``math.isinf`` or ``math.isfinite``."""
    if is_integer(number):
        return function(0)
    if is_eager(t, number):
        return bool(arithmetic(t, function, number))
    return predicate(t, function.__name__, converted(t, number, FLOAT64))


def is_whole(t: Recorder, number: Any) -> Flag:
    if is_integer(number):
        return True
    if is_eager(t, number):
        return bool(arithmetic(t, float.is_integer, number))
    fraction = real(t, "subtract", number, real(t, "trunc", number))
    return compare(t, operator.eq, fraction, 0.0)


def is_negative(t: Recorder, number: Any) -> Flag:
    """``number < 0``, which a sum of squares never is."""
    if isinstance(number, GraphNumber) and _is_never_negative(t, number.node):
        return False
    return compare(t, operator.lt, number, 0)


def _is_never_negative(t: Recorder, node: Node, depth: int = _DEEPEST_PROOF) -> bool:
    if node.dtype.kind in "biu":
        return interval(t, node).low >= 0
    if isinstance(node, Constant):
        return bool(node.value.item().real >= 0)
    if not isinstance(node, Map) or node.dtype.kind != "f" or not depth:
        return False
    first, last = node.operands[0], node.operands[-1]
    if node.op == "multiply" and first is last:
        return True
    keeps_sign = node.op in ("add", "multiply", "cast", "copy")
    if node.op == "divide" and isinstance(last, Map) and last.op == "cast":
        keeps_sign = last.operands[0].dtype.kind in "iu"  # It cannot be -0.0.
    if keeps_sign:
        return all(_is_never_negative(t, x, depth - 1) for x in node.operands)
    return node.op in ("square", "absolute", "sqrt", "exp", "hypot")


@lru_cache(maxsize=64)
def overflow_threshold(function: Any, safe: float, far: float, *more: float) -> float:
    """The operand nearest to ``safe`` that overflows, or else ``far``."""
    near_bits, far_bits = map(int, np.array([safe, far]).view(np.int64))
    while abs(far_bits - near_bits) > 1:
        middle = (near_bits + far_bits) // 2
        try:
            function(np.int64(middle).view(np.float64).item(), *more)
            near_bits = middle
        except OverflowError:
            far_bits = middle
    return float(np.int64(far_bits).view(np.float64))


def reaches(t: Recorder, number: Any, threshold: float) -> Flag:
    """Whether a number is that large, and yet finite."""
    is_large = compare(t, operator.ge, number, threshold)
    return every(t, is_large, compare(t, operator.le, number, LARGEST))


def overflows(t: Recorder, result: Any, *operands: Any) -> Flag:
    finite = (classify(t, math.isfinite, x) for x in operands)
    return every(t, classify(t, math.isinf, result), *finite)


def known_if_among(t: Recorder, number: Any, *constants: float) -> Any:
    """The constant that an argument equals in this trace, or else the number."""
    if not is_eager(t, number) or type(number) in (int, float):
        return number
    possible = (x for x in constants if type(x) is int or not is_integer(number))
    return next((x for x in possible if compare(t, operator.eq, number, x)), number)


def power(t: Recorder, base: Any, exponent: Any, function: Any = operator.pow) -> Any:
    """``base ** exponent`` in floats. ``math.pow`` differs in what it raises."""
    exponent = known_if_among(t, exponent, 2, 3, 0.5)
    if (is_inverse := compare(t, operator.lt, exponent, 0)) is not False:
        is_pole = every(t, is_inverse, classify(t, math.isfinite, exponent))
        is_zero = compare(t, operator.eq, base, 0)
        raise_if(t, every(t, is_zero, is_pole), function, 0.0, -1.0)
    _require_real_power(t, base, exponent, function)
    is_constant = type(exponent) in (int, float) and math.isfinite(exponent)
    if is_constant:
        raise_if(t, _leaves_range(t, base, exponent), function, LARGEST, 2.0)
    if is_constant and exponent == 2:
        return real(t, "square", base)
    result = real(t, "power", base, exponent)
    if not is_constant:
        raise_if(t, overflows(t, result, base, exponent), function, LARGEST, 2.0)
    return result


def _require_real_power(t: Recorder, base: Any, exponent: Any, function: Any) -> None:
    if is_integer(exponent) or (negative := is_negative(t, base)) is False:
        return
    is_fraction = negation(t, is_whole(t, exponent))
    if is_fraction is False:
        return
    is_complex = every(t, negative, is_fraction)
    if function is math.pow:
        finite = (classify(t, math.isfinite, x) for x in (base, exponent))
        raise_if(t, every(t, is_complex, *finite), function, -1.0, 0.5)
    else:
        bail_out_if(t, is_complex, _complex_power)


def _complex_power() -> Unsupported:
    return Unsupported("a power may be a float or complex", "make the base complex")


def _leaves_range(t: Recorder, base: Any, exponent: float) -> Flag:
    """Whether a power overflows. Its operand tells, so its result need not wait."""
    far = math.inf if exponent > 0 else 0.0
    threshold = overflow_threshold(math.pow, 1.0, far, exponent)
    if threshold == far:
        return False
    size = real(t, "absolute", base)
    if exponent > 0:
        return reaches(t, size, threshold)
    return compare(t, operator.le, size, threshold)  # Zero has been rejected.
