"""The tracer's side of loops: one ``Control`` for each attempt at a trace."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from tensolve.symbolic import ZERO, Condition, Expr
from tensolve.trace.aborts import Foreign
from tensolve.trace.control import walks
from tensolve.trace.control.branching import ANY_SITE, Branching, Closure
from tensolve.trace.control.flags import Flag, as_bool, assume, flag_of, follows
from tensolve.trace.control.lists import GrowingListTracer
from tensolve.trace.control.loops import Loop
from tensolve.trace.control.places import Places
from tensolve.trace.control.unions import UnionTracer
from tensolve.trace.control.unrolling import Unrolling
from tensolve.trace.control.walks import RangeTracer, Steps, Walk
from tensolve.trace.lifting.commit import safe_point
from tensolve.trace.lifting.frames import user_would_handle
from tensolve.trace.lifting.numeric import (
    ArrayTracer,
    NumericTracer,
    bounded,
)
from tensolve.trace.lifting.session import Session
from tensolve.trace.lifting.tracer import Tracer
from tensolve.trace.syntax.statements import Site

_SIZES = {"shape", "size"}
_WALKED_AGAIN = tuple, list, range, dict, str, Walk, RangeTracer, ArrayTracer


class Control(Branching):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._unrolling = Unrolling(session)

    def each(
        self,
        items: Any,
        step: Callable[[Any], Any],
        goes_on: Closure | None = None,
        site: Site = ANY_SITE,
        key: Hashable = None,
        label: str = "for",
    ) -> None:
        """``key`` names the loop in every attempt at the trace."""
        session = self.session
        if type(items) is UnionTracer:
            return items._split_(lambda case: self.each(case, step, goes_on, site, key))  # type: ignore[no-any-return]
        with session:
            key = key or self.t.location
            if key in session.carried.changing:
                for each in walks.lists_in(items):
                    self.resized(each)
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
        lengths = _run_time_lengths(lists := walks.lists_in(items))
        for item in given:
            self.branch(as_bool(self.session, flag), partial(step, item), _pass, either)
            if _run_time_lengths(lists) != lengths:
                self._unrolling.note_change(key)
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


def _run_time_lengths(lists: list[Any]) -> list[Expr]:
    grown = (x for x in lists if type(x) is GrowingListTracer)
    return [x._state_.cell_contents.length for x in grown]


def _can_run_ahead(items: Any, steps: Steps | None) -> bool:
    """Whether nothing shows that items were taken after the loop had ended."""
    if steps is not None:
        return steps.total is not None and steps.finish is None
    if type(items) is Walk:
        return not items.kwargs and all(_can_run_ahead(x, None) for x in items.args)
    return isinstance(items, _WALKED_AGAIN) or type(items) is type({}.items())
