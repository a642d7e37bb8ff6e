"""Functions on Dask arrays, plain and jitted, on two worker processes.

The inputs are in the workers' memory. A time runs from the call, which builds the
graph, until the workers hold the result.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np

import tensolve
from benchmarks.bench import Row

_SIDES = {"small": 200, "medium": 2000, "large": 4000}
_CHUNKS = 8


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.79788456 * (x + 0.044715 * x * x * x)))


def haversine(x, y):
    a = np.sin((x - 0.7) / 2) ** 2 + np.cos(x) * 0.76 * np.sin((y + 1.3) / 2) ** 2
    return 12742 * np.arcsin(np.sqrt(np.abs(a) / 2))


def blend(x, y):
    return np.clip(0.3 * x + 0.7 * y - x * y, -1, 1)


def standardise(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def log_sum_exp(x):
    top = x.max(axis=1, keepdims=True)
    return np.log(np.exp(x - top).sum(axis=1)) + top[:, 0]


def squared_error(x, y):
    return np.sqrt(((x - y) ** 2).mean())


def laplacian(x):
    return x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * x[1:-1, 1:-1]


def periodic_heat(x):
    for _ in range(2):
        x = x + 0.1 * (np.roll(x, 1, 0) + np.roll(x, -1, 0) - 2 * x)
    return x


def chain(x, y):
    return x @ y @ x[0]


def normal_equations(x, y):
    return x.T @ (x @ y[0] - y[:, 0])


FAMILIES: dict[str, list[Callable]] = {
    "map": [gelu, haversine, blend],
    "reduction": [standardise, log_sum_exp, squared_error],
    "stencil": [laplacian, periodic_heat],
    "chain": [chain, normal_equations],
}


def measure(size: str, rounds: int) -> Iterator[Row]:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    def timed(function, arrays):
        start = time.perf_counter()
        wait(result := function(*arrays).persist())
        return time.perf_counter() - start, result

    workers = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**workers, dashboard_address=None) as cluster, Client(cluster):
        side, rng = _SIDES[size], da.random.default_rng(0)
        chunks = side // _CHUNKS, -1
        inputs = [rng.normal(size=(side, side), chunks=chunks).persist() for _ in "xy"]
        for family, functions in FAMILIES.items():
            for plain in functions:
                arrays = inputs[: plain.__code__.co_argcount]
                pair = {"dask": plain, "tensolve": tensolve.jit(plain, strict=True)}
                expected, found = (timed(f, arrays)[1] for f in pair.values())
                error = float(abs(found - expected).max() / abs(expected).max())
                del expected, found
                times = {name: [] for name in pair}
                for _ in range(rounds):
                    for name, function in pair.items():
                        _let_go(cluster, inputs)
                        times[name].append(timed(function, arrays)[0])
                findings = {name: {"seconds": min(x)} for name, x in times.items()}
                if not error < 1e-9:
                    findings["tensolve"] = {"error": f"it is off by {error:.1e}"}
                name = plain.__name__
                yield {"name": name, "family": family, "findings": findings}


def _let_go(cluster, inputs) -> None:
    """Wait until the scheduler has forgotten the last result, or it would reuse it."""
    kept = {array.name for array in inputs}
    while any(key[0] not in kept for key in list(cluster.scheduler.tasks)):
        time.sleep(0.01)
