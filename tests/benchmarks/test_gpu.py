"""The GPU benchmark and the hardware command, as far as they go with no card."""

import sys

import numpy as np
import pytest

from benchmarks import gpu
from tensolve.driver import NoDriverError
from tools import check_gpu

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

    def rivals(self, case, inputs):
        return {"copy": lambda: lambda: "rival", "CuPy": lambda: 1 / 0}


CASES = {case.name: case for case in gpu.cases(scale=128)}


@pytest.mark.parametrize(
    "name", ["bfloat16 product 64", "diffusion_2d", "mps_overlap", "maxwell"]
)
def test_each_form_of_case_is_compared_with_its_reference(name):
    assert gpu.measure(CASES[name], Simulated()).is_right


def test_a_row_has_the_goal_and_the_rivals_that_failed():
    row = gpu.measure(CASES["streaming layer_norm"], Simulated())
    assert str(row).endswith("2.00 times copy, goal 0.85 met; CuPy failed")


def test_a_wrong_result_is_not_timed():
    card = Simulated()
    card.get = lambda array: array * np.nan
    row = gpu.measure(CASES["gelu"], card)
    assert (row.is_right, row.seconds) == (False, {})


def test_the_command_says_when_there_is_no_card(monkeypatch, capsys):
    def no_card(ordinal):
        raise NoDriverError("no NVIDIA driver")

    monkeypatch.setattr(check_gpu, "real_gpu", no_card)
    monkeypatch.setattr(sys, "argv", ["check_gpu"])
    assert check_gpu.main() == 2
    assert "no NVIDIA driver" in capsys.readouterr().err


def test_a_stage_passes_only_if_it_runs_and_succeeds(tmp_path):
    log = tmp_path / "log"
    assert check_gpu.run([sys.executable, "-c", "print(7)"], log) == "passed"
    assert log.read_text() == "7\n"
    assert "FAILED" in check_gpu.run([sys.executable, "-c", "1 / 0"], log)
    assert "not run" in check_gpu.run([str(tmp_path / "missing")], log)
