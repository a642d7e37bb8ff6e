"""Device arrays to and from other libraries, through DLPack and with no copy."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from tensolve.dlpack.arrays import DeviceArray, address_of
from tensolve.graph.dtypes import TYPE_CODES, is_bfloat16
from tensolve.graph.nodes import DType

_CUDA = 2
_VERSION = (1, 0)
_READ_ONLY = 1
_LEGACY_STREAM, _NO_WAIT = 1, -1
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DTYPES: dict[tuple[int, int], DType] = {
    (_CODES[x.kind], 8 * x.itemsize): np.dtype(x.name)
    for x in map(np.dtype, TYPE_CODES)
}
_BFLOAT = 4


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def borrow(value: Any, stream: int = _LEGACY_STREAM) -> DeviceArray:
    """Another library's array, ready for work on ``stream``; or ``BufferError``.

    The capsule is kept, not consumed, so its own destructor gives the memory back.
    """
    _check_layout()
    stream = stream or _LEGACY_STREAM
    try:
        capsule = value.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:  # The standard's way to meet a producer from before 1.0.
        capsule = value.__dlpack__(stream=stream)
    tensor, flags = _contents(capsule)
    dtype, address = _dtype(tensor), tensor.data + tensor.byte_offset
    if address % dtype.alignment:
        raise BufferError("it is not aligned in memory")
    shape = tuple(tensor.shape[: tensor.ndim])
    if tensor.strides:
        steps = tensor.strides[: tensor.ndim]
    else:
        steps = [int(np.prod(shape[axis + 1 :])) for axis in range(tensor.ndim)]
    # Some releases of CuPy divide negative strides as unsigned. Wrapping undoes that.
    strides = tuple(ctypes.c_int64(step * dtype.itemsize).value for step in steps)
    return DeviceArray(address, shape, strides, dtype, not flags & _READ_ONLY, capsule)


class Exported:
    """A result, for any ``from_dlpack``. It is complete once ``stream`` has run.

    ``hand_over`` readies it for a consumer on another stream.
    """

    def __init__(
        self,
        array: DeviceArray,
        ordinal: int,
        stream: int,
        hand_over: Callable[[], None],
    ) -> None:
        self._array, self._ordinal = array, ordinal
        self._stream, self._hand_over = stream or _LEGACY_STREAM, hand_over
        self.shape, self.dtype = array.shape, array.dtype

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on GPU {self._ordinal}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("tensolve exports its results only where they are")
        if (stream or _LEGACY_STREAM) not in (self._stream, _NO_WAIT):
            self._hand_over()
        # NumPy's capsule has a native deleter, which any thread may call at any time.
        is_bfloat, blank = is_bfloat16(self.dtype), self._array.blank()
        carrier = blank.view(np.uint16) if is_bfloat else blank
        capsule = carrier.__dlpack__(max_version=max_version)
        tensor, _ = _contents(capsule)
        tensor.data, tensor.byte_offset = self._array.address, 0
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        if is_bfloat:
            tensor.code = _BFLOAT
        return capsule


@cache
def _check_layout() -> None:
    """Read back capsules of both forms, whose contents are known."""
    known = np.zeros((3, 10), np.float32)[:, ::2]
    expected = address_of(known), 2, _CODES["f"], 32
    for version in (None, _VERSION):
        capsule = known.__dlpack__(max_version=version)
        tensor, _ = _contents(capsule)
        found = tensor.data + tensor.byte_offset, tensor.ndim, tensor.code, tensor.bits
        if found != expected or tensor.shape[:2] + tensor.strides[:2] != [3, 5, 10, 2]:
            raise BufferError("DLPack has an unknown binary layout on this platform")


def _contents(capsule: object) -> tuple[_Tensor, int]:
    """A capsule's own tensor, and its flags."""
    name = _name_of(capsule)
    address = _pointer_of(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), 0
    managed = _Versioned.from_address(address)
    if name != b"dltensor_versioned" or managed.version[0] != _VERSION[0]:
        raise BufferError("it uses an unknown version of DLPack")
    return managed.tensor, managed.flags


def _dtype(tensor: _Tensor) -> DType:
    if (tensor.code, tensor.bits, tensor.lanes) == (_BFLOAT, 16, 1):
        bfloat16: type[np.generic] = import_module("ml_dtypes").bfloat16
        return np.dtype(bfloat16)
    if tensor.lanes == 1 and (tensor.code, tensor.bits) in _DTYPES:
        return _DTYPES[tensor.code, tensor.bits]
    raise BufferError(
        f"NumPy lacks its dtype (DLPack's code {tensor.code}, {tensor.bits} bits)"
    )
