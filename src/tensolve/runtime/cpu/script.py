"""The script of a trace for the CPU, whose work needs no Python."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from tensolve.errors import Replay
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
    Handler,
    Launch,
    Pointer,
    Release,
    Step,
    Stops,
    Subroutine,
    Window,
    Work,
)
from tensolve.runtime import library, support, threads, undo
from tensolve.runtime.bytecode import LARGEST, Cell, Op
from tensolve.runtime.cache import Executable
from tensolve.runtime.cpu import lapack
from tensolve.runtime.cpu.reporting import Reporting
from tensolve.runtime.native.launch import HOLDING
from tensolve.runtime.operands import Memory
from tensolve.runtime.steps import Steps
from tensolve.symbolic import ZERO, Expr, as_expr, product

if TYPE_CHECKING:
    from tensolve.runtime.cpu.records import Record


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
        # A watchful program would only come back to itself.
        can_restart = any(
            x.substitute({WATCHFUL: 1}).decide() is False for x in program.conditions
        )
        restart = self._restart if can_restart else None
        self._reporting = Reporting(self.writer, self._reporter, restart)
        self._memory = {("input", n): x for n, x in self.guards.inputs.items()}
        self._temporaries: dict[Cell, bool] = {}
        """Whether each is surely the program's own, and not a subroutine's result."""
        self._unsettled: list[Buffer] = []
        """Outputs of subroutines whose extents are bound after them."""
        self._holds = False
        """Whether a signal's exception waits for the stores, as once a loop has run."""
        self._routines, steps = program.routines, program.steps
        self._future_outputs = {x for step in steps for x in _future_outputs(step)}
        setting = self.writer.number(threads.SETTING_ADDRESS)
        self.operands.bind(THREADS, self.writer.compute(Op.LOAD, setting))
        self.operands.remember(size for step in steps for size in _sizes(step))
        if any(map(self._may_log, steps)):
            self._reporting.journal()
        self._raising = self._written
        """Exits that only raise, and replay nothing."""
        if self.guards.written and undo.bails_out_after_writing(self._trace.graph):
            self._save_arguments()
        self._emit(steps)
        for buffer in self._unsettled:
            self._own(buffer, ())
        for owner in list(self._temporaries):
            self._release(owner)
        self._reporting.finish()
        self._written = self._raising
        return self.operands.source(self._trace.result)

    def _may_log(self, step: Step) -> bool:
        if isinstance(step, Subroutine):
            return bool(step.handlers and self._trace.warnings)
        if not isinstance(step, Call) or step.only_checks:
            return False
        return step.function not in library.SILENT or bool(self._trace.deferred)

    def _step(self, step: Step) -> None:
        if isinstance(step, Subroutine):
            self._subroutine(step)
        else:
            super()._step(step)

    def _save_arguments(self) -> None:
        """From here on, a replay first puts back what the arguments hold now."""
        writer = self.writer
        restoring, onward = writer.label(), writer.label()
        written = (self.guards.inputs[n].owner for n in self.guards.written)
        cost = undo.plain_cost(self._trace.graph)
        if cost is None or not self.operands.can_evaluate(cost):
            cost = as_expr(LARGEST)
        worth = writer.create(Op.BOX, self.operands.size(cost, capped=True))
        copies = writer.call(undo.save, worth, *written)
        writer.emit(Op.CATCH, restoring, writer.object(Replay))
        writer.jump(onward)
        writer.place(restoring)
        writer.call(undo.restore, copies)
        writer.jump(self._replay)
        writer.place(onward)
        self._written = self._written._replace(overflow=restoring)

    def _work(self, block: Sequence[Work]) -> None:
        for step in block:
            match step:
                case Allocate(buffer, is_zeroed=True):
                    self._allocate_zeros(buffer)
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
        if buffer in self._future_outputs:
            self._temporaries[self._new_array(buffer)] = True
            return
        data = self.writer.register()
        size = self._bytes(product(buffer.shape), buffer.dtype)
        owner = self.writer.create(Op.TEMPORARY, data, size)
        self._temporaries[owner] = True
        self._keep(buffer, owner, data)

    def _allocate_zeros(self, buffer: Buffer) -> None:
        writer, made = self.writer, list[Cell]()
        strides = tuple(stride * buffer.dtype.itemsize for stride in buffer.strides)
        layout = (
            self._argument(x, made) for x in (buffer.shape, strides, buffer.dtype)
        )
        self._keep_returned(buffer, writer.call(support.zeros, *layout))
        for cell in made:
            writer.vacate(Op.DROP, cell)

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
        if launch.is_watched:
            self._watch()
        self.writer.emit(
            Op.LAUNCH,
            reporting.flags,
            self._parameter(launch.code),
            size(launch.units),
            size(launch.work, capped=True),
            size(launch.scratch),
            self.writer.number(
                get_args(Stops).index(launch.stops) + HOLDING * self._holds
            ),
            *map(self._parameter, launch.parameters),
        )
        if launch.writes_input:
            self._note_write()

    def _watch(self) -> None:
        if self._reporting.table is None:
            written = [self.guards.inputs[n].owner for n in self.guards.written]
            if table := self._reporting.begin_watching(written):
                self._memory[ERROR_TABLE.role, ERROR_TABLE.index] = table

    def _note_write(self) -> None:
        if self._exits is not self._written:
            self._exits = self._written
            self.writer.emit(Op.ELSE, self._exits.overflow)

    def _subroutine(self, step: Subroutine) -> None:
        from tensolve.graph.safe_points import has_safe_points
        from tensolve.runtime.cpu.records import Record

        writer, reporting = self.writer, self._reporting
        if step.is_watched:
            self._watch()
        parameters = list(map(self._parameter, step.parameters))
        # An output is likely to be made in its slot's first block, and so not copied.
        empty = dict(step.claimed).keys() - dict(step.lent)
        spare = [x for x in step.claimed if x[0] in empty and self._can_make(x[1])]
        arrays = {self._new_array(buffer): buffer for _, buffer in spare}
        made = list(arrays)
        self._temporaries |= dict.fromkeys(made, True)
        loans = [(number, *self._loan(x)) for number, x in (*step.lent, *spare)]
        for x in _future_outputs(step):
            if self._temporaries.get(owner := self._memory[x.role, x.index].owner):
                arrays[owner] = x
        record = Record(self.operands, step)
        if self._holds or has_safe_points(self._trace.graph):
            self._holds = True
            record.hold_interrupts()
        for loan in loans:
            record.fill(*loan)
        if step.writes_input:
            self._note_write()
        reporting.looped = max(reporting.looped or 0, step.end)
        labels = [writer.label() for _ in range(1 + len(step.handlers))]
        writer.emit(
            Op.ACTIVATE,
            reporting.flags,
            record.header,
            writer.number(step.slots),
            self._parameter(step.code),
            labels[0],
            self._restart,
            *parameters,
        )
        writer.jump(after := writer.label())
        self._handlers(labels, step.handlers, record)
        writer.place(after)
        for number, buffer in step.claimed:
            owner, data, _ = record.claim(number, buffer.dtype)
            self._temporaries[owner] = False
            self._keep(buffer, owner, data)
        record.release()
        for output in step.returns:
            if self._can_make(output):
                self._own(output, [x for x in arrays if _are_alike(arrays[x], output)])
            elif output.role == "output":
                self._unsettled.append(output)
        for owner in made:
            self._release(owner)

    def _can_make(self, buffer: Buffer) -> bool:
        size = product(buffer.shape)
        return buffer.role == "output" and self.operands.can_evaluate(size)

    def _loan(self, buffer: Buffer) -> tuple[Memory, Cell]:
        """With its capacity: our own memory may serve other arrays too."""
        memory = self._memory[buffer.role, buffer.index]
        size = product(buffer.shape) * buffer.dtype.itemsize + 1
        is_own = self._temporaries.get(memory.owner)
        return memory, self.operands.size(size if is_own else ZERO)

    def _handlers(
        self, labels: Sequence[Cell], handlers: Sequence[Handler], record: Record
    ) -> None:
        """None can end the call, so what would do that ends the routine first."""
        writer, reporting, abandon = self.writer, self._reporting, self.writer.label()
        outside = self._exits, reporting.restart, dict(self._memory)
        self._exits = self._raising
        reporting.restart = None if reporting.restart is None else abandon
        writer.place(labels[0])
        reporting.restart_if_flagged()
        writer.emit(Op.RESUME, writer.number(1))
        for label, handler in zip(labels[1:], handlers, strict=True):
            writer.place(label)
            writer.emit(Op.ELSE, self._exits.overflow)
            with writer.dropping(), self.operands.branch():
                self._memory |= record.passed(handler)
                self._call_now(handler.call)
                record.hand_back(handler, self._memory)
            writer.emit(Op.RESUME, writer.number(1))
        writer.place(abandon)
        writer.emit(Op.RESUME, writer.number(0))
        self._exits, reporting.restart, self._memory = outside

    def _own(self, output: Buffer, fitting: Iterable[Cell]) -> None:
        """An output must be an array of its own, as those ``fitting`` are."""
        writer, made, done = self.writer, list[Cell](), self.writer.label()
        owner, data, _ = self._memory[output.role, output.index]
        writer.emit(Op.ELSE, done)
        for array in fitting:
            writer.emit(Op.DIFFERENT, owner, array)
        writer.emit(Op.ELSE, self._exits.overflow)
        with self.operands.branch():
            start = Pointer(output, ZERO)
            self._window(Window(start, output.shape, output.strides), made)
        whole = writer.call(support.whole, *made, owner)
        writer.vacate(Op.DROP, *made)
        writer.emit(Op.RECYCLE, owner)
        writer.move(owner, whole)
        kind = writer.object(output.dtype), writer.number(len(output.shape))
        writer.emit(Op.ARRAY, data, owner, *kind)
        writer.place(done)
        writer.emit(Op.ELSE, self._exits.overflow)
        del self._temporaries[owner]

    def _load(self, integer: Pointer) -> Cell:
        return self.writer.compute(Op.LOAD, self._address(integer))

    def _skip_unless(self, flag: Pointer, label: Cell) -> None:
        self.writer.emit(Op.FLAG, self._address(flag), label)

    def _call_now(self, call: Call) -> None:
        shortcut = lapack.shortcut
        if call.function.startswith("numpy.fft:"):
            from tensolve.runtime.cpu.fourier import shortcut
        if fill := shortcut(call):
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

    def _call_library(self, call: Call, arguments: Sequence[Cell]) -> Cell:
        # Only Python knows of the stores that are due if a call raises.
        if self._trace.deferred or not call.returns:
            return super()._call_library(call, arguments)
        has_written = self._exits is self._written
        return self._reporting.call_natively(call, has_written, arguments)

    def _arguments(self, call: Call, made: list[Cell]) -> list[Cell]:
        passed = self._unlocked if call.function in library.COPYING else self._argument
        return [passed(value, made) for value in call.values]

    def _unlocked(self, value: Any, made: list[Cell]) -> Cell:
        """An argument of a function that neither writes to it nor returns it."""
        if not isinstance(value, Window):
            return self._argument(value, made)
        buffer = value.start.buffer
        if buffer.role == "input" and buffer.shape and value.is_whole:
            return self._memory[buffer.role, buffer.index].owner
        return self._argument(replace(value, is_writable=True), made)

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
            writer.emit(Op.UNLOCK, made[-1])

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


def _future_outputs(step: Step) -> Iterator[Buffer]:
    """The temporaries that may well come back from a subroutine as outputs."""
    if isinstance(step, Subroutine):
        outputs = [x for x in step.returns if x.role == "output"]
        for _, lent in step.lent:
            if lent.role == "temporary" and any(_are_alike(lent, x) for x in outputs):
                yield lent


def _are_alike(a: Buffer, b: Buffer) -> bool:
    return (a.dtype, a.shape, a.strides) == (b.dtype, b.shape, b.strides)


def _sizes(step: Step) -> Iterator[tuple[Expr, bool]]:
    """What a step surely evaluates, and whether that is only an estimate."""
    if isinstance(step, Allocate):
        yield product(step.buffer.shape) * step.buffer.dtype.itemsize, False
    if isinstance(step, Launch):
        yield from ((step.units, False), (step.work, True), (step.scratch, False))
    if isinstance(step, Launch | Subroutine):
        for parameter in step.parameters:
            if isinstance(parameter, Pointer):
                yield parameter.offset * parameter.buffer.dtype.itemsize, False
            elif isinstance(parameter, Expr):
                yield parameter, False
