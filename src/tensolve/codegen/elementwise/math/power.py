"""Powers and roots. A power that a float can hold exactly comes out exact."""

from functools import reduce
from math import inf, nan

from tensolve.codegen.elementwise.ieee import (
    at_least,
    bias,
    clamp,
    copysign,
    fabs,
    has_sign,
    is_finite,
    is_infinite,
    narrowed,
    power_of_two,
    sqrt,
    widened,
)
from tensolve.codegen.elementwise.math.arithmetic import (
    exact_product,
    mul_add,
    nearest_integer,
    polynomial,
)
from tensolve.codegen.elementwise.math.coefficients import SHORT_EXP2, SHORT_LOG2
from tensolve.codegen.elementwise.math.exponential import exp, extended_exp
from tensolve.codegen.elementwise.math.logarithm import (
    extended_log,
    is_not_positive_normal,
    log,
    split,
    split_normal,
    with_limits,
)
from tensolve.codegen.elementwise.math.outline import with_rare_case
from tensolve.codegen.elementwise.math.short_powers import (
    ONE_STEP,
    ROUGH,
    is_short,
    short_power,
)
from tensolve.codegen.ir import Value, Variable

# The logarithm is exact for the exponents 0 and 1, and nearly always for these.
_SHORTCUTS = (-1, 0.5, 2)


def power(x: Value, y: Value) -> Value:
    """For an exponent that is not known when compiling."""
    takes = {exponent: y.eq(exponent) for exponent in _SHORTCUTS}
    short = reduce(Value.__or__, takes.values())
    result = Variable(_by_logarithm(x, y))
    with x.function.when(short.any(), rare=True):
        for exponent, taken in takes.items():
            step = ONE_STEP[exponent](taken.select(x, 1))
            result.set(taken.select(step, result.get()))
    return result.get()


def constant_power(x: Value, y: float, rough: bool = False) -> Value:
    if rough and y in ROUGH:
        return ROUGH[y](x)
    return short_power(x, y) if is_short(y) else _by_logarithm(x, x.like(y))


def _by_logarithm(x: Value, y: Value) -> Value:
    return with_rare_case(
        "power",
        is_not_positive_normal(x) | ~is_finite(y),
        lambda x, y: [_positive_power(*split_normal(x), y)],
        lambda x, y: [_any_power(x, y)],
        [x, y],
    )[0]


def _positive_power(n: Value, f: Value, y: Value) -> Value:
    """``(2**n (1 + f)) ** y``. The logarithm needs more bits than the result."""
    if y.type.bits == 64:
        head, tail = extended_log(n, f)
        # Without a fused multiply-add, splitting the largest floats would overflow.
        bounded = y if y.function.module.fma else clamp(y, -1e300, 1e300)
        product, error = exact_product(head, bounded)
        return extended_exp(product, mul_add(tail, bounded, error))
    f = widened(f)
    s = f / (f + 2)
    log2 = mul_add(s, polynomial(s * s, SHORT_LOG2), widened(n))
    product = clamp(log2 * widened(y), -200, 200)
    whole, exponent = nearest_integer(product, 1, bias(product))
    r = product - whole
    return narrowed(
        mul_add(r, polynomial(r, SHORT_EXP2), 1) * power_of_two(exponent), y
    )


def _is_integer(x: Value) -> Value:
    return x.intrinsic("trunc").eq(x)


def _any_power(x: Value, y: Value) -> Value:
    size = fabs(x)
    # Where an operand is zero or not finite, only the sign of y log|x| counts.
    direction = with_limits(size - 1, size) * y
    limit = (direction < 0).select(0, fabs(direction))
    ordinary = (size > 0) & (size < inf) & is_finite(y)
    result = ordinary.select(_positive_power(*split(size), y), limit)
    result = (y.eq(0) | size.eq(1) & (is_infinite(y) | (x > 0))).select(1, result)
    whole = _is_integer(y)
    result = (has_sign(x) & whole & ~_is_integer(y * 0.5)).select(-result, result)
    return ((x < 0) & (x > -inf) & ~whole).select(nan, result)


def cbrt(x: Value) -> Value:
    size = fabs(x)
    guess = exp(log(size) * (1 / 3))
    root = mul_add(size / (guess * guess) - guess, 1 / 3, guess)
    return ((size > 0) & (size < inf)).select(copysign(root, x), x)


def hypot(x: Value, y: Value) -> Value:
    larger = at_least(fabs(x), fabs(y))
    edge, step = 2.0 ** (bias(x) // 3), 2.0 ** (bias(x) * 3 // 4)
    scale = (larger > edge).select(
        1 / step, (larger < 1 / edge).select(step, x.like(1))
    )
    a, b = x * scale, y * scale
    # Unfused, so that the order of the operands does not matter.
    length = sqrt(a * a + b * b) / scale
    return (is_infinite(x) | is_infinite(y)).select(inf, length)
