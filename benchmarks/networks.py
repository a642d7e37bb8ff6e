"""Paths through large networks, against opt_einsum and cotengra at equal time.

    python -m benchmarks.networks [NETWORK ...]

Each peer's figure is the best of its searches, each of which gets as long as ours took.
"""

import itertools
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import opt_einsum

from benchmarks.options import Parser, one_of
from tensolve.order import Network, Path, Step


class Problem(NamedTuple):
    """A closed network."""

    operands: list[list[int]]
    extents: dict[int, int]

    @property
    def subscripts(self) -> str:
        terms = ("".join(map(opt_einsum.get_symbol, x)) for x in self.operands)
        return ",".join(terms) + "->"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(self.extents[x] for x in labels) for labels in self.operands]

    def multiplications(self, path: Path) -> int:
        cost = Network(self.operands, ()).multiplications(self.extents)
        return sum(x for x in map(cost, path) if isinstance(x, int))


def joined(edges: Iterable[tuple[object, object, int]]) -> Problem:
    """From the two ends and the extent of each bond."""
    operands: dict[object, list[int]] = {}
    extents = {}
    for label, (one, other, extents[label]) in enumerate(edges):
        for end in (one, other):
            operands.setdefault(end, []).append(label)
    return Problem(list(operands.values()), extents)


def grid(shape: Sequence[int], bond: int) -> Problem:
    return joined(
        (site, (*site[:axis], site[axis] + 1, *site[axis + 1 :]), bond)
        for site in itertools.product(*map(range, shape))
        for axis in range(len(shape))
        if site[axis] + 1 < shape[axis]
    )


def sandwich(sites: int, bond: int, operator_bond: int = 5) -> Problem:
    """The expectation of a matrix product operator in a matrix product state."""
    along = [
        ((row, k), (row, k + 1), extent)
        for row, extent in enumerate((bond, operator_bond, bond))
        for k in range(sites - 1)
    ]
    across = [((row, k), (row + 1, k), 2) for row in (0, 1) for k in range(sites)]
    return joined(along + across)


def circuit(side: int, depth: int) -> Problem:
    """One amplitude of two-qubit gates on a square of qubits, in four patterns."""

    def wires() -> Iterator[tuple[object, object, int]]:
        last: dict[object, object] = {x: ("in", x) for x in qubits}
        for layer, (i, j) in itertools.product(range(depth), qubits):
            other = (i + layer % 2, j + 1 - layer % 2)
            if other in last and (i + j + layer // 2) % 2:
                for qubit in ((i, j), other):
                    yield last[qubit], (layer, i, j), 2
                    last[qubit] = layer, i, j
        yield from ((last[x], ("out", x), 2) for x in qubits)

    qubits = list(itertools.product(range(side), repeat=2))
    return joined(wires())


def regular(count: int, degree: int, bonds: Sequence[int]) -> Problem:
    rng, ends = random.Random(count), [*range(count)] * degree
    while True:
        rng.shuffle(ends)
        pairs = list(zip(ends[::2], ends[1::2], strict=True))
        if len({frozenset(x) for x in pairs if x[0] != x[1]}) == len(pairs):
            return joined((*pair, rng.choice(bonds)) for pair in pairs)


NETWORKS: dict[str, Callable[[], Problem]] = {
    "grid_16": partial(grid, (4, 4), 12),
    "grid_64": partial(grid, (8, 8), 4),
    "grid_196": partial(grid, (14, 14), 2),
    "cube_64": partial(grid, (4, 4, 4), 2),
    "sandwich_18": partial(sandwich, 6, 32),
    "sandwich_60": partial(sandwich, 20, 64),
    "sandwich_198": partial(sandwich, 66, 32),
    "circuit_42": partial(circuit, 3, 8),
    "circuit_104": partial(circuit, 4, 12),
    "circuit_190": partial(circuit, 5, 14),
    "regular_16": partial(regular, 16, 4, (3, 5, 8)),
    "regular_50": partial(regular, 50, 3, (2, 3, 4, 7)),
    "regular_100": partial(regular, 100, 3, (2,)),
    "regular_200": partial(regular, 200, 3, (2,)),
}


def from_positions(count: int, path: Iterable[Sequence[int]]) -> Path:
    """From the notation of ``np.einsum_path``."""
    groups, steps = [1 << k for k in range(count)], []
    for positions in path:
        group, *others = (groups.pop(k) for k in sorted(positions, reverse=True))
        for other in others:
            steps.append(Step.of(group, other))
            group |= other
        groups.append(group)
    return tuple(steps)


def searches(peer: str, seconds: float) -> list[object]:
    if peer == "opt_einsum":
        return ["greedy", opt_einsum.RandomGreedy(max_repeats=10**6, max_time=seconds)]
    import cotengra

    hyper = partial(
        cotengra.HyperOptimizer, max_time=seconds, max_repeats=10**6, parallel=False
    )
    return [hyper(), hyper(reconf_opts={}), hyper(simulated_annealing_opts={})]


def best_of(peer: str, problem: Problem, seconds: float) -> int:
    given = problem.subscripts, *problem.shapes
    paths = (
        opt_einsum.contract_path(*given, shapes=True, optimize=search)[0]
        for search in searches(peer, seconds)
    )
    count = len(problem.operands)
    return min(problem.multiplications(from_positions(count, x)) for x in paths)


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument(
        "networks",
        nargs="*",
        type=one_of(NETWORKS),
        metavar="NETWORK",
        help=", ".join(NETWORKS),
    )
    peers, ratios = [x for x in ("opt_einsum", "cotengra") if find_spec(x)], []
    names = parser.parse_args().networks or NETWORKS
    print(f"{'':13}{'seconds':>8}", *(f"{x:>10}" for x in ("ours", *peers, "ratio")))
    for name in names:
        problem, start = NETWORKS[name](), time.perf_counter()
        path = Network(problem.operands, ()).cheapest(problem.extents)
        seconds, ours = time.perf_counter() - start, problem.multiplications(path or ())
        theirs = [best_of(peer, problem, seconds) for peer in peers]
        ratios.append(ours / min(theirs))
        counts = (f"{x:10.2e}" for x in (ours, *theirs))
        print(f"{name:13}{seconds:8.2f}", *counts, f"{ratios[-1]:10.2f}", flush=True)
    mean, worst = statistics.geometric_mean(ratios), max(ratios)
    print(f"Ours over the best peer's: {mean:.2f} in the mean, {worst:.2f} at worst")


if __name__ == "__main__":
    main()
