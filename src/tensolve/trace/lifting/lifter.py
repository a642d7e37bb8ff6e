"""Choosing the stand-in for a value from outside, and the guards that go with it."""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
from collections import OrderedDict
from collections.abc import Sequence
from types import (
    CellType,
    EllipsisType,
    FunctionType,
    MethodType,
    ModuleType,
    NoneType,
    UnionType,
)
from typing import Any

import numpy as np

from tensolve.graph.guards import (
    Attribute,
    Computed,
    Equals,
    Fixed,
    Guard,
    HasType,
    Is,
    Item,
    Source,
    is_mutable_class,
)
from tensolve.graph.nodes import DType
from tensolve.trace import chunked, devices
from tensolve.trace.aborts import Unfit, Unsupported
from tensolve.trace.arithmetic import lift_number
from tensolve.trace.arrays import Array
from tensolve.trace.eager import EagerValue
from tensolve.trace.inputs import defect
from tensolve.trace.lifting import kinds
from tensolve.trace.lifting.containers import (
    MUTATION,
    DictTracer,
    ListTracer,
    is_record_type,
    make_record,
)
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.functions import STAND_INS, FunctionTracer, Jitted
from tensolve.trace.lifting.instances import ClassTracer, ReplaceTracer, is_plain_class
from tensolve.trace.lifting.logs import LogTracer, is_log
from tensolve.trace.lifting.lookups import ArchiveTracer, CachedTracer
from tensolve.trace.lifting.modules import ModuleTracer, is_library_module
from tensolve.trace.lifting.numeric import SPARSE, NumericTracer
from tensolve.trace.lifting.objects import LibraryTracer, ObjectTracer
from tensolve.trace.lifting.state import UNBOUND, Place
from tensolve.trace.lifting.strings import LONGEST_CONSTANT, StringTracer
from tensolve.trace.lifting.tracer import Tracer
from tensolve.trace.recorder import unsupported_dtype
from tensolve.trace.storage import Storage

CONSTANT_TYPES = frozenset(
    (NoneType, EllipsisType, bool, int, float, complex, str, bytes, range)
)
MAX_ITEMS = 2_000

SHARED_INTS = range(-5, 1025 if sys.version_info >= (3, 15) else 257)
_EMPTY_CLASS = {"__module__", "__doc__", "__weakref__"}
_EMPTY_CLASS |= {"__firstlineno__", "__static_attributes__"}


class Lifter:
    """One real object has one stand-in, so aliases and ``is`` behave as they should.

    Numbers and tuples that are one object by chance are lifted apart, unless the
    function is known to compare identities.
    """

    def __init__(self, session: Context) -> None:
        self._session = session
        self._exact = session.carried.compares_identity
        self._seen: dict[int, tuple[Any, Source, Any]] = {}
        self._contents: list[tuple[Any, list[Any]]] = []
        self.sources: dict[int, tuple[Any, Source]] = {}
        """By its id, each stand-in whose real object a call can return."""
        self.strings: dict[int, bool] = {}
        """By id, those that it has taken for constants."""

    def lift(self, value: Any, source: Source) -> Any:
        if value is None or value is ... or type(value) is bool:
            return self._identical(value, source)
        if type(value) is str and id(value) in self._session.carried.indexed_strings:
            self._guard(source, HasType(source, str))
            made = StringTracer(self._session, value, source)
            self.sources[id(made)] = made, source
            return made
        if type(value) in (str, bytes):
            is_long = type(value) is str and len(value) > LONGEST_CONSTANT
            self.strings[id(value)] = is_long
            if is_long:
                self._session.require_control()
            return self._equal(value, source)
        if isinstance(value, np.dtype):
            return self._lift_dtype(value, source)
        if not self._exact and kinds.is_immutable(value):
            return self._lift_new(value, source)
        if id(value) in self._seen:
            _, first, lifted = self._seen[id(value)]
            if isinstance(first, Fixed):
                self._guard(source, Is(source, value))
            else:
                self._guard(first, Is(Computed(operator.is_, (first, source)), True))
            return lifted
        if kinds.has_fixed_identity(value):
            source = Fixed(self._identical(value, source))
        return self._remember(value, source, self._lift_new(value, source))

    def lift_fixed(self, value: Any) -> Any:
        """Lift, from the user's side, a value that is the same in every call."""
        with self._session:
            return self.lift(value, Fixed(value))

    def adopt(self, made: ObjectTracer) -> None:
        """Bound methods of a blank instance lead to the object that it stands for."""
        self._seen[id(made._traced_)] = made._traced_, made._source_, made

    def freeze(self, container: Any) -> None:
        """Refuse the function if the container changes from now on."""
        self._contents.append((container, _contents(container)))

    def guard_distinct(self, targets: Sequence[Any]) -> None:
        """What is stored to must not turn out to be something else that was read."""
        seen = [(real, source) for real, source, _ in self._seen.values()]
        owners = {id(_scope(target)): target for target in targets}
        if any(owners.get(id(_scope(real)), real) is not real for real, _ in seen):
            raise Unfit("it stores to an object and also reads its `__dict__`")
        for kind in dict.fromkeys(map(type, targets)):
            sources = [source for real, source in seen if type(real) is kind]
            # One function's cells differ, and so do objects that never change.
            groups = {
                x.container
                if isinstance(x, Item) and kind is CellType
                else isinstance(x, Fixed) or x
                for x in sources
            }
            if len(groups) > 1:
                test = Computed(_have_own_scopes, tuple(sources))
                self._session.t.guards.append(Is(test, True))

    def finish(self) -> None:
        """Catch what got past the stand-ins, such as ``list.append(outer, 1)``."""
        for container, before in self._contents:
            now = _contents(container)
            if len(now) != len(before) or any(map(operator.is_not, now, before)):
                raise Unfit(*MUTATION)
        if self._exact:
            sources = tuple(source for _, source, _ in self._seen.values())
            self._session.t.guards.append(Is(Computed(_all_distinct, sources), True))

    def release(self) -> None:
        for _, _, lifted in self._seen.values():
            if isinstance(lifted, Tracer) and not isinstance(lifted, NumericTracer):
                vars(lifted).update(_traced_=None, _source_=None)
            elif isinstance(lifted, ListTracer | DictTracer):
                del lifted._real_, lifted._source_
        self._seen.clear()
        self.sources.clear()

    def _guard(self, source: Source, guard: Guard) -> None:
        if not isinstance(source, Fixed):
            self._session.t.guards.append(guard)

    def _identical(self, value: Any, source: Source) -> Any:
        self._guard(source, Is(source, value))
        return value

    def _equal(self, value: Any, source: Source) -> Any:
        self._guard(source, (Is if self._exact else Equals)(source, value))
        return value

    def _remember(self, value: Any, source: Source, lifted: Any) -> Any:
        self._seen[id(value)] = value, source, lifted
        self.sources[id(lifted)] = lifted, source
        return lifted

    def _lift_new(self, value: Any, source: Source) -> Any:
        session, kind = self._session, type(value)
        if kind is np.ndarray or (kind is np.memmap and value.ndim):
            return self._lift_array(value, source)
        if kind in (int, float, complex) or kinds.is_numpy_scalar(value):
            return self._lift_number(value, source)
        if self._is_harmless(value):
            if isinstance(value, type) and is_mutable_class(value):
                session.classes.guard_bases(value)
            return value
        if kinds.is_about_random_numbers(value):
            from tensolve.trace.lifting.generators import lift_random

            if (lifted := lift_random(session, value, source)) is not None:
                return lifted
        if value is getattr(sys.modules.get("scipy.stats"), "norm", None):
            from tensolve.trace.lifting.statistics import NormalTracer

            return NormalTracer(session, self._identical(value, source))
        if stand_in := STAND_INS.get(id(value if kind is FunctionType else kind)):
            return stand_in(session, self._identical(value, source), source)
        modes = kinds.errstate_around(value)
        is_wrapper = isinstance(value, Jitted) or modes is not None
        if value is dataclasses.replace:
            return ReplaceTracer(session, value)
        if kinds.is_library(value) and not is_wrapper:
            return LibraryTracer(session, value)
        if is_wrapper:
            # The copy keeps this stand-in apart from that of the bare function.
            (inner,) = self._attributes(value, source, "__wrapped__")
            return functools.partial(session.t.warnings.call_under, modes or {}, inner)
        if kind is FunctionType and str(value.__module__).startswith(SPARSE):
            from tensolve.trace.lifting.sparse import sparse_method

            if method := sparse_method(session, value):
                return method
        if kind is FunctionType:
            return self._lift_function(value, source)
        if kind is ModuleType:
            if not is_library_module(value):  # It may be given a class with properties.
                session.t.guards.append(HasType(source, kind))
            return ModuleTracer(session, value, _read_={})
        if is_mutable_class(kind) or not (
            isinstance(source, Fixed) or kind is CellType
        ):
            session.t.guards.append(HasType(source, kind))
        if hasattr(kind, "__dlpack_device__"):
            on_gpu = devices.is_on_gpu(value)
            session.t.guards.append(devices.placement_guard(source, on_gpu))
            if on_gpu:
                return self._lift_array(devices.stand_in(value), source)
        if chunked.is_dask_array(kind):
            is_plain = chunked.has_plain_chunks(value)
            test = Computed(chunked.has_plain_chunks, (source,))
            session.t.guards.append(Is(test, is_plain))
            if is_plain:
                zeros = chunked.stand_in(value)
                return session.wrap(session.inputs.bind(zeros, source, is_chunked=True))
            return self._opaque(value, source, Unfit(*chunked.UNUSUAL_CHUNKS))
        if kind is CellType:
            return self._lift_cell(value, source)
        if kind is list and is_log(session, value, source):
            return LogTracer(session, value, source)
        if kind in (tuple, list, dict, OrderedDict) or is_record_type(session, kind):
            return self._lift_container(value, source)
        if kind is MethodType:
            return MethodType(*self._attributes(value, source, "__func__", "__self__"))
        if kind is slice:
            return slice(*self._attributes(value, source, "start", "stop", "step"))
        if kind in (range, frozenset) and kinds.is_literal(value):
            self._guard(source, Equals(Computed(repr, (source,)), repr(value)))
            return value
        if special := _special_tracer(value):
            return special(session, value, _source_=source, _defect_=None, _read_={})
        return self._opaque(value, source, kinds.foreign_array(kind))

    def _is_harmless(self, value: Any) -> bool:
        if not isinstance(value, type):
            return id(value) in kinds.HARMLESS or type(value) is UnionType
        if issubclass(value, Exception):
            return all(
                base.__module__ == "builtins" or vars(base).keys() <= _EMPTY_CLASS
                for base in value.__mro__
            )
        # `dtype.type` is the real class, so only the real class `is` it.
        is_scalar_type = issubclass(value, np.generic) and value.__module__ == "numpy"
        return id(value) in kinds.HARMLESS or (self._exact and is_scalar_type)

    def _attributes(self, value: Any, source: Source, *names: str) -> list[Any]:
        return [self.lift(getattr(value, n), Attribute(source, n)) for n in names]

    def _opaque(self, value: Any, source: Source, why: Unsupported | None) -> Any:
        return ObjectTracer(
            self._session, value, _source_=source, _defect_=why, _read_={}
        )

    def _lift_array(self, value: Any, source: Source) -> Any:
        why = defect(value)
        if why is None:
            return self._session.wrap(self._session.inputs.bind(value, source))
        self._guard(source, HasType(source, type(value)))
        self._guard(source, HasType(Attribute(source, "dtype"), type(value.dtype)))
        self._guard(source, Is(Computed(kinds.is_defective, (source,)), True))
        return self._opaque(value, source, why)

    def _lift_dtype(self, value: DType, source: Source) -> Any:
        if kinds.is_bare(value):
            self._equal(value, source)
            self._guard(source, Is(Attribute(source, "metadata"), None))
            return value
        self._guard(source, HasType(source, type(value)))
        self._guard(source, Is(Computed(kinds.is_bare, (source,)), False))
        return self._opaque(value, source, unsupported_dtype(value))

    def _lift_number(self, value: Any, source: Source) -> Any:
        t, eager = self._session.t, EagerValue(source, value)
        if isinstance(value, np.generic):
            self._guard(source, HasType(source, type(value)))
            scalar = Array(t, Storage(t.scalar(eager)), (), ())
            scalar.is_scalar, scalar.eager = True, eager
            return self._session.wrap(scalar)
        if isinstance(source, Fixed):
            return value
        if self._exact and type(value) is int and value in SHARED_INTS:
            return self._identical(value, source)
        return self._session.wrap(lift_number(t, eager))

    def _lift_function(self, value: FunctionType, source: Source) -> Any:
        """A closure or lambda may be made anew for each call, so its code counts."""
        guards = self._session.t.guards
        if not isinstance(source, Fixed):
            guards.append(HasType(source, FunctionType))
            if self._session.is_lasting(value.__globals__):
                guards.append(Is(Attribute(source, "__globals__"), value.__globals__))
        if value is not self._session.root:  # `CallForm` has that one's.
            guards.append(Is(Attribute(source, "__code__"), value.__code__))
        return FunctionTracer(self._session, value, _source_=source)

    def _lift_cell(self, value: CellType, source: Source) -> CellType:
        """It is known before its contents, which may lead back to it."""
        lifted: CellType = self._remember(value, source, CellType())
        if (contents := Place(value).get()) is UNBOUND:
            is_empty = Computed(operator.eq, (source, Fixed(CellType())))
            self._session.t.guards.append(Is(is_empty, True))
        else:
            lifted.cell_contents = self.lift(
                contents, Attribute(source, "cell_contents")
            )
        return lifted

    def _lift_container(self, value: Any, source: Source) -> Any:
        session, guards = self._session, self._session.t.guards
        if len(value) > MAX_ITEMS:
            length = Computed(len, (source,))
            guards.append(Is(Computed(operator.gt, (length, Fixed(MAX_ITEMS))), True))
            cause = f"a {type(value).__name__} has more than {MAX_ITEMS:,} items"
            return self._opaque(value, source, Unsupported(cause, "pass an array"))
        if isinstance(value, dict):
            return self._lift_dict(value, source)
        guards.append(Equals(Computed(len, (source,)), len(value)))
        items = (self.lift(item, Item(source, i)) for i, item in enumerate(value))
        if type(value) is tuple:
            return tuple(items)
        if isinstance(value, tuple):
            return make_record(session, type(value), items)
        lifted = self._remember(value, source, ListTracer())
        lifted._session_, lifted._source_, lifted._real_ = session, source, value
        list.extend(lifted, items)
        self.freeze(lifted)
        return lifted

    def _lift_dict(self, value: dict[Any, Any], source: Source) -> Any:
        keys, listed = tuple(value), Computed(tuple, (source,))
        lifted = self._remember(value, source, DictTracer())
        lifted._session_, lifted._source_, lifted._real_ = self._session, source, value
        if all(type(key) is str for key in keys):
            self._session.t.guards.append(Equals(listed, keys))
        else:
            keys = self.lift(keys, listed)
        # Other keys may hold data, or not be equal to themselves.
        items = Computed(tuple, (Computed(type(value).values, (source,)),))
        for at, (key, item) in enumerate(value.items()):
            place = Item(source, key) if type(key) in (str, int) else Item(items, at)
            dict.__setitem__(lifted, keys[at], self.lift(item, place))
        self.freeze(lifted)
        return lifted


def _contents(container: Any) -> list[Any]:
    return (
        [*container, *container.values()]
        if isinstance(container, dict)
        else [*container]
    )


def _special_tracer(value: Any) -> type[ObjectTracer] | None:
    if is_plain_class(value):
        return ClassTracer
    if type(value) is functools._lru_cache_wrapper:
        return CachedTracer
    return ArchiveTracer if type(value) is np.lib.npyio.NpzFile else None


def _scope(value: Any) -> Any:
    """Where its attributes or items are. Two objects may share one ``__dict__``."""
    has_dict = type(value).__dictoffset__ and not isinstance(value, type | dict | list)
    return object.__getattribute__(value, "__dict__") if has_dict else value


def _have_own_scopes(*values: Any) -> bool:
    return _all_distinct(*map(_scope, values))


def _all_distinct(*values: Any) -> bool:
    return len(set(map(id, values))) == len(values)
