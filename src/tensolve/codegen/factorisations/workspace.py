"""A matrix on the stack, in float64, and loops over it.

A *cell* is what one register holds: an element of as many matrices as there are
``lanes``, or ``width`` neighbouring elements of one. Where the loops are written out,
every address is a constant, and LLVM keeps the cells in registers.
"""

from collections.abc import Iterator
from typing import TypeAlias

from tensolve.codegen.ir import F64, Function, Value

Count: TypeAlias = int | Value


class Workspace:
    def __init__(
        self, function: Function, lanes: int, width: int, is_unrolled: bool
    ) -> None:
        self.function, self.lanes, self.width = function, lanes, width
        self.is_unrolled = is_unrolled
        self.element, self.cell = F64.times(lanes), F64.times(lanes * width)

    def allocate(self, columns: Count, most_cells: int) -> None:
        """``columns`` is a whole number of cells."""
        self._columns = columns
        self._memory = self.function.stack(self.cell, most_cells)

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

    def __getitem__(self, place: tuple[Count, Count]) -> Value:
        return self._address(*place).load(self.element)

    def __setitem__(self, place: tuple[Count, Count], value: Value) -> None:
        """An element or a cell."""
        self._address(*place).store(value)

    def cell_at(self, row: Count, column: Count) -> Value:
        return self._address(row, column).load(self.cell)

    def _address(self, row: Count, column: Count) -> Value:
        start = self._memory.at(row * self._columns * self.lanes, F64)
        return start.at(column * self.lanes, F64)
