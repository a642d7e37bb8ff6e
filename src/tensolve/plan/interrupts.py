"""Costly work is kept out of the kernels that Ctrl-C has to wait for.

A write to an argument runs to its end, or it would be left half done. So does a loop
that threads cannot share. If either would take long, a kernel that can stop makes
its operand first, which leaves one quick pass, as in NumPy.
"""

from collections import Counter

from tensolve.graph.effects import is_callers
from tensolve.graph.nodes import Node, Reduce, Scan, Update
from tensolve.index import iterations
from tensolve.kernel.nodes import Apply, Fold, Kernel, Product, Read
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.costs import operation_cost
from tensolve.plan.fuse import Fusion
from tensolve.plan.reductions import ChunkedReduce
from tensolve.symbolic import ZERO, Condition, Expr, Loop, product, total

# In simple operations on one element, as ``operation_cost`` counts them.
_COSTLY = 100
_LONG = 1 << 32
_LANES = 8
"""A loop that runs in order has no vectors, or has them across its pieces."""


def find_long_waits(fusion: Fusion, assumptions: Assumptions) -> dict[Node, str]:
    """The values to store first, and why."""
    found = {}
    for kernel in fusion.kernels:
        each = max((n for loops, n in _costs(kernel).items() if loops), default=0)
        for node in kernel.nodes:
            if isinstance(node, Update):
                must_end = kernel.serial or is_callers(fusion.memory.owner(node))
                if must_end and is_long(kernel, assumptions):
                    found[node.value] = "is made first, so that Ctrl-C can stop it"
            elif isinstance(node, Scan | Reduce) and each >= _COSTLY:
                work = _piece(kernel, node) * each
                if assumptions.holds(Condition.at_least(work, _LONG)):
                    found[node.operand] = "is made first, so that threads can share it"
    return found


def is_long(kernel: Kernel, assumptions: Assumptions) -> bool:
    """Whether it takes a good part of a second, and far longer than its writes."""
    costs = _costs(kernel).items()
    typical_work = sum(iterations(loops) * cost for loops, cost in costs)
    if typical_work < _COSTLY * iterations(kernel.nest.loops):
        return False
    work = total(product(x.extent for x in loops) * cost for loops, cost in costs)
    work = work.substitute(dict.fromkeys(work.loops, 0))
    longest = _LONG // _LANES if kernel.serial else _LONG
    return not assumptions.holds(Condition.below(work, longest))


def _piece(kernel: Kernel, node: Scan | Reduce) -> Expr:
    """The terms that one thread takes at a stretch, if storing them would help."""
    operand = node.operand
    sizes = (product(x.array.shape) for x in kernel.values if isinstance(x, Read))
    # An operand that is larger than all that it is made of may not fit in memory.
    if operand not in kernel.nodes or product(operand.shape) not in sizes:
        return ZERO
    if isinstance(node, Scan):
        return node.shape[node.axis] * _LANES
    first, *others = (operand.shape[axis] for axis in node.axes)
    if isinstance(node, ChunkedReduce):
        return node.length * product(others)
    return first * product(others) * _LANES


def _costs(kernel: Kernel) -> Counter[frozenset[Loop]]:
    """The operations in one iteration of each set of loops."""
    costs: Counter[frozenset[Loop]] = Counter()
    for value in kernel.values:
        match value:
            case Apply():
                costs[value.loops] += operation_cost(value.op, value.operands[0].dtype)
            case Fold():
                costs[value.loops.union(value.nest.loops)] += 1
            case Product():
                costs[value.loops.union(value.depth)] += 1
    return costs
