"""Builtins that look at a value itself, and must see the real one behind a stand-in."""

from __future__ import annotations

import heapq
import importlib
import itertools
import math
import operator
import sys
from abc import ABCMeta
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from types import GetSetDescriptorType, UnionType
from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.guards import Fixed, Item
from tensolve.trace.aborts import Foreign, Unsupported
from tensolve.trace.lifting.bytecode import is_internal
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import ArrayTracer, NumericTracer, steps
from tensolve.trace.lifting.strings import code_of_letter
from tensolve.trace.lifting.summation import summed
from tensolve.trace.lifting.tracer import Composite, StandIn, Tracer, real_type

_CHECKS = "__instancecheck__", "__subclasscheck__"


def import_module(
    session: Context,
    name: str,
    scope: Any = None,
    local_scope: Any = None,
    names: Any = (),
    level: int = 0,
) -> Any:
    """``__import__``, for modules that have run already, and NumPy's."""
    package = name.partition(".")[0]
    with session:
        if level or not (name in sys.modules or package == "numpy"):
            raise Unsupported(
                f"it imports `{name}`", "import it at the top of the file"
            )
        importlib.import_module(name)
        key = name if names else package
        return session.lifter.lift(sys.modules[key], Item(Fixed(sys.modules), key))


def _as_integer(function: Any, session: Context, value: Any, /) -> Any:
    """``len`` and ``operator.index``, for which Python would demand a real int."""
    if isinstance(value, Composite) and function is len:
        return value._length_()
    if isinstance(value, NumericTracer | Composite):
        return session.call(function, (value,))
    return function(value)


def _pow(session: Context, base: Any, exp: Any, mod: Any = None) -> Any:
    """With a modulus, Python asks only the base."""
    is_traced = any(isinstance(x, NumericTracer) for x in (exp, mod))
    if type(base) is int and mod is not None and is_traced:
        return session.call(pow, (base, exp, mod))
    return pow(base, exp, mod)


def _range(session: Context, *bounds: Any) -> Any:
    return (
        session.control.range(*bounds) if session.control else steps(session, *bounds)
    )


def _ndindex(session: Context, *shape: Any) -> Any:
    session.require_control()
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    positions = [steps(session, extent) for extent in extents]
    if any(x.stop < 0 for x in positions):
        raise ValueError("negative dimensions are not allowed")
    return itertools.product(*positions)


def _ndenumerate(session: Context, array: Any) -> Any:
    if not isinstance(array, ArrayTracer):
        session.refuse("`np.ndenumerate` compiles for arrays only")
    return ((index, array[index]) for index in _ndindex(session, array.shape))


def _type(session: Context, value: Any, *definition: Any) -> Any:
    if definition:
        session.refuse("it defines a class", "define it outside the function")
    if isinstance(value, ArrayTracer):
        value._require_known_type_()
    return session.lifter.lift_fixed(real_type(value))


def _isinstance(session: Context, value: Any, classes: Any, /) -> bool:
    real, kind = _real_classes(session, classes), real_type(value)
    answer = _is_subclass(session, kind, real)
    if type(session.classes.attribute(kind, "__class__")) is not GetSetDescriptorType:
        session.refuse(f"a `{kind.__name__}` may pass for another class")
    if isinstance(value, ArrayTracer) and issubclass(np.memmap, real) != answer:
        value._require_known_type_()
    return answer


def _issubclass(session: Context, kind: Any, classes: Any, /) -> bool:
    real = _real_classes(session, kind), _real_classes(session, classes)
    return _is_subclass(session, *real)


def _is_subclass(session: Context, kind: Any, classes: Any) -> bool:
    if isinstance(classes, tuple):
        return any(_is_subclass(session, kind, item) for item in classes)
    return session.classes.is_subclass(kind, classes)


def _real_classes(session: Context, classes: Any) -> Any:
    if isinstance(classes, tuple):
        return tuple(_real_classes(session, item) for item in classes)
    real = classes._traced_ if isinstance(classes, Tracer) else classes
    if isinstance(real, UnionType):
        return _real_classes(session, real.__args__)
    if not all(map(partial(_has_usual_check, session, type(real)), _CHECKS)):
        session.refuse("it tests an instance against something other than a class")
    return real


def _has_usual_check(session: Context, metaclass: type, name: str) -> bool:
    if metaclass in (type, ABCMeta):
        return True
    found = session.classes.attribute(metaclass, name)
    return found is vars(type)[name] or found is vars(ABCMeta)[name]


def _callable(session: Context, value: Any, /) -> bool:
    return session.classes.has(real_type(value), "__call__")


def _getattr(session: Context, value: Any, name: str, /, *default: Any) -> Any:
    if is_internal(name):
        session.refuse(f"it looks inside an object through `{name}`")
    return getattr(value, name, *default)


def _hasattr(session: Context, value: Any, name: str, /) -> bool:
    if not isinstance(value, StandIn):
        return hasattr(value, name)
    in_class = session.classes.has(real_type(value), name)
    if isinstance(value, ArrayTracer) and not in_class:
        value._require_known_type_()
    if isinstance(value, NumericTracer) or not isinstance(value, Tracer):
        return in_class
    if is_internal(name) and in_class:
        return True
    missing = object()
    return _getattr(session, value, name, missing) is not missing


def _fromfunction(
    session: Context, function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any
) -> Any:
    """It calls the user's function, as no rule can."""
    if "like" in kwargs:
        session.refuse("`np.fromfunction` with `like=` does not compile")
    return function(*session.call(np.indices, (shape, dtype)), **kwargs)


def _apply_along_axis(
    session: Context, func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    """A loop over the vectors. The first result gives the shape and dtype of all."""
    session.require_control()

    def np_(function: Any, *operands: Any) -> Any:
        return session.call(function, operands)

    vectors = np_(np.moveaxis, np_(np.asarray, arr), axis, -1)
    outer = vectors.shape[:-1]
    if not vectors.size:
        session.refuse("it applies a function along an axis of an empty array")
    first = np_(np.asarray, func1d(vectors[(0,) * len(outer)], *args, **kwargs))
    results = np_(np.zeros, outer + first.shape, first.dtype)
    results[(0,) * len(outer)] = first

    def step(number: Any) -> None:
        index: tuple[Any, ...] = ()
        for extent in outer[:0:-1]:
            number, index = number // extent, (number % extent, *index)
        index = number, *index
        results[index] = np_(np.asarray, func1d(vectors[index], *args, **kwargs))

    session.control.each(session.control.range(1, math.prod(outer)), step)
    at, added = operator.index(axis) % vectors.ndim, range(len(outer), results.ndim)
    return results.transpose(*range(at), *added, *range(at, len(outer)))


class _Factory(NamedTuple):
    """What fills a ``defaultdict``. A new list is one that may grow in a loop."""

    makes: type
    control: Any

    def __call__(self) -> Any:
        is_list = self.makes is list and self.control
        return self.control.new_list() if is_list else self.makes()


def _defaultdict(session: Context, *args: Any, **kwargs: Any) -> Any:
    kind = getattr(args[0], "_traced_", args[0]) if len(args) == 1 else None
    if not any(kind is x for x in (list, int, float)):
        session.abort(Foreign("this `defaultdict` does not compile"))
    return defaultdict(_Factory(kind, session.control), **kwargs)  # type: ignore[arg-type]


def _on_queue(function: Any, session: Context, /, *args: Any, **kwargs: Any) -> Any:
    session.require_control()
    return session.control.on_queue(function, *args, **kwargs)


_QUEUES = deque, heapq.heappush, heapq.heappop, heapq.heapify

INSPECTORS: dict[Any, Callable[..., Any]] = {
    **{function: partial(_on_queue, function) for function in _QUEUES},
    defaultdict: _defaultdict,
    len: partial(_as_integer, len),
    operator.index: partial(_as_integer, operator.index),
    pow: _pow,
    ord: code_of_letter,
    sum: summed,
    range: _range,
    np.ndindex: _ndindex,
    np.ndenumerate: _ndenumerate,
    type: _type,
    isinstance: _isinstance,
    issubclass: _issubclass,
    callable: _callable,
    getattr: _getattr,
    hasattr: _hasattr,
    np.fromfunction: _fromfunction,
    np.apply_along_axis: _apply_along_axis,
}
