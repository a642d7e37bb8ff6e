"""``scipy.ndimage``: linear filters compiled, and the others as library calls."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensolve.trace.arrays import Array
from tensolve.trace.recorder import FLOAT64, Recorder
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.operands import as_array
from tensolve.trace.rules.optional import separable
from tensolve.trace.rules.optional.edges import is_stencil, like, padded
from tensolve.trace.rules.optional.shapes import Arguments, with_arguments
from tensolve.trace.rules.reductions import sum_
from tensolve.trace.rules.registry import Rule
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


def _shifted(t: Recorder, wide: Array, extents: Sequence[int]) -> Iterator[Array]:
    """What each weight meets, in row-major order."""
    for corner in np.ndindex(*extents):
        ends = (
            n + 1 - k + at for n, k, at in zip(wide.shape, extents, corner, strict=True)
        )
        yield getitem(t, wide, tuple(map(slice, corner, ends)))


def correlation(
    t: Recorder, wide: Array, weights: Array, weighted: Callable[[Term, Array], Term]
) -> Term:
    """The sum over each window. That of a few weights is taken in row-major order."""
    if not t.sizes.at_least(_MOST_UNROLLED, weights.size):
        terms = weighted(Term(t, weights), sliding_windows(t, wide, weights.shape))
        return Term(t, sum_(t, terms.value, tuple(range(-wide.ndim, 0)), wide.dtype))
    extents = list(map(t.sizes.pin, weights.shape))
    places = (Term(t, getitem(t, weights, place)) for place in np.ndindex(*extents))
    return sum(map(weighted, places, _shifted(t, wide, extents)), Term(t, 0))


def _slide(given: Arguments) -> Any:
    t, x, weights = given.t, given.array(0), as_array(given.t, given["weights"])
    reaches = [extent // 2 for extent in weights.shape]
    if not (
        weights.dtype.kind in "iuf"
        and not any(map(t.sizes.depends_on_data, weights.shape))
        and all(t.sizes.equal(extent % 2, 1) for extent in weights.shape)
        and is_stencil(given, x, reaches, _is_truncated_alike(t, x, weights))
    ):
        return given.call([x.shape])
    step = -1 if given.function.__name__ == "convolve" else 1
    turned = getitem(t, weights, (slice(None, None, step),) * x.ndim)

    def weighted(weight: Term, met: Array) -> Term:
        """A weight of about zero leaves out even a NaN."""
        counts = abs(weight).map(np.greater, math.ulp(1.0))
        if t.derivatives:  # The result still varies with that weight.
            counts |= Term(t, met).map(np.isfinite)
        return counts.where(weight * met, 0.0)

    with t.warnings.silence():
        doubles = Array.of(t, t.cast(turned.node, FLOAT64))
        return like(x, correlation(t, padded(given, x, reaches), doubles, weighted))


def _is_truncated_alike(t: Recorder, x: Array, weights: Array) -> bool:
    """For integers, which would show a sum that is rounded otherwise than SciPy's."""
    is_whole = x.dtype.kind in "iu" and x.dtype != np.uint64
    return is_whole and t.sizes.at_least(_MOST_UNROLLED, weights.size)


def _laplace(given: Arguments) -> Any:
    t, x = given.t, given.array(0)
    if not is_stencil(given, x, [1] * x.ndim):
        return given.call([x.shape])
    with t.warnings.silence():
        differences = []
        for axis in range(x.ndim):
            reaches = [int(each == axis) for each in range(x.ndim)]
            wide, extents = padded(given, x, reaches), [2 * n + 1 for n in reaches]
            before, here, after = (Term(t, y) for y in _shifted(t, wide, extents))
            differences.append(Term(t, like(x, here * -2.0 + (before + after))))
    return like(x, sum(differences[1:], differences[0]))


def _call(given: Arguments) -> Any:
    def example(*args: Any, **kwargs: Any) -> Any:
        """A footprint of zeros is an error, and so is a shift of another length."""
        filled = [np.ones_like(x) if isinstance(x, np.ndarray) else x for x in args]
        if kwargs.get("footprint") is not None:
            kwargs["footprint"] = np.ones_like(kwargs["footprint"])
        if given.function.__name__ == "shift":
            filled[1:2] = [0] * len(filled[1:2])
            kwargs |= dict.fromkeys(kwargs.keys() & {"shift"}, 0)
        return given.function(*filled, **kwargs)

    return given.call([given.array(0).shape], example)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_KEEP_THE_SHAPE, with_arguments(_call)),
    **dict.fromkeys(("convolve", "correlate"), with_arguments(_slide)),
    **separable.RULES,
    "laplace": with_arguments(_laplace),
}
