"""The pass, which puts each expansion in its call's place."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from operator import sub

from tensolve.autodiff.values import Value
from tensolve.graph.nodes import (
    Call,
    Constant,
    Contract,
    Control,
    Gather,
    Graph,
    HostOp,
    Node,
    Reduce,
    Repeat,
    Result,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import operands, results_of, rewrite
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.selection import called, family_of, has_selections, is_exact_scatter
from tensolve.plan.selection.tallies import scatter
from tensolve.plan.selection.writer import Declined, Expansion, Planning, Usage
from tensolve.symbolic import Expr

_IGNORE_ORDER = ("numpy:sort", "numpy:median", "numpy:unique", "numpy:bincount")


def expand(
    graph: Graph, assumptions: Assumptions, has_routines: bool, is_in_loop: bool = False
) -> Graph:
    """In its bodies too."""
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for operand in operands(node):
            readers[operand].append(node)
    results, returned = results_of(graph), {x.node for x in graph.outputs}
    originals = iter(graph.nodes)
    made: dict[HostOp, Sequence[Node]] = {}
    parts: dict[View, tuple[Value, tuple[Expr, ...]]] = {}

    def expansion(call: Call, original: Call) -> Iterator[Node]:
        first = results[original].get(0, original)
        shows = "partition" in call.function and _shows_order(first, readers, returned)
        usage = Usage(readers[first], first in returned, shows, is_in_loop)
        w = Expansion(call, usage, assumptions, has_routines)
        module = import_module(f"{__package__}.{family_of(call)}")
        arguments, keywords = w.given()
        try:
            values = getattr(module, "transform" if "fft" in w.name else w.name)(
                w, *arguments, **keywords
            )
        except Declined:
            yield call
            return
        # Only its results still use it, and they are replaced in their turn.
        unused = replace(call, may_raise=False, binds=())
        owned = {node for node in w.nodes if isinstance(node, Update | Result)}
        made[unused] = [x.node if x.node in owned else w.copy(x.node) for x in values]
        parts.update(w.parts)
        yield from (*w.nodes, unused)

    def rule(node: Node) -> Iterator[Node]:
        original = next(originals)
        # A call with no results stays, for the warnings of what goes into it.
        if isinstance(node, Call) and family_of(node) and original in results:
            assert isinstance(original, Call)
            yield from expansion(node, original)
        elif is_exact_scatter(node):
            yield from _shared_scatter(Planning(node, assumptions, has_routines), node)
        elif isinstance(node, Result) and node.call in made:
            yield made[node.call][node.index]
        elif isinstance(original, View) and original in parts:
            part, offsets = parts[original]
            starts = tuple(map(sub, original.starts, offsets))
            yield replace(original, operand=part.node, starts=starts)
        elif isinstance(node, Control) and any(map(has_selections, node.bodies)):
            repeats = is_in_loop or isinstance(node, Repeat)
            bodies = (
                expand(x, assumptions, has_routines, repeats) for x in node.bodies
            )
            yield replace(node, bodies=tuple(bodies))
        else:
            yield node

    return rewrite(graph, rule)


def _shared_scatter(w: Planning, update: Update) -> list[Node]:
    try:
        scatter(w, update)
    except Declined:
        return [update]
    return w.nodes


def _shows_order(
    root: Node, readers: Mapping[Node, list[Node]], returned: set[Node]
) -> bool:
    """Whether it is returned or stored, and not first reduced or put in order."""
    seen, pending = {root}, [root]
    while pending:
        if isinstance(node := pending.pop(), Update):
            continue
        if node in returned or isinstance(node, Control):
            return True
        new = {x for x in readers[node] if x not in seen and not _hides_order(x)}
        seen |= new
        pending += new
    # A scatter hides it, if the values are in the same order or all alike.
    return not all(
        x.target in seen and (x.value in seen or _is_uniform(x.value))
        for x in seen
        if isinstance(x, Update)
    )


def _is_uniform(node: Node) -> bool:
    return isinstance(node, Constant) or not viewed(node).shape


def _hides_order(reader: Node) -> bool:
    if isinstance(reader, Gather):
        return any(map(_is_sorting_order, operands(reader)[1:]))
    if isinstance(reader, Call):
        return called(reader) in (*_IGNORE_ORDER, "numpy:argsort")
    return isinstance(reader, Reduce | Contract)


def _is_sorting_order(node: Node) -> bool:
    while operands(node) and not isinstance(node, Call):
        node = operands(node)[0]
    return isinstance(node, Call) and node.function == "numpy:argsort"
