"""The idioms in Numba or torch. For a complex product, NumPy is the expert."""

import numpy as np
import torch.nn.functional as F
from numba import prange

from benchmarks.learning import operations
from benchmarks.learning.experts import kernel, on_tensors

op_complex_power_steps = operations.op_complex_power_steps


@kernel
def op_top_k(scores):
    out = np.full((len(scores), 10), -np.inf, scores.dtype)
    for i in prange(len(scores)):
        best = out[i]
        for value in scores[i]:
            if value > best[0]:
                k = 0
                while k < 9 and best[k + 1] < value:
                    best[k] = best[k + 1]
                    k += 1
                best[k] = value
    return out


@kernel
def op_median_filter(image):
    rows, cols = image.shape
    out = np.empty((rows - 2, cols - 2), image.dtype)
    for i in prange(rows - 2):
        low, middle, high = (
            np.empty(cols, image.dtype),
            np.empty(cols, image.dtype),
            np.empty(cols, image.dtype),
        )
        for j in range(cols):
            a, b, c = image[i, j], image[i + 1, j], image[i + 2, j]
            low[j], middle[j], high[j] = (
                min(a, b, c),
                max(min(a, b), min(max(a, b), c)),
                max(a, b, c),
            )
        for j in range(cols - 2):
            a, b, c = middle[j], middle[j + 1], middle[j + 2]
            b = max(min(a, b), min(max(a, b), c))
            a, c = (
                max(low[j], low[j + 1], low[j + 2]),
                min(high[j], high[j + 1], high[j + 2]),
            )
            out[i, j] = max(min(a, b), min(max(a, b), c))
    return out


@kernel
def _group_sums(groups, x):
    out = np.zeros((8, 1000, 3))
    for part in prange(8):
        for i in range(part * len(x) // 8, (part + 1) * len(x) // 8):
            out[part, groups[i], 0] += 1
            out[part, groups[i], 1] += x[i]
            out[part, groups[i], 2] += x[i] * x[i]
    return out


def op_group_moments(groups, x):
    count, total, squares = _group_sums(groups, x).sum(axis=0).T
    return total / count, squares / count - (total / count) ** 2


@kernel
def op_calibrate(x, knots, levels):
    out = np.empty_like(x)
    for i in prange(len(x)):
        value = min(max(x[i], knots[0]), knots[-1])
        at, size = 0, len(knots) - 1
        while size > 1:
            at += (size >> 1) * (knots[at + (size >> 1)] <= value)
            size -= size >> 1
        out[i] = levels[at] + (value - knots[at]) * (levels[at + 1] - levels[at]) / (
            knots[at + 1] - knots[at]
        )
    return out


@kernel
def op_gaussian_log_density(s, x):
    out = np.empty(len(x))
    for n in prange(len(x)):
        l10, l20 = s[n, 1, 0] / s[n, 0, 0], s[n, 2, 0] / s[n, 0, 0]
        d1 = s[n, 1, 1] - l10 * s[n, 1, 0]
        l21 = (s[n, 2, 1] - l20 * s[n, 1, 0]) / d1
        d2 = s[n, 2, 2] - l20 * s[n, 2, 0] - l21 * l21 * d1
        y1 = x[n, 1] - l10 * x[n, 0]
        y2 = x[n, 2] - l20 * x[n, 0] - l21 * y1
        out[n] = -0.5 * (
            x[n, 0] ** 2 / s[n, 0, 0]
            + y1 * y1 / d1
            + y2 * y2 / d2
            + np.log(s[n, 0, 0] * d1 * d2)
        )
    return out


@kernel
def op_mirror_and_pad(images):
    count, rows, cols, _ = images.shape
    out = np.empty((count, rows + 8, cols + 8, 3), np.uint8)
    for n in prange(count):
        for i in range(rows + 8):
            source, target = images[n, min(max(i - 4, 0), rows - 1)], out[n, i]
            for j in range(cols + 8):
                k = np.uint64(min(max(cols + 3 - j, 0), cols - 1))
                target[j, 0], target[j, 1], target[j, 2] = (
                    source[k, 0],
                    source[k, 1],
                    source[k, 2],
                )
    return out


@kernel
def _correlate(x, taps):
    out = np.zeros(len(x) - len(taps) + 1, x.dtype)
    for block in prange((len(out) + 1023) // 1024):
        target = out[block * 1024 : block * 1024 + 1024]
        for k in range(len(taps)):
            source, tap = x[block * 1024 + k :], taps[k]
            for j in range(len(target)):
                target[j] += tap * source[j]
    return out


def op_smooth(signal, window):
    return _correlate(np.pad(signal, len(window) // 2), window[::-1] / window.sum())


@on_tensors
def op_cross_entropy(logits, labels):
    return F.cross_entropy(logits, labels)
