"""A report shows each loop once, and what it became."""

import json
import re

import numpy as np
import pytest

import tensolve
from benchmarks.loops.workloads import LOOPS
from tensolve.report import measure

DEVICES = ["cpu", "cuda-sim"]


def explained(function, *args, device="cpu"):
    return tensolve.jit(function, device=device).explain(*args)


def heat(u, source, steps):
    elapsed = 0.0
    for step in range(1, steps):
        u = u + np.exp(np.sin(source) * np.cos(source)) * step
        elapsed += 0.5
    return u, elapsed


def search(table, rows, limit):
    total = np.zeros(len(table))
    for i in range(len(rows)):
        for j in range(i + 1, len(table)):
            if table[rows[i], j] > limit and min(i, j) > 2:
                total[j] += table[i, j]
                break
        while total[i] > 1:
            total[i] /= 2
    return total


@pytest.mark.parametrize("device", DEVICES)
def test_a_loop_around_kernels(device):
    report = explained(heat, np.ones(500), np.ones(500), 101, device=device)
    facts = report.to_dict()
    (loop,) = facts["loops"]
    assert (loop["kind"], loop["variable"], loop["became"]) == (
        "for",
        "step",
        "around kernels",
    )
    assert loop["line"] == f"{__file__}:{heat.__code__.co_firstlineno + 2}"
    assert (loop["steps"], loop["count"]) == ("steps - 1", 100)
    assert sorted(loop["carries"]) == ["elapsed", "u"]
    assert loop["hoisted"][0].startswith("the exp on line")
    assert loop["waits"] == {"cpu": None, "cuda-sim": 0}[device]
    assert loop["kernels"] == [x["number"] for x in facts["kernels"] if x["loop"] == 1]
    assert str(report).count("L1: for step") == 1 and "hoisted" in report._repr_html_()


def test_totals_cover_all_steps_and_what_is_hoisted_once():
    few, many = (explained(heat, np.ones(500), np.ones(500), n) for n in (101, 201))
    few, many, (loop,) = few.to_dict(), many.to_dict(), few.to_dict()["loops"]
    for total, step in (("tally", "step"), ("numpy_tally", "numpy_step")):
        for count in ("traffic", "operations"):
            assert many[total][count] - few[total][count] == 100 * loop[step][count]
        assert many[total]["temporaries"] == few[total]["temporaries"]
    assert 2 * loop["step"]["operations"] < loop["numpy_step"]["operations"]


def test_scalar_loops_and_only_the_users_branches():
    report = explained(search, np.ones((20, 20)), np.arange(15), 0.5)
    outer, inner, branch, halving = loops = report.to_dict()["loops"]
    assert [(x["kind"], x["loop"]) for x in loops] == [
        ("for", None),
        ("for", 1),
        ("branch", 2),
        ("while", 1),
    ]
    assert {x["became"] for x in loops} == {"scalar code"}
    assert (outer["updates"], outer["count"]) == (["total"], 15)
    assert (inner["steps"], inner["ends_early"]) == ("table.shape[0] - #i - 1", True)
    assert "index bounds" in [check["subject"] for check in inner["checks"]]
    assert (halving["steps"], branch["steps"]) == (None, None)
    assert "One native routine of scalar code" in str(report)
    assert "fcmp" in report.source("llvm") and "run" in report.source("asm")


def test_a_loop_that_is_compiled_twice_appears_once():
    def total(x):
        found = 0.0
        for value in x:
            found += value
        return found

    report = explained(lambda x, y: total(x) * total(y), np.ones(20), np.ones(30))
    (loop,) = report.to_dict()["loops"]
    assert loop["copies"] == 2


def test_orders_calls_and_temporaries_stand_under_their_loop():
    def iterate(u, v, x, steps):
        for _ in range(steps):
            x = np.sort(np.tanh(u @ (v * x[:, None]).T @ x))
        return x

    u = np.ones((500, 10))
    report = explained(iterate, u, u.copy(), np.ones(500), 9)
    facts, text = report.to_dict(), str(report)
    assert [(x["reordered"], x["loop"]) for x in facts["orders"]] == [(True, 1)]
    assert [x["loop"] for x in facts["library_calls"]] == [1]
    assert 1 in [array["loop"] for array in facts["temporaries"]]
    assert text.index("L1: for") < text.index("reordered;") < text.index("\nGuards")


def test_a_gpu_loop_says_how_often_it_waits():
    def converge(x):
        while np.abs(x).max() > 1e-3:
            x = x / 2
        return x

    (loop,) = explained(converge, np.ones(50), device="cuda-sim").to_dict()["loops"]
    assert (loop["kind"], loop["waits"]) == ("while", 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "name", ["loop_kalman", "loop_kmeans", "scalar_csr_power", "householder", "ldl"]
)
def test_programs_are_explained_in_the_users_names(name, device):
    workload = LOOPS[name]
    report = explained(workload.function, *workload.make_inputs("small"), device=device)
    text = str(report)
    assert json.loads(json.dumps(report.to_dict()))["loops"]
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"\b(n|v|in|host)\d+\b", text)
    assert "L1" in report._repr_html_()


def test_a_loop_has_one_time_for_all_its_steps(monkeypatch):
    monkeypatch.setattr(measure, "_MOST_RUNS", 3)
    report = explained(search, np.ones((20, 20)), np.arange(15), 0.5).measure()
    times = report.to_dict()["timings"]
    (loop,) = (step for step in times["steps"] if step["loops"])
    assert loop["loops"] == [1] and 0 < loop["numpy_seconds"] <= times["numpy_seconds"]
    assert "\nL1  " in str(report)
