"""Library work that the pool's threads share."""

import numpy as np
import pytest

from tensolve.runtime.linalg import factors, large
from tensolve.runtime.parts import share, slices


def test_each_part_runs_once():
    out = np.zeros(1000)
    share(lambda part: np.add(out[part], 1, out=out[part]), slices(len(out), 7))
    assert (out == 1).all()


def test_an_error_in_any_part_reaches_the_caller():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        share(lambda x: np.ones(10000) / x, [1, 2, 3, 0, 4])


@pytest.mark.parametrize("kind", ["definite", "general", "lower", "upper", "complex"])
def test_solves_and_inverses_in_blocks(kind):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 250, 250))
    a += 50 * np.eye(250)
    forms = {"definite": a @ a.T, "lower": np.tril(a), "upper": np.triu(a)}
    a = forms.get(kind, a + 1j * b if kind == "complex" else a)
    made, b = factors.factorise(a, False), b.astype(a.dtype)
    np.testing.assert_allclose(a @ factors.solve(*made, b, False, False), b, 0, 1e-9)
    np.testing.assert_allclose(factors.solve(*made, b, True, True) @ a, b, 0, 1e-9)
    np.testing.assert_allclose(
        a @ factors.invert(*made, a.dtype.name), np.eye(250), 0, 1e-9
    )
    if kind != "complex":
        form = b.T @ np.linalg.solve(a.T, b)
        for is_diagonal, wanted in enumerate([form, form.diagonal()[:, None]]):
            found = factors.quadratic_form(*made, b, True, bool(is_diagonal))
            np.testing.assert_allclose(found, wanted, 0, 1e-9)


def test_a_quadratic_form_that_cancels_is_left_to_the_written_order():
    turn = np.kron(np.eye(20), [[0, 1.0], [-1, 0]])
    sides = np.random.default_rng(0).normal(size=(40, 30))
    made = factors.factorise(turn, False)
    assert np.isnan(factors.quadratic_form(*made, sides, False, True)).all()


@pytest.mark.parametrize("upper", [False, True])
def test_a_large_cholesky_factor_is_numpys(upper):
    root = np.random.default_rng(0).normal(size=(530, 600))
    a = root @ root.T
    a[(3, 500) if not upper else (500, 3)] = np.nan
    found, wanted = large.cholesky(a, upper), np.linalg.cholesky(a, upper=upper)
    np.testing.assert_allclose(found, wanted, 0, 1e-11)
    with pytest.raises(np.linalg.LinAlgError):
        large.cholesky(root.T @ root, upper)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_a_solve_for_many_sides_is_numpys(dtype):
    b = np.random.default_rng(0).normal(size=(5000, 40)).astype(dtype).T
    a = b[:, :40].copy()
    found, wanted = large.solve(a, b), np.linalg.solve(a, b)
    assert (found.dtype, found.strides) == (wanted.dtype, wanted.strides)
    np.testing.assert_allclose(found, wanted, 1e-6, 1e-9)
    a[:, 7] = 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        large.solve(a, b)
