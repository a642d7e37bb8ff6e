"""Handing a call back to Python after compiled code has written to its arguments."""

from typing import Any

from numpy.typing import NDArray

from tensolve.graph.effects import writes_input
from tensolve.graph.nodes import BAIL_OUT, Check, Graph
from tensolve.graph.traverse import walk

Copies = list[tuple[NDArray[Any], NDArray[Any]]]


def bails_out(graph: Graph) -> bool:
    return any(isinstance(x, Check) and x.function == BAIL_OUT for x in walk(graph))


def bails_out_after_writing(graph: Graph) -> bool:
    for at, node in enumerate(graph.nodes):
        if writes_input(node):
            return bails_out(Graph(graph.nodes[at:], ()))
    return False


def save(*arguments: NDArray[Any]) -> Copies:
    return [(argument, argument.copy("K")) for argument in arguments]


def restore(copies: Copies) -> None:
    for argument, contents in copies:
        argument[...] = contents
