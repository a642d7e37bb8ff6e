"""Sums along rows as one reduction of their stacked terms, which rounds all alike."""

from collections.abc import Iterable, Mapping, Sequence

from tensolve.graph.effects import is_pure
from tensolve.graph.nodes import Concatenate, Graph, Node, Output, View
from tensolve.graph.traverse import operands, prune, transform
from tensolve.plan.inplace import Snapshot
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import ONE, ZERO, as_expr


def can_stack(graph: Graph, sums: Iterable[Node]) -> bool:
    """Whether all could be computed where the first is: none waits for another."""
    places = sorted(map(graph.nodes.index, members := set(sums)))
    waiting: set[Node] = set()
    for node in graph.nodes[places[0] : places[-1] + 1]:
        waits = not waiting.isdisjoint(operands(node))
        if (waits and node in members) or not is_pure(node):
            return False
        if waits or node in members:
            waiting.add(node)
    return True


def stacked_sums(write: Writer, terms: Sequence[Node]) -> list[Node]:
    """The row sums of each of some arrays with the shape (1, rows, depth)."""
    (_, rows, depth), dtype = terms[0].shape, terms[0].dtype
    shape, reason = (as_expr(len(terms)), rows), "holds sums that must round alike"
    stack = write.make(Concatenate((*shape, depth), dtype, tuple(terms), 0))
    sums = write.make(Snapshot(shape, dtype, write.reduce("add", stack, [2]), reason))
    return [
        write.make(View((rows,), dtype, sums, (as_expr(at), ZERO), (((1, ONE),),)))
        for at in range(len(terms))
    ]


def first_or(write: Writer, vector: Node, default: Node) -> Node:
    """The vector's first element, or a number if it is empty."""
    last = write.view(default, (None,) * len(default.shape), (0,), (ONE,))
    both = Concatenate((vector.shape[0] + 1,), vector.dtype, (vector, last), 0)
    return write.view(write.make(both), (None,), (), ())


def substitute(graph: Graph, others: Mapping[Node, Node]) -> Graph:
    """With others in place of some nodes. What those need is brought forward."""
    made: dict[Node, Node] = {}
    for node in graph.nodes:
        pending = [node]
        while pending:
            top = pending[-1]
            parts = (others[top],) if top in others else operands(top)
            if missing := [x for x in parts if x not in made]:
                pending += reversed(missing)
            elif pending.pop() not in made:
                made[top] = made[others[top]] if top in others else transform(top, made)
    outputs = tuple(Output(made[x.node], x.order) for x in graph.outputs)
    return prune(Graph(tuple(dict.fromkeys(made.values())), outputs))
