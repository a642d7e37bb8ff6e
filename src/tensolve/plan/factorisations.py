"""Calls of LAPACK on small matrices become compiled code, with a check.

Where a pivot has all but cancelled, or a number is not finite, rounding decides between
an answer and an error. The compiled code doubts such a matrix, and NumPy redoes it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.factorisations import ATTEMPT, REDO
from tensolve.graph.nodes import (
    MOST_FACTORISED_ROWS,
    Call,
    Check,
    Control,
    Factorise,
    Graph,
    Map,
    Node,
    Reduce,
    Result,
    Returned,
)
from tensolve.graph.traverse import results_of, rewrite, substitute, walk
from tensolve.plan.assumptions import Assumptions
from tensolve.symbolic import ONE, ZERO, Atom, Condition, Expr, Symbol, as_expr

MOST_ELEMENTS = 512
"""Of a matrix and its right-hand sides together."""

MOST_UNROLLED = 4
"""Up to so many rows and right-hand sides, a stack's steps are written out."""

_FLOAT64 = np.dtype(np.float64)


def side_count(name: str, operands: tuple[Node, ...]) -> Expr:
    """How many columns are eliminated along with those of the matrix."""
    if name in ("det", "slogdet", "cholesky"):
        return ZERO
    return operands[-1].shape[-1] if operands[-1].shape[1:] else ONE


def compile_small(graph: Graph, assumptions: Assumptions, is_body: bool) -> Graph:
    """In bodies too. One routine serves all sizes, but for the smallest stacks."""
    if not is_body and (fixed := _short_extents(graph, assumptions)):
        graph = substitute(graph, {}, fixed)
    return _Replacement(graph, assumptions).graph


def _is_small(node: Node, assumptions: Assumptions) -> bool:
    if not Factorise.can_replace(node):
        return False
    operands, name = node.arguments, node.function.rpartition(":")[2]
    if not _stacks_agree(operands):
        return False
    rows, sides = operands[0].shape[-1], side_count(name, operands)
    limits = [(MOST_FACTORISED_ROWS, rows), (MOST_ELEMENTS, rows * (rows + sides))]
    limits += [(x.shape[-1], ONE) for x in operands]
    return all(assumptions.holds(Condition.at_least(*pair)) for pair in limits)


def _stacks_agree(operands: tuple[Node, ...]) -> bool:
    """Whether the shapes alone say which axes are broadcast."""
    axes = zip(*(x.shape[-3::-1] for x in operands), strict=False)
    return all(len({*extents} - {ONE}) <= 1 for extents in axes)


def _short_extents(graph: Graph, assumptions: Assumptions) -> dict[Atom, Expr]:
    fixed: dict[Atom, Expr] = {}
    for node in walk(graph):
        if not (Factorise.can_replace(node) and _is_small(node, assumptions)):
            continue
        if not any(x.shape[2:] for x in node.arguments):
            continue
        extents = [n for x in node.arguments for n in x.shape[-2:]]
        if all(
            assumptions.holds(Condition.at_least(MOST_UNROLLED, n)) for n in extents
        ):
            for symbol in (n.atom for n in extents if isinstance(n.atom, Symbol)):
                if (value := assumptions.value(symbol)) is not None:
                    assumptions.holds(Condition.equal(symbol.expr, value))
                    fixed[symbol] = as_expr(value)
    return fixed


class _Replacement:
    def __init__(self, graph: Graph, assumptions: Assumptions) -> None:
        self._assumptions = assumptions
        self._originals, self._used = iter(graph.nodes), results_of(graph)
        self._amended: dict[tuple[Node, int], Node] = {}
        self.graph = rewrite(graph, self._rule)

    def _rule(self, node: Node) -> Iterator[Node]:
        original = next(self._originals)
        if isinstance(original, Result):
            yield self._amended.get((original.call, original.index), node)
        elif isinstance(node, Control):
            bodies = (_Replacement(x, self._assumptions).graph for x in node.bodies)
            yield replace(node, bodies=tuple(bodies))
        elif original in self._used and _is_small(node, self._assumptions):
            assert isinstance(node, Call) and isinstance(original, Call)
            yield from self._checked(node, original)
        else:
            yield node

    def _checked(self, call: Call, original: Call) -> Iterator[Node]:
        where, upper = call.location, dict(call.keywords).get("upper", False)
        operands = (
            x
            if x.dtype.char in "fdFD"
            else Map(x.shape, _FLOAT64, "cast", (x,), location=where)
            for x in call.arguments
        )
        arguments, first = (call.function, upper, *operands), call.returns[0]
        rank = max(len(x.shape[:-2]) for x in call.arguments)
        order = tuple(axis for axis in first.order if axis < rank)
        returns = *call.returns, Returned(first.shape[:rank], BOOL, order)
        attempt = Factorise(
            (), BOOL, ATTEMPT, arguments, (), returns, False, location=where
        )
        made = [
            Result(x.shape, x.dtype, attempt, k, location=where)
            for k, x in enumerate(returns)
        ]
        doubts, axes = made[-1], tuple(range(rank))
        when: Node = doubts
        if axes:
            when = Reduce((), BOOL, "logical_or", doubts, axes, location=where)
        yield from (attempt, *made, when)
        for turn, k in enumerate(self._used[original]):
            is_first = turn == 0
            given = made[k], k, is_first, doubts, *arguments
            form = REDO, given, when, call.may_raise and is_first, True
            check = Check((), BOOL, *form, location=where, site=call.site)
            self._amended[original, k] = replace(made[k], call=check, index=0)
            yield from (check, self._amended[original, k])
