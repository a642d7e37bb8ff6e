"""Sums along the rows of a large matrix, several rows at a time."""

import numpy as np
import pytest

import tensolve
from tensolve.plan import jamming
from tests.compiling import plan_of


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(float)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, x: a @ x,
        lambda a, x: np.tanh(a.sum(1) * 0) + a[:, 0],
        lambda a, x: (a[::-1] @ x) * 2,
    ],
)
def test_each_row_is_summed_whatever_their_number(function, monkeypatch):
    monkeypatch.setattr(jamming, "_LEAST_BYTES", 0)
    compiled = tensolve.jit(function, strict=True)
    for rows in (101, 102, 103, 104, 9, 10):
        args = whole_numbers(rows, 77), whole_numbers(77)
        assert plan_of(function, *args).placement.jammed
        np.testing.assert_array_equal(compiled(*args), function(*args))


def test_a_sum_that_updates_an_argument_takes_each_row_once():
    def update(y, a, x):
        y += a @ x

    compiled = tensolve.jit(update, strict=True)
    for rows in (1100, 1101):
        y, a, x = np.ones(rows), whole_numbers(rows, 1000), whole_numbers(1000)
        compiled(y, a, x)
        np.testing.assert_array_equal(y, 1 + a @ x)
