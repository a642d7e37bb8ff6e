"""Checking a trace's guards against one call, whose arrays may be on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensolve.dlpack.arrays import DeviceArray, Numbers, blanks_together
from tensolve.dlpack.libraries import ArrayLibrary, library_of, ordinal_of
from tensolve.driver import DEFAULT_STREAM
from tensolve.graph import guards as g
from tensolve.graph.dtypes import is_same_dtype
from tensolve.graph.nodes import DType
from tensolve.runtime.cuda.sizes import NO_SIZES, Sizes, with_array, with_value
from tensolve.runtime.operands import in_order
from tensolve.runtime.support import disjoint
from tensolve.signals import is_from_handler
from tensolve.symbolic import Symbol
from tensolve.trace.inputs import overlaps_itself

Array = NDArray[Any] | DeviceArray

_INT64 = range(-(2**63), 2**63)


class Borrowed:
    """The device arrays of one call, all made ready for the first one's stream."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.places: dict[tuple[ArrayLibrary, int], None] = {}
        """Whose arrays they are, and on which GPU."""
        self.stream = DEFAULT_STREAM
        self._arrays: dict[int, DeviceArray] = {}

    def __getitem__(self, value: Any) -> DeviceArray:
        if id(value) not in self._arrays:
            library, ordinal = library_of(value), ordinal_of(value)
            if not self.values:
                self.stream = library.stream(ordinal) or DEFAULT_STREAM
            self._arrays[id(value)] = library.borrow(value, self.stream)
            self.values.append(value)
            self.places[library, ordinal] = None
        return self._arrays[id(value)]


class Match:
    """One trace's view of a call: its sizes, its inputs, and the objects it names.

    ``numbers`` are the inputs that are scalars, and ``literals`` those arrays that the
    function's own text holds. Neither belongs to any device.
    """

    def __init__(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], borrowed: Borrowed
    ) -> None:
        self._args, self._kwargs, self.borrowed = args, kwargs, borrowed
        self.sizes = NO_SIZES
        self.arrays: dict[int, Array] = {}
        self.numbers: dict[int, NDArray[Any]] = {}
        self.literals: set[int] = set()
        self.written: list[int] = []
        self.known: dict[g.Source, Any] = {}
        self.overlaps = False
        """Whether a device array that is written shares memory with another."""

    def passes(self, guards: Iterable[g.Guard]) -> bool:
        return self.completes(checklist_of(guards))

    def completes(self, checklist: Checklist) -> bool:
        known = self.known
        try:
            for sources, check, guard in checklist:
                for fetch, source in sources:
                    known[source] = fetch(self, source)
                if not check(self, guard):
                    return False
        except Exception as error:
            if is_from_handler(error.__traceback__):
                raise
            return False
        return True

    def value(self, source: g.Source) -> Any:
        for needed in in_order(source, self.known):
            self.known[needed] = self.fetch(needed)
        return self.known[source]

    def fetch(self, source: g.Source) -> Any:
        """A source whose parts are known."""
        return _FETCHES[type(source)](self, source)

    def _argument(self, source: g.Argument) -> Any:
        key = source.key
        return self._kwargs[key] if isinstance(key, str) else self._args[key]

    def _has_form(self, guard: g.CallForm) -> bool:
        form = len(self._args), tuple(self._kwargs)
        code = guard.function and guard.function.__code__
        return form == (guard.positional, guard.keywords) and code is guard.code

    def _equals(self, guard: g.Equals) -> bool:
        value = self.known[guard.source]
        return type(value) is type(guard.expected) and bool(value == guard.expected)

    def _holds(self, guard: g.Holds) -> bool:
        sizes, condition = self.sizes, guard.condition
        return sizes.of(condition.value) in _INT64 and sizes.meet(condition)

    def _is_writable(self, guard: g.Writable) -> bool:
        self.written.append(guard.index)
        self.literals.discard(guard.index)
        array = self.arrays[guard.index]
        if isinstance(array, DeviceArray):
            layout = array.shape, array.strides, array.dtype
            return array.writable and not _overlaps_itself(*layout)
        return array.flags.writeable and not overlaps_itself(array)

    def _bind_array(self, guard: g.BindArray) -> bool:
        value = self.known[guard.source]
        array = value if type(value) is np.ndarray else self.borrowed[value]
        if not is_same_dtype(array.dtype, guard.dtype):
            return False
        if isinstance(guard.source, g.Fixed):
            self.literals.add(guard.index)
        self.arrays[guard.index] = array
        actual = array.shape, array.strides, guard.dtype.itemsize
        return self._adopt(
            with_array(self.sizes, (guard.shape, guard.strides), *actual)
        )

    def _bind_scalar(self, guard: g.BindScalar) -> bool:
        value = self.known[guard.source]
        number = self.numbers[guard.index] = np.asarray(value)
        is_number = type(value) is float or isinstance(value, np.generic)
        return is_number and number.dtype == guard.dtype

    def _bind_integer(self, guard: g.BindInteger) -> bool:
        value = self.known[guard.source]
        return type(value) is int and self._bind(guard.symbol, value)

    def _bind(self, symbol: Symbol, value: int) -> bool:
        return value in _INT64 and self._adopt(with_value(self.sizes, symbol, value))

    def _adopt(self, sizes: Sizes | None) -> bool:
        self.sizes = sizes or self.sizes
        return sizes is not None

    def _are_disjoint(self, guard: g.Disjoint) -> bool:
        """No other trace serves device arrays that overlap, so that is only noted."""
        first, second = self.arrays[guard.first], self.arrays[guard.second]
        if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
            return disjoint(first, second)
        if isinstance(first, DeviceArray) and isinstance(second, DeviceArray):
            (a, b), (c, d) = first.bounds, second.bounds
            if a < d and c < b and not disjoint(*blanks_together(first, second)):
                self.overlaps = True
        return True


def _expected(value: Any) -> Any:
    if type(value) is g.Weak and (value := value.reference()) is None:
        raise ReferenceError
    return value


_Step: TypeAlias = Callable[[Match, Any], Any]

Checklist: TypeAlias = list[tuple[list[tuple[_Step, g.Source]], _Step, g.Guard]]
"""Each guard after the sources that it is first to need, and how to deal with each."""

_FETCHES: dict[type, _Step] = {
    g.Argument: Match._argument,
    g.Fixed: lambda _, x: x.value,
    g.Weak: lambda _, x: _expected(x),
    g.Item: lambda match, x: match.known[x.container][x.key],
    g.Attribute: lambda match, x: getattr(match.known[x.owner], x.name),
    g.Computed: lambda match, x: x.function(*[match.known[y] for y in x.operands]),
    g.Integer: lambda match, x: match.sizes.of(x.value),
    g.Packed: lambda match, x: x.kind(match.known[item] for item in x.items),
}

_CHECKS: dict[type, _Step] = {
    g.CallForm: Match._has_form,
    g.Is: lambda match, x: match.known[x.source] is _expected(x.expected),
    g.HasType: lambda match, x: type(match.known[x.source]) is _expected(x.expected),
    g.Equals: Match._equals,
    g.BindArray: Match._bind_array,
    g.BindScalar: Match._bind_scalar,
    g.BindInteger: Match._bind_integer,
    g.Define: lambda match, x: match._bind(x.symbol, match.sizes.of(x.value)),
    g.Holds: Match._holds,
    g.Writable: Match._is_writable,
    g.Disjoint: Match._are_disjoint,
}


def checklist_of(guards: Iterable[g.Guard]) -> Checklist:
    checklist: Checklist = []
    done: set[g.Source] = set()
    for guard in guards:
        sources = list(in_order(guard.source, done)) if hasattr(guard, "source") else []
        done.update(sources)
        fetches = [(_FETCHES[type(source)], source) for source in sources]
        checklist.append((fetches, _CHECKS[type(guard)], guard))
    return checklist


@lru_cache
def _overlaps_itself(shape: Numbers, strides: Numbers, dtype: DType) -> bool:
    return overlaps_itself(DeviceArray(0, shape, strides, dtype).blank())
