"""Norms and traces, as reductions."""

import math
import operator
from typing import Any

import numpy as np

from tensolve.symbolic import product
from tensolve.trace.arithmetic import pin
from tensolve.trace.arrays import Array
from tensolve.trace.eager import Method
from tensolve.trace.recorder import FLOAT64, Recorder
from tensolve.trace.rules.averages import deviation, squared_magnitude
from tensolve.trace.rules.linalg import svdvals
from tensolve.trace.rules.operands import as_array, as_axes, as_flag
from tensolve.trace.rules.operators import operate
from tensolve.trace.rules.reductions import amax, amin, sum_
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import (
    diagonal,
    expand_dims,
    moveaxis,
    reshape,
    squeeze,
)
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.rules.wordings import dot_operation, first_warning
from tensolve.trace.strides import c_order

_OF_SINGULAR_VALUES: dict[Any, float] = {2: math.inf, -2: -math.inf, "nuc": 1}


@rule(np.trace, Method("trace"))
def trace(
    t: Recorder,
    a: Any,
    offset: Any = 0,
    axis1: Any = 0,
    axis2: Any = 1,
    dtype: Any = None,
    out: Any = None,
) -> Array:
    return sum_(t, diagonal(t, a, offset, axis1, axis2), -1, dtype, out)


@rule(np.linalg.trace)
def trace_of_stack(
    t: Recorder, x: Any, /, *, offset: Any = 0, dtype: Any = None
) -> Array:
    return trace(t, x, offset, -2, -1, dtype)


@rule(np.linalg.norm)
def norm(
    t: Recorder, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Array:
    a, kind = _inexact(t, x), pin(t, ord)
    axes = as_axes(t, axis, a.ndim)
    if len(axes) not in (1, 2) and not (axis is None and kind is None):
        raise ValueError("a norm is over one or two axes")
    if kind is None or kind == (2 if len(axes) == 1 else "fro"):
        return (
            _length(t, a, keepdims)
            if axis is None
            else _euclidean(t, a, axes, keepdims)
        )
    if len(axes) == 2 and kind in _OF_SINGULAR_VALUES:
        values = svdvals(t, moveaxis(t, a, axes, (-2, -1)))
        size = _vector_norm(t, values, _OF_SINGULAR_VALUES[kind], (-1,), False)
        return expand_dims(t, size, axes) if as_flag(t, keepdims) else size
    sizes = apply(t, np.absolute, a)
    if len(axes) == 1:
        return _vector_norm(t, sizes, kind, axes, keepdims)
    if kind not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"the matrix norm {kind!r}")
    summed, other = axes if abs(kind) == 1 else axes[::-1]
    sums = sum_(t, sizes, summed, keepdims=True)
    extreme = _vector_norm(t, sums, kind * math.inf, (other,), True)
    if as_flag(t, keepdims):
        return extreme
    reduced = squeeze(t, extreme, axes)
    return Array.result(t, reduced.node, reduced.kept_order())


def _vector_norm(
    t: Recorder, sizes: Array, power: Any, axes: tuple[int, ...], keepdims: Any
) -> Array:
    if isinstance(power, str):
        raise ValueError(f"the vector norm {power!r}")
    if power == math.inf:
        count = product(sizes.shape[a] for a in axes)
        may_be_empty = count == 0 or t.sizes.depends_on_data(count)
        start = {"initial": 0} if may_be_empty and _has_empty_norm() else {}
        return amax(t, sizes, axes, keepdims=keepdims, **start)
    if power == -math.inf:
        return amin(t, sizes, axes, keepdims=keepdims)
    if power == 0:
        nonzero = apply(t, np.not_equal, sizes, 0)
        return sum_(t, nonzero, axes, sizes.dtype, keepdims=keepdims)
    if power == 1:
        return sum_(t, sizes, axes, keepdims=keepdims)
    with t.warnings.errstate(divide=None if first_warning(_of_zeros) else "ignore"):
        terms = operate(t, operator.pow, sizes, power)
    total = sum_(t, terms, axes, keepdims=keepdims)
    return as_array(t, operate(t, operator.pow, total, 1 / float(power)))


def _of_zeros(x: Any) -> Any:
    return np.linalg.norm(x * 0, -2, 1)


def _has_empty_norm() -> bool:
    try:
        return bool(np.linalg.norm([], math.inf) == 0)
    except ValueError:  # Older versions of NumPy raise.
        return False


@rule(np.linalg.vector_norm)
def vector_norm(
    t: Recorder, x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2
) -> Array:
    given, kind = as_array(t, x), pin(t, ord)
    a, axes = _inexact(t, given), as_axes(t, axis, given.ndim)
    if kind == 2:
        size = _euclidean(t, a, axes, keepdims)
    else:
        size = _vector_norm(t, apply(t, np.absolute, a), kind, axes, keepdims)
    is_c = size.is_scalar or size.kept_order() == c_order(size.ndim)
    if not is_c and _copies_to_merge(t, given, axes):
        size = size.copy()
    return size


def _copies_to_merge(t: Recorder, x: Array, axes: tuple[int, ...]) -> bool:
    """NumPy reshapes these axes into one, and a copy for that is in C order."""
    rest = [axis for axis in range(x.ndim) if axis not in axes]
    moved = x.rearrange(*axes, *rest)
    merged = product(moved.shape[: len(axes)]), *moved.shape[len(axes) :]
    return len(axes) > 1 and not reshape(t, moved, merged).is_view


@rule(np.linalg.matrix_norm)
def matrix_norm(
    t: Recorder, x: Any, /, *, keepdims: Any = False, ord: Any = "fro"
) -> Array:
    return norm(t, x, ord, (-2, -1), keepdims)


def _inexact(t: Recorder, x: Any) -> Array:
    a = as_array(t, x)
    if a.dtype.kind in "fc":
        return a
    return Array.of(t, t.cast(a.node, FLOAT64), a.kept_order())


def _euclidean(t: Recorder, a: Array, axes: tuple[int, ...], keepdims: Any) -> Array:
    return deviation(t, sum_(t, squared_magnitude(t, a), axes, keepdims=keepdims))


def _length(t: Recorder, a: Array, keepdims: Any) -> Array:
    """As ``_euclidean`` over all axes, for which NumPy uses ``dot``.

    That multiplies float16 in float32.
    """
    axes = tuple(range(a.ndim))
    with dot_operation(t):
        if a.dtype != np.float16:
            return _euclidean(t, a, axes, keepdims)
        wide = Array.of(t, t.cast(a.node, np.dtype(np.float32)))
        squares = sum_(t, squared_magnitude(t, wide), axes, keepdims=keepdims)
        return deviation(t, Array.result(t, t.cast(squares.node, a.dtype)))
