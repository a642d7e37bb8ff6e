"""A program's work as instructions for a GPU, which call an ``Execution``."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from tensolve.graph.nodes import DType
from tensolve.program.steps import ERROR_TABLE, Buffer, Call, Pointer, Window, Work
from tensolve.runtime.bytecode import Cell, Op
from tensolve.runtime.cuda.execution import Execution, OnCopies
from tensolve.runtime.cuda.gpu import Module
from tensolve.runtime.cuda.launches import BasicBlock, LaunchPlan, key_of
from tensolve.runtime.operands import Memory, Operands
from tensolve.runtime.steps import Exits, Steps

_MOST_PLANS = 256
"""For one block, by their sizes."""


class GpuSteps(Steps):
    """The ``data`` of each ``Memory`` is an address on the GPU."""

    def __init__(
        self,
        operands: Operands,
        exits: Exits,
        execution: Cell,
        modules: Mapping[str, Module],
    ) -> None:
        super().__init__(operands, exits)
        self._execution, self._modules = execution, modules

    def bind_input(
        self, index: int, memory: Memory, upload: Callable[..., Any] | None
    ) -> None:
        """``upload`` is the method that brings it to the GPU, unless it is there."""
        if upload is not None:
            memory = self._located(self._ask(upload, memory.owner), memory.dtype)
        self._memory["input", index] = memory

    def _work(self, work: Sequence[Work]) -> None:
        if not work:
            return
        writer, memory, block = self._writer, self._memory, BasicBlock(work)
        table = key_of(ERROR_TABLE)
        if table in block.takes and table not in memory:
            zeros = self._ask(OnCopies.error_table)
            memory[table] = self._located(zeros, ERROR_TABLE.dtype)
        symbols, sizes = self._operands.symbols(), self._operands.boxed_symbols()
        planner = partial(LaunchPlan, block, self._modules, symbols)
        gpu = writer.create(Op.ATTRIBUTE, self._execution, writer.object("gpu"))
        plan = writer.call(lru_cache(_MOST_PLANS)(planner), gpu, *sizes)
        taken = [writer.create(Op.BOX, memory[key].data) for key in block.takes]
        arrays = self._ask(Execution.launch, plan, *taken)
        for position, key in enumerate(block.leaves):
            array = writer.create(Op.ITEM, arrays, writer.object(position))
            self._keep_on_gpu(block.allocated[key], array)
        ended = [memory.pop(key).owner for key in block.released if key in memory]
        for cell in (gpu, *sizes, plan, *taken, arrays, *ended):
            writer.vacate(Op.DROP, cell)

    def _load(self, integer: Pointer) -> Cell:
        writer = self._writer
        address = writer.create(Op.BOX, self._address(integer))
        width = writer.object(integer.buffer.dtype.itemsize)
        value = self._operands.unboxed(self._ask(Execution.integer, address, width))
        writer.vacate(Op.DROP, address)
        return value

    def _skip_unless(self, flag: Pointer, label: Cell) -> None:
        self._writer.emit(Op.IF, self._load(flag), label)

    def _window(self, window: Window, made: list[Cell]) -> None:
        writer, dtype = self._writer, window.start.buffer.dtype
        address = writer.create(Op.BOX, self._address(window.start))
        made.append(address)
        strides = tuple(stride * dtype.itemsize for stride in window.strides)
        layout = window.shape, strides, dtype, window.is_writable
        arguments = [self._argument(value, made) for value in layout]
        made.append(self._ask(Execution.window, address, *arguments))

    def _invoke(
        self, function: Callable[..., Any], call: Call, arguments: Sequence[Cell]
    ) -> Cell:
        callee = map(self._writer.object, (function, call.site))
        return self._ask(Execution.call, *callee, *arguments)

    def _keep_returned(self, buffer: Buffer, array: Cell) -> None:
        self._keep_on_gpu(buffer, self._ask(Execution.upload, array))
        self._writer.vacate(Op.DROP, array)

    def _keep_on_gpu(self, buffer: Buffer, array: Cell) -> None:
        self._keep(buffer, array, self._located(array, buffer.dtype).data)

    def _located(self, array: Cell, dtype: DType) -> Memory:
        return Memory(array, self._operands.integer_field(array, "address"), dtype)

    def _ask(self, method: Callable[..., Any], *arguments: Cell) -> Cell:
        return self._writer.call(method, self._execution, *arguments)
