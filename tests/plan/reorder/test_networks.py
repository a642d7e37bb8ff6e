"""Networks of many tensors, through ``jit``."""

import numpy as np
import opt_einsum
import pytest

from benchmarks.networks import sandwich
from tensolve import jit


@pytest.mark.parametrize("spoilt", [False, True])
def test_a_network_without_a_written_order_is_never_taken_in_turn(spoilt):
    """From left to right, a partial product would have 2**30 elements."""
    problem, rng = sandwich(30, 3, 2), np.random.default_rng(0)
    arrays = [rng.standard_normal(shape) / 2 for shape in problem.shapes]
    arrays[5][0] *= np.nan if spoilt else 1

    def expectation(arrays):
        return np.log(opt_einsum.contract(problem.subscripts, *arrays) ** 2)

    found = jit(expectation, strict=True)(arrays)
    np.testing.assert_allclose(found, expectation(arrays), rtol=1e-9)


def test_a_good_order_that_is_written_out_stays():
    def overlap(states):
        left = np.eye(24)
        for a in states:
            left = np.tensordot(np.tensordot(left, a, (0, 0)), a, ([0, 1], [0, 1]))
        return np.trace(left)

    states = list(np.random.default_rng(0).standard_normal((6, 24, 2, 24)))
    (order,) = jit(overlap).explain(states).to_dict()["orders"]
    assert order["winner"] == order["written"]
