"""Python's operators, on arrays and on numbers."""

import operator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tensolve.graph.dtypes import is_bfloat16
from tensolve.trace.arithmetic import arithmetic, is_eager
from tensolve.trace.arrays import Array
from tensolve.trace.orders import note_elision
from tensolve.trace.recorder import FLOAT64, Recorder
from tensolve.trace.rules.operands import (
    as_operand,
    deliver,
    node_as,
    result_type,
    weak_kind,
)
from tensolve.trace.rules.powers import (
    as_root,
    float_power,
    operator_shortcut,
    takes_root,
)
from tensolve.trace.rules.products import matmul
from tensolve.trace.rules.python import to_python
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.ufuncs import apply, divmod_
from tensolve.trace.rules.wordings import operator_name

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
TAKE_WIDE_INTEGERS = frozenset({*_BINARY, operator.neg, operator.invert, pow})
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
    if not arrays and is_eager(t, operands):
        return arithmetic(t, op, *operands)
    if not arrays:
        from tensolve.trace.numbers import calls

        return calls.operate(t, op, *operands)
    if all(x.is_scalar for x in arrays):
        if weak_kind(operands[0]) is complex and arrays[0].dtype == FLOAT64:
            # A float64 is a Python float too, so the complex number takes it as one.
            return operate(t, op, operands[0], to_python(t, float, arrays[0]))
        if any(isinstance(x, list | tuple | range) for x in operands):
            raise TypeError("a scalar meets a sequence")
        with _operation(t, _UFUNCS[op], operands):
            if op is operator.pow:
                return _scalar_power(t, *operands)
            return apply(t, _UFUNCS[op], *operands)
    if op is operator.pow:
        return _array_power(t, operands[0], operands[1], out)
    result = apply(t, _UFUNCS[op], *operands, out=out)
    if out is None and op in _BINARY and result.ndim > 1:
        note_elision(t, result, arrays)
    return result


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
        with _operation(t, np.divmod, (left, right)):
            return divmod_(t, left, right)
    if not is_eager(t, (left, right)):
        from tensolve.trace.numbers import calls

        return calls.divide_with_remainder(t, left, right)
    quotient = operate(t, operator.floordiv, left, right)
    return quotient, operate(t, operator.mod, left, right)


def _operation(
    t: Recorder, ufunc: Any, operands: tuple[Any, ...]
) -> AbstractContextManager[Any]:
    name, given = (
        ufunc.__name__,
        [as_operand(t, x) for x in operands if bool not in (type(x), weak_kind(x))],
    )
    arrays = [x for x in given if type(x) is Array]
    if all(x.is_scalar for x in arrays):
        name = operator_name(name, result_type(*given), *(x.dtype for x in arrays))
    return t.warnings.operation(name)


def _scalar_power(t: Recorder, base: Any, exponent: Any) -> Array:
    """Scalars have an operator of their own, without the ufunc's shortcuts."""
    operands = [as_operand(t, x) for x in (base, exponent)]
    dtype = result_type(*operands)
    if dtype.kind != "f" or any(is_bfloat16(result_type(x)) for x in operands):
        return apply(t, np.power, *operands)
    nodes = [node_as(t, x, dtype) for x in operands]
    return Array.result(t, float_power(t, operator.pow, operands, nodes))


def _array_power(t: Recorder, base: Any, exponent: Any, out: Array | None) -> Array:
    if shortcut := operator_shortcut(t, base, exponent):
        if shortcut.dtype != base.dtype and out is None:
            base = base.walked_as(shortcut.dtype)
        if shortcut.ufunc.__name__ == "_ones_like":
            return apply(t, np.power, base, 0, out=out)
        return apply(t, shortcut.ufunc, base, out=out)
    operands = base, exponent
    if (
        not is_eager(t, exponent)
        and takes_root(operator.pow, *operands)
        and not takes_root(np.power, *operands)
    ):
        power = apply(t, np.power, *operands)
        nodes = (node_as(t, x, power.dtype) for x in operands)
        root = Array.result(t, as_root(t, power.node, *nodes), power.storage.order)
        return deliver(t, root, out, "same_kind")
    return apply(t, np.power, *operands, out=out)
