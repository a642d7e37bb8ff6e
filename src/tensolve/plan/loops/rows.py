"""A block of rows of an array, computed alone."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from tensolve.graph.nodes import (
    Concatenate,
    Constant,
    Contract,
    Map,
    Node,
    View,
)
from tensolve.graph.traverse import operands, transform
from tensolve.plan.cones import is_resident
from tensolve.symbolic import ONE, ZERO, Atom, Expr

BLOCK_BYTES = 2 << 20
"""Enough for threads to share, and few enough to be found again in a cache."""


class Uneven(Exception):
    """Some rows of a value need others than a like block of its operands."""


class Rows:
    """Copies values into ``nodes``, for ``length`` rows along their first axis.

    ``given`` has what stands for each array in memory. ``reads`` gathers the first row
    that is read of each, or None if it is read in another way.
    """

    def __init__(
        self,
        nodes: list[Node],
        given: Callable[[Node], Node | None],
        first: Expr,
        length: Expr,
        sizes: Mapping[Atom, Expr] | None = None,
    ) -> None:
        self._nodes, self._given, self._sizes = nodes, given, sizes
        self._first, self._length = first, length
        self._made: dict[tuple[Node, Expr | None], Node] = {}
        self.reads: list[tuple[Node, Expr | None]] = []
        self.spans: dict[Node, list[Expr]] = {}
        """The offsets at which blocks of each computed value are taken."""

    def block(self, node: Node, offset: Expr = ZERO) -> Node:
        """From row ``first + offset``."""
        if (node, offset) not in self._made:
            self._made[node, offset] = self._keep(self._block(node, offset))
        return self._made[node, offset]

    def whole(self, node: Node) -> Node:
        if (stored := self._given(node)) is not None:
            self.reads.append((node, None))
            return stored
        if (node, None) not in self._made:
            if is_resident(node):
                raise Uneven
            parts = {x: self.whole(x) for x in operands(node)}
            self._made[node, None] = self._keep(self._copy(node, parts))
        return self._made[node, None]

    def _keep(self, node: Node) -> Node:
        self._nodes.append(node)
        return node

    def _copy(self, node: Node, parts: Mapping[Node, Node]) -> Node:
        return replace(transform(node, parts, self._sizes))

    def _block(self, node: Node, offset: Expr) -> Node:
        shape, rank = (self._length, *node.shape[1:]), len(node.shape)
        if (stored := self._given(node)) is not None:
            self.reads.append((node, offset))
            starts = self._first + offset, *[ZERO] * (rank - 1)
            moves = tuple(((axis, ONE),) for axis in range(rank))
            return View(
                shape, node.dtype, stored, starts, moves, location=node.location
            )
        self.spans.setdefault(node, []).append(offset)
        match node:
            case View(moves=((), *_)):
                parts = {node.operand: self.whole(node.operand)}
            case View():
                return self._view(node, offset)
            case Constant() | Map():
                parts = {x: self.block(x, offset) for x in operands(node)}
            case Concatenate() if node.axis:
                parts = {x: self.block(x, offset) for x in node.operands}
            case Contract():
                return replace(
                    self.product(node, node.result_labels[0], offset), shape=shape
                )
            case _:
                raise Uneven
        return replace(self._copy(node, parts), shape=shape)

    def product(self, node: Contract, label: int, offset: Expr = ZERO) -> Contract:
        """With a block of each factor that has this label, as its first."""
        if any(label in labels[1:] for labels in node.labels):
            raise Uneven
        factors = zip(node.operands, node.labels, strict=True)
        made = (
            self.block(x, offset) if label in own else self.whole(x)
            for x, own in factors
        )
        return replace(node, operands=tuple(made))

    def _view(self, node: View, offset: Expr) -> View:
        others = (axis for moves in node.moves[1:] for axis, _ in moves)
        if node.moves[0] != ((0, ONE),) or 0 in others:
            raise Uneven
        operand = self.block(node.operand, offset + node.starts[0])
        view = self._copy(node, {node.operand: operand})
        assert isinstance(view, View)
        shape = self._length, *view.shape[1:]
        if isinstance(operand, View) and self._given(node.operand) is not None:
            starts = operand.starts[0], *view.starts[1:]
            return replace(view, shape=shape, operand=operand.operand, starts=starts)
        return replace(view, shape=shape, starts=(ZERO, *view.starts[1:]))
