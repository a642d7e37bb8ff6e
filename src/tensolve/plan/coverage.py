"""Elements that no result needs, but whose warnings NumPy would give.

Fusion computes only what is read: of ``np.log(x)[1:]``, all but the first element. So
the rest of such a value goes to an ``Unused``. After slices, that is a thin border.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tensolve.graph.effects import binds, may_raise
from tensolve.graph.nodes import (
    Check,
    Contract,
    Control,
    Gather,
    Graph,
    Node,
    Reshape,
    View,
)
from tensolve.graph.traverse import operands, unused
from tensolve.plan.cones import is_resident
from tensolve.symbolic import ONE, ZERO, Atom, Expr, is_nonnegative

_MOST_BOXES = 8


class _Span(NamedTuple):
    start: Expr
    stop: Expr


_Box = tuple[_Span, ...]


def cover(graph: Graph) -> Graph:
    """The graph, such that every element of a node with a site is computed."""
    lazy = _lazy_with_sites(graph)
    read: dict[Node, list[_Box]] = defaultdict(list)
    whole: set[Node] = set()
    unbound: set[Atom] = set()
    nodes: list[Node] = []
    for node in reversed(graph.nodes):
        is_view = isinstance(node, View | Reshape | Gather)
        is_partial = node in lazy and node not in whole
        # The rest stands beside its node, where a later size has no value yet.
        known = [box for box in read[node] if unbound.isdisjoint(_sizes(box))]
        rest = _unread(node, known) if is_partial else []
        unbound.update(binds(node))
        if isinstance(node, Check) or (isinstance(node, Control) and may_raise(node)):
            # It may be all that keeps a later view inside its operand.
            for operand, boxes in read.items():
                boxes[:] = (box for box in boxes if _lies_inside(box, operand))
        read.pop(node, None)
        if not is_view:
            nodes += (x for box in rest for x in reversed(_unused_part(node, box)))
        nodes.append(node)
        if is_view and rest:
            continue
        if isinstance(node, View):
            if node.operand in lazy and (box := _box_of(node)) is not None:
                read[node.operand].append(box)
        else:
            whole.update(operands(node)[isinstance(node, Gather) :])
    return Graph(tuple(reversed(nodes)), graph.outputs)


def shows_all(view: View) -> bool:
    """Whether it has every element of its operand, at all sizes."""
    box = _box_of(view)
    return box is not None and not _unread(view.operand, [box])


def _lazy_with_sites(graph: Graph) -> set[Node]:
    """The nodes that may be computed in part, and that have a site in their cone."""
    outputs, lazy = {output.node for output in graph.outputs}, set[Node]()
    for node in graph.nodes:
        if node in outputs or is_resident(node) or isinstance(node, Contract):
            continue
        if node.site is not None or not lazy.isdisjoint(operands(node)):
            lazy.add(node)
    return lazy


def _box_of(view: View) -> _Box | None:
    """What a view shows of its operand, unless it skips elements."""
    spans = [_Span(start, start + 1) for start in view.starts]
    for extent, moves in zip(view.shape, view.moves, strict=True):
        for axis, step in moves if extent != 1 else ():
            if moves[1:] or step not in (1, -1):
                return None
            start, stop = spans[axis]
            longer = (start, stop + extent - 1), (start - extent + 1, stop)
            spans[axis] = _Span(*longer[step == -1])
    return tuple(spans)


def _lies_inside(box: _Box, node: Node) -> bool:
    return all(
        is_nonnegative(end) and is_nonnegative(extent - end)
        for span, extent in zip(box, node.shape, strict=True)
        for end in span
    )


def _sizes(box: _Box) -> Iterator[Atom]:
    return (atom for span in box for end in span for atom in end.atoms)


def _unread(node: Node, boxes: list[_Box]) -> list[_Box]:
    rest = [tuple(_Span(ZERO, extent) for extent in node.shape)]
    for box in boxes:
        smaller = [part for each in rest for part in _without(each, box, node)]
        rest = smaller if len(smaller) <= _MOST_BOXES else rest
    return rest


def _without(box: _Box, hole: _Box, node: Node) -> list[_Box]:
    """Boxes that cover ``box`` outside the ``hole``, and more if sizes leave doubt."""
    parts, left = [], list(box)
    for axis, (span, gap) in enumerate(zip(box, hole, strict=True)):
        is_whole = span == (ZERO, node.shape[axis])
        if (common := gap if is_whole else _overlap(span, gap)) is None:
            return [box]
        for side in (_Span(span.start, common.start), _Span(common.stop, span.stop)):
            if side.start != side.stop:
                parts.append((*left[:axis], side, *left[axis + 1 :]))
        left[axis] = common
    return parts


def _overlap(first: _Span, second: _Span) -> _Span | None:
    """None unless it is the same part at all sizes."""
    start = next(_by_size(first.start, second.start), (None, None))[1]
    stop = next(_by_size(first.stop, second.stop), (None, None))[0]
    if start is None or stop is None or not is_nonnegative(stop - start):
        return None
    return None if start == stop else _Span(start, stop)


def _by_size(a: Expr, b: Expr) -> Iterator[tuple[Expr, Expr]]:
    return ((x, y) for x, y in ((a, b), (b, a)) if is_nonnegative(y - x))


def _unused_part(node: Node, box: _Box) -> list[Node]:
    shape = tuple(stop - start for start, stop in box)
    if shape == node.shape:
        return [unused(node)]
    starts = tuple(span.start for span in box)
    moves = tuple(((axis, ONE),) for axis in range(len(box)))
    part = View(shape, node.dtype, node, starts, moves, location=node.location)
    return [part, unused(part)]
