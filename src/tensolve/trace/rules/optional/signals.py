"""``scipy.signal``: convolutions of images compiled, and the rest as library calls."""

import operator
from typing import Any

import numpy as np

from tensolve.trace.arrays import Array
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.operands import as_array
from tensolve.trace.rules.optional.filters import correlation
from tensolve.trace.rules.optional.shapes import Arguments, with_arguments
from tensolve.trace.rules.registry import Rule
from tensolve.trace.rules.tiling import pad
from tensolve.trace.strides import c_order

_PADS = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _slide(given: Arguments) -> Any:
    sizes, first, second = given.t.sizes, given.array(0), given.array(1)
    extents = first.shape + second.shape
    if not first.ndim == second.ndim > 0 or given["axes"] is not None:
        raise given.refusal("scalars, `axes` or operands of different ranks")
    if any(sizes.depends_on_data(n) or not sizes.at_least(n, 1) for n in extents):
        raise given.refusal("an array that may be empty")
    pairs, shape = zip(first.shape, second.shape, strict=True), first.shape
    if given["mode"] == "full":
        shape = tuple(m + n - 1 for m, n in pairs)
    elif given["mode"] == "valid":
        shape = tuple(m + n + 1 - 2 * sizes.lesser(n, m) for m, n in pairs)
    given.t.order_is_unknown = True  # SciPy picks its method by the sizes.
    return given.call([tuple(map(sizes.extent, shape))])


def _slide_over_image(given: Arguments) -> Any:
    t, x, weights, fill = given.t, given.array(0), given.array(1), given["fillvalue"]
    dtype, mode = np.result_type(x.dtype, weights.dtype), given["mode"]
    if not (
        x.ndim == weights.ndim == 2
        and (dtype.kind in "iu" or dtype.char in "fd")
        and mode in ("full", "same", "valid")
        and given["boundary"] in _PADS
        and (type(fill), fill) == (int, 0)
        and not any(map(t.sizes.depends_on_data, x.shape + weights.shape))
        and all(map(t.sizes.at_least, x.shape, weights.shape))
        and all(t.sizes.at_least(extent, 1) for extent in weights.shape)
    ):
        return _slide(given)
    step = -1 if given.function.__name__ == "convolve2d" else 1
    widths = [
        {"full": (n - 1, n - 1), "same": ((n - 1) // 2, n // 2), "valid": (0, 0)}[mode]
        for n in weights.shape
    ]
    with t.warnings.silence():
        x, weights = (Array.of(t, t.cast(y.node, dtype)) for y in (x, weights))
        turned = getitem(t, weights, (slice(None, None, step),) * 2)
        wide = pad(t, x, [pair[::step] for pair in widths], _PADS[given["boundary"]])
        found = correlation(t, wide, turned, operator.mul)
    return Array.of(t, found.value.node, c_order(2))


def _lfilter(given: Arguments) -> Any:
    def example(b: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
        return given.function(b, np.ones_like(a), *args, **kwargs)

    if given["zi"] is not None:
        raise given.refusal("`zi`")
    given.t.order_is_unknown = True
    return given.call([as_array(given.t, given["x"]).shape], example)


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        ("convolve", "correlate", "fftconvolve", "oaconvolve"), with_arguments(_slide)
    ),
    **dict.fromkeys(("convolve2d", "correlate2d"), with_arguments(_slide_over_image)),
    "lfilter": with_arguments(_lfilter),
}
