"""A loop whose body is traced for all its steps at once.

The body is traced on values of the forms that its variables are thought to have. If a
step leaves wider forms, that trace is dropped and the body is traced again on those.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from tensolve.graph.nodes import Input, Repeat
from tensolve.symbolic import Condition, Expr, Symbol, maximum
from tensolve.trace.aborts import Unfit
from tensolve.trace.control.arrays import Pairs, overlap, overlapping
from tensolve.trace.control.bodies import (
    Path,
    Slot,
    close,
    inside,
    new_body,
    parameters,
)
from tensolve.trace.control.flags import Flag, assume, node_of
from tensolve.trace.control.forms import Same, State, Transfer, describe, join
from tensolve.trace.control.merging import (
    RAISES,
    Forms,
    flattened,
    rebuilt,
    run,
    without_retired,
)
from tensolve.trace.control.places import Places
from tensolve.trace.control.unions import NOTHING, UnionTracer, is_number
from tensolve.trace.lifting.context import Context
from tensolve.trace.numbers.intervals import Interval, magnitude, restrict
from tensolve.trace.recorder import BOOL
from tensolve.trace.storage import Body

MOST_PASSES = 12
_MOST_STEPS = 2**52
"""More would take months."""

_GOES_ON: Path = ("goes on",)


class _Pass(NamedTuple):
    """One trace of the body, and how it left the variables."""

    body: Body
    heads: dict[Path, Input]
    source: Transfer
    goes_on: Flag
    values: dict[int, Any]
    forms: Forms
    pairs: Pairs
    state: State = nullcontext


class Loop:
    """``step`` takes the counter, and says whether the loop goes on.

    ``starts`` says so for the first step, or is None if only the count can end it.
    """

    def __init__(
        self,
        session: Context,
        places: Places,
        count: Expr | None,
        starts: Flag | None,
        step: Callable[[Expr], Flag],
    ) -> None:
        self._session, self._t, self._places = session, session.t, places
        self._count, self._starts, self._step = count, starts, step
        self._merge = session.control.merge(self._t.depth)
        self._where = self._t.location

    def trace(self) -> None:
        carried, pairs = self._guess(), Pairs()
        guesses = dict(carried)
        for _ in range(MOST_PASSES):
            pairs |= overlapping({k: self._entry(k) for k in carried})
            done = self._pass(carried, pairs)
            self._t.location = self._where
            wider = self._widened(carried, done, guesses)
            shared = {pair for pair in done.pairs if {*pair} <= wider.keys()}
            if wider == carried and shared <= pairs:
                return self._close(carried, done, pairs)
            carried, pairs, guesses = wider, pairs | shared, {}
        raise Unfit(
            "a variable has another type, or more axes, in each step of a loop",
            "give it its final type before the loop",
        )

    def _entry(self, number: int) -> Any:
        return self._places.as_read(number, self._places.entry[number])

    def _guess(self) -> Forms:
        """A number that a step assigns will hardly stay as it is."""
        places, guesses = self._places, {}
        for number in range(len(places.all)):
            if places.name(number) is not None and places.matters_to_step(number):
                form = describe(value := self._entry(number), self._merge)
                if form and all(map(is_number, form)):
                    guesses[number] = describe(value, self._merge, False)
        return guesses

    def _pass(self, carried: Forms, pairs: Pairs) -> _Pass:
        session, t, places = self._session, self._t, self._places
        counter = t.sizes.symbol(None, 0).expr
        t.sizes.newly_bound([counter])
        most = _MOST_STEPS if self._count is None else magnitude(t, self._count)
        body, heads = new_body(t, counter), dict[Path, Input]()
        try:
            with inside(t, body):
                restrict(t, counter, Interval(0, min(most, _MOST_STEPS)))
                assume(
                    t,
                    []
                    if self._count is None
                    else [Condition.below(counter, self._count)],
                )
                source = Transfer(session, parameters(t, heads))
                overlap(values := rebuilt(carried, places, source), pairs)
                for number, value in values.items():
                    places.all[number].set(value)
                if (goes_on := run(session, lambda: self._step(counter))) is RAISES:
                    return _Pass(body, heads, source, False, {}, {}, Pairs())
                values = {k: places.all[k].get() for k in carried} | places.changes()
                state = partial(places.holding, values)
                values = {
                    k: places.as_read(k, value)
                    for k, value in values.items()
                    if places.matters_to_step(k) or places.matters_after(k)
                }
                merge = session.control.merge(t.depth - 1)._replace(
                    retired=self._merge.retired, state=state
                )
                forms = {k: describe(value, merge) for k, value in values.items()}
                pairs = overlapping(values)
                return _Pass(body, heads, source, goes_on, values, forms, pairs, state)
        finally:
            places.restore()

    def _widened(self, carried: Forms, done: _Pass, guesses: Forms) -> Forms:
        wider, merge = dict(carried), self._merge
        for number, form in done.forms.items():
            if not self._places.matters_to_step(number):
                continue
            entry = describe(self._entry(number), merge)
            known = carried.get(number, entry)
            if number in guesses and form.keys() - known.keys():
                # The first value is of another type, and may well be the only such one.
                known, form = (
                    entry,
                    {x: case for x, case in form.items() if x not in known},
                )
            joined = join(known, form, merge)
            # Any other form may stay as it is while, say, a union's tag changes.
            is_one_value = [type(case) for case in joined.values()] in ([], [Same])
            if number in carried or joined != entry or not is_one_value:
                wider[number] = joined
        return without_retired(wider, self._places, merge)

    def _close(self, carried: Forms, done: _Pass, pairs: Pairs) -> None:
        session, t, places, body = self._session, self._t, self._places, done.body
        takes_a_step = self._takes_a_step()
        # A variable that no step reads is needed only for what follows the loop.
        last = {k: x for k, x in done.forms.items() if not places.matters_to_step(k)}
        entries = {k: self._entry(k) for k in carried}
        entries |= {k: NOTHING if takes_a_step else self._entry(k) for k in last}
        last = {
            k: join(describe(entries[k], self._merge), x, self._merge)
            for k, x in last.items()
        }
        forms = without_retired(carried | last, places, self._merge)
        pairs = pairs | done.pairs | overlapping(entries)
        with inside(t, body), done.state():
            rebuilt(last, places, done.source)
            if self._starts is not None:
                done.source.take(_GOES_ON, (), BOOL, ())
            exits = self._flattened(forms, done.values, done.goes_on)
        staled = set(body.staled)
        before = self._flattened(forms, entries, self._starts or False)
        if any(x.is_stale or x in staled for x in body.opened):
            raise Unfit(
                "a loop writes to an array through one name and reads it through "
                "another, and only the data tell whether they are the same array",
                "copy the array where it gets its second name",
            )
        counter = body.counter and body.counter.atom
        assert isinstance(counter, Symbol)
        form = counter, self._count, self._starts is not None
        take = close(
            t,
            Repeat,
            {body: exits.slots},
            *form,
            entries=before.slots,
            heads=done.heads,
        )
        source = Transfer(session, take)
        source.integers |= self._inductions(before, done.source, exits)
        overlap(values := rebuilt(forms, places, source), pairs)
        for number, value in values.items():
            if takes_a_step and type(value) is UnionTracer and done.forms.get(number):
                value = value._only_(list(done.forms[number]))
            places.all[number].set(value)

    def _flattened(self, forms: Forms, values: dict[int, Any], flag: Flag) -> Transfer:
        into = flattened(self._session, forms, values)
        if self._starts is not None:
            into.slots = {_GOES_ON: Slot(node_of(self._t, flag)), **into.slots}
        return into

    def _takes_a_step(self) -> bool:
        count, sizes = self._count, self._t.sizes
        has_steps = count is None or sizes.proves(Condition.at_least(count, 1))
        return has_steps and self._starts in (None, True)

    def _inductions(
        self, before: Transfer, head: Transfer, after: Transfer
    ) -> dict[Path, Expr]:
        """The sizes that each step adds one number to, as they are in the end."""
        count, sizes = self._count, self._t.sizes
        if count is None or self._starts is not None:
            return {}
        changes = {
            x: after.integers[x] - size
            for x, size in head.integers.items()
            if x in after.integers
        }
        steady = {
            x: change
            for x, change in changes.items()
            if change.constant and x in before.integers
        }
        if steady and not sizes.decide(Condition.at_least(count, 0), may_guard=False):
            count = maximum(count, 0)
        return {x: before.integers[x] + change * count for x, change in steady.items()}
