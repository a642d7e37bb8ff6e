"""Python's numbers whose values come from array data, against plain Python."""

import itertools
import math
import os
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pytest

from tensolve import errors, jit
from tensolve.trace.recorder import Recorder
from tests.oracle import Interpreted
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
    share = 0 if text in cases.NEVER_BAIL_OUT.get(codes, ()) else 0.8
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
