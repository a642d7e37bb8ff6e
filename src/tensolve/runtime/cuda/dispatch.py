"""One function's calls on a GPU.

NumPy arrays are copied in and out, and may fall back to the plain function as on the
CPU. Device arrays stay where they are, and have no plain way.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tensolve.codegen.cuda.program import VECTOR_BYTES
from tensolve.dlpack.arrays import DeviceArray, Numbers
from tensolve.dlpack.libraries import ordinal_of
from tensolve.driver import CudaError
from tensolve.errors import Answers, NotCompiledError
from tensolve.graph.guards import Produced, Refusal, Trace
from tensolve.graph.nodes import DType
from tensolve.graph.warnings import WATCHFUL
from tensolve.pipeline import Options
from tensolve.runtime import support
from tensolve.runtime.cache import MOST_PROGRAMS
from tensolve.runtime.cuda import devices
from tensolve.runtime.cuda.compiler import GpuCompiler
from tensolve.runtime.cuda.execution import Executable, Execution
from tensolve.runtime.cuda.gpu import Gpu
from tensolve.runtime.cuda.guards import Borrowed, Checklist, Match, checklist_of
from tensolve.runtime.cuda.results import DeviceResults
from tensolve.runtime.cuda.sizes import Sizes, with_addresses, with_value
from tensolve.runtime.dispatch import MOST_TRACES
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.notices import Notice, Notices
from tensolve.runtime.operands import in_order
from tensolve.runtime.retries import Retries
from tensolve.runtime.warnings import Replay, Reporter
from tensolve.runtime.weak import weakened
from tensolve.signals import interruptible
from tensolve.trace import History, trace
from tensolve.trace.devices import is_on_gpu, leading_to_gpu

Function = Callable[..., Any]

_KEPT_BYTES = 4096
"""Literals up to this size stay on the GPU between calls."""

_SILENT = Reporter(())
"""For device arrays, whose own libraries give no floating-point warnings."""


class MixedDevicesError(CudaError, ValueError):
    """The arrays of one call are not all where the function runs."""


class GpuDispatcher:
    """``device`` is the decorator's, or else a GPU that takes every call."""

    def __init__(
        self,
        function: Function,
        strict: bool,
        options: Mapping[str, bool],
        history: History,
        device: str | Gpu | None,
        known: Answers = (),
    ) -> None:
        self.function, self.notices = function, Notices(function)
        self.traces = self.compiles = 0
        self._strict, self._history, self._device = strict, history, device
        self._options = Options(**options)
        self._known = known
        knowing = partial(GpuDispatcher, function, strict, options, history, device)
        self.retries = Retries(knowing, self.notices)
        self._checklists: tuple[tuple[Trace | Refusal, Checklist], ...] = ()
        self._compilers: dict[tuple[Trace, Gpu], GpuCompiler] = {}
        self._programs: dict[tuple[Trace, Gpu], tuple[Executable, ...]] = {}

    @property
    def verdicts(self) -> tuple[Trace | Refusal, ...]:
        return tuple(verdict for verdict, _ in self._checklists)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        borrowed = Borrowed()
        verdict, match = self._find(args, kwargs, borrowed)
        if isinstance(verdict, Refusal):
            why = self.notices.refusal(verdict.cause, verdict.advice, verdict.location)
            on_gpu = bool(leading_to_gpu(verdict.guards))
            return self._decline(why, on_gpu)(*args, **kwargs)
        if verdict is None:
            return self._raise_as_numpy(args, kwargs, borrowed)
        gpu = self._gpu_for(match)
        if not support.errors_pass():
            if not borrowed.values:
                return self.function(*args, **kwargs)
            self._refuse("np.errstate asks for float errors", "leave them ignored")
        if match.overlaps:
            self._refuse("it writes to an array that overlaps another", "pass a copy")
        run = self._run_in_place if borrowed.values else self._run_on_copies
        with suppress(Replay):
            if verdict.guesses:
                return self.retries.attempt(
                    lambda *_, **__: run(verdict, match, gpu), *args, **kwargs
                )
            return run(verdict, match, gpu)
        return self.function(*args, **kwargs)

    def _find(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], borrowed: Borrowed
    ) -> tuple[Trace | Refusal | None, Match]:
        for known, checklist in self._checklists:
            match = Match(args, kwargs, borrowed)
            if match.completes(checklist):
                return known, match
        return self._trace(args, kwargs, borrowed)

    @interruptible
    def _trace(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], borrowed: Borrowed
    ) -> tuple[Trace | Refusal | None, Match]:
        match = Match(args, kwargs, borrowed)
        if self.traces >= MOST_TRACES:
            cause = f"it has been traced {self.traces} times, which is its limit"
            self._refuse(cause, "pass values that keep changing as arrays")
        with COMPILING:
            verdict = trace(self.function, args, kwargs, self._history, self._known)
            verdict = verdict and weakened(verdict)
            checklist = checklist_of(verdict.guards if verdict else ())
            # An error is not kept: the next array of that type may be a usable one.
            is_error = isinstance(verdict, Refusal) and leading_to_gpu(verdict.guards)
            if verdict is not None and not is_error:
                self.traces += 1
                self._checklists += ((verdict, checklist),)
        if isinstance(verdict, Trace) and not match.completes(checklist):
            cause = "a value that it reads is too large, or changed as the call began"
            self._refuse(cause, "keep integers within 64 bits")
        return verdict, match

    def _refuse(self, cause: str, advice: str) -> NoReturn:
        raise NotCompiledError(self.notices.refusal(cause, advice).text)

    def _decline(self, notice: Notice, on_gpu: bool) -> Function:
        if on_gpu or self._strict:
            raise NotCompiledError(notice.text)
        self.notices.warn(notice)
        return self.function

    def _raise_as_numpy(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], borrowed: Borrowed
    ) -> Any:
        """The trace found that NumPy raises, so let it, on the host."""

        def on_host(value: Any) -> Any:
            if type(value) in (tuple, list):
                items = list(map(on_host, value))
                same = all(new is old for new, old in zip(items, value, strict=True))
                return value if same else type(value)(items)
            if not is_on_gpu(value):
                return value
            array = borrowed[value]
            host = self._open(ordinal_of(value)).download(array, borrowed.stream)
            host.flags.writeable = array.writable
            return host

        keywords = {name: on_host(value) for name, value in kwargs.items()}
        result = self.function(*on_host(args), **keywords)
        if borrowed.values:
            self._refuse("tracing it raised an error", "try it on NumPy arrays")
        return result

    def _open(self, ordinal: int) -> Gpu:
        if isinstance(self._device, Gpu):
            return self._device
        if self._device == "cuda-sim":
            return devices.simulated_gpu()
        return devices.real_gpu(ordinal)

    def _gpu_for(self, match: Match) -> Gpu:
        ordinals = sorted({ordinal for _, ordinal in match.borrowed.places})
        places = [f"GPU {ordinal}" for ordinal in ordinals]
        given = (x for n, x in match.arrays.items() if n not in match.literals)
        if any(isinstance(array, np.ndarray) for array in given):
            places.append("the host")
        if len(places) > 1:
            raise MixedDevicesError(
                f"{self.notices.name} uses arrays on {' and on '.join(places)}: "
                "move them all to one device"
            )
        if ordinals and self._device in ("cpu", "cuda-sim"):
            raise MixedDevicesError(
                f"{self.notices.name} has device={self._device!r}, which takes NumPy "
                f"arrays, and got arrays on {places[0]}"
            )
        return self._open(ordinals[0] if ordinals else 0)

    def _run_in_place(self, verdict: Trace, match: Match, gpu: Gpu) -> Any:
        stream = match.borrowed.stream
        try:
            execution = _execution(match, gpu, _inputs(match, gpu, stream), _SILENT)
            outputs = self._run(verdict, match, gpu, execution)
            results = DeviceResults(match, gpu, _copier(gpu).call)
            return results.build(verdict.result, outputs)
        finally:
            # A library that orders its memory by another stream may reuse it at once.
            if any(x.stream(n) != stream for x, n in match.borrowed.places):
                gpu.synchronize(stream)

    def _run_on_copies(self, verdict: Trace, match: Match, gpu: Gpu) -> Any:
        stream = match.borrowed.stream
        inputs, reporter = _inputs(match, gpu, stream), Reporter(verdict.warnings)
        execution = _execution(match, gpu, inputs, reporter)
        arguments = [np.asarray(match.arrays[index]) for index in match.written]

        def written() -> list[NDArray[Any]]:
            return [gpu.download(inputs[index], stream) for index in match.written]

        def write_back(contents: list[NDArray[Any]]) -> None:
            for argument, values in zip(arguments, contents, strict=True):
                argument[...] = values

        try:
            outputs = self._run(verdict, match, gpu, execution)
        except BaseException as error:
            if not isinstance(error, Replay):
                write_back(written())
            raise
        hosts = {n: gpu.download(array, stream) for n, array in outputs.items()}
        contents = written()
        is_finite = (np.isfinite(x).all() for x in (*hosts.values(), *contents))
        if not execution.has_watched and reporter.is_heard() and not all(is_finite):
            raise Replay
        reporter.save(execution.journal, *arguments)
        write_back(contents)
        reporter.report(execution.journal, execution.error_table())
        for source in in_order(verdict.result, match.known):
            if isinstance(source, Produced):
                match.known[source] = hosts[source.index]
        return match.value(verdict.result)

    def _run(
        self, verdict: Trace, match: Match, gpu: Gpu, execution: Execution
    ) -> dict[int, DeviceArray]:
        sizes = execution.sizes
        try:
            return execution.run(
                self._program(verdict, gpu, sizes), partial(_empty, gpu, match.borrowed)
            )
        finally:
            match.sizes = execution.sizes

    def _program(self, verdict: Trace, gpu: Gpu, sizes: Sizes) -> Executable:
        for loaded in self._programs.get((verdict, gpu), ()):
            if loaded.serves(sizes):
                return loaded
        return self._compile(verdict, gpu, sizes)

    @interruptible
    def _compile(self, verdict: Trace, gpu: Gpu, sizes: Sizes) -> Executable:
        key = verdict, gpu
        with COMPILING:
            if key not in self._compilers:
                compiler = GpuCompiler(verdict.graph, self._options, gpu.target)
                self._compilers[key] = compiler
            compiler, symbols = self._compilers[key], sizes.symbols
            try:
                program = compiler.emit(compiler.plan_for(symbols), symbols)
            except Exception as error:
                raise NotCompiledError(self.notices.fault(error).text) from error
            modules = {x.digest: gpu.load(x, self._count) for x in program.routines}
            loaded = Executable(program, modules, gpu)
            programs = (*self._programs.get(key, ()), loaded)
            self._programs[key] = programs[-MOST_PROGRAMS:]
        return loaded

    def _count(self) -> None:
        self.compiles += 1


def _inputs(match: Match, gpu: Gpu, stream: int) -> dict[int, DeviceArray]:
    inputs, constants = {}, dict(match.numbers)
    for index, array in match.arrays.items():
        if isinstance(array, DeviceArray):
            inputs[index] = array
        elif index in match.literals and array.nbytes <= _KEPT_BYTES:
            constants[index] = array
        else:
            inputs[index] = gpu.upload(array, stream)
    for index, host in constants.items():
        inputs[index] = gpu.constant(host.tobytes(), host.shape, host.dtype, stream)
    return inputs


def _execution(
    match: Match, gpu: Gpu, inputs: dict[int, DeviceArray], reporter: Reporter
) -> Execution:
    addresses = tuple((n, x.address % VECTOR_BYTES) for n, x in inputs.items())
    sizes = with_addresses(match.sizes, addresses)
    sizes = with_value(sizes, WATCHFUL, int(reporter.is_heard())) or sizes
    return Execution(gpu, match.borrowed.stream, sizes, inputs, reporter)


def _empty(
    gpu: Gpu, borrowed: Borrowed, shape: Numbers, strides: Numbers, dtype: DType
) -> DeviceArray:
    """The first array's library provides memory if it can, as it would for its own."""
    library, ordinal = next(iter(borrowed.places), (None, 0))
    array = library and library.empty(ordinal, shape, strides, dtype)
    return array or gpu.empty(shape, strides, dtype, borrowed.stream)


@cache
def _copier(gpu: Gpu) -> GpuDispatcher:
    return GpuDispatcher(lambda array: array.copy(), True, {}, History(), gpu)
