"""One function being run by many threads at once.

A register is an array with an element for each thread, or a single element while
all threads agree. Arrays are never changed in place, so registers may share them.
Threads that branch apart wait at different basic blocks. The block of lowest rank
runs next, which brings them together again as early as can be.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tensolve.ptxsim.batch import Team
from tensolve.ptxsim.errors import KernelFault
from tensolve.ptxsim.formats import POISON, Array
from tensolve.ptxsim.syntax import Function, Instruction, Variable

Step: TypeAlias = Callable[["Frame"], None]
Source: TypeAlias = Callable[["Frame"], Array]
Target: TypeAlias = Callable[["Frame", Array], None]

RETURN = -1
"""The rank of the place where threads leave a function."""

_UNSET = {
    bits: np.full(bits // 8, POISON, np.uint8).view(f"u{bits // 8}")
    for bits in (8, 16, 32, 64)
} | {1: np.ones(1, bool)}


@dataclass
class Block:
    gate: tuple[Source, Instruction] | None = None
    """Says which threads may enter; the others wait and ask again."""
    steps: list[tuple[Step, Instruction]] = field(default_factory=list)
    choice: Source | None = None
    """Picks among the successors, if there are several."""
    successors: list[int] = field(default_factory=list)


@dataclass(eq=False)
class Routine:
    """A decoded function."""

    function: Function
    blocks: list[Block] = field(default_factory=list)
    register_bits: list[int] = field(default_factory=list)
    lasting: set[int] = field(default_factory=set)
    """The registers that carry a value from one block to another."""
    locals: dict[Variable, int] = field(default_factory=dict)
    frame_bytes: int = 0
    callees: list[Routine] = field(default_factory=list)
    variables: dict[Variable, None] = field(default_factory=dict)
    """The others that it or its callees name, in order."""
    is_cooperative: bool = False
    """Whether warps take roles, so that the order they run in matters."""

    @cached_property
    def stack_bytes(self) -> int:
        return self.frame_bytes + max((c.stack_bytes for c in self.callees), default=0)


class Threads:
    """Some of a team's threads; never none."""

    def __init__(self, mask: Array, count: int) -> None:
        self.mask, self.count = mask, count

    @cached_property
    def index(self) -> Array | slice:
        return slice(None) if self.count == len(self.mask) else self.mask.nonzero()[0]

    def where(self, condition: Array) -> Threads | None:
        if len(condition) == 1:
            return self if condition[0] else None
        mask = self.mask & condition
        count = int(np.count_nonzero(mask))
        if count == self.count:
            return self
        return Threads(mask, count) if count else None

    def without(self, some: Threads) -> Threads:
        return Threads(self.mask ^ some.mask, self.count - some.count)


class Frame:
    def __init__(
        self, team: Team, routine: Routine, threads: Threads, base: int = 0
    ) -> None:
        self.team, self.batch, self.routine = team, team.batch, routine
        self.base = base
        """Where this function's variables start in local memory."""
        self.registers: list[Any] = [_UNSET[bits] for bits in routine.register_bits]
        self.paths = {0: threads}
        self.active = threads
        self.merges: set[int] | range = set()
        """The registers in which a write must keep the values of inactive threads."""
        self._remaining = threads.count

    @property
    def ids(self) -> Array:
        """The active threads' numbers in the batch."""
        return self.team.ids[self.active.index]

    def gather(self, value: Array) -> Array:
        """An element for each active thread."""
        if len(value) == 1:
            return value.repeat(self.active.count)
        return value[self.active.index]

    def scatter(self, values: Array) -> Array:
        """The inverse of ``gather``."""
        if len(values) == len(self.active.mask):
            return np.ascontiguousarray(values)
        spread = np.zeros(len(self.active.mask), values.dtype)
        spread[self.active.index] = values
        return spread

    def cases(self, *values: Array) -> Iterator[tuple[list[int], Array]]:
        """Each distinct row of operands among the active threads, and who has it."""
        ids, index = self.ids, self.active.index
        columns = [value if len(value) == 1 else value[index] for value in values]
        if all(len(c) == 1 or not np.count_nonzero(c != c[0]) for c in columns):
            yield [int(column[0]) for column in columns], ids
            return
        rows = np.stack([self.gather(value).astype(np.int64) for value in values], 1)
        for row in np.unique(rows, axis=0):
            yield row.tolist(), ids[(rows == row).all(axis=1)]

    def run_guarded(self, condition: Array, step: Step) -> None:
        active, merges = self.active, self.merges
        chosen = active.where(condition)
        if chosen is active:
            step(self)
        elif chosen:
            self.active, self.merges = chosen, range(len(self.registers))
            step(self)
            self.active, self.merges = active, merges

    def advance(self) -> bool:
        """Run one basic block, unless every thread has to wait."""
        for rank in sorted(self.paths):
            block, waiting = self.routine.blocks[rank], self.paths[rank]
            threads = self._admit(block, waiting)
            if threads is None:
                continue
            if threads is waiting:
                del self.paths[rank]
            else:
                self.paths[rank] = waiting.without(threads)
            self._run(block, threads)
            return True
        return False

    def waits(self) -> list[str]:
        return [
            f"{self.batch.clocks.name_thread(int(self.team.ids[threads.index][0]))} "
            f"waits at {gate[1]}"
            for rank, threads in self.paths.items()
            if (gate := self.routine.blocks[rank].gate)
        ]

    def _admit(self, block: Block, threads: Threads) -> Threads | None:
        if block.gate is None:
            return threads
        gate, instruction = block.gate
        self.active = threads
        try:
            return threads.where(gate(self))
        except KernelFault as fault:
            raise self._located(fault, instruction) from None

    def _run(self, block: Block, threads: Threads) -> None:
        self.batch.count_step()
        self.active = threads
        together = threads.count == self._remaining
        self.merges = range(0) if together else self.routine.lasting
        for step, instruction in block.steps:
            try:
                step(self)
            except KernelFault as fault:
                raise self._located(fault, instruction) from None
        if block.choice is None:
            self._send(threads, block.successors[0])
            return
        choice = block.choice(self)
        if choice.dtype != bool:
            for number, rank in enumerate(block.successors):
                self._send(threads.where(choice == number), rank)
        elif (taken := threads.where(choice)) is None:
            self._send(threads, block.successors[0])
        else:
            if taken is not threads:
                self._send(threads.without(taken), block.successors[0])
            self._send(taken, block.successors[1])

    def _send(self, threads: Threads | None, rank: int) -> None:
        if threads is None:
            return
        if rank == RETURN:
            self._remaining -= threads.count
            if self.routine.function.is_kernel:
                self.batch.exit(self.team.ids[threads.index])
        elif there := self.paths.get(rank):
            joined = there.mask | threads.mask
            self.paths[rank] = Threads(joined, there.count + threads.count)
        else:
            self.paths[rank] = threads

    def _located(self, fault: KernelFault, instruction: Instruction) -> KernelFault:
        name = self.routine.function.name
        return type(fault)(f"{fault}\n  in {name}, {instruction}")
