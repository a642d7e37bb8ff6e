"""Derivatives of the plain function, by extrapolated central differences."""

import copy

import numpy as np

import tensolve
from tests.oracle import Interpreted


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def differences(function, x, *others, step=1e-4):
    """The Jacobian, with the axes of the result first."""
    x = np.asarray(x, float)

    def at(offset):
        return np.array(function((x + offset)[()], *copy.deepcopy(others)))

    def slope(h):
        return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * step)

    columns = [slope(h.reshape(x.shape)) for h in step * np.eye(x.size)]
    return np.stack(columns, axis=-1).reshape(columns[0].shape + x.shape)


def assert_near(found, expected, tolerance=1e-7):
    assert np.shape(found) == np.shape(expected)
    scale = max(1.0, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


def evaluated(derivative):
    """The same through the graph's evaluator, which takes no time to compile."""
    return Interpreted(derivative.__wrapped__)


def compiled(derivative):
    return derivative


def assert_gradient(function, *args, run=evaluated):
    value, found = run(tensolve.value_and_grad(function))(*copy.deepcopy(args))
    assert_near(value, function(*copy.deepcopy(args)), 1e-10)
    assert_near(found, differences(function, *args))


def assert_hessian(function, *args, run=evaluated):
    gradient = tensolve.grad(function)
    found = run(tensolve.jacobian(gradient))(*copy.deepcopy(args))
    assert_near(found, differences(gradient, *args), 1e-6)
