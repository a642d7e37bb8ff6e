"""``scipy.ndimage``: linear filters compiled, and the others as library calls."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensolve.trace.arrays import Array
from tensolve.trace.recorder import FLOAT64
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.operands import as_array
from tensolve.trace.rules.optional import separable
from tensolve.trace.rules.optional.edges import is_stencil, like, padded
from tensolve.trace.rules.optional.shapes import Arguments, with_arguments
from tensolve.trace.rules.reductions import sum_
from tensolve.trace.rules.registry import Rule
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.rules.views import sliding_windows

_MOST_UNROLLED = 27

_KEEP_THE_SHAPE = (
    *("uniform_filter", "minimum_filter", "maximum_filter"),
    *("uniform_filter1d", "minimum_filter1d", "maximum_filter1d"),
    *("median_filter", "rank_filter", "percentile_filter"),
    *("gaussian_laplace", "gaussian_gradient_magnitude"),
    *("binary_erosion", "binary_dilation", "binary_opening", "binary_closing"),
    *("grey_erosion", "grey_dilation", "grey_opening", "grey_closing"),
    *("binary_fill_holes", "shift", "spline_filter"),
)


def _shifted(given: Arguments, x: Array, reaches: Sequence[int]) -> list[Array]:
    """What each weight meets, in row-major order."""
    t, wide = given.t, padded(given, x, reaches)
    corners = np.ndindex(*(2 * reach + 1 for reach in reaches))
    return [
        getitem(t, wide, tuple(map(lambda at, n: slice(at, n + at), corner, x.shape)))
        for corner in corners
    ]


def _slide(given: Arguments) -> Any:
    t, x, weights = given.t, given.array(0), as_array(given.t, given["weights"])
    reaches = [extent // 2 for extent in weights.shape]
    if not (
        weights.dtype.kind in "iuf"
        and not any(map(t.sizes.depends_on_data, weights.shape))
        and all(t.sizes.equal(extent % 2, 1) for extent in weights.shape)
        and is_stencil(given, x, reaches)
    ):
        return given.call([x.shape])
    step = -1 if given.function.__name__ == "convolve" else 1
    turned = getitem(t, weights, (slice(None, None, step),) * x.ndim)
    wide = Array.of(t, t.cast(turned.node, FLOAT64))

    def weighted(weight: Array, met: Array) -> Array:
        """A weight of about zero leaves out even a NaN."""
        counts = apply(t, np.greater, abs(Term(t, weight)).value, math.ulp(1.0))
        return choose(t, counts, (Term(t, weight) * met).value, 0.0)

    with t.warnings.silence():
        if not t.sizes.at_least(_MOST_UNROLLED, weights.size):
            windows = sliding_windows(t, padded(given, x, reaches), weights.shape)
            axes = tuple(range(-x.ndim, 0))
            return like(x, Term(t, sum_(t, weighted(wide, windows), axes)))
        extents = list(map(t.sizes.pin, weights.shape))
        shifted = _shifted(given, x, [extent // 2 for extent in extents])
        places = (getitem(t, wide, place) for place in np.ndindex(*extents))
        terms = (Term(t, term) for term in map(weighted, places, shifted))
        return like(x, sum(terms, Term(t, 0.0)))


def _laplace(given: Arguments) -> Any:
    t, x = given.t, given.array(0)
    if not is_stencil(given, x, [1] * x.ndim):
        return given.call([x.shape])
    with t.warnings.silence():
        differences = []
        for axis in range(x.ndim):
            reaches = [int(each == axis) for each in range(x.ndim)]
            before, here, after = (Term(t, y) for y in _shifted(given, x, reaches))
            differences.append(Term(t, like(x, here * -2.0 + (before + after))))
    return like(x, sum(differences[1:], differences[0]))


def _call(given: Arguments) -> Any:
    def example(*args: Any, **kwargs: Any) -> Any:
        """A footprint of zeros is an error."""
        filled = [np.ones_like(x) if isinstance(x, np.ndarray) else x for x in args]
        if kwargs.get("footprint") is not None:
            kwargs["footprint"] = np.ones_like(kwargs["footprint"])
        return given.function(*filled, **kwargs)

    return given.call([given.array(0).shape], example)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_KEEP_THE_SHAPE, with_arguments(_call)),
    **dict.fromkeys(("convolve", "correlate"), with_arguments(_slide)),
    **separable.RULES,
    "laplace": with_arguments(_laplace),
}
