"""Traces and programs written by hand, to test the runtime without the compiler."""

import numpy as np

from tensolve.codegen.cpu.target import host
from tensolve.codegen.ir import F64, I64, PTR, Module
from tensolve.graph.guards import Argument, BindArray, CallForm, Fixed, Trace
from tensolve.graph.nodes import Graph
from tensolve.program.steps import ENTRY, Buffer, Code, Launch, Pointer, Routine
from tensolve.runtime import assemble, compile_queue, loader, threads
from tensolve.runtime.cache import Executable, all_hold
from tensolve.runtime.cpu.executor import CpuExecutor
from tensolve.runtime.entry import entry
from tensolve.runtime.warnings import Reporter
from tensolve.symbolic import ONE, ZERO, as_expr, symbol

F8, I8 = np.dtype("f8"), np.dtype("i8")
N = symbol("n")
DECLINED, PLAIN, NO_PROGRAM, FAULT = "declined", "plain", "no program", "fault"


def routine(body):
    """``body(f, parameter, i, scratch)`` emits the work of one unit."""
    module = Module()
    f = module.function(ENTRY, [PTR, I64, I64, PTR])
    parameters, begin, end, scratch = f.arguments
    with f.loop(begin, end) as i:
        body(f, lambda n, type=PTR: parameters.at(n, I64).load(type), i, scratch)
    f.ret()
    return Routine.of(str(module))


@routine
def DOUBLE(f, parameter, i, scratch):
    parameter(1).at(i, F64).store(parameter(0).at(i, F64).load(F64) * 2)


def vector(role, index=0, length=N, dtype=F8):
    return Buffer(role, index, dtype, (as_expr(length),), (ONE,))


def start(buffer):
    return Pointer(buffer, ZERO)


def launch(code, *parameters, units=N, work=N, scratch=0):
    values = [start(p) if isinstance(p, Buffer) else p for p in parameters]
    sizes = map(as_expr, (units, work, scratch))
    return Launch(Code(code.digest), tuple(values), *sizes)


def program(*steps, routines=(DOUBLE,), conditions=()):
    libraries = loader.Batch(host()).libraries(routines)
    compile_queue.close()
    return Executable(tuple(conditions), steps, libraries)


def takes_vector():
    return [CallForm(1, ()), BindArray(Argument(0), 0, F8, (N,), (ONE,))]


def saying(word):
    return lambda *args, **kwargs: word


class SlowPath:
    function = staticmethod(saying(PLAIN))

    def choose(self, programs, symbols, *sizes):
        values = dict(zip(symbols, sizes, strict=True))
        suited = (n for n, p in enumerate(programs) if all_hold(p.conditions, values))
        return next(suited, saying(NO_PROGRAM))

    def fault(self, description):
        return saying(FAULT)


def function(guards, result=None, programs=None, graph=None):
    """A native entry that gives one of the words above unless it runs a program."""
    threads.get_num_threads()
    trace = Trace(tuple(guards), graph or Graph((), ()), result or Fixed(True), {})
    programs = [program(routines=())] if programs is None else programs
    script = CpuExecutor({}).assembler(trace, Reporter(())).finish(programs, SlowPath())
    return entry(script, assemble.forwarding(saying(DECLINED)))
