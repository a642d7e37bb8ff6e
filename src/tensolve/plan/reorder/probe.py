"""How large the terms of the written order's last sum are, found in a cheap order.

If they cancel, as now and then in random data, the written order is no more accurate
than the new one. Scattered signs on the terms keep them from cancelling again.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from tensolve.graph.effects import predecessor
from tensolve.graph.nodes import (
    Check,
    Contract,
    Graph,
    Iota,
    Node,
    Output,
    Reduce,
    Result,
)
from tensolve.graph.traverse import operands, prune, rewrite
from tensolve.plan.reorder.orders import Orders
from tensolve.plan.reorder.variance import FLOAT64
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import Symbol


def probe_of(written: Graph, sizes: Mapping[Symbol, int], vector_bytes: int) -> Graph:
    return _unchecked(_orders(written, vector_bytes).choose(sizes).graph)


@lru_cache(256)
def _orders(written: Graph, vector_bytes: int) -> Orders:
    ((root, order),) = ((output.node, output.order) for output in written.outputs)
    write = Writer()
    write.nodes += written.nodes
    if isinstance(root, Contract):
        (first, *others), labels = root.operands, root.labels[0]
        axes = [at for at, x in enumerate(labels) if x not in root.result_labels]
        root = write.make(
            replace(root, operands=(_signed(write, first, axes), *others))
        )
    elif isinstance(root, Reduce):
        terms = _signed(write, operands(root)[0], list(root.axes))
        root = write.make(replace(root, operand=terms))
    graph = prune(Graph(tuple(write.nodes), (Output(root, order),)))
    return Orders(graph, True, vector_bytes)


def _signed(write: Writer, node: Node, axes: list[int]) -> Node:
    for axis in axes:
        places = write.make(Iota((node.shape[axis],), np.dtype(np.int64)))
        angles = write.map("square", write.map("cast", places, dtype=FLOAT64))
        signs = write.map("cast", write.map("cos", angles), dtype=node.dtype)
        every = tuple(range(len(node.shape)))
        node = write.map(
            "multiply", node, write.view(signs, (axis,), every, node.shape)
        )
    return node


@lru_cache(256)
def _unchecked(graph: Graph) -> Graph:
    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Check) and node.amends:
            node = replace(node, may_raise=False)
        elif isinstance(node, Result) and (amended := predecessor(node)):
            node = amended
        yield node

    return rewrite(graph, rule)
