"""A trace made callable: its script, and the programs that it has needed so far."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from tensolve.graph.guards import Trace
from tensolve.runtime import assemble, support
from tensolve.runtime.assemble import Compiled, Function
from tensolve.runtime.bytecode import Script
from tensolve.runtime.cache import (
    MOST_PROGRAMS,
    Executable,
    ProgramCache,
    Sizes,
    all_hold,
)
from tensolve.runtime.entry import entry
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.warnings import Reporter
from tensolve.signals import interruptible
from tensolve.symbolic import Symbol


class Executor(ProgramCache):
    """All that the runtime knows of a kind of device, for one function."""

    errors: tuple[type[Exception], ...] = ()
    """What the device may raise through no fault of ours."""

    @abstractmethod
    def assembler(self, trace: Trace, reporter: Reporter) -> Compiled: ...

    def first_sizes(self, trace: Trace) -> Sizes | None:
        """What the traced call will want a program for, if that is known already."""
        return None

    def plain(self, function: Function) -> Function:
        """Something to take a call for which NumPy raises."""
        return function


class Variant:
    """``call`` is for arguments that meet the guards, and ``script`` tests them.

    ``function`` takes the calls that compiled code hands back. Faults are raised.
    """

    def __init__(
        self,
        trace: Trace,
        executor: Executor,
        function: Function,
        reporter: Reporter,
        programs: Sequence[Executable] = (),
    ) -> None:
        self._trace, self._executor = trace, executor
        self.function, self._reporter = function, reporter
        self._install(programs)

    def choose(
        self, programs: Sequence[Executable], symbols: Sequence[Symbol], *sizes: int
    ) -> int | Function:
        values = dict(zip(symbols, sizes, strict=True))
        for place, program in enumerate(programs):
            if all_hold(program.conditions, values):
                return place
        return self._provide(values)

    def fault(self, description: str) -> Function:
        raise AssertionError(description)

    def _provide(self, sizes: Sizes) -> Function:
        with COMPILING:
            self._extend(sizes)
        return self.call

    @interruptible
    def _extend(self, sizes: Sizes) -> None:
        """Get a program for these sizes, unless another thread just did."""
        programs = self._programs
        if not any(all_hold(program.conditions, sizes) for program in programs):
            loaded = self._executor.load(self._trace.graph, sizes)
            programs = (*programs, loaded)[-MOST_PROGRAMS:]
        self._install(programs)

    def _install(self, programs: Sequence[Executable]) -> None:
        self.script, self._programs = self._assemble(programs), programs
        self.call = self._entry(self.script)

    def _assemble(self, programs: Sequence[Executable]) -> Script:
        assembler = self._executor.assembler(self._trace, self._reporter)
        return assembler.finish(programs, self)

    def _entry(self, script: Script) -> Function:
        with COMPILING:
            return entry(script, assemble.asking(self._unmatched))

    def _unmatched(self, /, *args: Any, **kwargs: Any) -> Function:
        return self._guard_failed() if support.errors_pass() else self.function

    def _guard_failed(self) -> Function:
        return self.fault("the arguments do not meet the guards")
