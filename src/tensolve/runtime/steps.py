"""A program's steps as instructions."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, assert_never, get_args

from tensolve.graph.nodes import DType
from tensolve.program.steps import (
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
)
from tensolve.records import dataclass
from tensolve.runtime import support, threads
from tensolve.runtime.bytecode import Cell, Op
from tensolve.runtime.cpu import lapack
from tensolve.runtime.cpu.reporting import Reporting
from tensolve.runtime.operands import Memory, Operands
from tensolve.symbolic import Expr, product


@dataclass(frozen=True)
class Exits:
    """Where to go if a size overflows, or a library call breaks its shape rule."""

    overflow: Cell
    wrong_shape: Cell


class Steps:
    """``exits`` has one set for before any write to an input, and one for after."""

    def __init__(
        self,
        operands: Operands,
        inputs: Mapping[int, Memory],
        written: Set[int],
        addresses: Mapping[str, int],
        exits: tuple[Exits, Exits],
        reporting: Reporting,
    ) -> None:
        self._reporting = reporting
        self._operands, self._writer = operands, operands.writer
        self._memory = {("input", index): found for index, found in inputs.items()}
        self._written, self._addresses = written, addresses
        self._exits, self._exits_after_write = exits
        self._blocks: dict[Cell, None] = {}

    def emit(self, steps: Sequence[Step]) -> None:
        setting = self._writer.number(threads.SETTING_ADDRESS)
        self._operands.bind(THREADS, self._writer.compute(Op.LOAD, setting))
        self._operands.remember(size for step in steps for size in _sizes(step))
        if any(isinstance(step, Call) and not step.only_checks for step in steps):
            self._reporting.journal()
        for step in steps:
            match step:
                case Allocate(buffer):
                    self._allocate(buffer)
                case Release(buffer):
                    self._release(self._memory.pop((buffer.role, buffer.index)).owner)
                case Launch():
                    self._launch(step)
                case Call():
                    self._call(step)
                case _:
                    assert_never(step)
        for block in list(self._blocks):
            self._release(block)
        self._reporting.finish()

    def _keep(self, buffer: Buffer, owner: Cell, data: Cell) -> None:
        self._memory[buffer.role, buffer.index] = Memory(owner, data, buffer.dtype)
        if buffer.role == "output":
            self._operands.outputs[buffer.index] = owner

    def _allocate(self, buffer: Buffer) -> None:
        if buffer.role == "output":
            self._new_array(buffer)
            return
        data = self._writer.register()
        size = self._bytes(product(buffer.shape), buffer.dtype)
        owner = self._writer.create(Op.TEMPORARY, data, size)
        self._blocks[owner] = None
        self._keep(buffer, owner, data)

    def _new_array(self, buffer: Buffer) -> Cell:
        data, layout = self._writer.register(), self._layout(buffer, buffer.dtype)
        owner = self._writer.create(Op.NEW_ARRAY, data, *layout)
        self._keep(buffer, owner, data)
        return owner

    def _release(self, owner: Cell) -> None:
        self._writer.vacate(Op.RECYCLE if owner in self._blocks else Op.DROP, owner)
        self._blocks.pop(owner, None)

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

    def _call(self, call: Call) -> None:
        if call.when is None:
            self._call_now(call)
            return
        skip = self._writer.label()
        self._writer.emit(Op.FLAG, self._address(call.when), skip)
        with self._operands.branch():
            self._call_now(call)
        self._writer.place(skip)

    def _call_now(self, call: Call) -> None:
        if fill := lapack.shortcut(call):
            self._call_into(fill, call)
            return
        writer, made = self._writer, list[Cell]()
        function = support.LibraryCall(
            call.function,
            [name for name, _ in call.keywords],
            [buffer.dtype for buffer in call.returns],
        )
        values = (*call.arguments, *(value for _, value in call.keywords))
        arguments = [self._argument(value, made) for value in values]
        arrays = self._reported(function, call, arguments)
        if call.returns:
            writer.emit(Op.ELSE, self._exits.wrong_shape)
            for position, buffer in enumerate(call.returns):
                made.append(writer.create(Op.ITEM, arrays, writer.object(position)))
                self._adopt(made[-1], buffer, made)
            writer.emit(Op.ELSE, self._exits.overflow)
        for cell in (arrays, *made):
            writer.vacate(Op.DROP, cell)

    def _call_into(self, fill: Callable[..., None], call: Call) -> None:
        writer, made = self._writer, list[Cell]()
        arrays = [self._argument(value, made) for value in call.arguments]
        arrays += map(self._new_array, call.returns)
        made.append(self._reported(fill, call, arrays))
        for cell in made:
            writer.vacate(Op.DROP, cell)

    def _reported(
        self, function: Callable[..., Any], call: Call, arguments: Sequence[Cell]
    ) -> Cell:
        has_written = self._exits is self._exits_after_write
        return self._reporting.call(function, call.site, has_written, arguments)

    def _argument(self, value: Any, made: list[Cell]) -> Cell:
        writer = self._writer
        match value:
            case Window(start):
                memory = self._memory[start.buffer.role, start.buffer.index]
                layout = self._address(start), *self._layout(value, memory.dtype)
                made.append(writer.create(Op.WINDOW, memory.owner, *layout))
                if value.is_writable:
                    unlock = writer.object(support.writable)
                    made.append(writer.create(Op.CALL, unlock, made[-1]))
            case Expr():
                made.append(writer.create(Op.BOX, self._operands.size(value)))
            case tuple():
                items = [self._argument(item, made) for item in value]
                made.append(writer.create(Op.TUPLE, *items))
            case _:
                return writer.object(value)
        return made[-1]

    def _adopt(self, array: Cell, buffer: Buffer, made: list[Cell]) -> None:
        writer = self._writer
        kind = writer.object(buffer.dtype), writer.number(len(buffer.shape))
        writer.compute(Op.ARRAY, array, *kind)
        self._operands.match_shape(array, buffer.shape)
        strides = [
            writer.create(Op.BOX, self._bytes(stride, buffer.dtype))
            for stride in buffer.strides
        ]
        made += strides
        owner = writer.create(
            Op.CALL, writer.object(support.with_strides), array, *strides
        )
        self._keep(buffer, owner, writer.compute(Op.ARRAY, owner, *kind))

    def _parameter(self, parameter: Pointer | Code | Expr) -> Cell:
        if isinstance(parameter, Pointer):
            return self._address(parameter)
        if isinstance(parameter, Code):
            return self._writer.number(self._addresses[parameter.digest])
        return self._operands.size(parameter)

    def _address(self, pointer: Pointer) -> Cell:
        memory = self._memory[pointer.buffer.role, pointer.buffer.index]
        if pointer.offset == 0:
            return memory.data
        offset = self._bytes(pointer.offset, memory.dtype)
        return self._operands.arithmetic(Op.ADD, memory.data, offset)

    def _layout(self, array: Buffer | Window, dtype: DType) -> list[Cell]:
        return [
            self._writer.object(dtype),
            *map(self._operands.size, array.shape),
            *(self._bytes(stride, dtype) for stride in array.strides),
        ]

    def _bytes(self, elements: Expr, dtype: DType) -> Cell:
        return self._operands.size(elements * dtype.itemsize)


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
