"""The anatomy of float32 and float64 values: fields, classes and powers of two."""

from math import inf

import numpy as np

from tensolve.codegen.ir import BOOL, F32, F64, Operand, Value


def fraction_bits(x: Value) -> int:
    return {32: 23, 64: 52}[x.type.bits]


def bias(x: Value) -> int:
    return {32: 127, 64: 1023}[x.type.bits]


def smallest_normal(x: Value) -> float:
    return 2.0 ** (1 - bias(x))


def bits(x: Value) -> Value:
    return x.bitcast(x.type.as_kind("uint"))


def from_bits(pattern: Value) -> Value:
    return pattern.bitcast(pattern.type.as_kind("float"))


def signed(pattern: Value) -> Value:
    return pattern.bitcast(pattern.type.as_kind("int"))


def bits_of(number: float, like: Value) -> int:
    """The pattern of a constant in the format of ``like``."""
    size = like.type.bits // 8
    return int(np.array(number, f"f{size}").view(f"u{size}"))


def widened(x: Value) -> Value:
    return x.convert("fpext", F64) if x.type.bits == 32 else x


def narrowed(wide: Value, like: Value) -> Value:
    """A float64 rounded to the format of ``like``."""
    return wide.convert("fptrunc", F32) if like.type.bits == 32 else wide


def fabs(x: Value) -> Value:
    return x.intrinsic("fabs")


def sqrt(x: Value) -> Value:
    return x.intrinsic("sqrt")


def copysign(x: Operand, sign: Value) -> Value:
    return sign.like(x).intrinsic("copysign", sign)


def sign_bit(x: Value) -> Value:
    """The sign, left in its place."""
    return bits(x) & (1 << x.type.bits - 1)


def flip_sign(x: Value, sign: Value) -> Value:
    """``x``, negated where ``sign`` has its one bit set."""
    return from_bits(bits(x) ^ sign)


def has_sign(x: Value) -> Value:
    return signed(x) < 0


def is_nan(x: Value) -> Value:
    return _compare("uno", x, x)


def is_infinite(x: Value) -> Value:
    return fabs(x).eq(inf)


def is_finite(x: Value) -> Value:
    return fabs(x) < inf


def is_not_finite(x: Value) -> Value:
    magnitude = fabs(x)
    return _compare("ueq", magnitude, magnitude.like(inf))


def are_ordered(x: Value, y: Value) -> Value:
    """Whether neither is NaN."""
    if x.type != y.type:
        return x.eq(x) & y.eq(y)
    return _compare("ord", x, y)


def _compare(predicate: str, x: Value, y: Value) -> Value:
    return x.function.emit(BOOL.times(x.type.lanes), f"fcmp {predicate} {x}, {y.text}")


def at_most(x: Value, limit: Operand) -> Value:
    """One instruction on x86. It gives ``x`` if either is NaN."""
    return (x > limit).select(limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    """One instruction on x86. It gives ``x`` if either is NaN."""
    return (x < limit).select(limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    return at_most(at_least(x, low), high)


def power_of_two(biased: Value) -> Value:
    """The float with this exponent field. Bits that it has no room for drop out."""
    return from_bits(biased << fraction_bits(biased))


def frexp(x: Value) -> tuple[Value, Value]:
    """A mantissa in [1/2, 1) and a signed exponent as wide as ``x``."""
    fraction = fraction_bits(x)
    subnormal = fabs(x) < smallest_normal(x)
    normal = x * subnormal.select(2.0**fraction, x.like(1))
    field = signed(bits(fabs(normal)) >> fraction)
    exponent = subnormal.select(field - fraction, field) - (bias(x) - 1)
    mantissa = from_bits(bits(normal) & ~bits_of(inf, x) | bits_of(0.5, x))
    ordinary = is_finite(x) & x.ne(0)
    return ordinary.select(mantissa, x), ordinary.select(exponent, 0)


def ldexp(x: Value, exponent: Value) -> Value:
    """``x * 2**exponent``, rounded once."""
    mantissa, own = frexp(x)
    reach = 4 * bias(x)
    shift = exponent.intrinsic("smax", -reach).intrinsic("smin", reach)
    # Half of the total leaves the mantissa normal, so only the second step rounds.
    limit = 2 * bias(x) - 4
    total = (own + shift.resize(own.type)).intrinsic("smax", -limit)
    total = total.intrinsic("smin", limit)
    half = total >> 1
    first, second = power_of_two(half + bias(x)), power_of_two(total - half + bias(x))
    return mantissa * first * second
