"""Dataclasses that are cheap to define.

The standard decorator compiles up to six methods for each class, which would be half
of our import time. Here it only collects the fields, so ``replace``, ``fields`` and
``match`` work as ever. The methods are closures, but for ``__init__``, which is
compiled when it is first needed.

Whatever a first call imports uses this decorator, and so must its frozen subclasses.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, field, fields
from functools import cache, partial
from operator import attrgetter
from reprlib import recursive_repr
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast, dataclass_transform, overload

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
        self._cls.__init__ = method = _initialiser(self._cls, self._frozen)
        return method.__get__(instance, owner)


def _initialiser(cls: Any, frozen: bool) -> FunctionType:
    """Classes of one form share a compilation, in which fields go by number."""
    numbered = {f"_{n}": x for n, x in enumerate(fields(cls))}
    scope = {"_assign": object.__setattr__, "_MISSING": MISSING}
    scope |= {f"_field{number}": x for number, x in numbered.items()}
    exec(_compiled(_source(numbered, frozen, hasattr(cls, "__post_init__"))), scope)
    method = cast(FunctionType, scope["__init__"])

    def named(items: Iterable[Any]) -> tuple[Any, ...]:
        return tuple([numbered[x].name if x in numbered else x for x in items])

    code = method.__code__
    method.__code__ = code.replace(
        co_varnames=named(code.co_varnames),
        co_names=named(code.co_names),
        co_consts=named(code.co_consts),
    )
    if defaults := method.__kwdefaults__:
        method.__kwdefaults__ = {numbered[x].name: defaults[x] for x in defaults}
    method.__qualname__ = f"{cls.__qualname__}.__init__"
    return method


@cache
def _compiled(source: str) -> CodeType:
    return compile(source, "<dataclass>", "exec")


def _source(numbered: Mapping[str, Field[Any]], frozen: bool, checks: bool) -> str:
    positional, keywords, body = ["self"], ["*"], []
    for name, x in numbered.items():
        parameter = value = name
        if x.default is not MISSING:
            default = f"_field{name}.default"
            parameter, value = f"{name}={default}", name if x.init else default
        elif x.default_factory is not MISSING:
            parameter, made = f"{name}=_MISSING", f"_field{name}.default_factory()"
            value = f"{made} if {name} is _MISSING else {name}" if x.init else made
        elif not x.init:
            continue
        if x.init:
            (keywords if x.kw_only else positional).append(parameter)
        assignment = "_assign(self, '{}', {})" if frozen else "self.{} = {}"
        body.append(assignment.format(name, value))
    body.append("self.__post_init__()" if checks else "pass")
    parameters = positional + keywords if keywords[1:] else positional
    return f"def __init__({', '.join(parameters)}): {'; '.join(body)}"
