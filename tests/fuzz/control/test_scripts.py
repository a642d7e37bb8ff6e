"""A seeded run of programs with control flow, and proof that the judge can see."""

import functools
import inspect
import itertools
import math
from contextlib import closing

import pytest

import tensolve
from tests.fuzz.cases import Array, Same
from tests.fuzz.control.excuses import accident_in
from tests.fuzz.control.judge import BAILED_OUT, check
from tests.fuzz.control.scripts import Made, Nest, Script, TiledNest
from tests.fuzz.control.shrink import shrink
from tests.fuzz.draft import Misfit
from tests.fuzz.programs import cases
from tests.fuzz.worker import Worker

SAMPLE = {"control": 20, "nests": 8, "stencils": 3, "outside": 8}
VECTOR = [[Array("f8", (12,))]]


def sample(kind):
    return [case for _, case in itertools.islice(cases("quick", [kind]), SAMPLE[kind])]


def script(*lines, calls=VECTOR):
    return Script("\n    ".join(["def f(a):", *lines]), calls)


@pytest.mark.parametrize("kind", SAMPLE)
def test_generated_programs_match_python(kind):
    with closing(Worker()) as worker:
        for case in sample(kind):
            verdict = worker.judge(case)
            assert not verdict.failure, f"{case!r}\n{verdict.failure}"


@pytest.mark.parametrize("kind", SAMPLE)
def test_a_script_prints_as_python_and_shows_its_source(kind):
    names = {x.__name__: x for x in (Array, Made, Nest, Same, Script, TiledNest)}
    for case in sample(kind):
        again = eval(repr(case), names | {"inf": math.inf, "nan": math.nan})
        assert repr(again) == repr(case)
        assert case.source.endswith(inspect.getsource(case.function()))


WRONG = {
    "type": ("return sum(1 for x in a)", "return np.int64(12)", "int"),
    "sharing": ("return [a for x in a]", "return [+a for x in a]", "shared"),
    "late write": ("a[0] = 9; a[12] = 9", "a[12] = 9", "values"),
    "assertion": ("assert len(a) < 3", "pass", "raised"),
    "lost warning": ("[1 / x for x in a]", "pass", "lost"),
    "exact sum": ("return a.sum()", "return a.sum() + 1", "values"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_answer_is_seen(monkeypatch, fault):
    right, wrong, complaint = WRONG[fault]

    def compile_as(line):
        def jit(plain, strict):
            return functools.wraps(plain)(script(line).function())

        monkeypatch.setattr(tensolve, "jit", jit)

    compile_as(right)
    check(script(right))
    compile_as(wrong)
    with pytest.raises(AssertionError, match=complaint):
        check(script(right))


def test_a_call_that_ends_in_python_is_counted(monkeypatch):
    def jit(plain, strict):
        return functools.wraps(plain)(lambda a: plain(a))

    monkeypatch.setattr(tensolve, "jit", jit)
    assert check(script("return a[0]")) == {BAILED_OUT: 1}


@pytest.mark.parametrize("line", ["(a / 3).sum()", "a @ (a / 3)", "(-0.0 * a).max()"])
def test_an_accident_of_order_is_recognised(line):
    assert accident_in(script(line), VECTOR[0])
    assert not accident_in(script("(a / 4).sum(), a @ a, a.max()"), VECTOR[0])


@pytest.mark.parametrize("line", ["pass", "u *= u"])
def test_a_costly_program_is_turned_down(line):
    with pytest.raises(Misfit):
        script("u = 3", "while True:", f"    {line}").rehearse()


def test_shrinking_keeps_only_what_fails_and_always_ends():
    large = script(
        "w = 0",
        "while w < 5:",
        "    w += 1",
        "    if a[w] > 0: a[w - 1] = abs(a[w] * 2)",
        "return w, a",
        calls=VECTOR * 2,
    )
    small = shrink(large, lambda case: "abs(" in case.source)
    assert len(small.calls) == 1
    assert len(small.source.splitlines()) <= 3
