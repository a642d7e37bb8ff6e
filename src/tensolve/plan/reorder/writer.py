"""Making nodes. Asked twice for the same thing, a writer gives the same node."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from tensolve.graph.nodes import (
    Constant,
    Contract,
    DType,
    Location,
    Map,
    Node,
    Reduce,
    Shape,
    View,
)
from tensolve.graph.traverse import fields
from tensolve.plan.reorder.patterns import under_transposes
from tensolve.symbolic import ONE, ZERO

N = TypeVar("N", bound=Node)
Labels: TypeAlias = tuple[int | None, ...]
BOOL = np.dtype(bool)


class Value(NamedTuple):
    """An array with a label for each axis."""

    node: Node
    labels: tuple[int, ...]


class Writer:
    """Appends to ``nodes``; what it makes carries the present ``location``."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.location: Location | None = None
        self.site: int | None = None
        """Under which the arithmetic that it makes warns."""
        self._made: dict[object, Node] = {}
        self._products: dict[object, tuple[Node, tuple[int, ...]]] = {}

    def keep(self, node: Node) -> None:
        """Append a node of the written graph."""
        self.nodes.append(node)
        if isinstance(node, Contract):
            key, numbers = _product_key(node)
            result = tuple(numbers[label] for label in node.result_labels)
            self._products.setdefault(key, (node, result))

    def make(self, node: N) -> N:
        key = (type(node), self.site, *fields(node).values())
        if key not in self._made:
            site = self.site if isinstance(node, Map | Reduce | Contract) else None
            self._made[key] = replace(node, location=self.location, site=site)
            self.keep(self._made[key])
        return cast(N, self._made[key])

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

    def contract(self, left: Value, right: Value, labels: tuple[int, ...]) -> Value:
        """The contraction; one that exists already may have its axes in any order."""
        both = dict.fromkeys(left.labels + right.labels)
        number = {label: at for at, label in enumerate(both)}.__getitem__
        node = Contract(
            _shape(left, right, labels),
            left.node.dtype,
            (left.node, right.node),
            (tuple(map(number, left.labels)), tuple(map(number, right.labels))),
            tuple(map(number, labels)),
        )
        swapped = replace(node, operands=node.operands[::-1], labels=node.labels[::-1])
        for key, numbers in map(_product_key, (node, swapped)):
            if key in self._products:
                known, result = self._products[key]
                own = {numbers[number(label)]: label for label in labels}
                return Value(known, tuple(own[at] for at in result))
        return Value(self.make(node), labels)


def _shape(left: Value, right: Value, labels: Sequence[int]) -> Shape:
    pairs = zip(
        left.labels + right.labels, left.node.shape + right.node.shape, strict=True
    )
    return tuple(map(dict(pairs).__getitem__, labels))


def _product_key(node: Contract) -> tuple[object, Mapping[int, int]]:
    """What equal products share through any transposes, and how it numbers labels."""
    numbers: dict[int, int] = {}
    factors = []
    for operand, labels in map(under_transposes, node.operands, node.labels):
        factors.append(
            (operand, tuple(numbers.setdefault(x, len(numbers)) for x in labels))
        )
    return (*factors, frozenset(numbers[x] for x in node.result_labels)), numbers
