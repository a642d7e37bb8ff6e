"""The exact remainder of floats, and the floored division that NumPy builds on it."""

from math import inf, nan

from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.elementwise.ieee import (
    bits,
    copysign,
    fabs,
    fraction_bits,
    ldexp,
    narrowed,
    signed,
    widened,
)
from tensolve.codegen.elementwise.math.arithmetic import fused
from tensolve.codegen.elementwise.math.outline import with_rare_case
from tensolve.codegen.ir import F64, Value, Variable


def fmod(a: Value, b: Value) -> Value:
    dividend, divisor = fabs(a), fabs(b)
    # The quotient must be an exact integer, and its product clear of both limits.
    edge = {32: 2.0**100, 64: 2.0**900}[a.type.bits]
    extreme = (divisor > edge) | (divisor < 1 / edge) & (divisor > 0)
    long = (dividend * 2.0 ** -fraction_bits(a) >= divisor) & (divisor > 0)

    def short_division(dividend: Value, divisor: Value) -> list[Value]:
        rest = fused(-(dividend / divisor).intrinsic("trunc"), divisor, dividend)
        return [(rest < 0).select(rest + divisor, rest)]

    (rest,) = with_rare_case(
        "fmod",
        extreme | long,
        short_division,
        lambda a, b: [narrowed(_long_division(widened(a), widened(b)), a)],
        [dividend, divisor],
        scalar=True,
    )
    return copysign(rest, a)


def _integer_and_exponent(x: Value) -> tuple[Value, Value]:
    field = (bits(x) >> 52).intrinsic("umax", 1)
    return bits(x) - (field - 1 << 52), signed(field) - 1075


def _long_division(a: Value, b: Value) -> Value:
    """The remainder of float64 magnitudes, eleven bits of the quotient at a time."""
    dividend, high = _integer_and_exponent(a)
    divisor, low = _integer_and_exponent(b)
    divisor = divisor.intrinsic("umax", 1)
    rest = Variable(dividend % divisor)
    with a.function.loop(low, high, 11) as done:
        rest.set((rest.get() << (high - done).intrinsic("smin", 11)) % divisor)
    result = (a < b).select(a, ldexp(rest.get().convert("sitofp", F64), low))
    raise_flag_where(a.eq(inf) | b.eq(0))
    return ((a < inf) & (b > 0)).select(result, nan)


def _rounds_up(rest: Value, b: Value) -> Value:
    """Whether the truncated quotient that left ``rest`` is above the floored one."""
    return rest.ne(0) & ((b < 0) ^ (rest < 0))


def remainder(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    return rest.eq(0).select(copysign(0, b), rest + _rounds_up(rest, b).select(b, 0))


def floor_divide(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    quotient = (a - rest) / b
    quotient = _rounds_up(rest, b).select(quotient - 1, quotient)
    below = quotient.intrinsic("floor")
    nearest = (quotient - below > 0.5).select(below + 1, below)
    ratio = a / b
    return b.eq(0).select(ratio, quotient.eq(0).select(copysign(0, ratio), nearest))
