"""The rules of library calls that slide, interpolate, count and add."""

from functools import reduce
from typing import Any

from tensolve.autodiff.orderings import stable_order
from tensolve.autodiff.scatters import added_at
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, iota, with_extent
from tensolve.autodiff.writer import INT64
from tensolve.symbolic import ONE, ZERO, as_expr


def _of_sliding(use: Use) -> Parts:
    first, second, mode = use.arguments
    a, v = first.ravel(), second.ravel()
    # NumPy swaps the two if the second is longer, and then reverses a correlation.
    is_late = mode == "same" and use.name == "correlate"
    is_late = is_late and use.g.w.sizes.lesser(*v.shape, *a.shape) != v.shape[0]
    of_a, of_v = _slid(use, "numpy:correlate", a, v, is_late)
    yield first, of_a.reshape(first.shape)
    yield second, of_v.reshape(second.shape)


def _of_scipys_sliding(use: Use) -> Parts:
    given = use.named()
    a, v = given["in1"], given["in2"]
    is_plain = (given.get("boundary", "fill"), given.get("fillvalue", 0)) == ("fill", 0)
    if not (is_plain and isinstance(a, Value) and isinstance(v, Value)):
        raise use.refusal(
            "with a boundary or a list", "pass arrays, and pad them first"
        )
    is_late = use.name == "correlate2d"
    yield from zip(
        (a, v), _slid(use, "scipy.signal:correlate", a, v, is_late), strict=True
    )


def _slid(use: Use, function: str, a: Value, v: Value, is_late: bool) -> list[Value]:
    """The result is the middle of a full convolution, or ``is_late`` by a half."""
    full, a, v = use.g, a.cast(use.g.dtype), v.cast(use.g.dtype)
    if full.is_complex:
        raise use.refusal("of complex numbers")
    for axis, (m, n) in enumerate(zip(a.shape, v.shape, strict=True)):
        cut = m + n - 1 - full.shape[axis]
        before = cut - cut // 2 if is_late else cut // 2
        full = full.padded(axis, before, cut - before)

    def turned(x: Value) -> Value:
        return reduce(Value.flip, range(x.ndim) if "correlate" in use.name else (), x)

    def along(other: Value, like: Value) -> Value:
        return call(function, [full, other, "valid"], [(like.shape, full.dtype)])[0]

    return [along(turned(v), a), turned(along(a, v))]


def _of_lfilter(use: Use) -> Parts:
    """The filter solves ``convolve(a, y) = convolve(b, x)``."""
    given, (y,), g = use.named(), use.results, use.g
    x, axis = given["x"], given["axis"] % y.ndim
    if g.is_complex or not isinstance(x, Value):
        raise use.refusal("of complex numbers, or of a list")

    def backward(b: Any) -> Value:
        arguments = b, given["a"], g.flip(axis), axis
        return call(use.function, arguments, [(g.shape, g.dtype)])[0].flip(axis)

    def lagged(weights: Value, signal: Value, lag: int) -> Value:
        earlier = signal.padded(axis, as_expr(lag), ZERO).slice(axis, 0, y.shape[axis])
        return (weights * earlier).sum(range(y.ndim))

    yield x, backward(given["b"])
    pulled = backward((1.0,))
    for taps, weights, signal in (
        (given["b"], pulled, x.cast(g.dtype)),
        (given["a"], -pulled, y),
    ):
        if isinstance(taps, tuple):
            varying = ((tap, lag) for lag, tap in enumerate(taps) if use.varies(tap))
            yield from ((tap, lagged(weights, signal, lag)) for tap, lag in varying)
        elif use.varies(taps):
            wide = signal.padded(axis, taps.ravel().shape[0] - 1, ZERO)
            returns = [
                (with_extent((ONE,) * y.ndim, axis, *taps.ravel().shape), g.dtype)
            ]
            (sums,) = call("scipy.signal:correlate", [wide, weights, "valid"], returns)
            yield taps, sums.flip(axis).reshape(taps.shape)


def _of_interp(use: Use) -> Parts:
    x, knots, heights, left, right, period = use.arguments
    g = use.g
    if g.is_complex or use.varies(period) or (period is None and knots.shape[0] == 1):
        raise use.refusal("of complex values, a single point, or a period that varies")
    if period is None:
        yield from _of_segments(g, x, knots, heights, left, right)
        return
    span = g.like(period).cast(g.dtype).map("absolute")
    at, xp = (value.cast(g.dtype).map("remainder", span) for value in (x, knots))
    # NumPy sorts the knots, and repeats the first and the last one a period away.
    n, steps = xp.shape[0], iota(g.w, xp.shape[0] + 2) - 1
    places = stable_order(xp, 0).take(steps.map("remainder", n))
    wide = xp.take(places) + steps.map("floor_divide", n).cast(g.dtype) * span
    for value, part in _of_segments(g, at, wide, heights.take(places), None, None):
        model = knots if value is wide else heights
        yield (x, part) if value is at else (model, added_at(model, places, part))


def _of_segments(
    g: Value, x: Value, knots: Value, heights: Value, left: Any, right: Any
) -> Parts:
    """The slope at a knot is that to its right, except at the last one."""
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
        yield heights, added_at(heights, places, weight)
        yield knots, added_at(knots, places, -weight * rise / (end - start))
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
    yield x, added_at(x, places.spread(g.shape, others), g, axis)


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
    "math:fsum": _of_fsum,
}

SCIPY: dict[str, Rule] = {
    **dict.fromkeys(("convolve", "fftconvolve", "oaconvolve"), _of_scipys_sliding),
    **dict.fromkeys(("correlate", "convolve2d", "correlate2d"), _of_scipys_sliding),
    "lfilter": _of_lfilter,
}
