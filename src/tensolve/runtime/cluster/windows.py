"""What a box of a node needs of its operands, and the nodes that then compute it.

Boxes are symbolic, so one answer serves every chunk that meets its assumptions.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensolve.graph.nodes import (
    Concatenate,
    Constant,
    Fresh,
    Gather,
    Node,
    Reshape,
    Scan,
    Update,
    View,
)
from tensolve.graph.traverse import operands, transform
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.blocks import (
    Box,
    Span,
    axis_labels,
    over_labels,
    whole,
    with_parts,
    within,
)
from tensolve.runtime.cluster.chunks import is_windowed, shared_axes
from tensolve.symbolic import ONE, ZERO, Condition, Expr


class Window(NamedTuple):
    """``make`` takes a node for each of the ``needs``."""

    needs: Sequence[tuple[Node, Box]]
    make: Callable[..., Node]


def shape_of(box: Box) -> tuple[Expr, ...]:
    return tuple(span.length for span in box)


class Windows:
    def __init__(self, assumptions: Assumptions) -> None:
        self._assumptions = assumptions

    def of(self, node: Node, box: Box) -> Window:
        if not all(self._is_at_least(span.length, ONE) for span in box):
            bits = bytes(node.dtype.itemsize)
            return Window((), lambda: Constant(shape_of(box), node.dtype, bits))
        match node:
            case Fresh():
                return Window([(node.operand, box)], lambda part: part)
            case View():
                return self._view(node, box)
            case Concatenate():
                return self._concatenation(node, box)
            case Gather():
                return _gather(node, box)
            case Update():
                return self._update(node, box)
        if labels := axis_labels(node):
            return labelled(node, dict(zip(labels[1], box, strict=True)))
        if isinstance(node, Scan):
            return _of_rows(node, box, [x != node.axis for x in range(len(box))])
        kept = shared_axes(node) if isinstance(node, Reshape) else 0
        return _of_rows(node, box, [True] * kept)

    def hull(self, first: Box, second: Box) -> Box:
        spans = []
        for a, b in zip(first, second, strict=True):
            start = self._least(a.start, b.start)
            spans.append(Span(start, self._greatest(a.stop, b.stop) - start))
        return tuple(spans)

    def _view(self, view: View, box: Box) -> Window:
        corner = list(view.starts)
        below, above = [ZERO] * len(corner), [ZERO] * len(corner)
        for span, moves in zip(box, view.moves, strict=True):
            for axis, step in moves:
                corner[axis] += step * span.start
                reach = above if self._is_at_least(step, ZERO) else below
                reach[axis] += step * (span.length - 1)
        needed = tuple(
            Span(start + low, high - low + 1)
            for start, low, high in zip(corner, below, above, strict=True)
        )
        starts, shape = tuple(-low for low in below), shape_of(box)
        return Window(
            [(view.operand, needed)],
            lambda part: replace(view, shape=shape, operand=part, starts=starts),
        )

    def _concatenation(self, node: Concatenate, box: Box) -> Window:
        axis, needs, offset = node.axis, [], ZERO
        for operand in node.operands:
            start = self._greatest(box[axis].start - offset, ZERO)
            stop = self._least(box[axis].stop - offset, operand.shape[axis])
            if self._is_at_least(stop - start, ONE):
                span = Span(start, stop - start)
                needs.append((operand, (*box[:axis], span, *box[axis + 1 :])))
            offset += operand.shape[axis]

        def make(*parts: Node) -> Node:
            if parts[0].shape == shape_of(box):
                return parts[0]
            return replace(node, shape=shape_of(box), operands=parts)

        return Window(needs, make)

    def _update(self, update: Update, box: Box) -> Window:
        base, target = update.base, update.target
        if target is base:
            return Window([(update.value, box)], lambda part: part)
        if not is_windowed(update):
            return _scatter(update, box)
        assert isinstance(target, View)
        if (written := self._written(target, box)) is None:
            return Window([(base, box)], lambda part: part)
        starts = [x - span.start for x, span in zip(target.starts, box, strict=True)]
        for span, moves in zip(written, target.moves, strict=True):
            for axis, step in moves:
                starts[axis] += step * span.start

        def make(old: Node, value: Node) -> Node:
            own = Fresh(old.shape, old.dtype, old, location=update.location)
            place = View(value.shape, old.dtype, own, tuple(starts), target.moves)
            return replace(update, shape=old.shape, target=place, value=value)

        return Window([(base, box), (update.value, written)], make)

    def _written(self, target: View, box: Box) -> Box | None:
        """The part of a target that lies in a box of its base, if any does."""
        spans, fixed = [], set(range(len(box)))
        for extent, moves in zip(target.shape, target.moves, strict=True):
            first, last = ZERO, extent - 1
            for axis, step in moves:
                fixed.remove(axis)
                low = box[axis].start - target.starts[axis]
                high = low + box[axis].length - 1
                if not self._is_at_least(step, ZERO):
                    low, high, step = -high, -low, -step
                first = self._greatest((low + step - 1) // step, first)
                last = self._least(high // step, last)
            spans.append(Span(first, last - first + 1))
        for axis in fixed:
            place = target.starts[axis]
            is_after_start = self._is_at_least(place, box[axis].start)
            if not is_after_start or self._is_at_least(place, box[axis].stop):
                return None
        is_met = all(self._is_at_least(span.length, ONE) for span in spans)
        return tuple(spans) if is_met else None

    def _is_at_least(self, left: Expr, right: Expr) -> bool:
        return self._assumptions.holds(Condition.at_least(left, right))

    def _least(self, left: Expr, right: Expr) -> Expr:
        return left if self._is_at_least(right, left) else right

    def _greatest(self, left: Expr, right: Expr) -> Expr:
        return left if self._is_at_least(left, right) else right


def labelled(node: Node, cut: Mapping[int, Span]) -> Window:
    """Over these spans of its labels, and all of the others. A sum may be partial."""
    needs, shape = over_labels(node, cut)
    return Window(needs, lambda *parts: with_parts(node, parts, shape))


def _of_rows(node: Node, box: Box, is_cut: Sequence[bool]) -> Window:
    """For a node that takes its operands whole, except along some axes of them all."""

    def rows(array: Node) -> Box:
        cut = {axis: box[axis] for axis, flag in enumerate(is_cut) if flag}
        return tuple(cut.get(axis, span) for axis, span in enumerate(whole(array)))

    def make(*parts: Node) -> Node:
        made = transform(node, dict(zip(operands(node), parts, strict=True)))
        return within(replace(made, shape=shape_of(rows(node))), rows(node), box)

    return Window([(x, rows(x)) for x in operands(node)], make)


def _gather(node: Gather, box: Box) -> Window:
    pairs = zip(node.coordinates, whole(node.operand), strict=True)
    table = tuple(box[x] if isinstance(x, int) else span for x, span in pairs)
    indices = [x for x in node.coordinates if not isinstance(x, int)]

    def make(part: Node, *found: Node) -> Node:
        parts = iter(found)
        places = (x if isinstance(x, int) else next(parts) for x in node.coordinates)
        return replace(node, shape=shape_of(box), operand=part, coordinates=(*places,))

    return Window([(node.operand, table), *((x, box) for x in indices)], make)


def _scatter(update: Update, box: Box) -> Window:
    """Any element may be written, so all of the array is computed."""
    chain = [update.target]
    while chain[-1] is not update.base:
        chain.append(operands(chain[-1])[0])
    base, links = chain[-1], chain[-2::-1]
    given = [base, update.value, *(x for link in links for x in operands(link)[1:])]

    def make(*parts: Node) -> Node:
        made = dict(zip(given[1:], parts[1:], strict=True))
        target: Node = Fresh(base.shape, base.dtype, parts[0], location=base.location)
        for link in links:
            assert isinstance(link, View | Reshape | Gather)
            target = transform(replace(link, operand=target), made)
        written = replace(update, target=target, value=parts[1])
        return within(written, whole(update), box)

    return Window([(x, whole(x)) for x in given], make)
