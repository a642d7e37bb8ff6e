"""Keeping the errors that stand-ins provoke from the function's own handlers.

Python's C code rejects a stand-in with an ordinary exception, which no hook of ours
sees. So once a function with an ``except`` or ``finally`` is lifted, the thread's trace
function looks at each exception that reaches the user's frames.
"""

import dis
import sys
from collections.abc import Callable
from traceback import walk_tb
from types import FrameType
from typing import Any

from tensolve.graph.nodes import Location
from tensolve.trace.aborts import PlainRaises, Unfit, Unsupported
from tensolve.trace.lifting.frames import (
    is_user_frame,
    lines_of,
    user_frames,
    user_would_handle,
)

_RAISES = "RAISE_VARARGS", "RERAISE"


def is_provoked(error: BaseException) -> bool:
    """Whether its message shows that only a stand-in caused an exception."""
    texts = (arg for arg in error.args if type(arg) is str)
    return any(
        "Tracer" in text or text.startswith("catching classes") for text in texts
    )


def abort_reason(error: Exception) -> Exception:
    """Tell the function's own exceptions from those that a stand-in provoked."""
    if isinstance(error, RecursionError):
        why: Unsupported = Unfit("it recurses too deeply", "use a loop")
    elif is_provoked(error):
        why = Unsupported(f"Python cannot do this to a traced value ({error})")
    else:
        return PlainRaises()
    inner = [x for x in walk_tb(error.__traceback__) if is_user_frame(x[0])]
    for frame, line in inner[-1:]:
        why.location = Location(frame.f_code.co_filename, line)
    outer = [(frame, frame.f_lineno) for frame in user_frames()]
    why.lines = lines_of([*reversed(outer), *inner])
    return why


class Watch:
    def __init__(self, end: Callable[[Unsupported], None]) -> None:
        self._end, self.has_begun = end, False
        self._earlier: list[Any] = []
        self._deliberate: BaseException | None = None

    def start(self) -> None:
        self.has_begun = True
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
        if dis.opname[frame.f_code.co_code[frame.f_lasti]] in _RAISES:
            self._deliberate = error
        # Not every complaint about a type names it.
        is_doubtful = isinstance(error, TypeError) and error is not self._deliberate
        # Stand-ins take stack that the plain function would have.
        is_doubtful |= isinstance(error, RecursionError)
        if (is_provoked(error) or is_doubtful) and user_would_handle():
            where = Location(frame.f_code.co_filename, frame.f_lineno)
            cause = f"it may catch a `{type(error).__name__}` that only tracing causes"
            self._end(Unfit(cause, "test with `isinstance` instead", where))
