"""Small matrices are factorised by compiled code, with NumPy's outcome."""

import warnings

import numpy as np
import pytest
from numpy import linalg

from tensolve import grad, jit
from tensolve.graph import factorisations
from tests.control_oracle import assert_same_calls
from tests.passes import assert_stages_agree


def definite(a):
    return a + 3 * a.shape[-1] * np.eye(a.shape[-1], dtype=a.dtype)


FUNCTIONS = {
    "inv": lambda a, b: linalg.inv(a),
    "solve": lambda a, b: linalg.solve(a.mT, b[0]),
    "solve many": lambda a, b: linalg.solve(a, b.T),
    "det": lambda a, b: linalg.det(a),
    "slogdet": lambda a, b: np.array(linalg.slogdet(a)),
    "lower": lambda a, b: linalg.cholesky(definite(a)),
    "upper": lambda a, b: linalg.cholesky(definite(a), upper=True),
}


@pytest.fixture
def redone(monkeypatch):
    """How many matrices NumPy was given each time."""
    counts, results = [], factorisations._results

    def counting(function, upper, matrices, *sides):
        counts.append(len(matrices))
        return results(function, upper, matrices, *sides)

    monkeypatch.setattr(factorisations, "_results", counting)
    return counts


def in_a_loop(step):
    return lambda stack, b: np.array([step(a, b) for a in stack])


def makers(n, dtype):
    """Usual matrices, then ones that need a swap, are singular, or are not finite."""
    rng = np.random.default_rng(n)
    usual, b = rng.standard_normal((20, n, n)), rng.standard_normal((2, n))
    if dtype in "FD":
        usual = usual + 1j * usual[::-1]
    odd = [np.eye(n)[::-1], np.zeros((n, n)), np.ones((n, n)), -99 * np.eye(n)]
    odd += [np.arange(n * n).reshape(n, n) / 10]
    odd += [np.eye(n) * x for x in (1e-30, 1e30, np.finfo(dtype).smallest_subnormal)]
    odd += [np.where(np.eye(n)[::-1], x, usual[0]) for x in (np.nan, np.inf)]
    stacks = [usual, *(np.concatenate([usual, [a]]) for a in odd)]
    return [lambda x=x: (x.astype(dtype), b.astype(dtype)) for x in stacks]


def assert_compiled(function, calls, redone, **options):
    """LAPACK sees nothing of the first call, and at most one matrix of another."""
    compiled = jit(function, strict=True, **options)
    assert "'compiled " in str(compiled.explain(*calls[0]()).to_dict()["library_calls"])
    assert_same_calls(compiled, function, calls[:1], slack=30)
    assert not redone
    assert_same_calls(compiled, function, calls[1:], slack=30)
    assert set(redone) == {1}


@pytest.mark.parametrize(
    ("n", "dtype"), [(1, "d"), (2, "D"), (3, "f"), (7, "F"), (16, "d")]
)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_stacks(name, n, dtype, redone):
    assert_compiled(FUNCTIONS[name], makers(n, dtype), redone)


@pytest.mark.parametrize(("n", "dtype"), [(3, "d"), (9, "D")])
@pytest.mark.parametrize("name", ["inv", "solve", "slogdet", "lower"])
def test_in_a_loop(name, n, dtype, redone):
    assert_compiled(in_a_loop(FUNCTIONS[name]), makers(n, dtype), redone)


@pytest.mark.parametrize("name", ["inv", "solve many", "det", "upper"])
def test_lone_matrices(name, redone):
    compiled, rng = jit(FUNCTIONS[name], strict=True), np.random.default_rng(0)
    for n in (5, 9, 15, 16):
        given = rng.standard_normal((n, n)), rng.standard_normal((3, n))
        assert_same_calls(compiled, FUNCTIONS[name], [lambda x=given: x], slack=30)
    assert not redone


@pytest.mark.parametrize(("n", "dtype"), [(2, "D"), (7, "d")])
@pytest.mark.parametrize("name", ["solve", "slogdet", "lower"])
def test_on_a_gpu(name, n, dtype, redone):
    calls = makers(n, dtype)
    assert_compiled(FUNCTIONS[name], [*calls[:3], calls[-2]], redone, device="cuda-sim")


def test_in_a_loop_on_a_gpu():
    function = in_a_loop(FUNCTIONS["solve"])
    compiled = jit(function, strict=True, device="cuda-sim")
    assert_same_calls(compiled, function, makers(2, "d")[:3:2], slack=10)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: linalg.solve(a[:, :1], a[:1, ::-1, :, :2]),
        lambda a: linalg.solve(a[0, 0], a.transpose(1, 0, 3, 2)),
        lambda a: linalg.inv(a[::2, ::-2]),
        lambda a: linalg.det(a[a[..., 0, 0] > 0]),
        lambda a: linalg.det(a[:0]),
        lambda a: linalg.slogdet((9 * a).astype(np.int8))[1],
        lambda a: linalg.solve(a.astype("f"), a),
        lambda a: linalg.solve(a, a + 1j) + linalg.solve(a + 1j, a),
        lambda a: linalg.cholesky(np.where(np.tri(3), definite(a), np.nan)),
    ],
)
def test_layouts_and_dtypes(function):
    a = np.random.default_rng(0).standard_normal((5, 11, 3, 3))
    assert_same_calls(jit(function, strict=True), function, [lambda: (a,)], slack=30)


def test_a_stack_in_a_loop():
    def newton(a, steps):
        x = a.copy()
        for _ in range(steps):
            x = (x + linalg.inv(x).mT) / 2
        return x

    calls = [lambda make=make: (make()[0], 40) for make in makers(3, "d")[:3]]
    assert_same_calls(jit(newton, strict=True), newton, calls, slack=30)


def test_the_gradient_of_a_determinant(redone):
    a = np.random.default_rng(0).standard_normal((9, 3, 3))
    a[4, 0] = a[4, 1]
    found = grad(lambda x: linalg.det(x).sum())(a)
    np.testing.assert_allclose(found[:, 0], np.cross(a[:, 1], a[:, 2]), atol=1e-13)
    assert set(redone) == {1}


def test_the_evaluator_agrees():
    assert_stages_agree(FUNCTIONS["solve many"], *makers(3, "d")[0]())


def then_arithmetic(a, b):
    return linalg.inv(a) @ b * 2, linalg.det(a) + 1


def solved_in_a_loop(a, b):
    for k in range(len(b) * 9):
        b = linalg.solve(a + k, b)
    return b


@pytest.mark.parametrize("function", [then_arithmetic, solved_in_a_loop])
@pytest.mark.parametrize("spoiler", [np.nan, np.inf])
@pytest.mark.parametrize("rows", [2, 12])
def test_flags_from_a_factorisation_restart_a_call_only_once(function, spoiler, rows):
    a, b = np.eye(rows), np.ones(rows)
    a[0, 1] = spoiler
    with warnings.catch_warnings(record=True, action="always"):
        np.testing.assert_equal(jit(function, strict=True)(a, b), function(a, b))
