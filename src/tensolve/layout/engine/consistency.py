"""Arc consistency: drop the values that no solution of some check can use.

No predicate is asked the same thing twice, and no revision is done twice, so a
problem that repeats one pattern pays for it once.
"""

from collections import deque
from collections.abc import Hashable, Iterable
from itertools import product
from math import prod

from tensolve.layout.engine.effort import EVALUATION, Effort
from tensolve.layout.engine.network import Component, Factor, Group

Values = frozenset[Hashable]

# A check over three or more open groups waits until it has this few combinations.
MAX_COMBINATIONS = 1 << 14


class Memo:
    """Answers of predicates and results of revisions, shared by a whole solve."""

    def __init__(self, effort: Effort) -> None:
        self.spend = effort.spend
        self._answers: dict[tuple[int, tuple[Hashable, ...]], bool] = {}
        self._listed: dict[tuple[int, ...], tuple[tuple[Hashable, ...], Values]] = {}
        self._revisions: dict[Hashable, tuple[Values, ...]] = {}

    def holds(self, check: Factor, values: tuple[Hashable, ...]) -> bool:
        key = id(check.function), values
        answer = self._answers.get(key)
        self.spend(EVALUATION if answer is None else 1)
        if answer is None:
            answer = self._answers[key] = bool(check.function(*values))
        return answer

    def listed(self, group: Group) -> tuple[tuple[Hashable, ...], Values]:
        """A group's whole domain, in order and as a set."""
        key = tuple(group.domains)
        if key not in self._listed:
            ordered: dict[Hashable, None] = {}
            for value in group:
                self.spend(len(key))
                ordered[value] = None
            self._listed[key] = tuple(ordered), frozenset(ordered)
        return self._listed[key]

    def supported(
        self, check: Factor, slots: tuple[int, ...], live: tuple[Values, ...]
    ) -> tuple[Values, ...]:
        """The part of each live set that appears in a solution of ``check``.

        ``slots`` says which of the sets each argument of the check comes from.
        """
        key = id(check.function), slots, live
        if key in self._revisions:
            return self._revisions[key]
        kept: list[set[Hashable]] = [set() for _ in live]
        for position, values in enumerate(live):
            for value in values - kept[position]:
                for row in product(*live[:position], (value,), *live[position + 1 :]):
                    if self.holds(check, tuple([row[slot] for slot in slots])):
                        for keep, support in zip(kept, row, strict=True):
                            keep.add(support)
                        break
        result = self._revisions[key] = tuple(map(frozenset, kept))
        return result


class Domains:
    """The live values of a component's groups, with a trail to undo changes."""

    def __init__(self, component: Component, memo: Memo) -> None:
        self._component = component
        self._memo = memo
        self.live = {group: memo.listed(group)[1] for group in component.groups}
        self.trail: list[tuple[Group, Values]] = []

    def ordered(self, group: Group) -> list[Hashable]:
        live, listed = self.live[group], self._memo.listed(group)[0]
        self._memo.spend(1 + len(listed) // 4)
        return [value for value in listed if value in live]

    def start(self) -> bool:
        """Make every check consistent; false if a group is left with no value."""
        # Unary checks are cheap, and spare the others most of their questions.
        checks = sorted(self._component.checks, key=lambda check: len(check.scope))
        return all(self.live.values()) and self._propagate(checks)

    def restrict(self, group: Group, values: Values) -> bool:
        """Narrow one group and draw the consequences; false on a contradiction."""
        self._set(group, values)
        return bool(values) and self._propagate(group.checks)

    def undo(self, mark: int) -> None:
        while len(self.trail) > mark:
            group, self.live[group] = self.trail.pop()

    def _set(self, group: Group, values: Values) -> None:
        self.trail.append((group, self.live[group]))
        self.live[group] = values

    def _propagate(self, checks: Iterable[Factor]) -> bool:
        queue = deque(checks)
        queued = set(queue)
        while queue:
            check = queue.popleft()
            self._memo.spend(2 * len(check.scope))
            groups = list(dict.fromkeys(check.scope))
            live = tuple([self.live[group] for group in groups])
            if len(groups) <= 2 or _is_narrow(live):
                slots = tuple(map(groups.index, check.scope))
                kept = self._memo.supported(check, slots, live)
                for group, before, after in zip(groups, live, kept, strict=True):
                    if not after:
                        return False
                    if len(after) < len(before):
                        self._set(group, after)
                        self._memo.spend(len(group.checks) // 8)
                        woken = [c for c in group.checks if c not in queued]
                        queued.update(woken)
                        queue.extend(woken)
            queued.remove(check)
        return True


def _is_narrow(live: tuple[Values, ...]) -> bool:
    sizes = [len(values) for values in live if len(values) > 1]
    return len(sizes) <= 2 or prod(sizes) <= MAX_COMBINATIONS
