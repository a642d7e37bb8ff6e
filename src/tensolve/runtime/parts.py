"""Parts of a library's work, run by the pool's threads.

Each thread calls back into Python, so a part must spend its time without the GIL.
Parts depend on sizes alone, so no result depends on the number of threads.
"""

import contextvars
import ctypes
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import TypeVar

from tensolve.runtime.entry import runtime
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.threads import get_num_threads

T = TypeVar("T")

_ROUTINE = ctypes.CFUNCTYPE(None)


def slices(length: int, width: int) -> list[slice]:
    return [slice(at, min(at + width, length)) for at in range(0, length, width)]


def share(work: Callable[[T], object], parts: Sequence[T]) -> None:
    """Parts are begun in order, and see the caller's ``np.errstate``."""
    threads = min(len(parts), get_num_threads())
    if threads < 2:
        for part in parts:
            work(part)
        return
    if not runtime.cache_info().currsize:
        with COMPILING:
            runtime()
    pending, errors = iter(parts), list[BaseException]()
    members = [_member(work, pending, errors) for _ in range(threads)]
    for member in members:
        next(member)
    # A callback cannot raise. Unlike a function, a generator resumes inside its `try`.
    runtime().on_threads(_ROUTINE(partial(next, map(next, members))), threads)
    if errors:
        raise errors[0]


def _member(
    work: Callable[[T], object], pending: Iterator[T], errors: list[BaseException]
) -> Generator[None]:
    context = contextvars.copy_context()
    try:
        yield
        for part in pending:
            if not errors:
                context.run(work, part)
    except GeneratorExit:  # The others took all the parts.
        raise
    except BaseException as error:
        errors.append(error)
    yield
