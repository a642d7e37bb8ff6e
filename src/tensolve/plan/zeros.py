"""Large arrays of zeros, whose pages the system clears only when they are touched.

That makes ``np.zeros`` nearly free in NumPy, in time and in memory, if little of the
array is used. If much is, it is quicker to fill memory that an earlier call has freed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tensolve.graph.effects import owners, writes
from tensolve.graph.nodes import Blank, Constant, Fresh, Graph, Node, Update, View
from tensolve.graph.traverse import rewrite
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.memory import bytes_of
from tensolve.symbolic import Condition, product, total

MAPPED_BYTES = 32 << 20
"""Below this, the C library clears a block itself."""

_NEVER_REUSED_BYTES = 256 << 20
_SPARSE = 4


@dataclass(eq=False, repr=False)
class Zeroed(Blank):
    """Memory that holds zeros as it is allocated."""


def allocate_zeros(graph: Graph, assumptions: Assumptions) -> Graph:
    returned = {output.node for output in graph.outputs}
    stored = (x for x in graph.nodes if type(x) is Fresh or x in returned)
    lazy = {x for x in stored if _is_zeros(x) and _is_sparse(x, graph, assumptions)}
    originals = iter(graph.nodes)

    def rule(node: Node) -> Iterator[Node]:
        if next(originals) in lazy:
            form, where = (node.shape, node.dtype), node.location
            zeros = Constant(*form, bytes(node.dtype.itemsize), location=where)
            node = Zeroed(*form, zeros, location=where)
        yield node

    return rewrite(graph, rule) if lazy else graph


def _is_zeros(node: Node) -> bool:
    while type(node) is Fresh or isinstance(node, View):
        node = node.operand
    return isinstance(node, Constant) and not any(node.bits)


def _is_sparse(zeros: Node, graph: Graph, assumptions: Assumptions) -> bool:
    size = bytes_of(zeros)
    if not assumptions.holds(Condition.at_least(size, MAPPED_BYTES)):
        return False
    if assumptions.holds(Condition.at_least(size, _NEVER_REUSED_BYTES)):
        return True
    owner = owners(graph)
    writers = [
        n for n in graph.nodes if any(owner.get(x, x) is zeros for x in writes(n))
    ]
    parts = [x.target for x in writers if isinstance(x, Update)]
    if len(parts) < len(writers) or not all(isinstance(x, View) for x in parts):
        return False
    written = total(product(x.shape) for x in parts)
    return assumptions.holds(Condition.below(_SPARSE * written, product(zeros.shape)))
