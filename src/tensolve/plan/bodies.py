"""The bodies of a loop or a branch, on the memory that its arguments really have."""

from collections.abc import Container
from dataclasses import replace

from tensolve.graph.effects import (
    callers_inputs,
    consumed_orders,
    homes,
    is_callers,
    owners,
    result_order,
)
from tensolve.graph.nodes import (
    Control,
    Fresh,
    Graph,
    Input,
    Local,
    Node,
    Order,
    Output,
    Result,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import substitute, transform
from tensolve.plan.memory import Memory, under_windows, window_on


def placed_bodies(control: Control, memory: Memory) -> tuple[Graph, ...]:
    """Each input has the strides of its argument, and is ``Local`` if it can be."""
    orders = consumed_orders(control)
    seen = callers_inputs(control, lambda x: is_callers(memory.owner(x)))
    staying = {k for k, home in enumerate(homes(control)) if home is not None}

    def placed(node: Input) -> Input:
        argument = control.arguments[node.index]
        stored = under_windows(argument)
        if node.index in orders:
            strides = dense_strides(node.shape, orders[node.index])
        else:
            _, strides = window_on(stored, memory.strides(stored), argument)
        is_local = node.index < len(control.consumed) and node.index not in seen
        form = node.shape, node.dtype, node.index, strides
        return (Local if is_local else Input)(*form, location=node.location)

    def inputs(body: Graph) -> dict[Node, Node]:
        return {x: placed(x) for x in body.nodes if isinstance(x, Input)}

    return tuple(
        copy_misplaced(substitute(body, inputs(body)), staying)
        for body in control.bodies
    )


def copy_misplaced(graph: Graph, staying: Container[int] = ()) -> Graph:
    """Copy what has to be handed on in another order than it lies in.

    The outputs that are ``staying`` in their inputs may lie in any.
    """
    owner, made, nodes = owners(graph), dict[Node, Node](), list[Node]()

    def in_order(node: Node, order: Order | None) -> Node:
        if order is None or _may_lie(owner.get(node, node), order):
            return made[node]
        nodes.append(Fresh(node.shape, node.dtype, made[node], location=node.location))
        return nodes[-1]

    for node in graph.nodes:
        new = transform(node, made)
        if isinstance(new, Control) and isinstance(node, Control):
            orders = consumed_orders(node)
            given = (in_order(x, orders.get(k)) for k, x in enumerate(node.consumed))
            if (consumed := tuple(given)) != new.consumed:
                new = replace(new, consumed=consumed)
        made[node] = new
        nodes.append(new)
    outputs = tuple(
        Output(in_order(x.node, None if k in staying else x.order), x.order)
        for k, x in enumerate(graph.outputs)
    )
    return Graph(tuple(nodes), outputs)


def _may_lie(owner: Node, order: Order) -> bool:
    """No copy can stand for an array of the caller's, whose order tracing has seen."""
    if is_callers(owner):
        return True
    if isinstance(owner, Input):
        axes = zip(
            owner.shape, owner.strides, dense_strides(owner.shape, order), strict=True
        )
        return all(extent == 1 or own == dense for extent, own, dense in axes)
    return not isinstance(owner, Result) or result_order(owner) == order
