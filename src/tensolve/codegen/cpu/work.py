"""A plan's kernels and bands as launches."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from tensolve.codegen.cpu.kernel import launches
from tensolve.codegen.cpu.literals import changing
from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.cpu.signature import Signature
from tensolve.graph.movers import REPEATED
from tensolve.graph.nodes import (
    Call,
    Continued,
    Factorise,
    HostOp,
    Leading,
    Node,
    Update,
)
from tensolve.graph.selection import is_native
from tensolve.graph.transforms import TRANSFORM
from tensolve.graph.traverse import results_of
from tensolve.kernel.nodes import Kernel
from tensolve.plan.bands import Band
from tensolve.plan.plan import Plan
from tensolve.program.steps import Launch


def work_of(plan: Plan, context: Context) -> Iterator[Sequence[Launch | HostOp]]:
    """What each of the plan's steps becomes. A band's first kernel stands for all."""
    emitter = _Emitter(plan, context)
    bands = {kernel: band for band in plan.bands for kernel in band.kernels}
    for step in plan.fusion.steps:
        if isinstance(step, Factorise):
            from tensolve.codegen.cpu.factorisations import launch

            yield [launch(step, plan, context)]
        elif is_native(step):
            (result,) = results_of(plan.fusion.graph)[step].values()
            yield _native_launches(step, result, context)
        elif not isinstance(step, Kernel):
            yield [step]
        elif step not in bands:
            yield emitter.launches(step)
        else:
            yield (
                emitter.launches(bands[step]) if step is bands[step].kernels[0] else []
            )


def _native_launches(call: Call, result: Node, context: Context) -> list[Launch]:
    if call.function == REPEATED:
        from tensolve.codegen.cpu.compaction import compaction_launch

        return [compaction_launch(call, result, context)]
    if call.function == TRANSFORM:
        from tensolve.codegen.cpu.fourier import transform_launch

        return [transform_launch(call, result, context)]
    from tensolve.codegen.cpu.selection import selection_launches

    return selection_launches(call, result, context)


def _amid_writes(plan: Plan) -> Iterator[Kernel]:
    """The kernels from a write to an argument up to each that continues it."""
    since, shows = list[Kernel](), False
    for kernel in plan.fusion.kernels:
        since.append(kernel)
        updates = [x for x in kernel.writes if isinstance(x.array, Update)]
        is_argument = any(map(plan.placement.memory.is_argument, updates))
        if shows and any(isinstance(x.array, Continued) for x in updates):
            yield from since
            since = []
        elif is_argument or any(isinstance(x.array, Leading) for x in updates):
            since, shows = [], is_argument


class _Emitter:
    """Emits each distinct kernel or band once: a time loop repeats the same few."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self.plan, self.placement, self.context = plan, plan.placement, context
        self._made: dict[Hashable, tuple[Signature, list[Launch]]] = {}
        self._changing = changing(plan.fusion.kernels)
        self._unstoppable = set(_amid_writes(plan))

    def launches(self, work: Kernel | Band) -> list[Launch]:
        signature = Signature(work, self.plan, self.context.buffer, self._changing)
        if signature.key not in self._made:
            self.context.passed.update(signature.passed)
            context = replace(self.context, rows=signature.rows)
            if isinstance(work, Band):
                from tensolve.codegen.cpu.band import BandEmitter

                made = list(BandEmitter(work, self.placement, context).launches())
            else:
                made = launches(work, self.placement, context)
            self._made[signature.key] = signature, made
        original, made = self._made[signature.key]
        adopted = signature.adopt(made, original)
        last = work.kernels[-1] if isinstance(work, Band) else work
        if last in self._unstoppable:
            return [replace(launch, stops="never") for launch in adopted]
        if not any(map(self.placement.memory.is_argument, last.writes)):
            return adopted
        # The last launch writes, and in a band with a halo so does the one before.
        has_halo = isinstance(work, Band) and bool(work.halo)
        first = len(adopted) - 1 - has_halo
        return [
            *adopted[:first],
            replace(adopted[first], stops="before"),
            *(replace(launch, stops="never") for launch in adopted[first + 1 :]),
        ]
