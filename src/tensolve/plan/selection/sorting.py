"""Sorts and partitions, of which only the ranks that are read are found."""

from typing import Any

from tensolve.autodiff.values import Value, with_extent
from tensolve.autodiff.writer import INT64
from tensolve.graph.nodes import (
    Fresh,
    Input,
    Map,
    Order,
    Result,
    Returned,
    Update,
    View,
)
from tensolve.graph.selection import RANKED, Ranking
from tensolve.graph.sorters import can_sort
from tensolve.plan.memory import bytes_of, is_large, under_windows
from tensolve.plan.selection.writer import Expansion, as_size, require
from tensolve.symbolic import ONE, ZERO, Expr, product

FEWEST_ROWS = 16
_NETWORK_ALONG_ROWS, _NETWORK_DOWN_COLUMNS = 48, 256
"""The longest rows that a network sorts. Columns need no transposing."""

_NETWORK_POSITIONS = 100
_SHORTEST_FILTERED, _SHORTEST_SAMPLED = 49, 768
_MOST_AT_ENDS, _MOST_SAMPLED = 256, 12


def method_for(
    w: Expansion, x: Value, axes: tuple[int, ...], count: Expr, first: Expr | None
) -> Any:
    """How to find ``count`` ranks, which run from ``first`` if they are a range."""
    length = product(x.shape[axis] for axis in axes)
    rows = product(n for axis, n in enumerate(x.shape) if axis not in axes)
    is_along = axes == (x.ndim - 1,) and x.dtype.itemsize >= 4
    longest = _NETWORK_ALONG_ROWS if is_along else _NETWORK_DOWN_COLUMNS
    if w.name.startswith("arg"):
        longest = min(longest, _NETWORK_POSITIONS)
    if w.at_least(longest, length) and w.at_least(rows, FEWEST_ROWS):
        return "network"
    if w.at_least(_SHORTEST_FILTERED - 1, length):
        return "whole"
    if first is not None:
        for end, depth in ("lowest", first + count), ("highest", length - first):
            if w.at_least(_MOST_AT_ENDS, depth) and w.at_least(length, 8 * depth):
                return end
    is_few = w.at_least(_MOST_SAMPLED, count) or (
        first is not None and w.at_least(length, 4 * count)
    )
    is_short = w.at_least(_SHORTEST_SAMPLED - 1, length)
    return "sample" if is_few and not is_short else "whole"


def ranked(
    w: Expansion,
    x: Value,
    ranks: Value | tuple[Expr, Expr],
    how: Ranking,
    order: Order | None = None,
) -> Value:
    require(w.has_routines and can_sort(x.dtype))
    if how.is_in_place:
        x = Value(w, w.fresh(x.node))
    elif isinstance(x.node, Map) and x.node.op == "negative":
        x, how = Value(w, x.node.operands[0]), how._replace(is_negated=True)
    shape = [n for axis, n in enumerate(x.shape) if axis not in how.axes]
    shape.insert(how.place, ranks[1] if isinstance(ranks, tuple) else ranks.shape[0])
    dtype = INT64 if how.positions else x.dtype
    returned = Returned(tuple(shape), dtype, order or tuple(range(len(shape))))
    return w.library(RANKED, (x, ranks), [returned], how.is_in_place, **how._asdict())[
        0
    ]


def sort(w: Expansion, x: Value, axis: Any, kind: Any, stable: Any) -> list[Value]:
    is_stable = stable or str(kind)[0].lower() in "sm"
    require(is_stable or kind is None or str(kind)[0].lower() == "q")
    if w.name == "argsort":
        return _part(w, x, axis, "stable" if is_stable else "default")
    # Only zeros of both signs could tell that values were sorted stably.
    require(not (is_stable and x.dtype.kind == "f"))
    return _part(w, x, axis, None, is_stable=is_stable)


def partition(w: Expansion, x: Value, kth: Value, axis: Any) -> list[Value]:
    """A sorted row is partitioned at every place."""
    length, place = product(x.shape) if axis is None else x.shape[axis], as_size(kth)
    require(w.at_least(length - 1, place) and w.at_least(place, -length))
    place += 0 if w.at_least(place, 0) else length
    return _part(w, x, axis, "any" if w.name == "argpartition" else None, place)


argsort, argpartition = sort, partition


def _part(
    w: Expansion,
    x: Value,
    axis: int | None,
    positions: Any,
    pivot: Expr | None = None,
    is_stable: bool = False,
) -> list[Value]:
    require(x.ndim and 0 not in x.shape)
    axes, place = (tuple(range(x.ndim)), 0) if axis is None else ((axis,), axis)
    shape = w.returned.shape
    first, count = _span(w, place, shape[place])
    method = method_for(w, x, axes, count, first)
    if method == "network" and positions == "any":
        positions = "default"  # NumPy's vector routines sort a short row too.
    elif method != "network" and pivot is not None:
        is_defined = (first, count) == (pivot, ONE) or not w.usage.shows_order
        require(is_defined and method != "whole")
    if method == "whole":
        # NumPy counts narrow integers into place.
        require(x.dtype.itemsize > 2 or not (is_stable or positions == "stable"))
    if any(isinstance(reader, Update) for reader in w.usage.readers):
        require(not is_large(bytes_of(x.node), w.assumptions))
    if count != shape[place]:
        w.offsets = with_extent((ZERO,) * len(shape), place, first)
    # An operand that has to be stored for the call is sorted where it is stored.
    is_given = isinstance(under_windows(x.node), Input | Fresh | Update | Result)
    is_in_place = not (is_given or positions or w.offsets) and shape == x.shape
    how = Ranking(axes, place, method, positions, is_in_place=is_in_place)
    return [ranked(w, x, (first, count), how, w.returned.order)]


def _span(w: Expansion, axis: int, length: Expr) -> tuple[Expr, Expr]:
    """The first and the number of the ranks that the graph reads."""
    ends: list[Expr] = []
    for view in w.usage.readers:
        if w.usage.is_returned or not isinstance(view, View):
            return ZERO, length
        moving = zip(view.shape, view.moves, strict=True)
        reaches = [(n - 1) * by for n, moves in moving for a, by in moves if a == axis]
        may_be_empty = not all(w.at_least(n, 1) for n in view.shape if reaches)
        if reaches[1:] or may_be_empty:
            return ZERO, length
        ends += view.starts[axis], view.starts[axis] + sum(reaches)
    if not ends or not all(_is_bound(w, end, length) for end in ends):
        return ZERO, length
    low = high = ends[0]
    for end in ends[1:]:
        low = low if w.at_least(end, low) else end
        high = high if w.at_least(high, end) else end
    is_inside = w.at_least(low, 0) and w.at_least(length - 1, high)
    is_span = all(w.at_least(x, low) and w.at_least(high, x) for x in ends)
    return (low, high - low + 1) if is_inside and is_span else (ZERO, length)


def _is_bound(w: Expansion, index: Expr, length: Expr) -> bool:
    """Whether its sizes have values by the time of the call."""
    return all(w.assumptions.knows(x.expr) for x in index.atoms - length.atoms)


def sorted_vector(w: Expansion, x: Value) -> Value:
    how = Ranking(tuple(range(x.ndim)), 0, "whole")
    return ranked(w, x, (ZERO, product(x.shape)), how)
