"""Guards as instructions.

A device array is borrowed, and stands behind a NumPy header with its address and
layout. The instructions for arrays then serve it too, since none reads an element.
"""

import operator
from typing import Any, assert_never

import numpy as np

from tensolve.dlpack.libraries import Borrowed
from tensolve.graph.dtypes import TWINS
from tensolve.graph.guards import (
    Attribute,
    BindArray,
    BindInteger,
    BindScalar,
    CallForm,
    Computed,
    Define,
    Disjoint,
    Equals,
    Fixed,
    Guard,
    HasType,
    Holds,
    Is,
    Item,
    Source,
    Weak,
    Writable,
)
from tensolve.runtime import abi, support
from tensolve.runtime.bytecode import Cell, Op
from tensolve.runtime.operands import Memory, Operands
from tensolve.trace.devices import is_on_gpu

_SECOND_TYPE: dict[str, type] = {"float64": float, **TWINS}


class Guards:
    """Emits guards, and remembers the inputs that they bind."""

    def __init__(self, operands: Operands) -> None:
        self._operands, self._writer = operands, operands.writer
        self.inputs: dict[int, Memory] = {}
        self.written: set[int] = set()
        self.borrowed: Cell | None = None
        """The call's ``Borrowed``, if it has device arrays."""
        self.on_device: set[int] = set()
        self.deferred: list[Disjoint] = []
        """No other trace serves device arrays that overlap, so that is an error."""
        self._headers: dict[Source, Cell] = {}

    def emit(self, guard: Guard) -> None:
        operands, writer = self._operands, self._writer
        match guard:
            case CallForm(positional, keywords, function, code):
                names = writer.object(keywords) if keywords else writer.number(0)
                writer.emit(Op.FORM, writer.number(positional), names)
                operands.keywords = {k: n for n, k in enumerate(keywords, positional)}
                if function is not None:
                    self.emit(Is(Attribute(Fixed(function), "__code__"), code))
            case Is(Computed(function, (source,)), True) if function is is_on_gpu:
                self._borrow(source)
            case Is(Computed(operator.is_, pair), bool(same)):
                op = Op.SAME if same else Op.DIFFERENT
                writer.emit(op, *map(operands.source, pair))
            case Is(Item(Fixed(scope), str(name)), expected) if type(scope) is dict:
                self._has_entry(scope, name, self._object(expected))
            case Is(
                Computed(operator.contains, (Fixed(scope), Fixed(str(name)))), False
            ) if type(scope) is dict:
                self._has_entry(scope, name, writer.number(0))
            case Is(source, expected):
                writer.emit(Op.SAME, operands.source(source), self._object(expected))
            case HasType(source, expected):
                self._has_type(operands.source(source), expected, expected)
            case Equals(source, expected):
                writer.emit(Op.EQUALS, operands.source(source), writer.object(expected))
            case BindArray():
                self._bind_array(guard)
            case BindScalar():
                self._bind_scalar(guard)
            case BindInteger(source, symbol):
                operands.bind(symbol, writer.compute(Op.UNBOX, operands.source(source)))
            case Define(symbol, value):
                operands.bind(symbol, operands.size(value))
            case Holds(condition):
                operands.require(condition)
            case Writable(index):
                self.written.add(index)
                writer.emit(Op.WRITABLE, self.inputs[index].owner, self._item(index))
            case Disjoint(first, second):
                if {first, second} <= self.on_device:
                    self.deferred.append(guard)
                elif self.on_device.isdisjoint((first, second)):
                    self.require_disjoint(guard)
            case _:
                assert_never(guard)

    def require_disjoint(self, guard: Disjoint) -> None:
        pair = guard.first, guard.second
        self._writer.emit(
            Op.DISJOINT,
            self._writer.object(support.disjoint),
            *map(self._item, pair),
            *(self.inputs[index].owner for index in pair),
        )

    def _borrow(self, source: Source) -> None:
        """It raises, and so fails, unless the source is a usable device array."""
        writer, value = self._writer, self._operands.source(source)
        if self.borrowed is None:
            self.borrowed = writer.call(Borrowed)
        self._headers[source] = writer.call(Borrowed.header, self.borrowed, value)

    def _item(self, index: int) -> Cell:
        return self._writer.number(self.inputs[index].dtype.itemsize)

    def _object(self, expected: Any) -> Cell:
        if type(expected) is Weak:
            return self._operands.source(expected)
        return self._writer.object(expected)

    def _has_entry(self, scope: dict[str, Any], name: str, expected: Cell) -> None:
        """Most guards are on globals, builtins and NumPy's names, so one step each."""
        writer = self._writer
        writer.emit(Op.HAS_ENTRY, writer.object(scope), writer.object(name), expected)

    def _has_type(self, thing: Cell, either: type | Weak, or_else: type | Weak) -> None:
        self._writer.emit(Op.HAS_TYPE, thing, *map(self._object, (either, or_else)))

    def _bind_array(self, guard: BindArray) -> None:
        operands, writer = self._operands, self._writer
        array, rank = operands.source(guard.source), writer.number(len(guard.shape))
        if guard.source in self._headers:
            array = self._headers[guard.source]
            self.on_device.add(guard.index)
        data = writer.compute(Op.ARRAY, array, writer.object(guard.dtype), rank)
        self.inputs[guard.index] = Memory(array, data, guard.dtype)
        operands.match_shape(array, guard.shape)
        shift = writer.number(guard.dtype.itemsize.bit_length() - 1)
        for axis, stride in enumerate(guard.strides):
            if symbol := operands.unbound(stride):
                actual = writer.compute(Op.STRIDE, array, writer.number(axis), shift)
                if symbol.low is not None:
                    # Only a stride that is never taken survives being raised.
                    actual = writer.compute(
                        Op.MAXIMUM, actual, writer.number(symbol.low)
                    )
                operands.bind(symbol, actual)
        for axis, stride in enumerate(guard.strides):
            expected = operands.size(stride)
            writer.emit(Op.HAS_STRIDE, array, writer.number(axis), shift, expected)

    def _bind_scalar(self, guard: BindScalar) -> None:
        scalar = self._operands.source(guard.source)
        usual = np.dtype(guard.dtype.name).type
        self._has_type(scalar, usual, _SECOND_TYPE.get(guard.dtype.name, usual))
        # Scalars never change, so kernels read the number inside the object.
        offset = self._writer.number(abi.Object.payload.offset)
        data = self._operands.arithmetic(Op.ADD, scalar, offset)
        self.inputs[guard.index] = Memory(scalar, data, guard.dtype)
