"""A real GPU, through NVIDIA's driver bindings."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_int, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from typing import Any

from tensolve.codegen.cuda.toolchain import assemble
from tensolve.driver import (
    DEFAULT_STREAM,
    TENSOR_MAP_BYTES,
    Batch,
    Card,
    CudaError,
    DeviceMemoryError,
    Launch,
    NoDriverError,
    TensorMap,
)
from tensolve.runtime import loader
from tensolve.runtime.cuda.context import Context, call
from tensolve.runtime.cuda.graphs import Launches

# As the driver counts versions.
_OLDEST_DRIVER = 12000
"""The first to compile PTX 8.0."""
_CUBIN_DRIVER = 13000
"""The first to load what our assembler writes."""

_TENSOR_MAP_ALIGNMENT = 128
_ENCODE = ctypes.CFUNCTYPE(
    c_int, c_void_p, c_int, c_uint32, *[c_void_p] * 5, *[c_int] * 4
)

# A plain copy needs only the size of an element.
_ELEMENT_TYPES = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "UINT64"}


@dataclass
class _Kernel:
    handle: Any
    shared_bytes: int = 0
    """The dynamic shared memory that the driver has been told to allow."""


@dataclass
class _Module:
    handle: Any
    kernels: dict[str, _Kernel] = field(default_factory=dict)


class Device:
    """The ``Driver`` of one card, numbered as CUDA numbers them."""

    def __init__(self, ordinal: int = 0) -> None:
        try:
            self._api: Any = import_module("cuda.bindings.driver")
        except ImportError as error:
            raise NoDriverError("a GPU needs tensolve's 'cuda' extra") from error
        self._check = partial(call, self._api)
        try:
            self._check("cuInit", 0)
        except RuntimeError as error:
            raise NoDriverError(f"no NVIDIA driver or card works: {error}") from error
        self.version = version = self._check("cuDriverGetVersion")
        if version < _OLDEST_DRIVER:
            raise NoDriverError(
                f"the NVIDIA driver offers CUDA {version // 1000}."
                f"{version % 1000 // 10}; tensolve needs {_OLDEST_DRIVER // 1000}.0"
            )
        count = self._check("cuDeviceGetCount")
        if not 0 <= ordinal < count:
            raise NoDriverError(f"there is no GPU {ordinal}: the driver sees {count}")
        device = self._check("cuDeviceGet", ordinal)
        self.card = self._describe(device)
        self._context = Context(self._api, device)
        self._modules: dict[int, _Module] = {}

    def load(self, ptx: str) -> int:
        """The driver compiles the PTX itself, if no cubin of ours will do."""
        handle = None
        if self.version >= _CUBIN_DRIVER:
            with suppress(CudaError):
                handle = self._call("cuModuleLoadData", self._cubin(ptx))
        if handle is None:
            handle = self._call("cuModuleLoadData", ptx.encode() + b"\0")
        self._modules[int(handle)] = _Module(handle)
        return int(handle)

    def unload(self, module: int) -> None:
        self.drain()
        self._call("cuModuleUnload", self._modules.pop(module).handle)

    def batch(self, launches: Sequence[Launch]) -> Batch:
        for launch in launches:
            self.card.check_launch(launch.grid, launch.block, launch.shared_bytes)
        return Launches(self._context, [(self._function(x), x) for x in launches])

    def allocate(self, size: int) -> int:
        if size == 0:
            return 0
        try:
            return int(self._call("cuMemAlloc", size))
        except DeviceMemoryError as error:
            free, total = self._call("cuMemGetInfo")
            raise DeviceMemoryError(
                f"{self.card.name} cannot spare {size} bytes: {free} of {total} free"
            ) from error

    def free(self, address: int) -> None:
        if address:
            self.drain()
            self._call("cuMemFree", address)

    def copy_in(
        self, address: int, source: memoryview, stream: int = DEFAULT_STREAM
    ) -> None:
        if source.nbytes:
            flat = source.cast("B")
            self._call("cuMemcpyHtoDAsync", address, flat, len(flat), stream)
            self.synchronize(stream)  # Pinned memory is read after the call returns.

    def copy_out(
        self, target: memoryview, address: int, stream: int = DEFAULT_STREAM
    ) -> None:
        if target.readonly:
            raise TypeError("cannot copy into read-only memory")
        if target.nbytes:
            flat = target.cast("B")
            self._call("cuMemcpyDtoHAsync", flat, address, len(flat), stream)
        self.synchronize(stream)

    def encode(self, tensor_map: TensorMap) -> bytes:
        api = self._api
        element = _ELEMENT_TYPES[tensor_map.itemsize]
        swizzle = f"{tensor_map.swizzle}B" if tensor_map.swizzle else "NONE"
        rank = len(tensor_map.extents)
        room = ctypes.create_string_buffer(TENSOR_MAP_BYTES + _TENSOR_MAP_ALIGNMENT)
        start = ctypes.addressof(room) + -ctypes.addressof(room) % _TENSOR_MAP_ALIGNMENT
        kind = getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{element}")
        options = (
            api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(api.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
            api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        with self._context:
            status = self._encode_tiled(
                start,
                int(kind),
                rank,
                tensor_map.address,
                (c_uint64 * rank)(*tensor_map.extents),
                (c_uint64 * rank)(*tensor_map.strides),
                (c_uint32 * rank)(*tensor_map.box),
                (c_uint32 * rank)(*[1] * rank),
                *map(int, options),
            )
        if status:
            raise CudaError(f"cuTensorMapEncodeTiled failed with error {status}")
        return ctypes.string_at(start, TENSOR_MAP_BYTES)

    def synchronize(self, stream: int = DEFAULT_STREAM) -> None:
        self._call("cuStreamSynchronize", stream)

    def drain(self) -> None:
        self._call("cuCtxSynchronize")

    def _cubin(self, ptx: str) -> bytes:
        key = loader.cache_key(self.card.arch, "cubin", ptx)
        if (cubin := loader.disk().read(key)) is None:
            cubin = assemble(ptx, self.card.arch).cubin
            loader.disk().write(key, cubin)
        return cubin

    @cached_property
    def _encode_tiled(self) -> Any:
        """The bindings' own would hand the driver an output that is not aligned."""
        name = b"cuTensorMapEncodeTiled"
        address, _ = self._check("cuGetProcAddress", name, _OLDEST_DRIVER, 0)
        if not address:
            raise CudaError("the NVIDIA driver cannot make tensor maps")
        return _ENCODE(int(address))

    def _describe(self, device: Any) -> Card:
        def attribute(name: str) -> int:
            key = getattr(self._api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self._check("cuDeviceGetAttribute", key, device))

        name = self._check("cuDeviceGetName", 256, device)
        return Card(
            name.partition(b"\0")[0].decode(),
            (
                attribute("COMPUTE_CAPABILITY_MAJOR"),
                attribute("COMPUTE_CAPABILITY_MINOR"),
            ),
            multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
            shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )

    def _function(self, launch: Launch) -> Any:
        module, name = self._modules[launch.module], launch.kernel
        if name not in module.kernels:
            handle = self._call("cuModuleGetFunction", module.handle, name.encode())
            module.kernels[name] = _Kernel(handle)
        kernel = module.kernels[name]
        if launch.shared_bytes > kernel.shared_bytes:
            attributes = self._api.CUfunction_attribute
            limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", kernel.handle, limit, launch.shared_bytes)
            kernel.shared_bytes = launch.shared_bytes
        return kernel.handle

    def _call(self, name: str, *arguments: Any) -> Any:
        with self._context:
            return self._check(name, *arguments)
