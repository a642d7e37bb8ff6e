"""Python's arithmetic on numbers that came out of arrays.

Floats are IEEE's. Where a result is not finite, Python repeats the operation, in case
it raises. An int stays in the graph only while it is sure to fit 64 bits.
"""

import math
import operator
import pkgutil
from typing import Any

import numpy as np

from tensolve.graph.nodes import Constant, Map, Node, Reduce, Returned
from tensolve.symbolic import Expr, product
from tensolve.trace.aborts import UnknownSize
from tensolve.trace.arithmetic import arithmetic, as_integer, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.recorder import BOOL, FLOAT64, INT64, Recorder, qualified_name
from tensolve.trace.rules.operands import as_flag, node_as, weak_kind

_NEVER_RAISE = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos)
_INVERTIBLE = "sin cos tan sinh cosh tanh"
_SAME_NAME = f"sqrt cbrt exp exp2 expm1 log log2 log10 log1p {_INVERTIBLE}"
REAL_FUNCTIONS: dict[Any, str] = {
    **{getattr(math, name): name for name in _SAME_NAME.split()},
    **{getattr(math, f"a{name}"): f"arc{name}" for name in _INVERTIBLE.split()},
}
_COUNT_BITS = 31


def on_numbers(t: Recorder, op: Any, name: str, operands: tuple[Any, ...]) -> Any:
    """Apply an operator, which for arrays is the ufunc of this name."""
    if GraphNumber not in map(type, operands):
        try:
            return arithmetic(t, op, *operands)
        except UnknownSize:
            pass
    kinds = [int if type(x) is bool else weak_kind(x) for x in operands]
    result = None
    if set(kinds) == {int} and op is not operator.truediv:
        result = _on_integers(t, op, name, operands)
    elif None not in kinds:
        result = _on_floats(t, op, name, operands, kinds)
    return arithmetic(t, op, *operands) if result is None else result


def _on_floats(
    t: Recorder, op: Any, name: str, operands: tuple[Any, ...], kinds: list[Any]
) -> GraphNumber | None:
    kind = complex if complex in kinds else float
    if op is operator.truediv and is_eager(t, operands[1]):
        if not as_flag(t, operands[1]):
            raise ZeroDivisionError
    elif op is operator.truediv or (op is operator.pow and kinds == [float, int]):
        return _checked(t, op, name, operands, kind)
    elif op not in _NEVER_RAISE and not (op is operator.abs and kind is float):
        return None
    dtype = np.dtype(kind)
    return GraphNumber(
        t.map(name, dtype, *(node_as(t, x, dtype) for x in operands)), kind
    )


def real_function(t: Recorder, function: Any, value: Any) -> GraphNumber:
    is_real = isinstance(value, Array) and not value.ndim and value.dtype.kind in "biuf"
    if not is_real and weak_kind(value) not in (int, float):
        raise TypeError("it is not given a real number")
    number = GraphNumber(t.snapshot(node_as(t, value, FLOAT64)), float)
    return _checked(t, function, REAL_FUNCTIONS[function], (number,), float)


def _checked(
    t: Recorder, function: Any, name: str, operands: tuple[Any, ...], kind: type
) -> GraphNumber:
    dtype = np.dtype(kind)
    result = t.map(name, dtype, *(node_as(t, x, dtype) for x in operands))
    doubt = t.map("logical_not", BOOL, t.map("isfinite", BOOL, result))
    numbers = (
        x.node
        if isinstance(x, GraphNumber)
        else node_as(t, x, np.dtype(weak_kind(x) or int))
        for x in operands
    )
    t.check(doubt, in_python, qualified_name(function), *numbers)
    return GraphNumber(result, kind)


def rounded(t: Recorder, number: GraphNumber, digits: Any) -> GraphNumber:
    """Python rounds the exact decimal, which no scaling imitates."""
    arguments = qualified_name(round), number.node, t.size(as_integer(t, digits))
    returns = [Returned((), FLOAT64, ())]
    (node,) = t.library(qualified_name(in_python), arguments, returns, may_raise=True)
    return GraphNumber(node, float)


def in_python(name: str, *numbers: Any) -> Any:
    return pkgutil.resolve_name(name)(*(number.item() for number in numbers))


def _on_integers(
    t: Recorder, op: Any, name: str, operands: tuple[Any, ...]
) -> GraphNumber | None:
    divides = op in (operator.floordiv, operator.mod) and is_eager(t, operands[1])
    if not divides and op not in (*_NEVER_RAISE, operator.abs):
        return None
    if divides and not as_flag(t, operands[1]):
        raise ZeroDivisionError
    each = [_bits(t, x) for x in operands]
    carry = op in (operator.add, operator.sub)
    bits = sum(each) if op is operator.mul else max(each) + carry
    if bits >= 64:
        return None
    node = t.map(name, INT64, *(node_as(t, x, INT64) for x in operands))
    t.memo[_bits, node] = bits
    return GraphNumber(node, int)


def _bits(t: Recorder, number: int | Expr | GraphNumber) -> int:
    """How many bits the magnitude of an int may have."""
    if isinstance(number, int):
        return number.bit_length()
    if isinstance(number, GraphNumber):
        known: int | None = t.memo.get((_bits, number.node))
        return _bits_of_data(t, number.node) if known is None else known
    if not t.sizes.depends_on_data(number):
        limit = 2**_COUNT_BITS - 1
        if t.sizes.at_least(limit, number) and t.sizes.at_least(number, -limit):
            return _COUNT_BITS
    return 63


def _bits_of_data(t: Recorder, node: Node) -> int:
    """Narrow integers, counts and positions are small."""
    match node:
        case _ if node.dtype != INT64:
            pass
        case Constant():
            return int(node.value.item()).bit_length()
        case Map(op="cast", operands=(narrow,)) if narrow.dtype.kind in "biu":
            return 8 * narrow.dtype.itemsize
        case Reduce(op="argmax" | "argmin"):
            return _bits(t, product(t.shape(node.operand)))
        case Reduce(op="add", operand=Map(op="cast", operands=(flags,))):
            if flags.dtype == BOOL:
                return _bits(t, product(t.shape(flags)))
    return 64
