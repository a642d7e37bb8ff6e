"""Large temporaries end early, and hand their memory on.

NumPy frees each array as soon as it is used up, and computes in the memory of a
temporary where it can. Fusion alone would do neither.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensolve.graph.effects import is_retained
from tensolve.graph.nodes import HostOp, Input, Node
from tensolve.graph.traverse import operands
from tensolve.index import typical
from tensolve.kernel.nodes import Kernel, Read, Tile, Write
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band, arrays_read
from tensolve.plan.cones import is_index_map
from tensolve.plan.fuse import Fusion
from tensolve.plan.memory import Memory, bytes_of, is_large
from tensolve.symbolic import Condition, Expr, total


def find_early_stores(fusion: Fusion, assumptions: Assumptions) -> dict[Node, str]:
    """Values that free more than they take, as the partial sums of a long loop do."""
    found = {}
    positions = {node: at for at, node in enumerate(fusion.graph.nodes)}
    for kernel, ending in _ending(fusion).items():
        if len(ending) < 3:
            continue
        cuts = dict(_cuts(kernel, ending, fusion.memory, positions))
        if cuts and is_large(total(map(bytes_of, ending)) // 2, assumptions):
            for node, freed in cuts.items():
                if not assumptions.holds(Condition.below(freed, 2 * bytes_of(node))):
                    found[node] = "is made early, which frees the arrays that it reads"
    return found


def _cuts(
    kernel: Kernel, ending: list[Node], memory: Memory, positions: dict[Node, int]
) -> Iterator[tuple[Node, Expr]]:
    """Nodes of the kernel to store, each with the bytes that it is last to read."""
    nodes = sorted(kernel.nodes, key=positions.__getitem__)
    last_use: dict[Node, int] = {}
    for node in reversed(nodes):
        used = last_use.get(node, 0) if is_index_map(node) else positions[node]
        for array in map(memory.owner, operands(node)):
            last_use[array] = max(last_use.get(array, 0), used)
    sizes = {array: typical(bytes_of(array)) for array in ending}
    largest = max(sizes.values())
    # After the last large one is made, freeing the others lowers no peak.
    last_made = max(positions[x] for x, size in sizes.items() if size >= largest // 4)
    held = {array: {array} for array in ending}
    for node in nodes:
        behind = (held.get(memory.owner(x), ()) for x in operands(node))
        held[node], now = set[Node]().union(*behind), positions[node]
        if is_index_map(node) or not held[node]:
            continue
        freed = total(bytes_of(x) for x in held[node] if last_use[x] <= now)
        enough = max(2 * typical(bytes_of(node)), largest // 4)
        if now < last_made and typical(freed) >= enough:
            held[node] = {node}
            yield node, freed


def reuse_memory(
    fusion: Fusion, bands: Sequence[Band], memory: Memory, assumptions: Assumptions
) -> Memory:
    """Let a kernel write over a temporary that it reads last, element by element."""
    banded = {kernel for band in bands for kernel in band.kernels}
    donors: dict[Node, Node] = {}
    for kernel, ending in _ending(fusion).items():
        for write in () if kernel in banded else kernel.writes:
            array = write.array
            if isinstance(array, Tile) or array in memory.owners:
                continue
            fitting = (x for x in ending if _fits(kernel, write, x, memory))
            if (donor := next(fitting, None)) is not None:
                ending.remove(donor)
                donors[array] = donor
    # One question serves for all, since each one is a condition that calls must meet.
    if not is_large(total({*map(bytes_of, donors)}), assumptions):
        return memory
    roots: dict[Node, Node] = {}
    for array, donor in donors.items():
        roots[array] = roots.get(donor, donor)
    owners = {node: roots.get(owner, owner) for node, owner in memory.owners.items()}
    outputs = {roots.get(node, node): at for node, at in memory.outputs.items()}
    return replace(memory, owners=owners | roots, outputs=outputs)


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
    """In order, the kernels that are last to read some temporaries, and those."""
    memory, last = fusion.memory, {}
    for step in fusion.steps:
        for array in arrays_read(step):
            if not isinstance(array, Tile):
                last[memory.owner(array)] = step
    ending: dict[Kernel | HostOp, list[Node]] = defaultdict(list)
    for node in fusion.graph.nodes:
        if node in last and not isinstance(node, Input) and node not in memory.outputs:
            ending[last[node]].append(node)
    return {kernel: ending[kernel] for kernel in fusion.kernels if kernel in ending}
