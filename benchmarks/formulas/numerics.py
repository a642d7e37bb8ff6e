"""Optimisation, imaging, control and iterative solvers."""

import numpy as np
from numpy.linalg import inv, solve


def image_restoration(H, y, v, u, weight):
    n = H.shape[1]
    return inv(H.T @ H + weight * np.eye(n)) @ (H.T @ y + weight * (v - u))


def separable_blur(A, B, image):
    return (np.kron(A, B) @ image.ravel()).reshape(len(A), len(B))


def separable_deblur(A, B, image):
    return solve(np.kron(A, B), image.ravel()).reshape(image.shape)


def randomized_inversion(X, A, S):
    unit = np.eye(len(A))
    P = S @ inv(S.T @ A @ S) @ S.T
    return P + (unit - P @ A) @ X @ (unit - A @ P)


def bfgs_update(H, s, y):
    unit, rho = np.eye(len(s)), 1 / (y @ s)
    left, right = unit - rho * np.outer(s, y), unit - rho * np.outer(y, s)
    return left @ H @ right + rho * np.outer(s, s)


def householder_similarity(A, v):
    Q = np.eye(len(v)) - 2 * np.outer(v, v) / (v @ v)
    return Q @ A @ Q


def classical_scaling(D):
    n = len(D)
    J = np.eye(n) - np.ones((n, n)) / n
    return -0.5 * J @ D**2 @ J


def interior_point_step(A, w, b, c):
    W = np.diag(w)
    return W @ (A.T @ inv(A @ W @ A.T) @ b - c)


def regulator_gain(A, B, P, R):
    return inv(R + B.T @ P @ B) @ B.T @ P @ A


def influence_line(K):
    return inv(K)[:, 0]


def condensed_load(K, B, v):
    return solve(K, B) @ v


def gauss_seidel(A, b, x):
    L, U = np.tril(A), np.triu(A, 1)
    for _ in range(5):
        x = inv(L) @ (b - U @ x)
    return x


def backward_euler(A, u, dt, steps):
    for _ in range(steps):
        u = solve(np.eye(len(u)) + dt * A, u)
    return u


def product_rule(A, B, C, dB, dC):
    return A @ dB @ C + A @ B @ dC + A @ B @ C


def element_displacements(K, f):
    return inv(K) @ f
