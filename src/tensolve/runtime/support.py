"""The Python that scripts call."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.effects import RETAINING
from tensolve.graph.nodes import DType
from tensolve.graph.warnings import only_warns
from tensolve.runtime import blas
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.retries import kept_for_redo
from tensolve.runtime.tracebacks import without_our_frames
from tensolve.signals import interruptible

_OVERLAP_EFFORT = 10_000
_SMALL_BYTES = 1 << 14
_COPY_IF_READ_ONLY = ("bincount", "convolve", "correlate", "interp", "repeat")


def errors_pass() -> bool:
    return only_warns(np.geterr())


def disjoint(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return not np.shares_memory(first, second, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return False


class LibraryCall:
    """Takes the positional arguments, then the keywords' values.

    It returns aligned, writable arrays of the given dtypes. Its arguments are
    read-only, so a result that is a view of one is copied.
    """

    def __init__(
        self, name: str, keywords: Sequence[str], dtypes: Sequence[DType]
    ) -> None:
        self._module, _, self._path = name.partition(":")
        self._keywords, self._dtypes = keywords, dtypes
        # Most checks never go off, and a warm start need not import their modules.
        self._function = self._resolve() if self._module in sys.modules else None

    def _resolve(self) -> Callable[..., Any]:
        module = import_module(self._module)
        function: Callable[..., Any] = attrgetter(self._path)(module)
        if self._path in _COPY_IF_READ_ONLY:
            return partial(_on_writable, function)
        if self._module == "numpy.linalg":
            function = partial(blas.call, self._path, function)
            if f"{self._module}:{self._path}" in RETAINING:
                return partial(kept_for_redo, self._path, function)
        return function

    def __call__(self, *values: Any) -> list[NDArray[Any]]:
        if self._function is None:
            with COMPILING:
                self._function = interruptible(self._resolve)()
        keywords = {}
        if count := len(self._keywords):
            keywords = dict(zip(self._keywords, values[-count:], strict=True))
            values = values[:-count]
        try:
            returned = self._function(*values, **keywords)
        except BaseException as error:
            error.__traceback__ = without_our_frames(error.__traceback__)
            raise
        results = returned if isinstance(returned, tuple) else (returned,)
        arrays = map(np.asarray, results, self._dtypes)
        return [x if x.flags.behaved else x.copy("K") for x in arrays]


def _on_writable(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For a function that only reads its operands, yet copies any that is read-only."""
    for value in (*args, *kwargs.values()):
        if type(value) is np.ndarray and value.nbytes > _SMALL_BYTES:
            with contextlib.suppress(ValueError):
                writable(value)
    return function(*args, **kwargs)


def with_strides(array: NDArray[Any], *strides: int) -> NDArray[Any]:
    """The array, or a copy if it does not have these dense strides."""
    if _has_strides(array, strides):
        return array
    order = sorted(range(array.ndim), key=lambda axis: -strides[axis])
    return array.transpose(order).copy().transpose(np.argsort(order))


def whole(window: NDArray[Any], owner: NDArray[Any]) -> NDArray[Any]:
    """The owner if that is the very array that the window shows, and else a copy."""
    is_same = (owner.shape, owner.dtype) == (window.shape, window.dtype)
    return (
        owner if is_same and _has_strides(owner, window.strides) else window.copy("K")
    )


def _has_strides(array: NDArray[Any], strides: tuple[int, ...]) -> bool:
    if array.strides == strides:
        return True
    axes = zip(array.shape, array.strides, strides, strict=True)
    return all(extent == 1 or actual == wanted for extent, actual, wanted in axes)


def writable(window: NDArray[Any]) -> NDArray[Any]:
    window.flags.writeable = True
    return window
