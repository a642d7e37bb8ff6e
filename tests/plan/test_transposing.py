"""Matrices that are copied into columns for a loop."""

import numpy as np
import pytest

import tensolve
from tests.control_oracle import assert_same_calls


def descent(x, steps):
    w = np.ones(x.shape[1])
    for _ in range(steps):
        w -= 1e-4 * x.T @ np.tanh(x @ w)
    return w


def by_coordinates(x, steps):
    r = np.ones(len(x))
    for _ in range(steps):
        for j in range(x.shape[1]):
            if r[0] > -9:
                r -= 1e-4 * x[:, j] * r[j]
    return r


def by_rows(x, steps):
    w = np.ones(x.shape[1])
    for i in range(steps):
        w = np.tanh(x[i] + (x * w).max(axis=0))
    return w


def beside_its_like(x, steps):
    y = np.zeros_like(x)
    for _ in range(steps):
        y = np.tanh(y - y.mean()) + x
    return y


@pytest.mark.parametrize(
    ("function", "shape", "steps", "is_copied"),
    [
        (descent, (300, 10), 20, True),
        (descent, (300, 10), 2, False),
        (descent, (300, 100), 20, False),
        (by_coordinates, (300, 100), 5, True),
        (by_coordinates, (30, 20), 5, False),
        (by_rows, (300, 10), 20, False),
        (beside_its_like, (300, 10), 20, False),
    ],
)
def test_the_copy(function, shape, steps, is_copied):
    def arguments():
        return np.random.default_rng(0).normal(size=shape), steps

    compiled = tensolve.jit(function, strict=True)
    assert_same_calls(compiled, function, [arguments], slack=100)
    report = " ".join(compiled.explain(*arguments()).details().split())
    assert ("layout axes 1, 0" in report) == is_copied
