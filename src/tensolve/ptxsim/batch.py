"""The state of a launch, of a batch of its blocks, and of each team of threads."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from math import prod
from typing import TypeAlias

import numpy as np

from tensolve.driver import Dim3
from tensolve.ptxsim.barriers import Barriers, CopyGroups, Mbarrier
from tensolve.ptxsim.clocks import WARP, Clocks
from tensolve.ptxsim.errors import Deadlock, Race
from tensolve.ptxsim.formats import Array
from tensolve.ptxsim.memory import Heap, Memory, Region, aligned
from tensolve.ptxsim.records import WARPGROUP, Records, shared_slots
from tensolve.ptxsim.syntax import Function, Variable
from tensolve.ptxsim.tensorcores import TensorCores

Special: TypeAlias = Callable[["Team"], Array | int]

_REGISTER_FILE = 1 << 16


@dataclass
class Launch:
    heap: Heap
    kernel: Function
    is_cooperative: bool
    stack_bytes: int
    grid: Dim3
    block: Dim3
    parameters: Region
    shared: range
    addresses: dict[Variable, int]
    most_steps: int
    records: dict[Region, Records] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.threads = aligned(prod(self.block), WARP)
        self.published = np.zeros(prod(self.grid), np.int64)


class Batch:
    def __init__(self, launch: Launch, blocks: range) -> None:
        self.launch, self.blocks = launch, blocks
        threads, cooperative = launch.threads, launch.is_cooperative
        ids = np.arange(len(blocks) * threads)
        self.clocks = Clocks(blocks, threads, launch.published, cooperative)
        spaces = {
            "param": launch.parameters,
            "shared": Region("shared memory", launch.shared, ids // threads),
            "local": Region("local memory", range(launch.stack_bytes), ids),
        }
        slots = shared_slots(threads, cooperative)
        self.memory = Memory(launch.heap, spaces, self.clocks, launch.records, slots)
        self.exited = ids % threads >= prod(launch.block)
        self.barriers = Barriers(self.clocks, self.exited, cooperative)
        self.mbarriers: dict[int, Mbarrier] = {}
        self.copies, self.bulk_copies = CopyGroups(len(ids)), CopyGroups(len(ids))
        self.timeouts = 0
        """How often all threads have waited at once; then each ``try_wait`` fails."""
        size = WARPGROUP if cooperative else len(ids)
        self.teams = [
            Team(self, ids[at : at + size]) for at in range(0, len(ids), size)
        ]
        fair_share = min(_REGISTER_FILE // threads // 8 * 8, 256)
        limit = launch.kernel.directives.get("maxnreg", (fair_share,))[0]
        self.register_limits, self.spare_registers = np.full(len(ids), limit), 0
        self._steps = 0

    def exit(self, ids: Array) -> None:
        self.exited[ids] = True
        self.clocks.tick()
        self.barriers.settle()

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > self.launch.most_steps:
            name = self.launch.kernel.name
            raise Deadlock(f"{name} still runs after {self._steps - 1} basic blocks")

    def check_nothing_runs(self) -> None:
        unfinished = {
            "a bulk load": any(m.copies for m in self.mbarriers.values()),
            "a bulk store": self.bulk_copies.unfinished,
            "a wgmma": any(team.tensor_cores.unfinished for team in self.teams),
        }
        for what, found in unfinished.items():
            if found:
                raise Race(
                    f"block {self.blocks[0]} of {self.launch.kernel.name} "
                    f"gives up its shared memory with no wait for {what}"
                )


class Team:
    """Threads that run as one vector."""

    def __init__(self, batch: Batch, ids: Array) -> None:
        self.batch, self.ids = batch, ids
        self.span = slice(int(ids[0]), int(ids[-1]) + 1)
        self.tensor_cores = TensorCores()
        self._specials: dict[str, Array] = {}
        self._given_up: dict[Hashable, int] = {}
        self.stalled_at: tuple[int, int] | None = None
        """The time and the count of timeouts when its threads last all waited."""

    def gives_up(self, wait: Hashable) -> bool:
        """Whether a wait may fail now: each does once for each timeout of the batch."""
        is_due = self._given_up.get(wait, 0) < self.batch.timeouts
        self._given_up[wait] = self.batch.timeouts
        return is_due

    def special(self, name: str) -> Array:
        if name not in self._specials:
            value = np.atleast_1d(SPECIALS[name](self)).astype(np.uint32)
            self._specials[name] = value[:1] if (value == value[0]).all() else value
        return self._specials[name]


def _position(axis: int, shape: Dim3, linear: Array) -> Array:
    return np.unravel_index(linear % prod(shape), shape, order="F")[axis]


def _axis_registers(axis: int) -> dict[str, Special]:
    def thread(team: Team) -> Array:
        launch = team.batch.launch
        return _position(axis, launch.block, team.ids % launch.threads)

    def block(team: Team) -> Array:
        launch, first = team.batch.launch, team.batch.blocks[0]
        return _position(axis, launch.grid, first + team.ids // launch.threads)

    name = "xyz"[axis]
    return {
        f"%tid.{name}": thread,
        f"%ctaid.{name}": block,
        f"%ntid.{name}": lambda team: team.batch.launch.block[axis],
        f"%nctaid.{name}": lambda team: team.batch.launch.grid[axis],
    }


SPECIALS: dict[str, Special] = {
    **_axis_registers(0),
    **_axis_registers(1),
    **_axis_registers(2),
    "WARP_SZ": lambda team: WARP,
    "%laneid": lambda team: team.ids % WARP,
    "%warpid": lambda team: team.ids % team.batch.launch.threads // WARP,
    "%lanemask_eq": lambda team: 1 << team.ids % WARP,
    "%lanemask_lt": lambda team: (1 << team.ids % WARP) - 1,
    "%lanemask_le": lambda team: (2 << team.ids % WARP) - 1,
    "%lanemask_ge": lambda team: -1 << team.ids % WARP,
    "%lanemask_gt": lambda team: -2 << team.ids % WARP,
}
