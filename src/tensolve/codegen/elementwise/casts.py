"""Conversions between dtypes, with NumPy's results on x86 where C leaves them open."""

from collections.abc import Callable

import numpy as np

from tensolve.codegen.elementwise import bfloat, half
from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.elementwise.ieee import bits, bits_of, fabs, from_bits, signed
from tensolve.codegen.elementwise.representation import Number, register
from tensolve.codegen.ir import F32, I32, I64, U32, Type, Value, Variable
from tensolve.graph.dtypes import is_bfloat16
from tensolve.graph.nodes import DType


def cast(number: Number, source: DType, to: DType) -> Number:
    if source == to:
        return number
    if to.kind == "b":
        return (truth(number),)
    if is_bfloat16(to):
        x = number[0]
        return (bfloat.rounded(x if x.type.kind == "float" else convert(x, F32)),)
    if to == np.float16 and number[0].type.kind == "float":
        # Before narrowing, so that a float64 is rounded once.
        return (convert(half.rounded(number[0]), register(to)),)
    real = convert(number[0], register(to))
    if to.kind != "c":
        return (half.rounded(real) if to == np.float16 else real,)
    return real, convert(number[1], register(to)) if len(number) == 2 else real.like(0)


def truth(number: Number) -> Value:
    if len(number) == 2:
        return number[0].ne(0) | number[1].ne(0)
    return number[0] if number[0].type.kind == "bool" else number[0].ne(0)


def convert(x: Value, to: Type) -> Value:
    """One part as an integer or float of another type."""
    if x.type.kind != "float":
        if to.kind != "float":
            return x.resize(to)
        if x.type.kind == "int" and _goes_lane_by_lane(x, to):
            return _float_of_halves(x)
        return x.convert("sitofp" if x.type.kind == "int" else "uitofp", to)
    if to.kind != "float":
        return _float_to_integer(x, to.times(1))
    if x.type.bits == to.bits:
        return x
    return x.convert("fpext" if x.type.bits < to.bits else "fptrunc", to)


def is_out_of_range(x: Value, to: Type) -> Value:
    """Where a float is invalid as an integer. Short of that, it wraps in silence."""
    through = _converted_as(to)
    limit = 2.0 ** (through.bits - 1)
    return ~((x + limit > -1) & (x < (2 * limit if _has_upper_half(to) else limit)))


def _converted_as(to: Type) -> Type:
    """x86 converts floats to these two types only."""
    return I64 if to.bits == 64 else I32


def _has_upper_half(to: Type) -> bool:
    """Whether it reaches past the type that it is converted as."""
    return to.kind == "uint" and to.bits >= U32.bits


def _float_to_integer(x: Value, to: Type) -> Value:
    through = _converted_as(to)
    if not _has_upper_half(to):
        return truncate(x, through, _as_on_x86).resize(to)
    top = 1 << to.bits - 1
    high = x >= top
    low = bits(truncate(high.select(x - top, x), through, _as_on_x86))
    return high.select(low ^ top, low)


def _goes_lane_by_lane(x: Value, to: Type) -> bool:
    """Whether LLVM would convert it so, for want of an instruction."""
    is_wide = x.type.bits == to.bits == 64
    return is_wide and x.type.lanes >= 4 and not x.function.module.converts


def _float_of_halves(x: Value) -> Value:
    """Each half fills the fraction of a large float, and their sum rounds once."""
    pattern = bits(x)
    high = from_bits((pattern >> 32) ^ (0x453 << 52 | 1 << 31))
    low = from_bits(pattern & 0xFFFFFFFF | 0x433 << 52)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low


def truncate(x: Value, to: Type, general: Callable[[Value, Type], Value]) -> Value:
    """``general`` converts any value, but perhaps lane by lane."""
    if not _goes_lane_by_lane(x, to):
        return general(x, to)
    # Added to this, a small whole number shows in the low bits of the fraction.
    shift, is_small = 1.5 * 2.0**52, fabs(x) < 2.0**51
    shifted = is_small.select(x, 0).intrinsic("trunc") + shift
    result = Variable(signed(bits(shifted) - bits_of(shift, x)))
    with x.function.when((~is_small).any(), rare=True):
        result.set(general(x, to))
    return result.get()


def _as_on_x86(x: Value, to: Type) -> Value:
    """What does not fit becomes the most negative integer, where LLVM gives poison."""
    limit = 2.0 ** (to.bits - 1)
    fits = fabs(x) < limit
    result = fits.select(x, -limit).convert("fptosi", to)
    if not x.function.module.gpu:
        with x.function.when((~fits).any(), rare=True):
            raise_flag_where(is_out_of_range(x, to))
    return result
