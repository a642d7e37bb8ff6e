import numpy as np
from scipy.linalg import blas

from benchmarks.formulas.experts.routines import (
    add_to_diagonal,
    definite_solve,
    factor,
    forward,
    gram,
    log_determinant,
    times,
)


def tikhonov(A, G, b, alpha):
    normal = blas.dsyrk(alpha**2, G.T, beta=1.0, c=gram(A), lower=1, overwrite_c=1)
    return definite_solve(factor(normal, own=True), times(A.T, b))


def weighted_least_squares(X, w, y):
    normal = gram(X * np.sqrt(w)[:, None])
    return definite_solve(factor(normal, own=True), times(X.T, w * y))


def generalised_least_squares(X, S, y):
    lower = factor(S)
    V = forward(lower, X)
    return definite_solve(factor(gram(V), own=True), times(V.T, forward(lower, y)))


def wide_ridge(X, y, penalty):
    small = add_to_diagonal(gram(X.T), penalty)
    return times(X.T, definite_solve(factor(small, own=True), y))


def least_norm(A, b):
    return wide_ridge(A, b, 0.0)


def leverages(X):
    V = forward(factor(gram(X), own=True), X.T)
    return np.einsum("ij,ij->j", V, V)


def minimum_variance_portfolio(S, mu, target):
    u, v = definite_solve(factor(S), np.column_stack([np.ones(len(mu)), mu])).T
    a, b, c = u.sum(), v.sum(), (mu * v).sum()
    return ((c - b * target) * u + (a * target - b) * v) / (a * c - b**2)


def kalman_correction(x, P, H, R, z):
    HP = times(H, P)
    lower = factor(times(HP, H.T) + R, own=True)
    V = forward(lower, HP)
    mean = x + times(V.T, forward(lower, z - times(H, x)))
    return mean, blas.dgemm(-1.0, V, V, beta=1.0, c=P.T, trans_a=1)


def information_filter(P, H, r, innovation):
    HP = times(H, P)
    lower = factor(add_to_diagonal(times(HP, H.T), r), own=True)
    return times(HP.T, definite_solve(lower, innovation))


def marginal_prediction(F, P, Q, k):
    return times(times(F[:k], P), F[:k].T) + Q[:k, :k]


def gaussian_log_density(S, x):
    lower = factor(S)
    z = forward(lower, x)
    return -0.5 * (z @ z + log_determinant(lower) + len(x) * np.log(2 * np.pi))


def gaussian_divergence(S, T, shift):
    ours, theirs = factor(S), factor(T)
    V, z = forward(theirs, np.triu(ours.T).T), forward(theirs, shift)
    ratio = log_determinant(theirs) - log_determinant(ours)
    return 0.5 * (np.einsum("ij,ij->", V, V) + z @ z - len(S) + ratio)


def factor_model_likelihood(W, noise, x):
    lower = factor(add_to_diagonal(gram(W / np.sqrt(noise)[:, None]), 1.0), own=True)
    z = forward(lower, times(W.T, x / noise))
    volume = log_determinant(lower) + np.log(noise).sum()
    return -0.5 * (x @ (x / noise) - z @ z + volume)


def mahalanobis(X, S):
    V = forward(factor(S), X.T)
    return np.einsum("ij,ij->j", V, V)


def process_mean(K, Ks, y, noise):
    lower = factor(add_to_diagonal(K.copy(), noise), own=True)
    return times(Ks.T, definite_solve(lower, y))


def process_variance(K, Ks, noise):
    V = forward(factor(add_to_diagonal(K.copy(), noise), own=True), Ks)
    return 1 - np.einsum("ij,ij->j", V, V)


def correlated_samples(A, Z):
    return blas.dtrmm(1.0, A.T, Z.T, side=1).T
