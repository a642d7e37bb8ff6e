"""The launches of a loop or a branch, gathered until the host needs an answer.

The script works out each launch's parameters, and the queue only notes them. A run of
launches that has come before, in this call or another, is a batch that already exists.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from numpy.typing import NDArray

from tensolve.dlpack.arrays import DeviceArray
from tensolve.driver import Batch, DeviceMemoryError, Launch
from tensolve.program.steps import ENTRY, Boxes, GridLaunch, Parameter
from tensolve.runtime.cuda.gpu import Gpu, Module
from tensolve.runtime.cuda.launches import Allocator, word

Entry: TypeAlias = tuple[Any, ...]
"""A ``Launcher``, and the numbers that it takes."""

Batches: TypeAlias = Callable[[Gpu, tuple[Entry, ...]], Batch]

_LONGEST_BATCH = 240
"""It has many divisors, so the batches of most loops begin at the same launch."""

_MOST_BATCHES = 64
_MOST_NEW_BYTES = 32 << 20
_LEAST_BYTES = 64 << 10
"""What an allocation counts for at least, which also bounds the number of spares."""


class Launcher:
    """A launch step and its code."""

    def __init__(self, step: GridLaunch, module: Module) -> None:
        self._step, self._module = step, module

    def launch(self, gpu: Gpu, blocks: int, *numbers: int) -> Launch:
        """A tensor map takes its address, extents and strides; all else one number."""
        step, given = self._step, iter(numbers)
        parameters = [_packed(gpu, x, given) for x in step.parameters]
        shape = (blocks, 1, 1), (step.threads, 1, 1)
        return Launch(self._module.handle, ENTRY, *shape, parameters, step.shared_bytes)


def batches() -> Batches:
    """A memory of the last batches, for all calls that run one loop."""
    return lru_cache(_MOST_BATCHES)(_batch)


class Queue:
    """For one call. ``guarded`` makes a call whose exception ends that one.

    Launches that wait may still use a released array, so only later launches of this
    queue may have its memory.
    """

    def __init__(
        self,
        gpu: Gpu,
        stream: int,
        batches: Batches,
        empty: Allocator,
        guarded: Callable[..., Any],
    ) -> None:
        self._gpu, self._stream, self._batches = gpu, stream, batches
        self._empty, self._guarded = empty, guarded
        self._waiting: list[Entry] = []
        self._spares: dict[tuple[Any, ...], list[DeviceArray]] = defaultdict(list)
        self._new_bytes = 0
        self._is_ahead = False

    def allocate(self, *layout: Any) -> DeviceArray:
        """An array of this shape, strides and dtype."""
        if spares := self._spares.get(layout):
            return spares.pop()
        self._new_bytes += max(DeviceArray(0, *layout).bounds[1], _LEAST_BYTES)
        if self._new_bytes <= _MOST_NEW_BYTES:
            try:
                return self._empty(*layout)
            except DeviceMemoryError:
                pass
        self.flush()
        self._spares.clear()
        self._new_bytes = 0
        array: DeviceArray = self._guarded(self._empty, *layout)
        return array

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        """What a library call has returned. No launch waits after such a call."""
        array = self.allocate(host.shape, host.strides, host.dtype)
        self._guarded(self._gpu.overwrite, array.bounds[0], host, self._stream)
        return array

    def release(self, *arrays: DeviceArray | None) -> None:
        """None stands for an array of the caller's."""
        for array in arrays:
            if array is not None:
                self._spares[array.shape, array.strides, array.dtype].append(array)

    def launch(self, *entry: Any) -> None:
        self._waiting.append(entry)
        if len(self._waiting) == _LONGEST_BATCH:
            self._guarded(self._start, self._is_ahead)
            self._is_ahead = True

    def flush(self) -> None:
        if self._waiting:
            self._guarded(self._start, False)

    def _start(self, waits: bool) -> None:
        """Ctrl-C cannot take work back from the card, so it gets a batch at a time."""
        entries, self._waiting = tuple(self._waiting), []
        batch = self._batches(self._gpu, entries)
        if waits:
            self._gpu.synchronize(self._stream)
        self._gpu.start(batch, self._stream)


def _batch(gpu: Gpu, entries: Sequence[Entry]) -> Batch:
    return gpu.batch(
        [x.launch(gpu, blocks, *rest) for x, blocks, *rest in entries if blocks > 0]
    )


def _packed(gpu: Gpu, parameter: Parameter, numbers: Iterator[int]) -> bytes:
    if not isinstance(parameter, Boxes):
        return word(next(numbers))
    start, extents, strides, box, swizzle = parameter
    address = next(numbers)
    layout = [tuple(itertools.islice(numbers, len(x))) for x in (extents, strides)]
    return gpu.tensor_map(address, start.buffer.dtype.itemsize, *layout, box, swizzle)
