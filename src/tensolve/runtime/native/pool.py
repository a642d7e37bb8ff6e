"""The thread pool, which serves one job at a time.

Each thread has a seat, and the caller's is the first. A seat holds that thread's
share of the units, the same from one launch to the next so that its cache stays
useful; a thread that finishes early takes pieces from the other seats.

A worker's state changes only along these arrows::

    ASLEEP <-- IDLE <--> INVITED --> WORKING --> IDLE
       '--------------------^

The caller withdraws an invitation that nobody has accepted, so it never waits
for a thread that the system has not yet scheduled. Workers know nothing of
Python and hold no lock while they run.
"""

from collections.abc import Callable
from enum import IntEnum

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.ir import BOOL, I32, I64, PTR, Function, Module, Value, Variable
from tensolve.runtime.bytecode import LARGEST
from tensolve.runtime.native.idioms import (
    Field,
    jump_if,
    new_function,
    null,
    repeat,
    return_if,
    static,
)
from tensolve.runtime.native.processor import default_floats, relax
from tensolve.runtime.threads import MOST_THREADS

UNLIMITED = LARGEST
"""A budget that ``drain`` never spends."""

_LINE = 128
_SPINS_BEFORE_SLEEP = 1 << 13
_SPINS_BEFORE_YIELD = 1 << 7


class _State(IntEnum):
    IDLE = 0
    INVITED = 1
    WORKING = 2
    ASLEEP = 3
    DISMISSED = 4


class Job:
    """A launch in progress; its seats follow it."""

    CODE, PARAMETERS, SCRATCH = Field(0, PTR), Field(8, PTR), Field(16, PTR)
    SCRATCH_EACH, THREADS = Field(24), Field(32)
    SMALLEST_PIECE, LARGEST_PIECE = Field(40), Field(48)
    ERRORS = Field(56, PTR)

    @staticmethod
    def size(threads: int) -> int:
        return _LINE * (1 + threads)


class Seat:
    NEXT, END = Field(0), Field(8)
    STATE, ALARM, THREAD = Field(16), Field(24, PTR), Field(32, PTR)


class Pool:
    """``CALLERS`` counts threads in a launch, ``FORKS`` this process's ancestors."""

    BUSY, WORKERS, CALLERS, FORKS = Field(0), Field(8), Field(16), Field(24)


def pool(f: Function) -> Value:
    return static(f, "pool", _LINE)


def shared_job(f: Function) -> Value:
    return static(f, "shared_job", Job.size(MOST_THREADS))


def seat(job: Value, index: Value | int) -> Value:
    return job.at((job.function.index(index) + 1) * _LINE)


def define(module: Module, target: Target) -> None:
    _define_drain(module, target)
    _define_wait(module, target)
    _define_worker(module)
    _define_hire(module)
    _define_fork_hooks(module)


def hire(threads: Value) -> Value:
    """Start workers, and say how many of ``threads`` there are. Needs the GIL."""
    return threads.function.call("hire", I64, threads)


def invite(job: Value) -> None:
    with job.function.loop(1, Job.THREADS.get(job)) as index:
        _tell(seat(job, index), _State.INVITED)


def drain(job: Value, index: Value, budget: Value) -> Value:
    """Run pieces; true if none is left, false after ``budget`` units."""
    return job.function.call("drain", BOOL, job, index, budget)


def cancel(job: Value) -> None:
    """Let no more pieces begin."""
    with job.function.loop(0, Job.THREADS.get(job)) as index:
        place = seat(job, index)
        Seat.NEXT.update(place, "max", Seat.END.get(place))


def join(job: Value, waits_on: Callable[[], Value] | None = None) -> None:
    """``waits_on`` emits what to do now and then, and whether to go on waiting."""
    f = job.function
    with f.loop(1, Job.THREADS.get(job)) as index:
        place = seat(job, index)
        with f.when(~Seat.STATE.change(place, _State.INVITED, _State.IDLE)):
            if waits_on is None:
                _wait(place, _State.WORKING, -1)
            else:
                with repeat(f) as over:
                    _wait(place, _State.WORKING, _SPINS_BEFORE_SLEEP)
                    jump_if(Seat.STATE.observe(place).ne(_State.WORKING), over)
                    jump_if(~waits_on(), over)


def _tell(place: Value, state: _State) -> None:
    f = place.function
    with f.when(Seat.STATE.update(place, "xchg", state).eq(_State.ASLEEP)):
        f.call_void("PyThread_release_lock", Seat.ALARM.get(place))


def _wait(place: Value, state: _State, spins: int) -> None:
    f = place.function
    f.call_void("wait_while", place, f.index(state), f.index(spins))


def _sleep(place: Value) -> None:
    f = place.function
    f.call("PyThread_acquire_lock", I32, Seat.ALARM.get(place), f.constant(I32, 1))


def _define_drain(module: Module, target: Target) -> None:
    f = new_function(module, "drain", PTR, I64, I64, returns=BOOL)
    job, index, budget = f.arguments
    threads, left = Job.THREADS.get(job), Variable(budget)
    scratch = Job.SCRATCH.get(job).at(index * Job.SCRATCH_EACH.get(job))
    with f.loop(0, threads) as turn:
        place = seat(job, (index + turn) % threads)
        end = Seat.END.get(place)
        with repeat(f) as emptied:
            remaining = end - Seat.NEXT.observe(place)
            jump_if(remaining <= 0, emptied)
            return_if(left.get() <= 0, f.constant(BOOL, 0))
            piece = (remaining >> 1).intrinsic("smax", Job.SMALLEST_PIECE.get(job))
            piece = piece.intrinsic("smin", Job.LARGEST_PIECE.get(job))
            begin = Seat.NEXT.update(place, "add", piece)
            jump_if(begin >= end, emptied)
            stop = (begin + piece).intrinsic("smin", end)
            with default_floats(f, target, Job.ERRORS.get(job)):
                parameters = Job.PARAMETERS.get(job)
                f.call_void(Job.CODE.get(job), parameters, begin, stop, scratch)
            left.set(left.get() - piece)
    f.ret(f.constant(BOOL, 1))


def _define_wait(module: Module, target: Target) -> None:
    """Spin while a seat is in a state, at most ``limit`` times."""
    f = new_function(module, "wait_while", PTR, I64, I64)
    place, state, limit = f.arguments
    spins = Variable(f.index(0))
    with repeat(f) as over:
        jump_if(Seat.STATE.observe(place).ne(state) | spins.get().eq(limit), over)
        relax(f, target)
        spins.set(spins.get() + 1)
        # Whoever we wait for may need this very core.
        with f.when((spins.get() & (_SPINS_BEFORE_YIELD - 1)).eq(0)):
            f.call("sched_yield", I32)
    f.ret()


def _define_worker(module: Module) -> None:
    f = new_function(module, "worker", I64, returns=PTR)
    (index,), job = f.arguments, shared_job(f)
    place = seat(job, index)
    with repeat(f) as dismissed:
        jump_if(Seat.STATE.observe(place).eq(_State.DISMISSED), dismissed)
        with f.when(Seat.STATE.change(place, _State.INVITED, _State.WORKING)):
            drain(job, index, f.index(UNLIMITED))
            Seat.STATE.publish(place, _State.IDLE)
        _wait(place, _State.IDLE, _SPINS_BEFORE_SLEEP)
        with f.when(Seat.STATE.change(place, _State.IDLE, _State.ASLEEP)):
            _sleep(place)
    f.ret(null(f))


def _define_hire(module: Module) -> None:
    f = new_function(module, "hire", I64, returns=I64)
    (threads,) = f.arguments
    with f.loop(Pool.WORKERS.get(pool(f)) + 1, threads) as index:
        place = seat(shared_job(f), index)
        alarm = f.call("PyThread_allocate_lock", PTR)
        return_if(alarm.eq(0), index)
        Seat.ALARM.set(place, alarm)
        Seat.STATE.set(place, _State.IDLE)
        _sleep(place)  # The lock is new, so this only takes it.
        thread, worker = place.at(Seat.THREAD.offset), Value(f, PTR, "@worker")
        with f.when(
            f.call("pthread_create", I32, thread, null(f), worker, index).ne(0)
        ):
            f.call_void("PyThread_free_lock", alarm)
            f.ret(index)
        Pool.WORKERS.set(pool(f), index)
    f.ret(threads)


def _define_fork_hooks(module: Module) -> None:
    # Python warns of a fork among threads, so idle workers leave first.
    f = new_function(module, "before_fork")
    return_if(Pool.BUSY.observe(pool(f)).ne(0))
    with f.loop(0, Pool.WORKERS.get(pool(f))) as worker:
        place = seat(shared_job(f), worker + 1)
        _tell(place, _State.DISMISSED)
        f.call("pthread_join", I32, Seat.THREAD.get(place), null(f))
        f.call_void("PyThread_free_lock", Seat.ALARM.get(place))
    Pool.WORKERS.set(pool(f), 0)
    f.ret()

    f = new_function(module, "after_fork_in_child")
    for count in (Pool.BUSY, Pool.WORKERS, Pool.CALLERS):
        count.set(pool(f), 0)
    Pool.FORKS.set(pool(f), Pool.FORKS.get(pool(f)) + 1)
    f.ret()
