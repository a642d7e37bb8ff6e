"""The index equations that each node declares. No other code makes an access."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from tensolve import index
from tensolve.graph.nodes import (
    Concatenate,
    Contract,
    Fresh,
    Gather,
    Graph,
    Map,
    Node,
    Reduce,
    Reshape,
    Scan,
    View,
)
from tensolve.graph.traverse import operands
from tensolve.index import Access, Network, Operation, Port, Tensor
from tensolve.index.propagation import reads
from tensolve.plan.reductions import ChunkedReduce
from tensolve.symbolic import Expr

_Declared = (
    Map | Fresh | Scan | View | Reshape | Concatenate | Reduce | Contract | Gather
)


def network_of(graph: Graph, names: Mapping[Node, str]) -> Network:
    """A tensor for each node, in the same order. Those with no equations are inputs."""
    network, tensors = Network(), dict[Node, Tensor]()
    for node in graph.nodes:
        operation = declare(node, names) if isinstance(node, _Declared) else None
        behind = tuple(tensors[x] for x in operands(node)) if operation else ()
        port = operation.result if operation else None
        if port is None or port.shape != node.shape:
            port = _port(node.shape)
        tensors[node] = network.add(Tensor(names[node], port, operation, behind))
    return network


def declare(node: Node, names: Mapping[Node, str]) -> Operation:
    """The node's operation, whose operands are the node's, in their order."""
    shapes = tuple(operand.shape for operand in operands(node))
    match node:
        case Map() | Fresh() | Scan():
            return _shared(index.elementwise, node.shape, *shapes)
        case View():
            return _shared(index.window, *shapes, node.shape, node.starts, node.moves)
        case Reshape():
            return _shared(index.reshape, *shapes, node.shape)
        case Concatenate():
            return _shared(index.concatenate, shapes, node.axis)
        case ChunkedReduce():
            cut = node.shape[0], node.length
            return _shared(index.chunked_reduce, *shapes, node.axes, *cut)
        case Reduce():
            return _shared(index.reduce, *shapes, node.axes)
        case Contract():
            return _shared(index.contract, shapes, node.labels, node.result_labels)
        case Gather():
            sources = [x if isinstance(x, int) else names[x] for x in node.coordinates]
            repeats = [
                (names[table], axis)
                for table in node.coordinates
                if isinstance(table, View)
                for axis, moves in enumerate(table.moves)
                if not moves
            ]
            return index.gather(shapes[0], node.shape, sources, repeats)
    raise TypeError(f"{type(node).__name__} reads no operand by index")


@lru_cache(maxsize=1 << 10)
def _shared(build: Callable[..., Operation], *arguments: Any) -> Operation:
    """Most nodes repeat another's equations, and so can reuse their solutions."""
    return build(*arguments)


@lru_cache(maxsize=1 << 10)
def _port(shape: tuple[Expr, ...]) -> Port:
    return Port("an array", shape)


def through_views(
    node: Node, access: Access, names: Mapping[Node, str], stop: Node
) -> tuple[Access, list[tuple[Node, Access]]]:
    """The access to ``stop`` under a chain of views, and the indices it looks up."""
    lookups: list[tuple[Node, Access]] = []
    while node is not stop:
        access, *tables = reads(declare(node, names), access)
        lookups += zip(operands(node)[1:], tables, strict=True)
        node = operands(node)[0]
    return access, lookups
