"""Copy elision: an array that nothing reads again is handed on, and not copied.

A trace has value semantics, so it copies whatever enters or leaves a body. As in
register coalescing, a copy and its original become one array unless either is
overwritten while the other is still needed. ``bodies`` puts back the few copies that
change an order.
"""

from collections.abc import Container, Mapping
from dataclasses import replace

from tensolve.graph.effects import (
    callers_inputs,
    is_callers,
    is_mutable,
    is_pure,
    owners,
    reads,
    writes,
)
from tensolve.graph.nodes import (
    Control,
    Fresh,
    Graph,
    HostOp,
    If,
    Input,
    Node,
    Output,
    viewed,
)
from tensolve.graph.traverse import copied, operands, transform
from tensolve.plan.cones import is_index_map


def elide_copies(graph: Graph) -> Graph:
    return _Coalescing(graph, ()).rebuilt({})


class _Coalescing:
    """Of one graph, which may overwrite the inputs whose numbers are ``owned``."""

    def __init__(self, graph: Graph, owned: Container[int]) -> None:
        self._graph, self._owned, self._owners = graph, owned, owners(graph)
        self._end = len(graph.nodes)
        self._last_read: dict[Node, int] = {}
        self._taken: dict[Node, int] = {}
        """Where each array is overwritten, or else given as an output."""
        self._elided: dict[Node, Node] = {}
        self._stored: set[Node] = set()
        """Values that are computed into the memory which their copy would have had."""
        self._handed: dict[Node, list[int]] = {}
        """The numbers of the captures that each branch is to consume."""
        amended: set[Node] = set()
        for at, node in enumerate(graph.nodes):
            self._last_read |= dict.fromkeys(reads(operands(node)), at)
            self._taken |= dict.fromkeys(writes(node), at)
            if isinstance(node, HostOp) and not isinstance(node, Control):
                amended.update(writes(node))
        outputs = [output.node for output in graph.outputs]
        self._last_read |= dict.fromkeys(reads(outputs), self._end)
        self._taken |= dict.fromkeys(outputs, self._end)
        # Backward, so that a copy has the uses of its own copies by its turn.
        for at, node in reversed(list(enumerate(graph.nodes))):
            if isinstance(node, If):
                self._hand_over(node, at)
            elif node.shape and (original := copied(node)) and node not in amended:
                self._coalesce(node, original)

    def _is_seen(self, node: Node) -> bool:
        """Whether a write to it might show outside the graph."""
        owner = self._owners.get(node, node)
        if isinstance(owner, Input):
            return owner.index not in self._owned
        return is_callers(owner)

    def _take(self, node: Node, at: int) -> bool:
        """Let the node be overwritten there, if it can be. Nothing reads it later."""
        if node in self._taken:
            return False
        if is_mutable(node):
            if self._is_seen(node):
                return False
        elif not is_pure(node) or is_index_map(node):
            return False
        elif at < self._end:
            self._stored.add(node)
        self._taken[node] = at
        return True

    def _coalesce(self, copy: Node, original: Node) -> None:
        last = self._last_read.get(copy, 0)
        if (at := self._taken.get(copy)) is not None:
            may_go = self._last_read[original] < at and self._take(original, at)
        else:
            # NumPy's own copies may be there to give the elements a better order.
            is_plain = isinstance(copy, Fresh) and viewed(original) is original
            may_go = is_plain and last < self._taken.get(original, self._end + 1)
        if may_go:
            self._elided[copy] = original
            self._last_read[original] = max(self._last_read[original], last)

    def _hand_over(self, branch: If, at: int) -> None:
        arguments = branch.arguments
        for number in sorted(_copied_captures(branch)):
            array = arguments[number]
            others = *arguments[:number], *arguments[number + 1 :], branch.condition
            is_last = self._last_read[array] == at and array not in reads(others)
            if is_last and self._take(array, at):
                self._handed.setdefault(branch, []).append(number)

    def rebuilt(self, numbers: Mapping[int, int]) -> Graph:
        """``numbers`` has the new number of each input that moves."""
        made: dict[Node, Node] = {}
        nodes: list[Node] = []
        for node in self._graph.nodes:
            if node in self._elided:
                made[node] = made[self._elided[node]]
                continue
            if isinstance(node, Input) and node.index in numbers:
                new: Node = replace(node, index=numbers[node.index])
            elif isinstance(node, Control):
                new = transform(self._control(node), made)
            else:
                new = transform(node, made)
            if node in self._stored:
                nodes.append(new)
                new = Fresh(new.shape, new.dtype, new, location=new.location)
            nodes.append(new)
            made[node] = new
        outputs = (Output(made[x.node], x.order) for x in self._graph.outputs)
        return Graph(tuple(nodes), tuple(outputs))

    def _control(self, node: Control) -> Control:
        consumed = [*range(len(node.consumed)), *self._handed.get(node, ())]
        captured = [x for x in range(len(node.arguments)) if x not in consumed]
        numbers = {x: new for new, x in enumerate(consumed + captured) if x != new}
        owned = set(consumed) - callers_inputs(node, self._is_seen)
        return replace(
            node,
            consumed=tuple(node.arguments[x] for x in consumed),
            captured=tuple(node.arguments[x] for x in captured),
            bodies=tuple(_Coalescing(x, owned).rebuilt(numbers) for x in node.bodies),
        )


def _copied_captures(branch: If) -> set[int]:
    """The numbers of the captured arrays that an arm copies, at any depth."""
    found: list[Node | None] = []
    for node in (x for body in branch.bodies for x in body.nodes):
        if isinstance(node, If):
            found += (node.arguments[x] for x in _copied_captures(node))
        elif node.shape:
            found.append(copied(node))
    first = len(branch.consumed)
    return {x.index for x in found if isinstance(x, Input) and x.index >= first}
