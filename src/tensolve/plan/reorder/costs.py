"""What the back end takes for each operation, in picoseconds.

Costs are polynomials in the extents: arithmetic, memory traffic, and a fixed charge
for each kernel. They accept plain ints as well, for planning at known sizes.
The constants are fitted to two AVX2 cores; only their ratios decide anything.
``benchmarks/orders.py`` checks the decisions against the clock.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from tensolve.graph.nodes import (
    Contract,
    DType,
    Fresh,
    Input,
    Map,
    Node,
    Reduce,
    Result,
    Update,
    viewed,
)
from tensolve.order import Network, Path, Step
from tensolve.plan.costs import is_short
from tensolve.plan.reorder.patterns import rounds
from tensolve.plan.reorder.terms import Factor, Role, Term
from tensolve.records import dataclass
from tensolve.symbolic import ExprLike, as_expr, product

TILE_OPERATION = 100
"""One vector multiply-add in a register tile."""
LOOP_OPERATION = 300
"""One vector multiply-add in a plain loop, with its loads from the cache."""
PACK, READ, WRITE = 50, 15, 50
"""One byte: of a matrix product's right operand, into a loop, and out of either."""
STREAM = 150
"""One element of a matrix product's left operand, which is read in place."""
PRODUCT_START, LOOP_START = 800_000, 200_000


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


@dataclass(frozen=True)
class Prices:
    dtype: DType
    vector_bytes: int

    @property
    def lanes(self) -> int:
        return max(1, self.vector_bytes // self.dtype.itemsize)

    def written(self, node: Node) -> ExprLike:
        """The node as it stands. Elementwise work fuses, and so moves no memory."""
        if isinstance(node, Map):
            return product(node.shape) * (LOOP_OPERATION // 2 // self.lanes)
        if isinstance(node, Reduce):
            return self.loop(product(node.operand.shape), 0, product(node.shape))
        if isinstance(node, Result):
            return _solve(node.shape[0], node.shape[0])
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
            cost += _product(self, *sizes)
            left = extents.keys() & kept
        return cost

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
            cost = _product(self, batch, rows, summed, columns)
        elif len(inverses) == 1 and _is_solve(inverses[0], groups, leaves[0]):
            cost = _solve(summed, columns if inverses[0] is leaves[0] else rows)
        else:
            return None
        if step.group != network.everything or term.scalars:
            cost += self._scan(batch * rows * columns)
        if step.group != network.everything:
            for leaf in leaves:
                if leaf and not is_stored(leaf.node):
                    cost += self._scan(_size(leaf.axes, extents))
        return cost

    def around(self, term: Term) -> ExprLike:
        """What a term takes in any order: sums within one factor, and a lone factor."""
        cost: ExprLike = 0
        for at, factor in enumerate(term.arrays):
            kept = term.network.labels(1 << at)
            if len(kept) < len(factor.axes) or len(term.arrays) == 1:
                size = _size(factor.axes, term.extents)
                cost += self.loop(size, size, _size(kept, term.extents))
        return cost

    def check(self, root: Node) -> ExprLike:
        """Scanning a result, and deciding whether to trust it."""
        return self._scan(product(root.shape)) + 2 * LOOP_START * rounds(self.dtype)

    def _scan(self, size: ExprLike) -> ExprLike:
        if not rounds(self.dtype):
            return 0
        return size * (READ * self.dtype.itemsize) + LOOP_START

    def loop(self, count: ExprLike, read: ExprLike, written: ExprLike) -> ExprLike:
        traffic = (read * READ + written * WRITE) * self.dtype.itemsize
        return count * (LOOP_OPERATION // self.lanes) + traffic + LOOP_START


@lru_cache(maxsize=1 << 12, typed=True)
def _product(
    prices: Prices, batch: ExprLike, rows: ExprLike, summed: ExprLike, columns: ExprLike
) -> ExprLike:
    left, right = batch * rows * summed, batch * summed * columns
    written = batch * rows * columns
    if prices.dtype.kind != "f" or any(
        is_short(as_expr(n)) for n in (rows, summed, columns)
    ):
        return prices.loop(written * summed, left + right, written)
    slots = batch * summed * _padded(rows, columns, prices.lanes)
    traffic = left * STREAM + (right * PACK + written * WRITE) * prices.dtype.itemsize
    return slots * (TILE_OPERATION // prices.lanes) + traffic + PRODUCT_START


def _padded(rows: ExprLike, columns: ExprLike, lanes: int) -> ExprLike:
    """The slots of a result, vectorised along whichever side wastes fewer."""
    m, n = as_expr(rows).constant, as_expr(columns).constant
    if m is None or n is None:
        return rows * columns
    return min(m * (n + -n % lanes), (m + -m % lanes) * n)


def _solve(order: ExprLike, sides: ExprLike) -> ExprLike:
    """NumPy's ``solve``: it factorises, substitutes, and copies arrays to and fro."""
    arithmetic = order * order * (8 * order + 20 * sides)
    return arithmetic + 8000 * order * (order + sides) + 6_000_000


def _is_solve(inverse: Factor, groups: Groups, left: Factor | None) -> bool:
    """Whether the step applies the inverse to a vector or a matrix."""
    own, other = groups.rows, groups.columns
    if inverse is not left:
        own, other = other, own
    return not groups.batch and len(own) == len(groups.summed) == 1 and len(other) <= 1


def _leaf(term: Term, group: int) -> Factor | None:
    return None if group & (group - 1) else term.arrays[group.bit_length() - 1]


def _size(labels: Iterable[int], extents: Mapping[int, ExprLike]) -> ExprLike:
    size: ExprLike = 1
    for label in labels:
        size = extents[label] * size
    return size
