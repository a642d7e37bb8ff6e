"""Independent steps that threads share leave what the plain loop leaves."""

import warnings

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cpu.control import sharing
from tests.systems import signalling


@pytest.fixture(autouse=True)
def _threads():
    before = tensolve.get_num_threads()
    tensolve.set_num_threads(3)
    yield
    tensolve.set_num_threads(before)


@pytest.fixture
def shared(monkeypatch, tmp_path):
    """The loops that have been compiled for threads."""
    loops, share = [], sharing.share

    def noting(outer, loop, *rest):
        loops.append(loop)
        share(outer, loop, *rest)

    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sharing, "share", noting)
    return loops


def escape_times(a, at, out):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            z, n = 0j, 0
            while n < 20 and z.real * z.real + z.imag * z.imag <= 4.0:
                z, n = z * z + complex(a[i, j] - 1, a[i, 0]), n + 1
            out[i, j] = n


def sparse_rows(a, at, out):
    for i in range(len(a)):
        for k in range(at[i, 0], at.shape[1]):
            out[i, 0] += a[i, at[i, k]] / a[i, k]


def into_its_own(a, at, out):
    made = np.zeros(a.shape)
    for i in range(len(a)):
        for k in range(at[i, 0], at.shape[1]):
            made[i, k] = a[i, at[i, k]] / a[i, k]
    return made


def in_a_time_loop(a, at, out):
    x = a.copy()
    for step in range(3):
        y = x * 0.5
        for i in range(len(a)):
            for k in range(at[i, 0], at.shape[1]):
                y[i, k] += x[i - step, at[i, k]]
        x = y
    return x


def array_steps(a, at, out):
    for i in range(len(a)):
        row = a[i] * 2
        while row.max() > 0.5:
            row = row[::-1] * 0.5
        out[i] += row / a[i, at[i, 1]]


def raises_by_itself(a, at, out):
    for i in range(len(a)):
        for k in range(at[i, 0], at.shape[1]):
            out[i, k] += 1 / a[i, k]
            if at[i, k] > 100:
                raise ValueError(f"row {i}")


def integers_alone(a, at, out):
    for i in range(len(a)):
        for k in range(at[i, 0], at.shape[1]):
            out[i, k] = at[i, at[i, k]]


def after_another_loop(a, at, out):
    for i in range(1, len(a)):
        out[i, 0] += out[i - 1, 0] / 2
    for i in range(len(a)):
        for k in range(at[i, 0], at.shape[1]):
            out[i, k] += a[i, at[i, k]]


def with_a_total(a, at, out):
    total = 0
    for i in range(len(a)):
        for k in range(at[i, 0], at.shape[1]):
            out[i, 0] += a[i, at[i, k]]
        total += int(out[i, 0])
    return total


def masked_steps(a, at, out):
    for i in range(len(a)):
        out[i, 0] += at[i][a[i] > 0.5].sum()


def listed_steps(a, at, out):
    for i in range(len(a)):
        chosen = at[i][a[i] > 0.5]
        out[i, : len(chosen)] += chosen[::-1]


def by_columns(a, at, out):
    for _ in range(2):
        for k in range(1, a.shape[1]):
            out[:, k] += out[:, k - 1] * a[:, k]


def along_rows(a, at, out):
    for i in range(len(a)):
        for k in range(1, a.shape[1]):
            out[i, k] += out[i, k - 1] * a[i, k]


PROGRAMS = (
    integers_alone,
    after_another_loop,
    with_a_total,
    masked_steps,
    listed_steps,
    by_columns,
    along_rows,
    escape_times,
    sparse_rows,
    into_its_own,
    in_a_time_loop,
    array_steps,
    raises_by_itself,
)


def _arguments(bad_row=None, zero_row=None):
    rng = np.random.default_rng(0)
    a, at = rng.random((600, 80)) + 0.1, rng.integers(80, size=(600, 80))
    at[:, 0] //= 4
    if bad_row is not None:
        at[bad_row, 1] = at[bad_row, 40] = at[bad_row + 150, 30] = 1000
    if zero_row is not None:
        a[zero_row] = 0
    return a, at, np.ones(a.shape)


def _outcome(function, arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
        except (IndexError, ValueError) as error:
            result = repr(error)
    return result, arguments[2], {str(x.message) for x in caught}


@pytest.mark.parametrize("function", PROGRAMS)
def test_results_errors_and_warnings(function, shared):
    compiled = tensolve.jit(function, strict=True)
    for rows in ((), (400,), (None, 500), (300, 320), (300, 200)):
        expected = _outcome(function, _arguments(*rows))
        for _ in range(5):
            np.testing.assert_equal(_outcome(compiled, _arguments(*rows)), expected)
    assert shared


def test_an_array_with_gaps(shared):
    compiled = tensolve.jit(sparse_rows, strict=True)
    for view in (np.s_[:, ::2], np.s_[::-1]):
        ours, theirs = (np.ones((600, 80)) for _ in range(2))
        a, at, _ = _arguments(400)
        _outcome(compiled, (a, at, ours[view]))
        _outcome(sparse_rows, (a, at, theirs[view]))
        np.testing.assert_equal(ours, theirs)


def endless(steps, at, out):
    for i in range(len(out)):
        x = 0.5 + at[at[i]]
        while x != steps[i]:
            x = (x + 1) % 1000
        out[i] = x


def test_an_error_ends_a_later_step_that_is_endless(shared):
    steps, at, out = np.full(4000, 500.5), np.zeros(4000, int), np.zeros(4000)
    steps[3001:], at[3000] = -1, 4000
    with pytest.raises(IndexError):
        tensolve.jit(endless, strict=True)(steps, at, out)
    assert shared and out[:3000].all() and not out[3000:].any()


@pytest.mark.parametrize("stuck", [2000, 3000, 3999])
def test_a_signal_ends_an_endless_step(stuck):
    def interrupt(*_):
        raise TimeoutError

    compiled = tensolve.jit(endless, strict=True)
    steps, at, out = np.full(4000, 500.5), np.zeros(4000, int), np.zeros(4000)
    compiled(steps, at, out)
    steps[stuck], out[:] = -1, 0
    with signalling(interrupt, 0.1), pytest.raises(TimeoutError):
        compiled(steps, at, out)
    assert not out[np.argmin(out) :].any()
