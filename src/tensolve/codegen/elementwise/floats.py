"""Operations on real floats. All but the math functions match NumPy to the bit."""

import operator
from collections.abc import Callable
from functools import partial
from math import inf, nan

import numpy as np

from tensolve.codegen.elementwise import half, ieee, remainders
from tensolve.codegen.elementwise.flags import compare_quietly, raise_flag_where
from tensolve.codegen.elementwise.ieee import copysign, fabs, is_nan
from tensolve.codegen.elementwise.integers import COMPARISONS
from tensolve.codegen.elementwise.math import (
    exponential,
    logarithm,
    power,
    special,
    trigonometric,
)
from tensolve.codegen.ir import I32, Operand, Value

POWERS = ("power", "float_power", "rough power")


_ORDERS = {"less": "olt", "less_equal": "ole", "greater": "ogt", "greater_equal": "oge"}


def _less(a: Value, b: Operand) -> Value:
    return compare_quietly("olt", a, a.like(b))


def _greater(a: Value, b: Operand) -> Value:
    return compare_quietly("ogt", a, a.like(b))


def _maximum(a: Value, b: Value) -> Value:
    if b.is_constant and a.function.module.quiet:
        # LLVM folds the test of a constant, which leaves two instructions here too.
        return (compare_quietly("ugt", a, b) & ~is_nan(b)).select(a, b)
    return is_nan(a).select(a, ieee.at_least(b, a))


def _minimum(a: Value, b: Value) -> Value:
    if b.is_constant and a.function.module.quiet:
        return (compare_quietly("ult", a, b) & ~is_nan(b)).select(a, b)
    return is_nan(a).select(a, ieee.at_most(b, a))


def _swapped(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, b: function(b, a)


def _sign(x: Value) -> Value:
    return _greater(fabs(x), 0).select(copysign(1, x), x + 0)


def _heaviside(x: Value, at_zero: Value) -> Value:
    return x.eq(0).select(at_zero, _greater(x, 0).select(1, _less(x, 0).select(0, x)))


def _modf_fraction(x: Value) -> Value:
    return copysign(ieee.is_infinite(x).select(0, x - x.intrinsic("trunc")), x)


def _rescale(x: Value, numerator: float, denominator: float) -> Value:
    """NumPy works out the factor in the operand's own precision."""
    return x * (x.like(numerator) / denominator)


def _nextafter(
    x: Value,
    towards: Value,
    encode: Callable[[Value], Value] = ieee.bits,
    decode: Callable[[Value], Value] = ieee.from_bits,
) -> Value:
    start = encode(x.eq(0).select(copysign(0, towards), x))
    outwards = x.eq(0) | ((x < towards) ^ (x < 0))
    moved = decode(outwards.select(start + 1, start - 1))
    result = (is_nan(x) | is_nan(towards)).select(
        nan, x.eq(towards).select(towards, moved)
    )
    raise_flag_where(ieee.is_infinite(result) & ieee.is_finite(x))
    return result


def _half_nextafter(x: Value, towards: Value) -> Value:
    return x.eq(towards).select(x, _nextafter(x, towards, half.encode, half.decode))


def _spacing(x: Value) -> Value:
    return _nextafter(x, (x < 0).select(-inf, x.like(inf))) - x


def _half_spacing(x: Value) -> Value:
    """Unlike the wider floats, NumPy's float16 measures upwards on both sides."""
    return ieee.is_finite(x).select(_half_nextafter(x, x.like(inf)) - x, nan)


def _frexp_exponent(x: Value) -> Value:
    exponent = ieee.frexp(x)[1].resize(I32)
    # C leaves it open for what is not finite. Windows says -1, and others 0.
    special = int(np.frexp(np.inf)[1])
    return ieee.is_finite(x).select(exponent, special) if special else exponent


FLOAT: dict[str, Callable[..., Value]] = {
    **COMPARISONS,
    **{name: partial(compare_quietly, order) for name, order in _ORDERS.items()},
    **dict.fromkeys(["positive", "conjugate", "real"], lambda x: x),
    **dict.fromkeys(["absolute", "fabs"], fabs),
    **dict.fromkeys(POWERS, power.power),
    **dict.fromkeys(["radians", "deg2rad"], lambda x: _rescale(x, np.pi, 180)),
    **dict.fromkeys(["degrees", "rad2deg"], lambda x: _rescale(x, 180, np.pi)),
    **{
        name: operator.methodcaller("intrinsic", name)
        for name in ("floor", "ceil", "trunc", "rint", "sqrt")
    },
    "imag": lambda x: x.like(0),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "floor_divide": remainders.floor_divide,
    "remainder": remainders.remainder,
    "fmod": remainders.fmod,
    "maximum": _maximum,
    "minimum": _minimum,
    "ordered maximum": ieee.at_least,
    "ordered minimum": ieee.at_most,
    "fmax": lambda a, b: (_greater(a, b) | is_nan(b)).select(a, b),
    "fmin": lambda a, b: (_less(a, b) | is_nan(b)).select(a, b),
    "clip": lambda x, low, high: _minimum(high, _maximum(low, x)),
    "sign": _sign,
    "heaviside": _heaviside,
    "copysign": copysign,
    "signbit": ieee.has_sign,
    "isnan": is_nan,
    "isinf": ieee.is_infinite,
    "isfinite": ieee.is_finite,
    "nextafter": _nextafter,
    "spacing": _spacing,
    "ldexp": ieee.ldexp,
    "frexp_mantissa": lambda x: ieee.frexp(x)[0],
    "frexp_exponent": _frexp_exponent,
    "modf_fraction": _modf_fraction,
    "cbrt": power.cbrt,
    "hypot": power.hypot,
    "exp": exponential.exp,
    "precise exp": lambda x: exponential.extended_exp(x, x.like(0)),
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "log": logarithm.log,
    "precise log": logarithm.precise_log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "logaddexp": logarithm.logaddexp,
    "logaddexp2": logarithm.logaddexp2,
    "arcsinh": logarithm.arcsinh,
    "arccosh": logarithm.arccosh,
    "arctanh": logarithm.arctanh,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "arcsin": trigonometric.arcsin,
    "arccos": trigonometric.arccos,
    "arctan": trigonometric.arctan,
    "arctan2": trigonometric.arctan2,
    "erf": special.erf,
    "erfc": special.erfc,
    "expit": special.expit,
    "logit": special.logit,
    "xlogy": special.xlogy,
    "gammaln": special.gammaln,
}

HALF: dict[str, Callable[..., Value]] = {
    **FLOAT,
    # Of equal zeros NumPy takes the first here, and the second in wider floats.
    **{op: _swapped(FLOAT[op]) for op in ("maximum", "minimum", "fmax", "fmin")},
    "nextafter": _half_nextafter,
    "spacing": _half_spacing,
}
