"""Diagonal and triangular matrices, as masks over coordinates."""

from typing import Any

import numpy as np

from tensolve.symbolic import Condition
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import as_size, require
from tensolve.trace.recorder import BOOL, Recorder
from tensolve.trace.rules.creation import band, full
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.joining import concatenate
from tensolve.trace.rules.operands import as_array, as_dtype, as_shape, stretch
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import diagonal, ravel
from tensolve.trace.windows import rearranged


@rule(np.diagflat)
def diagflat(t: Recorder, v: Any, k: Any = 0) -> Array:
    return diag(t, ravel(t, as_array(t, v)), k)


@rule(np.diag)
def diag(t: Recorder, v: Any, k: Any = 0) -> Array:
    x, shift = as_array(t, v), as_size(t, k)
    if x.ndim == 2:
        return diagonal(t, x, shift)
    if x.ndim != 1:
        raise ValueError("it is given neither a vector nor a matrix")
    above = not t.sizes.decide(Condition.below(shift, 1))
    if above:
        require(t, Condition.at_least(shift, 0))
    if shift != 0:
        x = concatenate(t, [x, full(t, shift if above else -shift, 0, x.dtype)])
    shape = x.shape * 2
    values = t.select(x.node, rearranged(1, shape, (0, None) if above else (None, 0)))
    mask = band(t, "equal", shape, shift)
    return Array.of(t, t.map("where", x.dtype, mask, values, t.constant(0, x.dtype)))


@rule(np.tri)
def tri(t: Recorder, N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    shape = as_shape(t, (N, N if M is None else M))
    mask = band(t, "greater_equal", shape, as_size(t, k))
    return Array.of(t, t.cast(mask, as_dtype(dtype)))


@rule(np.tril)
def tril(t: Recorder, m: Any, k: Any = 0) -> Array:
    x = as_array(t, m)
    return choose(t, _lower(t, x, k), x, full(t, (), 0, x.dtype))


@rule(np.triu)
def triu(t: Recorder, m: Any, k: Any = 0) -> Array:
    x = as_array(t, m)
    return choose(t, _lower(t, x, as_size(t, k) - 1), full(t, (), 0, x.dtype), x)


def _lower(t: Recorder, x: Array, k: Any) -> Array:
    return tri(t, x.shape[-min(x.ndim, 2)], x.shape[-1], k, BOOL)


@rule(np.fill_diagonal)
def fill_diagonal(t: Recorder, a: Any, val: Any) -> None:
    if not isinstance(a, Array) or a.ndim != 2:
        raise TypeError("it is not given a matrix")
    target, values = diagonal(t, a), as_array(t, val, a.dtype)
    if values.storage is a.storage:
        raise ValueError("the values are read from the matrix while it is written")
    target.writable = a.writable
    target.write(stretch(t, t.cast(values.node, a.dtype), target.shape))


@rule(np.linalg.diagonal)
def diagonal_of_stack(t: Recorder, x: Any, /, *, offset: Any = 0) -> Array:
    return diagonal(t, x, offset, -2, -1)
