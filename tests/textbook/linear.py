"""Dense and sparse linear algebra, written as loops."""

import math

import numpy as np

from tests.textbook.inputs import definite, graph, noise, program


@program(lambda n: (noise(n, n), noise(n)))
def gauss_with_pivoting(a, b):
    a, b, n = a.copy(), b.copy(), len(b)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if a[p, k] == 0:
            raise ValueError("singular matrix")
        if p != k:
            a[[k, p]] = a[[p, k]]
            b[k], b[p] = b[p], b[k]
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            b[i] -= factor * b[k]
    x = np.zeros(n)
    for i in reversed(range(n)):
        x[i] = (b[i] - np.dot(a[i, i + 1 :], x[i + 1 :])) / a[i, i]
    return x


@program(lambda n: (definite(n),))
def cholesky_with_sums(a):
    n = a.shape[0]
    low = np.zeros_like(a)
    for i in range(n):
        for j in range(i + 1):
            s = sum(low[i][k] * low[j][k] for k in range(j))
            if i == j:
                low[i][j] = math.sqrt(a[i][i] - s)
            else:
                low[i][j] = (a[i][j] - s) / low[j][j]
    return low


@program(lambda n: (noise(n + 5, n),))
def gram_schmidt(a):
    m, n = a.shape
    q, r = np.zeros((m, n)), np.zeros((n, n))
    for j in range(n):
        v = a[:, j]
        for i in range(j):
            r[i, j] = q[:, i] @ v
            v = v - r[i, j] * q[:, i]
        r[j, j] = np.linalg.norm(v)
        q[:, j] = v / r[j, j]
    return q, r


@program(lambda n: (np.abs(definite(n)), 3 * n))
def power_iteration(a, most):
    v = np.ones(a.shape[1])
    previous = None
    for _ in range(most):
        w = a.dot(v)
        value = np.linalg.norm(w)
        v = w / value
        if previous is not None and abs(value - previous) < 1e-3:
            break
        previous = value
    return value, v


def givens(a, b):
    if b == 0:
        return 1.0, 0.0
    r = math.hypot(a, b)
    return a / r, b / r


@program(lambda n: (noise(n + 2, n),))
def qr_by_rotations(r):
    rows, columns = r.shape
    for j in range(columns):
        for i in range(rows - 1, j, -1):
            c, s = givens(r[i - 1, j], r[i, j])
            rotation = np.array([[c, s], [-s, c]])
            r[i - 1 : i + 1, j:] = rotation @ r[i - 1 : i + 1, j:]


@program(lambda n: (noise(n + 4, n),))
def covariance(data):
    n, m = data.shape
    data -= np.mean(data, axis=0)
    cov = np.zeros((m, m), dtype=data.dtype)
    for i in range(m):
        cov[i:m, i] = cov[i, i:m] = data[:, i] @ data[:, i:m] / (n - 1.0)
    return cov


@program(lambda n: (0.5 ** np.arange(1.0, n + 1),))
def durbin(r):
    y = np.empty_like(r)
    alpha, beta = -r[0], 1.0
    y[0] = -r[0]
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


@program(lambda n: (*graph(n), noise(3 * n), noise(n)))
def sparse_rows_by_slices(indptr, indices, data, x):
    y = np.empty(indptr.size - 1, data.dtype)
    for i in range(indptr.size - 1):
        columns = indices[indptr[i] : indptr[i + 1]]
        y[i] = data[indptr[i] : indptr[i + 1]] @ x[columns]
    return y


@program(lambda n: (np.round(noise(n, n + 1)),))
def dense_to_sparse(a):
    data, indices, indptr = [], [], [0]
    for row in a:
        for j, value in enumerate(row):
            if value != 0:
                data.append(value)
                indices.append(j)
        indptr.append(len(data))
    return np.array(data), np.array(indices), np.array(indptr)


@program(lambda n: (np.array([[1, 1], [1, 0]]), 2 * n))
def matrix_power_by_squaring(m, exponent):
    result = np.eye(2, dtype=m.dtype)
    while exponent:
        if exponent & 1:
            result = result @ m % 1_000_003
        m = m @ m % 1_000_003
        exponent >>= 1
    return result


@program(lambda n: (*graph(n), 0.85))
def pagerank(indptr, indices, damping):
    n = len(indptr) - 1
    rank = np.full(n, 1 / n)
    while True:
        new = np.full(n, (1 - damping) / n)
        for u in range(n):
            start, stop = indptr[u], indptr[u + 1]
            for v in indices[start:stop]:
                new[v] += damping * rank[u] / (stop - start)
        if np.abs(new - rank).sum() < 1e-6:
            return new
        rank = new


@program(lambda n: (noise(n, 3), noise(n + 1, 3)))
def pairwise_distances(x, y):
    return np.array([[np.sqrt(np.sum((p - q) ** 2)) for q in y] for p in x])
