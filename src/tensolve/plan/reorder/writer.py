"""A graph builder for arrays with labelled axes, which shares equal products."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from tensolve.graph.builder import BOOL, Builder
from tensolve.graph.nodes import (
    Constant,
    Contract,
    DType,
    Map,
    Node,
    Reduce,
    Shape,
    View,
)
from tensolve.plan.reorder.patterns import under_transposes
from tensolve.symbolic import ONE, ZERO

Labels: TypeAlias = tuple[int | None, ...]


class Symmetric(Contract):
    """A matrix product of which one triangle may be mirrored."""


class Triangular(Contract):
    """A matrix product that may skip zeros, since a check finds what is not finite."""


class Value(NamedTuple):
    """An array with a label for each axis."""

    node: Node
    labels: tuple[int, ...]


class Writer(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.site: int | None = None
        """Under which the arithmetic that it makes warns."""

    def site_for(self, kind: Callable[..., Node]) -> int | None:
        return self.site if kind in (Map, Reduce, Contract) else None

    def keep(self, node: Node) -> None:
        super().keep(node)
        if isinstance(node, Contract):
            key, numbers = _product_key(node)
            result = tuple(numbers[label] for label in node.result_labels)
            self.memo.setdefault(key, (node, result))

    def constant(self, value: float, like: Node) -> Node:
        bits = np.array(value, like.dtype).tobytes()
        return self.make(Constant(like.shape, like.dtype, bits))

    def map(self, op: str, *operands: Node, dtype: DType | None = None) -> Node:
        last = operands[-1]
        return self.make(
            Map(last.shape, last.dtype if dtype is None else dtype, op, operands)
        )

    def test(self, op: str, node: Node, value: float) -> Node:
        """Compare each element with a number."""
        return self.map(op, node, self.constant(value, node), dtype=BOOL)

    def reduce(self, op: str, node: Node, axes: Iterable[int] | None = None) -> Node:
        folded = tuple(range(len(node.shape)) if axes is None else axes)
        if not folded:
            return node
        shape = tuple(n for axis, n in enumerate(node.shape) if axis not in folded)
        return self.make(Reduce(shape, node.dtype, op, node, folded))

    def view(self, node: Node, labels: Labels, wanted: Labels, shape: Shape) -> Node:
        """Transpose, broadcast and take diagonals until the labels are ``wanted``."""
        named = [label for label in labels if label is not None]
        if (labels, node.shape) == (wanted, shape) and len({*named}) == len(named):
            return node
        moves = tuple(
            tuple((axis, ONE) for axis, own in enumerate(labels) if own == label)
            if label is not None
            else ()
            for label in wanted
        )
        return self.make(View(shape, node.dtype, node, (ZERO,) * len(labels), moves))

    def diagonal(self, node: Node) -> Node:
        """Of the last two axes."""
        labels = tuple(range(len(node.shape) - 1))
        return self.view(node, (*labels, labels[-1]), labels, node.shape[:-1])

    def sum(self, value: Value, kept: Iterable[int]) -> Value:
        """The sum over every other label."""
        labels = tuple(filter(set(kept).__contains__, value.labels))
        axes = [axis for axis, label in enumerate(value.labels) if label not in labels]
        return Value(self.reduce("add", value.node, axes), labels)

    def multiply(self, left: Value, right: Value, labels: tuple[int, ...]) -> Value:
        """The elementwise product, broadcast to ``labels``."""
        shape = _shape(left, right, labels)
        operands = (self.view(*value, labels, shape) for value in (left, right))
        return Value(self.map("multiply", *operands), labels)

    def contract(
        self,
        left: Value,
        right: Value,
        labels: tuple[int, ...],
        kind: type[Contract] = Contract,
    ) -> Value:
        """The contraction; one that exists already may have its axes in any order."""
        both = dict.fromkeys(left.labels + right.labels)
        number = {label: at for at, label in enumerate(both)}.__getitem__
        node = kind(
            _shape(left, right, labels),
            left.node.dtype,
            (left.node, right.node),
            (tuple(map(number, left.labels)), tuple(map(number, right.labels))),
            tuple(map(number, labels)),
        )
        swapped = replace(node, operands=node.operands[::-1], labels=node.labels[::-1])
        for key, numbers in map(_product_key, (node, swapped)):
            if key in self.memo:
                known, result = self.memo[key]
                own = {numbers[number(label)]: label for label in labels}
                return Value(known, tuple(own[at] for at in result))
        return Value(self.make(node), labels)


def _shape(left: Value, right: Value, labels: Sequence[int]) -> Shape:
    pairs = zip(
        left.labels + right.labels, left.node.shape + right.node.shape, strict=True
    )
    return tuple(map(dict(pairs).__getitem__, labels))


def _product_key(node: Contract) -> tuple[Hashable, Mapping[int, int]]:
    """What equal products share through any transposes, and how it numbers labels."""
    numbers: dict[int, int] = {}
    factors: list[Hashable] = []
    for operand, labels in map(under_transposes, node.operands, node.labels):
        factors.append(
            (operand, tuple(numbers.setdefault(x, len(numbers)) for x in labels))
        )
    return (*factors, frozenset(numbers[x] for x in node.result_labels)), numbers
