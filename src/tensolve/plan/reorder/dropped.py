"""Elements that the written order computes and drops, as off the diagonal of a trace.

A new order never forms them, and its result does not show their errors. So each call
bounds them from the factors, and computes them as written if they might warn.
"""

from collections.abc import Callable, Container
from functools import cache

from tensolve.graph.nodes import Contract, Map, Node, Reduce, Reshape, Result, View
from tensolve.graph.traverse import operands
from tensolve.plan.coverage import shows_all
from tensolve.plan.prepare import extents_of
from tensolve.plan.reorder.estimate import Estimate
from tensolve.plan.reorder.patterns import SUMS, solver_of
from tensolve.symbolic import Expr, product


class Dropped:
    """The ``arrays`` of a written root of which it takes a part, and which may warn.

    Nodes that the call has ``computed`` have given their warnings already.
    """

    def __init__(
        self, root: Node, is_given: Callable[[Node], bool], computed: Container[Node]
    ) -> None:
        self._skipped: set[Node] = set()
        """The nodes that follow from one that the call does not compute."""
        self.arrays: list[Node] = []
        warning, seen, pending = set[Node](), set[Node](), [(root, False)]
        while pending:
            node, is_ready = pending.pop()
            if not is_ready:
                if node not in seen and not is_given(node):
                    seen.add(node)
                    pending += [(node, True), *((x, False) for x in operands(node))]
                continue
            parts, is_own = operands(node), node not in computed
            if is_own or not self._skipped.isdisjoint(parts):
                self._skipped.add(node)
            if (is_own and node.site is not None) or not warning.isdisjoint(parts):
                warning.add(node)
            if isinstance(node, View) and node.operand in warning:
                is_known = shows_all(node) or node.operand in self.arrays
                self.arrays += [node.operand] * (not is_known)

    def bound(self, array: Node, estimate: Estimate) -> Node:
        """On the squares of its elements, and of all from which they are computed."""

        @cache
        def of(node: Node) -> Node:
            match node if node in self._skipped else None:
                case View() | Reshape() | Map(op="negative" | "copy"):
                    return of(operands(node)[0])
                case Map(op="multiply" | "square", operands=(*_, last) as both):
                    return estimate.times(of(both[0]), of(last))
                case Map(op="divide" | "true_divide", operands=(above, below)):
                    return estimate.times(of(above), estimate.reciprocals(below))
                case Map(op=op, operands=parts) if op in SUMS:
                    return estimate.times(2.0, estimate.plus(*map(of, parts)))
                case Contract() | Reduce(op="add") as total:
                    terms = estimate.count(product(_summed_extents(total)))
                    return estimate.times(terms, terms, *map(of, operands(node)))
                case Result(call=call) if solver_of(call):
                    sides = map(of, operands(call)[1:])
                    return estimate.times(estimate.inverses(), *sides)
            return estimate.plus(1.0, estimate.peak(node))

        return of(array)


def _summed_extents(node: Contract | Reduce) -> list[Expr]:
    if isinstance(node, Reduce):
        return [node.operand.shape[axis] for axis in node.axes]
    return [n for x, n in extents_of(node).items() if x not in node.result_labels]
