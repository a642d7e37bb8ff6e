"""A matrix on the stack, in float64, and loops over it.

A *cell* is what one register holds: an element of as many matrices as there are
``lanes``, or ``width`` neighbouring elements of one. Complex numbers have a plane for
each of their ``parts``. Where the loops are written out, every address is a constant,
and LLVM keeps the cells in registers.
"""

from collections.abc import Iterator
from typing import TypeAlias

from tensolve.codegen.factorisations.numbers import Number
from tensolve.codegen.ir import F64, Function, Value

Count: TypeAlias = int | Value


class Workspace:
    def __init__(
        self, function: Function, lanes: int, width: int, parts: int, is_unrolled: bool
    ) -> None:
        self.function, self.lanes, self.width = function, lanes, width
        self.parts, self.is_unrolled = parts, is_unrolled
        self.element, self.cell = F64.times(lanes), F64.times(lanes * width)

    def allocate(self, columns: Count, most_cells: int) -> None:
        """``columns`` is a whole number of cells."""
        self._columns = columns
        self._planes = [
            self.function.stack(self.cell, most_cells) for _ in range(self.parts)
        ]

    def padded(self, columns: Count) -> Count:
        return self.cell_start(columns + (self.width - 1))

    def cell_start(self, column: Count) -> Count:
        return column if self.width == 1 else column & -self.width

    def range(self, start: Count, stop: Count, step: int = 1) -> Iterator[Count]:
        if self.is_unrolled:
            assert isinstance(start, int) and isinstance(stop, int)
            yield from range(start, stop, step)
        else:
            with self.function.loop(start, stop, step) as counter:
                yield counter

    def cells(self, start: Count, stop: Count) -> Iterator[Count]:
        """The first column of each cell that has one of these columns."""
        return self.range(self.cell_start(start), stop, self.width)

    def number(self, real: Value) -> Number:
        return Number(real, *[real.like(0)] * (self.parts - 1))

    def __getitem__(self, place: tuple[Count, Count]) -> Number:
        return Number(*(x.load(self.element) for x in self._addresses(*place)))

    def __setitem__(self, place: tuple[Count, Count], number: Number) -> None:
        """An element or a cell. A real number leaves the imaginary plane as it is."""
        for address, part in zip(self._addresses(*place), number.parts, strict=False):
            address.store(part)

    def cell_at(self, row: Count, column: Count) -> Number:
        return Number(*(x.load(self.cell) for x in self._addresses(row, column)))

    def _addresses(self, row: Count, column: Count) -> list[Value]:
        down, across = row * self._columns * self.lanes, column * self.lanes
        return [plane.at(down, F64).at(across, F64) for plane in self._planes]
