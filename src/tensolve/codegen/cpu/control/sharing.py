"""A loop whose steps threads may share, as a routine that takes a range of them."""

from collections.abc import Callable, Sequence

from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.storage import Memory, Region, Slot, Stored
from tensolve.codegen.frame import Parameter
from tensolve.codegen.ir import I64, Value, Variable
from tensolve.graph.nodes import HostOp, Node, Repeat
from tensolve.graph.traverse import walk
from tensolve.graph.warnings import ERRORS
from tensolve.plan.loops.touches import Touches
from tensolve.program.activation import Task
from tensolve.program.steps import ERROR_TABLE, Buffer, Pointer, Routine
from tensolve.symbolic import ZERO, Symbol, product

_TABLE = Pointer(ERROR_TABLE, ZERO)

_NEVER = 1 << 56
"""As a count of bytes to save, more than the runtime accepts."""

Steps = Callable[[Emitter, list[Stored], Value, Value], None]
"""Emits the steps from one number up to another, given the loop's arguments."""

_Span = tuple[Value, Value]


def share(
    outer: Emitter, loop: Repeat, arguments: Sequence[Stored], steps: Steps
) -> None:
    """The consumed arrays are in memory."""
    assert loop.count is not None
    count, inner = outer.sizes.exact(loop.count), outer.branch_off()
    passing = _Passing(outer, inner)
    _, _, begin, end = inner.function.arguments
    steps(inner, list(map(passing.array, arguments)), begin, end)
    inner.activation.finish()
    outer.rejoin(inner)

    spans = _spans(outer, loop, arguments) if inner.activation.may_fail else []
    if inner.activation.may_fail and _TABLE in inner.activation.frame.parameters:
        spans.append(_errors(outer, loop))
    function = outer.function
    task = function.stack(I64, Task.SPANS // 8 + 2 * len(spans))
    code = outer.context.code(Routine.of(str(inner.module)))
    fields = {
        Task.CODE: outer.activation.frame.parameter(code),
        Task.PARAMETERS: passing.block(),
        Task.STEPS: count,
        Task.GRAIN: function.index(loop.lanes),
        Task.SLOTS: function.index(inner.storage.slot_count),
        Task.WORDS_BYTES: function.index(inner.activation.words_bytes),
        Task.SAVED_BYTES: sum((size for _, size in spans), function.index(0)),
        Task.SPAN_COUNT: function.index(len(spans)),
    }
    for offset, value in fields.items():
        task.at(offset).store(value)
    for position, value in enumerate(x for span in spans for x in span):
        task.at(Task.SPANS + 8 * position).store(value)
    with function.prologue():
        task.at(Task.PAUSED).store(function.index(0))
    with function.when(count > 0):
        outer.activation.share(task, loop.ends_early)


class _Passing:
    """Values of the outer routine reach the inner one below its parameters."""

    def __init__(self, outer: Emitter, inner: Emitter) -> None:
        self._outer, self._inner = outer, inner
        self._values: list[Value] = []
        self._regions: dict[Region | Slot, Region | Slot] = {}
        known = outer.sizes.bound.items()
        symbols = {x: self._value(v) for x, v in known if isinstance(x, Symbol)}
        inner.sizes.inherit(outer.sizes, symbols)

    def array(self, array: Stored) -> Stored:
        if not isinstance(array, Memory):
            return {at: tuple(map(self._value, x)) for at, x in array.items()}
        if array.region not in self._regions:
            self._regions[array.region] = self._region(array.region)
        return array._replace(region=self._regions[array.region])

    def block(self) -> Value:
        """Call this once the inner routine is complete."""
        own = list(map(self._parameter, self._inner.activation.frame.parameters))
        words = [*reversed(self._values), *own]
        block = self._outer.function.stack(I64, len(words))
        for position, value in enumerate(words):
            block.at(position, I64).store(value)
        return block.at(len(self._values), I64)

    def _parameter(self, parameter: Parameter) -> Value:
        return self._outer.activation.frame.parameter(parameter)

    def _value(self, value: Value) -> Value:
        function = self._inner.function
        if value.is_constant:
            return Value(function, value.type, value.text)
        self._values.append(value)
        return function.arguments[0].at(-len(self._values), I64).load(value.type)

    def _region(self, region: Region | Slot) -> Region | Slot:
        tag = self._inner.activation.aliases.new()
        address = self._value(region.address())
        if isinstance(region, Slot):
            return Slot(tag, region.number, region.size_class, Variable(address))
        return Region(tag, address, region.holds)


def _spans(outer: Emitter, loop: Repeat, arguments: Sequence[Stored]) -> list[_Span]:
    """The memory to put back if a step fails, when later ones may have been taken.

    What is only overwritten, and lost with an exception, can stay as it is.
    """
    touches, spans = Touches(loop), []
    for slot in sorted({touch.slot for touch in touches.found if touch.is_write}):
        memory = arguments[slot]
        assert isinstance(memory, Memory)
        if not touches.only_overwrites(slot) or _may_be_callers(outer, memory):
            spans.append(_span(outer, memory, loop.consumed[slot]))
    return spans


def _errors(outer: Emitter, loop: Repeat) -> _Span:
    """The table, up to the loop's last row. A check has a site but no row."""
    sites = (x.site or 0 for x in walk(loop.bodies[0]) if not isinstance(x, HostOp))
    size = outer.function.index((max(sites) + 1) * len(ERRORS))
    return outer.activation.frame.parameter(_TABLE), size


def _may_be_callers(outer: Emitter, memory: Memory) -> bool:
    region = memory.region
    if isinstance(region, Slot):
        return outer.writes_input
    return isinstance(region.holds, Buffer) and region.holds.role == "input"


def _span(outer: Emitter, memory: Memory, array: Node) -> _Span:
    """Only an array without gaps can be saved, since they may be another thread's."""
    evaluate = outer.sizes.wrapping
    lowest, reach = evaluate(memory.start), outer.function.index(1)
    for extent, stride in zip(array.shape, memory.strides, strict=True):
        distance = evaluate((extent - 1) * stride)
        lowest += distance.intrinsic("smin", 0)
        reach += distance.intrinsic("smax", -distance)
    count, size = evaluate(product(array.shape)), array.dtype.itemsize
    is_whole = reach.eq(count) | count.eq(0)
    address = memory.region.address().at(lowest * size)
    return address, is_whole.select(count * size, _NEVER)
