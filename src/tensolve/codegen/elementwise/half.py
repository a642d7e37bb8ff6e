"""float16, held in float32 and converted without instructions that some CPUs lack."""

from math import inf

from tensolve.codegen.elementwise.ieee import (
    bias,
    bits,
    bits_of,
    clamp,
    copysign,
    fabs,
    fraction_bits,
    from_bits,
    signed,
)
from tensolve.codegen.ir import F16, F32, U16, U32, Value

SMALLEST_NORMAL = 2.0**-14

_SIGN, _INFINITY = 0x8000, 0x7C00
_EXTRA_BITS = 13
_REBIAS = (127 - 15) << 23


def rounded(x: Value) -> Value:
    """The float16 value nearest to a float32 or float64, in the same type."""
    if x.function.module.gpu:
        return x.convert("fptrunc", F16).convert("fpext", x.type)
    size = fabs(x)
    binade = clamp(from_bits(bits(x) & bits_of(inf, x)), SMALLEST_NORMAL, 2.0**16)
    # The last place of this sum is the last place of a float16.
    shifter = binade * 2.0 ** (fraction_bits(x) - 10)
    nearest = size + shifter - shifter
    # Scaled so, what is too large for float16 overflows here too, and raises the flag.
    headroom = 2.0 ** (bias(x) - 15)
    return copysign(nearest * headroom * (1 / headroom), x)


def decode(pattern: Value) -> Value:
    if pattern.function.module.gpu:
        return pattern.bitcast(F16.times(pattern.type.lanes)).convert("fpext", F32)
    wide = pattern.resize(U32)
    size = wide & _SIGN - 1
    normal = (size << _EXTRA_BITS) + _REBIAS
    subnormal = bits(from_bits(size | bits_of(0.5, size)) - 0.5)
    result = (size >= _INFINITY).select(normal + _REBIAS, normal)
    result = (size < 0x400).select(subnormal, result)
    return from_bits(result | (wide & _SIGN) << 16)


def encode(x: Value) -> Value:
    """The pattern of a float32 that holds a float16 value."""
    if x.function.module.gpu:
        return bits(x.convert("fptrunc", F16))
    size = fabs(x)
    normal = bits(size) - _REBIAS
    # As integers, since an order of floats raises a flag for NaN.
    finite, subnormal = (signed(size) < bits_of(y, x) for y in (inf, SMALLEST_NORMAL))
    result = finite.select(normal, normal - _REBIAS) >> _EXTRA_BITS
    result = subnormal.select(bits(size + 0.5), result)
    return (result | bits(x) >> 16 & _SIGN).resize(U16)
