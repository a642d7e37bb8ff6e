"""Dataclasses that are cheap to define.

The standard decorator compiles up to six methods for each class, which would be half
of our import time. Here it only collects the fields, so ``replace``, ``fields`` and
``match`` work as ever. The methods are closures, but for ``__init__``, which is
compiled when it is first needed.

Whatever a first call imports uses this decorator, and so must its frozen subclasses.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, field, fields
from functools import partial
from operator import attrgetter
from reprlib import recursive_repr
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def dataclass(cls: type[T], /) -> type[T]: ...
@overload
def dataclass(
    *, frozen: bool = False, eq: bool = True, repr: bool = True, slots: bool = False
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(field_specifiers=(field,))
def dataclass(cls: Any = None, /, **settings: bool) -> Any:
    return partial(_define, **settings) if cls is None else _define(cls, **settings)


def _define(
    cls: Any,
    frozen: bool = False,
    eq: bool = True,
    repr: bool = True,
    slots: bool = False,
) -> Any:
    # For want of a docstring, the standard decorator would work out a signature.
    docstring, cls.__doc__ = cls.__doc__, cls.__name__
    cls = dataclasses.dataclass(cls, init=False, repr=False, eq=False, slots=slots)
    cls.__doc__ = docstring
    methods: dict[str, Any] = {"__init__": _Initialiser(cls, frozen)}
    if repr:
        methods["__repr__"] = _repr
    if eq:
        methods |= _comparing([x.name for x in fields(cls) if x.compare], frozen)
    if frozen:
        methods["__setattr__"] = methods["__delattr__"] = _refuse
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _comparing(names: Sequence[str], hashable: bool) -> dict[str, Any]:
    key = _tuple_getter(names)

    def __eq__(self: Any, other: Any) -> Any:
        if self.__class__ is other.__class__:
            return key(self) == key(other)
        return NotImplemented

    def __hash__(self: Any) -> int:
        return hash(key(self))

    return {"__eq__": __eq__, "__hash__": __hash__ if hashable else None}


def _tuple_getter(names: Sequence[str]) -> Callable[[Any], tuple[Any, ...]]:
    match names:
        case []:
            return lambda record: ()
        case [name]:
            return lambda record: (getattr(record, name),)
    return attrgetter(*names)


@recursive_repr()
def _repr(self: Any) -> str:
    shown = (f"{x.name}={getattr(self, x.name)!r}" for x in fields(self) if x.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse(self: Any, name: str, value: Any = None) -> None:
    raise FrozenInstanceError(f"cannot change {name!r}")


class _Initialiser:
    """Stands in for ``__init__`` until somebody looks it up."""

    def __init__(self, cls: Any, frozen: bool) -> None:
        self._cls, self._frozen = cls, frozen

    def __get__(self, instance: Any, owner: type) -> Any:
        cls = self._cls
        scope = {"_assign": object.__setattr__, "_MISSING": MISSING}
        scope |= {f"_field_{x.name}": x for x in fields(cls)}
        exec(self._source(), scope)
        method: Any = scope["__init__"]
        method.__qualname__ = f"{cls.__qualname__}.__init__"
        cls.__init__ = method
        return method.__get__(instance, owner)

    def _source(self) -> str:
        every = fields(self._cls)
        positional = [_parameter(x) for x in every if x.init and not x.kw_only]
        keywords = [_parameter(x) for x in every if x.init and x.kw_only]
        parameters = ", ".join(
            ["self", *positional, *["*"][: len(keywords)], *keywords]
        )
        store = "_assign(self, '{}', {})" if self._frozen else "self.{} = {}"
        body = [store.format(x.name, value) for x in every if (value := _value(x))]
        if hasattr(self._cls, "__post_init__"):
            body.append("self.__post_init__()")
        return f"def __init__({parameters}): {'; '.join(body) or 'pass'}"


def _parameter(x: Field[Any]) -> str:
    if x.default is not MISSING:
        return f"{x.name}=_field_{x.name}.default"
    return x.name if x.default_factory is MISSING else f"{x.name}=_MISSING"


def _value(x: Field[Any]) -> str | None:
    """What ``__init__`` gives a field, if anything."""
    if x.default_factory is not MISSING:
        made = f"_field_{x.name}.default_factory()"
        return f"{made} if {x.name} is _MISSING else {x.name}" if x.init else made
    if x.init:
        return x.name
    return None if x.default is MISSING else f"_field_{x.name}.default"
