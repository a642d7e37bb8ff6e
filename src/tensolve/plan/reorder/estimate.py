"""The test that every call makes of a new order: a cheap estimate of its error.

Errors are variances in float64, in units of the dtype's ``eps`` squared. A step adds
the rounding of its largest element and of its terms, and each operand's error grows by
the norm of the other's lines along the sum. Partial products are scanned in full. To
read the factors again would double the time of a matrix-vector product, so their norms
come from two lines. The estimate errs on the high side where those are not typical:
a failed test costs only the closer look of ``variance``.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import reduce
from typing import NamedTuple

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import Constant, Node, Size, View
from tensolve.plan.reorder.variance import FLOAT64, TOLERANCE, floor, squared
from tensolve.plan.reorder.writer import Value, Writer
from tensolve.symbolic import ONE, ZERO, Expr, minimum, product

_LINE_START, _WORK_AN_ELEMENT = 64, 256
"""A line has this many elements, and one more for so many of the step's terms."""

_SPREAD = 8.0
"""By this factor the largest element may exceed the sampled ones in even data."""

_NOTHING = 1e-30
"""Beside 1, as a variance."""


class Kind(Enum):
    PRODUCT = auto()
    """Of two operands, or the sum of one."""
    SCALING = auto()
    """The first operand is an exact number."""
    SOLVE = auto()
    """The operand is the right-hand side."""


class _Step(NamedTuple):
    operands: tuple[Value, ...]
    result: Value
    kind: Kind


class Estimate:
    """Of one root. It is told the steps as they are made, and then writes its nodes."""

    def __init__(self, writer: Writer, size: Callable[[Iterable[Expr]], int]) -> None:
        self._writer, self._size = writer, size
        self._steps: list[_Step] = []
        self._variances: dict[Node, Node] = {}
        self._demands: list[Node] = []

    def note(self, result: Value, *operands: Value, kind: Kind = Kind.PRODUCT) -> Value:
        if result.node is not operands[0].node:
            self._steps.append(_Step(operands, result, kind))
        return result

    def fails(self, root: Node, terms: Sequence[Node], is_gram: bool) -> Node:
        """Whether the sum of these terms is in doubt. Only ``root`` is in memory."""
        write, results = self._writer, {step.result.node for step in self._steps}
        # If all other terms are small, so is this one, which is then never stored.
        last = next((x for x in reversed(terms) if x in results), terms[-1])
        unread = {last}
        for step in reversed(self._steps):
            if step.result.node in unread and step.kind is Kind.SCALING:
                unread.add(step.operands[1].node)
        for step in self._steps:
            node = step.result.node
            variance = self._variance(step, root if node in unread else node)
            self._variances[node] = self._sum(variance, floor(node.dtype))
        parts = [self._variances[x] for x in terms if x in self._variances]
        parts += [self._peak(x) for x in terms if x is not last and x not in results]
        scale = self._peak(root)
        self._demand(scale, np.inf)
        if is_gram:
            scale = self._extreme("minimum", write.diagonal(root))
        variance = self._sum(*parts) if parts else self._number(0.0)
        self._demand(variance, self._product(TOLERANCE**2, scale))
        passes = reduce(lambda a, b: write.map("logical_and", a, b), self._demands)
        return write.map("logical_not", passes)

    def _variance(self, step: _Step, seen: Node) -> Node:
        """``seen`` is the step's result, or else the root, which is as even as that."""
        write, first = self._writer, step.operands[0].node
        carried = [self._variances.get(x.node) for x in step.operands]
        if step.kind is Kind.SCALING:
            return self._product(carried[1] or 0.0, squared(write, first))
        peak = self._peak(seen)
        if step.kind is Kind.SOLVE:
            # An inverse would magnify its own rounding at least as much.
            sides = self._sum(self._peak(first), floor(FLOAT64))
            relative = [write.map("divide", x, sides) for x in carried if x is not None]
            return self._product(peak, self._sum(1.0, *relative))
        variance = self._grown(step, carried)
        if seen.shape and None in carried:
            variance = self._product(variance, self._unevenness(seen, peak))
        return self._sum(variance, peak) if seen is step.result.node else variance

    def _grown(self, step: _Step, carried: Sequence[Node | None]) -> Node:
        """What the operands' variances come to in the result.

        Each is at least the square of an element, so it covers the terms' rounding.
        """
        extents = {
            label: extent
            for node, labels in step.operands
            for label, extent in zip(labels, node.shape, strict=True)
        }
        summed = [label for label in extents if label not in step.result.labels]
        along = max(summed, key=lambda x: self._size([extents[x]]), default=None)
        work = product(extents.values()) // _WORK_AN_ELEMENT
        length = ONE if along is None else minimum(extents[along], _LINE_START + work)

        def gain(at: int) -> Node:
            parts = [step.operands[at].node]
            if carried[at] is None:
                parts = self._lines(step.operands[at], along, length)
            self._demand(0.0, mean := self._mean_square(parts))
            return mean

        places = range(len(carried))
        each = [
            self._product(variance, *(gain(other) for other in places if other != at))
            for at, variance in enumerate(carried)
            if variance is not None
        ] or [self._product(*map(gain, places))]
        count = self._count(product(extents[label] for label in summed))
        return self._product(count, self._sum(*each))

    def _unevenness(self, node: Node, peak: Node) -> Node:
        """How much larger than the sampled lines the others may be, squared."""
        lines = self._lines(Value(node, tuple(range(len(node.shape)))), None, ONE)
        sampled = self._product(_SPREAD**2, self._mean_square(lines))
        sampled = self._sum(sampled, self._product(_NOTHING, peak), floor(FLOAT64))
        return self._sum(1.0, self._writer.map("divide", peak, sampled))

    def _lines(self, value: Value, along: int | None, length: Expr) -> list[Node]:
        """The start of two lines: the first, and the middle one on every other axis."""
        node, labels = value
        shape = (length,) * (along in labels)
        moves = tuple(((axis, ONE),) for axis, x in enumerate(labels) if x == along)
        pairs = zip(labels, node.shape, strict=True)
        middle = tuple(ZERO if label == along else n // 2 for label, n in pairs)
        return [
            self._writer.make(View(shape, node.dtype, node, starts, moves))
            for starts in dict.fromkeys([(ZERO,) * len(labels), middle])
        ]

    def _mean_square(self, parts: Sequence[Node]) -> Node:
        write, count = self._writer, self._count(len(parts) * product(parts[0].shape))
        squares = self._sum(*(squared(write, part) for part in parts))
        return write.map("divide", write.reduce("add", squares), count)

    def _peak(self, node: Node) -> Node:
        return self._extreme("maximum", node)

    def _extreme(self, op: str, node: Node) -> Node:
        """The greatest or least magnitude, squared. A NaN wins."""
        write, real = self._writer, np.finfo(node.dtype).dtype
        parts = [node]
        if node.dtype.kind == "c":
            parts = [write.map(part, node, dtype=real) for part in ("real", "imag")]
        sizes = (write.map("absolute", part) for part in parts)
        size = reduce(lambda a, b: write.map("add", a, b), sizes)
        return squared(write, write.reduce(op, size))

    def _demand(self, small: Node | float, large: Node | float) -> None:
        pair = map(self._number, (small, large))
        self._demands.append(self._writer.map("less", *pair, dtype=BOOL))

    def _count(self, count: Expr) -> Node:
        if count.constant is not None:
            return self._number(count.constant)
        size = self._writer.make(Size((), np.dtype(np.int64), count))
        return self._writer.map("cast", size, dtype=FLOAT64)

    def _sum(self, *terms: Node | float) -> Node:
        return self._fold("add", terms)

    def _product(self, *factors: Node | float) -> Node:
        return self._fold("multiply", factors)

    def _fold(self, op: str, values: Iterable[Node | float]) -> Node:
        return reduce(
            lambda a, b: self._writer.map(op, a, b), map(self._number, values)
        )

    def _number(self, value: Node | float) -> Node:
        if isinstance(value, Node):
            return value
        return self._writer.make(Constant((), FLOAT64, np.float64(value).tobytes()))
