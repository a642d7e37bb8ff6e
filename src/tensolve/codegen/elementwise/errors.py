"""Where NumPy reports a floating-point error, told from operands and result.

As in IEEE 754, NaN from operands with none is invalid, and infinity from finite
operands is a division by zero at a pole and an overflow elsewhere. The rest of this
module is where NumPy's loops depart from that.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from tensolve.codegen.elementwise.casts import is_out_of_range, truth
from tensolve.codegen.elementwise.complexes import smith
from tensolve.codegen.elementwise.ieee import is_finite, is_infinite, is_nan
from tensolve.codegen.elementwise.integers import division_overflows, with_overflow
from tensolve.codegen.elementwise.operations import apply, nan_objection
from tensolve.codegen.elementwise.representation import Number
from tensolve.codegen.ir import Value
from tensolve.graph.dtypes import is_bfloat16
from tensolve.graph.float_errors import possible_errors
from tensolve.graph.nodes import DType, unqualified

Errors: TypeAlias = dict[str, Value]

_FLOAT32 = np.dtype(np.float32)


def float_errors(
    op: str,
    dtypes: Sequence[DType],
    dtype: DType,
    operands: Sequence[Number],
    result: Number,
) -> Errors:
    """For each of ``possible_errors``, the lanes in which NumPy reports it.

    ``result`` is what ``apply`` gave for these operands.
    """
    possible = possible_errors(op, dtypes, dtype)
    if not possible:
        return {}
    op = unqualified(op)
    objection = nan_objection(op, dtypes[0], operands)
    if objection is not None and dtype.kind == "b":
        return {"invalid": objection}
    if is_bfloat16(dtype):
        # ml_dtypes computes in float32, and rounds to bfloat16 without a word.
        dtypes = [_FLOAT32 if x == dtype else x for x in dtypes]
        result = apply(op, operands, dtypes, _FLOAT32)
    if op == "cast":
        errors = _of_cast(operands[0], result)
    elif dtypes[0].kind == "c":
        errors = _of_complexes(op, operands, result)
    elif dtypes[0].kind in "iu":
        errors = _of_integers(op, [x for (x,) in operands], result[0])
    else:
        errors = _of_floats(op, dtype, [x for (x,) in operands], result[0])
    if objection is not None:
        errors["invalid"] |= objection
    return {name: errors[name] for name in sorted(possible)}


def _any(conditions: Iterable[Value]) -> Value:
    return reduce(operator.or_, conditions)


def _all_finite(parts: Iterable[Value]) -> Value:
    return reduce(operator.and_, map(is_finite, parts))


def _by_ieee(
    operands: Sequence[Value], result: Number, pole: Value | None = None
) -> Errors:
    floats = [x for x in operands if x.type.kind == "float"]
    invalid = _any(map(is_nan, result)) & ~_any(map(is_nan, floats))
    infinite = _any(map(is_infinite, result)) & _all_finite(floats)
    if pole is None:
        return {"divide": infinite, "over": infinite, "invalid": invalid}
    return {"divide": infinite & pole, "over": infinite & ~pole, "invalid": invalid}


def _in_either(parts: Iterable[Errors]) -> Errors:
    return reduce(lambda a, b: {name: a[name] | b[name] for name in a}, parts)


def _of_cast(number: Number, result: Number) -> Errors:
    if result[0].type.kind != "float":
        return {"invalid": is_out_of_range(number[0], result[0].type)}
    if number[0].type.kind != "float":
        return {"over": is_infinite(result[0])}
    return _in_either(_by_ieee([x], (y,)) for x, y in zip(number, result, strict=False))


# The operand that is zero at the pole, of the operations that can also overflow.
_ZERO_AT_POLE = {
    **dict.fromkeys(["divide", "floor_divide"], 1),
    **dict.fromkeys(["reciprocal", "power", "float_power"], 0),
}


def _of_floats(
    op: str, dtype: DType, operands: Sequence[Value], result: Value
) -> Errors:
    pole = operands[_ZERO_AT_POLE[op]].eq(0) if op in _ZERO_AT_POLE else None
    errors = _by_ieee(operands, (result,), pole)
    if op == "floor_divide" and dtype != np.float16:
        # NumPy subtracts its floor from the quotient. float16 overflows only later.
        errors["invalid"] |= errors["over"]
    elif op == "nextafter":
        errors["over"] = is_infinite(result) & is_finite(operands[0])
    elif op in ("logaddexp", "logaddexp2"):
        errors = _by_ieee(operands, (operands[0] - operands[1],))
        errors["invalid"] = is_nan(result) & ~_any(map(is_nan, operands))
    return errors


def _of_complexes(op: str, operands: Sequence[Number], result: Number) -> Errors:
    if op in ("add", "subtract"):
        parts = zip(*operands, result, strict=True)
        return _in_either(_by_ieee([a, b], (c,)) for a, b, c in parts)
    flat = [part for z in operands for part in z]
    errors = _by_ieee(flat, result)
    # An infinity on the way may have become NaN.
    errors["over"] = _all_finite(flat) & ~_all_finite(result)
    if op in ("power", "float_power"):
        errors["over"] &= truth(operands[0])
    elif op == "log1p":
        errors["divide"] &= result[0] < 0
        errors["over"] &= result[0] > 0
    elif op in ("divide", "reciprocal"):
        w = operands[-1]
        at_pole = ~truth(w)
        errors["over"] &= ~at_pole
        errors["over"] |= _all_finite(w) & is_infinite(smith(w)[2])
        # NumPy compares the parts of the divisor, and C's `>=` objects to NaN.
        errors["invalid"] |= _any(map(is_nan, w))
        errors["divide"] = at_pole & _any(is_finite(x) & x.ne(0) for x in operands[0])
    return errors


def _wraps(op: str) -> Callable[[Value, Value, Value], Value]:
    return lambda a, b, _: with_overflow(op, a, b)[1]


_WRAPS: dict[str, Callable[..., Value]] = {
    "add": _wraps("add"),
    "subtract": _wraps("sub"),
    "multiply": _wraps("mul"),
    "negative": lambda x, _: with_overflow("sub", x.like(0), x)[1],
    "absolute": lambda _, size: size < 0,
    "floor_divide": lambda a, b, _: division_overflows(a, b),
}


def _of_integers(op: str, operands: Sequence[Value], result: Value) -> Errors:
    # The reciprocal is taken in floats, and its infinity is then an invalid integer.
    errors = dict.fromkeys(["divide", "invalid"], operands[-1].eq(0))
    if op in _WRAPS:
        errors["over"] = _WRAPS[op](*operands, result)
    return errors
