"""How each dtype lies in memory and in registers."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tensolve.codegen.elementwise import bfloat, half
from tensolve.codegen.ir import F32, U8, U16, Function, Type, Value
from tensolve.graph.dtypes import is_bfloat16, is_half
from tensolve.graph.nodes import DType

Number: TypeAlias = tuple[Value, ...]
"""One part, or a real and an imaginary part with the same lanes."""


def part_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def register(dtype: DType) -> Type:
    """The type of one part in registers."""
    if dtype.kind == "c":
        return Type("float", 4 * dtype.itemsize)
    return F32 if is_half(dtype) else Type.of(dtype)


def storage(dtype: DType) -> Type:
    """The type of one part in memory."""
    if dtype.kind == "b":
        return U8
    return U16 if is_half(dtype) else register(dtype)


def unpack(dtype: DType, parts: Sequence[Value]) -> Number:
    """Parts as loaded, made ready for arithmetic."""
    if dtype.kind == "b":
        return (parts[0].ne(0),)
    if not is_half(dtype):
        return tuple(parts)
    decoded = (bfloat if is_bfloat16(dtype) else half).decode(parts[0])
    decoded.function.encodings[decoded.text, dtype] = parts[0]
    return (decoded,)


def pack(dtype: DType, number: Number) -> Number:
    """A number made ready to store."""
    if dtype.kind == "b":
        return (number[0].resize(U8),)
    if (key := (number[0].text, dtype)) in number[0].function.encodings:
        return (number[0].function.encodings[key],)
    if is_bfloat16(dtype):
        return (bfloat.encode(number[0]),)
    return (half.encode(number[0]),) if dtype == np.float16 else number


def constant(function: Function, value: np.generic) -> Number:
    """A number of one lane."""
    item = value.item()
    parts: tuple[Any, ...] = (
        (item.real, item.imag) if isinstance(item, complex) else (item,)
    )
    return tuple(function.constant(register(value.dtype), part) for part in parts)


def choose(condition: Value, if_true: Number, if_false: Number) -> Number:
    return tuple(map(condition.select, if_true, if_false))


def or_one(needed: Value, z: Number) -> Number:
    """A complex number, but 1 where it is not needed and could raise a flag."""
    return choose(needed, z, (z[0].like(1), z[0].like(0)))
