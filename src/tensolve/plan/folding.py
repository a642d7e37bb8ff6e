"""When a chain of views stops being folded into one index, and a link is stored.

Kernels work out indices in 64 bits. Sums and products may wrap on the way, but a
division or a comparison needs its true operands, so all of an index has to fit.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tensolve.graph.nodes import (
    Concatenate,
    Gather,
    Graph,
    Iota,
    Node,
    Reshape,
    Update,
    View,
)
from tensolve.graph.traverse import rewrite
from tensolve.index import Access, Lookup, cost, peak
from tensolve.index.propagation import reads
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.equations import declare
from tensolve.symbolic import Condition, Expr, Loop, Symbol, product

_MOST_COST = 24
"""The divisions and lookups that may pile up in an index."""

_MOST_TERMS = 32
"""Offsets add up along a chain, and each division has to prove things of them all."""

_LARGEST = 2**60
"""Short of 64 bits, as the back ends fold an index again with strides and lanes."""

_LONGEST = 2**48
"""No memory holds more elements, so no extent, step or offset is larger."""

_INT64 = np.dtype(np.int64)


class Folding:
    """Judges the links of chains, and notes for which sizes its answers hold."""

    def __init__(self, assumptions: Assumptions, names: Mapping[Node, str]) -> None:
        self._assumptions, self._names = assumptions, names
        self._ceilings: dict[Symbol, int] = {}

    def obstacle(self, link: Node, access: Access) -> str | None:
        """Why a link that is read at ``access`` may not pass that on to its operands.

        The first link always may, so storing one is always a remedy.
        """
        if not isinstance(link, View | Reshape | Gather | Concatenate):
            return None
        terms = max((len(x.terms) for x in access.coordinates), default=0)
        if isinstance(link, Reshape) and terms > _MOST_TERMS:
            return "would make its operand's index too long"
        before = cost(access)
        if not before and _stays_inside(access):
            return None
        inner = reads(declare(link, self._names), access)
        if before and max(map(cost, inner)) > max(before, _MOST_COST):
            return "would make its operand's index too costly"
        values = (value for read in inner for value in read.expressions)
        if not self._fits(list(map(_without_lookups, values))):
            return "would make its operand's index too large"
        return None

    def reaches_base(self, update: Update, access: Access) -> bool:
        """Whether a target's whole chain folds. That of ``write_by_table`` does."""
        chain = _links(update.target)
        if len(chain) <= 2:
            return True
        for link in chain:
            if self.obstacle(link, access):
                return False
            access = reads(declare(link, self._names), access)[0]
        return True

    def _fits(self, values: list[Expr]) -> bool:
        if peak(values, lambda _: _LONGEST, _LONGEST) <= _LARGEST:
            return True
        # A product of sizes fits only so far: admit as much growth as there is room.
        present = self._assumptions.value

        def ceiling(symbol: Symbol, doublings: int) -> int:
            value = present(symbol)
            grown = _LONGEST if value is None else max(abs(value), 1) << doublings
            return min(grown, _LONGEST)

        def overflows(doublings: int) -> bool:
            return peak(values, lambda x: ceiling(x, doublings), _LONGEST) > _LARGEST

        room = bisect_left(range(_LONGEST.bit_length()), True, key=overflows) - 1
        if room < 0:
            return False
        for symbol in _symbols(values):
            known = self._ceilings.get(symbol, _LONGEST)
            self._ceilings[symbol] = min(known, ceiling(symbol, room))
        return True

    def assume(self) -> None:
        """Make the sizes that the answers hold for conditions of the program."""
        for symbol, ceiling in sorted(self._ceilings.items()):
            if ceiling < _LONGEST:
                self._assumptions.holds(Condition.at_least(ceiling, symbol.expr))
                self._assumptions.holds(Condition.at_least(symbol.expr, -ceiling))


def _stays_inside(access: Access) -> bool:
    """An affine index is in range at every corner, so no term outgrows its array.

    But a loop that the data may cut to one iteration can have any step.
    """
    weights = (weight for value in access.coordinates for _, weight in value.terms)
    return not access.guards and all(abs(weight) <= _LONGEST for weight in weights)


def _without_lookups(value: Expr) -> Expr:
    """Only a lookup's range counts. Its own index is judged as a read of the table."""
    lookups = (atom for atom in value.atoms if isinstance(atom, Lookup))
    return value.substitute({x: Loop(x.key, x.extent).expr for x in lookups})


def _symbols(values: Sequence[Expr]) -> set[Symbol]:
    """With those in the extents of loops."""
    atoms = {atom for value in values for atom in value.atoms}
    extents = [loop.extent for value in values for loop in value.loops]
    inner = _symbols(extents) if extents else set()
    return {atom for atom in atoms if isinstance(atom, Symbol)} | inner


def _links(node: Node) -> list[View | Reshape | Gather]:
    chain = []
    while isinstance(node, View | Reshape | Gather):
        chain.append(node)
        node = node.operand
    return chain


def write_by_table(graph: Graph, updates: Collection[Update]) -> Graph:
    """Let those updates look up their places, since a target cannot be stored.

    The table is the target's chain over the base's flat positions. That is a value,
    whose links can be stored.
    """
    chosen = iter([node in updates for node in graph.nodes if isinstance(node, Update)])

    def rule(node: Node) -> Iterator[Node]:
        if not (isinstance(node, Update) and next(chosen)):
            yield node
            return
        base, where = node.base, node.location
        size = (product(base.shape),)
        table = Iota(size, _INT64, location=where)
        places: Node = Reshape(base.shape, _INT64, table, location=where)
        for link in reversed(_links(node.target)):
            places = replace(link, dtype=_INT64, operand=places)
        flat = Reshape(size, base.dtype, base, location=where)
        target = Gather(places.shape, base.dtype, flat, (places,), location=where)
        yield replace(node, target=target)

    return rewrite(graph, rule)
