import numpy as np
from scipy.linalg import blas, lu_factor, lu_solve

from benchmarks.formulas.experts.routines import (
    add_to_diagonal,
    definite_solve,
    factor,
    forward,
    gram,
    rank_two_update,
    times,
)


def image_restoration(H, y, v, u, weight):
    start, small = v - u, add_to_diagonal(gram(H.T), weight)
    residual = y - times(H, start)
    return start + times(H.T, definite_solve(factor(small, own=True), residual))


def separable_blur(A, B, image):
    return A @ image @ B.T


def separable_deblur(A, B, image):
    return np.linalg.solve(B, np.linalg.solve(A, image).T).T


def randomized_inversion(X, A, S):
    AS = times(A, S)
    lower = factor(times(S.T, AS), own=True)
    U, V = forward(lower, S.T), forward(lower, AS.T)
    VX = times(V, X)
    half = 0.5 * times(add_to_diagonal(times(VX, V.T), 1.0), U) - VX
    sides = np.vstack([U, half]), np.vstack([half, U])
    return blas.dgemm(1.0, *sides, beta=1.0, c=X.T, trans_a=1)


def bfgs_update(H, s, y):
    rho, image = 1 / (y @ s), times(H, y)
    half = rho * (0.5 * (1 + rho * (y @ image)) * s - image)
    return rank_two_update(H, s, half, half, s)


def householder_similarity(A, v):
    u = -2 * v / (v @ v)
    right, left = times(A, v), times(A.T, v)
    return rank_two_update(A, u, left, right + (v @ right) * u, u)


def classical_scaling(D):
    B = D * D
    rows, columns = B.mean(axis=1), B.mean(axis=0)
    B -= (rows - rows.mean())[:, None]
    B -= columns
    B *= -0.5
    return B


def interior_point_step(A, w, b, c):
    lower = factor(gram((A * np.sqrt(w)).T), own=True)
    return w * (times(A.T, definite_solve(lower, b)) - c)


def regulator_gain(A, B, P, R):
    BP = times(B.T, P)
    return definite_solve(factor(R + times(BP, B), own=True), times(BP, A))


def influence_line(K):
    return definite_solve(factor(K), np.eye(1, len(K))[0])


def condensed_load(K, B, v):
    return definite_solve(factor(K), times(B, v))


def gauss_seidel(A, b, x):
    for _ in range(5):
        above = blas.dtrmv(A.T, x, lower=1, trans=1, diag=1) - x
        x = blas.dtrsv(A.T, b - above, trans=1)
    return x


def backward_euler(A, u, dt, steps):
    factors = lu_factor(add_to_diagonal(dt * A, 1.0), check_finite=False)
    for _ in range(steps):
        u = lu_solve(factors, u, check_finite=False)
    return u


def product_rule(A, B, C, dB, dC):
    return A @ (dB @ C + B @ (dC + C))


def element_displacements(K, f):
    return np.linalg.solve(K, f)
