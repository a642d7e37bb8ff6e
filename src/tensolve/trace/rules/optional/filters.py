"""``scipy.ndimage``: small stencils compiled, and other filters as library calls."""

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
from tensolve.trace.rules.optional.shapes import Arguments, by_shapes, with_arguments
from tensolve.trace.rules.registry import Rule
from tensolve.trace.rules.tiling import pad
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.strides import c_order

_MOST_WEIGHTS = 27

_PADS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}
_PADS |= {"wrap": "wrap", "constant": "constant"}

_KEEP_THE_SHAPE = (
    *("gaussian_filter", "uniform_filter", "minimum_filter", "maximum_filter"),
    *("gaussian_filter1d", "uniform_filter1d", "minimum_filter1d", "maximum_filter1d"),
    *("median_filter", "rank_filter", "percentile_filter", "convolve1d", "correlate1d"),
    *("sobel", "prewitt", "gaussian_laplace", "gaussian_gradient_magnitude"),
    *("binary_erosion", "binary_dilation", "binary_opening", "binary_closing"),
    *("grey_erosion", "grey_dilation", "grey_opening", "grey_closing"),
    *("binary_fill_holes", "shift", "spline_filter"),
)


def _is_stencil(given: Arguments, x: Array, reaches: Sequence[int]) -> bool:
    """Whether it has the usual options, and reads no further than one reflection."""
    sizes, origin = given.t.sizes, given["origin"] or 0
    return (
        x.dtype.char in "fd"
        and len(reaches) == x.ndim > 0
        and given["output"] is given["axes"] is None
        and (type(origin), origin) == (int, 0)
        and isinstance(given["mode"], str)
        and given["mode"] in _PADS
        and not isinstance(given["cval"], complex | Array)
        and not any(map(sizes.depends_on_data, x.shape))
        and all(map(sizes.at_least, x.shape, [reach + 1 for reach in reaches]))
    )


def _shifted(given: Arguments, x: Array, reaches: Sequence[int]) -> list[Array]:
    """What each weight meets, in row-major order. SciPy works in doubles."""
    t, mode = given.t, _PADS[given["mode"]]
    options = {"constant_values": given["cval"]} if mode == "constant" else {}
    wide = Array.of(t, t.cast(x.node, FLOAT64))
    padded = pad(t, wide, [(reach, reach) for reach in reaches], mode, **options)
    corners = np.ndindex(*(2 * reach + 1 for reach in reaches))
    return [
        getitem(t, padded, tuple(map(lambda at, n: slice(at, n + at), corner, x.shape)))
        for corner in corners
    ]


def _like(x: Array, result: Term) -> Array:
    return Array.of(x.t, x.t.cast(result.value.node, x.dtype), c_order(x.ndim))


def _slide(given: Arguments) -> Any:
    t, x, weights = given.t, given.array(0), as_array(given.t, given["weights"])
    is_known = not any(map(t.sizes.depends_on_data, weights.shape))
    if (
        is_known
        and weights.dtype.kind in "iuf"
        and t.sizes.at_least(_MOST_WEIGHTS, weights.size)
    ):
        extents = list(map(t.sizes.pin, weights.shape))
        reaches = [extent // 2 for extent in extents]
        if math.prod(extents) % 2 and _is_stencil(given, x, reaches):
            places = list(np.ndindex(*extents))
            places = places[::-1] if given.function.__name__ == "convolve" else places
            wide, total = Array.of(t, t.cast(weights.node, FLOAT64)), Term(t, 0.0)
            with t.warnings.silence():
                for place, met in zip(places, _shifted(given, x, reaches), strict=True):
                    # A weight of about zero leaves out even a NaN.
                    weight = Term(t, getitem(t, wide, place))
                    counts = apply(t, np.greater, abs(weight).value, math.ulp(1.0))
                    total += choose(t, counts, (weight * met).value, 0.0)
                return _like(x, total)
    return given.call([x.shape])


def _laplace(given: Arguments) -> Any:
    t, x = given.t, given.array(0)
    if not _is_stencil(given, x, [1] * x.ndim):
        return given.call([x.shape])
    with t.warnings.silence():
        differences = []
        for axis in range(x.ndim):
            reaches = [int(each == axis) for each in range(x.ndim)]
            before, here, after = (Term(t, y) for y in _shifted(given, x, reaches))
            differences.append(Term(t, _like(x, here * -2.0 + (before + after))))
    return _like(x, sum(differences[1:], differences[0]))


RULES: dict[str, Rule] = {
    **dict.fromkeys(_KEEP_THE_SHAPE, by_shapes(lambda given: [given.array(0).shape])),
    **dict.fromkeys(("convolve", "correlate"), with_arguments(_slide)),
    "laplace": with_arguments(_laplace),
}
