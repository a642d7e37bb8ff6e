"""A quick, seeded run of the fuzzer, and proof that it sees what it is meant to."""

import itertools
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tensolve
from tests.fuzz import accuracy, excuses
from tests.fuzz.cases import Array, Case, Derived, Same
from tests.fuzz.judge import check
from tests.fuzz.programs import cases
from tests.fuzz.shrink import shrink
from tests.fuzz.worker import Worker

SAMPLE = {
    "whole": 20,
    "warnings": 12,
    "twins": 4,
    "accuracy": 4,
    "scalars": 6,
    "chains": 3,
    "formulas": 3,
    "large": 1,
}


def sample(kind):
    return [case for _, case in itertools.islice(cases("quick", [kind]), SAMPLE[kind])]


def test_generated_programs_match_numpy():
    drawn, compiled = [case for kind in SAMPLE for case in sample(kind)], 0
    with closing(Worker()) as worker:
        for case in drawn:
            verdict = worker.judge(case)
            assert not verdict.failure, f"{case!r}\n{verdict.failure}"
            compiled += "compiled" in verdict.tally
    assert compiled > 0.8 * len(drawn)


@pytest.mark.parametrize("kind", SAMPLE)
def test_a_case_prints_as_python(kind):
    for case in sample(kind):
        names = {x.__name__: x for x in (Array, Case, Derived, Same)}
        again = eval(repr(case), names)
        assert again.lines == case.lines
        assert replace(again, body=case.body) == case


STRIDED = [[Array("f4", (99,), steps=(2,))]]
SLICING = Case("a", "return a[::2]", STRIDED)
DIVIDING = Case("a", "t = 1 // a\na += 1", STRIDED, filters=("always", "error"))
CANCELLING = Case(
    "a, b",
    "return (a @ b).sum(1)",
    [[Array("f4", (99, 99), fill=x) for x in ("differences", "offset")]],
    "accuracy",
)
RESIDUAL = Case(
    "a, b, c",
    "t0 = a @ b\nt1 = a.T @ (t0 - c)\nreturn t1",
    [[Array("f4", (99, 9), fill="noise"), Array("f4", (9, 9)), Derived("a @ b")]],
    "accuracy",
)
POWER = Case("a, b", "t = a ** b\nreturn 0", [[Array("f8", (99,), fill="wild")] * 2])
LARGE = Case("a", "a += 1", [[Array("u1", (4 << 20,))]], "memory")
WRONG = {
    "values": (SLICING, "return a[::2] + 1", "shared|values"),
    "aliasing": (SLICING, "return a[::2].copy()", "shared"),
    "writes": (SLICING, "a.base.fill(0); return a[::2]", "values"),
    "zero": (Case("a", "return -a", STRIDED), "return 0 - a", "signs"),
    "lost warning": (DIVIDING, "a += 1", "lost"),
    "line": (DIVIDING, "pass\n1 // a; a += 1", "lost"),
    "count": (DIVIDING, "1 // a; 1 // a\na += 1", "other warnings"),
    "early write": (DIVIDING, "b = +a; a += 1; 1 // b", "values"),
    "regrouping": (CANCELLING, "return a @ b.sum(1)", "inaccurate"),
    "regrouped lines": (RESIDUAL, "return a.T @ a @ b - a.T @ c", "inaccurate"),
    "power": (POWER, "return 0", "lost"),
    "memory": (LARGE, "a[...] = a + 1.0", "peak"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_answer_is_seen(monkeypatch, fault):
    case, body, complaint = WRONG[fault]
    monkeypatch.setattr(tensolve, "jit", lambda *_, **__: case.function())
    check(case)
    wrong = replace(case, body=body).function()
    monkeypatch.setattr(tensolve, "jit", lambda *_, **__: wrong)
    with pytest.raises(AssertionError, match=complaint):
        check(case)


NOISE, DIFFERENCES = (Array("f4", (200, 200), fill=x) for x in ("noise", "differences"))
EXCUSED = {
    accuracy.MAGNIFIED: Case(
        "a, b, c, d",
        "t0 = (a @ b - c).sum(0)\nt1 = t0 @ d.mT\nreturn t1",
        [[DIFFERENCES, NOISE, Derived("a @ b + 1"), DIFFERENCES]],
        "accuracy",
    ),
    accuracy.OTHER_ORDER: Case(
        "a, b",
        "t0 = a @ b\nreturn t0.sum((0, 1))",
        [[replace(NOISE, fill="scaled"), replace(DIFFERENCES, shape=(200, 2))]],
        "accuracy",
    ),
    excuses.INFINITE_POWER: Case(
        "a, b", "return np.power(a, b)", [[Array("f8", (40,)), -np.inf]]
    ),
}


@pytest.mark.parametrize("excuse", EXCUSED)
def test_an_accident_is_excused(excuse):
    """On another processor it may need none."""
    assert check(EXCUSED[excuse]).keys() <= {"compiled", "warned", f"excused: {excuse}"}


@pytest.mark.parametrize(("at_end", "offset"), [(True, 5), (False, -1)])
def test_touching_a_guard_page_kills(at_end, offset):
    script = f"""
import ctypes, numpy as np
from tests.fuzz.guarded import guarded
with guarded({at_end}):
    x = np.ones(5, np.uint8)
print(x.sum(), flush=True)
ctypes.string_at(x.ctypes.data + {offset}, 1)[0]
"""
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    ended = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert ended.stdout == "5\n"
    assert ended.returncode < 0


def test_a_worker_outlives_a_crash():
    crashing = Case("", "return __import__('os').abort()", [[]])
    with closing(Worker()) as worker:
        assert worker.judge(crashing).failure.startswith("died")
        assert worker.judge(Case("a", "return -a", [[np.float32(1)]])).tally["compiled"]


def test_shrinking_keeps_only_what_fails():
    body = "t0 = a + b\nt1 = t0.cumsum(0)\nt2 = t1 * 2\nt3 = -b\nreturn t2, t3"
    calls = [[Array("f4", (n,), steps=(2,))] * 2 for n in (4, 200)]

    def fails(case):
        return "cumsum" in case.body and case.calls[-1][0].shape[0] > 4

    small = shrink(Case("a, b", body, calls), fails)
    body, calls = "t1 = a.cumsum(0)\nreturn t1", [[Array("f4", (9,))]]
    assert small == Case("a", body, calls, filters=("always",))
