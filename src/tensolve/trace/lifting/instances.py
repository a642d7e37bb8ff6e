"""Objects that the function makes. Each call builds one that is returned afresh."""

from __future__ import annotations

import dataclasses
import inspect
from abc import ABCMeta
from types import FunctionType
from typing import Any

from tensolve.graph.guards import Attribute, Computed, Fixed, Is, is_mutable_class
from tensolve.trace.aborts import PlainRaises
from tensolve.trace.devices import holder
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.functions import lift_defaults
from tensolve.trace.lifting.objects import LibraryTracer, ObjectTracer
from tensolve.trace.lifting.tracer import real_type


class InstanceTracer(ObjectTracer):
    """It holds its own attributes. A blank instance answers for the class's."""

    _own_: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        return self._own_[name] if name in self._own_ else super().__getattr__(name)

    def _store_(self, name: str, value: Any) -> None:
        with self._session_:
            self._require_plain_(name)
        self._own_[name] = value


class ClassTracer(ObjectTracer):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _instantiate(self._session_, self._traced_, args, kwargs)


class ReplaceTracer(LibraryTracer):
    """``dataclasses.replace``."""

    def __call__(self, record: Any, /, **changes: Any) -> Any:
        kind: Any = real_type(record)
        is_record = dataclasses.is_dataclass(kind) and is_plain_class(kind)
        if not is_record or not _takes_every_field(kind):
            self._session_.refuse("this use of `dataclasses.replace` does not compile")
        names = (field.name for field in dataclasses.fields(kind))
        kept = {name: getattr(record, name) for name in names if name not in changes}
        return _instantiate(self._session_, kind, (), changes | kept)


def is_plain_class(kind: Any) -> bool:
    """Whether an instance is no more than its attributes, from birth to death."""
    return (
        type(kind) in (type, ABCMeta)
        and kind.__new__ is object.__new__
        and kind.__getattribute__ is object.__getattribute__
        and is_mutable_class(kind)
        and (
            isinstance(kind.__init__, FunctionType) or kind.__init__ is object.__init__
        )
        and not any(hasattr(kind, hook) for hook in ("__del__", "__getattr__"))
        and not inspect.isabstract(kind)
    )


def blank_instance(session: Context, kind: Any) -> InstanceTracer:
    blank, source = object.__new__(kind), Computed(object.__new__, (Fixed(kind),))
    made = InstanceTracer(
        session, blank, _source_=source, _defect_=None, _read_={}, _own_={}
    )
    with session:
        if (is_plain_class, kind) not in session.t.memo:
            session.t.memo[is_plain_class, kind] = True
            session.t.guards.append(Is(Computed(is_plain_class, (Fixed(kind),)), True))
        session.lifter.adopt(made)
    return made


def _instantiate(session: Context, kind: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    made = blank_instance(session, kind)
    if kind.__init__ is object.__init__:
        session.classes.attribute(kind, "__init__")
        object.__new__(kind, *args, **kwargs)  # It takes no arguments.
    elif _is_frozen_record(kind):
        _fill_fields(made, args, kwargs)
    elif made._special_("__init__", *args, **kwargs) is not None:
        session.abort(PlainRaises())
    return made


def _is_frozen_record(kind: Any) -> bool:
    """Whether it is a frozen dataclass whose generated ``__init__`` only stores."""
    settings, code = vars(kind).get("__dataclass_params__"), kind.__init__.__code__
    if settings is None or not (settings.frozen and settings.init):
        return False
    fields = dataclasses.fields(kind)
    return (
        code.co_qualname.startswith("__create_fn__")
        and not hasattr(kind, "__post_init__")
        and _takes_every_field(kind)
        and all(field.default_factory is dataclasses.MISSING for field in fields)
    )


def _takes_every_field(kind: Any) -> bool:
    parameters = list(inspect.signature(kind.__init__).parameters)[1:]
    return set(parameters) == {field.name for field in dataclasses.fields(kind)}


def _fill_fields(made: InstanceTracer, args: Any, kwargs: dict[str, Any]) -> None:
    """The real ``__init__`` goes through ``object.__setattr__``, past any stand-in."""
    session, kind = made._session_, type(made._traced_)
    session.classes.guard_code(kind, "__init__")
    given = inspect.signature(kind.__init__).bind(made, *args, **kwargs).arguments
    source = Attribute(Fixed(kind), "__init__")
    given |= lift_defaults(session, kind.__init__, source, given)
    for field in dataclasses.fields(kind):
        made._store_(field.name, given[field.name])


@holder
def rebuild(kind: type, names: tuple[str, ...], *values: Any) -> Any:
    instance: Any = object.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(instance, name, value)
    return instance
