"""Ranges, counts, weighted means and covariances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensolve.graph.nodes import Node
from tensolve.symbolic import Expr, product
from tensolve.trace.arithmetic import as_integer, pin
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import BOOL, FLOAT64, INT64, Recorder
from tensolve.trace.rules.averages import mean, positive
from tensolve.trace.rules.creation import array, full
from tensolve.trace.rules.elementwise import by_halves, conjugate, real
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.joining import concatenate
from tensolve.trace.rules.operands import (
    as_array,
    as_axes,
    as_dtype,
    as_flag,
    as_tuple,
    same_shape,
)
from tensolve.trace.rules.products import dot
from tensolve.trace.rules.python import to_python
from tensolve.trace.rules.reductions import amax, amin, sum_
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import diagonal, squeeze, transpose
from tensolve.trace.rules.ufuncs import any_true, apply
from tensolve.trace.rules.wordings import NO_FREEDOM


@rule(np.ptp)
def ptp(
    t: Recorder, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False
) -> Array:
    if isinstance(out, Array) and out.storage is as_array(t, a).storage:
        raise ValueError("`out` overlaps the array")
    x = as_array(t, a)
    if t.sizes.depends_on_data(x.size):
        count = product(x.shape[each] for each in as_axes(t, axis, x.ndim))
        _check_not_zero(t, count, reject_empty_range)
    highest = amax(t, x, axis, out, keepdims)
    return apply(t, np.subtract, highest, amin(t, x, axis, None, keepdims), out=out)


def _check_not_zero(t: Recorder, size: Expr, reject: Callable[[], None]) -> None:
    if t.sizes.depends_on_data(size):
        t.check(t.map("equal", BOOL, t.size(size), t.constant(0, INT64)), reject)


def reject_empty_range() -> None:
    np.ptp([])


@rule(np.count_nonzero)
def count_nonzero(
    t: Recorder, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Any:
    count = sum_(t, array(t, a, BOOL, copy=None), axis, INT64, keepdims=keepdims)
    # Versions of NumPy differ on the type of a total.
    kind: type = type(np.count_nonzero(0))
    if axis is None and not as_flag(t, keepdims) and kind is int:
        return to_python(t, int, count)
    return count


@rule(np.average)
def average(
    t: Recorder,
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: Any = False,
    *,
    keepdims: Any = False,
) -> Any:
    x = as_array(t, a)
    axes = as_axes(t, axis if axis is None else as_tuple(axis), x.ndim)
    if weights is None:
        result = mean(t, x, axes, keepdims=keepdims)
        if result.size == 0:
            raise ZeroDivisionError
        _check_not_zero(t, result.size, reject_no_averages)
        count = product(x.shape[a] for a in axes)
        total = t.cast(t.size(count), result.dtype)
    else:
        w = _spread(t, as_array(t, weights), x, None if axis is None else axes)
        dtype = np.result_type(x.dtype, w.dtype, *[FLOAT64] * (x.dtype.kind in "biu"))
        weight = sum_(t, w, axes, dtype, keepdims=keepdims)
        t.check(any_true(t, apply(t, np.equal, weight, 0).node), reject_weightless)
        weighted = apply(t, np.multiply, x, w, dtype=dtype)
        result = (Term(t, sum_(t, weighted, axes, keepdims=keepdims)) / weight).value
        if weight.shape == result.shape:
            return (result, weight) if as_flag(t, returned) else result
        total = weight.node
    if not as_flag(t, returned):
        return result
    return result, Array.result(t, t.broadcast(total, result.shape))


def _spread(t: Recorder, w: Array, x: Array, axes: tuple[int, ...] | None) -> Array:
    """Weights for all elements, or for the given axes, ready to broadcast."""
    if axes is None or (w.ndim == x.ndim and all(map(t.sizes.equal, w.shape, x.shape))):
        same_shape(t, w.shape, x.shape)
        return w
    same_shape(t, w.shape, tuple(x.shape[a] for a in axes))
    return w.rearrange(*(axes.index(a) if a in axes else None for a in range(x.ndim)))


def reject_no_averages() -> None:
    np.average(np.empty((0, 1)), 1)


def reject_weightless() -> None:
    np.average([0], weights=[0])


@rule(np.cov)
def cov(
    t: Recorder,
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Array:
    given = [as_array(t, x) for x in ((m,) if y is None else (m, y))]
    if any(x.ndim > 2 for x in given):
        raise ValueError("an array has more than two axes")
    if dtype is None:
        dtype = np.result_type(*(x.dtype for x in given), FLOAT64)
    if as_dtype(dtype).kind not in "fc":
        raise TypeError("the dtype is not a float")
    rows = [array(t, x, dtype, copy=None, ndmin=2) for x in given]
    if not as_flag(t, rowvar):
        if given[0].ndim != 1:
            rows[0] = transpose(t, rows[0])
        if y is not None and not t.sizes.equal(rows[1].shape[0], 1):
            rows[1] = transpose(t, rows[1])
    if rows[0].shape[0] == 0:
        return full(t, (0, 0), 0.0)
    x = concatenate(t, rows)
    lost = int(pin(t, bias) == 0) if ddof is None else as_integer(t, ddof)
    counts = _weights(t, x, fweights, "fweights")
    trust = _weights(t, x, aweights, "aweights")
    w = trust if counts is None else counts
    if counts is not None and trust is not None:
        w = apply(t, np.multiply, counts, trust)

    centre = average(t, x, 1, w, keepdims=True)
    with t.warnings.silence():  # The average has warned of this sum.
        freedom = Term(t, x.shape[1] if w is None else sum_(t, w))
    if trust is None or lost == 0:
        freedom -= lost
    else:
        freedom -= lost * Term(t, sum_(t, (Term(t, w) * trust).value)) / freedom
    divisor = positive(t, freedom.value, NO_FREEDOM)
    centred = apply(t, np.subtract, x, centre, out=x)
    weighted = centred if w is None else apply(t, np.multiply, centred, w)
    c = dot(t, centred, conjugate(t, transpose(t, weighted)))
    scale = apply(t, np.divide, 1, divisor)
    return squeeze(t, apply(t, np.multiply, c, scale, out=c))


def _weights(t: Recorder, x: Array, weights: Any, name: str) -> Array | None:
    if weights is None:
        return None
    w = array(t, weights, FLOAT64, copy=None)
    same_shape(t, w.shape, x.shape[1:])
    bad = Term(t, apply(t, np.less, w, 0))
    if name == "fweights":
        bad |= apply(t, np.not_equal, w, apply(t, np.rint, w))
    t.check(any_true(t, bad.value.node), check_weights, w.node, name)
    return w


def check_weights(weights: Any, name: str) -> None:
    np.cov(weights, **{name: weights})


@rule(np.corrcoef)
def corrcoef(
    t: Recorder, x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None
) -> Array:
    def bounded(half: Node) -> Node:
        limits = (t.constant(limit, half.dtype) for limit in (-1, 1))
        return t.map("clip", half.dtype, half, *limits)

    c = cov(t, x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return apply(t, np.divide, c, c)
    spread = apply(t, np.sqrt, real(t, diagonal(t, c)))
    scaled = Term(t, c) / spread.rearrange(0, None) / spread
    return Array.of(t, by_halves(t, bounded, scaled.value.node))
