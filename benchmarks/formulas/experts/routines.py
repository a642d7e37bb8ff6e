"""All through SciPy's BLAS, so that only one pool of threads is awake."""

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, solve_triangular


def gram(x):
    """The lower triangle of x.T @ x, in Fortran order."""
    if x.flags.f_contiguous:
        return blas.dsyrk(1.0, x, trans=1, lower=1)
    return blas.dsyrk(1.0, x.T, lower=1)


def factor(a, own=False):
    """Cholesky's, of a symmetric matrix. Only its lower triangle has a meaning."""
    a = a if a.flags.f_contiguous else a.T
    return cho_factor(a, lower=True, overwrite_a=own, check_finite=False)[0]


def definite_solve(lower, b):
    return cho_solve((lower, True), b, check_finite=False)


def forward(lower, b):
    return solve_triangular(lower, b, lower=True, check_finite=False)


def log_determinant(lower):
    return 2 * np.log(lower.diagonal()).sum()


def add_to_diagonal(a, values):
    a[np.diag_indices(len(a))] += values
    return a


def times(a, b):
    a, turn_a = (a, 0) if a.flags.f_contiguous else (a.T, 1)
    if b.ndim == 1:
        return blas.dgemv(1.0, a, b, trans=turn_a)
    b, turn_b = (b, 0) if b.flags.f_contiguous else (b.T, 1)
    return blas.dgemm(1.0, a, b, trans_a=turn_a, trans_b=turn_b)


def rank_two_update(a, u, v, x, y):
    """a + outer(u, v) + outer(x, y)"""
    return blas.dgemm(1.0, np.c_[v, y], np.array([u, x]), beta=1.0, c=a.T).T
