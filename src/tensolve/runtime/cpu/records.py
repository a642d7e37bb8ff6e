"""The script's side of a subroutine's activation record."""

from collections.abc import Iterator, Mapping
from typing import Any

from tensolve.graph.nodes import DType
from tensolve.program.activation import HOLDS, WORDS, slot_offset
from tensolve.program.steps import Buffer, Handler, Subroutine, Window
from tensolve.runtime.bytecode import Cell, Op
from tensolve.runtime.operands import Memory, Operands

_ALIGNMENT = 64

Buffers = Mapping[tuple[str, int], Memory]


class Record:
    """It lies in a temporary block, which windows on its words keep alive."""

    def __init__(self, operands: Operands, step: Subroutine) -> None:
        writer = self._writer = operands.writer
        self._operands, self._slots = operands, step.slots
        below = -slot_offset(step.slots - 1)
        below += -below % _ALIGNMENT
        start, size = writer.register(), writer.number(below + WORDS + step.words_bytes)
        self._owner = writer.create(Op.TEMPORARY, start, size)
        writer.emit(Op.CLEAR, start, writer.number(below + WORDS))
        self.header = writer.compute(Op.ADD, start, writer.number(below))

    def hold_interrupts(self) -> None:
        self._writer.emit(Op.STORE, self._at(HOLDS), self._writer.number(1))

    def fill(self, slot: int, memory: Memory, capacity: Cell) -> None:
        address = self._at(slot_offset(slot))
        self._writer.emit(Op.FILL, address, memory.owner, memory.data, capacity)

    def claim(self, slot: int, dtype: DType) -> Memory:
        data, address = self._writer.register(), self._at(slot_offset(slot))
        return Memory(self._writer.create(Op.CLAIM, data, address), data, dtype)

    def release(self) -> None:
        self._writer.emit(Op.EMPTY, self.header, self._writer.number(self._slots))
        self._writer.vacate(Op.RECYCLE, self._owner)

    def passed(self, handler: Handler) -> Buffers:
        """Bind the symbols that a handler is given, and find its arrays."""
        for symbol, offset in handler.given:
            value = self._writer.compute(Op.LOAD, self._at(WORDS + offset))
            self._operands.bind(symbol, value)
        found: dict[tuple[str, int], Memory] = {}
        for x in _buffers((handler.call.arguments, handler.call.keywords)):
            if x.role == "slot":
                found[x.role, x.index] = self.claim(x.index, x.dtype)
            elif x.role == "words":
                data = self._at(WORDS + x.index)
                found[x.role, x.index] = Memory(self._owner, data, x.dtype)
        return found

    def hand_back(self, handler: Handler, memory: Buffers) -> None:
        for x in handler.call.returns:
            self.fill(x.index, memory[x.role, x.index], self._writer.number(0))
        for symbol, offset in handler.bound:
            value = self._operands.size(symbol.expr)
            self._writer.emit(Op.STORE, self._at(WORDS + offset), value)

    def _at(self, offset: int) -> Cell:
        return self._operands.arithmetic(
            Op.ADD, self.header, self._writer.number(offset)
        )


def _buffers(value: Any) -> Iterator[Buffer]:
    if isinstance(value, Window):
        yield value.start.buffer
    elif isinstance(value, tuple):
        for item in value:
            yield from _buffers(item)
