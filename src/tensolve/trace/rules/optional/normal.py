"""``scipy.stats.norm``: its density and its cumulative distribution, as formulas."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensolve.trace.arrays import Array
from tensolve.trace.recorder import FLOAT64, Recorder
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.operands import as_array
from tensolve.trace.rules.optional.special import ndtr
from tensolve.trace.rules.registry import Effect, Rule
from tensolve.trace.strides import c_order

_ROOT = math.sqrt(2 * math.pi)

FORMULAS: dict[str, Callable[[Term, Term], Term]] = {
    "pdf": lambda z, scale: (-z.map(np.square) / 2.0).map(np.exp) / _ROOT / scale,
    "logpdf": lambda z, scale: (
        -z.map(np.square) / 2.0 - math.log(_ROOT) - scale.map(np.log)
    ),
    "cdf": lambda z, _: ndtr(z),
    "sf": lambda z, _: ndtr(-z),
}
"""Of the standard score and the scale."""


class NormalMethod(Effect):
    def __init__(self, method: Any) -> None:
        self.__name__, self.__module__ = method.__name__, "scipy.stats.norm"
        self._method = method

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._method(*args, **kwargs)

    def rule(self) -> Rule:
        return partial(_rule, FORMULAS[self.__name__])


def _rule(
    formula: Callable[[Term, Term], Term],
    t: Recorder,
    x: Any,
    loc: Any = 0,
    scale: Any = 1,
) -> Array:
    given = [as_array(t, value) for value in (x, loc, scale)]
    if any(value.dtype.kind not in "iuf" for value in given):
        raise TypeError("an argument is not of real numbers")
    x, loc, scale = (Term(t, value) for value in given)
    is_valid, score = scale.map(np.greater, 0), (x - loc) / scale
    score = Term(t, Array.of(t, t.cast(score.value.node, FLOAT64)))
    found = formula(*(is_valid.where(y, math.nan) for y in (score, scale))).value
    return Array.result(t, found.node, c_order(found.ndim))
