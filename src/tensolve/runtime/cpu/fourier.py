"""``np.fft`` without its Python, in the manner of ``lapack``.

NumPy takes one axis at a time, each into a new array. Here the second pass works in
place, with the same ufuncs and so the same bits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.program.steps import Call
from tensolve.runtime.cpu.lapack import without_errors
from tensolve.runtime.parts import share, slices

_UFUNCS: Any = getattr(np.fft, "_pocketfft_umath", None)

_LEAST_PART, _LINES, _MOST_PARTS = 1 << 14, 4, 32
"""A part has so many elements, in whole vectors of lines."""

_OPERANDS = {"fft": "D", "ifft": "D", "rfft": "d", "irfft": "D"}
"""The dtype that each ufunc takes with no cast."""


def shortcut(call: Call) -> Callable[..., bool] | None:
    name = call.function.removeprefix("numpy.fft:").rstrip("2n")
    if _UFUNCS is None or name not in _OPERANDS:
        return None
    operand, _, axes, norm = call.arguments
    axes = axes if isinstance(axes, tuple) else (axes,)
    if operand.start.buffer.dtype.char != _OPERANDS[name] or norm or len(axes) > 2:
        return None
    return without_errors(partial(_transform, name, axes))


def _transform(
    name: str,
    axes: tuple[int, ...],
    x: NDArray[Any],
    lengths: Any,
    _: Any,
    __: Any,
    out: NDArray[Any],
) -> bool:
    """The last axis is the real one. The other must not be padded or cut."""
    *others, last = axes
    if not (x.size and out.size) or any(x.shape[a] != out.shape[a] for a in others):
        return False
    ufunc = getattr(_UFUNCS, name, None)
    if name == "rfft":
        length = lengths[-1] if isinstance(lengths, tuple) else lengths or x.shape[last]
        ufunc = _UFUNCS.rfft_n_odd if length % 2 else _UFUNCS.rfft_n_even
    is_inverse = name[0] == "i"
    for axis in others if name == "irfft" else ():
        x = _along(_UFUNCS.ifft, axis, x, np.empty_like(x), is_inverse)
    _along(ufunc, last, x, out, is_inverse)
    for axis in () if name == "irfft" else others:
        _along(_UFUNCS.ifft if is_inverse else _UFUNCS.fft, axis, out, out, is_inverse)
    return True


def _along(
    ufunc: Any, axis: int, x: NDArray[Any], out: NDArray[Any], is_inverse: bool
) -> NDArray[Any]:
    factor, axes = 1 / out.shape[axis] if is_inverse else 1.0, [(axis,), (), (axis,)]
    across = max(range(out.ndim), key=lambda a: (a != axis % out.ndim, out.shape[a]))
    count = min(out.size // _LEAST_PART, out.shape[across] // _LINES)
    if count < 2 or across == axis % out.ndim:
        ufunc(x, factor, axes=axes, out=out)
        return out

    def transform(lines: slice) -> None:
        key = (slice(None),) * across + (lines,)
        ufunc(x[key], factor, axes=axes, out=out[key])

    count = min(count - count % 2, _MOST_PARTS)
    share(transform, slices(length := out.shape[across], -(length // -count) + 3 & -4))
    return out
