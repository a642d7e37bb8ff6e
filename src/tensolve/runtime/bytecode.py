"""The language of the native entry.

A script is an int64 array: a header, the first values of the frame, then
instructions, each ``op, count, operands...``. Every operand is the number of a
cell in the frame, which holds an integer, an address or a Python object.

An instruction can *fail*, which jumps to the last ``ELSE``, or *raise*, which
leaves the script unless the last ``CATCH`` matches; none matches what a signal
handler raised. A new reference always lands in an *owned* cell, and leaving the
script, by any way, drops them all. That is the whole of our reference counting.

A routine that ``ACTIVATE`` calls may call back into the script, at a *handler*. That
runs on the same frame until it meets ``RESUME`` or raises, and drops nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum, auto
from typing import Any, NewType, TypeAlias

import numpy as np
from numpy.typing import NDArray


class Op(IntEnum):
    """Operands are described by the interpreter's method of the same name."""

    ELSE = auto()
    CATCH = auto()
    IF = auto()
    DECLINE = auto()
    RETURN = auto()
    RAISE = auto()

    ADD = auto()
    MULTIPLY = auto()
    ADD_CAPPED = auto()
    MULTIPLY_CAPPED = auto()
    DIVIDE = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    SAME = auto()
    DIFFERENT = auto()
    AT_LEAST = auto()
    LOAD = auto()
    STORE = auto()
    COUNT_DOWN = auto()
    FLAG = auto()
    RECALL = auto()
    REMEMBER = auto()

    FORM = auto()
    ARGUMENT = auto()
    ERRORS_PASS = auto()
    ITEM = auto()
    ATTRIBUTE = auto()
    INHERITED = auto()
    CALL = auto()
    LIBRARY = auto()
    APPLY = auto()
    TUPLE = auto()
    LIST = auto()
    BOX = auto()
    UNBOX = auto()
    HAS_TYPE = auto()
    HAS_ENTRY = auto()
    EQUALS = auto()
    DIFFERS = auto()
    DROP = auto()

    ARRAY = auto()
    EXTENT = auto()
    STRIDE = auto()
    HAS_STRIDE = auto()
    WRITABLE = auto()
    DISJOINT = auto()
    NEW_ARRAY = auto()
    WINDOW = auto()
    UNLOCK = auto()
    TEMPORARY = auto()
    CLEAR = auto()
    RECYCLE = auto()
    LAUNCH = auto()

    ACTIVATE = auto()
    RESUME = auto()
    FILL = auto()
    CLAIM = auto()
    EMPTY = auto()


class Header(IntEnum):
    """The first words of a script. The frame's sections follow in this order."""

    OWNED = 0
    """How many cells are owned."""
    PRESET = 1
    """How many cells have a first value: the owned, then the constants."""
    LIST = 2
    """The first cell after the registers, where operands are lined up for a call."""
    CELLS = 3


LARGEST = (1 << 63) - 1
"""The largest integer that a cell holds."""

DECLINE = 0
"""The place of an instruction that declines the call; a script starts after it.

Until the first ``ELSE``, failures lead here.
"""

Cell = NewType("Cell", int)
"""A place in one of the sections, times four, plus the section."""

_OWNED, _CONSTANT, _REGISTER, _LITERAL = range(4)

Script: TypeAlias = tuple[NDArray[np.int64], list[Any]]
"""The words, and the objects whose addresses are among them."""


class Writer:
    """Instructions and cells, numbered at the end by ``finish``."""

    def __init__(self) -> None:
        self._words: list[int] = []
        self._constants: list[int] = []
        self._numbers: dict[int, Cell] = {}
        self._objects: dict[int, Any] = {}
        self._owned = self._registers = self._longest = 0
        self._vacant: list[Cell] = []
        self.emit(Op.DECLINE)

    def number(self, value: int) -> Cell:
        if value not in self._numbers:
            self._numbers[value] = cell = self.label()
            self._constants[cell >> 2] = value
        return self._numbers[value]

    def object(self, value: Any) -> Cell:
        self._objects[id(value)] = value
        return self.number(id(value))

    def label(self) -> Cell:
        """A place in the instructions, to be fixed by ``place``."""
        self._constants.append(0)
        return Cell((len(self._constants) - 1) << 2 | _CONSTANT)

    def place(self, label: Cell) -> None:
        self._constants[label >> 2] = len(self._words)

    def register(self) -> Cell:
        self._registers += 1
        return Cell((self._registers - 1) << 2 | _REGISTER)

    def emit(self, op: Op, *operands: Cell) -> None:
        self._longest = max(self._longest, len(operands))
        self._words += (op << 2 | _LITERAL, len(operands) << 2 | _LITERAL, *operands)

    def compute(self, op: Op, *operands: Cell) -> Cell:
        """An instruction whose first operand is a new register."""
        result = self.register()
        self.emit(op, result, *operands)
        return result

    def reserve(self) -> Cell:
        """An empty owned cell."""
        if self._vacant:
            return self._vacant.pop()
        self._owned += 1
        return Cell((self._owned - 1) << 2 | _OWNED)

    def create(self, op: Op, *operands: Cell) -> Cell:
        """An instruction whose first operand is an empty owned cell."""
        result = self.reserve()
        self.emit(op, result, *operands)
        return result

    def copy(self, target: Cell, source: Cell) -> None:
        self.emit(Op.ADD, target, source, self.number(0))

    def move(self, target: Cell, source: Cell) -> None:
        """A reference, to an empty owned cell from one that is then used again."""
        self.copy(target, source)
        self.copy(source, self.number(0))
        self._vacant.append(source)

    def jump(self, label: Cell) -> None:
        self.emit(Op.IF, self.number(0), label)

    def call(self, function: Callable[..., Any], *arguments: Cell) -> Cell:
        """Call a Python function, whose result gets an owned cell."""
        return self.create(Op.CALL, self.object(function), *arguments)

    def call_for_effect(self, function: Callable[..., Any], *arguments: Cell) -> None:
        self.vacate(Op.DROP, self.call(function, *arguments))

    def vacate(self, op: Op, cell: Cell) -> None:
        """An instruction that empties an owned cell, which is then used again."""
        self.emit(op, cell)
        self._vacant.append(cell)

    @contextmanager
    def alternative(self) -> Iterator[None]:
        """Code that ends the script, so what follows may use the same owned cells."""
        vacant, owned = list(self._vacant), self._owned
        yield
        added = [Cell(n << 2 | _OWNED) for n in range(owned, self._owned)]
        self._vacant = vacant + added

    @contextmanager
    def dropping(self) -> Iterator[None]:
        """Code that may run again, and so drops all the references that it makes."""
        vacant, owned = list(self._vacant), self._owned
        yield
        for cell in (*vacant, *(n << 2 | _OWNED for n in range(owned, self._owned))):
            if cell not in self._vacant:
                self.vacate(Op.DROP, Cell(cell))

    @contextmanager
    def remembering(self, keys: Sequence[Cell]) -> Iterator[None]:
        """Arithmetic on ``keys``, which is skipped if they are as they were last time.

        It must set only new registers, and never let go of the GIL.
        """
        memo, count, after = self.label(), self.label(), self.label()
        before = self._registers
        first = Cell(before << 2 | _REGISTER)
        self.emit(Op.RECALL, memo, first, count, after, *keys)
        yield
        self.emit(Op.REMEMBER, memo, first, count, *keys)
        self.place(after)
        words = np.zeros(1 + len(keys) + self._registers - before, np.int64)
        self._objects[id(words)] = words
        self._constants[memo >> 2] = words.ctypes.data
        self._constants[count >> 2] = self._registers - before

    def abandon(self) -> None:
        """Drop whatever an earlier ``alternative`` held when it jumped here."""
        for cell in self._vacant:
            self.emit(Op.DROP, cell)

    def finish(self) -> Script:
        preset = self._owned + len(self._constants)
        lined_up = preset + self._registers
        header = [self._owned, preset, lined_up, lined_up + self._longest]
        words = np.array(self._words, np.int64)
        words = (words >> 2) + np.array([0, self._owned, preset, 0])[words & 3]
        start = np.array(header + [0] * self._owned + self._constants, np.int64)
        return np.concatenate([start, words]), list(self._objects.values())
