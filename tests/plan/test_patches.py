"""Statements that build one array, and sums that store what they pass over."""

import numpy as np
import pytest

import tensolve
from tensolve.plan import reductions
from tests.compiling import plan_of, whole
from tests.control_oracle import assert_same_calls
from tests.passes import assert_stages_agree

ONE_KERNEL = [
    "w = 4 * u; w[1:] -= u[:-1]; w[:-1] += u[1:]; w[:, 1:-2] *= v[:, 3:]; return w",
    "w = u.copy(); w[1:-1, 1:-1] = u[2:, 1:-1] + u[1:-1, :-2]; return w",
    "w = np.zeros_like(u); w[1:] += v[1:]; w[:-1] -= v[1:]; return w * u",
    "w = -0.0 * abs(u); w[1:] += 0.0 * v[1:]; return np.signbit(w)",
    "w = u + 1j * v; w[:, 2:] += v[:, 2:] * 1j; return w",
    "w = u.astype(int); w[1:] -= 3; w[:, :-1] *= 2; return w",
    "w = u + 0; w[1:] /= v[1:]; return w",
    "w = np.empty_like(y); w[0] = y[1] * y[2]; w[2] = 1 / y[0]; w[1] = w[0] - w[2]; "
    "return w",
    "w = np.zeros(y.shape[::-1]); w[:, 2] = y[0]; w[:, 0] += y[1]; return w + 1",
]
OTHERS = [
    "w = np.log(u); w[1:] = v[1:]; return w",
    "w = 2 * u; w[1:] -= w[:-1]; w[1:] -= w[:-1]; return w",
    "w = u.copy(); u += 1; w[1:] += u[1:]; u += 1; return w",
    "w = u + 1; w[1:] += v[1:]; s = w.sum(0); w[:-1] += s; w[0] = 0; return w, s",
    "w = np.full(u.shape, np.inf * 1j); w[1:] *= 2; return w[0]",
    "w = u + 1; w[1:] -= u[1:] @ v.T @ u; return w",
    "w = np.empty_like(y); w[0] = np.log(y[0]); w[0] = 1; w[1:] = 2; return w",
    "w = np.zeros_like(y); w[0] = np.log(y[0]); w[1] = y[1]; return w[1] + 1",
    "w = np.zeros((3, *y.shape)); w[0] = y; w[:, 1] = y + 1; return w",
]
SWEEPS = [
    "a = u + v; b = u - 2 * v; return a, b, (b * b).sum()",
    "w = u.copy(); w[1:-1] = u[2:] + u[:-2]; return w, abs(w - u).max()",
    "w = u * v; return w, w.sum(), w.min()",
]


def function_of(body):
    scope = {"np": np}
    exec(f"def function(u, v, y):\n    {body}", scope)
    return scope["function"]


def arguments(n=9, m=11):
    return *whole(2, n, m), whole(3, m)


@pytest.mark.parametrize("body", ONE_KERNEL + OTHERS + SWEEPS)
def test_does_as_numpy_does(body):
    function = function_of(body)
    plan = assert_stages_agree(function, *arguments())
    assert body not in ONE_KERNEL or len(plan.fusion.kernels) == 1
    makers = [arguments, lambda: arguments(300, 290)]
    assert_same_calls(tensolve.jit(function, strict=True), function, makers)


@pytest.mark.parametrize("body", SWEEPS)
def test_a_sum_in_chunks_stores_arrays_in_passing(body, monkeypatch):
    monkeypatch.setattr(reductions, "_CHUNK_ELEMENTS", 16)
    function = function_of(body)
    assert_stages_agree(function, *arguments())
    kernels = plan_of(function, *arguments()).fusion.kernels
    passes = [x for x in kernels if any(len(y.array.shape) == 2 for y in x.accesses)]
    assert len(passes) == 1
