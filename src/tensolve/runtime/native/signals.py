"""Running signal handlers, and holding back what one raises.

A call with stores to make goes on to its next safe point, or else to its end, and
raises there. Only the main thread runs handlers, so one exception is held at most.
"""

from tensolve.codegen.ir import BOOL, I32, I64, PTR, Function, Module, Value, Variable
from tensolve.runtime.native.idioms import (
    Field,
    drop,
    imported,
    new_function,
    now,
    null,
    return_if,
    static,
)

BETWEEN_CHECKS = 20_000_000
"""In nanoseconds. Each time, a busy Python thread may keep the GIL for 5 ms."""

_PATIENCE = 250
"""A call that finds no safe point in so many checks gives up its stores."""

_HOLDER = Field(0, PTR)
"""The state of the thread whose exception is held, or null."""
_CHECKED, _CHECKS = Field(8), Field(16)
_INTERCEPTOR, _INTERCEPTING = Field(24, PTR), Field(32, PTR)
"""The record and the thread for which the handlers are wrapped, or null."""
_EXCEPTION = tuple(Field(40 + 8 * n, PTR) for n in range(3))


def define(module: Module) -> None:
    f = new_function(module, "raise_held")
    _HOLDER.set(state := _state(f), 0)
    f.call_void("PyErr_Restore", *(part.get(state) for part in _EXCEPTION))
    f.ret()
    _define_must_stop(new_function(module, "must_stop", BOOL, returns=BOOL))


def _define_must_stop(f: Function) -> None:
    (may_hold,), state = f.arguments, _state(f)
    raised = Variable(f.call("PyErr_CheckSignals", I32) < 0)
    with (
        f.when(~raised.get() & _is_own(f, _INTERCEPTING)),
        f.when(f.call("PyList_Size", I64, imported(f, "intercepted")) > 0),
    ):
        raised.set(_ask(f, "raise_intercepted") < 0)
    with f.when(is_held(f)):
        with f.when(raised.get()):
            _HOLDER.set(state, 0)
            for part in [part.get(state) for part in _EXCEPTION]:
                drop(part)
            f.ret(raised.get())
        with f.when(now(f) - _CHECKED.get(state) > BETWEEN_CHECKS):
            _CHECKED.set(state, now(f))
            _CHECKS.set(state, _CHECKS.get(state) + 1)
        return_if(_CHECKS.get(state) < _PATIENCE, raised.get())
        f.ret(raise_if_held(f))
    return_if(~(raised.get() & may_hold), raised.get())
    f.call_void("PyErr_Fetch", *(state.at(part.offset) for part in _EXCEPTION))
    _HOLDER.set(state, f.call("PyThreadState_Get", PTR))
    _CHECKS.set(state, 0)
    f.ret(f.constant(BOOL, 0))


def must_stop(may_hold: Value) -> Value:
    """Run the handlers. If true, an exception is set. A second one is never held."""
    return may_hold.function.call("must_stop", BOOL, may_hold)


def is_held(f: Function) -> Value:
    """By this thread, which has the GIL."""
    return _is_own(f, _HOLDER)


def raise_if_held(f: Function) -> Value:
    """In place of any exception that is set."""
    with f.when(raises := is_held(f), rare=True):
        f.call_void("raise_held")
    return raises


def intercept(record: Value) -> Value:
    """Have ``must_stop`` find what handlers raise in Python. False with an error."""
    f, state = record.function, _state(record.function)
    answer = Variable(f.constant(I32, 0))
    with f.when(_INTERCEPTOR.get(state).eq(0)):
        answer.set(_ask(f, "intercept"))
    with f.when(answer.get() > 0):
        _INTERCEPTOR.set(state, record)
        _INTERCEPTING.set(state, f.call("PyThreadState_Get", PTR))
    return answer.get() >= 0


def stop_intercepting(record: Value) -> Value:
    """False if a new exception has taken the place of any that was set."""
    f, state = record.function, _state(record.function)
    is_calm = Variable(f.constant(BOOL, 1))
    with f.when(_INTERCEPTOR.get(state).eq(record), rare=True):
        places = [f.stack(PTR) for _ in _EXCEPTION]
        f.call_void("PyErr_Fetch", *places)
        is_calm.set(_ask(f, "stop_intercepting") >= 0)
        with f.when(is_calm.get()):
            is_calm.set(~must_stop(is_calm.get()))
        _INTERCEPTOR.set(state, 0)
        _INTERCEPTING.set(state, 0)
        earlier = [place.load(PTR) for place in places]
        with f.when(is_calm.get()):
            f.call_void("PyErr_Restore", *earlier)
        with f.when(~is_calm.get()):
            for part in earlier:
                drop(part)
    return is_calm.get()


def _ask(f: Function, name: str) -> Value:
    return f.call("verdict", I32, imported(f, name), null(f), f.index(0))


def _is_own(f: Function, field: Field) -> Value:
    found, thread = Variable(f.constant(BOOL, 0)), field.get(_state(f))
    with f.when(thread.ne(0), rare=True):
        found.set(thread.eq(f.call("PyThreadState_Get", PTR)))
    return found.get()


def _state(f: Function) -> Value:
    return static(f, "signals", 64)
