"""A body as one run of nodes, in which no load waits for a store of the same step."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from tensolve.graph.effects import is_pure, writes
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Constant,
    Control,
    Fresh,
    Graph,
    If,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Update,
    View,
    viewed,
)
from tensolve.graph.python_numbers import OPERATIONS
from tensolve.graph.traverse import operands, rewrite, substitute, transform
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.loops.building import inline
from tensolve.plan.loops.lifting.masking import as_choice
from tensolve.plan.loops.lifting.refusal import Unliftable
from tensolve.symbolic import Atom, Expr, maximum

_IN_VECTORS = ("add_overflows", "subtract_overflows", "multiply_overflows", "truncate")


def straighten(
    body: Graph, lifted: Callable[[Repeat], Graph], assumptions: Assumptions
) -> Graph:
    """``lifted`` gives an inner loop as a graph on its arguments.

    The result means the same only where no check raises.
    """
    nodes: list[Node] = []
    made: dict[Node, Node] = {}
    sizes: dict[Atom, Expr] = {}
    results: dict[Node, list[Node]] = {}
    for node in body.nodes:
        _require_liftable(node)
        if isinstance(node, Repeat):
            given = [made[x] for x in node.arguments]
            results[node] = inline(lifted(node), given, sizes, nodes, {})
        elif isinstance(node, If):
            arms = [
                straighten(substitute(arm, {}, sizes), _refuse, assumptions)
                for arm in node.bodies
            ]
            given = [made[x] for x in (*node.arguments, node.condition)]
            results[node] = as_choice(node, arms, given, nodes, assumptions)
        elif isinstance(node, Result):
            made[node] = results[node.call][node.index]
        elif isinstance(node, BindSize) and isinstance(node.value, Expr):
            value, low = node.value.substitute(sizes), node.symbol.low
            sizes[node.symbol] = value if low is None else maximum(value, low)
        else:
            made[node] = transform(node, made, sizes)
            nodes.append(made[node])
    outputs = tuple(Output(made[x.node], x.order) for x in body.outputs)
    return _without_dead_stores(_forwarded(Graph(tuple(nodes), outputs)))


def _require_liftable(node: Node) -> None:
    if isinstance(node, Call) or (isinstance(node, Check) and node.amends):
        raise Unliftable(f"it calls {node.function}")
    if isinstance(node, Control) and type(node) not in (If, Repeat):
        raise Unliftable("an inner loop has been restructured")
    if isinstance(node, Map) and node.op in OPERATIONS and node.op not in _IN_VECTORS:
        raise Unliftable("it has arithmetic of Python's that vectors lack")


def _refuse(loop: Repeat) -> Graph:
    raise Unliftable("it has a loop in a branch")


def is_same_window(first: Node, second: Node) -> bool:
    """Of two views, on whatever arrays."""
    if not (isinstance(first, View) and isinstance(second, View)):
        return False
    ours, theirs = ((x.shape, x.starts, x.moves) for x in (first, second))
    return ours == theirs


def _forwarded(graph: Graph) -> Graph:
    """A read of what was just written takes the value. Unwritten memory is a value."""
    written = {x for node in graph.nodes for x in writes(node)}
    originals, stored = iter(graph.nodes), dict[Node, Node]()

    def rule(node: Node) -> Iterator[Node]:
        if next(originals) not in written and type(node) is Fresh:
            node = _copy(node.operand)
        elif isinstance(node, Update) and not node.combine:
            yield (value := _copy(node.value))
            stored[node] = value
        yield transform(node, _loads(node, stored))

    return rewrite(graph, rule)


def _loads(node: Node, stored: Mapping[Node, Node]) -> dict[Node, Node]:
    """The operands that show what an update wrote. A target stays what it is."""
    read = () if isinstance(node, Update | View) else operands(node)
    return {
        x: stored[x.operand]
        for x in read
        if isinstance(x, View) and x.operand in stored and _is_rewritten(x)
    }


def _is_rewritten(window: View) -> bool:
    """Whether it is just the window that the update under it wrote."""
    update = window.operand
    if not isinstance(update, Update) or update.combine:
        return False
    return is_same_window(window, update.target) and operands(update.target) == (
        update.base,
    )


def _copy(node: Node) -> Node:
    is_value = is_pure(node) and viewed(node) is node and not isinstance(node, Input)
    form = node.shape, node.dtype, "copy", (node,)
    return node if is_value else Map(*form, location=node.location)


def _keeps_warnings(value: Node, readers: Counter[Node]) -> bool:
    return readers[value] > 1 or isinstance(value, Constant)


def _without_dead_stores(graph: Graph) -> Graph:
    readers = Counter(x for node in graph.nodes for x in operands(node))
    dead = {
        node.base
        for node in graph.nodes
        if isinstance(node, Update) and not node.combine
        if isinstance(node.target, View) and _is_rewritten(node.target)
        if readers[node.base] == readers[node.target] == 1
        if _keeps_warnings(operands(node.base)[1], readers)
    }
    originals = iter(graph.nodes)

    def rule(node: Node) -> Iterator[Node]:
        is_dead = next(originals) in dead
        yield node.base if is_dead and isinstance(node, Update) else node

    return rewrite(graph, rule) if dead else graph
