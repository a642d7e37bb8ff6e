"""The rule of ``np.fft``. A transform's matrix is its own transpose."""

import numpy as np

from tensolve.autodiff.uses import Parts, Use
from tensolve.autodiff.values import Value, call, iota
from tensolve.symbolic import ZERO, Expr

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
    if name.startswith(_TO_HALF):
        lengths[-1] = x.shape[last] if given is None else given[-1]
    shape = list(g.shape)
    shape[last] = lengths[-1]
    function = "numpy.fft:ifftn" if name.startswith("i") else "numpy.fft:fftn"
    returns = [(tuple(shape), np.result_type(g.dtype, np.complex64))]
    (pulled,) = call(function, (g, tuple(lengths), axes, norm), returns)
    if name.startswith(_FROM_HALF):
        pulled = _folded(pulled, last)
    for axis in axes:
        pulled = _resized(pulled, axis, x.shape[axis])
    yield x, pulled


def _folded(spectrum: Value, axis: int) -> Value:
    """All but the lowest and the highest frequency stood for a mirror image too."""
    length = spectrum.shape[axis]
    half = spectrum.slice(axis, 0, length // 2 + 1)
    others = (a for a in range(half.ndim) if a != axis)
    frequency = iota(half.w, half.shape[axis]).spread(half.shape, others)
    is_single = frequency.equals(0) | (frequency * 2).equals(length)
    return is_single.choose(half, half + half)


def _resized(x: Value, axis: int, length: Expr) -> Value:
    if x.shape[axis] == length:
        return x
    common = x.w.sizes.lesser(x.shape[axis], length)
    return x.slice(axis, 0, common).padded(axis, ZERO, length - common)
