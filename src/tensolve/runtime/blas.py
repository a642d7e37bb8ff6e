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
    return _on_one_thread() if is_middling else nullcontext()


def for_work(operations: int) -> AbstractContextManager[object]:
    """The context for a routine of about so many operations."""
    return _on_one_thread() if 0 < operations < _MOST_OPERATIONS else nullcontext()


def _on_one_thread() -> AbstractContextManager[object]:
    # The setting is the whole process's, so no other thread may be there to see it.
    if len(sys._current_frames()) == 1:
        limit: AbstractContextManager[object] = _openblas().limit(limits=1)
        return limit
    return nullcontext()


@cache
@interruptible
def _openblas() -> Any:
    with COMPILING:
        from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(internal_api="openblas")
