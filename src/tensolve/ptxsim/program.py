"""From a parsed module to routines: basic blocks of closures, ranked for running."""

from __future__ import annotations

import re
from functools import lru_cache

import tensolve.ptxsim.instructions  # noqa: F401  Registers the opcodes.
from tensolve.ptxsim.bindings import Bindings
from tensolve.ptxsim.decoder import Decoder
from tensolve.ptxsim.errors import KernelFault, UnsupportedPtx
from tensolve.ptxsim.flow import running_order
from tensolve.ptxsim.formats import Array
from tensolve.ptxsim.frame import RETURN, Block, Frame, Routine, Source, Step
from tensolve.ptxsim.memory import aligned
from tensolve.ptxsim.syntax import (
    Function,
    Instruction,
    Operand,
    Scope,
    parse,
)

_JUMPS = ("bra", "bra.uni", "brx.idx", "brx.idx.uni", "ret", "ret.uni", "exit")
_FRAME_ALIGN = 16


class Program:
    def __init__(self, text: str) -> None:
        self.module = parse(text)
        target = re.fullmatch(r"sm_(\d+)a?", self.module.target)
        if target is None:
            raise UnsupportedPtx(f"unknown target {self.module.target!r}")
        self.capability = int(target[1])
        self._routines: dict[str, Routine | None] = {}
        self.kernels = {
            name: self.routine(name)
            for name, function in self.module.functions.items()
            if function.is_kernel
        }

    def routine(self, name: str) -> Routine:
        if name not in self.module.functions:
            raise UnsupportedPtx(f"the module does not define {name}")
        if name not in self._routines:
            self._routines[name] = None
            builder = RoutineBuilder(self, self.module.functions[name])
            self._routines[name] = builder.build()
        if routine := self._routines[name]:
            return routine
        raise UnsupportedPtx(f"{name} is recursive")


@lru_cache(maxsize=32)
def load_program(text: str) -> Program:
    return Program(text)


class RoutineBuilder:
    def __init__(self, program: Program, function: Function) -> None:
        self.routine = Routine(function)
        self._bindings = Bindings(
            self.routine, program.module, program.capability, program.routine
        )
        self._blocks = [Block()]
        self._defined: set[int] = set()
        """The registers written so far in the last block."""
        self._labelled: dict[int, int] = {}
        """Blocks by the position of their first instruction."""
        self._jumps: list[tuple[Block, list[int]]] = []

    def build(self) -> Routine:
        routine, body = self.routine, self.routine.function.body
        if not routine.function.is_kernel:
            for variable in (*routine.function.parameters, *routine.function.results):
                self._bindings.local(variable)
        scopes = {
            outer for scope in {i.scope for i in body} for outer in scope.outwards()
        }
        labels = {position for scope in scopes for position in scope.labels.values()}
        for position, instruction in enumerate(body):
            if position in labels:
                self._labelled[position] = self._begin()
            try:
                self._add(instruction)
            except UnsupportedPtx as refusal:
                raise UnsupportedPtx(f"{refusal} ({instruction})") from None
        self._blocks[-1].successors = [RETURN]
        for block, positions in self._jumps:
            block.successors += [self._labelled.get(at, RETURN) for at in positions]
        routine.blocks = _ranked(self._blocks)
        routine.frame_bytes = aligned(routine.frame_bytes, _FRAME_ALIGN)
        return routine

    def _begin(self, falls_through: bool = True) -> int:
        if falls_through:
            self._blocks[-1].successors.append(len(self._blocks))
        self._blocks.append(Block())
        self._defined = set()
        return len(self._blocks) - 1

    def _add(self, instruction: Instruction) -> None:
        decoder = Decoder(self._bindings, instruction)
        guard = decoder.source(instruction.guard, "pred") if instruction.guard else None
        if instruction.opcode in _JUMPS:
            self._add_jump(decoder, instruction, guard)
            return
        step = decoder.decode()
        if decoder.gate:
            self._add_gated(decoder, instruction, guard, step, decoder.gate)
        elif guard:
            self._note(decoder.reads + decoder.writes, decoder.writes)
            self._blocks[-1].steps.append(
                (lambda frame: frame.run_guarded(guard(frame), step), instruction)
            )
        else:
            self._note(decoder.reads, decoder.writes)
            self._blocks[-1].steps.append((step, instruction))

    def _add_gated(
        self,
        decoder: Decoder,
        instruction: Instruction,
        guard: Source | None,
        step: Step,
        gate: Source,
    ) -> None:
        """Threads wait only at the start of a block, so a guard becomes a branch."""
        before = self._blocks[-1]
        if guard:
            self._begin()
        if decoder.arrival:
            self._blocks[-1].steps.append((decoder.arrival, instruction))
        self._begin()
        self._note(decoder.reads, decoder.writes)
        self._blocks[-1].gate = (gate, instruction)
        self._blocks[-1].steps.append((step, instruction))
        if guard:
            before.choice = guard
            before.successors.insert(0, self._begin())

    def _add_jump(
        self, decoder: Decoder, instruction: Instruction, guard: Source | None
    ) -> None:
        block, scope = self._blocks[-1], instruction.scope
        block.choice = guard
        if instruction.opcode.startswith("bra"):
            positions = [_label(scope, decoder.exactly(1)[0])]
        elif instruction.opcode.startswith("brx") and guard is None:
            index, table = decoder.exactly(2)
            tables = [
                s.tables[str(table)] for s in scope.outwards() if str(table) in s.tables
            ]
            if not tables:
                raise UnsupportedPtx(f"{table} is not a table of labels")
            positions = [_label(scope, name) for name in tables[0]]
            block.choice = _within(decoder.source(index, "u32"), len(positions))
        elif instruction.opcode.startswith("ret") or (
            instruction.opcode == "exit" and self.routine.function.is_kernel
        ):
            positions = [RETURN]
        else:
            raise UnsupportedPtx("unknown kind of jump")
        self._note(decoder.reads, [])
        self._jumps.append((block, positions))
        self._begin(falls_through=guard is not None)

    def _note(self, reads: list[int], writes: list[int]) -> None:
        self.routine.lasting.update(set(reads) - self._defined)
        self._defined.update(writes)


def _label(scope: Scope, name: Operand) -> int:
    for outer in scope.outwards():
        if str(name) in outer.labels:
            return outer.labels[str(name)]
    raise UnsupportedPtx(f"there is no label {name}")


def _within(source: Source, count: int) -> Source:
    def checked(frame: Frame) -> Array:
        index = source(frame)
        if frame.gather(index).max() >= count:
            raise KernelFault(f"a jump leaves its table of {count} labels")
        return index

    return checked


def _ranked(blocks: list[Block]) -> list[Block]:
    """The reachable blocks in running order, with jumps to empty ones passed on."""

    def destination(number: int) -> int:
        seen = set()
        while number != RETURN and number not in seen:
            block = blocks[number]
            if block.steps or block.choice:
                break
            seen.add(number)
            number = block.successors[0]
        return number

    successors = [list(map(destination, block.successors)) for block in blocks]
    order = running_order([[n for n in row if n != RETURN] for row in successors])
    ranks = {number: rank for rank, number in enumerate(order)} | {RETURN: RETURN}
    for number in order:
        blocks[number].successors = [ranks[n] for n in successors[number]]
    return [blocks[number] for number in order]
