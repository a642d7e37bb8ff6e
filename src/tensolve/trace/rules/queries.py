"""Questions about an array's shape and dtype, and NumPy's settings."""

from typing import Any

import numpy as np

from tensolve.graph.nodes import DType, Shape
from tensolve.graph.warnings import only_warns
from tensolve.symbolic import Expr
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arrays import Array
from tensolve.trace.eager import Property
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.operands import (
    as_array,
    as_axis,
    as_shape,
    broadcast_shapes,
    weak_kind,
)
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.validation import silenced


@rule(np.shape, Property("shape"))
def shape(t: Recorder, a: Any) -> Shape:
    return as_array(t, a).shape


@rule(np.ndim, Property("ndim"))
def ndim(t: Recorder, a: Any) -> int:
    return as_array(t, a).ndim


@rule(np.size, Property("size"))
def size(t: Recorder, a: Any, axis: Any = None) -> Expr:
    x = as_array(t, a)
    return x.size if axis is None else x.shape[as_axis(t, axis, x.ndim)]


@rule(Property("dtype"))
def dtype(t: Recorder, x: Array) -> DType:
    return x.dtype


@rule(Property("itemsize"))
def itemsize(t: Recorder, x: Array) -> int:
    return x.dtype.itemsize


@rule(Property("nbytes"))
def nbytes(t: Recorder, x: Array) -> Expr:
    return x.size * x.dtype.itemsize


@rule(np.broadcast_shapes)
def common_shape(t: Recorder, *shapes: Any) -> Shape:
    return broadcast_shapes(t, *(as_shape(t, given) for given in shapes))


@rule_for_each(np.result_type, np.iscomplexobj, np.isrealobj, np.isscalar)
def by_kind_of_value(t: Recorder, function: Any, *values: Any) -> Any:
    return function(*map(_example, values))


def _example(value: Any) -> Any:
    """A real value of the same type and dtype."""
    if isinstance(value, Array):
        return value.dtype.type() if value.is_scalar else np.zeros((), value.dtype)
    if isinstance(value, list | tuple):
        raise TypeError("it is given a sequence")
    kind = weak_kind(value)
    return kind() if kind else value


@rule_for_each(
    np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast
)
def about_dtypes(t: Recorder, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not all(isinstance(a, np.dtype | type | str) for a in (*args, *kwargs.values())):
        raise TypeError("it is given something other than a dtype")
    with silenced():  # A deprecated spelling runs plain, and warns there.
        return function(*args, **kwargs)


@rule(np.errstate)
def errstate(t: Recorder, **settings: Any) -> Any:
    if not settings.keys() <= {"all", "divide", "over", "under", "invalid"}:
        raise Unsupported("`np.errstate` is given a handler", 'use "ignore"')
    if not only_warns(settings):
        raise Unsupported(
            "`np.errstate` asks to act on floating-point errors, or for underflow",
            'use "ignore", and test the result with np.isfinite',
        )
    return t.warnings.errstate(**settings)
