"""Every binary layout that our machine code relies on, and a check of each."""

import ctypes
import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from tensolve.system import system

_NUMPY_CORE = vars(import_module("numpy._core._multiarray_umath"))

NEWEST_PYTHON = 3, 15
"""The tracer follows the bytecode and the builtins of each version up to this.

A later one could change either in a way that no check here would notice.
"""


class UnsupportedPlatform(Exception):
    """This process is not laid out the way our machine code expects."""


class Object(ctypes.Structure):
    """``PyObject``, with the number that follows it in a float or NumPy scalar."""

    _fields_ = (
        ("references", ctypes.c_uint32),
        ("type", ctypes.c_void_p),
        ("payload", ctypes.c_uint8),
    )


class Array(ctypes.Structure):
    """The start of ``PyArrayObject_fields``."""

    _fields_ = (
        ("head", ctypes.c_void_p * 2),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_uint),
    )


class Descriptor(ctypes.Structure):
    """The start of ``PyArray_Descr``."""

    _fields_ = (("head", ctypes.c_void_p * 7), ("metadata", ctypes.c_void_p))


class Handler(ctypes.Structure):
    """``PyDataMem_Handler``."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((x, ctypes.c_void_p) for x in ("ctx", "malloc", "calloc", "realloc", "free")),
    )


class Method(ctypes.Structure):
    """``PyMethodDef``."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


FASTCALL_WITH_KEYWORDS = 0x80 | 0x02
WRITEABLE, WARN_ON_WRITE = 0x400, 1 << 31

_NUMPY_ABI = 0x02000000
_NUMPY_SLOTS = {
    "PyArray_NewFromDescr": 94,
    "PyArray_MultiplyList": 158,
    "PyArray_EquivTypes": 182,
    "PyArray_SetBaseObject": 282,
    "PyDataMem_SetHandler": 304,
    "PyDataMem_GetHandler": 305,
}
_DEFAULT_HANDLER_SLOT = 306


def python_function(name: str, returns: Any, *parameters: Any) -> Any:
    """A function of CPython's, without retyping the one in ``ctypes.pythonapi``."""
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


def numpy_functions() -> dict[str, int]:
    """The address of each function of NumPy's C interface that we call."""
    return {name: _numpy_table()[slot] for name, slot in _NUMPY_SLOTS.items()}


def error_state() -> Any:
    """The context variable that ``np.errstate`` sets."""
    return _NUMPY_CORE["_extobj_contextvar"]


def default_handler() -> tuple[object, Handler]:
    """NumPy's own memory handler: its capsule, and what that holds."""
    capsule = ctypes.py_object.from_address(_numpy_table()[_DEFAULT_HANDLER_SLOT]).value
    return capsule, _unwrap(capsule, b"mem_handler", Handler).contents


def handler_capsule(handler: Handler) -> object:
    """The handler as NumPy takes it. The caller keeps the structure alive."""
    pointers = [ctypes.c_void_p] * 3
    wrap = python_function("PyCapsule_New", ctypes.py_object, *pointers)
    # A capsule borrows its name, and NumPy's copy of that lasts longest.
    name = python_function("PyCapsule_GetName", ctypes.c_void_p, ctypes.py_object)
    return wrap(ctypes.addressof(handler), name(default_handler()[0]), None)


@cache
def _numpy_table() -> Any:
    return _unwrap(_NUMPY_CORE["_ARRAY_API"], None, ctypes.c_void_p)


def _unwrap(capsule: object, name: bytes | None, target: Any) -> Any:
    signature = ctypes.POINTER(target), ctypes.py_object, ctypes.c_char_p
    return python_function("PyCapsule_GetPointer", *signature)(capsule, name)


def check() -> None:
    """Raise ``UnsupportedPlatform`` unless all of the above is true here."""
    _require(sys.implementation.name == "cpython", "it needs CPython")
    _require(
        sys.version_info[:2] <= NEWEST_PYTHON,
        "this release has been tested only up to Python {}.{}".format(*NEWEST_PYTHON),
    )
    if obstacle := system.obstacle():
        _require(False, obstacle)
    _require(_objects_match(), "Python's objects have an unknown layout")
    table = _numpy_table()
    _require(
        ctypes.PYFUNCTYPE(ctypes.c_uint)(table[0])() == _NUMPY_ABI
        and table[2] == id(np.ndarray),
        "NumPy's C interface has an unknown version",
    )
    _require(_arrays_match(), "NumPy's arrays have an unknown layout")
    _require(_dtypes_match(), "NumPy's dtypes have an unknown layout")
    _, handler = default_handler()
    _require(
        (handler.name, handler.version, handler.ctx) == (b"default_allocator", 1, None),
        "NumPy's memory handler has an unknown layout",
    )
    _require(_error_state_matches(), "NumPy keeps its error state in an unknown place")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise UnsupportedPlatform(f"tensolve cannot compile here: {otherwise}")


def _objects_match() -> bool:
    fresh = object()
    head = Object.from_address(id(fresh))
    before = head.references
    holders = [fresh] * 3
    if head.references != before + len(holders) or head.type != id(object):
        return False
    scalars = [np.dtype(code).type(3) for code in "?bhilqefdFD"]
    return all(
        ctypes.string_at(id(x) + Object.payload.offset, np.asarray(x).nbytes)
        == np.asarray(x).tobytes()
        for x in [1.5, *scalars]
    )


def _arrays_match() -> bool:
    array = np.empty((4, 6), np.int16)[1:, ::-2]
    fields = Array.from_address(id(array))
    expected = (array.ctypes.data, 2, id(array.base), id(array.dtype))
    if (fields.data, fields.rank, fields.base, fields.dtype) != expected:
        return False
    writable = fields.flags
    array.flags.writeable = False
    return (
        writable - fields.flags == WRITEABLE
        and tuple(fields.shape[:2]) == array.shape
        and tuple(fields.strides[:2]) == array.strides
    )


def _dtypes_match() -> bool:
    dtypes = np.dtype(float), np.dtype(float, metadata={"": 0})
    bare, marked = (Descriptor.from_address(id(x)).metadata for x in dtypes)
    return not bare and bool(marked)


def _error_state_matches() -> bool:
    if "_extobj_contextvar" not in _NUMPY_CORE:
        return False
    outside = error_state().get()
    with np.errstate(all="raise"):
        return error_state().get() is not outside
