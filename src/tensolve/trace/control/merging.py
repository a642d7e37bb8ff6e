"""Running a body, and the bookkeeping that branches and loops share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tensolve.graph.nodes import Location
from tensolve.trace.aborts import Aborted, PlainRaises, Raised, Unsupported
from tensolve.trace.control.forms import Form, Merge, Transfer, flatten, rebuild
from tensolve.trace.control.places import Places
from tensolve.trace.control.unions import NOTHING
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.frames import HANDLED, user_would_handle
from tensolve.trace.lifting.handlers import abort_reason
from tensolve.trace.lifting.state import Marker
from tensolve.trace.recorder import BOOL

RAISES: Any = Marker("raises")
"""What a body gives that cannot reach its end."""

Forms = dict[int, Form]
"""By the number of a place."""


def run(session: Context, body: Callable[[], Any]) -> Any:
    """An exception concerns only the calls that get there, so it becomes a check."""
    reason: Exception | None
    try:
        return body()
    except Aborted:
        if not isinstance(reason := session.abort_reason, PlainRaises):
            raise
        session.abort_reason = None
    except Exception as error:
        reason = session.abort_reason or abort_reason(error)
        if not isinstance(reason, PlainRaises):
            raise reason from None
    if user_would_handle():
        raise Unsupported(*HANDLED)
    if not isinstance(reason, Raised):
        session.t.bail_out(session.t.constant(True, BOOL))
    return RAISES


def without_retired(forms: Forms, places: Places, merge: Merge) -> Forms:
    """A list that another takes over has no contents of its own to carry."""
    return {
        k: x
        for k, x in forms.items()
        if k < 0 or id(places.all[k].holder) not in merge.retired
    }


def flattened(session: Context, forms: Forms, values: Mapping[int, Any]) -> Transfer:
    into = Transfer(session)
    for number, form in forms.items():
        flatten(form, values.get(number, NOTHING), (number,), into)
    return into


def rebuilt(forms: Forms, places: Places, source: Transfer) -> dict[int, Any]:
    """Each value's nodes are labelled with its variable, for reports."""
    t, values = source.t, {}
    where, source.session.has_merged = t.location, True
    for number, form in forms.items():
        name = places.variable(number) if number >= 0 else None
        t.location = Location(where.file, where.line, name)
        values[number] = rebuild(form, (number,), source)
    t.location = where
    return values
