"""Whole scripts: guards first, then one of the ways to answer a call."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

from tensolve.errors import Replay
from tensolve.graph.guards import Guard, Integer, Trace
from tensolve.runtime import abi, support
from tensolve.runtime.bytecode import DECLINE, Cell, Op, Script, Writer
from tensolve.runtime.cache import Executable
from tensolve.runtime.guards import Guards
from tensolve.runtime.operands import Operands, in_order
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import Symbol

Function = Callable[..., Any]

_WRONG_SHAPE = "a library call returned a shape that tensolve did not expect"


class Exits(NamedTuple):
    """Where to go if a size overflows, or a library call breaks its shape rule."""

    overflow: Cell
    wrong_shape: Cell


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
    script = Assembler(guards)
    script.forward(script.writer.object(function))
    return script.writer.finish()


def raising(
    error: type[Exception], message: str, guards: Iterable[Guard] = ()
) -> Script:
    script = Assembler(guards)
    script.fail(error, message)
    return script.writer.finish()


def asking(decide: Callable[..., Function]) -> Script:
    """``decide`` sees the arguments and gives something to take the call.

    It has returned by then, so it is in none of the user's tracebacks.
    """
    script = Assembler(())
    script.forward(script.writer.create(Op.APPLY, script.writer.object(decide)))
    return script.writer.finish()


class Assembler:
    """Begins with guards, and declines the call if one fails or raises."""

    def __init__(self, guards: Iterable[Guard]) -> None:
        writer = self.writer = Writer()
        self.operands = Operands(writer)
        self.guards = Guards(self.operands)
        writer.emit(Op.CATCH, writer.number(DECLINE), writer.object(Exception))
        for guard in guards:
            self.guards.emit(guard)
        writer.emit(Op.CATCH, writer.number(DECLINE), writer.number(0))

    def forward(self, function: Cell) -> None:
        self.writer.emit(Op.RETURN, self.writer.create(Op.APPLY, function))

    def fail(self, error: type[Exception], message: str) -> None:
        self.writer.emit(Op.RAISE, *map(self.writer.object, (error, message)))


class Compiled(Assembler, ABC):
    """The script of a trace. Each device has a subclass, which runs one program.

    All scripts of one trace should share a ``reporter``.
    """

    def __init__(self, trace: Trace, reporter: Reporter) -> None:
        super().__init__(trace.guards)
        self._trace, self._reporter, writer = trace, reporter, self.writer
        self._restart, self._replay = writer.label(), writer.label()
        self._result_sizes = [
            part.value
            for part in in_order(trace.result)
            if isinstance(part, Integer) and part.value.constant is None
        ]
        self._exits = self._untouched = Exits(writer.label(), writer.label())
        self._written = Exits(writer.label(), writer.label())
        """The exits for after a write to an input."""

    def finish(self, programs: Sequence[Executable], slow_path: SlowPath) -> Script:
        writer, choosing = self.writer, self.writer.label()
        self._require_quiet_errors()
        writer.place(choosing)
        self._bind_state()
        written: dict[int, Cell] = {}
        starts = [self._program(program, written) for program in programs]
        self._ask(programs, starts, slow_path)
        self._emit_exits(slow_path)
        writer.place(self._restart)
        writer.abandon()
        writer.emit(Op.IF, writer.number(0), choosing)
        return writer.finish()

    @abstractmethod
    def _bind_state(self) -> None:
        """Bind the symbols, other than sizes, by which a program is chosen."""

    @abstractmethod
    def _run(self, program: Executable) -> Cell:
        """Emit the steps, and give the call's result."""

    def _require_quiet_errors(self) -> None:
        state = abi.error_state(), support.errors_pass
        self.writer.emit(Op.ERRORS_PASS, *map(self.writer.object, state))

    def _program(self, program: Executable, written: dict[int, Cell]) -> Cell:
        """Run a program if its conditions hold; the label skips those.

        Steps that come again under other conditions are ``written`` once, by their id.
        """
        writer, operands = self.writer, self.operands
        start, following = writer.label(), writer.label()
        writer.object(program)
        writer.emit(Op.ELSE, following)
        with operands.branch():
            operands.require_all(program.conditions)
        if (first := written.setdefault(id(program.steps), start)) != start:
            writer.jump(first)
            writer.place(following)
            return first
        writer.place(start)
        with writer.alternative(), operands.branch(), self._holding_streams():
            self._exits = self._untouched
            writer.emit(Op.ELSE, self._exits.overflow)
            writer.emit(Op.CATCH, self._replay, writer.object(Replay))
            # Now, while an overflow can still be left to Python's integers.
            for size in filter(operands.can_evaluate, self._result_sizes):
                operands.size(size)
            writer.emit(Op.RETURN, self._run(program))
        writer.place(following)
        return start

    @contextmanager
    def _holding_streams(self) -> Iterator[None]:
        """Meanwhile, each exit that has the call made again rewinds the generators."""
        if not self._trace.streams:
            yield
            return
        from tensolve.runtime.streams import hold, rewinding

        writer, outside = self.writer, (self._restart, self._replay, self._untouched)
        owners = list(map(self.operands.size, self._trace.streams))
        back = partial(rewinding, writer, hold(writer, owners, self._replay))
        self._restart, self._replay = back(self._restart), back(self._replay)
        self._untouched = Exits(self._replay, back(self._untouched.wrong_shape))
        yield
        self._restart, self._replay, self._untouched = outside

    def _ask(
        self,
        programs: Sequence[Executable],
        starts: Sequence[Cell],
        slow_path: SlowPath,
    ) -> None:
        """No conditions hold, unless they only overflowed; Python can tell."""
        writer, otherwise = self.writer, self.writer.label()
        with writer.alternative(), self.operands.branch():
            choose = partial(slow_path.choose, programs, self.operands.symbols())
            sizes = self.operands.boxed_symbols()
            answer = writer.call(choose, *sizes)
            writer.emit(Op.ELSE, otherwise)
            chosen = writer.compute(Op.UNBOX, answer)
            for cell in (answer, *sizes):
                writer.emit(Op.DROP, cell)
            for position, start in enumerate(starts):
                writer.emit(Op.ELSE, start)
                writer.emit(Op.DIFFERENT, chosen, writer.number(position))
            writer.place(otherwise)
            self.forward(answer)

    def _emit_exits(self, slow_path: SlowPath) -> None:
        writer, untouched, written = self.writer, self._untouched, self._written
        # NumPy knows best what to say of an impossible size.
        writer.place(untouched.overflow)
        writer.place(self._replay)
        writer.abandon()
        with writer.alternative():
            self.forward(writer.object(slow_path.function))

        writer.place(untouched.wrong_shape)
        writer.abandon()
        self.forward(writer.call(slow_path.fault, writer.object(_WRONG_SHAPE)))

        writer.place(written.overflow)
        self.fail(MemoryError, "a size does not fit in 64 bits")
        writer.place(written.wrong_shape)
        self.fail(RuntimeError, _WRONG_SHAPE)
