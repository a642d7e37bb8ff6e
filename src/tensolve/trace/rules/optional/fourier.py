"""``scipy.fft``: the transforms as library calls, and NumPy's own helpers."""

from typing import Any

import numpy as np

from tensolve.trace.arithmetic import pin
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.fourier import centre, frequencies, last_extent
from tensolve.trace.rules.operands import as_axes, as_extent, as_tuple
from tensolve.trace.rules.optional.shapes import Arguments, with_arguments
from tensolve.trace.rules.registry import Rule

_FOURIER = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
_REAL = ("dct", "idct", "dst", "idst")


def _transform(given: Arguments, axes: Any, lengths: Any) -> Any:
    t, x = given.t, given.array(0)
    wanted = [as_extent(t, n) for n in (() if lengths is None else as_tuple(lengths))]
    if axes is None and wanted:
        axes = range(-len(wanted), 0)
    axes = as_axes(t, None if axes is None else as_tuple(axes), x.ndim)
    if not axes:
        raise given.refusal("no axes")
    extents = dict(zip(axes, wanted, strict=lengths is not None))
    last = axes[-1]
    extents[last] = last_extent(t, given.function, x.shape[last], extents.get(last))
    shape = tuple(extents.get(axis, n) for axis, n in enumerate(x.shape))
    is_plain = given["workers"] is None and "fft" in given.function.__name__
    is_sure = is_plain and not any(map(t.sizes.depends_on_data, (*shape, *x.shape)))
    return given.call([shape], may_raise=not (is_sure and 0 not in shape))


def _as_numpys(rule: Rule) -> Rule:
    return lambda t, function, /, *args, **named: rule(
        t, getattr(np.fft, function.__name__), *args, **named
    )


def _next_fast_len(t: Recorder, function: Any, target: Any, real: Any = False) -> Any:
    return function(pin(t, target), pin(t, real))


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        (*_FOURIER, *_REAL),
        with_arguments(lambda given: _transform(given, given["axis"], given["n"])),
    ),
    **dict.fromkeys(
        [f"{name}{rank}" for name in (*_FOURIER, *_REAL) for rank in "2n"],
        with_arguments(lambda given: _transform(given, given["axes"], given["s"])),
    ),
    **dict.fromkeys(("fftshift", "ifftshift"), _as_numpys(centre)),
    **dict.fromkeys(("fftfreq", "rfftfreq"), _as_numpys(frequencies)),
    "next_fast_len": _next_fast_len,
}
