"""The rules of library calls that slide, interpolate, count and add."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, iota
from tensolve.autodiff.writer import INT64
from tensolve.graph.nodes import Gather
from tensolve.symbolic import ZERO

_OVER_RUNS = f"{__name__}:over_runs"


def _added_at(model: Value, places: Value, g: Value, axis: int = 0) -> Value:
    """Zeros of the model's shape, with ``g`` added at places along an axis."""
    w, zeros = g.w, g.w.fresh(g.zeros(model.shape).node)
    coordinates = tuple(places.node if a == axis else a for a in range(model.ndim))
    target = w.append(Gather, g.shape, g.dtype, zeros, coordinates)
    return Value(w, w.update(target, g.node, "add"))


def _of_sliding(use: Use) -> Parts:
    first, second, mode = use.arguments
    g, is_correlation = use.g, use.name == "correlate"
    if g.is_complex:
        raise use.refusal("of complex numbers")
    a, v = (x.ravel().cast(g.dtype) for x in (first, second))
    v = v.flip(0) if is_correlation else v
    (m,), (n,) = a.shape, v.shape
    cut = m + n - 1 - g.shape[0]
    before = cut // 2
    # NumPy swaps the two if the second is longer, and then reverses a correlation.
    if mode == "same" and is_correlation and g.w.sizes.lesser(n, m) != n:
        before = cut - before
    full = g.padded(0, before, cut - before)

    def slid(other: Value, length: Value) -> Value:
        returns = [(length.shape, g.dtype)]
        return call("numpy:correlate", [full, other, "valid"], returns)[0]

    of_v = slid(a, v)
    yield first, slid(v, a).reshape(first.shape)
    yield second, (of_v.flip(0) if is_correlation else of_v).reshape(second.shape)


def _of_interp(use: Use) -> Parts:
    """The slope at a knot is that to its right, except at the last one."""
    x, knots, heights, left, right, period = use.arguments
    g = use.g
    if period is not None or g.is_complex or knots.shape[0] == 1:
        raise use.refusal("with a period, complex values or a single point")
    at, xp, fp = (value.cast(g.dtype) for value in (x, knots, heights))
    last = knots.shape[0] - 1
    (after,) = call("numpy:searchsorted", [xp, at, "right", None], [(at.shape, INT64)])
    low = (after - 1).map("minimum", last - 1).map("maximum", 0)
    start, end = xp.take(low), xp.take(low + 1)
    is_before, is_beyond = at < start, at > end
    inside = (is_before | is_beyond).choose(0, g / (end - start))
    upper, lower = inside * (at - start), inside * (end - at)
    rise = fp.take(low + 1) - fp.take(low)
    yield x, inside * rise
    for places, weight in (low, lower), (low + 1, upper):
        yield heights, _added_at(heights, places, weight)
        yield knots, _added_at(knots, places, -weight * rise / (end - start))
    for given, flags, end_place in (left, is_before, ZERO), (right, is_beyond, last):
        outside = flags.choose(g, 0).sum(range(g.ndim))
        if given is None:
            yield (
                heights,
                iota(g.w, knots.shape[0]).equals(end_place).choose(outside, 0),
            )
        elif isinstance(given, Value):
            yield given, outside


def _of_bincount(use: Use) -> Parts:
    labels, weights, _ = use.arguments
    yield weights, use.g.take(labels.cast(INT64))


def _of_repeat(use: Use) -> Parts:
    (x, counts, axis), g = use.arguments, use.g
    arguments = iota(g.w, x.shape[axis]), counts, 0
    (places,) = call("numpy:repeat", arguments, [((g.shape[axis],), INT64)])
    others = (a for a in range(g.ndim) if a != axis)
    yield x, _added_at(x, places.spread(g.shape, others), g, axis)


def _of_reduceat(use: Use) -> Parts:
    (x, starts, axis, _), g = use.arguments, use.g
    yield x, call(_OVER_RUNS, [g, starts, axis, x.shape[axis]], [(x.shape, g.dtype)])[0]


def over_runs(g: NDArray[Any], starts: NDArray[Any], axis: int, n: int) -> NDArray[Any]:
    """The transpose of ``add.reduceat``, whose runs have one element or more."""
    starts = starts.astype(np.intp)
    lengths = np.maximum(np.diff(starts, append=n), 1)
    places = np.repeat(starts + lengths - lengths.cumsum(), lengths)
    places += np.arange(len(places))
    total = np.zeros((*g.shape[:axis], n, *g.shape[axis + 1 :]), g.dtype)
    np.add.at(total.swapaxes(0, axis), places, g.swapaxes(0, axis).repeat(lengths, 0))
    return total


def _of_over_runs(use: Use) -> Parts:
    x, starts, axis, _ = use.arguments
    returns = [(x.shape, x.dtype)]
    yield x, call("numpy:add.reduceat", [use.g, starts, axis, None], returns)[0]


def _of_fsum(use: Use) -> Parts:
    (terms,) = use.arguments
    for term in terms if isinstance(terms, tuple) else (terms,):
        yield term, use.g.broadcast(term.shape)


RULES: dict[str, Rule] = {
    "numpy:convolve": _of_sliding,
    "numpy:correlate": _of_sliding,
    "numpy:interp": _of_interp,
    "numpy:bincount": _of_bincount,
    "numpy:repeat": _of_repeat,
    "numpy:add.reduceat": _of_reduceat,
    _OVER_RUNS: _of_over_runs,
    "math:fsum": _of_fsum,
}
