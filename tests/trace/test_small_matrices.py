"""In a loop, a small matrix is factorised by compiled code, with NumPy's outcome."""

import numpy as np
import pytest

from tensolve import jit
from tensolve.graph.nodes import Call
from tensolve.graph.traverse import walk
from tensolve.trace import History, trace
from tests.control_oracle import assert_same_calls

STEPS = {
    "inv": lambda a, b: np.linalg.inv(a),
    "solve": lambda a, b: np.linalg.solve(a.T, b[0]),
    "solve many": lambda a, b: np.linalg.solve(a, b.T),
    "det": lambda a, b: np.linalg.det(a),
    "slogdet": lambda a, b: np.array(np.linalg.slogdet(a)),
    "lower": lambda a, b: np.linalg.cholesky(a + 9 * np.eye(len(a))),
    "upper": lambda a, b: np.linalg.cholesky(a + 9 * np.eye(len(a)), upper=True),
}


def in_a_loop(step):
    return lambda stack, b: np.array([step(a, b) for a in stack])


def makers(n, dtype):
    """Usual matrices, then ones that need a swap, are singular, or are not finite."""
    rng = np.random.default_rng(n)
    usual, b = rng.standard_normal((20, n, n)), rng.standard_normal((2, n))
    odd = [np.eye(n)[::-1], np.zeros((n, n)), np.ones((n, n)), -10 * np.eye(n)]
    odd += [np.arange(n * n).reshape(n, n) / 10, np.eye(n) * 1e-30]
    odd += [np.where(np.eye(n)[::-1], x, usual[0]) for x in (np.nan, np.inf)]
    stacks = [usual, *(np.concatenate([usual, [a]]) for a in odd)]
    return [lambda x=x: (x.astype(dtype), b.astype(dtype)) for x in stacks]


@pytest.mark.parametrize(("n", "dtype"), [(1, "d"), (2, "f"), (3, "d"), (5, "d")])
@pytest.mark.parametrize("name", STEPS)
def test_matches_numpy_without_a_library_call(name, n, dtype):
    function, calls = in_a_loop(STEPS[name]), makers(n, dtype)
    graph = trace(function, calls[0](), {}, History()).graph
    calls_out = (x.function for x in walk(graph) if isinstance(x, Call))
    assert not any("linalg" in name for name in calls_out)
    assert_same_calls(jit(function, strict=True), function, calls, slack=10)


@pytest.mark.parametrize("name", ["solve", "lower"])
def test_on_a_gpu(name):
    function = in_a_loop(STEPS[name])
    compiled = jit(function, strict=True, device="cuda-sim")
    assert_same_calls(compiled, function, makers(2, "d")[::4], slack=10)
