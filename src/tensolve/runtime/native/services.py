"""What the runtime does for a running ``Subroutine``.

The routine runs in the default floating-point mode, and without the GIL once it has
polled. A service that needs Python takes the GIL and the caller's mode back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.ir import (
    BOOL,
    I32,
    I64,
    PTR,
    U64,
    Function,
    Module,
    Type,
    Value,
    Variable,
)
from tensolve.program import activation
from tensolve.program.activation import Outcome, Service
from tensolve.program.steps import Stops
from tensolve.runtime.bytecode import LARGEST
from tensolve.runtime.native import memory, processor, signals
from tensolve.runtime.native.idioms import (
    Field,
    new_function,
    now,
    null,
    return_if,
    word,
)
from tensolve.runtime.native.launch import HOLDING, WORK_PER_THREAD

_BEFORE_INTERCEPTING = 2_000_000
"""In nanoseconds, from a routine's first call into Python."""

_NEVER = get_args(Stops).index("never")

_LAUNCH_CYCLES = 20
_LONG_LAUNCH_CYCLES = 16 * WORK_PER_THREAD


class Header:
    """The runtime's own part of an activation record, which starts as zeros."""

    THREAD = Field(32, PTR)
    """The thread's state while the GIL is released, and else null."""
    CHECKED, SPENT = Field(40), Field(48)
    ERRORS, HANDLERS = Field(56, PTR), Field(64, PTR)
    SCRIPT = tuple(
        Field(72 + 8 * n, x) for n, x in enumerate((PTR, PTR, I64, PTR, PTR))
    )
    """What ``run_script`` takes, up to the frame."""
    MODES = 112
    TEAM = Field(144, PTR)
    """Null, unless this is the record of a thread that shares a loop's steps."""
    LONG_LAUNCH = Field(152)
    """Set by a kernel that is long enough to keep the threads busy by itself."""
    HOLDS, INTERRUPTED = Field(activation.HOLDS), Field(activation.INTERRUPTED)
    ENDS_EARLY, DEFERS = Field(activation.ENDS_EARLY), Field(activation.DEFERS)
    INTERCEPTS_AT = Field(160)
    """The time from which signal handlers are worth wrapping, or 0 before any call."""


class Slot:
    OWNER, DATA = Field(activation.OWNER, PTR), Field(activation.DATA, PTR)
    CAPACITY = Field(activation.CAPACITY)


def define(module: Module, target: Target) -> None:
    _define_switches(module, target)
    _define_slots(module)
    _define_grow(module)
    _define_poll(module)
    _define_call(module)
    _define_launch(module)
    _define_activate(module)


def activate(record: Value, code: Value, parameters: Value) -> Value:
    """Run a routine, and give its ``Outcome``."""
    return record.function.call("activate", I32, record, code, parameters)


def fill(slot: Value, owner: Value, data: Value, capacity: Value) -> None:
    """The slot takes over the reference to ``owner``, and gives up its old block."""
    slot.function.call_void("fill_slot", slot, owner, data, capacity)


def empty(record: Value, slots: Value) -> None:
    record.function.call_void("empty_slots", record, slots)


@contextmanager
def in_python(record: Value) -> Iterator[None]:
    record.function.call_void("to_python", record)
    yield
    record.function.call_void("from_python", record)


def _service(module: Module, service: Service, *parameters: Type) -> Function:
    is_hot = service is Service.LAUNCH
    return new_function(
        module, name_of(service), PTR, *parameters, returns=BOOL, hot=is_hot
    )


def name_of(service: Service) -> str:
    return f"serve_{service.name.lower()}"


def _ask(record: Value, service: Service, *arguments: Value) -> Value:
    return record.function.call(record.at(service).load(PTR), BOOL, record, *arguments)


def _holds(record: Value) -> Value:
    return Header.HOLDS.get(record).ne(0)


def _goes_on(record: Value) -> Value:
    ends = Header.INTERRUPTED.get(record) & Header.ENDS_EARLY.get(record)
    return ends.eq(0) | Header.DEFERS.get(record).ne(0)


def defers(record: Value) -> Value:
    """Whether signals must wait. If so, the routine will poll as soon as it may."""
    with record.function.when(waits := Header.DEFERS.get(record).ne(0)):
        Header.DEFERS.set(record, Header.DEFERS.get(record) + 1)
    return waits


def _define_switches(module: Module, target: Target) -> None:
    f = new_function(module, "from_python", PTR)
    (record,) = f.arguments
    Header.INTERRUPTED.set(record, 0)
    with f.when(signals.is_held(f), rare=True):
        Header.INTERRUPTED.set(record, f.call("PyErr_Occurred", PTR).eq(0).resize(I64))
    processor.enter_default_floats(target, record.at(Header.MODES))
    f.ret()

    f = new_function(module, "to_python", PTR)
    (record,) = f.arguments
    errors = Header.ERRORS.get(record)
    processor.leave_default_floats(target, record.at(Header.MODES), errors)
    with f.when(Header.THREAD.get(record).ne(0)):
        f.call_void("PyEval_RestoreThread", Header.THREAD.get(record))
        Header.THREAD.set(record, 0)
    f.ret()


def _define_slots(module: Module) -> None:
    f = new_function(module, "fill_slot", PTR, PTR, PTR, I64)
    slot, *values = f.arguments
    memory.recycle(Slot.OWNER.get(slot))
    for field, value in zip(
        (Slot.OWNER, Slot.DATA, Slot.CAPACITY), values, strict=True
    ):
        field.set(slot, value)
    f.ret()

    f = new_function(module, "empty_slots", PTR, I64)
    record, slots = f.arguments
    with f.loop(0, slots) as number:
        memory.recycle(Slot.OWNER.get(record.at((number + 1) * -activation.SLOT_BYTES)))
    f.ret()


def _define_activate(module: Module) -> None:
    f = new_function(module, "activate", PTR, PTR, PTR, returns=I32)
    record, code, parameters = f.arguments
    for service in Service:
        record.at(service).store(Value(f, PTR, f"@{name_of(service)}"))
    f.call_void("from_python", record)
    outcome = f.call(code, I32, parameters, record)
    f.call_void("to_python", record)
    failed = f.constant(I32, Outcome.FAILED)
    return_if(~signals.stop_intercepting(record), failed)
    with (
        f.when(outcome.ne(Outcome.DONE), rare=True),
        f.when(f.call("PyErr_Occurred", PTR).ne(0)),
    ):
        signals.raise_if_held(f)
    f.ret(outcome)


def _define_grow(module: Module) -> None:
    f = _service(module, Service.GROW, PTR, I64)
    record, slot, size = f.arguments
    with in_python(record):
        # An array that outgrows its block is likely to go on growing.
        wanted = size + Slot.CAPACITY.get(slot).intrinsic("smin", 1 << 24) // 2
        fill(slot, null(f), null(f), f.index(0))
        block = memory.take(wanted.intrinsic("smax", size))
        with f.when(block.ne(0)):
            fill(slot, block, memory.start(block), memory.capacity(block))
    f.ret(block.ne(0))


def _define_poll(module: Module) -> None:
    f = _service(module, Service.POLL)
    (record,), time = f.arguments, now(f)
    is_due = (time - Header.CHECKED.get(record)).resize(U64) > signals.BETWEEN_CHECKS
    with f.when(is_due), f.when(~defers(record)):
        Header.CHECKED.set(record, time)
        with in_python(record):
            stops = signals.must_stop(_holds(record))
        return_if(stops, f.constant(BOOL, 0))
        # If the call is to start again, watchfully, then the sooner the better.
        with f.when(word(Header.ERRORS.get(record), 0).ne(0)):
            goes_on = f.call(name_of(Service.CALL), BOOL, record, f.index(-1))
            return_if(~goes_on, goes_on)
    with f.when(Header.THREAD.get(record).eq(0)):
        Header.THREAD.set(record, f.call("PyEval_SaveThread", PTR))
    f.ret(_goes_on(record))


def _define_call(module: Module) -> None:
    f = _service(module, Service.CALL, I64)
    record, number = f.arguments
    goes_on = Variable(f.constant(BOOL, 1))
    with in_python(record):
        with f.when(_holds(record)):
            goes_on.set(_keep_signals_from_python(record))
        with f.when(goes_on.get()):
            script = (field.get(record) for field in Header.SCRIPT)
            place = word(Header.HANDLERS.get(record), number + 1)
            goes_on.set(f.call("run_script", PTR, *script, place).ne(0))
    f.ret(goes_on.get())


def _keep_signals_from_python(record: Value) -> Value:
    """It would raise on the spot. A short routine cannot afford to wrap handlers."""
    f, due = record.function, Header.INTERCEPTS_AT
    goes_on = Variable(~signals.must_stop(f.constant(BOOL, 1)))
    with f.when(goes_on.get() & due.get(record).ne(LARGEST)):
        with f.when(due.get(record).eq(0)):
            due.set(record, now(f) + _BEFORE_INTERCEPTING)
        with f.when(now(f) > due.get(record)):
            due.set(record, LARGEST)
            goes_on.set(signals.intercept(record))
    return goes_on.get()


def _define_launch(module: Module) -> None:
    f = _service(module, Service.LAUNCH, PTR, I64, I64, I64, I64)
    record, code, units, work, scratch, stops = f.arguments
    parameters, failure = record.at(activation.WORDS), f.constant(BOOL, 0)
    is_long = work.resize(U64) >= 2 * WORK_PER_THREAD
    with f.when(is_long & Header.TEAM.get(record).eq(0), rare=True):
        with f.when(work.resize(U64) >= _LONG_LAUNCH_CYCLES):
            Header.LONG_LAUNCH.set(record, 1)
        with in_python(record):
            pointers = code, parameters, Header.ERRORS.get(record)
            manner = defers(record).select(f.index(_NEVER), stops)
            manner |= _holds(record).select(HOLDING, f.index(0))
            finished = f.call("launch", BOOL, *pointers, units, work, scratch, manner)
        f.ret(finished & _goes_on(record))
    Header.SPENT.set(record, spent := Header.SPENT.get(record) + work + _LAUNCH_CYCLES)
    may_stop = stops.ne(_NEVER)
    with f.when((spent > activation.FUEL) & may_stop, rare=True):
        Header.SPENT.set(record, 0)
        return_if(~_ask(record, Service.POLL), failure)
    slot = record.at(activation.slot_offset(activation.SCRATCH_SLOT))
    with f.when(scratch > Slot.CAPACITY.get(slot), rare=True):
        return_if(~_ask(record, Service.GROW, slot, scratch), failure)
    with f.when(units > 0):
        f.call_void(code, parameters, f.index(0), units, Slot.DATA.get(slot))
    f.ret(f.constant(BOOL, 1))
