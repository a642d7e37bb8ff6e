"""What precedes an exception has happened once, and what follows it has not."""

import io
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import tensolve


def prints_infinity(x, state):
    y = np.log(x)
    state.count += 1
    state.log.append(1)
    print("%d" % y[1])  # noqa: UP031
    return y * 2


def prints_after_blowing_up(x, state):
    for step in range(len(x) + 100):
        x *= 1e10
        state.count += 1
        if step == 70:
            print(f"{x[0]:d}")


def warns_of_infinity(x, state):
    state.count += 1
    warnings.warn("at %d" % np.log(x)[1], stacklevel=1)  # noqa: UP031


def writes_to_a_closed_file(x, state):
    state.count += x.sum()
    print(x[0], file=CLOSED)
    state.count = 0


def writes_afterwards(x, state):
    logs = np.log(x)
    far = x[np.arange(2) + len(x) * (x[0] > 0)]
    x += 1
    return logs, far


def catches_a_warning(x, state):
    try:
        y = np.log(x)
    except RuntimeWarning:
        y = x
    return y * 2


def raises_in_silence(x, state):
    with np.errstate(all="ignore"):
        if not np.isfinite(np.log(x)).all():
            raise ValueError(f"worst {np.log(x).min()}")


def raises_with_a_warning(x, state):
    if x[0] > 0:
        raise ValueError(1 / x[1])


def reads_an_unbound_variable(x, state):
    y = np.log(x)
    if x[0] > 5:
        weight = 2
    return y * weight


CLOSED = io.StringIO()
CLOSED.close()


def observed(function, x, action):
    x, state = x.copy(), SimpleNamespace(count=0, log=[])
    with warnings.catch_warnings(record=True, action=action) as seen:
        try:
            result = function(x, state)
        except Exception as error:
            result = type(error).__name__
    return result, x, vars(state), sorted({str(x.message) for x in seen})


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize("length", [3, 5000])
@pytest.mark.parametrize(
    "function",
    [
        prints_infinity,
        prints_after_blowing_up,
        warns_of_infinity,
        writes_to_a_closed_file,
        writes_afterwards,
        catches_a_warning,
        raises_in_silence,
        raises_with_a_warning,
        reads_an_unbound_variable,
    ],
)
def test_a_failing_call_leaves_what_the_plain_one_does(function, length, action):
    x, jitted = np.arange(length) % 2 ^ 1, tensolve.jit(function)
    for _ in range(2):
        found, wanted = (observed(f, 1.0 * x, action) for f in (jitted, function))
        np.testing.assert_equal(found, wanted)


def test_output_is_written_once_before_an_exception_on_a_gpu(capsys):
    def lookup(x, places):
        y = np.log(x)
        print("begun")
        return y[places]

    with pytest.raises(IndexError):
        tensolve.jit(lookup, device="cuda-sim", strict=True)(np.ones(3), np.array([7]))
    assert capsys.readouterr().out == "begun\n"


def test_a_text_shows_a_value_as_it_was_when_formatted(capsys):
    def step(x):
        x += 1
        return x.sum()

    def report(x):
        print(f"before {x} after {step(x)}")
        sums = [float(x[0]), float(x[1] * 2)]
        print(f"{sums} {sums.pop()}")

    tensolve.jit(report)(np.ones(2))
    assert capsys.readouterr().out == "before [1. 1.] after 4.0\n[2.0, 4.0] 4.0\n"
