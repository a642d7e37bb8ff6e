"""The script of a trace for the CPU, whose work needs no Python."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, get_args

from tensolve.graph.nodes import DType
from tensolve.graph.warnings import WATCHFUL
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
from tensolve.runtime.cache import Executable
from tensolve.runtime.cpu import lapack
from tensolve.runtime.cpu.reporting import Reporting
from tensolve.runtime.steps import Steps
from tensolve.symbolic import Expr, product


class CpuScript(Steps):
    def _bind_state(self) -> None:
        if self.guards.on_device:
            raise AssertionError("the CPU cannot read a device array")
        writer, reporter = self.writer, self._reporter
        if self._trace.warnings:
            countdown = writer.number(ctypes.addressof(reporter.countdown))
            writer.object(reporter)
            self.operands.bind(WATCHFUL, writer.compute(Op.COUNT_DOWN, countdown))

    def _run(self, program: Executable) -> Cell:
        can_restart = any(WATCHFUL in x.value.atoms for x in program.conditions)
        restart = self._restart if can_restart else None
        self._reporting = Reporting(self.writer, self._reporter, restart)
        self._memory = {("input", n): x for n, x in self.guards.inputs.items()}
        self._temporaries: dict[Cell, None] = {}
        self._routines, steps = program.routines, program.steps
        setting = self.writer.number(threads.SETTING_ADDRESS)
        self.operands.bind(THREADS, self.writer.compute(Op.LOAD, setting))
        self.operands.remember(size for step in steps for size in _sizes(step))
        if any(isinstance(step, Call) and not step.only_checks for step in steps):
            self._reporting.journal()
        self._emit(steps)
        for owner in list(self._temporaries):
            self._release(owner)
        self._reporting.finish()
        return self.operands.source(self._trace.result)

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
        data = self.writer.register()
        size = self._bytes(product(buffer.shape), buffer.dtype)
        owner = self.writer.create(Op.TEMPORARY, data, size)
        self._temporaries[owner] = None
        self._keep(buffer, owner, data)

    def _new_array(self, buffer: Buffer) -> Cell:
        data, layout = self.writer.register(), self._layout(buffer, buffer.dtype)
        owner = self.writer.create(Op.NEW_ARRAY, data, *layout)
        self._keep(buffer, owner, data)
        return owner

    def _release(self, owner: Cell) -> None:
        self.writer.vacate(Op.RECYCLE if owner in self._temporaries else Op.DROP, owner)
        self._temporaries.pop(owner, None)

    def _launch(self, launch: Launch) -> None:
        size, reporting = self.operands.size, self._reporting
        if launch.is_watched and reporting.table is None:
            written = [self.guards.inputs[n].owner for n in self.guards.written]
            if table := reporting.begin_watching(written):
                self._memory[ERROR_TABLE.role, ERROR_TABLE.index] = table
        may_write = any(
            isinstance(parameter, Pointer)
            and parameter.buffer.role == "input"
            and parameter.buffer.index in self.guards.written
            for parameter in launch.parameters
        )
        self.writer.emit(
            Op.LAUNCH,
            reporting.flags,
            self._parameter(launch.code),
            size(launch.units),
            size(launch.work, capped=True),
            size(launch.scratch),
            self.writer.number(get_args(Stops).index(launch.stops)),
            *map(self._parameter, launch.parameters),
        )
        if may_write and self._exits is not self._written:
            self._exits = self._written
            self.writer.emit(Op.ELSE, self._exits.overflow)

    def _load(self, integer: Pointer) -> Cell:
        return self.writer.compute(Op.LOAD, self._address(integer))

    def _skip_unless(self, flag: Pointer, label: Cell) -> None:
        self.writer.emit(Op.FLAG, self._address(flag), label)

    def _call_now(self, call: Call) -> None:
        if fill := lapack.shortcut(call):
            self._call_into(fill, call)
        else:
            super()._call_now(call)

    def _call_into(self, fill: Callable[..., bool], call: Call) -> None:
        writer, made = self.writer, list[Cell]()
        arrays = [self._argument(value, made) for value in call.arguments]
        arrays += map(self._new_array, call.returns)
        made.append(filled := writer.call(fill, *arrays))
        done = writer.label()
        writer.emit(
            Op.IF, writer.compute(Op.DIFFERS, filled, writer.object(True)), done
        )
        slowly = partial(lapack.fill_slowly, call)
        writer.vacate(Op.DROP, self._invoke(slowly, call, arrays))
        writer.place(done)
        for cell in made:
            writer.vacate(Op.DROP, cell)

    def _invoke(
        self, function: Callable[..., Any], call: Call, arguments: Sequence[Cell]
    ) -> Cell:
        has_written = self._exits is self._written
        return self._reporting.call(function, call.site, has_written, arguments)

    def _window(self, window: Window, made: list[Cell]) -> None:
        writer, start = self.writer, window.start
        memory = self._memory[start.buffer.role, start.buffer.index]
        layout = self._address(start), *self._layout(window, memory.dtype)
        made.append(writer.create(Op.WINDOW, memory.owner, *layout))
        if window.is_writable:
            made.append(writer.call(support.writable, made[-1]))

    def _keep_returned(self, buffer: Buffer, array: Cell) -> None:
        kind = self.writer.object(buffer.dtype), self.writer.number(len(buffer.shape))
        self._keep(buffer, array, self.writer.compute(Op.ARRAY, array, *kind))

    def _parameter(self, parameter: Pointer | Code | Expr) -> Cell:
        if isinstance(parameter, Pointer):
            return self._address(parameter)
        if isinstance(parameter, Code):
            return self.writer.number(self._routines[parameter.digest][ENTRY])
        return self.operands.size(parameter)

    def _layout(self, array: Buffer | Window, dtype: DType) -> list[Cell]:
        return [
            self.writer.object(dtype),
            *map(self.operands.size, array.shape),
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
