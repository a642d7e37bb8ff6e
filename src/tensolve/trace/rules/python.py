"""Python's own functions on numbers: conversions, rounding and ``math``.

Python itself works out what each call knows beforehand. The rest is for ``numbers``,
which most traces never import.
"""

import cmath
import math
import operator
from typing import Any

import numpy as np

from tensolve.symbolic import Expr
from tensolve.trace.arithmetic import arithmetic, as_integer, compute, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.eager import Call, Method
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.operands import weak_kind
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.windows import rearranged

_MATH = [
    function
    for module in (math, cmath)
    for name, function in vars(module).items()
    if callable(function) and not name.startswith("_")
]
_METHODS = map(Method, ("bit_length", "bit_count", "is_integer"))


@rule_for_each(*_MATH, *_METHODS, round, pow, sum)
def on_numbers(t: Recorder, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not is_eager(t, (*args, *kwargs.values())):
        from tensolve.trace.numbers.calls import call

        if (result := call(t, function, *args, **kwargs)) is not None:
            return result
    whole = Call(function, args, kwargs)
    result = compute(t, whole) if kwargs else arithmetic(t, function, *args)
    if isinstance(getattr(result, "value", result), np.generic):
        raise TypeError("the result is a NumPy scalar")
    return result


@rule_for_each(int, float, complex)
def to_python(t: Recorder, kind: Any, /, *args: Any) -> Any:
    if len(args) == 1 and weak_kind(args[0]) is kind:
        return args[0]
    if is_eager(t, args):
        return arithmetic(t, kind, *args)
    from tensolve.trace.numbers.conversions import convert

    return convert(t, kind, *args)


@rule(Method("item"))
def item(t: Recorder, x: Array) -> Any:
    if x.size != 1:
        raise ValueError("only an array of one element is a number")
    if is_eager(t, x):
        return arithmetic(t, Method("item"), x)
    from tensolve.trace.numbers import conversions

    element = t.select(x.node, rearranged(x.ndim, (), ()))
    return conversions.item(t, Array.result(t, element))


@rule(bool)
def truth(t: Recorder, value: Any) -> bool | GraphNumber:
    if is_eager(t, value):
        return bool(arithmetic(t, bool, value))
    from tensolve.trace.numbers import comparisons

    return comparisons.truth(t, value)


@rule(operator.index)
def index(t: Recorder, value: Any) -> Any:
    is_integer = isinstance(value, Array) and value.dtype.kind in "iu"
    if is_integer or weak_kind(value) in (int, bool):
        return to_python(t, int, value)
    return as_integer(t, value)


@rule(len)
def length(t: Recorder, x: Any) -> Expr:
    if not isinstance(x, Array) or not x.ndim:
        raise TypeError("it has no length")
    return x.shape[0]
