"""Which scalars of a program with loops stay on the host.

The host takes the branches and sizes the launches, and reading a value back waits for
the GPU. So the flags and the Python ints that enter and leave a body travel as size
symbols, and what follows from those alone is worked out on the host. A value that
comes from the data is read back once, and a kernel gets any of them as a parameter.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import (
    homes,
    is_callers,
    is_mutable,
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
    Local,
    Map,
    Node,
    Output,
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
    return _Rewriter(graph, names).run(inputs, is_body=within is not None)


def host_symbols() -> Iterator[Symbol]:
    return (Symbol(f"host{number}", low=None) for number in itertools.count())


def waits_for_gpu(step: Node, within: Control | None) -> bool:
    """Whether a step of a graph, or of a body of ``within``, reads something back."""
    if isinstance(step, Check):
        return not isinstance(step.when, OnHost)
    if not isinstance(step, BindSize) or isinstance(given := step.value, Expr):
        return type(step) is Call
    if isinstance(given, Input) and within is not None:
        given = within.arguments[given.index]
    elif isinstance(given, Result) and isinstance(given.call, Control):
        given = given.call.bodies[0].outputs[given.index].node
    return not isinstance(given, OnHost | _ForHost)


class _Rewriter:
    def __init__(self, graph: Graph, names: Iterator[Symbol]) -> None:
        self.graph, self.names = graph, names
        self.owners, self.written = owners(graph), overwritten(graph)
        self.sizes = _sizes(graph)
        self.nodes: list[Node] = []
        self.known: dict[Node, Expr] = {}
        self.consumed: set[Node] = set()

    def run(self, inputs: Set[int], is_body: bool) -> Graph:
        """The inputs with these numbers are on the host."""
        made: dict[Node, Node] = {}
        results: dict[Node, Set[int]] = {}
        for old in self.graph.nodes:
            node = transform(old, made)
            if isinstance(node, _ForHost):
                made[old] = self._on_host(node.operand)
                continue
            if self._is_needless_copy(old):
                (made[old],) = operands(node)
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
            if _arrives(old, inputs, results):
                node = self._as_size(node, is_written=old in self.written)
            made[old] = node
        given = tuple(made[output.node] for output in self.graph.outputs)
        pairs = zip(
            given if is_body else self._if_known(given), self.graph.outputs, strict=True
        )
        outputs = tuple(Output(node, output.order) for node, output in pairs)
        return prune(_without_last_copies(Graph(tuple(self.nodes), outputs)))

    def _is_needless_copy(self, node: Node) -> bool:
        """One of a scalar that stays in memory would take a launch for nothing."""
        if node.shape or not _is_copy(node):
            return False
        (operand,) = operands(node)
        is_output = any(output.node is node for output in self.graph.outputs)
        is_steady = isinstance(operand, Input | Result) and operand not in self.written
        return is_steady and not is_output

    def _control(self, old: Control, node: Control) -> tuple[Control, set[int]]:
        """It, and which of its results are on the host."""
        given = enumerate(node.arguments)
        known = {number for number, x in given if self._derivation(x) is not None}
        owner = self.owners
        seen = {n for n, x in enumerate(old.consumed) if is_callers(owner.get(x, x))}
        inputs, results = _choose(old, self.sizes, known, seen)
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
            isinstance(node, Map) and node.op in ("copy", "logical_not")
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


def _without_last_copies(graph: Graph) -> Graph:
    """A scalar that is handed on unchanged keeps its memory, if the graph owns that."""
    owner, written, outputs = owners(graph), overwritten(graph), list(graph.outputs)
    taken = {owner.get(x.node, x.node) for x in outputs}
    for number, output in enumerate(graph.outputs):
        if type(output.node) is Fresh and not output.node.shape:
            given = output.node.operand
            home = owner.get(given, given)
            is_owned = isinstance(home, Local | Result) and is_mutable(home)
            if is_owned and not (given in written or home in taken or is_callers(home)):
                outputs[number] = Output(given, ())
                taken.add(home)
    return Graph(graph.nodes, tuple(outputs))


def _marked(body: Graph, numbers: Iterable[int]) -> Graph:
    nodes, outputs = list(body.nodes), list(body.outputs)
    for number in sorted(numbers):
        given = outputs[number].node
        nodes.append(_ForHost((), given.dtype, given, location=given.location))
        outputs[number] = Output(nodes[-1], ())
    return Graph(tuple(nodes), tuple(outputs))


def _choose(
    control: Control, sizes: Set[Node], known: Set[int], seen: Set[int] = frozenset()
) -> tuple[set[int], set[int]]:
    """By number, which of its arguments and results are to be on the host.

    Those are the flags, the ``sizes``, and what follows from them and from the
    arguments that are ``known``. What may be ``seen`` by the caller stays in memory.
    """
    bound = (x for body in control.bodies for x in _sizes(body))
    inputs = {x.index for x in bound if isinstance(x, Input)}
    inputs.update(n for n, x in enumerate(control.arguments) if _is_flag(x))
    given = control.bodies[0].outputs
    results = {x.index for x in sizes if isinstance(x, Result) and x.call is control}
    results.update(k for k, output in enumerate(given) if _is_flag(output.node))
    fixed = {k for k, home in enumerate(homes(control)) if home in seen}
    fixed.update(control.by_reference)
    if isinstance(control, If):
        inputs = (inputs | known) - seen
        results |= set.intersection(*(_known(x, inputs) for x in control.bodies))
        return inputs, results - fixed
    slots, excluded = set(range(len(given))), fixed | seen
    needed = (inputs | results) - excluded
    inputs = (needed | known) - excluded
    while lost := inputs & slots - needed - _known(control.bodies[0], inputs):
        inputs -= lost
    return inputs, inputs & slots


def _known(body: Graph, inputs: Set[int]) -> set[int]:
    """The numbers of the outputs that the host would have, given these inputs."""
    sizes = _sizes(body)
    known, results = set(sizes), dict[Node, Set[int]]()
    for node in body.nodes:
        if isinstance(node, Control):
            given = {n for n, x in enumerate(node.arguments) if x in known}
            results[node] = _choose(node, sizes, given)[1]
        elif _arrives(node, inputs, results) or (
            _is_derivable(node) and known.issuperset(operands(node))
        ):
            known.add(node)
    return {k for k, output in enumerate(body.outputs) if output.node in known}


def _arrives(node: Node, inputs: Set[int], results: Mapping[Node, Set[int]]) -> bool:
    if isinstance(node, Result):
        return node.index in results.get(node.call, ())
    return isinstance(node, Input) and node.index in inputs


def _sizes(graph: Graph) -> set[Node]:
    """The scalars that give a size its value, directly or through a copy."""
    bound = (node.value for node in graph.nodes if isinstance(node, BindSize))
    given = (value for value in bound if not isinstance(value, Expr))
    return {operands(x)[0] if _is_copy(x) else x for x in given}


def _is_copy(node: Node) -> bool:
    return isinstance(node, Map) and node.op == "copy"


def _is_flag(node: Node) -> bool:
    return not node.shape and node.dtype == BOOL


def _is_derivable(node: Node) -> bool:
    """An operation that may warn is left to a kernel, which records that."""
    is_simple = isinstance(node, Constant | Size | Map | Fresh | View | Reshape)
    is_scalar = not node.shape and node.dtype in (BOOL, _INT)
    return is_simple and is_scalar and node.site is None
