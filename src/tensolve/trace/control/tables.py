"""Searches of a short dict, list or string for a key that only run time knows.

Each is a chain of branches, one for each entry, as a ``match`` would be.
"""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tensolve.graph.guards import Computed, Equals
from tensolve.trace.control.branching import Closure
from tensolve.trace.control.folds import compare
from tensolve.trace.control.forms import cases_of
from tensolve.trace.control.integers import is_run_time
from tensolve.trace.control.tracing import Control
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import ArrayTracer, IntTracer
from tensolve.trace.lifting.objects import ObjectTracer
from tensolve.trace.lifting.strings import LetterTracer
from tensolve.trace.lifting.tracer import Composite, real_type

_MOST_ENTRIES = 32


def is_run_time_key(session: Context, key: Any) -> bool:
    """Not an array, which has no hash, nor a narrow float, which ``==`` rounds to."""
    parts = key if isinstance(key, tuple) else (key,)
    cases = (x for part in parts for x in cases_of(part, real_type).values())
    arrays = (x._traced_ for x in cases if type(x) is ArrayTracer)
    if not all(x.is_scalar and x.dtype.char in "?bBhHiIlLqQd" for x in arrays):
        return False
    return any(type(x) is LetterTracer or is_run_time(session, x) for x in parts)


def _is_short(items: Any, *kinds: type) -> bool:
    is_known = real_type(items) in kinds and not isinstance(items, Composite)
    is_known &= type(items) is not ObjectTracer
    return is_known and 0 < len(items) <= _MOST_ENTRIES


def is_table(value: Any) -> bool:
    """Whether it is a short dict whose keys are ints, strings or tuples of them."""
    if not isinstance(value, dict) or not _is_short(value, dict, OrderedDict):
        return False
    parts = (x for key in value for x in (key if type(key) is tuple else (key,)))
    return all(real_type(x) in (int, bool, str) for x in parts)


def members(session: Context, items: Any) -> Any:
    """The keys of a table, or the items of a short set from outside, under a guard."""
    if is_table(items):
        return tuple(items)
    if type(items) is not ObjectTracer or type(items._traced_) is not set:
        return items
    if not is_table(dict.fromkeys(frozen := frozenset(items._traced_))):
        return items
    session.t.guards.append(Equals(Computed(frozenset, (items._source_,)), frozen))
    return frozen


def _first(
    control: Control,
    keys: Sequence[Any],
    wanted: Any,
    found: Callable[[int], Any],
    missing: Closure,
    at: int = 0,
) -> Any:
    if at == len(keys):
        return missing()
    return control.branch(
        keys[at] is wanted or compare(control, operator.eq, keys[at], wanted),
        lambda: found(at),
        lambda: _first(control, keys, wanted, found, missing, at + 1),
    )


def _absent() -> NoReturn:
    raise LookupError  # The plain function runs, and raises its own.


class Table:
    """A short dict as the subject of a subscript."""

    def __init__(self, control: Control, entries: dict[Any, Any]) -> None:
        self._control, self._entries, self._is_read = control, entries, False

    def _at(self, key: Any, use: Callable[[Any], Any], missing: Closure) -> Any:
        keys = [int(x) if type(x) is IntTracer else x for x in self._entries]
        return _first(self._control, keys, key, lambda at: use(keys[at]), missing)

    def __getitem__(self, key: Any) -> Any:
        if not is_run_time_key(self._control.session, key):
            return self._entries[key]
        self._is_read = True
        return self._at(key, self._entries.__getitem__, _absent)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Only as part of ``+=`` and its like is the key sure to be there."""
        entries = self._entries  # A branch finds what it may change in its closures.
        if self._is_read:
            self._at(key, lambda x: operator.setitem(entries, x, value), lambda: None)
        else:
            entries[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._entries[key]

    def get(self, key: Any, default: Any = None, /) -> Any:
        return self._at(key, self._entries.__getitem__, lambda: default)


def search(control: Control, owner: Any, name: str, args: Sequence[Any]) -> Any:
    """A call of the method ``get``, ``index`` or ``find``."""
    if args and is_run_time_key(control.session, args[0]):
        if name == "get" and is_table(owner):
            return Table(control, owner).get(*args)
        is_letter = type(owner) is str and type(args[0]) is LetterTracer
        kinds = (str,) if is_letter else (list, tuple) * (name == "index")
        if name != "get" and not args[1:] and _is_short(owner, *kinds):
            missing = _absent if name == "index" else lambda: -1
            return _first(control, [*owner], args[0], int, missing)
    return getattr(owner, name)(*args)
