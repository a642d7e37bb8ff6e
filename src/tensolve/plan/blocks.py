"""Computing a value whose graph passes through arrays that no memory holds.

The square in ``u @ v.T @ x`` is one. Each product or sum that does fit is a *stage*,
which is computed block by block from just the windows of its operands that it reads.
"""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.nodes import (
    Constant,
    Contract,
    Graph,
    Input,
    Map,
    Node,
    Output,
    Reduce,
    Reshape,
    Result,
    Shape,
    View,
)
from tensolve.graph.traverse import operands, transform
from tensolve.plan.costs import is_short
from tensolve.plan.reorder.patterns import followed
from tensolve.symbolic import ONE, ZERO, Atom, Expr, Symbol, product

Array: TypeAlias = NDArray[Any]
Execute: TypeAlias = Callable[[Graph, Sequence[Array], Mapping[Symbol, int]], Array]
"""Gives the one output of a graph."""

BLOCK = 1 << 20
"""So many elements always fit, and so does as much as an input or the output."""

_KEPT_BIAS = 64
"""Cutting a sum regroups it, so the result's axes are cut this much shorter."""

_Labels: TypeAlias = tuple[int, ...]
_FIRST = -1
"""The label of an axis that a view holds at its first element."""


class Span(NamedTuple):
    start: Expr
    length: Expr

    @property
    def stop(self) -> Expr:
        return self.start + self.length


Box: TypeAlias = tuple[Span, ...]


def run(
    graph: Graph, inputs: Sequence[Array], sizes: Mapping[Symbol, int], execute: Execute
) -> Array:
    """The one output of a graph that writes nothing."""
    known: dict[Atom, int] = dict(sizes.items())
    output = graph.outputs[0].node
    values: dict[Node, Array] = {
        node: inputs[node.index] for node in graph.nodes if isinstance(node, Input)
    }
    counts = {
        node: math.prod(extent.evaluate(known) for extent in node.shape)
        for node in graph.nodes
        if node is output or not isinstance(node, View | Reshape)
    }
    room = max(BLOCK, *(counts[node] for node in (output, *values)))
    large = frozenset(node for node, count in counts.items() if count > room)
    if not large:
        return execute(graph, inputs, sizes)
    for node in counts:
        is_stage = isinstance(node, Contract | Reduce | Result) and node not in large
        if is_stage or node is output:
            stage = _stage(node, frozenset(values), large)
            arrays = [values[source] for source in stage.sources]
            values[node] = stage.compute(arrays, sizes, room, execute)
    return values[output]


class _Stage:
    """The ``graph`` of one block of a node, whose inputs are the ``sources``."""

    def __init__(
        self, node: Node, stored: Collection[Node], large: Collection[Node]
    ) -> None:
        self._node, self._stored, self._large = node, stored, large
        self.sources: dict[Node, Node] = {}
        self._nodes: list[Node] = []
        self._windows: dict[tuple[Node, Box], Node] = {}
        self._loads: list[Expr] = []
        """The size of each window of a large node."""
        labels = axis_labels(node)
        self._own = labels[1] if labels else ()
        self._extents = label_extents(node) if labels else {}
        self._cuts = {
            label: (Symbol(f"from{label}"), Symbol(f"block{label}", low=1))
            for label, extent in self._extents.items()
            if not is_short(extent)
        }
        spans = {x: Span(at.expr, n.expr) for x, (at, n) in self._cuts.items()}
        block = self._part(node, spans) if labels else self._whole(node)
        output = Output(block, tuple(range(len(node.shape))))
        self.graph = Graph(tuple(self._nodes), (output,))

    def compute(
        self,
        arrays: Sequence[Array],
        sizes: Mapping[Symbol, int],
        room: int,
        execute: Execute,
    ) -> Array:
        node, known = self._node, dict[Atom, int](sizes.items())
        extents = {x: self._extents[x].evaluate(known) for x in self._cuts}
        steps = self._steps(extents, known, room)
        result = np.empty([extent.evaluate(known) for extent in node.shape], node.dtype)
        fold = getattr(np, node.op) if isinstance(node, Reduce) else np.add
        for corner in itertools.product(
            *(range(0, extents[x], steps[x]) for x in steps)
        ):
            starts, values, spans = dict(zip(steps, corner, strict=True)), {**sizes}, {}
            for label, start in starts.items():
                length = min(steps[label], extents[label] - start)
                values.update(zip(self._cuts[label], (start, length), strict=True))
                spans[label] = slice(start, start + length)
            index: Any = (*(spans.get(label, slice(None)) for label in self._own), ...)
            block = execute(self.graph, arrays, values)
            if any(start for label, start in starts.items() if label not in self._own):
                block = fold(result[index], block)
            result[index] = block
        return result

    def _steps(
        self, extents: Mapping[int, int], sizes: Mapping[Atom, int], room: int
    ) -> dict[int, int]:
        """The extents of a block, halved until every window fits or none can shrink."""
        steps = dict(extents)
        while True:
            values = dict(sizes)
            values.update((self._cuts[x][1], n) for x, n in steps.items())
            excess = [load for load in self._loads if load.evaluate(values) > room]
            atoms = {atom for load in excess for atom in load.atoms}
            labels = [x for x in steps if self._cuts[x][1] in atoms and steps[x] > 1]
            if not labels:
                return steps
            longest = max(
                labels, key=lambda x: steps[x] * _KEPT_BIAS ** (x in self._own)
            )
            steps[longest] -= steps[longest] // 2

    def _window(self, node: Node, spans: Box) -> Node:
        if (node, spans) not in self._windows:
            if node not in self._stored and (labels := axis_labels(node)):
                made = self._part(node, dict(zip(labels[1], spans, strict=True)))
            elif spans == whole(node):
                made = self._whole(node)
            else:
                array = self._window(node, whole(node))
                made = self._add(within(array, whole(node), spans))
            self._windows[node, spans] = made
        return self._windows[node, spans]

    def _whole(self, node: Node) -> Node:
        if node in self._stored:
            self.sources[node] = Input(node.shape, node.dtype, len(self.sources), ())
            return self._add(self.sources[node])
        parts = {x: self._window(x, whole(x)) for x in operands(node)}
        return self._add(transform(node, parts))

    def _part(self, node: Node, cut: Mapping[int, Span]) -> Node:
        needs, shape = over_labels(node, cut)
        parts = tuple(self._window(*need) for need in needs)
        if node in self._large:
            self._loads.append(product(shape))
        return self._add(with_parts(node, parts, shape))

    def _add(self, node: Node) -> Node:
        self._nodes.append(node)
        return node


_stage = lru_cache(256)(_Stage)


def whole(node: Node) -> Box:
    return tuple(Span(ZERO, extent) for extent in node.shape)


def within(array: Node, outer: Box, inner: Box) -> Node:
    """The ``inner`` box, from an array that holds the ``outer`` one."""
    if inner == outer:
        return array
    starts = tuple(a.start - b.start for a, b in zip(inner, outer, strict=True))
    moves = tuple(((axis, ONE),) for axis in range(len(inner)))
    return View(tuple(span.length for span in inner), array.dtype, array, starts, moves)


def over_labels(
    node: Node, cut: Mapping[int, Span]
) -> tuple[list[tuple[Node, Box]], Shape]:
    """What a node needs of each operand over these spans, and its shape there."""
    inner, own = axis_labels(node) or ((), ())
    spans = {x: Span(ZERO, extent) for x, extent in label_extents(node).items()}
    spans |= cut
    boxes = (tuple(spans[x] for x in labels) for labels in inner)
    shape = tuple(spans[label].length for label in own)
    return list(zip(operands(node), boxes, strict=True)), shape


def with_parts(node: Node, parts: tuple[Node, ...], shape: Shape) -> Node:
    """A node whose axes have labels, on boxes of its operands."""
    if isinstance(node, Map | Contract):
        node = replace(node, operands=parts)
    elif isinstance(node, View | Reshape | Reduce):
        node = replace(node, operand=parts[0])
    return replace(node, shape=shape)


def axis_labels(node: Node) -> tuple[tuple[_Labels, ...], _Labels] | None:
    """Labels for the operands' axes and the node's, if windows map to windows."""
    axes = tuple(range(len(node.shape)))
    match node:
        case Constant() | Map():
            return (axes,) * len(operands(node)), axes
        case Contract():
            return node.labels, node.result_labels
        case Reduce(op=op) if op not in ("argmax", "argmin"):
            every = tuple(range(len(node.operand.shape)))
            return (every,), tuple(axis for axis in every if axis not in node.axes)
        case View() | Reshape() if (sources := followed(node)) is not None:
            return (tuple(_FIRST if axis is None else axis for axis in sources),), axes
    return None


def label_extents(node: Node) -> dict[int, Expr]:
    inner, own = axis_labels(node) or ((), ())
    arrays = zip((*operands(node), node), (*inner, own), strict=True)
    pairs = (zip(labels, array.shape, strict=True) for array, labels in arrays)
    return dict(itertools.chain(*pairs)) | {_FIRST: ONE}
