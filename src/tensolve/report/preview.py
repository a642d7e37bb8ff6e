"""What a call would run on a GPU, for ``explain``. No GPU is needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tensolve.codegen.cuda.program import GpuTarget, GridLaunch, address_symbol
from tensolve.codegen.cuda.toolchain import assemble, compile_ptx, disassemble
from tensolve.dlpack.arrays import DeviceArray
from tensolve.dlpack.libraries import ordinal_of
from tensolve.driver import H100, NoDriverError
from tensolve.graph.guards import Trace
from tensolve.pipeline import Options
from tensolve.runtime.cuda.compiler import GpuCompiler
from tensolve.runtime.cuda.driver import Device
from tensolve.runtime.cuda.guards import Borrowed, Match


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
        match = Match(args, kwargs, Borrowed())
        match.passes(verdict.guards)
        sizes = verdict.sizes | {address_symbol(n): 0 for n in match.numbers}
        for index, array in match.arrays.items():
            address = array.address if isinstance(array, DeviceArray) else 0
            sizes[address_symbol(index)] = address
        card, given = H100, match.borrowed.values
        if given or device == "cuda":
            with suppress(NoDriverError):
                card = Device(ordinal_of(given[0]) if given else 0).card
        self.target = GpuTarget(card)
        compiler = GpuCompiler(verdict.graph, options, self.target)
        self.plan = compiler.plan_for(sizes)
        self.program = compiler.emit(self.plan, sizes)
        self.launches = [x for x in self.program.steps if isinstance(x, GridLaunch)]

    def llvm(self) -> str:
        return "\n".join(routine.ir for routine in self.program.routines)

    def ptx(self) -> str:
        return "\n".join(self.modules())

    def sass(self) -> str:
        cubins = (assemble(ptx, self.target.card.arch).cubin for ptx in self.modules())
        return "\n".join(map(disassemble, cubins))

    def modules(self) -> list[str]:
        return [compile_ptx(x.ir, self.target.arch) for x in self.program.routines]
