"""Running a program's steps on a GPU. Library calls are made on the host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensolve.codegen.cuda.program import GpuProgram, GridLaunch
from tensolve.dlpack.arrays import DeviceArray
from tensolve.graph.warnings import WATCHFUL
from tensolve.program.steps import (
    ERROR_TABLE,
    Allocate,
    Call,
    Pointer,
    Release,
    Window,
)
from tensolve.runtime.cuda.gpu import Gpu, Module
from tensolve.runtime.cuda.launches import (
    Allocator,
    Arrays,
    Stretch,
    key_of,
    layout_of,
    offset_of,
)
from tensolve.runtime.cuda.sizes import Sizes, with_shape
from tensolve.runtime.support import LibraryCall, with_strides
from tensolve.runtime.warnings import Journal, Reporter, Table
from tensolve.symbolic import Expr


class Executable:
    """A program whose routines, by digest, are on a GPU.

    Its ``parts`` are library calls, and the work between them.
    """

    def __init__(
        self, program: GpuProgram, modules: Mapping[str, Module], gpu: Gpu
    ) -> None:
        self._conditions, self._modules, self._gpu = program.conditions, modules, gpu
        self.can_watch = program.can_watch
        self.parts: list[Call | list[Allocate | Release | GridLaunch]] = []
        for step in program.steps:
            if isinstance(step, Call):
                self.parts.append(step)
            elif self.parts and isinstance(work := self.parts[-1], list):
                work.append(step)
            else:
                self.parts.append([step])
        self._stretches = WeakKeyDictionary[Sizes, dict[int, Stretch]]()

    def serves(self, sizes: Sizes) -> bool:
        return sizes in self._stretches or all(map(sizes.meet, self._conditions))

    def stretch(self, place: int, sizes: Sizes) -> Stretch:
        """It is remembered for as long as the sizes are."""
        known = self._stretches.setdefault(sizes, {})
        if place not in known:
            work = self.parts[place]
            assert not isinstance(work, Call)
            copy = Sizes(sizes.symbols)  # A value must not keep its own key alive.
            known[place] = Stretch(work, self._modules, copy, self._gpu)
        return known[place]


class Execution:
    """One call's work, all on one stream. Library calls add to its ``sizes``."""

    def __init__(
        self,
        gpu: Gpu,
        stream: int,
        sizes: Sizes,
        inputs: Mapping[int, DeviceArray],
        reporter: Reporter,
    ) -> None:
        self._reporter = reporter
        self.journal: Journal = []
        self.has_watched = True
        self._gpu, self._stream, self.sizes = gpu, stream, sizes
        self._arrays: Arrays = {
            ("input", index): array for index, array in inputs.items()
        }

    def run(self, loaded: Executable, allocate: Allocator) -> dict[int, DeviceArray]:
        """The outputs, which the stream may still be working on."""
        self.has_watched = loaded.can_watch
        if self.sizes.symbols.get(WATCHFUL):
            zeros = np.zeros(self._reporter.table_bytes, ERROR_TABLE.dtype)
            self._arrays[key_of(ERROR_TABLE)] = self._gpu.upload(zeros, self._stream)
        for place, part in enumerate(loaded.parts):
            if isinstance(part, Call):
                self._call(part)
            else:
                stretch = loaded.stretch(place, self.sizes)
                stretch.run(self._arrays, allocate, self._stream)
        return {
            index: array
            for (role, index), array in self._arrays.items()
            if role == "output" and isinstance(array, DeviceArray)
        }

    def error_table(self) -> Table:
        table = self._arrays.get(key_of(ERROR_TABLE))
        if isinstance(table, DeviceArray):
            return self._gpu.download(table, self._stream)
        return None

    def _address(self, pointer: Pointer) -> int:
        start = self._arrays[key_of(pointer.buffer)].address
        return start + offset_of(pointer, self.sizes)

    def _call(self, call: Call) -> None:
        gpu, stream = self._gpu, self._stream
        if call.when is not None and not gpu.flag(self._address(call.when), stream):
            return
        names = [name for name, _ in call.keywords]
        function = LibraryCall(call.function, names, [x.dtype for x in call.returns])
        values = (*call.arguments, *(value for _, value in call.keywords))
        arguments = list(map(self._argument, values))
        # The host's arrays are as they were until the call ends.
        state = call.site, False, self.journal, None
        arrays = self._reporter.call(function, *state, *arguments)
        for value, host in zip(values, arguments, strict=True):
            if isinstance(value, Window) and value.is_writable:
                gpu.overwrite(self._address(value.start), host, stream)
        for buffer, array in zip(call.returns, arrays, strict=False):
            if (sizes := with_shape(self.sizes, buffer.shape, array.shape)) is None:
                raise RuntimeError(f"{call.function} returned an unexpected shape")
            self.sizes = sizes
            ordered = with_strides(array, *layout_of(buffer, sizes)[1])
            self._arrays[key_of(buffer)] = gpu.upload(ordered, stream)

    def _argument(self, value: Any) -> Any:
        match value:
            case Window(start):
                part = DeviceArray(self._address(start), *layout_of(value, self.sizes))
                host = self._gpu.download(part, self._stream)
                host.flags.writeable = value.is_writable
                return host
            case Expr():
                return self.sizes.of(value)
            case tuple():
                return tuple(map(self._argument, value))
        return value
