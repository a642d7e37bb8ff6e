"""Handing a call back to Python after compiled code has written to its arguments."""

from typing import Any

from numpy.typing import NDArray

from tensolve.errors import Replay
from tensolve.graph.effects import writes_input
from tensolve.graph.nodes import (
    Control,
    Gather,
    Graph,
    Input,
    Node,
    Repeat,
    Reshape,
    Result,
    Update,
    View,
)
from tensolve.graph.traverse import bails_out, operands
from tensolve.symbolic import ONE, Expr, maximum, product, total

Copies = list[tuple[NDArray[Any], NDArray[Any]]]

_STEP_BYTES, _ELEMENT_BYTES, _FEW_BYTES = 256, 8, 1 << 16


def bails_out_after_writing(graph: Graph) -> bool:
    for at, node in enumerate(graph.nodes):
        if writes_input(node):
            return bails_out(Graph(graph.nodes[at:], ()))
    return False


def plain_cost(graph: Graph) -> Expr | None:
    """About how many bytes can be copied while Python does the graph's work.

    None if a loop has no count.
    """
    costs = []
    for node in graph.nodes:
        if isinstance(node, Control):
            steps = node.count if isinstance(node, Repeat) else ONE
            for body in map(plain_cost, node.bodies):
                if steps is None or body is None:
                    return None
                costs.append(maximum(steps, 0) * body)
        elif not isinstance(node, Input | Result | View | Reshape):
            elements = total(product(x.shape) for x in _touched(node))
            costs.append(elements * _ELEMENT_BYTES + _STEP_BYTES)
    return total(costs)


def _touched(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Update):
        return (node.value,)
    return (node,) if isinstance(node, Gather) else (node, *operands(node))


def save(worth: int, *arguments: NDArray[Any]) -> Copies:
    """Copies of more than ``worth`` bytes would cost more than compiled code gains."""
    if sum(argument.nbytes for argument in arguments) > max(worth, _FEW_BYTES):
        raise Replay
    return [(argument, argument.copy("K")) for argument in arguments]


def restore(copies: Copies) -> None:
    for argument, contents in copies:
        argument[...] = contents
