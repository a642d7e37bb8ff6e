"""Real ``eig`` and ``eigvals``, whose dtype the data decide before NumPy 2.5."""

import os
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.linalg import eig, eigvals, inv

import tensolve
from tensolve import NotCompiledError, jit
from tests.oracle import (
    Interpreted,
    assert_same,
    assert_same_outcomes,
    jitted,
    snapshot,
)

guessing = pytest.mark.skipif(
    eigvals(np.eye(2)).dtype.kind == "c", reason="this NumPy's results are all complex"
)


def stretching(n=3, dtype="f8"):
    """A matrix whose eigenvalues are real: 1, 2, 3..."""
    return (np.triu(np.ones((n, n))) + np.diag(np.arange(n))).astype(dtype)


def turning(n=3, dtype="f8"):
    """A matrix with two eigenvalues that are complex."""
    a = stretching(n, dtype)
    a[1, 0] = -4
    return a


def calls():
    both = (turning, stretching, stretching, turning)
    matrices = [make(n) for n in (3, 9, 12) for make in both]
    matrices += [make(3, dtype) for dtype in ("f4", "i8", "c8") for make in both[:2]]
    return [(a,) for a in (*matrices, turning().T, stretching().T, stretching(1))]


def rebuilt(a):
    w, v = eig(a)
    return v @ np.diag(w) @ inv(v)


def written_afterwards(a):
    w = eigvals(a)
    a += 1
    w *= 2
    return w


def written_through_copies(a):
    w, v = eig(a)
    v.ravel()[0] = np.ascontiguousarray(w)[0] = 7
    v.reshape(-1)[-1] = 8
    return w, v


@pytest.mark.parametrize("way", [Interpreted, jitted])
@pytest.mark.parametrize(
    "function",
    [
        lambda a: (eig(a), eigvals(a)),
        lambda a: np.abs(eigvals(a)).max(),
        lambda a: (np.sort(w := eigvals(a)), w.real, w.imag, w[::-1], w),
        lambda a: (eigvals(a), eigvals(np.triu(a)), eigvals(a), eigvals(np.abs(a))),
        rebuilt,
        written_afterwards,
        written_through_copies,
    ],
)
def test_either_outcome_is_numpys(function, way):
    assert_same_outcomes(way(function), function, calls, slack=10)


@guessing
def test_dtype_and_flags_follow_the_values():
    compiled = jit(lambda a: eig(a), strict=True)
    w, v = compiled(stretching())
    assert w.dtype == v.dtype == np.float64
    assert w.tolist() == [1, 2, 3]
    assert v.strides == eig(stretching())[1].strides == (48, 16)
    assert compiled(turning())[0].dtype == np.complex128
    for _ in range(3):
        compiled(stretching()), compiled(turning())
    assert compiled.cache_info().traces == 2


def test_stacks_empty_matrices_and_errors():
    def calls():
        real, mixed = ([stretching(), make()] for make in (stretching, turning))
        stacks = [np.array([each] * 4) for each in (real, mixed)]
        stacks += [np.asfortranarray(x, dtype) for x in stacks for dtype in "fd"]
        odd = np.ones((0, 0)), np.ones((0, 2, 2)), turning() * np.nan, np.ones((2, 3))
        # Its imaginary parts round to 0 in float32, and yet the results are complex.
        faint = np.array([[-2, -2, 1], [0, -2, -1], [3, -3, -2]], "f4") * 2.0**-149
        return [(a,) for a in (*stacks, *odd, faint, turning(3, "f2"))]

    function = lambda a: (eig(a), eigvals(a))  # noqa: E731
    assert_same_outcomes(jitted(function), function, calls, slack=1)


@pytest.mark.parametrize("first", [turning, stretching])
def test_only_one_outcome_raises(first):
    def complex_only(a):
        w = eigvals(a)
        w *= 1j
        return w

    calls = lambda: [(make(),) for make in (first, turning, stretching, turning)]  # noqa: E731
    for function in (complex_only, lambda a: np.floor(eigvals(a))):
        assert_same_outcomes(Interpreted(function), function, calls)
        assert_same_outcomes(jitted(function), function, calls)


@guessing
def test_a_write_before_the_guess_is_made_once():
    def shifted(a):
        a += 1
        return eigvals(a)

    with pytest.raises(NotCompiledError, match="written before"):
        jit(shifted, strict=True)(turning())
    assert_same_outcomes(jit(shifted), shifted, calls)


@guessing
def test_guesses_are_limited():
    with pytest.raises(NotCompiledError, match="only 4 such results"):
        jit(lambda a: [eigvals(a + i) for i in range(5)], strict=True)(turning())


def test_every_sequence_of_outcomes_compiles():
    def function(*matrices):
        return [eigvals(a) for a in matrices]

    def calls():
        for bits in np.ndindex(2, 2, 2, 2):
            yield [(stretching, turning)[bit]() for bit in bits]

    assert_same_outcomes(jitted(function), function, calls)


def test_starting_again_does_not_factorise_again(monkeypatch):
    ufuncs, made = np.linalg._umath_linalg, []
    compiled = jit(lambda a, b: (eigvals(a), eigvals(b)), strict=True)
    compiled(turning(), turning(4))

    def counted(a, original=ufuncs.eigvals, **options):
        made.append(len(a))
        return original(a, **options)

    monkeypatch.setattr(ufuncs, "eigvals", counted)
    compiled(turning(), turning(4))
    assert made == [3, 4]


def test_threads_with_different_outcomes():
    compiled = jit(rebuilt, strict=True)

    def work(make):
        expected = snapshot(rebuilt(make(9)), [])
        for _ in range(200):
            assert_same(snapshot(compiled(make(9)), []), expected, slack=10)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [turning, stretching] * 2))
    assert compiled.cache_info().traces <= 2


def test_errors_show_no_frame_of_ours():
    compiled = jit(lambda a: eigvals(a), strict=True)
    compiled(turning())
    with pytest.raises(np.linalg.LinAlgError) as raised:
        compiled(turning() * np.nan)
    home = Path(tensolve.__file__).parent
    files = [Path(frame.filename) for frame in traceback.extract_tb(raised.tb)]
    assert not any(file.is_relative_to(home) for file in files)


def test_errstate_that_raises_runs_plain():
    compiled = jit(lambda a: eigvals(a) / 0, strict=True)
    compiled(turning())
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        compiled(turning())


@guessing
@pytest.mark.parametrize("make", [stretching, turning])
def test_explain_follows_the_data(make):
    a = make()
    report = jit(written_afterwards).explain(a, measure=True)
    np.testing.assert_array_equal(a, make())
    assert [x["function"] for x in report.to_dict()["library_calls"]] == [
        "numpy.linalg.eigvals"
    ]
    assert ("starts again in another trace" in str(report)) == (make is stretching)


def test_both_outcomes_come_from_the_disk_cache(tmp_path):
    program = """
import numpy as np, tensolve
f = tensolve.jit(lambda a: np.linalg.eigvals(a) * 2, strict=True)
for a in np.array([[[0.0, 1], [-1, 0]], [[1, 1], [0, 2]]]):
    np.testing.assert_array_equal(f(a), f.__wrapped__(a), strict=True)
print(f.cache_info().compiles)
"""
    environment = os.environ | {"TENSOLVE_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", program]
    cold, warm = (int(subprocess.check_output(command, env=environment)) for _ in "12")
    assert cold > warm == 0


@pytest.mark.parametrize("function", [rebuilt, written_afterwards])
def test_on_the_simulated_gpu(function):
    compiled = jit(function, strict=True, device="cuda-sim")
    assert_same_outcomes(compiled, function, lambda: calls()[:4], slack=10)
