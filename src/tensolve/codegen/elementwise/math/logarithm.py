"""Logarithms and inverse hyperbolic functions, from ``x = 2**n (1 + f)``.

With ``s = f / (2 + f)``, ``log(1 + f)`` is ``2 atanh(s)``.
"""

import math
from collections.abc import Callable
from math import inf, nan

from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.elementwise.ieee import (
    at_least,
    at_most,
    bias,
    bits,
    bits_of,
    clamp,
    copysign,
    fabs,
    fraction_bits,
    from_bits,
    is_nan,
    narrowed,
    signed,
    smallest_normal,
    sqrt,
    widened,
)
from tensolve.codegen.elementwise.math.arithmetic import (
    exact_product,
    exact_sum,
    fused,
    mul_add,
    polynomial,
)
from tensolve.codegen.elementwise.math.coefficients import (
    LN2,
    LOG,
    LOG10_E,
    LOG_TAIL,
    THIRD,
)
from tensolve.codegen.elementwise.math.exponential import LOG_2, exp, exp2
from tensolve.codegen.elementwise.math.outline import with_rare_case
from tensolve.codegen.ir import Value

# Past this, x * x + 1 rounds to x * x.
HUGE = 2.0**28


def is_not_positive_normal(x: Value) -> Value:
    # Shifting the smallest normal to the most negative integer needs one comparison.
    shift = (1 << x.type.bits - 1) - bits_of(smallest_normal(x), x)
    return signed(bits(x) + shift) > bits_of(inf, x) + shift - 1


def split_normal(x: Value) -> tuple[Value, Value]:
    """``n`` and ``f``, with ``1 + f`` within a factor of sqrt(2) from 1."""
    fraction, start = fraction_bits(x), bits_of(math.sqrt(0.5), x)
    moved = bits(x) + (bits_of(1, x) - start)
    shifter = 2.0**fraction
    n = from_bits(moved >> fraction | bits_of(shifter, x)) - (shifter + bias(x))
    return n, from_bits((moved & (1 << fraction) - 1) + start) - 1


def split(x: Value) -> tuple[Value, Value]:
    """As ``split_normal``, for subnormal numbers too."""
    subnormal = x < smallest_normal(x)
    n, f = split_normal(x * subnormal.select(2.0 ** fraction_bits(x), x.like(1)))
    return subnormal.select(n - fraction_bits(x), n), f


def with_limits(result: Value, x: Value) -> Value:
    """A logarithm, put right where ``x`` is not positive and finite."""
    limit = x.eq(0).select(-inf, (x < 0).select(nan, x))
    return ((x > 0) & (x < inf)).select(result, limit)


def _log1p_reduced(f: Value) -> Value:
    s = f / (f + 2)
    square = s * s
    # 2 s is f - s f, which leaves the division's rounding in a small term.
    return mul_add(s, mul_add(square, polynomial(square, LOG), -f), f)


def _natural(n: Value, f: Value) -> Value:
    return mul_add(n, LOG_2, _log1p_reduced(f))


def _binary(n: Value, f: Value) -> Value:
    return mul_add(_log1p_reduced(f), 1 / LOG_2, n)


def _decimal(n: Value, f: Value) -> Value:
    """Precise enough that a power of ten gives its exponent exactly."""
    high, low = LOG10_E[64]
    if f.type.bits == 32:
        return narrowed(_natural(widened(n), widened(f)) * high, f)
    head, tail = extended_log(n, f)
    product, error = exact_product(head, high)
    return product + mul_add(head, low, mul_add(tail, high, error))


def extended_log(n: Value, f: Value) -> tuple[Value, Value]:
    """The logarithm to 64 bits, as the sum of two float64."""
    inverse = 1 / (f + 2)
    s = f * inverse
    s_error = fused(-s, f, f - (s + s)) * inverse
    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(s, square)
    third, third_error = THIRD[64]
    term, small = exact_product(cube, third)
    small = mul_add(mul_add(s, square_error, cube_error), third, small)
    slope = mul_add(square, square + 1, 1)
    small = mul_add(s_error, slope, small)
    high, low = LN2[64]
    small = mul_add(n, low / 2, small)
    series = mul_add(square, polynomial(square, LOG_TAIL), third_error)

    total, first_error = exact_sum(n * (high / 2), s)
    total, second_error = exact_sum(total, term)
    rest = mul_add(cube, series, small + first_error + second_error)
    head, tail = exact_sum(total, rest)
    return head + head, tail + tail


def _logarithm(
    name: str, x: Value, of: Callable[[Value, Value], Value], flagged: bool = True
) -> Value:
    def general(x: Value) -> list[Value]:
        # An order of floats raises a flag for NaN.
        number = is_nan(x).select(1, x)
        if flagged:
            raise_flag_where(number <= 0)
        return [is_nan(x).select(x, with_limits(of(*split(fabs(number))), number))]

    return with_rare_case(
        name,
        is_not_positive_normal(x),
        lambda x: [of(*split_normal(x))],
        general,
        [x],
    )[0]


def log(x: Value) -> Value:
    return _logarithm("log", x, _natural)


def precise_log(x: Value) -> Value:
    """In float64, correctly rounded for nearly all operands."""
    return _logarithm("precise_log", x, lambda n, f: extended_log(n, f)[0])


def unflagged_log(x: Value) -> Value:
    """For SciPy's functions, which report no errors."""
    return _logarithm("unflagged_log", x, _natural, flagged=False)


def log2(x: Value) -> Value:
    return _logarithm("log2", x, _binary)


def log10(x: Value) -> Value:
    return _logarithm("log10", x, _decimal)


def log1p(x: Value) -> Value:
    total = x + 1
    n, f = split_normal(total)
    # Near zero x itself is the exact f; elsewhere the lost part is a small slope.
    near = n.eq(0)
    lost = near.select(0, (x - (total - 1)) / total)
    result = mul_add(n, LOG_2, _log1p_reduced(near.select(x, f)) + lost)
    # NaN below -1, with its flag. At -1 itself, the slope has raised one.
    limit = total.eq(0).select(-inf, mul_add(total, inf, inf))
    return ((total > 0) & (total < inf)).select(copysign(result, x), limit)


def _log1p_or_doubled(usual: Value, x: Value) -> Value:
    """``log1p(usual)``, or ``log(2 x)`` where ``x`` is too large to square."""
    huge = x > HUGE
    result = log1p(huge.select(x - 1, usual))
    return huge.select(result + LOG_2, result)


def arcsinh(x: Value) -> Value:
    size = fabs(x)
    bounded = at_most(size, HUGE)
    square = bounded * bounded
    return copysign(_log1p_or_doubled(size + square / (sqrt(square + 1) + 1), size), x)


def arccosh(x: Value) -> Value:
    # Below 1, the root is of a negative number.
    over = clamp(x - 1, -1, HUGE)
    return _log1p_or_doubled(over + sqrt(mul_add(over, over, over + over)), x)


def arctanh(x: Value) -> Value:
    # Above 1, the logarithm is of a negative number.
    size = at_most(fabs(x), 2)
    doubled = size + size
    # This is 2 x / (1 - x), with the rounding errors in a term that is small near 0.
    result = log1p(mul_add(doubled, size / (1 - size), doubled)) * 0.5
    return copysign(result, x)


def _distance(a: Value, b: Value) -> Value:
    """``|a - b|``, which is zero between equal infinities."""
    same = a.eq(b)
    return fabs(same.select(0, a) - same.select(0, b))


def logaddexp(a: Value, b: Value) -> Value:
    return at_least(a, b) + log1p(exp(-_distance(a, b)))


def logaddexp2(a: Value, b: Value) -> Value:
    return mul_add(log1p(exp2(-_distance(a, b))), 1 / LOG_2, at_least(a, b))
