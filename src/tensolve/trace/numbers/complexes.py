"""Python's complex numbers, by its own formulas, and ``cmath``."""

import cmath
import math
import operator
import sys
from typing import Any

from tensolve.trace.aborts import PlainRaises
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.numbers.comparisons import compare, parts
from tensolve.trace.numbers.flags import (
    Flag,
    bail_out_if,
    every,
    may_raise_if,
    negation,
    predicate,
    raise_if,
    some,
)
from tensolve.trace.numbers.floats import LARGEST, known_if_among, overflows
from tensolve.trace.numbers.values import COMPLEX128, choice, converted, real, type_of
from tensolve.trace.recorder import FLOAT64, Recorder

_HAS_MIXED_ARITHMETIC = sys.version_info >= (3, 14)
"""From then on a real operand is not made complex first, and infinities survive."""

_LONGEST_PRODUCT = 100
"""Python multiplies out a whole exponent up to this."""

_BY_PARTS: dict[Any, str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.neg: "negative",
}


def operate(t: Recorder, op: Any, *operands: Any) -> Any:
    """An arithmetic operator, on numbers of which one is complex."""
    if op is operator.pos:
        return operands[0]
    if op is operator.abs:
        return _absolute(t, operands[0], abs)
    if op is operator.pow:
        return _power(t, *operands)
    if op not in (*_BY_PARTS, operator.mul, operator.truediv):
        raise PlainRaises
    if op is operator.truediv:
        _reject_zero(t, *operands)
    if _HAS_MIXED_ARITHMETIC and (mixed := _mixed(t, op, *operands)) is not None:
        return mixed
    if op in _BY_PARTS:
        return elementary(t, _BY_PARTS[op], *operands)
    result = (_quotient if op is operator.truediv else _product)(t, *operands)
    if _HAS_MIXED_ARITHMETIC:
        bail_out_if(t, every(t, *(_is(t, "isnan", x) for x in parts(t, result))))
    return result


def elementary(t: Recorder, op: str, *numbers: Any) -> GraphNumber:
    """A ufunc on complex128."""
    nodes = (converted(t, number, COMPLEX128) for number in numbers)
    return GraphNumber(t.map(op, COMPLEX128, *nodes), complex)


def from_parts(t: Recorder, x: Any, y: Any) -> GraphNumber:
    nodes = (converted(t, part, FLOAT64) for part in (x, y))
    return GraphNumber(t.map("complex", COMPLEX128, *nodes), complex)


def _is(t: Recorder, op: str, number: Any) -> Flag:
    return predicate(t, op, converted(t, number, COMPLEX128))


def _mixed(t: Recorder, op: Any, *operands: Any) -> GraphNumber | None:
    is_real = [type_of(x) is not complex for x in operands]
    if not any(is_real) or (op is operator.truediv and is_real[0]):
        return None
    (x, y), other = parts(t, operands[is_real[0]]), operands[not is_real[0]]
    if op not in _BY_PARTS:
        name = "multiply" if op is operator.mul else "divide"
        return from_parts(t, real(t, name, x, other), real(t, name, y, other))
    if op is operator.sub and is_real[0]:
        return from_parts(t, real(t, "subtract", other, x), real(t, "negative", y))
    return from_parts(t, real(t, _BY_PARTS[op], x, other), y)


def _product(t: Recorder, left: Any, right: Any) -> GraphNumber:
    return elementary(t, "multiply", left, right)


def _reject_zero(t: Recorder, dividend: Any, divisor: Any) -> None:
    examples = type_of(dividend)(1), type_of(divisor)(0)
    raise_if(t, compare(t, operator.eq, divisor, 0), operator.truediv, *examples)


def _quotient(t: Recorder, dividend: Any, divisor: Any) -> GraphNumber:
    """Smith's method. Python divides at the end, where NumPy scales."""
    (a, b), (c, d) = parts(t, dividend), parts(t, divisor)
    is_flat = compare(t, operator.ge, real(t, "absolute", c), real(t, "absolute", d))
    larger, smaller = choice(t, is_flat, c, d), choice(t, is_flat, d, c)
    ratio = real(t, "divide", smaller, larger)
    b_part: Any
    a_part, b_part, rest = (real(t, "multiply", x, ratio) for x in (a, b, smaller))
    if _HAS_MIXED_ARITHMETIC and type_of(dividend) is not complex:
        b = b_part = -0.0  # To add it changes nothing.

    def part(op: str, flat: tuple[Any, Any], steep: tuple[Any, Any]) -> GraphNumber:
        terms = (choice(t, is_flat, *pair) for pair in zip(flat, steep, strict=True))
        return real(t, "divide", real(t, op, *terms), real(t, "add", larger, rest))

    x = part("add", (a, b_part), (a_part, b))
    return from_parts(t, x, part("subtract", (b, a_part), (b_part, a)))


def _absolute(t: Recorder, number: Any, function: Any) -> GraphNumber:
    """``function`` is what tells of an overflow."""
    x, y = parts(t, number)
    length = real(t, "hypot", x, y)
    raise_if(t, overflows(t, length, x, y), function, complex(LARGEST, LARGEST))
    return length


def _power(t: Recorder, base: Any, exponent: Any) -> GraphNumber:
    exponent = known_if_among(t, exponent, 2, 3)
    is_short = type(exponent) in (int, float) and 0 < exponent <= _LONGEST_PRODUCT
    if is_short and exponent % 1 == 0:
        result = _whole_power(t, base, int(exponent))
        is_huge = _is(t, "isinf", result)
        raise_if(t, is_huge, operator.pow, complex(LARGEST, 0), 1.5)
        return result
    result = elementary(t, "power", base, exponent)
    # Python's formula has ways of its own with zeros and at the ends of the range.
    size, twist = real(t, "hypot", *parts(t, base)), parts(t, exponent)[1]
    finite = (_is(t, "isfinite", x) for x in (size, exponent, result))
    signs = (converted(t, x, FLOAT64) for x in parts(t, base))
    is_plain_zero = every(
        t,
        *(compare(t, operator.eq, x, 0) for x in (size, twist)),
        *(negation(t, predicate(t, "signbit", x)) for x in signs),
    )
    is_nonzero = compare(t, operator.ne, result, 0)
    is_usual = every(t, *finite, some(t, is_nonzero, is_plain_zero))
    bail_out_if(t, negation(t, is_usual))
    return result


def _whole_power(t: Recorder, square: Any, count: int) -> GraphNumber:
    """The first factor is 1, which can change a zero's sign, or make a NaN."""
    result: Any = 1 + 0j
    while True:
        if count & 1:
            result = operate(t, operator.mul, result, square)
        if not (count := count >> 1):
            return result  # type: ignore[no-any-return]
        square = operate(t, operator.mul, square, square)


def apply_cmath(t: Recorder, function: Any, *numbers: Any) -> Any:
    """None for a call that has no nodes."""
    name = function.__name__
    match name, numbers:
        case "isnan" | "isinf" | "isfinite", [z]:
            return _is(t, name, z)
        case "phase", [z]:
            return real(t, "arctan2", *parts(t, z)[::-1])
        case "polar", [z]:
            return _absolute(t, z, function), apply_cmath(t, cmath.phase, z)
        case "rect", [r, angle] if complex not in map(type_of, numbers):
            is_usual = every(t, *(_is(t, "isfinite", x) for x in numbers))
            bail_out_if(t, negation(t, is_usual))
            turned = (real(t, "multiply", r, real(t, x, angle)) for x in ("cos", "sin"))
            return from_parts(t, *turned)
        case "log", [z, base]:
            top, bottom = (elementary(t, name, x) for x in (z, base))
            is_usual = every(t, _is(t, "isfinite", top), _is(t, "isfinite", bottom))
            is_usual = every(t, is_usual, compare(t, operator.ne, bottom, 0))
            bail_out_if(t, negation(t, is_usual))
            return _quotient(t, top, bottom)
        case _, [z] if hasattr(math, name):
            result = elementary(t, "arc" + name[1:] if name[0] == "a" else name, z)
            may_raise_if(t, negation(t, _is(t, "isfinite", result)), function, z)
            return result
    return None
