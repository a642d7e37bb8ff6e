"""Exponentials and hyperbolic functions, from ``x = n log(2) + r``."""

import math

from tensolve.codegen.elementwise.ieee import (
    at_most,
    bias,
    clamp,
    copysign,
    fabs,
    flip_sign,
    fraction_bits,
    power_of_two,
    sign_bit,
)
from tensolve.codegen.elementwise.math.arithmetic import (
    exact_product,
    exact_sum,
    mul_add,
    nearest_integer,
    odd_polynomial,
    polynomial,
)
from tensolve.codegen.elementwise.math.coefficients import (
    COTH,
    EXP,
    EXP_TAIL,
    EXPM1,
    LN2,
    SINH,
)
from tensolve.codegen.ir import Value

LOG_2 = math.log(2)


def _reach(x: Value) -> int:
    """A power of two that is past both overflow and underflow."""
    return bias(x) + fraction_bits(x) + 4


def _scale(x: Value, exponent: Value) -> Value:
    """Multiply by a power of two, given with twice the bias, in two normal steps."""
    half = exponent >> 1
    return x * power_of_two(half) * power_of_two(exponent - half)


def _expm1_reduced(r: Value) -> Value:
    return mul_add(r * r, polynomial(r, EXPM1), r)


def _reduce(x: Value, offset: int) -> tuple[Value, Value]:
    """``r``, and a pattern that ends in ``n + offset``."""
    n, exponent = nearest_integer(x, 1 / LOG_2, offset)
    high, low = LN2[x.type.bits]
    return mul_add(n, -low, mul_add(n, -high, x)), exponent


def exp(x: Value) -> Value:
    limit = _reach(x) * LOG_2
    r, exponent = _reduce(clamp(x, -limit, limit), 2 * bias(x))
    return _scale(mul_add(r, polynomial(r, EXP), 1), exponent)


def precise_exp(x: Value, tail: Value | None = None, doublings: int = 0) -> Value:
    """``exp(x + tail) * 2**doublings`` within 1 ULP, so exact where it can be."""
    limit = _reach(x) * LOG_2
    bounded = clamp(x, -limit, limit)
    n, exponent = nearest_integer(bounded, 1 / LOG_2, 2 * bias(x) + doublings)
    high, low = LN2[x.type.bits]
    head = mul_add(n, -high, bounded)
    rest = n * -low
    if tail is not None:
        rest += bounded.eq(x).select(tail, 0)
    r = head + rest
    return _scale(head + mul_add(r * r, polynomial(r, EXPM1), rest) + 1, exponent)


def extended_exp(x: Value, tail: Value) -> Value:
    """``exp(x + tail)`` in float64, correctly rounded for nearly all operands."""
    limit = _reach(x) * LOG_2
    bounded = clamp(x, -limit, limit)
    n, exponent = nearest_integer(bounded, 1 / LOG_2, 2 * bias(x))
    high, low = LN2[64]
    r = mul_add(n, -high, bounded)
    rest = mul_add(n, -low, bounded.eq(x).select(tail, 0))
    # The terms up to the square are summed exactly, and the others are small.
    half_square, square_error = exact_product(r, r * 0.5)
    linear, first_error = exact_sum(r.like(1), r)
    total, second_error = exact_sum(linear, half_square)
    small = mul_add(
        r * half_square, polynomial(r, EXP_TAIL), first_error + square_error
    )
    small = mul_add(total + small, rest, small + second_error)
    return _scale(total + small, exponent)


def exp2(x: Value) -> Value:
    bounded = clamp(x, -_reach(x), _reach(x))
    n, exponent = nearest_integer(bounded, 1, 2 * bias(x))
    return _scale(_expm1_reduced((bounded - n) * LOG_2) + 1, exponent)


def expm1(x: Value) -> Value:
    precision = fraction_bits(x) + 3
    bounded = clamp(x, -precision * LOG_2, (bias(x) + 1.25) * LOG_2)
    # Half of 2**n, which exists even where the result is about to overflow.
    r, exponent = _reduce(bounded, bias(x) - 1)
    half = power_of_two(exponent)
    result = mul_add(_expm1_reduced(r), half, half - 0.5) * 2
    return (fabs(x) < 2.0**-precision).select(x, result)


def sinh(x: Value) -> Value:
    size = fabs(x)
    half = precise_exp(size, doublings=-1)
    small = odd_polynomial(size, size * size, SINH)
    return copysign((size < 1).select(small, half - 0.25 / half), x)


def cosh(x: Value) -> Value:
    half = precise_exp(fabs(x), doublings=-1)
    return half + 0.25 / half


def tanh(x: Value) -> Value:
    """With ``c = r coth(r / 2)``, ``exp(r)`` is ``(c + r) / (c - r)``.

    So the one division that tanh needs anyway halves the polynomial.
    """
    size = at_most(fabs(x), (fraction_bits(x) + 4) * LOG_2 / 2)
    doubled = size + size
    n, exponent = nearest_integer(doubled, 1 / LOG_2, bias(x))
    # One part of log(2) is enough: tanh flattens faster than the error grows.
    r = mul_add(n, -LOG_2, doubled)
    square = r * r
    c = mul_add(square, polynomial(square, COTH), 2)
    scale, rising = power_of_two(exponent), c + r
    ratio = mul_add(scale - 1, rising, r + r) / mul_add(scale, rising, c - r)
    return flip_sign(ratio, sign_bit(x))
