"""Between Python's kinds of number, and from NumPy's scalars to them."""

import math
import operator
from typing import Any

import numpy as np

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import DType, Node, Returned
from tensolve.trace.aborts import PlainRaises
from tensolve.trace.arithmetic import arithmetic, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.eager import Method
from tensolve.trace.numbers import integers
from tensolve.trace.numbers.comparisons import compare, is_outside
from tensolve.trace.numbers.complexes import from_parts
from tensolve.trace.numbers.flags import (
    as_flag,
    bail_out_if,
    every,
    in_python,
    negation,
    raise_if,
)
from tensolve.trace.numbers.intervals import Interval
from tensolve.trace.numbers.symbols import integer_from
from tensolve.trace.numbers.values import (
    COMPLEX128,
    UINT64,
    converted,
    is_integer,
    node_of,
    real,
    type_of,
)
from tensolve.trace.recorder import FLOAT64, INT64, Recorder, qualified_name
from tensolve.trace.sizes import MAX_INTEGER

ROUNDINGS: dict[Any, str | None] = {
    **dict.fromkeys([int, math.trunc]),
    math.floor: "floor",
    math.ceil: "ceil",
    round: "rint",
}
_MOST_EXACT_DIGITS = 22


def item(t: Recorder, value: Any) -> Any:
    """The Python number that a scalar, or an array of no axes, holds."""
    if not isinstance(value, Array):
        return value
    if value.ndim:
        raise TypeError("only an array of no axes is a number")
    if is_eager(t, value):
        return arithmetic(t, Method("item"), value)
    node, kind = t.snapshot(value.node), kind_of(value.dtype)
    if kind == "b":
        return as_flag(node)
    if kind in "iu":
        return integer_from(t, node)
    python = float if kind == "f" else complex
    return GraphNumber(t.cast(node, np.dtype(python)), python)


def as_real(t: Recorder, value: Any) -> Any:
    """What a function of ``math`` makes of an argument."""
    number = item(t, value)
    if type_of(number) not in (bool, int, float):
        raise TypeError("it is not given a real number")
    return as_float(t, number) if isinstance(value, Array) else number


def as_float(t: Recorder, number: Any) -> Any:
    if type_of(number) is float:
        return number
    if is_eager(t, number):
        return arithmetic(t, float, number)
    return GraphNumber(converted(t, number, FLOAT64), float)


def convert(t: Recorder, kind: type, *values: Any) -> Any:
    """``int``, ``float`` or ``complex`` of values that are not all known."""
    if kind is complex and len(values) == 2:
        return from_parts(t, *(as_real(t, x) for x in values))
    (value,) = values
    if kind is float:
        return as_float(t, as_real(t, value))
    number = item(t, value)
    if kind is complex:
        return GraphNumber(converted(t, number, COMPLEX128), complex)
    if type_of(number) is complex:
        raise TypeError("a complex number is not real")
    return to_integer(t, int, number)


def to_integer(t: Recorder, function: Any, number: Any) -> Any:
    """One of the ``ROUNDINGS``. Python takes over where it raises, too."""
    if type_of(number) is complex:
        raise PlainRaises
    if is_integer(number):
        return integers.operate(t, operator.pos, number)
    limit = float(MAX_INTEGER)
    fits = compare(t, operator.lt, real(t, "absolute", number), limit)
    bail_out_if(t, negation(t, fits))
    if op := ROUNDINGS[function]:
        number = real(t, op, number)
    node = t.map("truncate", INT64, node_of(t, number))
    return integer_from(t, node, Interval(1 - MAX_INTEGER, MAX_INTEGER - 1))


def to_dtype(t: Recorder, number: Any, dtype: DType, is_strict: bool) -> Node:
    """As NumPy takes a Python number.

    Where it ``is_strict``, one that does not fit an integer dtype is an error. Other
    functions wrap it, clip it or choose another dtype, and are left to do so.
    """
    if type_of(number) is complex and dtype.kind not in "cb":
        raise TypeError("a complex number is not real")
    if dtype.kind not in "iu":
        return converted(t, number, dtype)
    if is_integer(number):
        is_unfit = is_outside(t, number, dtype)
    else:
        whole, (low, high) = real(t, "trunc", number), Interval.of(dtype)
        inside = (operator.ge, float(low)), (operator.lt, float(high + 1))
        is_unfit = negation(
            t, every(t, *(compare(t, op, whole, x) for op, x in inside))
        )
    if is_strict and (node_of(t, number).dtype, dtype) != (UINT64, INT64):
        raise_if(t, is_unfit, store, number, dtype.name)
    else:
        bail_out_if(t, is_unfit)
    with t.warnings.silence():
        return converted(t, number, dtype)


def store(number: float, dtype: str) -> None:
    np.empty(1, dtype)[0] = number


def round_to_digits(t: Recorder, number: Any, digits: Any) -> Any:
    """Python rounds the exact decimal, which a plain scaling does not imitate."""
    if type_of(number) is not float:
        is_kept = is_integer(number) and compare(t, operator.ge, digits, 0) is True
        return to_integer(t, int, number) if is_kept else None
    limits = (operator.ge, 0), (operator.le, _MOST_EXACT_DIGITS)
    is_short = all(compare(t, op, digits, limit) is True for op, limit in limits)
    if is_short and is_eager(t, digits):
        return real(t, "round_scaled", number, arithmetic(t, _power_of_ten, digits))
    return left_to_python(t, round, number, digits)


def _power_of_ten(count: int) -> float:
    return float(10**count)


def left_to_python(t: Recorder, function: Any, *numbers: Any) -> GraphNumber:
    """A call between kernels, of a function that gives a float."""
    arguments = qualified_name(function), *(node_of(t, x) for x in numbers)
    returns = [Returned((), FLOAT64, ())]
    (node,) = t.library(qualified_name(in_python), arguments, returns, may_raise=True)
    return GraphNumber(node, float)
