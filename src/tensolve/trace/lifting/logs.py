"""A list from outside to which the function appends, such as a history of losses.

It is longer in each call, so the trace depends on nothing that is in it already.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NoReturn

from tensolve.graph.guards import Argument, Attribute, Computed, Item, Source
from tensolve.trace.aborts import Foreign, PlainRaises, Retrace
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.state import Place, extend
from tensolve.trace.lifting.tracer import Composite, Tracer


def is_log(session: Context, real: list[Any], source: Source) -> bool:
    """Also if only other calls append to it, which would else each cost a trace."""
    carried, earlier = session.carried, session.t.history.logs
    if id(real) in carried.logs:
        earlier.add(_path(source))
        return True
    return _path(source) in earlier and id(real) not in carried.read_lists


def _path(source: Source) -> Hashable:
    match source:
        case Item(container=owner, key=str(name) | int(name)) | Attribute(owner, name):
            return _path(owner), name
    return source.key if isinstance(source, Argument) else None


class LogTracer(Tracer, Composite):
    _source_: Source
    _added_: Any

    def __init__(self, session: Context, real: list[Any], source: Source) -> None:
        added = session.control.new_list() if session.control else []
        super().__init__(session, real, _source_=source, _added_=added)
        session.state.allow(Place([added], 0), extend, source, None, real)

    def append(self, item: Any) -> None:
        self._added_.append(item)

    def extend(self, items: Any) -> None:
        if items is self:
            self._operand_()
        self._added_.extend(items)

    def __iadd__(self, items: Any) -> LogTracer:
        self.extend(items)
        return self

    def __getitem__(self, key: Any) -> Any:
        session, added = self._session_, self._added_
        if type(key) is not int or key >= 0:
            self._operand_()
        if not isinstance(added, Composite):
            return added[key] if len(added) >= -key else self._old_(key + len(added))
        if key < -1:
            self._operand_()
        return session.control.branch(
            added, lambda: self._added_[-1], lambda: self._old_(-1)
        )

    def _old_(self, key: int) -> Any:
        if not self._old_length_() >= -key:
            self._session_.abort(PlainRaises())
        with self._session_:
            return self._session_.lifter.lift(
                self._traced_[key], Item(self._source_, key)
            )

    def _old_length_(self) -> Any:
        with self._session_:
            length = Computed(len, (self._source_,))
            return self._session_.lifter.lift(len(self._traced_), length)

    def _length_(self) -> Any:
        added = self._added_
        return self._old_length_() + (
            added._length_() if isinstance(added, Composite) else len(added)
        )

    def _parts_(self) -> Iterator[Any]:
        return iter(())

    def _operand_(self, *_: Any) -> NoReturn:
        session, carried = self._session_, self._session_.carried
        if id(self._traced_) not in carried.logs:
            carried.read_lists.add(id(self._traced_))
            session.abort(Retrace())
        session.abort(Foreign("it reads a list from outside to which it appends"))

    def __bool__(self) -> bool:
        return bool(self._length_() > 0)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(list, name):
            raise self._lacks_(name)
        self._operand_()


for _name in (
    *("len", "iter", "reversed", "contains", "setitem", "delitem", "add", "radd"),
    *("mul", "rmul", "imul", "eq", "ne", "lt", "le", "gt", "ge"),
):
    setattr(LogTracer, f"__{_name}__", LogTracer._operand_)
