"""The functions of ``math`` that take ints, and the methods of an int."""

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from tensolve.trace.arrays import GraphNumber
from tensolve.trace.numbers import integers
from tensolve.trace.numbers.comparisons import compare
from tensolve.trace.numbers.flags import bail_out_if, predicate, raise_if
from tensolve.trace.numbers.intervals import SIGNED, Interval, magnitude
from tensolve.trace.numbers.symbols import integer_from
from tensolve.trace.numbers.values import Integer, converted, node_of, real
from tensolve.trace.numbers.wide import deferred, exact_word, narrow
from tensolve.trace.recorder import BOOL, INT64, Recorder

OF_INTEGERS = (math.gcd, math.lcm, math.isqrt, math.factorial, math.comb, math.perm)


def apply_math(t: Recorder, function: Any, *numbers: Integer) -> Any:
    """None for a call that has no nodes."""
    match function.__name__, numbers:
        case "gcd", _:
            return reduce(partial(_gcd, t), _magnitude_if_alone(t, numbers))
        case "lcm", _:
            return reduce(partial(_lcm, t), _magnitude_if_alone(t, numbers))
        case "isqrt", [n]:
            return _root(t, n)
        case "factorial" | "perm", [n]:
            raise_if(t, compare(t, operator.lt, n, 0), function, -1)
            return _count(t, "falling_factorial", n, n)
        case "comb" | "perm" as name, [n, k]:
            raise_if(t, compare(t, operator.lt, n, 0), function, -1, 0)
            raise_if(t, compare(t, operator.lt, k, 0), function, 0, -1)
            return _count(
                t, "binomial" if name == "comb" else "falling_factorial", n, k
            )
    return None


def _magnitude_if_alone(t: Recorder, numbers: tuple[Integer, ...]) -> Any:
    return numbers if numbers[1:] else [integers.operate(t, operator.abs, *numbers)]


def _gcd(t: Recorder, left: Integer, right: Integer) -> Integer:
    operands = [narrow(t, x) for x in (left, right)]
    for number in operands:
        exact_word(t, number)
    largest = min(max(magnitude(t, x) for x in operands), -SIGNED.low)
    return deferred(t, "gcd", Interval(0, largest), *operands)


def _lcm(t: Recorder, left: Integer, right: Integer) -> Any:
    divisor = integers.integer_extreme(t, max, _gcd(t, left, right), 1)
    multiple = integers.multiply(t, integers.floor_divide(t, left, divisor), right)
    return integers.operate(t, operator.abs, multiple)


def _root(t: Recorder, number: Integer) -> Integer:
    """The root of the nearest float is never too small, and at most 1 too large."""
    raise_if(t, compare(t, operator.lt, number, 0), math.isqrt, -1)
    node = exact_word(t, number)
    guess = t.map("truncate", INT64, real(t, "sqrt", number).node)
    is_large = t.map("greater", BOOL, t.map("square", INT64, guess), node)
    root = t.map("subtract", INT64, guess, t.cast(is_large, INT64))
    return integer_from(t, root, Interval(0, math.isqrt(magnitude(t, number))))


def _count(t: Recorder, op: str, n: Integer, k: Integer) -> Integer:
    count = t.map(op, INT64, exact_word(t, n), exact_word(t, k))
    bail_out_if(t, predicate(t, "less", count, t.constant(0, INT64)))
    return integer_from(t, count, Interval(0, SIGNED.high))


def count_bits(t: Recorder, name: str, number: Any) -> Integer:
    """``bit_length`` or ``bit_count``."""
    is_bool = isinstance(number, GraphNumber) and number.kind is bool
    node = converted(t, number, INT64) if is_bool else node_of(t, number)
    op = "bitwise_count" if name == "bit_count" else name
    most = magnitude(t, number).bit_length()
    return integer_from(t, t.map(op, np.dtype(np.uint8), node), Interval(0, most))
