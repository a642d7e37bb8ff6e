"""A matrix that a loop keeps reading across its rows is first copied into columns.

That suits a loop over columns, as in coordinate descent. It also suits products and
sums of a narrow matrix, whose rows would fill no vector.
"""

from collections.abc import Iterator
from dataclasses import replace

from tensolve.graph.nodes import (
    Contract,
    Control,
    Gather,
    Graph,
    Input,
    Map,
    Node,
    Order,
    Reduce,
    Repeat,
    View,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import operands, rewrite, substitute
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.inplace import Snapshot
from tensolve.plan.memory import bytes_of, input_order, is_large
from tensolve.symbolic import ONE, ZERO, Condition, Expr, as_expr

_WIDEST = 40
_FEWEST_ROWS = 128
_FEWEST_PASSES = 3
"""Over the whole matrix, to repay the copy."""
_UNKNOWN_COUNT = as_expr(64)
_REASON = "is read down its columns in a loop"


def transpose_captured(graph: Graph, assumptions: Assumptions) -> Graph:
    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Repeat):
            for given in _inputs(node, None):
                if given.index >= len(node.consumed) and _gains(
                    node, given, assumptions
                ):
                    node = _with_copy(node, given)
        yield node

    return rewrite(graph, rule)


def _inputs(control: Control, index: int | None) -> list[Input]:
    found = (x for body in control.bodies for x in body.nodes if isinstance(x, Input))
    return [x for x in found if len(x.shape) == 2 and index in (None, x.index)]


def _with_copy(loop: Repeat, given: Input) -> Repeat:
    x, captured = loop.arguments[given.index], list(loop.captured)
    copy = Snapshot(x.shape, x.dtype, x, _REASON, location=loop.location)
    captured[given.index - len(loop.consumed)] = copy
    bodies = _in_order(loop, given.index, input_order(given)[::-1])
    return replace(loop, captured=tuple(captured), bodies=bodies)


def _in_order(control: Control, index: int, order: Order) -> tuple[Graph, ...]:
    """Its bodies and theirs, with other strides for one argument."""
    bodies = []
    for body in control.bodies:
        for given in (x for x in _inputs(control, index) if x in body.nodes):
            turned = replace(given, strides=dense_strides(given.shape, order))

            def rule(node: Node, turned: Node = turned) -> Iterator[Node]:
                if isinstance(node, Control) and turned in node.arguments:
                    number = node.arguments.index(turned)
                    node = replace(node, bodies=_in_order(node, number, order))
                yield node

            body = rewrite(substitute(body, {given: turned}), rule)
        bodies.append(body)
    return tuple(bodies)


def _gains(loop: Repeat, given: Input, assumptions: Assumptions) -> bool:
    slow, fast = input_order(given)
    rows, width = given.shape[slow], given.shape[fast]
    columns, wholes = ZERO, ZERO
    for use, x, runs in _uses(loop, given.index, ONE, assumptions):
        axes = _axes_of(use, x)
        if axes == {slow}:
            columns += runs * (_UNKNOWN_COUNT // 4 if isinstance(use, Gather) else 1)
        elif axes == {slow, fast}:
            wholes += runs
        else:
            return False

    def prefers(value: Expr, least: Expr | int) -> bool:
        return assumptions.prefers(Condition.at_least(value, least))

    # Beside an array of its shape that is written, it should lie as that does.
    if wholes != 0 and any({*x.shape} >= {rows, width} for x in loop.consumed):
        return False
    if columns != 0:
        is_repaid = prefers(columns, _FEWEST_PASSES * width)
    else:
        is_repaid = prefers(as_expr(_WIDEST), width) and prefers(wholes, 8)
    return (
        is_repaid
        and prefers(rows, _FEWEST_ROWS)
        and not is_large(bytes_of(given), assumptions)
    )


def _uses(
    control: Control, index: int, runs: Expr, assumptions: Assumptions
) -> Iterator[tuple[Node, Input, Expr]]:
    """Each node that reads an argument, its input for that, and how often it runs."""
    if isinstance(control, Repeat):
        count = _UNKNOWN_COUNT if control.count is None else control.count
        count = count.substitute(assumptions.guesses)
        runs *= count if assumptions.knows(count) else _UNKNOWN_COUNT
    given = _inputs(control, index)
    for node in (x for body in control.bodies for x in body.nodes):
        for x in (x for x in given if x in operands(node)):
            if isinstance(node, Control):
                yield from _uses(node, node.arguments.index(x), runs, assumptions)
            else:
                yield node, x, runs


def _axes_of(use: Node, matrix: Input) -> set[int]:
    """Those along which it reads the matrix whole. A library's order is its own."""
    if isinstance(use, View):
        return {axis for moves in use.moves for axis, _ in moves}
    if isinstance(use, Gather) and use.operand is matrix:
        return {axis for axis, x in enumerate(use.coordinates) if isinstance(x, int)}
    return {0, 1} if isinstance(use, Map | Contract | Reduce) else set()
