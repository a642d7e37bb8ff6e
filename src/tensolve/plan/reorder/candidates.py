"""The ways to compute a region, each with the cost of all of it.

A *cut* says which optional nodes dissolve. It leaves some roots to compute, each as
written or as terms, and each term has its paths.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import NamedTuple, TypeAlias

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import Contract, Node
from tensolve.order import Path, Picoseconds, undominated
from tensolve.order.network import INTERVAL_LIMIT
from tensolve.plan.reorder.costs import Prices
from tensolve.plan.reorder.patterns import is_contraction, linear_operands, rounds
from tensolve.plan.reorder.regions import Region, Survey
from tensolve.plan.reorder.terms import Reading, Role, Term, read
from tensolve.symbolic import Atom, Expr, ExprLike, product, total

MAX_SURVIVORS = 16
"""Past this, a region is planned when its sizes arrive."""

_MOST_ESTIMATED = 8
_REVIEWED = 6
"""How many times as long a new order takes with its review."""


class Rewrite(NamedTuple):
    """A path for each term of a root."""

    reading: Reading
    paths: tuple[Path, ...]


@dataclass(frozen=True)
class Candidate:
    """With no rewrites, it is the region as written."""

    rewrites: tuple[Rewrite, ...]
    cost: Expr = field(compare=False)


class _Cut(NamedTuple):
    fixed: Expr
    """The cost of the inner nodes that no root covers."""
    readings: list[Reading]


_Prune: TypeAlias = Callable[[list[Candidate]], list[Candidate]]
_Paths: TypeAlias = Callable[[Term], list[tuple[ExprLike, Path]]]


class _TooMany(Exception):
    pass


class Problem:
    """A region, as a ``Dispatcher`` takes it."""

    nonempty = True
    """Costs assume that no extent is zero, and so do the checks."""

    def __init__(self, region: Region, survey: Survey, vector_bytes: int) -> None:
        self.region, self.survey = region, survey
        self.nodes = sorted(
            [*region.roots, *region.inner], key=survey.position.__getitem__
        )
        dtype = region.roots[0].dtype
        self.prices = Prices(Picoseconds(kind_of(dtype), dtype.itemsize, vector_bytes))
        self._written = {node: self.prices.written(node) for node in self.nodes}
        self.written = Candidate((), total(self._written.values()))
        self._cuts = list(self._valid_cuts())
        arrays = (x for node in self.nodes for x in (node, *linear_operands(node)))
        extents = dict.fromkeys(n for array in arrays for n in array.shape)
        self.extents: Sequence[ExprLike] = list(extents)

    @property
    def is_lone(self) -> bool:
        """Whether it is one product of two arrays after all."""
        readings = (reading for cut in self._cuts for reading in cut.readings)
        return all(r.is_plain and len(r.opened) == 1 for r in readings)

    def cost(self, order: Candidate) -> Expr:
        return order.cost

    def survivors(self, limit: int) -> list[Candidate] | None:
        def paths(term: Term) -> list[tuple[ExprLike, Path]]:
            if len(term.arrays) > limit:
                raise _TooMany
            if chain := self.prices.chain(term):
                return chain.paths(nonempty=True)
            cost = partial(self.prices.step, term, term.extents)
            return term.network.survivors(cost, nonempty=True)

        try:
            return self._candidates(paths, _pareto)
        except _TooMany:
            return None

    def plan(self, sizes: Mapping[Atom, int]) -> Candidate:
        def paths(term: Term) -> list[tuple[ExprLike, Path]]:
            if len(term.arrays) <= INTERVAL_LIMIT and (
                chain := self.prices.chain(term)
            ):
                ((_, best),) = chain.evaluate(sizes).paths()
                return [(total(map(chain.step, best)), best)]
            extents = {x: extent.evaluate(sizes) for x, extent in term.extents.items()}
            path = term.network.cheapest(
                extents, partial(self.prices.step, term, extents)
            )
            if path is None:
                return []
            steps = (self.prices.step(term, term.extents, step) for step in path)
            return [(total(cost for cost in steps if cost is not None), path)]

        def cheapest(candidates: list[Candidate]) -> list[Candidate]:
            return undominated(candidates, lambda c: c.cost.evaluate(sizes))

        return self._candidates(paths, cheapest)[0]

    def _candidates(self, paths: _Paths, prune: _Prune) -> list[Candidate]:
        found = [self.written]
        options: dict[Reading, list[Candidate]] = {}
        for cut in self._cuts:
            # Roots whose options cost the same, as in a loop, take the same one.
            alike: dict[tuple[Expr, ...], list[list[Candidate]]] = {}
            for reading in cut.readings:
                if reading not in options:
                    options[reading] = self._options(reading, paths, prune)
                costs = tuple(option.cost for option in options[reading])
                alike.setdefault(costs, []).append(options[reading])
            partials = [Candidate((), cut.fixed)]
            for roots in alike.values():
                ways = [_joined(picks) for picks in zip(*roots, strict=True)]
                partials = prune([_joined([a, b]) for a in partials for b in ways])
            found += [candidate for candidate in partials if candidate.rewrites]
        return prune(found)

    def _options(
        self, reading: Reading, paths: _Paths, prune: _Prune
    ) -> list[Candidate]:
        """The ways to compute one root, the written one first."""
        written = []
        if set(reading.opened).isdisjoint(self.region.optional):
            written = [Candidate((), total(self._written[x] for x in reading.opened))]
            if _is_one_loop(reading):
                return written
        fixed = total(map(self.prices.around, reading.terms))
        if not reading.is_plain:
            fixed += self.prices.model.check(product(reading.root.shape))
        options = [Candidate((Rewrite(reading, ()),), fixed)]
        for term in reading.terms:
            times = _REVIEWED if _is_always_reviewed(reading, term) else 1
            ways = [(times * cost, path) for cost, path in paths(term)]
            options = prune([_extended(x, *way) for x in options for way in ways])
        return prune(written + options)

    def _valid_cuts(self) -> Iterator[_Cut]:
        optional = self.region.optional
        free = self.region.inner.difference(optional)
        known: dict[tuple[Node, ...], Reading] = {}
        for count in range(len(optional) + 1):
            for dissolved in combinations(optional, count):
                cut = self._cut(free.union(dissolved), set(dissolved))
                if cut is not None:
                    same = (
                        known.setdefault((r.root, *r.opened), r) for r in cut.readings
                    )
                    yield _Cut(cut.fixed, list(same))

    def _cut(self, openable: set[Node], dissolved: set[Node]) -> _Cut | None:
        """None unless the nodes dissolve into all their consumers."""
        needed = set(self.region.roots)
        fixed, readings = [], []
        for node in reversed(self.nodes):
            if node not in needed:
                continue
            if node in dissolved:
                return None
            if not is_contraction(node):
                fixed.append(self._written[node])
                needed.update(linear_operands(node))
                continue
            reading = read(node, openable, self.survey)
            if reading is None:
                return None
            readings.append(reading)
            for term in reading.terms:
                factors = (*term.arrays, *term.scalars)
                needed.update(f.node for f in factors if f.role is not Role.INVERSE)
        return _Cut(total(fixed), readings[::-1])


def _extended(option: Candidate, cost: ExprLike, path: Path) -> Candidate:
    """One root's candidate, with a path for its next term."""
    ((reading, paths),) = option.rewrites
    return Candidate((Rewrite(reading, (*paths, path)),), option.cost + cost)


def _joined(parts: Sequence[Candidate]) -> Candidate:
    rewrites = (rewrite for part in parts for rewrite in part.rewrites)
    return Candidate(tuple(rewrites), total(part.cost for part in parts))


def _pareto(candidates: list[Candidate]) -> list[Candidate]:
    survivors = undominated(candidates, lambda candidate: candidate.cost, nonempty=True)
    if len(survivors) > MAX_SURVIVORS:
        raise _TooMany
    return survivors


def _is_always_reviewed(reading: Reading, term: Term) -> bool:
    """The estimate of the error loosens with each step through a network."""
    is_deep = len(term.arrays) > _MOST_ESTIMATED and term.chain is None
    has_tensors = any(len(factor.axes) > 2 for factor in term.arrays)
    return (
        is_deep and has_tensors and rounds(reading.root.dtype) and not reading.is_plain
    )


def _is_one_loop(reading: Reading) -> bool:
    """Whether the written form fuses into one pass over its largest factor."""
    (term,) = reading.terms
    for node in reading.opened:
        if isinstance(node, Contract):
            held = {label for labels in node.labels for label in labels}
            if node is reading.root or held != set(node.result_labels):
                return False
    covers = any(len(factor.axes) == len(term.extents) for factor in term.arrays)
    return covers and not reading.has_diagonal
