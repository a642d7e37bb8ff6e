"""A trace made callable: its script, and the programs that it has needed so far."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Graph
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
from tensolve.runtime.reuse import ProgramReuse, is_for_one_shape
from tensolve.runtime.warnings import Reporter
from tensolve.signals import interruptible
from tensolve.symbolic import Symbol

_MOST_VISITORS = 256
_CALLS_OF_A_VISITOR = 8


class Executor(ProgramCache):
    """All that the runtime knows of a kind of device, for one function."""

    errors: tuple[type[Exception], ...] = ()
    """What the device may raise through no fault of ours."""

    def __init__(self, options: Mapping[str, bool]) -> None:
        super().__init__(options)
        self._reuse: dict[Graph, ProgramReuse] = {}

    def program_for(self, graph: Graph, sizes: Sizes) -> Executable:
        """One that is loaded already if that is nearly as good, or else the best."""
        if graph not in self._reuse:
            asks = partial(self.load, graph), partial(self.regret, graph)
            self._reuse[graph] = ProgramReuse(*asks)
        needed = sum(x.needed for x in self._reuse.values())
        return self._reuse[graph].program_for(sizes, needed)

    @abstractmethod
    def assembler(self, trace: Trace, reporter: Reporter) -> Compiled: ...

    def first_sizes(self, trace: Trace) -> Sizes | None:
        """What the traced call will want a program for, if that is known already."""
        return None

    def plain(self, function: Function) -> Function:
        """Something to take a call for which NumPy raises."""
        return function


class _Visitor(NamedTuple):
    """A shape that may never come back. Python takes its first calls to their program.

    To add it to the script would take as long as hundreds of those.
    """

    program: Executable
    calls: Iterator[bool]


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
        self._visitors: dict[Hashable, _Visitor] = {}
        self._install(programs)

    def choose(
        self, programs: Sequence[Executable], symbols: Sequence[Symbol], *sizes: int
    ) -> int | Function:
        values = dict(zip(symbols, sizes, strict=True))
        for place, program in enumerate(programs):
            if all_hold(program.conditions, values):
                return place
        if visitor := self._visitors.get(frozenset(values.items())):
            for place, program in enumerate(programs):
                if program.steps is visitor.program.steps and next(visitor.calls, None):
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
            key = frozenset(sizes.items())
            if visitor := self._visitors.pop(key, None):
                loaded = visitor.program
            else:
                loaded = self._executor.program_for(self._trace.graph, sizes)
                is_known = any(x.steps is loaded.steps for x in programs)
                if is_known and is_for_one_shape(loaded):
                    return self._admit(key, loaded)
            programs = (*programs, loaded)[-MOST_PROGRAMS:]
        return self._install(programs)

    def _admit(self, key: Hashable, program: Executable) -> None:
        if len(self._visitors) == _MOST_VISITORS:
            del self._visitors[next(iter(self._visitors))]
        self._visitors[key] = _Visitor(program, repeat(True, _CALLS_OF_A_VISITOR))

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
