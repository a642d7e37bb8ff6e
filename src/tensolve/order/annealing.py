"""Good paths through large networks: greedy trees, improved by simulated annealing.

A set of labels is a bit mask, in which a label has bits in proportion to the logarithm
of its extent. So the size of a set takes one count of bits. Effort is counted in moves
and the random numbers are seeded, so a network always gets the same paths.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from operator import or_
from random import Random

from tensolve.order.search import Path, Step

_MULTIPLICATIONS_PER_MOVE = 300
"""A move takes as long as some 10,000, so the search costs about 30 contractions."""
_FEWEST_SWEEPS, _MOST_SWEEPS = 1000, 16_000
"""A sweep tries one move at each node."""
_FIRST_RUN = 60
_HOT, _COLD = 0.35, 0.04

_LOG_ERROR = 0.04
_LARGEST_LOG = 690.0


def good_paths(
    operands: Iterable[frozenset[int]],
    result: frozenset[int],
    extents: Mapping[int, int],
) -> tuple[Path, ...]:
    """A few with few multiplications. No operand has a label that only it needs."""
    logs = {label: math.log(max(extent, 1)) for label, extent in extents.items()}
    unit, bits, used = _unit({*logs.values()} - {0.0}), dict[int, int](), 0
    for label in sorted(logs):
        width = round(logs[label] / unit)
        bits[label], used = ((1 << width) - 1) << used, used + width
    *masks, kept = (sum(bits[x] for x in labels) for labels in (*operands, result))
    return _search(tuple(masks), kept, unit)


def _unit(logs: set[float]) -> float:
    """A large one of which all are nearly multiples, so that the masks stay short."""
    least, parts = min(logs, default=1.0), 1
    while any(abs(math.remainder(x, least / parts)) > _LOG_ERROR for x in logs):
        parts += 1
    return least / parts


@lru_cache(maxsize=16)
def _search(leaves: tuple[int, ...], result: int, unit: float) -> tuple[Path, ...]:
    """Runs of growing length, for as long as the best cost so far is worth them."""
    rng, bits = Random(0), reduce(or_, leaves).bit_length()
    sizes = [math.exp(min(unit * count, _LARGEST_LOG)) for count in range(bits + 1)]
    tree = _Tree(leaves, result, sizes)
    starts = sorted(_starts(tree, rng), key=_Tree.cost)
    best, spent, length = starts[0], 0, _FIRST_RUN
    fewest = min(_FEWEST_SWEEPS, 25 * len(leaves))
    while True:
        worth = best.cost() / _MULTIPLICATIONS_PER_MOVE / len(leaves)
        if spent >= max(fewest, min(worth, _MOST_SWEEPS)):
            return best.path(), starts[0].path()
        for start, heat in (best, 0.5), (rng.choice(starts[:4]), 1.0):
            best = min(best, start.annealed(length, heat * _HOT, rng), key=_Tree.cost)
        spent += 2 * length
        length += length // 2


def _starts(empty: _Tree, rng: Random) -> Iterator[_Tree]:
    for weight in (1.0, 0.0, 0.25, 4.0, 30.0):
        yield empty.greedy(weight)
    ends = sorted(range(empty.count), key=lambda x: empty.labels[x].bit_count())
    for first in (*ends[:2], *rng.sample(ends, 2)):
        yield empty.swept(first)


class _Tree:
    """Nodes by number: the leaves come first, and the root last."""

    def __init__(self, leaves: Sequence[int], result: int, sizes: list[float]) -> None:
        self.count, self.result, self.sizes = len(leaves), result, sizes
        self.labels = list(leaves)
        self.left, self.right = [-1] * self.count, [-1] * self.count

    def copy(self) -> _Tree:
        tree = _Tree(self.labels[: self.count], self.result, self.sizes)
        tree.labels, tree.left, tree.right = self.labels[:], self.left[:], self.right[:]
        return tree

    def cost(self) -> float:
        labels, inner = self.labels, slice(self.count, None)
        pairs = zip(self.left[inner], self.right[inner], strict=True)
        return sum(self.sizes[(labels[a] | labels[b]).bit_count()] for a, b in pairs)

    def path(self) -> Path:
        nodes = [len(self.labels) - 1]
        for node in nodes:
            nodes += (self.left[node], self.right[node]) if node >= self.count else ()
        groups, steps = {x: 1 << x for x in range(self.count)}, []
        for node in (x for x in reversed(nodes) if x >= self.count):
            steps.append(Step.of(groups[self.left[node]], groups[self.right[node]]))
            groups[node] = steps[-1].group
        return tuple(steps)

    def greedy(self, weight: float) -> _Tree:
        """Each step makes the least, less ``weight`` times what it uses up."""
        forest, sizes = _Forest(self), self.sizes
        labels, queue = forest.tree.labels, list[tuple[float, int, int]]()

        def offer(node: int) -> None:
            for other in forest.roots:
                if other < node and labels[other] & labels[node]:
                    used = sizes[labels[node].bit_count()]
                    used += sizes[labels[other].bit_count()]
                    made = sizes[forest.product(node, other).bit_count()]
                    heapq.heappush(queue, (made - weight * used, other, node))

        for leaf in range(self.count):
            offer(leaf)
        while queue:
            _, one, other = heapq.heappop(queue)
            if one in forest.roots and other in forest.roots:
                offer(forest.join(one, other))
        return forest.whole()

    def swept(self, first: int) -> _Tree:
        """One product takes in a neighbour at a time, and stays as small as it can."""
        forest, front = _Forest(self), first
        labels = forest.tree.labels
        met: dict[int, None] = {}
        while True:
            touching = (x for x in forest.roots if labels[x] & labels[front])
            met.update((x, None) for x in touching if x != front)
            if not met:
                return forest.whole()
            taken = min(met, key=lambda x: forest.product(front, x).bit_count())
            del met[taken]
            front = forest.join(front, taken)

    def annealed(self, sweeps: int, heat: float, rng: Random) -> _Tree:
        """A move turns ``(a b) c`` into ``(a c) b``. Gives the best tree on the way."""
        tree, best, least = self.copy(), self, self.cost()
        left, right, labels = tree.left, tree.right, tree.labels
        sizes, count, random = self.sizes, self.count, rng.random
        nodes = range(count, len(labels))
        for sweep in range(sweeps):
            power = -heat * (_COLD / heat) ** (sweep / sweeps)
            for node in nodes:
                pair, c, choice = left[node], right[node], random()
                if pair < count or (choice < 0.5 and c >= count):
                    pair, c = c, pair
                    if pair < count:
                        continue
                a, b = left[pair], right[pair]
                if 0.25 < choice < 0.75:
                    a, b = b, a
                of_a, of_b, of_c = labels[a], labels[b], labels[c]
                made = (both := of_a | of_c) & (of_b | labels[node])
                old = sizes[(of_a | of_b).bit_count()]
                old += sizes[(labels[pair] | of_c).bit_count()]
                new = sizes[both.bit_count()] + sizes[(made | of_b).bit_count()]
                if new <= old or new < old * (1 - random()) ** power:
                    left[pair], right[pair], labels[pair] = a, c, made
                    left[node], right[node] = pair, b
            if sweep % 4 == 3 and (cost := tree.cost()) < least:
                best, least = tree.copy(), cost
        return best


class _Forest:
    """A tree that is being built from its leaves."""

    def __init__(self, empty: _Tree) -> None:
        self.tree = empty.copy()
        self.roots = dict.fromkeys(range(empty.count))
        self._find_shared()

    def product(self, one: int, other: int) -> int:
        a, b = self.tree.labels[one], self.tree.labels[other]
        return (a ^ b) | (a & self._thrice)

    def join(self, one: int, other: int) -> int:
        tree, node = self.tree, len(self.tree.labels)
        tree.labels.append(self.product(one, other))
        tree.left.append(one)
        tree.right.append(other)
        del self.roots[one], self.roots[other]
        self.roots[node] = None
        if tree.labels[one] & tree.labels[other] & self._thrice:
            self._find_shared()
        return node

    def whole(self) -> _Tree:
        """What is left takes outer products, from the smallest up."""
        labels = self.tree.labels
        while len(self.roots) > 1:
            self.join(*heapq.nsmallest(2, self.roots, lambda x: labels[x].bit_count()))
        return self.tree

    def _find_shared(self) -> None:
        """The labels that outlive a product of two of their holders."""
        once, twice, self._thrice = self.tree.result, 0, 0
        for labels in map(self.tree.labels.__getitem__, self.roots):
            self._thrice |= twice & labels
            twice |= once & labels
            once |= labels
