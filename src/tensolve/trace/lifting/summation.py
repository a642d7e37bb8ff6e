"""The builtin ``sum``, which from Python 3.12 compensates the rounding of floats."""

import sys
from collections.abc import Iterable
from typing import Any

from tensolve.trace.arithmetic import is_eager
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import FloatTracer, IntTracer

_FLOATS = float, complex, FloatTracer
_NUMBERS = *_FLOATS, bool, int, IntTracer


class Summation:
    """It adds one term at a time, and leaves a sum of known numbers to Python.

    So ``sum([0.1] * 10) == 1`` is true wherever it is in the plain function.
    """

    def __init__(self, session: Context, start: Any) -> None:
        self._session, self._total, self._terms = session, start, [start]
        self._is_known = sys.version_info >= (3, 12)

    def add(self, total: Any, term: Any) -> Any:
        # A loop or a branch that is left to run time puts in a total of its own.
        self._is_known &= total is self._total and type(term) in _NUMBERS
        total = total + term
        if self._is_known:
            self._total = total
            self._terms.append(term)
        return total

    def result(self, total: Any) -> Any:
        session, (start, *terms) = self._session, self._terms
        is_known = self._is_known and total is self._total and type(start) in _NUMBERS
        may_differ = is_known and len(terms) > 1 and type(total) in _FLOATS
        if may_differ and is_eager(session.t, session.unwrap(self._terms)):
            return session.call(sum, (terms, start))
        return total


def summed(session: Context, terms: Iterable[Any], /, start: Any = 0) -> Any:
    total = sum((), start)  # It rejects text.
    summation = Summation(session, total)
    for term in terms:
        total = summation.add(total, term)
    return summation.result(total)
