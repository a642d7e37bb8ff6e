"""What each node reads, writes, may raise and must follow. Every pass asks here.

A node must follow its operands, and the nodes that bind its sizes. Nodes that write
or may raise keep their order. Any other may be computed later than it stands, or
twice, up to its ``deadline``: the first write to memory that it reads.
"""

import math
from collections.abc import Iterable, Mapping, Set

from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Fresh,
    Gather,
    Graph,
    HostOp,
    Input,
    Node,
    Reshape,
    Result,
    Unused,
    Update,
    View,
)
from tensolve.symbolic import Symbol

RETAINING = ("numpy.linalg:eig", "numpy.linalg:eigvals")
"""Their results are used again by a call that starts anew after a wrong guess."""


def is_pure(node: Node) -> bool:
    """Whether it is only a value, so that an equal node may stand for it."""
    return not isinstance(node, Fresh | Update | Result | HostOp)


def is_mutable(node: Node) -> bool:
    """Whether it is memory that an ``Update`` may overwrite."""
    return isinstance(node, Input | Fresh | Update)


def is_retained(node: Node) -> bool:
    """Whether Python holds on to its memory, which nothing may then overwrite."""
    call = node.call if isinstance(node, Result) else None
    return call is not None and call.function in RETAINING


def reads(operands: Iterable[Node]) -> set[Node]:
    """What is read by a node with these operands: they, and what they are views of."""
    found, pending = set[Node](), list(operands)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            if isinstance(node, View | Reshape | Gather):
                pending.append(node.operand)
            if isinstance(node, Gather):
                pending += (x for x in node.coordinates if not isinstance(x, int))
    return found


def writes(node: Node) -> tuple[Node, ...]:
    """The arrays that it overwrites, and so consumes: no later node reads them."""
    if isinstance(node, Update):
        return (node.base,)
    return node.arguments[:1] if isinstance(node, Call | Check) and node.amends else ()


def writes_input(node: Node) -> bool:
    """Whether it is the first write to one of the caller's arrays."""
    return any(isinstance(array, Input) for array in writes(node))


def binds(node: Node) -> tuple[Symbol, ...]:
    """The sizes that have no value before it."""
    if isinstance(node, BindSize):
        return (node.symbol,)
    return node.binds if isinstance(node, Call) else ()


def may_raise(node: Node) -> bool:
    return isinstance(node, Call | Check) and node.may_raise


def must_run(node: Node) -> bool:
    """Whether it stays though no node uses it. Results may use a size that it binds."""
    return type(node) is Unused or may_raise(node) or bool(binds(node))


def is_stale(operands: Iterable[Node], consumed: Set[Node]) -> bool:
    """Whether it is too late to read them, once those arrays are overwritten."""
    return bool(consumed) and not consumed.isdisjoint(reads(operands))


def overwritten(graph: Graph) -> dict[Node, int]:
    """The position at which each consumed array is overwritten."""
    return {x: at for at, node in enumerate(graph.nodes) for x in writes(node)}


def deadline(operands: Iterable[Node], ends: Mapping[Node, int]) -> float:
    """The position of the first write to what they show, from ``overwritten``."""
    return min((ends.get(x, math.inf) for x in reads(operands)), default=math.inf)


def owners(graph: Graph) -> dict[Node, Node]:
    """For each array that a write leaves, the ``Input`` or ``Fresh`` it lives in."""
    found: dict[Node, Node] = {}
    for node in graph.nodes:
        if isinstance(node, Update | Result):
            for base in writes(node.call if isinstance(node, Result) else node):
                found[node] = found.get(base, base)
    return found
