"""Loops whose indices and shapes follow their counters, or their data.

Each gets vectors ``x`` and ``y``, a matrix ``a``, integers ``k`` and a count ``n``.
"""

import numpy as np

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


# Elements


@case
def neighbours_wrap(x, y, a, k, n):
    for i in range(n):
        x[i] += x[i - 1] * y[-1 - i]


@case
def ring_buffer(x, y, a, k, n):
    for i in range(n):
        x[i % 3] = x[(i + 1) % 3] + i


@case
def indices_from_data(x, y, a, k, n):
    for i in range(len(k)):
        x[k[i]] += a[k[i], i % 2]
        a[:, k[i]] *= 2


@case
def narrow_and_unsigned_indices(x, y, a, k, n):
    narrow, small, wide = k.astype(np.int8), k.astype(np.uint8), k.astype(np.uint64)
    for i in range(len(k)):
        x[narrow[i]] += 1
        y[wide[i] % np.uint64(9)] += x[small[i]]


@case
def huge_unsigned_index(x, y, a, k, n):
    wide = k.astype(np.uint64)
    for i in range(len(k)):
        x[wide[i]] += 1


@case
def index_beside_an_array_of_them(x, y, a, k, n):
    for i in range(n):
        y[:2] += a[i, k[:2]] + a[k[:2], k[i]]


@case
def chased_index(x, y, a, k, n):
    at = 0
    for _ in range(n):
        at = int(k[at]) + 1
        x[at] += 1
    return at


@case
def pivoting(x, y, a, k, n):
    for j in range(n):
        p = j + np.argmax(np.abs(a[j:, j]))
        a[[j, p]] = a[[p, j]]
        a[j + 1 :, j:] -= a[j + 1 :, j : j + 1] / a[j, j] * a[j, j:]


@case
def one_column_from_data(x, y, a, k, n):
    for i in range(len(k)):
        p = k[i]
        a += a[:, p : p + 1] / 4


# Slices


@case
def triangular_dots(x, y, a, k, n):
    for i in range(n - 1, -1, -1):
        x[i] = y[i] - a[i, i + 1 :] @ x[i + 1 :] + np.dot(a[:i, i], y[:i])


@case
def shrinking_blocks(x, y, a, k, n):
    for j in range(n):
        v = a[j:, j].copy()
        v[0] += np.linalg.norm(v)
        a[j:, j:] -= np.outer(v, v @ a[j:, j:]) / (1 + v @ v)


@case
def moving_patch(x, y, a, k, n):
    total = 0.0
    for i in range(n):
        for j in range(n):
            total += np.abs(a[i : i + 2, j : j + 2] - a[:2, :2]).sum()
    return total


@case
def windows_at_the_edges(x, y, a, k, n):
    for i in range(n):
        y[i] = x[max(0, i - 2) : i + 3].mean() + x[i - 2 : i + 1].sum()


@case
def segments_from_data(x, y, a, k, n):
    total = 0.0
    for i in range(len(k) - 1):
        total += x[k[i] : k[i + 1]] @ y[k[i] : k[i + 1]]
    return total


@case
def batches(x, y, a, k, n):
    for start in range(0, n, 2):
        rows = k[start : start + 2]
        y += x[rows].sum() * (x[start : start + 2] - y[start : start + 2]).sum()


@case
def reversed_prefixes(x, y, a, k, n):
    for i in range(n):
        x[:i] += 0.5 * x[:i][::-1]
        y[:i] = y[:i][::-1]
        x[i::-1] -= y[: i + 1]


@case
def steps_follow_the_loop(x, y, a, k, n):
    for i in range(1, n):
        x[i * i :: i] = 0
        y[::i] += x[::-i]
        a[:, ::i] *= 2


@case
def steps_from_data(x, y, a, k, n):
    for i in range(len(k)):
        x[:: k[i]] += 1


@case
def lengths_that_may_differ(x, y, a, k, n):
    for i in range(len(k) - 1):
        x[: k[i]] += y[: k[i + 1]]


@case
def assigned_lengths_that_may_differ(x, y, a, k, n):
    for i in range(len(k) - 1):
        x[: k[i]] = y[: k[i + 1]] * 2


@case
def factors_that_may_differ(x, y, a, k, n):
    for i in range(len(k) - 1):
        x[i] = y[: k[i]] @ x[: k[i + 1]]


@case
def shifts_within_a_vector(x, y, a, k, n):
    for i in range(n):
        x[1 : i + 1] = x[:i]
        y[:i] = y[1 : i + 1]


@case
def mirrored_triangle(x, y, a, k, n):
    for i in range(n):
        a[:i, i] = a[i, :i]


@case
def halving(x, y, a, k, n):
    m = n
    while m > 1:
        y[: m // 2] = x[0:m:2][: m // 2] - x[1:m:2]
        x[: m // 2] = x[1:m:2]
        m //= 2


# Shapes


@case
def new_arrays(x, y, a, k, n):
    for i in range(n):
        scratch = np.zeros(i + 1)
        scratch[1:] = np.arange(i) + np.ones((2, i)).sum(axis=0)
        x[: i + 1] += (np.eye(i + 1) + 1) @ scratch


@case
def extents_from_data(x, y, a, k, n):
    for i in range(len(k)):
        y[i] = np.full(k[i], 2.0).sum() + np.arange(k[i], 5).sum()


@case
def spaced_values(x, y, a, k, n):
    for i in range(n):
        y[i] = np.linspace(1, 2, i).sum() + np.arange(x[i], i, 0.75).sum()
        y[i] += np.diag(x[:3], -i)[-1].sum() + np.diag(x[:3], i)[0].sum()


@case
def small_array_of_uneven_parts(x, y, a, k, n):
    for i in range(n):
        y[i] = np.delete(x[:5], i % 5)[1:].sum()


@case
def butterflies(x, y, a, k, n):
    m = 1
    while m < n:
        pairs = x.reshape(-1, 2 * m)
        low, high = pairs[:, :m].copy(), pairs[:, m:] * np.cos(np.arange(m))
        pairs[:, :m], pairs[:, m:] = low + high, low - high
        m *= 2


@case
def stages_that_change_shape(x, y, a, k, n):
    z = x.reshape(1, -1)
    while len(z) < n:
        half = z.shape[1] // 2
        z = np.vstack([z[:, :half] + z[:, half:], z[:, :half] - z[:, half:]])
    return z.ravel() * 2


@case
def growing(x, y, a, k, n):
    row = np.ones(2)
    for _ in range(n):
        row = np.append(row, 0) + np.concatenate([[0], row])
    return row


@case
def shrinking(x, y, a, k, n):
    for _ in range(n):
        x = np.diff(x) + x[1:] * x[:-1] / 4
    return x


@case
def reductions_of_blocks(x, y, a, k, n):
    for i in range(n):
        block = a[:i, i:]
        x[i] = block.sum() + block.max(initial=0.0) + np.linalg.norm(block)
        y[i:] += block.sum(axis=0) + np.cumsum(y[i:])


@case
def extremes_of_nothing(x, y, a, k, n):
    for i in range(n):
        y[i] = x[i + 2 :].max() + x[i + 1 :].argmin()


@case
def averages(x, y, a, k, n):
    for i in range(n):
        y[i] = x[:i].mean() + x[: i + 2].std() + np.median(x[i:])


@case
def rearrangements(x, y, a, k, n):
    for i in range(n):
        x[:i] = np.roll(np.sort(x[:i]), 1) + np.where(y[:i] > 0, y[:i], 0)
        y[:] = np.roll(y, i) + np.insert(np.delete(x, i), i, 1.0)
        x[i] = np.stack([x[:i], y[:i]]).sum() + a[:i, :i].ravel() @ a[:i, :i].flatten()


@case
def products(x, y, a, k, n):
    for i in range(1, n):
        gram = a[:, :i].T @ a[:, :i] + np.eye(i)
        y[:i] += np.einsum("ij,j->i", gram, x[:i]) + np.linalg.solve(gram, x[:i])
        x[i] += np.trace(gram) + np.diag(a, i).sum() + np.triu(gram).sum()


@case
def masks(x, y, a, k, n):
    for i in range(n):
        x[:i][y[:i] > 0] += 1
        y[i] = x[x > y[i]][:i].sum()
