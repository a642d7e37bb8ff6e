"""Python's numbers in loops, and calls that hand over to Python part of the way."""

import math
import warnings
from unittest import mock

import numpy as np
import pytest

from tensolve import errors, jit
from tensolve.runtime import undo
from tests.control_oracle import assert_same_calls
from tests.trace.number_loops import LOOPS

DEVICES = ["cpu", "cuda-sim"]


@pytest.fixture
def replay():
    with mock.patch.object(errors, "replay", side_effect=errors.Replay) as spy:
        yield spy


@pytest.mark.parametrize("name", LOOPS)
def test_loop_is_exact_without_bailing_out(name, replay):
    function, make = LOOPS[name]
    calls = [lambda: make(400), lambda: make(1000)]
    assert_same_calls(jit(function, strict=True), function, calls)
    assert not replay.called


def grows_between_writes(x, counts):
    x += 1
    number = int(counts[0]) ** 3
    counts[1] += 1
    return number, np.log(x)


def grows_in_a_loop(x, counts):
    number = int(counts[0])
    for i in range(len(x)):
        x[i] += 1
        number *= 10
    return number, np.log(x)


def guards_its_overflow(x, counts):
    number = int(counts[0])
    for i in range(len(x)):
        x[i] += 1
        if number < 2**62:
            number *= 2
    return number


def arguments(first):
    return lambda: (np.arange(-1.0, 11), np.array([first, 0]))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("function", [grows_between_writes, grows_in_a_loop])
def test_bailing_out_writes_and_warns_once(function, device, replay):
    compiled = jit(function, strict=True, device=device)
    assert_same_calls(compiled, function, [arguments(5)])
    assert not replay.called
    assert_same_calls(compiled, function, [arguments(10**9), arguments(7)])
    with warnings.catch_warnings(record=True, action="always") as seen:
        compiled(*arguments(10**9)())
    assert replay.call_count == 3
    assert [str(x.message) for x in seen] == ["divide by zero encountered in log"]


def test_an_arm_that_is_not_taken_does_not_bail_out(replay):
    compiled = jit(guards_its_overflow, strict=True)
    assert_same_calls(compiled, guards_its_overflow, [arguments(2**60)])
    assert not replay.called


def test_arguments_are_saved_only_if_a_write_precedes_a_way_out():
    def converts_first(x, counts):
        x += int(x[0] * 1e18)

    for function, count in ((converts_first, 0), (grows_between_writes, 1)):
        spy = mock.patch.object(undo, "save", wraps=undo.save)
        with spy as save, np.errstate(all="ignore"):
            jit(function, strict=True)(*arguments(5)())
        assert save.call_count == count


@pytest.mark.parametrize(("steps", "is_saved"), [(10, False), (1000, True)])
def test_little_work_on_a_large_argument_is_left_to_python(steps, is_saved):
    def deposits(grid, steps):
        for i in range(steps):
            grid[int(grid[i] * 7)] += 1

    sizes = []
    real = undo.save

    def save(*arguments):
        sizes.extend(len(x) for x, _ in real(*arguments))
        return real(*arguments)

    with mock.patch.object(undo, "save", save):
        compiled = jit(deposits, strict=True)
        assert_same_calls(compiled, deposits, [lambda: (np.ones(20_000), steps)])
    assert bool(sizes) == is_saved


def test_static_arithmetic_that_raises_in_one_arm(replay):
    def scaled(x, dt):
        for i in range(len(x)):
            if x[i] > 20:
                x[i] *= 1 / dt + math.sqrt(dt)

    cases = (0, 0.0), (30, 0.0), (30, 2.0), (0, -1.0), (30, -1.0)
    calls = [lambda a=a, dt=dt: (np.arange(12.0) + a, dt) for a, dt in cases]
    assert_same_calls(jit(scaled, strict=True), scaled, calls)
    assert replay.call_count <= 4
