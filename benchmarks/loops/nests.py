"""Loop nests in the style of textbooks, where the dependences decide the speed.

Each docstring says what a good compiler finds.
"""

import numpy as np


def back_substitution(upper, b):
    """Slices whose length follows the index: one routine, with no call for each row."""
    x = np.zeros_like(b)
    for i in range(len(b) - 1, -1, -1):
        x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
    return x


def ldl(a):
    """The inner loop's steps are independent: it is one matrix-vector product."""
    n = len(a)
    low, d = np.eye(n), np.zeros(n)
    for j in range(n):
        d[j] = a[j, j] - np.sum(low[j, :j] ** 2 * d[:j])
        for i in range(j + 1, n):
            low[i, j] = (a[i, j] - np.sum(low[i, :j] * low[j, :j] * d[:j])) / d[j]
    return low, d


def householder(a):
    """Shrinking blocks: the outer product is never built, and one step compiles."""
    r = a.copy()
    for k in range(r.shape[1]):
        v = r[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        r[k:, k:] -= 2 * np.outer(v, v @ r[k:, k:])
    return r


def triple_loop(a, b):
    """A matrix product."""
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def similarities(x):
    """One triangle of a matrix product, and its mirror."""
    n = len(x)
    out = np.empty((n, n))
    for i in range(n):
        row = x[: i + 1] @ x[i]
        out[i, : i + 1] = row
        out[: i + 1, i] = row
    return out


def widest_paths(capacity):
    """Each step reads a row and a column of what it writes; steps can be blocked."""
    for k in range(len(capacity)):
        capacity[:] = np.maximum(
            capacity, np.minimum(capacity[:, k : k + 1], capacity[k])
        )


def maxwell(e, hx, hy, steps):
    """Three stencils on large fields: several steps can share a pass over memory."""
    for _ in range(steps):
        hx[:, :-1] -= 0.4 * (e[:, 1:] - e[:, :-1])
        hy[:-1] += 0.4 * (e[1:] - e[:-1])
        e[1:, 1:] += 0.4 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])


def relax(u, source, sweeps):
    """Each point waits for its left and upper neighbours: rows can run skewed."""
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                mean = 0.25 * (
                    u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + source[i, j]
                )
                u[i, j] += 1.5 * (mean - u[i, j])


def smooth_columns(field, weight):
    """A recurrence along the last axis: the loop belongs inside, under threads."""
    out = np.empty_like(field)
    out[:, :, 0] = field[:, :, 0]
    for k in range(1, field.shape[2]):
        out[:, :, k] = weight * out[:, :, k - 1] + (1 - weight) * field[:, :, k]
    for k in range(field.shape[2] - 2, -1, -1):
        out[:, :, k] = weight * out[:, :, k + 1] + (1 - weight) * out[:, :, k]
    return out


def collatz_lengths(starts, most):
    """Elements never meet, so each can take all its steps in registers."""
    n, lengths = starts.copy(), np.zeros_like(starts)
    for _ in range(most):
        going = n > 1
        n[going] = np.where(n[going] % 2 == 0, n[going] // 2, 3 * n[going] + 1)
        lengths[going] += 1
    return lengths


def band_means(depth, value, edges):
    """Independent steps, each a masked sum that needs no list of positions."""
    means = np.empty(len(edges) - 1)
    for b in range(len(means)):
        means[b] = value[(depth >= edges[b]) & (depth < edges[b + 1])].mean()
    return means


def block_match(frame, patch):
    """Independent loops around a small reduction: vectors go across positions."""
    h, w = patch.shape
    cost = np.empty((frame.shape[0] - h + 1, frame.shape[1] - w + 1))
    for i in range(cost.shape[0]):
        for j in range(cost.shape[1]):
            cost[i, j] = np.abs(frame[i : i + h, j : j + w] - patch).sum()
    return cost


def potentials(position, charge):
    """Independent rows of whole-array work, with no temporaries."""
    out = np.empty(len(position))
    for i in range(len(position)):
        out[i] = np.sum(
            charge / np.sqrt(np.sum((position - position[i]) ** 2, axis=1) + 0.01)
        )
    return out


def landweber(a, b, steps):
    """Both products can share one pass over a matrix that is larger than the cache."""
    x = np.zeros(a.shape[1])
    for _ in range(steps):
        x += 1e-5 * (a.T @ (b - a @ x))
    return x
