"""A GPU's loops and branches in its script: jumps, and arrays that change hands."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import NoneType
from typing import Any

import numpy as np

from tensolve.graph.evaluator import apply
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import DType
from tensolve.program.steps import (
    Allocate,
    Body,
    Boxes,
    Buffer,
    Call,
    Compute,
    Control,
    Counted,
    GridLaunch,
    Parameter,
    Pointer,
    Release,
    Step,
    Window,
    Work,
)
from tensolve.runtime.bytecode import LARGEST, Cell, Op
from tensolve.runtime.cuda.execution import Execution
from tensolve.runtime.cuda.gpu import Module
from tensolve.runtime.cuda.launches import Key, key_of
from tensolve.runtime.cuda.queue import Launcher, Queue, batches
from tensolve.runtime.operands import Memory
from tensolve.runtime.steps import Steps
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import as_expr

_IN_PYTHON: dict[str, Callable[..., Any]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_not": operator.not_,
    "logical_and": lambda left, right: left and right,
    "logical_or": lambda left, right: left or right,
    "where": lambda flag, left, right: left if flag else right,
    "cast": int,
    "add": lambda left, right: _wrapped(left + right),
    "subtract": lambda left, right: _wrapped(left - right),
    "multiply": lambda left, right: _wrapped(left * right),
}
"""The usual operations on flags and sizes, which need not wait for NumPy."""


class ControlFlow(Steps):
    """Each body has buffers of its own, and its work goes to a ``Queue``.

    The ``owner`` of a ``Memory`` is an owned cell with a ``DeviceArray``, or with None
    for an array of the caller's. It is the constant None if nothing is to be released.
    """

    _execution: Cell
    _modules: Mapping[str, Module]
    _looped: int | None
    """The ``end`` of the last loop or branch that has begun."""

    def __init__(self, trace: Trace, reporter: Reporter) -> None:
        super().__init__(trace, reporter)
        self._nobody = self.writer.object(None)
        self._queue: Cell | None = None
        self._scalars: set[Cell] = set()
        """The ``data`` of each scalar on the host, which is its value."""

    @abstractmethod
    def _work_at_once(self, work: Sequence[Work]) -> None:
        """Outside any loop or branch."""

    def _step(self, step: Step) -> None:
        if isinstance(step, Compute):
            self._memory[key_of(step.buffer)] = self._compute(step)
        elif not isinstance(step, Control):
            super()._step(step)
        elif self._queue is not None:
            self._control(step)
        else:
            self._looped = max(step.end, self._looped or 0)
            self._queue = self._do(Execution.queue, self.writer.object(batches()))
            self._control(step)
            self._ask_queue(Queue.flush)
            self.writer.vacate(Op.DROP, self._queue)
            self._queue = None

    # What the host reads.

    def _compute(self, step: Compute) -> Memory:
        writer, dtype = self.writer, step.buffer.dtype
        values, value = list(map(self.operands.size, step.values)), writer.register()
        if step.op == "copy":
            writer.copy(value, *values)
        else:
            function = _IN_PYTHON.get(
                step.op, partial(_apply, step.op, step.dtypes, dtype)
            )
            boxed = [writer.create(Op.BOX, x) for x in values]
            answer = writer.call(function, *boxed)
            if dtype.kind == "b":
                writer.emit(Op.DIFFERS, value, answer, writer.object(False))
            else:
                writer.emit(Op.UNBOX, value, answer)
            self._drop(answer, *boxed)
        self._scalars.add(value)
        return self._borrow(value, dtype)

    def _load(self, integer: Pointer) -> Cell:
        return self._value(self._address(integer), integer.buffer.dtype)

    def _value(self, data: Cell, dtype: DType) -> Cell:
        """That of a flag or a size. One on the GPU is worth a wait."""
        if data in self._scalars:
            return data
        self._ask_queue(Queue.flush)
        address = self.writer.create(Op.BOX, data)
        value = self._do(Execution.integer, address, self.writer.object(dtype.itemsize))
        self._drop(address)
        return self.operands.unboxed(value)

    def _skip_unless(self, flag: Pointer, label: Cell) -> None:
        self.writer.emit(Op.IF, self._load(flag), label)

    def _call_now(self, call: Call) -> None:
        self._ask_queue(Queue.flush)
        super()._call_now(call)

    def _window(self, window: Window, made: list[Cell]) -> None:
        writer, dtype = self.writer, window.start.buffer.dtype
        data = self._address(window.start)
        made.append(boxed := writer.create(Op.BOX, data))
        if data in self._scalars:
            made.append(writer.call(np.array, boxed, writer.object(dtype)))
            return
        strides = tuple(stride * dtype.itemsize for stride in window.strides)
        layout = window.shape, strides, dtype, window.is_writable
        arguments = [self._argument(value, made) for value in layout]
        made.append(self._do(Execution.window, boxed, *arguments))

    # Jumps.

    def _control(self, step: Control) -> None:
        writer, end = self.writer, self.writer.label()
        inputs = {x: y for x, y in self._memory.items() if x[0] == "errors"}
        for number, start in enumerate(step.arguments):
            data = self._address(start)
            inputs["input", number] = self._borrow(data, start.buffer.dtype)
        flag = self._load(step.head) if isinstance(step.head, Pointer) else None
        moved: dict[Key, Memory] = {}
        for number in step.moved:
            given = self._memory.pop(key_of(step.arguments[number].buffer))
            moved["input", number] = self._move(given, vacate=True)
        if flag is None:
            results = self._repeat(step, inputs, moved, end)
        else:
            otherwise, (first, second) = writer.label(), step.bodies
            writer.emit(Op.IF, flag, otherwise)
            results = self._body(first, inputs, moved)
            writer.jump(end)
            writer.place(otherwise)
            self._body(second, inputs, moved, results)
        writer.place(end)
        if flag is not None:
            self._drop(*self._owners(moved.values()))
        pairs = list(zip(step.returns, results, strict=True))
        for buffer, memory in pairs:
            if buffer is not None:
                self._keep(buffer, memory.owner, memory.data)
        self._release(memory for buffer, memory in pairs if buffer is None)

    def _repeat(
        self,
        step: Control,
        inputs: dict[Key, Memory],
        carried: dict[Key, Memory],
        end: Cell,
    ) -> list[Memory]:
        writer, operands, head = self.writer, self.operands, step.head
        assert isinstance(head, Counted)
        counter, again = writer.register(), writer.label()
        limit = operands.size(as_expr(LARGEST) if head.limit is None else head.limit)
        left = writer.compute(Op.MAXIMUM, limit, writer.number(0))
        writer.copy(counter, writer.number(0))
        writer.place(again)
        writer.emit(Op.IF, left, end)
        if head.is_conditional:
            flag = (inputs | carried)["input", 0]
            writer.emit(Op.IF, self._value(flag.data, flag.dtype), end)
        with operands.branch():
            operands.bind(head.counter, counter)
            self._body(step.bodies[0], inputs, carried, list(carried.values()))
        writer.emit(Op.ADD, left, left, writer.number(-1))
        writer.emit(Op.ADD, counter, counter, writer.number(1))
        writer.jump(again)
        return list(carried.values())

    def _body(
        self,
        body: Body,
        inputs: Mapping[Key, Memory],
        moved: Mapping[Key, Memory],
        results: Sequence[Memory] | None = None,
    ) -> list[Memory]:
        """It empties the cells that are ``moved``, and fills those of the results."""
        operands = self.operands
        outside = self._memory, operands.outputs
        # Copies, so that each output may take the place of any input.
        own = {key: self._move(memory) for key, memory in moved.items()}
        self._memory, operands.outputs = {**inputs, **own}, {}
        with operands.branch():
            self._emit(body.steps)
        given = [self._memory.pop(key_of(buffer)) for buffer in body.outputs]
        targets: Sequence[Memory | None] = results or [None] * len(given)
        pairs = zip(given, targets, strict=True)
        filled = [self._move(x, target, vacate=True) for x, target in pairs]
        left = self._owners(self._memory.values())
        # Python is called even with nothing to release, and so can notice Ctrl-C.
        self._ask_queue(Queue.release, *left)
        self._drop(*left)
        self._memory, operands.outputs = outside
        return filled

    def _move(
        self, source: Memory, target: Memory | None = None, vacate: bool = False
    ) -> Memory:
        """To empty cells, or else to new ones. The source's owner is left empty."""
        writer, is_scalar = self.writer, source.data in self._scalars
        if target is None:
            owner = self._nobody if is_scalar else writer.reserve()
            target = Memory(owner, writer.register(), source.dtype)
            self._scalars.update([target.data] * is_scalar)
        assert is_scalar == (target.data in self._scalars)
        writer.copy(target.data, source.data)
        if source.owner != self._nobody:
            writer.copy(target.owner, source.owner)
            writer.copy(source.owner, writer.number(0))
            if vacate:
                self._drop(source.owner)
        elif not is_scalar:
            writer.emit(Op.CALL, target.owner, writer.object(NoneType))
        return target

    # Work.

    def _work(self, block: Sequence[Work]) -> None:
        if self._queue is None:
            self._work_at_once(block)
            return
        for step in block:
            match step:
                case Allocate(buffer):
                    self._allocate(buffer)
                case Release(buffer):
                    if memory := self._memory.pop(key_of(buffer), None):
                        self._release([memory])
                case _:
                    assert isinstance(step, GridLaunch)
                    self._launch(step)

    def _allocate(self, buffer: Buffer) -> None:
        assert self._queue is not None
        made, dtype = list[Cell](), buffer.dtype
        strides = tuple(stride * dtype.itemsize for stride in buffer.strides)
        layout = [self._argument(x, made) for x in (buffer.shape, strides, dtype)]
        self._keep_on_gpu(
            buffer, self.writer.call(Queue.allocate, self._queue, *layout)
        )
        self._drop(*made)

    def _launch(self, step: GridLaunch) -> None:
        launcher = self.writer.object(Launcher(step, self._modules[step.code.digest]))
        numbers = [x for y in (step.blocks, *step.parameters) for x in self._numbers(y)]
        boxed = [self.writer.create(Op.BOX, number) for number in numbers]
        self._ask_queue(Queue.launch, launcher, *boxed)
        self._drop(*boxed)

    def _numbers(self, parameter: Parameter) -> Iterator[Cell]:
        if isinstance(parameter, Boxes):
            dtype = parameter.start.buffer.dtype
            yield self._address(parameter.start)
            yield from map(self.operands.size, parameter.extents)
            yield from (self._bytes(stride, dtype) for stride in parameter.strides)
        elif isinstance(parameter, Pointer):
            yield self._address(parameter)
        else:
            yield self.operands.size(parameter)

    def _release(self, arrays: Iterable[Memory]) -> None:
        if owners := self._owners(arrays):
            self._ask_queue(Queue.release, *owners)
            self._drop(*owners)

    # Cells.

    def _borrow(self, data: Cell, dtype: DType) -> Memory:
        return Memory(self._nobody, data, dtype)

    def _owners(self, arrays: Iterable[Memory]) -> list[Cell]:
        return [memory.owner for memory in arrays if memory.owner != self._nobody]

    def _drop(self, *cells: Cell) -> None:
        for cell in cells:
            self.writer.vacate(Op.DROP, cell)

    def _keep_on_gpu(self, buffer: Buffer, array: Cell) -> None:
        self._keep(buffer, array, self._located(array, buffer.dtype).data)

    def _located(self, array: Cell, dtype: DType) -> Memory:
        return Memory(array, self.operands.integer_field(array, "address"), dtype)

    def _do(self, method: Callable[..., Any], *arguments: Cell) -> Cell:
        return self.writer.call(method, self._execution, *arguments)

    def _ask_queue(self, method: Callable[..., None], *arguments: Cell) -> None:
        if self._queue is not None:
            self.writer.call_for_effect(method, self._queue, *arguments)


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _apply(op: str, dtypes: Sequence[DType], dtype: DType, *values: int) -> int:
    with np.errstate(all="ignore"):
        return int(apply(op, list(map(np.array, values, dtypes)), dtype))
