"""The rule of ``np.fft``. A transform's matrix is its own transpose."""

import numpy as np

from tensolve.autodiff.uses import Parts, Use
from tensolve.autodiff.values import Value, call, iota, with_extent
from tensolve.graph.nodes import DType
from tensolve.symbolic import ZERO, Expr, as_expr, product

_TO_HALF, _FROM_HALF = ("rfft", "ihfft"), ("irfft", "hfft")

NAMES = (
    *("hfft", "ihfft"),
    *(x + axes for x in ("fft", "ifft", "rfft", "irfft") for axes in ("", "2", "n")),
)


def of_transform(use: Use) -> Parts:
    (x, given, axes, norm), name, g = use.arguments, use.name, use.g
    if not isinstance(axes, tuple):
        given, axes = None if given is None else (given,), (axes,)
    lengths, last = [g.shape[axis] for axis in axes], axes[-1]
    is_inverse = name.startswith("i")
    if name.startswith(_TO_HALF):
        lengths[-1] = x.shape[last] if given is None else as_expr(given[-1])
        # Only the real part is wanted, which half of the spectrum decides.
        half = _scaled(g, lengths, norm, is_inverse) * g.like(product(lengths))
        half = half * _single(g, last, lengths[-1]).choose(g.like(1), 0.5)
        half = half if is_inverse else half.map("conjugate")
        real = np.finfo(g.dtype).dtype
        pulled = _transform("irfftn", half, lengths, axes, None, lengths[-1], real)
    elif name.startswith(_FROM_HALF):
        extent, dtype = lengths[-1] // 2 + 1, _complex(g)
        half = _transform("rfftn", g, lengths, axes, None, extent, dtype)
        half = _scaled(half, lengths, norm, is_inverse)
        half = half.map("conjugate") if is_inverse else half
        pulled = _single(half, last, lengths[-1]).choose(half, half + half)
    else:
        function = "ifftn" if is_inverse else "fftn"
        pulled = _transform(function, g, lengths, axes, norm, lengths[-1], _complex(g))
    for axis in axes:
        pulled = _resized(pulled, axis, x.shape[axis])
    yield x, pulled


def _complex(x: Value) -> DType:
    return np.result_type(x.dtype, np.complex64)


def _transform(
    name: str,
    x: Value,
    lengths: list[Expr],
    axes: tuple[int, ...],
    norm: str | None,
    extent: Expr,
    dtype: DType,
) -> Value:
    """The result has this ``extent`` along the last of the axes."""
    returns = [(with_extent(x.shape, axes[-1] % x.ndim, extent), dtype)]
    return call(f"numpy.fft:{name}", (x, tuple(lengths), axes, norm), returns)[0]


def _scaled(x: Value, lengths: list[Expr], norm: str | None, is_inverse: bool) -> Value:
    """As the forward pass's transform scales its sums."""
    if norm != "ortho" and is_inverse == (norm == "forward"):
        return x
    count = Value(x.w, x.w.size(product(lengths))).cast(np.finfo(x.dtype).dtype)
    return x * (1 / (count.map("sqrt") if norm == "ortho" else count)).cast(x.dtype)


def _single(half: Value, axis: int, length: Expr) -> Value:
    """All but the lowest and the highest frequency stand for a mirror image too."""
    others = (a for a in range(half.ndim) if a != axis % half.ndim)
    frequency = iota(half.w, half.shape[axis]).spread(half.shape, others)
    return frequency.equals(0) | (frequency * 2).equals(length)


def _resized(x: Value, axis: int, length: Expr) -> Value:
    if x.shape[axis] == length:
        return x
    common = x.w.sizes.lesser(x.shape[axis], length)
    return x.slice(axis, 0, common).padded(axis, ZERO, length - common)
