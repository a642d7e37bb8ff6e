"""Checking a trace's guards against one call, whose arrays may be on a GPU."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from tensolve.cuda.sizes import NO_SIZES, Sizes, with_array, with_value
from tensolve.dlpack.arrays import DeviceArray, blanks_together
from tensolve.dlpack.libraries import ArrayLibrary, library_of
from tensolve.driver import DEFAULT_STREAM
from tensolve.graph import guards as g
from tensolve.runtime.operands import in_order
from tensolve.runtime.support import disjoint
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
            library = library_of(value)
            if (ordinal := library.ordinal(value)) is None:
                raise BufferError("it is not on a GPU")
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
        try:
            return all(map(self._holds, guards))
        except Exception:
            return False

    def value(self, source: g.Source) -> Any:
        if source not in self.known:
            is_leaf = isinstance(source, g.Argument | g.Fixed)
            for needed in (source,) if is_leaf else in_order(source, self.known):
                self.known[needed] = self.fetch(needed)
        return self.known[source]

    def fetch(self, source: g.Source) -> Any:
        """A source whose parts are known."""
        known = self.known
        match source:
            case g.Argument(key):
                return self._kwargs[key] if isinstance(key, str) else self._args[key]
            case g.Fixed(value):
                return value
            case g.Item(container, key):
                return known[container][key]
            case g.Attribute(owner, name):
                return getattr(known[owner], name)
            case g.Computed(function, operands):
                return function(*(known[operand] for operand in operands))
            case g.Integer(value):
                return self.sizes.of(value)
            case g.Packed(kind, items):
                return kind(known[item] for item in items)
            case g.Produced():
                raise AssertionError("an output exists only after the kernels")
            case _:
                assert_never(source)

    def _holds(self, guard: g.Guard) -> bool:
        match guard:
            case g.CallForm(positional, keywords):
                return (len(self._args), tuple(self._kwargs)) == (positional, keywords)
            case g.Is(source, expected):
                return self.value(source) is expected
            case g.HasType(source, expected):
                return type(self.value(source)) is expected
            case g.Equals(source, expected):
                value = self.value(source)
                return type(value) is type(expected) and bool(value == expected)
            case g.BindArray():
                return self._bind_array(guard)
            case g.BindScalar(source, index, dtype):
                value = self.value(source)
                self.numbers[index] = np.asarray(value)
                is_number = type(value) is float or isinstance(value, np.generic)
                return is_number and self.numbers[index].dtype == dtype
            case g.BindInteger(source, symbol):
                value = self.value(source)
                return type(value) is int and self._bind(symbol, value)
            case g.Define(symbol, value):
                return self._bind(symbol, self.sizes.of(value))
            case g.Holds(condition):
                fits = self.sizes.of(condition.value) in _INT64
                return fits and self.sizes.meet(condition)
            case g.Writable(index):
                self.written.append(index)
                self.literals.discard(index)
                array = self.arrays[index]
                host = array.blank() if isinstance(array, DeviceArray) else array
                return host.flags.writeable and not overlaps_itself(host)
            case g.Disjoint(first, second):
                return self._are_disjoint(self.arrays[first], self.arrays[second])
            case _:
                assert_never(guard)

    def _bind_array(self, guard: g.BindArray) -> bool:
        value = self.value(guard.source)
        array = value if type(value) is np.ndarray else self.borrowed[value]
        if array.dtype != guard.dtype:
            return False
        if isinstance(guard.source, g.Fixed):
            self.literals.add(guard.index)
        self.arrays[guard.index] = array
        actual = array.shape, array.strides, guard.dtype.itemsize
        return self._adopt(
            with_array(self.sizes, (guard.shape, guard.strides), *actual)
        )

    def _bind(self, symbol: Symbol, value: int) -> bool:
        return value in _INT64 and self._adopt(with_value(self.sizes, symbol, value))

    def _adopt(self, sizes: Sizes | None) -> bool:
        self.sizes = sizes or self.sizes
        return sizes is not None

    def _are_disjoint(self, first: Array, second: Array) -> bool:
        """No other trace serves device arrays that overlap, so that is only noted."""
        if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
            return disjoint(first, second)
        if isinstance(first, DeviceArray) and isinstance(second, DeviceArray):
            (a, b), (c, d) = first.bounds, second.bounds
            if a < d and c < b and not disjoint(*blanks_together(first, second)):
                self.overlaps = True
        return True
