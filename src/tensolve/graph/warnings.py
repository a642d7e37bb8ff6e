"""The warnings that a call may give, and the nodes that decide whether it does.

A node that can cause one has a ``site``. Sites count up in program order, and a run
finds out which of the ``ERRORS`` happened at each.
"""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensolve.graph.nodes import Location
from tensolve.symbolic import Symbol

ERRORS = {"divide": "divide by zero", "over": "overflow", "invalid": "invalid value"}
"""By the keywords of ``np.errstate``, in the order that NumPy reports them."""

DISCARDS_IMAGINARY = "Casting complex values to real discards the imaginary part"

ABOUT_USAGE = DeprecationWarning, PendingDeprecationWarning, FutureWarning, UserWarning

WATCHFUL = Symbol("watchful", low=0)
"""Among a call's sizes: 1 if it wants a program that tells every error's site."""


def only_warns(modes: Mapping[str, Any]) -> bool:
    """Whether settings of ``np.errstate`` ask for no more than compiled code gives.

    That leaves out underflow, which our math routines meet elsewhere than NumPy's.
    """
    under = modes.get("under") or modes.get("all")
    return under != "warn" and all(
        x in (None, "ignore", "warn") for x in modes.values()
    )


@contextmanager
def noting_errors() -> Iterator[set[str]]:
    """The ``ERRORS`` that NumPy meets inside this, where it says nothing of them."""
    met: set[str] = set()

    def note(wording: str, _: int) -> None:
        met.update(error for error in ERRORS if ERRORS[error] == wording)

    with np.errstate(all="call", under="ignore", call=note):
        yield met


def filter_actions() -> set[str]:
    """What the filters may do with one of our warnings."""
    actions = set()
    for action, text, category, module, line in warnings.filters:
        if issubclass(np.exceptions.ComplexWarning, category):
            actions.add(action)
            if issubclass(RuntimeWarning, category) and not (text or module or line):
                return actions
    return actions | {vars(warnings)["defaultaction"]}


def may_become_errors() -> bool:
    return "error" in filter_actions()


def category_of(text: str) -> type[Warning]:
    """For a warning of NumPy's that is about values, and not about usage."""
    return (
        np.exceptions.ComplexWarning if text == DISCARDS_IMAGINARY else RuntimeWarning
    )


def ignore(text: str) -> None:
    pass


class overhearing:
    """No warning leaves this thread: these kinds are raised, and the rest heard.

    ``catch_warnings`` would act on all threads, and repeat warnings already shown.
    A generator would cost a small library call a tenth of its time.
    """

    def __init__(self, hear: Callable[[str], object], *raised: type[Warning]) -> None:
        self._ours = [("ignore", _InThisThread(hear), Warning, None, 0)]
        for kind in raised:
            self._ours.insert(0, ("error", _InThisThread(ignore), kind, None, 0))

    def __enter__(self) -> None:
        filters: Any = warnings.filters
        filters[:0], self._filters = self._ours, filters

    def __exit__(self, *exception: object) -> None:
        for entry in self._ours:
            if entry in self._filters:  # Another thread may have reset them.
                self._filters.remove(entry)


class _InThisThread:
    """In a warning filter, it stands where the pattern of messages would."""

    def __init__(self, hear: Callable[[str], object]) -> None:
        self._thread, self._hear = threading.get_ident(), hear

    def match(self, message: str) -> bool:
        if is_here := threading.get_ident() == self._thread:
            self._hear(message)
        return is_here


@dataclass(eq=False)
class Operation:
    """One of NumPy's, which warns once of each error that any of its ``sites`` has.

    ``modes`` is what the function's own ``np.errstate`` says there, and ``certain``
    has the errors that the trace could see. One with a ``text`` gives that warning
    instead, whatever the error state. ``position`` counts as the sites do.
    """

    name: str
    position: int
    location: Location
    module: str | None
    """None if the jitted function is itself NumPy's."""
    modes: Mapping[str, str]
    text: str | None = None
    relays: bool = False
    """Whether its library call may use ``warnings.warn``."""
    sites: set[int] = field(default_factory=set)
    certain: set[str] = field(default_factory=set)
