"""``longlong`` and ``ulonglong``, which equal the 64-bit dtypes and are other types.

A graph cannot tell them apart, nor need it. Which of the two a function gives follows
no rule, so once a trace has met one, NumPy is asked about each such result.
On Windows, all this is true of ``intc`` and ``int32`` instead.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensolve.graph.dtypes import TWINS
from tensolve.graph.nodes import DType
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arrays import Array
from tensolve.trace.eager import Call
from tensolve.trace.recorder import Recorder
from tensolve.trace.validation import arrays_in, sample_results

_TYPES = set(TWINS.values())
_DTYPES = {np.dtype(kind) for kind in _TYPES}
_CODES = {dtype.char for dtype in _DTYPES}
_NAMES = {kind.__name__ for kind in _TYPES} | _CODES


def may_be_longlong(dtype: DType) -> bool:
    return dtype in _DTYPES


def is_longlong(value: Any) -> bool:
    """Whether an argument has or names one of those types."""
    if isinstance(value, Array | np.dtype):
        return (value.dtype if isinstance(value, Array) else value).type in _TYPES
    if isinstance(value, tuple | list):
        return any(map(is_longlong, value))
    if isinstance(value, str):
        return value.lstrip("<=|") in _NAMES
    return isinstance(value, type) and value in _TYPES


def with_scalar_types(t: Recorder, call: Call, result: Any) -> Any:
    """A rule's result, with each array of the type that NumPy would give it."""
    arrays = list(arrays_in([result]))
    if not any(may_be_longlong(x.dtype) for x in arrays):
        return result
    given = (*call.args, *call.kwargs.values())
    t.has_longlong = t.has_longlong or is_longlong((call.function, given, arrays))
    if not t.has_longlong:
        return result
    for array, dtype in zip(arrays, _numpys_dtypes(t, call, arrays), strict=True):
        if array.dtype.type is dtype.type:
            continue
        if any(array is operand for operand in arrays_in(given)):
            if array is not result:
                raise _unknown()
            array = result = array.rearrange(*range(array.ndim))
        array.dtype = dtype
    return result


def retyped(array: Any, dtype: DType) -> Any:
    """Give a compiled result its scalar type."""
    return array if array.dtype.type is dtype.type else array.view(dtype)


def _numpys_dtypes(t: Recorder, call: Call, arrays: list[Array]) -> list[DType]:
    for sample in sample_results(t, call):
        dtypes = list(_dtypes_in(sample))
        if dtypes == [x.dtype for x in arrays]:
            return dtypes
    raise _unknown()


def _dtypes_in(value: Any) -> Iterator[DType]:
    if isinstance(value, np.ndarray | np.generic):
        yield value.dtype
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _dtypes_in(item)


def _unknown() -> Unsupported:
    usual, twin = min(TWINS), TWINS[min(TWINS)].__name__
    return Unsupported(f"a result may be `{usual}` or `{twin}`", f"use `np.{usual}`")
