"""Formulas with structure: the plan that wins, and NumPy's outcome where unsafe."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError, cholesky, inv, pinv, slogdet, solve

import tensolve
from tests.plan.reorder.harness import normal


def definite(n):
    (root,) = normal((n, n))
    return root @ root.T / n + np.eye(n)


def centred(D):
    J = np.eye(len(D)) - np.ones(D.shape) / len(D)
    return J @ D @ J


def ridge(H, y):
    return inv(H.T @ H + 0.1 * np.eye(H.shape[1])) @ H.T @ y


def density(S, v):
    return v @ inv(S) @ v + slogdet(S)[1]


def stepping(A, u, steps):
    for _ in range(steps):
        u = solve(A, u)
    return u


S, (A, B, v) = definite(300), normal((300, 300), (300, 300), 300)
P, Q = definite(20), definite(15)

# Each has the least gain that the cost model should see in it.
FORMULAS = {
    "kronecker": (lambda P, Q, X: np.kron(P, Q) @ X, (P, Q, A), 1.5),
    "kronecker_solve": (lambda P, Q, v: solve(np.kron(P, Q), v), (P, Q, v), 3),
    "triangle": (lambda S, v: inv(np.tril(S)) @ v, (S, v), 10),
    "cholesky": (lambda S, v: solve(cholesky(S), v), (S, v), 10),
    "low_rank_on_both_sides": (centred, (A,), 5),
    "identity_less_a_number": (
        lambda A, S: (np.eye(len(A)) - 1 / len(A)) @ A,
        (A, S),
        3,
    ),
    "root_of_a_diagonal": (
        lambda A, S: inv(np.sqrt(np.diag(np.diag(S)))) @ A,
        (A, S),
        10,
    ),
    "woodbury": (ridge, tuple(normal((40, 600), 40)), 50),
    "block": (lambda A, S: (A @ S @ A.T + S)[:10, :10], (A, S), 10),
    "column": (lambda S: inv(S)[:, 0], (S,), 3),
    "one_factorisation": (density, (S, v), 4),
    "common_factor": (lambda S, A, B: S @ A + S @ B, (S, A, B), 1.5),
    "solve_then_product": (lambda S, B, v: solve(S, B) @ v, (S, B, v), 3),
    "pseudoinverse": (lambda A, v: pinv(A) @ v, (A[:, :100].copy(), v), 5),
}


def outcome(function, args):
    with np.errstate(all="ignore"):
        try:
            return function(*args)
        except LinAlgError as error:
            return str(error)


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, str):
        assert found == expected
    else:
        peak = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max()
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9 * peak)


@pytest.mark.parametrize("name", FORMULAS)
def test_the_structure_is_used_and_a_nan_spreads_as_written(name):
    function, args, gain = FORMULAS[name]
    jitted = tensolve.jit(function, strict=True)
    assert_same(jitted(*args), function(*args))
    (decision,) = jitted.explain(*args).to_dict()["orders"]
    written, planned = (x["value"] for x in decision["candidates"])
    assert gain * planned < written

    spoilt = args[0].copy(), *args[1:]
    spoilt[0][12, 3] = np.nan
    assert_same(outcome(jitted, spoilt), outcome(function, spoilt))


@pytest.mark.parametrize(
    "name", ["kronecker_solve", "triangle", "column", "one_factorisation"]
)
def test_a_singular_matrix_raises(name):
    function, (matrix, *rest), _ = FORMULAS[name]
    matrix = matrix.copy()
    matrix[5] = 0
    with pytest.raises(LinAlgError, match="Singular"):
        tensolve.jit(function, strict=True)(matrix, *rest)


@pytest.mark.parametrize("columns", [200, 300, 400])
def test_a_trace_forms_no_product_whichever_side_is_longer(columns):
    def dependence(K, L):
        J = np.eye(len(K)) - 1 / len(K)
        return np.trace(J @ K @ J @ L)

    (L,), jitted = normal((300, columns)), tensolve.jit(dependence, strict=True)
    assert_same(jitted(S, L), dependence(S, L))
    (decision,) = jitted.explain(S, L).to_dict()["orders"]
    written, planned = (x["value"] for x in decision["candidates"])
    assert 5 * planned < written


@pytest.mark.parametrize(
    "function",
    [
        lambda P, w, v: pinv(np.kron(P, np.diag(w[:15]))) @ v,
        lambda P, w, v: pinv(np.diag(w)) @ v,
    ],
)
def test_a_pseudoinverse_drops_a_tiny_weight(function):
    weights = np.ones(300)
    weights[4] = 1e-18
    args = P, weights, v
    assert_same(tensolve.jit(function, strict=True)(*args), function(*args))


def test_a_determinant_whose_base_is_rounded_away_is_numpys():
    def volume(u):
        return slogdet(np.eye(len(u)) + np.outer(u, u[::-1]))[1]

    assert_same(tensolve.jit(volume, strict=True)(v * 1e12), volume(v * 1e12))


@pytest.mark.parametrize(
    "squares",
    [
        lambda R: np.diag(R.T @ R),
        lambda R: (R**2).sum(axis=0),
        lambda R: (R * R).sum(axis=0),
        lambda R: np.einsum("ij,ij->j", R, R),
    ],
)
def test_a_small_residual_keeps_its_digits_beside_a_large_one(squares):
    def residuals(X, W, Y):
        return squares(X @ W - Y)

    X, W = A[:, :4] * 1e4, B[:4]
    Y = X @ W + S
    Y[:, 0] = 1e8
    found = tensolve.jit(residuals, strict=True)(X, W, Y)
    np.testing.assert_allclose(found, residuals(X, W, Y), 1e-9)


def test_a_redo_reads_one_rounding_of_a_value_on_both_sides_of_an_inverse():
    def twice(X, C, E):
        shift = 1e-4 * np.eye(len(X))
        T = inv(X @ X.T + shift) @ X @ C
        return (inv(T @ T.T + shift) @ T @ E).sum(axis=0)

    args = A[:90, :12].copy(), B[:12, :2] @ B[:2, :12], S[:12, :12].copy()
    wanted = twice(*args)
    found = tensolve.jit(twice, strict=True)(*args)
    np.testing.assert_allclose(found, wanted, 0, 1e-5 * np.abs(wanted).max())


def test_the_rank_of_a_reordered_matrix_is_that_of_the_written_one():
    def ranks(U, V):
        low = inv(U @ U.T + 1e-3 * np.eye(len(U))) @ U @ V
        return np.linalg.matrix_rank(low), np.linalg.lstsq(low, V[0])[2]

    args = A[:, :12].copy(), B[:12]
    assert tensolve.jit(ranks, strict=True)(*args) == ranks(*args)


def test_a_pseudoinverse_of_deficient_rank_is_numpys():
    function, (tall, v), _ = FORMULAS["pseudoinverse"]
    tall = np.hstack([tall, tall[:, :1]])
    assert_same(tensolve.jit(function, strict=True)(tall, v), function(tall, v))


def test_a_loop_factorises_its_matrix_once(monkeypatch):
    from tensolve.runtime.linalg import lapack

    orders, factorise = [], lapack.cholesky
    monkeypatch.setattr(
        lapack, "cholesky", lambda x: orders.append(len(x)) or factorise(x)
    )
    jitted = tensolve.jit(stepping, strict=True)
    assert_same(jitted(S, v, 30), stepping(S, v, 30))
    assert orders == [300]


def test_a_sum_of_products_has_no_negative_zeros():
    def doubled_square(row, scale, column):
        outer = (row.T * scale) @ column.T
        square = outer @ outer
        doubled = square + square
        return doubled, doubled @ column

    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(1, 530)), np.zeros(1, int), rng.normal(size=(530, 1))
    doubled, _ = tensolve.jit(doubled_square, strict=True)(*arguments)
    assert not np.signbit(doubled).any()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda A, B: np.tril(A) @ B,
        lambda A, B: np.triu(A, 2) @ B,
        lambda A, B: np.tril(A).T @ B,
        lambda A, B: B.T @ np.triu(A),
    ],
)
def test_a_product_skips_the_zeros_of_a_triangle_unless_they_meet_infinity(
    function, dtype
):
    A, B = (np.round(x * 4).astype(dtype) for x in normal((531, 531), (531, 301)))
    A[100:300], B[:, 48:200] = 0, 0
    jitted = tensolve.jit(function, strict=True)
    np.testing.assert_array_equal(jitted(A, B), function(A, B))
    A[:, -50:] = A[-50:] = 0
    for row in 0, -1:
        spoilt = B.copy()
        spoilt[row, 3] = np.inf
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(jitted(A, spoilt), function(A, spoilt))
