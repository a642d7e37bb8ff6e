"""Which kernels find out at which sites their floating-point errors happen.

Usually none does: the processor's sticky flags say that there was no error, and
otherwise the call starts again in a program in which all kernels are *watched*. That
is too late once an argument is written, so from there on they always are.
"""

from collections.abc import Sequence

from tensolve.graph.warnings import WATCHFUL
from tensolve.kernel.nodes import Kernel
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band
from tensolve.plan.fuse import Fusion
from tensolve.symbolic import Condition


def is_watchful(assumptions: Assumptions) -> bool:
    return assumptions.holds(Condition.at_least(WATCHFUL.expr, 1))


def find_watched(
    fusion: Fusion, bands: Sequence[Band], assumptions: Assumptions
) -> frozenset[Kernel]:
    kernels, is_argument = fusion.kernels, fusion.memory.is_argument
    leaders = {kernel: band.kernels[0] for band in bands for kernel in band.kernels}
    writer = next((x for x in kernels if any(map(is_argument, x.writes))), None)
    start = kernels.index(leaders.get(writer, writer)) if writer else len(kernels)
    if any(kernel.sites for kernel in kernels[:start]) and is_watchful(assumptions):
        start = 0
    return frozenset(kernels[start:])
