"""Starting a call again when its trace has guessed wrong.

Each sequence of answers has a dispatcher of its own. Nothing is kept from one call
to the next, so threads cannot mislead each other.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from numpy.typing import NDArray

from tensolve.errors import Answers, Misspeculation
from tensolve.runtime.tracebacks import without_our_frames

Function = Callable[..., Any]

_MOST_KEPT = 8

_kept: ContextVar[dict[Any, Any] | None] = ContextVar("kept", default=None)


def attempt(
    run: Function, knowing: Callable[[Answers], Function], /, *args: Any, **kwargs: Any
) -> Any:
    """Make a call by ``run``, or else by a trace that knows better."""
    kept = _kept.get()
    outside = _kept.set({} if kept is None else kept)
    try:
        try:
            return run(*args, **kwargs)
        except Misspeculation as wrong:
            answers = wrong.answers
        return knowing(answers)(*args, **kwargs)
    except BaseException as error:
        error.__traceback__ = without_our_frames(error.__traceback__)
        raise
    finally:
        _kept.reset(outside)


def kept_for_redo(name: str, function: Function, matrices: NDArray[Any]) -> Any:
    """Call a costly function only once, however often the attempt starts again."""
    kept = _kept.get()
    if kept is None:
        return function(matrices)
    key = name, matrices.shape, matrices.dtype, matrices.tobytes()
    results = kept.get(key)
    if results is None:
        returned = function(matrices)
        results = returned if isinstance(returned, tuple) else (returned,)
        if len(kept) < _MOST_KEPT:
            kept[key] = results
    return tuple(x.copy("K") for x in results)
