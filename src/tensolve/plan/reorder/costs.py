"""What written nodes and the steps of terms take, in the solver's picoseconds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tensolve.graph.nodes import (
    Contract,
    Fresh,
    Input,
    Map,
    Node,
    Reduce,
    Result,
    Update,
    viewed,
)
from tensolve.graph.traverse import operands
from tensolve.order import Chain, Network, Path, Picoseconds, Step
from tensolve.order.costs import PADDED
from tensolve.plan.reorder.patterns import solver_of
from tensolve.plan.reorder.terms import Factor, Role, Term
from tensolve.symbolic import ExprLike, product


class Groups(NamedTuple):
    """The labels of a step, by the part that they play in a matrix product."""

    batch: frozenset[int]
    rows: frozenset[int]
    summed: frozenset[int]
    columns: frozenset[int]

    @staticmethod
    def of(network: Network, step: Step) -> Groups:
        left, right = network.labels(step.left), network.labels(step.right)
        kept = network.labels(step.group)
        return Groups(
            left & right & kept, left - right, left & right - kept, right - left
        )


def is_stored(node: Node) -> bool:
    """Whether the node's elements lie in memory, and are not computed where used."""
    return isinstance(viewed(node), Input | Result | Fresh | Update | Contract | Reduce)


def left_to_right(count: int) -> Path:
    return tuple(Step((1 << at) - 1, 1 << at) for at in range(1, count))


class Prices(NamedTuple):
    model: Picoseconds

    def chain(self, term: Term) -> Chain | None:
        """The term's chain, unless its factors add to what the steps cost."""
        if term.chain and all(is_stored(factor.node) for factor in term.arrays):
            return replace(term.chain, model=self.model)
        return None

    def written(self, node: Node) -> ExprLike:
        """The node as it stands."""
        if isinstance(node, Map):
            return self.model.elementwise(product(node.shape))
        if isinstance(node, Reduce):
            return self.model.loop(product(node.operand.shape), 0, product(node.shape))
        if isinstance(node, Result):
            return self._library(node)
        if not isinstance(node, Contract):
            return 0
        extents = {
            label: extent
            for operand, labels in zip(node.operands, node.labels, strict=True)
            for label, extent in zip(labels, operand.shape, strict=True)
            if extent != 1
        }
        # Unlike in a term, a label of one operand alone is summed within the step.
        network = Network(node.labels, node.result_labels)
        cost: ExprLike = 0
        left = extents.keys() & node.labels[0]
        for step, labels in zip(
            left_to_right(len(node.operands)), node.labels[1:], strict=True
        ):
            right, kept = extents.keys() & labels, network.labels(step.group)
            groups = left & right & kept, (left - right) & kept, (left | right) - kept
            sizes = [_size(x, extents) for x in (*groups, (right - left) & kept)]
            cost += self.model.batched(*sizes)
            left = extents.keys() & kept
        return cost

    def _library(self, result: Result) -> ExprLike:
        *stack, rows, columns = operands(result.call)[0].shape
        if solver_of(result.call) == "pinv":
            return self.model.pseudoinverse(rows, columns)
        sides = product(result.shape[len(stack) + 1 :]) if result.shape else 0
        return self.model.solve(rows, sides, product(stack))

    def step(
        self, term: Term, extents: Mapping[int, ExprLike], step: Step
    ) -> ExprLike | None:
        """A step of a new order, with its check. None if an inverse cannot take it."""
        network = term.network
        groups = Groups.of(network, step)
        batch, rows, summed, columns = (_size(x, extents) for x in groups)
        leaves = [_leaf(term, group) for group in step]
        inverses = [leaf for leaf in leaves if leaf and leaf.role is Role.INVERSE]
        if not inverses:
            cost = self.model.batched(batch, rows, summed, columns)
        elif len(inverses) == 1 and _is_solve(inverses[0], groups, leaves[0]):
            sides = columns if inverses[0] is leaves[0] else rows
            cost = self.model.solve(summed, sides, batch)
        else:
            return None
        if step.group != network.everything or term.scalars:
            cost += self.model.scan(batch * rows * columns * _spread(term, step))
        if step.group != network.everything:
            for leaf in leaves:
                if leaf and not is_stored(leaf.node):
                    cost += self.model.scan(_size(leaf.axes, extents))
        return cost

    def around(self, term: Term) -> ExprLike:
        """What a term takes in any order: sums within one factor, and a lone factor."""
        cost: ExprLike = 0
        for at, factor in enumerate(term.arrays):
            kept = term.network.labels(1 << at)
            if len(kept) < len(factor.axes) or len(term.arrays) == 1:
                size = _size(factor.axes, term.extents)
                cost += self.model.loop(size, size, _size(kept, term.extents))
        return cost


def _spread(term: Term, step: Step) -> int:
    """A stack of small matrices is scanned across them, an element at a time."""
    extents = [term.extents[x].constant for x in term.network.labels(step.group)]
    short = sum(n is not None and n <= PADDED for n in extents)
    return PADDED if 2 <= short < len(extents) else 1


def _is_solve(inverse: Factor, groups: Groups, left: Factor | None) -> bool:
    """Whether the step applies the inverse to a vector or a matrix.

    A stack is solved only from the left.
    """
    own, other = groups.rows, groups.columns
    if inverse is not left:
        own, other = other, own
    *stack, row, column = inverse.labels
    if groups.batch != {*stack} - {None} or len(other) > 1:
        return False
    ends = [(own, groups.summed)] + [(groups.summed, own)] * (not groups.batch)
    return any(first == {row} and second == {column} for first, second in ends)


def _leaf(term: Term, group: int) -> Factor | None:
    return None if group & (group - 1) else term.arrays[group.bit_length() - 1]


def _size(labels: Iterable[int], extents: Mapping[int, ExprLike]) -> ExprLike:
    size: ExprLike = 1
    for label in labels:
        size = extents[label] * size
    return size
