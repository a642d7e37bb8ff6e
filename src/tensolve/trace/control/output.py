"""``print``, logging and the like, which Python does in the midst of compiled code.

These are known to return nothing of use and to leave the program's own values alone.
Any other call ends the compiled code that precedes it: see ``runtime.splitting``.
"""

from __future__ import annotations

import io
import logging
import operator
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tensolve.errors import unwinding
from tensolve.graph.guards import Computed, Fixed, HasType, Is, Packed, Source
from tensolve.graph.warnings import may_become_errors
from tensolve.trace.aborts import Foreign
from tensolve.trace.control import replaying
from tensolve.trace.eager import Call
from tensolve.trace.lifting import commit
from tensolve.trace.lifting.containers import DictTracer, ListTracer
from tensolve.trace.lifting.frames import (
    HANDLED,
    user_lines,
    user_stack,
    user_would_handle,
)
from tensolve.trace.lifting.logs import LogTracer
from tensolve.trace.lifting.numeric import ArrayTracer
from tensolve.trace.lifting.objects import LibraryTracer, ObjectTracer
from tensolve.trace.lifting.results import Results
from tensolve.trace.lifting.session import Session
from tensolve.trace.lifting.tracer import Composite, Sources

_LEVELS = "debug", "info", "warning", "error", "critical"
_FUNCTIONS = print, warnings.warn, *(getattr(logging, level) for level in _LEVELS)
_OUTSIDE = np.zeros(1)
"""Output cannot be taken back, and neither can a write to an argument. So each is
preceded by a write to this, which keeps the call from ever starting again."""

_CONVERSIONS: dict[int, Callable[[Any], str]] = {
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}


def _join(*parts: str) -> str:
    return "".join(parts)


def _field(value: Any, conversion: int, spec: str) -> str:
    return format(_CONVERSIONS[conversion](value) if conversion > 0 else value, spec)


_TEXTS: dict[str, Callable[..., Any]] = {
    "join": _join,
    "field": _field,
    "add": operator.add,
    "modulo": operator.mod,
    "format": str.format,
}


class TextTracer(Composite):
    """A string that is made only when it is written."""

    def __init__(
        self, session: Session, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._session_, self._call_ = session, Call(_TEXTS[kind], args, kwargs)
        with session:
            self._shown_ = list(_contents((args, kwargs)))

    def _parts_(self) -> Iterator[Any]:
        yield from (*self._call_.args, *self._call_.kwargs.values())

    def _result_(self, results: Sources) -> Source:
        return self._due_().source(results.source)

    def _due_(self) -> Call:
        """The call that makes it, if that still gives what it would have given."""
        with self._session_:
            now = list(_contents(tuple(self._parts_())))
            if len(now) != len(self._shown_) or any(
                map(operator.is_not, now, self._shown_)
            ):
                raise Foreign("it changes a value after formatting it, in one line")
        return self._call_


def _contents(value: Any) -> Iterator[Any]:
    """What a change of the value would replace."""
    if type(value) is ArrayTracer:
        yield value._traced_.node
    elif isinstance(value, Composite | tuple | list | dict):
        parts = value._parts_() if isinstance(value, Composite) else value
        for part in value.values() if isinstance(value, dict) else parts:
            yield from _contents(part)
    else:
        yield value


def as_text(value: Any) -> Any:
    """The string, made now, if the value stands for one."""
    call = value._due_() if type(value) is TextTracer else value
    if type(call) is not Call:
        return value
    named = {key: as_text(x) for key, x in call.kwargs.items()}
    return call.function(*map(as_text, call.args), **named)


def is_output(owner: Any, name: str | None) -> bool:
    """Of the function ``owner``, or of its method."""
    if name is None:
        return type(owner) is LibraryTracer and owner._traced_ in _FUNCTIONS
    if type(owner) is not ObjectTracer or owner._read_:
        return False
    real = owner._traced_
    if isinstance(real, logging.Logger | logging.LoggerAdapter):
        return name in _LEVELS
    if type(real).__module__.partition(".")[0] == "tqdm":
        return name in ("update", "write", "set_description", "set_postfix")
    return _is_stream(real) and name in ("write", "flush")


def _is_stream(real: Any) -> bool:
    """A ``write`` in the user's Python could change what the function reads."""
    module = str(type(real).__module__).partition(".")[0]
    is_known = module in (*sys.stdlib_module_names, "ipykernel", "_pytest")
    return isinstance(real, io.TextIOBase) and is_known


def write(
    session: Session, caller: CodeType, scope: Source, call: Call, name: str | None
) -> None:
    """``caller`` is code that makes a call from the user's line."""
    t, results = session.t, Results(session, copies=True)
    if user_would_handle():
        raise Foreign(*HANDLED)
    file = call.kwargs.get("file")
    if file is not None and not _is_stream(getattr(file, "_traced_", None)):
        raise Foreign("it prints to an object that is no ordinary file")
    if session.state.changed() and any(
        map(_may_show_state, (*call.args, *call.kwargs.values()))
    ):
        raise Foreign("it writes out an object after storing to one")
    is_outermost = len(user_stack()) == 1
    session.writers.add((caller.co_filename, caller.co_name) if is_outermost else None)
    if session.first_output is None:
        session.tally = Computed(replaying.begin, ())
        session.first_output = Foreign(
            "it writes output, and the call may have to start again"
        )
        session.first_output.lines, session.first_output.location = (
            user_lines(),
            t.location,
        )
        t.guards.append(HasType(session.tally, Counter))
        raises = may_become_errors()
        t.guards.append(Is(Computed(may_become_errors, ()), raises))
        if raises:
            raise session.first_output
    if name is not None:  # The call changes what it holds.
        vars(call.function)["_defect_"] = Foreign(
            "it reads an object that it writes to"
        )
    if write not in t.memo:
        t.memo[write] = session.lifter.lift(_OUTSIDE, Fixed(_OUTSIDE))
        t.memo[write][0] = 1.0
    function = written = results.source(call.function)
    if type(call.function) is LibraryTracer and call.function._traced_ is warnings.warn:
        caller, call = _at_its_level(caller, call)
        function = Fixed(call.function)
    given = _unformatted(results, call)
    parts = Fixed(caller), scope, Fixed(name), session.tally, written, function, *given
    number = len(t.deferred)
    commit.defer(session, Computed(call_from, (Fixed(False), *parts)), results)
    if commit.after_output(session):
        t.deferred[number] = Computed(call_from, (Fixed(True), *parts))


def _unformatted(results: Results, call: Call) -> tuple[Source, Source]:
    """Its arguments with a ``Call`` for each text, since formatting may raise."""

    def source(value: Any) -> Source:
        if type(value) is not TextTracer:
            return results.source(value)
        made = value._due_()
        return Computed(Call, (Fixed(made.function), *_unformatted(results, made)))

    named = {key: source(value) for key, value in call.kwargs.items()}
    keywords = Computed(_keywords, (Fixed(tuple(named)), *named.values()))
    return Packed(tuple, tuple(map(source, call.args))), keywords


def _keywords(names: tuple[str, ...], *values: Any) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


def _at_its_level(caller: CodeType, call: Call) -> tuple[CodeType, Call]:
    """A warning's ``stacklevel`` counts frames that compiled code does not have."""
    named = dict(zip(("message", "category", "stacklevel"), call.args, strict=False))
    named.update(call.kwargs)
    level, stack = operator.index(named.pop("stacklevel", 1)), user_stack()
    if level > len(stack):
        return caller, Call(_warn_outside, (level - len(stack),), named)
    if level > 1:
        at = stack[-level]
        caller = caller.replace(co_filename=at.file, co_firstlineno=at.line)
    return caller, Call(warnings.warn, (), named)


def _warn_outside(levels: int, /, **named: Any) -> None:
    frame, own = sys._getframe(2), 2
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("tensolve."):
        frame, own = frame.f_back, own + 1
    warnings.warn(**named, stacklevel=own + levels)


def _may_show_state(value: Any) -> bool:
    if isinstance(value, ObjectTracer):
        return not isinstance(value._traced_, io.TextIOBase)
    if isinstance(value, ListTracer | DictTracer | LogTracer):
        return True
    if isinstance(value, Composite):
        return any(map(_may_show_state, value._parts_()))
    parts = value.values() if isinstance(value, dict) else value
    return isinstance(value, tuple | list | dict) and any(map(_may_show_state, parts))


def call_from(
    holds_failure: bool,
    caller: CodeType,
    scope: dict[str, Any],
    name: str | None,
    tally: replaying.Tally,
    written: Any,
    owner: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> None:
    """The user's line has ``written``, where this calls ``owner``."""
    unwinding.failure = None
    if name is not None:
        written = owner = getattr(owner, name)
    try:
        given = tuple(map(as_text, args)), {x: as_text(kwargs[x]) for x in kwargs}
        FunctionType(caller, scope)(owner, *given)
    except Exception as error:
        if not holds_failure:
            raise
        unwinding.failure = error
    else:
        replaying.count(tally, written)
