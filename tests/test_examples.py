"""Each example checks itself against NumPy; here it runs, and says what it should."""

import runpy
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        printed = capsys.readouterr().out
        assert "agrees with NumPy" in printed
        assert {path.name for path in tmp_path.iterdir()} <= {*arguments}
        return printed

    return run


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("kalman_filter", "traces: 1\n"),
        ("transformer_block", "traces: 1\n"),
        ("inverse_problem", "recovered [0.1  0.35 0.2  0.45]"),
        ("order_solver", "case 1:"),
        ("index_solver", "at cost 20: store x"),
        ("layout_solver", "1 as solved, 8 in row-major\n"),
    ],
)
def test_an_example_runs(run, name, claim):
    assert claim in run(name)


def test_the_gaussian_process_holds_no_kernel_matrix(run):
    printed = run("gaussian_process", "--queries", "100000")
    assert "would take 1.2 GB" in printed
    assert "all temporaries take 0." in printed


def test_the_heat_solver_saves_a_picture(run, tmp_path):
    run("heat_solver", "plate.png")
    png = (tmp_path / "plate.png").read_bytes()
    width, height = struct.unpack_from(">II", png, 16)
    rows = zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :])
    pixels = np.frombuffer(rows, np.uint8).reshape(height, 1 + 3 * width)[:, 1:]
    assert pixels[0, :3].tolist() == [0, 0, 20]
    assert pixels.max() == 255
