"""The builtin ``sum``, which from Python 3.12 compensates the rounding of floats."""

import sys
from collections.abc import Iterable
from typing import Any

from tensolve.trace.arithmetic import is_eager
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import FloatTracer, IntTracer
from tensolve.trace.lifting.tracer import Composite, real_type

_COMPENSATES = sys.version_info >= (3, 12)
_FLOATS = float, complex, FloatTracer
_NUMBERS = *_FLOATS, bool, int, IntTracer


class Summation:
    """It adds one term at a time, and leaves a sum of known numbers to Python.

    So ``sum([0.1] * 10) == 1`` is true wherever it is in the plain function.
    """

    def __init__(self, session: Context, start: Any) -> None:
        self._session, self._total, self._terms = session, start, [start]
        self._is_known = _COMPENSATES

    def add(self, total: Any, lost: Any, term: Any) -> tuple[Any, Any]:
        """The new total, and all that its roundings have ``lost``."""
        # A loop or a branch that is left to run time puts in a total of its own.
        self._is_known &= total is self._total and type(term) in _NUMBERS
        new, kinds = total + term, _types(total) | _types(term)
        if _COMPENSATES and float in kinds and kinds <= {bool, int, float}:
            taken = new - total
            lost = lost + ((total - (new - taken)) + (term - taken))
        if self._is_known:
            self._total = new
            self._terms.append(term)
        return new, lost

    def result(self, total: Any, lost: Any) -> Any:
        session, (start, *terms) = self._session, self._terms
        is_known = self._is_known and total is self._total and type(start) in _NUMBERS
        may_differ = is_known and len(terms) > 1 and type(total) in _FLOATS
        if may_differ and is_eager(session.t, session.unwrap(self._terms)):
            return session.call(sum, (terms, start))
        if type(lost) is float:
            return total + lost if 0 < abs(lost) < float("inf") else total
        session.require_control()
        counts = (abs(lost) > 0) & (abs(lost) < float("inf"))
        return session.control.branch(counts, lambda: total + lost, lambda: total)


def _types(value: Any) -> set[type]:
    is_union = isinstance(value, Composite) and not isinstance(value, list)
    return set(map(real_type, value._parts_() if is_union else [value]))


def summed(session: Context, terms: Iterable[Any], /, start: Any = 0) -> Any:
    total, lost = sum((), start), 0.0  # It rejects text.
    summation = Summation(session, total)
    for term in terms:
        total, lost = summation.add(total, lost, term)
    return summation.result(total, lost)
