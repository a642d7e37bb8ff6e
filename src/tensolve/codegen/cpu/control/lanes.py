"""A vector of independent steps in registers, with inner loops and branches masked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy

from tensolve.codegen import elementwise
from tensolve.codegen.cpu.control.arithmetic import opaque_if_constant
from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.masks import (
    Mask,
    MaskedArithmetic,
    MaskedSizes,
    MaskedStorage,
)
from tensolve.codegen.cpu.control.small import SmallValues
from tensolve.codegen.cpu.control.storage import Index, Memory, Stored, assign, indices
from tensolve.codegen.elementwise.representation import register
from tensolve.codegen.ir import BOOL, I64, Value, Variable
from tensolve.graph.effects import homes, may_raise
from tensolve.graph.nodes import (
    BindSize,
    Check,
    Control,
    Graph,
    If,
    Input,
    Node,
    Repeat,
    Update,
)
from tensolve.graph.traverse import results_of, walk
from tensolve.plan.loops.interior import interior
from tensolve.plan.loops.lanes import stored_early
from tensolve.plan.loops.touches import Touches
from tensolve.symbolic import Expr, as_expr

_FEWEST_LANES = 3

_PATIENCE = 1 << 24
"""In steps of a ``while``, which may be endless in a lane after one that raises."""

_Place = dict[Index, list[Variable]] | Memory


def in_lanes(
    emitter: Emitter,
    loop: Repeat,
    arguments: Sequence[Stored],
    begin: Value,
    end: Value,
    scalar: Callable[[Value, Value], object],
) -> None:
    """``scalar`` emits a range of steps: at an edge, too few, or with an error."""
    function, lanes = emitter.function, loop.lanes
    loop, *bounds = interior(loop)
    low, high = (
        emitter.sizes.exact(x).intrinsic("smax", begin).intrinsic("smin", end)
        for x in bounds
    )
    given = [
        emitter.storage.in_memory(array, node) if node.shape else array
        for array, node in zip(arguments, loop.arguments, strict=True)
    ]
    # Without inner loops, a mask would cost more than the last few steps do. If
    # they only overwrite, the last vector steps back to take them.
    is_nest = _is_nest(loop)
    touches = Touches(loop)
    may_repeat = all(
        touches.only_overwrites(x.slot) for x in touches.found if x.is_write
    )
    taken = Variable(begin)
    with function.loop_while(lambda: taken.get() < end):
        first = start = taken.get()
        if may_repeat and not (is_nest or loop.lanes_may_meet):
            first = start.intrinsic("smin", high - lanes).intrinsic("smax", low)
        left, done = high - first, function.label()
        places = function.vector(I64, range(lanes))
        mask = Mask(function, lanes, places < left if is_nest else None)
        mask.give_up_if((start < low) | (start >= high))
        mask.give_up_if(left < (_FEWEST_LANES if is_nest else lanes))
        _Lanes(emitter, loop, mask, first, places).steps(given)
        taken.set(first + left.intrinsic("smin", lanes))
        function.jump(done)
        function.begin(mask.scalar_code)
        stop = (high - start < lanes).select(end, start + lanes)
        taken.set((start < low).select(low, stop))
        scalar(start, taken.get())
        function.jump(done)
        function.begin(done)


def _is_nest(loop: Repeat) -> bool:
    return any(isinstance(x, Repeat) for x in walk(loop.bodies[0]))


class _Lanes:
    def __init__(
        self, outer: Emitter, loop: Repeat, mask: Mask, first: Value, places: Value
    ) -> None:
        self._loop, self._mask, self._function = loop, mask, outer.function
        self._emitter = emitter = copy(outer)
        emitter.sizes = self._sizes = MaskedSizes(outer, mask)
        self._sizes.bind_counter(loop.counter, places + first, loop.count)
        start = loop.counter, self._sizes.coordinate(first)
        emitter.storage = self._storage = MaskedStorage(
            outer, self._sizes, mask, *start
        )
        emitter.arithmetic = MaskedArithmetic(mask, bool(outer.watched))

    def steps(self, arguments: Sequence[Stored]) -> None:
        function, (body,) = self._function, self._loop.bodies
        early = (arguments[x] for x in stored_early(self._loop, Touches(self._loop)))
        self._storage.early.update(x.region for x in early if isinstance(x, Memory))
        self._storage.is_tested = self._loop.lanes_may_meet
        reset, work, after = (function.label() for _ in range(3))
        function.jump(reset)
        function.begin(work)
        self._body(body, arguments)
        self._storage.test_stores()
        self._storage.make_stores()
        self._emitter.activation.burn(len(body.nodes))
        function.jump(after)
        function.begin(reset)
        self._storage.forget_accesses()
        function.jump(work)
        function.begin(after)

    def _body(self, body: Graph, inputs: Sequence[Stored]) -> list[Stored]:
        values = _Values(self._emitter, body, None, self._mask.lanes)
        results, arithmetic = results_of(body), self._emitter.arithmetic
        with self._sizes.scope():
            for node in body.nodes:
                if isinstance(node, Input):
                    values.put(node, inputs[node.index])
                elif isinstance(node, BindSize):
                    self._sizes.bind(node.symbol, self._integer(values, node.value))
                elif isinstance(node, Check):
                    self._mask.give_up_if(self._scalar(values.get(node.when)))
                elif isinstance(node, Control):
                    arithmetic.settle()
                    arrays = self._control(node, values)
                    for index, result in results[node].items():
                        values.put(result, arrays[index])
                else:
                    values.compute(node)
            outputs = [values.get(output.node) for output in body.outputs]
        arithmetic.settle()
        return outputs

    def _scalar(self, array: Stored) -> Value:
        return self._storage.read(array, ())[()][0]

    def _integer(self, values: SmallValues, given: Node | Expr) -> Value:
        if isinstance(given, Expr):
            return self._sizes.exact(given)
        return self._scalar(values.get(given))

    def _control(self, control: Control, values: SmallValues) -> list[Stored]:
        arguments = list(map(values.get, control.arguments))
        places: list[_Place] = []
        for home, output in zip(homes(control), control.bodies[0].outputs, strict=True):
            array = None if home is None else arguments[home]
            places.append(
                array if isinstance(array, Memory) else self._new(output.node)
            )
        if isinstance(control, If):
            condition = self._scalar(values.get(control.condition))
            for body, test in zip(control.bodies, (condition, ~condition), strict=True):
                with self._where(test) as active:
                    self._assign(places, self._body(body, arguments), body, active)
        else:
            assert isinstance(control, Repeat)
            self._repeat(control, arguments, places)
        return list(map(_held, places))

    def _repeat(
        self, loop: Repeat, arguments: Sequence[Stored], places: Sequence[_Place]
    ) -> None:
        function, (body,) = self._function, loop.bodies
        count = None if loop.count is None else self._sizes.exact(loop.count)
        self._assign(places, arguments, body, None)
        done, top = Variable(function.index(0)), function.label()
        function.jump(top)
        function.begin(top)
        step, held = done.get(), list(map(_held, places))
        test = function.constant(BOOL, 1) if count is None else step < count
        if loop.is_conditional:
            test &= self._scalar(held[0])
        with self._where(test) as active:
            self._sizes.bind_counter(loop.counter, step, loop.count)
            outputs = self._body(body, [*held, *arguments[len(held) :]])
            self._assign(places, outputs, body, active)
            done.set(step + 1)
            if count is None and may_raise(self._loop):
                self._mask.give_up_if(step > _PATIENCE)
            self._emitter.activation.burn(len(body.nodes))
            function.jump(top)

    @contextmanager
    def _where(self, condition: Value) -> Iterator[Value | None]:
        """Gives the lanes that take part, unless they are all the active ones."""
        mask, outside = self._mask, self._mask.active
        active = mask.among(condition) if condition.type.lanes > 1 else None
        with self._function.when(condition if active is None else active.any()):
            mask.active = outside if active is None else active
            yield active
        mask.active = outside

    def _new(self, node: Node) -> _Place:
        kind = register(node.dtype).times(self._mask.lanes)
        zero, parts = (
            self._function.constant(kind, 0),
            elementwise.part_count(node.dtype),
        )
        return {
            at: [Variable(zero) for _ in range(parts)] for at in indices(node.shape)
        }

    def _assign(
        self,
        places: Sequence[_Place],
        arrays: Sequence[Stored],
        body: Graph,
        active: Value | None,
    ) -> None:
        for place, array, output in zip(places, arrays, body.outputs, strict=False):
            if isinstance(place, Memory):
                continue
            for at, number in self._storage.read(array, output.node.shape).items():
                if active is not None:
                    old = (variable.get() for variable in place[at])
                    number = tuple(map(active.select, opaque_if_constant(number), old))
                assign(place[at], number)


def _held(place: _Place) -> Stored:
    if isinstance(place, Memory):
        return place
    return {at: tuple(x.get() for x in parts) for at, parts in place.items()}


class _Values(SmallValues):
    def _update(self, node: Update) -> Stored:
        """An array that the step has made stays in registers."""
        if isinstance(self._stored[node.base], Memory):
            return super()._update(node)
        elements = dict(self._registers(node.base))
        for at, number in self._registers(node.value).items():
            _, place = self._locate(node.target, tuple(map(as_expr, at)))
            elements[tuple(x.constant_term for x in place)] = number
        return elements
