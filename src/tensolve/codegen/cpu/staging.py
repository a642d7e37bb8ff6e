"""A block that a kernel reads across its rows is first transposed into scratch memory.

Shuffles do that a square at a time, where a vector would take a load for each lane.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tensolve.codegen.cpu.transfer import Elements
from tensolve.codegen.cpu.transposing import transposed
from tensolve.codegen.elementwise import storage
from tensolve.codegen.ir import I64, U64, Type, Value
from tensolve.codegen.nest import Indexing
from tensolve.kernel.blocks import Block
from tensolve.kernel.nodes import Read, Tile
from tensolve.plan.costs import can_interleave
from tensolve.symbolic import Loop, Minimum

_SQUARE_BYTES = 16
"""Of a square's rows. Every processor zips registers of this size quickly."""

MOST_ROWS = 64


def stageable(rows: Block, along: Loop, indexing: Indexing) -> Iterator[Read]:
    """The reads that are dense along a short loop, but not along the vector outside."""
    extent = rows.loop.extent.atom
    bounds = (
        (x.constant for x in extent.operands) if isinstance(extent, Minimum) else ()
    )
    if not any(bound and bound <= MOST_ROWS for bound in bounds):
        return
    for read in (x for x in rows.items if isinstance(x, Read)):
        if isinstance(read.array, Tile) or read.operands or read.access.guards:
            continue
        address, is_narrow = indexing.address(read), read.dtype.itemsize <= 4
        step = address.slope(along)
        is_far = step not in (None, -1, 0, 1) and not can_interleave(read, step)
        if is_narrow and is_far and address.slope(rows.loop) in (-1, 1):
            yield read


class Stage(NamedTuple):
    """The lanes of each row side by side. ``origin`` is where row 0 would be."""

    origin: Value
    step: int

    @staticmethod
    def fill(
        staged: Value, first: Elements, direction: int, start: Value, stop: Value
    ) -> Stage:
        """``first`` is the vector in row ``start``. Its mask leaves only a tail out."""
        function, lanes, kind = start.function, first.lanes, storage(first.dtype)
        rows, side = stop - start, _SQUARE_BYTES // first.dtype.itemsize
        columns = function.index(lanes)
        if first.mask is not None:
            bits = first.mask.bitcast(Type("uint", lanes)).resize(U64)
            columns = bits.intrinsic("ctpop").resize(I64)
        lowest = start if direction > 0 else stop - 1
        first = first._replace(start=first.start.at((lowest - start) * direction, kind))

        def move(side: int) -> None:
            """The last square of each run steps back, so as to end with it."""
            with (
                function.loop(0, columns, side) as column,
                function.loop(0, rows, side) as row,
            ):
                column = column.intrinsic("smin", columns - side)
                row = row.intrinsic("smin", rows - side)
                sources = (first.address(column + k).at(row, kind) for k in range(side))
                square = [source.load(kind.times(side)) for source in sources]
                for k, part in enumerate(transposed(square) if side > 1 else square):
                    staged.at((row + k) * lanes + column, kind).store(part)

        has_room = (rows >= side) & (columns >= side)
        with function.when(has_room):
            move(side)
        with function.when(~has_room):
            move(1)
        step = direction * lanes
        return Stage(staged.at(lowest * -step, kind), step)

    def row(self, elements: Elements, number: Value) -> Elements:
        start = self.origin.at(number * self.step, storage(elements.dtype))
        return elements._replace(start=start, step=1, mask=None)
