"""Stacks of small matrices, and programs that use them. ``small`` is for tests."""

from functools import partial

import numpy as np
from numpy.random import Generator

from benchmarks.suite import Suite
from benchmarks.workloads import Array, Inputs, Workload

MATRICES = Suite()
_inputs_of = MATRICES.inputs_of


def inv(a: Array, b: Array) -> Array:
    return np.linalg.inv(a)


def solve(a: Array, b: Array) -> Array:
    return np.linalg.solve(a, b)


def det(a: Array, b: Array) -> Array:
    return np.asarray(np.linalg.det(a))


def cholesky(a: Array, b: Array) -> Array:
    return np.linalg.cholesky(a)


def _covariances(rng: Generator, count: int, n: int) -> Array:
    root = rng.standard_normal((count, n, n))
    return root @ root.mT + np.eye(n)


def _systems(is_definite: bool, rng: Generator, count: int, n: int) -> Inputs:
    """Unless they are definite, nearly every step swaps rows."""
    general = rng.standard_normal((count, n, n))
    a = _covariances(rng, count, n) if is_definite else general
    return a, rng.standard_normal((count, n, 1))


for _function in (inv, solve, det, cholesky):
    for _n in (2, 3, 4, 6, 8, 16):
        _family, _maker = _function.__name__, partial(_systems, _function is cholesky)
        _name, _extents = f"{_family}_{_n}", {"small": (20, _n), "large": (20_000, _n)}
        MATRICES[_name] = Workload(_name, _family, _function, _maker, _extents)


def tracks_updated(x: Array, p: Array, z: Array, h: Array) -> tuple[Array, Array]:
    """A Kalman update of many tracks at once."""
    gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + np.eye(len(h)))
    return x + (gain @ (z - x @ h.T)[..., None])[..., 0], p - gain @ h @ p


@_inputs_of(tracks_updated, (20, 6, 3), (20_000, 6, 3), family="program")
def _tracks(rng: Generator, count: int, n: int, seen: int) -> Inputs:
    x, z = rng.standard_normal((count, n)), rng.standard_normal((count, seen))
    return x, _covariances(rng, count, n), z, rng.standard_normal((seen, n))


def element_stiffness(corners: Array) -> Array:
    """Of the Laplacian on linear tetrahedra."""
    edges = corners[:, 1:] - corners[:, :1]
    slopes = np.linalg.inv(edges) @ np.hstack([-np.ones((3, 1)), np.eye(3)])
    volumes = np.abs(np.linalg.det(edges)) / 6
    return np.asarray(volumes[:, None, None] * (slopes.mT @ slopes))


@_inputs_of(element_stiffness, (20,), (50_000,), family="program")
def _tetrahedra(rng: Generator, count: int) -> Inputs:
    return (np.eye(4, 3) + 0.1 * rng.standard_normal((count, 4, 3)),)


def information_tracker(seen: Array, f: Array, h: Array, q: Array) -> Array:
    """It inverts two matrices of the state's size in each step."""
    x, p = np.zeros(len(f)), np.eye(len(f))
    for z in seen:
        prior = np.linalg.inv(f @ p @ f.T + q)
        p = np.linalg.inv(prior + h.T @ h)
        x = p @ (prior @ (f @ x) + h.T @ z)
    return x


@_inputs_of(information_tracker, (12, 9), (1000, 9), family="program")
def _readings(rng: Generator, steps: int, n: int) -> Inputs:
    model = np.eye(n) + 0.1 * np.eye(n, k=3)
    return rng.standard_normal((steps, 3)), model, np.eye(3, n), 0.01 * np.eye(n)
