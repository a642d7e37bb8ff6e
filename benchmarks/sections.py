"""What each section of a run measures. Every one gives a list of rows."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks import on_dask
from benchmarks.bench import Bench, Row, row
from benchmarks.cases import FIRST_OF_ALL, GROWING, STORED_OTHERWISE, SUITES, Case
from benchmarks.contenders import (
    CONTENDERS,
    ERROR_ACTIONS,
    GRADIENTS,
    SAME_SOURCE,
    WITHOUT,
)
from benchmarks.loops.workloads import GROWTHS
from benchmarks.process import ROOT
from benchmarks.workloads import WORKLOADS


@dataclass(frozen=True)
class Selection:
    workloads: list[str]
    suites: dict[str, list[str]]
    sizes: list[str]
    peers: list[str]
    idioms: list[str]

    @property
    def cases(self) -> list[Case]:
        return [Case(name, size) for size in self.sizes for name in self.workloads]

    @property
    def contenders(self) -> list[str]:
        return ["numpy", "tensolve", *self.peers]

    def cases_of(self, suite: str) -> list[Case]:
        size = "small" if self.sizes == ["small"] else "large"
        return [Case(name, size) for name in self.suites[suite]]


def latency(bench: Bench, chosen: Selection) -> list[Row]:
    """First calls with an empty and a warm cache, and at a new shape."""
    size = "medium" if "medium" in chosen.sizes else chosen.sizes[0]
    cases = [FIRST_OF_ALL, *(Case(name, size) for name in chosen.workloads)]
    names = ["tensolve", *chosen.peers]
    quick = [name for name in names if CONTENDERS[name].starts_quickly]
    found = bench.first_calls_alone(quick, cases)
    for name in names:
        if name in quick:
            # Sizes change in a process that has been running, whose heap is mapped.
            running = bench.check(name, cases, new_shape=True)
            found[name] = {case: running[case] | found[name][case] for case in cases}
        else:
            found[name] = bench.first_calls_in_turn(name, cases)
    return [row(case, {name: found[name][case] for name in names}) for case in cases]


def speed(bench: Bench, chosen: Selection) -> list[Row]:
    """Steady calls against NumPy, the peers and the machine's limits."""
    return bench.race(chosen.contenders, chosen.cases)


def loops(bench: Bench, chosen: Selection) -> list[Row]:
    """Programs with loops and branches, against Numba and an expert's rewrite."""
    cases = chosen.cases_of("loops")
    nests = [case for case in cases if case.workload.family == "nest"]
    simulations = [case for case in cases if case not in nests]
    rows = _beside_numba(simulations, [*SAME_SOURCE, "expert"], bench, chosen)
    return rows + _beside_numba(nests, SAME_SOURCE, bench, chosen)


def kernels(bench: Bench, chosen: Selection) -> list[Row]:
    """Scientific kernels of many kinds, against Numba on the same source."""
    return _beside_numba(chosen.cases_of("kernels"), SAME_SOURCE, bench, chosen)


def _beside_numba(
    cases: list[Case], rivals: Sequence[str], bench: Bench, chosen: Selection
) -> list[Row]:
    """With our first calls, and the traces that other sizes take."""
    if not cases:
        return []
    names = ["numpy", "tensolve", *(rivals if "numba" in chosen.peers else ())]
    alone = bench.first_calls_alone(["tensolve"], cases)["tensolve"]
    rows = bench.race(names, cases)
    for case, raced in zip(cases, rows, strict=True):
        if "error" not in (ours := raced["findings"]["tensolve"]):
            ours |= alone[case] | bench.traces(Case(case.name, "small"), GROWTHS)
    return rows


def idioms(bench: Bench, chosen: Selection) -> list[Row]:
    """Hundreds of single lines against NumPy, at 1,024 elements and at a million."""
    sizes = [x for x in chosen.sizes if x != "medium"] or ["large"]
    cases = [Case(name, size) for name in chosen.idioms for size in sizes]
    return bench.race(["numpy", "tensolve"], cases)


def learning(bench: Bench, chosen: Selection) -> list[Row]:
    """Models, their idioms and fits, against an expert's torch or Numba."""
    return _beside_experts("learning", bench, chosen)


def formulas(bench: Bench, chosen: Selection) -> list[Row]:
    """Linear algebra as it stands in papers, against an expert's LAPACK."""
    return _beside_experts("formulas", bench, chosen)


def matrices(bench: Bench, chosen: Selection) -> list[Row]:
    """Stacks of 2 by 2 to 16 by 16 matrices, and programs that use them."""
    cases = chosen.cases_of("matrices")
    return bench.race(["numpy", "tensolve"], cases) if cases else []


def derivatives(bench: Bench, chosen: Selection) -> list[Row]:
    """The value and gradient of losses, against an expert's JAX."""
    names = GRADIENTS if "jax" in chosen.peers else GRADIENTS[:1]
    if not (cases := chosen.cases_of("derivatives")):
        return []
    alone, rows = (
        bench.first_calls_alone(names, cases),
        bench.race(["numpy", *names], cases),
    )
    for case, raced in zip(cases, rows, strict=True):
        for name in names:
            raced["findings"][name] |= alone[name][case]
    return rows


def _beside_experts(suite: str, bench: Bench, chosen: Selection) -> list[Row]:
    names, cases = ["numpy", "tensolve"], chosen.cases_of(suite)
    if set(SUITES[suite].experts_need) <= set(chosen.peers):
        names.append("expert")
    return bench.race(names, cases) if cases else []


def cluster(bench: Bench, chosen: Selection) -> list[Row]:
    """Functions on Dask arrays, plain and jitted, on two worker processes."""
    return list(on_dask.measure(chosen.sizes[-1], bench.rounds))


def extras(bench: Bench, chosen: Selection) -> list[Row]:
    """A float64 matrix product, and x * y + z on 16 elements."""
    products = [Case("gemm_float64", size) for size in chosen.sizes]
    return bench.race(chosen.contenders, [*products, FIRST_OF_ALL])


def solvers(bench: Bench, chosen: Selection) -> list[Row]:
    """Reordering, fusion and placement turned off in turn."""
    return bench.race(["tensolve", *WITHOUT], chosen.cases)


def warnings(bench: Bench, chosen: Selection) -> list[Row]:
    """Calls that meet no floating-point error, with and without watching for one."""
    return bench.race(list(ERROR_ACTIONS), chosen.cases)


def storage(bench: Bench, chosen: Selection) -> list[Row]:
    """Transposed and Fortran-ordered operands, with placement on and off."""
    cases = [
        Case(name, size, order)
        for size in chosen.sizes
        for name, order in STORED_OTHERWISE
        if name in chosen.workloads or name not in WORKLOADS
    ]
    return bench.race(["numpy", "tensolve", "no place"], cases)


def scaling(bench: Bench, chosen: Selection) -> list[Row]:
    """The first call of a program, and of one ten times as long."""
    cases = [Case(name, length) for name in GROWING for length in ("short", "long")]
    found = bench.check("tensolve", cases)
    return [row(case, {"tensolve": found[case]}) for case in cases]


def stalls(bench: Bench, chosen: Selection) -> list[Row]:
    """Series of calls at changing sizes, and the first calls of long programs."""
    from benchmarks.stalls import SERIES

    names = ["four_totals"] if chosen.sizes == ["small"] else SERIES
    return [{"name": x, "findings": {"tensolve": bench.series(x)}} for x in names]


def imports(bench: Bench, chosen: Selection) -> list[Row]:
    """Import times after NumPy, each the least of three new processes."""
    statements = ["import tensolve", "from tensolve import jit"]
    statements += [f"import {peer}" for peer in chosen.peers]
    return [
        {"name": text, "seconds": min(_import_time(text) for _ in range(3))}
        for text in statements
    ]


def _import_time(statement: str) -> float:
    script = (
        "import time, numpy; start = time.perf_counter();"
        f"{statement}; print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT))


# In the order in which they run: latency needs processes that have compiled nothing.
SECTIONS: dict[str, Callable[[Bench, Selection], list[Row]]] = {
    section.__name__: section
    for section in (
        latency,
        speed,
        loops,
        kernels,
        learning,
        formulas,
        matrices,
        derivatives,
        idioms,
        cluster,
        extras,
        solvers,
        warnings,
        storage,
        scaling,
        stalls,
        imports,
    )
}
