"""16-bit products on Hopper's tensor cores, fused with the kernels that follow them.

``stitch`` joins kernels into one graph of values, ``online`` makes a softmax in it
one pass, ``fitting`` cuts it into tiles, ``layouts`` asks the solver where their
elements lie, and ``kernel`` writes the code.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from tensolve.codegen.cuda.hopper.design import Design
from tensolve.codegen.cuda.hopper.fitting import choose
from tensolve.codegen.cuda.hopper.kernel import launches
from tensolve.codegen.cuda.hopper.stitch import Step, Stitched, stitch
from tensolve.codegen.cuda.routine import Context
from tensolve.codegen.nest import Indexing
from tensolve.kernel.nodes import Kernel
from tensolve.plan.memory import Memory
from tensolve.program.steps import GridLaunch

__all__ = ["take"]


def take(
    steps: Sequence[Step], taken: Collection[Kernel], memory: Memory, context: Context
) -> dict[Kernel, list[GridLaunch]]:
    """What runs in the place of the first step and of later kernels; or nothing.

    ``steps`` go on to the end of the plan. Those in ``taken`` have launches already.
    """
    if not context.target.is_hopper:
        return {}
    design = next(_designs(steps, taken, memory, context), None)
    if design is None:
        return {}
    *earlier, last = design.group.kernels
    return {**{kernel: [] for kernel in earlier}, last: launches(design, context)}


def _designs(
    steps: Sequence[Step], taken: Collection[Kernel], memory: Memory, context: Context
) -> Iterator[Design]:
    """Those that fuse the most come first, then those that store along memory."""

    def merit(group: Stitched) -> tuple[int, int]:
        addresses = [Indexing(memory).address(write) for write in group.writes]
        along = sum(x.slope(axis) == 1 for x in addresses for axis in group.axes)
        return len(group.kernels), along

    groups = (x for swap in (False, True) for x in stitch(steps, taken, memory, swap))
    for group in sorted(groups, key=merit, reverse=True):
        # Reaching past other kernels might take a product that a softmax needs more.
        if group.has_gaps and not group.folds:
            continue
        if design := choose(group, memory, context):
            yield design
