"""tensolve beside cuBLAS, CuPy, JAX and torch.compile: ``python -m benchmarks.gpu``.

It needs a GPU and PyTorch. Each figure is the median time between two device events
around one call, after the card's cache has been overwritten. A second figure is the
wall time of a call in a loop, which the host's share can decide. JAX has a stream of
its own, and so only the second. Every result of ours is first compared with a
reference, and a wrong one is not timed.

The rivals that compile slowly come last, so a run that is cut short lacks only theirs.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

import tensolve
from benchmarks.contenders import jitted_by_jax, on_cupy
from benchmarks.derivatives.workloads import DERIVATIVES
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

ROUNDS = ("cuBLAS", "copy", "CuPy"), ("JAX",), ("torch.compile",)
_RIVALS = {
    "product": ("cuBLAS",),
    "memory": ("copy", "CuPy", "JAX", "torch.compile"),
    # The compilers would unroll every step, or cannot write in place.
    "loop": ("CuPy",),
    "scatter": ("CuPy",),
    "gradient": ("JAX",),
}
_USUAL_RIVALS = "CuPy", "JAX", "torch.compile"

LOSSES = ("logistic", "tsne", "ratings", "self_attention", "rnn", "heat_inverse")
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
    error: float = float("inf")
    is_right: bool = False
    ptx_sha256: str = ""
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
            f"{who} {1e6 * self.seconds[who]:.0f} us ({1e6 * x:.0f} in a loop)"
            if who in self.seconds
            else f"{who} {1e6 * x:.0f} us in a loop"
            for who, x in self.in_a_loop.items()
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
        return self._torch.as_tensor(array).double().cpu().numpy()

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
        def finish(result: Any) -> float:
            if jax := sys.modules.get("jax"):
                jax.block_until_ready(result)
            self._torch.cuda.synchronize()
            return time.perf_counter()

        start = finish(call())
        for _ in range(_REPEATS):
            result = call()
        return (finish(result) - start) / _REPEATS

    def rival(self, name: str, case: Case) -> Callable[[], Any]:
        """A call of the case, on arrays of its own."""
        torch = self._torch
        if name == "JAX":
            return _with_jax(case)
        inputs = _mapped(self.put, case.inputs())
        if name == "cuBLAS":
            return partial(torch.matmul, *inputs)
        if name == "copy":
            return partial(torch.empty_like(inputs[0]).copy_, inputs[0])
        if name == "CuPy":
            arrays = _mapped(import_module("cupy").from_dlpack, inputs)
            return partial(on_cupy(case.function), *arrays)
        torch.compiler.reset()  # It compiles only a few functions behind one wrapper.
        function = torch.compile(torch.compiler.wrap_numpy(case.function))

        def call() -> Any:
            with torch.device("cuda"):
                return function(*inputs)

        return call


def _with_jax(case: Case) -> Callable[[], Any]:
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    if jax.default_backend() != "gpu":
        raise RuntimeError("JAX finds no GPU")
    inputs = _mapped(jax.device_put, case.inputs())
    if case.group == "gradient":
        loss = getattr(
            import_module("benchmarks.derivatives.experts.losses"), case.name
        )
        return partial(jax.jit(jax.value_and_grad(loss)), *inputs)
    return partial(jitted_by_jax(case.function, inputs), *inputs)


def _normal(dtype: Any, *shapes: tuple[int, ...]) -> Callable[[], Inputs]:
    def make() -> Inputs:
        random = np.random.default_rng(0)
        return tuple(random.standard_normal(x, "f4").astype(dtype) for x in shapes)

    return make


def _product(a: Any, b: Any) -> Any:
    return (a @ b).astype(a.dtype)


def _running_sum(x: Any) -> Any:
    return np.cumsum(x)


def _scatter(x: Any, places: Any, values: Any) -> None:
    x[places] = values


def _scatter_inputs(n: int) -> Inputs:
    x, values = _normal("f4", (n,), (n,))()
    return x, np.random.default_rng(0).integers(n, size=n), values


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
    n = (1 << 24) // scale**2
    yield Case("cumsum", "scan", _running_sum, _normal("f4", (n,)))
    yield Case("scatter", "scatter", _scatter, partial(_scatter_inputs, n))
    for loss in (DERIVATIVES[name] for name in LOSSES):
        derived = tensolve.value_and_grad(loss.function)
        yield Case(loss.name, "gradient", derived, partial(loss.make_inputs, size))


def measure(case: Case, card: Card) -> Row:
    """Our part of a row."""
    row = Row(case.name, case.group)
    with _noting_failure(row, "tensolve"):
        inputs = _mapped(card.put, hosts := case.inputs())
        ours = tensolve.jit(case.function, strict=True, device=card.device)
        ptx = ours.explain(*inputs).source("ptx")
        row.ptx_sha256 = hashlib.sha256(ptx.encode()).hexdigest()
        row.error = _error(case, card, _arrays(ours(*inputs), inputs))
        narrowest = hosts[0][0] if isinstance(hosts[0], list) else hosts[0]
        row.is_right = row.error <= _TOLERANCES[narrowest.dtype.itemsize]
        if row.is_right:
            _time(row, "tensolve", partial(ours, *inputs), card)
    return row


def _error(case: Case, card: Card, actual: Inputs) -> float:
    """Against the plain function in doubles. That of a gradient is ours on the CPU."""
    hosts = case.inputs()
    part = slice(_COMPARED_ROWS) if case.by_rows else ...
    if case.by_rows:
        hosts = (hosts[0][part], *hosts[1:])
    exact = _mapped(
        lambda x: x.astype(x.dtype if x.dtype.kind in "iu" else "f8"), hosts
    )
    errors = [
        np.linalg.norm(card.get(x[part] if case.by_rows else x) - y) / np.linalg.norm(y)
        for x, y in zip(actual, _arrays(case.function(*exact), exact), strict=True)
    ]
    return float(np.max(errors))


def add_rivals(row: Row, case: Case, card: Card, names: Sequence[str]) -> bool:
    """Time those that suit the case, and say if there are any."""
    names = [x for x in names if x in _RIVALS.get(case.group, _USUAL_RIVALS)]
    for name in names if row.is_right else ():
        with _noting_failure(row, name):
            _time(row, name, card.rival(name, case), card)
    return row.is_right and bool(names)


def _time(row: Row, name: str, call: Callable[[], Any], card: Card) -> None:
    if name != "JAX":
        row.seconds[name] = card.seconds(call)
    row.in_a_loop[name] = card.seconds_in_a_loop(call)


@contextmanager
def _noting_failure(row: Row, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as failure:
        row.failures[name] = repr(failure)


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
    card, rows = Card(), dict[str, Row]()
    print(card.name)
    wanted = options.names or [""]
    chosen = [x for x in offered if any(name in x.name for name in wanted)]
    chosen = [replace(case, inputs=cache(case.inputs)) for case in chosen]
    chosen.sort(key=lambda case: case.group not in GOALS)
    for names, case in itertools.product(ROUNDS, chosen):
        if is_new := case.name not in rows:
            rows[case.name] = measure(case, card)
        if add_rivals(rows[case.name], case, card, names) or is_new:
            print(rows[case.name], flush=True)
            if options.json:
                record = {"card": card.name, "rows": list(map(asdict, rows.values()))}
                options.json.write_text(json.dumps(record, indent=1), encoding="utf-8")
    is_sound = all("tensolve" in row.in_a_loop for row in rows.values())
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
