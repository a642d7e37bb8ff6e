"""What a user sees when a call is not compiled."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

Answers: TypeAlias = tuple[Hashable, ...]
"""What the data say to a trace's questions, in the order of asking."""


class NotCompiledError(Exception):
    """Under ``strict=True``, a call would have to run as plain NumPy."""


class NotCompiledWarning(UserWarning):
    """A call runs as plain NumPy."""


class CompilerFaultWarning(UserWarning):
    """A call runs as plain NumPy because of a fault in tensolve itself."""


class Replay(Exception):
    """The plain function must take the call, with the arguments as they were."""


class RaiseDue(Exception):
    """Its argument runs a ``raise`` statement, which no replay could undo."""


def replay() -> None:
    """A check calls this where compiled code cannot go on, as when an int is huge."""
    raise Replay


def is_interrupted() -> bool:
    """Only a native routine holds back a signal's exception, and it needs no call."""
    return False


class _Unwinding(threading.local):
    """The stores that are due if compiled code's next call into Python raises."""

    writes: Sequence[Sequence[Any]] = ()
    """Each is a function and its arguments."""

    call: object = None
    """Stands for the call whose stores they are. An interrupt may have ended that."""

    failure: Exception | None = None
    """That of the last output, which waits for the stores before it."""

    def take(self, call: object = None) -> Sequence[Sequence[Any]]:
        writes = self.writes if call is self.call else ()
        self.writes, self.call = (), None
        return writes


unwinding = _Unwinding()


def has_output_failed() -> bool:
    return unwinding.failure is not None


class Misspeculation(Exception):
    """The data contradict the last of a trace's guesses; nothing is written yet.

    A check raises it, and the runtime answers with a trace that knows ``answers``.
    """

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
