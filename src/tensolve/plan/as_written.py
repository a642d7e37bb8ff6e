"""Running a graph in its written order, after a reordered one raised an alarm.

The written order may pass through arrays that no memory holds, such as the square
in ``u @ v.T @ x``. Those are *streamed*: each consumer works in blocks, and makes
only the window of them that a block reads.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensolve.graph.evaluator import Array, evaluate
from tensolve.graph.nodes import (
    Constant,
    Contract,
    Graph,
    Input,
    Library,
    Map,
    Node,
    Output,
    Reduce,
    Reshape,
    Result,
    Returned,
    Shape,
    View,
)
from tensolve.graph.traverse import operands, prune, transform
from tensolve.plan.assumptions import is_known
from tensolve.plan.reorder.build import build
from tensolve.plan.reorder.patterns import followed
from tensolve.plan.reorder.regions import deadlines
from tensolve.records import dataclass
from tensolve.symbolic import Atom, Symbol, as_expr

BLOCK = 1 << 20
"""Elements in a window."""

_MAX_TREE = 128
"""A window is remade for each reader, so a larger tree of them is stored."""

_Labels = tuple[int, ...]
_FIRST = -1
"""The label of an axis that a view holds at its first element."""


def run(
    graph: Graph, inputs: Sequence[Any] | Mapping[int, Any], sizes: Mapping[Symbol, int]
) -> list[Array]:
    """The graph's outputs. Updates of ``inputs`` happen in place."""
    values: dict[Atom, int] = dict(sizes.items())
    graph = build(graph, (), values)
    shapes = {
        node: tuple(extent.evaluate(values) for extent in node.shape)
        for node in graph.nodes
        if all(is_known(extent, values) for extent in node.shape)
    }
    streamed = _streamed(graph, shapes)
    replaced: dict[Node, Node] = {}
    nodes: list[Node] = []
    for node in graph.nodes:
        if node in streamed:
            continue
        if streamed.isdisjoint(operands(node)):
            replaced[node] = transform(node, replaced)
        else:
            stream = _Stream(node, _stored_under(node, streamed), shapes, sizes)
            arguments = (stream, *(replaced[stored] for stored in stream.stored))
            returned = Returned(node.shape, node.dtype, tuple(range(len(node.shape))))
            function = f"{__name__}:_Stream.compute"
            call = Library((), node.dtype, function, arguments, (), (returned,), False)
            nodes.append(call)
            replaced[node] = Result(node.shape, node.dtype, call, 0)
        nodes.append(replaced[node])
    outputs = (Output(replaced[output.node], output.order) for output in graph.outputs)
    return evaluate(prune(Graph(tuple(nodes), tuple(outputs))), inputs, sizes)


def _streamed(graph: Graph, shapes: Mapping[Node, tuple[int, ...]]) -> set[Node]:
    """The nodes larger than any input or output, whose readers all work in blocks."""
    given = {output.node for output in graph.outputs}
    given.update(node for node in graph.nodes if isinstance(node, Input))
    largest = max([BLOCK, *(math.prod(shapes.get(node, ())) for node in given)])
    streamed: set[Node] = set()
    trees: dict[Node, int] = {}
    deadline = deadlines(graph)
    for at, node in enumerate(graph.nodes):
        parts = operands(node)
        in_blocks = _labels(node) and all(x in shapes for x in (node, *parts))
        streamed -= {part for part in parts if not in_blocks or deadline[part] < at}
        if in_blocks and math.prod(shapes[node]) > largest:
            below = streamed.intersection(parts)
            trees[node] = 1 + sum(trees[part] for part in parts if part in below)
            deadline[node] = min(deadline[x] for x in (node, *below))
            if trees[node] <= _MAX_TREE:
                streamed.add(node)
    return streamed


def _stored_under(node: Node, streamed: set[Node]) -> tuple[Node, ...]:
    stored: dict[Node, None] = {}
    pending = list(operands(node))
    while pending:
        part = pending.pop()
        if part in streamed:
            pending += operands(part)
        else:
            stored[part] = None
    return tuple(stored)


def _labels(node: Node) -> tuple[tuple[_Labels, ...], _Labels] | None:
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


@dataclass(frozen=True)
class _Stream:
    """The making of ``node`` from the ``stored`` arrays, through streamed ones."""

    node: Node
    stored: tuple[Node, ...]
    shapes: Mapping[Node, tuple[int, ...]]
    sizes: Mapping[Symbol, int]

    def compute(self, *arrays: Array) -> Array:
        whole = [range(extent) for extent in self.shapes[self.node]]
        stored = dict(zip(self.stored, arrays, strict=True))
        return self._window(self.node, whole, stored)

    def _window(
        self, node: Node, spans: Sequence[range], arrays: Mapping[Node, Array]
    ) -> Array:
        if node in arrays:
            index: tuple[Any, ...] = (*(slice(x.start, x.stop) for x in spans), ...)
            return np.asarray(arrays[node][index])
        inner, own = _labels(node) or ((), ())
        ranges = {
            label: range(extent)
            for part, labels in zip(operands(node), inner, strict=True)
            for label, extent in zip(labels, self.shapes[part], strict=True)
        }
        ranges |= {_FIRST: range(1), **dict(zip(own, spans, strict=True))}
        return self._block(node, ranges, arrays)

    def _block(
        self, node: Node, ranges: dict[int, range], arrays: Mapping[Node, Array]
    ) -> Array:
        """The node over these ranges of its labels, halved until the windows fit."""
        inner, own = _labels(node) or ((), ())
        parts = list(zip(operands(node), inner, strict=True))
        for part, labels in parts:
            if part in arrays or math.prod(len(ranges[x]) for x in labels) <= BLOCK:
                continue
            label = max(labels, key=lambda x: len(ranges[x]))
            span, middle = ranges[label], len(ranges[label]) // 2
            halves = [
                self._block(node, ranges | {label: half}, arrays)
                for half in (span[:middle], span[middle:])
            ]
            if label in own:
                return np.concatenate(halves, own.index(label))
            fold = getattr(np, node.op) if isinstance(node, Reduce) else np.add
            return np.asarray(fold(*halves))
        windows = [self._window(x, [ranges[n] for n in ns], arrays) for x, ns in parts]
        shape = [len(ranges[label]) for label in own]
        return _evaluate_one(node, shape, windows, self.sizes)


def _evaluate_one(
    node: Node, shape: Sequence[int], windows: list[Array], sizes: Mapping[Symbol, int]
) -> Array:
    sources = tuple(
        Input(_literal(window.shape), window.dtype, index, strides=())
        for index, window in enumerate(windows)
    )
    node = replace(node, shape=_literal(shape))
    if isinstance(node, Map | Contract):
        node = replace(node, operands=sources)
    elif isinstance(node, View | Reshape | Reduce):
        node = replace(node, operand=sources[0])
    output = Output(node, tuple(range(len(shape))))
    return evaluate(Graph((*sources, node), (output,)), windows, sizes)[0]


def _literal(numbers: Sequence[int]) -> Shape:
    return tuple(map(as_expr, numbers))
