"""A Plan as a program for a GPU."""

from tensolve.codegen.buffers import Buffers
from tensolve.codegen.cuda import hopper, product
from tensolve.codegen.cuda.loops import NestEmitter
from tensolve.codegen.cuda.program import GpuTarget
from tensolve.codegen.cuda.routine import Context
from tensolve.kernel.nodes import Kernel
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.place import Placement
from tensolve.plan.plan import Plan
from tensolve.program.steps import Bind, Call, GridLaunch, Program


def emit(plan: Plan, target: GpuTarget, assumptions: Assumptions) -> Program:
    """``assumptions`` knows the call's sizes and its inputs' addresses."""
    placement = plan.placement
    buffers = Buffers(placement.memory)
    context = Context(target, buffers.of, assumptions, bool(plan.watched))
    work: list[GridLaunch | Bind | Call] = []
    taken: dict[Kernel, list[GridLaunch]] = {}
    starts = []
    for at, step in enumerate(plan.fusion.steps):
        starts.append(len(work))
        if not isinstance(step, Kernel):
            work.append(buffers.step(step))
            continue
        if step not in taken:
            ahead = plan.fusion.steps[at:]
            taken |= hopper.take(ahead, taken, placement.memory, context)
        work += taken[step] if step in taken else _portable(step, placement, context)
    conditions = tuple(dict.fromkeys((*plan.conditions, *assumptions.conditions)))
    steps = buffers.with_lifetimes(work)
    routines = tuple(context.routines.values())
    can_watch = not any(kernel.sites for kernel in taken)
    return Program(conditions, steps, routines, can_watch, buffers.origins(starts))


def _portable(
    kernel: Kernel, placement: Placement, context: Context
) -> list[GridLaunch]:
    if kernel.product is None:
        return [NestEmitter(kernel, placement, context).launch()]
    return product.launches(kernel, placement.memory, context)
