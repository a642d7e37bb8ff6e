"""``np.fft``: the transforms as library calls, and their helpers compiled."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy import fft

from tensolve.graph.nodes import Shape
from tensolve.symbolic import Expr
from tensolve.trace.aborts import UnknownSize
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.creation import arange
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.library import call
from tensolve.trace.rules.operands import (
    as_array,
    as_axes,
    as_axis,
    as_extent,
    as_operand,
    as_shape,
    as_tuple,
)
from tensolve.trace.rules.registry import rule_for_each
from tensolve.trace.rules.shapes import with_extent
from tensolve.trace.rules.tiling import roll
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.strides import c_order, may_be_one

_TO_HALF, _FROM_HALF = ("rfft", "ihfft"), ("irfft", "hfft")


def last_extent(t: Recorder, function: Any, extent: Expr, given: Expr | None) -> Expr:
    """A real signal's spectrum is symmetric, and only half of it is held."""
    if given is None:
        given = 2 * (extent - 1) if function.__name__.startswith(_FROM_HALF) else extent
    if function.__name__.startswith(_TO_HALF):
        given = t.sizes.floor_divide(given, 2) + 1
    return t.sizes.extent(given)


def _note_padding(t: Recorder, x: Array, shape: Shape) -> None:
    """Unless ``x`` is contiguous, the stride of an axis of one element then counts."""
    resized = (old for old, new in zip(x.shape, shape, strict=True) if old != new)
    if any(extent == 1 or may_be_one(t.sizes, extent) for extent in resized):
        with suppress(UnknownSize):
            if x.is_dense(c_order(x.ndim)):
                return
        t.order_is_unknown = True


@rule_for_each(fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft)
def transform(
    t: Recorder, function: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None
) -> Array:
    x, n = as_array(t, a), None if n is None else as_extent(t, n)
    axis = as_axis(t, axis, x.ndim)
    shape = with_extent(x.shape, axis, last_extent(t, function, x.shape[axis], n))
    may_be_empty = t.sizes.depends_on_data(shape[axis])
    (result,) = call(t, function, [shape], x, n, axis, norm, may_raise=may_be_empty)
    _note_padding(t, x, shape)
    return result


@rule_for_each(fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn)
def transform_many(
    t: Recorder,
    function: Any,
    a: Any,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
) -> Array:
    if not all(isinstance(given, tuple | list | range | None) for given in (s, axes)):
        raise TypeError("`s` and `axes` are not sequences")
    if axes is None and s is not None:
        raise TypeError("`s` is given without `axes`")
    x, s = as_array(t, a), None if s is None else as_shape(t, s)
    axes = as_axes(t, None if axes is None else as_tuple(axes), x.ndim)
    lengths = {} if s is None else dict(zip(axes, s, strict=True))
    last = axes[-1]
    lengths[last] = last_extent(t, function, x.shape[last], lengths.get(last))
    shape = tuple(lengths.get(axis, extent) for axis, extent in enumerate(x.shape))
    may_be_empty = any(map(t.sizes.depends_on_data, shape))
    (result,) = call(t, function, [shape], x, s, axes, norm, may_raise=may_be_empty)
    _note_padding(t, x, shape)
    return result


@rule_for_each(fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2)
def transform_plane(
    t: Recorder,
    function: Any,
    a: Any,
    s: Any = None,
    axes: Any = (-2, -1),
    norm: Any = None,
) -> Array:
    return transform_many(t, function, a, s, axes, norm)


@rule_for_each(fft.fftshift, fft.ifftshift)
def centre(t: Recorder, function: Any, x: Any, axes: Any = None) -> Array:
    a, sign = as_array(t, x), 1 if function is fft.fftshift else -1
    if not a.ndim:
        raise ValueError("the array has no axes")
    axes = as_axes(t, None if axes is None else as_tuple(axes), a.ndim)
    return roll(t, a, [sign * t.sizes.floor_divide(a.shape[i], 2) for i in axes], axes)


@rule_for_each(fft.fftfreq, fft.rfftfreq)
def frequencies(t: Recorder, function: Any, n: Any, d: Any = 1.0) -> Array:
    count = as_extent(t, n)
    unit = 1.0 / (Term(t, n) * as_operand(t, +d if type(d) is bool else d))
    if function is fft.rfftfreq:
        cycles = arange(t, t.sizes.floor_divide(count, 2) + 1)
    else:
        ticks = arange(t, count)
        rising = apply(t, np.less, ticks, t.sizes.floor_divide(count + 1, 2))
        cycles = choose(t, rising, ticks, apply(t, np.subtract, ticks, count))
    return apply(t, np.multiply, cycles, unit.value)
