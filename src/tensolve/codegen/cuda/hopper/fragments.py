"""A group's values at the elements that one consumer thread holds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import numpy as np

from tensolve.codegen import elementwise, ir
from tensolve.codegen.cuda import transfer
from tensolve.codegen.cuda.hopper import ptx
from tensolve.codegen.cuda.hopper.block import Block, Corner
from tensolve.codegen.cuda.hopper.layouts import Index, RegisterTile, by_thread
from tensolve.codegen.cuda.hopper.online import Weight
from tensolve.codegen.cuda.values import ThreadEmitter, both
from tensolve.graph.dtypes import is_half
from tensolve.kernel.nodes import Apply, Read, Value, Write
from tensolve.layout import Holder
from tensolve.symbolic import Loop

_TINY = 2.0**-64


class Fragments(ThreadEmitter):
    """An ``Index`` counts from the thread's first element of the present tile.

    Each value is computed once for each row and column that it follows.
    """

    def __init__(self, block: Block, thread: ir.Value) -> None:
        design = block.design
        super().__init__(block.builder, design.indexing, design.group.lookups)
        self.block, self.design = block, design
        self._thread = thread
        self._rows, self._axes = frozenset(design.row_loops), design.group.axes
        self._known: dict[tuple[Value, int, int], ir.Value] = {}
        self._starts: dict[Loop, ir.Value] = {}
        self._remaining: dict[Loop, ir.Value] = {}
        self._run = 1

    def begin_item(self, corner: Corner, tile: RegisterTile) -> None:
        self.bindings.update({x: corner[x].resize(ir.I64) for x in self.design.batch})
        start = corner[self.design.row] + self._offset(tile, 0)
        self._begin(self.design.row, start)

    def begin_tile(self, axis: Loop, corner: Corner, tile: RegisterTile) -> None:
        self._begin(axis, corner[axis] + self._offset(tile, 1))
        self._run = tile.layout.vector_length

    def _offset(self, tile: RegisterTile, axis: int) -> ir.Value:
        return by_thread(self._thread, lambda bit: tile.index(Holder(bit, 0))[axis])

    def _begin(self, loop: Loop, start: ir.Value) -> None:
        self._starts[loop] = start
        self._remaining[loop] = (self.block.size(loop.extent) - start).resize(ir.I32)

    def is_inside(self, loop: Loop, offset: int) -> ir.Value:
        return self._remaining[loop] > offset

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For values that hold only for a while, such as one turn of a loop."""
        known = dict(self._known)
        yield
        self._known = known

    def define(self, value: Value, index: Index, number: ir.Value) -> None:
        self._known[self._key(value, index)] = number

    def at(self, value: Value, index: Index) -> ir.Value:
        key = self._key(value, index)
        if key not in self._known:
            self._known[key] = self._compute(value, key[1:])
        return self._known[key]

    def put(self, write: Value, index: Index) -> None:
        """Store one element straight to global memory."""
        self._prepare(write, index)
        self.compute(write)

    def axis_of(self, value: Value) -> Loop | None:
        return next((axis for axis in self._axes if axis in value.loops), None)

    def _key(self, value: Value, index: Index) -> tuple[Value, int, int]:
        row = 0 if self._rows.isdisjoint(value.loops) else index[0]
        return value, row, index[1] if self.axis_of(value) else 0

    def _compute(self, value: Value, index: Index) -> ir.Value:
        axis = self.axis_of(value)
        match value:
            case Weight(operands=(x, shift)):
                return decay(self.at(x, index) - self.at(shift, index))
            case Apply(op="divide", operands=(a, b)) if is_half(value.dtype):
                if axis and axis not in b.loops:
                    return self.at(self._by_reciprocal(a, b), index)
            case Read() if axis:
                if self.block.matrices.is_in_runs(value, axis, self._run):
                    return self._read_run(value, index)
        self._prepare(value, index)
        self.compute(value)
        return self.numbers[value][0]

    def _prepare(self, value: Value, index: Index) -> None:
        """Make the operands, the loops and the mask those of one element."""
        self.numbers.update({x: (self.at(x, index),) for x in value.operands})
        offsets = {}
        if not self._rows.isdisjoint(value.loops):
            offsets[self.design.row] = index[0]
        if axis := self.axis_of(value):
            offsets[axis] = index[1]
        if isinstance(value, Read | Write):
            # Added last, an offset folds into the address.
            for loop, offset in offsets.items():
                self.bindings[loop] = self._starts[loop].resize(ir.I64) + offset
            inside = (self.is_inside(loop, k) for loop, k in offsets.items())
            self.active = reduce(both, inside, None)
        elif not isinstance(value, Apply):
            # Widened last, positions are compared in 32 bits.
            for loop, offset in offsets.items():
                self.bindings[loop] = (self._starts[loop] + offset).resize(ir.I64)

    def _read_run(self, read: Read, index: Index) -> ir.Value:
        """Load all the elements of a register at once."""
        row, first = index[0], index[1] - index[1] % self._run
        self._prepare(read, (row, first))
        size, kind = read.dtype.itemsize, elementwise.storage(read.dtype)
        whole = np.dtype(f"u{size * self._run}")
        (word,) = transfer.load(replace(self._elements(read, self.active), dtype=whole))
        for item in range(self._run):
            bits = (word >> 8 * size * item).resize(kind.as_kind("uint")).bitcast(kind)
            self.define(
                read, (row, first + item), *elementwise.unpack(read.dtype, [bits])
            )
        return self.at(read, index)

    def _by_reciprocal(self, a: Value, b: Value) -> Value:
        """A 16-bit quotient with one division for each row: float32 has bits to spare.

        Both sides of a tiny divisor are scaled, so that its reciprocal is finite.
        """
        terms = self.design.group.terms
        size, tiny = terms.single("absolute", b), terms.number(_TINY)
        is_tiny = terms.apply("less", np.dtype(bool), size, tiny)
        choices = terms.number(1 / _TINY), terms.number(1)
        scale = terms.apply("where", size.dtype, is_tiny, *choices)
        scaled = terms.single("multiply", b, scale)
        reciprocal = terms.single("divide", terms.number(1), scaled)
        quotient = terms.single(
            "multiply", terms.single("multiply", a, scale), reciprocal
        )
        return terms.cast(quotient, a.dtype)


def decay(exponent: ir.Value) -> ir.Value:
    """``exp`` of a number that is not positive, in two instructions."""
    return ptx.exp2(exponent * math.log2(math.e))
