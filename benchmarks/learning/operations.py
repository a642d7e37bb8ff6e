"""Short idioms around models: selection, counting, search, filters."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import logsumexp


def op_top_k(scores):
    return np.sort(scores, axis=1)[:, -10:]


def op_median_filter(image):
    return np.median(sliding_window_view(image, (3, 3)), axis=(2, 3))


def op_group_moments(groups, x):
    count = np.bincount(groups, minlength=1000)
    mean = np.bincount(groups, x, minlength=1000) / count
    return mean, np.bincount(groups, (x - mean[groups]) ** 2, minlength=1000) / count


def op_calibrate(scores, knots, levels):
    return np.interp(scores, knots, levels)


def op_gaussian_log_density(covariances, x):
    distance = np.einsum("ni,nij,nj->n", x, np.linalg.inv(covariances), x)
    return -0.5 * (distance + np.log(np.linalg.det(covariances)))


def op_complex_power_steps(a, x):
    for _ in range(40):
        x = a @ x
        x = x / np.linalg.norm(x)
    return x


def op_mirror_and_pad(images):
    return np.pad(images[:, :, ::-1], ((0, 0), (4, 4), (4, 4), (0, 0)), mode="edge")


def op_smooth(signal, window):
    return np.convolve(signal, window / window.sum(), mode="same")


def op_cross_entropy(logits, labels):
    return np.mean(logsumexp(logits, axis=1) - logits[np.arange(len(logits)), labels])
