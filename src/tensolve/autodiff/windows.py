"""Transposes of views, reshapes and gathers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tensolve.autodiff.values import Value, iota
from tensolve.autodiff.writer import INT64, Writer
from tensolve.graph.nodes import (
    LIST_POSITIONS,
    Call,
    Gather,
    Moves,
    Node,
    Reshape,
    Result,
    View,
    viewed,
)
from tensolve.graph.traverse import copied
from tensolve.symbolic import ONE, Expr, product

Step = View | Reshape | Gather
Chain = tuple[Step, ...]
"""Steps from an array to some of its elements. Their own operands do not count."""

_RIM = 4
_MOST_TAPS = 27


def chain_to(node: Node) -> Chain:
    steps: list[Step] = []
    while isinstance(node, Step):
        steps.append(node)
        node = node.operand
    return tuple(reversed(steps))


def through(w: Writer, node: Node, chain: Chain) -> Node:
    """The same steps from another array of that shape."""
    for step in chain:
        node = w.make(replace(step, operand=node, dtype=node.dtype))
    return node


def is_one_to_one(w: Writer, step: Step) -> bool:
    """Whether it is sure to show no element twice."""
    shape = w.shape(step)
    if isinstance(step, Reshape) or all(n == 1 for n in shape):
        return True
    if isinstance(step, Gather):
        return len(shape) == 1 and any(map(_lists_a_mask, step.coordinates))
    moves = [move for move, n in zip(step.moves, shape, strict=True) if n != 1]
    axes = [axis for move in moves for axis, _ in move]
    return all(moves) and len(set(axes)) == len(axes)


def _lists_a_mask(coordinate: Node | int) -> bool:
    if isinstance(coordinate, int):
        return False
    node = copied(coordinate) or coordinate
    call = node.call if isinstance(node, Result) else None
    return isinstance(call, Call) and call.function == LIST_POSITIONS


def without_repeats(w: Writer, view: View) -> tuple[View, list[int]]:
    """The view less the axes along which it stands still, and those axes."""
    still = [axis for axis, moves in enumerate(view.moves) if not moves]
    kept = [axis for axis in range(len(view.moves)) if axis not in still]
    shape = tuple(w.shape(view)[axis] for axis in kept)
    moves = tuple(view.moves[axis] for axis in kept)
    return replace(view, shape=shape, moves=moves), still


def simplified(view: View, g: Value) -> tuple[Step | None, Value]:
    """A simpler step and a cotangent that add up to the same. None shows all."""
    w, whole = g.w, g.w.shape(view.operand)
    view, still = without_repeats(w, view)
    g = g.sum(still)
    if all(len(moves) == 1 for moves in view.moves):
        groups = _digits(w, view)
        if groups is not None:
            g = g.transpose([axis for axes in groups.values() for axis in axes])
            shape = tuple(product(view.shape[a] for a in x) for x in groups.values())
            moves = tuple(view.moves[axes[-1]] for axes in groups.values())
            view, g = replace(view, shape=shape, moves=moves), g.reshape(shape)
            if _covers(view, whole):
                ones = [axis for axis in range(len(whole)) if axis not in groups]
                return None, g.spread(whole, ones)
    return (view if is_one_to_one(w, view) else _as_gather(w, view)), g


def taps(view: View, g: Value) -> list[tuple[View, Value]] | None:
    """Small sliding windows, as a view for each of their places, with its cotangent."""
    w, shape = g.w, g.shape
    moved = Counter(axis for moves in view.moves for axis, _ in moves)
    last = {
        moves[0][0]: axis for axis, moves in enumerate(view.moves) if len(moves) == 1
    }
    axes = [axis for along, axis in last.items() if moved[along] > 1]
    counts = [shape[axis].constant or _MOST_TAPS + 1 for axis in axes]
    if not axes or math.prod(counts) > _MOST_TAPS or _digits_only(w, view):
        return None
    kept, found = [axis for axis in range(g.ndim) if axis not in axes], []
    form = tuple(shape[axis] for axis in kept), view.dtype, view.operand
    for place in np.ndindex(*counts):
        starts, part = list(view.starts), g
        for axis, at in zip(axes, place, strict=True):
            ((along, step),) = view.moves[axis]
            starts[along] += step * at
            part = part.slice(axis, at, ONE)
        moves = tuple(view.moves[axis] for axis in kept)
        found.append((View(*form, tuple(starts), moves), part.sum(axes)))
    return found


def _digits_only(w: Writer, view: View) -> bool:
    view, _ = without_repeats(w, view)
    return all(len(moves) == 1 for moves in view.moves) and _digits(w, view) is not None


def _digits(w: Writer, view: View) -> dict[int, list[int]] | None:
    """For each operand axis, the view's axes that split it, as a reshape would."""
    groups: dict[int, list[int]] = {}
    for axis, ((along, _),) in enumerate(view.moves):
        groups.setdefault(along, []).append(axis)
    steps = w.sizes.resolve_all(tuple(moves[0][1] for moves in view.moves))
    pairs = (pair for axes in groups.values() for pair in pairwise(axes))
    if all(steps[slow] == steps[fast] * view.shape[fast] for slow, fast in pairs):
        return dict(sorted(groups.items()))
    return None


def _covers(view: View, whole: tuple[Expr, ...]) -> bool:
    shown = dict(zip(view.moves, view.shape, strict=True))
    forward: list[Moves] = [((axis, ONE),) for axis in range(len(whole))]
    return set(shown) <= set(forward) and all(
        shown.get(moves, ONE) == n for moves, n in zip(forward, whole, strict=True)
    )


def _as_gather(w: Writer, view: View) -> Gather:
    """For windows that overlap."""
    places = [Value(w, w.size(start)).broadcast(view.shape) for start in view.starts]
    for axis, moves in enumerate(view.moves):
        others = (a for a in range(len(view.shape)) if a != axis)
        position = iota(w, view.shape[axis]).spread(view.shape, others)
        for along, step in moves:
            places[along] += position * step
    return Gather(view.shape, view.dtype, view.operand, tuple(x.node for x in places))


def padded(w: Writer, whole: Node, chain: Chain, g: Node) -> Node | None:
    """``g`` among zeros, if the window leaves out only a rim, as in a stencil."""
    view, shape, value = chain[0], w.shape(whole), Value(w, g)
    along = tuple(((axis, ONE),) for axis in range(len(shape)))
    if chain[1:] or not isinstance(view, View) or view.moves != along:
        return None
    before = w.sizes.resolve_all(view.starts)
    after = [n - m - k for n, m, k in zip(shape, value.shape, before, strict=True)]
    if any(x.constant is None or x.constant > _RIM for x in (*before, *after)):
        return None
    for axis, rim in enumerate(zip(before, after, strict=True)):
        value = value.padded(axis, *rim)
    return value.node


def scatter_add(w: Writer, buffer: Node, chain: Chain, g: Node) -> Node:
    target = through(w, buffer, chain)
    if all(is_one_to_one(w, step) for step in chain):
        return w.update(target, (Value(w, target) + Value(w, g)).node)
    return w.update(target, g, "add")


def last_writes(w: Writer, target: Node, chain: Sequence[Step]) -> Value:
    """Flags for the elements of a target that no later element overwrites."""
    shape = w.shape(target)
    numbers = iota(w, product(shape)).reshape(shape)
    blank = w.blank(viewed(target).shape, INT64)
    written = w.update(through(w, blank, tuple(chain)), numbers.node)
    return Value(w, through(w, written, tuple(chain))).equals(numbers)
