"""Whole scripts: guards first, then one of the ways to answer a call."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

from tensolve.graph.guards import Guard, Integer, Trace
from tensolve.graph.warnings import WATCHFUL
from tensolve.runtime import abi, support
from tensolve.runtime.bytecode import DECLINE, Cell, Op, Script, Writer
from tensolve.runtime.cache import Executable
from tensolve.runtime.cpu.reporting import Reporting
from tensolve.runtime.guards import Guards
from tensolve.runtime.operands import Operands, in_order
from tensolve.runtime.steps import Exits, Steps
from tensolve.runtime.warnings import Replay, Reporter
from tensolve.symbolic import Symbol

Function = Callable[..., Any]

_WRONG_SHAPE = "a library call returned a shape that tensolve did not expect"


class SlowPath(Protocol):
    """What a compiled script asks when it cannot go on by itself."""

    function: Function

    def choose(
        self, programs: Sequence[Executable], symbols: Sequence[Symbol], *sizes: int
    ) -> int | Function:
        """The place of a program that suits, or else something to take the call."""

    def fault(self, description: str) -> Function:
        """Report a fault of ours, and give something to take the call."""


def forwarding(function: Function, guards: Iterable[Guard] = ()) -> Script:
    """While the guards hold, ``function`` takes the call."""
    script = _Script(guards)
    script.forward(script.writer.object(function))
    return script.writer.finish()


def raising(
    error: type[Exception], message: str, guards: Iterable[Guard] = ()
) -> Script:
    script = _Script(guards)
    script.fail(error, message)
    return script.writer.finish()


def asking(decide: Callable[..., Function]) -> Script:
    """``decide`` sees the arguments and gives something to take the call.

    It has returned by then, so it is in none of the user's tracebacks.
    """
    script = _Script(())
    script.forward(script.writer.create(Op.APPLY, script.writer.object(decide)))
    return script.writer.finish()


def compiled(
    trace: Trace,
    programs: Sequence[Executable],
    slow_path: SlowPath,
    reporter: Reporter | None = None,
) -> Script:
    """All scripts of one trace should share a ``reporter``."""
    reporter = reporter or Reporter(trace.warnings)
    return _Compiled(trace, programs, slow_path, reporter).writer.finish()


class _Script:
    """Begins with guards, and declines the call if one fails or raises."""

    def __init__(self, guards: Iterable[Guard]) -> None:
        writer = self.writer = Writer()
        self.operands = Operands(writer)
        self.guards = Guards(self.operands)
        writer.emit(Op.CATCH, writer.number(DECLINE), writer.object(Exception))
        for guard in guards:
            self.guards.emit(guard)
        self.catch_nothing()

    def catch_nothing(self) -> None:
        self.writer.emit(Op.CATCH, self.writer.number(DECLINE), self.writer.number(0))

    def forward(self, function: Cell) -> None:
        self.writer.emit(Op.RETURN, self.writer.create(Op.APPLY, function))

    def fail(self, error: type[Exception], message: str) -> None:
        self.writer.emit(Op.RAISE, *map(self.writer.object, (error, message)))


class _Compiled(_Script):
    def __init__(
        self,
        trace: Trace,
        programs: Sequence[Executable],
        slow_path: SlowPath,
        reporter: Reporter,
    ) -> None:
        super().__init__(trace.guards)
        self._trace, self._slow_path, self._reporter = trace, slow_path, reporter
        writer = self.writer
        state = writer.object(abi.error_state()), writer.object(support.errors_pass)
        writer.emit(Op.ERRORS_PASS, *state)
        self._restart, self._replay, choosing = (writer.label() for _ in range(3))
        writer.place(choosing)
        if trace.warnings:
            countdown = writer.number(ctypes.addressof(reporter.countdown))
            writer.object(reporter)
            self.operands.bind(WATCHFUL, writer.compute(Op.COUNT_DOWN, countdown))
        self._symbols = self.operands.symbols()
        self._result_sizes = [
            part.value
            for part in in_order(trace.result)
            if isinstance(part, Integer) and part.value.constant is None
        ]
        self._exits = (
            Exits(writer.label(), writer.label()),
            Exits(writer.label(), writer.label()),
        )
        starts = [self._program(loaded) for loaded in programs]
        self._ask(programs, starts)
        self._emit_exits()
        writer.place(self._restart)
        writer.abandon()
        writer.emit(Op.IF, writer.number(0), choosing)

    def _program(self, loaded: Executable) -> Cell:
        """Run a program if its conditions hold; the label skips those."""
        writer, operands = self.writer, self.operands
        start, following = writer.label(), writer.label()
        writer.object(loaded)
        writer.emit(Op.ELSE, following)
        with operands.branch():
            for condition in loaded.conditions:
                operands.require(condition)
        writer.place(start)
        with writer.alternative(), operands.branch():
            writer.emit(Op.ELSE, self._exits[0].overflow)
            writer.emit(Op.CATCH, self._replay, writer.object(Replay))
            # Now, while an overflow can still be left to Python's integers.
            for size in filter(operands.can_evaluate, self._result_sizes):
                operands.size(size)
            inputs, written = self.guards.inputs, self.guards.written
            can_restart = any(WATCHFUL in x.value.atoms for x in loaded.conditions)
            reporting = Reporting(
                writer, self._reporter, self._restart if can_restart else None
            )
            steps = Steps(
                operands, inputs, written, loaded.addresses, self._exits, reporting
            )
            steps.emit(loaded.steps)
            writer.emit(Op.RETURN, operands.source(self._trace.result))
        writer.place(following)
        return start

    def _ask(self, programs: Sequence[Executable], starts: Sequence[Cell]) -> None:
        """No conditions hold, unless they only overflowed; Python can tell."""
        writer, otherwise = self.writer, self.writer.label()
        with writer.alternative(), self.operands.branch():
            choose = partial(self._slow_path.choose, programs, self._symbols)
            sizes = self._boxed_sizes()
            answer = writer.create(Op.CALL, writer.object(choose), *sizes)
            writer.emit(Op.ELSE, otherwise)
            chosen = writer.compute(Op.UNBOX, answer)
            for cell in (answer, *sizes):
                writer.emit(Op.DROP, cell)
            for position, start in enumerate(starts):
                writer.emit(Op.ELSE, start)
                writer.emit(Op.DIFFERENT, chosen, writer.number(position))
            writer.place(otherwise)
            self.forward(answer)

    def _emit_exits(self) -> None:
        writer, (untouched, written) = self.writer, self._exits
        # NumPy knows best what to say of an impossible size.
        writer.place(untouched.overflow)
        writer.place(self._replay)
        writer.abandon()
        with writer.alternative():
            self.forward(writer.object(self._slow_path.function))

        writer.place(untouched.wrong_shape)
        writer.abandon()
        report = writer.object(self._slow_path.fault), writer.object(_WRONG_SHAPE)
        self.forward(writer.create(Op.CALL, *report))

        writer.place(written.overflow)
        self.fail(MemoryError, "a size does not fit in 64 bits")
        writer.place(written.wrong_shape)
        self.fail(RuntimeError, _WRONG_SHAPE)

    def _boxed_sizes(self) -> list[Cell]:
        cells = (self.operands.size(symbol.expr) for symbol in self._symbols)
        return [self.writer.create(Op.BOX, cell) for cell in cells]
