"""From an operation's name and dtypes to its code."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tensolve.codegen.elementwise import bfloat, complexes, half
from tensolve.codegen.elementwise.casts import cast, truth
from tensolve.codegen.elementwise.complexes import COMPLEX
from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.elementwise.floats import FLOAT, HALF, POWERS
from tensolve.codegen.elementwise.ieee import bias, is_finite, is_nan
from tensolve.codegen.elementwise.integers import (
    BOOLEAN,
    DIVISIONS,
    INTEGER,
    divide_by_power_of_two,
    is_power_of_two,
)
from tensolve.codegen.elementwise.math.power import constant_power
from tensolve.codegen.elementwise.math.short_powers import integer_power
from tensolve.codegen.elementwise.python_numbers import PYTHON
from tensolve.codegen.elementwise.representation import Number, choose, constant
from tensolve.codegen.ir import Type, Value
from tensolve.graph.dtypes import compiles, is_bfloat16, kind_of
from tensolve.graph.float_errors import objects_to_nan
from tensolve.graph.nodes import DType

_ANY_DTYPE: dict[str, Callable[..., Number]] = {
    "copy": lambda x: x,
    "where": lambda condition, a, b: choose(truth(condition), a, b),
    "complex": lambda real, imaginary: (*real, *imaginary),
    "logical_not": lambda x: (~truth(x),),
    "logical_and": lambda a, b: (truth(a) & truth(b),),
    "logical_or": lambda a, b: (truth(a) | truth(b),),
    "logical_xor": lambda a, b: (truth(a) ^ truth(b),),
}

OPERATIONS = frozenset({"cast", *_ANY_DTYPE, *INTEGER, *FLOAT, *COMPLEX})


def supports(op: str, dtypes: Sequence[DType]) -> bool:
    """Whether ``apply`` has code for the loop of ``op`` that takes these dtypes."""
    if not all(map(compiles, dtypes)):
        return False
    table = COMPLEX if dtypes[0].kind == "c" else _real_operations(dtypes[0])
    converts = op in ("cast", "reinterpret")
    return converts or op in _ANY_DTYPE or op in table or op in PYTHON


def apply(
    op: str,
    operands: Sequence[Number],
    dtypes: Sequence[DType],
    to: DType,
    known: Sequence[np.generic | None] = (),
) -> Number:
    """Emit ``op``. ``known`` has the values of those operands that are constants."""
    if op == "cast":
        return cast(operands[0], dtypes[0], to)
    if op == "reinterpret":
        return (operands[0][0].bitcast(Type.of(to, operands[0][0].type.lanes)),)
    if op in _ANY_DTYPE:
        return _ANY_DTYPE[op](*operands)
    if op in PYTHON:
        return (PYTHON[op](*(value for (value,) in operands)),)
    if (objection := nan_objection(op, dtypes[0], operands)) is not None:
        raise_flag_where(objection)
    second = known[1] if len(known) == 2 else None
    if dtypes[0].kind == "c":
        if op == "power" and second is not None:
            return complexes.constant_power(operands[0], complex(second.item()))
        return COMPLEX[op](*operands)
    values = [value for (value,) in operands]
    if second is not None:
        result = _with_constant(op, values[0], dtypes[0], second)
    else:
        result = _real_operations(dtypes[0])[op](*values)
    if is_bfloat16(to):
        return (bfloat.rounded(result),)
    return (half.rounded(result) if to == np.float16 else result,)


def nan_objection(op: str, dtype: DType, operands: Sequence[Number]) -> Value | None:
    """The lanes whose NaN operand NumPy calls invalid, though IEEE 754 does not."""
    if not objects_to_nan(op, dtype):
        return None
    z, w = operands[0], operands[-1]
    if op == "spacing":
        return ~is_finite(z[0])
    if op == "exp":
        x, y = z
        return is_nan(x) & ~is_nan(y) & y.ne(0) | is_finite(x) & is_nan(y)
    unordered = is_nan(z[0]) | is_nan(w[0])
    if dtype.kind == "c":
        unordered |= z[0].eq(w[0]) & (is_nan(z[1]) | is_nan(w[1]))
    return unordered


def _real_operations(dtype: DType) -> dict[str, Callable[..., Value]]:
    if kind_of(dtype) == "f":
        return HALF if dtype == np.float16 else FLOAT
    return BOOLEAN if dtype.kind == "b" else INTEGER


def _with_constant(op: str, x: Value, dtype: DType, known: np.generic) -> Value:
    """A binary operation whose second operand is known."""
    (second,) = constant(x.function, known)
    if kind_of(dtype) == "f":
        number = float(known.item())
        if op in POWERS:
            return constant_power(x, number, rough=op == "rough power")
        mantissa, exponent = math.frexp(number)
        if op == "divide" and abs(mantissa) == 0.5 and abs(exponent) < bias(x):
            return x * (1 / number)
    elif op == "power" and (count := int(known.item())) > 0:
        return integer_power(x, count)
    elif op in ("floor_divide", "remainder") and is_power_of_two(known.item()):
        quotient, rest = divide_by_power_of_two(x, known.item())
        return rest if op == "remainder" else quotient
    elif op in DIVISIONS and known.item() not in (0, -1):
        return DIVISIONS[op](x, x.like(second))
    return _real_operations(dtype)[op](x, x.like(second))
