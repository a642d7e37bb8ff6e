"""What DLPack leaves unsaid about the library that an array comes from."""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from tensolve.dlpack.arrays import DeviceArray, Numbers
from tensolve.dlpack.capsules import Exported, borrow
from tensolve.graph.nodes import DType

_CUDA_MEMORY = (2, 13)
"""DLPack's numbers for a GPU's own memory and for managed memory."""

_JAX_ALIGNMENT = 256
_DEFAULT_STREAM = 0


class ArrayLibrary:
    """Any library. Its results come from its own ``from_dlpack``, if it has one."""

    def __init__(self, package: str) -> None:
        self._package = package

    @property
    def _module(self) -> Any:
        return sys.modules.get(self._package)

    def ordinal(self, value: Any) -> int | None:
        """Which GPU has the array, if any does."""
        kind, ordinal = type(value).__dlpack_device__(value)
        return int(ordinal) if kind in _CUDA_MEMORY else None

    def stream(self, ordinal: int) -> int | None:
        """The stream that orders its work and its reuse of memory, if known."""
        return None

    def borrow(self, value: Any, stream: int) -> DeviceArray:
        return borrow(value, stream)

    def empty(
        self, ordinal: int, shape: Numbers, strides: Numbers, dtype: DType
    ) -> DeviceArray | None:
        """Dense memory on its own ``stream``, whose ``owner`` is one of its arrays."""
        return None

    def takes(self, array: DeviceArray) -> bool:
        """Whether it has arrays with such strides."""
        return True

    def note_write(self, value: Any) -> None:
        """A call is about to change the array."""

    def adopt(self, result: Exported, like: Any) -> Any:
        has_namespace = hasattr(like, "__array_namespace__")
        namespace = like.__array_namespace__() if has_namespace else self._module
        return getattr(namespace, "from_dlpack", lambda x: x)(result)


class _Torch(ArrayLibrary):
    """Its DLPack is slow Python, so an ordinary tensor is read directly."""

    def __init__(self, package: str) -> None:
        super().__init__(package)
        self._ours: dict[Any, DType] = {}
        """The dtypes that DLPack has named so far."""

    def ordinal(self, value: Any) -> int | None:
        if value.is_cuda and self._module.version.cuda:
            return int(value.get_device())
        return None

    def stream(self, ordinal: int) -> int:
        # The public way builds a Python object every time.
        return int(self._module._C._cuda_getCurrentRawStream(ordinal))

    def borrow(self, value: Any, stream: int) -> DeviceArray:
        if value.is_neg():  # DLPack would give the values without their sign.
            raise BufferError("it is negated lazily, so call its resolve_neg()")
        ordinal, dtype = value.get_device(), self._ours.get(value.dtype)
        if dtype is not None and self._is_ordinary(value):
            address, size = value.data_ptr(), dtype.itemsize
            if stream == self.stream(ordinal) and address % size == 0:
                strides = tuple([step * size for step in value.stride()])
                shape = tuple(value.shape)
                return DeviceArray(address, shape, strides, dtype, True, value)
        # Like CuPy, it lends an array properly only while its device is current.
        with self._module.cuda.device(ordinal):
            array = borrow(value, stream)
        self._ours[value.dtype] = array.dtype
        return array

    def _is_ordinary(self, value: Any) -> bool:
        torch = self._module
        return (
            type(value) is torch.Tensor
            and value.layout is torch.strided
            and not (value.requires_grad or value.is_conj() or value.is_nested)
        )

    def empty(
        self, ordinal: int, shape: Numbers, strides: Numbers, dtype: DType
    ) -> DeviceArray | None:
        torch, size = self._module, dtype.itemsize
        theirs = getattr(torch, _name_of(dtype), None)
        if theirs is None:
            return None
        steps = [stride // size for stride in strides]
        try:
            tensor = torch.empty_strided(shape, steps, dtype=theirs, device=ordinal)
        except torch.cuda.OutOfMemoryError:
            return None
        return DeviceArray(tensor.data_ptr(), shape, strides, dtype, True, tensor)

    def takes(self, array: DeviceArray) -> bool:
        return array.writable and min(array.strides, default=0) >= 0

    def note_write(self, value: Any) -> None:
        # Autograd may have saved the tensor, and must not use its new values.
        self._module.autograd.graph.increment_version(value)


class _CuPy(ArrayLibrary):
    def stream(self, ordinal: int) -> int:
        with self._module.cuda.Device(ordinal):
            return int(self._module.cuda.get_current_stream().ptr)

    def borrow(self, value: Any, stream: int) -> DeviceArray:
        with self._module.cuda.Device(ordinal_of(value)):
            return borrow(value, stream)

    def empty(
        self, ordinal: int, shape: Numbers, strides: Numbers, dtype: DType
    ) -> DeviceArray | None:
        cupy = self._module
        try:
            with cupy.cuda.Device(ordinal):
                memory = cupy.cuda.alloc(prod(shape) * dtype.itemsize)
                array = cupy.ndarray(shape, dtype, memory, strides)
        except MemoryError:
            return None
        return DeviceArray(memory.ptr, shape, strides, dtype, True, array)

    def takes(self, array: DeviceArray) -> bool:
        return array.writable


class _Jax(ArrayLibrary):
    def borrow(self, value: Any, stream: int) -> DeviceArray:
        return replace(borrow(value, stream), writable=False)

    def takes(self, array: DeviceArray) -> bool:
        is_aligned = array.address % _JAX_ALIGNMENT == 0
        return array.writable and is_aligned and array.blank().flags.c_contiguous

    def adopt(self, result: Exported, like: Any) -> Any:
        jax = import_module("jax")
        home = jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")
        with home.enable_x64(True):  # Or else it narrows 64-bit values in silence.
            return import_module("jax.numpy").from_dlpack(result)


_KNOWN = {"torch": _Torch, "cupy": _CuPy, "jax": _Jax, "jaxlib": _Jax}
_libraries: WeakKeyDictionary[type, ArrayLibrary] = WeakKeyDictionary()


@lru_cache
def _name_of(dtype: DType) -> str:
    return dtype.name


def ordinal_of(value: Any) -> int:
    ordinal = library_of(value).ordinal(value)
    if ordinal is None:
        raise BufferError("it is not on a GPU")
    return ordinal


def note_write(value: Any) -> None:
    library_of(value).note_write(value)


def library_of(value: object) -> ArrayLibrary:
    kind: type = type(value)
    return _libraries.get(kind) or _libraries.setdefault(kind, _library_of(kind))


def _library_of(kind: type) -> ArrayLibrary:
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    package = next((name for name in packages if name in _KNOWN), packages[0])
    return _KNOWN.get(package, ArrayLibrary)(package)


class Borrowed:
    """The device arrays of one call, all made ready for the first one's stream."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.places: dict[tuple[ArrayLibrary, int], None] = {}
        """Whose arrays they are, and on which GPU."""
        self.stream = _DEFAULT_STREAM
        self._arrays: dict[int, DeviceArray] = {}

    def __getitem__(self, value: Any) -> DeviceArray:
        if id(value) not in self._arrays:
            library, ordinal = library_of(value), ordinal_of(value)
            if not self.values:
                self.stream = library.stream(ordinal) or _DEFAULT_STREAM
            self._arrays[id(value)] = library.borrow(value, self.stream)
            self.values.append(value)
            self.places[library, ordinal] = None
        return self._arrays[id(value)]

    def header(self, value: Any) -> NDArray[Any]:
        return self[value].header()
