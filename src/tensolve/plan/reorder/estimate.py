"""The test that every call makes of a new order: a cheap estimate of its error.

Errors are variances in float64, in units of the dtype's ``eps`` squared, one for each
array. A step adds the rounding of its largest element, and each operand's error grows
by the greatest norm of the other's lines along the sum. No element goes unread, so the
estimate errs only on the high side, which costs the closer look of ``variance``.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.factorisations import WORST_CONDITION
from tensolve.graph.nodes import Constant, Node, Size
from tensolve.plan.costs import is_short
from tensolve.plan.reductions import RoughSum
from tensolve.plan.reorder.patterns import rounds
from tensolve.plan.reorder.variance import FLOAT64, TOLERANCE, floor, squared
from tensolve.plan.reorder.writer import Value, Writer
from tensolve.symbolic import Expr, product

_THIN = 4
"""With this many lines for each element of one, a peak bounds their norms well."""

_Rule: TypeAlias = Callable[[Node], Node]
"""The variance of a step's result, from the square of its largest element."""


class Estimate:
    """It is told the steps of a root as they are made, and then writes its nodes."""

    def __init__(self, writer: Writer, size: Callable[[Iterable[Expr]], int]) -> None:
        self._writer, self._size = writer, size
        self.extent: Expr | None = None
        """A size that may be 0 in some step, which leaves the root nothing to round."""
        self._steps: dict[Node, _Rule] = {}
        self._variances: dict[Node, Node] = {}
        self._inverted: list[Node] = []
        """The steps that are solutions or reciprocals."""
        self._needs: list[Callable[[], Node]] = []
        """Each writes a flag that must be true."""

    def product(
        self,
        make: Callable[[], Value],
        kept: frozenset[int],
        *operands: Value,
    ) -> Value:
        """``make`` the product of two operands, or the sum of one.

        The norms come first, so that fusion can put them in the product's loops.
        """
        nodes = [x.node for x in operands]
        if not rounds(nodes[0].dtype):
            return make()
        is_loop = len(operands) == 1 or _is_narrow(*operands)
        norm = partial(self._norm, kept=kept, is_loop=is_loop)
        inexact = [at for at, node in enumerate(nodes) if node in self._steps]
        terms, *others = operands
        if others and not inexact and {*terms.labels} == {*others[0].labels}:
            # Neither is the smaller one, but the loop passes over all their terms.
            terms = self._writer.multiply(terms, others[0], terms.labels)
        elif others and not inexact:
            # A loop finds the larger factor's norms in passing. A tiled product cannot.
            pick = min if is_loop else max
            inexact = [pick((0, 1), key=lambda at: self._size(nodes[at].shape))]
        pairs = [(nodes[at], norm(operands[1 - at])) for at in inexact]
        alone = [] if pairs else [norm(terms)]

        def rule(peak: Node) -> Node:
            # A variance is at least an element's square, so it covers the terms too.
            grown = (self.times(self._variance(x), norm) for x, norm in pairs)
            return self.plus(peak, *alone, *grown)

        return self._note(make(), rule)

    def addend(self, result: Value) -> Value:
        """A written product, with one addend of a sum in place of that sum.

        The addend is no larger than the sum and the other addends together. So its
        terms round no worse than the written ones and those of the other products.
        """
        return self._note(result, lambda peak: peak)

    def scaling(self, result: Value, number: Node, array: Node) -> Value:
        """The multiple is scanned in place of the array, which is never stored."""
        write, inner = self._writer, self._steps.get(array, lambda peak: peak)

        def rule(peak: Node) -> Node:
            gain = self.plus(squared(write, number), floor(FLOAT64))
            own = inner(write.map("divide", peak, gain))
            return self.times(self.plus(own, floor(array.dtype)), gain)

        return self._note(result, rule)

    def window(self, result: Value, source: Node) -> Value:
        """Some or all of the elements of another array."""
        if result.node is source or source not in self._steps:
            return result
        return self._note(result, lambda _: self._variances[source])

    def reciprocal(self, result: Value, array: Node) -> Value:
        """The error of an element grows by the fourth power of its reciprocal."""
        self._inverted.append(result.node)
        if array not in self._steps:
            return result
        return self._note(
            result, lambda peak: self.times(self._variances[array], peak, peak)
        )

    def total(self, result: Value, addends: Sequence[Node]) -> Value:
        """If the sum and the others are small, so is the last, which is not scanned."""
        last = next((x for x in reversed(addends) if x in self._steps), addends[-1])
        own = self._steps.get(last, lambda peak: peak)
        others = [x for x in addends if x is not last]
        return self._note(
            result, lambda peak: self.plus(own(peak), *map(self._variance, others))
        )

    def solution(
        self, result: Value, *operands: Node, condition: Node | None = None
    ) -> Value:
        """An inverse would magnify its own rounding at least as much.

        Where none was written, the ``condition`` of the matrix counts.
        """

        def rule(peak: Node) -> Node:
            errors = [self._relative(x) for x in operands if x in self._steps]
            if condition is not None:
                # The factors are in double precision, whatever the dtype.
                own = np.finfo(FLOAT64).eps / np.finfo(result.node.dtype).eps
                error = self.plus(float(own) ** 2, *errors)
                errors = [self.times(error, condition, condition)]
            return self.times(peak, self.plus(1.0, *errors)) if errors else peak

        self._inverted.append(result.node)
        return self._note(result, rule)

    def require_below(self, array: Node, limit: float = np.inf) -> None:
        """The result is in doubt if an element is NaN, or reaches the limit."""
        self._needs.append(
            lambda: self._writer.test("less", self.peak(array), limit**2)
        )

    def require_accurate(self, array: Node) -> None:
        if array in self._steps:
            self._needs.append(
                lambda: self._writer.test("less", self._relative(array), TOLERANCE**2)
            )

    def fails(self, root: Node, terms: Sequence[Node], is_gram: bool) -> Node:
        """Whether the sum of these terms is in doubt. Only ``root`` is in memory."""
        write, scale = self._writer, self.peak(root)
        # If all other terms are small, so is this one, which is then never stored.
        last = next((x for x in reversed(terms) if x in self._steps), terms[-1])
        for node, rule in self._steps.items():
            if node not in self._variances:
                peak = scale if node is last else self.peak(node)
                self._variances[node] = self.plus(rule(peak), floor(node.dtype))
        read = (x for x in terms if x in self._steps or x is not last)
        variance = self.plus(0.0, *map(self._variance, read))
        is_finite = write.test("less", scale, np.inf)
        if is_gram:
            scale = self._extreme("minimum", write.diagonal(root))
        limit = self.times(TOLERANCE**2, scale)
        is_small = write.map("less", variance, limit, dtype=BOOL)
        if self.extent is not None:
            is_exact = write.test("equal", self.count(self.extent), 0)
            is_small = write.map("logical_or", is_small, is_exact)
        flags = is_finite, is_small, *(need() for need in self._needs)
        self._needs = []
        return write.map(
            "logical_not", reduce(partial(write.map, "logical_and"), flags)
        )

    def inverses(self) -> Node:
        """A bound for the inverses that solves stood in for. It follows ``fails``.

        Past the worst condition they fail, so no other column is larger by more.
        """
        solutions = self.plus(1.0, *map(self._variance, self._inverted))
        return self.times(WORST_CONDITION**2, solutions)

    def reciprocals(self, node: Node) -> Node:
        write = self._writer
        inverse = write.map("divide", write.constant(1, node), node)
        return self.plus(1.0, self.peak(inverse))

    def _note(self, result: Value, rule: _Rule) -> Value:
        self._steps.setdefault(result.node, rule)
        return result

    def _variance(self, node: Node) -> Node:
        """A factor is exact, but its products round as if it were not."""
        return self._variances.get(node) or self.peak(node)

    def _relative(self, node: Node) -> Node:
        size = self.plus(self.peak(node), floor(FLOAT64))
        return self._writer.map("divide", self._variances[node], size)

    def _norm(self, value: Value, kept: frozenset[int], is_loop: bool) -> Node:
        """A bound on the sums of squares along the labels that are not kept."""
        write, (node, labels) = self._writer, value
        axes = tuple(axis for axis, label in enumerate(labels) if label not in kept)
        shape = tuple(n for axis, n in enumerate(node.shape) if axis not in axes)
        length = product(node.shape[axis] for axis in axes)
        is_thin = self._size(shape) >= _THIN * self._size([length])
        if not axes or (is_thin and not is_loop):
            return self.times(self.count(length), self.peak(node))
        real = np.finfo(node.dtype).dtype
        sums = RoughSum(shape, real, "add", squared(write, node, real), axes)
        greatest = write.reduce("maximum", write.map("absolute", write.make(sums)))
        if real != FLOAT64:
            greatest = write.map("cast", greatest, dtype=FLOAT64)
        underflows = self.times(self.count(length), float(np.finfo(real).tiny))
        return self.plus(greatest, underflows)

    def peak(self, node: Node) -> Node:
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

    def count(self, count: Expr) -> Node:
        if count.constant is not None:
            return self._number(count.constant)
        size = self._writer.make(Size((), np.dtype(np.int64), count))
        return self._writer.map("cast", size, dtype=FLOAT64)

    def plus(self, *terms: Node | float) -> Node:
        return self._fold("add", terms)

    def times(self, *factors: Node | float) -> Node:
        return self._fold("multiply", factors)

    def _fold(self, op: str, values: Iterable[Node | float]) -> Node:
        return reduce(
            lambda a, b: self._writer.map(op, a, b), map(self._number, values)
        )

    def _number(self, value: Node | float) -> Node:
        if isinstance(value, Node):
            return value
        return self._writer.make(Constant((), FLOAT64, np.float64(value).tobytes()))


def _is_narrow(left: Value, right: Value) -> bool:
    """Whether their product has too few rows or columns for a tile."""
    sides = (
        (n for x, n in zip(own.labels, own.node.shape, strict=True) if x not in other)
        for own, other in ((left, right.labels), (right, left.labels))
    )
    return any(is_short(product(side)) for side in sides)
