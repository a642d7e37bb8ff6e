"""How the CPU gets its programs, and runs them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from tensolve.codegen.cpu.target import host
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Graph
from tensolve.graph.warnings import WATCHFUL
from tensolve.program.steps import Program
from tensolve.runtime import compile_queue, loader
from tensolve.runtime.assemble import Compiled, Function
from tensolve.runtime.bytecode import Cell, Op
from tensolve.runtime.cache import Executable, ProgramCache
from tensolve.runtime.cpu.reporting import Reporting
from tensolve.runtime.cpu.steps import CpuSteps
from tensolve.runtime.loader import Library
from tensolve.runtime.variant import Loader
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import Symbol

if TYPE_CHECKING:
    from tensolve.pipeline import Compiler


class CpuExecutor:
    errors: tuple[type[Exception], ...] = ()

    def loader(
        self, graph: Graph, options: Mapping[str, bool], on_compile: Callable[[], None]
    ) -> Loader:
        return _CpuCache(graph, options, host(), on_compile).load

    def first_sizes(self, trace: Trace) -> Mapping[Symbol, int]:
        return trace.sizes | ({WATCHFUL: 0} if trace.warnings else {})

    def assembler(self, trace: Trace, reporter: Reporter) -> Compiled:
        return CpuScript(trace, reporter)

    def plain(self, function: Function) -> Function:
        return function


CPU = CpuExecutor()


class _CpuCache(ProgramCache[Library]):
    def _find(self, digest: str) -> Library | None:
        return loader.find(digest, host())

    def _compile(
        self, sizes: Mapping[Symbol, int]
    ) -> tuple[Program, dict[str, Library]]:
        batch = loader.Batch(host(), self._on_compile)
        try:
            program = self._compiler.program_for(sizes, batch.add)
            for routine in program.routines:  # A remembered program announces none.
                batch.add(routine)
            return program, batch.libraries()
        finally:
            compile_queue.close()

    @cached_property
    def _compiler(self) -> Compiler:
        from tensolve.pipeline import Compiler, Options

        return Compiler(self._graph, Options(**self._options), host())


class CpuScript(Compiled):
    def _bind_state(self) -> None:
        if self.guards.on_device:
            raise AssertionError("the CPU cannot read a device array")
        writer, reporter = self.writer, self._reporter
        if self._trace.warnings:
            countdown = writer.number(ctypes.addressof(reporter.countdown))
            writer.object(reporter)
            self.operands.bind(WATCHFUL, writer.compute(Op.COUNT_DOWN, countdown))

    def _run(self, program: Executable[Library]) -> Cell:
        can_restart = any(WATCHFUL in x.value.atoms for x in program.conditions)
        restart = self._restart if can_restart else None
        reporting = Reporting(self.writer, self._reporter, restart)
        steps = CpuSteps(
            self.operands, self.guards, program.routines, self._exits, reporting
        )
        steps.emit(program.steps)
        return self.operands.source(self._trace.result)
