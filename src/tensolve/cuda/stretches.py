"""The steps between two library calls, worked out once for given sizes.

What is left for a call is to find memory and to start a batch of launches. Allocators
tend to give the same addresses again, so batches are kept too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensolve.codegen.cuda.program import Boxes, GridLaunch, Parameter
from tensolve.codegen.program import ENTRY, Allocate, Buffer, Pointer, Release, Window
from tensolve.cuda.gpu import Gpu, Module
from tensolve.cuda.sizes import Numbers, Sizes
from tensolve.dlpack.arrays import DeviceArray
from tensolve.driver import Batch, Launch
from tensolve.graph.nodes import DType

Key: TypeAlias = tuple[str, int]
Layout: TypeAlias = tuple[Numbers, Numbers, DType]
Work: TypeAlias = Sequence[Allocate | Release | GridLaunch]

_SCRATCH: Key = "scratch", 0
_ALIGNMENT = 256
_MOST_BATCHES = 8


class _Address(NamedTuple):
    """A parameter that awaits its array. ``boxes`` makes a tensor map of it."""

    array: Key
    offset: int
    boxes: tuple[Any, ...] = ()


_Waiting: TypeAlias = tuple[Launch, list[bytes | _Address]]


class Stretch:
    """A call adds the ``allocated`` arrays, runs a batch, and drops the ``released``.

    Temporaries that begin and end here share one array, unless the GPU is ``exact``.
    """

    def __init__(
        self, work: Work, modules: Mapping[str, Module], sizes: Sizes, gpu: Gpu
    ) -> None:
        self._sizes = sizes
        self.allocated = {
            key_of(step.buffer): layout_of(step.buffer, sizes)
            for step in work
            if isinstance(step, Allocate)
        }
        self.released = [key_of(x.buffer) for x in work if isinstance(x, Release)]
        self._offsets: dict[Key, int] = {}
        if not gpu.is_exact:
            self._share_scratch(work)
        launches = [
            self._waiting(step, modules[step.code.digest])
            for step in work
            if isinstance(step, GridLaunch) and sizes.of(step.blocks) > 0
        ]
        addresses = (x for _, xs in launches for x in xs if isinstance(x, _Address))
        self._used = list(dict.fromkeys(address.array for address in addresses))
        self._batch = lru_cache(_MOST_BATCHES)(
            partial(_batch, gpu, launches, self._used)
        )

    def batch(self, arrays: Mapping[Key, DeviceArray]) -> Batch:
        return self._batch(*[arrays[key].address for key in self._used])

    def _share_scratch(self, work: Work) -> None:
        """Each temporary takes the lowest gap that holds it."""
        local, size = self.allocated.keys() & self.released, 0
        taken: dict[Key, tuple[int, int]] = {}
        for step in work:
            if (
                isinstance(step, GridLaunch)
                or (key := key_of(step.buffer)) not in local
            ):
                continue
            if isinstance(step, Release):
                del taken[key]
                continue
            _, length = DeviceArray(0, *self.allocated.pop(key)).bounds
            start = self._offsets[key] = next(_gaps(sorted(taken.values()), length))
            taken[key] = start, start + length + -length % _ALIGNMENT
            size = max(size, start + length)
        if local:
            self.allocated[_SCRATCH] = (size,), (1,), np.dtype(np.uint8)
            self.released = [_SCRATCH, *(x for x in self.released if x not in local)]

    def _waiting(self, step: GridLaunch, module: Module) -> _Waiting:
        shape = (self._sizes.of(step.blocks), 1, 1), (step.threads, 1, 1)
        launch = Launch(module.handle, ENTRY, *shape, (), step.shared_bytes)
        return launch, list(map(self._parameter, step.parameters))

    def _parameter(self, parameter: Parameter) -> bytes | _Address:
        sizes = self._sizes
        if isinstance(parameter, Boxes):
            start, extents, strides, box, swizzle = parameter
            size = start.buffer.dtype.itemsize
            layout = sizes.of_all(extents), sizes.of_all(strides, size)
            return self._address(start)._replace(boxes=(size, *layout, box, swizzle))
        if isinstance(parameter, Pointer):
            return self._address(parameter)
        return _word(sizes.of(parameter))

    def _address(self, pointer: Pointer) -> _Address:
        key, offset = key_of(pointer.buffer), offset_of(pointer, self._sizes)
        if key in self._offsets:
            return _Address(_SCRATCH, self._offsets[key] + offset)
        return _Address(key, offset)


def key_of(buffer: Buffer) -> Key:
    return buffer.role, buffer.index


def offset_of(pointer: Pointer, sizes: Sizes) -> int:
    return sizes.of(pointer.offset) * pointer.buffer.dtype.itemsize


def layout_of(array: Buffer | Window, sizes: Sizes) -> Layout:
    dtype = (array if isinstance(array, Buffer) else array.start.buffer).dtype
    return sizes.of_all(array.shape), sizes.of_all(array.strides, dtype.itemsize), dtype


def _gaps(taken: Sequence[tuple[int, int]], length: int) -> Iterator[int]:
    free = 0
    for start, stop in taken:
        if start - free >= length:
            yield free
        free = stop
    yield free


def _batch(
    gpu: Gpu, launches: Sequence[_Waiting], arrays: Sequence[Key], *addresses: int
) -> Batch:
    bases = dict(zip(arrays, addresses, strict=True))

    def packed(parameter: bytes | _Address) -> bytes:
        if isinstance(parameter, bytes):
            return parameter
        address = bases[parameter.array] + parameter.offset
        if parameter.boxes:
            return gpu.tensor_map(address, *parameter.boxes)
        return _word(address)

    return gpu.batch(
        [launch._replace(parameters=list(map(packed, xs))) for launch, xs in launches]
    )


def _word(number: int) -> bytes:
    return (number % 2**64).to_bytes(8, "little")
