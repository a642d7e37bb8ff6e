"""The operators on Python's ints, which never wrap."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from tensolve.graph.nodes import Node
from tensolve.symbolic import Expr, as_expr, maximum, minimum
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arithmetic import WideInteger, arithmetic, is_eager
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.numbers import floats
from tensolve.trace.numbers.comparisons import CONDITIONS, EXACT_IN_FLOAT, compare
from tensolve.trace.numbers.flags import bail_out_if, every, predicate, raise_if, some
from tensolve.trace.numbers.intervals import (
    SIGNED,
    UNSIGNED,
    Interval,
    interval,
    is_safe_to_evaluate,
    magnitude,
    restrict,
)
from tensolve.trace.numbers.symbols import as_symbolic, integer_from
from tensolve.trace.numbers.values import UINT64, Integer, node_of, real, type_of
from tensolve.trace.numbers.wide import (
    UNBOUNDED,
    as_polynomial,
    deferred,
    exact_word,
    fits_two_words,
    low_word,
    narrow,
    narrowed_already,
    residue,
)
from tensolve.trace.recorder import FLOAT64, INT64, Recorder

_MOST_TERMS = 16
_MOST_BITS = UNBOUNDED.bit_length()
_LONGEST_PRODUCT = 16

_RING_BOUNDS = {
    "add": Interval.plus,
    "subtract": Interval.minus,
    "multiply": Interval.times,
}


def operate(t: Recorder, op: Any, *operands: Any) -> Any:
    """An arithmetic or bitwise operator, on ints and bools."""
    if is_eager(t, operands):
        return arithmetic(t, op, *operands)
    if op in _LOGICAL and all(type_of(x) is bool for x in operands):
        return _LOGICAL[op](t, *operands)
    if (
        op is operator.invert
        and type_of(*operands) is bool
        and sys.version_info >= (3, 12)
    ):
        raise Unsupported("`~` on a bool is deprecated", "use `not`")
    return _OPERATORS[op](t, *(_prepared(t, x) for x in operands))


def _prepared(t: Recorder, number: Integer) -> Any:
    if isinstance(number, GraphNumber) and number.kind is bool:
        return integer_from(t, number.node)
    return as_symbolic(t, narrowed_already(t, number))


def _ring(t: Recorder, op: str, left: Integer, right: Integer) -> Integer:
    bounds = _RING_BOUNDS[op](interval(t, left), interval(t, right))
    if op == "multiply" and left is right:
        bounds = bounds.meet(Interval(0, bounds.high))
    exact = as_polynomial(op, left, right)
    is_short = exact is not None and len(exact.terms) <= _MOST_TERMS
    if exact is not None and is_short and (exact.atom or is_safe_to_evaluate(t, exact)):
        restrict(t, exact, bounds)
        return as_symbolic(t, exact)
    return deferred(t, op, bounds, left, right)


def add(t: Recorder, left: Integer, right: Integer) -> Integer:
    return _ring(t, "add", left, right)


def subtract(t: Recorder, left: Integer, right: Integer) -> Integer:
    return _ring(t, "subtract", left, right)


def multiply(t: Recorder, left: Integer, right: Integer) -> Integer:
    return _ring(t, "multiply", left, right)


def _absolute(t: Recorder, number: Integer) -> Integer:
    number = narrow(t, number)
    is_negative = compare(t, operator.lt, number, 0)
    if isinstance(is_negative, bool):
        return subtract(t, 0, number) if is_negative else number
    bounds = Interval(0, magnitude(t, number))
    if isinstance(number, Expr) and is_safe_to_evaluate(t, number):
        restrict(t, size := maximum(number, -number), bounds)
        return size
    return deferred(t, "absolute", bounds, number)


def integer_extreme(t: Recorder, function: Any, left: Any, right: Any) -> Any:
    """Python's ``min`` or ``max`` of two ints: an ``Expr``, if they are or can be."""
    left, right = (_prepared(t, narrow(t, x)) for x in (left, right))
    prefers = operator.le if function is min else operator.ge
    if isinstance(keeps_left := compare(t, prefers, left, right), bool):
        return left if keeps_left else right
    ends = zip(interval(t, left), interval(t, right), strict=True)
    bounds = Interval(*map(function, ends))
    sizes = [as_expr(x) for x in (left, right) if isinstance(x, int | Expr)]
    # An expression spells a maximum by negating, which the least int64 cannot bear.
    if len(sizes) == 2 and all(is_safe_to_evaluate(t, x) for x in sizes):
        restrict(t, size := (minimum if function is min else maximum)(*sizes), bounds)
        return size
    dtype = INT64 if bounds.is_within(SIGNED) else UINT64
    words = (low_word(t, x, dtype) for x in (left, right))
    result = integer_from(t, t.map("where", dtype, keeps_left.node, *words), bounds)
    if isinstance(result, Expr):
        for size in sizes:
            t.sizes.assume(CONDITIONS[prefers](result, size))
    return result


def _reject_zero(t: Recorder, op: Any, divisor: Integer) -> None:
    raise_if(t, compare(t, operator.eq, divisor, 0), op, 1, 0)


def _exponent_of_two(number: Integer) -> int | None:
    is_power = isinstance(number, int) and number > 0 and number.bit_count() == 1
    return number.bit_length() - 1 if isinstance(number, int) and is_power else None


def _as_size(t: Recorder, op: Any, dividend: Integer, divisor: Integer) -> Expr | None:
    """The quotient or the remainder, if an expression can hold it."""
    sizes = [as_expr(x) for x in (dividend, divisor) if isinstance(x, int | Expr)]
    if len(sizes) < 2 or compare(t, operator.lt, divisor, 0) is not False:
        return None
    # Its normal form may have other operands than these.
    result: Expr = op(*sizes)
    steps = (result, *(x for atom in result.atoms for x in atom.operands))
    return result if all(x.atom or is_safe_to_evaluate(t, x) for x in steps) else None


def _common_words(t: Recorder, *numbers: Integer) -> list[Node]:
    """In the one dtype that is likeliest to hold them all."""
    each = [interval(t, x) for x in numbers]
    if all(x.is_within(UNSIGNED) for x in each):
        return [low_word(t, x, UINT64) for x in numbers]
    numbers = tuple(narrow(t, x) for x in numbers)
    is_signed = all(interval(t, x).is_within(SIGNED) for x in numbers)
    return [exact_word(t, x, INT64 if is_signed else UINT64) for x in numbers]


def floor_divide(t: Recorder, dividend: Integer, divisor: Integer) -> Integer:
    divisor = narrow(t, divisor)
    _reject_zero(t, operator.floordiv, divisor)
    count = _exponent_of_two(divisor)
    if count is not None and not isinstance(dividend, Expr):
        return _right_shift(t, dividend, count)
    if not interval(t, dividend).is_within(UNSIGNED):
        dividend = narrow(t, dividend)
    bounds = interval(t, dividend).over(interval(t, divisor))
    if (size := _as_size(t, operator.floordiv, dividend, divisor)) is not None:
        return as_symbolic(t, size)
    words = _common_words(t, dividend, divisor)
    if words[0].dtype == INT64 and bounds.high > SIGNED.high:
        is_least = compare(t, operator.eq, dividend, SIGNED.low)
        bail_out_if(t, every(t, is_least, compare(t, operator.eq, divisor, -1)))
    return integer_from(t, t.map("floor_divide", words[0].dtype, *words), bounds)


def remainder(t: Recorder, dividend: Integer, divisor: Integer) -> Integer:
    divisor = narrow(t, divisor)
    _reject_zero(t, operator.mod, divisor)
    if (size := _as_size(t, operator.mod, dividend, divisor)) is not None:
        return as_symbolic(t, size)
    if (count := _exponent_of_two(divisor)) is not None:
        return _bitwise(t, "bitwise_and", dividend, (1 << count) - 1)
    limits = interval(t, divisor)
    is_wide = not interval(t, dividend).is_within(SIGNED) and limits.is_within(SIGNED)
    if is_wide and (is_negative := compare(t, operator.lt, divisor, 0)) is not True:
        bail_out_if(t, is_negative)
        limits = limits.meet(UNSIGNED)
        modulus = divisor if isinstance(divisor, int) else node_of(t, divisor)
        node = residue(t, dividend, modulus)
    else:
        words = _common_words(t, dividend, divisor)
        node = t.map("remainder", words[0].dtype, *words)
    result = integer_from(t, node, interval(t, dividend).modulo(limits))
    if isinstance(result, Expr) and isinstance(divisor, Expr) and limits.low >= 0:
        t.sizes.assume(CONDITIONS[operator.lt](result, divisor))
    return result


def _true_divide(t: Recorder, dividend: Integer, divisor: Integer) -> GraphNumber:
    dividend, divisor = narrow(t, dividend), narrow(t, divisor)
    _reject_zero(t, operator.truediv, divisor)
    operands = dividend, divisor
    is_scaling = _exponent_of_two(divisor) is not None
    if is_scaling or all(magnitude(t, x) <= EXACT_IN_FLOAT for x in operands):
        return real(t, "divide", *operands)
    nodes = (node_of(t, x) for x in operands)
    return GraphNumber(t.map("rounded_quotient", FLOAT64, *nodes), float)


def _bitwise(t: Recorder, op: str, left: Integer, right: Integer) -> Integer:
    each = [_bounds_with_sign(t, x) for x in (left, right)]
    masks = [x.high for x in each if x.low >= 0]
    bits = max(max(x.high, ~x.low).bit_length() for x in each)
    bounds = Interval(0 if len(masks) == 2 else -(1 << bits), (1 << bits) - 1)
    if op == "bitwise_and" and masks:
        bounds = Interval(0, min(masks))
    return deferred(t, op, bounds, left, right)


def _bounds_with_sign(t: Recorder, number: Integer) -> Interval:
    bounds = interval(t, number)
    is_in_doubt = bounds.low < 0 and isinstance(number, Expr)
    if is_in_doubt and t.sizes.decide(CONDITIONS[operator.ge](number, 0), False):
        return bounds.meet(UNSIGNED)
    return bounds


def _shift_count(t: Recorder, op: Any, count: Integer) -> tuple[Any, Interval]:
    count = narrow(t, count)
    raise_if(t, compare(t, operator.lt, count, 0), op, 1, -1)
    bail_out_if(t, compare(t, operator.gt, count, SIGNED.high))
    return count, Interval(*(max(0, min(x, _MOST_BITS)) for x in interval(t, count)))


def _left_shift(t: Recorder, number: Integer, count: Integer) -> Integer:
    count, counts = _shift_count(t, operator.lshift, count)
    if isinstance(count, int) and count < 63 and isinstance(number, Expr):
        return multiply(t, number, 1 << count)
    scales = Interval(1 << counts.low, 1 << counts.high)
    return deferred(t, "left_shift", interval(t, number).times(scales), number, count)


def _right_shift(t: Recorder, number: Integer, count: Integer) -> Integer:
    count, counts = _shift_count(t, operator.rshift, count)
    if isinstance(count, int) and count < 63:
        size = _as_size(t, operator.floordiv, number, 1 << count)
        if size is not None:
            return as_symbolic(t, size)
    scales = Interval(1 << counts.low, 1 << counts.high)
    whole = interval(t, number)
    if not whole.is_within(UNSIGNED):
        has_words = isinstance(count, int) and 0 < count < 128 and fits_two_words(whole)
        if has_words and isinstance(number, WideInteger):
            return deferred(t, "right_shift", whole.over(scales), number, count)
        number = narrow(t, number)
        whole = interval(t, number)
    dtype = INT64 if whole.is_within(SIGNED) else UINT64
    word = low_word if whole.is_within(UNSIGNED) else exact_word
    nodes = word(t, number, dtype), low_word(t, count, dtype)
    return integer_from(t, t.map("right_shift", dtype, *nodes), whole.over(scales))


def power(t: Recorder, base: Integer, exponent: Integer) -> Any:
    exponent = narrow(t, exponent)
    is_negative = compare(t, operator.lt, exponent, 0)
    if is_negative is True:
        return floats.power(t, narrow(t, base), exponent)
    bail_out_if(t, some(t, is_negative, compare(t, operator.gt, exponent, SIGNED.high)))
    if isinstance(exponent, int) and exponent <= _LONGEST_PRODUCT:
        if exponent < 2:
            return base if exponent else 1
        root = power(t, base, exponent // 2)
        square = multiply(t, root, root)
        return multiply(t, square, base) if exponent % 2 else square
    if base == -1:
        return subtract(t, 1, multiply(t, 2, _bitwise(t, "bitwise_and", exponent, 1)))
    if base == 2:
        return _left_shift(t, 1, exponent)
    bases = interval(t, base)
    most = max(0, min(interval(t, exponent).high, _MOST_BITS))
    largest = max(bases.magnitude, 1) ** most
    bounds = Interval(0 if bases.low >= 0 else -largest, largest)
    return deferred(t, "power", bounds, base, exponent)


def modular_power(t: Recorder, *operands: Integer) -> Integer:
    """``pow(base, exponent, modulus)``. Inverses and signs are left to Python."""
    base, exponent, modulus = (_prepared(t, x) for x in operands)
    exponent, modulus = narrow(t, exponent), narrow(t, modulus)
    raise_if(t, compare(t, operator.eq, modulus, 0), pow, 1, 1, 0)
    for number in (exponent, modulus):
        bail_out_if(t, compare(t, operator.lt, number, 0))
        exact_word(t, number)
    whole = WideInteger("power", (base, exponent), -UNBOUNDED, UNBOUNDED)
    divisor = modulus if isinstance(modulus, int) else low_word(t, modulus)
    bounds = Interval(0, max(interval(t, modulus).high - 1, 0))
    return integer_from(t, residue(t, whole, divisor), bounds)


_LOGICAL: dict[Any, Callable[..., Any]] = {
    operator.and_: every,
    operator.or_: some,
    operator.xor: lambda t, *x: predicate(t, "not_equal", *(node_of(t, y) for y in x)),
}

_OPERATORS: dict[Any, Callable[..., Any]] = {
    operator.add: add,
    operator.sub: subtract,
    operator.mul: multiply,
    operator.pos: lambda t, x: x,
    operator.neg: lambda t, x: subtract(t, 0, x),
    operator.invert: lambda t, x: subtract(t, -1, x),
    operator.abs: _absolute,
    operator.floordiv: floor_divide,
    operator.mod: remainder,
    operator.truediv: _true_divide,
    operator.pow: power,
    operator.and_: lambda t, *x: _bitwise(t, "bitwise_and", *x),
    operator.or_: lambda t, *x: _bitwise(t, "bitwise_or", *x),
    operator.xor: lambda t, *x: _bitwise(t, "bitwise_xor", *x),
    operator.lshift: _left_shift,
    operator.rshift: _right_shift,
}
