"""The rules of the linear filters of ``scipy.ndimage``, and of ``pdist``."""

import pkgutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.elementwise import unless_unused
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, iota
from tensolve.symbolic import ONE, ZERO

TRANSPOSED = f"{__name__}:transposed"

_SECOND_PASSES = "gaussian_laplace", "gaussian_gradient_magnitude"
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
    weights: Any = options.get("weights")
    returns = [(g.shape, g.dtype)]
    others = (value for value in options.values() if value is not weights)
    if g.is_complex or any(map(use.varies, use.leaves(others))):
        raise use.refusal("of complex numbers, or for more than its input and weights,")
    if use.name in _SECOND_PASSES and not isinstance(options["mode"], str):
        raise use.refusal("with several modes")
    del options["output"]
    if use.varies(weights):
        function, like = f"{__name__}:along_weights", [(weights.shape, g.dtype)]
        yield weights, call(function, [g, x, use.function], like, **options)[0]
    function = use.function
    cotangents: list[tuple[Value, Any]] = [(g, {})]
    if use.name == "gaussian_gradient_magnitude":
        function, (y,) = "scipy.ndimage:gaussian_filter", use.results
        rank = g.ndim if options.get("axes") is None else np.size(options["axes"])
        orders: Any = [{"order": tuple(x)} for x in np.eye(rank, dtype=int).tolist()]
        slopes = (call(function, [x], returns, **options, **o)[0] for o in orders)
        cotangents = [
            (y.equals(0).choose(0, g * slope / y), order)
            for slope, order in zip(slopes, orders, strict=True)
        ]
    del options["cval"]
    for part, order in cotangents:
        yield x, call(TRANSPOSED, [part, function], returns, **options, **order)[0]


def along_weights(g: Any, x: Any, function: str, weights: Any, **options: Any) -> Any:
    """The filter is linear in its weights, and quick for a single one."""
    slide, units = pkgutil.resolve_name(function), np.eye(weights.size)
    sums = [np.vdot(g, slide(x, u.reshape(weights.shape), **options)) for u in units]
    return np.array(sums, g.dtype).reshape(weights.shape)


def of_transposed(use: Use) -> Parts:
    (x, function), g = use.arguments, use.g
    if any(map(use.varies, use.leaves(use.keywords.values()))):
        raise use.refusal("with respect to a filter's weights, a second time,")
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
        *("gaussian_filter", "gaussian_filter1d", *_SECOND_PASSES),
        *("uniform_filter", "uniform_filter1d", "sobel", "prewitt", "laplace"),
        *("convolve", "convolve1d", "correlate", "correlate1d"),
    ),
    _of_filter,
)
