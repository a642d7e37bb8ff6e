"""Calls that only look a value up: a helper under ``lru_cache``, and an ``NpzFile``.

Each call of the compiled function makes them as it begins, and takes what they give
for an input.
"""

from __future__ import annotations

import inspect
import operator
from types import FunctionType
from typing import Any

from tensolve.graph.guards import Item
from tensolve.trace.aborts import Foreign
from tensolve.trace.arithmetic import to_eager
from tensolve.trace.eager import Call
from tensolve.trace.lifting.numeric import ArrayTracer, NumericTracer
from tensolve.trace.lifting.objects import ObjectTracer

_LITERALS = bool, int, float, complex, str, bytes, type(None)


class CachedTracer(ObjectTracer):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        session, real = self._session_, self._traced_
        with session:
            if real.cache_parameters()["maxsize"] == 0 or self._may_see_changes_():
                raise Foreign("it calls a cached helper that may read what has changed")
            if not all(map(_is_key, (*args, *kwargs.values()))):
                raise Foreign("it gives a cached helper more than numbers and text")
            given = [to_eager(session.t, session.unwrap(x)) for x in args]
            named = {
                k: to_eager(session.t, session.unwrap(x)) for k, x in kwargs.items()
            }
            try:
                value = real(
                    *(x.value for x in given), **{k: x.value for k, x in named.items()}
                )
            except Exception:
                raise Foreign("a cached helper raises") from None
            call = Call(operator.call, (self, *given), named)
            source = call.source(lambda x: x._source_ if x is self else x.source)
            return session.lifter.lift(value, source)

    def _may_see_changes_(self) -> bool:
        """It runs before the stores, writes and draws that come before it."""
        session, function = self._session_, self._traced_.__wrapped__
        if session.t.streams or type(function) is not FunctionType:
            return True
        changed = [store.real for store, _ in session.state.changed()]
        cells, scope = function.__closure__ or (), function.__globals__
        if any(x is y for x in changed for y in (scope, *cells)):
            return True
        read = inspect.getclosurevars(function)
        values = *read.globals.values(), *read.nonlocals.values()
        is_closed = all(
            callable(x) or inspect.ismodule(x) or _is_key(x) for x in values
        )
        return not is_closed and bool(changed or session.t.has_written_input)


def _is_key(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_key, value))
    return type(value) in _LITERALS or isinstance(value, NumericTracer)


class ArchiveTracer(ObjectTracer):
    def __getitem__(self, key: Any) -> Any:
        session, real = self._session_, self._traced_
        with session:
            if type(key) is not str or real.zip is None or key not in real:
                raise Foreign("it asks an `NpzFile` for what that does not have")
            found = session.lifter.lift(real[key], Item(self._source_, key))
            if type(found) is not ArrayTracer:
                raise self._obstacle_()
        return found.copy("K")  # Each lookup reads the file anew.
