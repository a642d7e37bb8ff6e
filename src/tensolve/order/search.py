"""The dynamic program under chains and networks.

A group of operands is a bit mask. What a step costs depends on its two groups alone,
so the best ways to make a group serve every larger one.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple, TypeAlias

from tensolve.order.bracketing import intervals
from tensolve.order.dominance import exact, undominated
from tensolve.symbolic import ExprLike


class Step(NamedTuple):
    """The product of two disjoint groups."""

    left: int
    right: int

    @staticmethod
    def of(one: int, other: int) -> "Step":
        """The group with the earlier operand goes on the left."""
        return Step(one, other) if one & -one < other & -other else Step(other, one)

    @property
    def group(self) -> int:
        return self.left | self.right


Path: TypeAlias = tuple[Step, ...]
"""Steps, each after those that make its operands."""

StepCost: TypeAlias = Callable[[Step], ExprLike | None]
"""What a step costs, or None if it is not allowed."""


def search(
    count: int,
    steps: Iterable[Step],
    cost: StepCost,
    *,
    nonempty: bool = False,
    ties: bool = False,
    decisive: bool = False,
) -> list[tuple[ExprLike, Path]]:
    """The Pareto set of the paths through ``steps``, which come a group at a time.

    Among equals the first stays, or with ``ties`` all do. A ``decisive`` search finds
    nothing unless every group has a way that dominates its others.
    """
    table: dict[int, list[tuple[ExprLike, Path]]] = {
        1 << position: [(0, ())] for position in range(count)
    }
    for group, splits in groupby(steps, attrgetter("group")):
        ways = [
            (before + after + exact(own), first, second, step)
            for step in splits
            if step.left in table and step.right in table
            if (own := cost(step)) is not None
            for before, first in table[step.left]
            for after, second in table[step.right]
        ]
        kept = undominated(ways, itemgetter(0), nonempty=nonempty)
        if decisive and len(kept) > 1:
            return []
        if ties:
            costs = {way[0] for way in kept}
            kept = [way for way in ways if way[0] in costs]
        if kept:
            table[group] = [(total, (*a, *b, step)) for total, a, b, step in kept]
    return table.get((1 << count) - 1, [])


def neighbouring_steps(line: Iterable[int]) -> Iterator[Step]:
    """The steps that join two adjacent runs of operands, which are all a chain has."""
    before = [0, *accumulate(1 << position for position in line)]
    for start, stop in intervals(len(before) - 1):
        for split in before[start + 1 : stop]:
            yield Step.of(split - before[start], before[stop] - split)
