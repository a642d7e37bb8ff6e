"""What some values have in common, and so what a loop or a branch must carry.

A form has a *case* for each type that its values have. ``flatten`` turns a value into
the arrays of its form, and ``rebuild`` makes a value of such arrays. Forms only widen
as they are joined, so a loop finds one that all its steps keep.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np

from tensolve.graph.nodes import DType, Node
from tensolve.symbolic import Expr
from tensolve.trace.aborts import Unfit, Unsupported
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.control.bodies import Inner, Path, Slot, Slots, Take
from tensolve.trace.control.unions import NOTHING, Key, UnionTracer, code_of, is_number
from tensolve.trace.dynamic_sizes import bind_integer
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.tracer import real_type
from tensolve.trace.numbers.intervals import Interval
from tensolve.trace.recorder import BOOL, INT64

_MOST_CASES = 24


class Case(Protocol):
    def join(self, other: Any, merge: Merge) -> Case: ...

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        """The value is ``NOTHING`` where another case holds."""

    def rebuild(self, path: Path, source: Transfer) -> Any: ...


Form = Mapping[Key, Case]
State = Callable[[], AbstractContextManager[None]]


class Merge(NamedTuple):
    """Where values meet. ``existing`` has, by id, the containers from before."""

    session: Context
    inner: Inner
    existing: Mapping[int, Any]
    retired: set[int]
    """By id, the states of the lists that another list takes over."""
    key_of: Callable[[Any], Key]
    case_of: Callable[[Any, Merge, bool], Case]
    is_stored: bool = False
    """Whether the values go into a list, where each must be data."""
    state: State = nullcontext
    """Puts into the containers from before what the values' body left in them."""


class Transfer:
    """The arrays that values turn into, or the way to ``take`` them."""

    def __init__(self, session: Context, take: Take | None = None) -> None:
        self.session, self.t, self._take = session, session.t, take
        self.slots: Slots = {}
        self.integers: dict[Path, Expr] = {}
        """Those that were put or got. One that is here beforehand needs no slot."""

    def take(self, *parts: Any) -> Node:
        assert self._take is not None
        return self._take(*parts)

    def get(self, path: Path, dtype: DType) -> Node:
        return self.t.snapshot(self.take(path, (), dtype, ()))

    def put(self, path: Path, node: Node) -> None:
        self.slots[path] = Slot(node)

    def get_integer(self, path: Path, low: int | None = None) -> Expr:
        if path not in self.integers:
            self.integers[path] = bind_integer(self.t, self.get(path, INT64), low)
        return self.integers[path]

    def put_integer(self, path: Path, value: Expr) -> None:
        self.integers[path] = value
        self.put(path, self.t.size(value))


class Same:
    """One value, which means the same outside the bodies and needs no array."""

    def __init__(self, value: Any, state: State = nullcontext) -> None:
        self.value, self._state = value, state

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same) or other.value is self.value:
            return isinstance(other, Same)
        left, right = (getattr(x, "_traced_", x) for x in (self.value, other.value))
        is_plain = type(left) is type(right) and type(left) in _COMPARABLE
        return is_plain and repr(left) == repr(right) and left == right

    def join(self, other: Case, merge: Merge) -> Case:
        return self if self == other else self.widened(merge).join(other, merge)

    def widened(self, merge: Merge) -> Case:
        with self._state():
            return merge.case_of(self.value, merge._replace(state=self._state), False)

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        pass

    def rebuild(self, path: Path, source: Transfer) -> Any:
        return self.value


_COMPARABLE = bool, int, float, complex, str, bytes, Expr


class Number(Protocol):
    """A case whose array the form provides, since a float and a float64 share one."""

    dtype: DType

    def node_of(self, value: Any, into: Transfer) -> Node: ...

    def value_of(self, node: Node, path: Path, source: Transfer) -> Any: ...


def cases_of(value: Any, key_of: Callable[[Any], Key]) -> Mapping[Key, Any]:
    if type(value) is UnionTracer:
        return value._possible_()
    return {} if value is NOTHING else {key_of(value): value}


def describe(value: Any, merge: Merge, may_stay: bool = True) -> Form:
    """The narrowest form of a value. One that ``may_stay`` as it is needs no array."""
    cases = cases_of(value, merge.key_of).items()
    if any(real_type(x) is list and merge.key_of(x) != key for key, x in cases):
        raise Unsupported(
            "a list that it did not write as `[...]` exists on some paths only",
            "copy it with `list(...)`",
        )
    return {key: merge.case_of(case, merge, may_stay) for key, case in cases}


def join(left: Form, right: Form, merge: Merge) -> Form:
    joined = dict(left)
    for key, case in right.items():
        if (known := joined.setdefault(key, case)) is not case and known != case:
            other = case.widened(merge) if isinstance(case, Same) else case
            joined[key] = known.join(other, merge)
    if len(joined) > _MOST_CASES:
        raise Unfit(
            f"the data choose among more than {_MOST_CASES} objects for one variable",
            "keep a number, and look the object up afterwards",
        )
    return joined


def with_common_float(form: Form, merge: Merge) -> Form:
    """One node holds ``max(x.std(), 1e-8)``, so that its uses need no branches."""
    case = form.get(np.float64)
    if isinstance(case, Same) and len(form) > 1 and all(map(is_number, form)):
        return {**form, np.float64: case.widened(merge)}
    return form


def flatten(form: Form, value: Any, path: Path, into: Transfer) -> None:
    session = into.session
    cases = cases_of(value, session.control.key_of)
    if len(form) > 1:
        if type(value) is UnionTracer:
            into.put_integer((*path, "tag"), value._tag_)
        else:
            code = code_of(session, next(iter(cases or form)))
            into.put((*path, "tag"), into.t.constant(code, INT64))
    for dtype in _dtypes(form):
        into.put(
            (*path, dtype), _payload(form, value, cases, dtype, (*path, dtype), into)
        )
    for key, case in form.items():
        if not is_number(key):
            case.flatten(cases.get(key, NOTHING), (*path, key), into)


def rebuild(form: Form, path: Path, source: Transfer) -> Any:
    payloads = {dtype: source.get((*path, dtype), dtype) for dtype in _dtypes(form)}
    cases: dict[Key, Any] = {}
    for key, case in form.items():
        if (number := _as_number(key, case)) is not None:
            cases[key] = number.value_of(
                payloads[number.dtype], (*path, number.dtype), source
            )
        else:
            cases[key] = case.rebuild((*path, key), source)
    if len(cases) < 2:
        return next(iter(cases.values()), NOTHING)
    common = (
        next(iter(payloads.values())) if _shares_payload(form, source.session) else None
    )
    if common is not None and _is_infinity(cases.get(float)) and common.dtype == float:
        # LLVM would multiply this constant ahead of the loop, and so raise false flags.
        cases[float] = source.session.wrap(GraphNumber(common, float))
    return UnionTracer(
        source.session, source.get_integer((*path, "tag"), 0), cases, common
    )


def _is_infinity(value: Any) -> bool:
    return type(value) is float and math.isinf(value)


def _as_number(key: Key, case: Any) -> Number | None:
    return case if is_number(key) and not isinstance(case, Same) else None


def _dtypes(form: Form) -> list[DType]:
    numbers = (_as_number(key, case) for key, case in form.items())
    return list(dict.fromkeys(x.dtype for x in numbers if x is not None))


def _shares_payload(form: Form, session: Context) -> bool:
    """Whether one array can hold each of its numbers exactly."""
    dtypes = _dtypes(form)
    fixed = (x for key, x in form.items() if is_number(key) and isinstance(x, Same))
    return len(dtypes) == 1 and all(_is_exact(x.value, dtypes[0]) for x in fixed)


def _is_exact(value: Any, dtype: DType) -> bool:
    if type(value) not in (bool, int, float):
        return np.dtype(real_type(value)) == dtype
    if dtype.kind in "biu":
        return type(value) is not float and Interval.of(dtype).meet(
            Interval(value, value)
        ) == (value, value)
    if type(value) is int and abs(value) > 2**53:
        return False
    with np.errstate(all="ignore"):
        return value != value or bool(dtype.type(value).item() == value)


def _payload(
    form: Form,
    value: Any,
    cases: Mapping[Key, Any],
    dtype: DType,
    path: Path,
    into: Transfer,
) -> Node:
    t, is_shared = into.t, _shares_payload(form, into.session)
    common = value._common_ if type(value) is UnionTracer else None
    if common is not None and common.dtype == dtype:
        return common
    holder = next(x for x in _numbers(form) if x.dtype == dtype)
    payload: Node | None = None
    for key, case in cases.items():
        number = _as_number(key, form[key]) or (
            holder if is_shared and is_number(key) else None
        )
        if number is None or number.dtype != dtype:
            continue
        node = number.node_of(case, into)
        if payload is not None and payload is not node:
            tags = t.size(value._tag_), t.constant(code_of(into.session, key), INT64)
            node = t.map("where", dtype, t.map("equal", BOOL, *tags), node, payload)
        payload = node
    return payload or t.constant(0, dtype)


def _numbers(form: Form) -> Iterator[Number]:
    return filter(None, (_as_number(key, case) for key, case in form.items()))


class Fields(NamedTuple):
    """Containers of one ``kind`` with the same keys. ``make`` gives a new one."""

    kind: type
    forms: tuple[Form, ...]
    make: Callable[[Context, type, Key, list[Any]], Any]
    read: Callable[[Context, Any], list[Any]]

    def join(self, other: Any, merge: Merge) -> Case:
        if len(self.forms) != len(other.forms):
            raise Unfit("a list that grows in a loop holds lists of unequal lengths")
        pairs = zip(self.forms, other.forms, strict=True)
        return self._replace(forms=tuple(join(a, b, merge) for a, b in pairs))

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        fields = (
            [NOTHING] * len(self.forms)
            if value is NOTHING
            else self.read(into.session, value)
        )
        for k, (form, field) in enumerate(zip(self.forms, fields, strict=True)):
            flatten(form, field, (*path, k), into)

    def rebuild(self, path: Path, source: Transfer) -> Any:
        fields = [
            rebuild(form, (*path, k), source) for k, form in enumerate(self.forms)
        ]
        return self.make(source.session, self.kind, path[-1], fields)
