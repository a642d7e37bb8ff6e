"""The few POSIX functions that the runtime calls, in terms of those of Windows.

LLVM sees to the calling convention and to stack probes.
"""

from tensolve.codegen.ir import I32, I64, PTR, Module
from tensolve.runtime.native.idioms import new_function, null, return_if, word

_TICKS_PER_SECOND, _TICKS_BEFORE_1970 = 10**7, 11_644_473_600 * 10**7


def define(module: Module) -> None:
    _define_clock(module)
    _define_threads(module)


def _define_clock(module: Module) -> None:
    f = new_function(module, "clock_gettime", I32, PTR, returns=I32, hot=True)
    time = f.arguments[1]
    f.call_void("GetSystemTimePreciseAsFileTime", time)
    ticks = word(time, 0) - _TICKS_BEFORE_1970
    time.store(ticks // _TICKS_PER_SECOND)
    time.at(1, I64).store(ticks % _TICKS_PER_SECOND * 100)
    f.ret(f.constant(I32, 0))


def _define_threads(module: Module) -> None:
    f = new_function(module, "sched_yield", returns=I32)
    f.ret(f.call("SwitchToThread", I32))

    f = new_function(module, "pthread_create", PTR, PTR, PTR, I64, returns=I32)
    _, _, routine, argument = f.arguments
    zero = f.constant(I32, 0)
    options = null(f), f.index(0), routine, argument, zero, null(f)
    return_if((thread := f.call("CreateThread", PTR, *options)).eq(0), zero.like(1))
    f.call("CloseHandle", I32, thread)
    f.ret(zero)

    # Only a fork joins the workers.
    f = new_function(module, "pthread_join", PTR, PTR, returns=I32)
    f.statement("unreachable")
