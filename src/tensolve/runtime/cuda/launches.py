"""The steps between two library calls, worked out once for given sizes.

What is left for a call is to find memory and to start a batch of launches. Allocators
tend to give the same addresses again, so batches are kept too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensolve.codegen.cuda.program import Boxes, GridLaunch, Parameter
from tensolve.dlpack.arrays import DeviceArray, Numbers
from tensolve.driver import Batch, Launch
from tensolve.graph.nodes import DType
from tensolve.program.steps import ENTRY, Allocate, Buffer, Pointer, Release, Window
from tensolve.runtime.cuda.gpu import Gpu, Module
from tensolve.runtime.cuda.sizes import Sizes

Key: TypeAlias = tuple[str, int]
Layout: TypeAlias = tuple[Numbers, Numbers, DType]
Allocator: TypeAlias = Callable[[Numbers, Numbers, DType], DeviceArray]
Work: TypeAlias = Sequence[Allocate | Release | GridLaunch]

_SCRATCH: Key = "scratch", 0
_STORE: Key = "store", 0
_SMALL = 1 << 20
_ALIGNMENT = 256
_MOST_BATCHES = 8


class _Address(NamedTuple):
    """A parameter that awaits its array. ``boxes`` makes a tensor map of it."""

    array: Key
    offset: int
    boxes: tuple[Any, ...] = ()


_Waiting: TypeAlias = tuple[Launch, list[bytes | _Address]]


class Held(NamedTuple):
    """A temporary inside another array."""

    address: int
    home: DeviceArray


Arrays: TypeAlias = dict[Key, DeviceArray | Held]


class Stretch:
    """Allocations take time, so temporaries share two, unless the GPU ``is_exact``.

    One has those that end here, and the other the small ones that are needed later.
    """

    def __init__(
        self, work: Work, modules: Mapping[str, Module], sizes: Sizes, gpu: Gpu
    ) -> None:
        self._sizes, self._gpu = sizes, gpu
        self._allocated = {
            key_of(step.buffer): layout_of(step.buffer, sizes)
            for step in work
            if isinstance(step, Allocate)
        }
        self._released = [key_of(x.buffer) for x in work if isinstance(x, Release)]
        self._in_scratch: dict[Key, int] = {}
        self._in_store: dict[Key, int] = {}
        if not gpu.is_exact:
            self._share(work)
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

    def run(self, arrays: Arrays, allocate: Allocator, stream: int) -> None:
        """``arrays`` gains those that begin here, and loses those that end."""
        for key, layout in self._allocated.items():
            arrays[key] = made = allocate(*layout)
            if key is _STORE:
                for held, offset in self._in_store.items():
                    arrays[held] = Held(made.address + offset, made)
        batch = self._batch(*[arrays[key].address for key in self._used])
        self._gpu.start(batch, stream)
        for key in self._released:
            del arrays[key]

    def _share(self, work: Work) -> None:
        lengths = {
            key: DeviceArray(0, *layout).bounds[1]
            for key, layout in self._allocated.items()
            if key[0] == "temporary"
        }
        local = {key: lengths[key] for key in self._released if key in lengths}
        small = {x: n for x, n in lengths.items() if x not in local and n <= _SMALL}
        self._released = [key for key in self._released if key not in local]
        self._in_scratch = self._house(_SCRATCH, local, work)
        self._in_store = self._house(_STORE, small, work)

    def _house(
        self, home: Key, lengths: Mapping[Key, int], work: Work
    ) -> dict[Key, int]:
        """Offsets in one new array, where each takes the lowest gap that holds it."""
        offsets: dict[Key, int] = {}
        taken: dict[Key, tuple[int, int]] = {}
        for step in work:
            if (
                isinstance(step, GridLaunch)
                or (key := key_of(step.buffer)) not in lengths
            ):
                continue
            if isinstance(step, Release):
                del taken[key]
                continue
            del self._allocated[key]
            length = lengths[key] + -lengths[key] % _ALIGNMENT
            start = offsets[key] = next(_gaps(sorted(taken.values()), length))
            taken[key] = start, start + length
        if offsets:
            size = max(start + lengths[key] for key, start in offsets.items())
            self._allocated[home] = (size,), (1,), np.dtype(np.uint8)
            self._released.append(home)
        return offsets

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
        if key in self._in_scratch:
            return _Address(_SCRATCH, self._in_scratch[key] + offset)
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
