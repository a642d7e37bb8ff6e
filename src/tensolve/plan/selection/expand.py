"""The pass, which puts each expansion in its call's place."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module

from tensolve.graph.nodes import (
    Call,
    Contract,
    Control,
    Gather,
    Graph,
    HostOp,
    Node,
    Reduce,
    Result,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import operands, results_of, rewrite
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.selection import called, family_of, has_selections
from tensolve.plan.selection.writer import Declined, Expansion, Usage
from tensolve.symbolic import Expr

_IGNORE_ORDER = ("numpy:sort", "numpy:median", "numpy:unique", "numpy:bincount")


def expand(graph: Graph, assumptions: Assumptions, has_routines: bool) -> Graph:
    """In its bodies too."""
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for operand in operands(node):
            readers[operand].append(node)
    results, returned = results_of(graph), {x.node for x in graph.outputs}
    originals = iter(graph.nodes)
    made: dict[HostOp, Sequence[Node]] = {}
    windows: dict[Node, tuple[Expr, ...]] = {}

    def expansion(call: Call, original: Call) -> Iterator[Node]:
        first = results[original].get(0, original)
        shows = "partition" in call.function and _shows_order(first, readers, returned)
        usage = Usage(readers[first], first in returned, shows)
        w = Expansion(call, usage, assumptions, has_routines)
        module = import_module(f"{__package__}.{family_of(call)}")
        arguments, keywords = w.given()
        try:
            values = getattr(module, w.name)(w, *arguments, **keywords)
        except Declined:
            yield call
            return
        # Only its results still use it, and they are replaced in their turn.
        unused = replace(call, may_raise=False, binds=())
        owned = {node for node in w.nodes if isinstance(node, Update)}
        made[unused] = [x.node if x.node in owned else w.copy(x.node) for x in values]
        if w.offsets is not None:
            windows[made[unused][0]] = w.offsets
        yield from (*w.nodes, unused)

    def rule(node: Node) -> Iterator[Node]:
        original = next(originals)
        if isinstance(node, Call) and family_of(node) and not node.amends:
            assert isinstance(original, Call)
            yield from expansion(node, original)
        elif isinstance(node, Result) and node.call in made:
            yield made[node.call][node.index]
        elif isinstance(node, View) and node.operand in windows:
            pairs = zip(node.starts, windows[node.operand], strict=True)
            yield replace(node, starts=tuple(start - offset for start, offset in pairs))
        elif isinstance(node, Control) and any(map(has_selections, node.bodies)):
            bodies = (expand(x, assumptions, has_routines) for x in node.bodies)
            yield replace(node, bodies=tuple(bodies))
        else:
            yield node

    return rewrite(graph, rule)


def _shows_order(
    root: Node, readers: Mapping[Node, list[Node]], returned: set[Node]
) -> bool:
    """Whether it is returned or stored, and not first reduced or put in order."""
    seen, pending = set[Node](), [root]
    while pending:
        if (node := pending.pop()) in returned or isinstance(node, Update | Control):
            return True
        hiding = (x for x in readers[node] if _hides_order(x, node))
        new = set(readers[node]).difference(seen, hiding)
        seen |= new
        pending += new
    return False


def _hides_order(reader: Node, operand: Node) -> bool:
    if isinstance(reader, Gather):
        return any(map(_is_sorting_order, operands(reader)[1:]))
    if isinstance(reader, Update):  # One value goes to all the places.
        return operand is reader.target and not viewed(reader.value).shape
    if isinstance(reader, Call):
        return called(reader) in (*_IGNORE_ORDER, "numpy:argsort")
    return isinstance(reader, Reduce | Contract)


def _is_sorting_order(node: Node) -> bool:
    while operands(node) and not isinstance(node, Call):
        node = operands(node)[0]
    return isinstance(node, Call) and node.function == "numpy:argsort"
