"""The control flow of one loop or branch, and the places of the arrays it passes on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.storage import Memory, Slot, Stored, assign, slot_of
from tensolve.codegen.ir import BOOL, Value, Variable
from tensolve.graph.effects import homes
from tensolve.graph.nodes import (
    Control,
    Input,
    Node,
    Repeat,
    Result,
    Shape,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import walk
from tensolve.plan.control.small import is_small
from tensolve.plan.kinds import Across, Indivisible, Skewed
from tensolve.program.activation import FUEL
from tensolve.symbolic import ZERO

Place = list[Variable] | Memory
"""Where a result is between bodies. A scalar has a variable for each part."""


class Flow:
    """``run`` emits a body, by its number and on some inputs, and gives its outputs."""

    def __init__(
        self,
        emitter: Emitter,
        control: Control,
        results: Mapping[int, Result],
        run: Callable[[Emitter, int, Sequence[Stored]], list[Stored]],
    ) -> None:
        self._emitter, self._control, self._results = emitter, control, results
        self._function, self._storage = emitter.function, emitter.storage
        self._run_in, self._run = run, partial(run, emitter)
        self._homes = homes(control)
        self._places: list[Place] = []
        self._arguments: list[Stored] = []

    def emit(self, arguments: list[Stored], condition: Value | None) -> list[Stored]:
        """The slots of the consumed arrays become free, unless results are in them."""
        control, storage = self._control, self._storage
        consumed = arguments[: len(control.consumed)]
        others = storage.in_use - set(map(slot_of, consumed))
        if isinstance(control, Repeat):
            with self._deferring_in(Indivisible):
                results = self._repeat(control, arguments)
        elif condition is not None:
            results = self._branch(arguments, condition)
        else:
            results = self._once(arguments)
        kept = (slot_of(results[index]) for index in self._results)
        storage.in_use = others | {slot for slot in kept if slot}
        return results

    def _deferring_in(self, kind: type[Repeat]) -> AbstractContextManager[None]:
        """The function's own arrays are lost with an exception, in whatever state."""
        shows = isinstance(self._control, kind) and self._emitter.writes_input
        return self._emitter.activation.deferring() if shows else nullcontext()

    def _once(self, arguments: list[Stored]) -> list[Stored]:
        outputs, declared = self._run(0, arguments), self._control.bodies[0].outputs
        for index, output in enumerate(declared):
            if self._homes[index] is None and self._is_copied(index):
                outputs[index] = self._storage.read(outputs[index], output.node.shape)
        return outputs

    def _branch(self, arguments: list[Stored], condition: Value) -> list[Stored]:
        function, storage = self._function, self._storage
        self._settle_homes(arguments)
        arms, after = (function.label(), function.label()), function.label()
        function.branch(condition, *arms)
        in_use = storage.in_use
        # The first arm settles the places, so what it only passes on need not move.
        for number in sorted((0, 1), key=self._arrays_passed_on, reverse=True):
            function.begin(arms[number])
            storage.in_use = set(in_use)
            outputs = self._control.bodies[number].outputs
            self._pass_on(self._run(number, arguments), [x.node for x in outputs])
            function.jump(after)
        function.begin(after)
        return self._held({x: node.shape for x, node in self._results.items()})

    def _arrays_passed_on(self, number: int) -> int:
        nodes = (x.node for x in self._control.bodies[number].outputs)
        return sum(isinstance(x, Input) and bool(x.shape) for x in nodes)

    def _repeat(self, loop: Repeat, arguments: list[Stored]) -> list[Stored]:
        self._settle_homes(arguments)
        if loop.threads == "shared":
            from tensolve.codegen.cpu.control.sharing import share

            share(self._emitter, loop, arguments, partial(self._range, loop))
            return arguments[: len(loop.consumed)]
        count = None if loop.count is None else self._emitter.sizes.exact(loop.count)
        return self._take(loop, arguments, self._function.index(0), count)

    def _range(
        self,
        loop: Repeat,
        emitter: Emitter,
        arguments: list[Stored],
        begin: Value,
        end: Value,
    ) -> None:
        flow = Flow(emitter, loop, {}, self._run_in)
        flow._arguments = arguments
        flow._take(loop, arguments, begin, end)

    def _take(
        self, loop: Repeat, arguments: list[Stored], begin: Value, end: Value | None
    ) -> list[Stored]:
        in_order = partial(self._in_order, loop, arguments)
        if loop.lanes == 1 or end is None:
            return in_order(begin, end)
        from tensolve.codegen.cpu.control.lanes import in_lanes

        in_lanes(self._emitter, loop, arguments, begin, end, in_order)
        return arguments[: len(loop.consumed)]

    def _in_order(
        self, loop: Repeat, arguments: list[Stored], begin: Value, end: Value | None
    ) -> list[Stored]:
        (body,) = loop.bodies
        self._pass_on(arguments[: len(loop.consumed)], loop.consumed)
        shapes = {x.index: x.shape for x in body.nodes if isinstance(x, Input)}
        with self._steps(loop, begin, end), self._deferring_in(Skewed):
            inputs = self._held(shapes) + arguments[len(loop.consumed) :]
            self._pass_on(self._run(0, inputs), [x.node for x in body.outputs])
        return self._held({x: node.shape for x, node in self._results.items()})

    def _steps(
        self, loop: Repeat, begin: Value, end: Value | None
    ) -> AbstractContextManager[None]:
        inside = list(walk(loop.bodies[0]))
        cost, is_outer = len(inside) + 1, any(isinstance(x, Repeat) for x in inside)
        if end is None or is_outer or loop.is_conditional:
            return self._one_by_one(loop, begin, end, cost)
        return self._in_strips(loop, begin, end, cost)

    @contextmanager
    def _one_by_one(
        self, loop: Repeat, begin: Value, end: Value | None, cost: int
    ) -> Iterator[None]:
        """The test is at the end, where LLVM threads the branches that set the flag."""
        function, done = self._function, Variable(begin)
        top, after = function.label(), function.label()

        def goes_on() -> Value:
            test = function.constant(BOOL, 1) if end is None else done.get() < end
            if loop.is_conditional:
                test &= self._storage.read(self._value(0, None), ())[()][0]
            return test

        function.branch(goes_on(), top, after)
        function.begin(top)
        self._emitter.activation.burn(cost)
        with self._counting(loop, done):
            yield
        function.branch(goes_on(), top, after)
        function.begin(after)

    @contextmanager
    def _in_strips(
        self, loop: Repeat, begin: Value, end: Value, cost: int
    ) -> Iterator[None]:
        """It polls between strips, so that its steps need not count fuel."""
        function, activation = self._function, self._emitter.activation
        top, ended, after = (function.label() for _ in range(3))
        strip, done = FUEL // cost + 1, Variable(begin)
        stop = Variable(end.intrinsic("smin", begin + strip))
        function.branch(end > begin, top, after)
        function.begin(top)
        with self._counting(loop, done):
            yield
        function.branch(done.get() < stop.get(), top, ended)
        function.begin(ended)
        with function.when(stop.get() < end, rare=True):
            activation.poll()
            stop.set((stop.get() + strip).intrinsic("smin", end))
            function.jump(top)
        activation.burn((end - begin) * cost)
        function.jump(after)
        function.begin(after)

    @contextmanager
    def _counting(self, loop: Repeat, done: Variable) -> Iterator[None]:
        with (sizes := self._emitter.sizes).scope():
            sizes.bind_counter(loop.counter, step := done.get(), loop.count)
            rows = self._emitter.rows
            self._emitter.rows = loop.counter if isinstance(loop, Across) else rows
            yield
            self._emitter.rows = rows
        done.set(self._function.emit(step.type, f"add nuw nsw {step}, 1"))

    def _settle_homes(self, arguments: list[Stored]) -> None:
        """An array that is updated in place, on any path, needs one place for all."""
        for home in self._homes:
            if home is not None and (node := self._control.consumed[home]).shape:
                arguments[home] = self._storage.in_memory(arguments[home], node)
        self._arguments = arguments

    def _is_copied(self, index: int) -> bool:
        """Whether a result that has no home is small and the routine's own."""
        control = self._control
        forms = [body.outputs[index].node for body in control.bodies]
        forms += [self._results[index]] if index in self._results else []
        if isinstance(control, Repeat):
            forms.append(control.consumed[index])
            inputs = (x for x in control.bodies[0].nodes if isinstance(x, Input))
            forms += (x for x in inputs if x.index == index)
        shape, *others = {node.shape for node in forms}
        return not others and is_small(shape) and index not in control.by_reference

    def _strides(self, index: int, shape: Shape) -> Shape:
        return dense_strides(shape, self._control.bodies[0].outputs[index].order)

    def _new_place(self, index: int, array: Stored, node: Node) -> Place:
        """A slot is taken over from the first array that is passed on."""
        if (home := self._homes[index]) is not None:
            if isinstance(given := self._arguments[home], Memory):
                return given
        elif not self._is_copied(index):
            strides = self._strides(index, node.shape)
            slot = self._storage.to_slot(array, node, strides)
            return Memory(slot, node.dtype, ZERO, strides)
        if node.shape:
            strides = self._strides(index, node.shape)
            return self._storage.on_stack(node.shape, node.dtype, strides)
        return self._storage.variables(node.dtype)

    def _pass_on(self, arrays: Sequence[Stored], nodes: Sequence[Node]) -> None:
        """Put each array in its place. All are read before any place is written."""
        storage, is_first = self._storage, not self._places
        copies, targets, sources = [], list[Slot](), list[Slot]()
        for index, (array, node) in enumerate(zip(arrays, nodes, strict=True)):
            if is_first:
                self._places.append(self._new_place(index, array, node))
            place = self._places[index]
            if isinstance(place, Memory) and self._homes[index] is not None:
                continue
            if not (isinstance(place, Memory) and isinstance(place.region, Slot)):
                copies.append((place, storage.read(array, node.shape)))
            elif not is_first:
                strides = self._strides(index, node.shape)
                targets.append(place.region)
                sources.append(storage.to_slot(array, node, strides))
        for place, elements in copies:
            if isinstance(place, Memory):
                storage.write(place, elements)
            else:
                assign(place, elements[()])
        storage.move(targets, sources)

    def _held(self, shapes: Mapping[int, Shape]) -> list[Stored]:
        return [self._value(x, shapes.get(x)) for x in range(len(self._places))]

    def _value(self, index: int, shape: Shape | None) -> Stored:
        place = self._places[index]
        if not isinstance(place, Memory):
            return {(): tuple(variable.get() for variable in place)}
        if shape is None or self._homes[index] is not None:
            return place
        return Memory(place.region, place.dtype, ZERO, self._strides(index, shape))
