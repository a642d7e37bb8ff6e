"""NumPy's own sorting routines, which compiled code calls without the GIL.

They are ``int sort(T *values, npy_intp count, void *)`` and
``int argsort(T *values, npy_intp *order, npy_intp count, void *)``, from the table
that NumPy's C interface has for each dtype.
"""

import ctypes
from functools import cache
from importlib import import_module
from typing import Literal, TypeAlias

import numpy as np

from tensolve.graph.nodes import DType

Sorter: TypeAlias = Literal["sort", "stablesort", "argsort"]

PREFIX = "numpy_sorter_"

_TABLE_OF_DTYPE = 365
_SLOTS: dict[Sorter, int] = {"sort": 33, "stablesort": 35, "argsort": 36}
_DTYPES = [np.dtype(code) for code in "bBhHiIqQfd"]


def symbol(sorter: Sorter, dtype: DType) -> str:
    return f"{PREFIX}{sorter}_{dtype.name}"


def can_sort(dtype: DType) -> bool:
    return all(addresses().get(symbol(sorter, dtype)) for sorter in _SLOTS)


@cache
def addresses() -> dict[str, int]:
    """By the symbol under which a routine imports each."""
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = ctypes.POINTER(ctypes.c_void_p)
    unwrap = ctypes.PYFUNCTYPE(table, ctypes.py_object, ctypes.c_char_p)
    interface = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    table_of = ctypes.PYFUNCTYPE(table, ctypes.py_object)(interface[_TABLE_OF_DTYPE])
    return {
        symbol(sorter, dtype): address
        for dtype in _DTYPES
        for sorter, slot in _SLOTS.items()
        if (address := table_of(dtype)[slot])
    }
