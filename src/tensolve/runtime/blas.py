"""Keeps OpenBLAS's threads asleep through calls that gain nothing from them.

Once woken they spin for tens of milliseconds, on the cores that our pool needs.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from math import prod
from typing import Any

import numpy as np

from tensolve.runtime.lock import COMPILING
from tensolve.signals import interruptible

FEWEST = 100 * 100
"""Elements of the first matrix. Below this OpenBLAS solves on one thread anyway."""

_MOST = 256 * 256
"""Elements of all the matrices. From here on its threads pay."""

_MOST_OPERATIONS = 200_000_000


def call(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of ``numpy.linalg``. A small call has no time for more checks."""
    if args[0].size < FEWEST:
        return function(*args, **kwargs)
    with suiting(name, args):
        return function(*args, **kwargs)


def suiting(name: str, operands: Sequence[Any]) -> AbstractContextManager[object]:
    """The context for a function of ``numpy.linalg``."""
    shapes = (x.shape for x in operands if isinstance(x, np.ndarray))
    sizes = [prod(shape[-2:]) for shape in shapes]
    if name == "inv":
        sizes *= 2  # It solves for a whole identity matrix.
    is_middling = sizes and sizes[0] >= FEWEST and sum(sizes) < _MOST
    return _OneThread() if is_middling else nullcontext()


def for_work(operations: int) -> AbstractContextManager[object]:
    """The context for a routine of about so many operations."""
    return _OneThread() if operations < _MOST_OPERATIONS else nullcontext()


def for_blocks(operations: int, order: int) -> AbstractContextManager[object]:
    """The same for work that our own threads can share, with a matrix's factors.

    If it took OpenBLAS's threads to make those, they are still spinning.
    """
    return for_work(max(operations // 5, order**3 // 3))


def is_on_one_thread() -> bool:
    libraries = _openblas()
    return bool(libraries) and all(x.get_num_threads() == 1 for x in libraries)


class _OneThread:
    def __enter__(self) -> None:
        # The setting is the whole process's, so no other thread may be there to see it.
        libraries = _openblas() if len(sys._current_frames()) == 1 else ()
        self._before = [(x, x.get_num_threads()) for x in libraries]
        for library in libraries:
            library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        for library, threads in self._before:
            library.set_num_threads(threads)


@cache
@interruptible
def _openblas() -> Any:
    with COMPILING:
        from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(internal_api="openblas").lib_controllers
