"""Which nodes vary with the arguments, and in turn move the results."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tensolve.autodiff.elementwise import varies_with
from tensolve.autodiff.writer import NoDerivative
from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import Call, Control, Graph, Map, Node, Result
from tensolve.graph.traverse import crossings, operands, walk

RANKS = "tensolve.autodiff.orderings:ranks"
"""A call that is piecewise constant, though it gives floats."""

REINTERPRET = "tensolve.trace.rules.memory:reinterpreted"
"""It may give ints that are not piecewise constant."""


def find_active(
    nodes: Sequence[Node], arguments: Iterable[Node], results: Iterable[Node]
) -> set[Node]:
    """Those in bodies are included."""
    graph = Graph(tuple(nodes), ())
    crossed = crossings(graph)
    sources: dict[Node, list[Node]] = {}
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in filter(is_inexact, walk(graph)):
        given = crossed[node] if node in crossed else _sources(node)
        sources[node] = list(filter(is_inexact, given))
        for source in sources[node]:
            users[source].append(node)
    varying = _reached(arguments, users)
    for node in walk(graph):
        reads_bits = isinstance(node, Call) and _changes_numbers(node)
        reads_bits |= isinstance(node, Map) and node.op == "reinterpret"
        if reads_bits and not varying.isdisjoint(operands(node)):
            error = NoDerivative("a `view` of another dtype", "use `astype`")
            error.location = node.location
            raise error
    return varying & _reached(results, sources)


def _changes_numbers(call: Call) -> bool:
    """Whether it reads bits anew, other than as the parts of complex numbers."""
    if call.function != REINTERPRET:
        return False
    (x,), (y,) = operands(call), call.returns
    return x.dtype.char.lower() != y.dtype.char.lower()


def is_inexact(node: Node) -> bool:
    return kind_of(node.dtype) in "fc"


def _sources(node: Node) -> Sequence[Node]:
    if isinstance(node, Map):
        return [x for at, x in enumerate(node.operands) if varies_with(node, at)]
    if isinstance(node, Result) and not isinstance(node.call, Control):
        is_constant = isinstance(node.call, Call) and node.call.function == RANKS
        return () if is_constant else operands(node.call)
    return operands(node)


def _reached(starts: Iterable[Node], edges: Mapping[Node, list[Node]]) -> set[Node]:
    found, pending = set[Node](), list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found
