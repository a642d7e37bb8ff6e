"""A branch whose condition only run time knows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from tensolve.graph.float_errors import possible_errors
from tensolve.graph.nodes import BAIL_OUT, Check, Constant, If, Map, Node, Size
from tensolve.graph.traverse import fields, transform
from tensolve.trace.control.arrays import Pairs, overlap, overlapping
from tensolve.trace.control.bodies import Slots, Take, close, inside, new_body
from tensolve.trace.control.clamps import note_bound
from tensolve.trace.control.flags import assume, follows
from tensolve.trace.control.forms import (
    State,
    Transfer,
    describe,
    join,
    with_common_float,
)
from tensolve.trace.control.merging import (
    RAISES,
    Forms,
    flattened,
    rebuilt,
    run,
    without_retired,
)
from tensolve.trace.control.places import Places
from tensolve.trace.lifting.context import Context
from tensolve.trace.recorder import BOOL, Recorder
from tensolve.trace.storage import Body

_RESULT = -1
"""Among the numbers of places, that of a conditional expression's value."""

_MOST_SPECULATED = 12


class _Arm(NamedTuple):
    body: Body
    raises: bool
    values: dict[int, Any]
    forms: Forms
    state: State = nullcontext


def trace_branch(
    session: Context, places: Places, flag: Node, arms: Sequence[Callable[[], Any]]
) -> Callable[[], Any]:
    """Gives what is left to do: to run an arm if the other raises, or just a value."""
    t, where = session.t, session.t.location
    merge = session.control.merge(t.depth)
    first = _trace_arm(session, places, flag, True, arms[0], merge.retired)
    second = (
        None
        if first.raises
        else _trace_arm(session, places, flag, False, arms[1], merge.retired)
    )
    t.location = where
    if second is None or second.raises:
        # What follows needs no body, and knows that the other way was not taken.
        taken = second is not None
        bodies = [new_body(t), second.body] if second else [first.body, new_body(t)]
        close(t, If, {body: {} for body in bodies}, flag)
        assume(t, follows(t, flag, taken))
        return arms[not taken]

    forms: Forms = {}
    for number in dict.fromkeys((*first.values, *second.values)):
        for arm in (first, second):
            if number not in arm.values:
                arm.values[number] = places.as_read(number, places.entry[number])
                arm.forms[number] = describe(
                    arm.values[number], merge._replace(state=arm.state)
                )
        joined = join(first.forms[number], second.forms[number], merge)
        forms[number] = with_common_float(joined, merge)
    forms = without_retired(forms, places, merge)
    pairs: Pairs = set()
    exits: dict[Body, Slots] = {}
    for arm in (first, second):
        with inside(t, arm.body), arm.state():
            pairs |= overlapping(arm.values)
            exits[arm.body] = flattened(session, forms, arm.values).slots
    if all(_may_speculate(*each) for each in exits.items()):
        take = _speculated(t, flag, exits)
    else:
        take = close(t, If, exits, flag)
    values = rebuilt(forms, places, Transfer(session, take))
    overlap(values, pairs)
    for number, value in values.items():
        note_bound(session, value, (first.values[number], second.values[number]))
    result = values.pop(_RESULT)
    for number, value in values.items():
        places.all[number].set(value)
    return lambda: result


def _trace_arm(
    session: Context,
    places: Places,
    flag: Node,
    outcome: bool,
    arm: Callable[[], Any],
    retired: set[int],
) -> _Arm:
    t, body = session.t, new_body(session.t)
    known = follows(t, flag, outcome)
    try:
        with inside(t, body):
            assume(t, known)
            if (result := run(session, arm)) is RAISES:
                return _Arm(body, True, {}, {})
            state = partial(places.holding, changed := places.changes())
            kept = filter(places.matters_after, changed)
            values = {k: places.as_read(k, changed[k]) for k in kept}
            values[_RESULT] = result
            merge = session.control.merge(t.depth - 1)._replace(
                retired=retired, state=state
            )
            forms = {k: describe(x, merge) for k, x in values.items()}
            return _Arm(body, False, values, forms, state)
    finally:
        places.restore()


def _may_speculate(body: Body, slots: Slots) -> bool:
    """Whether an arm is a few steps on scalars that can neither raise nor warn."""
    nodes = [x for x in body.scope.nodes if not isinstance(x, Constant | Size)]
    return (
        not (body.opened or body.staled)
        and len(nodes) <= _MOST_SPECULATED
        and not any(slot.node.shape or slot.is_reference for slot in slots.values())
        and all(map(_is_harmless, nodes))
    )


def _is_harmless(node: Node) -> bool:
    if isinstance(node, Check):
        return node.function == BAIL_OUT
    if not isinstance(node, Map) or node.shape or node.site is not None:
        return False
    return not possible_errors(node.op, [x.dtype for x in node.operands], node.dtype)


def _speculated(t: Recorder, flag: Node, exits: dict[Body, Slots]) -> Take:
    """Compute both arms, and choose between their results."""
    made: dict[Node, Node] = {}
    for body, is_second in zip(exits, (False, True), strict=True):
        for node in body.scope.nodes:
            new = transform(node, made)
            if isinstance(new, Check):
                is_taken = t.map("logical_not", BOOL, flag) if is_second else flag
                # The rare flag comes first, so that a jump on it is predicted.
                t.bail_out(t.map("logical_and", BOOL, new.when, is_taken))
            else:
                made[node] = t.add(type(node), *fields(new).values())

    def take(path: Any, *_: Any) -> Node:
        first, second = (made.get(x[path].node, x[path].node) for x in exits.values())
        return (
            first
            if first is second
            else t.map("where", first.dtype, flag, first, second)
        )

    return take
