"""New loops around copies of a body, all of whose arrays stay in their slots."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple, TypeVar

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import binds, homes, writes
from tensolve.graph.nodes import (
    BindSize,
    DType,
    Fresh,
    Graph,
    Input,
    Location,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Update,
    View,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import prune, transform
from tensolve.symbolic import Atom, Expr, Symbol

_N = TypeVar("_N", bound=Node)

Fill = Callable[["Body", Expr], None]
"""Puts one step into a body, given the counter."""


class Header(NamedTuple):
    """A loop without its body. By default its counter is a new symbol."""

    kind: type[Repeat]
    steps: Expr
    location: Location | None
    counter: Symbol | None = None


def updates_in_place(loop: Repeat) -> bool:
    """Whether it is counted, and carries nothing but the arrays that it writes."""
    is_counted = loop.count is not None and not loop.is_conditional
    return is_counted and None not in homes(loop)


def overwriting(loop: Repeat) -> Repeat:
    """With each array that a step makes anew written over the last, if all can be."""
    (body,), moved = loop.bodies, [k for k, x in enumerate(homes(loop)) if x is None]
    inputs = {x.index: x for x in body.nodes if isinstance(x, Input)}
    taken = {x for node in body.nodes for x in writes(node)}
    nodes, outputs = list(body.nodes), list(body.outputs)
    for slot in moved:
        old, new = inputs.get(slot), outputs[slot].node
        new = new.operand if type(new) is Fresh else new
        is_value = isinstance(new, Map) and new.shape and slot not in loop.by_reference
        if old is None or not is_value or old.shape != new.shape or old in taken:
            return loop
        nodes.append(Update(old.shape, old.dtype, old, new, location=new.location))
        outputs[slot] = replace(outputs[slot], node=nodes[-1])
    if not moved:
        return loop
    return replace(loop, bodies=(prune(Graph(tuple(nodes), tuple(outputs))),))


class Body:
    """One under construction, with the arguments of a ``model`` loop."""

    def __init__(self, model: Repeat, names: Iterator[int] | None = None) -> None:
        self._model, self._names = model, names or count()
        known = {x.index: x for x in model.bodies[0].nodes if isinstance(x, Input)}
        self.arrays: list[Node] = [
            replace(known[k])
            if k in known
            else Input(x.shape, x.dtype, k, dense_strides(x.shape))
            for k, x in enumerate(model.arguments)
        ]
        """What each argument holds by now."""
        self.nodes = list(self.arrays)

    def loop(self, header: Header, fill: Fill) -> Repeat:
        """A loop that can stand for the model."""
        model, inner = self._model, Body(self._model, self._names)
        counter = header.counter or self._renamed(model.counter)
        fill(inner, counter.expr)
        slots = zip(inner.arrays, model.bodies[0].outputs, strict=False)
        body = Graph(tuple(inner.nodes), tuple(Output(x, y.order) for x, y in slots))
        parts = model.consumed, model.captured, (body,), model.by_reference
        steps = counter, header.steps, False
        return header.kind((), model.dtype, *parts, *steps, location=header.location)

    def repeat(self, header: Header, fill: Fill) -> None:
        """Append a loop."""
        self.append(self.loop(header, fill))

    def append(self, loop: Repeat, *more: Node) -> None:
        """One that can stand for the model, but may capture some ``more`` arrays."""
        slots = len(self._model.consumed)
        consumed, captured = tuple(self.arrays[:slots]), tuple(self.arrays[slots:])
        loop = replace(loop, consumed=consumed, captured=captured + more)
        results = [Result(x.shape, x.dtype, loop, k) for k, x in enumerate(consumed)]
        self.nodes += (loop, *results)
        self.arrays[:slots] = results

    def bind(self, value: Expr) -> Expr:
        """A symbol for the greater of a value and 0."""
        symbol = self._renamed(Symbol("steps", 0))
        self.nodes.append(BindSize((), self._model.dtype, symbol, value))
        return symbol.expr

    def update(self, slot: int, target: Node, value: Node) -> None:
        """Append a write to a window on a consumed array."""
        form = self.arrays[slot].shape, value.dtype, target, value
        self.arrays[slot] = Update(*form, location=value.location)
        self.nodes.append(self.arrays[slot])

    def run(self, step: Graph, sizes: Mapping[Atom, Expr]) -> None:
        """Append a copy of a step with the same arguments, and no bodies or calls."""
        names = {x: self._renamed(x) for node in step.nodes for x in binds(node)}
        values = dict(sizes)
        values.update((old, new.expr) for old, new in names.items())
        outputs = inline(step, self.arrays, values, self.nodes, names)
        self.arrays[: len(outputs)] = outputs

    def _renamed(self, symbol: Symbol) -> Symbol:
        name = f"{symbol.name}_{self._model.counter.name}_{next(self._names)}"
        return Symbol(name, symbol.low)


class Step:
    """The body of a new loop, which consumes the first of the ``arguments``."""

    def __init__(self, arguments: tuple[Node, ...]) -> None:
        self._arguments = arguments
        self.inputs = [
            Input(x.shape, x.dtype, k, dense_strides(x.shape))
            for k, x in enumerate(arguments)
        ]
        self._nodes = list[Node](self.inputs)

    def add(self, node: _N) -> _N:
        self._nodes.append(node)
        return node

    def load(self, array: Node, at: tuple[Expr, ...], dtype: DType) -> Node:
        element = self.add(View((), array.dtype, array, at, ()))
        op = "copy" if dtype == array.dtype else "cast"
        return self.add(Map((), dtype, op, (element,)))

    def loop(self, header: Header, result: Node) -> Repeat:
        if not isinstance(result, Update):
            result = self.add(Fresh(result.shape, result.dtype, result))
        output = Output(result, tuple(range(len(result.shape))))
        body, (first, *others) = Graph(tuple(self._nodes), (output,)), self._arguments
        assert header.counter is not None
        parts = (first,), tuple(others), (body,), (), header.counter, header.steps
        return header.kind((), BOOL, *parts, False, location=header.location)


def inline(
    body: Graph,
    arguments: Sequence[Node],
    sizes: Mapping[Atom, Expr],
    into: list[Node],
    names: Mapping[Symbol, Symbol],
) -> list[Node]:
    """Append a copy of each node, and give those of the outputs.

    The copies bind these ``names`` in place of the old symbols.
    """
    made: dict[Node, Node] = {}
    for node in body.nodes:
        if isinstance(node, Input):
            made[node] = arguments[node.index]
            continue
        new = replace(transform(node, made, sizes))
        if isinstance(new, BindSize):
            new = replace(new, symbol=names.get(new.symbol, new.symbol))
        into.append(made.setdefault(node, new))
    return [made[output.node] for output in body.outputs]


def stores_only_to_arrays(loop: Repeat) -> bool:
    """A scalar would be in a register, where other steps could not leave it."""
    return updates_in_place(loop) and all(
        loop.consumed[home or 0].shape for home in homes(loop)
    )
