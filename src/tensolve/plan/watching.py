"""Which kernels find out at which sites their floating-point errors happen.

Usually none does: the processor's sticky flags say that there was no error, and
otherwise the call starts again in a program in which all kernels are *watched*. That
is too late once an argument is written, so from there on they always are.
"""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence

from tensolve.graph.effects import is_callers, may_raise, may_warn
from tensolve.graph.nodes import Control, Fresh, Node
from tensolve.graph.traverse import operands
from tensolve.graph.warnings import WATCHFUL
from tensolve.kernel.nodes import Kernel
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band
from tensolve.plan.fuse import Fusion
from tensolve.plan.memory import Memory
from tensolve.symbolic import Condition

_OVERTAKEN = "may warn before a step that may raise"


def is_watchful(assumptions: Assumptions) -> bool:
    return assumptions.holds(Condition.at_least(WATCHFUL.expr, 1))


def find_watched(
    fusion: Fusion, bands: Sequence[Band], assumptions: Assumptions
) -> frozenset[Kernel | Control]:
    """A loop is watched as a whole, since each step follows the last one's writes."""
    work, memory = fusion.work, fusion.memory
    leaders: dict[Kernel | Control, Kernel] = {
        kernel: band.kernels[0] for band in bands for kernel in band.kernels
    }
    writer = next((x for x in work if _writes_argument(x, memory)), None)
    start = work.index(leaders.get(writer, writer)) if writer else len(work)
    if any(map(_has_sites, work[:start])) and is_watchful(assumptions):
        start = 0
    return frozenset(work[start:])


def find_overtaken(fusion: Fusion, is_body: bool) -> dict[Node, str]:
    """Values that fusion has put off past an exception, and with them their warnings.

    Until a loop has begun or an argument is written, the plain function runs instead.
    """
    graph, found, is_final = fusion.graph, dict[Node, str](), is_body
    positions = {node: at for at, node in enumerate(graph.nodes)}
    barriers: list[int] = []
    for step in fusion.steps:
        if isinstance(step, Kernel):
            is_final |= _writes_argument(step, fusion.memory)
            found |= dict.fromkeys(_overtaken(step, barriers, positions), _OVERTAKEN)
        else:
            is_final |= isinstance(step, Control)
            if is_final and may_raise(step):
                barriers.append(positions[step])
    return found


def _overtaken(
    kernel: Kernel, barriers: Sequence[int], positions: Mapping[Node, int]
) -> Iterator[Node]:
    """The last nodes before each barrier that follow from one with a site."""
    warning: set[Node] = set()
    for node in sorted(kernel.nodes, key=positions.__getitem__) if barriers else ():
        passed = bisect(barriers, positions[node])
        parts = [x for x in operands(node) if x in warning]
        early = [x for x in parts if bisect(barriers, positions[x]) < passed]
        yield from early
        is_written = any(write.array is node for write in kernel.writes)
        if node.site is not None or len(early) < len(parts):
            warning.add(node)
            if is_written and passed < len(barriers):
                yield node.operand if isinstance(node, Fresh) else node


def _writes_argument(step: Kernel | Control, memory: Memory) -> bool:
    if isinstance(step, Control):
        return any(is_callers(memory.owner(x)) for x in step.consumed)
    return any(map(memory.is_argument, step.writes))


def _has_sites(step: Kernel | Control) -> bool:
    return may_warn(step) if isinstance(step, Control) else bool(step.sites)
