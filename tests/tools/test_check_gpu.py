"""The command for a real card, as far as it goes with none."""

import os
import subprocess
import sys
import time

import pytest

from tests.systems import posix
from tools import check_gpu

pytestmark = posix


def python(*sources):
    return check_gpu.Stage([[sys.executable, "-uc", source] for source in sources])


@pytest.fixture
def run(tmp_path):
    return lambda stage, seconds=60: check_gpu.run(
        stage, tmp_path / "log", seconds, dict(os.environ)
    )


def test_a_stage_passes_only_if_all_of_it_runs_and_succeeds(run, tmp_path):
    assert run(python("print(7)")) == "passed"
    assert (tmp_path / "log").read_text() == "7\n"
    assert "FAILED" in run(python("pass", "1 / 0"))
    assert "not run" in run(check_gpu.Stage([[str(tmp_path / "missing")]]))


@pytest.mark.parametrize(("words", "verdict"), [("", "stopped"), ("FAILED", "FAILED")])
def test_a_stage_that_hangs_is_stopped(run, words, verdict):
    start = time.monotonic()
    stage = python(f"import time; print({words!r}); time.sleep(1000)")
    assert run(stage, check_gpu._GRACE + 1).startswith(verdict)
    assert time.monotonic() - start < 100


def test_correctness_comes_first_and_a_failure_stops_no_other_stage(
    monkeypatch, tmp_path
):
    stages = {name: python("pass") for name in check_gpu.SHARES}
    monkeypatch.setattr(check_gpu, "stages", lambda _: stages | {"tests": python("x")})
    monkeypatch.setattr(sys, "argv", ["check_gpu", "--out", str(tmp_path)])
    assert check_gpu.main() == 1
    rows = map(str.split, (tmp_path / "summary.txt").read_text().splitlines())
    assert [(x[0], x[3]) for x in rows] == [
        ("card", "passed"),
        ("tests", "FAILED,"),
        ("sanitizer", "passed"),
        ("benchmark", "passed"),
    ]


def test_with_no_card_and_no_platformdirs_it_says_what_is_missing(tmp_path):
    (tmp_path / "platformdirs.py").write_text("raise ImportError")
    variables = {"PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, check_gpu.__file__, "--out", tmp_path],
        env=os.environ | variables,
        capture_output=True,
    )
    assert done.returncode == 1
    assert "NoDriverError" in (tmp_path / "card.log").read_text()
    assert not (tmp_path / "tests.log").exists()
