"""One call on a GPU, all on one stream: the methods that its script calls.

NumPy arrays are copied in and out, and device arrays stay where they are. Either way,
library calls are made on the host.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tensolve.dlpack.arrays import DeviceArray, Numbers, behind
from tensolve.dlpack.libraries import Borrowed
from tensolve.driver import DEFAULT_STREAM
from tensolve.errors import Replay
from tensolve.graph.nodes import DType
from tensolve.program.steps import ERROR_TABLE
from tensolve.runtime.cuda.gpu import Gpu
from tensolve.runtime.cuda.launches import LaunchPlan
from tensolve.runtime.cuda.pool import Block
from tensolve.runtime.cuda.queue import Batches, Queue
from tensolve.runtime.warnings import Journal, Reporter
from tensolve.trace.devices import HOLDERS, is_on_gpu, rows_of

T = TypeVar("T")

_KEPT_BYTES = 4096
"""Numbers and literals up to this size stay on the GPU between calls."""

READERS: tuple[Callable[..., Any], ...] = (bool, int, float, complex, np.ndarray.tolist)
"""The steps in building a result that give Python's numbers."""

_SILENT = Reporter(())
"""For device arrays, whose own libraries give no floating-point warnings."""


class Execution(ABC):
    _can_replay = True

    def __init__(self, gpu: Gpu, stream: int, reporter: Reporter) -> None:
        self.gpu, self._stream, self._reporter = gpu, stream, reporter
        self.ordinal = gpu.ordinal
        self._journal: Journal = []
        self._has_published = False
        self._writable: list[tuple[int, NDArray[Any]]] = []

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        return self.gpu.upload(host, self._stream)

    def constant(self, value: Any) -> DeviceArray:
        host = np.asarray(value)
        if host.nbytes > _KEPT_BYTES:
            return self.upload(host)
        return self.gpu.constant(host.tobytes(), host.shape, host.dtype, self._stream)

    def launch(self, plan: LaunchPlan, *addresses: int) -> list[Any]:
        return self._guarded(plan.run, addresses, self._empty, self._stream)

    def queue(self, batches: Batches) -> Queue:
        """For the launches of one loop or branch."""
        return Queue(self.gpu, self._stream, batches, self._empty, self._guarded)

    def integer(self, address: int, width: int) -> int:
        return self._guarded(self.gpu.integer, address, width, self._stream)

    def window(
        self, address: int, shape: Numbers, strides: Numbers, dtype: DType, writes: bool
    ) -> NDArray[Any]:
        """An argument of the next ``call``, which may write to it."""
        host = self._download(DeviceArray(address, shape, strides, dtype))
        host.flags.writeable = writes
        if writes:
            self._writable.append((address, host))
        return host

    def call(
        self,
        function: Callable[..., Any],
        site: int | None,
        looped: int | None,
        *arguments: Any,
    ) -> Any:
        """The sites of the loops that have begun, if any, are below ``looped``."""
        table = None
        if looped is not None or self._has_published:
            self._save()
            table = np.zeros(self._reporter.table_bytes, ERROR_TABLE.dtype)
            arguments = function, table, *arguments
            function = self._attempt
        # The host's arrays are as they were until the call ends, or publishes them.
        state = site, self._has_published, looped, self._journal, table
        try:
            arrays = self._reporter.call(function, *state, *arguments)
        except BaseException as error:
            if not (isinstance(error, Replay) and self._can_replay):
                self._abort()
            raise
        while self._writable:
            self.gpu.overwrite(*self._writable.pop(), self._stream)
        return arrays

    def publish(self) -> None:
        """Let the user's ``raise`` statement see the writes so far."""
        self._has_published = True
        self._save()
        self._abort()

    @abstractmethod
    def output(self, array: DeviceArray) -> Any:
        """What the user gets for an output."""

    @abstractmethod
    def _abort(self) -> None:
        """An exception ends the call."""

    @abstractmethod
    def _save(self) -> None:
        """Keep a way back, in case a warning is to be an exception."""

    def _attempt(
        self, function: Callable[..., Any], table: NDArray[Any], *arguments: Any
    ) -> Any:
        """If it raises, ``table`` gets the errors so far, whose warnings come first."""
        return function(*arguments)

    def _guarded(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return function(*arguments)
        except BaseException:
            self._abort()
            raise

    def _empty(self, shape: Numbers, strides: Numbers, dtype: DType) -> DeviceArray:
        return self.gpu.empty(shape, strides, dtype, self._stream)

    def _download(self, array: DeviceArray) -> NDArray[Any]:
        return self.gpu.download(array, self._stream)


class OnCopies(Execution):
    """For NumPy arrays. No argument changes until the end, so a replay is safe."""

    def __init__(self, gpu: Gpu, reporter: Reporter) -> None:
        super().__init__(gpu, DEFAULT_STREAM, reporter)
        self.watchful = int(reporter.is_heard())
        self._written: list[tuple[NDArray[Any], DeviceArray]] = []
        self._outputs: list[NDArray[Any]] = []
        self._table: DeviceArray | None = None
        self._has_saved = False

    def upload_to_write(self, host: NDArray[Any]) -> DeviceArray:
        self._written.append((host, self.upload(host)))
        return self._written[-1][1]

    def error_table(self) -> DeviceArray:
        zeros = np.zeros(self._reporter.table_bytes, ERROR_TABLE.dtype)
        self._table = self.upload(zeros)
        return self._table

    def output(self, array: DeviceArray) -> NDArray[Any]:
        self._outputs.append(self._download(array))
        return self._outputs[-1]

    def finish(self, can_watch: bool) -> None:
        """Write to the arguments, and warn."""
        reporter, contents = self._reporter, self._contents()
        is_finite = (np.isfinite(x).all() for x in (*self._outputs, *contents))
        if not can_watch and reporter.is_heard() and not all(is_finite):
            raise Replay
        self._save()
        self._write_back(contents)
        table = None if self._table is None else self._download(self._table)
        reporter.report(self._journal, table)

    def _attempt(
        self, function: Callable[..., Any], table: NDArray[Any], *arguments: Any
    ) -> Any:
        try:
            return function(*arguments)
        except Exception:
            if self._table is not None:
                table[...] = self._download(self._table)
            raise

    def _save(self) -> None:
        if not self._has_saved:
            self._reporter.save(self._journal, *(host for host, _ in self._written))
            self._has_saved = True

    def _abort(self) -> None:
        self._write_back(self._contents())

    def _contents(self) -> list[NDArray[Any]]:
        return [self._download(array) for _, array in self._written]

    def _write_back(self, contents: list[NDArray[Any]]) -> None:
        for (argument, _), values in zip(self._written, contents, strict=True):
            argument[...] = values


class InPlace(Execution):
    """For device arrays. Results are of the first one's kind, and scalars have no axes.

    NumPy makes each view, of a blank. ``copier`` serves a library that has none such.
    """

    watchful, _can_replay = 0, False

    def __init__(
        self, gpu: Gpu, borrowed: Borrowed, copier: Callable[[Gpu], Callable[..., Any]]
    ) -> None:
        super().__init__(gpu, borrowed.stream, _SILENT)
        self._borrowed, self._copier, self._like = borrowed, copier, borrowed.values[0]
        self._library, self._place = next(iter(borrowed.places))
        self._made: dict[int, DeviceArray] = {}

    def output(self, array: DeviceArray) -> Any:
        if isinstance(array.owner, Block):
            return self._export(array)
        self._made[id(array.owner)] = array
        return array.owner

    def scalar(self, whole: Any) -> Any:
        """As ``whole[()]``."""
        return whole if id(whole) in self._made else whole[()]

    def apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        """A step in building the result, which may be a view of a device array."""
        if function is operator.call:
            return self.apply(*operands)
        if not any(map(is_on_gpu, operands)):
            return function(*operands)
        if function in READERS:
            return function(self._download(self._array(*operands)))
        if function is list:
            function = rows_of
        elif isinstance(function, type) or function in HOLDERS:
            return function(*operands)
        blanks = (self._array(x).blank() if is_on_gpu(x) else x for x in operands)
        views = function(*blanks)
        if isinstance(views, np.ndarray):
            return self._export(behind(views))
        return [self._export(behind(view)) for view in views]

    def finish(self) -> None:
        """A library that orders its memory by another stream may reuse it at once."""
        for library, ordinal in self._borrowed.places:
            if library.stream(ordinal) != self._stream:
                self.gpu.synchronize(self._stream)
                return

    def _save(self) -> None:
        """Nothing warns."""

    def _abort(self) -> None:
        self.finish()

    def _empty(self, shape: Numbers, strides: Numbers, dtype: DType) -> DeviceArray:
        """The first array's library provides memory if it can, as for its own."""
        array = self._library.empty(self._place, shape, strides, dtype)
        return array or super()._empty(shape, strides, dtype)

    def _array(self, value: Any) -> DeviceArray:
        return self._made.get(id(value)) or self._borrowed[value]

    def _export(self, array: DeviceArray) -> Any:
        exported = self.gpu.export(array, self._stream)
        try:
            if not self._library.takes(array):
                exported = self._copier(self.gpu)(exported)
            result = self._library.adopt(exported, self._like)
        except BaseException:
            self._abort()
            raise
        self._made[id(result)] = array
        return result
