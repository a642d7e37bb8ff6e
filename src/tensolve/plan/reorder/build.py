"""The graph in which the winning orders stand, and every product has two operands."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tensolve.graph.nodes import (
    Call,
    Contract,
    DType,
    Graph,
    Node,
    Output,
    Result,
    Returned,
    viewed,
)
from tensolve.graph.traverse import prune, transform
from tensolve.order import Network, Path, Step
from tensolve.plan.reorder.candidates import Rewrite
from tensolve.plan.reorder.checks import Checks
from tensolve.plan.reorder.costs import Groups, left_to_right
from tensolve.plan.reorder.estimate import Estimate
from tensolve.plan.reorder.patterns import inverted, rounds, starts_at_zero
from tensolve.plan.reorder.terms import Factor, Role, Term
from tensolve.plan.reorder.writer import Value, Writer
from tensolve.symbolic import ONE, Atom, Expr, product

if TYPE_CHECKING:
    from tensolve.plan.reorder.formulas.choosing import Plan

LONGEST_BLOCKED_SUM = 4096
"""Matrix products add in blocks, which past this is less accurate than ``np.sum``."""


def blocked_length(term: Term, step: Step) -> Expr | None:
    """The length of a written sum that the step would add up as a matrix product."""
    groups = Groups.of(term.network, step)
    if groups.rows and groups.columns and groups.summed & term.pairwise:
        return product(term.extents[label] for label in groups.summed)
    return None


def build(
    graph: Graph,
    rewrites: Iterable[Rewrite],
    plans: Iterable[Plan],
    sizes: Mapping[Atom, int],
    changing: Iterable[Atom],
) -> Graph:
    """Apply rewrites and plans. Beyond long sums, ``sizes`` only say what is small.

    Those that are ``changing`` are guesses, and an extent with one may turn out 0.
    """
    rewrite_of = {rewrite.reading.root: rewrite for rewrite in rewrites}
    opened = {x for rewrite in rewrite_of.values() for x in rewrite.reading.opened}
    builder = _Builder(sizes, frozenset(changing))
    planned: dict[Node, Callable[[], Node]] = {}
    for plan in plans:
        opened.update(plan.formula.roots, plan.formula.inner)
        planned |= builder.roots_of(plan)
    solved = {node.call for node in opened if isinstance(node, Result)}
    for node in graph.nodes:
        builder.location = node.location
        if node in rewrite_of:
            builder.replaced[node] = builder.rewrite(rewrite_of[node])
        elif node in planned:
            builder.replaced[node] = planned[node]()
        elif isinstance(node, Call) and node in solved:
            builder.replaced[node] = builder.written(replace(node, may_raise=False))
        else:
            builder.replaced[node] = builder.written(node, node in opened)
        is_computed = node in rewrite_of or node in planned or node not in opened
        builder.checks.note(builder.replaced[node], is_computed)
    outputs = (Output(builder.replaced[out.node], out.order) for out in graph.outputs)
    return prune(Graph(tuple(builder.nodes), tuple(outputs)))


class _Builder(Writer):
    def __init__(self, sizes: Mapping[Atom, int], changing: frozenset[Atom]) -> None:
        super().__init__()
        self.sizes, self.changing = sizes, changing
        self.replaced: dict[Node, Node] = {}
        self.checks = Checks(self)

    def written(self, node: Node, is_opened: bool = True) -> Node:
        node = transform(node, self.replaced)
        if not is_opened:
            node = self.checks.guard(node)
        if isinstance(node, Contract) and len(node.operands) > 2:
            original = node
            network = Network(node.labels, node.result_labels)
            value, *middle, last = map(Value, node.operands, node.labels)
            self.site = node.site
            for step, right in zip(left_to_right(len(middle) + 1), middle, strict=True):
                kept = network.labels(step.group)
                value = self.contract(value, right, _in_turn(value, right, kept))
            self.site = None
            operands, labels = (value.node, last.node), (value.labels, last.labels)
            node = replace(node, operands=operands, labels=labels)
            self.keep(node)
            return self._with_zeros_of(original, node)
        self.keep(node)
        return node

    def _with_zeros_of(self, original: Node, node: Node) -> Node:
        """A sum has no negative zeros, even if it now ends in a product."""
        if node.dtype.kind in "fc" and starts_at_zero(original) > starts_at_zero(node):
            return self.map("add", node, self.constant(0, node))
        return node

    def rewrite(self, rewrite: Rewrite) -> Node:
        reading, root, first = rewrite.reading, rewrite.reading.root, len(self.nodes)
        estimate, terms = Estimate(self, self._size), []
        total: Node | None = None
        extents = [{*term.extents.values()} for term in reading.terms]
        shared = set.intersection(*extents)
        if changing := [x for x in shared if not x.atoms.isdisjoint(self.changing)]:
            estimate.extent = product(changing)
        if reading.is_plain:  # Any other order leaves its warnings to the redo.
            self.site = next(x.site for x in reading.opened if isinstance(x, Contract))
        for term, path in zip(reading.terms, rewrite.paths, strict=True):
            value = self._term(term, path, root.dtype, estimate)
            terms.append(value.node)
            node = self.view(*value, term.result, root.shape)
            if total is not None:
                total = self.map("subtract" if term.negative else "add", total, node)
            else:
                total = self.map("negative", node) if term.negative else node
        assert total is not None
        total = self._with_zeros_of(root, total)
        self.site = None
        if rounds(root.dtype) and not reading.is_plain:
            return self.checks.root(self.written(root), total, terms, estimate)
        # A root is a value of its own: no later write or other output may share it.
        if isinstance(total, Result) or viewed(total) not in self.nodes[first:]:
            total = replace(self.map("copy", total))
            self.keep(total)
        return total

    def roots_of(self, plan: Plan) -> dict[Node, Callable[[], Node]]:
        """What writes each root of a formula, when its turn comes."""
        from tensolve.plan.reorder.formulas.writing import StepWriter

        estimate = Estimate(self, self._size)
        steps = StepWriter(self, estimate, self.replaced, plan)

        def write(root: Node) -> Node:
            total, last = steps.root(root)
            total, written = self._with_zeros_of(root, total), self.written(root)
            has_review = steps.has_review(root)
            checked = self.checks.root(written, total, [last], estimate, has_review)
            steps.settle(root, checked)
            return checked

        return {root: partial(write, root) for root in plan.formula.roots}

    def _term(self, term: Term, path: Path, dtype: DType, estimate: Estimate) -> Value:
        network = term.network
        scalars = [self._leaf(term, factor, dtype) for factor in term.scalars]
        made: dict[int, Value] = {}
        for at, factor in enumerate(term.arrays):
            leaf, kept = self._leaf(term, factor, dtype), network.labels(1 << at)
            if not kept.issuperset(leaf.labels):
                leaf = estimate.product(partial(self.sum, leaf, kept), kept, leaf)
            made[1 << at] = leaf
        is_whole = all(
            network.labels(1 << at) == {*x.axes} for at, x in enumerate(term.arrays)
        )
        is_as_written = term.is_addend and is_whole and len(path) == 1
        inverses = {
            1 << at for at, x in enumerate(term.arrays) if x.role is Role.INVERSE
        }

        def scale(value: Value) -> Value:
            for scalar in scalars:
                scaled = self.multiply(scalar, value, value.labels)
                value = estimate.scaling(scaled, scalar.node, value.node)
            return value

        def elements(group: int) -> int:
            return self._size(term.extents[x] for x in network.labels(group))

        # Scalars go wherever they touch the fewest elements.
        groups = [step.group for step in path]
        groups += [group for group in made if group not in inverses]
        scaled = min(groups, key=elements)
        if scaled in made:
            made[scaled] = scale(made[scaled])
        for step in path:
            left, right = made[step.left], made[step.right]
            if step.left in inverses or step.right in inverses:
                matrix, sides = (
                    (left, right) if step.left in inverses else (right, left)
                )
                value = estimate.solution(self._solve(matrix, sides), sides.node)
            elif is_as_written:
                value = estimate.addend(self._step(term, step, left, right))
            else:
                make = partial(self._step, term, step, left, right)
                value = estimate.product(make, network.labels(step.group), left, right)
            made[step.group] = scale(value) if step.group == scaled else value
        return made[network.everything]

    def _leaf(self, term: Term, factor: Factor, dtype: DType) -> Value:
        """The factor's value; for an inverse, that of the matrix itself."""
        source = inverted(factor.node) if factor.role is Role.INVERSE else factor.node
        assert source is not None
        node = self.replaced.get(source) or self.make(source)
        shape = tuple(term.extents[label] for label in factor.axes)
        node = self.view(node, factor.labels, factor.axes, shape)
        if factor.role is Role.RECIPROCAL:
            node = self.map("divide", self.constant(1, node), node)
        elif factor.role is Role.IDENTITY:
            node = self.map("cast", node, dtype=dtype)
        return Value(node, factor.axes)

    def _step(self, term: Term, step: Step, left: Value, right: Value) -> Value:
        kept = term.network.labels(step.group)
        labels = _in_turn(left, right, kept)
        if step.group == term.network.everything:
            labels = tuple(x for x in term.result if x is not None and x in kept)
        every = tuple(dict.fromkeys(labels + left.labels + right.labels))
        length = blocked_length(term, step)
        is_long = length is not None and self._size([length]) > LONGEST_BLOCKED_SUM
        if len(every) == len(labels) or is_long:
            return self.sum(self.multiply(left, right, every), kept)
        return self.contract(left, right, labels)

    def _solve(self, matrix: Value, other: Value) -> Value:
        *stack, row, column = matrix.labels
        function = "numpy.linalg:solve"
        if row in other.labels:
            function = "tensolve.plan.reorder.solves:solve_transposed"
            row, column = column, row
        extents = dict(zip(other.labels, other.node.shape, strict=True))
        rest = [label for label in other.labels if label not in (*stack, column)]
        # NumPy takes a stack of vectors only as columns.
        padding = (None,) if stack and not rest else ()
        labels = (*stack, column, *rest, *padding)
        shape = tuple(ONE if label is None else extents[label] for label in labels)
        sides = self.view(*other, labels, shape)
        returned = Returned(shape, sides.dtype, tuple(range(len(shape))))
        call = Call(
            (), sides.dtype, function, (matrix.node, sides), (), (returned,), True
        )
        result: Node = self.make(Result(shape, sides.dtype, self.make(call), 0))
        named = (*stack, column, *rest)
        result = self.view(result, labels, named, shape[: len(named)])
        return Value(result, (*stack, row, *rest))

    def _size(self, extents: Iterable[Expr]) -> int:
        return product(extents).evaluate(self.sizes)


def _in_turn(left: Value, right: Value, kept: frozenset[int]) -> tuple[int, ...]:
    """The result's labels as a batched matrix product has them."""
    labels = [x for x in dict.fromkeys(left.labels + right.labels) if x in kept]
    shared = {*left.labels} & {*right.labels}
    return tuple(sorted(labels, key=lambda label: label not in shared))
