"""The user's variables in loops and branches: their names, and values for a report."""

from __future__ import annotations

import keyword
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from tensolve.graph.effects import owners
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import (
    BindSize,
    Control,
    Fresh,
    Graph,
    Input,
    Map,
    Node,
    Repeat,
    Result,
    Size,
    View,
)
from tensolve.graph.traverse import operands, walk
from tensolve.report.names import Names
from tensolve.symbolic import Atom, Expr

Sizes: TypeAlias = Mapping[Any, int]
"""By symbol."""


def value_at(size: Expr, sizes: Sizes) -> int | None:
    return size.substitute(sizes).constant


def label(node: Node) -> str | None:
    return None if node.location is None else node.location.label


def variable(node: Node) -> str | None:
    """That of an input of a body, or a result. Others have their statement's label."""
    words = (label(node) or "").split()
    is_named = isinstance(node, Input | Result) and len(words) == 1
    return words[0] if is_named and not keyword.iskeyword(words[0]) else None


def variables(control: Control) -> dict[int, str]:
    """By number, that of each argument that has one."""
    inputs = (x for body in control.bodies for x in body.nodes if isinstance(x, Input))
    return {x.index: name for x in inputs if (name := variable(x))}


def at_middle_steps(graph: Graph, sizes: Sizes) -> dict[Atom, int]:
    """With the counter of each loop half way, and the sizes that follow from that."""
    known = dict(sizes)
    for node in walk(graph):
        if isinstance(node, Repeat) and node.count is not None:
            if (count := value_at(node.count, known) or 0) > 0:
                known[node.counter] = count // 2
        elif isinstance(node, BindSize):
            given = node.value.value if isinstance(node.value, Size) else node.value
            value = value_at(given, known) if isinstance(given, Expr) else None
            if value is not None:
                low = node.symbol.low
                known[node.symbol] = value if low is None else max(value, low)
    return known


class Scope:
    """Names for the arrays of a traced graph or body."""

    def __init__(self, graph: Graph, names: Names) -> None:
        self.graph, self.names, self._owners = graph, names, owners(graph)

    def scopes(self) -> Iterator[tuple[Node, Scope]]:
        """Every node in program order, with the scope that it is in."""
        for node in self.graph.nodes:
            yield node, self
            if isinstance(node, Control):
                inputs = dict(enumerate(map(self.name, node.arguments)))
                for body in node.bodies:
                    yield from Scope(body, self.names.inside(inputs)).scopes()

    def name(self, node: Node | Expr) -> str:
        if isinstance(node, Expr):
            is_short = node.atom is not None or node.constant is not None
            return self.names.say(node) if is_short else f"({self.names.say(node)})"
        owner = self._owners.get(node, node)
        if name := variable(node) or variable(owner):
            return name
        match owner:
            case Input():
                return self.names.input(owner.index)
            case Size():
                return self.name(owner.value)
            case View(shape=()):
                places = ", ".join(map(self.names.say, owner.starts))
                return f"{self.name(owner.operand)}[{places}]"
            case Fresh(shape=()) | Map(shape=(), op="cast" | "copy"):
                return self.name(operands(owner)[0])
        kind = "array" if node.shape else "number"
        return f"<{kind} of line {owner.location.line}>" if owner.location else kind


def name_sizes(verdict: Trace, names: Names) -> None:
    """Those that loops and branches bind."""
    if not any(isinstance(node, Control) for node in verdict.graph.nodes):
        return
    names.learn_result(verdict.result)
    nodes = list(walk(verdict.graph))
    bound = {x.symbol.expr: x.value for x in nodes if isinstance(x, BindSize)}
    for node in filter(variable, nodes):
        for axis, extent in enumerate(node.shape):
            source = bound.get(extent)
            if isinstance(source, Node) and label(source) == label(node):
                names.size(extent.atom, f"{label(node)}.shape[{axis}]")
    scopes = Scope(verdict.graph, names).scopes()
    for node, scope in scopes:
        if isinstance(node, Repeat):
            index = verdict.indices.get(node.counter.expr)
            names.counter(node.counter, (label(node) or "").partition(" ")[2], index)
        elif isinstance(node, BindSize):
            names.size(node.symbol, scope.name(node.value))
