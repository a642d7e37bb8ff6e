"""The interpreter's loop: frames, operands, and the ways out of an instruction."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import NamedTuple

from tensolve.codegen.ir import BOOL, I32, I64, PTR, Module, Value, Variable
from tensolve.runtime.bytecode import DECLINE, Header, Op
from tensolve.runtime.native import signals
from tensolve.runtime.native.idioms import (
    DATA,
    drop,
    imported,
    jump_if,
    new_function,
    null,
    repeat,
    retained,
    return_if,
    word,
)

DECLINED = 1
"""What a script that does not apply gives; no object has this address."""

_FIRST_PLACE = DECLINE + 2


class Slot(NamedTuple):
    """The cell that an operand names."""

    address: Value

    @property
    def number(self) -> Value:
        return self.address.load(I64)

    @property
    def pointer(self) -> Value:
        return self.address.load(PTR)

    def set(self, value: Value) -> None:
        self.address.store(value)


@dataclass(frozen=True)
class Rest:
    """The values of an instruction's remaining operands, side by side."""

    values: Value
    count: Value


class Machine:
    """Emits ``run_script``. A subclass has a method ``op_<name>`` for each ``Op``.

    The method gets a ``Slot`` for each parameter, and a ``Rest`` for a last one
    named ``rest``.
    """

    def __init__(self, module: Module) -> None:
        f = self.f = new_function(
            module, "run_script", PTR, PTR, I64, PTR, PTR, I64, returns=PTR, hot=True
        )
        script, self.arguments, self.positional, self.keywords, shared, start = (
            f.arguments
        )
        self._next, self._failed, self._raised, self._leave = (
            f.label() for _ in range(4)
        )
        preset, cells = word(script, Header.PRESET), word(script, Header.CELLS)
        frame, self._is_handler = Variable(shared), shared.ne(0)
        with f.when(~self._is_handler):
            # Not on the stack: workers may read parameters after exit ends this thread.
            frame.set(made := f.call("malloc", PTR, cells * 8))
            with f.when(made.eq(0), rare=True):
                f.ret(f.call("PyErr_NoMemory", PTR))
            f.call("memcpy", PTR, made, script.at(len(Header), I64), preset * 8)
        self._frame = frame.get()
        self.invocation = *f.arguments[:4], self._frame
        """What a handler is run with, before its place."""
        self._list = self._frame.at(word(script, Header.LIST), I64)
        self._code = script.at(preset + len(Header), I64)
        self._at, self._result = Variable(self._code.at(start, I64)), Variable(null(f))
        self.on_failure = Variable(f.index(DECLINE))
        self.on_catch = Variable(f.index(DECLINE))
        self.caught = Variable(null(f))
        f.jump(self._next)
        _define_dismiss_error(module)
        self._emit_instructions()
        self._emit_exits(script)
        _define_line_up(module)

    def go_to(self, place: Value) -> None:
        self._at.set(self._code.at(place, I64))

    def require(self, condition: Value) -> None:
        """Fail unless the condition holds."""
        self._continue_if(condition, self._failed)

    def check(self, succeeded: Value) -> None:
        """Raise the exception that is set, unless the condition holds."""
        self._continue_if(succeeded, self._raised)

    def own(self, slot: Slot, thing: Value) -> None:
        """Keep a new reference, or raise if it is null."""
        slot.set(thing)
        self.check(thing.ne(0))

    def leave(self, result: Value) -> None:
        self._result.set(result)
        self._continue_if(self.f.constant(BOOL, 0), self._leave)

    def _continue_if(self, condition: Value, otherwise: str) -> None:
        following = self.f.label()
        self.f.branch(condition, following, otherwise)
        self.f.begin(following)

    def _emit_instructions(self) -> None:
        f = self.f
        f.begin(self._next)
        instruction = self._at.get()
        count, operands = word(instruction, 1), instruction.at(2, I64)
        self._at.set(operands.at(count, I64))
        labels = {op: f.label() for op in Op}
        cases = " ".join(f"i64 {op:d}, label %{label}" for op, label in labels.items())
        f.statement(f"switch {word(instruction, 0)}, label %{self._leave} [{cases}]")
        for op, label in labels.items():
            f.begin(label)
            method = getattr(self, f"op_{op.name.lower()}")
            decoded: list[Slot | Rest] = []
            for n, name in enumerate(inspect.getargs(method.__code__).args[1:]):
                if name == "rest":
                    cells, left = operands.at(n, I64), count - n
                    f.call_void("line_up", self._list, self._frame, cells, left)
                    decoded.append(Rest(self._list, left))
                else:
                    decoded.append(Slot(self._frame.at(word(operands, n), I64)))
            method(*decoded)
            f.jump(self._next)

    def _emit_exits(self, script: Value) -> None:
        f = self.f
        f.begin(self._failed)
        self.go_to(self.on_failure.get())
        f.jump(self._next)

        f.begin(self._raised)
        matches = f.call("PyErr_ExceptionMatches", I32, self.caught.get())
        self._continue_if(matches.ne(0), self._leave)
        self._continue_if(f.call("dismiss_error", BOOL), self._leave)
        self.go_to(self.on_catch.get())
        f.jump(self._next)

        f.begin(self._leave)
        return_if(self._is_handler, self._result.get())
        with f.loop(0, word(script, Header.OWNED)) as cell:
            drop(word(self._frame, cell, PTR))
        f.call_void("free", self._frame)
        f.ret(self._result.get())


def _define_dismiss_error(module: Module) -> None:
    """Clear the exception that is set, unless it is a signal handler's."""
    f = new_function(module, "dismiss_error", returns=BOOL)
    *_, traceback = parts = [f.stack(PTR) for _ in range(3)]
    f.call_void("PyErr_Fetch", *parts)
    verdict = Variable(f.constant(I32, 0))
    with f.when(traceback.load(PTR).ne(0)):  # Else it passed through no Python.
        judge = imported(f, "is_from_handler")
        verdict.set(f.call("verdict", I32, judge, traceback, f.index(1)))
    with f.when(verdict.get() > 0):
        f.call_void("PyErr_Restore", *(part.load(PTR) for part in parts))
        f.ret(f.constant(BOOL, 0))
    for part in parts:
        drop(part.load(PTR))
    f.ret(verdict.get().eq(0))


def _define_line_up(module: Module) -> None:
    f = new_function(module, "line_up", PTR, PTR, PTR, I64, hot=True)
    values, frame, cells, count = f.arguments
    with f.loop(0, count) as n:
        values.at(n, I64).store(word(frame, word(cells, n)))
    f.ret()


def define_entry(module: Module) -> None:
    """The builtin. Its ``self`` is a list of one tuple of scripts, tried in order.

    Python replaces that tuple at any time; the last script never declines.
    """
    f = new_function(module, "enter", PTR, PTR, I64, PTR, returns=PTR)
    holder, *call = f.arguments
    scripts = retained(f.call("PyList_GetItem", PTR, holder, f.index(0)))
    index = Variable(f.index(0))
    with repeat(f) as answered:
        script = f.call("PyTuple_GetItem", PTR, scripts, index.get())
        words = DATA.get(f.call("PyTuple_GetItem", PTR, script, f.index(0)))
        result = f.call("run_script", PTR, words, *call, null(f), f.index(_FIRST_PLACE))
        jump_if(result.ne(DECLINED), answered)
        index.set(index.get() + 1)
    drop(scripts)
    with f.when(signals.is_held(f), rare=True):
        drop(result)
        signals.raise_if_held(f)
        f.ret(null(f))
    f.ret(result)
