"""Where a routine's arrays are: in registers, on the stack, in slots, or the script's.

A *slot* keeps its block from step to step, and grows when an array needs more. An
array moves from one slot to another by a swap of their blocks.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tensolve.codegen import elementwise
from tensolve.codegen.cpu.control.activation import Activation, load, store
from tensolve.codegen.cpu.control.arithmetic import opaque_if_constant
from tensolve.codegen.cpu.control.sizes import Sizes
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.representation import register
from tensolve.codegen.frame import advance
from tensolve.codegen.ir import I64, PTR, U64, Value, Variable
from tensolve.graph.nodes import DType, Node, Shape
from tensolve.graph.strides import dense_strides
from tensolve.index import typical
from tensolve.plan.control.small import is_small
from tensolve.program import activation as layout
from tensolve.program.steps import Buffer, Pointer
from tensolve.symbolic import ONE, ZERO, Expr, ExprLike, product, total

Index: TypeAlias = tuple[int, ...]

Registers: TypeAlias = dict[Index, Number]
"""A small array's elements, in row-major order."""


class Region:
    """Memory at a fixed address: a buffer of the script's, or so many elements."""

    def __init__(self, tag: int, address: Value, holds: Buffer | Expr) -> None:
        self.tag, self._address, self.holds = tag, address, holds

    def address(self) -> Value:
        return self._address


class Slot:
    """``size_class`` keeps small arrays from tying up large blocks."""

    def __init__(self, tag: int, number: int, size_class: int, data: Variable) -> None:
        self.tag, self.number, self.size_class = tag, number, size_class
        self.data = data

    def address(self) -> Value:
        return self.data.get()


class Memory(NamedTuple):
    """An array, or a window on one. ``start`` and ``strides`` count elements."""

    region: Region | Slot
    dtype: DType
    start: Expr
    strides: tuple[Expr, ...]

    def offset(self, at: Sequence[ExprLike]) -> Expr:
        steps = (stride * x for stride, x in zip(self.strides, at, strict=True))
        return total((self.start, *steps))


Stored: TypeAlias = Registers | Memory


def slot_of(array: Stored) -> Slot | None:
    region = array.region if isinstance(array, Memory) else None
    return region if isinstance(region, Slot) else None


def indices(shape: Shape) -> Iterator[Index]:
    return itertools.product(*(range(extent.constant or 0) for extent in shape))


def assign(variables: Sequence[Variable], number: Number) -> None:
    for variable, part in zip(variables, opaque_if_constant(number), strict=True):
        variable.set(part)


class Storage:
    """``in_use`` has the slots that hold an array at the point being written."""

    def __init__(self, activation: Activation, sizes: Sizes) -> None:
        self._activation, self._sizes = activation, sizes
        self._function = activation.function
        self.slots: list[Slot] = []
        self.slot_count = layout.SCRATCH_SLOT + 1
        """In the record, which has those of the routines that this one calls too."""
        self.in_use: set[Slot] = set()

    def given(self, buffer: Buffer) -> Region:
        address = self._activation.frame.parameter(Pointer(buffer, ZERO))
        return Region(self._activation.aliases.new(), address, buffer)

    def variables(self, dtype: DType) -> list[Variable]:
        """One for each part of a scalar, with no value yet."""
        with self._function.prologue():
            nothing = self._function.poison(register(dtype))
            return [Variable(nothing) for _ in range(elementwise.part_count(dtype))]

    def on_stack(self, shape: Shape, dtype: DType, strides: Shape) -> Memory:
        parts = product(shape).constant_term * elementwise.part_count(dtype)
        address = self._function.stack(elementwise.storage(dtype), max(parts, 1))
        region = Region(self._activation.aliases.new(), address, product(shape))
        return Memory(region, dtype, ZERO, strides)

    def allocate(self, buffer: Buffer) -> Memory:
        provide = self.on_stack if is_small(buffer.shape) else self.in_slot
        return provide(buffer.shape, buffer.dtype, buffer.strides)

    def in_memory(self, array: Stored, node: Node) -> Memory:
        if isinstance(array, Memory):
            return array
        memory = self.on_stack(node.shape, node.dtype, dense_strides(node.shape))
        return self.write(memory, array)

    def to_slot(self, array: Stored, node: Node, strides: Shape) -> Slot:
        """That of an array which is in one, or else of a copy of a small one."""
        if slot := slot_of(array):
            return slot
        shape = node.shape
        if not is_small(shape):  # A loop has left it on the stack, under other sizes.
            assert isinstance(array, Memory) and isinstance(array.region, Region)
            assert isinstance(array.region.holds, Expr)
            shape, strides = (array.region.holds,), (ONE,)
            array = array._replace(strides=strides)
        elements = self.read(array, shape)
        memory = self.write(self.in_slot(shape, node.dtype, strides), elements)
        return self.to_slot(memory, node, strides)

    def in_slot(self, shape: Shape, dtype: DType, strides: Shape) -> Memory:
        slot = self.take(shape, dtype)
        size = self._sizes.exact(product(shape) * dtype.itemsize)
        capacity = self._read(slot, layout.CAPACITY).resize(U64)
        with self._function.when(capacity <= size, rare=True):
            self._activation.ask(layout.Service.GROW, self._field(slot, 0), size)
            self.refresh(slot)
        return Memory(slot, dtype, ZERO, strides)

    def take(self, shape: Shape, dtype: DType) -> Slot:
        """A free slot, whatever its block. A new one has what the script lends."""
        size_class = (typical(product(shape)) * dtype.itemsize).bit_length()
        free = (x for x in self.slots if x not in self.in_use)
        slot = next((x for x in free if x.size_class == size_class), None)
        if slot is None:
            number = self.slot_count
            self.slot_count += 1
            with self._function.prologue():
                data = Variable(self._function.constant(PTR, 0))
                slot = Slot(self._activation.aliases.new(), number, size_class, data)
                self.refresh(slot)
            self.slots.append(slot)
        self.in_use.add(slot)
        return slot

    def release(self, array: Stored) -> None:
        if slot := slot_of(array):
            self.in_use.discard(slot)

    def refresh(self, slot: Slot) -> None:
        """Call this when the runtime has given the slot another block."""
        slot.data.set(load(self._field(slot, layout.DATA), PTR, self._activation.tag))

    def move(self, targets: Sequence[Slot], sources: Sequence[Slot]) -> None:
        """Swap until each target has the block that its source had."""
        pending = list(sources)
        for position, target in enumerate(targets):
            if (source := pending[position]) is not target:
                self._swap(source, target)
                pending = [source if x is target else x for x in pending]

    def _swap(self, first: Slot, second: Slot) -> None:
        tag = self._activation.tag
        self._activation.aliases.join(first.tag, second.tag)
        for field in (layout.OWNER, layout.DATA, layout.CAPACITY):
            ours, theirs = self._read(first, field), self._read(second, field)
            store(self._field(first, field), theirs, tag)
            store(self._field(second, field), ours, tag)
        data = first.data.get()
        first.data.set(second.data.get())
        second.data.set(data)

    def _field(self, slot: Slot, field: int) -> Value:
        return self._activation.at(layout.slot_offset(slot.number) + field)

    def _read(self, slot: Slot, field: int) -> Value:
        return load(self._field(slot, field), I64, self._activation.tag)

    def address(self, memory: Memory, offset: Expr) -> Value:
        base = memory.region.address()
        if offset == 0:
            return base
        return advance(base, self._sizes.wrapping(offset), memory.dtype)

    def load(self, memory: Memory, offset: Expr) -> Number:
        kind, tag = elementwise.storage(memory.dtype), memory.region.tag
        parts = [load(x, kind, tag) for x in self._parts(memory, offset)]
        return elementwise.unpack(memory.dtype, parts)

    def store(self, memory: Memory, offset: Expr, number: Number) -> None:
        parts = elementwise.pack(memory.dtype, opaque_if_constant(number))
        for address, part in zip(self._parts(memory, offset), parts, strict=True):
            store(address, part, memory.region.tag)

    def _parts(self, memory: Memory, offset: Expr) -> list[Value]:
        first = self.address(memory, offset)
        if memory.dtype.kind != "c":
            return [first]
        return [first, first.at(1, elementwise.storage(memory.dtype))]

    def read(self, array: Stored, shape: Shape) -> Registers:
        if not isinstance(array, Memory):
            return array
        return {at: self.load(array, array.offset(at)) for at in indices(shape)}

    def write(self, memory: Memory, elements: Registers) -> Memory:
        for at, number in elements.items():
            self.store(memory, memory.offset(at), number)
        return memory
