"""Values whose type depends on the path that a call takes.

After ``best = None`` and ``if d < limit: best = d``, ``best`` is None or a number. A
tag tells which, and an operation on such a value is a branch over its cases.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from tensolve.graph.guards import Computed, Fixed, Source
from tensolve.graph.nodes import Node
from tensolve.symbolic import Condition, Expr
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arrays import Array
from tensolve.trace.control.flags import Flag, as_bool, flag_of
from tensolve.trace.devices import holder
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import ArrayTracer
from tensolve.trace.lifting.state import UNBOUND, Marker
from tensolve.trace.lifting.tracer import (
    BINARY_OPERATORS,
    ORDERINGS,
    UNARY_OPERATORS,
    Composite,
    Sources,
    Tracer,
    real_type,
)
from tensolve.trace.rules.operands import result_type

Key = Hashable
"""Tells the cases of a union apart. That of a number is its type."""


NOTHING: Any = Marker("nothing")
"""The value on a path that never reads it. It adds no case."""

_CONVERSIONS = (float, int, complex, bool, operator.index, range)


def is_number(key: Key) -> bool:
    kinds = int, float, complex, np.number, np.bool
    return isinstance(key, type) and (
        key.__module__ == "ml_dtypes" or issubclass(key, kinds)
    )


def code_of(session: Context, key: Key) -> int:
    """A case has one tag throughout a trace, so no tag is ever translated."""
    return session.tags.setdefault(key, len(session.tags))


class UnionTracer(Tracer, Composite):
    """``_common_`` holds the value in every case that is a number, if one node can."""

    _tag_: Expr
    _cases_: Mapping[Key, Any]
    _common_: Node | None

    def __init__(
        self, session: Context, tag: Expr, cases: Mapping[Key, Any], common: Node | None
    ) -> None:
        super().__init__(session, None, _tag_=tag, _cases_=cases, _common_=common)

    def _is_(self, key: Key) -> Condition:
        return Condition.equal(self._tag_, code_of(self._session_, key))

    def _possible_(self) -> dict[Key, Any]:
        """The cases that the branches around the present place leave."""
        known, cases = self._session_.t.memo, self._cases_
        certain = {x: case for x, case in cases.items() if self._is_(x) in known}
        left = {x: case for x, case in cases.items() if ~self._is_(x) not in known}
        return certain or left or dict(cases)

    def _test_(self, key: Key) -> Flag:
        possible = self._possible_()
        if key not in possible or len(possible) == 1:
            return key in possible
        return flag_of(self._session_.t, self._is_(key))

    def _only_(self, keys: Sequence[Key]) -> Any:
        """The value, where it is known to be one of these cases."""
        cases = {x: case for x, case in self._possible_().items() if x in keys}
        if len(cases) < 2:
            return next(iter(cases.values()), NOTHING)
        return UnionTracer(self._session_, self._tag_, cases, self._common_)

    def _number_(self) -> Any:
        """A NumPy scalar that equals it in every case, or None."""
        session, common = self._session_, self._common_
        if common is None or not all(map(is_number, self._possible_())):
            return None
        return session.wrap(Array.result(session.t, common))

    def _split_(self, function: Callable[[Any], Any]) -> Any:
        """Trace the function for each case."""
        session = self._session_
        with session:
            (key, case), *others = self._possible_().items()
            test = as_bool(session, self._test_(key))
            rest = self._only_([key for key, _ in others])
        return session.control.branch(
            test, lambda: function(case), lambda: each_case(rest, function)
        )

    def _real_type_(self) -> type:
        kind, *others = {real_type(case) for case in self._possible_().values()}
        if others:
            self._session_.refuse(
                "it asks for a type that depends on the data",
                "give the variable one type on all paths",
            )
        return kind

    def _parts_(self) -> Iterator[Any]:
        return iter(self._possible_().values())

    def _length_(self) -> Any:
        return self._split_(self._session_.control.length)

    def _operand_(self) -> NoReturn:
        raise Unsupported(
            "it needs a value whose type depends on the data",
            "give the variable one type on all paths",
        )

    def _result_(self, results: Sources) -> Source:
        cases = self._possible_()
        codes = Fixed(tuple(code_of(self._session_, key) for key in cases))
        values = (
            Fixed(x) if x is UNBOUND else results.source(x) for x in cases.values()
        )
        return Computed(chosen, (results.source(self._tag_), codes, *values))

    def __getattr__(self, name: str) -> Any:
        cases = self._possible_().values()
        if any(callable(getattr(real_type(case), name, None)) for case in cases):
            return lambda *args, **named: self._split_(
                lambda case: getattr(case, name)(*args, **named)
            )
        return self._split_(lambda case: getattr(case, name))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._split_(lambda case: case(*args, **kwargs))

    def __iter__(self) -> Iterator[Any]:
        yield from self._split_(tuple)


@holder
def chosen(tag: int, codes: tuple[int, ...], *cases: Any) -> Any:
    return cases[codes.index(tag)]


def each_case(value: Any, function: Callable[[Any], Any]) -> Any:
    return value._split_(function) if type(value) is UnionTracer else function(value)


def first_union(values: Any) -> UnionTracer | None:
    for value in values:
        if type(value) is UnionTracer:
            return value
        if (parts := _parts(value)) and (found := first_union(parts)) is not None:
            return found
    return None


def _parts(value: Any) -> Sequence[Any]:
    if type(value) is slice:
        return value.start, value.stop, value.step
    is_sequence = isinstance(value, tuple | list) and not isinstance(value, Composite)
    return value if is_sequence else ()


def _replaced(value: Any, old: Any, new: Any) -> Any:
    if value is old or not (parts := _parts(value)):
        return new if value is old else value
    items = [_replaced(part, old, new) for part in parts]
    if type(value) is slice:
        return slice(*items)
    return items if isinstance(value, list) else tuple(items)


def call_on(
    union: UnionTracer,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    """A call that has the union among its operands."""
    session = union._session_

    def call(case: Any) -> Any:
        given = _replaced(tuple(args), union, case)
        if _is_operator(function):
            return function(*given)
        named = {name: _replaced(value, union, case) for name, value in kwargs.items()}
        return session.call(function, given, named)

    with session:
        stand_in = _representative(union, function, args)
    return union._split_(call) if stand_in is None else call(stand_in)


def _is_operator(function: Any) -> bool:
    is_own = getattr(function, "__module__", None) == operator.add.__module__
    return is_own and function is not operator.index


def _representative(
    union: UnionTracer, function: Callable[..., Any], args: Sequence[Any]
) -> Any:
    """A NumPy scalar for which the call does what it does for any case, or None.

    A sum that starts from 0 is a Python number or a NumPy one, and that seldom shows.
    """
    common = union._common_
    kinds: list[Any] = list(union._possible_())
    if (
        common is None
        or common.dtype.type not in kinds
        or not all(map(is_number, kinds))
    ):
        return None
    arrays = [x._traced_ for x in args if type(x) is ArrayTracer]
    samples: list[Any] = [np.False_ if x is bool else x(0) for x in kinds]
    dtype = result_type(*arrays, common)
    promote_alike = all(result_type(*arrays, x) == dtype for x in samples)
    are_alike = all(np.dtype(type(x)) == common.dtype for x in samples)
    if function in (operator.getitem, operator.setitem):
        is_stored = function is operator.setitem and args[-1] is union
        agree = args[0] is not union and (is_stored or are_alike)
    elif function in _CONVERSIONS or getattr(function, "__module__", None) == "math":
        agree = are_alike
    elif _is_operator(function):
        agree = promote_alike and bool(arrays)
    else:
        is_numpys = isinstance(function, np.ufunc) or type(function) is type(np.sum)
        agree = promote_alike and are_alike and (is_numpys or function is np.array)
    return union._number_() if agree else None


def _operation(function: Callable[..., Any], is_reflected: bool = False) -> Any:
    def method(self: UnionTracer, *others: Any) -> Any:
        args = (*others, self) if is_reflected else (self, *others)
        return self._session_.control.on_union(self, function, args, {})

    return method


def _refusal(self: UnionTracer, *_: Any) -> Any:
    with self._session_:
        possible = list(self._possible_().values())
        return possible[0] if len(possible) == 1 else self._operand_()


def _define_operators() -> None:
    for name in (*BINARY_OPERATORS, "divmod"):
        function = getattr(operator, f"__{name}__", divmod)
        setattr(UnionTracer, f"__{name}__", _operation(function))
        setattr(UnionTracer, f"__r{name}__", _operation(function, is_reflected=True))
    in_place = (f"i{name}" for name in BINARY_OPERATORS)
    for name in (
        *in_place,
        *UNARY_OPERATORS,
        *ORDERINGS,
        "eq",
        "ne",
        "getitem",
        "setitem",
    ):
        setattr(
            UnionTracer, f"__{name}__", _operation(getattr(operator, f"__{name}__"))
        )
    for function in (round, math.floor, math.ceil, math.trunc):
        setattr(UnionTracer, f"__{function.__name__}__", _operation(function))
    for function in (bool, int, float, complex, hash, len, operator.index, format):
        setattr(UnionTracer, f"__{function.__name__}__", _converted(function))


def _converted(function: Callable[..., Any]) -> Any:
    """Python insists on a real answer."""
    return lambda self, *others: function(_refusal(self), *others)


_define_operators()
