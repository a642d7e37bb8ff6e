"""A program's work as instructions for the CPU, which need no Python."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_args

from tensolve.graph.nodes import DType
from tensolve.program.steps import (
    ENTRY,
    ERROR_TABLE,
    THREADS,
    Allocate,
    Buffer,
    Call,
    Code,
    Launch,
    Pointer,
    Release,
    Step,
    Stops,
    Window,
    Work,
)
from tensolve.runtime import support, threads
from tensolve.runtime.bytecode import Cell, Op
from tensolve.runtime.cpu import lapack
from tensolve.runtime.cpu.reporting import Reporting
from tensolve.runtime.guards import Guards
from tensolve.runtime.loader import Library
from tensolve.runtime.operands import Operands
from tensolve.runtime.steps import Exits, Steps
from tensolve.symbolic import Expr, product


class CpuSteps(Steps):
    """``exits`` has one set for before any write to an input, and one for after."""

    def __init__(
        self,
        operands: Operands,
        guards: Guards,
        routines: Mapping[str, Library],
        exits: tuple[Exits, Exits],
        reporting: Reporting,
    ) -> None:
        super().__init__(operands, exits[0])
        self._memory = {("input", index): x for index, x in guards.inputs.items()}
        self._written, self._routines = guards.written, routines
        self._exits_after_write, self._reporting = exits[1], reporting
        self._temporaries: dict[Cell, None] = {}

    def emit(self, steps: Sequence[Step]) -> None:
        setting = self._writer.number(threads.SETTING_ADDRESS)
        self._operands.bind(THREADS, self._writer.compute(Op.LOAD, setting))
        self._operands.remember(size for step in steps for size in _sizes(step))
        if any(isinstance(step, Call) and not step.only_checks for step in steps):
            self._reporting.journal()
        super().emit(steps)
        for owner in list(self._temporaries):
            self._release(owner)
        self._reporting.finish()

    def _work(self, block: Sequence[Work]) -> None:
        for step in block:
            match step:
                case Allocate(buffer):
                    self._allocate(buffer)
                case Release(buffer):
                    self._release(self._memory.pop((buffer.role, buffer.index)).owner)
                case _:
                    assert isinstance(step, Launch)
                    self._launch(step)

    def _allocate(self, buffer: Buffer) -> None:
        if buffer.role == "output":
            self._new_array(buffer)
            return
        data = self._writer.register()
        size = self._bytes(product(buffer.shape), buffer.dtype)
        owner = self._writer.create(Op.TEMPORARY, data, size)
        self._temporaries[owner] = None
        self._keep(buffer, owner, data)

    def _new_array(self, buffer: Buffer) -> Cell:
        data, layout = self._writer.register(), self._layout(buffer, buffer.dtype)
        owner = self._writer.create(Op.NEW_ARRAY, data, *layout)
        self._keep(buffer, owner, data)
        return owner

    def _release(self, owner: Cell) -> None:
        self._writer.vacate(
            Op.RECYCLE if owner in self._temporaries else Op.DROP, owner
        )
        self._temporaries.pop(owner, None)

    def _launch(self, launch: Launch) -> None:
        size, reporting = self._operands.size, self._reporting
        if launch.is_watched and reporting.table is None:
            written = (self._memory["input", index].owner for index in self._written)
            if table := reporting.begin_watching(list(written)):
                self._memory[ERROR_TABLE.role, ERROR_TABLE.index] = table
        may_write = any(
            isinstance(parameter, Pointer)
            and parameter.buffer.role == "input"
            and parameter.buffer.index in self._written
            for parameter in launch.parameters
        )
        self._writer.emit(
            Op.LAUNCH,
            reporting.flags,
            self._parameter(launch.code),
            size(launch.units),
            size(launch.work, capped=True),
            size(launch.scratch),
            self._writer.number(get_args(Stops).index(launch.stops)),
            *map(self._parameter, launch.parameters),
        )
        if may_write and self._exits is not self._exits_after_write:
            self._exits = self._exits_after_write
            self._writer.emit(Op.ELSE, self._exits.overflow)

    def _load(self, integer: Pointer) -> Cell:
        return self._writer.compute(Op.LOAD, self._address(integer))

    def _skip_unless(self, flag: Pointer, label: Cell) -> None:
        self._writer.emit(Op.FLAG, self._address(flag), label)

    def _call_now(self, call: Call) -> None:
        if fill := lapack.shortcut(call):
            self._call_into(fill, call)
        else:
            super()._call_now(call)

    def _call_into(self, fill: Callable[..., None], call: Call) -> None:
        writer, made = self._writer, list[Cell]()
        arrays = [self._argument(value, made) for value in call.arguments]
        arrays += map(self._new_array, call.returns)
        made.append(self._invoke(fill, call, arrays))
        for cell in made:
            writer.vacate(Op.DROP, cell)

    def _invoke(
        self, function: Callable[..., Any], call: Call, arguments: Sequence[Cell]
    ) -> Cell:
        has_written = self._exits is self._exits_after_write
        return self._reporting.call(function, call.site, has_written, arguments)

    def _window(self, window: Window, made: list[Cell]) -> None:
        writer, start = self._writer, window.start
        memory = self._memory[start.buffer.role, start.buffer.index]
        layout = self._address(start), *self._layout(window, memory.dtype)
        made.append(writer.create(Op.WINDOW, memory.owner, *layout))
        if window.is_writable:
            made.append(writer.call(support.writable, made[-1]))

    def _keep_returned(self, buffer: Buffer, array: Cell) -> None:
        kind = self._writer.object(buffer.dtype), self._writer.number(len(buffer.shape))
        self._keep(buffer, array, self._writer.compute(Op.ARRAY, array, *kind))

    def _parameter(self, parameter: Pointer | Code | Expr) -> Cell:
        if isinstance(parameter, Pointer):
            return self._address(parameter)
        if isinstance(parameter, Code):
            return self._writer.number(self._routines[parameter.digest][ENTRY])
        return self._operands.size(parameter)

    def _layout(self, array: Buffer | Window, dtype: DType) -> list[Cell]:
        return [
            self._writer.object(dtype),
            *map(self._operands.size, array.shape),
            *(self._bytes(stride, dtype) for stride in array.strides),
        ]


def _sizes(step: Step) -> Iterator[tuple[Expr, bool]]:
    """What a step surely evaluates, and whether that is only an estimate."""
    if isinstance(step, Allocate):
        yield product(step.buffer.shape) * step.buffer.dtype.itemsize, False
    elif isinstance(step, Launch):
        yield from ((step.units, False), (step.work, True), (step.scratch, False))
        for parameter in step.parameters:
            if isinstance(parameter, Pointer):
                yield parameter.offset * parameter.buffer.dtype.itemsize, False
            elif isinstance(parameter, Expr):
                yield parameter, False
