"""From an operator, a function or a method to its nodes, by the operands' types."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from tensolve.graph.nodes import Returned
from tensolve.symbolic import as_expr
from tensolve.trace.aborts import PlainRaises
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.eager import Method, Property
from tensolve.trace.numbers import (
    complexes,
    floats,
    integer_functions,
    integers,
    real_functions,
)
from tensolve.trace.numbers.comparisons import COMPARISONS, compare, parts
from tensolve.trace.numbers.conversions import (
    ROUNDINGS,
    as_real,
    item,
    round_to_digits,
    to_integer,
)
from tensolve.trace.numbers.flags import raise_if
from tensolve.trace.numbers.values import is_integer, node_of, real, type_of
from tensolve.trace.numbers.wide import narrow
from tensolve.trace.recorder import FLOAT64, Recorder
from tensolve.trace.windows import Window

_NUMBERS = (bool, int, float, complex)


def operate(t: Recorder, op: Any, *operands: Any) -> Any:
    kinds = set(map(type_of, operands))
    if not kinds.issubset(_NUMBERS):
        raise TypeError("an operand is not a number")
    if kinds <= {bool, int} and op not in COMPARISONS:
        return integers.operate(t, op, *operands)
    operands = tuple(narrow(t, x) for x in operands)
    if op in COMPARISONS:
        return compare(t, op, *operands)
    return (complexes if complex in kinds else floats).operate(t, op, *operands)


def divide_with_remainder(t: Recorder, left: Any, right: Any) -> tuple[Any, Any]:
    kinds = [type_of(x) for x in (left, right)]
    if set(kinds) <= {bool, int, float}:  # It has a message of its own.
        is_zero = compare(t, operator.eq, narrow(t, right), 0)
        raise_if(t, is_zero, divmod, kinds[0](1), kinds[1](0))
    quotient = operate(t, operator.floordiv, left, right)
    return quotient, operate(t, operator.mod, left, right)


def call(t: Recorder, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function of Python's own, or an attribute of a number. None if it has no nodes.

    Some argument is known only at run time.
    """
    if function is math.isclose:
        named = {name: as_real(t, value) for name, value in kwargs.items()}
        return real_functions.is_close(t, *(as_real(t, x) for x in args), **named)
    if kwargs:
        return None
    if isinstance(function, Method | Property):
        return attribute(t, function.name, *args)
    if function is round and len(args) == 2 and args[1] is not None:
        is_python = not isinstance(args[0], Array)
        return round_to_digits(t, args[0], _index(t, args[1])) if is_python else None
    if function in ROUNDINGS:
        return _rounded(t, function, *args[: 1 if function is round else None])
    if function is pow:
        is_python = all(map(is_integer, args))
        return integers.modular_power(t, *args) if is_python else None
    if function in integer_functions.OF_INTEGERS:
        return integer_functions.apply_math(t, function, *(_index(t, x) for x in args))
    if function is math.ldexp:
        if not is_integer(args[1]):
            raise PlainRaises
        return real_functions.scale(t, as_real(t, args[0]), args[1])
    if function is math.fsum:
        return _exact_sum(t, *args)
    if function is math.dist:
        pairs = zip(*(_reals(t, x) for x in args), strict=True)
        return real_functions.length(t, *(real(t, "subtract", *x) for x in pairs))
    if getattr(cmath, function.__name__, None) is function:
        numbers = [item(t, x) for x in args]
        if not all(type_of(x) in _NUMBERS for x in numbers):
            raise TypeError("it is not given a number")
        return complexes.apply_cmath(t, function, *numbers)
    return real_functions.apply_math(t, function, *(as_real(t, x) for x in args))


def _exact_sum(t: Recorder, terms: Any) -> GraphNumber:
    if isinstance(terms, Array) and terms.ndim == 1 and terms.dtype.kind != "c":
        nodes: Any = terms.node
    else:
        nodes = tuple(node_of(t, x) for x in _reals(t, terms))
    returns = [Returned((), FLOAT64, ())]
    return GraphNumber(
        t.library("math:fsum", [nodes], returns, may_raise=True)[0], float
    )


def _reals(t: Recorder, items: Any) -> list[Any]:
    if isinstance(items, Array) and items.ndim == 1:
        axis = range(t.sizes.pin(items.shape[0]))
        items = [items.view(Window.of((), (as_expr(i),), ())) for i in axis]
    if not isinstance(items, tuple | list):
        raise TypeError("it is not given a sequence")
    return [as_real(t, x) for x in items]


def _index(t: Recorder, value: Any) -> Any:
    """What ``operator.index`` gives."""
    is_flag = isinstance(value, Array) and value.dtype == bool
    if is_flag or not is_integer(number := item(t, value)):
        raise TypeError("an integer is required")
    return operate(t, operator.pos, number)


def _rounded(t: Recorder, function: Any, value: Any) -> Any:
    if isinstance(value, Array):
        kind = value.dtype.type if value.is_scalar else np.ndarray
        if hasattr(kind, f"__{function.__name__}__"):
            value = item(t, value)
        elif function in (math.floor, math.ceil):
            value = as_real(t, value)
        else:
            raise PlainRaises
    return to_integer(t, function, value)


def attribute(t: Recorder, name: str, number: Any) -> Any:
    """A property of a number, or a method that takes no argument."""
    if name == "is_integer":
        return floats.is_whole(t, item(t, number))
    if isinstance(number, Array):
        return None
    kind = type_of(number)
    if name in ("bit_length", "bit_count"):
        return integer_functions.count_bits(t, name, number)
    if kind is complex and name == "conjugate":
        return complexes.elementary(t, name, number)
    if kind is complex:
        return parts(t, number)[name == "imag"]
    if name == "imag":
        return 0.0 if kind is float else 0
    return operate(t, operator.pos, number)
