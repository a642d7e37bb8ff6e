"""The tracer's side of branches, and what stand-ins ask of control flow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from tensolve.graph.nodes import If, Location, Node
from tensolve.symbolic import Condition
from tensolve.trace.aborts import Aborted, Unsupported
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.control import cases
from tensolve.trace.control.bodies import Inner, close, inside, new_body
from tensolve.trace.control.branches import trace_branch
from tensolve.trace.control.clamps import without_branches
from tensolve.trace.control.elements import FlatTracer, to_list
from tensolve.trace.control.flags import Flag, as_bool, follows
from tensolve.trace.control.forms import Merge
from tensolve.trace.control.lists import GrowingListTracer, LocalListTracer
from tensolve.trace.control.places import Places, Resized
from tensolve.trace.control.unions import UnionTracer, call_on, first_union
from tensolve.trace.control.walks import RangeTracer
from tensolve.trace.lifting.numeric import (
    MAX_ITERATIONS,
    NumericTracer,
)
from tensolve.trace.lifting.session import Session
from tensolve.trace.lifting.state import Place
from tensolve.trace.lifting.tracer import Composite
from tensolve.trace.numbers.flags import imply
from tensolve.trace.syntax.statements import Site

T = TypeVar("T")
Closure = Callable[[], Any]

ANY_SITE = Site()


class Branching:
    key_of = staticmethod(cases.key_of)

    def __init__(self, session: Session) -> None:
        self.session, self.t = session, session.t
        self._active: list[Places] = []
        session.state.on_new = self._adopt

    # What stand-ins ask.

    def merge(self, depth: int) -> Merge:
        existing = self._active[-1].existing if self._active else {}
        return Merge(
            self.session,
            Inner(self.t, depth),
            existing,
            set(),
            cases.key_of,
            cases.case_of,
        )

    def special_call(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Closure | None:
        """What takes a call that has a union or a ragged list, in place of a rule."""
        items = args[0] if args else None
        if type(items) is GrowingListTracer and items._is_joined_by_(function):
            return partial(items._joined_, function, args[1:], kwargs)
        union = first_union((*args, *kwargs.values()))
        if union is None:
            return None
        return partial(self.on_union, union, function, args, kwargs)

    def on_union(
        self,
        union: UnionTracer,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        result = None if kwargs else without_branches(self.session, function, args)
        return call_on(union, function, args, kwargs) if result is None else result

    def length(self, value: Any) -> Any:
        if isinstance(value, Composite):
            return value._length_()
        return (
            self.session.call(len, (value,))
            if isinstance(value, NumericTracer)
            else len(value)
        )

    def range(self, *bounds: Any) -> Any:
        is_known = not any(isinstance(x, NumericTracer | UnionTracer) for x in bounds)
        if not 1 <= len(bounds) <= 3 or (
            is_known and not range(*bounds)[MAX_ITERATIONS:]
        ):
            return range(*bounds)
        numbers = [
            x if type(x) is int else self.session.call(operator.index, (x,))
            for x in bounds
        ]
        start, stop, step = (*[0] * (len(numbers) == 1), *numbers, 1)[:3]
        return RangeTracer(self.session, start, stop, step)

    def elements(self, array: Any, name: str) -> Any:
        """``array.flat``, or the method ``array.tolist``."""
        return (
            FlatTracer(self.session, array)
            if name == "flat"
            else partial(to_list, self.session, array)
        )

    def new_list(self) -> LocalListTracer:
        return LocalListTracer.of(self.session)

    def rarely(self, flag: Node, effect: Callable[[], None]) -> None:
        """Make the nodes of something that changes no value, to run under a flag."""
        with inside(self.t, body := new_body(self.t)):
            effect()
        close(self.t, If, {body: {}, new_body(self.t): {}}, flag)

    def _adopt(self, place: Place) -> None:
        for places in self._active:
            places.adopt(place)

    def resized(self, items: Any) -> GrowingListTracer:
        """The list as arrays. One from before a body must become so outside it."""
        if type(items) is GrowingListTracer:
            return items
        if type(items) is not LocalListTracer:
            raise Unsupported(
                "a list that it did not write as `[...]` changes its length, or is "
                "indexed, as only run time knows",
                "use an array, or copy it with `list(...)`",
            )
        if any(id(items) in places.existing for places in self._active):
            raise Resized(items)
        return items._grow_()

    # Branches.

    def truth(self, value: Any) -> Flag:
        if type(value) is UnionTracer and (number := value._number_()) is not None:
            value = number
        elif type(value) is UnionTracer:
            value = value._split_(lambda case: as_bool(self.session, self.truth(case)))
        elif isinstance(value, Composite):
            value = value._length_() > 0
        if isinstance(value, NumericTracer):
            value = self.session.call(bool, (value,))
        if isinstance(value, NumericTracer) and isinstance(value._traced_, GraphNumber):
            return value._traced_.node
        return bool(value)

    def branch(
        self,
        test: Any,
        then: Closure,
        otherwise: Closure,
        site: Site = ANY_SITE,
        label: str | None = None,
    ) -> Any:
        flag = self.truth(test)
        if isinstance(flag, bool):
            return (then if flag else otherwise)()
        trace = partial(trace_branch, self.session, flag=flag, arms=(then, otherwise))
        return self._with_places(trace, site, label, then, otherwise)()

    def either(self, outcome: bool, test: Any, met: Closure, missed: Closure) -> Any:
        return self.branch(test, *((met, missed) if outcome else (missed, met)))

    def connect(self, is_and: bool, first: Flag, second: Closure) -> Flag:
        """``first and second()`` or ``first or second()``, as truths."""
        if isinstance(first, bool):
            return self.truth(second()) if first == is_and else first
        session, known = self.session, follows(self.t, first, is_and)

        def go_on() -> Any:
            flag = self.truth(second())
            note(follows(self.t, flag, is_and))
            return as_bool(session, flag)

        note = (also := _Notes()).add
        test = as_bool(session, first)
        both = self.truth(self.either(is_and, test, go_on, lambda: not is_and))
        if not isinstance(both, bool):
            imply(self.t, both, is_and, (*known, *also.conditions))
        return both

    def _with_places(
        self,
        trace: Callable[[Places], T],
        site: Site,
        label: str | None,
        *closures: Any,
    ) -> T:
        """Trace a loop or a branch, and again if a list must become arrays."""
        session = self.session
        while True:
            with session:
                places = Places(site, *closures)
                for store in session.state.stores.values():
                    places.adopt(store.place)
            self._active.append(places)
            try:
                with session:
                    where = self.t.location
                    self.t.location = Location(where.file, where.line, label)
                    return trace(places)
            except Aborted:
                if not isinstance(reason := session.abort_reason, Resized):
                    raise
                session.abort_reason = None
            finally:
                self._active.pop()
            with session:
                self.resized(reason.items)


class _Notes:
    """What an arm passes out. A list would be taken for one of the user's."""

    conditions: tuple[Condition, ...] = ()

    def add(self, conditions: tuple[Condition, ...]) -> None:
        self.conditions = conditions
