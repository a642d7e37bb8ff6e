"""Python's operators, on arrays and on numbers."""

import operator
from typing import Any

import numpy as np

from tensolve.trace.arrays import Array
from tensolve.trace.recorder import FLOAT64, Recorder
from tensolve.trace.rules.numbers import on_numbers
from tensolve.trace.rules.operands import weak_kind
from tensolve.trace.rules.products import matmul
from tensolve.trace.rules.python import to_python
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.ufuncs import apply, divmod_, equals

_BINARY: dict[Any, Any] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
}
_UFUNCS: dict[Any, Any] = _BINARY | {
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.invert: np.invert,
}
_IN_PLACE = {getattr(operator, f"i{op.__name__.rstrip('_')}"): op for op in _BINARY}


@rule_for_each(*_UFUNCS)
def operate(t: Recorder, op: Any, *operands: Any, out: Array | None = None) -> Any:
    arrays = [x for x in operands if type(x) is Array]
    if not arrays:
        return on_numbers(t, op, _UFUNCS[op].__name__, operands)
    if all(x.is_scalar for x in arrays):
        if weak_kind(operands[0]) is complex and arrays[0].dtype == FLOAT64:
            # A float64 is a Python float too, so the complex number takes it as one.
            return operate(t, op, operands[0], to_python(t, float, arrays[0]))
        if any(isinstance(x, list | tuple | range) for x in operands):
            raise TypeError("a scalar meets a sequence")
        if op is operator.pow and _is_real_root(t, *operands):
            return _scalar_root(t, apply(t, np.power, *operands), operands[0])
    elif op is operator.pow and (shortcut := _power_shortcut(t, *operands)):
        return apply(t, shortcut, operands[0], out=out)
    return apply(t, _UFUNCS[op], *operands, out=out)


@rule_for_each(*_IN_PLACE)
def operate_in_place(t: Recorder, op: Any, target: Array, other: Any) -> Any:
    out = None if target.is_scalar else target
    return operate(t, _IN_PLACE[op], target, other, out=out)


@rule(operator.matmul)
def multiply_matrices(t: Recorder, left: Any, right: Any) -> Array:
    return matmul(t, left, right)


@rule(operator.imatmul)
def multiply_matrices_in_place(t: Recorder, target: Array, other: Any) -> Array:
    return matmul(t, target, other, target)


@rule(divmod)
def divide_with_remainder(t: Recorder, left: Any, right: Any) -> tuple[Any, Any]:
    if Array in (type(left), type(right)):
        return divmod_(t, left, right)
    quotient = operate(t, operator.floordiv, left, right)
    return quotient, operate(t, operator.mod, left, right)


def _power_shortcut(t: Recorder, base: Any, exponent: Any) -> Any:
    """The ufunc that ``array ** number`` calls in place of ``np.power``."""
    if type(base) is not Array:
        return None
    kind, inexact = weak_kind(exponent), base.dtype.kind in "fc"
    if kind is int and equals(t, exponent, 2):
        return np.square
    if kind is int and inexact and equals(t, exponent, -1):
        return np.reciprocal
    return np.sqrt if kind is float and inexact and equals(t, exponent, 0.5) else None


def _is_real_root(t: Recorder, base: Any, exponent: Any) -> bool:
    is_float = type(base) is Array and base.dtype.kind == "f"
    return is_float and weak_kind(exponent) is not complex and equals(t, exponent, 0.5)


def _scalar_root(t: Recorder, root: Array, base: Array) -> Array:
    """Scalars call C's ``pow``, which unlike ``sqrt`` is positive at -0 and -inf."""
    dtype = root.dtype
    lowest = apply(t, np.equal, base, -np.inf).node
    positive = apply(t, np.add, root, 0).node
    infinity = t.constant(np.inf, dtype)
    return Array.result(t, t.map("where", dtype, lowest, infinity, positive))
