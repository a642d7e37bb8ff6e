"""Indices, slices and shapes that follow a loop act as NumPy's do, errors included."""

import numpy as np
import pytest

import tensolve
from tests.control_oracle import assert_same_calls
from tests.oracle import Interpreted, assert_same_outcomes
from tests.trace.index_cases import CASES

INTEGERS = [
    [1, 3, 3, 5],
    [2, 2, 2, 2],
    [0, -1, -16, 2],
    [3, 1, 16, 0],
    [1, -17, 2, 200],
]


def arguments(n, k=INTEGERS[0], rows=16, columns=16):
    """Axes this long are symbols, and loops over them are not unrolled."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, columns))
    matrix = rng.standard_normal((rows, columns))
    return x.copy(), y.copy(), matrix, np.repeat(k, 3), n


CALLS = [
    *(lambda n=n: arguments(n) for n in (9, 0, 1, 2, 16, 19)),
    *(lambda k=k: arguments(9, k) for k in INTEGERS[1:]),
    lambda: arguments(12, rows=10, columns=12),
    lambda: arguments(6, rows=3, columns=6),
    lambda: arguments(2, rows=1, columns=1),
    lambda: arguments(2, rows=0, columns=0),
]


@pytest.mark.parametrize("name", CASES)
def test_the_graph_agrees_with_numpy(name):
    function = CASES[name]
    calls = lambda: (make() for make in CALLS)  # noqa: E731
    assert_same_outcomes(Interpreted(function), function, calls, slack=100)


@pytest.mark.parametrize("name", CASES)
def test_compiled_code_agrees_with_numpy(name):
    compiled = tensolve.jit(CASES[name], strict=True)
    assert_same_calls(compiled, CASES[name], CALLS[:9], slack=100)
