"""The builtins that loop or compare, written so that the tracer sees them do it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from tensolve.trace.control.flags import as_bool, negated, reject
from tensolve.trace.control.lists import GrowingListTracer, LocalListTracer
from tensolve.trace.control.tracing import Closure, Control
from tensolve.trace.control.unions import UnionTracer
from tensolve.trace.control.walks import real
from tensolve.trace.lifting.state import Marker
from tensolve.trace.lifting.tracer import real_type
from tensolve.trace.numbers.integers import integer_extreme

_EMPTY: Any = Marker("empty")


class Sink(NamedTuple):
    """Where a comprehension's items go. ``scope`` tells its loops from all others."""

    control: Control
    scope: Hashable
    take: Callable[[Any], Any]
    goes_on: Closure | None

    def each(self, site: int, items: Any, step: Callable[[Any], Any]) -> None:
        def quietly(item: Any) -> None:
            step(item)

        self.control.each(items, quietly, self.goes_on, key=(self.scope, site))


class Generator(NamedTuple):
    """A comprehension that has not run yet."""

    produce: Callable[[Sink], None]


class Folds:
    """For one call of a builtin, which is at ``site``."""

    def __init__(self, control: Control, scope: Hashable, site: int) -> None:
        self._control, self._session = control, control.session
        self._scope, self._site = scope, site

    def call(self, function: Any, items: Any, *args: Any, **kwargs: Any) -> Any:
        form = len(args), *sorted(kwargs)
        if function in (min, max) and {*kwargs} <= {"key", "default"}:
            if not (args and "default" in kwargs):
                return self._extreme(
                    function, (items, *args) if args else items, **kwargs
                )
        elif function is sum and form in ((0,), (1,), (0, "start")):
            if not any(isinstance(x, str | bytes) for x in (*args, *kwargs.values())):
                return self._sum(items, *args, **kwargs)
        elif function in (any, all) and form == (0,):
            return self._search(items, function is any)
        elif function is list and form == (0,):
            return self.listed(items)
        elif function is bool and form == (0,) and type(items) is not Generator:
            return as_bool(self._session, self._control.truth(real(items)))
        if type(items) is Generator:
            items = (item for item in self.listed(items))
        return function(real(items), *args, **kwargs)

    def listed(self, items: Any) -> Any:
        if type(items) is GrowingListTracer:
            return items.copy()
        made = LocalListTracer.of(self._session)
        self._run(items, lambda item: made.append(item))  # Its class may change.
        return made

    def contains(self, items: Any, wanted: Any) -> Any:
        return self._search(items, True, lambda item: item is wanted or item == wanted)

    def _run(
        self, items: Any, take: Callable[[Any], Any], goes_on: Closure | None = None
    ) -> None:
        sink = Sink(self._control, self._scope, take, goes_on)
        if type(items) is Generator:
            items.produce(sink)
        else:
            sink.each(self._site, items, take)

    def _sum(self, items: Any, start: Any = 0) -> Any:
        total = start

        def add(item: Any) -> None:
            nonlocal total
            total = total + item

        self._run(items, add)
        return total

    def _search(
        self, items: Any, wanted: bool, test: Callable[[Any], Any] = lambda x: x
    ) -> Any:
        """``any`` wants a true item, and ``all`` a false one."""
        control, session, goes_on = self._control, self._session, True

        def look(item: Any) -> None:
            nonlocal goes_on
            flag = control.truth(test(item))
            goes_on = as_bool(session, negated(control.t, flag) if wanted else flag)

        self._run(items, look, lambda: goes_on)
        ran_out = control.truth(goes_on)
        return as_bool(session, negated(control.t, ran_out) if wanted else ran_out)

    def _extreme(
        self, function: Any, items: Any, key: Any = None, default: Any = _EMPTY
    ) -> Any:
        """The first best item wins, whatever its type, and NaN beats nothing."""
        control, session = self._control, self._session
        beats, best = operator.lt if function is min else operator.gt, _EMPTY

        def better(old: Any, new: Any) -> Any:
            if old is _EMPTY:
                return new
            if key is not None:
                return control.branch(beats(new[0], old[0]), lambda: new, lambda: old)
            if all(
                type(x) is not UnionTracer and real_type(x) is int for x in (old, new)
            ):
                with session:
                    return session.wrap(
                        integer_extreme(
                            control.t, function, *map(session.unwrap, (old, new))
                        )
                    )
            return control.branch(beats(new, old), lambda: new, lambda: old)

        def consider(item: Any) -> None:
            nonlocal best
            new = item if key is None else (key(item), item)
            best = self._unless_empty(best, lambda old: better(old, new), lambda: new)

        self._run(items, consider)
        if default is _EMPTY and type(best) is UnionTracer:
            with session:
                reject(
                    control.t,
                    best._test_(control.key_of(_EMPTY)),
                    raise_empty,
                    function.__name__,
                )
        fallback = (lambda: function(())) if default is _EMPTY else (lambda: default)
        return self._unless_empty(best, lambda x: x if key is None else x[1], fallback)

    def _unless_empty(
        self, best: Any, then: Callable[[Any], Any], otherwise: Closure
    ) -> Any:
        if type(best) is not UnionTracer:
            return otherwise() if best is _EMPTY else then(best)
        with self._session:
            empty = self._control.key_of(_EMPTY)
            test = as_bool(self._session, best._test_(empty))
            some = best._only_([x for x in best._cases_ if x != empty])
        return self._control.branch(test, otherwise, lambda: then(some))


def raise_empty(function: str) -> None:
    (min if function == "min" else max)(())
