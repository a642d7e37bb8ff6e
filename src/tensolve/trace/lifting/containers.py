"""Stand-ins for lists, dicts and named tuples: real ones, of lifted items."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any, NoReturn

from tensolve.graph.guards import Attribute, Fixed, Source
from tensolve.trace.aborts import Foreign, NewKeys, Retrace
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.functions import Jitted, lift_defaults
from tensolve.trace.lifting.state import Place
from tensolve.trace.lifting.tracer import StandIn

MUTATION = (
    "it changes the items or the keys of a list or dict that others may see",
    "return the new contents, and store them outside the jitted function",
)

_RECORD_SPECIALS = frozenset(
    f"__{name}__"
    for name in (
        *("doc", "slots", "new", "repr", "getnewargs", "match_args", "module"),
        *("annotations", "orig_bases", "replace", "firstlineno", "static_attributes"),
        *("annotate_func", "annotations_cache", "classdictcell"),
        "slotnames",  # Copying or pickling one instance adds this to its class.
    )
)


def _refuse_mutation(self: Any, *args: Any, **kwargs: Any) -> Any:
    self._session_.abort(Foreign(*MUTATION))


def begin_log(session: Context, real: list[Any]) -> NoReturn:
    """Start again, with the list lifted as ``logs`` says."""
    session.carried.logs.add(id(real))
    session.abort(Retrace())


class ListTracer(StandIn, list[Any]):
    __slots__ = ("_real_", "_session_", "_source_")
    _session_: Context
    _source_: Source
    _real_: list[Any]

    insert = pop = remove = clear = _refuse_mutation
    sort = reverse = __delitem__ = __imul__ = _refuse_mutation

    def append(self, _: Any) -> NoReturn:
        begin_log(self._session_, self._real_)

    extend = __iadd__ = append

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, slice):
            _refuse_mutation(self)
        _store(self, range(len(self))[key], value)

    def _real_type_(self) -> type:
        return list


class DictTracer(StandIn, dict[Any, Any]):
    __slots__ = ("_real_", "_session_", "_source_")
    _session_: Context
    _source_: Source
    _real_: dict[Any, Any]

    pop = popitem = clear = move_to_end = __delitem__ = __ior__ = _refuse_mutation

    def __setitem__(self, key: Any, value: Any) -> None:
        parts = key if type(key) is tuple else (key,)
        is_literal = all(type(part) in (str, int, bool) for part in parts)
        if not is_literal:
            _refuse_mutation(self)
        if self._session_.t.depth and key not in self:
            self._session_.abort(NewKeys("dict"))
        _store(self, key, value)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, /, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def _real_type_(self) -> type:
        return type(self._real_)


def _store(container: ListTracer | DictTracer, key: Any, value: Any) -> None:
    place, target = Place(container, key), container._source_
    container._session_.state.allow(
        place, operator.setitem, target, key, container._real_
    )
    place.set(value)


class RecordTracer(StandIn, tuple[Any, ...]):
    """A named tuple. The methods and properties that its class adds are inlined."""

    _session_: Context
    _kind_: Any

    def _real_type_(self) -> Any:
        return self._kind_

    def __getattribute__(self, name: str) -> Any:
        own = tuple.__getattribute__(self, "__dict__")
        kind = own["_kind_"]
        if name in kind._fields and _is_field(own["_session_"], kind, name):
            return self[kind._fields.index(name)]
        if name == "_fields":
            return kind._fields
        fields = dict(zip(kind._fields, self, strict=True))
        if name == "_asdict":
            return fields.copy
        if name == "_replace":
            return lambda **new: build_record(own["_session_"], kind, (), fields | new)
        if name in vars(kind) and not (name.startswith("__") and hasattr(tuple, name)):
            return _added(own["_session_"], self, kind, name)
        return tuple.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        self._session_.refuse(f"it sets the attribute `{name}`")

    def __repr__(self) -> NoReturn:
        self._session_.refuse("it turns a named tuple into text")


def _is_field(session: Context, kind: type, name: str) -> bool:
    return type(session.classes.attribute(kind, name)).__name__ == "_tuplegetter"


def _added(session: Context, record: RecordTracer, kind: type, name: str) -> Any:
    found, source = vars(kind)[name], session.classes.source(kind, name)
    if type(found) is property:
        with session:
            getter = session.lifter.lift(found.fget, Attribute(source, "fget"))
        return getter(record)
    if not isinstance(found, FunctionType | Jitted):
        session.refuse(f"it uses `{name}` of a named tuple")
    with session:
        return MethodType(session.lifter.lift(found, source), record)


def is_record_type(session: Context, kind: type) -> bool:
    """Whether this is a named tuple that behaves as a tuple in every way."""
    if kind.__bases__ != (tuple,) or "_field_defaults" not in vars(kind):
        return False
    session.classes.guard_count(kind)
    return {name for name in vars(kind) if name.startswith("__")} <= _RECORD_SPECIALS


def make_record(session: Context, kind: type, items: Iterable[Any]) -> RecordTracer:
    record = RecordTracer(items)
    own = tuple.__getattribute__(record, "__dict__")
    own.update(_session_=session, _kind_=kind)
    return record


def build_record(
    session: Context, kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> RecordTracer:
    """What calling the class gives."""
    new, source = kind.__new__, Attribute(Fixed(kind), "__new__")
    session.classes.guard_code(kind, "__new__")
    if "_tuple_new" not in new.__code__.co_names:
        session.refuse(f"`{kind.__name__}` has a `__new__` of its own")
    given = {*kind._fields[: len(args)], *kwargs}
    defaults = lift_defaults(session, new, source, given)
    return make_record(session, kind, kind(*args, **kwargs, **defaults))
