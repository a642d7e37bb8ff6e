"""Fitting: clustering, factorisations, and a training step that works in place."""

import numpy as np

from benchmarks.learning.models import softmax


def fit_gaussian_mixture_step(x, weights, means, covariances):
    centred = x[None] - means[:, None]
    distance = np.sum(centred @ np.linalg.inv(covariances) * centred, axis=-1)
    log_p = np.log(weights)[:, None] - 0.5 * (
        distance + np.linalg.slogdet(covariances)[1][:, None]
    )
    share = np.exp(log_p - log_p.max(axis=0))
    share /= share.sum(axis=0)
    count = share.sum(axis=1)
    means = share @ x / count[:, None]
    centred = x[None] - means[:, None]
    return (
        count / len(x),
        means,
        (share[..., None] * centred).mT @ centred / count[:, None, None],
    )


def fit_nmf_steps(v, w, h):
    for _ in range(10):
        h = h * (w.T @ v) / (w.T @ w @ h + 1e-9)
        w = w * (v @ h.T) / (w @ h @ h.T + 1e-9)
    return w, h


def fit_pca(x):
    centred = x - x.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / (len(x) - 1))
    top = axes[:, -10:]
    return variances[-10:], np.sum((centred - centred @ top @ top.T) ** 2, axis=1)


def fit_mlp_adam_step(x, labels, parameters, first, second, step):
    weights, biases = parameters[::2], parameters[1::2]
    inputs = [x]
    for w, b in zip(weights[:-1], biases[:-1], strict=True):
        inputs.append(np.tanh(inputs[-1] @ w + b))
    delta = softmax(inputs[-1] @ weights[-1] + biases[-1])
    loss = -np.log(delta[np.arange(len(x)), labels]).mean()
    delta[np.arange(len(x)), labels] -= 1
    delta /= len(x)
    gradients = []
    for layer in reversed(range(len(weights))):
        gradients = [inputs[layer].T @ delta, delta.sum(axis=0), *gradients]
        if layer:
            delta = delta @ weights[layer].T * (1 - inputs[layer] ** 2)
    for p, g, m, v in zip(parameters, gradients, first, second, strict=True):
        m += 0.1 * (g - m)
        v += 0.001 * (g * g - v)
        p -= 1e-3 * (m / (1 - 0.9**step)) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
    return loss
