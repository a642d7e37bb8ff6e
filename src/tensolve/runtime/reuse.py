"""Serving new sizes with a program that was planned for others.

A program is right wherever its firm conditions hold. Its preferences only say where
it is the best, and a call that nearly meets them does not wait for a better one. The
more programs a function has needed, the further each may be from the best.

Those sizes then keep that program, so equal calls give equal bits. What is chosen
depends on the function's earlier calls alone, never on a clock or on the disk cache.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tensolve.graph.warnings import WATCHFUL
from tensolve.runtime.cache import MOST_PROGRAMS, Executable, Sizes, all_hold
from tensolve.symbolic import Cheaper, Condition, Preference

_MOST_SLACK = 32.0
"""The factor by which sizes may miss a threshold, near which two plans tie."""

_REGRET_PER_PROGRAM, _MOST_REGRET = 0.25, 2.0
"""How many times the least cost an order of products may have."""


class _Use(NamedTuple):
    """A program, the sizes that it was planned for, and those that it now serves."""

    program: Executable
    planned: Sizes
    preferences: tuple[Condition, ...]

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return *_firm(self.program), *self.preferences


class ProgramReuse:
    """For one graph. ``load`` gives the best program for some sizes.

    ``regret`` is what the orders that were planned for its first sizes cost at its
    second, as a multiple of the least.
    """

    def __init__(
        self,
        load: Callable[[Sizes], Executable],
        regret: Callable[[Sizes, Sizes], float],
    ) -> None:
        self._load, self._regret = load, regret
        self._uses: deque[_Use] = deque(maxlen=MOST_PROGRAMS)
        self.needed = 0

    def program_for(self, sizes: Sizes, needed: int) -> Executable:
        """``needed`` counts the programs of all the function's graphs so far."""
        use = self._twin(sizes) or self._near_enough(sizes, needed) or self._best(sizes)
        self._uses.append(use)
        return replace(use.program, conditions=use.conditions)

    def _twin(self, sizes: Sizes) -> _Use | None:
        """A call that watches for errors must compute as one that does not."""
        if WATCHFUL not in sizes:
            return None
        for use in self._uses:
            if all_hold(use.conditions, {**sizes, WATCHFUL: use.planned[WATCHFUL]}):
                planned = {**use.planned, WATCHFUL: sizes[WATCHFUL]}
                twin = _Use(self._load(planned), planned, use.preferences)
                return twin if all_hold(twin.conditions, sizes) else None
        return None

    def _near_enough(self, sizes: Sizes, needed: int) -> _Use | None:
        slack = min(4**needed / 2, _MOST_SLACK)
        most_regret = min(1 + _REGRET_PER_PROGRAM * needed, _MOST_REGRET)
        found: list[tuple[float, _Use]] = []
        for use in {use.program: use for use in self._uses}.values():
            wanted = _preferences(use.program)
            eased = use._replace(
                preferences=tuple(
                    _eased(x, sizes, most_regret if type(x) is Cheaper else slack)
                    for x in wanted
                )
            )
            if all_hold(eased.conditions, sizes):
                has_orders = is_for_one_shape(use.program)
                regret = self._regret(use.planned, sizes) if has_orders else 1
                found.append((regret, eased))
        near = (x for x in found if x[0] <= most_regret)
        return min(near, key=lambda x: x[0], default=(0, None))[1]

    def _best(self, sizes: Sizes) -> _Use:
        program = self._load(sizes)
        self.needed += 1
        return _Use(program, sizes, _preferences(program))


def is_for_one_shape(program: Executable) -> bool:
    """Whether it has orders that are planned shape by shape, and so pins extents."""
    return any(x.relation == "==" for x in _preferences(program))


def _eased(preference: Preference, sizes: Sizes, slack: float) -> Condition:
    if preference.relation != "==":
        return preference.within(slack)
    return Preference(
        preference.value - preference.value.evaluate(dict(sizes.items())), "=="
    )


def _preferences(program: Executable) -> tuple[Preference, ...]:
    return tuple(x for x in program.conditions if isinstance(x, Preference))


def _firm(program: Executable) -> tuple[Condition, ...]:
    return tuple(x for x in program.conditions if not isinstance(x, Preference))
