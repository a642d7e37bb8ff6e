"""Dask arrays, which are traced as NumPy arrays of their dtype and shape."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tensolve.graph.dtypes import compiles
from tensolve.graph.guards import BindArray, Computed, Guard, Source

UNUSUAL_CHUNKS = (
    "a Dask array's chunks are not NumPy arrays of numbers, of known sizes",
    "if only their sizes are unknown, call compute_chunk_sizes() first",
)


def is_dask_array(kind: type) -> bool:
    return kind is getattr(sys.modules.get("dask.array"), "Array", None)


def has_plain_chunks(array: Any) -> bool:
    is_numeric = type(array._meta) is np.ndarray and compiles(array.dtype)
    return is_numeric and not any(map(math.isnan, array.shape))


def stand_in(array: Any) -> NDArray[Any]:
    """It has one element in memory, however large the array is."""
    return as_strided(np.zeros(1, array.dtype), array.shape, (0,) * array.ndim)


def chunked_source(source: Source) -> Source | None:
    """That of the Dask array, if this is the source of its stand-in."""
    if isinstance(source, Computed) and source.function is stand_in:
        return source.operands[0]
    return None


def binds_dask_array(guards: Iterable[Guard]) -> bool:
    return any(isinstance(x, BindArray) and chunked_source(x.source) for x in guards)
