"""A CPU routine under construction: its frame, its scratch memory, its arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.frame import Bindings, Frame, advance
from tensolve.codegen.geometry import round_up
from tensolve.codegen.ir import I64, PTR, Module, Type, Value
from tensolve.codegen.watch import Watch
from tensolve.graph.nodes import Node
from tensolve.kernel.nodes import Kernel, Literal, Tile
from tensolve.kernel.nodes import Value as KernelValue
from tensolve.plan.split_k import SplitK
from tensolve.program.steps import ENTRY, Buffer, Code, Launch, Routine
from tensolve.symbolic import ZERO, Expr, product

CACHE_LINE = 64

_REACH = 16
"""A stencil's steps are compiled in; longer ones, like a loop's lag, are passed."""


@dataclass(frozen=True)
class Context:
    """What all routines of one program share. ``routines`` collects them."""

    target: Target
    buffer: Callable[[Node], Buffer]
    split_k: Mapping[Kernel, SplitK]
    on_routine: Callable[[Routine], None]
    routines: dict[str, Routine] = field(default_factory=dict)
    passed: dict[Literal, tuple[Expr, ...]] = field(default_factory=dict)
    """The parameters that stand for a literal, if it is not to be compiled in."""
    rows: Mapping[int, Expr] = field(default_factory=dict)
    """The parameter that stands for each site, if the present kernel is watched."""

    def code(self, routine: Routine) -> Code:
        self.routines[routine.digest] = routine
        self.on_routine(routine)
        return Code(routine.digest)


class RoutineBuilder:
    """After its parameters, a routine takes by default what a ``Launch`` passes."""

    def __init__(
        self,
        context: Context,
        takes: Sequence[Type] = (I64, I64, PTR),
        returns: Type | None = None,
    ) -> None:
        self.context, self.target = context, context.target
        self._module = Module(
            self.target.fma,
            quiet=self.target.quiet_comparisons,
            converts=self.target.converts_wide_integers,
        )
        self.function = self._module.function(ENTRY, [PTR, *takes], returns)
        parameters, self.begin, self.end, self._scratch, *_ = self.function.arguments
        self.frame = Frame(self.function, parameters, _REACH)
        self.tiles: dict[Tile, Value] = {}
        self._scratch_bytes = ZERO

    def reserve(self, size: Expr) -> Value:
        """``size`` bytes of the thread's scratch memory, on a cache line."""
        start = self.frame.parameter(self._scratch_bytes)
        self._scratch_bytes += round_up(size, CACHE_LINE)
        with self.function.prologue():
            return self._scratch.at(start)

    def allocate_tile(self, tile: Tile, copies: int) -> None:
        """Make room for a tile, unless it has some."""
        if tile not in self.tiles:
            size = product(tile.shape) * tile.dtype.itemsize
            self.tiles[tile] = self.reserve(size * copies)

    def element(self, array: Node | Tile, position: Expr, bindings: Bindings) -> Value:
        if not isinstance(array, Tile):
            return self.frame.element(self.context.buffer(array), position, bindings)
        self.allocate_tile(array, 1)
        steps = self.frame.evaluate(position, bindings)
        return advance(self.tiles[array], steps, array.dtype)

    def watch(self, values: Sequence[KernelValue]) -> Watch | None:
        rows = self.context.rows
        if not rows:
            return None
        from tensolve.codegen.cpu.examiners import CallingWatch

        return CallingWatch(self.frame, rows, values, self.context.code)

    def code(self, result: Value | None = None) -> Code:
        self.function.ret(result)
        return self.context.code(Routine.of(str(self._module)))

    def launch(self, units: Expr, work: Expr) -> Launch:
        code = self.code()
        return Launch(code, self.frame.parameters, units, work, self._scratch_bytes)
