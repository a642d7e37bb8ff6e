"""The benchmark runs, checks and reports. Nothing here depends on a time."""

import json
import subprocess
import sys
from contextlib import closing
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.bench import Bench
from benchmarks.cases import FIRST_OF_ALL, STORED_OTHERWISE, Case
from benchmarks.contenders import environment
from benchmarks.floors import OPERATIONS, floor
from benchmarks.idioms import IDIOMS
from benchmarks.process import ROOT, Failure, Process
from benchmarks.sections import SECTIONS
from benchmarks.worker import WrongResult, runs_source, verify, verify_gradient
from benchmarks.workloads import WORKLOADS

LIMITS = {
    "bytes_per_second": [8e9, 4e9, 2e9, 1e9],
    "operations_per_second": {"float32": 2e9, "float64": 1e9},
}


def test_every_section_runs(tmp_path):
    figures, picture = tmp_path / "run.json", tmp_path / "run.svg"
    options = "--workloads softmax --sizes small --peers none --sections all"
    options += " --idioms count_nonzero(m)"
    command = [sys.executable, "-m", "benchmarks", *options.split()]
    command += ["--rounds", "1", "--turn", "1", "--json", figures, "--chart", picture]
    shown = subprocess.check_output(command, cwd=ROOT, text=True)
    sections = json.loads(figures.read_text())["sections"]
    assert list(sections) == list(SECTIONS)
    (solvers,) = sections["solvers"]
    assert all("seconds" in finding for finding in solvers["findings"].values())
    assert "softmax, fortran" in shown
    assert "np.count_nonzero(m)" in shown
    assert "softmax" in ElementTree.parse(picture).getroot().itertext()


def test_a_gradient_is_checked_against_differences():
    x = np.arange(5.0)
    verify_gradient(2 * x, lambda x: x @ x, x)
    with pytest.raises(WrongResult):
        verify_gradient(x, lambda x: x @ x, x)


def test_a_first_call_has_a_process_and_a_cache_of_its_own(tmp_path):
    cases = [FIRST_OF_ALL, Case("gelu", "small")]
    with closing(Bench(tmp_path, 1, 1, 0.001)) as bench:
        found = bench.first_calls_alone(["tensolve"], cases)["tensolve"]
    assert all({"first_call", "warm_call"} <= set(found[case]) for case in cases)
    # Each holds the native runtime, one routine and one program.
    assert [len(list(x.rglob("*.tensolve"))) for x in tmp_path.iterdir()] == [3, 3]


def test_first_calls_in_turn_begin_with_the_start_up(tmp_path):
    cases = [FIRST_OF_ALL, Case("gelu", "small"), Case("gelu", "no such size")]
    with closing(Bench(tmp_path, 1, 1, 0.001)) as bench:
        start_up, gelu, failed = bench.first_calls_in_turn("numpy", cases).values()
    assert "warm_call" in start_up and {"warm_call", "new_shape"} <= set(gelu)
    assert list(failed) == ["error"]


def saved_run(path, tensolve):
    def row(name, jax):
        plain = {"seconds": 8e-3, "bytes": 1000, "dtype": "float32"}
        findings = {"numpy": plain, "tensolve": tensolve, "jax": jax}
        case = {"name": name, "size": "medium", "storage": "c", "family": "matmul"}
        return {**case, "findings": findings}

    rows = [row("gemm", {"seconds": 4e-3}), row("mlp", {"error": "no [such] op"})]
    machine = {"processor": "<cpu>", "threads": 2, "versions": {}, "limits": LIMITS}
    path.write_text(json.dumps({**machine, "sections": {"speed": rows}}))
    return str(path)


def test_ratios_and_means(tmp_path, capsys):
    run, picture = saved_run(tmp_path / "run", {"seconds": 1e-3}), tmp_path / "svg"
    assert main(["--load", run, "--chart", str(picture)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for start in (
        "gemm 8.00 ms 1.00 ms 8.00 2.00 4.00 ",
        "mlp 8.00 ms 1.00 ms 8.00 - 8.00 ",
        "all 8.00 ms 1.00 ms 8.00 2.00 (1) 5.66 ",
        "jax fails on mlp: no [such] op",
    ):
        assert any(line.startswith(start) for line in lines)
    assert "<cpu>" in "".join(ElementTree.parse(picture).getroot().itertext())


def test_loops_are_set_against_the_better_numba_and_the_expert(tmp_path, capsys):
    findings = {
        "numpy": {"seconds": 8e-3},
        "tensolve": {"seconds": 1e-3, "first_call": 0.5, "warm_call": 0.1, "traces": 1},
        "numba serial": {"error": "refused"},
        "numba parallel": {"seconds": 3e-3},
        "expert": {"seconds": 5e-4, "first_call": 2.0},
    }
    case = {"name": "loop_wave", "size": "large", "storage": "c", "family": "loop"}
    machine = {"processor": "cpu", "threads": 2, "versions": {}}
    run, rows = tmp_path / "run", [{**case, "findings": findings}]
    run.write_text(json.dumps({**machine, "sections": {"loops": rows}}))
    assert main(["--load", str(run)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "loop_wave 8.00 ms 1.00 ms 8.00 3.00 0.50" in lines
    assert "loop_wave 500 ms 100 ms 2.00 s 4.00 1" in lines


def test_every_idiom_runs_and_writes_only_what_it_says():
    assert len(IDIOMS) >= 300
    for name, idiom in IDIOMS.items():
        inputs, before = Case(name, "small").inputs(), Case(name, "small").inputs()
        assert (idiom.function(*inputs) is None) == bool(idiom.mutates), name
        same = map(partial(np.array_equal, equal_nan=True), inputs, before)
        assert tuple(k for k, x in enumerate(same) if not x) == idiom.mutates, name


def test_a_failure_of_ours_fails_the_run(tmp_path):
    assert main(["--load", saved_run(tmp_path / "run", {"error": "wrong"})]) == 1


@pytest.mark.parametrize(
    "options",
    [
        "--workloads gemm --families chain",
        "--workloads scalar_dtw",
        "--workloads gemm --sections loops",
        "--idioms no-such-text",
        "--rounds 0",
        "--sections imports --chart run.svg",
        "--json no/such/directory/run.json",
        "--load no-such-file",
    ],
)
def test_bad_options_are_refused(options, capsys):
    with pytest.raises(SystemExit):
        main(options.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("python -m benchmarks: error: ")


@pytest.mark.parametrize(
    "wrong",
    [
        [],
        [np.ones(4)],
        [np.ones(3, np.float32)],
        [np.array([1, 1, np.nan])],
        [np.full(3, 1 + 1e-6)],
    ],
)
def test_a_wrong_result_is_caught(wrong):
    with pytest.raises(WrongResult):
        verify(wrong, [np.ones(3)], same_dtype=True)


def test_a_plain_run_is_caught():
    plain, inputs = FIRST_OF_ALL.workload.function, FIRST_OF_ALL.inputs()
    assert runs_source(FIRST_OF_ALL, lambda *args: plain(*args), inputs)
    assert not runs_source(FIRST_OF_ALL, lambda x, y, z: x * y + z, inputs)


def test_a_worker_reports_errors_and_starts_again_after_a_crash(tmp_path):
    with closing(Process("numpy", environment(str(tmp_path), 1))) as process:
        with pytest.raises(Failure, match="KeyError"):
            process.ask("check", Case("no such program", "small"), False)
        process._child.kill()
        with pytest.raises(Failure, match="ended with status -9"):
            process.ask("check", FIRST_OF_ALL, False)
        assert process.ask("check", FIRST_OF_ALL, False)["bytes"] == 4 * 16 * 8


def test_the_floor_is_the_slower_of_memory_and_arithmetic():
    assert list(OPERATIONS) == list(WORKLOADS)
    assert all(floor(Case(name, "small"), 0, "float64", LIMITS) for name in WORKLOADS)
    gemm = Case("gemm", "small")
    assert floor(gemm, 8, "float32", LIMITS) == 2 * 70 * 90 * 75 / 2e9
    assert floor(gemm, 1 << 25, "float32", LIMITS) == (1 << 25) / 2e9


@pytest.mark.parametrize(("name", "storage"), STORED_OTHERWISE)
def test_other_orders_hold_the_same_values(name, storage):
    turned = Case(name, "small", storage).inputs()
    assert turned[0].flags.f_contiguous and not turned[0].flags.c_contiguous
    assert all(map(np.array_equal, turned, Case(name, "small").inputs()))
