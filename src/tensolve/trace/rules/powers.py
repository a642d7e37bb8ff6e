"""NumPy's shortcuts for an exponent that is one number, such as ``sqrt`` for 0.5.

They differ from C's ``pow`` at -0.0 and -inf, for complex numbers, and sometimes in
dtype. Which there are depends on the version, so the installed NumPy is asked.
"""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.nodes import DType, Node
from tensolve.trace.arithmetic import arithmetic, is_eager
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import BOOL, Recorder
from tensolve.trace.rules.operands import node_as, weak_kind
from tensolve.trace.speculation import speculate

_EXPONENTS = (2, 0.5, -1, 1, 0)


class Shortcut(NamedTuple):
    """``array ** number`` casts the array to ``dtype`` and calls ``ufunc`` on it."""

    ufunc: np.ufunc
    dtype: DType


class _Spy(np.ndarray[Any, Any]):
    """An array whose operators tell which ufunc they would call."""

    def __array_ufunc__(self, ufunc: Any, method: Any, *args: Any, **_: Any) -> Any:
        return Shortcut(ufunc, self.dtype)


@lru_cache(maxsize=256)
def _shortcuts(dtype: DType, kind: type, is_array: bool) -> dict[float, Shortcut]:
    """By exponent, for one of this type or in an array of no axes."""
    found = {}
    for value in _EXPONENTS:
        exponent = kind(np.array(value).astype(kind))
        if exponent == value:
            spy = np.ones(2, dtype).view(_Spy)
            taken: Any = spy ** (np.array(exponent) if is_array else exponent)
            if taken.ufunc is not np.power:
                found[value] = taken
    return found


def operator_shortcut(t: Recorder, base: Any, exponent: Any) -> Shortcut | None:
    """What ``base ** exponent`` calls, where that is not as good as ``np.power``."""
    kind = weak_kind(exponent)
    is_array = type(exponent) is Array and not exponent.is_scalar
    if type(exponent) is Array and not exponent.ndim:
        kind = exponent.dtype.type
    if type(base) is not Array or base.is_scalar or kind is None:
        return None
    shortcuts = _shortcuts(base.dtype, kind, is_array)
    if not shortcuts:
        return None
    usual = np.result_type(base.dtype, kind())
    is_plain = usual.kind != "c" and base.dtype.kind != "b"
    is_plain &= all(x.dtype == usual for x in shortcuts.values())
    if is_eager(t, exponent):
        telling = (x for x in shortcuts if not is_plain or x not in (0, 1))
        return next((shortcuts[x] for x in telling if equals(t, exponent, x)), None)
    if is_plain or t.derivatives:  # A shortcut does not vary with the exponent.
        return None
    value = node_as(t, exponent, np.dtype(float))
    subject, values = "which function a power calls", tuple(shortcuts)
    answer = speculate(t, subject, (None, values[0]), find_exponent, value, values)
    return shortcuts.get(answer)


def find_exponent(value: Any, candidates: tuple[float, ...]) -> float | None:
    return next((x for x in candidates if x == value), None)


def takes_root(function: Callable[..., Any], base: Any, exponent: Any) -> bool:
    """Whether ``function`` would take the square root, were the exponent 0.5."""
    if type(exponent) is Array:
        axes = zip(exponent.shape, exponent.strides, strict=True)
        if any(extent != 1 and stride != 0 for extent, stride in axes):
            return False
    forms = _form(base), _form(exponent)
    return all(np.dtype(x[0]).kind == "f" for x in forms) and _probe(function, *forms)


_Form = tuple[type, tuple[int, ...] | None]
"""The type of an operand's numbers, and a small shape like an array's."""


def _form(operand: Any) -> _Form:
    if type(operand) is not Array:
        return weak_kind(operand) or bool, None
    shape = tuple(1 if extent == 1 else 2 for extent in operand.shape)
    return operand.dtype.type, None if operand.is_scalar else shape


@lru_cache(maxsize=256)
def _probe(function: Callable[..., Any], base: _Form, exponent: _Form) -> bool:
    x, y = base[0](-np.inf), exponent[0](0.5)
    x = x if base[1] is None else np.full(base[1], x)
    if (shape := exponent[1]) is not None:
        y = np.broadcast_to(y, shape) if 2 in shape else np.full(shape, y)
    with np.errstate(all="ignore"):
        return bool(np.isnan(function(x, y)).all())


def float_power(
    t: Recorder, function: Callable[..., Any], operands: list[Any], nodes: list[Node]
) -> Node:
    """``function(*operands)``, whose nodes are real floats of one dtype and shape."""
    (base, power), exponent, dtype = nodes, operands[1], nodes[0].dtype
    if equals(t, exponent, 2):
        return t.map("square", dtype, base)
    if equals(t, exponent, 0.5):
        if takes_root(function, *operands):
            return t.map("sqrt", dtype, base)
        return t.map("power", dtype, base, t.constant(0.5, dtype))
    result = t.map("power", dtype, base, power)
    if not is_eager(t, exponent) and takes_root(function, *operands):
        return as_root(t, result, base, power)
    return result


def as_root(t: Recorder, power: Node, base: Node, exponent: Node) -> Node:
    """A power, but with the values of ``sqrt`` if the exponent is 0.5."""
    dtype = power.dtype

    def equal(node: Node, number: float) -> Node:
        return t.map("equal", BOOL, node, t.constant(number, dtype))

    is_special = t.map("logical_or", BOOL, equal(base, 0), equal(base, -np.inf))
    differs = t.map("logical_and", BOOL, is_special, equal(exponent, 0.5))
    # Times zero, a zero keeps its sign and an infinity is invalid, as under a root.
    zero = t.constant(0, dtype)
    root = t.map("multiply", dtype, t.map("where", dtype, differs, base, zero), zero)
    return t.map("where", dtype, differs, root, power)


def equals(t: Recorder, value: Any, number: float) -> bool:
    """Whether an operand is known, before the graph runs, to be this number."""
    if not is_eager(t, value) or (weak_kind(value) is int and number % 1):
        return False
    return bool(arithmetic(t, operator.eq, value, number))
