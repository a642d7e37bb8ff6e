"""Where a loop may stop for a signal: a branch at the start of a step.

It is taken once a signal handler has raised, and makes the stores that are due. It
changes no value, so a pass that takes the steps in another order just leaves it out.
"""

from dataclasses import replace
from typing import TypeVar

from tensolve.graph.nodes import (
    INTERRUPTED,
    Call,
    Control,
    Graph,
    If,
    Node,
    Result,
)
from tensolve.graph.traverse import (
    prune,
    transform,
    walk,
    with_fewer_captures,
)

C = TypeVar("C", bound=Control)


def is_test(node: Node) -> bool:
    return isinstance(node, Call) and node.function == INTERRUPTED


def is_safe_point(node: Node) -> bool:
    flag = node.condition if isinstance(node, If) else None
    return isinstance(flag, Result) and is_test(flag.call)


def has_safe_points(graph: Graph) -> bool:
    return any(map(is_test, walk(graph)))


def unstoppable(control: C) -> C:
    """With the same arguments and no safe points. Itself, if it has none."""
    if not any(map(has_safe_points, control.bodies)):
        return control
    return replace(control, bodies=tuple(map(without_safe_points, control.bodies)))


def without_safe_points(graph: Graph) -> Graph:
    if not has_safe_points(graph):
        return graph
    made: dict[Node, Node] = {}
    for node in graph.nodes:
        if not is_safe_point(node):
            made[node] = new = transform(node, made)
            if isinstance(new, Control) and (bare := unstoppable(new)) is not new:
                made[node] = with_fewer_captures(bare)
    outputs = tuple(replace(x, node=made[x.node]) for x in graph.outputs)
    return prune(Graph(tuple(made.values()), outputs))
