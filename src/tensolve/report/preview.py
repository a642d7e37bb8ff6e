"""What a call would run on a GPU, for ``explain``. No GPU is needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tensolve.codegen.cuda.program import GpuTarget, address_symbol
from tensolve.codegen.cuda.toolchain import assemble, compile_ptx, disassemble
from tensolve.dlpack.libraries import ordinal_of
from tensolve.driver import H100, NoDriverError
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Input
from tensolve.pipeline import Options
from tensolve.report.bindings import Bindings, bind
from tensolve.runtime.cuda.compiler import GpuCompiler
from tensolve.runtime.cuda.driver import Device
from tensolve.trace.devices import leading_to_gpu


class Preview:
    """For the card that the call would use, or else for an H100."""

    def __init__(
        self,
        verdict: Trace,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        options: Options,
        device: str | None,
    ) -> None:
        inputs = (x.index for x in verdict.graph.nodes if isinstance(x, Input))
        addresses, card, given = dict.fromkeys(inputs, 0), H100, []
        found = leading_to_gpu(verdict.guards) and bind(verdict.guards, args, kwargs)
        if isinstance(found, Bindings) and found.borrowed:
            addresses, given = addresses | found.addresses, found.borrowed.values
        sizes = verdict.sizes | {address_symbol(n): x for n, x in addresses.items()}
        if given or device == "cuda":
            with suppress(NoDriverError):
                card = Device(ordinal_of(given[0]) if given else 0).card
        self.target = GpuTarget(card)
        compiler = GpuCompiler(verdict.graph, options, self.target)
        self.plan = compiler.plan_for(sizes)
        self.program = compiler.emit(self.plan, sizes)

    def llvm(self) -> str:
        return "\n".join(routine.ir for routine in self.program.routines)

    def ptx(self) -> str:
        return "\n".join(self.modules())

    def sass(self) -> str:
        cubins = (assemble(ptx, self.target.card.arch).cubin for ptx in self.modules())
        return "\n".join(map(disassemble, cubins))

    def modules(self) -> list[str]:
        return [compile_ptx(x.ir, self.target.arch) for x in self.program.routines]
