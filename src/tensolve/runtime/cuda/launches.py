"""A block of a program's work, worked out once for given sizes.

What is left for a call is to find memory and to start a batch of launches. Allocators
tend to give the same addresses again, so batches are kept too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensolve.dlpack.arrays import DeviceArray, Numbers
from tensolve.driver import Batch, Launch
from tensolve.graph.nodes import DType
from tensolve.program.steps import (
    ENTRY,
    Allocate,
    Boxes,
    Buffer,
    GridLaunch,
    Parameter,
    Pointer,
    Release,
    Work,
)
from tensolve.runtime.cuda.gpu import Gpu, Module
from tensolve.symbolic import Atom, Expr, Symbol

Key: TypeAlias = tuple[str, int]
Allocator: TypeAlias = Callable[[Numbers, Numbers, DType], DeviceArray]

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


class Suballocation(NamedTuple):
    """A temporary inside an arena."""

    address: int
    arena: DeviceArray


class BasicBlock:
    """Work that ``takes`` some arrays, and ``leaves`` others to later steps.

    Those that are ``moved`` to a loop or a branch may become outputs there.
    """

    def __init__(self, work: Sequence[Work], moved: Set[Key]) -> None:
        self.work, self.moved = work, moved
        self.launches = [step for step in work if isinstance(step, GridLaunch)]
        self.allocated = {
            key_of(x.buffer): x.buffer for x in work if isinstance(x, Allocate)
        }
        self.released = [key_of(x.buffer) for x in work if isinstance(x, Release)]
        ended = set(self.released)
        self.leaves = [key for key in self.allocated if key not in ended]
        parameters = (x for launch in self.launches for x in launch.parameters)
        starts = (x.start if isinstance(x, Boxes) else x for x in parameters)
        used = dict.fromkeys(key_of(x.buffer) for x in starts if isinstance(x, Pointer))
        self.takes = [key for key in used if key not in self.allocated]


class LaunchPlan:
    """Allocations take time, so temporaries share two, unless the GPU ``is_exact``.

    One arena has those that end here, and the other the small ones that do not.
    """

    def __init__(
        self,
        block: BasicBlock,
        modules: Mapping[str, Module],
        symbols: Sequence[Symbol],
        gpu: Gpu,
        *sizes: int,
    ) -> None:
        values = dict[Atom, int](zip(symbols, sizes, strict=True))
        self._size = cache(lambda size: size.evaluate(values))
        self._gpu, self._leaves = gpu, block.leaves
        self._layouts = {
            key: (
                self._sizes(x.shape),
                self._sizes(x.strides, x.dtype.itemsize),
                x.dtype,
            )
            for key, x in block.allocated.items()
        }
        self._places: dict[Key, tuple[Key, int]] = {}
        if not gpu.is_exact:
            self._share(block)
        launches = [
            self._waiting(step, modules[step.code.digest])
            for step in block.launches
            if self._size(step.blocks) > 0
        ]
        arrays = [*block.takes, *self._layouts]
        self._batch = lru_cache(_MOST_BATCHES)(partial(_batch, gpu, launches, arrays))

    def run(
        self, taken: Sequence[int], allocate: Allocator, stream: int
    ) -> list[DeviceArray | Suballocation]:
        """From the addresses of what the block takes, the arrays that it leaves."""
        made = {key: allocate(*layout) for key, layout in self._layouts.items()}
        batch = self._batch(*taken, *[array.address for array in made.values()])
        self._gpu.start(batch, stream)
        return [
            made.get(key)
            or Suballocation(made[_STORE].address + self._places[key][1], made[_STORE])
            for key in self._leaves
        ]

    def _share(self, block: BasicBlock) -> None:
        lengths = {
            key: DeviceArray(0, *layout).bounds[1]
            for key, layout in self._layouts.items()
            if key[0] == "temporary" and key not in block.moved
        }
        local = {key: lengths[key] for key in block.released if key in lengths}
        small = {x: n for x, n in lengths.items() if x not in local and n <= _SMALL}
        self._pack(_SCRATCH, local, block.work)
        self._pack(_STORE, small, block.work)

    def _pack(
        self, arena: Key, lengths: Mapping[Key, int], work: Sequence[Work]
    ) -> None:
        """Put arrays in one new one, where each takes the lowest gap that holds it."""
        taken: dict[Key, tuple[int, int]] = {}
        for step in work:
            match step:
                case Allocate(buffer) if (key := key_of(buffer)) in lengths:
                    length = lengths[key] + -lengths[key] % _ALIGNMENT
                    start = next(_gaps(sorted(taken.values()), length))
                    taken[key], self._places[key] = (
                        (start, start + length),
                        (arena, start),
                    )
                    del self._layouts[key]
                case Release(buffer):
                    taken.pop(key_of(buffer), None)
        if lengths:
            size = max(self._places[key][1] + n for key, n in lengths.items())
            self._layouts[arena] = (size,), (1,), np.dtype(np.uint8)

    def _waiting(self, step: GridLaunch, module: Module) -> _Waiting:
        shape = (self._size(step.blocks), 1, 1), (step.threads, 1, 1)
        launch = Launch(module.handle, ENTRY, *shape, (), step.shared_bytes)
        return launch, list(map(self._parameter, step.parameters))

    def _parameter(self, parameter: Parameter) -> bytes | _Address:
        if isinstance(parameter, Boxes):
            start, extents, strides, box, swizzle = parameter
            size = start.buffer.dtype.itemsize
            layout = self._sizes(extents), self._sizes(strides, size)
            return self._address(start)._replace(boxes=(size, *layout, box, swizzle))
        if isinstance(parameter, Pointer):
            return self._address(parameter)
        return word(self._size(parameter))

    def _address(self, pointer: Pointer) -> _Address:
        key = key_of(pointer.buffer)
        array, start = self._places.get(key, (key, 0))
        offset = self._size(pointer.offset) * pointer.buffer.dtype.itemsize
        return _Address(array, start + offset)

    def _sizes(self, sizes: Iterable[Expr], scale: int = 1) -> Numbers:
        return tuple([self._size(size) * scale for size in sizes])


def key_of(buffer: Buffer) -> Key:
    return buffer.role, buffer.index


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
        return word(address)

    return gpu.batch(
        [launch._replace(parameters=list(map(packed, xs))) for launch, xs in launches]
    )


def word(number: int) -> bytes:
    return (number % 2**64).to_bytes(8, "little")
