"""A Plan as a Program for the CPU."""

from collections.abc import Callable

from tensolve.codegen.buffers import Buffers
from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.cpu.target import Target
from tensolve.codegen.cpu.work import work_of
from tensolve.graph.nodes import Control
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.plan import Plan
from tensolve.program.steps import Bind, Call, Launch, Program, Routine, Subroutine


def emit(
    plan: Plan,
    target: Target,
    on_routine: Callable[[Routine], None] = lambda _: None,
    assumptions: Assumptions | None = None,
) -> Program:
    """``on_routine`` can start to compile a routine while the next is written."""
    assumptions = assumptions or Assumptions({})
    buffers = Buffers(plan.placement.memory)
    context = Context(target, buffers.of, plan.split_k, on_routine)
    work: list[Launch | Subroutine | Bind | Call] = []
    starts = []
    for made in work_of(plan, context):
        starts.append(len(work))
        for step in made:
            if isinstance(step, Control):
                from tensolve.codegen.cpu.control.subroutine import subroutine

                work.append(subroutine(step, plan, buffers, context, assumptions))
            else:
                work.append(step if isinstance(step, Launch) else buffers.step(step))
    steps = buffers.with_lifetimes(work)
    routines = tuple(context.routines.values())
    conditions = *plan.conditions, *assumptions.conditions
    return Program(conditions, steps, routines, origins=buffers.origins(starts))
