"""Arrays that a loop or a branch carries.

A variable that is always a window on one array carries only the window's place. Any
other is *merged*: a storage of its own, which may alias each array that it came from.
A write to one of those leaves the others stale, so no copy is ever seen to be one.

A write that must reach a caller's array cannot go to a copy. The trace then starts
again, and such arrays are merged *by reference*: they give up their memory.

Either kind also carries a number that tells which object it is. Only a result
reads that, so that an argument comes back as itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensolve.graph.nodes import Blank, DType, Moves, Node, Order, Shape
from tensolve.trace.aborts import Ragged, Unfit, UnknownSize
from tensolve.trace.arrays import Array, Identity, Origin, long_axes
from tensolve.trace.control.bodies import Path, Slot
from tensolve.trace.control.forms import Case, Merge, Transfer
from tensolve.trace.control.scalars import Extent
from tensolve.trace.control.unions import NOTHING
from tensolve.trace.eager import Call
from tensolve.trace.lifting.results import arrays_in
from tensolve.trace.recorder import INT64, Recorder
from tensolve.trace.storage import Storage
from tensolve.trace.strides import allocated, c_order
from tensolve.trace.windows import Window, whole

_SCATTER = -0x61C8864680B583EB
"""2**64 over the golden ratio: its small multiples are all far apart."""


class Merged(NamedTuple):
    dtype: DType
    shape: tuple[Extent, ...]
    order: Order
    is_order_known: bool
    is_whole: bool
    """Whether each source is all of its storage, and dense in the order."""
    writable: frozenset[bool]
    is_mapped: bool
    may_be_view: bool
    is_reference: bool
    aliases: frozenset[Storage]
    origins: frozenset[Array]

    @staticmethod
    def of(x: Array, merge: Merge) -> Merged:
        storage, (order, is_dense) = x.storage, layout_of(x)
        shape = tuple(Extent.of(extent, merge) for extent in x.shape)
        is_moved = storage.is_reference or storage.argument in x.t.moved_arguments
        origins = x.identity.origins if x.identity else frozenset[Array]()
        return Merged(
            x.dtype,
            shape,
            order,
            is_dense and storage.is_order_known,
            is_dense and not x.steps,
            frozenset({x.writable, x.writable and not storage.may_be_read_only}),
            x.is_mapped,
            storage.may_be_view or (x.is_view and bool(x.depth or x.identity)),
            is_moved and not merge.is_stored,
            frozenset() if merge.is_stored else outer_aliases(storage, merge),
            origins if x.identity or x.depth else frozenset([x]),
        )._checked(merge)

    def join(self, other: Merged | Windowed, merge: Merge) -> Merged:
        other = other.merged if isinstance(other, Windowed) else other
        shape = tuple(
            a.join(b, merge) for a, b in zip(self.shape, other.shape, strict=True)
        )
        ours, theirs = (
            [a for a in x.order if shape[a].value != 1] for x in (self, other)
        )
        return Merged(
            self.dtype,
            shape,
            # In a loop, the other is what a step leaves.
            other.order if self.is_order_known else self.order,
            self.is_order_known and other.is_order_known and ours == theirs,
            self.is_whole and other.is_whole and ours == theirs,
            self.writable | other.writable,
            self.is_mapped or other.is_mapped,
            self.may_be_view or other.may_be_view,
            self.is_reference or other.is_reference,
            self.aliases | other.aliases,
            self.origins | other.origins,
        )._checked(merge)

    def _checked(self, merge: Merge) -> Merged:
        if merge.is_stored and any(extent.value is None for extent in self.shape):
            raise Ragged(
                "a list that grows in a loop holds arrays of different shapes",
                "pad them to one shape",
            )
        return self

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        t, x = into.t, None if value is NOTHING else value._traced_
        given = [None] * len(self.shape) if x is None else x.shape
        pairs = enumerate(zip(self.shape, given, strict=True))
        shape = tuple(
            extent.put(size, (*path, axis), into) for axis, (extent, size) in pairs
        )
        if self.is_reference and not (self.is_whole and self.writable == {True}):
            raise Unfit(
                "it writes through a variable that may be an argument, or else an "
                "array that lies differently in memory",
                "copy the argument first, or pass contiguous arrays of one order",
            )
        node = blank(t, shape, self.dtype) if x is None else x.node
        is_moved = x is None or self.is_reference
        into.slots[path] = Slot(node, self.order, is_moved, self.is_reference)
        into.put((*path, "identity"), _identity(t, x))
        if x is not None and self.is_reference:
            t.move(x.storage)

    def rebuild(self, path: Path, source: Transfer) -> Any:
        t = source.t
        shape = tuple(x.get((*path, axis), source) for axis, x in enumerate(self.shape))
        storage = Storage(
            source.take(path, shape, self.dtype, self.order), self.order, t.depth
        )
        storage.is_merged, storage.is_reference = True, self.is_reference
        storage.is_order_known, storage.may_be_view = (
            self.is_order_known,
            self.may_be_view,
        )
        storage.may_be_read_only = len(self.writable) > 1
        storage.link(self.aliases)
        x = Array(t, storage, shape, allocated(shape, self.order))
        x.dtype, x.writable, x.is_mapped = (
            self.dtype,
            True in self.writable,
            self.is_mapped,
        )
        x.identity = Identity(source.get((*path, "identity"), INT64), self.origins)
        for origin in self.origins if self.is_reference else ():
            (origin if origin.owner is None else origin.owner).is_written = True
        return source.session.wrap(x)


@dataclass
class Windowed:
    """Views of ``root`` that differ only in where they begin and end."""

    root: Array
    starts: tuple[Extent, ...]
    shape: tuple[Extent, ...]
    moves: tuple[Moves, ...]
    merged: Merged = field(compare=False)

    def join(self, other: Merged | Windowed, merge: Merge) -> Case:
        merged = self.merged.join(other, merge)
        if not isinstance(other, Windowed) or (other.root, other.moves) != (
            self.root,
            self.moves,
        ):
            return merged
        starts = (
            a.join(b, merge) for a, b in zip(self.starts, other.starts, strict=True)
        )
        return replace(self, starts=tuple(starts), shape=merged.shape, merged=merged)

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        window = None if value is NOTHING else _window(value._traced_)
        sizes = (*window.starts, *window.shape) if window else None
        for k, extent in enumerate((*self.starts, *self.shape)):
            extent.put(sizes[k] if sizes else None, (*path, k), into)
        x = None if value is NOTHING else value._traced_
        into.put((*path, "identity"), _identity(into.t, x))

    def rebuild(self, path: Path, source: Transfer) -> Any:
        extents = enumerate((*self.starts, *self.shape))
        sizes = tuple(extent.get((*path, k), source) for k, extent in extents)
        starts, shape = sizes[: self.root.ndim], sizes[self.root.ndim :]
        view = self.root.view(Window.of(shape, starts, self.moves))
        may_be_root = self.root in self.merged.origins
        again = Call(window_on, (self.root, starts, shape, self.moves, may_be_root), {})
        view.origin = Origin(self.root, again, None)
        number = source.get((*path, "identity"), INT64)
        view.identity = Identity(number, self.merged.origins)
        return source.session.wrap(view)


def window_on(root: Any, starts: Any, shape: Any, moves: Any, may_be_root: bool) -> Any:
    if may_be_root and shape == root.shape:
        return root
    strides = [sum(root.strides[axis] * step for axis, step in move) for move in moves]
    corner = root[(*(slice(start, None) for start in starts), ...)]
    return as_strided(corner, shape, strides, writeable=root.flags.writeable)


def array_case(x: Array, merge: Merge) -> Case:
    merged, root = Merged.of(x, merge), x
    while root.origin is not None and _ends_in_window(root):
        root = root.origin.parent
    is_parent = root.storage is x.storage and root.steps == x.steps[: len(root.steps)]
    is_alike = (root.writable, root.dtype, root.is_mapped) == (
        x.writable,
        x.dtype,
        False,
    )
    if merge.is_stored or not (is_parent and is_alike) or _ends_in_window(root):
        return merged
    window, inner = _window(x), merge.inner
    steps = (step for moves in window.moves for _, step in moves)
    is_direct = len(x.steps) - len(root.steps) == _ends_in_window(x)
    if root.depth > inner.depth or not is_direct or any(map(inner.has, steps)):
        return merged
    starts = tuple(Extent.of(start, merge) for start in window.starts)
    return Windowed(root, starts, merged.shape, window.moves, merged)


def _ends_in_window(x: Array) -> bool:
    return bool(x.steps) and isinstance(x.steps[-1], Window)


def _window(x: Array) -> Window:
    last = x.steps[-1] if x.steps else None
    return last if isinstance(last, Window) else whole(x.shape)


def layout_of(x: Array) -> tuple[Order, bool]:
    """Its order, and whether it is sure to be dense in that."""
    if not x.steps and x.storage.order is not None:
        return x.storage.order, True
    try:
        order = x.kept_order()
    except UnknownSize:
        return c_order(x.ndim), False
    dense = allocated(x.shape, order)
    return order, 0 in x.shape or all(
        x.strides[a] == dense[a] for a in long_axes(x.shape)
    )


def outer_aliases(storage: Storage, merge: Merge) -> frozenset[Storage]:
    every = storage, *storage.aliases
    return frozenset(x for x in every if x.depth <= merge.inner.depth)


def blank(t: Recorder, shape: Shape, dtype: DType) -> Node:
    return t.append(Blank, shape, dtype, t.constant(0, dtype, shape))


def _identity(t: Recorder, x: Array | None) -> Node:
    """A number for the object, which differs in each step of the loops that make it."""
    if x is not None and x.identity is not None:
        return x.identity.node
    number = t.constant(0 if x is None else x.serial, INT64)
    for body in t.bodies[: x.depth if x is not None else 0]:
        if body.counter is not None:
            spread = t.map(
                "multiply", INT64, number, t.constant(np.int64(_SCATTER), INT64)
            )
            number = t.map("add", INT64, spread, t.size(body.counter))
    return number


Pairs = set[tuple[int, int]]


def overlapping(values: Mapping[int, Any]) -> Pairs:
    """The values that may have memory in common, with each other or within one."""
    return {
        (i, j)
        for i, j, a, b in _pairs_of_arrays(values)
        if a.storage is b.storage or a.storage in b.storage.aliases
    }


def overlap(values: Mapping[int, Any], pairs: Pairs) -> None:
    """Let values that are rebuilt alias each other, as their sources may."""
    for i, j, a, b in _pairs_of_arrays(values) if pairs else ():
        if (i, j) in pairs and (a.storage.is_merged or b.storage.is_merged):
            a.storage.link([b.storage])


def _pairs_of_arrays(
    values: Mapping[int, Any],
) -> Iterator[tuple[int, int, Array, Array]]:
    held: Iterable[tuple[int, Array]] = [
        (key, x)
        for key in sorted(values)
        for x in arrays_in(values[key])
        if not x.is_scalar
    ]
    for first, second in combinations_with_replacement(held, 2):
        if first is not second:
            yield first[0], second[0], first[1], second[1]
