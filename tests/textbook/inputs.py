"""The register of programs, and seeded arguments for them."""

import numpy as np

PROGRAMS = {}
"""By name, a function and what makes its arguments from a size."""


def program(make_arguments):
    def register(function):
        PROGRAMS[function.__name__] = function, make_arguments
        return function

    return register


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def whole(below, *shape, seed=0, dtype=np.int64):
    random = np.random.default_rng([seed, *shape])
    return random.integers(max(below, 1), size=shape, dtype=dtype)


def definite(n):
    """Symmetric, and with a dominant diagonal."""
    root = noise(n, n)
    return root + root.T + 4 * n * np.eye(n)


def graph(n):
    """Three edges from each node, as compressed rows."""
    return np.arange(0, 3 * n + 1, 3), whole(n, 3 * n)
