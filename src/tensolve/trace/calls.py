"""One NumPy call inside a trace: find its rule, run it, and keep the books."""

import inspect
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensolve.graph.guards import Fixed
from tensolve.symbolic import Expr
from tensolve.trace import mapped
from tensolve.trace.arithmetic import host_call, is_host
from tensolve.trace.arrays import Array, Datum, Origin
from tensolve.trace.endings import PlainRaises, Unsupported
from tensolve.trace.host import Call, Host, Method, Property
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules import Rule, find_rule
from tensolve.trace.rules.operands import constant_scalar

SUBSCRIPTED = {id(getattr(np, name)): name for name in ("mgrid", "ogrid", "r_", "c_")}
"""By id, the objects of NumPy that act as functions when they are indexed."""


def trace_call(t: Recorder, call: Call) -> Any:
    rule = find_rule(call.function)
    if rule is None:
        raise Unsupported(f"{describe(call.function)} does not compile")
    try:
        result = rule(t, *call.args, **call.kwargs)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise _diagnose(t, call, rule, error) from error
    t.count_operation(any(array.ndim for array in _arrays_in([result])))
    given = list(_arrays_in((*call.args, *call.kwargs.values())))
    mapped.pass_on(call.function, given, _arrays_in([result]))
    if isinstance(result, tuple | list):
        for item, part in enumerate(result):
            _note_origin(part, given, call, item)
    elif isinstance(result, Array) and result.is_scalar:
        return _with_host(t, result, call)
    else:
        _note_origin(result, given, call, None)
    return result


def _with_host(t: Recorder, scalar: Array, call: Call) -> Array:
    """Python may ask for a scalar that no data went into: ``int(np.sqrt(n))``."""
    if scalar.host is None and is_host(t, (*call.args, *call.kwargs.values())):
        scalar.host = host_call(t, call)
        if isinstance(scalar.host.source, Fixed):
            return constant_scalar(t, scalar.host.value)
    return scalar


def _diagnose(t: Recorder, call: Call, rule: Rule, error: Exception) -> Exception:
    """A rule has rejected a call. NumPy, given blank arrays, says who is wrong."""
    # Zeros are valid indices, and ones are valid weights and divisors.
    if all(_numpy_raises(t, call, fill) for fill in (0, 1)):
        return PlainRaises()
    try:
        inspect.signature(rule).bind(t, *call.args, **call.kwargs)
    except TypeError as mismatch:
        error = mismatch
    return Unsupported(
        f"this use of {describe(call.function)} does not compile ({error})",
        "use its more common arguments, or call it outside the jitted function",
    )


def _numpy_raises(t: Recorder, call: Call, fill: int) -> bool:
    # A blank `where` would only provoke warnings about empty slices.
    named = {k: _blank(t, v, fill) for k, v in call.kwargs.items() if k != "where"}
    args = _blank(t, call.args, fill)
    try:
        with np.errstate(all="ignore"):
            call.function(*args, **named)
    except Exception:
        return True
    return False


def _blank(t: Recorder, value: Any, fill: int) -> Any:
    if isinstance(value, Array):
        if value.is_scalar:
            return value.dtype.type(fill) if value.host is None else value.host.value
        array = np.zeros(_blank(t, value.shape, fill), value.dtype)
        if fill:  # Unlike zeros, real ones would take memory.
            array = as_strided(np.ones(1, value.dtype), array.shape, [0] * array.ndim)
        if not value.writable:
            array.flags.writeable = False
        return array
    if isinstance(value, tuple | list):
        return type(value)(_blank(t, item, fill) for item in value)
    if isinstance(value, slice):
        return slice(*_blank(t, (value.start, value.stop, value.step), fill))
    if isinstance(value, Expr):
        # A blank mask selects nothing, or a few.
        least = {x: getattr(x, "low", None) or 0 for x in value.atoms}
        return value.evaluate(
            {x: n + 4 * fill for x, n in least.items()} | t.sizes.values
        )
    if isinstance(value, Datum):
        return value.kind(fill)
    return value.value if isinstance(value, Host) else value


def _note_origin(
    result: Any, arrays: list[Array], call: Call, item: int | None
) -> None:
    if not isinstance(result, Array) or not result.is_view or result.origin:
        return
    if any(array is result for array in arrays):
        return
    for array in arrays:
        if array.storage is result.storage:
            result.origin = Origin(array, call, item)
            return


def _arrays_in(values: Any) -> Iterator[Array]:
    for value in values:
        if isinstance(value, Array):
            yield value
        elif isinstance(value, tuple | list):
            yield from _arrays_in(value)


def describe(function: Any) -> str:
    """A function as its users know it."""
    if isinstance(function, Method | Property):
        return f"`.{function.name}`"
    name = getattr(function, "__name__", type(function).__name__)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"`np.{owner.__name__}.{name}`"
    if id(owner) in SUBSCRIPTED:
        return f"`np.{SUBSCRIPTED[id(owner)]}`"
    module = getattr(function, "__module__", None) or "builtins"
    if module == operator.add.__module__:
        return f"the operator `{name}`"
    if module.startswith("numpy") and name.startswith("__"):
        return f"`np.{function.__qualname__.partition('.')[0]}`"
    prefix = "" if module == "builtins" else f"{module.replace('numpy', 'np')}."
    return f"`{prefix}{name}`"
