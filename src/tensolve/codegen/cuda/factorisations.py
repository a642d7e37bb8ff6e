"""A ``Factorise`` step as a launch, in which each thread takes one matrix."""

from tensolve.codegen.cuda.routine import Context, KernelBuilder
from tensolve.codegen.factorisations.stacks import Stack, placed
from tensolve.codegen.geometry import blocks
from tensolve.graph.nodes import Factorise
from tensolve.plan.plan import Plan
from tensolve.program.steps import GridLaunch

_THREADS = 64


def launch(node: Factorise, plan: Plan, context: Context) -> GridLaunch:
    pointers, strides = placed(node, plan, context.buffer)
    stack, kernel = Stack(node, strides, 1), KernelBuilder(context, _THREADS)
    function, parameter = kernel.function, kernel.frame.parameter
    unit = kernel.block * _THREADS + kernel.thread
    with function.when(unit < parameter(stack.units)):
        addresses = [None if x is None else parameter(x) for x in pointers]
        stack.emit(function, addresses, parameter, unit)
    return kernel.finish("factorisation", blocks(stack.units, _THREADS), ())
