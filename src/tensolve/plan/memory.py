"""Whose memory each stored node lives in, and with what strides."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tensolve.graph.effects import (
    consumed_orders,
    is_callers,
    owners,
    predecessor,
    result_order,
)
from tensolve.graph.nodes import (
    Control,
    Graph,
    HostOp,
    Input,
    Node,
    Order,
    Reshape,
    Result,
    View,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import operands
from tensolve.index import Access, typical
from tensolve.kernel.nodes import Tile, Write
from tensolve.plan.assumptions import Assumptions
from tensolve.symbolic import ZERO, Condition, Expr, Loop, product, total

Strides = tuple[Expr, ...]

_LARGE_BYTES = 8 << 20

SLIGHT = 16
"""A value this many times smaller than its source costs next to nothing to store."""


@dataclass(frozen=True)
class Memory:
    """``orders`` starts with what NumPy fixes; placement adds the temporaries."""

    owners: dict[Node, Node]
    outputs: dict[Node, int]
    orders: dict[Node, Order] = field(default_factory=dict)
    blocks: dict[Node, Strides] = field(default_factory=dict)
    """The strides of the arrays that exist only a block at a time."""

    @staticmethod
    def of(graph: Graph) -> Memory:
        memory = Memory(owners(graph), {})
        for node in graph.nodes:
            if isinstance(node, Result) and (order := result_order(node)) is not None:
                memory.orders[node] = order
            elif isinstance(node, Input):
                memory.orders[node] = input_order(node)
        for number, output in enumerate(graph.outputs):
            memory.outputs[memory.owner(output.node)] = number
            if not isinstance(memory.owner(output.node), Input):
                memory.orders[memory.owner(output.node)] = output.order
        controls = [node for node in graph.nodes if isinstance(node, Control)]
        for node in controls:
            for number, order in consumed_orders(node).items():
                memory.orders.setdefault(memory.owner(node.consumed[number]), order)
        for node in controls:
            for argument, order in _orders_traced(node):
                memory.orders.setdefault(memory.owner(argument), order)
        return memory

    def owner(self, node: Node) -> Node:
        return self.owners.get(node, node)

    def is_argument(self, write: Write) -> bool:
        array = write.array
        return not isinstance(array, Tile) and is_callers(self.owner(array))

    def fixed_order(self, node: Node) -> Order | None:
        return self.orders.get(self.owner(node))

    def placed(self, orders: dict[Node, Order]) -> Memory:
        return replace(self, orders={**self.orders, **orders})

    def strides(self, array: Node | Tile) -> Strides:
        """In elements. An array that has no order yet counts as row-major."""
        if isinstance(array, Tile):
            return dense_strides(array.shape)
        owner = self.owner(array)
        if isinstance(owner, Input):
            return owner.strides
        if owner in self.blocks:
            return self.blocks[owner]
        return dense_strides(owner.shape, self.orders.get(owner))


def bytes_of(node: Node) -> Expr:
    return product(node.shape) * node.dtype.itemsize


def stored_bytes(node: Node) -> Expr:
    """The bytes of its snapshot, which leaves out what is only broadcast."""
    if not isinstance(node, View):
        return bytes_of(node)
    extents = (n for n, moves in zip(node.shape, node.moves, strict=True) if moves)
    return product(extents) * node.dtype.itemsize


def is_slight(node: Node, whole: Node) -> bool:
    return SLIGHT * typical(stored_bytes(node)) <= typical(bytes_of(whole))


def is_large(size: Expr, assumptions: Assumptions) -> bool:
    """Whether so many bytes are worth saving. If only the data tell, they are."""
    return not assumptions.holds(Condition.below(size, _LARGE_BYTES))


def input_order(node: Input) -> Order:
    """Its axes from the slowest to the fastest, in a call of typical size."""
    speeds = [-abs(typical(stride)) for stride in node.strides]
    return tuple(sorted(range(len(speeds)), key=speeds.__getitem__))


def _orders_traced(control: Control) -> Iterator[tuple[Node, Order]]:
    """Placement does not look into bodies, so their arrays lie as NumPy's would."""
    for node in (x for body in control.bodies for x in body.nodes):
        if isinstance(node, Input) and len(node.shape) > 1:
            argument = control.arguments[node.index]
            if under_windows(argument) is argument:
                yield argument, input_order(node)


@lru_cache(maxsize=1 << 12)
def offset(access: Access, strides: Strides) -> Expr:
    return access.offset(strides)


@lru_cache(maxsize=1 << 12)
def continues(position: Expr, outer: Loop, inner: Loop) -> bool:
    """Whether a step of ``outer`` lands where ``inner`` left off."""
    long, short = position.slope(outer), position.slope(inner)
    return long is not None and short is not None and long == short * inner.extent


def separated(position: Expr, loops: Collection[Loop]) -> tuple[Expr, Expr] | None:
    """The part of a position that only these loops move, and the part they do not."""
    own = Expr(
        tuple(x for x in position.terms if not Expr((x,)).loops.isdisjoint(loops))
    )
    return (own, position - own) if own.loops <= {*loops} else None


def arrays_given(step: HostOp) -> list[Node]:
    return [under_windows(operand) for operand in operands(step)]


def under_windows(node: Node) -> Node:
    """What must be in memory for a library to be handed ``node`` without a copy."""
    while isinstance(node, View):
        node = node.operand
    if isinstance(node, Reshape):
        stored = under_windows(node.operand)
        if (strides := _given_strides(stored)) is not None:
            _, steps = window_on(stored, strides, node.operand)
            shape = node.operand.shape
            axes = zip(shape, steps, dense_strides(shape), strict=True)
            if all(extent == 1 or step == dense for extent, step, dense in axes):
                return stored
    return node


def window_on(stored: Node, strides: Strides, node: Node) -> tuple[Expr, Strides]:
    """The start and strides of ``node`` in what lies ``under_windows`` of it."""
    if node is stored:
        return ZERO, strides
    assert isinstance(node, View | Reshape)
    start, strides = window_on(stored, strides, node.operand)
    if isinstance(node, Reshape):
        return start, dense_strides(node.shape)
    start += total(at * step for at, step in zip(node.starts, strides, strict=True))
    return start, tuple(total(strides[a] * n for a, n in move) for move in node.moves)


def _given_strides(node: Node) -> Strides | None:
    """Those of an array whose memory no pass lays out."""
    while earlier := predecessor(node):
        node = earlier
    if isinstance(node, Result):
        return dense_strides(node.shape, result_order(node))
    return node.strides if isinstance(node, Input) else None
