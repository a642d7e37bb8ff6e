"""Products beyond ``@``, ``dot`` and ``einsum``."""

from typing import Any

import numpy as np

from tensolve.symbolic import as_expr
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.creation import array, eye, full_like
from tensolve.trace.rules.elementwise import conjugate
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.joining import stack
from tensolve.trace.rules.linalg import inv, square
from tensolve.trace.rules.operands import (
    as_array,
    as_constant,
    deliver,
    loop_dtype,
    result_type,
    same_shape,
)
from tensolve.trace.rules.products import (
    contract,
    dot,
    factors_as,
    matmul,
    outer,
    walk_order,
)
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import (
    expand_dims,
    flatten,
    moveaxis,
    reshape,
    with_rank,
)
from tensolve.trace.rules.ufuncs import apply


@rule(np.vdot)
def vdot(t: Recorder, a: Any, b: Any, /) -> Array:
    left, right = conjugate(t, as_array(t, a)), as_array(t, b)
    labels = tuple(range(left.ndim))
    with t.warnings.silence():
        if left.shape != right.shape:
            same_shape(t, (left.size,), (right.size,))
            return dot(t, flatten(t, left), flatten(t, right))
        return Array.result(t, contract(t, [(left, labels), (right, labels)], ()))


@rule(np.vecdot)
def vecdot(
    t: Recorder,
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    axis: Any = -1,
    keepdims: Any = False,
    dtype: Any = None,
) -> Array:
    left, right = (moveaxis(t, x, axis, -1) for x in factors_as(t, dtype, x1, x2))
    with t.warnings.operation("vecdot"):
        result = _stacked(t, left, right, "k", "k", conjugates=True)
    if type(keepdims) is not bool:
        raise TypeError("`keepdims` is not a bool")
    if keepdims:
        kept = expand_dims(t, result, axis)
        result = kept.copy(kept.kept_order())
    return deliver(t, result, out, "same_kind")


@rule(np.linalg.vecdot)
def vecdot_along(t: Recorder, x1: Any, x2: Any, /, *, axis: Any = -1) -> Array:
    return vecdot(t, x1, x2, axis=axis)


@rule(np.matvec)
def matvec(t: Recorder, x1: Any, x2: Any, /) -> Array:
    with t.warnings.operation("matvec"):
        return _stacked(t, as_array(t, x1), as_array(t, x2), "ik", "k")


@rule(np.vecmat)
def vecmat(t: Recorder, x1: Any, x2: Any, /) -> Array:
    vectors, matrices = as_array(t, x1), as_array(t, x2)
    with t.warnings.operation("vecmat"):
        return _stacked(t, vectors, matrices, "k", "ki", conjugates=True)


def _stacked(
    t: Recorder, a: Array, b: Array, *cores: str, conjugates: bool = False
) -> Array:
    """Sum over the core axis k, for each element of stacks that broadcast."""
    pairs = list(zip((a, b), cores, strict=True))
    depths = [x.ndim - len(core) for x, core in pairs]
    if min(depths) < 0:
        raise ValueError("an operand has too few axes")
    same_shape(t, *((x.shape[core.index("k") - len(core)],) for x, core in pairs))
    factors = [
        (x, (*range(-depth, 0), *map(ord, core)))
        for (x, core), depth in zip(pairs, depths, strict=True)
    ]
    batch = tuple(range(-max(depths), 0))
    result = (*batch, *(ord(label) for label in "".join(cores) if label != "k"))
    order = walk_order(t, factors, batch, result)
    if conjugates:
        factors[0] = conjugate(t, a), factors[0][1]
    return Array.result(t, contract(t, factors, result, loop_dtype(a, b)), order)


@rule(np.linalg.outer)
def outer_of_vectors(t: Recorder, x1: Any, x2: Any, /) -> Array:
    if any(as_array(t, x).ndim != 1 for x in (x1, x2)):
        raise ValueError("an operand is not a vector")
    return outer(t, x1, x2)


@rule(np.kron)
def kron(t: Recorder, a: Any, b: Any) -> Array:
    left, right = as_array(t, a), as_array(t, b)
    rank = max(left.ndim, right.ndim)
    if not right.ndim:
        return apply(t, np.multiply, left, right)
    left, right = with_rank(left, rank), with_rank(right, rank)
    coarse = expand_dims(t, left, range(1, 2 * rank, 2))
    fine = expand_dims(t, right, range(0, 2 * rank, 2))
    shape = tuple(m * n for m, n in zip(left.shape, right.shape, strict=True))
    return reshape(t, apply(t, np.multiply, coarse, fine), shape)


@rule(np.cross)
def cross(
    t: Recorder,
    a: Any,
    b: Any,
    axisa: Any = -1,
    axisb: Any = -1,
    axisc: Any = -1,
    axis: Any = None,
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    vectors = moveaxis(t, a, axisa, -1), moveaxis(t, b, axisb, -1)
    same_shape(t, (as_expr(3),), *((x.shape[-1],) for x in vectors))
    dtype = result_type(*vectors)
    u, v = (
        [Term(t, getitem(t, array(t, x, dtype, copy=None), (..., i))) for i in range(3)]
        for x in vectors
    )
    products = (
        ((u[i - 2] * v[i - 1]).value, (u[i - 1] * v[i - 2]).value) for i in range(3)
    )
    parts = [apply(t, np.subtract, *pair) for pair in products]
    return moveaxis(t, stack(t, parts, -1).copy(), -1, axisc)


@rule(np.linalg.cross)
def cross_along(t: Recorder, x1: Any, x2: Any, /, *, axis: Any = -1) -> Array:
    return cross(t, x1, x2, axis=as_constant(t, axis))


@rule(np.linalg.matrix_power)
def matrix_power(t: Recorder, a: Any, n: Any) -> Array:
    x, power = square(t, a), as_constant(t, n)
    if power == 0:
        return full_like(t, x, eye(t, x.shape[-1], dtype=x.dtype))
    factor = inv(t, x) if power < 0 else x
    if abs(power) == 3:
        return matmul(t, matmul(t, factor, factor), factor)
    result = None
    for place, bit in enumerate(reversed(f"{abs(power):b}")):
        factor = matmul(t, factor, factor) if place else factor
        if bit == "1":
            result = factor if result is None else matmul(t, result, factor)
    return as_array(t, result)
