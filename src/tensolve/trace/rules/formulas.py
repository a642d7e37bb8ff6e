"""Python's operators for rules, so that a formula reads as one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.operators import operate
from tensolve.trace.rules.ufuncs import apply


def _values(*operands: Any) -> list[Any]:
    return [x.value if isinstance(x, Term) else x for x in operands]


def _operator(op: Any, reflected: bool = False) -> Callable[..., Term]:
    def method(self: Term, *others: Any) -> Term:
        values = _values(self, *others)
        return Term(self.t, operate(self.t, op, *values[:: -1 if reflected else 1]))

    return method


class Term:
    """An array or a Python number, which promotes as it would for the user."""

    def __init__(self, t: Recorder, value: Any) -> None:
        self.t = t
        self.value = value

    def map(self, ufunc: Any, *others: Any) -> Term:
        return Term(self.t, apply(self.t, ufunc, *_values(self, *others)))

    def where(self, if_true: Any, if_false: Any) -> Term:
        return Term(self.t, choose(self.t, *_values(self, if_true, if_false)))

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, True)
    __neg__, __abs__ = _operator(operator.neg), _operator(operator.abs)
    __and__, __or__ = _operator(operator.and_), _operator(operator.or_)
    __le__ = _operator(operator.le)
