"""Keeping an n by n array out of memory, if it is made from vectors.

The forward pass uses such an array once, so fusion never stores it. The backward pass
uses it again, often along both axes. So each of those uses gets a copy of the formula.
"""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from tensolve.autodiff.values import Value, extents_of
from tensolve.autodiff.writer import Writer
from tensolve.graph.nodes import (
    Concatenate,
    Constant,
    Contract,
    Gather,
    HostOp,
    Iota,
    Map,
    Node,
    Reduce,
    Reshape,
    Size,
    View,
    viewed,
)
from tensolve.graph.traverse import operands, transform
from tensolve.symbolic import Expr, product

_SHORT = 8
"""The longest axis that counts for nothing, such as that of a point's coordinates."""

_LONGEST_FORMULA = 100
_MOST_USES = 12


def rank(w: Writer, node: Node) -> int:
    """How many long axes it has."""
    return sum(not _is_short(extent) for extent in w.shape(node))


def _is_short(extent: Expr) -> bool:
    return extent.constant is not None and extent.constant <= _SHORT


def is_cheap(w: Writer, node: Node) -> bool:
    """Whether each element takes a bounded amount of work."""
    if isinstance(node, Reduce):
        return _is_short(product(w.shape(node.operand)[axis] for axis in node.axes))
    if isinstance(node, Contract):
        extents = extents_of((Value(w, x) for x in node.operands), node.labels)
        summed = extents.keys() - node.result_labels
        return _is_short(product(extents[label] for label in summed))
    kinds = Constant, Size, Iota, Map, View, Reshape, Gather, Concatenate
    return isinstance(node, kinds)


def unshare(
    w: Writer, forward: Sequence[Node], backward: Sequence[Node]
) -> dict[Node, Node]:
    """Append the backward nodes to ``w``, and give what stands for each."""
    sources = _expansions(w, (*forward, *backward), _stored_anyway(forward))
    order = {node: at for at, node in enumerate(sources)}
    formulas: dict[Node, set[Node]] = {
        node: _formula(node, sources)
        for node in backward
        if node not in sources and not isinstance(node, HostOp)
    }
    uses = Counter([*forward, *(x for found in formulas.values() for x in found)])
    made: dict[Node, Node] = {}
    for node in backward:
        formula = formulas.get(node, set())
        steps = (x for x in formula if isinstance(x, Map | Contract) and sources[x])
        own: dict[Node, Node] = {}
        if len(formula) <= _LONGEST_FORMULA and any(uses[x] > 1 for x in steps):
            own = _copy(w, sorted(formula, key=order.__getitem__), made)
        given = {x: own.get(x) or made.get(x, x) for x in operands(node)}
        made[node] = transform(node, given)
        w.keep(made[node])
    return made


def _stored_anyway(forward: Sequence[Node]) -> set[Node]:
    """What so many operations read that fusion keeps it, as in an iteration."""
    users = (x for x in forward if not isinstance(x, View))
    uses = Counter(viewed(x) for user in users for x in operands(user))
    return {node for node, count in uses.items() if count > _MOST_USES}


def _expansions(w: Writer, nodes: Iterable[Node], stored: Set[Node]) -> dict[Node, int]:
    """The matrices that are cheap to make from less, with the rank of that."""
    found: dict[Node, int] = {}
    for node in nodes:
        if (own := rank(w, node)) > 1 and is_cheap(w, node) and node not in stored:
            ranks = (found[x] if x in found else rank(w, x) for x in operands(node))
            if (highest := max(ranks, default=0)) < own:
                found[node] = highest
    return found


def _formula(user: Node, sources: dict[Node, int]) -> set[Node]:
    found, pending = set[Node](), list(operands(user))
    while pending and len(found) <= _LONGEST_FORMULA:
        if (node := pending.pop()) in sources and node not in found:
            found.add(node)
            pending += operands(node)
    return found


def _copy(w: Writer, formula: list[Node], made: dict[Node, Node]) -> dict[Node, Node]:
    """It reads fresh copies of the vectors, so that no pass finds it to be a repeat."""
    own: dict[Node, Node] = {}
    for node in formula:
        for x in operands(node):
            if x not in own:
                own[x] = w.fresh(made.get(x, x)) if x.shape else made.get(x, x)
        own[node] = replace(transform(node, own), site=None)
        w.keep(own[node])
    return {node: own[node] for node in formula}
