"""Timing a program step by step, and the plain function line by line.

The program runs through the same native entry and threads as a call does, with a
look at the clock between its steps.
"""

from __future__ import annotations

import copy
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from time import perf_counter
from types import FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tensolve.codegen.cpu.target import host
from tensolve.graph import nodes
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Location
from tensolve.graph.streams import rewinding
from tensolve.kernel.nodes import Kernel
from tensolve.program.steps import Allocate, Call, Program, Release, Step
from tensolve.report.bindings import bind
from tensolve.report.facts import StepTime, Timings
from tensolve.report.loops import Loops
from tensolve.report.names import call_name
from tensolve.report.source import Lines
from tensolve.runtime import compile_queue, loader
from tensolve.runtime.cache import Executable, Sizes
from tensolve.runtime.cpu.executor import CpuExecutor
from tensolve.runtime.lock import COMPILING
from tensolve.runtime.variant import Variant
from tensolve.runtime.warnings import Reporter
from tensolve.signals import is_from_handler
from tensolve.system import system

T = TypeVar("T")
Function = Callable[..., Any]

_SECONDS = 0.15
_MOST_RUNS = 200
_ALIGNMENT = 64


class Unmeasurable(Exception):
    """Its message says why a call cannot be timed."""


class Arguments:
    """What runs are given: copies, if the function writes to any array."""

    def __init__(
        self, verdict: Trace, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        if verdict.has_effects:
            raise Unmeasurable("each run would store to an object, or write output")
        self.args, self.kwargs = args, kwargs
        self._written: list[tuple[Any, Any]] = []
        given = bind(verdict.guards, args, kwargs, verdict.streams)
        if given is None:
            raise Unmeasurable("the arguments have changed since they were explained")
        self._generators = given.generators
        if not given.written:
            return
        arrays = [x for x in given.inputs.values() if isinstance(x, np.ndarray)]
        twins = dict(_twins(arrays))
        try:
            self.args, self.kwargs = copy.deepcopy((args, kwargs), twins)
        except Exception as error:
            if is_from_handler(error.__traceback__):
                raise
            raise Unmeasurable(f"the arguments cannot be copied ({error})") from None
        if copied := bind(verdict.guards, self.args, self.kwargs, verdict.streams):
            self._generators = copied.generators
            self._written = [(copied.inputs[x], given.inputs[x]) for x in given.written]
        if not copied or any(np.may_share_memory(*pair) for pair in self._written):
            raise Unmeasurable("it writes to an array that is not among its arguments")

    def sample(self, run: Callable[[], T]) -> list[T]:
        """Repeat a run for a while, and at least twice unless it is long."""
        results, start = list[T](), perf_counter()
        while len(results) < 2 or (
            len(results) < _MOST_RUNS and perf_counter() < start + _SECONDS
        ):
            for twin, original in self._written:
                twin[...] = original
            with rewinding(self._generators):
                results.append(run())
            if perf_counter() > start + 10 * _SECONDS:
                break
        return results

    def time(self, function: Function) -> float:
        def run() -> float:
            start = perf_counter()
            function(*self.args, **self.kwargs)
            return perf_counter() - start

        return min(self.sample(run))


def measure(
    function: Function,
    verdict: Trace,
    arguments: Arguments,
    program: Program,
    loops: Loops,
    numpy_bytes: int | None,
) -> Timings:
    """``numpy_bytes`` is the size of the largest temporary that NumPy would make."""
    compiled, lines = loops.top, Lines(verdict.graph, loops.top)
    seconds = arguments.time(_load(verdict, program, program.steps))
    steps = [step for step in compiled.steps if compiled.work[step]]
    times = _step_times(verdict, program, arguments)
    whole, by_line, omitted = None, {}, None
    if 3 * (numpy_bytes or 0) > system.memory_bytes():
        omitted = "NumPy was not run, as its temporaries would fill this machine"
    else:
        # Under a callback, jitted helpers run plain too, and nothing warns.
        with np.errstate(all="call", call=lambda kind, flag: None):
            whole = arguments.time(function)
            by_line = _line_times(function, arguments, lines)
        if loops.numbers and (followed := sum(by_line.values())) > whole:
            # Following lines costs as much as a line of scalar code does.
            by_line = {at: spent * whole / followed for at, spent in by_line.items()}

    timed = {
        step: (compiled.groups[step] if isinstance(step, Kernel) else [step], spent)
        for step, spent in zip(steps, times, strict=True)
        if isinstance(step, Kernel | nodes.Call | nodes.Control)
    }
    places = {
        step: {at for x in group if not compiled.only_checks(x) for at in lines.of[x]}
        for step, (group, _) in timed.items()
    }
    users = Counter(at for each in places.values() for at in each)
    found = [
        StepTime(
            [compiled.numbers[x] for x in group if isinstance(x, Kernel)],
            call_name(step) if isinstance(step, nodes.Call) else None,
            loops.outermost(compiled, step),
            spent,
            sum(by_line[at] for at in places[step]) if whole and places[step] else None,
            any(users[at] > 1 for at in places[step]),
        )
        for step, (group, spent) in timed.items()
    ]
    spelt = {str(at): spent for at, spent in by_line.items()}
    return Timings(seconds, whole, found, spelt, omitted)


def stamp(clock: list[float]) -> None:
    clock.append(perf_counter())


def _step_times(verdict: Trace, program: Program, arguments: Arguments) -> list[float]:
    """For each plan step that has work. Two stamps in a row show what one costs."""
    clock: list[float] = []
    look = Call(f"{__name__}:stamp", (clock,), (), (), None)
    steps: list[Step] = [look, look, look]
    done, starts = 0, {*program.origins.starts} - {0}
    for step in program.steps:
        steps.append(step)
        if not isinstance(step, Allocate | Release):
            done += 1
            steps += [look] * (done in starts)
    steps += [look] * (done > 0 and done not in starts)
    stamped = _load(verdict, program, tuple(steps))

    def run() -> list[float]:
        clock.clear()
        stamped(*arguments.args, **arguments.kwargs)
        return [after - before for before, after in pairwise(clock[1:])]

    overhead, *spans = map(min, zip(*arguments.sample(run), strict=True))
    return [max(span - overhead, 0.0) for span in spans]


def _line_times(
    function: Function, arguments: Arguments, lines: Lines
) -> dict[Location, float]:
    """A line's time leaves out the user's functions that it calls."""
    files = {at.file for at in lines.traced}
    places = lines.traced.union(*lines.of.values())

    def run() -> dict[tuple[str, int], float]:
        spent: dict[tuple[str, int], float] = defaultdict(float)
        place, since = ("", 0), 0.0

        def follow(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal place, since
            if frame.f_code.co_filename not in files:
                return None
            spent[place] += perf_counter() - since
            running = frame.f_back if event == "return" and frame.f_back else frame
            place, since = (
                (running.f_code.co_filename, running.f_lineno),
                perf_counter(),
            )
            return follow

        before = sys.gettrace()
        sys.settrace(follow)
        try:
            function(*arguments.args, **arguments.kwargs)
        finally:
            sys.settrace(before)
        return spent

    runs = arguments.sample(run)
    return {at: min(each[at.file, at.line] for each in runs) for at in places}


class _Fixed(Variant):
    def _provide(self, sizes: Sizes) -> Function:
        return self.function


def _declined(*_: Any, **__: Any) -> NoReturn:
    raise Unmeasurable("the program declined these arguments")


def _load(verdict: Trace, program: Program, steps: tuple[Step, ...]) -> Function:
    with COMPILING:
        try:
            routines = loader.Batch(host()).libraries(program.routines)
        finally:
            compile_queue.close()
    loaded = [Executable(program.conditions, steps, routines)]
    reporter = Reporter(verdict.warnings)
    return _Fixed(verdict, CpuExecutor({}), _declined, reporter, loaded).call


def _twins(arrays: list[NDArray[Any]]) -> Iterator[tuple[int, NDArray[Any]]]:
    """By each array's id, a copy with its strides, alignment and overlaps."""
    spans: list[tuple[int, int, list[NDArray[Any]]]] = []
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        members = [array]
        if spans and low < spans[-1][1]:
            low, reach, earlier = spans.pop()
            high, members = max(high, reach), earlier + members
        spans.append((low, high, members))
    for low, high, members in spans:
        memory = np.empty(high - low + _ALIGNMENT, np.uint8)
        shift = (low - memory.ctypes.data) % _ALIGNMENT - low
        for x in members:
            twin = np.ndarray(
                x.shape, x.dtype, memory, x.ctypes.data + shift, x.strides
            )
            twin[...] = x
            yield id(x), twin
