"""Small values, which a CPU routine computes in registers with no kernel."""

import math
from collections.abc import Iterable, Iterator

from tensolve.graph.dtypes import is_half
from tensolve.graph.effects import (
    homes,
    result_order,
)
from tensolve.graph.nodes import (
    BindSize,
    Blank,
    Concatenate,
    Constant,
    Contract,
    Control,
    Factorise,
    Gather,
    Graph,
    HostOp,
    Input,
    Iota,
    Map,
    Node,
    Output,
    Reduce,
    Repeat,
    Reshape,
    Result,
    Scan,
    Shape,
    Size,
    Update,
    View,
    unqualified,
)
from tensolve.graph.selection import is_native
from tensolve.graph.traverse import operands, substitute, walk
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.costs import operation_cost
from tensolve.symbolic import Atom, Condition, Expr, Symbol, as_expr, product

_MOST_ELEMENTS = 36

_MOST_WORK = 4 * _MOST_ELEMENTS
"""Beyond this a kernel's vectors earn their launch, and it compiles sooner too."""

_MOST_PRODUCTS = 216

_LONGEST_AXIS = 8
"""Each shorter length gets a program of its own."""

Free = Constant | Size | Iota | View | Reshape
"""No work by itself, so whatever uses one may have a copy."""


def _count(extents: Iterable[Expr]) -> float:
    numbers = [math.inf if x.constant is None else x.constant for x in extents]
    return math.inf if math.inf in numbers else math.prod(numbers)


def is_small(shape: Shape) -> bool:
    return not shape or _count(shape) <= _MOST_ELEMENTS


def runs_directly(control: Control) -> bool:
    """Whether nothing inside it needs a kernel."""
    return all(
        all(map(is_direct, body.nodes))
        and all(map(_is_row_major, _moving(control, body)))
        and all(is_small(x.node.shape) or not _is_lazy(x.node) for x in body.outputs)
        for body in control.bodies
    )


def _moving(control: Control, body: Graph) -> Iterator[Output]:
    """The arrays that take a slot. Among several orders, one might need a copy."""
    for index, home in enumerate(homes(control)):
        output = body.outputs[index]
        is_copied = is_small(output.node.shape) and index not in control.by_reference
        if home is None and not is_copied:
            yield output
    for node in body.nodes:
        if isinstance(node, Result) and not is_small(node.shape):
            yield Output(node, result_order(node) or ())


def _is_row_major(array: Output) -> bool:
    return list(array.order) == sorted(array.order)


def _is_lazy(node: Node) -> bool:
    return isinstance(node, Gather | Free)


def is_direct(node: Node) -> bool:
    """Whether it needs no kernel, if its operands are small or in memory."""
    if isinstance(node, Input | Result | Blank | BindSize | Free):
        return True
    if isinstance(node, Factorise) and node.stack:
        return False
    if is_native(node) or (isinstance(node, Map) and unqualified(node.op) == "ranked"):
        return False
    if isinstance(node, HostOp):
        is_inert = not isinstance(node, Control) or runs_directly(node)
        return is_inert and all(map(_can_hand_over, operands(node)))
    if isinstance(node, Update):
        links = (x for x in _chain(node.target) if isinstance(x, Gather))
        return is_small(node.value.shape) and all(is_small(x.shape) for x in links)
    if not is_small(node.shape):
        return False
    if isinstance(node, Map):
        cost = operation_cost(node.op, node.operands[0].dtype)
        return _count(node.shape) <= 3 or _count(node.shape) * cost <= _MOST_WORK
    if isinstance(node, Concatenate):
        return all(is_small(x.shape) for x in node.operands)
    if isinstance(node, Reduce | Scan | Contract):
        given = operands(node)
        if is_half(given[0].dtype) or not all(is_small(x.shape) for x in given):
            return False
    if isinstance(node, Contract):
        axes = zip(node.labels, node.operands, strict=True)
        extents = {k: n for xs, x in axes for k, n in zip(xs, x.shape, strict=True)}
        return (
            _count(extents.values()) * (1 + 3 * (node.dtype.kind == "c"))
            <= _MOST_PRODUCTS
        )
    return True


def _can_hand_over(node: Node) -> bool:
    """Whether it is small, or else a window on some array that is stored anyway."""
    while isinstance(node, View) and not is_small(node.shape):
        node = node.operand
    return is_small(node.shape) or not _is_lazy(node)


def _chain(node: Node) -> Iterator[Node]:
    while isinstance(node, View | Reshape | Gather):
        yield node
        node = node.operand


def with_short_axes(graph: Graph, assumptions: Assumptions) -> Graph:
    """Compile in the extents that make the arrays computed in a loop small."""
    loops = (node for node in walk(graph) if isinstance(node, Repeat))
    inside = (node for loop in loops for node in walk(loop.bodies[0]))
    computing = Map | Reduce | Scan | Contract | Factorise
    working = (x for x in inside if isinstance(x, computing))
    shapes = (x.shape for node in working for x in operands(node))
    fixed: dict[Atom, Expr] = {}
    for shape in dict.fromkeys(shapes):
        if is_small(shape) or not assumptions.knows(size := product(shape)):
            continue
        sizes = sorted(x for x in size.atoms if isinstance(x, Symbol))
        bound = _MOST_ELEMENTS if shape[1:] else _LONGEST_AXIS
        limits = [(bound, size), *((2 * bound, symbol.expr) for symbol in sizes)]
        if all(assumptions.holds(Condition.at_least(*pair)) for pair in limits):
            for symbol in sizes:
                value = as_expr(assumptions.value(symbol) or 0)
                assumptions.holds(Condition.equal(symbol.expr, value))
                fixed[symbol] = value
    return substitute(graph, {}, fixed) if fixed else graph
