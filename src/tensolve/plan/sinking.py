"""A product waits for unrelated steps, so that it can share a band with its reader."""

from collections.abc import Sequence
from functools import partial

from tensolve.graph.effects import writes
from tensolve.graph.nodes import Control, HostOp, Update
from tensolve.kernel.nodes import Kernel, Tile
from tensolve.plan.bands import arrays_read
from tensolve.plan.fuse import Fusion
from tensolve.plan.memory import Memory

_MOST_PASSED = 12
_LONGEST_RUN = 12

Step = Kernel | HostOp


def sink_products(fusion: Fusion) -> Fusion:
    steps, can_wait = list(fusion.steps), partial(_can_wait, fusion.memory)
    for at in reversed(range(len(steps))):
        step = steps[at]
        if not (isinstance(step, Kernel) and step.product):
            continue
        passed = _before_reader(step, steps[at + 1 : at + 2 + _MOST_PASSED])
        if not (passed and can_wait(step, passed)):
            continue
        # The kernels that lead up to it come along.
        first = at
        while first > max(at - _LONGEST_RUN, 0):
            earlier = steps[first - 1]
            if not (isinstance(earlier, Kernel) and can_wait(earlier, passed)):
                break
            if not _feeds(earlier, steps[first : at + 1]):
                break
            first -= 1
        steps[first : at + 1 + len(passed)] = *passed, *steps[first : at + 1]
    return fusion._replace(steps=tuple(steps))


def _before_reader(product: Kernel, later: Sequence[Step]) -> Sequence[Step]:
    """The steps before its first reader, unless another product is among them."""
    for count, step in enumerate(later):
        if _feeds(product, [step]):
            return later[:count] if isinstance(step, Kernel) else ()
        if isinstance(step, Kernel) and step.product:
            break
    return ()


def _can_wait(memory: Memory, kernel: Kernel, steps: Sequence[Step]) -> bool:
    if any(map(_updates, (kernel, *steps))) or _feeds(kernel, steps):
        return False
    amended = {
        memory.owner(x) for s in steps if isinstance(s, HostOp) for x in writes(s)
    }
    read = (x for x in arrays_read(kernel) if not isinstance(x, Tile))
    return amended.isdisjoint(map(memory.owner, read))


def _feeds(kernel: Kernel, steps: Sequence[Step]) -> bool:
    made = {write.array for write in kernel.writes}
    return any(not made.isdisjoint(arrays_read(step)) for step in steps)


def _updates(step: Step) -> bool:
    if isinstance(step, Kernel):
        return any(isinstance(write.array, Update) for write in step.writes)
    return isinstance(step, Control)
