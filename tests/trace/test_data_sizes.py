"""Sizes that the data decide are bound with no call into Python."""

import itertools

import numpy as np
import pytest

import tensolve
from tensolve.graph.nodes import BindSize, Call
from tests.compiling import plan_of

BOUNDS = [-(2**63), -9, -8, -7, -3, -1, 0, 1, 3, 6, 7, 8, 2**63 - 1]

FUNCTIONS = {
    "a slice": lambda x, k, step: x[k[0] : k[1] : step] + 1,
    "a view": lambda x, k, step: x[k[0] : k[1] : step],
    "open ends": lambda x, k, step: x[k[0] :: step].sum() + x[: k[1] : step],
    "a slice of a slice": lambda x, k, step: x[k[0] :][-(2**70) : -1 : step][1:] * 2,
    "a count": lambda x, k, step: np.arange((x > k[0]).sum()) * step,
    "a mask's length": lambda x, k, step: len(x[x > k[1]]) + step,
}


@pytest.mark.parametrize("device", [None, "cuda-sim"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_agrees_with_numpy(name, device):
    function, x = FUNCTIONS[name], np.arange(7)
    compiled = tensolve.jit(function, strict=True, device=device)
    cases = list(itertools.product(BOUNDS, BOUNDS, (1, 2, 3, -1, -2)))
    for *bounds, step in cases[:: 37 if device else 1]:
        arguments = x, np.array(bounds), step
        expected = function(*arguments)
        np.testing.assert_array_equal(compiled(*arguments), expected, strict=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_makes_no_call(name):
    steps = plan_of(FUNCTIONS[name], np.arange(7), np.array([1, 5]), 2).fusion.steps
    assert any(isinstance(step, BindSize) for step in steps)
    assert not any(isinstance(step, Call) for step in steps)
