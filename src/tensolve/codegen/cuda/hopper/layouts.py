"""What the instructions demand of each tile, and what follows from the solver's answer.

Nothing else in this package knows which thread holds an element, or which byte.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import tensolve.layout as tl
from tensolve.codegen.cuda.dealing import held_elements, linear, powers_below
from tensolve.codegen.cuda.hopper.design import CONSUMER_ROWS
from tensolve.codegen.ir import Value
from tensolve.layout.base import LANES, THREADS
from tensolve.layout.memory import SWIZZLES
from tensolve.program.steps import Layouts

Index = tuple[int, int]

_ATOM_ROWS = 8
_DESCRIPTOR_MODES = {128: 1, 64: 2, 32: 3}


class Demands:
    """The constraints of one kernel. Each method names an array and adds its own."""

    def __init__(self, widest_swizzle: int) -> None:
        self._widest = widest_swizzle
        self._constraints: list[tl.Constraint] = []
        self._variables: dict[str, tl.Variable] = {}

    def accumulator(self, name: str, width: int) -> None:
        variable = self._add(tl.in_registers(name, (CONSUMER_ROWS, width), 32))
        self._constraints.append(tl.Equals(variable, tl.WGMMA))

    def register_factor(self, name: str, source: str) -> None:
        """A left factor, made from ``source`` without moving between threads."""
        self._constraints.append(tl.Equals(self._derived(name, source, 16), tl.WGMMA))

    def folded(self, name: str, source: str) -> None:
        variable = self._add(tl.in_registers(name, (CONSUMER_ROWS,), 32))
        rows = tl.Reduce(self._variables[source], (1,), 2)
        self._constraints.append(tl.Equals(variable, rows))

    def shared_factor(self, name: str, shape: Index) -> None:
        self._constraints.append(tl.IsValidMmaTiling(self._boxed(name, shape, 16), 16))

    def staging(self, name: str, source: str, columns: int, bits: int) -> None:
        """A buffer that takes some columns of a result made from ``source``."""
        shape = CONSUMER_ROWS, columns
        result = self._derived(f"{name} in registers", source, bits)
        buffer = self._boxed(name, shape, bits)
        # Only stmatrix, which moves 16-bit elements, is free of bank conflicts.
        self._constraints.append(
            tl.IsTransferableSmemRegisters(
                result, buffer, shape, (columns, 1), bits, optimized=bits == 16
            )
        )

    def solve(self) -> Answer:
        system, variables = tl.System(self._constraints), self._variables.values()
        solution = tl.solve(system, variables, effort=tl.Effort.unlimited())
        return Answer(self._variables, solution)

    def _add(self, variable: tl.Variable) -> tl.Variable:
        return self._variables.setdefault(str(variable), variable)

    def _derived(self, name: str, source: str, bits: int) -> tl.Variable:
        before = self._variables[source]
        after = self._add(tl.in_registers(name, before.type.shape, bits))
        self._constraints.append(tl.Relayout(before, after, bits, strict=True))
        return after

    def _boxed(self, name: str, shape: Index, bits: int) -> tl.Variable:
        """The copy engine moves boxes whose rows are one swizzle wide."""
        variable = self._add(tl.in_smem(name, shape, bits))
        boxes = (tl.SMEMTransforms((_ATOM_ROWS, 8 * x // bits), x) for x in SWIZZLES)
        self._constraints += [
            tl.OneOf(variable, tuple(boxes)),
            tl.Divides(variable, (_ATOM_ROWS, 8 * self._widest // bits)),
        ]
        return variable


@dataclass(frozen=True)
class Answer:
    variables: Mapping[str, tl.Variable]
    solution: tl.Solution

    @property
    def layouts(self) -> Layouts:
        return tuple((name, self.solution[x]) for name, x in self.variables.items())

    def shared(self, name: str) -> SharedTile:
        variable = self.variables[name]
        layout, (rows, columns) = self.solution[variable], variable.type.shape
        assert isinstance(layout, tl.SMEMTransforms)
        return SharedTile(layout, (rows, columns), variable.type.bitwidth)

    def registers(self, name: str) -> RegisterTile:
        variable = self.variables[name]
        layout = self.solution[variable]
        assert isinstance(layout, tl.Tiled)
        return _register_tile(layout, variable.type.shape)


@dataclass(frozen=True)
class SharedTile:
    """A tile whose second axis is contiguous, as panels that are one box each."""

    layout: tl.SMEMTransforms
    shape: Index
    bits: int

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.bits // 8

    @property
    def swizzle(self) -> int:
        assert self.layout.swizzle is not None
        return self.layout.swizzle

    @property
    def panel(self) -> Index:
        return self.shape[0], self.layout.tiling[-1]

    @property
    def panel_columns(self) -> range:
        return range(0, self.shape[1], self.panel[1])

    def address(self, index: Index) -> int:
        """The byte of an element, in a tile that is aligned to the swizzle's period."""
        panel, column = divmod(index[1], self.panel[1])
        inside = self.layout.address((index[0], column), self.panel, self.bits)
        return panel * self._panel_bytes + inside

    @property
    def descriptor(self) -> int:
        """The fields of a matrix descriptor, apart from where it starts."""
        leading, stride = self._panel_bytes, self.address((self.layout.tiling[0], 0))
        mode = _DESCRIPTOR_MODES[self.swizzle]
        return leading >> 4 << 16 | stride >> 4 << 32 | mode << 62

    @property
    def _panel_bytes(self) -> int:
        return self.size // len(self.panel_columns)


@dataclass(frozen=True)
class RegisterTile:
    """An array in a warpgroup. An index is that of a thread plus that of a register."""

    layout: tl.Tiled
    shape: tuple[int, ...]

    @cached_property
    def registers(self) -> list[list[Index]]:
        """For each register in order, the offsets of the elements that it holds."""
        return held_elements(self.layout, self.shape)

    @cached_property
    def elements(self) -> list[Index]:
        return [index for register in self.registers for index in register]

    @property
    def rows(self) -> list[int]:
        return sorted({row for row, _ in self.elements})

    @property
    def copy_masks(self) -> list[int]:
        """The bits of the lane number in which the holders of one element differ."""
        holders = self.layout.holders((0,) * len(self.shape), self.shape)
        assert all(holder.thread < LANES for holder in holders)
        return [holder.thread for holder in holders if holder.thread.bit_count() == 1]

    def index(self, holder: tl.Holder) -> Index:
        row, *column = self.layout.element(holder, self.shape)
        return row, sum(column)


_register_tile = cache(RegisterTile)


def by_thread(thread: Value, image: Callable[[int], int]) -> Value:
    """``image`` of a warpgroup's thread. Like all layouts, it is linear in the bits."""
    return linear(thread, [image(bit) for bit in powers_below(THREADS)])
