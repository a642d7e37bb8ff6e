"""The rules of ``ndimage.shift`` and ``spline_filter``.

Each maps the lines along every axis by a matrix that is nearly a band. SciPy's own
results for a few combs of ones give that band, with all that it does at the edges.
"""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call
from tensolve.autodiff.writer import FLOAT64
from tensolve.symbolic import as_expr

_REACH = 48
"""The prefilter of order 5, the widest, has died away in so many elements."""


def _transposed_lines(
    g: NDArray[Any], line_map: Callable[..., Any], centres: NDArray[np.intp]
) -> NDArray[Any]:
    """Along the first axis. Each result reads the elements around its centre."""
    n, width = len(g), min(len(g), 2 * _REACH + 1)
    teeth = np.concatenate([np.arange(len(x)) for x in np.array_split(g, n // width)])
    combs = np.array([line_map(1.0 * (teeth == at)) for at in range(teeth.max() + 1)])
    total = np.zeros_like(g)
    for offset in range(width):
        places = (centres + offset - _REACH) % n
        weights = combs[teeth[places], np.arange(n)]
        np.add.at(total, places, (g.T * weights).T)
    return total


def transposed(g: NDArray[Any], shifts: Any, **options: Any) -> NDArray[Any]:
    """With no ``shifts``, the transpose of the prefilter alone."""
    ndimage = import_module("scipy.ndimage")
    for axis, n in enumerate(g.shape if g.size else ()):
        line_map, centres = partial(ndimage.spline_filter1d, **options), np.arange(n)
        if shifts is not None:
            by = np.broadcast_to(shifts, g.ndim)[axis]
            line_map = partial(ndimage.shift, shift=by, **options)
            mode = "nearest" if "constant" in options["mode"] else options["mode"]
            centres = ndimage.shift(centres, by, order=0, mode=mode)
        g = _transposed_lines(g.swapaxes(0, axis), line_map, centres).swapaxes(0, axis)
    return g.copy()


def along_shifts(g: NDArray[Any], x: Any, shifts: Any, **options: Any) -> NDArray[Any]:
    """Between halves of a step the result is a polynomial in each shift."""
    ndimage = import_module("scipy.ndimage")
    shifts, slopes = np.broadcast_to(np.array(shifts, float), g.ndim), []
    nodes = np.polynomial.chebyshev.chebpts1(options["order"] + 1) / 4 + 1 / 4
    for axis, by in enumerate(shifts):
        start, is_own = math.floor(2 * by) / 2, np.arange(g.ndim) == axis
        moved = (np.where(is_own, start + node, shifts) for node in nodes)
        sums = [np.vdot(g, ndimage.shift(x, to, float, **options)) for to in moved]
        curve = np.polynomial.Polynomial.fit(nodes, sums, options["order"], (0, 0.5))
        slopes.append(curve.deriv()(by - start))
    return np.array(slopes)


def _of_spline(use: Use) -> Parts:
    options, g = use.named(), use.g
    x, shifts, cval = (options.pop(key, None) for key in ("input", "shift", "cval"))
    if g.is_complex or use.varies(cval):
        raise use.refusal("of complex numbers, or with respect to `cval`,")
    del options["output"]
    returns = [(g.shape, g.dtype)]
    yield x, call(f"{__name__}:transposed", [g, shifts], returns, **options)[0]
    if any(map(use.varies, use.leaves([shifts]))):
        function, returns = f"{__name__}:along_shifts", [((as_expr(g.ndim),), FLOAT64)]
        (slopes,) = call(function, [g, x, shifts], returns, cval=cval, **options)
        yield from use.among(shifts, slopes)


def _of_transposed(use: Use) -> Parts:
    (x, shifts), g = use.arguments, use.g
    if any(map(use.varies, use.leaves([shifts]))):
        raise use.refusal("with respect to a shift, a second time,")
    name, given = ("spline_filter", [g]) if shifts is None else ("shift", [g, shifts])
    returns: Any = [(g.shape, g.dtype)]
    moved: Value = call(f"scipy.ndimage:{name}", given, returns, **use.keywords)[0]
    yield x, moved


RULES: dict[str, Rule] = {f"{__name__}:transposed": _of_transposed}
NDIMAGE: dict[str, Rule] = dict.fromkeys(("shift", "spline_filter"), _of_spline)
