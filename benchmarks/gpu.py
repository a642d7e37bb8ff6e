"""tensolve beside cuBLAS, CuPy and torch.compile: ``python -m benchmarks.gpu``.

It needs a GPU, PyTorch and CuPy. Each figure is the median time between two device
events around one call, after the card's cache has been overwritten. A second
figure is the wall time of a call in a loop, which the host's share can decide. Every
result is first compared with a reference, and a wrong one is not timed.
"""

from __future__ import annotations

import hashlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

import tensolve
from benchmarks.loops.workloads import LOOPS
from benchmarks.options import Parser, output_file
from benchmarks.workloads import WORKLOADS, Inputs

Function = Callable[..., Any]

GOALS = {
    "product": ("cuBLAS", 0.9),
    "memory": ("copy", 0.85),
    "chain": ("torch.compile", 3.0),
}
"""For a group of cases, the least speed as a multiple of a rival's."""

_LOOPS = ("loop_wave", "maxwell", "householder", "landweber")

_WARM_UPS, _REPEATS = 3, 25
_FLUSH_BYTES = 256 << 20
_COMPARED_ROWS = 64
_TOLERANCES = {2: 2e-2, 4: 1e-4, 8: 1e-9}
"""Of the norm of the error, by the bytes of the narrowest float."""


@dataclass(frozen=True)
class Case:
    """If ``by_rows``, the first rows of the first input give those of the result."""

    name: str
    group: str
    function: Function
    inputs: Callable[[], Inputs]
    by_rows: bool = False


@dataclass
class Row:
    name: str
    group: str
    error: float
    is_right: bool
    ptx_sha256: str
    seconds: dict[str, float] = field(default_factory=dict)
    in_a_loop: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def ratio(self) -> float | None:
        """Our speed over that of the rival that the group's goal names."""
        rival, _ = GOALS.get(self.group, ("", 0))
        if rival not in self.seconds or "tensolve" not in self.seconds:
            return None
        return self.seconds[rival] / self.seconds["tensolve"]

    def __str__(self) -> str:
        times = ", ".join(
            f"{who} {1e6 * x:.0f} us ({1e6 * self.in_a_loop[who]:.0f} in a loop)"
            for who, x in self.seconds.items()
        )
        parts = [f"{self.name:24} error {self.error:.0e}", times or "WRONG"]
        if self.ratio is not None:
            rival, goal = GOALS[self.group]
            verdict = "met" if self.ratio >= goal else "MISSED"
            parts.append(f"{self.ratio:.2f} times {rival}, goal {goal} {verdict}")
        parts += (f"{who} failed" for who in self.failures)
        return "; ".join(parts)


class Card:
    """PyTorch's arrays and events, on the default stream, which CuPy shares."""

    device: str | None = None

    def __init__(self) -> None:
        self._torch = torch = import_module("torch")
        torch.backends.cuda.matmul.allow_tf32 = False
        self.name: str = torch.cuda.get_device_name()
        self._flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device="cuda")

    def put(self, host: Any) -> Any:
        torch = self._torch
        if host.dtype.name == "bfloat16":
            return torch.from_numpy(host.view(np.int16)).cuda().view(torch.bfloat16)
        return torch.from_numpy(host).cuda()

    def get(self, array: Any) -> Any:
        return array.double().cpu().numpy()

    def seconds(self, call: Callable[[], Any]) -> float:
        cuda, pairs = self._torch.cuda, []
        for _ in range(_WARM_UPS + _REPEATS):
            start, end = (cuda.Event(enable_timing=True) for _ in range(2))
            self._flush.zero_()
            start.record()
            call()
            end.record()
            pairs.append((start, end))
        cuda.synchronize()
        times = (start.elapsed_time(end) for start, end in pairs[_WARM_UPS:])
        return float(statistics.median(times)) / 1000

    def seconds_in_a_loop(self, call: Callable[[], Any]) -> float:
        start = time.perf_counter()
        for _ in range(_REPEATS):
            call()
        self._torch.cuda.synchronize()
        return (time.perf_counter() - start) / _REPEATS

    def rivals(self, case: Case, inputs: Inputs) -> dict[str, Callable[[], Function]]:
        """For each rival, how to prepare a call; any of it may fail."""
        torch = self._torch

        def compiled() -> Function:
            function = torch.compile(torch.compiler.wrap_numpy(case.function))

            def call() -> Any:
                with torch.device("cuda"):
                    return function(*inputs)

            return call

        def with_cupy() -> Function:
            cupy, plain = import_module("cupy"), case.function
            names = plain.__globals__ | {"np": cupy}
            arrays = _mapped(cupy.from_dlpack, inputs)
            return lambda: FunctionType(plain.__code__, names)(*arrays)

        def copying() -> Function:
            target = torch.empty_like(inputs[0])
            return lambda: target.copy_(inputs[0])

        if case.group == "product":
            return {"cuBLAS": lambda: lambda: torch.matmul(*inputs)}
        rivals = {"CuPy": with_cupy, "torch.compile": compiled}
        return rivals | {"copy": copying} if case.group == "memory" else rivals


def _normal(dtype: Any, *shapes: tuple[int, ...]) -> Callable[[], Inputs]:
    def make() -> Inputs:
        random = np.random.default_rng(0)
        return tuple(random.standard_normal(x, "f4").astype(dtype) for x in shapes)

    return make


def _product(a: Any, b: Any) -> Any:
    return (a @ b).astype(a.dtype)


def cases(scale: int = 1) -> Iterator[Case]:
    """The memory-bound cases read one array and write another as large, as a copy."""
    bfloat16 = import_module("ml_dtypes").bfloat16
    for n in (4096 // scale, 8192 // scale):
        square = _normal(bfloat16, (n, n), (n, n))
        yield Case(f"bfloat16 product {n}", "product", _product, square, by_rows=True)
    rows, row = (32768 // scale, 4096 // scale), (4096 // scale,)
    for name, more in (("gelu", ()), ("softmax", ()), ("layer_norm", (row, row))):
        function, inputs = WORKLOADS[name].function, _normal("f4", rows, *more)
        yield Case(f"streaming {name}", "memory", function, inputs, by_rows=True)
    size = "large" if scale == 1 else "small"
    for workload in WORKLOADS.values():
        inputs = partial(workload.make_inputs, size)
        yield Case(workload.name, workload.family, workload.function, inputs)
    for loop in (LOOPS[name] for name in _LOOPS):
        yield Case(loop.name, "loop", loop.function, partial(loop.make_inputs, size))


def measure(case: Case, card: Card) -> Row:
    hosts = case.inputs()
    inputs = _mapped(card.put, hosts)
    ours = tensolve.jit(case.function, strict=True, device=card.device)
    ptx = ours.explain(*inputs).source("ptx")
    exact = _mapped(lambda x: x.astype(np.float64), hosts)
    part = slice(_COMPARED_ROWS) if case.by_rows else ...
    if case.by_rows:
        exact = (exact[0][part], *exact[1:])
    actual = _arrays(ours(*inputs), inputs)
    expected = _arrays(case.function(*exact), exact)
    error = float(
        np.max(
            [
                np.linalg.norm(card.get(x[part]) - y) / np.linalg.norm(y)
                for x, y in zip(actual, expected, strict=True)
            ]
        )
    )
    narrowest = hosts[0][0] if isinstance(hosts[0], list) else hosts[0]
    is_right = error <= _TOLERANCES[narrowest.dtype.itemsize]
    digest = hashlib.sha256(ptx.encode()).hexdigest()
    row = Row(case.name, case.group, error, is_right, digest)

    def record(name: str, call: Callable[[], Any]) -> None:
        figures = card.seconds(call), card.seconds_in_a_loop(call)
        row.seconds[name], row.in_a_loop[name] = figures

    if is_right:
        record("tensolve", lambda: ours(*inputs))
        for name, prepare in card.rivals(case, inputs).items():
            try:
                record(name, prepare())
            except Exception as failure:
                row.failures[name] = repr(failure)
    return row


def _mapped(convert: Function, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_mapped(convert, item) for item in value)
    return convert(value) if hasattr(value, "dtype") else value


def _arrays(result: Any, inputs: Inputs) -> Inputs:
    """A function that returns nothing has written to its first argument."""
    if result is None:
        return inputs[:1]
    return result if isinstance(result, tuple) else (result,)


def main() -> int:
    parser = Parser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help="only cases whose names have these")
    parser.add_argument("--json", type=output_file, help="where to write every figure")
    options = parser.parse_args()
    try:
        offered = list(cases())
        for name in options.names:
            if not any(name in case.name for case in offered):
                parser.error(f"no case has {name!r} in its name")
        has_card = import_module("torch").cuda.is_available()
    except ModuleNotFoundError as error:
        parser.error(f"not installed: {error.name}")
    if not has_card:
        parser.error("PyTorch finds no GPU")
    card, rows = Card(), []
    print(card.name)
    for case in offered:
        if any(name in case.name for name in options.names or [""]):
            rows.append(measure(case, card))
            print(rows[-1], flush=True)
            if options.json:
                record = {"card": card.name, "rows": list(map(asdict, rows))}
                options.json.write_text(json.dumps(record, indent=1), encoding="utf-8")
    return 0 if all(row.is_right for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
