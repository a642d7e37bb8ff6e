"""The layouts of the portable matrix product, as a problem for the layout engine.

Five unknowns: who holds each sum, and for each factor who copies each element and
where it lies in shared memory. The costs are sectors of global memory and passes
over the banks, counted from the candidates themselves.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

from tensolve.codegen.cuda.dealing import Pair, dealt, in_lines, vector_axis
from tensolve.codegen.cuda.estimates import sectors, wavefronts
from tensolve.codegen.cuda.program import VECTOR_BYTES
from tensolve.layout import Holder, SMEMTransforms, Tiled
from tensolve.layout.base import LANES, THREADS
from tensolve.layout.engine import Effort, Problem
from tensolve.layout.memory import SWIZZLES

DEPTH = 16
"""The terms that a block stages at a time."""

_SECTOR_PASSES = 2.5
"""A sector of global memory, in passes over the banks."""


@dataclass(frozen=True)
class Demands:
    """Each access gives its bytes per step along the two axes of its matrix.

    The result's axes are rows and columns. A factor's are terms, and rows or columns.
    """

    shape: Pair
    itemsize: int
    factors: tuple[tuple[Pair, ...], tuple[Pair, ...]]
    results: tuple[Pair, ...]
    widest_swizzle: int


@dataclass(frozen=True)
class Staging:
    """One factor's way through shared memory."""

    shape: Pair
    itemsize: int
    copy: Tiled
    memory: SMEMTransforms

    def address(self, term: int, at: int) -> int:
        return self.memory.address((term, at), self.shape, 8 * self.itemsize)

    @property
    def run(self) -> int:
        """How many of a register's elements are neighbours in shared memory."""
        return self.copy.vector_length if vector_axis(self.copy) == 1 else 1


@dataclass(frozen=True)
class Tiling:
    sums: Tiled
    factors: tuple[Staging, Staging]


def run_length(sums: Tiled, axis: int) -> int:
    """How many neighbouring rows, or columns, a thread holds."""
    rows, columns = sums.base_tile
    held = {
        sums.element(Holder(0, register, item), (rows, columns))[axis]
        for register in range(sums.registers())
        for item in range(sums.vector_length)
    }
    return next(n for n in range(len(held) + 1) if n not in held)


@lru_cache(maxsize=256)
def tile_product(demands: Demands) -> Tiling:
    problem, size = Problem(), demands.itemsize
    sums = problem.variable("sums", list(_sum_layouts(demands.shape, size)))
    problem.cost([sums], partial(_traffic, demands.shape, demands.results))
    stagings = []
    for axis, accesses in enumerate(demands.factors):
        shape = DEPTH, demands.shape[axis]
        copy = problem.variable("copy", list(_copy_layouts(shape, size)))
        memory = problem.variable("memory", list(_memory_layouts(shape, demands)))
        problem.cost([copy], partial(_traffic, shape, accesses))
        problem.cost([copy, memory], partial(_storing, shape, size))
        problem.cost([sums, memory], partial(_loading, demands.shape, axis, size))
        stagings.append((shape, copy, memory))
    answer = problem.solve(effort=Effort.unlimited())
    left, right = (Staging(x, size, answer[a], answer[b]) for x, a, b in stagings)
    return Tiling(answer[sums], (left, right))


def _sum_layouts(shape: Pair, itemsize: int) -> Iterator[Tiled]:
    widest = VECTOR_BYTES // itemsize
    for threads in (8, 16), (16, 8):
        rows, columns = (min(shape[a] // threads[a], widest) for a in (0, 1))
        for lanes in (4, 8), (8, 4):
            for axis in 1, 0:
                yield dealt(threads, lanes, (rows, columns), axis, axis)


def _copy_layouts(shape: Pair, itemsize: int) -> Iterator[Tiled]:
    width = min(VECTOR_BYTES // itemsize, shape[0] * shape[1] // THREADS)
    along = shape[1] // width
    yield in_lines((THREADS // along, along), (1, width), 1, 1)
    along = shape[0] // width
    yield in_lines((along, THREADS // along), (width, 1), 0, 0)


def _memory_layouts(shape: Pair, demands: Demands) -> Iterator[SMEMTransforms]:
    yield SMEMTransforms()
    for swizzle in SWIZZLES:
        if swizzle <= min(demands.widest_swizzle, shape[1] * demands.itemsize):
            yield SMEMTransforms((8, swizzle // demands.itemsize), swizzle)


def _traffic(shape: Pair, accesses: tuple[Pair, ...], layout: Tiled) -> float:
    each = sum(sectors(layout, shape, steps) for steps in accesses)
    return _SECTOR_PASSES * layout.registers(shape) * each


def _storing(shape: Pair, itemsize: int, copy: Tiled, memory: SMEMTransforms) -> float:
    staging = Staging(shape, itemsize, copy, memory)
    firsts = (copy.element(Holder(lane, 0), shape) for lane in range(LANES))
    passes = wavefronts((staging.address(*x) for x in firsts), staging.run * itemsize)
    return passes * copy.registers(shape) * copy.vector_length / staging.run


def _loading(
    shape: Pair, axis: int, itemsize: int, sums: Tiled, memory: SMEMTransforms
) -> float:
    run, staged = run_length(sums, axis), (DEPTH, shape[axis])
    firsts = {sums.element(Holder(lane, 0), shape)[axis] for lane in range(LANES)}
    addresses = (memory.address((0, at), staged, 8 * itemsize) for at in firsts)
    loads = shape[axis] // sums.base_tile[axis]
    return DEPTH * loads * wavefronts(addresses, run * itemsize)
