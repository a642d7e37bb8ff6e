"""A Plan as a Program for the CPU."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from tensolve.codegen.buffers import Buffers
from tensolve.codegen.cpu.kernel import launches
from tensolve.codegen.cpu.literals import changing
from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.cpu.signature import Signature
from tensolve.codegen.cpu.target import Target
from tensolve.kernel.nodes import Kernel
from tensolve.plan.bands import Band
from tensolve.plan.plan import Plan
from tensolve.program.steps import Bind, Call, Launch, Program, Routine


def emit(
    plan: Plan, target: Target, on_routine: Callable[[Routine], None] = lambda _: None
) -> Program:
    """``on_routine`` can start to compile a routine while the next is written."""
    buffers = Buffers(plan.placement.memory)
    context = Context(target, buffers.of, plan.split_k, on_routine)
    emitter = _Emitter(plan, context)
    bands = {kernel: band for band in plan.bands for kernel in band.kernels}
    work: list[Launch | Bind | Call] = []
    starts = []
    for step in plan.fusion.steps:
        starts.append(len(work))
        if not isinstance(step, Kernel):
            work.append(buffers.step(step))
        elif step not in bands:
            work += emitter.launches(step)
        elif step is bands[step].kernels[0]:
            work += emitter.launches(bands[step])
    steps = buffers.with_lifetimes(work)
    routines = tuple(context.routines.values())
    return Program(plan.conditions, steps, routines, origins=buffers.origins(starts))


class _Emitter:
    """Emits each distinct kernel or band once: a time loop repeats the same few."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self.plan, self.placement, self.context = plan, plan.placement, context
        self._made: dict[Hashable, tuple[Signature, list[Launch]]] = {}
        self._changing = changing(plan.fusion.kernels)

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
