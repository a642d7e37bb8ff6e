"""The tracer's side of control flow: one object for each attempt at a trace."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from tensolve.graph.nodes import If, Location, Node
from tensolve.symbolic import ZERO, Condition, Expr
from tensolve.trace.aborts import Aborted, Foreign, Unsupported
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.control import cases, walks
from tensolve.trace.control.bodies import Inner, close, inside, new_body
from tensolve.trace.control.branches import trace_branch
from tensolve.trace.control.elements import FlatTracer, to_list
from tensolve.trace.control.flags import Flag, as_bool, assume, flag_of, follows
from tensolve.trace.control.forms import Merge
from tensolve.trace.control.lists import GrowingListTracer, LocalListTracer
from tensolve.trace.control.loops import Loop
from tensolve.trace.control.places import Places, Resized
from tensolve.trace.control.unions import UnionTracer, call_on, first_union
from tensolve.trace.control.unrolling import Unrolling
from tensolve.trace.control.walks import RangeTracer, Steps, Walk
from tensolve.trace.lifting.commit import safe_point
from tensolve.trace.lifting.frames import user_would_handle
from tensolve.trace.lifting.numeric import (
    MAX_ITERATIONS,
    ArrayTracer,
    NumericTracer,
    bounded,
)
from tensolve.trace.lifting.session import Session
from tensolve.trace.lifting.state import Place
from tensolve.trace.lifting.tracer import Composite, Tracer
from tensolve.trace.numbers.flags import imply
from tensolve.trace.syntax.statements import Site

T = TypeVar("T")
Closure = Callable[[], Any]

_ANY_SITE = Site()
_SIZES = {"shape", "size"}
_WALKED_AGAIN = tuple, list, range, dict, str, Walk, RangeTracer, ArrayTracer


class Control:
    key_of = staticmethod(cases.key_of)

    def __init__(self, session: Session) -> None:
        self.session, self.t = session, session.t
        self._unrolling = Unrolling(session)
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

    def union_call(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Closure | None:
        union = first_union((*args, *kwargs.values()))
        return (
            None if union is None else partial(call_on, union, function, args, kwargs)
        )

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
        if type(value) is UnionTracer:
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
        site: Site = _ANY_SITE,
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

    # Loops.

    def each(
        self,
        items: Any,
        step: Callable[[Any], Any],
        goes_on: Closure | None = None,
        site: Site = _ANY_SITE,
        key: Hashable = None,
        label: str = "for",
    ) -> None:
        """``key`` names the loop in every attempt at the trace."""
        session = self.session
        if type(items) is UnionTracer:
            return items._split_(lambda case: self.each(case, step, goes_on, site, key))  # type: ignore[no-any-return]
        with session:
            key = key or self.t.location
            factors = walks.factors(session, items)
            steps = None if factors else walks.steps_of(session, items)
        if factors:
            return self._nest((), factors, step, goes_on, site, key)
        if steps is None or not self._unrolling.rolls(key, steps.total):
            return self._unroll(items, steps, step, goes_on, site, key)
        roll: Callable[..., None] = self._roll
        starts: Flag = True
        if type(items) is GrowingListTracer:
            roll = partial(self._roll_over_list, items)
        elif self._unrolling.peels(key) and (rest := steps.after_first(session)):
            step(steps.item(ZERO))
            steps, starts = rest, self._still(goes_on)
        with self._unrolling.rolling(key):
            loop = partial(roll, steps, step, goes_on, site, label)
            self.branch(as_bool(session, starts), loop, _pass, site)
        if steps.finish is not None:
            self.branch(goes_on is None or goes_on(), steps.finish, _pass)
        return None

    def repeat_while(
        self,
        test: Closure,
        step: Closure,
        goes_on: Closure | None,
        known: Sequence[Closure],
        site: Site,
        key: Hashable,
    ) -> None:
        if not self._unrolling.rolls(key, None):
            while (goes_on is None or goes_on()) and test():
                step()
            return

        def traced(counter: Expr) -> Flag:
            for comparison in known:
                if _has_only_ints(comparison):
                    assume(self.t, follows(self.t, self.truth(comparison()), True))
            step()
            return self.connect(True, self._still(goes_on), test)

        if (starts := self.truth(test())) is True and self._unrolling.peels(key):
            step()
            starts = self.connect(True, self._still(goes_on), test)
        if starts is not False:
            with self._unrolling.rolling(key):
                self._loop(None, starts, traced, site, "while", step, test)

    def _roll(
        self,
        steps: Steps,
        step: Callable[[Any], Any],
        goes_on: Closure | None,
        site: Site,
        label: str,
    ) -> None:
        def traced(counter: Expr) -> Flag:
            before = [x._stack_.length for x in steps.lists]
            item = steps.item(counter)
            if isinstance(item, NumericTracer) and isinstance(item._traced_, Expr):
                self.t.indices[counter] = item._traced_
            step(item)
            if before != [x._stack_.length for x in steps.lists]:
                self.session.refuse("a list changes its length in a loop over it")
            return self._still(goes_on)

        self._loop(steps.total, goes_on and True, traced, site, label, step)

    def _roll_over_list(
        self,
        items: GrowingListTracer,
        steps: Steps,
        step: Callable[[Any], Any],
        goes_on: Closure | None,
        site: Site,
        label: str,
    ) -> None:
        """The steps may append to it, as in a breadth-first search."""

        def has(position: Expr) -> Flag:
            with self.session:
                return flag_of(self.t, Condition.below(position, items._stack_.length))

        def traced(counter: Expr) -> Flag:
            assume(self.t, [Condition.below(counter, items._stack_.length)])
            step(steps.item(counter))
            return self.connect(
                True,
                self._still(goes_on),
                lambda: as_bool(self.session, has(counter + 1)),
            )

        if (starts := has(ZERO)) is not False:
            self._loop(None, starts, traced, site, label, step)

    def _unroll(
        self,
        items: Any,
        steps: Steps | None,
        step: Callable[[Any], Any],
        goes_on: Closure | None,
        site: Site,
        key: Hashable,
    ) -> None:
        given = walks.real(items)
        if steps is not None and steps.total is not None:
            with self.session:
                count = self.t.sizes.pin(steps.total)
            bounded(self.session, range(count))
            given = self._unrolling.steps(key, count, given)
        either = site._replace(read_after=site.read_after | site.read_by_step)
        flag: Flag = True
        for item in given:
            self.branch(as_bool(self.session, flag), partial(step, item), _pass, either)
            if (flag := self._still(goes_on)) is False:
                break
            if flag is not True and not _can_run_ahead(items, steps):
                self.session.refuse(
                    "the data decide when a loop over an iterator ends",
                    "loop over a range, an array, a list or a tuple",
                )

    def _nest(
        self,
        outer: tuple[Any, ...],
        factors: list[Any],
        step: Callable[[Any], Any],
        goes_on: Closure | None,
        site: Site,
        key: Hashable,
    ) -> None:
        def inner(item: Any) -> None:
            if rest:
                self._nest((*outer, item), rest, step, goes_on, site, key)
            else:
                step((*outer, item))

        items, *rest = factors
        # An inner loop may take no step, and so pass on what the step before left.
        level = (
            site._replace(read_by_step=site.read_by_step | site.read_after)
            if rest
            else site
        )
        level = (
            level._replace(read_after=level.read_after | site.read_by_step)
            if outer
            else level
        )
        self.each(items, inner, goes_on, level, (key, len(outer)))

    def _still(self, goes_on: Closure | None) -> Flag:
        return goes_on is None or self.truth(goes_on())

    def _loop(
        self,
        count: Expr | None,
        starts: Any,
        step: Callable[[Expr], Flag],
        site: Site,
        label: str,
        *closures: Any,
    ) -> None:
        def stoppable(counter: Expr) -> Flag:
            safe_point(self.session)
            return step(counter)

        def trace(places: Places) -> None:
            if user_would_handle():
                raise Foreign("Ctrl-C may stop a loop that stands inside a `try`")
            Loop(self.session, places, count, starts, stoppable).trace()

        self._with_places(trace, site, label, *closures)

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


def _pass() -> None:
    pass


def _has_only_ints(closure: Closure) -> bool:
    """Or arrays and lists, for their sizes. So it runs no code of the user's."""
    values = [cell.cell_contents for cell in closure.__closure__ or ()]
    values += (closure.__globals__[x] for x in {*closure.__code__.co_names} - _SIZES)
    return all(map(_is_int_or_sized, values))


def _is_int_or_sized(value: Any) -> bool:
    traced = getattr(value, "_traced_", None) if isinstance(value, Tracer) else value
    is_sized = type(value) is GrowingListTracer or (
        type(value) is ArrayTracer and value._traced_.ndim
    )
    return bool(is_sized) or type(traced) in (int, Expr) or traced is len


def _can_run_ahead(items: Any, steps: Steps | None) -> bool:
    """Whether nothing shows that items were taken after the loop had ended."""
    if steps is not None:
        return steps.total is not None and steps.finish is None
    if type(items) is Walk:
        return not items.kwargs and all(_can_run_ahead(x, None) for x in items.args)
    return isinstance(items, _WALKED_AGAIN) or type(items) is type({}.items())
