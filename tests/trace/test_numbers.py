"""Python's numbers whose values come from array data, against plain Python."""

import itertools
import math
import os
import sys
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pytest

from tensolve import errors, jit
from tensolve.trace.recorder import Recorder
from tests.oracle import Interpreted, jitted
from tests.trace import number_cases as cases

_INEXACT = ("math.", "**", "abs(a)", "abs(complex")
_GPU_STRIDE = 1 if os.environ.get("TENSOLVE_TEST_ALL") == "1" else 23


def rows(table):
    return [(codes, text) for codes, texts in table.items() for text in texts]


ALL = rows(cases.NEVER_BAIL_OUT) + rows(cases.MAY_BAIL_OUT) + rows(cases.BESIDE_NUMPY)


def function_of(codes, text, taken=".item()"):
    names = "ab"[: len(codes)]
    numbers = ", ".join(f"{name}[0]{taken}" for name in names)
    inner = f"(lambda {', '.join(names)}: ({text}))"
    return eval(f"lambda {', '.join(names)}: {inner}({numbers})", dict(cases.SCOPE))


def outcome(function, arrays):
    try:
        return function(*arrays)
    except (ArithmeticError, ValueError, TypeError) as error:
        return error


def is_same(actual, expected, tolerance):
    if type(actual) is not type(expected):
        return False
    if isinstance(expected, tuple):
        pairs = zip(actual, expected, strict=True)
        return all(is_same(*pair, tolerance) for pair in pairs)
    if repr(actual) == repr(expected):
        return True
    if tolerance and isinstance(expected, float | complex) and actual != expected:
        halves = abs(actual / 4 - expected / 4), abs(expected / 4)
        return halves[0] <= tolerance * halves[1] + 1e-320 < math.inf
    return False


def compare(compiled, plain, codes, text):
    """The operands that give another outcome, and how many calls bailed out."""
    tolerance = 1e-12 * any(word in text for word in _INEXACT)
    wrong = []
    with mock.patch.object(errors, "replay", side_effect=errors.Replay) as replay:
        for numbers in itertools.product(*(cases.VALUES[code] for code in codes)):
            arrays = [np.array([x], c) for x, c in zip(numbers, codes, strict=True)]
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                actual, expected = outcome(compiled, arrays), outcome(plain, arrays)
            if not is_same(actual, expected, tolerance):
                wrong.append((numbers, actual, expected))
    return wrong, replay.call_count


@pytest.fixture
def in_a_body(monkeypatch):
    """There ints are symbols, and not nodes."""
    start = Recorder.__init__

    def deeper(t, *args):
        start(t, *args)
        t.depth = 1

    monkeypatch.setattr(Recorder, "__init__", deeper)


def check(compiler, codes, text):
    plain = function_of(codes, text)
    wrong, bailed = compare(compiler(plain), plain, codes, text)
    assert not wrong
    recovers_infinity = "D" in codes and sys.version_info >= (3, 14)
    share = 0.8 * (recovers_infinity or text not in cases.NEVER_BAIL_OUT.get(codes, ()))
    assert bailed <= math.prod(len(cases.VALUES[code]) for code in codes) * share


@pytest.mark.parametrize(("codes", "text"), ALL)
def test_compiled(codes, text):
    check(partial(jit, strict=True), codes, text)


@pytest.mark.parametrize(("codes", "text"), ALL)
def test_evaluated_in_a_body(codes, text, in_a_body):
    check(Interpreted, codes, text)


@pytest.mark.parametrize(("codes", "text"), ALL[::_GPU_STRIDE])
def test_on_a_gpu(codes, text):
    check(partial(jit, strict=True, device="cuda-sim"), codes, text)


@pytest.mark.parametrize(("codes", "text"), rows(cases.ON_NUMPY_SCALARS))
def test_functions_of_numpy_scalars(codes, text):
    plain = function_of(codes, text, taken="")
    assert not compare(jit(plain, strict=True), plain, codes, text)[0]


@pytest.mark.parametrize(("codes", "text"), rows(cases.WITH_AN_ARGUMENT))
@pytest.mark.parametrize("argument", "ab")
def test_one_number_is_an_argument(codes, text, argument):
    given = ("a", "b[0].item()") if argument == "a" else ("a[0].item()", "b")
    inner = f"(lambda a, b: {text})({', '.join(given)})"
    plain = eval(f"lambda a, b: {inner}", dict(cases.SCOPE))
    at = "ab".index(argument)

    def with_number(function):
        return lambda *arrays: function(
            *arrays[:at], arrays[at].item(), *arrays[at + 1 :]
        )

    compiled = with_number(jitted(plain, strict=False))
    assert not compare(compiled, with_number(plain), codes, text)[0]


def test_only_numpys_scalars_warn():
    def function(x):
        a = float(x[0])
        return a * a - a * a, math.hypot(a, a * a), complex(a, a) * a, a + x[1] * a

    with warnings.catch_warnings(record=True, action="always") as seen:
        jit(function, strict=True)(np.full(2, 1e300))
    assert [str(x.message) for x in seen] == ["overflow encountered in scalar multiply"]
