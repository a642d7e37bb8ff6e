"""Adding up what reaches each node of the forward pass.

What comes through a small window is added in place. So a loop that reads one element
in each step has a backward pass that also touches one element in each step.
"""

from collections.abc import Set
from enum import IntEnum

from tensolve.autodiff.values import Value
from tensolve.autodiff.windows import Chain, padded, scatter_add
from tensolve.autodiff.writer import Writer
from tensolve.graph.nodes import Node


class Zeros(IntEnum):
    """Why a cotangent may have zeros, at elements that the result does not use."""

    NONE = 0
    UNUSED = 1
    MASKED = 2
    """The program itself leaves them out, perhaps because they are NaN."""


class Sum:
    """Nothing else refers to the ``buffer``, and no term or piece ever changes."""

    def __init__(self, zeros: Zeros) -> None:
        self.zeros = zeros
        self.buffer: Node | None = None
        self.terms: list[Node] = []
        self.pieces: list[tuple[Chain, Node]] = []


class Cotangents:
    """Those of the ``active`` nodes. What is added to any other is dropped."""

    def __init__(self, w: Writer, active: Set[Node]) -> None:
        self.w, self.active = w, active
        self.aliases: dict[Node, Node] = {}
        """Nodes that share the sum of another."""
        self._sums: dict[Node, Sum] = {}

    def get(self, node: Node) -> Sum | None:
        return self._sums.get(node)

    def _sum(self, node: Node, zeros: Zeros) -> Sum:
        if node not in self.active:
            return Sum(zeros)
        found = self._sums.setdefault(self.aliases.get(node, node), Sum(zeros))
        found.zeros = min(found.zeros, zeros)
        return found

    def add(self, node: Node, g: Value, zeros: Zeros) -> None:
        if g.constant != 0:
            self._sum(node, zeros).terms.append(g.node)

    def scatter(self, node: Node, chain: Chain, g: Node, zeros: Zeros) -> None:
        self._sum(node, max(zeros, Zeros.UNUSED)).pieces.append((chain, g))

    def give(self, node: Node, buffer: Node, zeros: Zeros = Zeros.UNUSED) -> None:
        """Add an array that may be overwritten from now on."""
        found = self._sum(node, zeros)
        if found.buffer is None:
            found.buffer = buffer
        else:
            found.terms.append(buffer)

    def move(self, node: Node, original: Node) -> None:
        """Pass the sum of a copy on, as it is."""
        moved = self._sums.pop(node)
        found = self._sum(original, moved.zeros)
        found.terms += moved.terms
        found.pieces += moved.pieces
        if moved.buffer is not None:
            self.give(original, moved.buffer, moved.zeros)

    def total(self, node: Node) -> Value:
        """The sum so far, which then starts again from zero."""
        return Value(self.w, self._finish(node, False))

    def take(self, node: Node) -> Node:
        """As ``total``, in memory that the caller may overwrite."""
        return self._finish(node, True)

    def _finish(self, node: Node, must_own: bool) -> Node:
        w, found = self.w, self._sums.pop(node, None) or Sum(Zeros.UNUSED)
        rims = [(piece, padded(w, node, *piece)) for piece in found.pieces]
        if (
            len(wide := [x for _, x in rims if x]) > 1
        ):  # One pass, and not one for each.
            found.terms += wide
            found.pieces = [piece for piece, x in rims if not x]
        parts = [x for x in (found.buffer, *found.terms) if x is not None]
        result = parts[0] if parts else w.constant(0, node.dtype, node.shape)
        for term in parts[1:]:
            result = (Value(w, result) + Value(w, term)).node
        if result is not found.buffer and (must_own or found.pieces):
            result = w.fresh(result)
        for chain, g in found.pieces:
            result = scatter_add(w, result, chain, g)
        return result
