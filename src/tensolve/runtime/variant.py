"""A trace made callable: its script, and the programs that it has needed so far."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Graph
from tensolve.runtime import assemble, support
from tensolve.runtime.assemble import Compiled, Function
from tensolve.runtime.bytecode import Script
from tensolve.runtime.cache import MOST_PROGRAMS, Executable, all_hold
from tensolve.runtime.entry import entry
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.warnings import Reporter
from tensolve.signals import interruptible
from tensolve.symbolic import Symbol

Loader: TypeAlias = Callable[[Mapping[Symbol, int]], Executable[Any]]
"""Gives a program whose conditions hold for some sizes."""


class Executor(Protocol):
    """All that the runtime knows of a kind of device."""

    errors: tuple[type[Exception], ...]
    """What the device may raise through no fault of ours."""

    def loader(
        self, graph: Graph, options: Mapping[str, bool], on_compile: Callable[[], None]
    ) -> Loader: ...

    def first_sizes(self, trace: Trace) -> Mapping[Symbol, int] | None:
        """What the traced call will want a program for, if that is known already."""

    def assembler(self, trace: Trace, reporter: Reporter) -> Compiled: ...

    def plain(self, function: Function) -> Function:
        """Something to take a call for which NumPy raises."""


class Variant:
    """``call`` is for arguments that meet the guards, and ``script`` tests them.

    ``function`` takes the calls that compiled code hands back. Faults are raised.
    """

    def __init__(
        self,
        trace: Trace,
        executor: Executor,
        load: Loader,
        function: Function,
        reporter: Reporter,
        programs: Sequence[Executable[Any]] = (),
    ) -> None:
        self._trace, self._executor, self._load = trace, executor, load
        self.function, self._reporter = function, reporter
        self._call: tuple[Script, Function] | None = None
        self._install(programs)

    @property
    def call(self) -> Function:
        if self._call is None or self._call[0] is not self.script:
            self._call = self.script, self._entry(self.script)
        return self._call[1]

    def choose(
        self,
        programs: Sequence[Executable[Any]],
        symbols: Sequence[Symbol],
        *sizes: int,
    ) -> int | Function:
        values = dict(zip(symbols, sizes, strict=True))
        for place, program in enumerate(programs):
            if all_hold(program.conditions, values):
                return place
        return self._provide(values)

    def fault(self, description: str) -> Function:
        raise AssertionError(description)

    def _provide(self, sizes: Mapping[Symbol, int]) -> Function:
        with COMPILING:
            self._extend(sizes)
        return self.call

    @interruptible
    def _extend(self, sizes: Mapping[Symbol, int]) -> None:
        """Get a program for these sizes, unless another thread just did."""
        programs = self._programs
        if not any(all_hold(program.conditions, sizes) for program in programs):
            programs = (*programs, self._load(sizes))[-MOST_PROGRAMS:]
        self._install(programs)

    def _install(self, programs: Sequence[Executable[Any]]) -> None:
        self.script, self._programs = self._assemble(programs), programs

    def _assemble(self, programs: Sequence[Executable[Any]]) -> Script:
        assembler = self._executor.assembler(self._trace, self._reporter)
        return assembler.finish(programs, self)

    def _entry(self, script: Script) -> Function:
        with COMPILING:
            return entry(script, assemble.asking(self._unmatched))

    def _unmatched(self, /, *args: Any, **kwargs: Any) -> Function:
        return self._guard_failed() if support.errors_pass() else self.function

    def _guard_failed(self) -> Function:
        return self.fault("the arguments do not meet the guards")
