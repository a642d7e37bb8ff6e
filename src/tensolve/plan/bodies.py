"""The bodies of a loop or a branch, on the memory that its arguments really have."""

from tensolve.graph.effects import consumed_orders, is_callers
from tensolve.graph.nodes import Control, Graph, Input, Local, Node, Repeat
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import substitute
from tensolve.plan.memory import Memory, under_windows, window_on


def placed_bodies(control: Control, memory: Memory) -> tuple[Graph, ...]:
    """Each input has the strides of its argument, and is ``Local`` if that is."""
    orders = consumed_orders(control)
    # From one step to the next, a caller's array may move to any of these.
    passed = control.by_reference if isinstance(control, Repeat) else ()

    def placed(node: Input) -> Input:
        argument = control.arguments[node.index]
        stored = under_windows(argument)
        if node.index in orders:
            strides = dense_strides(node.shape, orders[node.index])
        else:
            _, strides = window_on(stored, memory.strides(stored), argument)
        is_seen = node.index in passed or is_callers(memory.owner(stored))
        form = node.shape, node.dtype, node.index, strides
        return (Input if is_seen else Local)(*form, location=node.location)

    def inputs(body: Graph) -> dict[Node, Node]:
        return {x: placed(x) for x in body.nodes if isinstance(x, Input)}

    return tuple(substitute(body, inputs(body)) for body in control.bodies)
