"""Facts that a trace needs and only the data decide, such as a result's dtype.

The trace guesses, and a check asks the question again at run time. A wrong guess
raises ``Misspeculation`` before any argument is written, so the call can start again in
a trace that knows the answers so far.
"""

import pkgutil
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from tensolve.errors import Answers, Misspeculation
from tensolve.graph.nodes import Check
from tensolve.trace.aborts import Unsupported
from tensolve.trace.recorder import BOOL, Recorder, qualified_name

MOST_SPECULATIONS = 4
"""Each may double the number of traces."""

_resolve = cache(pkgutil.resolve_name)


def speculate(
    t: Recorder,
    subject: str,
    candidates: tuple[Hashable, ...],
    question: Callable[..., Hashable],
    *arguments: Any,
) -> Any:
    """What ``question(*arguments)`` will give; the first candidate is the likeliest.

    A known answer other than the likeliest is not checked again, so that rounding
    cannot send a call to and fro. A trace for it must be safe on any data.
    """
    _require_fresh_start(t, subject)
    earlier, likeliest = t.answers, candidates[0]
    is_known = len(earlier) < len(t.known)
    if is_known:
        answer = t.known[len(earlier)]
    else:
        answer = candidates[-1] if t.assumes_unlikely else likeliest
    if not is_known or answer == likeliest:
        asking = subject, earlier, answer, qualified_name(question), *arguments
        always = t.constant(True, BOOL)
        t.append(Check, (), BOOL, CONFIRM, asking, always)
    t.checks += 1
    t.answers += (answer,)
    return answer


def confirm(
    subject: str, earlier: Answers, assumed: Hashable, question: str, *arguments: Any
) -> None:
    """``subject`` is for reports."""
    answer = _resolve(question)(*arguments)
    if answer != assumed:
        raise Misspeculation((*earlier, answer))


CONFIRM = qualified_name(confirm)


def _require_fresh_start(t: Recorder, subject: str) -> None:
    if len(t.answers) == MOST_SPECULATIONS:
        raise Unsupported(
            f"the data decide {subject}, and a function may have only "
            f"{MOST_SPECULATIONS} such results",
            "stack the operands and make one call, or jit the loop's body instead",
        )
    if t.depth:
        raise Unsupported(
            f"the data decide {subject}, in a loop or a branch",
            "make that call outside it",
        )
    if t.has_written_input:
        raise Unsupported(
            f"the data decide {subject}, and an outside array is written before it",
            "write to that array afterwards, or to a copy",
        )
