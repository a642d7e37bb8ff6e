"""The steps of a loop, shared among the pool's threads.

The caller times the first steps, and shares the rest if they will take long enough.
Threads take pieces in order, each with a record whose services need no Python. A step
that does need Python fails instead. Then what the pieces wrote is put back, and the
caller takes their steps again by itself, so that errors come in their written order.
"""

from tensolve.codegen.ir import BOOL, I32, I64, PTR, Function, Module, Value, Variable
from tensolve.program import activation
from tensolve.program.activation import Outcome, Service, Task
from tensolve.runtime.bytecode import LARGEST
from tensolve.runtime.native import launch, memory, pool, services
from tensolve.runtime.native.idioms import (
    WORD,
    Field,
    imported,
    jump_if,
    new_function,
    now,
    null,
    repeat,
    return_if,
    word,
)
from tensolve.runtime.native.pool import Job, Pool, Seat
from tensolve.runtime.native.services import Header, Slot

# All in nanoseconds.
_SHORTEST_MEASURE = 1_000
_TIME_PER_THREAD = 8_000
_SHORTEST_PIECE, _LONGEST_PIECE = 2_000, 1_000_000
_GRACE = 100_000_000
"""After an interrupt, so that the steps which were taken are the first ones."""

_PIECES_PER_THREAD = 16
_PAUSE = 32
"""A loop that ends too soon to be measured then runs so often without the clock."""
_MOST_SAVED_BYTES = 64 << 20
_SAVED_BYTES_PER_NANOSECOND = 2

_CODE, _PARAMETERS = Field(Task.CODE, PTR), Field(Task.PARAMETERS, PTR)
_STEPS, _GRAIN, _PAUSED = Field(Task.STEPS), Field(Task.GRAIN), Field(Task.PAUSED)
_SLOTS, _WORDS_BYTES = Field(Task.SLOTS), Field(Task.WORDS_BYTES)
_SAVED_BYTES, _SPAN_COUNT = Field(Task.SAVED_BYTES), Field(Task.SPAN_COUNT)


class _Team:
    """What the threads have in common. ``RECORD`` is the routine's own."""

    TASK, RECORD, LEADER = Field(0, PTR), Field(8, PTR), Field(16, PTR)
    """The last is the calling thread's record for its pieces."""
    FIRST_STEP, SLOT_BYTES, FORKS = Field(24), Field(32), Field(40)
    DEADLINE = Field(48)
    """When the pieces that are running must give up."""
    FAILED, STARVED, INTERRUPTED = Field(56), Field(64), Field(72)
    WORDS = 10


def define(module: Module) -> None:
    _define_member_services(module)
    _define_piece(module)
    _define_copy_spans(module)
    _define_share_rest(module)
    _define_share(module)


def _run(task: Value, record: Value, begin: Value, end: Value) -> Value:
    code, parameters = _CODE.get(task), _PARAMETERS.get(task)
    return task.function.call(code, I32, parameters, record, begin, end)


def _outcome(f: Function, outcome: Outcome) -> Value:
    return f.constant(I32, outcome)


def _define_share(module: Module) -> None:
    name = services.name_of(Service.SHARE)
    f = new_function(module, name, PTR, PTR, returns=I32, hot=True)
    record, task = f.arguments
    steps, paused = _STEPS.get(task), _PAUSED.get(task)
    with f.when((paused > 0) | (WORD.get(imported(f, "threads")) < 2)):
        _PAUSED.set(task, paused - 1)
        f.ret(_run(task, record, f.index(0), steps))
    saved, start = _SAVED_BYTES.get(task), now(f)
    done, size, last = Variable(f.index(0)), Variable(_GRAIN.get(task)), Variable(start)
    Header.LONG_LAUNCH.set(record, 0)
    with repeat(f) as ended:
        stop = done.get() + size.get().intrinsic("smin", steps - done.get())
        outcome = _run(task, record, done.get(), stop)
        return_if(outcome.ne(Outcome.DONE), outcome)
        clock, left = now(f), steps - stop
        jump_if(left <= 0, ended)
        # In sixteenths, and capped so that the product fits.
        each = ((clock - last.get()) * 16 // size.get()).intrinsic("smin", 1 << 30)
        time = each * left.intrinsic("smin", 1 << 32) >> 4
        is_known = clock - last.get() >= _SHORTEST_MEASURE
        gains = time >= 2 * _TIME_PER_THREAD + saved // _SAVED_BYTES_PER_NANOSECOND
        # Long kernels are shared anyway, and each thread would need their temporaries.
        suits = Header.LONG_LAUNCH.get(record).eq(0) & (saved <= _MOST_SAVED_BYTES)
        with f.when(is_known & gains & suits):
            f.ret(f.call("share_rest", I32, record, task, stop, time))
        done.set(stop)
        size.set(size.get() * is_known.select(2, f.index(8)))
        last.set(clock)
    _PAUSED.set(
        task, (clock - start < 2 * _SHORTEST_MEASURE).select(f.index(_PAUSE), 0)
    )
    f.ret(_outcome(f, Outcome.DONE))


def _define_share_rest(module: Module) -> None:
    f = new_function(module, "share_rest", PTR, PTR, I64, I64, returns=I32)
    record, task, first, time = f.arguments
    state, job, team = pool.pool(f), pool.shared_job(f), f.stack(I64, _Team.WORDS)
    steps, failure = _STEPS.get(task), _outcome(f, Outcome.FAILED)
    units = (steps - first - 1) // _GRAIN.get(task) + 1
    slot_bytes = _SLOTS.get(task) * activation.SLOT_BYTES + 127 & -128
    each = slot_bytes + activation.WORDS + _WORDS_BYTES.get(task) + 127 & -128
    block = Variable(null(f))
    with services.in_python(record):
        wanted = launch.free_threads(f).intrinsic("smin", units)
        wanted = wanted.intrinsic("smin", time // _TIME_PER_THREAD)
        shares = (wanted > 1) & Pool.BUSY.observe(state).eq(0)
        with f.when(shares):
            block.set(memory.take(each * wanted + _SAVED_BYTES.get(task)))
        with f.when(block.get().ne(0)):
            Pool.BUSY.publish(state, 1)
            Job.THREADS.set(job, pool.hire(wanted))
            Pool.CALLERS.update(state, "add", 1)
    with f.when(~shares):
        f.ret(_run(task, record, first, steps))
    return_if(block.get().eq(0), failure)

    records = memory.start(block.get())
    copies, leader = records.at(each * wanted), records.at(slot_bytes)
    _clear(team, f.index(8 * _Team.WORDS))
    _Team.TASK.set(team, task)
    _Team.RECORD.set(team, record)
    _Team.LEADER.set(team, leader)
    _Team.FIRST_STEP.set(team, first)
    _Team.SLOT_BYTES.set(team, slot_bytes)
    _Team.FORKS.set(team, Pool.FORKS.get(state))
    _Team.DEADLINE.set(team, LARGEST)
    _clear(records, each * wanted)
    with f.loop(0, wanted) as index:
        _enlist(leader.at(each * index), team)
    f.call_void("copy_spans", task, copies, f.constant(BOOL, 0))
    Job.CODE.set(job, Value(f, PTR, "@run_piece"))
    Job.PARAMETERS.set(job, team)
    Job.ERRORS.set(job, Header.ERRORS.get(record))
    Job.SCRATCH.set(job, records)
    Job.SCRATCH_EACH.set(job, each)
    _line_up(job, units, time)

    pool.invite(job)
    pool.drain(job, f.index(0), f.index(pool.UNLIMITED))
    with f.when(~_has_forked(team)):
        pool.join(job, lambda: _waits_on(team, leader))
    with f.when(_has_forked(team)):
        with services.in_python(record):
            launch.raise_forked(f)
        f.ret(failure)
    Pool.BUSY.publish(state, 0)
    Pool.CALLERS.update(state, "add", -1)

    failed, starved = _Team.FAILED.get(team).ne(0), _Team.STARVED.get(team).ne(0)
    interrupted = _Team.INTERRUPTED.get(team).ne(0)
    with f.when(failed):
        f.call_void("copy_spans", task, copies, f.constant(BOOL, 1))
    with f.loop(0, wanted) as index, f.loop(0, _SLOTS.get(task)) as number:
        slot = leader.at(each * index - (number + 1) * activation.SLOT_BYTES)
        f.call_void("free", Slot.OWNER.get(slot))
    with services.in_python(record):
        memory.recycle(block.get())
        with f.when(starved & ~interrupted):
            f.call("PyErr_NoMemory", PTR)
    return_if(starved | interrupted, failure)
    return_if(~failed, _outcome(f, Outcome.DONE))
    _PAUSED.set(task, LARGEST)
    f.ret(_run(task, record, first, steps))


def _clear(start: Value, size: Value) -> None:
    start.function.call("memset", PTR, start, start.function.constant(I32, 0), size)


def _has_forked(team: Value) -> Value:
    return Pool.FORKS.get(pool.pool(team.function)).ne(_Team.FORKS.get(team))


def _waits_on(team: Value, leader: Value) -> Value:
    team.function.call(_member(Service.POLL), BOOL, leader)
    return ~_has_forked(team)


def _line_up(job: Value, units: Value, time: Value) -> None:
    """All units go to the first seat, so that they are begun in order."""
    f, threads = job.function, Job.THREADS.get(job)
    shortest, longest = (
        units // (time // limit + 1) + 1 for limit in (_SHORTEST_PIECE, _LONGEST_PIECE)
    )
    even = (units // (threads * _PIECES_PER_THREAD)).intrinsic("smin", longest)
    Job.SMALLEST_PIECE.set(job, shortest)
    Job.LARGEST_PIECE.set(job, even.intrinsic("smax", shortest))
    with f.loop(0, threads) as index:
        Seat.NEXT.set(pool.seat(job, index), 0)
        Seat.END.set(pool.seat(job, index), index.eq(0).select(units, 0))


def _define_copy_spans(module: Module) -> None:
    f = new_function(module, "copy_spans", PTR, PTR, BOOL)
    task, copies, restores = f.arguments
    spans, place = task.at(Task.SPANS), Variable(copies)
    with f.loop(0, _SPAN_COUNT.get(task)) as index:
        array, size = word(spans, 2 * index, PTR), word(spans, 2 * index + 1)
        ends = restores.select(array, place.get()), restores.select(place.get(), array)
        f.call("memcpy", PTR, *ends, size)
        place.set(place.get().at(size))
    f.ret()


def _define_piece(module: Module) -> None:
    f = new_function(module, "run_piece", PTR, I64, I64, PTR)
    team, begin, end, scratch = f.arguments
    task, record = _Team.TASK.get(team), scratch.at(_Team.SLOT_BYTES.get(team))
    steps = (_Team.FIRST_STEP.get(team) + x * _GRAIN.get(task) for x in (begin, end))
    begin, end = (x.intrinsic("smin", _STEPS.get(task)) for x in steps)
    with f.when(_run(task, record, begin, end).ne(Outcome.DONE)):
        _Team.FAILED.publish(team, 1)
        _stop(team, f.index(0))
    f.ret()


def _stop(team: Value, deadline: Value) -> None:
    _Team.DEADLINE.update(team, "min", deadline)
    pool.cancel(pool.shared_job(team.function))


def _member(service: Service) -> str:
    return f"member_{service.name.lower()}"


def _enlist(record: Value, team: Value) -> None:
    Header.TEAM.set(record, team)
    names = {x: _member(x) for x in (Service.GROW, Service.POLL, Service.CALL)}
    names[Service.LAUNCH] = services.name_of(Service.LAUNCH)
    for service, name in names.items():
        record.at(service).store(Value(record.function, PTR, f"@{name}"))


def _define_member_services(module: Module) -> None:
    f = new_function(module, _member(Service.CALL), PTR, I64, returns=BOOL)
    f.ret(f.constant(BOOL, 0))

    f = new_function(module, _member(Service.GROW), PTR, PTR, I64, returns=BOOL)
    record, slot, size = f.arguments
    f.call_void("free", Slot.OWNER.get(slot))
    capacity = (size + (size.intrinsic("smin", 1 << 24) >> 1) + 64) & -64
    block = f.call("malloc", PTR, capacity + memory.ALIGNMENT)
    Slot.OWNER.set(slot, block)
    Slot.DATA.set(slot, memory.aligned(block))
    Slot.CAPACITY.set(slot, block.eq(0).select(0, capacity))
    with f.when(block.eq(0)):
        _Team.STARVED.publish(Header.TEAM.get(record), 1)
    f.ret(block.ne(0))

    f = new_function(module, _member(Service.POLL), PTR, returns=BOOL)
    (record,) = f.arguments
    team = Header.TEAM.get(record)
    return_if(services.defers(record), f.constant(BOOL, 1))
    with f.when(record.eq(_Team.LEADER.get(team)) & _Team.INTERRUPTED.get(team).eq(0)):
        goes_on = f.call(services.name_of(Service.POLL), BOOL, _Team.RECORD.get(team))
        with f.when(~goes_on | _has_forked(team)):
            _Team.INTERRUPTED.set(team, 1)
            _stop(team, now(f) + _GRACE)
    f.ret(now(f) < _Team.DEADLINE.observe(team))
