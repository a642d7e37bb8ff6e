"""The cheapest solution of one component: variable elimination, then a descent.

Eliminating a group replaces the tables that mention it by their minimum over it.
Where that table would be too large, the tables are split into mini-buckets, whose
minima add up to a lower bound. Branch and bound then walks the groups backwards. If
nothing was split the bound is exact, and its first descent is the answer.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from itertools import product
from math import inf, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensolve.layout.engine.consistency import Domains, Memo
from tensolve.layout.engine.network import Assignment, Component, Factor, Group

# Entries in a table made by elimination; enough for three groups of 24 values.
MAX_TABLE = 1 << 14
# Totals this close count as tied, since sums in another order round differently.
TIE = 1e-12

Array = NDArray[np.float64]


class Table(NamedTuple):
    """A cost for each combination of values; ``axes`` are group numbers, sorted."""

    axes: tuple[int, ...]
    costs: Array


class Term(NamedTuple):
    """A cost, or a check seen as a cost that is either zero or infinite."""

    factor: Factor
    is_check: bool
    axes: tuple[int, ...]


@dataclass
class Bucket:
    """What was left to mention a group when it was eliminated."""

    axis: int
    parts: list[list[Table]]
    untabulated: list[Term] = field(default_factory=list)


class Optimum(NamedTuple):
    assignment: Assignment
    proved: bool
    steps: int


def optimize(
    component: Component, known: Assignment, cost: float, memo: Memo, budget: int
) -> Optimum:
    """Improve on a ``known`` solution, in at most ``budget`` steps of backtracking."""
    landscape = _Landscape(component, memo)
    if (buckets := _eliminate(landscape)) is None:
        return Optimum(known, True, 0)
    start = [
        values.index(known[group])
        for group, values in zip(component.groups, landscape.values, strict=True)
    ]
    ceiling = cost
    if cost < inf:
        ceiling = sum(_excess(landscape, b, start)[start[b.axis]] for b in buckets)
    best, proved, steps = _descend(landscape, buckets, start, ceiling, budget)
    if not proved:
        _polish(landscape, best)
    chosen = (values[i] for values, i in zip(landscape.values, best, strict=True))
    return Optimum(dict(zip(component.groups, chosen, strict=True)), proved, steps)


class _Landscape:
    """A component with its groups and their live values numbered."""

    def __init__(self, component: Component, memo: Memo) -> None:
        domains = Domains(component, memo)
        domains.start()
        self.values = [tuple(domains.ordered(group)) for group in component.groups]
        self.sizes = [len(values) for values in self.values]
        self._memo = memo
        self._axis = {group: axis for axis, group in enumerate(component.groups)}
        self._tables: dict[Hashable, Array] = {}
        self.terms = [self._term(cost, False) for cost in component.costs]
        self.terms += [self._term(check, True) for check in component.checks]

    def _term(self, factor: Factor, is_check: bool) -> Term:
        axes = {self._axis[group] for group in factor.scope}
        open_axes = sorted(axis for axis in axes if self.sizes[axis] > 1)
        return Term(factor, is_check, tuple(open_axes))

    def size(self, axes: Iterable[int]) -> int:
        return prod(self.sizes[axis] for axis in axes)

    def _price(self, term: Term, values: tuple[Hashable, ...]) -> float:
        if term.is_check:
            return 0.0 if self._memo.holds(term.factor, values) else inf
        self._memo.spend(1)
        return float(term.factor.function(*values))

    def row(self, terms: Sequence[Term], axis: int, at: Sequence[int]) -> Array:
        """The terms' total for each value of one group, with the others ``at``."""

        def options(group: Group) -> Sequence[Hashable]:
            other = self._axis[group]
            values = self.values[other]
            return values if other == axis else [values[at[other]]] * self.sizes[axis]

        total = np.zeros(self.sizes[axis])
        for term in terms:
            rows = zip(*map(options, term.factor.scope), strict=True)
            total += _checked([self._price(term, row) for row in rows])
        return total

    def tabulate(self, term: Term) -> Table:
        scope = [self._axis[group] for group in term.factor.scope]
        axes = sorted(set(scope))
        slots = tuple(map(axes.index, scope))
        values = tuple(self.values[axis] for axis in axes)
        key = id(term.factor.function), term.is_check, slots, values
        if key not in self._tables:
            rows = (tuple([row[slot] for slot in slots]) for row in product(*values))
            costs = _checked([self._price(term, row) for row in rows])
            self._tables[key] = costs.reshape([self.sizes[a] for a in term.axes])
        return Table(term.axes, self._tables[key])


def _checked(costs: list[float]) -> Array:
    array = np.array(costs)
    if not (array >= 0).all():
        raise ValueError(f"a cost must be non-negative, not {array.min()}")
    return array


def _above_least(costs: Array) -> Array:
    least = costs.min()
    return np.where(costs <= least * (1 + TIE), 0.0, costs - least) if least else costs


def _eliminate(landscape: _Landscape) -> list[Bucket] | None:
    """Buckets in the order of elimination; None if no solution has a finite cost."""
    count = len(landscape.sizes)
    tables: list[dict[int, Table]] = [{} for _ in range(count)]
    neighbours: list[set[int]] = [set() for _ in range(count)]
    finite = True

    def add(table: Table) -> None:
        nonlocal finite
        if table.costs.min() == inf:
            finite = False
            return
        # Tables stay near zero, so that a large total cannot hide a small difference.
        table = Table(table.axes, _above_least(table.costs))
        for axis in table.axes:
            tables[axis][id(table)] = table
            neighbours[axis].update(table.axes)

    untabulated = []
    for term in landscape.terms:
        if len(term.axes) <= 2 or landscape.size(term.axes) <= MAX_TABLE:
            add(landscape.tabulate(term))
        else:
            untabulated.append(term)

    # Fewest neighbours first; then the latest, so that the earliest chooses first.
    heap = [(len(neighbours[axis]), -axis) for axis in range(count)]
    heapify(heap)
    buckets: dict[int, Bucket] = {}
    while heap:
        degree, axis = heappop(heap)
        axis = -axis
        if axis in buckets or degree != len(neighbours[axis]):
            continue
        mine = list(tables[axis].values())
        for table in mine:
            for other in table.axes:
                del tables[other][id(table)]
        buckets[axis] = Bucket(axis, _partition(landscape, axis, mine))
        for part in buckets[axis].parts:
            add(_minimum(landscape, axis, part))
        for other in neighbours[axis] - {axis}:
            neighbours[other].remove(axis)
            heappush(heap, (len(neighbours[other]), -other))

    position = {axis: index for index, axis in enumerate(buckets)}
    for term in untabulated:
        buckets[min(term.axes, key=position.__getitem__)].untabulated.append(term)
    return list(buckets.values()) if finite else None


def _partition(
    landscape: _Landscape, axis: int, tables: list[Table]
) -> list[list[Table]]:
    """Mini-buckets: as few as first fit finds, each with a small enough minimum."""
    parts: list[tuple[set[int], list[Table]]] = []
    for table in sorted(tables, key=lambda table: -len(table.axes)):
        rest = set(table.axes) - {axis}
        for axes, part in parts:
            if rest <= axes or landscape.size(axes | rest) <= MAX_TABLE:
                axes |= rest
                part.append(table)
                break
        else:
            parts.append((rest, [table]))
    return [part for _, part in parts]


def _minimum(landscape: _Landscape, axis: int, tables: list[Table]) -> Table:
    axes = sorted({other for table in tables for other in table.axes})
    total = np.zeros([landscape.sizes[other] for other in axes])
    for table in tables:
        total += table.costs[
            tuple(slice(None) if other in table.axes else None for other in axes)
        ]
    rest = tuple(other for other in axes if other != axis)
    return Table(rest, np.asarray(total.min(axis=axes.index(axis))))


def _excess(landscape: _Landscape, bucket: Bucket, at: Sequence[int]) -> list[float]:
    """How much each value of the bucket's group raises the lower bound."""
    axis = bucket.axis
    excess = landscape.row(bucket.untabulated, axis, at)
    for part in bucket.parts:
        total = np.zeros(landscape.sizes[axis])
        for axes, costs in part:
            total += costs[tuple(slice(None) if a == axis else at[a] for a in axes)]
        excess += _above_least(total)
    return list(excess.tolist())


def _descend(
    landscape: _Landscape,
    buckets: list[Bucket],
    best: list[int],
    ceiling: float,
    budget: int,
) -> tuple[list[int], bool, int]:
    """Branch and bound: the best values, whether that is proved, the steps taken."""
    at = [0] * len(buckets)
    steps = -len(buckets)  # the first descent is free
    # Each entry is the excess so far, the groups left to choose, and the last choice.
    stack = [(0.0, len(buckets), 0)]
    while stack:
        bound, left, choice = stack.pop()
        if bound >= ceiling * (1 - TIE):
            continue
        if left < len(buckets):
            at[buckets[left].axis] = choice
        if left == 0:
            best, ceiling = at.copy(), bound
            continue
        if steps >= budget:
            return best, False, steps
        steps += 1
        excess = _excess(landscape, buckets[left - 1], at)
        ranked = sorted(range(len(excess)), key=excess.__getitem__)
        stack += [(bound + excess[i], left - 1, i) for i in reversed(ranked)]
    return best, True, max(steps, 0)


def _polish(landscape: _Landscape, at: list[int]) -> None:
    """Move one group at a time to a cheaper value, while there is one."""
    terms: list[list[Term]] = [[] for _ in at]
    for term in landscape.terms:
        for axis in term.axes:
            terms[axis].append(term)
    pending = dict.fromkeys(range(len(at)))
    while pending:
        axis, _ = pending.popitem()
        row = landscape.row(terms[axis], axis, at)
        if row.min() < row[at[axis]] * (1 - TIE):
            at[axis] = int(row.argmin())
            pending.update({a: None for term in terms[axis] for a in term.axes})
