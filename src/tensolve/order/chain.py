"""Matrix chains, and their orders under a cost model."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tensolve.order.bracketing import Bracket, Bracketing, check_listed
from tensolve.order.costs import CostModel, LaneSlots
from tensolve.order.dominance import exact
from tensolve.order.search import Path, Step, neighbouring_steps, search
from tensolve.symbolic import (
    Atom,
    Expr,
    ExprLike,
    Symbol,
    TooComplex,
    as_expr,
    symbol,
    total,
)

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

    With no ``model``, costs are lane slots. Literal extents are then padded to whole
    vectors, and under ``pad_symbols`` symbolic ones too, which makes costs exact but
    no longer plain polynomials.
    """

    extents: tuple[ExprLike, ...]
    transposed: frozenset[int] = frozenset()
    lanes: int = 8
    pad_symbols: bool = False
    model: CostModel | None = None

    @staticmethod
    def of(
        extents: Iterable[ExprLike | str],
        transposed: Iterable[int] = (),
        lanes: int = 8,
        model: CostModel | None = None,
    ) -> Chain:
        """A chain whose extents may be names."""
        values = tuple(symbol(x) if isinstance(x, str) else x for x in extents)
        return Chain(values, frozenset(transposed), lanes, model=model)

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

    @cached_property
    def cost_model(self) -> CostModel:
        return self.model or LaneSlots(self.lanes, self.pad_symbols)

    def at(self, sizes: Mapping[str, int]) -> Chain:
        """The same chain with a literal for each named size."""
        return self.evaluate({x: sizes[x.name] for x in symbols_in(self.extents)})

    def evaluate(self, sizes: Mapping[Atom, int]) -> Chain:
        extents = (as_expr(extent).evaluate(sizes) for extent in self.extents)
        return replace(self, extents=tuple(extents))

    def cost(self, order: Bracketing, *, written: bool = False) -> Expr:
        """What ``order`` takes. The ``written`` one needs no checks."""
        costs: list[ExprLike] = [0 if written else self._check]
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
                costs.append(self._product(part, start, split, stop))
                costs.append(0 if written else self._scan(start, stop))
                runs.append((start, stop))
            else:
                pending += [(part, True), (part.right, False), (part.left, False)]
        else:
            if seen == len(self):
                return total(costs)
        raise ValueError(f"{order} does not list matrices 0 to {len(self) - 1} in turn")

    def survivors(self, *, nonempty: bool = False) -> list[Survivor]:
        """The Pareto set of all orders. The work grows as 4 to the chain's length."""
        check_listed(len(self))
        orders: dict[Expr, list[Bracketing]] = {}
        for cost, path in self.paths(nonempty=nonempty, ties=True):
            orders.setdefault(as_expr(cost + self._check), []).append(_order(path))
        return [Survivor(cost, tuple(equals)) for cost, equals in orders.items()]

    def best(self, *, nonempty: bool = False) -> Bracketing | None:
        """The order that is cheapest at every size, by the cubic dynamic program.

        None if some run of matrices has no split that dominates its others, which
        cannot happen with literal extents.
        """
        found = self.paths(nonempty=nonempty, decisive=True)
        return _order(found[0][1]) if found else None

    def paths(self, **options: bool) -> list[tuple[ExprLike, Path]]:
        """What ``search`` finds, without the check of the result."""
        if (count := len(self)) > MOST_PLANNED:
            raise TooComplex(f"{count} matrices are past the limit of {MOST_PLANNED}")
        return search(count, neighbouring_steps(range(count)), self.step, **options)

    def step(self, step: Step) -> ExprLike:
        """What it costs a new order to join two neighbouring runs."""
        split, stop = step.left.bit_length(), step.right.bit_length()
        start = split - step.left.bit_count()
        across = stop == split + 1 and split in self.transposed
        x, y, z = self.extents[start], self.extents[split], self.extents[stop]
        return self.cost_model.product(x, y, z, across) + self._scan(start, stop)

    @property
    def _check(self) -> ExprLike:
        return self.cost_model.check(self.extents[0] * self.extents[-1])

    def _scan(self, start: int, stop: int) -> ExprLike:
        if stop - start == len(self):
            return 0
        return self.cost_model.scan(self.extents[start] * self.extents[stop])

    def _product(self, product: Bracket, start: int, split: int, stop: int) -> ExprLike:
        x, y, z = self.extents[start], self.extents[split], self.extents[stop]
        if product.flipped:
            x, z, across = z, x, not self._is_transposed(product.left)
        else:
            across = self._is_transposed(product.right)
        return self.cost_model.product(x, y, z, across)

    def _is_transposed(self, operand: Bracketing) -> bool:
        if isinstance(operand, Bracket):
            return operand.flipped
        return operand in self.transposed


def symbols_in(extents: Iterable[ExprLike]) -> list[Symbol]:
    atoms = (atom for extent in extents for atom in as_expr(extent).atoms)
    return [atom for atom in dict.fromkeys(atoms) if isinstance(atom, Symbol)]


def _order(path: Path) -> Bracketing:
    made: dict[int, Bracketing] = {}
    for step in path:
        left, right = (made.pop(group, group.bit_length() - 1) for group in step)
        made[step.group] = Bracket(left, right)
    return made[path[-1].group] if path else 0
