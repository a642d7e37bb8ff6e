"""A kernel's values on one GPU thread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tensolve.codegen import ir
from tensolve.codegen.cuda import transfer
from tensolve.codegen.cuda.estimates import is_multiple
from tensolve.codegen.cuda.program import VECTOR_BYTES
from tensolve.codegen.cuda.routine import KernelBuilder
from tensolve.codegen.cuda.scatters import ATOMICS, SharedScatter
from tensolve.codegen.elementwise import Number
from tensolve.codegen.frame import Bindings, advance
from tensolve.codegen.nest import Indexing
from tensolve.codegen.values import ValueEmitter, Vector
from tensolve.codegen.watch import Watch
from tensolve.graph.nodes import Node, Unused
from tensolve.graph.warnings import ERRORS
from tensolve.index import Lookup
from tensolve.kernel.nodes import Kernel, Read, Tile, Value, Write, ordered
from tensolve.symbolic import ONE, Condition, Expr, Loop, as_expr

Loads = dict[Read, Number]


class ThreadEmitter(ValueEmitter):
    """A thread touches memory only while ``active``, and writes only if ``storing``.

    ``tiles`` has the address of this thread's copy of each tile. A kernel that
    ``is_large`` is worth another program for each case of alignment.
    """

    def __init__(
        self,
        builder: KernelBuilder,
        indexing: Indexing,
        lookups: Mapping[Lookup, Value],
    ) -> None:
        super().__init__(builder.frame, indexing, lookups)
        self.builder = builder
        self.active: ir.Value | None = None
        self.storing: ir.Value | None = None
        self.tiles: dict[Tile, ir.Value] = {}
        self.is_large = False
        self.loaded: Loads = {}
        """Reads that were started earlier, so that other work hides their wait."""

    def watch_kernel(self, kernel: Kernel) -> None:
        if self.builder.context.is_watched and kernel.sites:
            rows = {site: as_expr(site * len(ERRORS)) for site in kernel.sites}
            values = ordered([*kernel.factors, *kernel.writes])
            self.watch = Watch(self.frame, rows, values)

    def active_lanes(
        self, operands: Sequence[Number], guards: Sequence[Condition] = ()
    ) -> ir.Value | None:
        return both(super().active_lanes(operands, guards), self.active)

    def divides(self, divisor: int, value: Expr) -> bool:
        """Whether the code may count on it."""
        if value % divisor == 0:
            return True
        if not self.is_large or value.loops:
            return False
        return is_multiple(value, divisor, self.builder.context.assumptions)

    def vector_along(self, loop: Loop, width: int) -> Vector:
        """Iterations from the loop's present one, masked where they pass its end."""
        if self.divides(width, loop.extent):
            return Vector(loop, width)
        left = self.evaluate(loop.extent) - self.bindings[loop]
        count = left.intrinsic("smin", width).intrinsic("smax", 0).resize(ir.I32)
        return Vector(loop, width, self.function.vector(ir.I32, range(width)) < count)

    def read(self, read: Read) -> Number:
        return self.loaded.get(read) or transfer.load(self._elements(read, self.active))

    def write(self, write: Write) -> None:
        if isinstance(write.array, Unused):
            return
        elements = self._elements(write, both(self.active, self.storing))
        number = self.numbers[write.operands[0]]
        if write.combine is not None:
            if isinstance(write.array, SharedScatter) and write.array.is_atomic:
                op = ATOMICS[write.combine][write.dtype.kind == "u"]
                return transfer.update_atomically(elements, op, number)
            number = self.combined(write, transfer.load(elements))
        transfer.store(elements, number)

    def _elements(
        self, touch: Read | Write, mask: ir.Value | None
    ) -> transfer.Elements:
        position, guards = self.indexing.address(touch), touch.access.guards
        tests = (self.indexing.of(guard.value) for guard in guards)
        vector, lanes, slope = self.vector, 1, None
        if vector and any(vector.loop in x.loops for x in (position, *tests)):
            lanes, slope = vector.width, position.slope(vector.loop)
            mask = both(mask, vector.mask)
        if slope is None:
            spread = self.spread(position) if lanes > 1 else self.bound(position)

            def address(lane: int) -> ir.Value:
                bindings = {atom: x.extract(lane) for atom, x in spread.items()}
                return self._address(touch.array, position, bindings)
        else:
            start = self._address(touch.array, position, self.bound(position))
            step = self.evaluate(slope)

            def address(lane: int) -> ir.Value:
                return advance(start, step * lane, touch.dtype)

        is_dense = lanes == 1 or slope == ONE
        is_aligned = is_dense and self._is_aligned(touch.array, position, lanes)
        mask = self.holds(guards, mask)
        return transfer.Elements(
            self.function, touch.dtype, lanes, address, is_dense, mask, is_aligned
        )

    def _is_aligned(self, array: Node | Tile, position: Expr, lanes: int) -> bool:
        """A vector starts at a multiple of its lanes, so the rest of it decides."""
        if self.vector is None or lanes == 1:
            return False
        size = array.dtype.itemsize
        offset = (position - self.vector.loop.expr) * size
        if not isinstance(array, Tile):
            context = self.builder.context
            offset += context.addresses.get(context.buffer(array), 0)
        steps = self.frame.weights(offset).values()
        return all(self.divides(min(lanes * size, VECTOR_BYTES), x) for x in steps)

    def _address(self, array: Node | Tile, position: Expr, at: Bindings) -> ir.Value:
        if isinstance(array, Tile):
            steps = self.frame.evaluate(position, at)
            return advance(self.tiles[array], steps, array.dtype)
        return self.frame.element(self.builder.context.buffer(array), position, at)


def both(first: ir.Value | None, second: ir.Value | None) -> ir.Value | None:
    """Two masks as one; None stands for a mask that always holds."""
    if first is None or second is None:
        return second if first is None else first
    return first & second
