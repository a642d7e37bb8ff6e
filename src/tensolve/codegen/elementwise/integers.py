"""Operations on bools and integers. They wrap, and division by zero gives zero."""

import operator
from collections.abc import Callable

from tensolve.codegen.elementwise.casts import convert
from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.ir import BOOL, F32, F64, I32, U8, Value, Variable

_SHIFTER, _SHIFTER_BITS = 1.5 * 2**52, 0x4338 << 48


def _unsigned(x: Value) -> Value:
    return x.bitcast(x.type.as_kind("uint"))


def _absolute(x: Value) -> Value:
    return x.intrinsic("smax", -x) if x.type.kind == "int" else x


def _maximum(a: Value, b: Value) -> Value:
    return a.intrinsic("smax" if a.type.kind == "int" else "umax", b)


def _minimum(a: Value, b: Value) -> Value:
    return a.intrinsic("smin" if a.type.kind == "int" else "umin", b)


def _sign(x: Value) -> Value:
    return _minimum(_maximum(x, x.like(-1)) if x.type.kind == "int" else x, x.like(1))


def _comparison(compare: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    """``compare``, extended to an int64 beside a uint64."""

    def exact(a: Value, b: Value) -> Value:
        if a.type.kind == b.type.kind:
            return compare(a, b)
        left_is_signed = a.type.kind == "int"
        negative = (a if left_is_signed else b) < 0
        if_negative = compare(a.like(not left_is_signed), a.like(left_is_signed))
        return negative.select(if_negative, compare(_unsigned(a), _unsigned(b)))

    return exact


def _left_shift(x: Value, count: Value) -> Value:
    width = x.type.bits
    return (_unsigned(count) < width).select(x << (count & width - 1), 0)


def _right_shift(x: Value, count: Value) -> Value:
    width = x.type.bits
    shifted = x >> count.intrinsic("umin", width - 1)
    return shifted if x.type.kind == "int" else (count < width).select(shifted, 0)


def _quotient_in_floats(a: Value, b: Value) -> Value:
    """Only floats divide in vectors. These are wide enough to be exact."""
    wide = F64 if a.type.bits == 32 else F32
    return (convert(a, wide) / convert(b, wide)).convert("fptosi", I32).resize(a.type)


def _wide_quotient(a: Value, b: Value) -> Value:
    """No vector divides 64-bit integers, but most are small enough for floats.

    Adding the bits of ``_SHIFTER`` converts those, which AVX2 has no instruction for.
    """
    shifter = a.like(_SHIFTER_BITS)
    reach = 1 << 50 if a.type.kind == "int" else 0
    is_large = (_unsigned((a + reach) | (b + reach)) >> 51).ne(0).any()
    quotient = Variable(a)
    with a.function.when(is_large, rare=True):
        quotient.set(a // b)
    with a.function.when(~is_large):
        real = F64.times(a.type.lanes)
        x, y = ((v + shifter).bitcast(real) - _SHIFTER for v in (a, b))
        whole = (x / y).intrinsic("trunc") + _SHIFTER
        quotient.set(whole.bitcast(a.type) - shifter)
    return quotient.get()


def _truncated_quotient(a: Value, b: Value) -> Value:
    """``a / b`` rounded towards zero, and ``a`` where ``b`` is zero."""
    signed = a.type.kind == "int"
    # The hardware traps on zero, and on the most negative number over -1.
    traps = _unsigned(b + 1) < 2 if signed else b.eq(0)
    module = a.function.module
    if a.type.bits == 64 and a.type.lanes > 1 and module.fma and not module.gpu:
        quotient = _wide_quotient(a, traps.select(1, b))
    elif a.type.bits == 64 or b.is_constant:
        quotient = a // traps.select(1, b)
    elif a.type.bits == 32 and not signed:
        # Only a quotient by 1 can be invalid as an int32.
        quotient = (b < 2).select(a, _quotient_in_floats(a, b.intrinsic("umax", 2)))
    else:
        quotient = _quotient_in_floats(a, traps.select(1, b))
    return b.eq(-1).select(-a, quotient) if signed else quotient


def _fmod(a: Value, b: Value) -> Value:
    return b.eq(0).select(0, a - _truncated_quotient(a, b) * b)


def _floor_divide(a: Value, b: Value) -> Value:
    quotient = _truncated_quotient(a, b)
    if a.type.kind == "int":
        rounded_up = (quotient * b).ne(a) & ((a ^ b) < 0)
        quotient = rounded_up.select(quotient - 1, quotient)
    return b.eq(0).select(0, quotient)


def _remainder(a: Value, b: Value) -> Value:
    rest = _fmod(a, b)
    if a.type.kind == "uint":
        return rest
    return (rest.ne(0) & ((rest ^ b) < 0)).select(rest + b, rest)


def with_overflow(op: str, a: Value, b: Value) -> tuple[Value, Value]:
    """A wrapping ``add``, ``sub`` or ``mul``, and whether it wrapped."""
    function, flag = a.function, BOOL.times(a.type.lanes)
    sign, pair = "s" if a.type.kind == "int" else "u", f"{{{a.type}, {flag}}}"
    name = f"llvm.{sign}{op}.with.overflow.{a.type.suffix}"
    function.module.declare(name, f"declare {pair} @{name}({a.type}, {a.type})")
    both = function.emit(a.type, f"call {pair} @{name}({a}, {b})")
    extract = f"extractvalue {pair} {both.text}"
    return function.emit(a.type, f"{extract}, 0"), function.emit(flag, f"{extract}, 1")


def is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1


def divide_by_power_of_two(x: Value, divisor: int) -> tuple[Value, Value]:
    """The floored quotient and its remainder, whatever the sign of ``x``."""
    return x >> divisor.bit_length() - 1, x & divisor - 1


def division_overflows(a: Value, b: Value) -> Value:
    return a.eq(1 << a.type.bits - 1) & b.eq(-1)


def _flagging(divide: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    """``divide``, with a flag where NumPy reports the divisor."""

    def flagged(a: Value, b: Value) -> Value:
        result, reported = divide(a, b), b.eq(0)
        if divide is _floor_divide and a.type.kind == "int":
            reported |= division_overflows(a, b)
        raise_flag_where(reported)
        return result

    return flagged


def _power(base: Value, exponent: Value) -> Value:
    result, square = Variable(base.like(1)), Variable(base)
    rest = Variable(_unsigned(exponent))
    with base.function.loop_while(lambda: rest.get().ne(0).any()):
        result.set(result.get() * (rest.get() & 1).ne(0).select(square.get(), 1))
        square.set(square.get() * square.get())
        rest.set(rest.get() >> 1)
    return result.get()


def _gcd(a: Value, b: Value) -> Value:
    larger, smaller = (Variable(_unsigned(_absolute(x))) for x in (a, b))
    with a.function.loop_while(lambda: smaller.get().ne(0).any()):
        dividend, divisor = larger.get(), smaller.get()
        larger.set(divisor.eq(0).select(dividend, divisor))
        smaller.set(_fmod(dividend, divisor))
    return larger.get().bitcast(a.type)


def _lcm(a: Value, b: Value) -> Value:
    share = _truncated_quotient(_unsigned(_absolute(a)), _unsigned(_gcd(a, b)))
    return share.bitcast(a.type) * _absolute(b)


COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "equal": Value.eq,
    "not_equal": Value.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

DIVISIONS: dict[str, Callable[[Value, Value], Value]] = {
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": _fmod,
}
"""They raise no flag, which is right for any divisor but 0 and -1."""

INTEGER: dict[str, Callable[..., Value]] = {
    **{name: _comparison(compare) for name, compare in COMPARISONS.items()},
    **dict.fromkeys(
        ["positive", "conjugate", "real", "floor", "ceil", "trunc"], lambda x: x
    ),
    **dict.fromkeys(["maximum", "fmax"], _maximum),
    **dict.fromkeys(["minimum", "fmin"], _minimum),
    **dict.fromkeys(["isnan", "isinf"], lambda x: x.ne(x)),
    "isfinite": lambda x: x.eq(x),
    "imag": lambda x: x.like(0),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": _absolute,
    "sign": _sign,
    "square": lambda x: x * x,
    "reciprocal": lambda x: convert(1 / convert(x, F32), x.type),
    "clip": lambda x, low, high: _minimum(_maximum(x, low), high),
    "wrap": lambda index, extent: (index < 0).select(index + extent, index),
    **{name: _flagging(divide) for name, divide in DIVISIONS.items()},
    "power": _power,
    "gcd": _gcd,
    "lcm": _lcm,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": _left_shift,
    "right_shift": _right_shift,
    "bitwise_count": lambda x: _absolute(x).intrinsic("ctpop").resize(U8),
}

BOOLEAN: dict[str, Callable[..., Value]] = {
    **INTEGER,
    "add": operator.or_,
    "maximum": operator.or_,
    "fmax": operator.or_,
    "multiply": operator.and_,
    "minimum": operator.and_,
    "fmin": operator.and_,
    "clip": lambda x, low, high: (x | low) & high,
}
