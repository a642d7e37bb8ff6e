"""Which case of a form each kind of value is."""

from __future__ import annotations

from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from tensolve.trace.aborts import Unfit
from tensolve.trace.control.arrays import array_case, outer_aliases
from tensolve.trace.control.bodies import Path
from tensolve.trace.control.forms import Case, Fields, Merge, Same, Transfer, describe
from tensolve.trace.control.lists import GrowingListTracer, LocalListTracer
from tensolve.trace.control.scalars import Scalar, is_outer
from tensolve.trace.control.stacks import Stack, Stacked
from tensolve.trace.control.unions import NOTHING, Key, UnionTracer, is_number
from tensolve.trace.control.walks import RangeTracer
from tensolve.trace.lifting.containers import (
    DictTracer,
    ListTracer,
    make_record,
)
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.instances import InstanceTracer, blank_instance
from tensolve.trace.lifting.lifter import CONSTANT_TYPES
from tensolve.trace.lifting.numeric import ArrayTracer
from tensolve.trace.lifting.results import shared_record
from tensolve.trace.lifting.state import Marker
from tensolve.trace.lifting.tracer import Tracer, real_type
from tensolve.trace.storage import Storage


def key_of(value: Any) -> Key:
    kind = real_type(value)
    if is_number(kind) or kind is Stack or _is_column(value):
        return kind
    if type(value) is ArrayTracer:
        return kind, value._traced_.dtype.type, value._traced_.ndim
    if (fields := _fields(value)) is not None:
        return kind, tuple(fields)
    return (
        (kind, value) if type(value) in CONSTANT_TYPES else (kind, id(value), "itself")
    )


def case_of(value: Any, merge: Merge, may_stay: bool) -> Case:
    """A value that ``may_stay`` is a ``Same`` if the bodies did not make it."""
    kind, is_old = real_type(value), id(value) in merge.existing
    if is_number(kind):
        return (
            Same(value)
            if may_stay and is_outer(value, merge.inner)
            else Scalar.of(value, merge)
        )
    if type(value) is ArrayTracer:
        is_old = value._traced_.depth <= merge.inner.depth
        return Same(value) if may_stay and is_old else array_case(value._traced_, merge)
    if may_stay and (is_old or type(value) in (ListTracer, DictTracer)):
        return Same(value, merge.state)
    if kind is Stack:
        return Stacked.of(value, merge)
    if _is_column(value) and not (merge.is_stored or id(value) in merge.session.listed):
        return Growing.of(merge.session.control.resized(value), merge)
    fields = _fields(value)
    if fields is not None and _may_be_copied(value, merge):
        may_stay = not merge.is_stored
        forms = tuple(describe(field, merge, may_stay) for field in fields.values())
        return Fields(kind, forms, _make, _read)
    if fields is None and _is_lasting(value, merge):
        return Same(value)
    if fields is not None:
        raise shared_record(value)
    where = (
        "a list that grows in a loop holds"
        if merge.is_stored
        else "a loop or a branch on the data gives"
    )
    raise Unfit(
        f"{where} a `{kind.__name__}`", "use numbers, arrays and tuples of them"
    )


def _may_be_copied(value: Any, merge: Merge) -> bool:
    """A list keeps only the fields of a record, so no other name may reach that."""
    if isinstance(value, tuple):
        return True
    if id(value) in merge.session.listed:
        return False
    is_old = id(value) in merge.existing or type(value) in (ListTracer, DictTracer)
    return not merge.is_stored or (merge.session.t.depth > 0 and not is_old)


def _is_column(value: Any) -> bool:
    """Whether it is a list that is best carried as arrays, and so at any length."""
    if type(value) is not LocalListTracer:
        return type(value) is GrowingListTracer
    return all(map(_is_row, value))


def _is_row(item: Any) -> bool:
    if isinstance(item, tuple | UnionTracer):
        return all(map(_is_row, item if isinstance(item, tuple) else item._parts_()))
    return item is None or is_number(real_type(item))


def _is_lasting(value: Any, merge: Merge) -> bool:
    """Whether it holds nothing that a body has computed."""
    if type(value) is FunctionType:
        return all(
            id(cell) in merge.existing for cell in value.__closure__ or ()
        ) and not (value.__defaults__ or value.__kwdefaults__)
    lasting = Tracer, Marker, np.dtype, type
    return type(value) in CONSTANT_TYPES or (
        isinstance(value, lasting) and type(value) is not RangeTracer
    )


def _fields(value: Any) -> dict[Any, Any] | None:
    if type(value) is GrowingListTracer:
        return None
    if type(value) is InstanceTracer:
        return value._own_
    if type(value) in (slice, RangeTracer):
        return dict(enumerate((value.start, value.stop, value.step)))
    if real_type(value) is dict:
        return value if all(type(key) in (str, int) for key in value) else None
    return dict(enumerate(value)) if isinstance(value, tuple | list) else None


def _read(session: Context, value: Any) -> list[Any]:
    fields = _fields(value)
    assert fields is not None
    _freeze(session, value)
    return list(fields.values())


def _make(session: Context, kind: type, key: Any, fields: list[Any]) -> Any:
    made: Any
    if kind is list:
        made = LocalListTracer.of(session, fields)
    elif kind is range:
        made = RangeTracer(session, *fields)
    elif issubclass(kind, tuple):
        made = tuple(fields) if kind is tuple else make_record(session, kind, fields)
    elif kind in (dict, slice):
        made = (
            slice(*fields) if kind is slice else dict(zip(key[1], fields, strict=True))
        )
    else:
        made = blank_instance(session, kind)
        made._own_.update(zip(key[1], fields, strict=True))
    _freeze(session, made)
    return made


def _freeze(session: Context, value: Any) -> None:
    """A container that may be another one cannot show the other's changes."""
    container = value._own_ if type(value) is InstanceTracer else value
    if isinstance(container, list | dict):
        session.lifter.freeze(container)


class Growing(NamedTuple):
    """Lists of which a variable is one or another. The result takes them over."""

    stacked: Stacked
    aliases: frozenset[Storage]

    @staticmethod
    def of(items: GrowingListTracer, merge: Merge) -> Growing:
        merge.retired.add(id(items._state_))
        aliases = outer_aliases(items._items_, merge) - {items._items_}
        return Growing(Stacked.of(items._contents_, merge), aliases)

    def join(self, other: Growing, merge: Merge) -> Growing:
        return Growing(
            self.stacked.join(other.stacked, merge), self.aliases | other.aliases
        )

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        self.stacked.flatten(
            value if value is NOTHING else value._contents_, path, into
        )
        if value is not NOTHING:
            into.t.make_stale(value._items_)

    def rebuild(self, path: Path, source: Transfer) -> Any:
        made = GrowingListTracer.holding(
            source.session, self.stacked.rebuild(path, source)
        )
        made._items_.link(self.aliases)
        return made
