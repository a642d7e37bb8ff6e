"""Where each node's axes are cut, as follows from the chunks of its operands."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import TypeAlias

from tensolve.graph.nodes import (
    Concatenate,
    Gather,
    Node,
    Reshape,
    Scan,
    Update,
    View,
)
from tensolve.graph.traverse import operands
from tensolve.plan.blocks import axis_labels
from tensolve.symbolic import Expr

Cuts: TypeAlias = tuple[int, ...]
"""Where each chunk of an axis begins, except for the first."""

Chunks: TypeAlias = tuple[Cuts, ...]
Evaluate: TypeAlias = Callable[[Expr], int]


def from_dask(lengths: Iterable[Sequence[int]]) -> Chunks:
    return tuple(_inside(accumulate(axis), sum(axis)) for axis in lengths)


def chunks_of(node: Node, known: Mapping[Node, Chunks], size: Evaluate) -> Chunks:
    """Operands need not agree with it, since a task may read any window of them."""
    match node:
        case View():
            return _of_view(node, known[node.operand], size)
        case Concatenate():
            return _of_concatenation(node, known, size)
        case Scan():
            return known[node.operand]
        case Gather():
            axes = range(len(node.shape))
            found = [known[x] for x in node.coordinates if not isinstance(x, int)]
            kept = dict(zip(node.coordinates, known[node.operand], strict=True))
            return tuple(
                _finest([kept.get(a, ()), *(x[a] for x in found)]) for a in axes
            )
        case Update():
            return _of_update(node, known, size)
    if labels := axis_labels(node):
        cuts = label_cuts(node, known)
        return tuple(cuts.get(label, ()) for label in labels[1])
    kept_axes = shared_axes(node) if isinstance(node, Reshape) else 0
    leading = known[operands(node)[0]][:kept_axes] if kept_axes else ()
    return leading + ((),) * (len(node.shape) - kept_axes)


def label_cuts(node: Node, known: Mapping[Node, Chunks]) -> dict[int, Cuts]:
    """For a node whose axes have labels, the cuts of each, summed ones included."""
    inner, _ = axis_labels(node) or ((), ())
    cuts: dict[int, Cuts] = {}
    for operand, labels in zip(operands(node), inner, strict=True):
        for label, found in zip(labels, known[operand], strict=True):
            cuts[label] = _finest([cuts.get(label, ()), found])
    return cuts


def shared_axes(reshape: Reshape) -> int:
    """How many leading axes it leaves as they are."""
    pairs = list(zip(reshape.shape, reshape.operand.shape, strict=False))
    return next((at for at, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _finest(options: Iterable[Cuts]) -> Cuts:
    return max(options, key=len)


def _inside(places: Iterable[int], extent: int) -> Cuts:
    return tuple(sorted({place for place in places if 0 < place < extent}))


def _of_view(view: View, operand: Chunks, size: Evaluate) -> Chunks:
    chunks: list[Cuts] = [()] * len(view.shape)
    extents, taken = [size(extent) for extent in view.shape], set[int]()
    # Of the two axes of sliding windows, the longer takes the cuts.
    for axis in sorted(range(len(extents)), key=lambda axis: -extents[axis]):
        for source, move in view.moves[axis]:
            start, step = size(view.starts[source]), size(move)
            if step and source not in taken:
                taken.add(source)
                crossings = (
                    -((start - cut) // step) if step > 0 else (cut - start) // step + 1
                    for cut in operand[source]
                )
                found = _inside(crossings, extents[axis])
                chunks[axis] = _finest([chunks[axis], found])
    return tuple(chunks)


def _of_concatenation(
    node: Concatenate, known: Mapping[Node, Chunks], size: Evaluate
) -> Chunks:
    parts = [known[x] for x in node.operands]
    chunks = [_finest(cuts) for cuts in zip(*parts, strict=True)]
    lengths = [size(x.shape[node.axis]) for x in node.operands]
    starts, places = list(accumulate(lengths, initial=0)), []
    for start, part in zip(starts, parts, strict=False):
        places += [start + cut for cut in part[node.axis]]
    # A thin piece, such as a pad, joins the chunk beside it.
    usual = sum(lengths) / (len(places) + len(parts))
    wide = [x for x, n in zip(starts, lengths, strict=False) if 4 * n >= usual]
    chunks[node.axis] = _inside(places + wide[1:], starts[-1])
    return tuple(chunks)


def _of_update(update: Update, known: Mapping[Node, Chunks], size: Evaluate) -> Chunks:
    """An array of zeros has no chunks until it is given those of a value."""
    chunks, target = list(known[update.base]), update.target
    if target is update.base:
        return known[update.value]
    if not is_windowed(update):
        return ((),) * len(chunks)
    assert isinstance(target, View)
    for cuts, moves in zip(known[update.value], target.moves, strict=True):
        for axis, step in moves:
            places = (size(target.starts[axis]) + cut * size(step) for cut in cuts)
            chunks[axis] = chunks[axis] or _inside(places, size(update.shape[axis]))
    return tuple(chunks)


def is_windowed(update: Update) -> bool:
    """Whether it writes slices, so that a box of the array takes a box of the value."""
    target = update.target
    if not isinstance(target, View) or target.operand is not update.base:
        return False
    moved = [axis for moves in target.moves for axis, _ in moves]
    return len(moved) == len(set(moved))
