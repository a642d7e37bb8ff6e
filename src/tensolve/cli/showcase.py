"""The demo's programs, in plain NumPy, and how one is checked and timed."""

import math
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

import tensolve

Array = Any


class Pollen:
    def __init__(self, grains: int) -> None:
        self.rng = np.random.default_rng(1)
        self.height, self.time = np.ones(grains), 0.0

    def step(self, dt: float) -> None:
        kick = self.rng.standard_normal(len(self.height))
        self.height = np.abs(self.height - 0.5 * dt + math.sqrt(dt) * kick)
        self.time += dt


def settle(pollen: Pollen, steps: int) -> Array:
    """A simulation: a loop, an object and NumPy's random stream."""
    means = []
    for _ in range(steps):
        pollen.step(0.01)
        means.append(pollen.height.mean())
    return np.array(means)


def align(a: Array, b: Array) -> Array:
    """An edit distance: loops and branches on single elements."""
    costs = np.zeros((len(a) + 1, len(b) + 1))
    costs[:, 0], costs[0] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(len(a)):
        for j in range(len(b)):
            swap = costs[i, j] if a[i] == b[j] else costs[i, j] + 1
            costs[i + 1, j + 1] = min(swap, costs[i, j + 1] + 1, costs[i + 1, j] + 1)
    return costs[-1]


def misfit(rates: Array, times: Array, measured: Array) -> Array:
    return ((np.exp(-rates[:, None] * times).sum(axis=0) - measured) ** 2).mean()


def gradient(rates: Array, times: Array, measured: Array) -> Array:
    """A fit's gradient: tensolve.grad, beside one derived by hand."""
    decays = np.exp(-rates[:, None] * times)
    return -2 * (decays * times * (decays.sum(axis=0) - measured)).mean(axis=1)


def diffuse(graph: Array, features: Array) -> Array:
    """Three hops over a graph: the products are reordered."""
    return graph @ graph @ graph @ features


def planck(wavelength: Array, kelvin: Array) -> Array:
    """Black-body radiance: one pass, with vector math."""
    return 1.191e-16 / wavelength**5 / (np.exp(1.439e-2 / (wavelength * kelvin)) - 1)


def edges(image: Array) -> Array:
    """A Sobel filter: a stencil over slices."""
    across = image[:, 2:] - image[:, :-2]
    down = image[2:] - image[:-2]
    dx = across[:-2] + 2 * across[1:-1] + across[2:]
    dy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return np.sqrt(dx * dx + dy * dy)


def density(points: Array, samples: Array, width: float) -> Array:
    """A kernel density estimate: all pairs, summed as they are made."""
    z = (points[:, None] - samples[None, :]) / width
    return np.exp(-0.5 * z * z).mean(axis=1) / (width * np.sqrt(2 * np.pi))


@dataclass(frozen=True)
class Program:
    """If the ``function`` is a gradient, tensolve derives its own from the ``loss``."""

    function: Callable[..., Array]
    arguments: tuple[Any, ...]
    loss: Callable[..., Array] | None = None

    @property
    def name(self) -> str:
        return self.function.__name__


def programs() -> Iterator[Program]:
    rng = np.random.default_rng(0)
    image = rng.random((1000, 1000), np.float32)
    wavelength, kelvin = rng.uniform([[3e-7], [2e3]], [[3e-6], [9e3]], (2, 400_000))
    yield Program(settle, (Pollen(200), 1000))
    yield Program(align, tuple(rng.integers(4, size=(2, 200))))
    times = np.linspace(0, 5, 50_000)
    yield Program(gradient, (rng.uniform(1, 3, 20), times, np.exp(-times)), misfit)
    yield Program(planck, (wavelength, kelvin))
    yield Program(edges, (image,))
    yield Program(density, (np.linspace(-3, 3, 500), rng.standard_normal(2000), 0.3))
    yield Program(diffuse, (rng.random((600, 600)) / 300, rng.random((600, 16))))


@dataclass(frozen=True)
class Comparison:
    """Times are in seconds."""

    agrees: bool
    first_call: float
    compiled: float
    plain: float


def compare(program: Program) -> Comparison:
    """NumPy goes last, because BLAS leaves threads spinning that would slow us."""
    # Once glibc has freed a block this large, NumPy's temporaries stop costing page
    # faults, as in a process that has run for a while.
    np.empty(31 << 20, np.uint8)
    jitted: Any = tensolve.jit(program.function, strict=True)
    if program.loss:
        jitted = tensolve.grad(tensolve.jit(program.loss, strict=True))
    untouched = deepcopy(program.arguments)
    start = time.perf_counter()
    result = jitted(*program.arguments)
    first_call = time.perf_counter() - start
    compiled = _steady(jitted, program.arguments)
    expected = program.function(*untouched)
    plain = _steady(program.function, program.arguments)
    return Comparison(_agree(result, expected), first_call, compiled, plain)


def _agree(result: Array, expected: Array) -> bool:
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    return bool(np.allclose(result, expected, 256 * np.finfo(expected.dtype).eps, 0))


def _steady(function: Callable[..., Array], arguments: tuple[Any, ...]) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.1:
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return median(times)
