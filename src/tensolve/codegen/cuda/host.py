"""Which scalars of a program with loops stay on the host.

The host takes the branches and sizes the launches, and reading a value back waits for
the GPU. So the flags and the Python ints that enter and leave a body travel as size
symbols, and what follows from those alone is worked out on the host. A value that
comes from the data is read back once, and a kernel gets any of them as a parameter.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import (
    homes,
    is_callers,
    is_stale,
    overwritten,
    owners,
    writes,
)
from tensolve.graph.nodes import (
    BindSize,
    Blank,
    Call,
    Check,
    Constant,
    Control,
    DType,
    Fresh,
    Graph,
    If,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Reshape,
    Result,
    Size,
    View,
)
from tensolve.graph.traverse import operands, prune, transform
from tensolve.symbolic import Expr, Symbol, as_expr

_INT = np.dtype(np.int64)


@dataclass(eq=False, repr=False)
class OnHost(Blank):
    """Its operand, which the host gets as ``op`` of these values of these dtypes."""

    op: str
    values: tuple[Expr, ...]
    dtypes: tuple[DType, ...]


class _ForHost(Fresh):
    """Marks the output of a body, until that is planned."""


def keep_on_host(
    graph: Graph, within: Control | None, names: Iterator[Symbol]
) -> Graph:
    """For a graph, or a body of ``within``. ``names`` serves a whole program."""
    if within is None and not any(isinstance(node, Control) for node in graph.nodes):
        return graph
    arguments = enumerate(within.arguments if within else ())
    inputs = {number for number, x in arguments if isinstance(x, OnHost)}
    return _Rewriter(graph, names).run(inputs)


def host_symbols() -> Iterator[Symbol]:
    return (Symbol(f"host{number}", low=None) for number in itertools.count())


def waits_for_gpu(step: Node, within: Control | None) -> bool:
    """Whether a step of a graph, or of a body of ``within``, reads something back."""
    if isinstance(step, Check):
        return not isinstance(step.when, OnHost)
    if not isinstance(step, BindSize) or isinstance(given := step.value, Expr):
        return isinstance(step, Call)
    if isinstance(given, Input) and within is not None:
        given = within.arguments[given.index]
    elif isinstance(given, Result) and isinstance(given.call, Control):
        given = given.call.bodies[0].outputs[given.index].node
    return not isinstance(given, OnHost | _ForHost)


class _Rewriter:
    def __init__(self, graph: Graph, names: Iterator[Symbol]) -> None:
        self.graph, self.names = graph, names
        self.owners, self.written = owners(graph), overwritten(graph)
        self.nodes: list[Node] = []
        self.known: dict[Node, Expr] = {}
        self.consumed: set[Node] = set()

    def run(self, inputs: Collection[int]) -> Graph:
        """The inputs with these numbers are on the host."""
        made: dict[Node, Node] = {}
        results: dict[Node, Collection[int]] = {}
        for old in self.graph.nodes:
            node = transform(old, made)
            if isinstance(node, _ForHost):
                made[old] = self._on_host(node.operand)
                continue
            if isinstance(node, Control):
                assert isinstance(old, Control)
                node, results[old] = self._control(old, node)
            elif isinstance(node, Check) and not node.amends:
                when, arguments = self._if_known((node.when, node.arguments))
                node = replace(node, when=when, arguments=arguments)
            elif isinstance(node, BindSize) and not isinstance(node.value, Expr):
                node = replace(node, value=self._value(node.value))
            self.nodes.append(node)
            self.consumed.update(writes(node))
            if (isinstance(old, Input) and old.index in inputs) or (
                isinstance(old, Result) and old.index in results.get(old.call, ())
            ):
                node = self._as_size(node, is_written=old in self.written)
            made[old] = node
        outputs = tuple(Output(made[x.node], x.order) for x in self.graph.outputs)
        return prune(Graph(tuple(self.nodes), outputs))

    def _control(self, old: Control, node: Control) -> tuple[Control, set[int]]:
        """It, and which of its results are on the host."""
        inputs, results = self._choose(old, node)
        arguments = [
            self._on_host(x) if number in inputs else x
            for number, x in enumerate(node.arguments)
        ]
        if isinstance(node, If):
            node = replace(node, condition=self._on_host(node.condition))
        bodies = tuple(_marked(body, results) for body in node.bodies)
        owned = len(node.consumed)
        consumed, captured = tuple(arguments[:owned]), tuple(arguments[owned:])
        node = replace(node, consumed=consumed, captured=captured, bodies=bodies)
        return node, results

    def _choose(self, old: Control, node: Control) -> tuple[set[int], set[int]]:
        """Its arguments and results that are flags or sizes, but not the caller's."""
        bound = [x for body in old.bodies for x in _bound(body) if isinstance(x, Input)]
        inputs = {x.index for x in bound}
        inputs.update(n for n, x in enumerate(old.arguments) if _is_flag(x))
        picked = (x for x in _bound(self.graph) if isinstance(x, Result))
        results = {x.index for x in picked if x.call is old}
        given = old.bodies[0].outputs
        results.update(k for k, x in enumerate(given) if _is_flag(x.node))
        owner, captured = self.owners, enumerate(node.captured, len(node.consumed))
        seen = {n for n, x in enumerate(old.consumed) if is_callers(owner.get(x, x))}
        results -= {k for k, home in enumerate(homes(old)) if home in seen}
        results -= {*old.by_reference}
        if isinstance(old, Repeat):
            carried = {n for n in inputs | results if n < len(given)}
            results = carried - seen - {*old.by_reference}
            inputs = inputs - carried | results
        inputs.update(n for n, x in captured if self._derivation(x) is not None)
        return inputs - seen, results

    def _as_size(self, given: Node, is_written: bool) -> Node:
        """What stands for a scalar that arrives on the host."""
        node: Node = self._add(Size((), _INT, self._bind(given)))
        if given.dtype == BOOL:
            node = self._add(Map((), BOOL, "cast", (node,)))
        self.known[node] = self.known[given]
        return self._add(Fresh((), node.dtype, node)) if is_written else node

    def _if_known(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._if_known, value))
        is_known = isinstance(value, Node) and self._derivation(value) is not None
        return self._on_host(value) if is_known else value

    def _on_host(self, node: Node) -> Node:
        form = "copy", (self._value(node),), (node.dtype,)
        return self._add(OnHost((), node.dtype, node, *form, location=node.location))

    def _value(self, node: Node) -> Expr:
        if self._derivation(node) is None:
            self._bind(self._source(node))
        for each in self._derivation(node) or ():
            values = tuple(self.known[x] for x in operands(each))
            if isinstance(each, Size):
                self.known[each] = each.value
            elif isinstance(each, Constant):
                self.known[each] = as_expr(int(each.value))
            elif isinstance(each, Map):
                dtypes = tuple(x.dtype for x in each.operands)
                computed = OnHost((), each.dtype, each, each.op, values, dtypes)
                self.known[each] = self._bind(self._add(computed))
            else:
                (self.known[each],) = values
        return self.known[node]

    def _source(self, node: Node) -> Node:
        """What to read back. A copy or a negation of it then needs no other read."""
        while isinstance(node, Fresh) or (
            isinstance(node, Map) and node.op == "logical_not"
        ):
            (operand,) = operands(node)
            if operand.dtype != node.dtype or is_stale([operand], self.consumed):
                break
            node = operand
        return node

    def _derivation(self, node: Node) -> list[Node] | None:
        """How it follows from what the host knows, operands first; or None."""
        order: dict[Node, None] = {}
        pending = [] if node in self.known else [node]
        while pending:
            if not _is_derivable(pending[-1]):
                return None
            new = (x for x in operands(pending[-1]) if x not in self.known)
            if operand := next((x for x in new if x not in order), None):
                pending.append(operand)
            else:
                order[pending.pop()] = None
        return list(order)

    def _bind(self, node: Node) -> Expr:
        symbol = next(self.names)
        self._add(BindSize((), _INT, symbol, node, location=node.location))
        self.known[node] = symbol.expr
        return symbol.expr

    def _add(self, node: Node) -> Node:
        self.nodes.append(node)
        return node


def _marked(body: Graph, numbers: Iterable[int]) -> Graph:
    nodes, outputs = list(body.nodes), list(body.outputs)
    for number in sorted(numbers):
        given = outputs[number].node
        nodes.append(_ForHost((), given.dtype, given, location=given.location))
        outputs[number] = Output(nodes[-1], ())
    return Graph(tuple(nodes), tuple(outputs))


def _bound(graph: Graph) -> Iterator[Node | Expr]:
    return (node.value for node in graph.nodes if isinstance(node, BindSize))


def _is_flag(node: Node) -> bool:
    return not node.shape and node.dtype == BOOL


def _is_derivable(node: Node) -> bool:
    """An operation that may warn is left to a kernel, which records that."""
    is_simple = isinstance(node, Constant | Size | Map | Fresh | View | Reshape)
    is_scalar = not node.shape and node.dtype in (BOOL, _INT)
    return is_simple and is_scalar and node.site is None
