"""Matrix chains, priced in vector-lane slots.

An x-by-y times y-by-z product takes ``x * y * z`` slots, with the vectorised extent
rounded up to whole vectors. That extent is z, or y when the right operand is read
transposed.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import replace

from tensolve.order.bracketing import Bracket, Bracketing, bracketings, intervals
from tensolve.order.dominance import exact, undominated
from tensolve.records import dataclass
from tensolve.symbolic import Expr, ExprLike, Symbol, TooComplex, as_expr, symbol, total

MOST_PLANNED = 256
"""The matrices that the dynamic program takes: under 3 million splits."""


@dataclass(frozen=True)
class Survivor:
    """A cost that no other dominates, and every order that attains it."""

    cost: Expr
    orders: tuple[Bracketing, ...]


@dataclass(frozen=True)
class Chain:
    """Matrix ``i`` is ``extents[i]`` by ``extents[i + 1]``, after any transpose.

    Literal extents are always padded to whole vectors. Symbolic ones are too under
    ``pad_symbols``, which makes costs exact but no longer plain polynomials.
    """

    extents: tuple[ExprLike, ...]
    transposed: frozenset[int] = frozenset()
    lanes: int = 8
    pad_symbols: bool = False

    @staticmethod
    def of(
        extents: Iterable[ExprLike | str],
        transposed: Iterable[int] = (),
        lanes: int = 8,
    ) -> Chain:
        """A chain whose extents may be names."""
        values = tuple(symbol(x) if isinstance(x, str) else x for x in extents)
        return Chain(values, frozenset(transposed), lanes)

    def __post_init__(self) -> None:
        vars(self).update(
            extents=tuple(map(exact, self.extents)),
            transposed=frozenset(map(operator.index, self.transposed)),
            lanes=operator.index(self.lanes),
        )
        if len(self.extents) < 2:
            raise ValueError("a chain needs at least two extents")
        for extent in self.extents:
            if (as_expr(extent).constant or 0) < 0:
                raise ValueError(f"extent {extent} is negative")
        if self.lanes < 1:
            raise ValueError(f"lanes must be at least 1, not {self.lanes}")
        for position in sorted(self.transposed - set(range(len(self)))):
            raise ValueError(
                f"no matrix {position} to transpose: they run from 0 to {len(self) - 1}"
            )

    def __len__(self) -> int:
        return len(self.extents) - 1

    def at(self, sizes: Mapping[str, int]) -> Chain:
        """The same chain with a literal for each named size."""
        extents = []
        for extent in map(as_expr, self.extents):
            symbols = [atom for atom in extent.atoms if isinstance(atom, Symbol)]
            extents.append(extent.evaluate({s: sizes[s.name] for s in symbols}))
        return replace(self, extents=tuple(extents))

    def cost(self, order: Bracketing) -> Expr:
        """The lane slots that ``order`` takes."""
        slots: list[ExprLike] = []
        runs: list[tuple[int, int]] = []
        pending: list[tuple[Bracketing, bool]] = [(order, False)]
        seen = 0
        while pending:
            part, opened = pending.pop()
            if not isinstance(part, Bracket):
                if part != seen or seen == len(self):
                    break
                runs.append((seen, seen + 1))
                seen += 1
            elif opened:
                (split, stop), (start, _) = runs.pop(), runs.pop()
                slots.append(self._slots(part, start, split, stop))
                runs.append((start, stop))
            else:
                pending += [(part, True), (part.right, False), (part.left, False)]
        else:
            if seen == len(self):
                return total(slots)
        raise ValueError(f"{order} does not list matrices 0 to {len(self) - 1} in turn")

    def survivors(self, *, nonempty: bool = False) -> list[Survivor]:
        """The Pareto set of all orders. The work grows as 4 to the chain's length."""
        orders: dict[Expr, list[Bracketing]] = {}
        for order in bracketings(len(self)):
            orders.setdefault(self.cost(order), []).append(order)
        costs = undominated(orders, as_expr, nonempty=nonempty)
        return [Survivor(cost, tuple(orders[cost])) for cost in costs]

    def best(self, *, nonempty: bool = False) -> Bracketing | None:
        """The order that is cheapest at every size, by the cubic dynamic program.

        None if some run of matrices has no split that dominates its others, which
        cannot happen with literal extents.
        """
        if len(self) > MOST_PLANNED:
            raise TooComplex(
                f"{len(self)} matrices are past the limit of {MOST_PLANNED}"
            )
        table: dict[tuple[int, int], tuple[ExprLike, Bracketing]] = {
            (start, start + 1): (0, start) for start in range(len(self))
        }
        for start, stop in intervals(len(self)):
            splits = []
            for split in range(start + 1, stop):
                (before, left), (after, right) = table[start, split], table[split, stop]
                order = Bracket(left, right)
                cost = before + after + self._slots(order, start, split, stop)
                splits.append((cost, order))
            winners = undominated(splits, lambda entry: entry[0], nonempty=nonempty)
            if len(winners) > 1:
                return None
            table[start, stop] = winners[0]
        return table[0, len(self)][1]

    def _slots(self, product: Bracket, start: int, split: int, stop: int) -> ExprLike:
        x, y, z = self.extents[start], self.extents[split], self.extents[stop]
        if product.flipped:
            x, z, across = z, x, not self._is_transposed(product.left)
        else:
            across = self._is_transposed(product.right)
        return x * self._padded(y) * z if across else x * y * self._padded(z)

    def _is_transposed(self, operand: Bracketing) -> bool:
        if isinstance(operand, Bracket):
            return operand.flipped
        return operand in self.transposed

    def _padded(self, extent: ExprLike) -> ExprLike:
        if isinstance(extent, int) or self.pad_symbols or extent.constant is not None:
            return (extent + (self.lanes - 1)) // self.lanes * self.lanes
        return extent
