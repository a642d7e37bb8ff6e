"""How to find some ranks of each row: in a kernel, or by which routine."""

from typing import TypeAlias

import numpy as np

from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import INT64
from tensolve.graph.nodes import Map, Order, Returned, View
from tensolve.graph.selection import RANKED, Method, Ranking
from tensolve.graph.sorters import can_sort
from tensolve.plan.selection.spans import Span
from tensolve.plan.selection.writer import Expansion, require
from tensolve.symbolic import ONE, ZERO, Expr, as_expr, product

Ranks: TypeAlias = Value | Span

_FEWEST_ROWS = 16
"""Fewer would not fill the lanes of a vector."""

_ROWS_WORTH_A_PROGRAM = 2048
"""A network that is written out serves rows of one length only."""

# The longest rows for each method. Columns need no transposing.
_NETWORK_IN_A_KERNEL, _NETWORK_IN_REGISTERS = 49, 32
_NETWORK_ALONG_ROWS, _NETWORK_DOWN_COLUMNS = 64, 256
_COPIED_IN_BLOCKS = 1 << 16
_INSERTED = {3: 255, 6: 255, 11: 127}
"""By the number of elements that are kept."""

_BLOCK_OF_COLUMNS = 8
_SHORTEST_FILTERED, _SHORTEST_SAMPLED = 48, 768
_MOST_AT_ENDS, _MOST_SAMPLED = 1024, 12


def written_out_length(w: Expansion, x: Value, axes: tuple[int, ...]) -> int | None:
    """That of many short rows, for which a kernel has a network of its own."""
    return _pinned_length(w, *_extents(x, axes), _NETWORK_IN_A_KERNEL) or None


def by_network(w: Expansion, x: Value, axes: tuple[int, ...], op: str) -> Value:
    """A ``Map`` of all the elements of each row."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape, moves = tuple(x.shape[a] for a in kept), tuple(((a, ONE),) for a in kept)
    extents = (w.pinned(n) if a in axes else 1 for a, n in enumerate(x.shape))
    columns = tuple(
        w.add(View, shape, x.dtype, x.node, tuple(map(as_expr, at)), moves)
        for at in np.ndindex(*extents)
    )
    return Value(w, w.add(Map, shape, x.dtype, op, columns))


def by_routine(
    w: Expansion, x: Value, ranks: Ranks, how: Ranking, order: Order | None = None
) -> Value:
    require(w.has_routines and can_sort(x.dtype))
    if how.is_in_place:
        x = Value(w, w.fresh(x.node))
    elif isinstance(x.node, Map) and x.node.op == "negative":
        x, how = Value(w, x.node.operands[0]), how._replace(is_negated=True)
    shape = [n for axis, n in enumerate(x.shape) if axis not in how.axes]
    shape.insert(how.place, ranks.count if isinstance(ranks, Span) else ranks.shape[0])
    dtype = INT64 if how.positions else x.dtype
    returns = [Returned(tuple(shape), dtype, order or tuple(range(len(shape))))]
    return w.library(RANKED, (x, ranks), returns, how.is_in_place, **how._asdict())[0]


def sorted_vector(w: Expansion, x: Value) -> Value:
    how = Ranking(tuple(range(x.ndim)), 0)
    return by_routine(w, x, Span(ZERO, product(x.shape)), how)


def with_method(w: Expansion, x: Value, ranks: Ranks, how: Ranking) -> Ranking:
    length, rows = _extents(x, how.axes)
    depths: dict[Method, Expr] = {}
    if isinstance(ranks, Span):
        depths = {"lowest": ranks.first + ranks.count, "highest": length - ranks.first}
    if not w.at_least(rows, _FEWEST_ROWS):
        return how._replace(method=_row_by_row(w, length, ranks, depths))
    for kept, longest in () if how.spreads_nan else _INSERTED.items():
        fits = w.at_least(longest, length) and w.at_least(length, 2 * kept)
        for end, depth in depths.items() if fits else ():
            # One more shows whether the last is tied.
            if w.at_least(kept, depth + (how.positions == "default")):
                return how._replace(method=end, is_across=True, unrolled=kept)
    is_along = how.axes == (x.ndim - 1,) and x.dtype.itemsize >= 4
    is_costly = is_along or how.positions
    if w.at_least(_NETWORK_ALONG_ROWS if is_costly else _NETWORK_DOWN_COLUMNS, length):
        unrolled = _pinned_length(w, length, rows, _NETWORK_IN_REGISTERS)
        return how._replace(is_across=True, unrolled=unrolled)
    block = _BLOCK_OF_COLUMNS * (not is_along and w.at_least(_COPIED_IN_BLOCKS, length))
    return how._replace(method=_row_by_row(w, length, ranks, depths), unrolled=block)


def _row_by_row(
    w: Expansion, length: Expr, ranks: Ranks, depths: dict[Method, Expr]
) -> Method:
    """Asked these ways round, a length that the data decide counts as long."""
    if w.at_least(_SHORTEST_FILTERED - 1, length):
        return "whole"
    for end, depth in depths.items():
        if w.at_least(_MOST_AT_ENDS, depth) and not w.at_least(8 * depth - 1, length):
            return end
    if w.at_least(_SHORTEST_SAMPLED - 1, length):
        return "whole"
    if isinstance(ranks, Span):
        is_known = w.assumptions.knows(ranks.count)
        is_few = is_known and not w.at_least(3 * ranks.count - 1, length)
    else:
        is_few = w.at_least(_MOST_SAMPLED, ranks.shape[0])
    return "sample" if is_few else "whole"


def _pinned_length(w: Expansion, length: Expr, rows: Expr, longest: int) -> int:
    """0 unless the rows are that short, and worth a program of their own."""
    is_short = w.assumptions.knows(length) and w.at_least(longest, length)
    is_worth = is_short and w.at_least(rows, _ROWS_WORTH_A_PROGRAM)
    return w.pinned(length) if is_worth else 0


def _extents(x: Value, axes: tuple[int, ...]) -> tuple[Expr, Expr]:
    """The length of a row, and how many there are."""
    others = (n for axis, n in enumerate(x.shape) if axis not in axes)
    return product(x.shape[axis] for axis in axes), product(others)
