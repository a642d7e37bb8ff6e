"""Dynamic programs, sparse rows, histograms, checksums and transforms."""

import numpy as np


def shortest_paths(path):
    for k in range(path.shape[0]):
        path[:] = np.minimum(path[:], np.add.outer(path[:, k], path[k, :]))


def _pairs(first, second):
    if first + second == 3:
        return 1
    return 0


def base_pairs(sequence):
    n = len(sequence)
    table = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            table[i, j] = max(table[i, j], table[i, j - 1])
            if i + 1 < n:
                table[i, j] = max(table[i, j], table[i + 1, j])
                gain = _pairs(sequence[i], sequence[j]) if i < j - 1 else 0
                table[i, j] = max(table[i, j], table[i + 1, j - 1] + gain)
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


def edit_distance(a, b):
    cost = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    cost[:, 0], cost[0, :] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            swap = cost[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            cost[i, j] = min(cost[i - 1, j] + 1, cost[i, j - 1] + 1, swap)
    return cost[-1, -1]


def viterbi(transition, emission, seen):
    score = emission[:, seen[0]].copy()
    origin = np.zeros((len(seen), len(score)), np.int64)
    for t in range(1, len(seen)):
        new = np.empty_like(score)
        for state in range(len(score)):
            options = score + transition[:, state]
            origin[t, state] = np.argmax(options)
            new[state] = options[origin[t, state]] + emission[state, seen[t]]
        score = new
    return score, origin


def sparse_rows(starts, columns, values, x):
    y = np.empty(starts.size - 1, values.dtype)
    for i in range(starts.size - 1):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y


def ring_means(data, radius, rings):
    largest = radius.max()
    means = np.zeros(rings, dtype=np.float64)
    for i in range(rings):
        inner, outer = largest * i / rings, largest * (i + 1) / rings
        means[i] = data[np.logical_and(inner <= radius, radius < outer)].mean()
    return means


def ring_histogram(data, radius, rings):
    counts = np.histogram(radius, rings)[0]
    return np.histogram(radius, rings, weights=data)[0] / counts


def checksum(data, polynomial=0x8408):
    crc = 0xFFFF
    for byte in data:
        bits = 0xFF & byte
        for _ in range(8):
            if (crc & 1) ^ (bits & 1):
                crc = (crc >> 1) ^ polynomial
            else:
                crc >>= 1
            bits >>= 1
    crc = ~crc & 0xFFFF
    return ((crc << 8) | ((crc >> 8) & 0xFF)) & 0xFFFF


def autosort_transform(radix, stages, x, y):
    n = radix**stages
    row, column = np.mgrid[0:radix, 0:radix]
    butterfly = np.exp(-2.0j * np.pi * row * column / radix)
    y[:] = x[:]
    digit, place = np.mgrid[0:radix, 0 : radix**stages]
    for i in range(stages):
        done, left = radix**i, radix ** (stages - i - 1)
        turned = np.transpose(np.reshape(y, (done, radix, left)), axes=(1, 0, 2))
        twiddles = np.empty((radix, done, left), dtype=np.complex128)
        angles = -2.0j * np.pi * digit[:, :done] * place[:, :done] / radix ** (i + 1)
        twiddles[:] = np.repeat(
            np.reshape(np.exp(angles), (radix, done, 1)), left, axis=2
        )
        twisted = np.reshape(turned, (n,)) * np.reshape(twiddles, (n,))
        y[:] = np.reshape(butterfly @ np.reshape(twisted, (radix, n // radix)), (n,))


def diagonal_shift(a):
    trace = 0.0
    for i in range(a.shape[0]):
        trace += np.tanh(a[i, i])
    return a + trace


def masked_escapes(xs, ys, most):
    c = xs + ys[:, None] * 1j
    counts, z = (
        np.zeros(c.shape, dtype=np.int64),
        np.zeros(c.shape, dtype=np.complex128),
    )
    for n in range(most):
        inside = np.less(abs(z), 2.0)
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    counts[counts == most - 1] = 0
    return z, counts


def shrinking_escapes(xs, ys, most):
    i, j = np.mgrid[0 : len(xs), 0 : len(ys)]
    c = xs[i] + ys[j] * 1j
    counts, last = np.zeros(c.shape, dtype=np.int64), np.zeros(c.shape, dtype=c.dtype)
    i, j, c = i.ravel(), j.ravel(), c.ravel()
    z = np.zeros(c.shape, np.complex128)
    for n in range(most):
        if not len(z):
            break
        np.multiply(z, z, z)
        np.add(z, c, z)
        gone = abs(z) > 2.0
        counts[i[gone], j[gone]] = n + 1
        last[i[gone], j[gone]] = z[gone]
        np.logical_not(gone, gone)
        z, c, i, j = z[gone], c[gone], i[gone], j[gone]
    return last.T, counts.T
