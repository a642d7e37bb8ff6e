"""One GPU in use: its loaded kernels, and arrays in its memory."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tensolve.codegen.cuda.program import GpuTarget
from tensolve.codegen.cuda.toolchain import compile_ptx
from tensolve.dlpack.arrays import DeviceArray
from tensolve.dlpack.capsules import Exported
from tensolve.driver import PER_THREAD_STREAM, Batch, Driver, Launch, TensorMap
from tensolve.graph.nodes import DType
from tensolve.program.steps import Routine
from tensolve.runtime import loader
from tensolve.runtime.cuda.pool import Block, Pool

_MOST_CONSTANTS = _MOST_TENSOR_MAPS = 256


@dataclass(eq=False)
class Module:
    """A loaded routine, which is unloaded some time after the last reference."""

    handle: int


class Gpu:
    """Any thread may use it. Up to ``spare_bytes`` of freed memory wait for reuse.

    With none it ``is_exact``: each array has an allocation of just its size, so that
    a checker sees every access out of bounds.
    """

    def __init__(self, driver: Driver, ordinal: int = 0, spare_bytes: int = 0) -> None:
        self.driver, self.ordinal, self.is_exact = driver, ordinal, not spare_bytes
        self.target = GpuTarget(driver.card)
        self.constant = lru_cache(_MOST_CONSTANTS)(self._constant)
        self.tensor_map = lru_cache(_MOST_TENSOR_MAPS)(self._tensor_map)
        self._lock = threading.Lock()
        self._pool = Pool(driver, self._lock, spare_bytes)
        self._unused: list[int] = []
        self._modules = weakref.WeakValueDictionary[str, Module]()

    def find(self, digest: str) -> Module | None:
        """A routine that needs no compiling. Callers hold ``lock.COMPILING``."""
        if module := self._modules.get(digest):
            return module
        ptx = loader.disk().read(self._key(digest))
        return None if ptx is None else self._load(digest, ptx.decode())

    def build(self, routine: Routine) -> Module:
        """Callers hold ``lock.COMPILING``."""
        ptx = compile_ptx(routine.ir, self.target.arch)
        loader.disk().write(self._key(routine.digest), ptx.encode())
        return self._load(routine.digest, ptx)

    def batch(self, launches: Sequence[Launch]) -> Batch:
        with self._lock:
            return self.driver.batch(launches)

    def start(self, batch: Batch, stream: int) -> None:
        with self._lock:
            batch(stream)

    def integer(self, address: int, width: int, stream: int) -> int:
        """A flag or a size of so many bytes, once the stream has written it."""
        data = memoryview(bytearray(width))
        with self._lock:
            self.driver.copy_out(data, address, stream)
        return int.from_bytes(data, "little", signed=True)

    def synchronize(self, stream: int) -> None:
        self.driver.synchronize(stream)

    def export(self, array: DeviceArray, stream: int) -> Exported:
        return Exported(
            array, self.ordinal, stream, partial(self._hand_over, array, stream)
        )

    def empty(
        self,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: DType,
        stream: int,
    ) -> DeviceArray:
        low, high = DeviceArray(0, shape, strides, dtype).bounds
        block = self._pool.allocate(high - low, stream)
        return DeviceArray(block.address - low, shape, strides, dtype, owner=block)

    def upload(self, host: NDArray[Any], stream: int) -> DeviceArray:
        """A copy with the same strides, gaps and all."""
        array = self.empty(host.shape, host.strides, host.dtype, stream)
        self.overwrite(array.bounds[0], host, stream)
        return array

    def overwrite(self, lowest: int, host: NDArray[Any], stream: int) -> None:
        """Copy to an array that has the same strides, and begins at this address."""
        if host.size:
            with self._lock:
                self.driver.copy_in(lowest, _span(host), stream)

    def download(self, array: DeviceArray, stream: int) -> NDArray[Any]:
        """A copy with the same strides, which owns its memory if it has no gaps."""
        low, high = array.bounds
        if high == low:
            return np.empty(array.shape, array.dtype)
        start, size = array.address - low, prod(array.shape) * array.dtype.itemsize
        is_dense = not start and high - low == size
        memory = None if is_dense else np.empty(high - low, np.uint8)
        host = np.ndarray(array.shape, array.dtype, memory, start, array.strides)
        with self._lock:
            self.driver.copy_out(_span(host), low, stream)
        return host

    def _key(self, digest: str) -> str:
        return loader.cache_key(self.target.arch, "routine", digest)

    def _load(self, digest: str, ptx: str) -> Module:
        with self._lock:
            while self._unused:
                self.driver.unload(self._unused.pop())
            module = self._modules[digest] = Module(self.driver.load(ptx))
        weakref.finalize(module, self._unused.append, module.handle).atexit = False
        return module

    def _constant(
        self, bits: bytes, shape: tuple[int, ...], dtype: DType, stream: int
    ) -> DeviceArray:
        """A copy waits for the stream, so numbers that return are kept."""
        array = self.upload(np.frombuffer(bits, dtype).reshape(shape), stream)
        if stream == PER_THREAD_STREAM:
            _share(array)
        return array

    def _tensor_map(self, *fields: Any) -> bytes:
        return self.driver.encode(TensorMap(*fields))

    def _hand_over(self, array: DeviceArray, stream: int) -> None:
        """JAX, for one, lets go of an array while its own stream still reads it."""
        _share(array)
        self.synchronize(stream)


def _share(array: DeviceArray) -> None:
    if isinstance(array.owner, Block):
        array.owner.share()


def _span(host: NDArray[Any]) -> memoryview:
    """The bytes from an array's lowest element to its highest."""
    low, high = byte_bounds(host)
    return memoryview((ctypes.c_uint8 * (high - low)).from_address(low)).cast("B")
