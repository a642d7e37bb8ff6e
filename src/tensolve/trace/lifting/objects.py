"""Stand-ins for library functions, classes and the user's own objects."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from enum import Enum, EnumType
from functools import cached_property, partial
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodType,
    SimpleNamespace,
)
from typing import Any, NoReturn

import numpy as np

from tensolve.graph.guards import (
    ABSENT,
    Attribute,
    Computed,
    Equals,
    Fixed,
    Is,
    Item,
    Source,
    class_attribute,
    is_mutable_class,
)
from tensolve.trace.aborts import Foreign, PlainRaises, Unsupported
from tensolve.trace.calls import describe
from tensolve.trace.lifting.containers import begin_log, build_record, is_record_type
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.frames import user_frames
from tensolve.trace.lifting.functions import Jitted
from tensolve.trace.lifting.inspectors import INSPECTORS
from tensolve.trace.lifting.state import UNBOUND, Place
from tensolve.trace.lifting.tracer import (
    BINARY_OPERATORS,
    ORDERINGS,
    UNARY_OPERATORS,
    Composite,
    StandIn,
    Tracer,
    real_type,
)
from tensolve.trace.rules import find_rule

_QUIET_DESCRIPTORS = (FunctionType, staticmethod, MemberDescriptorType, Jitted)
_PLAIN_STORES: tuple[Any, ...] = (object.__setattr__, SimpleNamespace.__setattr__)
_PLAIN_LOOKUPS = tuple(
    kind.__getattribute__ for kind in (object, SimpleNamespace, type, partial)
)


class LibraryTracer(Tracer):
    """A function or class of NumPy or of Python. Calling it takes a rule."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        session, real = self._session_, self._traced_
        if real is super:
            return _super(session, *args, **kwargs)
        if real in INSPECTORS:
            return INSPECTORS[real](session, *args, **kwargs)
        if find_rule(real) is None:
            session.abort(Foreign(f"{describe(real)} does not compile"))
        return session.call(real, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        session, real = self._session_, self._traced_
        if not hasattr(real, name):
            raise self._lacks_(name)
        if name == "dtype":
            # NumPy looks for this when it compares a real dtype with a class.
            return np.dtype(real)
        value = getattr(real, name)
        if callable(value):
            return LibraryTracer(session, value)
        # The user's own class may go by the name of a standard module.
        if isinstance(real, type) and is_mutable_class(real):
            with session:
                return session.lifter.lift(value, Attribute(Fixed(real), name))
        return session.lifter.lift_fixed(value)

    def __getitem__(self, key: Any) -> Any:
        session, real = self._session_, self._traced_
        if callable(real):
            session.refuse(f"it subscripts {describe(real)}")
        return session.call(real.__getitem__, (key,))

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, LibraryTracer):
            other = other._traced_
        return NotImplemented if isinstance(other, Tracer) else self._traced_ == other

    def __hash__(self) -> int:
        return hash(self._traced_)

    def __repr__(self) -> str:
        return repr(self._traced_)

    def __or__(self, other: Any) -> Any:
        return self._traced_ | (other._traced_ if type(other) is type(self) else other)

    __ror__ = __or__


class ObjectTracer(Tracer):
    """Any other object. Its data can be read, and its Python methods are inlined.

    One with a ``_defect_`` can only be passed around.
    """

    _source_: Source
    _defect_: Unsupported | None
    _read_: dict[str, Any]

    def _obstacle_(self) -> Unsupported:
        real = self._traced_
        if self._defect_ is not None:
            return self._defect_
        if isinstance(real, type):
            return Foreign(f"it uses the class `{real.__name__}`")
        kind = type(real)
        if inspect.isroutine(real):
            return Foreign(f"{describe(real)} may have state or effects")
        name = f"{kind.__module__}.{kind.__name__}"
        return Foreign(f"it uses a `{name}`, which may have state or effects")

    def __getattr__(self, name: str) -> Any:
        if type(self._traced_) is list and name in ("append", "extend"):
            begin_log(self._session_, self._traced_)
        if name not in self._read_:
            with self._session_:
                self._read_[name] = self._lift_(name)
        found = self._read_[name]
        if found is ABSENT:
            raise self._lacks_(name)
        if isinstance(found, Composite) and any(x is UNBOUND for x in found._parts_()):
            self._session_.refuse(f"the attribute `{name}` is set on some paths only")
        return found.__get__(self) if type(found) is property else found

    def _lift_(self, name: str) -> Any:
        """Read an attribute where that runs no code; a property is left to run."""
        lifter, real, source = self._session_.lifter, self._traced_, self._source_
        kind, classes = type(real), self._session_.classes
        if self._defect_ or self._in_class_("__getattribute__") not in _PLAIN_LOOKUPS:
            raise self._obstacle_()
        if isinstance(real, Enum) and name in ("name", "value"):
            name = f"_{name}_"
        is_class = isinstance(real, type)
        found = classes.attribute(real if is_class else kind, name)
        own = vars(real) if hasattr(real, "__dict__") and not is_class else {}
        if type(found) is property and not is_class:
            getter = Attribute(classes.source(kind, name), "fget")
            return property(lifter.lift(found.fget, getter))
        if is_class and (name == "__name__" or _is_member(real, name)):
            found = None
        elif found is ABSENT and name not in own:
            if classes.has(kind, "__getattr__") or classes.has(kind, name):
                raise self._obstacle_()
        elif isinstance(found, cached_property) and name in own:
            stored = Item(Attribute(source, "__dict__"), name)
            return lifter.lift(own[name], stored)
        if isinstance(found, classmethod):
            found = found.__func__
        is_quiet = isinstance(found, _QUIET_DESCRIPTORS)
        if not is_quiet and classes.has(type(found), "__get__"):
            raise self._obstacle_()
        value = getattr(real, name, ABSENT)
        if value is not ABSENT:
            return lifter.lift(value, Attribute(source, name))
        present = Computed(hasattr, (source, Fixed(name)))
        self._session_.t.guards.append(Is(present, False))
        return ABSENT

    def __setattr__(self, name: str, value: Any) -> None:
        session = self._session_
        with session:
            is_plain = self._in_class_("__setattr__") in _PLAIN_STORES
            if self._defect_ or not is_plain:
                raise self._defect_ or _runs_code(name)
            found, setter = self._in_class_(name), None
            if type(found) is property and found.fset is not None:
                source = session.classes.source(type(self._traced_), name)
                setter = session.lifter.lift(found.fset, Attribute(source, "fset"))
        if setter is None:
            self._store_(name, value)
        else:
            setter(self, value)

    def _store_(self, name: str, value: Any) -> None:
        session, place = self._session_, Place(self._read_, name)
        with session:
            self._require_plain_(name)
            if session.t.depth and name not in self._read_:  # A path may keep it.
                self._read_[name] = self._lift_(name)
            inherits = isinstance(self._in_class_(name), np.ndarray | list)
        target = self._source_, name, self._traced_
        session.state.allow(place, setattr, *target, is_inherited=inherits)
        place.set(value)

    def _require_plain_(self, name: str) -> None:
        """The attribute must be the object's own, with no code behind it."""
        kind, found = type(self._traced_), self._in_class_(name)
        is_slot = isinstance(found, MemberDescriptorType) and is_mutable_class(
            found.__objclass__
        )
        is_descriptor = any(hasattr(type(found), x) for x in ("__get__", "__set__"))
        if not is_slot and (is_descriptor or not kind.__dictoffset__):
            raise _runs_code(name)

    def _special_(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Inline a special method, as an operator would find it."""
        kind = type(self._traced_)
        if name not in self._read_:
            with self._session_:
                found = self._in_class_(name)
                if self._defect_ or not isinstance(found, FunctionType | Jitted):
                    raise self._obstacle_()
                source = self._session_.classes.source(kind, name)
                self._read_[name] = self._session_.lifter.lift(found, source)
        return self._read_[name](self, *args, **kwargs)

    def _inherits_(self, *names: str) -> bool:
        """Whether the class leaves these methods as ``object`` has them."""
        return all(self._in_class_(x) is class_attribute(object, x) for x in names)

    def _in_class_(self, name: str) -> Any:
        return self._session_.classes.attribute(type(self._traced_), name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        real = self._traced_
        if self._in_class_("__call__") is partial.__call__:
            return self.func(*self.args, *args, **{**self.keywords, **kwargs})
        if isinstance(real, type) and is_record_type(self._session_, real):
            return build_record(self._session_, real, args, kwargs)
        if isinstance(real, type) and issubclass(real, Exception):
            self._session_.abort(PlainRaises())
        return self._special_("__call__", *args, **kwargs)

    def __bool__(self) -> bool:
        if self._inherits_("__bool__"):
            return self._inherits_("__len__") or len(self) > 0
        return bool(self._special_("__bool__"))

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, ObjectTracer) and other is not self:
            # Even with an `__eq__`, a container asks about identity first.
            with self._session_:
                same = Computed(operator.is_, (self._source_, other._source_))
                self._session_.t.guards.append(Is(same, False))
        if not self._inherits_("__eq__"):
            return self._special_("__eq__", other)
        return True if other is self else NotImplemented

    def __ne__(self, other: Any) -> Any:
        if not self._inherits_("__ne__"):
            return self._special_("__ne__", other)
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    def __hash__(self) -> int:
        real = self._traced_
        with self._session_:
            if not (isinstance(real, Enum) or self._inherits_("__hash__")):
                raise self._obstacle_()
            if not isinstance(self._source_, Fixed):
                # Its address is all that a hash reads, and holds none of its data.
                address = Computed(id, (self._source_,))
                self._session_.t.guards.append(Equals(address, id(real)))
        return hash(real)


class SuperTracer(StandIn):
    """What ``super()`` gives, for calling the methods that a class overrides."""

    def __init__(self, after: type, owner: ObjectTracer) -> None:
        self._place_ = after, owner

    def _real_type_(self) -> type:
        return super

    def __repr__(self) -> NoReturn:
        _, owner = object.__getattribute__(self, "_place_")
        session: Context = owner._session_
        session.refuse("it turns `super()` into text")

    def __getattribute__(self, name: str) -> Any:
        if name in ("_real_type_", "__class__"):
            return object.__getattribute__(self, name)
        after, owner = object.__getattribute__(self, "_place_")
        place = after, type(owner._traced_), name
        with owner._session_:
            method = _overridden(*place)
            source = Computed(_overridden, tuple(map(Fixed, place)))
            if method is object.__init__:
                owner._session_.t.guards.append(Is(source, method))
                return lambda: None
            if not isinstance(method, FunctionType | Jitted):
                raise Unsupported(f"`super().{name}` is not a Python method")
            return MethodType(owner._session_.lifter.lift(method, source), owner)


def _super(session: Context, *args: Any) -> SuperTracer:
    if not args:
        frame = next(user_frames())
        names = "__class__", *frame.f_code.co_varnames[: frame.f_code.co_argcount][:1]
        args = tuple(frame.f_locals.get(name) for name in names)
    if len(args) == 2 and all(isinstance(arg, ObjectTracer) for arg in args):
        after, owner = args[0]._traced_, args[1]
        if isinstance(after, type) and after in type(owner._traced_).__mro__:
            return SuperTracer(after, owner)
    session.refuse("it uses `super` outside a method of an object")


def _overridden(after: type, kind: type, name: str) -> Any:
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :]
    return next((vars(base)[name] for base in bases if name in vars(base)), ABSENT)


def _runs_code(name: str) -> Unsupported:
    return Foreign(f"setting the attribute `{name}` may run code")


def _is_member(kind: type, name: str) -> bool:
    return isinstance(kind, EnumType) and name in kind.__members__


def _inlined(name: str) -> Callable[..., Any]:
    return lambda self, *args: self._special_(name, *args)


def _binary(name: str) -> Callable[..., Any]:
    """Python tries a subclass's own reflected method first."""
    reflected = f"__r{name}__"

    def method(self: ObjectTracer, other: Any, *modulus: Any) -> Any:
        session, kinds = self._session_, (real_type(other), real_type(self))
        is_object = isinstance(other, ObjectTracer) and kinds[0] is not kinds[1]
        if is_object and session.classes.is_subclass(*kinds):
            methods = tuple(session.classes.source(kind, reflected) for kind in kinds)
            same = other._in_class_(reflected) is self._in_class_(reflected)
            session.t.guards.append(Is(Computed(operator.is_, methods), same))
            if not same:
                session.refuse(f"a subclass's `{reflected}` takes precedence")
        return self._special_(f"__{name}__", other, *modulus)

    return method


def _in_place(name: str) -> Callable[..., Any]:
    def method(self: ObjectTracer, other: Any) -> Any:
        return NotImplemented if self._inherits_(name) else self._special_(name, other)

    return method


def _refused(self: ObjectTracer, *args: Any) -> Any:
    self._session_.abort(self._obstacle_())


def _define_special_methods() -> None:
    reflected = (f"r{name}" for name in BINARY_OPERATORS)
    for name in (
        *(*reflected, *UNARY_OPERATORS, *ORDERINGS),
        *("getitem", "setitem", "delitem", "len", "iter", "reversed", "contains"),
        *("next", "divmod", "rdivmod", "round", "index", "int", "float", "complex"),
    ):
        setattr(ObjectTracer, f"__{name}__", _inlined(f"__{name}__"))
    for name in BINARY_OPERATORS:
        setattr(ObjectTracer, f"__{name}__", _binary(name))
        setattr(ObjectTracer, f"__i{name}__", _in_place(f"__i{name}__"))
    for name in ("enter", "exit"):
        setattr(ObjectTracer, f"__{name}__", _refused)


_define_special_methods()
