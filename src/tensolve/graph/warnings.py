"""The warnings that a call may give, and the nodes that decide whether it does.

A node that can cause one has a ``site``. Sites count up in program order, and a run
finds out which of the ``ERRORS`` happened at each.
"""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from tensolve.graph.nodes import Location
from tensolve.records import dataclass
from tensolve.symbolic import Symbol

ERRORS = {"divide": "divide by zero", "over": "overflow", "invalid": "invalid value"}
"""By the keywords of ``np.errstate``, in the order that NumPy reports them."""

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


@dataclass(frozen=True, eq=False)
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
    category: type[Warning] = RuntimeWarning
    sites: set[int] = field(default_factory=set)
    certain: set[str] = field(default_factory=set)
