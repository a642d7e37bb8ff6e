"""The frames of the lifted function, found by the globals that they run with."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from inspect import getattr_static
from types import CodeType, FrameType, FunctionType
from typing import Any

from tensolve.graph.nodes import Location
from tensolve.trace.aborts import MOVE_THE_CALL, Unsupported
from tensolve.trace.lifting.bytecode import is_handled

HANDLED = (
    "an operation that can raise stands inside a `try`",
    "catch the exception outside the jitted function",
)
_BODIES = "<then>", "<else>", "<step>"


class LiftedGlobals(dict[str, Any]):
    """A module's globals and builtins, each lifted when it is first read."""

    def __init__(self, lookup: Callable[[str], Any], importer: Any) -> None:
        super().__init__(__builtins__={"__import__": importer})
        self._lookup = lookup

    def __missing__(self, name: str) -> Any:
        value = self[name] = self._lookup(name)
        return value


def is_user_frame(frame: FrameType) -> bool:
    return type(frame.f_globals) is LiftedGlobals


def user_frames() -> Iterator[FrameType]:
    """This thread's, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if type(frame.f_globals) is LiftedGlobals:
            yield frame
        frame = frame.f_back


def user_line() -> Location | None:
    for frame in user_frames():
        return Location(frame.f_code.co_filename, frame.f_lineno)
    return None


def user_stack() -> list[Location]:
    return _stack([(frame, frame.f_lineno) for frame in user_frames()][::-1])


def user_lines() -> tuple[int, ...]:
    return tuple(location.line for location in user_stack())


def lines_of(frames: Iterable[tuple[FrameType, int]]) -> tuple[int, ...]:
    return tuple(location.line for location in _stack(frames))


def _stack(frames: Iterable[tuple[FrameType, int]]) -> list[Location]:
    """The line in each function, from the outermost. Its bodies count as itself."""
    stack: list[Location] = []
    for frame, line in frames:
        name, location = frame.f_code.co_name, Location(frame.f_code.co_filename, line)
        if name in _BODIES and stack:
            stack[-1] = location
        elif not name.startswith("<") or not stack:
            stack.append(location)
    return stack


def is_installed(code: CodeType) -> bool:
    return bool(re.search(r"\b(site|dist)-packages\b", code.co_filename))


def blame_caller(why: Unsupported) -> None:
    """If an installed package's code is refused, point at the line that called it."""
    entered = None
    for frame in user_frames():
        code = frame.f_code
        if not is_installed(code):
            if entered is not None:
                why.cause = f"it calls `{entered}`, which does not compile"
                why.advice = MOVE_THE_CALL
                why.location = Location(code.co_filename, frame.f_lineno)
            return
        entered = _decorated(frame) or code.co_name


def _decorated(frame: FrameType) -> str | None:
    """In a decorator's wrapper, the name of the function that it holds."""
    held = (frame.f_locals.get(name) for name in frame.f_code.co_freevars)
    real = (getattr_static(x, "_traced_", None) for x in held)
    return next((x.__name__ for x in real if type(x) is FunctionType), None)


def user_would_handle() -> bool:
    """Whether the function would catch, or clean up after, an exception now."""
    return any(is_handled(frame.f_code, frame.f_lasti) for frame in user_frames())
