"""Keeping the errors that stand-ins provoke from the function's own handlers.

Python's C code rejects a stand-in with an ordinary exception, which no hook of ours
sees. So once a function with an ``except`` or ``finally`` is lifted, the thread's trace
function looks at each exception that reaches the user's frames.
"""

import dis
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any

from tensolve.graph.nodes import Location
from tensolve.trace.aborts import PlainRaises, Unsupported
from tensolve.trace.lifting.frames import is_user_frame, user_would_handle

_RAISES = (dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"])


def is_provoked(error: BaseException) -> bool:
    """Whether its message shows that only a stand-in caused an exception."""
    texts = (arg for arg in error.args if type(arg) is str)
    return any(
        "Tracer" in text or text.startswith("catching classes") for text in texts
    )


def abort_reason(error: Exception) -> Exception:
    """Tell the function's own exceptions from those that a stand-in provoked."""
    where = _last_user_line(error.__traceback__)
    if isinstance(error, RecursionError):
        return Unsupported("it recurses too deeply", "use a loop", where)
    if is_provoked(error):
        return Unsupported(
            f"Python cannot do this to a traced value ({error})", location=where
        )
    return PlainRaises()


def _last_user_line(traceback: TracebackType | None) -> Location | None:
    location = None
    while traceback is not None:
        frame = traceback.tb_frame
        if is_user_frame(frame):
            location = Location(frame.f_code.co_filename, traceback.tb_lineno)
        traceback = traceback.tb_next
    return location


class Watch:
    def __init__(self, end: Callable[[Unsupported], None]) -> None:
        self._end = end
        self._earlier: list[Any] = []
        self._deliberate: BaseException | None = None

    def start(self) -> None:
        if not self._earlier:
            self._earlier.append(sys.gettrace())
            sys.settrace(self._on_call)

    def stop(self) -> None:
        self._deliberate = None
        if self._earlier:
            sys.settrace(self._earlier.pop())

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not is_user_frame(frame):
            return None
        frame.f_trace_lines = False
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            self._judge(frame, argument[1])
        return self._on_event

    def _judge(self, frame: FrameType, error: BaseException) -> None:
        if frame.f_code.co_code[frame.f_lasti] in _RAISES:
            self._deliberate = error
        # Not every complaint about a type names it.
        is_doubtful = isinstance(error, TypeError) and error is not self._deliberate
        # Stand-ins take stack that the plain function would have.
        is_doubtful |= isinstance(error, RecursionError)
        if (is_provoked(error) or is_doubtful) and user_would_handle():
            where = Location(frame.f_code.co_filename, frame.f_lineno)
            cause = f"it may catch a `{type(error).__name__}` that only tracing causes"
            self._end(Unsupported(cause, "test with `isinstance` instead", where))
