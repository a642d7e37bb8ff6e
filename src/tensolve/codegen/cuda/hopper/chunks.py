"""How many columns of a tile are finished at a time, and whether in a loop.

Registers cannot be indexed, so a tile is finished by straight code. For a long
epilogue that would be slow to assemble and too large to cache, and ptxas would start
more loads than it has registers for. Then a loop finishes the first few columns, and
moves the rest of the tile down to take their place.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tensolve.kernel.nodes import Apply, Fold, Value, Write, ordered, touches
from tensolve.plan.costs import operation_cost
from tensolve.symbolic import Loop

STAGING_ROW_BYTES = 128

_ACCESS_COST = 8
_MOST_COST_IN_LINE = 16
_COLUMNS = ((64, 64, 1), (32, 128, 2))
"""Columns, for an element up to this cost and this many accesses to global memory."""
_FEWEST_COLUMNS = 16


class Chunks(NamedTuple):
    columns: int
    is_loop: bool


def chunks_for(
    roots: Sequence[Value],
    rows: Sequence[Loop],
    axis: Loop,
    width: int,
    staged: Collection[Write],
) -> Chunks:
    """For making ``roots`` of a tile. ``staged`` writes go through shared memory."""
    values = [x for x in ordered(roots) if axis in x.loops and x not in staged]
    accesses = sum(not touch.loops.isdisjoint(rows) for touch in touches(values))
    operations = (value for value in values if isinstance(value, Apply))
    cost = sum(operation_cost(x.op, x.dtype) for x in operations)
    cost += _ACCESS_COST * accesses
    fitting = (n for n, most, moves in _COLUMNS if cost <= most and accesses <= moves)
    columns = min(
        width,
        next(fitting, _FEWEST_COLUMNS),
        *(STAGING_ROW_BYTES // write.dtype.itemsize for write in staged),
    )
    is_one_pass = not any(phase(root, axis) for root in roots)
    is_long = cost > _MOST_COST_IN_LINE and columns < width
    return Chunks(columns, is_one_pass and is_long)


def phase(root: Value, axis: Loop) -> int:
    """How many passes over a tile must come before a value can be made."""
    phases: dict[Value, int] = {}
    for value in ordered([root]):
        phases[value] = max(
            (phases[x] + folds_over(x, axis) for x in value.operands), default=0
        )
    return phases[root]


def folds_over(value: Value, axis: Loop) -> bool:
    return isinstance(value, Fold) and value.nest.loops == (axis,)
