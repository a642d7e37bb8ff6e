"""Why a loop is not lifted."""

from tensolve.graph.nodes import Node

CHANGING_SHAPE = "the shape of an array changes with each step"


class Unliftable(Exception):
    """The ``reason`` reads on from "The loop stays, since", and ``nodes`` show it."""

    def __init__(self, reason: str, nodes: tuple[Node, ...] = ()) -> None:
        self.reason, self.nodes = reason, nodes
