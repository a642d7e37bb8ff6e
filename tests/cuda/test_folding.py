"""Chains of views whose folded indices would pass 64 bits, on a simulated card."""

import numpy as np
import pytest

from tests.cuda.running import on_turing
from tests.plan.test_folding import READ, ramp, repeated


@pytest.mark.parametrize("name", ["width given", "repeated"])
def test_a_chain_gives_numpys_values(name):
    step, count, (x, *others) = READ[name]
    function, x = repeated(step, count), ramp(min(len(x), 3000))
    np.testing.assert_array_equal(on_turing(function)(x, *others), function(x, *others))
