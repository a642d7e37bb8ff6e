"""``heapq`` and ``deque``, on lists whose length only run time knows."""

from __future__ import annotations

import heapq
import operator
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from types import CellType
from typing import Any, NoReturn

from tensolve.graph.guards import Computed, Source
from tensolve.trace.aborts import Foreign
from tensolve.trace.control.flags import as_bool, negated, reject
from tensolve.trace.control.folds import compare
from tensolve.trace.control.lists import GrowingListTracer, LocalListTracer
from tensolve.trace.control.tracing import Control
from tensolve.trace.control.unions import UnionTracer, is_number
from tensolve.trace.lifting.tracer import Composite, Sources, real_type
from tensolve.trace.syntax.statements import Site

_FEWEST_DROPPED = 64
"""Items that a queue has given out stay in its list until there are this many."""


def _require_data(control: Control, item: Any) -> None:
    if isinstance(item, tuple | UnionTracer):
        for part in item if isinstance(item, tuple) else item._parts_():
            _require_data(control, part)
    elif not (item is None or type(item) is str or is_number(real_type(item))):
        kind = real_type(item).__name__
        control.session.abort(Foreign(f"a heap or a deque holds a `{kind}`"))


def _as_arrays(control: Control, items: Any) -> GrowingListTracer:
    if not isinstance(items, LocalListTracer):
        control.session.abort(Foreign("it changes a heap that it did not make"))
    _require_data(control, tuple(list.copy(items)))
    with control.session:
        return control.resized(items)


def _reject_if(control: Control, test: Any, raises: Any) -> None:
    flag = control.truth(test)
    with control.session:
        reject(control.t, flag, raises)


class Heap:
    """Items move as in CPython, so the list is the same after each operation."""

    def __init__(self, control: Control, items: Any) -> None:
        self._control = control
        self._items: Any = _as_arrays(control, items)

    def heappush(self, item: Any, /) -> None:
        _require_data(self._control, item)
        self._items.append(item)
        self._rise(item, self._items._length_() - 1, 0)

    def heappop(self) -> Any:
        control, items = self._control, self._items
        _reject_if(control, items._length_() < 1, pop_empty_heap)
        least, last = items[0], items.pop()
        control.branch(items, lambda: self._sink(items, last, 0), lambda: None)
        return least

    def heapify(self) -> None:
        items = self._items
        parents = self._control.range(items._length_() // 2 - 1, -1, -1)
        self._control.each(parents, lambda at: self._sink(items, items[at], at))

    def _is_less(self, left: Any, right: Any) -> Any:
        return compare(self._control, operator.lt, left, right)

    def _rise(self, item: Any, position: Any, top: Any) -> None:
        control, items = self._control, self._items

        def is_below_its_place() -> Any:
            rises = control.connect(
                True,
                control.truth(position > top),
                lambda: self._is_less(item, items[(position - 1) // 2]),
            )
            return as_bool(control.session, rises)

        def step() -> None:
            nonlocal position
            items[position] = items[(position - 1) // 2]
            position = (position - 1) // 2

        control.repeat_while(is_below_its_place, step, None, (), Site(), Heap._rise)
        items[position] = item

    def _sink(self, items: Any, item: Any, top: Any) -> None:
        """The gap goes down to a leaf, and the item rises from there."""
        control, position, length = self._control, top, items._length_()

        def step() -> None:
            nonlocal position
            left = 2 * position + 1

            def right_is_no_greater() -> Any:
                is_less = control.truth(self._is_less(items[left], items[left + 1]))
                return as_bool(control.session, negated(control.t, is_less))

            has_right = control.truth(left + 1 < length)
            goes_right = control.connect(True, has_right, right_is_no_greater)
            child = left + as_bool(control.session, goes_right)
            items[position], position = items[child], child

        def has_child() -> Any:
            return 2 * position + 1 < length

        control.repeat_while(has_child, step, None, (), Site(), Heap._sink)
        self._rise(item, position, top)


class DequeTracer(Composite):
    """Its items are those of a list from ``_first_`` on."""

    def __init__(
        self, control: Control, iterable: Any = (), maxlen: Any = None
    ) -> None:
        self._control_, self._session_ = control, control.session
        self._items_ = _as_arrays(control, control.new_list())
        self._first_, self.maxlen = CellType(0), maxlen
        if maxlen is not None:
            _reject_if(control, maxlen < 0, negative_maxlen)
        self.extend(iterable)

    def append(self, item: Any, /) -> None:
        _require_data(self._control_, item)
        self._items_.append(item)
        if self.maxlen is not None:
            is_over = self._length_() > self.maxlen
            self._control_.branch(is_over, lambda: self._drop_(), lambda: None)

    def extend(self, items: Any, /) -> None:
        given = self._listed_() if items is self else items
        self._control_.each(given, self.append)

    def pop(self) -> Any:
        _reject_if(self._control_, self._length_() < 1, pop_empty_deque)
        return self._items_.pop()

    def popleft(self) -> Any:
        _reject_if(self._control_, self._length_() < 1, pop_empty_deque)
        item = self._items_[self._first_.cell_contents]
        self._drop_()
        return item

    def __getitem__(self, key: Any) -> Any:
        if real_type(key) is not int:
            self._refuse_()
        length, first = self._length_(), self._first_.cell_contents
        _reject_if(self._control_, (key >= length) | (key < -length), index_past_deque)
        return self._items_[first + key + (key < 0) * length]

    def __iter__(self) -> Iterator[Any]:
        before = self._items_._stack_
        for item in self._listed_():
            yield item
            if self._items_._stack_ is not before:
                self._refuse_()

    def _drop_(self) -> None:
        items, first = self._items_, self._first_
        first.cell_contents += 1
        with self._session_:  # A loop over it can tell that it has changed.
            items._stack_ = replace(items._stack_)

        def move_to_front() -> None:
            kept = items[first.cell_contents :]
            with self._session_:
                items._stack_, first.cell_contents = kept._stack_, 0

        dropped = first.cell_contents
        is_due = (dropped >= _FEWEST_DROPPED) & (dropped >= self._length_())
        self._control_.branch(is_due, move_to_front, lambda: None)

    def _listed_(self) -> Any:
        return self._items_[self._first_.cell_contents :]

    def _real_type_(self) -> type:
        return deque

    def _length_(self) -> Any:
        return self._items_._length_() - self._first_.cell_contents

    def _parts_(self) -> Iterator[Any]:
        yield from (self._items_, self._first_)

    def _operand_(self) -> Any:
        return self._listed_()._operand_()

    def _result_(self, results: Sources) -> Source:
        parts = self._items_, self._first_.cell_contents, self.maxlen
        return Computed(_as_deque, tuple(map(results.source, parts)))

    def _refuse_(self, *_: Any) -> NoReturn:
        self._session_.refuse("this use of a `deque` does not compile")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse_()

    __bool__ = __len__ = __reversed__ = __contains__ = __repr__ = _refuse_
    __setitem__ = __delitem__ = __eq__ = __ne__ = __lt__ = __le__ = _refuse_
    __gt__ = __ge__ = __add__ = __iadd__ = __mul__ = __rmul__ = __imul__ = _refuse_


def _as_deque(items: list[Any], first: int, maxlen: int | None) -> deque[Any]:
    return deque(items[first:], maxlen)


def pop_empty_heap() -> None:
    heapq.heappop(list[int]())


def pop_empty_deque() -> None:
    deque[None]().pop()


def index_past_deque() -> None:
    _ = deque[None]()[0]


def negative_maxlen() -> None:
    deque[None](maxlen=-1)
