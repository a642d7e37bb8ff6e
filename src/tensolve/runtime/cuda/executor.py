"""How a GPU gets its programs, and runs them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from tensolve.dlpack.capsules import Exported
from tensolve.dlpack.libraries import Borrowed, ordinal_of
from tensolve.driver import CudaError
from tensolve.errors import NotCompiledError
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Graph
from tensolve.program.steps import Program
from tensolve.runtime.assemble import Compiled, Function
from tensolve.runtime.cache import Executable, ProgramCache
from tensolve.runtime.cuda.execution import InPlace, OnCopies
from tensolve.runtime.cuda.gpu import Gpu, Module
from tensolve.runtime.cuda.script import ORDINAL, GpuScript
from tensolve.runtime.dispatch import Dispatcher
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.notices import Notices
from tensolve.runtime.variant import Loader
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import Condition, Symbol
from tensolve.trace import History
from tensolve.trace.devices import is_on_gpu

if TYPE_CHECKING:
    from tensolve.runtime.cuda.compiler import GpuCompiler


class MixedDevicesError(CudaError, ValueError):
    """The arrays of one call are not all where the function runs."""


class GpuExecutor:
    """For one function. ``open`` gives a GPU by its number."""

    errors: tuple[type[Exception], ...] = (CudaError,)

    def __init__(
        self, function: Function, open: Callable[[int], Gpu], device: str | None = None
    ) -> None:
        self._notices, self._open, self._device = Notices(function), open, device

    def loader(
        self, graph: Graph, options: Mapping[str, bool], on_compile: Callable[[], None]
    ) -> Loader:
        programs = cache(lambda gpu: _GpuCache(graph, options, gpu, on_compile))

        def load(sizes: Mapping[Symbol, int]) -> Executable[Module]:
            program = programs(self._open(sizes[ORDINAL])).load(sizes)
            is_there = Condition.equal(ORDINAL.expr, sizes[ORDINAL])
            return replace(program, conditions=(is_there, *program.conditions))

        return load

    def first_sizes(self, trace: Trace) -> None:
        return None

    def assembler(self, trace: Trace, reporter: Reporter) -> Compiled:
        return GpuScript(
            trace, reporter, self._notices, self._on_copies, self._in_place
        )

    def plain(self, function: Function) -> Function:
        return partial(self._on_host, function)

    def _on_copies(self, reporter: Reporter) -> OnCopies:
        return OnCopies(self._open(0), reporter)

    def _in_place(self, has_host_arrays: bool, borrowed: Borrowed) -> InPlace:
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
        return InPlace(self._open(ordinal), borrowed, _copy)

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
    executor = GpuExecutor(function, lambda _: gpu)
    with COMPILING:
        return Dispatcher(function, True, options, History(), lambda _: executor).call


class _GpuCache(ProgramCache[Module]):
    def __init__(
        self,
        graph: Graph,
        options: Mapping[str, bool],
        gpu: Gpu,
        on_compile: Callable[[], None],
    ) -> None:
        super().__init__(graph, options, gpu.target, on_compile)
        self._gpu = gpu

    def _find(self, digest: str) -> Module | None:
        return self._gpu.find(digest)

    def _compile(
        self, sizes: Mapping[Symbol, int]
    ) -> tuple[Program, dict[str, Module]]:
        program, modules = self._compiler.program_for(sizes), {}
        for routine in program.routines:
            if not (module := self._find(routine.digest)):
                self._on_compile()
            modules[routine.digest] = module or self._gpu.build(routine)
        return program, modules

    @cached_property
    def _compiler(self) -> GpuCompiler:
        from tensolve.pipeline import Options
        from tensolve.runtime.cuda.compiler import GpuCompiler

        return GpuCompiler(self._graph, Options(**self._options), self._gpu.target)


def _copy(gpu: Gpu, array: Exported) -> Exported:
    copied: Exported = _copier(gpu)(array)
    return copied


@cache
def _copier(gpu: Gpu) -> Function:
    return compile_for(gpu, lambda array: array.copy())
