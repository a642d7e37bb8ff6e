"""The functions of ``math`` that take floats. They raise where NumPy's would warn."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tensolve.trace.arithmetic import REAL_FUNCTIONS
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.numbers import floats
from tensolve.trace.numbers.comparisons import compare
from tensolve.trace.numbers.conversions import as_float, left_to_python
from tensolve.trace.numbers.flags import Flag, every, negation, raise_if, some
from tensolve.trace.numbers.floats import classify, overflow_threshold, overflows
from tensolve.trace.numbers.symbols import integer_from
from tensolve.trace.numbers.values import converted, real
from tensolve.trace.numbers.wide import exact_word
from tensolve.trace.recorder import FLOAT64, Recorder

Test = Callable[[Recorder, Any], Flag]


def _bound(op: Any, limit: float, of_size: bool = False) -> Test:
    return lambda t, x: compare(t, op, real(t, "absolute", x) if of_size else x, limit)


def _is_infinite(t: Recorder, x: Any) -> Flag:
    return classify(t, math.isinf, x)


def _is_pole_of_gamma(t: Recorder, x: Any) -> Flag:
    return every(t, compare(t, operator.le, x, 0), floats.is_whole(t, x))


_OUTSIDE_DOMAIN: dict[Any, Test] = {
    math.sqrt: floats.is_negative,
    **dict.fromkeys([math.log, math.log2, math.log10], _bound(operator.le, 0)),
    math.log1p: _bound(operator.le, -1),
    **dict.fromkeys([math.sin, math.cos, math.tan], _is_infinite),
    **dict.fromkeys([math.asin, math.acos], _bound(operator.gt, 1, of_size=True)),
    math.acosh: _bound(operator.lt, 1),
    math.atanh: _bound(operator.ge, 1, of_size=True),
    math.lgamma: _is_pole_of_gamma,
}
_GROWS_ONE_WAY = (math.exp, math.exp2, math.expm1, math.lgamma)
_GROWS_BOTH_WAYS = (math.sinh, math.cosh)

_UFUNCS: dict[Any, str] = {
    **REAL_FUNCTIONS,
    **{x: x.__name__ for x in (math.erf, math.erfc, math.degrees, math.radians)},
    math.fabs: "absolute",
    math.lgamma: "lgamma",
}
_OF_TWO: dict[Any, str] = {
    math.atan2: "arctan2",
    math.copysign: "copysign",
    math.nextafter: "nextafter",
}
_INT32 = np.dtype(np.int32)


def apply_math(t: Recorder, function: Any, *numbers: Any) -> Any:
    """On real Python numbers. None for a call that has no nodes."""
    match function.__name__, numbers:
        case _, [x] if function in _UFUNCS:
            return _of_one(t, function, x)
        case _, [_, _] if function in _OF_TWO:
            return real(t, _OF_TWO[function], *numbers)
        case "isnan" | "isinf" | "isfinite", [x]:
            return classify(t, function, x)
        case "log", [_, _]:
            logarithms = (_of_one(t, function, x) for x in numbers)
            return floats.operate(t, operator.truediv, *logarithms)
        case "pow", [base, exponent]:
            return floats.power(t, base, exponent, function)
        case "hypot", _:
            return length(t, *numbers)
        case "fmod", [x, y]:
            is_invalid = some(t, _is_infinite(t, x), compare(t, operator.eq, y, 0))
            known = (negation(t, classify(t, math.isnan, z)) for z in numbers)
            raise_if(t, every(t, is_invalid, *known), function, 1.0, 0.0)
            return real(t, "fmod", x, y)
        case "modf", [x]:
            return real(t, "modf_fraction", x), real(t, "trunc", x)
        case "frexp", [x]:
            exponent = t.map("frexp_exponent", _INT32, converted(t, x, FLOAT64))
            return real(t, "frexp_mantissa", x), integer_from(t, exponent)
        case "gamma", [x]:
            return _gamma(t, x)
        case "remainder" | "ulp" | "fma", _:
            return left_to_python(t, function, *numbers)
    return None


def _of_one(t: Recorder, function: Any, x: Any) -> GraphNumber:
    if function in _OUTSIDE_DOMAIN:
        raise_if(t, _OUTSIDE_DOMAIN[function](t, x), function, x)
    if function in (*_GROWS_ONE_WAY, *_GROWS_BOTH_WAYS):
        size = real(t, "absolute", x) if function in _GROWS_BOTH_WAYS else x
        _reject_large(t, function, as_float(t, size))
    return real(t, _UFUNCS[function], x)


def _reject_large(t: Recorder, function: Any, size: Any) -> None:
    threshold = overflow_threshold(function, 1.0, math.inf)
    raise_if(t, floats.reaches(t, size, threshold), function, threshold)


def _gamma(t: Recorder, x: Any) -> GraphNumber:
    x = as_float(t, x)
    is_invalid = some(t, _is_pole_of_gamma(t, x), compare(t, operator.eq, x, -math.inf))
    raise_if(t, is_invalid, math.gamma, x)
    result = real(t, "gamma", x)
    raise_if(t, overflows(t, result, x), math.gamma, floats.LARGEST)
    return result


def length(t: Recorder, first: Any, *others: Any) -> GraphNumber:
    start = real(t, "absolute", first)
    return reduce(lambda total, x: real(t, "hypot", total, x), others, start)


def scale(t: Recorder, x: Any, exponent: Any) -> GraphNumber:
    """``math.ldexp``."""
    node = t.map("ldexp", FLOAT64, converted(t, x, FLOAT64), exact_word(t, exponent))
    result = GraphNumber(node, float)
    raise_if(t, overflows(t, result, x), math.ldexp, floats.LARGEST, 1)
    return result


def is_close(
    t: Recorder, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0
) -> Flag:
    is_invalid = some(t, *(compare(t, operator.lt, x, 0) for x in (rel_tol, abs_tol)))
    raise_if(t, is_invalid, reject_tolerance)
    a, b = as_float(t, a), as_float(t, b)
    gap = real(t, "absolute", real(t, "subtract", b, a))
    allowed = [real(t, "absolute", real(t, "multiply", rel_tol, x)) for x in (a, b)]
    is_near = some(t, *(compare(t, operator.le, gap, x) for x in (*allowed, abs_tol)))
    is_finite = negation(t, some(t, _is_infinite(t, a), _is_infinite(t, b)))
    return some(t, compare(t, operator.eq, a, b), every(t, is_finite, is_near))


def reject_tolerance() -> None:
    math.isclose(0, 0, rel_tol=-1)
