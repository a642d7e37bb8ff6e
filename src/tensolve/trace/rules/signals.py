"""Tapering windows, and phases."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from tensolve.trace.arithmetic import as_integer
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.creation import arange, full
from tensolve.trace.rules.differences import diff
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import sliced
from tensolve.trace.rules.operands import as_array, as_axis
from tensolve.trace.rules.reductions import accumulate
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.rules.wordings import first_warning, operation_like

_COSINE_TERMS: dict[Any, tuple[float, ...]] = {
    np.hanning: (0.5, 0.5),
    np.hamming: (0.54, 0.46),
    np.blackman: (0.42, 0.5, 0.08),
}


@rule_for_each(*_COSINE_TERMS)
def window(t: Recorder, function: Any, M: Any) -> Array:
    length = as_integer(t, M)
    if not t.sizes.at_least(length, 2):
        return full(t, int(t.sizes.equal(length, 1)), 1.0)
    places = 2 * Term(t, arange(t, length)) + (1 - length)
    level, *weights = _COSINE_TERMS[function]
    total = Term(t, level)
    with t.warnings.silence():
        for harmonic, weight in enumerate(weights, 1):
            phase = harmonic * math.pi * places / (length - 1)
            total += weight * Term(t, apply(t, np.cos, phase.value))
    return as_array(t, total.value)


@rule(np.unwrap)
def unwrap(t: Recorder, p: Any, *, axis: Any = -1) -> Array:
    x = as_array(t, p)
    if x.dtype.char not in "fd":
        raise TypeError(f"the phases are {x.dtype}")
    # Newer versions of NumPy have one ufunc for all of it.
    is_ufunc = "unwrap" in (first_warning(_unwrap_infinities) or "")
    with operation_like(t, _unwrap_infinities) if is_ufunc else nullcontext():
        return _unwrapped(t, x, as_axis(t, axis, x.ndim))


def _unwrap_infinities(_: Any) -> Any:
    return np.unwrap([np.inf, np.inf])


def _unwrapped(t: Recorder, x: Array, axis: int) -> Array:
    steps = diff(t, x, axis=axis)
    shifted = apply(t, np.remainder, (Term(t, steps) + math.pi).value, math.tau)
    wrapped = apply(t, np.subtract, shifted, math.pi)
    # Half a turn keeps its sign.
    is_half = Term(t, apply(t, np.equal, wrapped, -math.pi))
    rises = is_half & apply(t, np.greater, steps, 0)
    jumps = apply(t, np.subtract, choose(t, rises.value, math.pi, wrapped), steps)
    is_small = apply(t, np.less, apply(t, np.absolute, steps), math.pi)
    turns = accumulate(t, np.add, choose(t, is_small, 0, jumps), axis)
    order = x.kept_order()
    # Newer versions of NumPy lay the axis out innermost.
    if not np.unwrap(np.zeros((2, 2)), axis=0).flags.c_contiguous:
        order = (*(a for a in order if a != axis), axis)
    result = x.copy(order)
    rest = sliced(t, result, axis, 1, None)
    apply(t, np.add, sliced(t, x, axis, 1, None), turns, out=rest)
    return result
