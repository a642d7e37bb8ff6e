"""Which part of an axis of a call's result the graph reads."""

from typing import NamedTuple

from tensolve.graph.nodes import View
from tensolve.plan.selection.writer import Expansion
from tensolve.symbolic import ZERO, Expr


class Span(NamedTuple):
    first: Expr
    count: Expr  # type: ignore[assignment]


def parts_read(w: Expansion, axis: int) -> list[tuple[View, Span]]:
    """What each reader takes, or nothing unless all of them are simple views."""
    parts, length = [], w.returned.shape[axis]
    for view in w.usage.readers:
        if w.usage.is_returned or not isinstance(view, View):
            return []
        moving = zip(view.shape, view.moves, strict=True)
        reaches = [(n - 1) * by for n, moves in moving for a, by in moves if a == axis]
        if reaches[1:] or not all(w.at_least(n, 1) for n in view.shape if reaches):
            return []
        ends = [view.starts[axis], view.starts[axis] + sum(reaches)]
        # A size that is bound after the call cannot say what the call is to make.
        later = (x.expr for end in ends for x in end.atoms - length.atoms)
        if not all(map(w.assumptions.knows, later)):
            return []
        if (span := _around(w, ends, length)) is None:
            return []
        parts.append((view, span))
    return parts


def span_read(w: Expansion, axis: int) -> Span:
    spans, length = [span for _, span in parts_read(w, axis)], w.returned.shape[axis]
    ends = [end for x in spans for end in (x.first, x.first + x.count - 1)]
    return (_around(w, ends, length) if ends else None) or Span(ZERO, length)


def _around(w: Expansion, places: list[Expr], length: Expr) -> Span | None:
    low = high = places[0]
    for place in places[1:]:
        low = low if w.at_least(place, low) else place
        high = high if w.at_least(high, place) else place
    is_inside = w.at_least(low, 0) and w.at_least(length - 1, high)
    is_span = all(w.at_least(x, low) and w.at_least(high, x) for x in places)
    return Span(low, high - low + 1) if is_inside and is_span else None
