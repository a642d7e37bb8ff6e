"""The rules of histograms. Counts are piecewise constant, unlike the rest."""

from collections.abc import Sequence
from typing import Any

from tensolve.autodiff.elementwise import unless_unused
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, iota
from tensolve.autodiff.writer import FLOAT64, INT64
from tensolve.symbolic import ONE, ZERO


def _of_vector(use: Use) -> Parts:
    x, bins, span, *options = use.arguments
    return _of_histogram(use, [x], [bins], [span], *options)


def _of_pair(use: Use) -> Parts:
    x, y, *options = use.arguments
    return _of_histogram(use, [x, y], *options)


def _of_histogram(
    use: Use,
    samples: Sequence[Value],
    bins: Sequence[Any],
    spans: Sequence[Any] | None,
    is_density: bool,
    weights: Value | None,
) -> Parts:
    (table, *edges), (g, *of_edges) = use.results, use.cotangents
    if g is not None and is_density:
        shares = g * table
        for axis, own in enumerate(edges):
            others, count = {*range(g.ndim)} - {axis}, g.shape[axis]
            widths = (own.slice(0, 1, count) - own.slice(0, 0, count)).cast(g.dtype)
            narrower = shares.sum(others) / widths
            part = narrower.padded(0, ZERO, ONE) - narrower.padded(0, ONE, ZERO)
            of_edges[axis] = part + (of_edges[axis] or part.like(0)).cast(g.dtype)
            g /= widths.spread(g.shape, others)
        g -= shares.sum(range(g.ndim))
    if g is not None and weights is not None and use.varies(weights):
        is_inside, places = _binned(samples, edges)
        part = is_inside.choose(g.ravel().take(places), 0)
        if is_density:
            part /= is_inside.choose(weights.cast(g.dtype), 0).sum(range(part.ndim))
        yield weights, part
    spans = spans or [None] * len(samples)
    for x, given, span, moved in zip(samples, bins, spans, of_edges, strict=True):
        if moved is not None and isinstance(given, Value):
            yield given, moved
        elif moved is not None:
            yield from _of_even_edges(x, span, moved)


def _binned(samples: Sequence[Value], edges: Sequence[Value]) -> tuple[Value, Value]:
    """Whether each sample is counted, and if so its flat place in the table."""
    is_inside, places = Value(edges[0].w, edges[0].w.size(ONE)).equals(1), None
    for given, own in zip(samples, edges, strict=True):
        x, limits, count = given.cast(FLOAT64), own.cast(FLOAT64), own.shape[0] - 1
        arguments = limits, x, "right", None
        (after,) = call("numpy:searchsorted", arguments, [(x.shape, INT64)])
        is_inside &= (after > 0) & (x <= limits.slice(0, count, ONE).sum([0]))
        place = (after - 1).map("minimum", count - 1).map("maximum", 0)
        places = place if places is None else places * count + place
    assert places is not None
    return is_inside, places


def _of_even_edges(x: Value, span: Any, g: Value) -> Parts:
    """They run over the span, or else from the least sample to the greatest."""
    ramp = iota(g.w, g.shape[0]).cast(g.dtype) / (g.shape[0] - 1)
    ends = (g * (1 - ramp)).sum([0]), (g * ramp).sum([0])
    if isinstance(span, Value):
        yield span, iota(g.w, span.shape[0]).equals(0).choose(*ends)
    elif span is not None:
        pairs = zip(span, ends, strict=True)
        yield from ((end, part) for end, part in pairs if isinstance(end, Value))
    elif 0 not in x.shape:
        for op, part in zip(("minimum", "maximum"), ends, strict=True):
            wins = x.equals(x.reduce(op, range(x.ndim))).cast(g.dtype)
            yield x, unless_unused(wins, wins * part / wins.sum(range(x.ndim)))


RULES: dict[str, Rule] = {
    "numpy:histogram": _of_vector,
    "numpy:histogram2d": _of_pair,
    "tensolve.graph.selection:histogramdd": lambda use: _of_histogram(
        use, *use.arguments
    ),
}
