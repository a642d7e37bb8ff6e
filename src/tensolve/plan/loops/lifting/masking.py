"""A cheap branch as a choice between values: both arms run, each under its mask.

Where an arm is not taken, it must stay inside its arrays, write back what it finds,
and neither raise nor warn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tensolve.graph.effects import homes, owners
from tensolve.graph.float_errors import harmless_operands
from tensolve.graph.nodes import (
    BindSize,
    Check,
    Constant,
    Fresh,
    Graph,
    If,
    Input,
    Iota,
    Map,
    Node,
    Reduce,
    Size,
    Update,
    View,
    unqualified,
)
from tensolve.graph.traverse import transform
from tensolve.kernel.nodes import identity
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.costs import is_short, operation_cost
from tensolve.plan.loops.lifting.refusal import Unliftable
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import Condition, Expr, Quotient, Remainder, product

_MOST_COST = 64
"""In simple operations. Vectors make up for so much work that few steps need."""


def as_choice(
    branch: If,
    arms: Sequence[Graph],
    given: Sequence[Node],
    nodes: list[Node],
    assumptions: Assumptions,
) -> list[Node]:
    """Append its straight ``arms``, and give its results.

    ``given`` has its arguments and then its condition.
    """
    every = [node for arm in arms for node in arm.nodes]
    maps = (x for x in every if isinstance(x, Map))
    if sum(operation_cost(x.op, x.operands[0].dtype) for x in maps) > _MOST_COST:
        raise Unliftable("it has a branch that costs too much to take in every step")
    if not all(map(assumptions.holds, (x for node in every for x in _demands(node)))):
        raise Unliftable("it has a branch that keeps an index in range")
    write, (*arguments, flag) = Masked(), given
    write.location = branch.location
    masks, outputs = (flag, write.map("logical_not", flag)), []
    for arm, mask in zip(arms, masks, strict=True):
        outputs.append(write.arm(arm, arguments, mask))
    results = [
        write.where(flag, *pair) if home is None else arguments[home]
        for home, *pair in zip(homes(branch), *outputs, strict=True)
    ]
    nodes += write.nodes
    return results


def _demands(node: Node) -> Iterator[Condition]:
    """What must hold for it to be safe in any step."""
    is_small = isinstance(node, Input | Update) or is_short(product(node.shape))
    kinds = Input | Constant | Size | Iota | Map | View | Reduce | Fresh | Update
    if not (is_small and isinstance(node, kinds | Check | BindSize)):
        raise Unliftable("it has a branch with work on arrays")
    if isinstance(node, Size):
        yield from divisors_are_positive([node.value])
    elif isinstance(node, View):
        yield from stays_inside(node)


def stays_inside(view: View) -> Iterator[Condition]:
    yield from divisors_are_positive(view.starts)
    lowest, highest = list(view.starts), list(view.starts)
    for extent, moves in zip(view.shape, view.moves, strict=True):
        for axis, step in moves:
            if step.constant is None:
                raise Unliftable("the step of a slice is not a literal")
            (highest if step.constant > 0 else lowest)[axis] += step * (extent - 1)
    for low, high, extent in zip(lowest, highest, view.operand.shape, strict=True):
        yield from (Condition.at_least(low, 0), Condition.below(high, extent))


def divisors_are_positive(sizes: Sequence[Expr]) -> Iterator[Condition]:
    atoms = (atom for size in sizes for atom in size.atoms)
    divisions = (x for x in atoms if isinstance(x, Quotient | Remainder))
    return (Condition.at_least(x.operands[1], 1) for x in divisions)


class Masked(Writer):
    def arm(self, arm: Graph, arguments: list[Node], mask: Node) -> list[Node]:
        """Its outputs as values. The arguments become what it leaves of them."""
        made: dict[Node, Node] = {}
        for node in arm.nodes:
            if isinstance(node, Input):
                made[node] = arguments[node.index]
            else:
                self.location = node.location
                made[node] = replace(self.under(mask, transform(node, made)))
                self.keep(made[node])
        for node, owner in owners(arm).items():
            if isinstance(owner, Input):
                arguments[owner.index] = made[node]
        return [self.map("copy", made[output.node]) for output in arm.outputs]

    def where(self, flag: Node, chosen: Node, other: Node) -> Node:
        if flag.shape != other.shape:
            flag = self.view(flag, (), tuple(range(len(other.shape))), other.shape)
        return self.map("where", flag, chosen, other)

    def under(self, mask: Node, node: Node) -> Node:
        if isinstance(node, Check):
            return replace(node, when=self.map("logical_and", mask, node.when))
        if isinstance(node, Update):
            if node.combine:
                raise Unliftable("it has a branch with work on arrays")
            return replace(node, value=self.where(mask, node.value, node.target))
        if node.site is None:
            return node
        if isinstance(node, Reduce):
            neutral = identity(node.op, node.dtype)
            return replace(node, operand=self.filled(mask, node.operand, neutral))
        assert isinstance(node, Map)
        parts = list(node.operands)
        if node.op in ("add", "subtract"):
            # The left one may be an accumulator, whose chain must stay in sight.
            parts[1] = self.filled(mask, parts[1], 0)
        else:
            numbers = harmless_operands(unqualified(node.op))
            filled = list(map(partial(self.filled, mask), parts, numbers))
            parts[: len(filled)] = filled
        return replace(node, operands=tuple(parts))

    def filled(self, mask: Node, node: Node, number: float | np.generic) -> Node:
        bits = np.array(number).astype(node.dtype).tobytes()
        return self.where(mask, node, self.make(Constant(node.shape, node.dtype, bits)))
