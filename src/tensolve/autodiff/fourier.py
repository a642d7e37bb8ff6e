"""The rules of ``np.fft`` and ``scipy.fft``. A Fourier matrix is symmetric."""

from typing import Any

import numpy as np

from tensolve.autodiff.uses import Parts, Use
from tensolve.autodiff.values import Value, call, iota, with_extent
from tensolve.graph.nodes import DType
from tensolve.symbolic import ZERO, Expr, as_expr, product

_TO_HALF, _FROM_HALF = ("rfft", "ihfft"), ("irfft", "hfft")

_LIGHT_ENDS = {("dct", 1): (0, 1), ("dct", 3): (0,), ("dst", 3): (1,)}
"""The first (0) or last (1) element, where it counts half as much as the others."""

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
        half = half if is_inverse else half.conjugate()
        real = np.finfo(g.dtype).dtype
        pulled = _transform("irfftn", half, lengths, axes, None, lengths[-1], real)
    elif name.startswith(_FROM_HALF):
        extent, dtype = lengths[-1] // 2 + 1, _complex(g)
        half = _transform("rfftn", g, lengths, axes, None, extent, dtype)
        half = _scaled(half, lengths, norm, is_inverse)
        half = half.conjugate() if is_inverse else half
        pulled = _single(half, last, lengths[-1]).choose(half, half + half)
    else:
        function = "ifftn" if is_inverse else "fftn"
        pulled = _transform(function, g, lengths, axes, norm, lengths[-1], _complex(g))
    for axis in axes:
        pulled = _resized(pulled, axis, x.shape[axis])
    yield x, pulled


def of_scipys_transform(use: Use) -> Parts:
    given = use.named()
    x, lengths = given["x"], given.get("n", given.get("s"))
    axes = given.get("axis", given.get("axes"))
    lengths = lengths if isinstance(lengths, tuple | None) else (lengths,)
    if axes is None:
        axes = tuple(range(x.ndim - len(lengths) if lengths else 0, x.ndim))
    axes = axes if isinstance(axes, tuple) else (axes,)
    if any(isinstance(n, Value) for n in (*axes, *(lengths or ()), given.get("type"))):
        raise use.refusal("with a length or an axis from the data")
    if "type" in given:
        yield x, _of_real_transform(use, given, axes)
    else:
        yield from of_transform(
            use._replace(arguments=(x, lengths, axes, given["norm"]))
        )


def _of_real_transform(use: Use, given: dict[str, Any], axes: tuple[int, ...]) -> Value:
    """Types 2 and 3 are each other's transposes, but for the weights of their ends."""
    g, is_inverse, family = use.g, use.name.startswith("i"), use.name.strip("in2")
    own, other = given["type"], {2: 3, 3: 2}.get(given["type"], given["type"])
    is_orthogonal = given.get("orthogonalize")
    is_orthogonal = given["norm"] == "ortho" if is_orthogonal is None else is_orthogonal

    def with_ends(x: Value, kind: int, factor: float) -> Value:
        for axis in () if is_orthogonal else (a % x.ndim for a in axes):
            for end in _LIGHT_ENDS.get((family, kind), ()):
                is_end = _along(x, axis).equals(end * (x.shape[axis] - 1))
                x = is_end.choose(x * factor, x)
        return x

    forward, backward = (other, own) if is_inverse else (own, other)
    options = {"axes": axes, "norm": given["norm"], "orthogonalize": is_orthogonal}
    function, returns = f"scipy.fft:{'i' * is_inverse}{family}n", [(g.shape, g.dtype)]
    (pulled,) = call(function, [with_ends(g, backward, 2), other], returns, **options)
    pulled = with_ends(pulled, forward, 0.5)
    for axis in axes:
        pulled = _resized(pulled, axis, given["x"].shape[axis])
    return pulled


def _along(x: Value, axis: int) -> Value:
    """Each element's place along an axis."""
    others = (a for a in range(x.ndim) if a != axis % x.ndim)
    return iota(x.w, x.shape[axis]).spread(x.shape, others)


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
    frequency = _along(half, axis)
    return frequency.equals(0) | (frequency * 2).equals(length)


def _resized(x: Value, axis: int, length: Expr) -> Value:
    if x.shape[axis] == length:
        return x
    common = x.w.sizes.lesser(x.shape[axis], length)
    return x.slice(axis, 0, common).padded(axis, ZERO, length - common)
