"""Sorts and partitions, of which only the ranks that are read are found."""

from typing import Any, TypeAlias

import numpy as np

from tensolve.autodiff.values import Value, with_extent
from tensolve.autodiff.writer import INT64
from tensolve.graph.nodes import (
    Fresh,
    Input,
    Iota,
    Map,
    Order,
    Result,
    Returned,
    Update,
    View,
)
from tensolve.graph.selection import RANKED, Ranking
from tensolve.graph.sorters import can_sort
from tensolve.plan.costs import UNROLLED
from tensolve.plan.memory import bytes_of, is_large, under_windows
from tensolve.plan.selection.spans import Span, parts_read, span_read
from tensolve.plan.selection.writer import Expansion, as_size, is_real, joined, require
from tensolve.symbolic import ONE, ZERO, Expr, as_expr, product

Ranks: TypeAlias = Value | Span

_ROWS_WORTH_A_PROGRAM = 2048
"""A network that is written out serves rows of one length only."""

_LONGEST_IN_A_KERNEL = 49
_FEWEST_ROWS = 16
_BLOCK_OF_COLUMNS = 8
_MOST_APART = 4

# The longest rows for each method. Columns need no transposing.
_NETWORK_ALONG_ROWS, _NETWORK_DOWN_COLUMNS, _NETWORK_POSITIONS = 64, 256, 64
_UNROLLED_NETWORK, _SORTED_BY_NUMPY = 32, 64
_INSERTED = {3: 255, 6: 255, 11: 127}
"""By the number of elements that are kept."""

_SHORTEST_FILTERED, _SHORTEST_SAMPLED = 48, 768
_SHORTEST_SHARED = 1 << 16
_MOST_AT_ENDS, _MOST_SAMPLED = 1024, 12


def with_method(w: Expansion, x: Value, ranks: Ranks, how: Ranking) -> Ranking:
    length, rows = _extents(x, how.axes)
    depths = {}
    if isinstance(ranks, Span):
        depths = {"lowest": ranks.first + ranks.count, "highest": length - ranks.first}
    if not w.at_least(rows, _FEWEST_ROWS):
        return how._replace(method=_sifting(w, length, ranks, depths))
    for kept, longest in () if how.spreads_nan else _INSERTED.items():
        for end, depth in depths.items():
            # One more shows whether the last is tied.
            is_shallow = w.at_least(kept, depth + (how.positions == "default"))
            if (
                is_shallow
                and w.at_least(longest, length)
                and w.at_least(length, 2 * kept)
            ):
                return how._replace(method=f"insert {end}", unrolled=kept)
    is_along = how.axes == (x.ndim - 1,) and x.dtype.itemsize >= 4
    longest = _NETWORK_ALONG_ROWS if is_along else _NETWORK_DOWN_COLUMNS
    if not w.at_least(_NETWORK_POSITIONS if how.positions else longest, length):
        method = _sifting(w, length, ranks, depths)
        return how._replace(method=method, unrolled=_BLOCK_OF_COLUMNS)
    is_worth = w.at_least(rows, _ROWS_WORTH_A_PROGRAM) and w.assumptions.knows(length)
    is_unrolled = is_worth and w.at_least(_UNROLLED_NETWORK, length)
    return how._replace(method="network", unrolled=is_unrolled and w.pinned(length))


def _sifting(w: Expansion, length: Expr, ranks: Ranks, depths: dict[str, Expr]) -> str:
    if w.at_least(_SHORTEST_FILTERED - 1, length):
        return "whole"
    for end, depth in depths.items():
        # Asked this way round, a length that the data decide counts as long.
        if w.at_least(_MOST_AT_ENDS, depth) and not w.at_least(8 * depth - 1, length):
            return end
    if w.at_least(_SHORTEST_SAMPLED - 1, length):
        return "whole"
    if isinstance(ranks, Span):
        is_known = w.assumptions.knows(ranks.count)
        is_few = is_known and not w.at_least(3 * ranks.count - 1, length)
        return "sample" if is_few else "whole"
    return "sample" if w.at_least(_MOST_SAMPLED, ranks.shape[0]) else "whole"


def ranked(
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
    returned = Returned(tuple(shape), dtype, order or tuple(range(len(shape))))
    return w.library(RANKED, (x, ranks), [returned], how.is_in_place, **how._asdict())[
        0
    ]


def written_out_length(w: Expansion, x: Value, axes: tuple[int, ...]) -> int | None:
    """That of many short rows, for which a kernel has a network of its own."""
    length, rows = _extents(x, axes)
    is_short = w.assumptions.knows(length) and w.at_least(_LONGEST_IN_A_KERNEL, length)
    is_worth = is_short and w.at_least(rows, _ROWS_WORTH_A_PROGRAM)
    return (w.pinned(length) or None) if is_worth else None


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


def _extents(x: Value, axes: tuple[int, ...]) -> tuple[Expr, Expr]:
    """The length of a row, and how many there are."""
    others = (n for axis, n in enumerate(x.shape) if axis not in axes)
    return product(x.shape[axis] for axis in axes), product(others)


def sorted_vector(w: Expansion, x: Value) -> Value:
    return ranked(w, x, Span(ZERO, product(x.shape)), Ranking(tuple(range(x.ndim)), 0))


def sort(
    w: Expansion, x: Value, axis: Any = -1, kind: Any = None, stable: Any = None
) -> list[Value]:
    axis = axis if axis is None else axis % max(x.ndim, 1)
    is_stable = stable or str(kind)[0].lower() in "sm"
    require(is_stable or kind is None or str(kind)[0].lower() == "q")
    positions = ("stable" if is_stable else "default") if w.name == "argsort" else None
    found, how = _parts(w, x, axis, positions)
    # NumPy counts narrow integers into place.
    require(not (is_stable and how.method == "whole" and x.dtype.itemsize <= 2))
    if is_stable and not positions and x.dtype.kind == "f":
        # Only zeros of both signs could tell that values were sorted stably.
        require(not w.parts)
        found = w.unless(x.equals(0) & x.map("signbit"), found)
    return [found]


def partition(w: Expansion, x: Value, kth: Value, axis: Any) -> list[Value]:
    """A sorted row is partitioned at every place."""
    length = product(x.shape) if axis is None else x.shape[axis]
    first, count = (
        (ZERO, kth.shape[0]) if isinstance(kth.node, Iota) else (as_size(kth), ONE)
    )
    require(w.at_least(length, first + count) and w.at_least(first, -length))
    first += 0 if w.at_least(first, 0) else length
    # NumPy's vector routines sort a short row too.
    is_short = (
        count == 1 and x.dtype.itemsize >= 4 and w.at_least(_SORTED_BY_NUMPY, length)
    )
    positions = ("default" if is_short else "any") if w.name == "argpartition" else None
    found, how = _parts(w, x, axis, positions)
    read = span_read(w, how.place)
    is_defined = w.at_least(read.first, first) and w.at_least(first + count, sum(read))
    require(is_short or is_defined or not w.usage.shows_order)
    require(is_short or how.method != "whole")
    return [found]


argsort, argpartition = sort, partition


def _are_few_of_short_rows(
    w: Expansion, x: Value, axes: tuple[int, ...], span: Span
) -> bool:
    is_few = is_real(x.dtype) and w.at_least(UNROLLED, span.count)
    return is_few and written_out_length(w, x, axes) is not None


def _parts(
    w: Expansion, x: Value, axis: int | None, positions: Any
) -> tuple[Value, Ranking]:
    """What is read is found together, or view by view if that saves a whole sort."""
    require(x.ndim and 0 not in x.shape)
    if any(isinstance(reader, Update) for reader in w.usage.readers):
        require(not is_large(bytes_of(x.node), w.assumptions))
    axes, place = (tuple(range(x.ndim)), 0) if axis is None else ((axis,), axis)
    shape, plain = w.returned.shape, Ranking(axes, place, positions=positions)
    span, views = span_read(w, place), parts_read(w, place)
    if not positions and _are_few_of_short_rows(w, x, axes, span):
        first = w.pinned(span.first)
        ranks = range(first, first + w.pinned(span.count))
        columns = (by_network(w, x, axes, f"{rank} ranked") for rank in ranks)
        found = joined((column.expand(place) for column in columns), place)
        offsets = with_extent((ZERO,) * len(shape), place, span.first)
        w.parts.update((view, (found, offsets)) for view, _ in views)
        return found, plain._replace(method="network")
    how = with_method(w, x, span, plain)
    if not views:
        # An operand that has to be stored for the call is sorted where it is stored.
        is_given = isinstance(under_windows(x.node), Input | Fresh | Update | Result)
        how = how._replace(is_in_place=not (is_given or positions) and shape == x.shape)
        is_alone = (
            is_given and not positions and len(shape) == 1 and x.dtype.itemsize > 1
        )
        if is_alone and w.at_least(shape[0], _SHORTEST_SHARED):
            return ranked(w, x, span, how._replace(method="parts")), how
        return ranked(w, x, span, how, w.returned.order), how
    jobs = {span: how}
    if how.method == "whole" and len(views) <= _MOST_APART:
        apart = {own: with_method(w, x, own, plain) for _, own in views}
        jobs = jobs if any(x.method == "whole" for x in apart.values()) else apart
    made = {own: ranked(w, x, own, how, w.returned.order) for own, how in jobs.items()}
    for view, own in views:
        part = own if own in made else span
        w.parts[view] = made[part], with_extent((ZERO,) * len(shape), place, part.first)
    return made[part], jobs[part]
