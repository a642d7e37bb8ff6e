"""The GPU benchmark, as far as it goes with no card."""

import numpy as np
import pytest

from benchmarks import gpu

pytest.importorskip("ml_dtypes")


class Simulated:
    """Our calls take one second, and a rival's two."""

    device = "cuda-sim"
    put = staticmethod(np.copy)

    def get(self, array):
        return np.asarray(array, np.float64)

    def seconds(self, call):
        return 2.0 if isinstance(call(), str) else 1.0

    seconds_in_a_loop = seconds

    def rival(self, name, case):
        return 1 / 0 if name == "CuPy" else lambda: "rival"


CASES = {case.name: case for case in gpu.cases(scale=128)}


@pytest.mark.parametrize(
    "name",
    [
        "bfloat16 product 64",
        "diffusion_2d",
        "mps_overlap",
        "maxwell",
        "scatter",
        "logistic",
    ],
)
def test_each_form_of_case_is_compared_with_its_reference(name):
    assert gpu.measure(CASES[name], Simulated()).is_right


def test_a_row_has_the_goal_and_the_rivals_that_failed():
    row = gpu.measure(case := CASES["streaming layer_norm"], Simulated())
    assert all(gpu.add_rivals(row, case, Simulated(), x) for x in gpu.ROUNDS)
    assert str(row).endswith("2.00 times copy, goal 0.85 met; CuPy failed")
    assert list(row.in_a_loop) == ["tensolve", "copy", "JAX", "torch.compile"]


def test_a_wrong_result_is_not_timed():
    card = Simulated()
    card.get = lambda array: array * np.nan
    row = gpu.measure(CASES["gelu"], card)
    assert (row.is_right, row.seconds) == (False, {})
