"""What each node reads, writes, may raise and must follow. Every pass asks here.

A node must follow its operands, and the nodes that bind its sizes. Nodes that write
or may raise keep their order. Any other may be computed later than it stands, or
twice, up to its ``deadline``: the first write to memory that it reads.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Set
from weakref import WeakKeyDictionary

from tensolve.graph.nodes import (
    DRAW,
    INTERRUPTED,
    OUTPUT_FAILED,
    BindSize,
    Call,
    Check,
    Control,
    Fresh,
    Gather,
    Graph,
    HostOp,
    Input,
    Local,
    Node,
    Order,
    Repeat,
    Reshape,
    Result,
    Unused,
    Update,
    View,
)
from tensolve.symbolic import Symbol

RETAINING = ("numpy.linalg:eig", "numpy.linalg:eigvals")
"""Their results are used again by a call that starts anew after a wrong guess."""

_UNREPEATABLE = *RETAINING, DRAW, INTERRUPTED, OUTPUT_FAILED

_sources: WeakKeyDictionary[Graph, list[int | None]] = WeakKeyDictionary()


def is_pure(node: Node) -> bool:
    """Whether it is only a value, so that an equal node may stand for it."""
    return not isinstance(node, Fresh | Update | Result | HostOp)


def is_repeatable(node: Node) -> bool:
    """Whether it is a call that only gives arrays, and the same for equal arguments."""
    if type(node) is not Call or node.function in _UNREPEATABLE:
        return False
    return bool(node.returns) and not (node.amends or node.binds)


def is_native_draw(node: Node) -> bool:
    """Whether it draws random numbers, and says how to do so without Python."""
    return isinstance(node, Call) and node.function == DRAW and bool(node.arguments[2])


def is_mutable(node: Node) -> bool:
    """Whether it is memory that an ``Update`` may overwrite."""
    if isinstance(node, Result):
        return isinstance(node.call, Control)
    return isinstance(node, Input | Fresh | Update)


def is_callers(owner: Node) -> bool:
    """Whether what is written to this memory may be seen outside the graph."""
    if isinstance(owner, Result) and isinstance(owner.call, Control):
        return owner.index in owner.call.by_reference
    return isinstance(owner, Input) and not isinstance(owner, Local)


def callers_inputs(control: Control, is_seen: Callable[[Node], bool]) -> set[int]:
    """The inputs of its bodies that may be the caller's, as those arguments are."""
    found = {number for number, x in enumerate(control.consumed) if is_seen(x)}
    # From one step to the next, such an array may move to any of these.
    return found.union(control.by_reference) if isinstance(control, Repeat) else found


def is_retained(node: Node) -> bool:
    """Whether Python holds on to its memory, which nothing may then overwrite."""
    call = node.call if isinstance(node, Result) else None
    return isinstance(call, Call) and call.function in RETAINING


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
    if isinstance(node, Control):
        return node.consumed
    return node.arguments[:1] if isinstance(node, Call | Check) and node.amends else ()


def writes_input(node: Node) -> bool:
    """Whether it is the first write to one of the caller's arrays."""
    return any(map(is_callers, writes(node)))


def binds(node: Node) -> tuple[Symbol, ...]:
    """The sizes that have no value before it."""
    if isinstance(node, BindSize):
        return (node.symbol,)
    return node.binds if isinstance(node, Call) else ()


def may_raise(node: Node) -> bool:
    if isinstance(node, Control):
        return any(may_raise(x) for body in node.bodies for x in body.nodes)
    return isinstance(node, Call | Check) and node.may_raise


def may_warn(node: Node) -> bool:
    if isinstance(node, Control):
        return any(may_warn(x) for body in node.bodies for x in body.nodes)
    return node.site is not None


def must_run(node: Node) -> bool:
    """Whether it stays though no node uses it. Results may use a size that it binds."""
    return isinstance(node, Unused | Control) or may_raise(node) or bool(binds(node))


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
    """For each array that a write leaves, the first array of the memory it lives in."""
    found: dict[Node, Node] = {}
    for node in graph.nodes:
        if isinstance(node, Update | Result) and (base := predecessor(node)):
            found[node] = found.get(base, base)
    return found


def predecessor(node: Node) -> Node | None:
    """The array whose memory it takes over, if there is one."""
    if isinstance(node, Result) and isinstance(node.call, Control):
        home = _home(node.call, node.index)
        return None if home is None else node.call.consumed[home]
    if isinstance(node, Update | Result):
        return next(iter(writes(node.call if isinstance(node, Result) else node)), None)
    return None


def result_order(node: Result) -> Order | None:
    """That of a result in new memory."""
    if predecessor(node) is not None:
        return None
    if isinstance(node.call, Control):
        return node.call.bodies[0].outputs[node.index].order
    assert isinstance(node.call, Call)
    return node.call.returns[node.index].order


def homes(control: Control) -> tuple[int | None, ...]:
    """For each result, the consumed array in which every body leaves it, if any."""
    return tuple(_home(control, k) for k in range(len(control.bodies[0].outputs)))


def _home(control: Control, number: int) -> int | None:
    found = {_inputs_under_outputs(body)[number] for body in control.bodies}
    if isinstance(control, Repeat):  # It may take no step.
        found.add(number)
    return found.pop() if len(found) == 1 else None


def consumed_orders(control: Control) -> dict[int, Order]:
    """The consumed arrays that must be dense, by number, since they change places."""
    found: dict[int, Order] = {}
    moved = [k for k, home in enumerate(homes(control)) if home is None]
    for body in control.bodies:
        sources = _inputs_under_outputs(body)
        for k in moved:
            source = k if isinstance(control, Repeat) else sources[k]
            if source is not None:
                found.setdefault(source, body.outputs[k].order)
    return found


def _inputs_under_outputs(body: Graph) -> list[int | None]:
    if body not in _sources:
        owner = owners(body)
        roots = (owner.get(output.node, output.node) for output in body.outputs)
        _sources[body] = [x.index if isinstance(x, Input) else None for x in roots]
    return _sources[body]
