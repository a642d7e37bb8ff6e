"""Sorts and partitions, of which only the ranks that are read are found."""

from typing import Any

from tensolve.autodiff.values import Value, with_extent
from tensolve.graph.nodes import Fresh, Input, Iota, Result, Update
from tensolve.graph.selection import Ranking, Ties
from tensolve.plan.costs import UNROLLED
from tensolve.plan.memory import bytes_of, is_large, under_windows
from tensolve.plan.selection.ranks import (
    by_network,
    by_routine,
    with_method,
    written_out_length,
)
from tensolve.plan.selection.spans import Span, parts_read, span_read
from tensolve.plan.selection.writer import (
    Expansion,
    as_size,
    element,
    is_real,
    joined,
    require,
)
from tensolve.symbolic import ONE, ZERO, product

_SORTED_BY_NUMPY = 64
"""NumPy's vector routines partition a row this short by sorting it."""

_SHORTEST_SHARED = 1 << 16
_MOST_APART = 4
_MOST_KEYS, _SHORTEST_BY_KEYS = 8, 256


def sort(
    w: Expansion, x: Value, axis: Any = -1, kind: Any = None, stable: Any = None
) -> list[Value]:
    is_stable = stable or str(kind)[0].lower() in "sm"
    require(is_stable or kind is None or str(kind)[0].lower() == "q")
    ties: Ties = "stable" if is_stable else "default"
    found, sorts_all = _what_is_read(w, x, axis, ties if w.name == "argsort" else None)
    # NumPy counts narrow integers into place.
    require(not (is_stable and sorts_all and x.dtype.itemsize <= 2))
    if is_stable and w.name == "sort" and x.dtype.kind == "f":
        # Only zeros of both signs could tell that values were sorted stably.
        require(not w.parts)
        found = w.unless(x.equals(0) & x.map("signbit"), found)
    return [found]


def partition(w: Expansion, x: Value, kth: Value, axis: int | None) -> list[Value]:
    """A sorted row is partitioned at every place."""
    length = product(x.shape) if axis is None else x.shape[axis]
    is_range = isinstance(kth.node, Iota)
    first, count = (ZERO, kth.shape[0]) if is_range else (as_size(kth), ONE)
    require(w.at_least(length, first + count) and w.at_least(first, -length))
    first += 0 if w.at_least(first, 0) else length
    is_vectorised = count == 1 and x.dtype.itemsize >= 4
    is_short = is_vectorised and w.at_least(_SORTED_BY_NUMPY, length)
    read = span_read(w, axis or 0)
    is_defined = w.at_least(read.first, first) and w.at_least(first + count, sum(read))
    require(is_short or is_defined or not w.usage.shows_order)
    ties: Ties = "default" if is_short else "stable"
    found, sorts_all = _what_is_read(
        w, x, axis, ties if w.name != "partition" else None
    )
    require(not sorts_all)
    return [found]


argsort, argpartition = sort, partition


def lexsort(w: Expansion, keys: Value | tuple[Value, ...], axis: int) -> list[Value]:
    """A stable sort by each key in turn."""
    if isinstance(keys, Value):
        require(keys.ndim == 2 and w.at_least(_MOST_KEYS, keys.shape[0]))
        keys = tuple(element(keys, row) for row in range(w.pinned(keys.shape[0])))
    require(keys and all(x.ndim == 1 and x.dtype.itemsize > 2 for x in keys))
    require(all(x.shape == w.returned.shape for x in keys) and axis in (0, -1))
    span, how = Span(ZERO, *w.returned.shape), Ranking((0,), 0, positions="stable")
    require(w.at_least(span.count, _SHORTEST_BY_KEYS))
    order = by_routine(w, keys[0], span, how)
    for key in keys[1:]:
        order = order.take(by_routine(w, key.take(order), span, how))
    return [order]


def _what_is_read(
    w: Expansion, x: Value, axis: int | None, positions: Ties | None
) -> tuple[Value, bool]:
    """And whether that takes NumPy's sort of each whole row."""
    require(x.ndim and 0 not in x.shape)
    if any(isinstance(reader, Update) for reader in w.usage.readers):
        require(not is_large(bytes_of(x.node), w.assumptions))
    axes = tuple(range(x.ndim)) if axis is None else (axis % x.ndim,)
    plain = Ranking(axes, axes[0], positions=positions)
    span, views = span_read(w, plain.place), parts_read(w, plain.place)
    is_few = not positions and is_real(x.dtype) and w.at_least(UNROLLED, span.count)
    if is_few and written_out_length(w, x, axes):
        made, sorts_all = {span: _in_a_kernel(w, x, span, plain)}, False
    else:
        jobs = _jobs(w, x, span, {own for _, own in views}, plain)
        made = {
            s: by_routine(w, x, s, how, w.returned.order) for s, how in jobs.items()
        }
        sorts_all = any(how.sorts_all for how in jobs.values())
    for view, own in views:
        part = own if own in made else span
        w.parts[view] = (
            made[part],
            with_extent((ZERO,) * made[part].ndim, plain.place, part.first),
        )
    return next(iter(made.values())), sorts_all


def _in_a_kernel(w: Expansion, x: Value, span: Span, how: Ranking) -> Value:
    first = w.pinned(span.first)
    ranks = range(first, first + w.pinned(span.count))
    columns = (by_network(w, x, how.axes, f"{rank} ranked") for rank in ranks)
    return joined((column.expand(how.place) for column in columns), how.place)


def _jobs(
    w: Expansion, x: Value, span: Span, parts: set[Span], plain: Ranking
) -> dict[Span, Ranking]:
    """The parts are found together, or one by one if that saves a whole sort."""
    how = with_method(w, x, span, plain)
    if parts and how.sorts_all and len(parts) <= _MOST_APART:
        apart = {own: with_method(w, x, own, plain) for own in sorted(parts, key=str)}
        if not any(each.sorts_all for each in apart.values()):
            return apart
    if parts or how.positions:
        return {span: how}
    if not isinstance(under_windows(x.node), Input | Fresh | Update | Result):
        # An operand that has to be stored for the call is sorted where it is stored.
        return {span: how._replace(is_in_place=w.returned.shape == x.shape)}
    is_one_row = len(how.axes) == x.ndim and x.dtype.itemsize > 1
    is_shared = is_one_row and w.at_least(span.count, _SHORTEST_SHARED)
    return {span: how._replace(method="parts") if is_shared else how}
