"""Giving NumPy's warnings, from the user's lines, as a call ends.

A call gathers what happened in two places. Watched kernels mark a *table*, and all
else goes in a *journal*.
"""

import ctypes
import math
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensolve.errors import Misspeculation, RaiseDue, Replay, unwinding
from tensolve.graph.warnings import (
    ERRORS,
    Operation,
    category_of,
    filter_actions,
    may_become_errors,
    overhearing,
)
from tensolve.runtime import abi
from tensolve.runtime.tracebacks import without_our_frames
from tensolve.signals import is_from_handler

Table = NDArray[np.uint8] | None
Journal = list[Any]

_RECURRING = ArithmeticError, LookupError, NameError, ValueError, RaiseDue
"""The exceptions that the data cause, and so would cause in the plain function."""

_WATCHFUL_CALLS = 64
"""After an error, so many calls expect another before one takes its chance again."""

HARMLESS_FILTERS: list[Any] = [None]
"""The last ``warnings.filters`` that were found to make no exception of a warning."""


class _Logged(NamedTuple):
    """What NumPy said during a library call."""

    site: int | None
    text: str


class _Marked(NamedTuple):
    """A mark in the table of a program that a library call ran."""

    place: int


class _Saved(NamedTuple):
    argument: NDArray[Any]
    contents: NDArray[Any]


class _Log(threading.local):
    """Where NumPy writes its floating-point errors during a library call."""

    lines: tuple[str | _Marked, ...] = ()
    gathered: set[_Marked] | None = None

    def write(self, line: str) -> None:
        self.lines += (line.removeprefix("Warning: ").strip(),)

    def move_to(self, journal: Journal, site: int | None) -> None:
        """It leaves out what an earlier step of a loop has put there."""
        known = {x for x in journal if isinstance(x, _Logged | _Marked)}
        entries = (_Logged(site, x) if isinstance(x, str) else x for x in self.lines)
        journal += (entry for entry in entries if entry not in known)
        self.lines = ()


LOG, _ERROR_STATE = _Log(), abi.error_state()
with np.errstate(all="log", under="ignore", call=LOG):
    _LOGGING = _ERROR_STATE.get()
with np.errstate(all="ignore"):
    _IGNORING = _ERROR_STATE.get()


class Reporter:
    """For one trace. While ``countdown`` is positive, calls take a watchful program."""

    def __init__(
        self, operations: Sequence[Operation], replays_from: float = math.inf
    ) -> None:
        """If ``replays_from`` warnings are due as errors, the plain function raises."""
        self.operations, self._replays_from = operations, replays_from
        self.certain = [operation for operation in operations if operation.certain]
        sites = (site for operation in operations for site in operation.sites)
        self._relaying = {site for x in operations if x.relays for site in x.sites}
        self.table_bytes = (max(sites, default=0) + 1) * len(ERRORS)
        self.countdown = ctypes.c_int64()
        self._scope: dict[str, Any] = {}
        """Stands in for the globals of code that belongs to no module."""

    def is_heard(self) -> bool:
        """Whether anybody would notice if one of the operations warned now."""
        if not self.operations or filter_actions() == {"ignore"}:
            return False
        return "warn" in np.geterr().values() or self._insists

    def suspect(self) -> bool:
        """A flag is up. True if the call should start again, to find out why."""
        if heard := self.is_heard():
            self.countdown.value = _WATCHFUL_CALLS
        return heard

    def save(self, journal: Journal, *arguments: NDArray[Any]) -> None:
        """A warning that raises must leave later writes undone, so keep a way back."""
        if not may_become_errors():
            HARMLESS_FILTERS[:] = warnings.filters
        elif self.is_heard():
            journal += (_Saved(array, array.copy("K")) for array in arguments)

    def call(
        self,
        function: Callable[..., Any],
        site: int | None,
        has_written: bool,
        looped: int | None,
        journal: Journal,
        table: Table,
        *arguments: Any,
    ) -> Any:
        """Make a library call. If it raises, the warnings before it come first.

        Once a loop has run, whose sites are below ``looped``, the plain function could
        take too long to get as far.
        """
        stores = unwinding.writes and unwinding.take(journal)
        outside = _ERROR_STATE.set(self.error_state(site))
        try:
            try:
                return self.overheard(function, site)(*arguments)
            finally:
                _ERROR_STATE.reset(outside)
                if unwinding.writes:
                    unwinding.call = journal
                if LOG.lines:
                    LOG.move_to(journal, site)
        except RaiseDue as error:
            due = error
        except BaseException as error:
            self.fail(site, has_written, looped, journal, table, error)
            if not isinstance(error, Replay | Misspeculation):
                for write, *operands in stores:
                    write(*operands)
            raise
        self.fail(site, has_written, looped, journal, table, due)
        try:
            return due.args[0]()
        except BaseException as error:
            error.__traceback__ = without_our_frames(error.__traceback__)
            raise

    def error_state(self, site: int | None) -> object:
        """NumPy's, for the time of a library call."""
        return _LOGGING if site in self._at else _IGNORING

    def overheard(
        self, function: Callable[..., Any], site: int | None
    ) -> Callable[..., Any]:
        return partial(_overhear, function) if site in self._relaying else function

    def fail(
        self,
        site: int | None,
        has_written: bool,
        looped: int | None,
        journal: Journal,
        table: Table,
        error: BaseException,
    ) -> None:
        """Do what must come before a library call's exception."""
        error.__traceback__ = without_our_frames(error.__traceback__)
        if LOG.lines:
            LOG.move_to(journal, site)
        if not _is_the_programs(error):
            return
        if looped is not None:
            self.report(journal, table, max(looped, site or 0))
        elif isinstance(error, Exception) and self._may_warn_before(site):
            # Fusion may have put off some of what precedes the exception.
            recurs = isinstance(error, _RECURRING)
            if recurs and (not has_written or _restore(journal)) and self.is_heard():
                raise Replay from None
            self.report(journal, table, math.inf if site is None else site)

    def report(self, journal: Journal, table: Table, end: float = math.inf) -> None:
        """Warn of what happened before the site ``end``."""
        due = [x for x in self._due(journal, table) if x[0].position < end]
        is_cut_short = len(due) >= self._replays_from and "error" in filter_actions()
        if is_cut_short or (due and _restore(journal)):
            raise Replay
        try:
            for operation, text in due:
                self._warn(operation, text)
        except BaseException as error:
            error.__traceback__ = without_our_frames(error.__traceback__)
            raise

    def _warn(self, operation: Operation, text: str) -> None:
        name, where, category = operation.module, operation.location, category_of(text)
        if name is None:
            warnings.warn(text, category, stacklevel=3)
            return
        # There Python notes what it has shown, to show it only once.
        scope = getattr(sys.modules.get(name), "__dict__", self._scope)
        shown = scope.setdefault("__warningregistry__", {})
        warnings.warn_explicit(text, category, where.file, where.line, name, shown)

    def _due(self, journal: Journal, table: Table) -> Iterator[tuple[Operation, str]]:
        """In program order."""
        happened: dict[Operation, list[tuple[str | None, str]]] = defaultdict(list)
        marks = [] if table is None else table.nonzero()[0].tolist()
        marks += (entry.place for entry in journal if isinstance(entry, _Marked))
        errors = defaultdict(set, {x: set(x.certain) for x in self.certain})
        for site, column in (divmod(mark, len(ERRORS)) for mark in marks):
            for operation in self._at.get(site, ()):
                errors[operation].add(list(ERRORS)[column])
        for operation, met in errors.items():
            happened[operation] += (
                (error, f"{wording} encountered in {operation.name}")
                for error, wording in ERRORS.items()
                if error in met
            )
        for at, text in (x for x in journal if isinstance(x, _Logged)):
            named = (x for x, wording in ERRORS.items() if text.startswith(wording))
            error = next(named, None)
            for operation in self._at.get(at, ()):
                happened[operation].append((error, text))
        outside: Mapping[str, object] = np.geterr()
        for operation in sorted(happened, key=lambda x: x.position):
            if operation.text is not None:
                yield operation, operation.text
                continue
            for error, text in happened[operation]:
                if not error or operation.modes.get(error, outside[error]) == "warn":
                    yield operation, text

    def _may_warn_before(self, site: int | None) -> bool:
        others = (x for x in self.operations if site not in x.sites)
        return any(site is None or operation.position < site for operation in others)

    @cached_property
    def _at(self) -> dict[int | None, list[Operation]]:
        found: dict[int | None, list[Operation]] = defaultdict(list)
        for operation in self.operations:
            for site in operation.sites:
                found[site].append(operation)
        return dict(found)

    @cached_property
    def _insists(self) -> bool:
        """Whether some operation warns whatever the caller's ``np.errstate`` says."""
        return any(
            x.text or x.relays or "warn" in x.modes.values() for x in self.operations
        )


class Relay(Reporter):
    """For a program inside a library call. It has the sites of the program outside."""

    def is_heard(self) -> bool:
        return bool(self.operations) and LOG.gathered is not None

    def report(self, journal: Journal, table: Table, end: float = math.inf) -> None:
        if table is not None and LOG.gathered is not None:
            LOG.gathered.update(map(_Marked, table.nonzero()[0].tolist()))

    def _may_warn_before(self, site: int | None) -> bool:
        return False


@contextmanager
def gathering() -> Iterator[set[_Marked]]:
    """The errors that any ``Relay`` meets meanwhile."""
    outside, LOG.gathered = LOG.gathered, (errors := set[_Marked]())
    try:
        yield errors
    finally:
        LOG.gathered = outside


def pass_on(errors: Iterable[_Marked]) -> None:
    """To the program that is making a library call, if one is."""
    if any(_ERROR_STATE.get(None) is state for state in (_LOGGING, _IGNORING)):
        LOG.lines += tuple(errors)


def _overhear(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with overhearing(LOG.write):
        return function(*args, **kwargs)


def _is_the_programs(error: BaseException) -> bool:
    is_ours = isinstance(error, Replay | Misspeculation)
    return not is_ours and not is_from_handler(error.__traceback__)


def _restore(journal: Journal) -> bool:
    """Undo the call's writes, if they were saved."""
    saved = [entry for entry in journal if isinstance(entry, _Saved)]
    for argument, contents in saved:
        argument[...] = contents
    return bool(saved)
