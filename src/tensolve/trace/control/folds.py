"""The builtins that loop or compare, written so that the tracer sees them do it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensolve.trace.control.branching import Closure
from tensolve.trace.control.flags import as_bool, negated, reject
from tensolve.trace.control.lists import GrowingListTracer, LocalListTracer
from tensolve.trace.control.tracing import Control
from tensolve.trace.control.unions import UnionTracer
from tensolve.trace.control.walks import real
from tensolve.trace.lifting.numeric import ArrayTracer
from tensolve.trace.lifting.objects import LibraryTracer
from tensolve.trace.lifting.state import Marker
from tensolve.trace.lifting.summation import Summation
from tensolve.trace.lifting.tracer import StandIn, real_type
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


def compare(
    control: Control, op: Callable[[Any, Any], Any], left: Any, right: Any
) -> Any:
    """Tuples are compared by their first items that differ."""
    pair = left, right
    if not all(isinstance(x, tuple) for x in pair) or not any(map(_has_stand_in, pair)):
        return op(left, right)
    if not (left and right):
        return op(len(left), len(right))
    (first, *ours), (second, *theirs) = pair
    return control.branch(
        first is second or compare(control, operator.eq, first, second),
        lambda: compare(control, op, tuple(ours), tuple(theirs)),
        lambda: (
            op is operator.ne
            if op in (operator.eq, operator.ne)
            else compare(control, op, first, second)
        ),
    )


def _is_sum(function: Any) -> bool:
    return type(function) is LibraryTracer and function._traced_ is sum


def _has_stand_in(value: Any) -> bool:
    return (
        any(map(_has_stand_in, value))
        if isinstance(value, tuple)
        else isinstance(value, StandIn)
    )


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
        elif _is_sum(function) and form in ((0,), (1,), (0, "start")):
            if not any(isinstance(x, str | bytes) for x in (*args, *kwargs.values())):
                return self._sum(items, *args, **kwargs)
        elif function in (any, all) and form == (0,):
            return self._search(items, function is any)
        elif function is next and type(items) is Generator and form in ((0,), (1,)):
            return self._first(items, *args)
        elif function is sorted and form == (0,):
            if (in_order := self._sorted(items)) is not None:
                return in_order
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
        self.each(items, lambda item: made.append(item))  # Its class may change.
        return made

    def contains(self, items: Any, wanted: Any) -> Any:
        return self._search(
            items,
            True,
            lambda item: (
                item is wanted or compare(self._control, operator.eq, item, wanted)
            ),
        )

    def each(
        self, items: Any, take: Callable[[Any], Any], goes_on: Closure | None = None
    ) -> None:
        sink = Sink(self._control, self._scope, take, goes_on)
        if type(items) is Generator:
            items.produce(sink)
        else:
            sink.each(self._site, items, take)

    def _sum(self, items: Any, start: Any = 0) -> Any:
        total, lost, summation = start, 0.0, Summation(self._session, start)

        def add(item: Any) -> None:
            nonlocal total, lost
            total, lost = summation.add(total, lost, item)

        self.each(items, add)
        return summation.result(total, lost)

    def _sorted(self, items: Any) -> Any:
        """None unless every way to sort gives the same list, even with a NaN."""
        if type(items) is ArrayTracer and items._traced_.ndim == 1:
            if items._traced_.dtype.kind in "iu":
                return self.listed(self._session.call(np.sort, (items,)))
        elif type(items) in (tuple, LocalListTracer) and len(items) == 2:
            first, second = items
            pair = self._control.branch(
                compare(self._control, operator.lt, second, first),
                lambda: (second, first),
                lambda: (first, second),
            )
            return LocalListTracer.of(self._session, pair)
        return None

    def _first(self, items: Generator, default: Any = _EMPTY) -> Any:
        found, goes_on = default, True

        def take(item: Any) -> None:
            nonlocal found, goes_on
            found, goes_on = item, False

        self.each(items, take, lambda: goes_on)
        return self._unless_empty(found, lambda item: item, lambda: next(iter(())))

    def _search(
        self, items: Any, wanted: bool, test: Callable[[Any], Any] = lambda x: x
    ) -> Any:
        """``any`` wants a true item, and ``all`` a false one."""
        control, session, goes_on = self._control, self._session, True

        def look(item: Any) -> None:
            nonlocal goes_on
            flag = control.truth(test(item))
            goes_on = as_bool(session, negated(control.t, flag) if wanted else flag)

        self.each(items, look, lambda: goes_on)
        ran_out = control.truth(goes_on)
        return as_bool(session, negated(control.t, ran_out) if wanted else ran_out)

    def _extreme(
        self, function: Any, items: Any, key: Any = None, default: Any = _EMPTY
    ) -> Any:
        """The first best item wins, whatever its type, and NaN beats nothing."""
        control, session = self._control, self._session
        beats = partial(
            compare, control, operator.lt if function is min else operator.gt
        )
        best = _EMPTY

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

        self.each(items, consider)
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
