"""What all the bodies in one routine share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tensolve.codegen.cpu.control.activation import Activation
from tensolve.codegen.cpu.control.arithmetic import Arithmetic
from tensolve.codegen.cpu.control.sizes import Sizes
from tensolve.codegen.cpu.control.storage import Storage
from tensolve.codegen.cpu.examiners import ScalarWatch
from tensolve.codegen.cpu.machine import OPTIMISED
from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.ir import I32, I64, PTR, Module, Type
from tensolve.graph.nodes import Graph
from tensolve.graph.warnings import ERRORS
from tensolve.program.steps import ENTRY, Handler
from tensolve.symbolic import Atom, Expr, Symbol, as_expr


class Emitter:
    """The errors of the ``watched`` sites are recorded in the table."""

    def __init__(
        self,
        context: Context,
        extents: Iterable[Atom],
        watched: Iterable[int],
        writes_input: bool,
        takes: Sequence[Type] = (),
    ) -> None:
        self.context, self.writes_input = context, writes_input
        self.watched = frozenset(watched)
        target = context.target
        self.module = Module(target.fma, converts=target.converts_wide_integers)
        self.function = self.module.function(
            ENTRY, [PTR, PTR, *takes], I32, suffix=f'nounwind "{OPTIMISED}"'
        )
        self.activation = Activation(self.function, is_called=bool(takes))
        self.sizes = Sizes(self.activation, extents)
        self.storage = Storage(self.activation, self.sizes)
        rows = {site: as_expr(site * len(ERRORS)) for site in self.watched}
        frame = self.activation.frame
        watch = ScalarWatch(frame, rows, (), context.code) if rows else None
        self.arithmetic = Arithmetic(self.function, watch)
        self.handlers: list[Handler] = []
        self.launched: dict[Graph, list[Expr]] = {}
        """The cycles of each launch that a body makes itself."""
        self.rows: Symbol | None = None
        """The counter of the innermost loop across rows, around the present code."""

    def branch_off(self) -> Emitter:
        """Begin a routine that this one calls, on its record and a range of steps."""
        inner = Emitter(self.context, (), self.watched, self.writes_input, (I64, I64))
        inner.handlers = self.handlers
        inner.storage.slot_count = self.storage.slot_count
        return inner

    def rejoin(self, inner: Emitter) -> None:
        """Make room in the record for what that routine has turned out to need."""
        self.storage.slot_count = inner.storage.slot_count
        self.activation.words(0, inner.activation.words_bytes)
