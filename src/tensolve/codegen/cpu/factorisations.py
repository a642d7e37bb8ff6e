"""A ``Factorise`` step as a launch."""

from tensolve.codegen.cpu.routine import Context, RoutineBuilder
from tensolve.codegen.factorisations.stacks import Stack, placed
from tensolve.graph.nodes import Factorise
from tensolve.plan.plan import Plan
from tensolve.program.steps import Launch


def launch(node: Factorise, plan: Plan, context: Context) -> Launch:
    pointers, strides = placed(node, plan, context.buffer)
    stack = Stack(node, strides, context.target.vector_bytes // 8)
    routine = RoutineBuilder(context)
    function, parameter = routine.function, routine.frame.parameter
    addresses = [None if x is None else parameter(x) for x in pointers]
    with function.loop(routine.begin, routine.end) as unit:
        stack.emit(function, addresses, parameter, unit)
    return routine.launch(stack.units, stack.cycles)
