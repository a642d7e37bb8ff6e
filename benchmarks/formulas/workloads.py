"""The inputs of each formula, all well conditioned. ``small`` is for tests."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.formulas import estimation, numerics
from benchmarks.suite import Suite
from benchmarks.workloads import Array, Inputs

FORMULAS = Suite()


def _normal(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape)


def _positive(rng: Generator, n: int) -> Array:
    return rng.uniform(0.5, 2.0, n)


def _covariance(rng: Generator, n: int) -> Array:
    root = rng.standard_normal((n, n))
    return root @ root.T / n + np.eye(n)


def _near_identity(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape) / shape[-1] + np.eye(shape[-1])


def _distances(rng: Generator, n: int) -> Array:
    points = rng.standard_normal((n, 3))
    return np.asarray(np.linalg.norm(points[:, None] - points, axis=2))


def _similarities(rng: Generator, n: int) -> Array:
    return np.exp(-2 * _distances(rng, n) ** 2)


_MAKERS: dict[str, Callable[..., Array]] = {
    "normal": _normal,
    "positive": _positive,
    "covariance": _covariance,
    "identity": _near_identity,
    "distances": _distances,
    "similarities": _similarities,
}


def _add(
    function: Callable[..., Any], arrays: str, *numbers: float, **sizes: int
) -> None:
    """``arrays`` has a word for each: its maker, unless normal, and its extents."""

    def make(rng: Generator, *extents: int) -> Inputs:
        size = dict(zip(sizes, extents, strict=True)).__getitem__
        words = (word.rpartition(":") for word in arrays.split())
        made = (
            _MAKERS[kind or "normal"](rng, *map(size, axes)) for kind, _, axes in words
        )
        return *made, *numbers

    large, family = tuple(sizes.values()), function.__module__.rpartition(".")[2]
    small = tuple(n // 5 if n > 60 else n // 2 for n in large)
    FORMULAS.inputs_of(function, small, large, family=family)(make)


_add(estimation.tikhonov, "mn nn m", 0.5, m=1500, n=600)
_add(estimation.weighted_least_squares, "mn positive:m m", m=2500, n=300)
_add(estimation.generalised_least_squares, "mn covariance:m m", m=900, n=120)
_add(estimation.wide_ridge, "mn m", 0.1, m=250, n=1200)
_add(estimation.least_norm, "mn m", m=300, n=1100)
_add(estimation.leverages, "mn", m=3000, n=150)
_add(estimation.minimum_variance_portfolio, "covariance:n n", 0.1, n=1000)
_add(estimation.kalman_correction, "n covariance:n mn covariance:m m", m=200, n=700)
_add(estimation.information_filter, "covariance:n mn positive:m m", m=150, n=800)
_add(estimation.marginal_prediction, "nn covariance:n covariance:n", 40, n=800)
_add(estimation.gaussian_log_density, "covariance:n n", n=900)
_add(estimation.gaussian_divergence, "covariance:n covariance:n n", n=600)
_add(estimation.factor_model_likelihood, "nk positive:n n", n=1200, k=60)
_add(estimation.mahalanobis, "mn covariance:n", m=2500, n=300)
_add(estimation.process_mean, "similarities:n nm n", 0.1, m=300, n=900)
_add(estimation.process_variance, "similarities:n nm", 0.1, m=600, n=900)
_add(estimation.correlated_samples, "nn nm", m=700, n=900)
_add(numerics.image_restoration, "mn m n n", 20.0, m=200, n=1000)
_add(numerics.separable_blur, "nn nn nn", n=56)
_add(numerics.separable_deblur, "identity:nn identity:mm nm", m=40, n=44)
_add(numerics.randomized_inversion, "covariance:n covariance:n nk", n=800, k=40)
_add(numerics.bfgs_update, "covariance:n positive:n positive:n", n=900)
_add(numerics.householder_similarity, "nn n", n=900)
_add(numerics.classical_scaling, "distances:n", n=900)
_add(numerics.interior_point_step, "mn positive:n m n", m=400, n=1500)
_add(numerics.regulator_gain, "nn nm covariance:n covariance:m", m=100, n=800)
_add(numerics.influence_line, "covariance:n", n=900)
_add(numerics.condensed_load, "covariance:n nm m", m=700, n=800)
_add(numerics.gauss_seidel, "covariance:n n n", n=600)
_add(numerics.backward_euler, "identity:nn n", 0.01, 40, n=400)
_add(numerics.product_rule, "nn nn nn nn nn", n=600)
_add(numerics.element_displacements, "identity:bnn bnk", b=300, n=60, k=2)
