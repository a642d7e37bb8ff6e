"""A loop or a branch at the top of a graph, as a step of its program."""

from collections.abc import Iterator
from functools import partial

from tensolve.codegen.buffers import Buffers
from tensolve.codegen.cpu.control.bodies import run_body
from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.flow import Flow
from tensolve.codegen.cpu.control.storage import Memory, Stored
from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.ir import UNOPTIMISED
from tensolve.graph.effects import homes, is_callers
from tensolve.graph.nodes import Control, Graph, If, Input, Node, Repeat
from tensolve.graph.traverse import results_of, sites_in
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.small import is_small
from tensolve.plan.plan import Plan
from tensolve.program.steps import Buffer, Routine, Subroutine
from tensolve.symbolic import ZERO, Condition

_CYCLES_PER_LINE = 30
"""Of kernels in a step. A line of code that is not optimised takes about one more."""

_MOST_OPTIMISED_LINES = 20_000
"""LLVM's time grows faster than a routine's length, and here it is several seconds."""


def subroutine(
    control: Control,
    plan: Plan,
    buffers: Buffers,
    context: Context,
    assumptions: Assumptions,
) -> Subroutine:
    graph, plans = plan.fusion.graph, plan.bodies.get(control, ())
    inputs = (node for node in graph.nodes if isinstance(node, Input))
    extents = {x.atom for node in inputs for x in node.shape if x.atom is not None}
    sites, is_watched = sites_in(control), control in plan.watched
    writes_input = any(is_callers(buffers.memory.owner(x)) for x in control.consumed)
    emitter = Emitter(context, extents, sites if is_watched else (), writes_input)
    boundary = _Boundary(emitter, control, buffers)
    results = results_of(graph).get(control, {})
    flow = Flow(emitter, control, results, partial(run_body, control, plans))
    arguments = [*map(boundary.consumed, control.consumed)]
    arguments += map(boundary.captured, control.captured)
    condition = None
    if isinstance(control, If):
        (condition,) = emitter.storage.read(boundary.captured(control.condition), ())[
            ()
        ]
    arrays = flow.emit(arguments, condition)
    for index, result in results.items():
        boundary.give_back(result, arrays[index], homes(control)[index] is not None)
    emitter.activation.finish()
    is_long = emitter.function.length > _MOST_OPTIMISED_LINES
    if is_long or _only_launches(control, plan, emitter, assumptions):
        emitter.function.attributes = UNOPTIMISED
    return Subroutine(
        context.code(Routine.of(str(emitter.module))),
        emitter.activation.frame.parameters,
        emitter.storage.slot_count,
        emitter.activation.words_bytes,
        tuple(boundary.lent),
        tuple(boundary.claimed),
        tuple(emitter.handlers),
        writes_input,
        is_watched,
        max(sites, default=-1) + 1,
    )


def _only_launches(
    control: Control, plan: Plan, emitter: Emitter, assumptions: Assumptions
) -> bool:
    """Whether kernels take nearly all its time, so that its own code may be slow."""
    function, steps = emitter.function, list(_innermost_steps(control, plan))
    if function.has_loops or not steps:
        return False
    tests, least = [], _CYCLES_PER_LINE * function.length
    for step in steps:
        launched = emitter.launched.get(step, ())
        works = [x.substitute(assumptions.guesses) for x in launched]
        cycles = {x: assumptions.evaluate(x) for x in works if assumptions.knows(x)}
        if (in_all := sum(cycles.get(x, 0) for x in works)) < least:
            return False  # Optimised code suits all sizes, and so leaves no condition.
        # The longest stands for all, which keeps the condition short.
        longest = max(cycles, key=cycles.__getitem__)
        tests.append(Condition.at_least(longest, cycles[longest] * least // in_all))
    return all(map(assumptions.prefers, tests))


def _innermost_steps(control: Control, plan: Plan) -> Iterator[Graph]:
    """The bodies, as they were planned, of the loops that hold no other."""
    inner: list[Graph] = []
    plans = plan.bodies.get(control, ())
    graphs = [x.fusion.graph for x in plans] or control.bodies
    for number, graph in enumerate(graphs):
        for node in graph.nodes:
            if isinstance(node, Control):
                inner += _innermost_steps(node, plans[number] if plans else plan)
    yield from graphs if isinstance(control, Repeat) and not inner else inner


class _Boundary:
    """Between the script's buffers and the routine's arrays."""

    def __init__(self, emitter: Emitter, control: Control, buffers: Buffers) -> None:
        self._storage, self._buffers = emitter.storage, buffers
        self._staying = {control.consumed[x] for x in homes(control) if x is not None}
        self.lent: list[tuple[int, Buffer]] = []
        self.claimed: list[tuple[int, Buffer]] = []

    def captured(self, node: Node) -> Stored:
        memory = self._given(node)
        return memory if node.shape else self._storage.read(memory, ())

    def consumed(self, node: Node) -> Stored:
        storage, buffer = self._storage, self._buffers.of(node)
        if self._is_copied(node):
            elements = storage.read(self._given(node), node.shape)
            return (
                storage.write(storage.allocate(buffer), elements)
                if node.shape
                else elements
            )
        if node in self._staying:
            return self._given(node)
        slot = storage.take(node.shape, node.dtype)
        self.lent.append((slot.number, buffer))
        return Memory(slot, node.dtype, ZERO, buffer.strides)

    def give_back(self, result: Node, array: Stored, has_home: bool) -> None:
        storage, buffer = self._storage, self._buffers.of(result)
        if self._is_copied(result):
            storage.write(self._given(result), storage.read(array, result.shape))
        elif not has_home:
            slot = storage.to_slot(array, result, buffer.strides)
            self.claimed.append((slot.number, buffer))

    def _is_copied(self, node: Node) -> bool:
        return is_small(node.shape) and not is_callers(self._buffers.memory.owner(node))

    def _given(self, node: Node) -> Memory:
        window = self._buffers.window(node)
        region = self._storage.given(window.start.buffer)
        return Memory(region, node.dtype, window.start.offset, window.strides)
