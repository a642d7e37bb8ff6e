"""``np.linalg``: factorisations, as library calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensolve.graph.nodes import DType, Returned, Shape
from tensolve.symbolic import Expr, product
from tensolve.trace.arithmetic import pin
from tensolve.trace.arrays import Array, Origin
from tensolve.trace.eager import Call, Property
from tensolve.trace.orders import result_order
from tensolve.trace.recorder import FLOAT64, Recorder, real_dtype
from tensolve.trace.rules.elementwise import real
from tensolve.trace.rules.library import call
from tensolve.trace.rules.operands import (
    MISSING,
    as_array,
    as_constant,
    as_flag,
    broadcast_shapes,
    elementwise_order,
    same_shape,
)
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.shapes import ravel, reshape
from tensolve.trace.speculation import speculate

_RECORDS: Any = np.linalg._linalg


def _call(
    t: Recorder,
    name: str,
    operands: Sequence[Array],
    returns: Sequence[tuple[Shape, DType]],
    *,
    may_raise: bool = True,
    **keywords: Any,
) -> list[Array]:
    # Each matrix is in C order, and the stack keeps the order of its operands.
    stack = broadcast_shapes(t, *(x.shape[:-2] for x in operands))

    stacks = [x.rearrange(*range(x.ndim - 2)) for x in operands if x.ndim > 2]
    outer = result_order(
        t, stack, operands, lambda: elementwise_order(t, stack, stacks)
    )
    declared = [
        Returned(shape, dtype, (*outer, *range(len(outer), len(shape))))
        for shape, dtype in returns
    ]
    arguments = [x.node for x in operands]
    function = f"numpy.linalg:{name}"
    nodes = t.library(function, arguments, declared, may_raise=may_raise, **keywords)
    return [Array.result(t, n, r.order) for n, r in zip(nodes, declared, strict=True)]


def _lapack_dtype(*operands: Array) -> DType:
    if any(x.dtype == "e" for x in operands):
        raise TypeError("float16 is not supported")
    inexact = (x.dtype if x.dtype.kind in "fc" else FLOAT64 for x in operands)
    return np.result_type(*inexact)


def square(t: Recorder, a: Any) -> Array:
    x = as_array(t, a)
    same_shape(t, (x.shape[-2],), (x.shape[-1],))
    return x


def _sides(t: Recorder, x: Array) -> tuple[Shape, Expr, Expr, Expr]:
    """The batch, the rows, the columns, and the lesser of those two."""
    *batch, rows, columns = x.shape
    return tuple(batch), rows, columns, t.sizes.lesser(columns, rows)


@rule(np.linalg.solve)
def solve(t: Recorder, a: Any, b: Any) -> Array:
    matrix, right = square(t, a), as_array(t, b)
    core = min(right.ndim, 2)
    same_shape(t, (matrix.shape[-1],), (right.shape[-core],))
    batch = broadcast_shapes(t, matrix.shape[:-2], right.shape[:-core])
    result = (*batch, *right.shape[-core:]), _lapack_dtype(matrix, right)
    return _call(t, "solve", [matrix, right], [result])[0]


@rule(np.linalg.inv)
def inv(t: Recorder, a: Any) -> Array:
    x = square(t, a)
    return _call(t, "inv", [x], [(x.shape, _lapack_dtype(x))])[0]


@rule(np.linalg.pinv)
def pinv(
    t: Recorder,
    a: Any,
    rcond: Any = None,
    hermitian: Any = False,
    *,
    rtol: Any = MISSING,
) -> Array:
    x = square(t, a) if as_flag(t, hermitian) else as_array(t, a)
    *batch, rows, columns = x.shape
    # Versions of NumPy differ on the dtype for an empty matrix.
    empty = np.empty((0, 0), x.dtype)
    dtype = np.linalg.pinv(empty).dtype if 0 in (rows, columns) else _lapack_dtype(x)
    result = (*batch, columns, rows), dtype
    options = {"rcond": pin(t, rcond), "hermitian": as_flag(t, hermitian)}
    options |= {} if rtol is MISSING else {"rtol": pin(t, rtol)}
    return _call(t, "pinv", [x], [result], **options)[0]


@rule(np.linalg.cholesky)
def cholesky(t: Recorder, a: Any, /, *, upper: Any = False) -> Array:
    x = square(t, a)
    result = x.shape, _lapack_dtype(x)
    return _call(t, "cholesky", [x], [result], upper=as_flag(t, upper))[0]


@rule(np.linalg.det)
def det(t: Recorder, a: Any) -> Array:
    x = square(t, a)
    return _call(t, "det", [x], [(x.shape[:-2], _lapack_dtype(x))], may_raise=False)[0]


@rule(np.linalg.slogdet)
def slogdet(t: Recorder, a: Any) -> Any:
    x = square(t, a)
    batch, dtype = x.shape[:-2], _lapack_dtype(x)
    returns = (batch, dtype), (batch, real_dtype(dtype))
    return _RECORDS.SlogdetResult(*_call(t, "slogdet", [x], returns, may_raise=False))


@rule(np.linalg.eigh)
def eigh(t: Recorder, a: Any, UPLO: Any = "L") -> Any:
    x = square(t, a)
    dtype = _lapack_dtype(x)
    returns = (x.shape[:-1], real_dtype(dtype)), (x.shape, dtype)
    return _RECORDS.EighResult(*_call(t, "eigh", [x], returns, UPLO=pin(t, UPLO)))


@rule(np.linalg.eigvalsh)
def eigvalsh(t: Recorder, a: Any, UPLO: Any = "L") -> Array:
    x = square(t, a)
    result = x.shape[:-1], real_dtype(_lapack_dtype(x))
    return _call(t, "eigvalsh", [x], [result], UPLO=pin(t, UPLO))[0]


@rule(np.linalg.svd)
def svd(t: Recorder, a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    x = as_array(t, a)
    (batch, rows, columns, least), dtype = _sides(t, x), _lapack_dtype(x)
    values = (*batch, least), real_dtype(dtype)
    if not as_flag(t, compute_uv):
        return _call(t, "svd", [x], [values], compute_uv=False)[0]
    full = as_flag(t, full_matrices)
    left = (*batch, rows, rows if full else least), dtype
    right = (*batch, columns if full else least, columns), dtype
    parts = _call(t, "svd", [x], [left, values, right], full_matrices=full)
    return _RECORDS.SVDResult(*parts)


@rule(np.linalg.qr)
def qr(t: Recorder, a: Any, mode: Any = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode={mode!r}")
    x = as_array(t, a)
    batch, rows, columns, least = _sides(t, x)
    inner = rows if mode == "complete" else least
    q, r = (*batch, rows, inner), (*batch, inner, columns)
    if mode == "r":
        return call(t, np.linalg.qr, [r], x, mode)[0]
    return _RECORDS.QRResult(*call(t, np.linalg.qr, [q, r], x, mode))


@rule(np.linalg.svdvals)
def svdvals(t: Recorder, x: Any, /) -> Any:
    return svd(t, x, compute_uv=False)


@rule_for_each(np.linalg.eig, np.linalg.eigvals)
def eig(t: Recorder, function: Any, a: Any) -> Any:
    x, name = square(t, a), function.__name__
    dtype = _lapack_dtype(x)
    # NumPy works in doubles, and looks at the imaginary parts before it rounds them.
    wide = x.walked_as(np.result_type(dtype, FLOAT64))
    shapes = [x.shape[:-1]] if name == "eigvals" else [x.shape[:-1], x.shape]
    parts = _call(t, name, [wide], [(shape, np.dtype(complex)) for shape in shapes])
    is_real = np.linalg.eigvals(np.ones((1, 1), dtype)).dtype.kind != "c"
    if is_real and 0 not in x.shape and x.shape[-1] != 1:
        subject = f"whether `np.linalg.{name}` is complex"
        is_real = speculate(t, subject, (True, False), is_all_real, parts[0].node)
    if is_real:
        parts = [_real_view(t, part) for part in parts]
    else:
        dtype = np.result_type(dtype, np.complex64)
    parts = [
        y if y.dtype == dtype else Array.of(t, t.cast(y.node, dtype), y.kept_order())
        for y in parts
    ]
    return parts[0] if name == "eigvals" else _RECORDS.EigResult(*parts)


def is_all_real(values: Any) -> bool:
    return not np.count_nonzero(values.imag)


def _real_view(t: Recorder, x: Array) -> Array:
    """NumPy's real results are views of the complex ones, so none is contiguous."""
    view: Array = real(t, x)
    view.origin = Origin(x, Call(Property("real"), (x,), {}), None)
    return view


@rule(np.linalg.lstsq)
def lstsq(t: Recorder, a: Any, b: Any, rcond: Any = None) -> tuple[Array, ...]:
    matrix, right = as_array(t, a), as_array(t, b)
    _, rows, columns, least = _sides(t, matrix)
    same_shape(t, (rows,), right.shape[:1])
    # There are residuals only if the rank is full.
    residuals = t.sizes.symbol(None, 0).expr
    shapes = (columns, *right.shape[1:]), (residuals,), (), (least,)
    return tuple(call(t, np.linalg.lstsq, shapes, matrix, right, rcond))


@rule(np.linalg.matrix_rank)
def matrix_rank(
    t: Recorder, A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None
) -> Array:
    x = square(t, A) if as_flag(t, hermitian) else as_array(t, A)
    if any(getattr(n, "ndim", 0) or isinstance(n, list | tuple) for n in (tol, rtol)):
        raise TypeError("a tolerance is not a number")
    batch, *_ = _sides(t, x)
    args = x, tol, as_flag(t, hermitian)
    return call(t, np.linalg.matrix_rank, [batch], *args, rtol=rtol)[0]


@rule(np.linalg.cond)
def cond(t: Recorder, x: Any, p: Any = None) -> Array:
    matrix = as_array(t, x)
    return call(t, np.linalg.cond, [matrix.shape[:-2]], matrix, pin(t, p))[0]


@rule(np.linalg.tensorinv)
def tensorinv(t: Recorder, a: Any, ind: Any = 2) -> Array:
    x, cut = as_array(t, a), as_constant(t, ind)
    if cut < 1:
        raise ValueError("`ind` is not positive")
    matrix = reshape(t, x, (product(x.shape[cut:]), -1))
    return reshape(t, inv(t, matrix), (*x.shape[cut:], *x.shape[:cut]))


@rule(np.linalg.tensorsolve)
def tensorsolve(t: Recorder, a: Any, b: Any) -> Array:
    x, right = as_array(t, a), as_array(t, b)
    shape = x.shape[right.ndim - x.ndim :]
    matrix = reshape(t, x, (product(shape),) * 2)
    return reshape(t, solve(t, matrix, ravel(t, right)), shape)
