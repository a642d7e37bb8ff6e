"""Which kernels find out at which sites their floating-point errors happen.

Usually none does: the processor's sticky flags say that there was no error, and
otherwise the call starts again in a program in which all kernels are *watched*. That
is too late once an argument is written, so from there on they always are.
"""

from collections.abc import Sequence

from tensolve.graph.effects import is_callers, may_warn
from tensolve.graph.nodes import Control
from tensolve.graph.warnings import WATCHFUL
from tensolve.kernel.nodes import Kernel
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band
from tensolve.plan.fuse import Fusion
from tensolve.plan.memory import Memory
from tensolve.symbolic import Condition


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


def _writes_argument(step: Kernel | Control, memory: Memory) -> bool:
    if isinstance(step, Control):
        return any(is_callers(memory.owner(x)) for x in step.consumed)
    return any(map(memory.is_argument, step.writes))


def _has_sites(step: Kernel | Control) -> bool:
    return may_warn(step) if isinstance(step, Control) else bool(step.sites)
