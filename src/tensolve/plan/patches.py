"""Statements that build one new array become its definition, and so one kernel.

After ``out = 4 * u``, the update ``out[1:] -= u[:-1]`` is ``out - pad(u[:-1])``. That
pays if an update covers nearly all of the array, or one of its few components.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tensolve.graph.effects import writes
from tensolve.graph.nodes import (
    Blank,
    Concatenate,
    Constant,
    Control,
    Fresh,
    Graph,
    Map,
    Node,
    Shape,
    Update,
    View,
)
from tensolve.graph.traverse import operands, rewrite, walk
from tensolve.plan.cones import REDUCTION_COST, summarize_cones
from tensolve.plan.costs import is_short
from tensolve.symbolic import ONE, ZERO, Expr, product

_WIDEST_MARGIN = 4

_NEUTRAL = {"add": -0.0, "subtract": 0.0, "multiply": 1.0, "divide": 1.0}
"""As the right operand, each gives back the left one exactly, and raises no flag."""


def absorb_updates(graph: Graph) -> Graph:
    if not any(map(_patches_new_array, walk(graph))):
        return graph
    absorbed = _absorbable(graph)
    written = {x for node in graph.nodes if node not in absorbed for x in writes(node)}
    bases, targets = {x.base for x in absorbed}, {x.target for x in absorbed}
    originals = iter(graph.nodes)

    def rule(node: Node) -> Iterator[Node]:
        original = next(originals)
        if isinstance(node, Control):
            node = replace(node, bodies=tuple(map(absorb_updates, node.bodies)))
        elif original in absorbed and isinstance(node, Update):
            node = _defined(node, absorbed[original])
            if original in written:
                node = Fresh(node.shape, node.dtype, node, location=node.location)
        elif original in bases and isinstance(node, Fresh):
            is_number = isinstance(node.operand, Constant)
            node = node.operand if is_number else _map("copy", node.operand)
        elif isinstance(node, View) and operands(original)[0] in bases:
            node = node if original in targets else _of_one_piece(node)
        yield node

    return rewrite(graph, rule)


def _patches_new_array(node: Node) -> bool:
    return isinstance(node, Update) and isinstance(node.base, Fresh)


def _absorbable(graph: Graph) -> dict[Update, bool]:
    """The updates to absorb, and whether each one's value is ``target op other``."""
    readers: dict[Node, set[Node]] = defaultdict(set)
    for node in graph.nodes:
        for operand in operands(node):
            readers[operand].add(node)
    found: dict[Update, bool] = {}
    assigned: dict[Node, list[tuple[int, Expr]]] = {}  # Components, over one number.
    cones = None
    for node in graph.nodes:
        if isinstance(node, Fresh) and isinstance(node.operand, Constant):
            assigned[node] = []
        if not isinstance(node, Update) or node.combine or node.site is not None:
            continue
        base, target = node.base, node.target
        if not (type(base) in (Fresh, Blank) or base in found):
            continue
        # A back end does better with a few numbers one by one.
        if product(node.shape).constant is not None:
            continue
        if not isinstance(target, View) or target.operand is not base:
            continue
        if (axis := _component(target)) is not None and base in assigned:
            amends, place = False, (axis, target.starts[axis])
            # A value that is replaced would no longer give its warnings.
            if any(x == place or x[0] != axis for x in assigned[base]):
                continue
            assigned[node] = [*assigned[base], place]
        elif _margins(target) is not None and not isinstance(base, Blank):
            amends = _amends(node) and readers[node.value] == {node}
            # A version that others read may have to be stored beside the last.
            own = {node, node.value} if amends else {node}
            if readers[base] != {target} or not readers[target] <= own:
                # Steps in time share a kernel, unless the first is made to differ.
                while isinstance(base, Update) and found.pop(base, None) is not None:
                    base = base.base
                continue
        else:
            continue
        # Under guards, a sum would have to be stored first.
        cones = cones or summarize_cones(graph)
        if cones[node.value].cost < REDUCTION_COST:
            found[node] = amends
    return found


def _margins(target: View) -> list[tuple[Expr, Expr]] | None:
    """What a window leaves out before and after it along each axis, if that is thin."""
    whole = target.operand.shape
    if target.moves != _along(range(len(whole))):
        return None
    axes = zip(whole, target.starts, target.shape, strict=True)
    margins = [(start, extent - start - length) for extent, start, length in axes]
    for extent, pair in zip(whole, margins, strict=True):
        if any(
            x.constant is None or not 0 <= x.constant <= _WIDEST_MARGIN for x in pair
        ):
            return None
        if extent.constant is not None and pair != (ZERO, ZERO):
            return None
    return margins


def _component(target: View) -> int | None:
    """The short axis at one place of which the window shows all, if there is one."""
    whole = target.operand.shape
    for axis, extent in enumerate(whole):
        others = [x for x in range(len(whole)) if x != axis]
        if (
            is_short(extent)
            and target.starts[axis].constant is not None
            and target.moves == _along(others)
            and target.shape == tuple(whole[x] for x in others)
        ):
            return axis
    return None


def _along(axes: Sequence[int]) -> tuple[tuple[tuple[int, Expr], ...], ...]:
    return tuple(((axis, ONE),) for axis in axes)


def _amends(update: Update) -> bool:
    value, target, base = update.value, update.target, update.base
    if not (isinstance(value, Map) and value.op in _NEUTRAL):
        return False
    # A complex product with 1 makes a NaN of an infinity.
    if value.dtype.kind not in ("iufc" if _NEUTRAL[value.op] == 0 else "iuf"):
        return False
    old, versions = (
        value.operands[0],
        (base, *operands(base)[: isinstance(base, Fresh)]),
    )
    return (
        isinstance(old, View)
        and isinstance(target, View)
        and old.operand in versions
        and (old.starts, old.moves) == (target.starts, target.moves)
    )


def _defined(update: Update, amends: bool) -> Node:
    """The updated array as a value. The base under the target has become one."""
    target, value = update.target, update.value
    assert isinstance(target, View)
    old = target.operand
    if (axis := _component(target)) is not None:
        return _with_component(old, axis, target.starts[axis], value)
    margins = _margins(target)
    assert margins is not None
    if amends and isinstance(value, Map):
        number = complex(-0.0, -0.0) if value.op == "add" else _NEUTRAL[value.op]
        number = number if value.dtype.kind == "c" else number.real
        other = _padded(value.operands[1], margins, _bits(number, value))
        return replace(value, shape=old.shape, operands=(old, other))
    if isinstance(old, Constant):
        return _padded(value, margins, old.bits)
    trues = Constant(value.shape, np.dtype(bool), b"\1", location=value.location)
    inside = _padded(trues, margins, b"\0")
    return _map("where", inside, _padded(value, margins, _bits(0, value)), old)


def _bits(number: complex, like: Node) -> bytes:
    return np.array(number).astype(like.dtype).tobytes()


def _map(op: str, *parts: Node) -> Node:
    last = parts[-1]
    return Map(last.shape, last.dtype, op, parts, location=last.location)


def _resized(shape: Shape, axis: int, extent: Expr) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _padded(node: Node, margins: Sequence[tuple[Expr, Expr]], bits: bytes) -> Node:
    dtype, where = node.dtype, node.location
    for axis, pair in reversed(list(enumerate(margins))):
        before, after = (
            [Constant(_resized(node.shape, axis, n), dtype, bits, location=where)]
            * (n != 0)
            for n in pair
        )
        if before or after:
            shape = _resized(node.shape, axis, node.shape[axis] + pair[0] + pair[1])
            node = Concatenate(
                shape, dtype, (*before, node, *after), axis, location=where
            )
    return node


def _with_component(old: Node, axis: int, place: Expr, value: Node) -> Node:
    shape, where, rank = (
        _resized(old.shape, axis, ONE),
        value.location,
        len(value.shape),
    )
    if isinstance(old, Concatenate):
        pieces = list(old.operands)
    else:
        pieces = [replace(old, shape=shape)] * (old.shape[axis].constant or 0)
    moves = (*_along(range(axis)), (), *_along(range(axis, rank)))
    piece = View(shape, old.dtype, value, (ZERO,) * rank, moves, location=where)
    pieces[place.constant or 0] = piece
    return Concatenate(old.shape, old.dtype, tuple(pieces), axis, location=where)


def _of_one_piece(view: View) -> View:
    """A window on one component needs none of the others."""
    whole = view.operand
    if not isinstance(whole, Concatenate):
        return view
    axis, place = whole.axis, view.starts[whole.axis].constant
    if place is None or any(x == axis for moves in view.moves for x, _ in moves):
        return view
    starts = _resized(view.starts, axis, ZERO)
    return replace(view, operand=whole.operands[place], starts=starts)
