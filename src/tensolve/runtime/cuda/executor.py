"""How a GPU gets its programs, and which GPU a call runs on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from tensolve.codegen.cuda.program import GpuTarget
from tensolve.dlpack.libraries import Borrowed, ordinal_of
from tensolve.driver import CudaError
from tensolve.errors import NotCompiledError
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Graph
from tensolve.program.steps import Program
from tensolve.runtime.assemble import Function
from tensolve.runtime.cache import Sizes
from tensolve.runtime.cuda.execution import InPlace, OnCopies
from tensolve.runtime.cuda.gpu import Gpu, Module
from tensolve.runtime.cuda.script import ORDINAL, GpuScript
from tensolve.runtime.dispatch import Dispatcher
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.notices import Notices
from tensolve.runtime.variant import Executor
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import Condition
from tensolve.trace import History
from tensolve.trace.devices import is_on_gpu


class MixedDevicesError(CudaError, ValueError):
    """The arrays of one call are not all where the function runs."""


class GpuExecutor(Executor):
    """``open`` gives a GPU by its number, and ``device`` is the decorator's."""

    errors = (CudaError,)

    def __init__(
        self,
        options: Mapping[str, bool],
        function: Function,
        open: Callable[[int], Gpu],
        device: str | None = None,
    ) -> None:
        super().__init__(options)
        self._notices, self._open, self._device = Notices(function), open, device

    def assembler(self, trace: Trace, reporter: Reporter) -> GpuScript:
        return GpuScript(trace, reporter, self._notices, self._begin)

    def plain(self, function: Function) -> Function:
        return partial(self._on_host, function)

    def _target(self, sizes: Sizes) -> GpuTarget:
        return self._open(sizes[ORDINAL]).target

    def _compiler_for(self, graph: Graph, target: GpuTarget) -> Any:
        from tensolve.pipeline import Options
        from tensolve.runtime.cuda.compiler import GpuCompiler

        return GpuCompiler(graph, Options(**self.options), target)

    def _find(self, digest: str, sizes: Sizes) -> Module | None:
        return self._open(sizes[ORDINAL]).find(digest)

    def _compile(self, graph: Graph, sizes: Sizes) -> tuple[Program, dict[str, Any]]:
        gpu, modules = self._open(sizes[ORDINAL]), {}
        compiler = self._compiler(graph, gpu.target)
        program = compiler.emit(compiler.plan_for(sizes), sizes)
        for routine in program.routines:
            module = gpu.find(routine.digest)
            self.compiles += module is None
            modules[routine.digest] = module or gpu.build(routine)
        is_there = Condition.equal(ORDINAL.expr, sizes[ORDINAL])
        return replace(program, conditions=(is_there, *program.conditions)), modules

    def _begin(
        self, reporter: Reporter, has_host_arrays: bool, borrowed: Borrowed | None
    ) -> OnCopies | InPlace:
        if borrowed is None:
            return OnCopies(self._open(0), reporter)
        ordinal, *others = sorted({ordinal for _, ordinal in borrowed.places})
        if others or has_host_arrays:
            places = [f"GPU {n}" for n in (ordinal, *others)]
            listed = " and on ".join(places + ["the host"] * has_host_arrays)
            raise MixedDevicesError(
                f"{self._notices.name} uses arrays on {listed}: "
                "move them all to one device"
            )
        if self._device in ("cpu", "cuda-sim"):
            raise MixedDevicesError(
                f"{self._notices.name} has device={self._device!r}, which takes NumPy "
                f"arrays, and got arrays on GPU {ordinal}"
            )
        return InPlace(self._open(ordinal), borrowed, _copier)

    def _on_host(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        borrowed = Borrowed()

        def on_host(value: Any) -> Any:
            if type(value) in (tuple, list):
                items = list(map(on_host, value))
                same = all(new is old for new, old in zip(items, value, strict=True))
                return value if same else type(value)(items)
            if not is_on_gpu(value):
                return value
            array = borrowed[value]
            host = self._open(ordinal_of(value)).download(array, borrowed.stream)
            host.flags.writeable = array.writable
            return host

        keywords = {name: on_host(value) for name, value in kwargs.items()}
        result = function(*on_host(args), **keywords)
        if borrowed.values:
            why = "tracing it raised an error", "try it on NumPy arrays"
            raise NotCompiledError(self._notices.refusal(*why).text)
        return result


def compile_for(gpu: Gpu, function: Function, **options: bool) -> Function:
    """As a strict ``jit`` whose every call runs on this GPU."""
    executor = GpuExecutor(options, function, lambda _: gpu)
    with COMPILING:
        return Dispatcher(function, True, History(), lambda _: executor).call


@cache
def _copier(gpu: Gpu) -> Function:
    return compile_for(gpu, lambda array: array.copy())
