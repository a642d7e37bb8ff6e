"""Lists whose length only run time knows, as arrays with room to grow.

All items have one form, and each of that form's arrays has a column, with a row for
each item. A list of pairs is thus two columns of numbers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.nodes import Blank, Concatenate, Constant, DType, Node, Order, Shape
from tensolve.symbolic import ONE, ZERO, Expr, as_expr, maximum
from tensolve.trace.aborts import Ragged, Unfit
from tensolve.trace.arrays import Array
from tensolve.trace.control.arrays import blank
from tensolve.trace.control.bodies import Path, Slot, Slots
from tensolve.trace.control.forms import Form, Merge, Transfer, flatten, join, rebuild
from tensolve.trace.control.scalars import Extent
from tensolve.trace.control.unions import NOTHING
from tensolve.trace.inputs import literal
from tensolve.trace.lifting.context import Context
from tensolve.trace.recorder import Recorder
from tensolve.trace.storage import Storage
from tensolve.trace.strides import allocated, c_order
from tensolve.trace.windows import Window, rearranged, whole

_LEAST_ROOM = 4


@dataclass(eq=False)
class Stack:
    """A list's contents at one point of the program."""

    form: Form
    length: Expr
    capacity: Expr
    columns: Mapping[Path, Array]

    @staticmethod
    def of(session: Context, items: Sequence[Any], form: Form) -> Stack:
        t, count = session.t, as_expr(len(items))
        rows = [_slots(session, form, item) for item in items]
        columns = {
            path: _column(t, _joined(t, [row[path].node for row in rows]))
            for path in (rows[0] if rows else ())
        }
        return Stack(form, count, count if rows else as_expr(_LEAST_ROOM), columns)

    def rows(self, path: Path, start: Expr = ZERO, count: Expr | None = None) -> Array:
        """By default, all that hold items."""
        column = self.columns[path]
        shape = self.length if count is None else count, *column.shape[1:]
        starts = start, *[ZERO] * (column.ndim - 1)
        return column.view(Window.of(shape, starts, whole(shape).moves))

    def row(self, path: Path, position: Expr) -> Array:
        column = self.columns[path]
        starts = position, *[ZERO] * (column.ndim - 1)
        return column.view(
            Window.of(column.shape[1:], starts, whole(column.shape).moves[1:])
        )

    def read(self, session: Context, position: Expr) -> Any:
        def take(path: Path, *_: Any) -> Node:
            return session.t.snapshot(self.row(path, position).node)

        return rebuild(self.form, (), Transfer(session, take))

    def write(self, session: Context, position: Expr, item: Any) -> None:
        for path, slot in _slots(session, self.form, item).items():
            self.row(path, position).write(slot.node)

    def with_rows(self, t: Recorder, rows: Mapping[Path, Node], length: Expr) -> Stack:
        """New contents, with no room to spare."""
        columns = {path: _column(t, node) for path, node in rows.items()}
        return Stack(self.form, length, length, columns)

    def grown(self, t: Recorder, more: Expr = ZERO) -> Stack:
        added, columns = self.capacity + more + _LEAST_ROOM, {}
        for path, column in self.columns.items():
            shape = self.capacity + added, *column.shape[1:]
            larger = columns[path] = _column(t, blank(t, shape, column.dtype))
            larger.view(
                Window.of(column.shape, [ZERO] * column.ndim, whole(shape).moves)
            ).write(column.node)
        return replace(self, capacity=self.capacity + added, columns=columns)

    def widened(self, session: Context, form: Form) -> Stack:
        """The same items in a wider form, which may need more columns."""
        t = session.t
        if form == self.form:
            return self

        def unknown(path: Path, shape: Shape, dtype: DType, order: Order) -> Node:
            return blank(t, shape, dtype)

        item = rebuild(self.form, (), Transfer(session, unknown))
        columns = {}
        for path, (node, *_) in _slots(session, form, item).items():
            shape = self.capacity, *t.shape(node)
            if path in self.columns:
                columns[path] = self.columns[path]
            elif isinstance(node, Constant) and self.form:
                columns[path] = _column(t, t.broadcast(node, shape))
            elif isinstance(node, Blank | Constant):
                columns[path] = _column(t, blank(t, shape, node.dtype))
            else:
                raise Unfit("a list holds ints of 64 bits beside negative ones")
        return Stack(form, self.length, self.capacity, columns)


class Stacked(NamedTuple):
    """The case of a ``Stack``. Its columns are moved, and never copied."""

    item: Form
    length: Extent
    capacity: Extent

    @staticmethod
    def of(stack: Stack, merge: Merge) -> Stacked:
        if any(merge.inner.has(n) for x in stack.columns.values() for n in x.shape[1:]):
            raise Ragged(
                "the shape of a list's arrays depends on the data",
                "pad them to one shape",
            )
        return Stacked(
            stack.form, *(Extent.of(n, merge) for n in (stack.length, stack.capacity))
        )

    def join(self, other: Stacked, merge: Merge) -> Stacked:
        return Stacked(
            join(self.item, other.item, merge._replace(is_stored=True)),
            self.length.join(other.length, merge),
            self.capacity.join(other.capacity, merge),
        )

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        stack: Any = None if value is NOTHING else value
        length = self.length.put(stack and stack.length, (*path, "length"), into)
        # A result copies the items of each case, even on a path that has another.
        room = stack.capacity if stack else maximum(length, self.capacity.low)
        capacity = self.capacity.put(room, (*path, "capacity"), into)
        stack = (stack or Stack({}, length, capacity, {})).widened(
            into.session, self.item
        )
        for name in _slots(into.session, self.item, NOTHING):
            column = stack.columns[name]
            into.slots[*path, name] = Slot(column.node, c_order(column.ndim), True)
            into.t.move(column.storage)

    def rebuild(self, path: Path, source: Transfer) -> Stack:
        t, length = source.t, self.length.get((*path, "length"), source)
        capacity, columns = self.capacity.get((*path, "capacity"), source), {}
        for name, (node, *_) in _slots(source.session, self.item, NOTHING).items():
            shape = capacity, *t.shape(node)
            taken = source.take((*path, name), shape, node.dtype, c_order(len(shape)))
            columns[name] = _column(t, taken, is_owned=True)
        return Stack(self.item, length, capacity, columns)


def _slots(session: Context, form: Form, item: Any) -> Slots:
    flatten(form, item, (), into := Transfer(session))
    return into.slots


def _column(t: Recorder, node: Node, is_owned: bool = False) -> Array:
    shape = t.shape(node)
    order, is_owned = c_order(len(shape)), is_owned or isinstance(node, Blank)
    storage = Storage(node if is_owned else t.snapshot(node), order, t.depth)
    return Array(t, storage, shape, allocated(shape, order))


def _joined(t: Recorder, rows: Sequence[Node]) -> Node:
    shape, dtype = t.shape(rows[0]), rows[0].dtype
    if not shape and all(isinstance(x, Constant) for x in rows):
        return literal(t, np.array([x.value for x in rows], dtype))  # type: ignore[union-attr]
    row = rearranged(len(shape), (ONE, *shape), (None, *range(len(shape))))
    parts = tuple(t.select(x, row) for x in rows)
    if len(parts) == 1:
        return parts[0]
    return t.add(Concatenate, (as_expr(len(parts)), *shape), dtype, parts, 0)
