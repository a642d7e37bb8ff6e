"""Factorisations of a small real matrix, written out so that a loop needs no LAPACK.

They work in float64, as NumPy does. Where a pivot has all but cancelled, or a number is
not finite, rounding decides between an answer and an error. NumPy then redoes the work.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from tensolve.graph.nodes import Check, Concatenate, Fresh, Node, Reduce, Result
from tensolve.symbolic import ONE, as_expr, total
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import BOOL, FLOAT64, Recorder, qualified_name
from tensolve.trace.windows import Reshaped, Window, rearranged

_MOST_ROWS = 6
_LEAST_PIVOT = 2.0**-40
"""As a fraction of the numbers that it was made from."""
_NEAR_UNDERFLOW = 2.0**-960


def are_small(t: Recorder, operands: Sequence[Array]) -> bool:
    """If so, the trace holds for these very extents."""
    extents = [extent for x in operands for extent in x.shape]
    if any(x.ndim > 2 or x.dtype.kind == "c" for x in operands) or 0 in extents:
        return False
    sizes = t.sizes
    if any(
        sizes.depends_on_data(n) or not sizes.at_least(_MOST_ROWS, n) for n in extents
    ):
        return False
    for extent in extents:
        sizes.pin(extent)
    return True


def factorise(
    t: Recorder, name: str, operands: Sequence[Array], upper: bool = False
) -> list[Node]:
    """The results of the function of ``np.linalg`` that has this name."""
    nodes = [t.cast(x.node, FLOAT64) for x in operands]
    work = _Elimination(t)
    with t.warnings.silence():
        if name == "cholesky":
            result = work.cholesky(nodes[0], upper)
        elif name in ("det", "slogdet"):
            result = work.determinant(nodes[0], name == "slogdet")
        else:
            result = work.solution(*nodes)
        is_sound = work.is_sound(result)
    may_raise = name not in ("det", "slogdet")
    t.checks += may_raise
    fresh = t.append(Fresh, result.shape, FLOAT64, result)
    form = qualified_name(redo), (fresh, name, upper, *nodes)
    with t.warnings.operation("") as operation:
        doubt = t.map("logical_not", BOOL, is_sound)
        check = t.append(Check, (), BOOL, *form, doubt, may_raise, True)
        operation.sites.add(t.warnings.site_of(check))
    result = t.append(Result, result.shape, FLOAT64, check, 0)
    return [work.at(result, k) for k in (0, 1)] if name == "slogdet" else [result]


def redo(result: Any, name: str, upper: bool, *operands: Any) -> None:
    options = {"upper": True} if upper else {}
    result[...] = getattr(np.linalg, name)(*operands, **options)


class _Elimination:
    """A matrix is a list of its rows, each of which shrinks from the left."""

    def __init__(self, t: Recorder) -> None:
        self._t = t
        self._sound: list[Node] = []

    def is_sound(self, result: Node) -> Node:
        t, axes = self._t, tuple(range(len(result.shape)))
        flags = t.map("isfinite", BOOL, result)
        finite = t.add(Reduce, (), BOOL, "logical_and", flags, axes) if axes else flags
        return reduce(partial(t.map, "logical_and", BOOL), self._sound, finite)

    def solution(self, matrix: Node, right: Node | None = None) -> Node:
        """With nothing on the right, the inverse."""
        t, rows = self._t, self._rows(matrix)
        count = len(rows)
        if right is None:
            zero, one = (t.constant(x, FLOAT64) for x in (0, 1))
            units = (
                [one if i == j else zero for j in range(count)] for i in range(count)
            )
            sides = [self._joined(*unit) for unit in units]
        else:
            sides = self._rows(right)
        pivot_rows, _ = self._triangular(matrix, list(map(self._joined, rows, sides)))
        found: list[Node] = []
        for row in reversed(pivot_rows):
            rest = self._from(row, len(found) + 1)
            for place, known in enumerate(found, 1):
                rest = self._less(rest, self.at(row, place), known)
            found.insert(0, self._op("divide", rest, self.at(row, 0)))
        shape = t.shape(matrix if right is None else right)
        return t.select(self._joined(*found), Reshaped(shape))

    def determinant(self, matrix: Node, as_logarithm: bool) -> Node:
        """Or else a vector of its sign and the logarithm of its size."""
        t = self._t
        rows, swaps = self._triangular(matrix, self._rows(matrix))
        result: Node
        pivots = (self.at(row, 0) for row in rows)
        for result in accumulate(pivots, partial(self._op, "multiply")):
            size = self._op("absolute", result)
            self._require_above(size, t.constant(_NEAR_UNDERFLOW, FLOAT64))
        if swaps:
            is_odd = reduce(partial(t.map, "logical_xor", BOOL), swaps)
            result = self._op("where", is_odd, self._op("negative", result), result)
        if not as_logarithm:
            return result
        return self._joined(self._op("sign", result), self._op("log", size))

    def cholesky(self, matrix: Node, upper: bool) -> Node:
        """Row by row of the upper factor. Only one triangle is read."""
        t, lines = self._t, self._rows(matrix if upper else self._transposed(matrix))
        rows = [self._from(line, k) for k, line in enumerate(lines)]
        for k, line in enumerate(lines):
            pivot = self.at(rows[k], 0)
            self._require_above(pivot, self.at(line, k))
            root, rest = self._op("sqrt", pivot), self._from(rows[k], 1)
            rest = self._op("divide", rest, root)
            for i in range(len(rows) - k - 1):
                at = k + 1 + i
                rows[at] = self._less(rows[at], self.at(rest, i), self._from(rest, i))
            rows[k] = self._joined(t.constant(0, FLOAT64, (as_expr(k),)), root, rest)
        factor = t.select(self._joined(*rows), Reshaped(t.shape(matrix)))
        return factor if upper else self._transposed(factor)

    def _triangular(
        self, matrix: Node, rows: list[Node]
    ) -> tuple[list[Node], list[Node]]:
        """The rows from their pivots on, and a flag for each swap that may be made."""
        t, done, swaps = self._t, list[Node](), list[Node]()
        sizes = self._op("absolute", matrix)
        scales = t.add(Reduce, matrix.shape[1:], FLOAT64, "add", sizes, (0,))
        while rows:
            top, *rows = rows
            for i, row in enumerate(rows):
                swaps.append(t.map("greater", BOOL, self._lead(row), self._lead(top)))
                rows[i] = self._op("where", swaps[-1], top, row)
                top = self._op("where", swaps[-1], row, top)
            self._require_above(self._lead(top), self.at(scales, len(done)))
            for i, row in enumerate(rows):
                ratio = self._op("divide", self.at(row, 0), self.at(top, 0))
                rows[i] = self._less(self._from(row, 1), ratio, self._from(top, 1))
            done.append(top)
        return done, swaps

    def _require_above(self, pivot: Node, scale: Node) -> None:
        least = self._op("multiply", scale, self._t.constant(_LEAST_PIVOT, FLOAT64))
        self._sound.append(self._t.map("greater", BOOL, pivot, least))

    def _op(self, op: str, *operands: Node) -> Node:
        return self._t.map(op, FLOAT64, *operands)

    def _less(self, row: Node, factor: Node, other: Node) -> Node:
        return self._op("subtract", row, self._op("multiply", factor, other))

    def _lead(self, row: Node) -> Node:
        return self._op("absolute", self.at(row, 0))

    def at(self, array: Node, index: int) -> Node:
        """An element of a vector, or a row of a matrix."""
        shape = self._t.shape(array)[1:]
        starts = (index, 0)[: len(array.shape)]
        moves = [((1, ONE),)] * len(shape)
        return self._t.select(array, Window.of(shape, [*map(as_expr, starts)], moves))

    def _rows(self, array: Node) -> list[Node]:
        return [self.at(array, i) for i in range(self._t.shape(array)[0].constant_term)]

    def _from(self, row: Node, start: int) -> Node:
        window = Window.of((row.shape[0] - start,), [as_expr(start)], [((0, ONE),)])
        return self._t.select(row, window)

    def _transposed(self, matrix: Node) -> Node:
        return self._t.select(matrix, rearranged(2, self._t.shape(matrix), (1, 0)))

    def _joined(self, *pieces: Node) -> Node:
        """Scalars and vectors, as one vector."""
        t = self._t
        parts = [x if x.shape else t.broadcast(x, (ONE,)) for x in pieces]
        parts = [x for x in parts if x.shape[0] != 0]
        shape = (total(x.shape[0] for x in parts),)
        return (
            t.add(Concatenate, shape, FLOAT64, tuple(parts), 0)
            if parts[1:]
            else parts[0]
        )
