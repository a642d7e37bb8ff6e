"""Arithmetic, logic and bit fields. Opcodes shared with floats are passed on."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tensolve.ptxsim.decoder import Decoder, decodes, on_halves
from tensolve.ptxsim.formats import DTYPES, INTEGERS, Array, bits_of
from tensolve.ptxsim.frame import Frame, Step
from tensolve.ptxsim.instructions import floats
from tensolve.ptxsim.syntax import Register


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _quotient(a: Array, b: Array) -> Array:
    """Rounded towards zero. What a GPU gives for a zero divisor is not specified."""
    exact: Array = (a - np.fmod(a, b)) // b
    return np.where(b == 0, ~np.zeros(1, a.dtype), exact)


def _high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        wide = np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")
        return np.asarray(wide >> 8 * a.itemsize).astype(a.dtype)
    (a1, a0), (b1, b0) = ((x >> 32, x & 0xFFFFFFFF) for x in map(_unsigned, (a, b)))
    middle = a1 * b0 + (a0 * b0 >> 32)
    other = a0 * b1 + (middle & 0xFFFFFFFF)
    high: Array = (a1 * b1 + (middle >> 32) + (other >> 32)).view(a.dtype)
    if a.dtype.kind == "i":
        high -= (a >> 63 & b) + (b >> 63 & a)
    return high


def _bit_length(x: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | x >> shift
    return _population(x)


def _population(x: Array) -> Array:
    count: Array = np.bitwise_count(x).astype(np.uint32)
    return count


_PLAIN: dict[str, tuple[int, Callable[..., Array]]] = {
    "add": (2, np.add),
    "sub": (2, np.subtract),
    "div": (2, _quotient),
    "rem": (2, np.fmod),
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "abs": (1, np.abs),
    "neg": (1, np.negative),
    "and": (2, np.bitwise_and),
    "or": (2, np.bitwise_or),
    "xor": (2, np.bitwise_xor),
    "not": (1, np.invert),
}


def _rectified(function: Callable[..., Array], a: Array, b: Array) -> Array:
    return function(a, b).clip(min=0)


@decodes(*_PLAIN)
def _plain(d: Decoder) -> Step:
    type = d.take(*INTEGERS, "pred", "s16x2", "u16x2")
    if type is None:
        return floats.arithmetic(d)
    arity, function = _PLAIN[d.name]
    if d.name in ("min", "max") and type in ("s32", "s16x2") and d.take("relu"):
        function = partial(_rectified, function)
    return d.compute(type, [type] * arity, on_halves(function, type))


@decodes("mul", "mad")
def _multiply(d: Decoder) -> Step:
    type = d.take(*INTEGERS)
    if type is None:
        return floats.arithmetic(d)
    part = d.need("lo", "hi", *(["wide"] if bits_of(type) < 64 else []))
    result = f"{type[0]}{2 * bits_of(type)}" if part == "wide" else type
    dtype = DTYPES[result]
    products: dict[str, Callable[..., Array]] = {
        "lo": np.multiply,
        "hi": _high_product,
        "wide": lambda a, b: a.astype(dtype) * b.astype(dtype),
    }
    product = products[part]
    if d.name == "mul":
        return d.compute(result, [type, type], product)
    return d.compute(result, [type, type, result], lambda a, b, c: product(a, b) + c)


@decodes("add.cc", "sub.cc", "addc", "subc", "addc.cc", "subc.cc")
def _with_carry(d: Decoder) -> Step:
    type = f"u{bits_of(d.need(*INTEGERS))}"
    first, *others = d.exactly(3)
    write, (left, right) = d.target(first, type), (d.source(o, type) for o in others)
    flag = d.bindings.slot(Register(d.bindings.module.scope, "carry", 1))
    d.reads.append(flag)
    adds, takes, gives = d.name[:3] == "add", d.name[3] == "c", d.name.endswith(".cc")

    def step(frame: Frame) -> None:
        a, b, old = left(frame), right(frame), frame.registers[flag]
        carry = old & takes
        partial = a + b if adds else a - b
        total = partial + carry if adds else partial - carry
        write(frame, total)
        if gives:
            new = (
                (partial < a) | (total < partial)
                if adds
                else (a < b) | (partial < carry)
            )
            frame.registers[flag] = np.where(frame.active.mask, new, old)

    return step


@decodes("shl", "shr")
def _shift(d: Decoder) -> Step:
    type = d.need(*INTEGERS)
    shift = np.left_shift if d.name == "shl" else np.right_shift
    bits, dtype = np.array([bits_of(type)], np.uint32), DTYPES[type]
    # NumPy, like PTX, shifts every bit out when the amount is the width.
    return d.compute(
        type, [type, "u32"], lambda x, n: shift(x, np.minimum(n, bits).astype(dtype))
    )


def _joined(low: Array, high: Array) -> Array:
    joined: Array = high.astype(np.uint64) << 32 | low
    return joined


@decodes("shf.l", "shf.r")
def _funnel_shift(d: Decoder) -> Step:
    clamps, is_left = d.need("clamp", "wrap") == "clamp", d.name == "shf.l"

    def shifted(low: Array, high: Array, amount: Array) -> Array:
        amount = np.minimum(amount, 32) if clamps else amount & 31
        down = 32 - amount if is_left else amount
        result: Array = (_joined(low, high) >> down).astype(np.uint32)
        return result

    return d.compute(d.need("b32"), ["u32"] * 3, shifted)


@decodes("bfe")
def _extract_field(d: Decoder) -> Step:
    type = d.need("u32", "s32", "u64", "s64")
    bits, dtype = bits_of(type), DTYPES[type]

    def extracted(x: Array, start: Array, length: Array) -> Array:
        spare = (bits - np.minimum(length & 0xFF, bits)).astype(dtype)
        field: Array = x >> (start & 0xFF).astype(dtype) << spare >> spare
        return field

    return d.compute(type, [type, "u32", "u32"], extracted)


@decodes("bfi")
def _insert_field(d: Decoder) -> Step:
    type = d.need("b32", "b64")
    ones = ~np.zeros(1, DTYPES[type])

    def inserted(field: Array, x: Array, start: Array, length: Array) -> Array:
        mask = ~(ones << (length & 0xFF)) << (start & 0xFF)
        result: Array = x & ~mask | field << (start & 0xFF) & mask
        return result

    return d.compute(type, [type, type, "u32", "u32"], inserted)


@decodes("popc")
def _count_ones(d: Decoder) -> Step:
    return d.compute("u32", [d.need("b32", "b64")], _population)


@decodes("clz")
def _count_leading_zeros(d: Decoder) -> Step:
    type = d.need("b32", "b64")
    return d.compute("u32", [type], lambda x: bits_of(type) - _bit_length(x))


@decodes("bfind")
def _find_highest_bit(d: Decoder) -> Step:
    as_shift, type = d.take("shiftamt"), d.need("u32", "s32", "u64", "s64")

    def found(x: Array) -> Array:
        length = _bit_length(_unsigned(np.where(x < 0, ~x, x)))
        if as_shift:
            return np.where(length == 0, length - 1, bits_of(type) - length)
        return length - 1

    return d.compute("u32", [type], found)


@decodes("brev")
def _reverse_bits(d: Decoder) -> Step:
    def mirrored(x: Array) -> Array:
        bits = np.unpackbits(x.byteswap().view(np.uint8))
        return np.packbits(bits, bitorder="little").view(x.dtype)

    type = d.need("b32", "b64")
    return d.compute(type, [type], mirrored)


@decodes("prmt")
def _permute_bytes(d: Decoder) -> Step:
    def permuted(low: Array, high: Array, selectors: Array) -> Array:
        pool = _joined(low, high)
        result: Array = np.zeros(1, np.uint32)
        for place in range(4):
            selector = selectors >> 4 * place
            byte = (pool >> 8 * (selector & 7)).astype(np.uint32) & 0xFF
            byte = np.where(selector & 8, (byte >> 7) * 0xFF, byte)
            result = result | byte << 8 * place
        return result

    return d.compute(d.need("b32"), ["u32"] * 3, permuted)


@decodes("lop3")
def _any_logic(d: Decoder) -> Step:
    table = d.integer(d.exactly(5)[4])

    def combined(a: Array, b: Array, c: Array, _: Array) -> Array:
        result = np.zeros(1, np.uint32)
        for row in range(8):
            if table >> row & 1:
                term = (a if row & 4 else ~a) & (b if row & 2 else ~b)
                result = result | term & (c if row & 1 else ~c)
        return result

    return d.compute(d.need("b32"), ["u32"] * 4, combined)
