"""The rules of the linear filters of ``scipy.ndimage``, and of ``pdist``."""

import pkgutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.elementwise import unless_unused
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import call, iota
from tensolve.symbolic import ONE, ZERO

TRANSPOSED = f"{__name__}:transposed"

_PADS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
_PADS |= {"grid-mirror": "symmetric", "grid-wrap": "wrap"}


def transposed(g: NDArray[Any], function: str, **options: Any) -> NDArray[Any]:
    """A filter extends its input and slides over that.

    So its transpose slides the other way, and then adds the margins to their sources.
    """
    if not g.size:
        return g.copy()
    reaches, modes = _margins(function, options, g.ndim)
    slide, options = pkgutil.resolve_name(function), options | {"mode": "constant"}
    wide = np.pad(np.flip(g), [(reach, reach) for reach in reaches])
    wide = np.flip(slide(wide, **options))
    for axis, (n, reach, mode) in enumerate(zip(g.shape, reaches, modes, strict=True)):
        lines = np.moveaxis(wide, axis, 0)
        inner = lines[reach : reach + n]
        if mode in _PADS:
            sources = np.pad(np.arange(n), reach, _PADS[mode])  # type: ignore[call-overload]
            for at in (*range(reach), *range(reach + n, len(lines))):
                inner[sources[at]] += lines[at]
        wide = np.moveaxis(inner, 0, axis)
    return np.asarray(wide)


def _margins(function: str, options: dict[str, Any], rank: int) -> tuple[Any, Any]:
    """For each axis, at least how far the filter reads, and its mode."""
    axes = options.get("axis" if function.endswith("1d") else "axes")
    axes = np.arange(rank) if axes is None else np.ravel(axes)
    reaches, modes = np.zeros(rank, int), np.full(rank, "", object)
    modes[axes] = options["mode"]
    if "sigma" in options:
        radii = np.array(options.get("radius"), float)
        truncated = np.multiply(options["sigma"], options.get("truncate", 4.0)) + 0.5
        reaches[axes] = np.where(np.isnan(radii), truncated, radii)
    elif "weights" in options:
        reaches[axes] = max(np.shape(options["weights"]))
    else:
        reaches[axes] = options.get("size", 1)
    return reaches, modes


def _of_filter(use: Use) -> Parts:
    options, g = use.named(), use.g
    x = options.pop("input")
    options |= options.pop("kwargs", {})
    if g.is_complex or any(map(use.varies, use.leaves(options.values()))):
        raise use.refusal("of complex numbers, or for more than its input,")
    if use.name == "gaussian_laplace" and not isinstance(options["mode"], str):
        raise use.refusal("with several modes")
    del options["output"], options["cval"]
    yield x, call(TRANSPOSED, [g, use.function], [(g.shape, g.dtype)], **options)[0]


def of_transposed(use: Use) -> Parts:
    (x, function), g = use.arguments, use.g
    yield x, call(function, [g], [(g.shape, g.dtype)], **use.keywords)[0]


def of_pdist(use: Use) -> Parts:
    given, g = use.named(), use.g
    points, metric = given["X"], given["metric"]
    if given["kwargs"] or metric not in ("euclidean", "sqeuclidean", "cityblock"):
        raise use.refusal("with this metric", "compute the distances in NumPy")
    if metric == "euclidean":
        (lengths,) = use.results
        g = lengths.equals(0).choose(0, unless_unused(g, g / lengths))
    x, order = points.cast(g.dtype), iota(g.w, points.shape[0])
    low, high = (order.expand(1).map(op, order) for op in ("minimum", "maximum"))
    before = (low * (2 * points.shape[0] - 3) - low * low).map("right_shift", 1)
    places = low.equals(high).choose(0, before + high)
    gaps = x.expand(1) - x
    slopes = {
        "euclidean": gaps,
        "sqeuclidean": gaps + gaps,
        "cityblock": gaps.map("sign"),
    }
    weights = g.padded(0, ONE, ZERO).take(places)
    yield points, (weights.expand(2) * slopes[metric]).sum([1])


RULES: dict[str, Rule] = dict.fromkeys(
    (
        *("gaussian_filter", "gaussian_filter1d", "gaussian_laplace"),
        *("uniform_filter", "uniform_filter1d", "sobel", "prewitt", "laplace"),
        *("convolve", "convolve1d", "correlate", "correlate1d"),
    ),
    _of_filter,
)
