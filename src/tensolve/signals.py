"""Letting a signal handler's exception, such as a time-out, reach the caller.

A handler runs between any two bytecodes, and its exception may be of any class. Every
``except`` on the way, be it ours, the import system's or the traced function's, could
take it for a failure of its own. So while we compile, it travels as ``Interrupted``.
"""

import signal
import sys
import threading
from collections.abc import Callable
from functools import partial, wraps
from traceback import walk_stack, walk_tb
from types import FrameType, TracebackType
from typing import Any, ParamSpec, TypeVar

from tensolve.system import system

P = ParamSpec("P")
R = TypeVar("R")


class Interrupted(BaseException):
    """Unwinds a compilation. ``interruptible`` raises the real one instead."""


class _Section:
    """One outermost call of an ``interruptible`` function."""

    def __init__(self, caller: FrameType) -> None:
        self.caller = caller
        self.errors: list[BaseException] = []


class _State(threading.local):
    section: _Section | None = None


_state = _State()


class _Relay:
    """Takes the place of a handler during a section."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        section = _state.section
        if section is None:
            self.handler(number, frame)
            return
        try:
            # The handler is no part of the compilation, whose frames hold stand-ins.
            _state.section = None
            self.handler(number, section.caller)
            _install_relays()  # It may have set a handler.
        except BaseException as error:
            section.errors.append(error)
            if _can_unwind(frame, section.caller):
                raise Interrupted from None
        finally:
            _state.section = section


def interruptible(function: Callable[P, R]) -> Callable[P, R]:
    """What a handler raises during ``function`` is raised by it, whoever catches it.

    It must not run the user's function for real, whose ``except`` has a right to it.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if _state.section or not _runs_handlers():
            return function(*args, **kwargs)
        section = _Section(sys._getframe(1))
        try:
            try:
                _state.section = section
                _install_relays()
                result = function(*args, **kwargs)
            finally:
                _state.section = None
                _remove_relays()
        except BaseException:
            if not section.errors:
                raise
        if section.errors:
            raise section.errors.pop()
        return result

    return call


def check_interrupt() -> None:
    """Unwind now, if that had to wait, or a bare ``except`` or C code stopped it.

    Call it between pieces of long work, and before remembering a verdict or a fault.
    """
    if _state.section and _state.section.errors:
        raise Interrupted


class _Interception:
    """Keeps a handler's exception out of the Python that a compiled loop calls.

    The native runtime takes it from ``errors``, and raises it at a safe point.
    """

    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        self._is_active = False

    def begin(self) -> bool:
        """False on a thread that runs no handlers."""
        try:
            if not _runs_handlers():
                return False
            self._is_active = True
            for number, handler in _all_handlers():
                _replace(number, partial(self._handle, handler))
        except BaseException as error:  # From one that was not yet wrapped.
            self.errors.append(error)
        return True

    def end(self) -> None:
        try:
            for number, handler in _all_handlers():
                if type(handler) is partial and handler.func == self._handle:
                    _replace(number, handler.args[0])
        finally:
            self._is_active = False

    def raise_error(self) -> None:
        raise self.errors.pop()

    def _handle(self, handler: Callable[..., Any], *arguments: Any) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            if self._is_active and not self.errors:
                self.errors.append(error)
                return
            # The call that the first one waits for may never return.
            self._is_active = False
            self.errors.clear()
            raise


INTERCEPTION = _Interception()


def is_from_handler(traceback: TracebackType | None) -> bool:
    """Whether a handler raised this; for guards, which have no time to set relays.

    A handler is given the frame that it interrupts. Should it have dropped that
    argument, it is known by its code.
    """
    codes = [getattr(handler, "__code__", None) for _, handler in _handlers()]
    return any(
        frame.f_code in codes or _was_given_its_caller(frame)
        for frame, _ in walk_tb(traceback)
    )


def _can_unwind(frame: FrameType | None, caller: FrameType) -> bool:
    """A finaliser would drop the exception, and llvmlite be left with its lock held."""
    for inner, _ in walk_stack(frame):
        if inner is caller:
            break
        module = str(inner.f_globals.get("__name__"))
        if inner.f_code.co_name == "__del__" or module.startswith("llvmlite"):
            return False
    return True


def _was_given_its_caller(frame: FrameType) -> bool:
    return frame.f_back is not None and any(
        item is frame.f_back
        for value in frame.f_locals.values()
        for item in (value if type(value) is tuple else (value,))
    )


def _runs_handlers() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _handlers() -> list[tuple[int, Any]]:
    """Python's own for Ctrl-C is left out: no ``except Exception`` stops that."""
    return [x for x in _all_handlers() if x[1] is not signal.default_int_handler]


def _all_handlers() -> list[tuple[int, Any]]:
    # The public `getsignal` is ten times slower, and swallows a handler's ValueError.
    found = map(sys.modules["_signal"].getsignal, range(1, signal.NSIG))
    return [x for x in enumerate(found, 1) if callable(x[1])]


def _install_relays() -> None:
    for number, handler in _handlers():
        if type(handler) is not _Relay:
            _replace(number, _Relay(handler))


def _remove_relays() -> None:
    for number, handler in _handlers():
        if type(handler) is _Relay:
            _replace(number, handler.handler)


def _replace(number: int, handler: Callable[..., Any]) -> None:
    with system.keeping_signal_action(number):
        sys.modules["_signal"].signal(number, handler)
