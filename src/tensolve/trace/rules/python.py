"""Python's own functions on numbers: conversions, rounding and ``math``."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from tensolve.graph.dtypes import kind_of
from tensolve.symbolic import Expr
from tensolve.trace.aborts import AVOID_BRANCHING, Unsupported
from tensolve.trace.arithmetic import arithmetic, as_integer, compute, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.eager import Call, Method
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.numbers import REAL_FUNCTIONS, real_function, rounded
from tensolve.trace.rules.operands import node_as, weak_kind
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.windows import rearranged

_MATH = [
    function
    for module in (math, cmath)
    for name, function in vars(module).items()
    if callable(function) and not name.startswith("_")
]
_PYTHON_KINDS = {"i": int, "u": int, "f": float, "c": complex}


@rule_for_each(*_MATH, round, pow, Method("bit_length"), Method("is_integer"))
def eagerly(t: Recorder, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not kwargs and not is_eager(t, args):
        match args:
            case [value] if function in REAL_FUNCTIONS:
                return real_function(t, function, value)
            case [GraphNumber() as number, int() | Expr() as digits] if (
                function is round
            ):
                if number.kind is float:
                    return rounded(t, number, digits)
    call = Call(function, args, kwargs)
    result = compute(t, call) if kwargs else arithmetic(t, function, *args)
    if isinstance(getattr(result, "value", result), np.generic):
        raise TypeError("the result is a NumPy scalar")
    return result


@rule_for_each(int, float, complex)
def to_python(t: Recorder, kind: Any, /, *args: Any) -> Any:
    if len(args) == 1 and weak_kind(args[0]) is kind:
        return args[0]
    if is_eager(t, args):
        return arithmetic(t, kind, *args)
    (value,) = args
    if isinstance(value, Array) and value.ndim:
        raise TypeError("only an array of no axes is a number")
    source: Any = value.dtype if isinstance(value, Array) else weak_kind(value)
    if kind is int and source == np.uint64:
        return GraphNumber(t.snapshot(value.node), int)
    if not np.can_cast(source, kind):
        raise Unsupported(
            f"`{kind.__name__}()` of {np.dtype(source)} data may raise or overflow",
            "use .astype() and keep it a NumPy scalar",
        )
    return GraphNumber(t.snapshot(node_as(t, value, np.dtype(kind))), kind)


@rule(Method("item"))
def item(t: Recorder, x: Array) -> Any:
    if x.size != 1:
        raise ValueError("only an array of one element is a number")
    if is_eager(t, x):
        return arithmetic(t, Method("item"), x)
    if x.dtype.kind == "b":
        return truth(t, x)
    element = Array.result(t, t.select(x.node, rearranged(x.ndim, (), ())))
    return to_python(t, _PYTHON_KINDS[kind_of(x.dtype)], element)


@rule(bool)
def truth(t: Recorder, value: Any) -> Any:
    if isinstance(value, Array) and not t.sizes.equal(value.size, 1):
        raise ValueError("the truth of an array is ambiguous")
    if not is_eager(t, value) and not isinstance(value, Expr):
        raise Unsupported("it branches on the values in an array", AVOID_BRANCHING)
    return arithmetic(t, bool, value)


@rule(operator.index)
def index(t: Recorder, value: Array) -> Expr:
    return as_integer(t, value)


@rule(len)
def length(t: Recorder, x: Any) -> Expr:
    if not isinstance(x, Array) or not x.ndim:
        raise TypeError("it has no length")
    return x.shape[0]
