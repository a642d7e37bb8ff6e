"""How much work a loop holds, and so how many registers it takes at a time."""

from tensolve.codegen.cpu.scalar_folds import in_lanes
from tensolve.codegen.cpu.target import Target
from tensolve.codegen.cpu.transfer import has_masks
from tensolve.codegen.geometry import quotient
from tensolve.codegen.nest import Indexing
from tensolve.index import typical
from tensolve.kernel.blocks import Accumulate, Block
from tensolve.kernel.nodes import Apply, Read, Value, Write, touches
from tensolve.plan.costs import can_interleave, lane_count, operation_cost
from tensolve.symbolic import Expr, Loop, total

_SPACED_ACCESS = 40
_ENTERING = 8
"""Cycles to begin a vector loop, and to end it under a mask."""

MOST_LANES = 64
_FEWEST_LANES = 4


def vector_shape(block: Block, indexing: Indexing, target: Target) -> tuple[int, int]:
    """Lanes to a register, and registers to an iteration.

    More registers hide more latency, and take longer to compile.
    """
    values = list(block.values())
    lanes = lane_count(in_lanes(block), target.vector_bytes)
    weight = sum(map(_instructions, values))
    for value in values:
        if isinstance(value, Read | Write):
            slope = indexing.address(value).slope(block.loop)
            weight += 0 if slope in (-1, 0, 1) else _SPACED_ACCESS
    copies = 4 if weight <= 40 else 2 if weight <= 200 else 1
    if block.children and weight <= 12:
        copies = 8  # Memory delivers a wide strip of each row faster than a narrow one.
    if target.registers <= 16 and any(x.dtype.kind == "c" for x in values):
        copies = max(copies // 2, 1)  # Each number takes two registers.
    most = min(typical(block.loop.extent), MOST_LANES)
    if any(x.dtype.kind == "b" for x in values):
        # LLVM takes more flags than a register has bytes apart, at each branch.
        most = min(most, target.vector_bytes)
    while copies > 1 and lanes * copies > most:
        copies //= 2
    if not masks_cheaply(block, target):
        # A row shorter than a register would move element by element.
        while _FEWEST_LANES <= (block.loop.extent.constant or lanes) < lanes:
            lanes //= 2
    return lanes, 1 if block.scans else copies


def masks_cheaply(block: Block, target: Target) -> bool:
    return all(has_masks(x.dtype, target) for x in touches(block.values()))


def cycles(root: Block, indexing: Indexing, target: Target) -> Expr:
    """A rough count for one run of a nest."""

    def sixteenths(block: Block, vector: Loop | None, lanes: int) -> Expr:
        if block.is_vector:
            vector, lanes = block.loop, lane_count(in_lanes(block), target.vector_bytes)
        items = [x for x in block.items if not isinstance(x, Block)]
        own = max(8 * sum(map(_instructions, items)) // lanes, 1)
        own += 16 * sum(_takes_each_lane(x, vector, indexing) for x in items)
        inner = total(sixteenths(child, vector, lanes) for child in block.children)
        # Every chunk counts as the first, which is the longest.
        extent = block.loop.extent
        first = extent.substitute(dict.fromkeys(extent.loops, 0))
        return (inner + own) * first + 16 * _ENTERING * block.is_vector

    return quotient(sixteenths(root, None, 1), 16)


def _takes_each_lane(
    item: Value | Accumulate, vector: Loop | None, indexing: Indexing
) -> bool:
    if vector is None or not isinstance(item, Read | Write):
        return False
    slope = indexing.address(item).slope(vector)
    return slope is None or not (slope in (-1, 0, 1) or can_interleave(item, slope))


def _instructions(item: Value | Accumulate) -> int:
    if isinstance(item, Apply):
        return operation_cost(item.op, item.operands[0].dtype)
    return 2 if isinstance(item, Read | Write) else 1
