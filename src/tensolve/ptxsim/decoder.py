"""From one instruction to a closure that runs it.

The function that decodes an opcode takes each modifier that it understands. One
that is left over refuses the instruction, so nothing is ever silently ignored.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tensolve.ptxsim.batch import SPECIALS
from tensolve.ptxsim.bindings import Bindings
from tensolve.ptxsim.errors import UnsupportedPtx
from tensolve.ptxsim.formats import DTYPES, PAIRS, Array, bits_of
from tensolve.ptxsim.frame import Frame, Source, Step, Target
from tensolve.ptxsim.syntax import (
    Address,
    Instruction,
    Operand,
    Register,
    Variable,
    number,
)

Handler: TypeAlias = Callable[["Decoder"], Step]


@dataclass(frozen=True)
class Opcode:
    handler: Handler
    since: int
    is_cooperative: bool


OPCODES: dict[str, Opcode] = {}


def decodes(
    *names: str, since: int = 0, cooperative: bool = False
) -> Callable[[Handler], Handler]:
    """Register the decoder of opcodes that exist from the target ``sm_<since>`` on."""

    def register(handler: Handler) -> Handler:
        OPCODES.update(dict.fromkeys(names, Opcode(handler, since, cooperative)))
        return handler

    return register


def nothing(frame: Frame) -> None:
    """The step of an instruction that only waits, or only gives a hint."""


def on_halves(function: Callable[..., Array], type: str) -> Callable[..., Array]:
    """Extend a function of 16-bit values to ``type``, if that packs two."""
    if type not in PAIRS:
        return function
    dtype = DTYPES[PAIRS[type]]

    def paired(*operands: Array) -> Array:
        arrays = map(np.ascontiguousarray, np.broadcast_arrays(*operands))
        return function(*(array.view(dtype) for array in arrays)).view(np.uint32)

    return paired


class Decoder:
    def __init__(self, bindings: Bindings, instruction: Instruction) -> None:
        self.bindings, self.scope = bindings, instruction.scope
        self.operands = instruction.operands
        self.modifiers = instruction.opcode.split(".")
        self.name = ""
        self.reads: list[int] = []
        self.writes: list[int] = []
        self.arrival: Step | None = None
        """What threads do before they wait at the gate."""
        self.gate: Source | None = None
        """Which threads may run the instruction now."""

    def decode(self) -> Step:
        words = self.modifiers
        for length in (3, 2, 1):
            self.name, self.modifiers = ".".join(words[:length]), words[length:]
            if opcode := OPCODES.get(self.name):
                break
        else:
            raise UnsupportedPtx("unknown instruction")
        if opcode.since > self.bindings.capability:
            raise UnsupportedPtx(f"the target is older than sm_{opcode.since}")
        self.bindings.routine.is_cooperative |= opcode.is_cooperative
        step = opcode.handler(self)
        if self.modifiers:
            raise UnsupportedPtx(f"unknown modifier .{self.modifiers[0]}")
        return step

    def take(self, *options: str) -> str | None:
        """Remove and give the first modifier that is one of the options."""
        for modifier in self.modifiers:
            if modifier in options:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def need(self, *options: str) -> str:
        if modifier := self.take(*options):
            return modifier
        raise UnsupportedPtx(f"expected one of .{' .'.join(options)}")

    def space(self, *options: str) -> str | None:
        """The state space; without clusters, each kind of shared memory is the same."""
        spellings = [m for m in self.modifiers if m.partition("::")[0] in options]
        taken = self.take(*spellings)
        return taken and taken.partition("::")[0]

    def exactly(self, count: int) -> list[Operand]:
        if len(self.operands) != count:
            raise UnsupportedPtx(f"expected {count} operands")
        return self.operands

    def items(self, operand: Operand, count: int) -> list[str]:
        items = [operand] if isinstance(operand, str) else operand
        if isinstance(items, Address) or len(items) != count:
            raise UnsupportedPtx(f"expected {count} values in {operand}")
        return items

    def integer(self, operand: Operand) -> int:
        return int(number(self.items(operand, 1)[0], "s64")[0])

    def find(self, operand: Operand) -> Register | Variable | None:
        return self.scope.find(self.items(operand, 1)[0])

    def slot(self, operand: Operand, bits: int, uses: list[int]) -> tuple[int, int]:
        """The number and width of a register that holds at least ``bits``."""
        register = self.find(operand)
        if not isinstance(register, Register):
            raise UnsupportedPtx(f"{operand} is not a register")
        if register.bits < bits or (bits == 1) != (register.bits == 1):
            raise UnsupportedPtx(f"{operand} does not hold {bits} bits")
        uses.append(slot := self.bindings.slot(register))
        return slot, register.bits

    def source(self, operand: Operand, type: str) -> Source:
        (name,), dtype = self.items(operand, 1), DTYPES[type]
        if name[0] == "!":
            positive = self.source(name[1:], "pred")
            return lambda frame: ~positive(frame)
        if name in SPECIALS:
            return lambda frame: frame.team.special(name).astype(dtype, copy=False)
        symbol, _, offset = name.partition("+")
        found = None if name[0] in "-0123456789" else self.scope.find(symbol)
        if found is None:
            constant = number(name, type)
            return lambda frame: constant
        if isinstance(found, Variable):
            place, shift = self.bindings.place(found), self.integer(offset or "0")
            return lambda frame: np.array([place(frame) + shift]).astype(dtype)
        slot, bits = self.slot(name, bits_of(type), self.reads)
        if bits > bits_of(type):
            whole, low = DTYPES[f"u{bits}"], DTYPES[f"u{bits_of(type)}"]
            return lambda frame: (
                frame.registers[slot].view(whole).astype(low).view(dtype)
            )

        def read(frame: Frame) -> Array:
            value: Array = frame.registers[slot]
            return value if value.dtype is dtype else value.view(dtype)

        return read

    def target(self, operand: Operand, type: str) -> Target:
        if operand == "_":
            return lambda frame, value: None
        slot, bits = self.slot(operand, bits_of(type), self.writes)

        def write(frame: Frame, value: Array) -> None:
            if slot in frame.merges:
                old = frame.registers[slot].view(value.dtype)
                value = np.where(frame.active.mask, value, old)
            frame.registers[slot] = value

        if bits == bits_of(type):
            return write
        kind = "s" if type[0] == "s" else "u"
        narrow, wide = DTYPES[f"{kind}{bits_of(type)}"], DTYPES[f"{kind}{bits}"]
        return lambda frame, value: write(frame, value.view(narrow).astype(wide))

    def address(self, operand: Operand) -> Source:
        """Addresses as signed 64-bit integers."""
        if not isinstance(operand, Address):
            raise UnsupportedPtx(f"{operand} is not an address")
        base, offset = self.find(operand.base), operand.offset
        if isinstance(base, Register) and base.bits == 32:
            short, wrapped = self.source(operand.base, "u32"), offset % 2**32
            return lambda frame: (short(frame) + wrapped).astype(np.int64)
        long = self.source(operand.base, "s64")
        return (lambda frame: long(frame) + offset) if offset else long

    def compute(
        self, result: str, types: Sequence[str], function: Callable[..., Array]
    ) -> Step:
        """The step that sets the first operand to a function of the others."""
        first, *others = self.exactly(1 + len(types))
        sources = list(map(self.source, others, types))
        write = self.target(first, result)
        match sources:
            case [a]:
                return lambda f: write(f, function(a(f)))
            case [a, b]:
                return lambda f: write(f, function(a(f), b(f)))
        return lambda f: write(f, function(*[source(f) for source in sources]))
