"""Removing what nothing needs from a graph with loops and branches.

The tracer passes every variable that a body might change. Here a result that is only
an argument again is forwarded, and then one walk over all bodies at once marks what
is live, so that a value which only feeds itself around a loop is not.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tensolve.graph.effects import (
    binds,
    callers_inputs,
    is_callers,
    may_raise,
    owners,
    writes,
)
from tensolve.graph.nodes import (
    BindSize,
    Constant,
    Control,
    Fresh,
    Graph,
    HostOp,
    If,
    Input,
    Iota,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Size,
    Unused,
    Update,
)
from tensolve.graph.traverse import copied, operands, prune, symbols, transform
from tensolve.symbolic import Atom


def prune_control(graph: Graph) -> Graph:
    """Keeps all that may warn, raise, never end or write to the caller's arrays."""
    forwarding = _Forwarding(graph)
    liveness = _Liveness(graph, forwarding)
    return _Sweep(forwarding, liveness).graph(graph, graph.outputs, {})


class _Forward(NamedTuple):
    """The argument that a result equals, and whether it may be that very array."""

    argument: Node
    is_same_array: bool


class _Forwarding:
    """What loops and branches leave as it is."""

    def __init__(self, graph: Graph) -> None:
        self.holders: dict[Node, Control] = {}
        """For each node of a body, the node that has that body."""
        self.only_read: dict[Control, set[int]] = {}
        """The numbers of the arguments that could be captures, or are."""
        self._forwards: dict[tuple[Node, int], _Forward] = {}
        self._visit(graph)

    def of(self, node: Node) -> _Forward | None:
        if isinstance(node, Result):
            return self._forwards.get((node.call, node.index))
        return None

    def array(self, node: Node) -> Node:
        """The first name of its memory, since that was last written."""
        while (forward := self.of(node)) and forward.is_same_array:
            node = forward.argument
        return node

    def value(self, node: Node) -> Node:
        """The first node of its graph that it is a copy of."""
        while True:
            forward = self.of(node)
            if (earlier := forward.argument if forward else copied(node)) is None:
                return node
            node = earlier

    def constant(self, node: Node) -> Node | None:
        """What a body can make for itself, in place of this input."""
        while isinstance(node, Input) and (holder := self.holders.get(node)):
            if node.index not in self.only_read[holder]:
                return None
            node = self.value(holder.arguments[node.index])
        return node if isinstance(node, Constant | Size | Iota) else None

    def _visit(self, graph: Graph) -> set[Node]:
        """Gives the arrays that the graph overwrites."""
        results: dict[tuple[HostOp, int], Result] = {
            (x.call, x.index): x for x in graph.nodes if isinstance(x, Result)
        }
        written: set[Node] = set()
        for node in graph.nodes:
            arrays = writes(node)
            if isinstance(node, Control):
                kept = self.only_read[node] = self._forward(node, results)
                arrays = tuple(x for at, x in enumerate(arrays) if at not in kept)
            written.update(map(self.array, arrays))
        return written

    def _forward(
        self, control: Control, results: Mapping[tuple[HostOp, int], Result]
    ) -> set[int]:
        changed: set[int | None] = set()
        for body in control.bodies:
            self.holders |= dict.fromkeys(body.nodes, control)
            changed.update(map(_number, self._visit(body)))
        is_loop = isinstance(control, Repeat)
        found: dict[int, tuple[int, bool]] = {}
        for k, outputs in enumerate(
            zip(*(x.outputs for x in control.bodies), strict=True)
        ):
            source, *others = {_number(self.value(x.node)) for x in outputs}
            arrays = {_number(self.array(x.node)) for x in outputs}
            stays, result = arrays == {source}, results.get((control, k))
            if (
                source is None
                or others
                or (is_loop and source != k)
                or (isinstance(control, Repeat) and k < control.is_conditional)
                or (k in control.by_reference and not stays)
                or (result and result.shape != control.arguments[source].shape)
            ):
                changed |= arrays | ({k} if is_loop else set())
            else:
                found[k] = source, stays or is_loop
        # An array that an arm hands on must stay consumed, unless all is forwarded.
        for k, (source, is_same) in found.items():
            if source not in changed:
                argument = control.arguments[source]
                self._forwards[control, k] = _Forward(argument, is_same)
        return set(range(len(control.arguments))) - changed


def _number(node: Node) -> int | None:
    return node.index if isinstance(node, Input) else None


class _Liveness:
    """The ``nodes`` that are needed, and each control node's results and arguments."""

    def __init__(self, graph: Graph, forwarding: _Forwarding) -> None:
        self.nodes: set[Node] = set()
        self.results: dict[Control, set[int]] = defaultdict(set)
        self.arguments: dict[Control, set[int]] = defaultdict(set)
        self._forwarding = forwarding
        self._binders: dict[Atom, list[Node]] = defaultdict(list)
        self._pending = [output.node for output in graph.outputs]
        self._find_effects(graph, None)
        while self._pending:
            if (node := self._pending.pop()) not in self.nodes:
                self.nodes.add(node)
                self._follow(node)

    def _find_effects(self, graph: Graph, seen: Container[int] | None) -> set[int]:
        """Gives the outputs in which it leaves an array of the caller's, changed.

        In a body, those come through the inputs that are ``seen``.
        """
        owner = owners(graph)

        def is_seen(node: Node) -> bool:
            node = owner.get(node, node)
            if isinstance(node, Input) and seen is not None:
                return node.index in seen
            return is_callers(node)

        for node in graph.nodes:
            for symbol in binds(node):
                self._binders[symbol].append(node)
            if isinstance(node, Control):
                for body in node.bodies:
                    for k in self._find_effects(body, callers_inputs(node, is_seen)):
                        self._need_result(node, k)
                has_effect = isinstance(node, Repeat) and node.count is None
            elif isinstance(node, Update) and is_seen(node):
                has_effect = True
            else:
                warns = node.site is not None or isinstance(node, Unused)
                has_effect = warns or may_raise(node)
            if has_effect:
                self._pending.append(node)
        arrays = (self._forwarding.array(output.node) for output in graph.outputs)
        return {k for k, x in enumerate(arrays) if x in owner and is_seen(x)}

    def _follow(self, node: Node) -> None:
        forwarding, pending = self._forwarding, self._pending
        if holder := forwarding.holders.get(node):
            pending.append(holder)
        if isinstance(node, Control):
            if isinstance(node, If):
                pending.append(node.condition)
            elif isinstance(node, Repeat):
                self._need_sizes(() if node.count is None else node.count.atoms)
                if node.is_conditional:
                    self._need_result(node, 0)
            return
        if not isinstance(node, Map | Fresh | Update):  # Their operands have its sizes.
            self._need_sizes(symbols(node))
        if isinstance(node, Input) and holder:
            if constant := forwarding.constant(node):
                self._need_sizes(symbols(constant))
            else:
                self._need_argument(holder, node.index)
        elif forward := forwarding.of(node):
            pending.append(forward.argument)
        elif isinstance(node, Result) and isinstance(node.call, Control):
            self._need_result(node.call, node.index)
        else:
            pending += operands(node)

    def _need_sizes(self, atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            self._pending += self._binders.pop(atom, ())

    def _need_result(self, control: Control, number: int) -> None:
        if number not in self.results[control]:
            self.results[control].add(number)
            self._pending.append(control)
            self._pending += (body.outputs[number].node for body in control.bodies)
            if isinstance(control, Repeat):
                self._need_argument(control, number)

    def _need_argument(self, control: Control, number: int) -> None:
        self.arguments[control].add(number)
        self._pending.append(control.arguments[number])
        is_carried = number not in self._forwarding.only_read[control]
        if isinstance(control, Repeat) and is_carried:
            self._need_result(control, number)


class _Sweep(NamedTuple):
    forwarding: _Forwarding
    live: _Liveness

    def graph(
        self, graph: Graph, outputs: Iterable[Output], numbers: Mapping[int, int]
    ) -> Graph:
        """``numbers`` has the new number of each input that moves."""
        made: dict[Node, Node] = {}
        for node in graph.nodes:
            if node in self.live.nodes:
                made[node] = self._node(node, made, numbers)
        kept = tuple(Output(made[x.node], x.order) for x in outputs)
        nodes = tuple(dict.fromkeys(made.values()))
        return prune(Graph(nodes, kept), keep_warnings=True)

    def _node(
        self, node: Node, made: Mapping[Node, Node], numbers: Mapping[int, int]
    ) -> Node:
        if isinstance(node, Control):
            return self._control(node, made)
        if isinstance(node, Input):
            if constant := self.forwarding.constant(node):
                return replace(constant, shape=node.shape)
            return replace(node, index=numbers[node.index]) if numbers else node
        if forward := self.forwarding.of(node):
            given = made[forward.argument]
            copy = Fresh(node.shape, node.dtype, given, location=node.location)
            return given if forward.is_same_array else copy
        if isinstance(node, Result) and isinstance(node.call, Control):
            control = made[node.call]
            assert isinstance(control, Control)
            number = sorted(self.live.results[node.call]).index(node.index)
            return replace(node, call=control, index=number)
        node = transform(node, made)
        if isinstance(node, BindSize) and isinstance(node.value, Size):
            return replace(node, value=node.value.value)
        return node

    def _control(self, node: Control, made: Mapping[Node, Node]) -> Control:
        results, needed = sorted(self.live.results[node]), self.live.arguments[node]
        only_read = self.forwarding.only_read[node]
        consumed, captured = sorted(needed - only_read), sorted(needed & only_read)
        numbers = {old: new for new, old in enumerate(consumed + captured)}
        node = replace(
            node,
            consumed=tuple(made[node.arguments[x]] for x in consumed),
            captured=tuple(made[node.arguments[x]] for x in captured),
            bodies=tuple(
                self.graph(body, (body.outputs[k] for k in results), numbers)
                for body in node.bodies
            ),
            by_reference=tuple(
                new for new, old in enumerate(results) if old in node.by_reference
            ),
        )
        if isinstance(node, If):
            return replace(node, condition=made[node.condition])
        return node
