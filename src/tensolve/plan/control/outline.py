"""In a graph that needs kernels, each run of small nodes becomes one ``Outlined``.

The later passes take that for a single step, and the CPU runs it from its nodes.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

import numpy as np

from tensolve.graph.effects import (
    binds,
    is_callers,
    is_native_draw,
    is_pure,
    reads,
    writes,
)
from tensolve.graph.nodes import (
    BindSize,
    Blank,
    Call,
    Check,
    Control,
    Factorise,
    Fresh,
    Gather,
    Graph,
    HostOp,
    Input,
    Map,
    Node,
    Order,
    Outlined,
    Output,
    Result,
    Size,
    Unused,
    Update,
)
from tensolve.graph.selection import is_native
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import operands, symbols, transform
from tensolve.plan.control.small import Free, is_direct, is_small
from tensolve.plan.memory import Memory, under_windows
from tensolve.symbolic import Symbol

_INT64 = np.dtype(np.int64)


def outline(graph: Graph, is_body: bool) -> Graph:
    """Outside bodies each run costs a routine, so what only feeds kernels stays."""
    graph = _with_copies(_results_first(graph))
    chosen = _choose(graph, is_body)
    nodes = _large_first((x for x in graph.nodes if not _is_free(x)), chosen)
    groups = [(x, list(run)) for x, run in groupby(nodes, chosen.__contains__)]
    outer, memory = _Scope(), Memory.of(graph)
    # What is read after each group, and the sizes that are mentioned there.
    later = [_needs([x.node for x in graph.outputs])]
    for _, group in groups[:0:-1]:
        later.append(later[-1] | _needs(group, *map(operands, group)))
    for (is_chosen, group), needed in zip(groups, later[::-1], strict=False):
        if is_chosen and not all(map(_is_idle, group)):
            _enclose(group, needed, outer, memory)
        else:
            for node in group:
                outer.copy(node)
    outputs = tuple(Output(outer.copy(x.node), x.order) for x in graph.outputs)
    return Graph(tuple(outer.nodes), outputs)


def _large_first(nodes: Iterable[Node], chosen: set[Node]) -> Iterator[Node]:
    """Small values wait until they are needed, so that they part no kernels."""
    waiting: dict[Node, None] = {}
    for node in nodes:
        is_value = is_pure(node) or isinstance(node, Fresh)
        if is_value and node in chosen:
            waiting[node] = None
            continue
        if not is_value or not waiting.keys().isdisjoint(reads(operands(node))):
            yield from waiting
            waiting.clear()
        yield node
    yield from waiting


def _is_free(node: Node) -> bool:
    if isinstance(node, Size):  # Only scalar code checks such a value for overflow.
        return node.fits or not any(atom.operands for atom in node.value.atoms)
    return isinstance(node, Free) or (isinstance(node, Gather) and is_small(node.shape))


def _is_idle(node: Node) -> bool:
    """Whether it is no better off in a routine."""
    return isinstance(node, BindSize | Check) and not any(map(_is_free, operands(node)))


def _with_copies(graph: Graph) -> Graph:
    """Give a small free node a value of its own where it would have to be stored."""
    nodes: list[Node] = []

    def copied(node: Node) -> Node:
        if is_small(node.shape) and _is_free(node):
            nodes.append(node := Map(node.shape, node.dtype, "copy", (node,)))
        return node

    scope = _Scope(nodes)
    for node in graph.nodes:
        stays = isinstance(node, HostOp) and not _may_join(node)
        unstored = [x for x in operands(node) if stays and _is_free(under_windows(x))]
        copies = {x: copied(scope.made[x]) for x in unstored}
        scope.made[node] = transform(node, ChainMap(copies, scope.made))
        nodes.append(scope.made[node])
    outputs = tuple(Output(copied(scope.made[x.node]), x.order) for x in graph.outputs)
    return Graph(tuple(nodes), outputs)


def _results_first(graph: Graph) -> Graph:
    """Put each result, and the bindings of its extents, right after its call."""
    positions = {node: at for at, node in enumerate(graph.nodes)}
    binders = {symbol: node for node in graph.nodes for symbol in binds(node)}
    for result in (node for node in graph.nodes if isinstance(node, Result)):
        place, pending = positions[result.call], list[Node]([result])
        while pending:
            if positions[node := pending.pop()] > place:
                positions[node] = place
                pending += operands(node)
                pending += (binders[x] for x in symbols(node) if x in binders)
    return Graph(tuple(sorted(graph.nodes, key=positions.__getitem__)), graph.outputs)


def _choose(graph: Graph, takes_all: bool) -> set[Node]:
    """The direct nodes that have effects, and those that such nodes or outputs need."""
    wanted = {*graph.nodes} if takes_all else {x.node for x in graph.outputs}
    chosen: set[Node] = set()
    for node in reversed(graph.nodes):
        if isinstance(node, Input | Result):
            continue
        if node not in wanted and not isinstance(node, HostOp | Update | Unused):
            continue
        if _may_join(node):
            chosen.add(node)
            wanted.update(operands(node))
        elif isinstance(node, Call | Check | Control):
            is_amended = not isinstance(node, Control) and node.amends
            wanted.update(operands(node)[is_amended:])
    results = (node for node in graph.nodes if isinstance(node, Result))
    return chosen | {node for node in results if node.call in chosen}


def _may_join(node: Node) -> bool:
    """Later passes may do something for large arrays of calls, and for their memory."""
    if is_native(node) or (isinstance(node, Factorise) and node.stack):
        return False
    if isinstance(node, Call | Check):
        returned = node.returns if isinstance(node, Call) else ()
        shapes = [x.shape for x in operands(node)] + [x.shape for x in returned]
        return all(map(is_small, shapes)) or (is_native_draw(node) and is_direct(node))
    return is_small(node.shape) if isinstance(node, Blank) else is_direct(node)


def _needs(*nodes: Sequence[Node]) -> set[Node | Symbol]:
    used = reads(chain(*nodes))
    return {*used, *(symbol for node in used for symbol in symbols(node))}


class _Scope:
    """Nodes that are rebuilt on what was made for their operands."""

    def __init__(self, nodes: list[Node] | None = None) -> None:
        self.nodes = [] if nodes is None else nodes
        self.made: dict[Node, Node] = {}

    def copy(self, node: Node) -> Node:
        """With any free nodes that it needs."""
        if node not in self.made:
            for operand in operands(node):
                self.copy(operand)
            self.add(node, transform(node, self.made))
        return self.made[node]

    def add(self, old: Node, new: Node) -> None:
        self.nodes.append(new)
        self.made[old] = new


def _enclose(
    run: Sequence[Node], needed: set[Node | Symbol], outer: _Scope, memory: Memory
) -> None:
    def order(node: Node) -> Order:
        return memory.fixed_order(node) or tuple(range(len(node.shape)))

    own, inner, where = set(run), _Scope(), run[0].location
    consumed = [x for node in run for x in writes(node) if x not in own]
    captured = [x for x in _sources(run) if x not in own and x not in consumed]
    for index, node in enumerate(consumed + captured):
        strides = dense_strides(node.shape, order(node))
        inner.add(node, Input(node.shape, node.dtype, index, strides))
    for node in run:
        inner.copy(node)
    arrays = [x for x in run if x in needed and not isinstance(x, HostOp)]
    needed = needed.union(*map(symbols, arrays))
    bound = [x for node in run for x in binds(node) if x in needed]
    sizes = [Size((), _INT64, symbol.expr) for symbol in bound]
    outputs = [Output(inner.copy(x), order(x)) for x in (*sizes, *arrays)]
    roots = map(memory.owner, (*sizes, *arrays))
    by_reference = [at for at, x in enumerate(roots) if x in own and is_callers(x)]
    taken, read = (tuple(map(outer.copy, xs)) for xs in (consumed, captured))
    body = Graph(tuple(inner.nodes), tuple(outputs))
    call = Outlined(
        (), _INT64, taken, read, (body,), tuple(by_reference), location=where
    )
    outer.nodes.append(call)
    for index, node in enumerate((*sizes, *arrays)):
        outer.add(
            node, Result(node.shape, node.dtype, call, index, location=node.location)
        )
        if index < len(bound):
            outer.nodes.append(BindSize((), _INT64, bound[index], outer.made[node]))


def _sources(run: Sequence[Node]) -> dict[Node, None]:
    """What the nodes use, directly or through free ones, in a steady order."""
    found: dict[Node, None] = {}
    pending = [x for node in run for x in operands(node)][::-1]
    while pending:
        if _is_free(node := pending.pop()):
            pending += operands(node)
        else:
            found[node] = None
    return found
