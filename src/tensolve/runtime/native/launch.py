"""Running one routine: how many threads, in what pieces, and who holds the GIL."""

from typing import get_args

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.ir import BOOL, I64, PTR, Function, Module, Value, Variable
from tensolve.program.steps import Stops
from tensolve.runtime.native import memory, pool, signals
from tensolve.runtime.native.idioms import (
    WORD,
    imported,
    jump_if,
    new_function,
    null,
    repeat,
    return_if,
)
from tensolve.runtime.native.pool import Job, Pool, Seat
from tensolve.runtime.native.processor import default_floats

# All in cycles, as a launch's ``work`` estimates them.
WORK_PER_THREAD = 25_000
_SMALLEST_PIECE = 8_000
_BETWEEN_SIGNAL_CHECKS = 1 << 28

_PIECES_PER_SHARE = 16

_STOPS_WITHIN, _STOPS_NEVER = map(get_args(Stops).index, ("within", "never"))

HOLDING = 4
"""Added to the number of a launch's ``stops``, if what a handler raises is held."""


def define(module: Module, target: Target) -> None:
    """``launch`` gives false when it has set an exception."""
    parameters = (PTR, PTR, PTR, I64, I64, I64, I64)
    _define_long_launch(new_function(module, "long_launch", *parameters, returns=BOOL))
    f = new_function(module, "launch", *parameters, returns=BOOL)
    code, values, errors, units, work, scratch, _ = f.arguments
    return_if(units <= 0, f.constant(BOOL, 1))
    with f.when(work >= 2 * WORK_PER_THREAD):
        f.ret(f.call("long_launch", BOOL, *f.arguments))
    block, start = _take_scratch(scratch)
    with default_floats(f, target, errors):
        f.call_void(code, values, f.index(0), units, start)
    memory.recycle(block)
    f.ret(f.constant(BOOL, 1))
    _define_on_threads(new_function(module, "on_threads", PTR, I64))


def _define_on_threads(f: Function) -> None:
    """Call a routine once or more, on up to so many threads, and drop its flags."""
    code, threads = f.arguments
    sizes = threads, threads * WORK_PER_THREAD, f.index(0), f.index(_STOPS_NEVER)
    f.call("launch", BOOL, code, null(f), f.stack(I64), *sizes)
    f.ret()


def free_threads(f: Function) -> Value:
    """Other callers already fill cores, as under a threaded scheduler."""
    return WORD.get(imported(f, "threads")) - Pool.CALLERS.observe(pool.pool(f))


def raise_forked(f: Function) -> None:
    """A signal handler forked, and the workers' pieces stayed in the parent."""
    f.call_void("PyErr_SetNone", imported(f, "PyExc_InterruptedError").load(PTR))


def _take_scratch(size: Value) -> tuple[Value, Value]:
    f = size.function
    block, start = Variable(null(f)), Variable(null(f))
    with f.when(size > 0):
        block.set(memory.take(size))
        return_if(block.get().eq(0), f.constant(BOOL, 0))
        start.set(memory.start(block.get()))
    return block.get(), start.get()


def _define_long_launch(f: Function) -> None:
    code, values, errors, units, work, scratch, manner = f.arguments
    stops, holds = manner & (HOLDING - 1), (manner & HOLDING).ne(0)
    state = pool.pool(f)
    with f.when(stops.ne(_STOPS_NEVER)):
        return_if(signals.must_stop(holds), f.constant(BOOL, 0))

    free = free_threads(f)
    wanted = free.intrinsic("smin", units).intrinsic("smin", work // WORK_PER_THREAD)
    wanted = wanted.intrinsic("smax", 1)
    each = (scratch.intrinsic("smin", 1 << 52) + 127) & -128
    block, start = _take_scratch(each * wanted)

    shares = (wanted > 1) & Pool.BUSY.observe(state).eq(0)
    job = shares.select(pool.shared_job(f), f.stack(I64, Job.size(1) // 8))
    Job.THREADS.set(job, 1)
    with f.when(shares):
        Pool.BUSY.publish(state, 1)
        Job.THREADS.set(job, pool.hire(wanted))
    Job.CODE.set(job, code)
    Job.PARAMETERS.set(job, values)
    Job.ERRORS.set(job, errors)
    Job.SCRATCH.set(job, start)
    Job.SCRATCH_EACH.set(job, each)
    cost = (work // units).intrinsic("smax", 1)
    budget = (f.index(_BETWEEN_SIGNAL_CHECKS) // cost).intrinsic("smax", 1)
    _share_out(job, units, cost, budget)

    Pool.CALLERS.update(state, "add", 1)
    forks, finished = Pool.FORKS.get(state), Variable(f.constant(BOOL, 1))
    budget = stops.eq(_STOPS_WITHIN).select(budget, pool.UNLIMITED)
    pool.invite(job)
    with repeat(f) as drained:
        thread = f.call("PyEval_SaveThread", PTR)
        jump_if(pool.drain(job, f.index(0), budget), drained)
        f.call_void("PyEval_RestoreThread", thread)
        interrupted = signals.must_stop(holds)
        with f.when(Pool.FORKS.get(state).ne(forks)):
            raise_forked(f)
            f.ret(f.constant(BOOL, 0))
        with f.when(interrupted):
            finished.set(0)
            pool.cancel(job)
    pool.join(job)
    with f.when(shares):
        Pool.BUSY.publish(state, 0)
    Pool.CALLERS.update(state, "add", -1)
    f.call_void("PyEval_RestoreThread", thread)
    memory.recycle(block)
    f.ret(finished.get())


def _share_out(job: Value, units: Value, cost: Value, largest: Value) -> None:
    f, threads = job.function, Job.THREADS.get(job)
    share, left_over = units // threads, units % threads
    smallest = (f.index(_SMALLEST_PIECE) // cost + 1).intrinsic(
        "smax", share // _PIECES_PER_SHARE
    )
    Job.SMALLEST_PIECE.set(job, threads.eq(1).select(units, smallest))
    Job.LARGEST_PIECE.set(job, largest)
    with f.loop(0, threads) as index:
        for field, edge in ((Seat.NEXT, index), (Seat.END, index + 1)):
            unit = edge * share + edge.intrinsic("smin", left_over)
            field.set(pool.seat(job, index), unit)
