"""How a block's threads share a loop nest, as a problem for the layout engine.

The nest is seen as a matrix. Each row is a *task*, one iteration of the loops
outside all reductions, and goes to a *team* of threads. The *members* of the team
share the columns, which are the iterations of the loops directly inside.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import ceil

from tensolve.codegen.cuda.dealing import Pair, in_lines, powers_below, thread_steps
from tensolve.codegen.cuda.estimates import SECTOR_BYTES, sectors
from tensolve.layout import Tiled
from tensolve.layout.base import LANES, THREADS
from tensolve.layout.engine import Effort, Problem
from tensolve.layout.memory import LINE_BYTES

TASKS, MEMBERS = 0, 1

# In cycles of one multiprocessor.
_LATENCY = 500
_SECTOR, _LINE = 2.5, 1
_STEP = 8
_SHUFFLE, _THROUGH_SHARED = 4, 16

_ROOMY_BYTES = 16 * 1024
"""A block that keeps more leaves too few warps, or overflows the cache."""


@dataclass(frozen=True)
class Demands:
    """``tasks`` and ``length`` count vectors, whose shape is ``vector``.

    ``accesses`` has the bytes between rows and between columns of each one.
    ``kept_bytes`` of a task are used again, from shared memory or from the cache.
    """

    tasks: int
    length: int
    vector: Pair
    accesses: tuple[Pair, ...]
    folds: int
    in_order: bool
    kept_bytes: int
    multiprocessors: int


@dataclass(frozen=True)
class Teams:
    """What follows from the solver's answer."""

    layout: Tiled
    vector: Pair

    @cached_property
    def _steps(self) -> list[tuple[int, ...]]:
        rows, columns = self.layout.base_tile
        return thread_steps(self.layout, (rows, columns))

    def count(self, axis: int) -> int:
        """How many teams a block has, or members a team."""
        return self.layout.base_tile[axis] // self.vector[axis]

    def images(self, axis: int) -> list[int]:
        """What each bit of a thread's number adds to its team's, or its member's."""
        return [step[axis] // self.vector[axis] for step in self._steps]

    @property
    def partners(self) -> list[int]:
        """The bits of a thread's number in which the members of a team differ."""
        bits = zip(powers_below(THREADS), self.images(MEMBERS), strict=True)
        return [bit for bit, image in bits if image]


@lru_cache(maxsize=256)
def form_teams(demands: Demands) -> Teams:
    vector = demands.vector
    along = TASKS if vector[TASKS] > 1 else MEMBERS
    options = dict.fromkeys(
        Teams(in_lines((THREADS // members, members), vector, fast, along), vector)
        for members in powers_below(2 * THREADS)
        for fast in (MEMBERS, TASKS)
    )
    problem = Problem()
    teams = problem.variable("threads", list(options))
    if demands.in_order:
        reason = "a loop that runs in order stays on one thread"
        problem.require([teams], lambda x: x.count(MEMBERS) == 1, reason)
    problem.cost([teams], lambda x: _cycles(x, demands))
    return problem.solve(effort=Effort.unlimited())[teams]


def _cycles(teams: Teams, demands: Demands) -> float:
    blocks = ceil(demands.tasks / teams.count(TASKS))
    warps = ceil(blocks / demands.multiprocessors) * THREADS / LANES
    rows, columns = teams.layout.base_tile
    traffic = sum(
        cost * sectors(teams.layout, (rows, columns), steps, size)
        for steps in demands.accesses
        for size, cost in ((SECTOR_BYTES, _SECTOR), (LINE_BYTES, _LINE))
    )
    step = warps * (_STEP + traffic)
    if teams.count(TASKS) * demands.kept_bytes > _ROOMY_BYTES:
        step *= 2 + teams.count(TASKS) / THREADS
    merging = sum(_SHUFFLE if x < LANES else _THROUGH_SHARED for x in teams.partners)
    steps = ceil(demands.length / teams.count(MEMBERS))
    return steps * (_LATENCY + step) + warps * demands.folds * merging
