"""A program's steps as instructions: all that is the same for every device."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensolve.graph.guards import Computed, Produced, Source
from tensolve.graph.nodes import EVALUATE, DType
from tensolve.program.steps import Bind, Buffer, Call, Pointer, Step, Window, Work
from tensolve.runtime import support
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
        function = support.LibraryCall(
            call.function,
            [name for name, _ in call.keywords],
            [buffer.dtype for buffer in call.returns],
        )
        values = (*call.arguments, *(value for _, value in call.keywords))
        arguments = [self._argument(value, made) for value in values]
        arrays = self._invoke(function, call, arguments)
        if call.returns:
            writer.emit(Op.ELSE, self._exits.wrong_shape)
            for position, buffer in enumerate(call.returns):
                made.append(writer.create(Op.ITEM, arrays, writer.object(position)))
                self._adopt(made[-1], buffer, made)
            writer.emit(Op.ELSE, self._exits.overflow)
        for cell in (arrays, *made):
            writer.vacate(Op.DROP, cell)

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

    def _adopt(self, array: Cell, buffer: Buffer, made: list[Cell]) -> None:
        writer = self.writer
        kind = writer.object(buffer.dtype), writer.number(len(buffer.shape))
        writer.compute(Op.ARRAY, array, *kind)
        self.operands.match_shape(array, buffer.shape)
        strides = [
            writer.create(Op.BOX, self._bytes(stride, buffer.dtype))
            for stride in buffer.strides
        ]
        made += strides
        self._keep_returned(buffer, writer.call(support.with_strides, array, *strides))

    def _address(self, pointer: Pointer) -> Cell:
        memory = self._memory[pointer.buffer.role, pointer.buffer.index]
        if pointer.offset == 0:
            return memory.data
        offset = self._bytes(pointer.offset, memory.dtype)
        return self.operands.arithmetic(Op.ADD, memory.data, offset)

    def _bytes(self, elements: Expr, dtype: DType) -> Cell:
        return self.operands.size(elements * dtype.itemsize)
