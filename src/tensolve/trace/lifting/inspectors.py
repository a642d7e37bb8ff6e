"""Builtins that look at a value itself, and must see the real one behind a stand-in."""

from __future__ import annotations

import importlib
import sys
from abc import ABCMeta
from collections.abc import Callable
from types import UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

from tensolve.trace.endings import Unsupported
from tensolve.trace.lifting.bytecode import is_internal
from tensolve.trace.lifting.numeric import ArrayTracer, NumericTracer, bounded
from tensolve.trace.lifting.tracer import StandIn, Tracer, real_type

if TYPE_CHECKING:
    from tensolve.trace.lifting.session import Session


def import_module(
    session: Session,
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
        module = importlib.import_module(name)
    return session.lifter.lift_fixed(module if names else sys.modules[package])


def _len(session: Session, value: Any, /) -> Any:
    if isinstance(value, NumericTracer):
        return session.call(len, (value,))
    return len(value)


def _range(session: Session, *bounds: Any) -> range:
    return bounded(session, range(*bounds))


def _type(session: Session, value: Any, *definition: Any) -> Any:
    if definition:
        session.refuse("it defines a class", "define it outside the function")
    if isinstance(value, ArrayTracer):
        value._require_known_type_()
    return session.lifter.lift_fixed(real_type(value))


def _isinstance(session: Session, value: Any, classes: Any, /) -> bool:
    real = _real_classes(session, classes)
    answer = issubclass(real_type(value), real)
    if isinstance(value, ArrayTracer) and issubclass(np.memmap, real) != answer:
        value._require_known_type_()
    return answer


def _issubclass(session: Session, kind: Any, classes: Any, /) -> bool:
    return issubclass(_real_classes(session, kind), _real_classes(session, classes))


def _real_classes(session: Session, classes: Any) -> Any:
    if isinstance(classes, tuple):
        return tuple(_real_classes(session, item) for item in classes)
    real = classes._traced_ if isinstance(classes, Tracer) else classes
    if isinstance(real, UnionType):
        return _real_classes(session, real.__args__)
    hook = getattr(type(real), "__instancecheck__", None)
    if hook not in (type.__instancecheck__, ABCMeta.__instancecheck__):
        session.refuse("it tests an instance against something other than a class")
    return real


def _callable(session: Session, value: Any, /) -> bool:
    return any("__call__" in vars(base) for base in real_type(value).__mro__)


def _getattr(session: Session, value: Any, name: str, /, *default: Any) -> Any:
    if is_internal(name):
        session.refuse(f"it looks inside an object through `{name}`")
    return getattr(value, name, *default)


def _hasattr(session: Session, value: Any, name: str, /) -> bool:
    if not isinstance(value, StandIn):
        return hasattr(value, name)
    kind = real_type(value)
    in_class = any(name in vars(base) for base in kind.__mro__)
    if isinstance(value, ArrayTracer) and not in_class:
        value._require_known_type_()
    if isinstance(value, NumericTracer) or not isinstance(value, Tracer):
        return in_class
    if is_internal(name) and in_class:
        return True
    missing = object()
    return _getattr(session, value, name, missing) is not missing


def _fromfunction(
    session: Session, function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any
) -> Any:
    """It calls the user's function, as no rule can."""
    if "like" in kwargs:
        session.refuse("`np.fromfunction` with `like=` does not compile")
    return function(*session.call(np.indices, (shape, dtype)), **kwargs)


INSPECTORS: dict[Any, Callable[..., Any]] = {
    len: _len,
    range: _range,
    type: _type,
    isinstance: _isinstance,
    issubclass: _issubclass,
    callable: _callable,
    getattr: _getattr,
    hasattr: _hasattr,
    np.fromfunction: _fromfunction,
}
