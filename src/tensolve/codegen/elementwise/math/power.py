"""Powers and roots. A power that a float can hold exactly comes out exact."""

from functools import reduce
from math import inf, nan

from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.elementwise.ieee import (
    at_least,
    bias,
    bits,
    bits_of,
    clamp,
    copysign,
    fabs,
    from_bits,
    has_sign,
    is_finite,
    is_infinite,
    is_nan,
    narrowed,
    power_of_two,
    smallest_normal,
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
from tensolve.codegen.elementwise.math.exponential import extended_exp
from tensolve.codegen.elementwise.math.logarithm import (
    extended_log,
    is_not_positive_normal,
    split,
    split_normal,
)
from tensolve.codegen.elementwise.math.outline import with_rare_case
from tensolve.codegen.elementwise.math.short_powers import (
    ONE_STEP,
    ROUGH,
    is_short,
    short_power,
)
from tensolve.codegen.ir import U32, Value, Variable

# The logarithm is exact for the exponents 0 and 1, and nearly always for these.
_SHORTCUTS = (-1, 0.5, 2)
# From here on only the sign of an exponent counts, and its products could overflow.
_HUGE_EXPONENT = 2.0**64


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
        is_not_positive_normal(x) | ~(fabs(y) < _HUGE_EXPONENT),
        lambda x, y: [_positive_power(*split_normal(x), y)],
        lambda x, y: [_any_power(x, y)],
        [x, y],
    )[0]


def _positive_power(n: Value, f: Value, y: Value) -> Value:
    """``(2**n (1 + f)) ** y``. The logarithm needs more bits than the result."""
    if y.type.bits == 64:
        head, tail = extended_log(n, f)
        product, error = exact_product(head, y)
        return extended_exp(product, mul_add(tail, y, error))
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
    is_one = y.eq(0) | x.eq(1)
    # An order of floats raises a flag for NaN.
    missing = is_nan(x) | is_nan(y)
    x, y = missing.select(1, x), missing.select(1, y)
    size = fabs(x)
    ordinary = (size > 0) & (size < inf) & is_finite(y)
    bounded = ordinary.select(clamp(y, -_HUGE_EXPONENT, _HUGE_EXPONENT), 0)
    # Where an operand is zero or infinite, only the sign of y log|x| counts.
    limit = size.eq(1).select(1, ((size < 1) ^ (y < 0)).select(0, x.like(inf)))
    result = ordinary.select(_positive_power(*split(size), bounded), limit)
    whole = _is_integer(y)
    result = (has_sign(x) & whole & ~_is_integer(y * 0.5)).select(-result, result)
    invalid = (x < 0) & (x > -inf) & ~whole
    raise_flag_where(invalid | x.eq(0) & (y < 0) & is_finite(y))
    return is_one.select(1, (missing | invalid).select(nan, result))


def _rough_inverse_cbrt(x: Value) -> Value:
    """Within 4%, since the bits of a normal float are nearly its logarithm."""
    low = x.type.bits - 32
    offset = (4 * bits_of(1.0, x) // 3 - (bits_of(1.066, x) - bits_of(1.0, x))) >> low
    high = offset - (bits(x) >> low).resize(U32) // 3
    return from_bits(high.resize(bits(x).type) << low)


def cbrt(x: Value) -> Value:
    ordinary = is_finite(x) & x.ne(0)
    size = ordinary.select(fabs(x), 1)
    is_tiny = size < smallest_normal(x)
    size *= is_tiny.select(2.0**54, x.like(1))
    inverse = _rough_inverse_cbrt(size)
    for _ in range(2):  # Each triples the digits.
        error = mul_add(-(size * inverse), inverse * inverse, 1)
        inverse = mul_add(inverse * error, mul_add(error, 2 / 9, 1 / 3), inverse)
    guess = size * inverse * inverse
    root = mul_add(size / (guess * guess) - guess, 1 / 3, guess)
    root *= is_tiny.select(2.0**-18, x.like(1))
    return ordinary.select(copysign(root, x), x)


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
