"""What nodes mean as operators. A vector is one column, and a scalar is 1 by 1.

A node *opens* an operand if it reads that operand's formula in place of its value. It
may do so until an array in that formula is overwritten. A call that may raise is not
put off past any other effect.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tensolve.graph.effects import deadline, is_repeatable, overwritten, writes
from tensolve.graph.nodes import (
    Call,
    Constant,
    Contract,
    Graph,
    HostOp,
    Input,
    Map,
    Node,
    Reduce,
    Reshape,
    Result,
    View,
    viewed,
)
from tensolve.graph.traverse import operands
from tensolve.order.algebra import steps
from tensolve.order.algebra.identities import common_factors
from tensolve.order.algebra.operators import (
    NEGATED,
    Dense,
    Goal,
    Operator,
    PseudoInverse,
    Scale,
    Selection,
    dense,
    diagonal,
    identity,
    inverse,
    kronecker,
    product,
    terms_of,
    total,
    unscaled,
)
from tensolve.order.algebra.steps import Span, Step, Triangle
from tensolve.plan.reorder.domains import is_never_negative
from tensolve.plan.reorder.equal_sums import InOrder
from tensolve.plan.reorder.patterns import (
    diagonal_matrix,
    followed,
    is_gram,
    kronecker_factors,
    solver_of,
    triangular_matrix,
    varying,
)
from tensolve.plan.reorder.writer import Labels
from tensolve.symbolic import ONE, ZERO, Expr

ROW, COLUMN = 0, 1

_MOST_LEAVES = 16
"""A larger formula is an array to its users, which keeps planning linear."""

_MOST_HELD = 2
"""Temporaries among a sum's terms. They all stay in memory until it is computed."""


class Leaf(NamedTuple):
    """An array as it stands. A triangle may be read from an ``unmasked`` one."""

    node: Node
    labels: Labels
    unmasked: Node | None = None


class Reading(NamedTuple):
    """A node is the ``goal`` of its operator."""

    operator: Operator
    goal: Goal
    has_product: bool
    """If not, it is as cheap to compute as to read."""
    has_zeros: bool
    deadline: float
    effects: float
    """How many come before its first solver, if it has one."""

    @property
    def has_solver(self) -> bool:
        return self.effects < math.inf

    @property
    def skips_zeros(self) -> bool:
        """Whether it could miss a NaN that spoils it by way of a matrix's zeros."""
        is_sliced = any(isinstance(x, Selection) for x in self.operator.walk())
        return self.has_zeros and (is_sliced or self.goal != "matrix")


_Meaning: TypeAlias = Operator | tuple[Operator, Goal] | None


class Reader:
    def __init__(self, graph: Graph) -> None:
        self.readings: dict[Node, Reading] = {}
        self.opened: dict[Node, list[Node]] = {}
        """The operands that each node opens, or looks through."""
        self.uses = Counter(output.node for output in graph.outputs)
        self.uses.update(x for node in graph.nodes for x in operands(node))
        self._ends, self._effects = overwritten(graph), 0
        self._edges: list[tuple[Node, Node]] = []
        for self._position, node in enumerate(graph.nodes):
            if _is_effect(node):
                self._effects += 1
            elif node.dtype.char in "fdFD" and len(node.shape) <= 2:
                self._read(node)

    def _read(self, node: Node) -> None:
        self._edges = []
        if (meaning := self._meaning(node)) is None:
            return
        operator, goal = meaning if isinstance(meaning, tuple) else (meaning, "matrix")
        opened: dict[Node, list[Node]] = {node: []}
        for user, operand in self._edges:
            opened[user].append(operand)
            if operand not in self.readings:
                opened.setdefault(operand, [])
        self.opened |= opened
        parts = [self.readings[x] for _, x in self._edges if x in self.readings]
        solves = any(map(solver_of, opened))
        has_zeros = diagonal_matrix(node) or triangular_matrix(node)
        read = [x for user in opened for x in operands(user)]
        self.readings[node] = Reading(
            operator,
            goal,
            solves or isinstance(node, Contract) or any(x.has_product for x in parts),
            bool(has_zeros) or any(x.has_zeros for x in parts),
            min([deadline(read, self._ends), *(x.deadline for x in parts)]),
            min([self._effects if solves else math.inf, *(x.effects for x in parts)]),
        )

    def _meaning(self, node: Node) -> _Meaning:
        match node:
            case Constant(shape=(rows, columns)) if node.value != 0:
                return product(_ones(rows, columns), scale=_scale("multiply", node))
            case View(shape=(rows, columns)) if not node.operand.shape:
                return product(_ones(rows, columns), scale=_scale("multiply", node))
            case Contract() if not isinstance(node, InOrder):
                return self._contraction(node)
            case Map() if node.shape:
                return _structure(node) or self._arithmetic(node)
            case View():
                return self._window(node)
            case Reshape():
                return self._kronecker(node)
            case Reduce(op="add", axes=(axis,)) if len(node.shape) == 1:
                return self._line_sums(node, axis)
            case Result(call=Call() as call):
                return self._solution(node, call)
        return None

    def _can_open(self, node: Node) -> bool:
        reading = self.readings.get(node)
        return (
            reading is not None
            and reading.goal == "matrix"
            and reading.operator.leaves <= _MOST_LEAVES
            and self._position < reading.deadline
            and self._effects <= reading.effects
            and (len(varying(node)) == 2 or self.uses[node] == 1)
        )

    def _has_product(self, node: Node) -> bool:
        return self._can_open(node) and self.readings[node].has_product

    def _operand(self, user: Node, node: Node) -> Operator:
        if not self._can_open(node) or (_is_square(user) and self._has_product(node)):
            return dense(_given(node, *range(len(node.shape))))
        self._edges.append((user, node))
        return self.readings[node].operator

    def _contraction(self, node: Contract) -> _Meaning:
        """Matrices in a line or a ring. A vector on the way is a diagonal matrix."""
        pending = list(zip(node.operands, node.labels, strict=True))
        if not node.shape or any(len(labels) not in (1, 2) for _, labels in pending):
            return None
        first, last = node.result_labels[0], node.result_labels[-1]
        if len(node.shape) == 2 and sorted(node.labels) == sorted([(first,), (last,)]):
            pending.sort(key=lambda pair: pair[1] != (first,))
            column, row = (self._operand(node, x) for x, _ in pending)
            return product(column, row.T)
        path, factors = [first], list[Operator]()
        while holders := [pair for pair in pending if path[-1] in pair[1]]:
            array, labels = holder = min(holders, key=lambda pair: len(pair[1]))
            pending.remove(holder)
            if len(labels) == 2:
                matrix, is_along = self._operand(node, array), labels[0] == path[-1]
                factors.append(matrix if is_along else matrix.T)
                path.append(labels[is_along])
            elif pending or len(node.shape) == 2:
                factors.append(diagonal(_given(array, 0)))
            else:
                factors.append(self._operand(node, array))
                path.append(-1)
        is_ring = len(node.shape) == 1 and path[-1] == first
        if pending or len({*path}) < len(path) - is_ring:
            return None
        if is_ring:
            return product(*factors), "diagonal"
        is_line = path[-1] == (last if len(node.shape) == 2 else -1)
        return product(*factors) if is_line else None

    def _arithmetic(self, node: Map) -> Operator | None:
        match node.op, node.operands:
            case "copy", (x,) if self._can_open(x):
                return self._operand(node, x)
            case "negative", (x,):
                return product(self._operand(node, x), scale=NEGATED)
            case "add" | "subtract", (left, right):
                ours, theirs = self._operand(node, left), self._operand(node, right)
                if node.op == "subtract":
                    theirs = product(theirs, scale=NEGATED)
                terms = terms_of(result := total([ours, theirs]))
                if len(node.shape) == 1:
                    return result if have_common_factor(terms) else None
                plain = [x for x in map(unscaled, terms) if isinstance(x, Dense)]
                held = sum(_is_temporary(x.step) for x in plain)
                return (
                    result if len(plain) < len(terms) and held <= _MOST_HELD else None
                )
            case "divide" | "true_divide", (array, weights):
                return self._weighted(node, "divide", array, weights)
            case "multiply", (left, right):
                weights, array = sorted((left, right), key=lambda x: len(varying(x)))
                return self._weighted(node, "multiply", array, weights)
        return None

    def _weighted(self, node: Map, op: str, array: Node, by: Node) -> Operator | None:
        """An array with a number, or with one for each row or each column."""
        axes = varying(by)
        if not axes:
            return product(self._operand(node, array), scale=_scale(op, by))
        if len(axes) == 2 or len(node.shape) == 1:
            return None
        (axis,) = axes
        weights = _given(by, axis)
        if op == "divide":
            weights = steps.elementwise(steps.Op.RECIPROCAL, weights)
        if varying(array) == {1 - axis}:
            lines = product(dense(weights), dense(_given(array, 1 - axis).T))
            return lines.T if axis else lines
        matrix, scales = self._operand(node, array), diagonal(weights)
        return product(matrix, scales) if axis else product(scales, matrix)

    def _window(self, node: View) -> _Meaning:
        """A transpose, a slice or the diagonal."""
        source, long = node.operand, [x for x, n in enumerate(node.shape) if n != 1]
        if len(source.shape) not in (1, 2):
            return None
        is_cheap = self._has_product(source)
        if len(node.shape) == 1 and followed(node) == [0, 0]:
            if not is_cheap:
                return None
            left, right = (
                _selection(Span(ZERO, ONE, *node.shape), n) for n in source.shape
            )
            return product(left, self._operand(node, source), right.T), "diagonal"
        spans = [Span(start, ONE, ONE) for start in (*node.starts, ZERO)][:2]
        places: dict[int, int] = {}
        for axis in long:
            if len(node.moves[axis]) != 1 or node.moves[axis][0][0] in places:
                return None
            ((along, stride),) = node.moves[axis]
            places[along] = axis
            spans[along] = Span(node.starts[along], stride, node.shape[axis])
        selections = list(map(_selection, spans, (*source.shape, ONE)))
        if any(isinstance(x, Selection) for x in selections):
            # Slices that share a product mostly cover it.
            solves = is_cheap and self.readings[source].has_solver
            if not (is_cheap and (solves or self.uses[source] == 1)):
                return None
        result = product(selections[0], self._operand(node, source), selections[1].T)
        return result.T if any(x != y for x, y in places.items()) else result

    def _kronecker(self, node: Reshape) -> Operator | None:
        if (sides := kronecker_factors(node)) is None:
            return None
        self._edges.append((node, node.operand))
        parts = []
        for view, transposed in sides:
            self._edges.append((node.operand, view))
            matrix = self._operand(view, view.operand)
            parts.append(matrix.T if transposed else matrix)
        return kronecker(*parts)

    def _line_sums(self, node: Reduce, axis: int) -> _Meaning:
        """Of a formula, or of its products with the elements of another."""
        terms = node.operand
        if self._has_product(terms):
            matrix = self._operand(node, terms)
            return product(matrix if axis else matrix.T, _ones(terms.shape[axis], ONE))
        if not isinstance(terms, Map) or terms in self.readings:
            return None
        if terms.op != "multiply" or _is_square(terms) or self.uses[terms] > 1:
            return None
        if not any(map(self._has_product, terms.operands)):
            return None
        self._edges.append((node, terms))
        sides = (self._operand(terms, x) for x in terms.operands)
        left, right = (x if axis else x.T for x in sides)
        return product(left, right.T), "diagonal"

    def _solution(self, node: Result, call: Call) -> _Meaning:
        if call.function == "numpy.linalg:cholesky" and len(node.shape) == 2:
            triangle = (
                Triangle.UPPER if dict(call.keywords)["upper"] else Triangle.LOWER
            )
            return dense(_triangle(node, triangle, node))
        if (name := solver_of(call)) is None:
            return None
        source, *sides = arguments = operands(call)
        if len(source.shape) != 2 or any(x.dtype != node.dtype for x in arguments):
            return None
        if node.dtype.kind == "c" and name not in ("inv", "solve"):
            return None
        self._edges.append((node, call))
        matrix = self._operand(call, source)
        if name == "pinv":
            return PseudoInverse(matrix.columns, matrix.rows, matrix)
        if name in ("det", "slogdet"):
            return matrix, "det" if name == "det" else "log" if node.index else "sign"
        # NumPy solves in double precision, which forgives a narrower dtype much.
        is_forgiving = bool(sides) and node.dtype.char in "fF"
        amplifies = is_forgiving and not self._has_product(source)
        right = (self._operand(call, x) for x in sides)
        return product(inverse(matrix, amplifies), *right)


def have_common_factor(terms: Sequence[Operator]) -> bool:
    sides = tuple(terms), tuple(term.T for term in terms)
    return any(any(common_factors(side)) for side in sides)


def _is_square(node: Node) -> bool:
    """Opened, a sum of squares would lose its small elements to cancellation."""
    return is_gram(node) or is_never_negative(node)


def _is_effect(node: Node) -> bool:
    """Solvers all raise alike, so their order is free."""
    if is_repeatable(node):
        return isinstance(node, Call) and node.may_raise and not solver_of(node)
    return isinstance(node, HostOp) or bool(writes(node))


def _structure(node: Map) -> Operator | None:
    if found := diagonal_matrix(node):
        if (values := found[1]) is None:
            return identity(node.shape[0])
        if axes := varying(values):
            return diagonal(_given(values, *axes))
    if triangle := triangular_matrix(node):
        is_lower, unmasked = triangle
        side = Triangle.LOWER if is_lower else Triangle.UPPER
        return dense(_triangle(node, side, unmasked))
    return None


def _selection(span: Span, extent: Expr) -> Operator:
    is_whole = span == (ZERO, ONE, extent)
    return identity(extent) if is_whole else Selection(span.length, extent, span)


def _is_temporary(step: Step) -> bool:
    leaf = step.detail
    return isinstance(leaf, Leaf) and not isinstance(viewed(leaf.node), Input)


def _triangle(node: Node, side: Triangle, unmasked: Node) -> Step:
    rows, columns = node.shape
    return steps.given(Leaf(node, (ROW, COLUMN), unmasked), rows, columns, side)


def _given(node: Node, *axes: int) -> Step:
    """With one axis as its rows, and another as its columns."""
    every = range(len(node.shape))
    labels = tuple(axes.index(axis) if axis in axes else None for axis in every)
    rows, columns, *_ = *(node.shape[axis] for axis in axes), ONE, ONE
    return steps.given(Leaf(node, labels), rows, columns)


def _scale(op: str, number: Node) -> Scale:
    if isinstance(number, Constant) and number.value == 1:
        return Scale()
    return Scale(False, ((op, _given(number)),))


def _ones(rows: Expr, columns: Expr) -> Operator:
    column = dense(steps.ones(rows))
    return column if columns == 1 else product(column, dense(steps.ones(columns).T))
