"""Evenly spaced values, and grids of them."""

import math
import operator
from contextlib import nullcontext
from typing import Any

import numpy as np

from tensolve.graph.nodes import Iota
from tensolve.symbolic import Condition, Expr
from tensolve.trace.arithmetic import arithmetic
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import bind_integer, require
from tensolve.trace.recorder import FLOAT64, INT64, Recorder
from tensolve.trace.rules.creation import arange, array, as_bound, step_count
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.joining import stack
from tensolve.trace.rules.operands import (
    as_array,
    as_dtype,
    as_extent,
    as_flag,
    as_operand,
    as_shape,
    broadcast_shapes,
    result_type,
    weak_kind,
)
from tensolve.trace.rules.reductions import any_
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.shapes import along, broadcast_to, moveaxis, ravel
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.strides import c_order


@rule(np.linspace)
def linspace(
    t: Recorder,
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    count, closed = as_extent(t, num), as_flag(t, endpoint)
    if as_flag(t, retstep) and t.sizes.depends_on_data(count):
        require(t, Condition.at_least(count - int(closed), 1))
    ends = [as_operand(t, end) for end in (start, stop)]
    wide = result_type(*ends, 1.0)
    first, last = (array(t, end, wide, copy=None) for end in ends)
    is_tame = all(
        type(x) is Expr or (type(x) in (int, float) and abs(x) < 1e300) for x in ends
    )
    with t.warnings.silence() if is_tame else nullcontext():
        points, step = _points(t, first, last, count, closed)
    wanted = wide if dtype is None else as_dtype(dtype)
    if wanted.kind in "iu":
        points = apply(t, np.floor, points)
    points = array(t, moveaxis(t, points, 0, axis), wanted)
    return (points, step) if as_flag(t, retstep) else points


def _points(
    t: Recorder, first: Array, last: Array, count: Expr, closed: bool
) -> tuple[Array, Any]:
    """Along a new first axis; and the step between them."""
    span, gaps = _span(t, first, last), count - int(closed)
    if not span.is_dense(c_order(span.ndim)):
        t.order_is_unknown = True  # Versions of NumPy differ.
    counter = along(Array.of(t, t.add(Iota, (count,), INT64)), 0, span.ndim + 1)
    ticks = Term(t, array(t, counter, span.dtype))
    step: Any = math.nan
    if t.sizes.decide(Condition.at_least(gaps, 1)) is None:
        gaps = bind_integer(
            t, gaps, 1
        )  # A lone point is at the start, whatever the step.
    if t.sizes.at_least(gaps, 1):
        step = (Term(t, span) / gaps).value
        # A step that underflows would put every point at the start.
        underflows = any_(t, apply(t, np.equal, step, 0))
        with t.warnings.silence():
            counts = choose(t, underflows, (ticks / gaps).value, ticks.value)
        offsets = apply(t, np.multiply, counts, choose(t, underflows, span, step))
    else:
        offsets = (ticks * span).value
    points = apply(t, np.add, offsets, first, out=offsets)
    if closed and count not in (0, 1):
        points.write(choose(t, apply(t, np.equal, counter, gaps), last, points).node)
    return points, step


def _span(t: Recorder, first: Array, last: Array) -> Array:
    """Newer versions of NumPy find no distance between equal infinities."""
    with np.errstate(invalid="ignore"):
        spares_infinities = np.isinf(np.linspace(np.inf, np.inf, 1)[0])
    if spares_infinities:
        equal = apply(t, np.equal, first, last)
        first, last = (choose(t, equal, 0, end) for end in (first, last))
    return apply(t, np.subtract, last, first)


@rule(np.logspace)
def logspace(
    t: Recorder,
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
) -> Array:
    if not weak_kind(base):
        raise TypeError("the base is not a Python number")
    return apply(t, np.power, base, linspace(t, start, stop, num, endpoint))


@rule(np.meshgrid)
def meshgrid(
    t: Recorder, *xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy"
) -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing={indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    copies, is_sparse = as_flag(t, copy), as_flag(t, sparse)
    if not copies and not all(isinstance(x, Array) and x.ndim == 1 for x in xi):
        raise TypeError("copy=False with something other than vectors")
    vectors = [ravel(t, x) if copies else x for x in xi]
    lines = [along(x, axis, len(xi)) for x, axis in zip(vectors, axes, strict=True)]
    if not is_sparse:
        shape = broadcast_shapes(t, *(x.shape for x in lines))
        lines = [x if x.shape == shape else broadcast_to(t, x, shape) for x in lines]
    if copies:
        return tuple(x.copy() for x in lines)
    container: Any = type(np.meshgrid(copy=False, sparse=is_sparse))
    return container(lines)


@rule(np.indices)
def indices(t: Recorder, dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    if not isinstance(dimensions, tuple | list):
        raise TypeError("the dimensions are not a sequence")
    lines = [arange(t, n, dtype=as_dtype(dtype)) for n in as_shape(t, dimensions)]
    grids = meshgrid(t, *lines, sparse=sparse, indexing="ij")
    return grids if as_flag(t, sparse) else stack(t, grids)


@rule_for_each(np.mgrid.__getitem__, np.ogrid.__getitem__)
def slice_grid(t: Recorder, function: Any, key: Any) -> Any:
    if isinstance(key, slice):
        start, stop, step = slice_bounds(t, key)
        if weak_kind(step) is not complex:
            return arange(t, start, stop, step)
        return _ticks(t, (start, stop, step), FLOAT64)
    if not isinstance(key, tuple) or not all(isinstance(x, slice) for x in key):
        raise TypeError("it is not given slices")
    bounds = [slice_bounds(t, item) for item in key]
    integral = all(weak_kind(x) is int for triple in bounds for x in triple)
    lines = [_ticks(t, triple, INT64 if integral else FLOAT64) for triple in bounds]
    sparse = function.__self__ is np.ogrid
    grids = meshgrid(t, *lines, sparse=sparse, indexing="ij")
    return grids if sparse else stack(t, grids)


def slice_bounds(t: Recorder, given: slice) -> tuple[Any, Any, Any]:
    start = 0 if given.start is None else given.start
    step = 1 if given.step is None else given.step
    step = step if weak_kind(step) is complex else as_bound(t, step)
    return as_bound(t, start), as_bound(t, given.stop), step


def _ticks(t: Recorder, bounds: tuple[Any, Any, Any], dtype: Any) -> Array:
    """An imaginary step is a count of points, the last of which is the stop."""
    start, stop, step = bounds
    if weak_kind(step) is complex:
        count = as_extent(t, arithmetic(t, int, arithmetic(t, operator.abs, step)))
        step = 1 if count == 1 else ((Term(t, stop) - start) / (count - 1)).value
    else:
        count = as_extent(t, step_count(t, start, stop, step))
    return as_array(t, (Term(t, arange(t, count, dtype=dtype)) * step + start).value)
