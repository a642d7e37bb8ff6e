"""Large temporaries end early, and hand their memory on.

NumPy frees each array as soon as it is used up, and computes in the memory of a
temporary where it can. Fusion alone would do neither.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from tensolve.graph.effects import is_callers, is_mutable, is_retained
from tensolve.graph.nodes import (
    Control,
    HostOp,
    Input,
    Node,
    Result,
    Unused,
    Update,
    View,
)
from tensolve.graph.traverse import operands
from tensolve.index import typical
from tensolve.kernel.nodes import Kernel, Read, Tile, Write
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band, arrays_read
from tensolve.plan.cones import is_index_map
from tensolve.plan.fuse import Fusion
from tensolve.plan.memory import (
    SLIGHT,
    Memory,
    bytes_of,
    is_large,
    is_slight,
    stored_bytes,
)
from tensolve.symbolic import Condition, Expr, total


def find_early_stores(
    fusion: Fusion, bands: Sequence[Band], assumptions: Assumptions
) -> dict[Node, str]:
    """Values that free more than they take, as the partial sums of a long loop do."""
    found, memory = {}, fusion.memory
    positions = {node: at for at, node in enumerate(fusion.graph.nodes)}
    tiles = {tile for band in bands for tile in band.tiles}
    for kernel, arrays in _ending(fusion).items():
        ending = [array for array in arrays if array not in tiles]
        made = [array for _, array in _new(kernel, memory) if array not in tiles]
        cuts = dict(_cuts(kernel, ending, made, memory, positions)) if ending else {}
        if cuts and is_large(total(map(bytes_of, ending)) // 2, assumptions):
            for node, freed in cuts.items():
                if not assumptions.holds(
                    Condition.below(freed, 2 * stored_bytes(node))
                ):
                    found[node] = "is made early, which frees the arrays that it reads"
    return found


def _cuts(
    kernel: Kernel,
    ending: list[Node],
    made: list[Node],
    memory: Memory,
    positions: dict[Node, int],
) -> Iterator[tuple[Node, Expr]]:
    """Nodes of the kernel to store, each with the bytes that it is last to read."""
    notable = max(typical(bytes_of(array)) for array in ending) // 4
    large = [x for x in (*ending, *made) if typical(bytes_of(x)) >= notable]
    allocates = any(array in large for array in made)
    # After the last large one is made, freeing the others lowers no peak.
    last_made = max(positions[x] for x in large if x in ending) if ending[2:] else 0
    if not (allocates or last_made):
        return
    nodes = sorted(kernel.nodes, key=positions.__getitem__)
    last_use: dict[Node, int] = {}
    for node in reversed(nodes):
        used = positions[node] if _may_cut(node) else last_use.get(node, 0)
        for array in map(memory.owner, operands(node)):
            last_use[array] = max(last_use.get(array, 0), used)
    held = {array: {array} for array in ending}
    for node in nodes:
        behind = (held.get(memory.owner(x), ()) for x in operands(node))
        held[node], now = set[Node]().union(*behind), positions[node]
        if held[node] and (allocates or now < last_made) and _may_cut(node):
            freed = total(bytes_of(x) for x in held[node] if last_use[x] <= now)
            gain = 2 if now < last_made else SLIGHT
            if typical(freed) >= max(gain * typical(stored_bytes(node)), notable, 1):
                held[node] = {node}
                yield node, freed


def _may_cut(node: Node) -> bool:
    """An index map is as good as its operand, unless it shows little of that."""
    if isinstance(node, View):
        return is_slight(node, node.operand)
    return not (is_index_map(node) or isinstance(node, Update))


def _new(kernel: Kernel, memory: Memory) -> Iterator[tuple[Write, Node]]:
    """The writes that need memory, and their arrays."""
    for write in kernel.writes:
        array = write.array
        if not isinstance(array, Tile | Unused) and array not in memory.owners:
            yield write, array


def reuse_memory(
    fusion: Fusion,
    bands: Sequence[Band],
    memory: Memory,
    assumptions: Assumptions,
    is_body: bool = False,
) -> Memory:
    """Let a kernel write over a temporary that it reads last, element by element.

    An output may also take one that has ended, which would wait as a spare block. In a
    body even small arrays gain, since every step then works in the same memory.
    """
    banded = {kernel for band in bands for kernel in band.kernels}
    ended: list[Node] = []
    donors: dict[Node, Node] = {}
    has_control = is_body or any(isinstance(x, Control) for x in fusion.steps)
    for kernel, ending in _ending(fusion).items():
        if kernel in banded:
            continue
        if has_control:
            ending = list(filter(_may_pass_through_loops, ending))
        for write, array in _new(kernel, memory):
            free = ending + ended[::-1] if array in memory.outputs else ending
            free = sorted(free, key=partial(_fitness, memory.outputs.get(array)))
            fitting = (x for x in free if _fits(kernel, write, x, memory))
            if (donor := next(fitting, None)) is not None:
                (ending if donor in ending else ended).remove(donor)
                donors[array] = donor
        ended += (array for array in ending if not isinstance(array, Input | Result))
    # One question serves for all, since each one is a condition that calls must meet.
    if not (is_body or is_large(total({*map(bytes_of, donors)}), assumptions)):
        return memory
    roots: dict[Node, Node] = {}
    for array, donor in donors.items():
        roots[array] = roots.get(donor, donor)
    owners = {node: roots.get(owner, owner) for node, owner in memory.owners.items()}
    outputs = {roots.get(node, node): at for node, at in memory.outputs.items()}
    return replace(memory, owners=owners | roots, outputs=outputs)


def _may_pass_through_loops(array: Node) -> bool:
    """A loop exchanges and frees arrays, but not Python's. It holds numbers apart."""
    return bool(array.shape) and (is_mutable(array) or not isinstance(array, Result))


def _fitness(output: int | None, donor: Node) -> int:
    """Best is the input that the output replaces, and worst the input of another."""
    return 1 if not isinstance(donor, Input) else 0 if donor.index == output else 2


def _fits(kernel: Kernel, write: Write, donor: Node, memory: Memory) -> bool:
    array = write.array
    if (donor.shape, donor.dtype) != (array.shape, array.dtype):
        return False
    # A write outside some loop is repeated by each thread that shares the loop.
    if not write.access.loops.issuperset(kernel.nest.loops):
        return False
    if is_retained(donor):
        return False
    others = (
        touch
        for touch in kernel.accesses
        if touch is not write and not isinstance(touch.array, Tile)
        if memory.owner(touch.array) in (donor, array)
    )
    return memory.strides(donor) == memory.strides(array) and all(
        isinstance(touch, Read) and touch.access.coordinates == write.access.coordinates
        for touch in others
    )


def _ending(fusion: Fusion) -> dict[Kernel, list[Node]]:
    """Each kernel in order, with the temporaries that it is last to read."""
    memory, last = fusion.memory, {}
    for step in fusion.steps:
        for array in arrays_read(step):
            if not isinstance(array, Tile):
                last[memory.owner(array)] = step
    ending: dict[Kernel | HostOp, list[Node]] = defaultdict(list)
    for node in fusion.graph.nodes:
        if node in last and not is_callers(node) and node not in memory.outputs:
            ending[last[node]].append(node)
    return {kernel: ending[kernel] for kernel in fusion.kernels}
