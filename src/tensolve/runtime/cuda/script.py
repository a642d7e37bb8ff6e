"""The script of a trace for a GPU, whose work is done by an ``Execution``."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tensolve.codegen.cuda.program import VECTOR_BYTES, address_symbol
from tensolve.dlpack.arrays import address_of
from tensolve.dlpack.libraries import note_write
from tensolve.errors import NotCompiledError
from tensolve.graph.guards import (
    BindArray,
    Computed,
    Fixed,
    Item,
    Produced,
    Source,
    Trace,
)
from tensolve.graph.nodes import EVALUATE
from tensolve.graph.warnings import WATCHFUL
from tensolve.program.steps import (
    ERROR_TABLE,
    Buffer,
    Call,
    Compute,
    Control,
    GridLaunch,
    Pointer,
    Window,
    Work,
    all_steps,
)
from tensolve.runtime.assemble import Function
from tensolve.runtime.bytecode import DECLINE, Cell, Op
from tensolve.runtime.cache import Executable
from tensolve.runtime.cuda.execution import READERS, Execution, InPlace, OnCopies
from tensolve.runtime.cuda.flow import ControlFlow
from tensolve.runtime.cuda.launches import BasicBlock, LaunchPlan, key_of
from tensolve.runtime.cuda.queue import Queue
from tensolve.runtime.notices import Notices
from tensolve.runtime.operands import Memory, in_order
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import ZERO, Symbol

ORDINAL = Symbol("gpu")
"""Which card a call runs on. It is a condition of each loaded program."""

_MOST_PLANS = 256
"""For one block, by their sizes."""


class GpuScript(ControlFlow):
    """The ``data`` of each ``Memory`` is an address on the GPU.

    ``begin`` gives a call's ``Execution``. It is told the reporter, whether there are
    NumPy arrays, and what was borrowed.
    """

    def __init__(
        self, trace: Trace, reporter: Reporter, notices: Notices, begin: Function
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
        self._bindings = {x.index: x for x in trace.guards if isinstance(x, BindArray)}
        self._begin = partial(begin, reporter, bool(self._copied))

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
        borrowed = writer.object(None) if guards.borrowed is None else guards.borrowed
        self._execution = writer.call(self._begin, borrowed)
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

    def _run(self, program: Executable) -> Cell:
        operands, outputs = self.operands, self.operands.outputs
        self._modules, inputs = program.routines, self.guards.inputs.items()
        self._memory = {("input", n): self._upload(n, x) for n, x in inputs}
        self._moved = {
            key_of(step.arguments[number].buffer)
            for step in program.steps
            if isinstance(step, Control)
            for number in step.moved
        }
        self._looped = None
        outputs.clear()
        for index in sorted(self.guards.written & self.guards.on_device):
            self.writer.call(note_write, operands.source(self._bindings[index].source))
        launches = (x for x in all_steps(program.steps) if isinstance(x, GridLaunch))
        pointers = (x for y in launches for x in y.parameters if isinstance(x, Pointer))
        if any(pointer.buffer.role == "errors" for pointer in pointers):
            zeros = self._located(self._do(OnCopies.error_table), ERROR_TABLE.dtype)
            self._memory[key_of(ERROR_TABLE)] = self._borrow(zeros.data, zeros.dtype)
        self._emit(program.steps)
        kind = OnCopies if self.guards.borrowed is None else InPlace
        for index, array in outputs.items():
            outputs[index] = self._do(kind.output, array)
        for step in program.steps:
            if isinstance(step, Compute) and step.buffer.role == "output":
                outputs[step.buffer.index] = self._scalar_output(step.buffer)
        if kind is OnCopies:
            self._do(kind.finish, self.writer.object(program.can_watch))
            return operands.source(self._trace.result)
        result = operands.source(self._trace.result, self._on_device)
        self._do(kind.finish)
        return result

    def _scalar_output(self, buffer: Buffer) -> Cell:
        """One from the host. It goes to the GPU only if the caller gets it there."""
        made = list[Cell]()
        self._window(Window(Pointer(buffer, ZERO), (), ()), made)
        steps = (x for x in in_order(self._trace.result) if isinstance(x, Computed))
        read = (x for step in steps if step.function in READERS for x in step.operands)
        is_read = any(isinstance(x, Produced) and x.index == buffer.index for x in read)
        if is_read or self.guards.borrowed is None:
            return made[-1]
        return self._do(InPlace.output, self._do(Execution.upload, made[-1]))

    def _upload(self, index: int, memory: Memory) -> Memory:
        if index not in self.guards.on_device:
            upload: Function = Execution.constant
            if index in self._copied:
                is_written = index in self.guards.written
                upload = OnCopies.upload_to_write if is_written else Execution.upload
            memory = self._located(self._do(upload, memory.owner), memory.dtype)
        return self._borrow(memory.data, memory.dtype)

    def _work_at_once(self, work: Sequence[Work]) -> None:
        memory, block = self._memory, BasicBlock(work, self._moved)
        if block.launches or block.allocated:
            self._run_block(block)
        ended = [memory.pop(key) for key in block.released if key in memory]
        self._drop(*self._owners(ended))

    def _run_block(self, block: BasicBlock) -> None:
        writer = self.writer
        symbols, sizes = self.operands.symbols(), self.operands.boxed_symbols()
        planner = partial(LaunchPlan, block, self._modules, symbols)
        gpu = writer.create(Op.ATTRIBUTE, self._execution, writer.object("gpu"))
        plan = writer.call(lru_cache(_MOST_PLANS)(planner), gpu, *sizes)
        taken = [writer.create(Op.BOX, self._memory[key].data) for key in block.takes]
        arrays = self._do(Execution.launch, plan, *taken)
        for position, key in enumerate(block.leaves):
            array = writer.create(Op.ITEM, arrays, writer.object(position))
            self._keep_on_gpu(block.allocated[key], array)
        self._drop(gpu, *sizes, plan, *taken, arrays)

    def _invoke(
        self, function: Callable[..., Any], call: Call, arguments: Sequence[Cell]
    ) -> Cell:
        if call.function == EVALUATE:
            self._drop(self._do(Execution.publish))
        callee = map(self.writer.object, (function, call.site, self._looped))
        return self._do(Execution.call, *callee, *arguments)

    def _keep_returned(self, buffer: Buffer, array: Cell) -> None:
        if self._queue is None:
            self._keep_on_gpu(buffer, self._do(Execution.upload, array))
        else:
            self._keep_on_gpu(
                buffer, self.writer.call(Queue.upload, self._queue, array)
            )
        self.writer.vacate(Op.DROP, array)

    def _on_device(self, part: Source) -> Cell | None:
        """The parts of a result that NumPy cannot make by itself."""
        writer, source = self.writer, self.operands.source
        match part:
            case Item(whole, ()):
                return self._do(InPlace.scalar, source(whole))
            case Computed(function, operands):
                arguments = writer.object(function), *map(source, operands)
                return self._do(InPlace.apply, *arguments)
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
