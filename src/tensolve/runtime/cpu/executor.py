"""How the CPU gets its programs."""

from typing import Any

from tensolve.codegen.cpu.target import Target, host
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Graph
from tensolve.graph.warnings import WATCHFUL
from tensolve.importing import import_lasting
from tensolve.program.steps import Program
from tensolve.runtime import compile_queue, loader, lock
from tensolve.runtime.cache import Sizes
from tensolve.runtime.cpu.script import CpuScript
from tensolve.runtime.variant import Executor
from tensolve.runtime.warnings import Reporter


class CpuExecutor(Executor):
    def assembler(self, trace: Trace, reporter: Reporter) -> CpuScript:
        return CpuScript(trace, reporter)

    def first_sizes(self, trace: Trace) -> Sizes:
        return trace.sizes | ({WATCHFUL: 0} if trace.warnings else {})

    def _target(self, sizes: Sizes) -> Target:
        return host()

    def _compiler_for(self, graph: Graph, target: Target) -> Any:
        import_lasting("tensolve.pipeline")
        from tensolve.pipeline import Compiler, Options

        return Compiler(graph, Options(**self.options), target)

    def _find(self, digest: str, sizes: Sizes) -> loader.Library | None:
        return loader.find(digest, host())

    def _compile(self, graph: Graph, sizes: Sizes) -> tuple[Program, dict[str, Any]]:
        batch = loader.Batch(host())
        try:
            lock.pause_collector()
            program = self._compiler(graph, host()).program_for(sizes, batch.add)
            return program, batch.libraries(program.routines)
        finally:
            self.compiles += batch.compiles
            compile_queue.close()
