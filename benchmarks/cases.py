"""What is timed: a program, a size, and the way its operands lie in memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.derivatives.workloads import DERIVATIVES
from benchmarks.formulas.workloads import FORMULAS
from benchmarks.idioms import IDIOMS
from benchmarks.kernels.inputs import KERNELS
from benchmarks.learning.workloads import LEARNING
from benchmarks.loops.workloads import LOOPS
from benchmarks.matrices import MATRICES
from benchmarks.workloads import SIZES, WORKLOADS, Array, Inputs, Workload


def multiply_add(x: Array, y: Array, z: Array) -> Array:
    return x * y + z


def add_matrices(a: Array, b: Array) -> Array:
    return a + b


def long_map(x: Array, steps: int) -> Array:
    """One kernel that grows. Each step has its own constant, so none repeats."""
    for step in range(steps):
        x = np.tanh(x * (1 + step / 1000)) + 0.5 * x
    return x


def many_reductions(x: Array, steps: int) -> Array:
    """More and more kernels, since rows and columns take turns."""
    for step in range(steps):
        x = np.tanh(x - x.mean(axis=step % 2, keepdims=True) * (1 + step / 1000)) + x
    return x


def _vectors(rng: Generator, n: int) -> Inputs:
    return tuple(rng.standard_normal((3, n)))


def _matrices(rng: Generator, rows: int, columns: int) -> Inputs:
    return rng.random((rows, columns)), rng.random((rows, columns))


def _doubles(rng: Generator, m: int, k: int, n: int) -> Inputs:
    return rng.standard_normal((m, k)), rng.standard_normal((k, n))


def _stepped(rng: Generator, steps: int) -> Inputs:
    return rng.standard_normal((40, 50)), steps


_LENGTHS = {"short": (8,), "long": (80,)}
_MATRICES = dict(zip(SIZES, [(45, 50), (650, 700), (2900, 3100)], strict=True))
_EXTRAS = (
    replace(WORKLOADS["gemm"], name="gemm_float64", maker=_doubles),
    Workload("multiply_add", "elementwise", multiply_add, _vectors, {"16": (16,)}),
    Workload("add_matrices", "elementwise", add_matrices, _matrices, _MATRICES),
    Workload("long_map", "elementwise", long_map, _stepped, _LENGTHS),
    Workload("many_reductions", "reduction", many_reductions, _stepped, _LENGTHS),
)

SUITES = {
    "loops": LOOPS,
    "kernels": KERNELS,
    "learning": LEARNING,
    "formulas": FORMULAS,
    "matrices": MATRICES,
    "derivatives": DERIVATIVES,
}
"""By the name of the section that times each."""

LISTED = {
    name: x for table in (WORKLOADS, *SUITES.values()) for name, x in table.items()
}
"""The programs that a run may choose among."""

PROGRAMS = LISTED | {extra.name: extra for extra in _EXTRAS}
PROGRAMS |= IDIOMS

GROWING = ("long_map", "many_reductions")
"""Programs whose size ``long`` has ten times the steps of ``short``."""

STORED_OTHERWISE = (
    ("add_matrices", "transposed"),
    ("add_matrices", "fortran"),
    ("gelu", "fortran"),
    ("diffusion_2d", "fortran"),
    ("softmax", "fortran"),
    ("layer_norm", "fortran"),
    ("column_logsumexp", "fortran"),
    ("nearest_centroid", "fortran"),
    ("low_rank_update", "transposed"),
    ("gemm", "transposed"),
    ("gemm", "fortran"),
)


@dataclass(frozen=True)
class Case:
    """``storage`` is ``c``, ``fortran``, or ``transposed``: the first operand only."""

    name: str
    size: str
    storage: str = "c"

    @property
    def workload(self) -> Workload:
        return PROGRAMS[self.name]

    def inputs(self, grow: int = 0) -> Inputs:
        arguments = self.workload.make_inputs(self.size, grow)
        turned = {"c": 0, "transposed": 1, "fortran": len(arguments)}[self.storage]
        return (*map(_column_major, arguments[:turned]), *arguments[turned:])


def _column_major(value: Any) -> Any:
    return np.asfortranarray(value) if isinstance(value, np.ndarray) else value


FIRST_OF_ALL = Case("multiply_add", "16")
"""Every process runs this first, which pays for its compiler's start-up."""
