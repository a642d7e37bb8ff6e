"""Python functions, inlined by running a copy with lifted globals and cells."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType
from typing import Any

from tensolve.graph.guards import Attribute, Computed, Fixed, Is, Item, Source
from tensolve.trace.aborts import RETURN_IT, Foreign, Unsupported
from tensolve.trace.lifting.breakpoints import refuse_breakpoints
from tensolve.trace.lifting.bytecode import scan
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.frames import LiftedGlobals, user_lines
from tensolve.trace.lifting.inspectors import import_module
from tensolve.trace.lifting.state import Place
from tensolve.trace.lifting.tracer import Tracer


class Jitted:
    """The base of jitted functions. A trace that calls one inlines what it wraps."""

    __wrapped__: Callable[..., Any]


STAND_INS: dict[int, Callable[[Context, Any, Source], Any]] = {}
"""By id, those of tensolve's own functions and classes that bring their stand-ins."""


class FunctionTracer(Tracer):
    """Its ``_source_`` gives the function, or another made from the same code."""

    _source_: Source
    _copy_: Any = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._session_:
            copy = self._copy_ or self._lift_()
            self._lift_defaults_(copy, len(args))
        return copy(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "__name__":
            return self._attribute_(name)
        self._session_.refuse(f"it reads the attribute `{name}` of a function")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, FunctionTracer) and not self._is_fixed_(other):
            self._session_.require_identity()
        return self is other

    def __hash__(self) -> int:
        return hash(self._traced_.__code__)

    def _is_fixed_(self, other: FunctionTracer) -> bool:
        return isinstance(self._source_, Fixed) and isinstance(other._source_, Fixed)

    def _attribute_(self, name: str) -> Any:
        with self._session_:
            value = getattr(self._traced_, name)
            return self._session_.lifter.lift(value, Attribute(self._source_, name))

    def _lift_(self) -> FunctionType:
        session, real = self._session_, self._traced_
        refuse_breakpoints(session.t, real.__code__)
        findings = scan(real.__code__)
        findings.raise_obstacle(user_lines())
        if findings.compares_identity:
            session.require_identity()
        session.has_output |= findings.has_output
        session.has_loop |= findings.has_loop
        if findings.has_while:
            session.require_control()
        module = str(real.__globals__.get("__name__", "<string>"))
        session.t.warnings.modules[real.__code__.co_filename] = module
        if findings.has_handler:
            session.watch.start()
        cells, scope = tuple(self._lift_cells_(findings.stored_cells)), self._globals_()
        for name in sorted(findings.stored_globals):
            self._allow_global_(scope, name)
        copy = FunctionType(real.__code__, scope, real.__name__, None, cells)
        if session.control and (
            hooked := session.control.rewritten(copy, real, self._source_)
        ):
            copy, findings = hooked, scan(hooked.__code__)
        session.compares_truth |= findings.compares_truth
        session.has_plain_identity |= findings.compares_identity
        vars(self)["_copy_"] = copy
        return copy

    def _lift_cells_(self, stored: Container[str]) -> Iterator[CellType]:
        session, real = self._session_, self._traced_
        closure = Attribute(self._source_, "__closure__")
        for at, name in enumerate(real.__code__.co_freevars):
            cell = real.__closure__[at]
            source = Fixed(cell) if real is session.root else Item(closure, at)
            lifted = session.lifter.lift(cell, source)
            if name in stored:
                session.state.allow(
                    Place(lifted), setattr, source, "cell_contents", cell, name
                )
            yield lifted

    def _allow_global_(self, lifted: LiftedGlobals, name: str) -> None:
        real, scope = self._traced_.__globals__, Attribute(self._source_, "__globals__")
        if not self._session_.is_lasting(real) or name in self._traced_.__builtins__:
            raise Foreign(f"it assigns to the global variable `{name}`", RETURN_IT)
        with suppress(KeyError):
            lifted[name]
        self._session_.state.allow(
            Place(lifted, name), operator.setitem, scope, name, real
        )

    def _lift_defaults_(self, copy: FunctionType, given: int) -> None:
        """Defaults that no call needs cost no guard."""
        real = self._traced_
        falls_short = given < real.__code__.co_argcount
        if falls_short and copy.__defaults__ is None and real.__defaults__:
            copy.__defaults__ = self._attribute_("__defaults__")
        if copy.__kwdefaults__ is None and real.__kwdefaults__:
            copy.__kwdefaults__ = dict(self._attribute_("__kwdefaults__"))

    def _globals_(self) -> LiftedGlobals:
        session, real = self._session_, self._traced_
        is_lasting = session.is_lasting(real.__globals__)
        key = id(real.__globals__ if is_lasting else self)
        if key not in session.scopes:
            scopes: list[tuple[dict[str, Any], Source]] = []
            for name in ("__globals__", "__builtins__"):
                scope, path = getattr(real, name), Attribute(self._source_, name)
                scopes.append((scope, Fixed(scope) if is_lasting else path))
            lookup = partial(_lookup, session, scopes)
            importer = partial(import_module, session)
            session.scopes[key] = LiftedGlobals(lookup, importer)
        lifted: LiftedGlobals = session.scopes[key]
        return lifted


def _lookup(
    session: Context, scopes: list[tuple[dict[str, Any], Source]], name: str
) -> Any:
    with session:
        for scope, source in scopes:
            if name in scope:
                value = read_global(scope, name)
                return session.lifter.lift(value, Item(source, name))
            guard_absent(session, source, name)
    raise KeyError(name)


def read_global(scope: dict[str, Any], name: str) -> Any:
    """As Python reads it, which replaces a lazy import by what it imports."""
    value = scope[name]
    if type(value) is getattr(types, "LazyImportType", None):
        try:
            value = scope[name] = value.resolve()
        except Exception as error:
            raise Unsupported(f"the lazy import of `{name}` fails") from error
    return value


def guard_absent(session: Context, scope: Source, name: str) -> None:
    present = Computed(operator.contains, (scope, Fixed(name)))
    session.t.guards.append(Is(present, False))


def lift_defaults(
    session: Context, function: FunctionType, source: Source, given: Container[str]
) -> dict[str, Any]:
    """The defaults of the other parameters, for a function that is not inlined."""
    code, lift = function.__code__, session.lifter.lift
    names, values = code.co_varnames[: code.co_argcount], function.__defaults__ or ()
    found: list[tuple[str, Any, str, Any]] = [
        (names[at], values[at], "__defaults__", at) for at in range(-len(values), 0)
    ]
    keywords = function.__kwdefaults__ or {}
    found += [(name, value, "__kwdefaults__", name) for name, value in keywords.items()]
    with session:
        return {
            name: lift(value, Item(Attribute(source, holder), key))
            for name, value, holder, key in found
            if name not in given
        }
