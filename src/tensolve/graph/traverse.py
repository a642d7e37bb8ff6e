"""Walking and rebuilding nodes, whatever their kind."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from tensolve.graph.effects import binds, is_callers, must_run, owners
from tensolve.graph.nodes import (
    BAIL_OUT,
    Call,
    Check,
    Constant,
    Control,
    Fresh,
    Graph,
    HostOp,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Returned,
    Unused,
    View,
    _Array,
)
from tensolve.symbolic import Atom, Expr, Symbol

C = TypeVar("C", bound=Control)


def fields(node: Node) -> dict[str, Any]:
    """Everything that defines the node's value."""
    found = dict(vars(node))
    del found["location"], found["site"]
    return found


def operands(node: Node) -> tuple[Node, ...]:
    """The nodes that ``node`` uses, in the order of its fields."""
    if isinstance(node, Map):
        return node.operands
    if isinstance(node, View):
        return (node.operand,)
    if isinstance(node, (Input, Constant)):
        return ()
    # The first two are the shape and the dtype.
    return tuple(_nodes_in([getattr(node, x) for x in node.__match_args__[2:]], []))


def _nodes_in(values: Iterable[Any], found: list[Any]) -> list[Any]:
    for value in values:
        if isinstance(value, _Array):
            found.append(value)
        elif isinstance(value, tuple):
            _nodes_in(value, found)
    return found


def symbols(node: Node) -> set[Symbol]:
    """The sizes that the node mentions, other than those that its bodies bind."""
    found = set(_symbols_in(vars(node).values()))
    if isinstance(node, Control):
        inner = [x for body in node.bodies for x in body.nodes]
        found.update(*map(symbols, inner))
        found.difference_update(*map(binds, inner))
    return found - {node.counter} if isinstance(node, Repeat) else found


def walk(graph: Graph) -> Iterator[Node]:
    """Every node, those in bodies included, each after the node that holds it."""
    for node in graph.nodes:
        yield node
        if isinstance(node, Control):
            for body in node.bodies:
                yield from walk(body)


def results_of(graph: Graph) -> dict[HostOp, dict[int, Result]]:
    found: dict[HostOp, dict[int, Result]] = defaultdict(dict)
    for node in graph.nodes:
        if isinstance(node, Result):
            found[node.call][node.index] = node
    return found


def bails_out(graph: Graph) -> bool:
    return any(isinstance(x, Check) and x.function == BAIL_OUT for x in walk(graph))


def copied(node: Node) -> Node | None:
    """The operand, if the node is only a copy of it."""
    if type(node) is Fresh:
        return node.operand
    return node.operands[0] if isinstance(node, Map) and node.op == "copy" else None


def uncopied(node: Node) -> Node:
    """What lies under any copies."""
    while (original := copied(node)) is not None:
        node = original
    return node


def crossings(graph: Graph) -> dict[Node, list[Node]]:
    """For each input of a body and each result of one, the nodes that it may be."""
    found: dict[Node, list[Node]] = {}
    for node in walk(graph):
        if isinstance(node, Result) and isinstance(node.call, Control):
            found[node] = _given_back(node.call, node.index)
        elif isinstance(node, Control):
            carried = len(node.consumed) if isinstance(node, Repeat) else 0
            for x in (x for body in node.bodies for x in body.nodes):
                if isinstance(x, Input) and x.index < carried:
                    found[x] = _given_back(node, x.index)
                elif isinstance(x, Input):
                    found[x] = [node.arguments[x.index]]
    return found


def _given_back(control: Control, number: int) -> list[Node]:
    first = [control.consumed[number]] if isinstance(control, Repeat) else []
    return first + [body.outputs[number].node for body in control.bodies]


def sites_in(control: Control) -> set[int]:
    inside = (node for body in control.bodies for node in walk(body))
    return {node.site for node in inside if node.site is not None}


def _symbols_in(values: Iterable[Any]) -> Iterator[Symbol]:
    for value in values:
        if isinstance(value, Expr):
            yield from (atom for atom in value.atoms if isinstance(atom, Symbol))
        elif isinstance(value, tuple | Returned):
            yield from _symbols_in(value if isinstance(value, tuple) else value.shape)


def transform(
    node: Node,
    nodes: Mapping[Node, Node],
    sizes: Mapping[Atom, Expr] | None = None,
) -> Node:
    """``node`` with operands and sizes replaced, or itself if none is."""
    if not sizes:
        old = operands(node)
        if (new := tuple(map(nodes.get, old, old))) == old:
            return node
        if isinstance(node, Map):
            return replace(node, operands=new)
        if isinstance(node, View):
            return replace(node, operand=new[0])

    def visit(value: Any) -> Any:
        if isinstance(value, _Array):
            return nodes.get(value, value)  # type: ignore[call-overload]
        if isinstance(value, tuple):
            return tuple(map(visit, value))
        if isinstance(value, Returned):
            return replace(value, shape=visit(value.shape))
        if isinstance(value, Graph) and sizes and isinstance(node, Control):
            return substitute(value, {}, sizes)
        return value.substitute(sizes) if sizes and isinstance(value, Expr) else value

    return replace(node, **{name: visit(x) for name, x in fields(node).items()})


def substitute(
    graph: Graph, nodes: Mapping[Node, Node], sizes: Mapping[Atom, Expr] | None = None
) -> Graph:
    """The graph with some nodes and sizes replaced, and the rest rebuilt on them."""
    made = dict(nodes)
    for node in graph.nodes:
        if node not in made:
            made[node] = transform(node, made, sizes)
    outputs = tuple(Output(made[x.node], x.order) for x in graph.outputs)
    return Graph(tuple(dict.fromkeys(map(made.__getitem__, graph.nodes))), outputs)


def rewrite(graph: Graph, rule: Callable[[Node], Iterable[Node]]) -> Graph:
    """Replace each node by the nodes that ``rule`` yields, then drop what is dead.

    The rule sees a node whose operands are already replaced. The last node that it
    yields stands for it. New operands that it does not yield go just before their user.
    """
    replaced: dict[Node, Node] = {}
    nodes: dict[Node, None] = {}
    for node in graph.nodes:
        for made in rule(given := transform(node, replaced)):
            pending = [] if made is given else [made]
            while pending:
                if new := [x for x in operands(pending[-1]) if x not in nodes]:
                    pending += reversed(new)
                else:
                    nodes[pending.pop()] = None
            nodes[made] = None
            replaced[node] = made
    outputs = tuple(Output(replaced[out.node], out.order) for out in graph.outputs)
    return prune(Graph(tuple(nodes), outputs))


def rewrite_all(graph: Graph, rule: Callable[[Node], Iterable[Node]]) -> Graph:
    """As ``rewrite``, and in every body too."""

    def deeply(node: Node) -> Iterable[Node]:
        if isinstance(node, Control):
            bodies = tuple(rewrite_all(body, rule) for body in node.bodies)
            node = replace(node, bodies=bodies)
        return rule(node)

    return rewrite(graph, deeply)


def prune(graph: Graph, keep_warnings: bool = False) -> Graph:
    """Keep what an output, a write to an input or a node that must run needs.

    With ``keep_warnings``, a node that may warn stays too, under an ``Unused``. Loops
    and branches stay as they are: ``pruning`` looks into them.
    """
    live = {output.node for output in graph.outputs}
    live.update(n for n, owner in owners(graph).items() if is_callers(owner))
    kept: list[Node] = []
    for node in reversed(graph.nodes):
        if not (node in live or must_run(node)):
            if not keep_warnings or node.site is None:
                continue
            if isinstance(node, Call):
                node = replace(node, may_raise=True)  # So that no later pass drops it.
            elif not isinstance(node, HostOp):
                kept.append(unused(node))
        kept.append(node)
        live.update(operands(node))
    return Graph(tuple(reversed(kept)), graph.outputs)


def unused(node: Node) -> Unused:
    return Unused(node.shape, node.dtype, node, location=node.location)


def with_fewer_captures(control: C) -> C:
    """Only those for which a body has an input."""
    first = len(control.consumed)
    inputs = [x for body in control.bodies for x in body.nodes if isinstance(x, Input)]
    used = sorted({x.index for x in inputs if x.index >= first})
    renumbered: dict[Node, Node] = {
        x: replace(x, index=first + used.index(x.index))
        for x in inputs
        if x.index >= first
    }
    return replace(
        control,
        captured=tuple(control.arguments[x] for x in used),
        bodies=tuple(substitute(body, renumbered) for body in control.bodies),
    )
