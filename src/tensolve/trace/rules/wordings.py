"""How NumPy words its warnings. Where versions differ, the installed one is asked."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

from tensolve.graph.dtypes import is_bfloat16
from tensolve.graph.float_errors import SCALAR
from tensolve.graph.nodes import DType
from tensolve.graph.warnings import overhearing
from tensolve.trace.recorder import BOOL, Recorder

NO_FREEDOM = "Degrees of freedom <= 0 for slice"
EMPTY_MEAN = "Mean of empty slice"
ALL_NAN = "All-NaN slice encountered"
ALL_NAN_AXIS = "All-NaN axis encountered"
"""For a list or a scalar."""

Probe = Callable[[Any], Any]
"""A call that warns, given a matrix of numbers whose products overflow."""


@cache
def first_warning(probe: Probe) -> str | None:
    heard: list[str] = []
    with overhearing(heard.append), np.errstate(all="warn"):
        probe(np.array([[1e300, -1e300]] * 2))
    return heard[0] if heard else None


def operation_like(t: Recorder, probe: Probe) -> AbstractContextManager[Any]:
    """An operation named as in the probe's warning, and silent if there is none."""
    if text := first_warning(probe):
        return t.warnings.operation(text.rpartition(" in ")[2])
    return t.warnings.silence()


def dot_operation(t: Recorder) -> AbstractContextManager[Any]:
    return operation_like(t, _dot)


def _dot(x: Any) -> Any:
    return x.dot(x)


def operator_name(name: str, common: DType, *scalars: DType) -> str:
    """NumPy's scalars do without the ufunc of this name if one has the common dtype."""
    has_operator = scalars[0] != BOOL and common in scalars and not is_bfloat16(common)
    return SCALAR + name if has_operator else name
