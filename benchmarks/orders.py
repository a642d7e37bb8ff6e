"""Is the order that tensolve picks the fastest, and what does choosing cost?

    python -m benchmarks.orders [--points N] [--verbose] [FAMILY ...]

Every order of a family is compiled with ``reorder=False`` and timed at seeded points
of a grid of sizes. Two ratios to the fastest of them are reported: that of the order
picked, and that of the whole default call, which adds the dispatch and the checks.
Means are geometric.
"""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import tensolve
from benchmarks.options import Parser, one_of, positive
from tensolve.order import Bracketing, bracketings, left_to_right

GRID = (2, 9, 20, 50, 130, 400, 1000)
Function = Callable[..., Any]


@dataclass(frozen=True)
class Family:
    """``shapes`` spell each argument's axes; ``orders`` begin with the written one.

    An order's key is its text in ``explain``, with the arguments as a, b, c, d.
    """

    shapes: Sequence[str]
    orders: dict[str, Function]
    dtype: str = "float64"


def multiply(order: Bracketing, matrices: Sequence[Any]) -> Any:
    if isinstance(order, int):
        return matrices[order]
    return multiply(order.left, matrices) @ multiply(order.right, matrices)


def chain(shapes: Sequence[str], dtype: str = "float64") -> Family:
    def bracketed(order: Bracketing) -> Function:
        return lambda a, b, c, d: multiply(order, (a, b, c, d))

    letters = str.maketrans("0123", "abcd")
    orders = (left_to_right(4), *bracketings(4))
    return Family(
        shapes, {str(x).translate(letters): bracketed(x) for x in orders}, dtype
    )


FAMILIES = {
    "chain": chain(["ij", "jk", "kl", "lm"]),
    "chain32": chain(["ij", "jk", "kl", "lm"], "float32"),
    "vector": chain(["ij", "jk", "kl", "l"]),
    "low_rank": Family(
        ["ij", "ir", "rj", "jk"],
        {
            "((a + (b c)) d)": lambda a, b, c, d: (a + b @ c) @ d,
            "(a d) + (b (c d))": lambda a, b, c, d: a @ d + b @ (c @ d),
            "(a d) + ((b c) d)": lambda a, b, c, d: a @ d + (b @ c) @ d,
        },
    ),
    "inverse": Family(
        ["ii", "ij"],
        {
            "(inv(a) b)": lambda a, b: np.linalg.inv(a) @ b,
            "(solve(a) b)": lambda a, b: np.linalg.solve(a, b),
        },
    ),
}


def seconds(calls: Sequence[Callable[[], Any]], budget: float = 0.004) -> list[float]:
    """The least time of each call, over interleaved rounds."""
    best = [math.inf] * len(calls)
    for call in calls:
        call()
    for _ in range(3):
        for at, call in enumerate(calls):
            deadline = time.perf_counter() + budget
            while (start := time.perf_counter()) < deadline:
                call()
                best[at] = min(best[at], time.perf_counter() - start)
    return best


def arguments(family: Family, sizes: dict[str, int]) -> list[Any]:
    rng = np.random.default_rng(0)
    shapes = ([sizes[axis] for axis in axes] for axes in family.shapes)
    return [rng.standard_normal(shape).astype(family.dtype) for shape in shapes]


def picked(function: Any, arrays: Sequence[Any]) -> str:
    order: str = function.explain(*arrays).to_dict()["orders"][0]["winner"]
    return order


def check(name: str, points: int, verbose: bool) -> None:
    family, rng = FAMILIES[name], random.Random(name)
    fixed = [
        tensolve.jit(f, strict=True, reorder=False) for f in family.orders.values()
    ]
    free = tensolve.jit(next(iter(family.orders.values())), strict=True)
    axes = sorted(set("".join(family.shapes)))
    for function in (free, *fixed):  # Short first extents would become constants.
        function(*arguments(family, dict.fromkeys(axes, 9)))
    ratios: dict[str, list[float]] = {"written": [], "picked": [], "whole call": []}
    for _ in range(points):
        sizes = {axis: rng.choice(GRID) for axis in axes}
        arrays = arguments(family, sizes)
        whole, *times = seconds([partial(f, *arrays) for f in (free, *fixed)])
        order = picked(free, arrays)
        own = times[list(family.orders).index(order)]
        for key, value in zip(ratios, (times[0], own, whole), strict=True):
            ratios[key].append(value / min(times))
        if verbose:
            shown = " ".join(f"{t * 1e6:9.1f}" for t in (*times, whole))
            print(*sizes.values(), order, shown, f"{own / min(times):.2f}", sep="\t")
    for key, values in ratios.items():
        near = sum(value < 1.1 for value in values)
        print(
            f"{name:9} {key:10}  mean {statistics.geometric_mean(values):6.2f}"
            f"  worst {max(values):7.2f}  within 10% at {near} of {points}"
        )


def cost_of_choosing() -> None:
    """Where the written order wins, after the conditions of all the others fail."""
    family = FAMILIES["chain"]
    written = next(iter(family.orders.values()))
    free, fixed = tensolve.jit(written), tensolve.jit(written, reorder=False)
    rng, seen = random.Random(0), {next(iter(family.orders))}
    while len(seen) < len(family.orders):
        arrays = arguments(family, {axis: rng.choice((10, 99)) for axis in "ijklm"})
        if (order := picked(free, arrays)) not in seen:
            seen.add(order)
            free(*arrays)
    arrays = arguments(family, dict.fromkeys("ijklm", 9))

    def repeated(function: Function) -> None:
        for _ in range(1000):
            function(*arrays)

    calls = [partial(repeated, free), partial(repeated, fixed)]
    with_choice, without = (t * 1e3 for t in seconds(calls, 0.1))
    print(
        f"choosing the last of {len(seen)} orders adds {with_choice - without:.2f}"
        f" us to a call of {without:.2f} us; traces: {free.cache_info().traces}"
    )


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument(
        "families",
        nargs="*",
        type=one_of(FAMILIES),
        metavar="FAMILY",
        help=", ".join(FAMILIES),
    )
    parser.add_argument("--points", type=positive, default=60, help="(default: 60)")
    parser.add_argument("--verbose", action="store_true", help="print each point")
    options = parser.parse_args()
    for name in options.families or FAMILIES:
        check(name, options.points, options.verbose)
    cost_of_choosing()


if __name__ == "__main__":
    main()
