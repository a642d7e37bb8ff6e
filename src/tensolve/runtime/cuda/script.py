"""What a script does for a GPU, before and after a program's steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tensolve.codegen.cuda.program import VECTOR_BYTES, address_symbol
from tensolve.dlpack.arrays import address_of
from tensolve.dlpack.libraries import Borrowed
from tensolve.errors import NotCompiledError
from tensolve.graph.guards import BindArray, Computed, Fixed, Item, Source, Trace
from tensolve.graph.warnings import WATCHFUL
from tensolve.runtime.assemble import Compiled, Function
from tensolve.runtime.bytecode import DECLINE, Cell, Op
from tensolve.runtime.cache import Executable
from tensolve.runtime.cuda.execution import Execution, InPlace, OnCopies
from tensolve.runtime.cuda.gpu import Module
from tensolve.runtime.cuda.steps import GpuSteps
from tensolve.runtime.notices import Notices
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import Symbol

ORDINAL = Symbol("gpu")
"""Which card a call runs on. It is a condition of each loaded program."""


class GpuScript(Compiled):
    """``on_copies`` or ``in_place`` begins the ``Execution`` of each call."""

    def __init__(
        self,
        trace: Trace,
        reporter: Reporter,
        notices: Notices,
        on_copies: Callable[[Reporter], OnCopies],
        in_place: Callable[[bool, Borrowed], InPlace],
    ) -> None:
        super().__init__(trace, reporter)
        self._notices, guards = notices, self.guards
        self._copied = {
            x.index
            for x in trace.guards
            if isinstance(x, BindArray)
            and x.index not in guards.on_device
            and (x.index in guards.written or not isinstance(x.source, Fixed))
        }
        """NumPy arrays. Numbers and the function's own literals belong to no device."""
        self._begin: tuple[Function, *tuple[Cell, ...]] = (
            (partial(on_copies, reporter),)
            if guards.borrowed is None
            else (partial(in_place, bool(self._copied)), guards.borrowed)
        )

    def _require_quiet_errors(self) -> None:
        if self.guards.borrowed is None:
            super()._require_quiet_errors()
            return
        with self._or_refuse("np.errstate asks for float errors", "leave them ignored"):
            super()._require_quiet_errors()

    def _bind_state(self) -> None:
        writer, operands, guards = self.writer, self.operands, self.guards
        with self._or_refuse(
            "it writes to an array that overlaps another", "pass a copy"
        ):
            for guard in guards.deferred:
                guards.require_disjoint(guard)
        self._execution = writer.call(*self._begin)
        operands.bind(ORDINAL, operands.integer_field(self._execution, "ordinal"))
        operands.bind(WATCHFUL, operands.integer_field(self._execution, "watchful"))
        for index, memory in guards.inputs.items():
            address = writer.number(0)
            if index in guards.on_device:
                address, vector = writer.register(), writer.number(VECTOR_BYTES)
                writer.compute(Op.DIVIDE, address, memory.data, vector)
            elif index in self._copied:
                address = operands.unboxed(writer.call(_misalignment, memory.owner))
            operands.bind(address_symbol(index), address)

    def _run(self, program: Executable[Module]) -> Cell:
        writer, guards, execution = self.writer, self.guards, self._execution
        outputs = self.operands.outputs
        outputs.clear()
        steps = GpuSteps(self.operands, self._exits[0], execution, program.routines)
        for index, memory in guards.inputs.items():
            steps.bind_input(index, memory, self._uploader(index))
        steps.emit(program.steps)
        kind = OnCopies if guards.borrowed is None else InPlace
        for index, array in outputs.items():
            outputs[index] = writer.call(kind.output, execution, array)
        if kind is OnCopies:
            writer.call_for_effect(
                kind.finish, execution, writer.object(program.can_watch)
            )
            return self.operands.source(self._trace.result)
        result = self.operands.source(self._trace.result, self._on_device)
        writer.call_for_effect(kind.finish, execution)
        return result

    def _uploader(self, index: int) -> Function | None:
        if index in self.guards.on_device:
            return None
        if index in self.guards.written:
            return OnCopies.upload_to_write
        return Execution.upload if index in self._copied else Execution.constant

    def _on_device(self, part: Source) -> Cell | None:
        """The parts of a result that NumPy cannot make by itself."""
        writer, source = self.writer, self.operands.source
        match part:
            case Item(whole, ()):
                return writer.call(InPlace.scalar, self._execution, source(whole))
            case Computed(function, operands):
                arguments = writer.object(function), *map(source, operands)
                return writer.call(InPlace.apply, self._execution, *arguments)
        return None

    @contextmanager
    def _or_refuse(self, cause: str, advice: str) -> Iterator[None]:
        """Instructions whose failure is an error."""
        writer, failed, passed = self.writer, self.writer.label(), self.writer.label()
        writer.emit(Op.ELSE, failed)
        yield
        writer.emit(Op.IF, writer.number(0), passed)
        writer.place(failed)
        self.fail(NotCompiledError, self._notices.refusal(cause, advice).text)
        writer.place(passed)
        writer.emit(Op.ELSE, writer.number(DECLINE))


def _misalignment(host: NDArray[Any]) -> int:
    """Of the first element of a copy, whose lowest is aligned."""
    return (address_of(host) - byte_bounds(host)[0]) % VECTOR_BYTES
