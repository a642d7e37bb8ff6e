"""A loop that solves with one matrix factorises it in a call of its own.

No step changes that call, so ``hoisting`` then makes it only once.
"""

from collections.abc import Iterator
from dataclasses import replace

from tensolve.graph.nodes import Call, Graph, Node, Repeat
from tensolve.graph.traverse import rewrite, rewrite_all, walk
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.invariants import find_steady_solves
from tensolve.plan.reorder.factors import solve_in_two_calls
from tensolve.plan.reorder.patterns import solver_of
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import Condition

_FEWEST_ROWS = 40
"""A smaller matrix is factorised in the time that Python takes to pass it on."""


def split_solves(graph: Graph, assumptions: Assumptions) -> Graph:
    def in_loop(node: Node) -> Iterator[Node]:
        if isinstance(node, Repeat):
            steady, (body,) = find_steady_solves(node, assumptions), node.bodies
            calls = [x for x in walk(body) if isinstance(x, Call) and solver_of(x)]
            verdicts = [x in steady and _pays(x, assumptions) for x in calls]
            if any(verdicts):
                node = replace(node, bodies=(_split(body, iter(verdicts)),))
        yield node

    return rewrite(graph, in_loop)


def _pays(call: Call, assumptions: Assumptions) -> bool:
    matrix, sides = call.arguments
    if len(matrix.shape) > 2 or len(sides.shape) > 2 or matrix.dtype != sides.dtype:
        return False
    least = (_FEWEST_ROWS, 1)
    return matrix.dtype.kind in "fc" and all(
        assumptions.holds(Condition.at_least(*pair))
        for pair in zip(sides.shape, least, strict=False)
    )


def _split(body: Graph, verdicts: Iterator[bool]) -> Graph:
    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Call) and solver_of(node) and next(verdicts):
            write = Writer()
            write.location = node.location
            node = solve_in_two_calls(write, node)
        yield node

    return rewrite_all(body, rule)
