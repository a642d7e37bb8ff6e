"""A Plan as a program for a GPU."""

from collections.abc import Mapping

from tensolve.codegen.buffers import Buffers
from tensolve.codegen.cuda import hopper, product
from tensolve.codegen.cuda.estimates import is_multiple
from tensolve.codegen.cuda.host import OnHost
from tensolve.codegen.cuda.loops import NestEmitter
from tensolve.codegen.cuda.program import VECTOR_BYTES, GpuTarget, address_symbol
from tensolve.codegen.cuda.routine import Context
from tensolve.graph import nodes
from tensolve.graph.effects import homes
from tensolve.graph.traverse import sites_in
from tensolve.kernel.nodes import Kernel
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.plan import Plan
from tensolve.program.steps import (
    Allocate,
    Body,
    Buffer,
    Compute,
    Control,
    Counted,
    GridLaunch,
    Pointer,
    Program,
    Routine,
    Step,
)
from tensolve.symbolic import ZERO, Expr, Symbol

_ANYWHERE = Symbol("address").expr
"""Where an array begins that may be any of the caller's. No call gives it a value."""


def emit(plan: Plan, target: GpuTarget, assumptions: Assumptions) -> Program:
    """``assumptions`` knows the call's sizes and its inputs' addresses."""
    emitter = _Emitter(target, assumptions)
    inputs = (x.index for x in plan.fusion.graph.nodes if isinstance(x, nodes.Input))
    steps, _, origins = emitter.body(plan, {n: address_symbol(n).expr for n in inputs})
    conditions = tuple(dict.fromkeys((*plan.conditions, *assumptions.conditions)))
    routines = tuple(emitter.routines.values())
    assert origins is not None
    return Program(conditions, steps, routines, emitter.can_watch, origins)


class _Emitter:
    def __init__(self, target: GpuTarget, assumptions: Assumptions) -> None:
        self.target, self.assumptions = target, assumptions
        self.routines: dict[str, Routine] = {}
        self.can_watch = True

    def body(self, plan: Plan, inputs: Mapping[int, Expr]) -> Body:
        """``inputs`` has the address of each."""
        graph, memory = plan.fusion.graph, plan.placement.memory
        buffers = Buffers(memory)
        given = (node for node in graph.nodes if isinstance(node, nodes.Input))
        addresses = {buffers.of(node): inputs[node.index] for node in given}
        shared = self.assumptions, addresses, bool(plan.watched), self.routines
        context = Context(self.target, buffers.of, *shared)
        work: list[Step] = []
        taken: dict[Kernel, list[GridLaunch]] = {}
        starts = []
        for at, step in enumerate(plan.fusion.steps):
            starts.append(len(work))
            if isinstance(step, nodes.Control):
                control, placed = self._control(step, plan, buffers, context)
                work.append(control)
                addresses.update(placed)
            elif isinstance(step, nodes.Factorise):
                from tensolve.codegen.cuda.factorisations import launch

                work.append(launch(step, plan, context))
            elif not isinstance(step, Kernel):
                work.append(buffers.step(step))
            else:
                if step not in taken:
                    taken |= hopper.take(plan.fusion.steps[at:], taken, memory, context)
                work += taken[step] if step in taken else _portable(step, plan, context)
        self.can_watch &= not any(kernel.sites for kernel in taken)
        steps = buffers.with_lifetimes(work)
        outputs = tuple(buffers.of(output.node) for output in graph.outputs)
        origins = buffers.origins(starts)
        return Body(tuple(_computed(x, origins.nodes) for x in steps), outputs, origins)

    def _control(
        self, node: nodes.Control, plan: Plan, buffers: Buffers, context: Context
    ) -> tuple[Control, dict[Buffer, Expr]]:
        """The step, and the address of each result that may be the caller's array."""
        arguments = tuple(buffers.window(x).start for x in node.arguments)
        addresses = dict(enumerate(map(context.address, arguments)))
        kept = homes(node)
        moved = tuple(n for n in range(len(node.consumed)) if n not in kept)
        given = [k for k, home in enumerate(kept) if home is None]
        passed = [k for k in given if k in node.by_reference]
        is_aligned = not passed or all(
            is_multiple(addresses[n], VECTOR_BYTES, self.assumptions) for n in moved
        )
        anywhere = dict.fromkeys(passed, ZERO if is_aligned else _ANYWHERE)
        head: Counted | Pointer
        if isinstance(node, nodes.Repeat):
            head = Counted(node.counter, node.count, node.is_conditional)
            addresses |= anywhere
        else:
            assert isinstance(node, nodes.If)
            head = buffers.window(node.condition).start
        bodies = tuple(
            body._replace(outputs=tuple(body.outputs[k] for k in given))
            for body in (self.body(each, addresses) for each in plan.bodies[node])
        )
        results = {k: buffers.result(node, k) for k in given}
        returns, end = tuple(results.values()), max(sites_in(node), default=-1) + 1
        control = Control(head, arguments, moved, bodies, returns, end)
        return control, {x: anywhere[k] for k in passed if (x := results[k])}


def _portable(kernel: Kernel, plan: Plan, context: Context) -> list[GridLaunch]:
    if kernel.product is None:
        return [NestEmitter(kernel, plan.placement, context).launch()]
    return product.launches(kernel, plan.placement.memory, context)


def _computed(step: Step, origins: Mapping[Buffer, nodes.Node]) -> Step:
    """A scalar on the host is worked out where another would get its memory."""
    if isinstance(step, Allocate) and isinstance(node := origins[step.buffer], OnHost):
        return Compute(step.buffer, node.op, node.values, node.dtypes)
    return step
