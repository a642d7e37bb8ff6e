"""One NumPy call inside a trace: find its rule, run it, and keep the books."""

import inspect
import operator
import re
from typing import Any

import numpy as np

from tensolve.graph.guards import Fixed
from tensolve.trace import memmap, orders, rounding
from tensolve.trace.aborts import Foreign, PlainRaises, UnknownOrder, Unsupported
from tensolve.trace.arithmetic import eager_call, is_eager
from tensolve.trace.arrays import Array, Origin
from tensolve.trace.eager import Call, EagerValue, Method, Property
from tensolve.trace.longlong import with_scalar_types
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules import Effect, Rule, find_rule
from tensolve.trace.rules.operands import constant_scalar
from tensolve.trace.validation import arrays_in, numpy_raises, require_accepted

SUBSCRIPTED = {id(getattr(np, name)): name for name in ("mgrid", "ogrid", "r_", "c_")}
"""By id, the objects of NumPy that act as functions when they are indexed."""

_MOST_AXES = 64


def trace_call(t: Recorder, call: Call) -> Any:
    rule = find_rule(call.function)
    if rule is None:
        raise Foreign(f"{describe(call.function)} does not compile")
    given = list(arrays_in((*call.args, *call.kwargs.values())))
    aliased = [x.storage for x in given if x.storage.aliases and not x.storage.is_stale]
    first_new, t.order_is_unknown = len(t.nodes), False
    try:
        result = rule(t, *call.args, **call.kwargs)
        if any(array.ndim > _MOST_AXES for array in arrays_in([result])):
            raise ValueError("the result has too many axes")
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise _diagnose(t, call, rule, error) from error
    if t.order_is_unknown:
        orders.mark_unknown(arrays_in([result]), given)
    if any(storage.is_stale for storage in aliased):
        raise UnknownOrder("whether an operand overlaps the array that is written")
    require_accepted(t, call)
    result = with_scalar_types(t, call, result)
    t.count_operation(any(array.ndim for array in arrays_in([result])))
    memmap.pass_on(call.function, given, arrays_in([result]))
    if isinstance(result, tuple | list):
        for item, part in enumerate(result):
            _note_origin(part, given, call, item)
    elif isinstance(result, Array) and result.is_scalar:
        if _give_eager(t, result, call) and rounding.may_fold(t, result, call):
            assert result.eager is not None
            return constant_scalar(t, result.eager.value)
    elif type(result) in (EagerValue, float, complex):
        return rounding.with_node(t, call, result)
    else:
        _note_origin(result, given, call, None)
    rounding.note_routines(t, t.nodes[first_new:])
    return result


def _give_eager(t: Recorder, scalar: Array, call: Call) -> bool:
    """Python may ask for a scalar that no data went into: ``int(np.sqrt(n))``.

    Returns whether it is a constant that NumPy makes without a floating-point error.
    """
    if isinstance(call.function, Effect):
        return False
    if scalar.eager is not None or not is_eager(t, (*call.args, *call.kwargs.values())):
        return False
    errors: list[str] = []
    scalar.eager = eager_call(t, call, errors)
    return isinstance(scalar.eager.source, Fixed) and not errors


def _diagnose(t: Recorder, call: Call, rule: Rule, error: Exception) -> Exception:
    """A rule has rejected a call. NumPy, given dummy arrays, says who is wrong."""
    if numpy_raises(t, call):
        return PlainRaises()
    try:
        inspect.signature(rule).bind(t, *call.args, **call.kwargs)
    except TypeError as mismatch:
        error = mismatch
    # A rule that is bound to its function names itself in Python's own message.
    detail = re.sub(r"^\w+\(\) ", "it ", str(error))
    return Unsupported(
        f"this use of {describe(call.function)} does not compile ({detail})",
        "use its more common arguments, or call it outside the jitted function",
    )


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
