"""The loops of a new kernel, which come from the array that anchors it."""

import itertools
import math
from collections.abc import Iterator, Sequence

from tensolve.graph.nodes import Gather, Map, Node, Order, Reshape, Scan, Update, View
from tensolve.index import Access, Schedule, Tensor
from tensolve.index.schedule import LOOP_NAMES
from tensolve.plan.builder import KernelBuilder
from tensolve.plan.cones import Cone, regroups
from tensolve.plan.costs import UNROLLED, is_short, widest_step
from tensolve.plan.inplace import RowsTogether
from tensolve.plan.memory import Memory
from tensolve.plan.reductions import ChunkedUpdate
from tensolve.symbolic import Expr, Loop, minimum


def begin_kernel(
    stored: Node,
    anchor: Node,
    tensor: Tensor,
    position: int,
    memory: Memory,
    cone: Cone,
) -> KernelBuilder:
    """A kernel over ``anchor``, whose loops follow the memory of ``stored``."""
    if isinstance(stored, ChunkedUpdate) and stored.shape[1:]:
        nest, place = _in_chunks(anchor.shape[0], stored.shape[0])
        builder = KernelBuilder(tensor, (), nest, (place,), position, anchor)
        builder.serial = frozenset(nest[1:])
        builder.pinned.add(frozenset(nest[:1]))
        return builder
    shape, order = anchor.shape, _order(stored, anchor, memory)
    scatters = isinstance(stored, Update) and is_gathered(stored.target)
    scan = anchor if isinstance(anchor, Scan) and not scatters else None
    if scan is not None:
        order = (*(axis for axis in order if axis != scan.axis), scan.axis)
    looped = [axis for axis in order if shape[axis] != 1]
    copies = dict.fromkeys(looped, 1)
    if isinstance(stored, RowsTogether):
        looped = [axis for axis in looped if axis not in stored.axes]
    elif not scatters and scan is None:
        # Written out, the elements of a short axis share what they have in common.
        candidates = looped if cone.crossed <= UNROLLED else looped[-1:]
        short = [axis for axis in candidates if is_short(shape[axis])]
        if looped[1:] and _is_tiled(anchor, looped[-1]):
            looped.pop()
        elif short and _parts_last_axis(stored, cone):
            looped.remove(short[-1])
        elif looped[-1:] == [len(shape) - 1]:
            copies[looped[-1]] = _repeats(anchor)
    names = dict(zip(sorted(looped), LOOP_NAMES, strict=False))
    loops = {k: Loop(names[k], shape[k] // copies[k]) for k in looped}
    schedule = Schedule.over(shape).transpose(*order)
    choices: Iterator[Sequence[Expr | int]] = (
        [loops[k].expr * copies[k] + copy for copy in range(copies[k])]
        if k in loops
        else range(shape[k].constant or 0)
        for k in order
    )
    places = tuple(schedule.access(*each) for each in itertools.product(*choices))
    builder = KernelBuilder(tensor, (), tuple(loops.values()), places, position, anchor)
    if scatters:
        builder.serial = frozenset(builder.loops)
        builder.pinned.update(frozenset(builder.loops[:k]) for k in range(len(looped)))
    elif scan is not None and scan.axis in loops:
        builder.is_scan = True
        builder.serial = frozenset(builder.loops[-1:])
        builder.pinned.add(frozenset(builder.loops[:-1]))
    return builder


def _in_chunks(extent: Expr, chunks: Expr) -> tuple[tuple[Loop, ...], Access]:
    chunk, length = Loop(LOOP_NAMES[0], chunks), (extent + chunks - 1) // chunks
    within = Loop(LOOP_NAMES[1], minimum(length, extent - chunk.expr * length))
    return (chunk, within), Access((chunk.expr * length + within.expr,))


def _order(stored: Node, anchor: Node, memory: Memory) -> Order:
    order = tuple(range(len(anchor.shape)))
    if not isinstance(stored, Update) or stored.target is stored.base:
        order = memory.fixed_order(stored) or order
    return order


def _is_tiled(anchor: Node, axis: int) -> bool:
    """Whether a reshape has made a few copies of a short axis into this one."""
    reshape = _under_copies(anchor)
    if not isinstance(reshape, Reshape) or not regroups(reshape.operand):
        return False
    return (anchor.shape[axis].constant or math.inf) <= UNROLLED**2


def _repeats(anchor: Node) -> int:
    """How often each element stands in a row, if a vector's stores can interleave."""
    match _under_copies(anchor):
        case Reshape(operand=View(shape=(*_, length, count), moves=(*_, ()))):
            most = widest_step(anchor.dtype)
            if anchor.shape[-1] == length * count and 1 < (count.constant or 0) <= most:
                return count.constant_term
    return 1


def _under_copies(node: Node) -> Node:
    while isinstance(node, Map) and node.op == "copy":
        (node,) = node.operands
    return node


def _parts_last_axis(stored: Node, cone: Cone) -> bool:
    """If not, a short last axis merges with the one before it into a long loop."""
    is_spaced = isinstance(stored, Update) and regroups(stored.target)
    is_crossed = cone.crossed < math.inf if cone.reduces else cone.crossed <= UNROLLED
    return is_spaced or is_crossed or cone.regroups


def is_gathered(target: Node) -> bool:
    while isinstance(target, View | Reshape):
        target = target.operand
    return isinstance(target, Gather)
