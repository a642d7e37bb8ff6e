"""Other libraries' arrays that live on a GPU."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numpy.typing import NDArray

from tensolve.dlpack.libraries import library_of
from tensolve.graph.guards import Computed, Guard, Is, Source
from tensolve.signals import is_from_handler
from tensolve.trace.aborts import Unsupported

F = TypeVar("F", bound=Callable[..., Any])

HOLDERS: set[Callable[..., Any]] = set()


def holder(function: F) -> F:
    """Marks a step in building a result that passes device arrays on as they are.

    Any other that gets one is taken to make views of it, unless it gives numbers.
    """
    HOLDERS.add(function)
    return function


def rows_of(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Views, even of single elements."""
    return [array[row, ...] for row in range(len(array))]


def is_on_gpu(value: Any) -> bool:
    if not hasattr(type(value), "__dlpack_device__"):
        return False
    try:
        return library_of(value).ordinal(value) is not None
    except Exception as error:
        if is_from_handler(error.__traceback__):
            raise
        return False  # DLPack cannot place it.


def placement_guard(source: Source, on_gpu: bool) -> Guard:
    return Is(Computed(is_on_gpu, (source,)), on_gpu)


def leading_to_gpu(guards: Sequence[Guard]) -> Sequence[Guard]:
    """The guards up to the first that finds an array on a GPU, if any does."""
    for count, guard in enumerate(guards, 1):
        match guard:
            case Is(Computed(function), True) if function is is_on_gpu:
                return guards[:count]
    return ()


def stand_in(value: Any) -> NDArray[Any]:
    """Zeros with a device array's dtype, shape and strides."""
    try:
        return library_of(value).borrow(value, 0).blank()
    except BufferError as error:
        raise Unsupported(
            f"a device array cannot be used: {error}", "pass a plain array of numbers"
        ) from error
