"""One contender's process: it answers pickled requests from its standard input."""

import os
import pickle
import sys
import time
import timeit
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from importlib import import_module
from statistics import median
from typing import Any

import numpy as np

from benchmarks.cases import Case
from benchmarks.contenders import CONTENDERS, GRADIENTS, OURS, Function
from benchmarks.derivatives.workloads import DERIVATIVES
from benchmarks.floors import Limits, measure_limits
from benchmarks.workloads import Array, Inputs

GROWTH = 3
"""What a new shape adds to every free extent."""

_LONG_CALL = 0.1
"""Seconds, from which one call is a fair sample without warming up."""


class WrongResult(Exception):
    pass


class Worker:
    def __init__(self, name: str) -> None:
        self._name = name
        self._functions: dict[Case, Function] = {}
        self._call: Function | None = None
        import_module(CONTENDERS[name].module)
        # Once glibc has freed a block this large, it stops returning smaller ones to
        # the system. Without that, the first workloads would pay for page faults.
        np.empty(31 << 20, np.uint8)

    def start(self) -> None:
        """Answers once the imports are done."""

    def check(self, case: Case, new_shape: bool) -> dict[str, Any]:
        """Time the first call, and perhaps one at a new shape, and check them."""
        inputs, grown = case.inputs(), case.inputs(GROWTH) if new_shape else ()
        _settle()
        start = time.perf_counter()
        function = self._function(case, inputs)
        result = function(*inputs)
        found: dict[str, Any] = {"first_call": time.perf_counter() - start}
        outputs = _outputs(case, inputs, result)
        if new_shape:
            function(*inputs)
            start = time.perf_counter()
            result = function(*grown)
            found["new_shape"] = time.perf_counter() - start
            grown_outputs = _outputs(case, grown, result)
            found["new_shape_steady"] = _steady(partial(function, *grown), 0.005)
            self._verify(case, GROWTH, grown_outputs)
        self._verify(case, 0, outputs)
        if self._name in OURS and runs_source(case, function, inputs):
            raise WrongResult("it ran as plain NumPy")
        operands = _arrays(inputs)
        found["bytes"] = sum(array.nbytes for array in operands + outputs)
        found["dtype"] = operands[0].dtype.name
        return found

    def load(self, case: Case) -> None:
        inputs = case.inputs()
        self._call = partial(self._function(case, inputs), *inputs)
        self._call()
        if self._name != "numpy":
            _settle()

    def time(self, seconds: float) -> float:
        assert self._call is not None
        return _steady(self._call, seconds)

    def traces(self, case: Case, growths: Sequence[int]) -> int:
        """How many one function needs for all these sizes and numbers of steps."""
        function: Any = CONTENDERS[self._name].compile(case.workload, case.inputs())
        for grow in growths:
            inputs = case.inputs(grow)
            self._verify(case, grow, _outputs(case, inputs, function(*inputs)))
        return function.cache_info().traces

    def series(self, name: str) -> dict[str, Any]:
        """The first call, and what the later ones lose by being the first at a size."""
        import tensolve
        from benchmarks.stalls import SERIES

        plain, calls = SERIES[name]
        function, waits, counts = tensolve.jit(plain, strict=True), [], set()
        for inputs in calls(np.random.default_rng(0)):
            first, again = (
                timeit.timeit(
                    partial(function, *deepcopy(inputs)), "gc.enable()", number=1
                )
                for _ in range(2)
            )
            waits.append(max(first - again, 0))
            counts.add(function.cache_info())
            results = (_arrays(f(*deepcopy(inputs))) for f in (function, plain))
            verify(*results, same_dtype=True)
        return {
            "calls": len(waits),
            "traces": function.cache_info().traces,
            "compilations": len(counts),
            "first_call": waits[0],
            "median_wait": median(waits[1:]),
            "all_waits": sum(waits[1:]),
        }

    def limits(self, threads: int) -> Limits:
        _settle()
        return measure_limits(threads)

    def _function(self, case: Case, inputs: Inputs) -> Function:
        if case not in self._functions:
            self._functions[case] = CONTENDERS[self._name].compile(
                case.workload, inputs
            )
        return self._functions[case]

    def _verify(self, case: Case, grow: int, outputs: list[Array]) -> None:
        if self._name != "numpy":
            inputs = case.inputs(grow)
            expected = _outputs(case, inputs, case.workload.function(*inputs))
            if self._name in GRADIENTS and case.name in DERIVATIVES:
                *outputs, gradient = outputs
                verify_gradient(gradient, case.workload.function, *inputs)
            verify(outputs, expected, same_dtype=self._name in OURS)


def verify(outputs: list[Array], expected: list[Array], same_dtype: bool) -> None:
    """Integers must be equal, and floats agree in half of their digits."""
    if [x.shape for x in outputs] != [x.shape for x in expected]:
        raise WrongResult(f"the shapes are {[x.shape for x in outputs]}")
    for ours, theirs in zip(outputs, expected, strict=True):
        if same_dtype and ours.dtype != theirs.dtype:
            raise WrongResult(f"{ours.dtype} stands for {theirs.dtype}")
        if np.array_equal(ours, theirs, equal_nan=True):
            continue
        share = np.finfo(theirs.dtype).eps ** 0.5 if theirs.dtype.kind in "fc" else 0
        scale = np.abs(theirs).mean(where=np.isfinite(theirs), dtype=float)
        if not np.allclose(ours, theirs, share, share * scale, equal_nan=True):
            raise WrongResult(f"off by {np.abs(ours - theirs).max():.3g}")


def verify_gradient(gradient: Array, loss: Function, at: Array, *others: Any) -> None:
    """Against central differences, in a random direction."""
    step = 1e-6 * np.random.default_rng(0).standard_normal(at.shape)
    rise = (loss(at + step, *others) - loss(at - step, *others)) / 2
    error = abs(np.vdot(gradient, step) - rise) / np.linalg.norm(gradient * step)
    if not error < 1e-3:
        raise WrongResult(f"the gradient is off by {error:.2g} of its size")


def runs_source(case: Case, function: Function, inputs: Inputs) -> bool:
    """Whether a call of ``function`` goes through the workload's Python."""
    for _ in range(2):  # What a first call stores may need another trace.
        function(*inputs)
    entered = set()
    sys.setprofile(lambda frame, event, argument: entered.add(frame.f_code))
    try:
        function(*inputs)
    finally:
        sys.setprofile(None)
    return case.workload.function.__code__ in entered


def _outputs(case: Case, inputs: Inputs, result: Any) -> list[Array]:
    """The result, and a snapshot of each argument that was written to."""
    return _arrays([result, *(deepcopy(inputs[k]) for k in case.workload.mutates)])


def _arrays(value: Any) -> list[Array]:
    if isinstance(value, np.random.Generator):  # Its next draws stand for its state.
        return [deepcopy(value).integers(1 << 62, size=2)]
    if isinstance(value, dict) or hasattr(value, "__dict__"):
        return _arrays([*getattr(value, "__dict__", value).values()])
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays(item)]
    return [] if value is None else [np.asarray(value)]


def _steady(call: Function, seconds: float) -> float:
    """The median of at least two samples, after a third as long of warming up."""
    timer, start, calls = timeit.Timer(call), time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds / 3 or not calls:
        call()
        calls += 1
    if calls == 1 and elapsed > _LONG_CALL:
        return elapsed
    # A sample lasts long enough for the clock's own cost not to matter.
    batch = max(1, int(2e-4 * calls / elapsed))
    samples: list[float] = []
    while sum(samples) < seconds or len(samples) < 2:
        samples.append(timer.timeit(batch))
    return median(samples) / batch


def _settle() -> None:
    """Wait, for half a second at most, until threads left spinning have slept."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def serve(name: str) -> None:
    # Whatever a contender prints must not land among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    worker = Worker(name)
    while sys.stdin.buffer.peek():
        method, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = getattr(worker, method)(*arguments), None
        except Exception as error:
            summary = str(error).strip().partition("\n")[0]
            answer = None, f"{type(error).__name__}: {summary}"
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
