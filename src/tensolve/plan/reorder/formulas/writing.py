"""The nodes for the steps of a plan. The estimate is told of each as it is made."""

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import (
    Constant,
    Contract,
    Iota,
    Node,
    Reshape,
    Shape,
    Size,
    View,
)
from tensolve.order.algebra.operators import Goal
from tensolve.order.algebra.steps import Op, Step, Triangle, needed_by
from tensolve.plan.reorder import factors
from tensolve.plan.reorder.estimate import Estimate
from tensolve.plan.reorder.factors import Factors
from tensolve.plan.reorder.formulas.choosing import Plan
from tensolve.plan.reorder.formulas.reading import COLUMN, ROW, Reading
from tensolve.plan.reorder.variance import FLOAT64, TOLERANCE
from tensolve.plan.reorder.writer import Labels, Symmetric, Triangular, Value, Writer
from tensolve.symbolic import ONE, ZERO, Expr

_INNER = 2
_INT64 = np.dtype(np.int64)
_BOTH = ROW, COLUMN


class StepWriter:
    """A value has the labels ``ROW`` and ``COLUMN``, but none for an extent of 1."""

    def __init__(
        self, write: Writer, estimate: Estimate, nodes: Mapping[Node, Node], plan: Plan
    ) -> None:
        self._write, self._estimate = write, estimate
        self._nodes, self._plan = nodes, plan
        self._dtype = plan.formula.roots[0].dtype
        self._values: dict[Step, Value] = {}
        self._factors: dict[Step, Factors] = {}

    def root(self, root: Node) -> tuple[Node, Node]:
        """The root's value, and the array of which that is a view."""
        step, reading = self._plan.steps[root], self._plan.formula.readings[root]
        if step.op is Op.DETERMINANT:
            value = Value(self._determinant(step, reading.goal), ())
        else:
            value = self._value(step)
        if not self.has_review(root):
            self._require_finite(step, reading)
        return self._write.view(
            *value, _BOTH[: len(root.shape)], root.shape
        ), value.node

    def settle(self, root: Node, checked: Node) -> None:
        """Later steps read the root as it stands after its check."""
        if (step := self._plan.steps[root]).op is not Op.DETERMINANT:
            value = self._matrix(checked, _BOTH[: len(root.shape)], step)
            self._values[step] = value
            self._values[step.T] = _relabelled(value, COLUMN, ROW)

    def has_review(self, root: Node) -> bool:
        """The closer look knows only of products and sums."""
        reading = self._plan.formula.readings[root]
        steps = needed_by([self._plan.steps[root]])
        skips = reading.skips_zeros or any(map(_skips_triangle, steps))
        return not (reading.has_solver or skips)

    def _require_finite(self, last: Step, reading: Reading) -> None:
        """The arrays whose NaN or infinity might not show in the result."""
        for step in needed_by([last]):
            if step.op is Op.GIVEN and reading.skips_zeros:
                self._estimate.require_below(self._value(step).node)
            elif _skips_triangle(step):
                for factor in step.operands:
                    self._estimate.require_below(self._value(factor).node)
            elif step.op is Op.RECIPROCAL or step.detail == "divide":
                self._estimate.require_below(self._value(step.operands[-1]).node)
            elif step.op is Op.REGULAR:
                self._estimate.require_below(self._factored(step.operands[1]).condition)

    def _value(self, step: Step) -> Value:
        if step not in self._values:
            self._values[step] = self._made(step)
        return self._values[step]

    def _fitted(self, step: Step, rows: Expr, columns: Expr) -> Value:
        """With extents that equal its own, though they may be spelt otherwise."""
        node, labels = self._value(step)
        shape = tuple((rows, columns)[label] for label in labels)
        fitted = Value(self._write.view(node, labels, labels, shape), labels)
        return self._estimate.window(fitted, node)

    def _matrix(self, node: Node, labels: Labels, step: Step) -> Value:
        kept = tuple(x for x in _labels(step) if x in labels)
        if {*kept} == {*labels}:
            kept = tuple(x for x in labels if x is not None)
        shape = tuple((step.rows, step.columns)[label] for label in kept)
        return Value(self._write.view(node, labels, kept, shape), kept)

    def _whole(self, step: Step) -> Node:
        """With both axes, in their order."""
        return self._write.view(*self._value(step), _BOTH, (step.rows, step.columns))

    def _made(self, step: Step) -> Value:
        write, estimate, labels = self._write, self._estimate, _labels(step)
        shape = tuple((step.rows, step.columns)[label] for label in labels)
        first = step.operands[0] if step.operands else step
        match step.op:
            case Op.GIVEN:
                return self._matrix(
                    self._nodes[step.detail.node], step.detail.labels, step
                )
            case Op.ONES:
                return Value(self._constant(1, shape), labels)
            case Op.IDENTITY:
                return self._matrix(self._identity(step.rows), _BOTH, step)
            case Op.TRANSPOSE:
                return _relabelled(self._value(first), COLUMN, ROW)
            case Op.REGULAR:
                return self._value(first)
            case Op.ROWS | Op.DIAGONAL | Op.REFOLD:
                value = self._matrix(self._rearranged(step), _BOTH, step)
                return estimate.window(value, self._value(first).node)
            case Op.RECIPROCAL:
                node, labels = self._value(first)
                value = Value(
                    write.map("divide", write.constant(1, node), node), labels
                )
                return estimate.reciprocal(value, node)
            case Op.SCALE:
                return self._scaled(step)
            case Op.SUM:
                return self._sum(step)
            case Op.SOLVE | Op.QUADRATIC | Op.INVERT:
                return self._solved(step)
            case Op.KRONECKER:
                return self._kronecker(step)
        return self._product(step)

    def _rearranged(self, step: Step) -> Node:
        write, source = self._write, self._whole(step.operands[0])
        shape, dtype = (step.rows, step.columns), self._dtype
        if step.op is Op.DIAGONAL:
            return write.view(source, (ROW, ROW), _BOTH, shape)
        if step.op is Op.ROWS:
            moves = ((ROW, step.detail.stride),), ((COLUMN, ONE),)
            return write.make(
                View(shape, dtype, source, (step.detail.start, ZERO), moves)
            )
        first, second, rest = step.detail
        folded = write.make(Reshape(step.detail, dtype, source))
        turned = write.view(folded, (0, 1, 2), (1, 0, 2), (second, first, rest))
        return write.make(Reshape(shape, dtype, turned))

    def _scaled(self, step: Step) -> Value:
        write, (array, (number, _)) = self._write, map(self._value, step.operands)
        spread = write.view(number, (), array.labels, array.node.shape)
        value = Value(write.map(step.detail, array.node, spread), array.labels)
        if step.detail == "divide":
            number = write.map("divide", write.constant(1, number), number)
        return self._estimate.scaling(value, number, array.node)

    def _sum(self, step: Step) -> Value:
        write, labels = self._write, _labels(step)
        values = [self._fitted(x, step.rows, step.columns) for x in step.operands]
        shape = tuple((step.rows, step.columns)[label] for label in labels)
        total, *others = (write.view(*value, labels, shape) for value in values)
        total = write.map("negative", total) if step.detail[0] else total
        for node, subtracts in zip(others, step.detail[1:], strict=True):
            total = write.map("subtract" if subtracts else "add", total, node)
        return self._estimate.total(Value(total, labels), [x.node for x in values])

    def _product(self, step: Step) -> Value:
        write, (a, b), labels = self._write, step.operands, _labels(step)
        left = _relabelled(self._value(a), ROW, _INNER)
        if step.op is Op.SCALE_ROWS:
            left, right = self._value(a), self._fitted(b, a.rows, ONE)
        elif step.op is Op.ROW_DOTS:
            right = _relabelled(self._fitted(b, a.rows, a.columns), ROW, _INNER)
        else:
            right = _relabelled(self._fitted(b, a.columns, b.columns), _INNER, COLUMN)
        inverses = [x for x in step.operands if x.untransposed.op is Op.INVERT]
        if _INNER not in left.labels:
            make = partial(write.multiply, left, right, labels)
        else:
            kind = Triangular if _skips_triangle(step) else Contract
            kind = Symmetric if step.detail else kind
            make = partial(write.contract, left, right, labels, kind)
        if (
            step.op is Op.PRODUCT
            and inverses
            and not inverses[0].untransposed.detail.amplifies
        ):
            # It is a solve by other means, and rounds as one.
            return self._estimate.solution(make(), left.node, right.node)
        return self._estimate.product(make, frozenset(labels), left, right)

    def _kronecker(self, step: Step) -> Value:
        write, (a, b) = self._write, step.operands
        left, right = (
            _relabelled(self._value(a), 0, 2),
            _relabelled(self._value(b), 1, 3),
        )
        labels = tuple(sorted(left.labels + right.labels))
        make = partial(write.multiply, left, right, labels)
        node = self._estimate.product(make, frozenset(labels), left, right).node
        matrix = write.make(Reshape((step.rows, step.columns), self._dtype, node))
        return self._estimate.window(self._matrix(matrix, _BOTH, step), node)

    def _factored(self, step: Step) -> Factors:
        if step not in self._factors:
            (matrix,) = step.operands
            if matrix.triangle is None:
                node = self._square(self._whole(matrix))
                made = factors.factorise(self._write, node, step.detail)
            else:
                node = self._square(self._nodes[matrix.detail.unmasked])
                is_lower = matrix.triangle is Triangle.LOWER
                made = factors.examine(self._write, node, is_lower)
            self._factors[step] = made
        return self._factors[step]

    def _square(self, matrix: Node) -> Node:
        return self._write.view(matrix, _BOTH, _BOTH, matrix.shape[:1] * 2)

    def _regrouped(self, factored: Step) -> list[Node]:
        """The factorised matrix, unless it has no sums that could round otherwise."""
        sums = Op.PRODUCT, Op.SOLVE, Op.QUADRATIC
        has_sums = any(x.op in sums for x in needed_by([factored]))
        return [self._value(factored.operands[0]).node] * has_sums

    def _solved(self, step: Step) -> Value:
        first, how = step.operands[0], step.detail
        known, inexact = self._factored(first), self._regrouped(first)
        if step.op is Op.INVERT:
            node = factors.invert(self._write, known, self._dtype)
            value = self._matrix(node, _BOTH, step)
        elif step.op is Op.QUADRATIC:
            inexact.append(self._value(step.operands[1]).node)
            sides = self._whole(step.operands[1]), how.transposed, step.columns == 1
            node = factors.quadratic_form(self._write, known, *sides)
            value = self._matrix(node, _BOTH, step)
        else:
            node, labels = self._value(step.operands[1])
            inexact.append(node)
            if ROW not in labels:
                node, labels = self._whole(step.operands[1]), _BOTH
            # The solutions lie in memory as their right-hand sides do.
            is_across = labels[0] != ROW
            node = factors.solve(self._write, known, node, how.transposed, is_across)
            value = self._matrix(node, labels, step)
        condition = known.condition if how.amplifies else None
        return self._estimate.solution(value, *inexact, condition=condition)

    def _determinant(self, step: Step, goal: Goal) -> Node:
        write, signs, logs = self._write, [], []
        for part, power in zip(step.operands, step.detail, strict=True):
            exponent, amplifies, is_capacitance = power
            if is_capacitance:
                formed = part.operands[0] if part.op is Op.FACTORS else part
                limit = 1 / (16 * float(np.finfo(self._dtype).eps))
                self._estimate.require_below(self._value(formed).node, limit)
            if part.op is Op.FACTORS:
                known = self._factored(part)
                sign, log = known.sign, known.log
                self._estimate.require_below(
                    known.condition, TOLERANCE if amplifies else np.inf
                )
                for matrix in self._regrouped(part):
                    self._estimate.require_accurate(matrix)
            else:
                entries = write.map("cast", self._value(part).node, dtype=FLOAT64)
                sign = write.reduce("multiply", write.map("sign", entries))
                log = write.reduce(
                    "add", write.map("log", write.map("absolute", entries))
                )
                self._estimate.require_below(log)
            if exponent != 1:
                count = write.map(
                    "cast", write.make(Size((), _INT64, exponent)), dtype=FLOAT64
                )
                sign, log = (
                    write.map("power", sign, count),
                    write.map("multiply", log, count),
                )
            signs.append(sign)
            logs.append(log)
        sign = reduce(partial(write.map, "multiply"), signs)
        log = reduce(partial(write.map, "add"), logs)
        if goal == "det":
            sign = write.map("multiply", sign, write.map("exp", log))
        return write.map("cast", log if goal == "log" else sign, dtype=self._dtype)

    def _constant(self, number: int, shape: Shape) -> Node:
        bits = np.array(number, self._dtype).tobytes()
        return self._write.make(Constant(shape, self._dtype, bits))

    def _identity(self, order: Expr) -> Node:
        write = self._write
        places = write.make(Iota((order,), _INT64))
        sides = (write.view(places, (x,), _BOTH, (order, order)) for x in _BOTH)
        return write.map(
            "cast", write.map("equal", *sides, dtype=BOOL), dtype=self._dtype
        )


def _labels(step: Step) -> tuple[int, ...]:
    return (ROW,) * (step.rows != 1) + (COLUMN,) * (step.columns != 1)


def _relabelled(value: Value, *labels: int) -> Value:
    return Value(value.node, tuple(labels[label] for label in value.labels))


def _skips_triangle(step: Step) -> bool:
    """Whether it is a product of matrices, of which one is a triangle."""
    is_product = step.op is Op.PRODUCT and 1 not in (step.rows, step.columns)
    return is_product and any(x.triangle for x in step.operands)
