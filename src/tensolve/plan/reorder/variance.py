"""The closer look at a new order: the variance of each element's rounding error.

That is the same network on the squares of all elements, in float64, to which each sum
adds its own square. It takes two or three times as long as the new order, and is 0
just where every term is.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from tensolve.graph.nodes import (
    Contract,
    DType,
    Graph,
    Map,
    Node,
    Output,
    Reduce,
    Reshape,
    Result,
    View,
)
from tensolve.graph.traverse import operands, prune
from tensolve.plan.reorder.writer import Writer

FLOAT64 = np.dtype(np.float64)

TOLERANCE = 256.0
"""For an estimated error, in units of ``eps``. The true one may be a few times that."""

_LEAST = 2.0**-510
"""A variance that is not 0 counts as no less, so the product of two is not 0 either."""

_UNCANCELLED = 1e-60
"""Terms of less variance that add up to next to nothing have not merely cancelled."""


def floor(dtype: DType) -> float:
    """The variance of an underflow, or else the least that float64 can tell."""
    return max(float(np.finfo(dtype).tiny) ** 2, float(np.finfo(FLOAT64).tiny))


def squared(write: Writer, node: Node, dtype: DType = FLOAT64) -> Node:
    """The squared magnitudes."""
    if node.dtype.kind == "c":
        real = np.finfo(node.dtype).dtype
        parts = (write.map(op, node, dtype=real) for op in ("real", "imag"))
        return write.map("add", *(squared(write, part, dtype) for part in parts))
    if node.dtype != dtype:
        node = write.map("cast", node, dtype=dtype)
    return write.map("multiply", node, node)


@lru_cache(256)
def variance_of(forms: Graph) -> Graph:
    """From the graph of a root as written and as rewritten, that of the variances."""
    written, rewritten = forms.outputs
    common = set(prune(Graph(forms.nodes, (written,))).nodes)
    write = _Variances()
    for node in forms.nodes:
        write.keep(node)
        write.follow(node, is_factor=node in common)
    output = Output(write.of(rewritten.node), rewritten.order)
    return prune(Graph(tuple(write.nodes), (output,)))


class _Variances(Writer):
    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Node, Node] = {}

    def follow(self, node: Node, is_factor: bool) -> None:
        """Work out the node's variance, if it is a step of either order."""
        variance: Node
        terms: Node
        match node:
            case View() | Reshape() if node.operand in self._known:
                operand = self.of(node.operand)
                variance = self.make(replace(node, dtype=FLOAT64, operand=operand))
            case Contract():
                factors = tuple(map(self.of, node.operands))
                terms = self.make(replace(node, dtype=FLOAT64, operands=factors))
                variance = self._rounded(node, terms)
            case Reduce(op="add"):
                terms = self.reduce("add", self.of(node.operand), node.axes)
                variance = self._rounded(node, terms)
            case _ if is_factor:
                return
            case Map(op="multiply"):
                terms = self.map("multiply", *map(self.of, node.operands))
                variance = self._rounded(node, terms)
            case Map(op="divide", operands=(array, number)):
                terms = self.map("divide", self.of(array), squared(self, number))
                variance = self._rounded(node, terms)
            case Map(op="add" | "subtract"):
                variance = self.map("add", *map(self.of, node.operands))
            case Map(op="negative" | "copy"):
                variance = self.of(node.operands[0])
            case Result():
                variance = self._solved(node, operands(node.call)[1])
            case _:
                return
        self._known[node] = variance

    def of(self, node: Node) -> Node:
        return self._known.get(node) or self._floored(
            squared(self, node), node, FLOAT64
        )

    def _rounded(self, node: Node, terms: Node) -> Node:
        """An underflow makes it infinite: that spoils small elements of the result."""
        size = self.map("absolute", node, dtype=np.finfo(node.dtype).dtype)
        is_lost = self.map(
            "logical_and",
            self.test("less", size, float(np.finfo(node.dtype).tiny)),
            self.test("less", terms, _UNCANCELLED),
        )
        total = self.map("maximum", squared(self, node), self.constant(_LEAST, terms))
        total = self.map("add", terms, total)
        total = self.map("where", is_lost, self.constant(np.inf, total), total)
        return self.map("where", self.test("equal", terms, 0), terms, total)

    def _solved(self, node: Node, sides: Node) -> Node:
        """The solution has the relative error of the right-hand side."""
        error, size = (
            self.reduce("maximum", x) for x in (self.of(sides), squared(self, sides))
        )
        size = self.map("maximum", size, self.constant(_LEAST, size))
        wanted = tuple(range(len(node.shape)))
        ratio = self.view(self.map("divide", error, size), (), wanted, node.shape)
        own = self._floored(squared(self, node), ratio, node.dtype)
        return self.map("multiply", own, ratio)

    def _floored(self, variance: Node, source: Node, dtype: DType) -> Node:
        """Raised to what an underflow may lose, except where ``source`` is 0."""
        least = self.constant(max(floor(dtype), _LEAST), variance)
        is_zero = self.test("equal", source, 0)
        return self.map(
            "where", is_zero, variance, self.map("maximum", variance, least)
        )
