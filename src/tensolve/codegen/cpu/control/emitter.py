"""What all the bodies in one routine share."""

from collections.abc import Iterable

from tensolve.codegen.cpu.control.activation import Activation
from tensolve.codegen.cpu.control.arithmetic import Arithmetic
from tensolve.codegen.cpu.control.sizes import Sizes
from tensolve.codegen.cpu.control.storage import Storage
from tensolve.codegen.cpu.machine import OPTIMISED
from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.ir import I32, PTR, Module
from tensolve.codegen.watch import ScalarWatch
from tensolve.graph.warnings import ERRORS
from tensolve.program.steps import ENTRY, Handler
from tensolve.symbolic import Atom, as_expr


class Emitter:
    """The errors of the ``watched`` sites are recorded in the table."""

    def __init__(
        self, context: Context, extents: Iterable[Atom], watched: Iterable[int]
    ) -> None:
        self.context = context
        self.module = Module(context.target.fma)
        self.function = self.module.function(
            ENTRY, [PTR, PTR], I32, suffix=f'nounwind "{OPTIMISED}"'
        )
        self.activation = Activation(self.function)
        self.sizes = Sizes(self.activation, extents)
        self.storage = Storage(self.activation, self.sizes)
        rows = {site: as_expr(site * len(ERRORS)) for site in watched}
        watch = ScalarWatch(self.activation.frame, rows, ()) if rows else None
        self.arithmetic = Arithmetic(self.function, watch)
        self.handlers: list[Handler] = []
