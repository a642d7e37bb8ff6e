"""The calls that factorise a matrix once and use it many times.

If the matrix is near singular or not finite, they give NaN for a check to find.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import Call, DType, Node, Result, Returned, View
from tensolve.plan.reorder.variance import FLOAT64
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import ONE, as_expr

MODULE = "tensolve.runtime.linalg.factors"

_BY_COLUMNS = 1, 0


class Factors(NamedTuple):
    """The ``arrays`` that solves take, and three numbers about the matrix."""

    arrays: tuple[Node, Node, Node]
    condition: Node
    sign: Node
    log: Node


def factorise(write: Writer, matrix: Node, is_symmetric: bool = False) -> Factors:
    packed = Returned(matrix.shape, _wide(matrix), _BY_COLUMNS)
    arguments = matrix, is_symmetric
    return _factors(
        write, *_call(write, "factorise", arguments, packed, *_notes(matrix))
    )


def examine(write: Writer, matrix: Node, is_lower: bool) -> Factors:
    """One triangle of a matrix is its own factor."""
    if matrix.dtype != _wide(matrix):
        matrix = write.map("cast", matrix, dtype=_wide(matrix))
    notes = _call(write, "examine", (matrix, is_lower), *_notes(matrix))
    return _factors(write, matrix, *notes)


def solve(
    write: Writer,
    factors: Factors,
    sides: Node,
    transposed: bool,
    is_across: bool,
) -> Node:
    """If they are ``across``, the sides and the solutions are rows."""
    arguments = *factors.arrays, sides, transposed, is_across
    solutions = Returned(sides.shape, sides.dtype, tuple(range(len(sides.shape))))
    return _call(write, "solve", arguments, solutions)[0]


def quadratic_form(
    write: Writer, factors: Factors, sides: Node, transposed: bool, is_diagonal: bool
) -> Node:
    """The diagonal is one column."""
    arguments, count = (*factors.arrays, sides, transposed, is_diagonal), sides.shape[1]
    form = Returned((count, ONE if is_diagonal else count), sides.dtype, (0, 1))
    return _call(write, "quadratic_form", arguments, form)[0]


def invert(write: Writer, factors: Factors, dtype: DType) -> Node:
    inverse = Returned(factors.arrays[0].shape, dtype, (0, 1))
    return _call(write, "invert", (*factors.arrays, dtype.char), inverse)[0]


def solve_in_two_calls(write: Writer, call: Call) -> Call:
    """A call of ``np.linalg.solve``, as one that follows a factorisation."""
    matrix, sides = call.arguments
    packed = Returned(matrix.shape, _wide(matrix), _BY_COLUMNS)
    copy = Returned(matrix.shape, matrix.dtype, (0, 1))
    kept = _call(write, "keep_factors", (matrix,), packed, *_notes(matrix), copy)
    return replace(call, function=f"{MODULE}:solve_again", arguments=(*kept, sides))


def _wide(matrix: Node) -> DType:
    """NumPy factorises in double precision."""
    return np.result_type(matrix.dtype, FLOAT64)


def _notes(matrix: Node) -> tuple[Returned, Returned]:
    rows = Returned(matrix.shape[:1], np.dtype(np.intp), (0,))
    return rows, Returned((as_expr(4),), FLOAT64, (0,))


def _factors(write: Writer, packed: Node, rows: Node, summary: Node) -> Factors:
    numbers = (
        write.make(View((), FLOAT64, summary, (as_expr(k),), ())) for k in range(3)
    )
    return Factors((packed, rows, summary), *numbers)


def _call(
    write: Writer, name: str, arguments: tuple[Any, ...], *returns: Returned
) -> list[Node]:
    call = write.make(Call((), BOOL, f"{MODULE}:{name}", arguments, (), returns, False))
    return [
        write.make(Result(x.shape, x.dtype, call, k)) for k, x in enumerate(returns)
    ]
