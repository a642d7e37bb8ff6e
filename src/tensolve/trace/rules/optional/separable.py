"""``scipy.ndimage``'s linear filters that take one axis at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.nodes import Iota
from tensolve.symbolic import Expr, as_expr
from tensolve.trace.arithmetic import arithmetic, is_eager
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import FLOAT64, INT64
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.operands import as_array, as_axis
from tensolve.trace.rules.optional.edges import is_stencil, like, padded
from tensolve.trace.rules.optional.shapes import Arguments, with_arguments
from tensolve.trace.rules.reductions import amax, sum_
from tensolve.trace.rules.registry import Rule
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.rules.views import sliding_windows

_LEAST_SIGMA = 1e-15
"""SciPy leaves an axis alone if its deviation is no greater."""

_EPSILON = float(np.finfo(np.float64).eps)
"""Within this, SciPy takes opposite weights for equal."""

_SMOOTHING = {"sobel": (1.0, 2.0, 1.0), "prewitt": (1.0, 1.0, 1.0)}


class Pass(NamedTuple):
    """The weights run from minus the reach to plus it."""

    axis: int
    reach: Expr
    weights: Array
    parity: float | None = None
    """1 if they are known to be symmetric, and -1 if antisymmetric."""


def _correlated(given: Arguments, x: Array, step: Pass) -> Array:
    """Opposite terms are added first, as in SciPy, so a flat image has no slope."""
    t, (axis, reach, weights, parity) = given.t, step
    reaches = [reach if each == axis else 0 for each in range(x.ndim)]
    windows = sliding_windows(t, padded(given, x, reaches), 2 * reach + 1, axis)
    places = slice(None, reach), reach, slice(None, reach, -1)
    before, centre, after = (Term(t, getitem(t, windows, (..., k))) for k in places)
    left, middle, right = (Term(t, getitem(t, weights, k)) for k in places)
    if parity is None:
        is_even, is_odd = (
            Term(t, amax(t, abs(gap).value, initial=0.0)) <= _EPSILON
            for gap in (left - right, left + right)
        )
        sign = is_even.where(1.0, -1.0)
        # This is next to nothing, but gives each weight its own derivative.
        rest = after.map(np.isfinite).where(after, 0.0) * (right - sign * left)
        paired = (before + sign * after) * left + rest
        pairs = (is_even | is_odd).where(paired, before * left + after * right)
    else:
        pairs = (before + after if parity > 0 else before - after) * left
    return like(x, centre * middle + sum_(t, pairs.value, -1))


def _filter(passes_of: Callable[[Arguments, Array], list[Pass] | None]) -> Rule:
    def rule(given: Arguments) -> Any:
        x = given.array(0)
        with given.t.warnings.silence():
            passes = passes_of(given, x) if is_stencil(given, x, [0] * x.ndim) else None
            if passes and all(
                given.t.sizes.at_least(x.shape[axis], reach + 1)
                for axis, reach, *_ in passes
            ):
                for step in passes:
                    x = _correlated(given, x, step)
                return x
        return given.call([x.shape])

    return with_arguments(rule)


def _gaussian_reach(sigma: float, truncate: float) -> int:
    """Negative if the axis is left alone."""
    if truncate < 0:
        raise ValueError("the radius is negative")
    return int(truncate * float(sigma) + 0.5) if sigma > _LEAST_SIGMA else -1


def _gaussian(given: Arguments, x: Array) -> list[Pass] | None:
    t, sigma, truncate = given.t, given["sigma"], given["truncate"]
    is_smoothing = type(given["order"]) is int and given["order"] == 0
    if not (
        is_smoothing and given["radius"] is None and is_eager(t, (sigma, truncate))
    ):
        return None
    if given["axis"] is not None:
        sigmas = {as_axis(t, given["axis"], x.ndim): sigma}
    elif isinstance(sigma, tuple | list):
        sigmas = dict(zip(range(x.ndim), sigma, strict=True))
    else:
        sigmas = dict.fromkeys(range(x.ndim), sigma)
    passes = []
    for axis, deviation in sigmas.items():
        reach = as_expr(arithmetic(t, _gaussian_reach, deviation, truncate))
        if t.sizes.at_least(reach, 0):
            places = Term(t, Array.of(t, t.add(Iota, (2 * reach + 1,), INT64))) - reach
            wide = Term(t, Array.of(t, t.cast(as_array(t, deviation).node, FLOAT64)))
            bell = apply(t, np.exp, (-0.5 / (wide * wide) * (places * places)).value)
            passes.append(Pass(axis, reach, (Term(t, bell) / sum_(t, bell)).value, 1))
    return passes


def _with_weights(given: Arguments, x: Array) -> list[Pass] | None:
    t, weights = given.t, as_array(given.t, given["weights"])
    if weights.ndim != 1 or weights.dtype.kind not in "iuf":
        return None
    (count,) = weights.shape
    if t.sizes.depends_on_data(count) or not t.sizes.equal(count % 2, 1):
        return None
    step = -1 if given.function.__name__ == "convolve1d" else 1
    weights = Array.of(t, t.cast(weights.node, FLOAT64))
    turned = getitem(t, weights, slice(None, None, step))
    return [Pass(as_axis(t, given["axis"], x.ndim), count // 2, turned)]


def _edges(given: Arguments, x: Array) -> list[Pass]:
    t, along = given.t, as_axis(given.t, given["axis"], x.ndim)
    smoothing = _SMOOTHING[given.function.__name__]
    kernels = {along: (-1.0, 0.0, 1.0)}
    kernels |= {axis: smoothing for axis in range(x.ndim) if axis != along}
    return [
        Pass(axis, as_expr(1), as_array(t, each), each[0] * each[-1])
        for axis, each in kernels.items()
    ]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("gaussian_filter", "gaussian_filter1d"), _filter(_gaussian)),
    **dict.fromkeys(("convolve1d", "correlate1d"), _filter(_with_weights)),
    **dict.fromkeys(_SMOOTHING, _filter(_edges)),
}
