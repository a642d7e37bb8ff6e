"""An array as bytes: its strides, and views by other strides or as another dtype."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensolve.graph.nodes import Moves
from tensolve.symbolic import ONE, ZERO, Condition, Expr, total
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arithmetic import as_integer
from tensolve.trace.arrays import Array
from tensolve.trace.eager import Method, Property
from tensolve.trace.orders import view_or_copy
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.library import call
from tensolve.trace.rules.operands import (
    MISSING,
    as_dtype,
    as_flag,
    as_shape,
    as_tuple,
)
from tensolve.trace.rules.registry import rule
from tensolve.trace.strides import c_order
from tensolve.trace.windows import Window


@rule(Property("strides"))
def byte_strides(t: Recorder, x: Array) -> tuple[Expr, ...]:
    is_loose = any(n in (0, 1) or t.sizes.depends_on_data(n) for n in x.shape)
    if is_loose or x.has_unknown_order or x.storage.aliases:
        raise Unsupported("it reads strides that NumPy leaves to chance")
    return tuple(stride * x.dtype.itemsize for stride in x.strides)


@rule(as_strided)
def strided(
    t: Recorder, x: Array, shape: Any, strides: Any, *, writeable: Any = True
) -> Array:
    """Each new axis must run along one of the old, and stay inside it."""
    extents, own = as_shape(t, shape), byte_strides(t, x)
    given = (t.sizes.resolve(as_integer(t, each)) for each in as_tuple(strides))
    moves = [_along(stride, own) for stride in given]
    steps = [
        (n, *move) for n, each in zip(extents, moves, strict=True) for move in each
    ]
    for axis, extent in enumerate(x.shape):
        reach = total((n - 1) * step for n, at, step in steps if at == axis)
        forward = (Condition.at_least(step, 1) for _, at, step in steps if at == axis)
        if not all(map(t.sizes.decide, (*forward, Condition.below(reach, extent)))):
            raise ValueError("the strides run past the end of an axis")
    view = x.view(Window.of(extents, [ZERO] * x.ndim, moves))
    may_overlap = len({axis for _, axis, _ in steps}) < len(moves)
    view.writable &= as_flag(t, writeable) and not may_overlap
    return view


def _along(stride: Expr, own: tuple[Expr, ...]) -> Moves:
    """The axis with the largest stride that divides this one."""
    if stride == 0:
        return ()
    quotients = ((axis, _quotient(stride, x)) for axis, x in enumerate(own))
    found = [(axis, step) for axis, step in quotients if step is not None]
    if not found:
        raise ValueError("a stride is no multiple of the array's own")
    return (min(found, key=lambda move: (len(move[1].atoms), move[1].terms[0][1])),)


def _quotient(dividend: Expr, divisor: Expr) -> Expr | None:
    if len(divisor.terms) != 1:
        return ONE if dividend == divisor else None
    ((_, factor),) = divisor.terms
    quotient = dividend.substitute(dict.fromkeys(divisor.atoms, ONE)) // abs(factor)
    return quotient if quotient * divisor == dividend else None


@rule(Method("view"))
def view(t: Recorder, x: Array, dtype: Any = MISSING) -> Array:
    if dtype is np.ndarray:
        raise TypeError("it names a class")
    if dtype is MISSING or (wanted := as_dtype(dtype)) == x.dtype:
        return x.rearrange(*range(x.ndim))
    if wanted.kind not in "iufc":
        raise TypeError(f"not every byte is a {wanted}")
    shape, order = x.shape, x.kept_order()
    is_plain = all(y.kind in "iu" or y.char in "fd" for y in (wanted, x.dtype))
    if is_plain and wanted.itemsize == x.dtype.itemsize:
        node = t.map("reinterpret", wanted, x.node)
        return Array.result(t, node) if x.is_scalar else view_or_copy(x, node, order)
    if wanted.itemsize != x.dtype.itemsize:
        if not x.ndim or not x.is_dense(order := c_order(x.ndim)):
            raise ValueError("the array is not contiguous")
        length = t.sizes.floor_divide(shape[-1] * x.dtype.itemsize, wanted.itemsize)
        fits = Condition.equal(length * wanted.itemsize, shape[-1] * x.dtype.itemsize)
        if not t.sizes.decide(fits):
            raise ValueError("the last axis holds no whole number of elements")
        shape = *shape[:-1], t.sizes.extent(length)
    (same_bytes,) = call(
        t,
        reinterpreted,
        [shape],
        x,
        wanted.name,
        may_raise=False,
        sampled=lambda given, name: np.zeros(np.shape(given), name),
    )
    if x.is_scalar:
        return Array.result(t, same_bytes.node)
    return view_or_copy(x, same_bytes.node, order)


def reinterpreted(x: Any, dtype: str) -> Any:
    return np.array(x, order="C").view(dtype)
