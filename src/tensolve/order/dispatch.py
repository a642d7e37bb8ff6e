"""Choosing among orders once the sizes are known. The written order wins ties."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Generic, Literal, Protocol, TypeVar, cast

from tensolve.order.bracketing import Bracketing, left_to_right
from tensolve.order.chain import Chain, symbols_in
from tensolve.order.dominance import undominated
from tensolve.symbolic import Atom, Condition, Expr, ExprLike, as_expr

T = TypeVar("T", bound=Hashable)


class Problem(Protocol[T]):
    """Orders of any kind, whose costs hold just for nonzero extents if ``nonempty``."""

    written: T
    extents: Sequence[ExprLike]
    nonempty: bool

    def cost(self, order: T) -> Expr: ...

    def survivors(self, limit: int) -> list[T] | None:
        """The written order competes, and comes first. None if they are too many."""

    def plan(self, sizes: Mapping[Atom, int]) -> T:
        """The cheapest order at these sizes."""


def action(chain: Chain, written: Bracketing) -> Literal["keep", "rewrite", "dispatch"]:
    """Whether the written order always wins, another does, or the sizes decide."""
    orders = _ChainProblem(chain, written).survivors(len(chain)) or []
    if len(orders) > 1:
        return "dispatch"
    return "keep" if orders[0] is written else "rewrite"


def pick(
    costs: Sequence[Expr], sizes: Mapping[Atom, int]
) -> tuple[int, list[Condition]]:
    """The earliest cheapest cost, and conditions that hold just where it is that."""
    values = [cost.evaluate(sizes) for cost in costs]
    winner = values.index(min(values))
    conditions = [Condition.below(costs[winner], cost) for cost in costs[:winner]]
    conditions += [Condition.at_least(c, costs[winner]) for c in costs[winner + 1 :]]
    return winner, conditions


class Dispatcher(Generic[T]):
    """The cheapest order for each call, of a chain or of any other problem.

    With up to ``limit`` factors in a product, the ``candidates`` are found once and a
    call only evaluates their costs. Where they are None, each new shape is planned.
    """

    def __init__(
        self,
        chain: Chain | Problem[T],
        written: Bracketing | None = None,
        limit: int = 5,
    ) -> None:
        if isinstance(chain, Chain):
            self.chain = replace(chain, pad_symbols=True)
            chain = cast(Problem[T], _ChainProblem(self.chain, written))
        self.problem = problem = chain
        self.written = problem.written
        orders = problem.survivors(limit)
        self.candidates = {x: problem.cost(x) for x in orders} if orders else None
        self._symbols = symbols_in(problem.extents)
        self._plan = lru_cache(maxsize=256)(lambda sizes: problem.plan(dict(sizes)))

    def choose(self, sizes: Mapping[str, int]) -> T:
        values: dict[Atom, int] = {x: sizes[x.name] for x in self._symbols}
        winner, _ = self.select(values)
        # A dominated written order can still tie, at some sizes.
        orders = self.written, winner
        return min(orders, key=lambda x: self.problem.cost(x).evaluate(values))

    def select(self, sizes: Mapping[Atom, int]) -> tuple[T, list[Condition]]:
        """The cheapest order, and conditions on the sizes under which it stays so."""
        extents = list(map(as_expr, self.problem.extents))
        nonempty = [Condition.at_least(n, 1) for n in extents if self.problem.nonempty]
        for condition in nonempty:
            if not condition.holds(sizes):
                return self.written, [~condition]
        if self.candidates is None:
            winner = self._plan(tuple((x, sizes[x]) for x in self._symbols))
            return winner, [Condition.equal(n, n.evaluate(sizes)) for n in extents]
        at, cheapest = pick(list(self.candidates.values()), sizes)
        winner = list(self.candidates)[at]
        return winner, cheapest if winner is self.written else cheapest + nonempty


class _ChainProblem:
    def __init__(self, chain: Chain, written: Bracketing | None) -> None:
        self.chain, self.extents = chain, chain.extents
        self.nonempty = chain.cost_model.nonempty
        self.written = left_to_right(len(chain)) if written is None else written
        self.cost(self.written)  # Refuses an order of some other chain.

    def cost(self, order: Bracketing) -> Expr:
        return self.chain.cost(order, written=order == self.written)

    def survivors(self, limit: int) -> list[Bracketing] | None:
        """A longer chain has them if the symbolic dynamic program decides."""
        rivals: Iterable[Bracketing]
        if len(self.chain) <= limit:
            rivals = (x.orders[0] for x in self.chain.survivors(nonempty=self.nonempty))
        elif (best := self.chain.best(nonempty=self.nonempty)) is not None:
            rivals = [best]
        else:
            return None
        return undominated([self.written, *rivals], self.cost, nonempty=self.nonempty)

    def plan(self, sizes: Mapping[Atom, int]) -> Bracketing:
        literal = _ChainProblem(self.chain.evaluate(sizes), self.written)
        survivors = literal.survivors(limit=0)
        assert survivors, "numbers always have a least"
        return survivors[0]
