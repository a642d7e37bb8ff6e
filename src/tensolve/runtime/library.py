"""The functions behind library calls, without the wrappers that a trace has settled."""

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
from tensolve.runtime import blas
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.retries import kept_for_redo
from tensolve.signals import interruptible


def _of_numpy(names: str) -> frozenset[str]:
    return frozenset(f"numpy:{name}" for name in names.split())


_METHODS = _of_numpy("argpartition argsort nonzero repeat searchsorted")
"""They only call the array's method of the same name."""

SILENT = _METHODS | _of_numpy(
    """bincount convolve correlate flatnonzero lexsort maximum.reduceat minimum.reduceat
    packbits partition sort unpackbits"""
)
"""They never look at the processor's floating-point flags."""

COPYING = SILENT | _of_numpy("add.reduceat digitize interp isin unique")
"""They return new arrays. Some would first copy an operand that is read-only."""


def resolve(name: str) -> Callable[..., Any]:
    """For a name such as ``"numpy.linalg:solve"``, to be called on plain arrays."""
    module, _, path = name.partition(":")
    if module == "numpy.linalg" and path in ("cholesky", "solve"):
        return resolve(f"tensolve.runtime.linalg.large:{path}")
    owner = np.ndarray if name in _METHODS else import_module(module)
    function: Callable[..., Any] = attrgetter(path)(owner)
    if type(function) is type(np.sort):  # It would look for ``__array_function__``.
        function = getattr(function, "_implementation", function)
    if module == "numpy.linalg":
        function = partial(blas.call, path, function)
    if module.startswith("scipy.linalg"):
        from tensolve.runtime.linalg.direct import shortened

        function = shortened(path, function)
    return partial(kept_for_redo, path, function) if name in RETAINING else function


class LibraryCall:
    """Takes the positional arguments, then the keywords' values."""

    def __init__(self, name: str, keywords: Sequence[str]) -> None:
        self._name, self._keywords = name, keywords
        # Most checks never go off, and a warm start need not import their modules.
        is_imported = name.partition(":")[0] in sys.modules
        self._function = resolve(name) if is_imported else None

    def __call__(self, *values: Any) -> Any:
        if self._function is None:
            with COMPILING:
                self._function = interruptible(resolve)(self._name)
        count = len(values) - len(self._keywords)
        keywords = dict(zip(self._keywords, values[count:], strict=True))
        return self._function(*values[:count], **keywords)


def as_writable(returned: Any, dtype: DType) -> NDArray[Any]:
    """A result that is a view of a read-only argument is copied."""
    array = np.asarray(returned[0] if isinstance(returned, tuple) else returned, dtype)
    return array if array.flags.behaved else array.copy("K")
