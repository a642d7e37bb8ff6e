"""Control flow against plain Python, on data that takes each path."""

import warnings

import numpy as np
import pytest

from tensolve import NotCompiledWarning, jit
from tests.control_oracle import assert_same_calls
from tests.trace.control.programs import COMPILED, PLAIN


def arguments(seed, count):
    return lambda: (np.random.default_rng(seed).standard_normal(30), count)


CALLS = [arguments(*pair) for pair in enumerate((12, 0, 1, 2, 25, 9, 17, 5))]


@pytest.mark.parametrize("function", COMPILED)
def test_it_compiles_and_does_what_python_does(function):
    assert_same_calls(jit(function, strict=True), function, CALLS)


@pytest.mark.parametrize("function", PLAIN)
def test_what_a_node_cannot_express_is_still_right(function):
    with warnings.catch_warnings(action="ignore", category=NotCompiledWarning):
        assert_same_calls(jit(function), function, CALLS[:5])


def test_a_clamped_scalar_needs_no_branch_around_its_uses():
    def standardised(x):
        return x / max(x.std(), 1e-8)

    compiled = jit(standardised, strict=True)
    calls = [lambda: (np.arange(20.0),), lambda: (np.ones(20),)]
    assert_same_calls(compiled, standardised, calls)
    assert not compiled.explain(np.ones(20)).to_dict()["loops"]
