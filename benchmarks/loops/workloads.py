"""The inputs of each program with loops.

NumPy takes about a tenth of a second at ``large``; ``small`` is for tests. A number of
steps counts as an extent, so growing a case changes that too.
"""

from functools import partial
from importlib import import_module

import numpy as np
import scipy
from numpy.random import Generator

from benchmarks.loops import applications, nests, sampling, simulations
from benchmarks.suite import Suite
from benchmarks.workloads import Array, Inputs

LOOPS = Suite(experts_need=("numba",))

GROWTHS = (0, 1, 4, 15)
"""Over which the traces of a small case are counted."""

_inputs_of = LOOPS.inputs_of
_nest_inputs = partial(LOOPS.inputs_of, family="nest")


@_inputs_of(simulations.loop_wave, (20, 12), (200, 500))
def _wave(rng: Generator, n: int, steps: int) -> Inputs:
    velocity = np.repeat(np.linspace(1500, 3000, n)[:, None], n, axis=1)
    phase = (np.pi * 25 * (np.arange(4000) * 1e-3 - 0.04)) ** 2
    return velocity, (1 - 2 * phase) * np.exp(-phase), 1e-3, 5.0, steps


@_inputs_of(simulations.loop_conjugate_gradient, (16, 12), (256, 1000))
def _conjugate_gradient(rng: Generator, n: int, most: int) -> Inputs:
    return rng.standard_normal((n, n)), 0.02, 1e-8, most


@_inputs_of(simulations.loop_kmeans, (200, 9), (5000, 100))
def _kmeans(rng: Generator, n: int, most: int) -> Inputs:
    blobs = 2.0 * rng.standard_normal((10, 6))
    return blobs[rng.integers(10, size=n)] + rng.standard_normal((n, 6)), 10, most


@_inputs_of(simulations.loop_adaptive_rk, (30, 9), (500, 120))
def _adaptive_rk(rng: Generator, n: int, days: int) -> Inputs:
    infected = np.zeros(n)
    infected[::97] = 1e-3
    state = np.array([1 - infected, infected, np.zeros(n)])
    return state, float(days), 1e-7, rng.uniform(0.3, 0.6, n), 0.1, 0.05


@_inputs_of(simulations.loop_kalman, (12,), (1000,))
def _kalman(rng: Generator, n: int) -> Inputs:
    track = np.cumsum(np.cumsum(0.01 * rng.standard_normal((n, 2)), axis=0), axis=0)
    seen, motion = track + 0.5 * rng.standard_normal((n, 2)), np.eye(4) + np.eye(4, k=2)
    return seen, motion, np.eye(2, 4), 1e-4 * np.eye(4), 0.25 * np.eye(2)


@_inputs_of(simulations.scalar_dtw, (30, 9), (500, 80))
def _dtw(rng: Generator, n: int, window: int) -> Inputs:
    t, (first, second) = np.linspace(0, 1, n), 0.1 * rng.standard_normal((2, n))
    return np.sin(20 * t) + first, np.sin(20 * t**1.3) + second, window


@_inputs_of(simulations.scalar_tridiagonal, (30, 9), (1000, 60))
def _tridiagonal(rng: Generator, n: int, steps: int) -> Inputs:
    return np.exp(-(np.linspace(-5, 5, n) ** 2)), 20.0, steps


@_inputs_of(simulations.scalar_csr_power, (30, 9), (2000, 15))
def _csr_power(rng: Generator, n: int, steps: int) -> Inputs:
    indptr = np.cumsum([0, *rng.integers(3, 18, size=n)], dtype=np.int32)
    indices = rng.integers(n, size=indptr[-1], dtype=np.int32)
    return indptr, indices, rng.random(indptr[-1]), steps


@_inputs_of(simulations.scalar_lennard_jones, (20,), (216,))
def _lennard_jones(rng: Generator, n: int) -> Inputs:
    lattice = 1.15 * np.indices((6, 6, 6)).reshape(3, -1).T[:n].copy()
    return lattice + 0.05 * rng.standard_normal(lattice.shape), 6.9, 2.5


@_inputs_of(simulations.scalar_mandelbrot, (14, 11, 12), (180, 140, 60))
def _mandelbrot(rng: Generator, columns: int, rows: int, most: int) -> Inputs:
    return np.linspace(-2.05, 0.65, columns), np.linspace(-1.2, 1.2, rows), most


@_inputs_of(sampling.random_asian_option, (50, 12), (20_000, 64), mutates=(0,))
def _asian_option(rng: Generator, paths: int, steps: int) -> Inputs:
    return rng, 100.0, 102.0, 0.03, 0.25, 1.0, paths, steps


@_inputs_of(sampling.random_ising, (12, 9), (128, 100), mutates=(0, 1))
def _ising(rng: Generator, n: int, sweeps: int) -> Inputs:
    return rng, rng.choice([-1, 1], size=(n, n)), 0.42, sweeps


@_inputs_of(sampling.random_first_passage, (30, 200), (4000, 5000), mutates=(0,))
def _first_passage(rng: Generator, walkers: int, most: int) -> Inputs:
    return rng, walkers, 1.0, 0.06, most


@_inputs_of(sampling.random_metropolis, (20, 30), (200, 5000), mutates=(0,))
def _metropolis(rng: Generator, n: int, samples: int) -> Inputs:
    t = np.linspace(-1, 1, n)
    y = 1.5 * t - 0.3 + 0.4 * rng.standard_normal(n)
    return rng, t, y, np.zeros(3), 0.04, samples


@_inputs_of(sampling.random_dropout_sgd, (200, 2), (4096, 5), mutates=(0, 3, 4))
def _dropout_sgd(rng: Generator, n: int, epochs: int) -> Inputs:
    x = rng.standard_normal((n, 20))
    w1, w2 = 0.2 * rng.standard_normal((20, 64)), 0.1 * rng.standard_normal(64)
    return rng, x, np.sin(x[:, 0]) + 0.5 * x[:, 1], w1, w2, 0.02, 0.8, 64, epochs


def _bump(n: int, width: float, x0: float = 0.5, y0: float = 0.5) -> Array:
    x = np.linspace(0, 1, n)
    return np.exp(-((x[:, None] - x0) ** 2 + (x[None, :] - y0) ** 2) / width**2)


@_inputs_of(applications.whole_shallow_water, (16, 9), (192, 100), mutates=(0,))
def _shallow_water(rng: Generator, n: int, steps: int) -> Inputs:
    return applications.ShallowWater(1 + 0.05 * _bump(n, 0.1), 1 / n), steps


@_inputs_of(applications.whole_clean_spectra, (12, 40), (600, 3000))
def _clean_spectra(rng: Generator, spectra: int, pixels: int) -> Inputs:
    wavelength, knots = np.linspace(400, 700, pixels), np.linspace(380, 720, 18)
    line = 8 * np.exp(-((wavelength - 589) ** 2) / 8)
    flux = rng.normal(100, 3, (spectra, pixels)) - line
    flux[rng.random(flux.shape) < 0.002] += 80
    calibration = {"wavelength": knots, "response": 1 + 0.02 * np.sin(knots / 50)}
    return flux, wavelength, calibration, {"dark": 2.0, "clip": 4.0}


@_inputs_of(applications.whole_allen_cahn, (16, 12), (128, 100))
def _allen_cahn(rng: Generator, n: int, steps: int) -> Inputs:
    settings = {"dt": 0.1, "epsilon": 0.01, "steps": steps, "log_every": 10}
    return 0.1 * rng.standard_normal((n, n)), settings


@_inputs_of(applications.whole_sparse_reaction, (10, 9), (200, 150))
def _sparse_reaction(rng: Generator, n: int, steps: int) -> Inputs:
    line = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(n, n))
    laplacian = scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))
    stimulus = 0.02 * _bump(n, 0.05, 0.2, 0.7).ravel()
    return laplacian, _bump(n, 0.1).ravel(), np.zeros(n * n), stimulus, 0.1, steps


@_inputs_of(applications.whole_expected_improvement, (20, 30), (250, 4000))
def _expected_improvement(rng: Generator, n: int, candidates: int) -> Inputs:
    for module in ("scipy.linalg", "scipy.special"):  # Before any clock starts.
        import_module(module)
    x = rng.random((n, 4))
    return x, np.sin(5 * x).sum(axis=1), rng.random((candidates, 4)), 0.4, 1e-2


@_nest_inputs(nests.back_substitution, (20,), (3000,))
def _back_substitution(rng: Generator, n: int) -> Inputs:
    return np.triu(rng.standard_normal((n, n))) / n + np.eye(n), rng.standard_normal(n)


@_nest_inputs(nests.ldl, (12,), (300,))
def _ldl(rng: Generator, n: int) -> Inputs:
    root = rng.standard_normal((n, n))
    return (root @ root.T / n + np.eye(n),)


@_nest_inputs(nests.householder, (20, 12), (700, 400))
@_nest_inputs(nests.similarities, (20, 12), (1200, 400))
def _matrix(rng: Generator, rows: int, columns: int) -> Inputs:
    return (rng.standard_normal((rows, columns)),)


@_nest_inputs(nests.triple_loop, (9, 10, 11), (96, 100, 104))
def _triple_loop(rng: Generator, m: int, k: int, n: int) -> Inputs:
    return rng.standard_normal((m, k)), rng.standard_normal((k, n))


@_nest_inputs(nests.widest_paths, (20,), (600,), mutates=(0,))
def _widest_paths(rng: Generator, n: int) -> Inputs:
    return (np.abs(rng.standard_normal((n, n))),)


@_nest_inputs(nests.maxwell, (20, 9), (1600, 20), mutates=(0, 1, 2))
def _maxwell(rng: Generator, n: int, steps: int) -> Inputs:
    return rng.standard_normal((n, n)), np.zeros((n, n)), np.zeros((n, n)), steps


@_nest_inputs(nests.relax, (12, 9), (200, 8), mutates=(0,))
def _relax(rng: Generator, n: int, sweeps: int) -> Inputs:
    return np.zeros((n, n)), rng.standard_normal((n, n)), sweeps


@_nest_inputs(nests.smooth_columns, (10, 12), (200, 80))
def _smooth_columns(rng: Generator, n: int, depth: int) -> Inputs:
    return rng.standard_normal((n, n, depth)), 0.7


@_nest_inputs(nests.collatz_lengths, (50, 20), (60_000, 150))
def _collatz_lengths(rng: Generator, n: int, most: int) -> Inputs:
    return np.arange(1, n + 1), most


@_nest_inputs(nests.band_means, (5000, 10), (400_000, 300))
def _band_means(rng: Generator, n: int, bands: int) -> Inputs:
    depth, edges = np.abs(rng.standard_normal(n)), np.linspace(0, 2.5, bands + 1)
    return depth, rng.standard_normal(n), edges


@_nest_inputs(nests.block_match, (18, 20), (200, 240))
def _block_match(rng: Generator, rows: int, columns: int) -> Inputs:
    return rng.standard_normal((rows, columns)), rng.standard_normal((8, 8))


@_nest_inputs(nests.potentials, (20,), (2500,))
def _potentials(rng: Generator, n: int) -> Inputs:
    return rng.standard_normal((n, 3)), rng.standard_normal(n)


@_nest_inputs(nests.landweber, (30, 20, 9), (6000, 2000, 10))
def _landweber(rng: Generator, rows: int, columns: int, steps: int) -> Inputs:
    return rng.standard_normal((rows, columns)), rng.standard_normal(rows), steps
