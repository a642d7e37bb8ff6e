"""General networks: any einsum, contracted two operands at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import index
from typing import TypeAlias

from tensolve.order.dominance import exact
from tensolve.order.search import Path, Step, StepCost, neighbouring_steps, search
from tensolve.symbolic import ExprLike, TooComplex

EXACT_LIMIT = 6
"""``cheapest`` tries every path of a network with up to this many operands."""

MOST_OPERANDS = 12
"""For ``survivors``, whose steps triple with each."""

INTERVAL_LIMIT = 24
"""Up to here it also tries every order of a chain."""

Labels: TypeAlias = frozenset[int]


class Network:
    """``operands`` and ``result`` list integer labels, as in ``np.einsum``."""

    def __init__(
        self, operands: Iterable[Iterable[int]], result: Iterable[int]
    ) -> None:
        self.operands = tuple(map(frozenset, operands))
        self.result = frozenset(result)
        if not self.operands:
            raise ValueError("a network needs an operand")
        self.everything = (1 << len(self.operands)) - 1
        self._holders: dict[int, int] = {}
        for position, labels in enumerate(self.operands):
            for label in labels:
                self._holders[label] = self._holders.get(label, 0) | 1 << position
        for label in self.result - self._holders.keys():
            raise ValueError(f"no operand has the result's label {label}")
        self._labels: dict[int, Labels] = {}

    def labels(self, group: int) -> Labels:
        """The labels of a group's product: those that anything else still needs."""
        group = index(group)
        if group not in self._labels:
            self._labels[group] = frozenset(
                label
                for label, holders in self._holders.items()
                if holders & group and (holders & ~group or label in self.result)
            )
        return self._labels[group]

    def multiplications(self, extents: Mapping[int, ExprLike]) -> StepCost:
        """The plainest cost: the product of the extents that a step runs over."""

        def cost(step: Step) -> ExprLike:
            labels = self.labels(step.left) | self.labels(step.right)
            count: ExprLike = 1
            for label in labels:
                count *= exact(extents[label])
            return count

        return cost

    def survivors(
        self, cost: StepCost, *, nonempty: bool = False
    ) -> list[tuple[ExprLike, Path]]:
        """The Pareto set of the paths with no needless outer product.

        Those seldom win, but dominance can seldom prove it.
        """
        if (count := len(self.operands)) > MOST_OPERANDS:
            raise TooComplex(
                f"paths are listed for {MOST_OPERANDS} operands, not {count}: "
                "give sizes to `cheapest`"
            )
        steps = filter(self._is_joined, self._all_steps())
        return search(count, steps, cost, nonempty=nonempty)

    def cheapest(
        self, extents: Mapping[int, int], cost: StepCost | None = None
    ) -> Path | None:
        """The best path at known sizes, or None if ``cost`` allows none.

        Past ``EXACT_LIMIT`` operands, it is the best that can be put together from
        the paths that annealing finds and from steps that join neighbours, which are
        all that a chain has.
        """
        count = len(self.operands)
        steps: Iterable[Step]
        if count <= EXACT_LIMIT:
            steps = self._all_steps()
        else:
            neighbours = neighbouring_steps(
                self._line() if count <= INTERVAL_LIMIT else ()
            )
            steps = sorted(
                {*self._good_steps(extents), *neighbours},
                key=lambda step: (step.group, step.left),
            )
        found = search(count, steps, cost or self.multiplications(extents))
        return found[0][1] if found else None

    def _all_steps(self) -> Iterator[Step]:
        for group in range(1, self.everything + 1):
            others = right = group & (group - 1)  # The first operand stays on the left.
            while right:
                yield Step(group ^ right, right)
                right = (right - 1) & others

    def _line(self) -> list[int]:
        """The operands from end to end if they form a chain, and otherwise as given."""
        given = list(range(len(self.operands)))
        neighbours = [
            {other for other in given if labels & self.operands[other]} - {position}
            for position, labels in enumerate(self.operands)
        ]
        line = [min(given, key=lambda position: len(neighbours[position]))]
        while len(onward := neighbours[line[-1]].difference(line)) == 1:
            line += onward
        return line if len(line) == len(given) else given

    def _good_steps(self, extents: Mapping[int, int]) -> Iterator[Step]:
        from tensolve.order.annealing import good_paths

        operands = (self.labels(1 << at) for at in range(len(self.operands)))
        sizes = {label: index(extents[label]) for label in self._holders}
        for path in good_paths(operands, self.result, sizes):
            yield from path

    def _is_joined(self, step: Step) -> bool:
        """Whether the two groups share a label, or neither has any left to share."""
        return bool(self.labels(step.left) & self.labels(step.right)) or not any(
            self._holders[label] & ~group
            for group in step
            for label in self.labels(group)
        )

    @staticmethod
    def describe(path: Path, names: Sequence[str]) -> str:
        """A path in bracket notation, such as ``(a (b c))``."""
        texts = {1 << position: name for position, name in enumerate(names)}
        for step in path:
            texts[step.group] = f"({texts.pop(step.left)} {texts.pop(step.right)})"
        return " ".join(texts.values())
