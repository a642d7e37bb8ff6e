"""Dense linear algebra and solvers, mostly as loops over slices."""

import numpy as np


def scaled_product(alpha, beta, c, a, b):
    c[:] = alpha * a @ b + beta * c


def normal_product(a, x):
    return (a @ x) @ a


def both_sides(a, left, right):
    return left @ a, a @ right


def two_matrices(alpha, beta, a, b, x):
    return alpha * a @ x + beta * b @ x


def rank_two_step(alpha, a, u, v, x, y, w):
    a += np.outer(u, v) + np.outer(v, u)
    x += alpha * y @ a + u
    w += alpha * a @ x


def basis_change(a, basis):
    rows, columns, depth = a.shape
    stacked = np.reshape(a, (rows, columns, 1, depth))
    a[:] = np.reshape(stacked @ basis, (rows, columns, depth))


def cholesky_by_rows(a):
    a[0, 0] = np.sqrt(a[0, 0])
    for i in range(1, a.shape[0]):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] -= np.dot(a[i, :i], a[i, :i])
        a[i, i] = np.sqrt(a[i, i])


def doolittle(a, b):
    n = a.shape[0]
    x, y = np.zeros_like(b), np.zeros_like(b)
    for i in range(n):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, n):
            a[i, j] -= a[i, :i] @ a[:i, j]
    for i in range(n):
        y[i] = b[i] - a[i, :i] @ y[:i]
    for i in range(n - 1, -1, -1):
        x[i] = (y[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x


def elimination(a):
    n = len(a)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        a[[k, pivot]] = a[[pivot, k]]
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


def gram_schmidt(a):
    q, r = np.zeros_like(a), np.zeros((a.shape[1], a.shape[1]), dtype=a.dtype)
    for k in range(a.shape[1]):
        r[k, k] = np.sqrt(np.dot(a[:, k], a[:, k]))
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, a.shape[1]):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return q, r


def levinson(r):
    y = np.empty_like(r)
    reflection, error = -r[0], 1.0
    y[0] = reflection
    for k in range(1, r.shape[0]):
        error *= 1.0 - reflection * reflection
        reflection = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / error
        y[:k] += reflection * np.flip(y[:k])
        y[k] = reflection
    return y


def forward_substitution(low, x, b):
    for i in range(x.shape[0]):
        x[i] = (b[i] - low[i, :i] @ x[:i]) / low[i, i]


def rank_k_update(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


def rank_2k_update(alpha, beta, c, a, b):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += (
                a[: i + 1, k] * alpha * b[i, k] + b[: i + 1, k] * alpha * a[i, k]
            )


def symmetric_product(alpha, beta, c, a, b):
    above = np.empty(c.shape[1], dtype=c.dtype)
    c *= beta
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[:i, j] += alpha * b[i, j] * a[i, :i]
            above[j] = b[:i, j] @ a[i, :i]
        c[i, :] += alpha * b[i, :] * a[i, i] + alpha * above


def triangular_product(alpha, a, b):
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])
    b *= alpha


def correlations(data):
    count, m = data.shape
    spread = np.std(data, axis=0)
    spread[spread <= 0.1] = 1.0
    data -= np.mean(data, axis=0)
    data /= np.sqrt(count) * spread
    out = np.eye(m, dtype=data.dtype)
    for i in range(m - 1):
        out[i + 1 : m, i] = out[i, i + 1 : m] = data[:, i] @ data[:, i + 1 : m]
    return out


def resolvent_moments(blocks, probe, points):
    n, slabs = blocks.shape[1], len(blocks) - 1
    zeroth = np.zeros(probe.shape, dtype=np.complex128)
    first = np.zeros(probe.shape, dtype=np.complex128)
    for z in points:
        matrix = np.zeros((n, n), dtype=np.complex128)
        for k in range(slabs + 1):
            matrix += np.power(z, slabs / 2 - k) * blocks[k]
        x = np.linalg.solve(matrix, probe)
        if abs(z) < 1.0:
            x = -x
        zeroth += x
        first += z * x
    return zeroth, first


def self_energies(neighbours, coupling, green, phonon, sigma):
    for k in range(green.shape[0]):
        for e in range(green.shape[1]):
            for w in range(phonon.shape[0]):
                for a in range(neighbours.shape[0]):
                    for b in range(neighbours.shape[1]):
                        for i in range(phonon.shape[-1]):
                            if e - w >= 0:
                                g = green[k, e - w, neighbours[a, b]]
                                scaled = coupling[a, b, i] * phonon[w, a, b, i]
                                sigma[k, e, a] += g @ coupling[a, b, i] @ scaled
