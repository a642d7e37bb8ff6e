"""A ``Factorise`` step as a launch."""

from tensolve.codegen.cpu.routine import CACHE_LINE, Context, RoutineBuilder
from tensolve.codegen.cpu.transfer import prefetch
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
    dense = {} if stack.is_unrolled() else stack.dense_units()
    streams = [
        (x, parameter(dense[k]))
        for k, x in enumerate(addresses)
        if x is not None and k in dense
    ]
    with function.loop(routine.begin, routine.end) as unit:
        # Hardware sees no stream in the lanes' turns, so it is told of the next unit.
        for address, length in streams:
            start = (unit + 1) * length
            with function.loop(start, start + length, CACHE_LINE) as offset:
                prefetch(address.at(offset))
        stack.emit(function, addresses, parameter, unit)
    return routine.launch(stack.units, stack.cycles)
