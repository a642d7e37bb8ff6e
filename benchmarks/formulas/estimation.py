"""Least squares, filters and Gaussian models."""

import numpy as np
from numpy.linalg import cholesky, inv, pinv, slogdet, solve


def tikhonov(A, G, b, alpha):
    return inv(A.T @ A + alpha**2 * G.T @ G) @ A.T @ b


def weighted_least_squares(X, w, y):
    W = np.diag(w)
    return inv(X.T @ W @ X) @ X.T @ W @ y


def generalised_least_squares(X, S, y):
    return inv(X.T @ inv(S) @ X) @ X.T @ inv(S) @ y


def wide_ridge(X, y, penalty):
    return solve(X.T @ X + penalty * np.eye(X.shape[1]), X.T @ y)


def least_norm(A, b):
    return pinv(A) @ b


def leverages(X):
    return np.diag(X @ inv(X.T @ X) @ X.T)


def minimum_variance_portfolio(S, mu, target):
    precision, ones = inv(S), np.ones(len(mu))
    a, b, c = ones @ precision @ ones, ones @ precision @ mu, mu @ precision @ mu
    mix = (c - b * target) * precision @ ones + (a * target - b) * precision @ mu
    return mix / (a * c - b**2)


def kalman_correction(x, P, H, R, z):
    K = P @ H.T @ inv(H @ P @ H.T + R)
    return x + K @ (z - H @ x), (np.eye(len(x)) - K @ H) @ P


def information_filter(P, H, r, innovation):
    weights = inv(np.diag(r))
    return inv(inv(P) + H.T @ weights @ H) @ H.T @ weights @ innovation


def marginal_prediction(F, P, Q, k):
    return (F @ P @ F.T + Q)[:k, :k]


def gaussian_log_density(S, x):
    return -0.5 * (x @ inv(S) @ x + slogdet(S)[1] + len(x) * np.log(2 * np.pi))


def gaussian_divergence(S, T, shift):
    ratio = slogdet(T)[1] - slogdet(S)[1]
    return 0.5 * (np.trace(inv(T) @ S) + shift @ inv(T) @ shift - len(S) + ratio)


def factor_model_likelihood(W, noise, x):
    S = W @ W.T + np.diag(noise)
    return -0.5 * (x @ solve(S, x) + slogdet(S)[1])


def mahalanobis(X, S):
    return np.sum(X @ inv(S) * X, axis=1)


def process_mean(K, Ks, y, noise):
    L = cholesky(K + noise * np.eye(len(K)))
    return Ks.T @ solve(L.T, solve(L, y))


def process_variance(K, Ks, noise):
    V = solve(cholesky(K + noise * np.eye(len(K))), Ks)
    return 1 - np.diag(V.T @ V)


def correlated_samples(A, Z):
    return np.tril(A) @ Z
