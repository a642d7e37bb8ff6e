"""Arithmetic on a number that is Python's on some paths and a float64 on others."""

import math
import runpy
from functools import partial

import numpy as np
import pytest

import tensolve
from tensolve.graph.nodes import If
from tensolve.graph.traverse import walk
from tensolve.trace import History, trace
from tests.control_oracle import assert_same_calls

WITHOUT_BRANCHES = """
min(max(v, 0.0), 1.0) * 2 + 1
1 - max(v, -c) ** 2 / 4
max(v, 0) * c - min(v, c)
abs(-min(v, 0.5)) / c
max(max(v, 0.0) ** 2, min(w, 0.0) ** 2) - i
min(max(v, 0), 1) * 0.5 <= max(w, 0.25)
(c if v > w else w) * (v if v > 0 else 0.0)
""".strip().splitlines()

WITH_BRANCHES = """
min(v, math.inf) - min(w, math.inf)
max(v, 1e300) * 1e300
max(v, 0) * -2
max(v, 0.0) / max(w, 0.0)
min(v, 2.0**53) < 2**53 + 1
max(v, float(w)) * 1e300
""".strip().splitlines()


@pytest.fixture
def function(expression, tmp_path):
    path = tmp_path / "clamp.py"
    path.write_text(f"""
def function(x, y, c):
    out, last = np.zeros(len(x)), 0.0
    for i in range(len(x)):
        v, w = x[i], y[i]
        out[i] = last = {expression}
    return out, last
""")
    return runpy.run_path(str(path), {"math": math, "np": np})["function"]


def _arguments(v, w, c):
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    x[-1], y[-1] = v, w
    return x, y, c


@pytest.mark.parametrize("expression", WITHOUT_BRANCHES + WITH_BRANCHES)
def test_values_types_and_warnings(function):
    values = -2.0, -0.0, 0.3, 2.0**53, 1e308, np.inf, -np.inf, np.nan
    cases = [(v, w, 0.5) for v in values for w in values]
    cases += [(v, 0.1, c) for v in values for c in (0.0, 1e200, np.inf, np.nan)]
    makers = [partial(_arguments, *case) for case in cases]
    assert_same_calls(tensolve.jit(function, strict=True), function, makers)


@pytest.mark.parametrize("expression", WITHOUT_BRANCHES)
def test_it_needs_no_branch(function):
    traced = trace(function, _arguments(0, 0, 0.5), {}, History())
    assert not any(isinstance(x, If) for x in walk(traced.graph))
