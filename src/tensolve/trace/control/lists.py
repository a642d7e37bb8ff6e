"""Stand-ins for the lists that a function makes.

One begins as a real list of stand-ins. If a loop or a branch changes its length, or a
run-time index writes to it, it turns into a ``GrowingListTracer`` where it stands.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from types import CellType
from typing import Any, NoReturn

from tensolve.graph.guards import Source
from tensolve.graph.nodes import Concatenate
from tensolve.symbolic import ONE, ZERO, Condition, Expr, maximum
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arrays import Array
from tensolve.trace.control import listing, ragged
from tensolve.trace.control.flags import as_bool, flag_of, reject
from tensolve.trace.control.forms import Form, describe, join
from tensolve.trace.control.integers import integer_of, is_run_time, position_in
from tensolve.trace.control.stacks import Stack
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.instances import InstanceTracer
from tensolve.trace.lifting.numeric import IntTracer, bounded
from tensolve.trace.lifting.results import arrays_in, parts_in, shared_record
from tensolve.trace.lifting.tracer import Composite, Sources, StandIn, real_type
from tensolve.trace.recorder import BOOL
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.storage import Storage

LONGEST_UNPACKED = 32
"""More copies of a number are one array from the start."""


class LocalListTracer(StandIn, list[Any]):
    _session_: Context

    @staticmethod
    def of(session: Context, items: Any = ()) -> LocalListTracer:
        made = LocalListTracer(items)
        made._session_ = session
        return made

    def _real_type_(self) -> type:
        return list

    def _grow_(self) -> GrowingListTracer:
        """From now on, its items are in arrays."""
        items, grown = list.copy(self), _as_growing(self)
        list.clear(self)
        form = grown._with_(items, {})
        grown._state_.cell_contents = Stack.of(self._session_, items, form)
        return grown

    def copy(self) -> Any:
        return LocalListTracer.of(self._session_, self)

    def __iter__(self) -> Iterator[Any]:
        return self._while_unchanged_(list.__iter__(self))

    def __reversed__(self) -> Iterator[Any]:
        return self._while_unchanged_(list.__reversed__(self))

    def _while_unchanged_(self, items: Iterator[Any]) -> Iterator[Any]:
        """Python's iterator would take a list that has turned to arrays for empty."""
        yield from items
        if type(self) is not LocalListTracer:
            self._session_.refuse(
                "the data change a list while an iterator walks through it",
                "loop over the list itself, or over a copy",
            )

    def __getattribute__(self, name: str) -> Any:
        """A method that is kept, as in ``push = items.append``, follows the change."""
        if name in ("append", "extend", "insert", "pop"):
            return partial(_call_method, self, name)
        return super().__getattribute__(name)

    def __add__(self, other: Any) -> Any:
        if type(other) is GrowingListTracer or not isinstance(other, list):
            return NotImplemented
        return LocalListTracer.of(self._session_, [*self, *other])

    def __mul__(self, count: Any) -> Any:
        session = self._session_
        is_long = (
            count > LONGEST_UNPACKED
            if type(count) is int
            else real_type(count) is not bool
        )
        is_data = len(self) == 1 and real_type(self[0]) in (bool, int, float, complex)
        if not (is_long and is_data) or session.carried.unrolls_all:
            return LocalListTracer.of(session, list.__mul__(self, count))
        with session:
            t, made = session.t, self.copy()._grow_()
            stack, length = made._stack_, integer_of(session, count)
            length = (
                length
                if t.sizes.expect(Condition(length, ">="))
                else maximum(length, 0)
            )
            length = t.sizes.extent(length)
            rows = {
                x: t.broadcast(stack.row(x, ZERO).node, (length,))
                for x in stack.columns
            }
            made._stack_ = stack.with_rows(t, rows, length)
        return made

    __rmul__ = __mul__


class GrowingListTracer(LocalListTracer, Composite):
    """``_items_`` aliases each array that is among the items.

    It goes stale when one of those is written, or another list takes the columns.
    """

    _state_: CellType
    _items_: Storage

    @staticmethod
    def holding(session: Context, stack: Stack) -> GrowingListTracer:
        made = _as_growing(LocalListTracer.of(session))
        made._state_.cell_contents = stack
        return made

    @property
    def _contents_(self) -> Stack:
        if list.__len__(self):
            self._refuse_()
        if self._items_.is_stale:
            raise Unsupported(
                "it uses a list after one of the arrays in it was changed, or after "
                "another variable may have taken the list over",
                "append a copy of the array, or copy the list",
            )
        self._session_.t.contents(self._items_)
        stack: Stack = self._state_.cell_contents
        return stack

    @property
    def _stack_(self) -> Stack:
        """The contents, for any use that needs a row for each item."""
        if ragged.is_ragged(stack := self._contents_):
            self._session_.abort(ragged.give_up(self._session_))
        return stack

    @_stack_.setter
    def _stack_(self, stack: Stack) -> None:
        self._state_.cell_contents = stack

    def _with_(self, items: list[Any], form: Form) -> Form:
        """A form that these fit too."""
        merge = self._session_.control.merge(self._items_.depth)._replace(
            is_stored=True
        )
        for item in items:
            form = join(form, describe(item, merge, False), merge)
            _note_records(self._session_, item)
            for array in arrays_in(item):
                if not array.is_scalar:
                    self._items_.may_alias(array.storage)
        return form

    def _admit_(self, item: Any) -> Stack:
        stack = self._stack_
        self._stack_ = stack.widened(self._session_, self._with_([item], stack.form))
        return self._stack_

    def _read_(self, position: Expr) -> Any:
        item = self._stack_.read(self._session_, position)
        _note_records(self._session_, item)
        for array in arrays_in(item):
            if not array.is_scalar:
                array.storage.may_alias(self._items_)
        return item

    def _double_(self, more: Expr = ZERO) -> None:
        with self._session_:
            self._stack_ = self._contents_.grown(self._session_.t, more)

    def _append_rows_(self, item: Any, axis: int) -> None:
        session = self._session_
        with session:
            stack, rows = ragged.admit(session, self._contents_, item, axis)
            self._stack_, length = stack, ragged.length_with(stack, rows)
            self._items_.may_alias(rows.storage)
            is_full = flag_of(session.t, Condition.below(stack.capacity, length))
        grow = partial(self._double_, rows.shape[0])
        session.control.branch(as_bool(session, is_full), grow, lambda: None)
        with session:
            self._stack_ = ragged.appended(self._contents_, rows)

    def _is_joined_by_(self, function: Any) -> bool:
        is_joiner = any(function is joiner for joiner in ragged.JOINERS)
        return is_joiner and ragged.is_ragged(self._state_.cell_contents)

    def _joined_(self, function: Any, args: Any, kwargs: Any) -> Any:
        with (session := self._session_):
            return session.wrap(
                ragged.joined(session, self._contents_, function, args, kwargs)
            )

    def _like_(self, stack: Stack) -> GrowingListTracer:
        made = GrowingListTracer.holding(self._session_, stack)
        made._items_.link(self._items_.aliases)
        return made

    def append(self, item: Any) -> None:
        session = self._session_
        with session:
            axis = ragged.axis_of(session, self._contents_, item)
        if axis is not None:
            return self._append_rows_(item, axis)
        with session:
            stack = self._admit_(item)
            is_full = flag_of(
                session.t, Condition.at_least(stack.length, stack.capacity)
            )
        session.control.branch(as_bool(session, is_full), self._double_, lambda: None)
        with session:
            stack = self._stack_
            stack.write(session, stack.length, item)
            self._stack_ = replace(stack, length=stack.length + 1)
        return None

    def extend(self, items: Any) -> None:
        items = self.copy() if items is self else items
        self._session_.control.each(items, self.append)

    def insert(self, index: Any, item: Any) -> None:
        if (type(index), index) != (int, 0):
            self._refuse_()
        self.append(item)
        with (session := self._session_):
            stack = self._stack_
            for path in stack.columns if (others := stack.length - 1) != 0 else ():
                stack.rows(path, ONE, others).write(stack.rows(path, ZERO, others).node)
            stack.write(session, ZERO, item)

    def pop(self, index: Any = -1) -> Any:
        session, t = self._session_, self._session_.t
        with session:
            stack = self._stack_
            reject(t, flag_of(t, Condition.below(stack.length, 1)), pop_nothing)
            position = position_in(session, index, stack.length, pop_past_the_end)
            item, after = self._read_(position), stack.length - 1 - position
            for path in stack.columns if after != 0 else ():
                stack.rows(path, position, after).write(
                    stack.rows(path, position + 1, after).node
                )
            self._stack_ = replace(stack, length=stack.length - 1)
            return item

    def __delitem__(self, key: Any) -> None:
        if isinstance(key, slice):
            self._refuse_()
        with (session := self._session_):
            position = position_in(
                session, key, self._stack_.length, write_past_the_end
            )
        self.pop(session.wrap(position))

    def clear(self) -> None:
        with self._session_:
            self._stack_ = replace(self._stack_, length=ZERO)

    def copy(self) -> Any:
        return self[:]

    def reverse(self) -> None:
        reversed_ = self[::-1]
        with self._session_:
            self._stack_ = reversed_._stack_

    def __getitem__(self, key: Any) -> Any:
        session, t = self._session_, self._session_.t
        with session:
            stack = self._stack_
            if type(key) is not slice:
                return self._read_(
                    position_in(session, key, stack.length, read_past_the_end)
                )
            stack, key = (
                replace(stack, length=t.sizes.extent(stack.length)),
                session.unwrap(key),
            )
            every = Array.of(t, t.constant(False, BOOL, (stack.length,)))
            rows = {x: getitem(t, stack.rows(x), key).node for x in stack.columns}
            return self._like_(
                stack.with_rows(t, rows, getitem(t, every, key).shape[0])
            )

    def __setitem__(self, key: Any, item: Any) -> None:
        session = self._session_
        if type(key) is slice:
            self._refuse_()
        with session:
            position = position_in(
                session, key, self._stack_.length, write_past_the_end
            )
            self._admit_(item).write(session, position, item)

    def __add__(self, other: Any) -> Any:
        return _concatenated(self._session_, self, other)

    def __radd__(self, other: Any) -> Any:
        return _concatenated(self._session_, other, self)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def __len__(self) -> int:
        return self._length_().__index__()

    def __iter__(self) -> Iterator[Any]:
        length = self._stack_.length
        for position in bounded(self._session_, range(2**62)[: len(self)]):
            yield self[position]
            if self._stack_.length != length:
                self._refuse_()

    def _length_(self) -> int | IntTracer:
        with self._session_:
            return self._session_.wrap(self._stack_.length)  # type: ignore[no-any-return]

    def _parts_(self) -> Iterator[Any]:
        yield self._state_

    def _operand_(self) -> Array:
        return listing.as_array(self._session_, self._stack_)

    def _result_(self, results: Sources) -> Source:
        return listing.as_list(self._session_, self._stack_, self._items_, results)

    def _refuse_(self, *_: Any, **__: Any) -> NoReturn:
        self._session_.refuse(
            "this use of a list whose length depends on the data does not compile",
            "make an array of it with np.array",
        )

    remove = sort = index = count = __contains__ = __reversed__ = _refuse_
    __mul__ = __rmul__ = __imul__ = __repr__ = _refuse_
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_


def _note_records(session: Context, item: Any) -> None:
    for part in parts_in(item):
        if isinstance(part, list | dict | InstanceTracer):
            if id(part) in session.listed:
                raise shared_record(part)
            session.listed[id(part)] = part


def _call_method(items: LocalListTracer, name: str, *args: Any) -> Any:
    is_long = name == "extend" and any(isinstance(x, Composite) for x in args)
    method = GrowingListTracer.extend if is_long else getattr(type(items), name)
    return method(items, *args)  # type: ignore[arg-type]


def _as_growing(items: LocalListTracer) -> GrowingListTracer:
    t, grown = items._session_.t, items
    grown.__class__ = GrowingListTracer
    assert isinstance(grown, GrowingListTracer)
    grown._state_, grown._items_ = (
        CellType(),
        Storage(t.constant(False, BOOL), (), t.depth),
    )
    return grown


def _concatenated(session: Context, *lists: Any) -> Any:
    if not all(isinstance(x, list) for x in lists):
        return NotImplemented
    t = session.t
    with session:
        left, right = (
            x
            if type(x) is GrowingListTracer
            else LocalListTracer.of(session, x)._grow_()
            for x in lists
        )
        merge = session.control.merge(t.depth)._replace(is_stored=True)
        form = join(left._stack_.form, right._stack_.form, merge)
        first, second = (x._stack_.widened(session, form) for x in (left, right))
        length, rows = first.length + second.length, {}
        for path, column in first.columns.items():
            parts = tuple(x.rows(path).node for x in (first, second) if x.length != 0)
            shape = length, *column.shape[1:]
            rows[path] = t.add(Concatenate, shape, column.dtype, parts, 0)
        made = left._like_(first.with_rows(t, rows, length))
        made._items_.link(right._items_.aliases)
        return made


class Indexed:
    """A tuple or a list of known length, as the subject of a subscript."""

    def __init__(self, session: Context, items: Any) -> None:
        self._session, self._items = session, items

    def __getitem__(self, key: Any) -> Any:
        session, items = self._session, self._items
        if type(items) is GrowingListTracer or not is_run_time(session, key):
            found = items[key]
            is_new = type(key) is slice and type(found) is list
            return LocalListTracer.of(session, found) if is_new else found
        with session:
            if any(not array.is_scalar for array in arrays_in(tuple(items))):
                raise Unsupported(
                    "it picks an array from a list by an index from the data",
                    "stack the arrays into one, and index that",
                )
            if sum(isinstance(x, StandIn) for x in items) > LONGEST_UNPACKED:
                return session.control.resized(items)[key]
            return LocalListTracer.of(session, items)._grow_()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        session, items = self._session, self._items
        if type(items) is LocalListTracer and is_run_time(session, key):
            with session:
                session.control.resized(items)
        items[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._items[key]


def pop_nothing() -> None:
    list[None]().pop()


def pop_past_the_end() -> None:
    [None].pop(1)


def read_past_the_end() -> None:
    _ = list[None]()[0]


def write_past_the_end() -> None:
    list[None]()[0] = None
