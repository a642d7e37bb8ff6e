"""A program's steps as instructions: all that is the same for every device."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensolve.graph.guards import Computed, Produced, Source
from tensolve.graph.nodes import EVALUATE, DType
from tensolve.program.steps import Bind, Buffer, Call, Pointer, Step, Window, Work
from tensolve.runtime import library, support
from tensolve.runtime.assemble import Compiled
from tensolve.runtime.bytecode import Cell, Op
from tensolve.runtime.operands import Memory
from tensolve.symbolic import Expr


class Steps(Compiled):
    """The script orders the steps, knows the sizes and owns the memory.

    A device's subclass emits the work, and shows its arrays to library calls.
    """

    _memory: dict[tuple[str, int], Memory]
    """Where each buffer of the present program is."""

    def _emit(self, steps: Sequence[Step]) -> None:
        block: list[Work] = []
        for step in steps:
            if isinstance(step, Work):
                block.append(step)
                continue
            self._work(block)
            block = []
            self._step(step)
        self._work(block)

    def _step(self, step: Step) -> None:
        """One that the host takes."""
        if isinstance(step, Bind):
            self._bind(step)
        else:
            assert isinstance(step, Call)
            self._call(step)

    @abstractmethod
    def _work(self, block: Sequence[Work]) -> None:
        """Steps in a row, if any, that need nothing from the host."""

    @abstractmethod
    def _load(self, integer: Pointer) -> Cell: ...

    @abstractmethod
    def _skip_unless(self, flag: Pointer, label: Cell) -> None: ...

    @abstractmethod
    def _window(self, window: Window, made: list[Cell]) -> None:
        """Add owned cells to ``made``, of which the last is a NumPy array."""

    @abstractmethod
    def _invoke(
        self, function: Callable[..., Any], call: Call, arguments: Sequence[Cell]
    ) -> Cell:
        """Make a library call, and see that its warnings are reported."""

    @abstractmethod
    def _keep_returned(self, buffer: Buffer, array: Cell) -> None:
        """Take over the cell of a NumPy array that has the buffer's layout."""

    def _keep(self, buffer: Buffer, owner: Cell, data: Cell) -> None:
        self._memory[buffer.role, buffer.index] = Memory(owner, data, buffer.dtype)
        if buffer.role == "output":
            self.operands.outputs[buffer.index] = owner

    def _bind(self, bind: Bind) -> None:
        operands, symbol, given = self.operands, bind.symbol, bind.value
        size = operands.size(given) if isinstance(given, Expr) else self._load(given)
        if symbol.low is not None:
            size = operands.arithmetic(Op.MAXIMUM, size, operands.number(symbol.low))
        operands.bind(symbol, size)

    def _call(self, call: Call) -> None:
        if call.when is None:
            self._call_now(call)
            return
        skip = self.writer.label()
        self._skip_unless(call.when, skip)
        with self.operands.branch():
            self._call_now(call)
        self.writer.place(skip)

    def _call_now(self, call: Call) -> None:
        if call.function == EVALUATE:
            self._evaluate(call)
            return
        writer, made = self.writer, list[Cell]()
        returned = self._call_library(call, self._arguments(call, made))
        if len(call.returns) == 1:
            self._adopt(returned, *call.returns)
        else:
            made.append(returned)
            for position, buffer in enumerate(call.returns):
                item = writer.create(Op.ITEM, returned, writer.object(position))
                self._adopt(item, buffer)
        for cell in made:
            writer.vacate(Op.DROP, cell)

    def _arguments(self, call: Call, made: list[Cell]) -> list[Cell]:
        return [self._argument(value, made) for value in call.values]

    def _call_library(self, call: Call, arguments: Sequence[Cell]) -> Cell:
        keywords = [name for name, _ in call.keywords]
        function = library.LibraryCall(call.function, keywords)
        return self._invoke(function, call, arguments)

    def _evaluate(self, call: Call) -> None:
        """Its last step counts as a library call, since that is what raises."""
        writer, operands = self.writer, self.operands
        number, *values = call.arguments
        source = self._trace.deferred[number]
        assert isinstance(source, Computed)

        def copy(part: Source) -> Cell | None:
            if not isinstance(part, Produced):
                return None
            return writer.call(np.array, self._argument(values[part.index], []))

        with writer.dropping(), operands.branch():
            parts = [operands.source(part, copy) for part in source.operands]
            self._invoke(source.function, call, parts)

    def _argument(self, value: Any, made: list[Cell]) -> Cell:
        writer = self.writer
        match value:
            case Window():
                self._window(value, made)
            case Expr():
                made.append(writer.create(Op.BOX, self.operands.size(value)))
            case tuple():
                items = [self._argument(item, made) for item in value]
                made.append(writer.create(Op.TUPLE, *items))
            case _:
                return writer.object(value)
        return made[-1]

    def _adopt(self, array: Cell, buffer: Buffer) -> None:
        """Take over what a call has returned, in the buffer's dtype and layout."""
        writer, dtype = self.writer, self.writer.object(buffer.dtype)
        rank = writer.number(len(buffer.shape))
        with self._else_replaced(array, library.as_writable, lambda: [dtype]):
            writer.compute(Op.ARRAY, array, dtype, rank)
            writer.emit(Op.WRITABLE, array, writer.number(buffer.dtype.itemsize))
        writer.emit(Op.ELSE, self._exits.wrong_shape)
        writer.compute(Op.ARRAY, array, dtype, rank)
        self.operands.match_shape(array, buffer.shape)
        strides = [self._bytes(stride, buffer.dtype) for stride in buffer.strides]

        def boxed() -> list[Cell]:
            return [writer.create(Op.BOX, stride) for stride in strides]

        with self._else_replaced(array, support.with_strides, boxed):
            for axis, stride in enumerate(strides):
                place = writer.number(axis), writer.number(0)
                writer.emit(Op.HAS_STRIDE, array, *place, stride)
        writer.emit(Op.ELSE, self._exits.overflow)
        self._keep_returned(buffer, array)

    @contextmanager
    def _else_replaced(
        self, thing: Cell, mend: Callable[..., Any], others: Callable[[], list[Cell]]
    ) -> Iterator[None]:
        """If one of the tests inside this fails, ``mend`` makes a better thing."""
        writer, failed, after = self.writer, self.writer.label(), self.writer.label()
        writer.emit(Op.ELSE, failed)
        yield
        writer.jump(after)
        writer.place(failed)
        with writer.dropping():
            mended = writer.call(mend, thing, *others())
            writer.emit(Op.DROP, thing)
            writer.move(thing, mended)
        writer.place(after)

    def _address(self, pointer: Pointer) -> Cell:
        memory = self._memory[pointer.buffer.role, pointer.buffer.index]
        if pointer.offset == 0:
            return memory.data
        offset = self._bytes(pointer.offset, memory.dtype)
        return self.operands.arithmetic(Op.ADD, memory.data, offset)

    def _bytes(self, elements: Expr, dtype: DType) -> Cell:
        return self.operands.size(elements * dtype.itemsize)
