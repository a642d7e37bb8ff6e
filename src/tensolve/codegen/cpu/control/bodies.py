"""Loops, branches and their bodies, which are run from their nodes or from a plan."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import get_args

from tensolve.codegen.buffers import Buffers, buffers_in
from tensolve.codegen.cpu.control.activation import store
from tensolve.codegen.cpu.control.calls import Callback
from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.flow import Flow
from tensolve.codegen.cpu.control.small import SmallValues
from tensolve.codegen.cpu.control.storage import Memory, Stored
from tensolve.codegen.cpu.work import work_of
from tensolve.codegen.frame import Parameter
from tensolve.codegen.ir import Value
from tensolve.graph.effects import is_native_draw, writes
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Control,
    Factorise,
    Graph,
    HostOp,
    If,
    Input,
    Map,
    Node,
    Repeat,
    Size,
)
from tensolve.graph.safe_points import is_test
from tensolve.graph.traverse import operands, results_of
from tensolve.plan.memory import arrays_given, under_windows, window_on
from tensolve.plan.plan import Plan
from tensolve.program.activation import Outcome, Service
from tensolve.program.steps import ERROR_TABLE, Buffer, Launch, Pointer, Stops
from tensolve.symbolic import Expr, Symbol


def run_body(
    control: Control,
    plans: Sequence[Plan],
    emitter: Emitter,
    number: int,
    inputs: Sequence[Stored],
) -> list[Stored]:
    """Emit one of the bodies, and give its outputs. ``plans`` may be empty."""
    body: _Body
    if plans:
        body = _Planned(emitter, plans[number], len(control.consumed))
    else:
        counter = control.counter if isinstance(control, Repeat) else None
        body = _Direct(emitter, control.bodies[number], counter)
    with emitter.sizes.scope():
        outputs = body.run(inputs)
    emitter.arithmetic.settle()
    return outputs


def _reach(integer: Node) -> Expr | int:
    """Its formula, or a bound on its magnitude."""
    if isinstance(integer, Map) and integer.op == "cast":
        (narrow,) = integer.operands
        integer = narrow if narrow.dtype.kind in "biu" else integer
    return (
        integer.value if isinstance(integer, Size) else 1 << 8 * integer.dtype.itemsize
    )


class _Body(ABC):
    def __init__(
        self, emitter: Emitter, graph: Graph, plans: Mapping[Control, Sequence[Plan]]
    ) -> None:
        self._emitter, self._graph, self._plans = emitter, graph, plans
        self._function, self._storage = emitter.function, emitter.storage
        self._results = results_of(graph)

    @abstractmethod
    def run(self, inputs: Sequence[Stored]) -> list[Stored]: ...

    @abstractmethod
    def _get(self, node: Node) -> Stored: ...

    @abstractmethod
    def _put(self, node: Node, array: Stored) -> None: ...

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Around code that may not run."""
        with self._emitter.sizes.scope():
            yield

    def _scalar(self, node: Node) -> Value:
        return self._storage.read(self._get(node), ())[()][0]

    def _host_op(self, node: HostOp) -> None:
        if isinstance(node, BindSize):
            sizes, given = self._emitter.sizes, node.value
            if isinstance(given, Expr):
                sizes.bind(node.symbol, sizes.exact(given), given)
            else:
                sizes.bind(node.symbol, self._scalar(given), _reach(given))
            return
        self._emitter.arithmetic.settle()
        arrays = self._control(node) if isinstance(node, Control) else self._call(node)
        results = self._results.get(node, {})
        for index, array in enumerate(arrays):
            if index in results:
                self._put(results[index], array)

    def _control(self, node: Control) -> list[Stored]:
        plans = self._plans.get(node, ())
        flow = Flow(
            self._emitter,
            node,
            self._results.get(node, {}),
            partial(run_body, node, plans),
        )
        condition = self._scalar(node.condition) if isinstance(node, If) else None
        return flow.emit(list(map(self._get, node.arguments)), condition)

    def _call(self, node: Call | Check) -> list[Stored]:
        if is_test(node):
            return [{(): (self._emitter.activation.is_interrupted(),)}]
        if isinstance(node, Call) and is_native_draw(node):
            from tensolve.codegen.cpu.control.draws import Draw

            return [Draw(self._emitter, node, self._get).emit()]
        if isinstance(node, Factorise):
            from tensolve.codegen.cpu.control.factorisations import factorise

            return factorise(self._emitter, node, self._get)
        amended: list[Stored] = list(map(self._in_memory, writes(node)))
        callback = Callback(self._emitter, self._get)
        if isinstance(node, Call):
            return [*callback.emit(node), *amended]
        with self._function.when(self._scalar(node.when), rare=True), self._aside():
            callback.emit(node)
            if node.must_raise:
                self._emitter.activation.leave(Outcome.FAILED)
        return amended

    def _in_memory(self, node: Node) -> Memory:
        self._put(node, memory := self._storage.in_memory(self._get(node), node))
        return memory


class _Direct(_Body):
    """All its arrays are small, or are only indexed and passed on."""

    def __init__(self, emitter: Emitter, graph: Graph, counter: Symbol | None) -> None:
        super().__init__(emitter, graph, {})
        self._values = SmallValues(emitter, graph, counter)

    def run(self, inputs: Sequence[Stored]) -> list[Stored]:
        for node in self._graph.nodes:
            if isinstance(node, Input):
                self._put(node, inputs[node.index])
            elif isinstance(node, HostOp):
                self._host_op(node)
            else:
                self._values.compute(node)
        return [self._get(output.node) for output in self._graph.outputs]

    def _get(self, node: Node) -> Stored:
        return self._values.get(node)

    def _put(self, node: Node, array: Stored) -> None:
        self._values.put(node, array)

    @contextmanager
    def _aside(self) -> Iterator[None]:
        with super()._aside(), self._values.aside():
            yield


class _Planned(_Body):
    """A buffer gets memory at its first use, and gives it up after its last."""

    def __init__(self, emitter: Emitter, plan: Plan, owned: int) -> None:
        super().__init__(emitter, plan.fusion.graph, plan.bodies)
        self._plan, self._owned = plan, owned
        self._buffers = Buffers(plan.placement.memory)
        self._arrays: dict[Buffer, Stored] = {}

    def run(self, inputs: Sequence[Stored]) -> list[Stored]:
        graph, of = self._graph, self._buffers.of
        context = replace(self._emitter.context, buffer=of, split_k=self._plan.split_k)
        work = [x for steps in work_of(self._plan, context) for x in steps]
        unused = set(range(self._owned))
        for node in graph.nodes:
            if isinstance(node, Input):
                self._put(node, inputs[node.index])
                unused.discard(node.index)
        used = list(map(self._buffers_of, work))
        last = {x: at for at, buffers in enumerate(used) for x in buffers}
        ended = [x for x in self._arrays if x not in last]
        for index in unused:
            self._storage.release(inputs[index])
        self._release(ended)
        for at, step in enumerate(work):
            if isinstance(step, Launch):
                self._launch(step)
            else:
                for array in operands(step):  # Not in a branch that may be skipped.
                    self._get(array)
                self._host_op(step)
            self._release([x for x in used[at] if last[x] == at])
        return [self._array(of(output.node)) for output in graph.outputs]

    def _buffers_of(self, step: Launch | HostOp) -> list[Buffer]:
        if isinstance(step, Launch):
            return list(dict.fromkeys(buffers_in(step)))
        arrays = *arrays_given(step), *self._results.get(step, {}).values()
        return list(dict.fromkeys(map(self._buffers.of, arrays)))

    def _release(self, buffers: Sequence[Buffer]) -> None:
        outputs = {self._buffers.of(output.node) for output in self._graph.outputs}
        for buffer in buffers:
            is_captured = buffer.role == "input" and buffer.index >= self._owned
            if buffer in self._arrays and not is_captured and buffer not in outputs:
                self._storage.release(self._arrays.pop(buffer))

    def _control(self, node: Control) -> list[Stored]:
        results = super()._control(node)
        for array in node.consumed:
            del self._arrays[self._buffers.of(array)]
        return results

    def _array(self, buffer: Buffer) -> Stored:
        if buffer not in self._arrays:
            self._arrays[buffer] = self._storage.allocate(buffer)
        return self._arrays[buffer]

    def _memory(self, buffer: Buffer) -> Memory:
        array = self._array(buffer)
        if not isinstance(array, Memory):
            array = self._storage.write(self._storage.allocate(buffer), array)
            self._arrays[buffer] = array
        return array

    def _get(self, node: Node) -> Stored:
        stored = under_windows(node)
        buffer = self._buffers.of(stored)
        if stored is node or (not stored.shape and not node.shape):
            return self._array(buffer)
        memory = self._memory(buffer)
        start, strides = window_on(stored, buffer.strides, node)
        return memory._replace(start=memory.start + start, strides=strides)

    def _put(self, node: Node, array: Stored) -> None:
        buffer = self._buffers.of(node)
        self._arrays[buffer] = array
        if node.shape:
            self._arrays[buffer] = self._memory(buffer)._replace(strides=buffer.strides)

    def _launch(self, launch: Launch) -> None:
        activation, sizes = self._emitter.activation, self._emitter.sizes
        self._emitter.launched.setdefault(self._graph, []).append(launch.work)
        for position, value in enumerate(list(map(self._parameter, launch.parameters))):
            store(activation.words(8 * position), value, activation.tag)
        activation.ask(
            Service.LAUNCH,
            self._parameter(launch.code),
            self._parameter(launch.units),
            sizes.unchecked(launch.work),
            self._parameter(launch.scratch),
            self._function.index(get_args(Stops).index(launch.stops)),
        )

    def _parameter(self, parameter: Parameter) -> Value:
        sizes = self._emitter.sizes
        if isinstance(parameter, Expr) and not sizes.is_static(parameter):
            # Quotients and minima cut blocks from extents, which are checked here too.
            is_block = any(atom.operands for atom in parameter.atoms)
            return sizes.unchecked(parameter) if is_block else sizes.exact(parameter)
        if isinstance(parameter, Pointer) and parameter.buffer != ERROR_TABLE:
            memory = self._memory(parameter.buffer)
            return self._storage.address(memory, memory.start + parameter.offset)
        return self._emitter.activation.frame.parameter(parameter)
