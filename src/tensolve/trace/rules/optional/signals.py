"""``scipy.signal``: convolutions and recursive filters, as library calls."""

from typing import Any

import numpy as np

from tensolve.trace.rules.operands import as_array
from tensolve.trace.rules.optional.shapes import Arguments, with_arguments
from tensolve.trace.rules.registry import Rule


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


def _lfilter(given: Arguments) -> Any:
    def example(b: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
        return given.function(b, np.ones_like(a), *args, **kwargs)

    if given["zi"] is not None:
        raise given.refusal("`zi`")
    given.t.order_is_unknown = True
    return given.call([as_array(given.t, given["x"]).shape], example)


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        (
            *("convolve", "convolve2d", "fftconvolve", "oaconvolve"),
            *("correlate", "correlate2d"),
        ),
        with_arguments(_slide),
    ),
    "lfilter": with_arguments(_lfilter),
}
