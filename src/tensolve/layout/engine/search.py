"""Finding the preferred solution of one component, without recursion.

A dive takes the best value on offer for each group and lists no domain further than
it must. Only a dead end starts the complete search, which keeps arc consistency.
"""

from collections.abc import Hashable, Iterable
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from tensolve.layout.engine.consistency import Domains, Memo
from tensolve.layout.engine.model import Rank
from tensolve.layout.engine.network import Assignment, Component, Group, Offer

# Three keys that order proposals and never tie; then the offer, its value, and the
# value that it was given.
Proposal = tuple[Rank, int, int, Offer, Hashable, Hashable]


class Agenda:
    """A heap of the values on offer, given what has been decided."""

    def __init__(self, groups: Iterable[Group], memo: Memo) -> None:
        self._spend = memo.spend
        self.heap: list[Proposal] = []
        self._serial = count()
        for group in groups:
            for offer in group.incoming:
                if offer.given is None:
                    self.add(offer, None)

    def add(self, offer: Offer, premise: Hashable) -> None:
        ranked = offer.propose() if offer.given is None else offer.propose(premise)
        for rank, value in ranked:
            self._spend(2)
            serial = next(self._serial)
            heappush(self.heap, (rank, offer.order, serial, offer, value, premise))


def satisfy(component: Component, memo: Memo) -> Assignment | None:
    """The preferred solution of a component, or None if it has none."""
    return _dive(component, memo) or _Search(component, memo).run()


def _dive(component: Component, memo: Memo) -> Assignment | None:
    chosen: Assignment = {}
    agenda = Agenda(component.groups, memo)

    def take(group: Group, value: Hashable) -> bool:
        chosen[group] = value
        for check in group.checks:
            memo.spend(1)
            values = tuple([chosen[g] for g in check.scope if g in chosen])
            if len(values) == len(check.scope) and not memo.holds(check, values):
                del chosen[group]
                return False
        for offer in group.outgoing:
            if offer.target not in chosen:
                agenda.add(offer, value)
        return True

    for group in component.groups:
        while agenda.heap and len(chosen) < len(component.groups):
            _, _, _, offer, value, _ = heappop(agenda.heap)
            if offer.target not in chosen and offer.target.admits(value):
                take(offer.target, value)
        if group not in chosen and not any(take(group, value) for value in group):
            return None
    return chosen


class _Decision(NamedTuple):
    """A guess, and the state to return to if it fails."""

    group: Group
    value: Hashable
    trail_mark: int
    spent_mark: int
    cursor: int


class _Search:
    """Binary branching: a group takes a value or, failing that, loses it.

    Groups whose guesses failed are decided first from then on, so that a local
    conflict is not retried under every combination of unrelated guesses.
    """

    def __init__(self, component: Component, memo: Memo) -> None:
        self.groups, self.memo = component.groups, memo
        self.domains = Domains(component, memo)
        self.agenda = Agenda(self.groups, memo)
        self.spent: list[Proposal] = []
        self.troubled: dict[Group, None] = {}
        self.cursor = 0  # every group before this one is decided

    def run(self) -> Assignment | None:
        domains = self.domains
        if not domains.start():
            return None
        self._announce(self.groups)
        decisions: list[_Decision] = []
        while guess := self._next_guess():
            group, value = guess
            self.memo.spend(4 + len(self.troubled) // 4)
            mark = len(domains.trail)
            decisions.append(
                _Decision(group, value, mark, len(self.spent), self.cursor)
            )
            consistent = domains.restrict(group, frozenset([value]))
            if not consistent:
                self.troubled.pop(group, None)
                self.troubled[group] = None
            while not consistent:
                if not decisions:
                    return None
                group, value, mark, spent_mark, self.cursor = decisions.pop()
                domains.undo(mark)
                while len(self.spent) > spent_mark:
                    heappush(self.agenda.heap, self.spent.pop())
                consistent = domains.restrict(group, domains.live[group] - {value})
            self._announce(dict.fromkeys(group for group, _ in domains.trail[mark:]))
        return {group: domains.ordered(group)[0] for group in self.groups}

    def _is_open(self, group: Group) -> bool:
        return len(self.domains.live[group]) > 1

    def _announce(self, changed: Iterable[Group]) -> None:
        """Put on the agenda what the newly decided groups propose."""
        for group in changed:
            if not self._is_open(group):
                (value,) = self.domains.live[group]
                for offer in group.outgoing:
                    if self._is_open(offer.target):
                        self.agenda.add(offer, value)

    def _next_guess(self) -> tuple[Group, Hashable] | None:
        for group in reversed(self.troubled):
            if self._is_open(group):
                return group, self._best_value(group)
        live = self.domains.live
        while self.agenda.heap:
            self.memo.spend(2)
            proposal = heappop(self.agenda.heap)
            *_, offer, value, premise = proposal
            if offer.given is not None and live[offer.given] != {premise}:
                continue  # made under a guess since undone
            self.spent.append(proposal)
            if self._is_open(offer.target) and value in live[offer.target]:
                return offer.target, value
        while self.cursor < len(self.groups):
            if self._is_open(group := self.groups[self.cursor]):
                return group, self.domains.ordered(group)[0]
            self.cursor += 1
        return None

    def _best_value(self, group: Group) -> Hashable:
        live = self.domains.live
        agenda = Agenda([group], self.memo)
        for offer in group.incoming:
            if offer.given is not None and not self._is_open(offer.given):
                agenda.add(offer, *live[offer.given])
        offered = (
            value for *_, value, _ in sorted(agenda.heap) if value in live[group]
        )
        return next(offered, self.domains.ordered(group)[0])
