"""The fits in torch, or in NumPy with their products rearranged."""

import numpy as np
import torch
import torch.nn.functional as F
from torch.optim.adam import adam

from benchmarks.learning.experts import on_tensors


@on_tensors
def fit_gaussian_mixture_step(x, weights, means, covariances):
    chol = torch.linalg.cholesky(covariances)
    distance = torch.stack(
        [
            torch.addmm(-mean @ w, x, w).square_().sum(1)
            for mean, w in zip(means, chol.inverse().mT, strict=True)
        ]
    )
    share = F.softmax(
        (weights.log() - chol.diagonal(0, 1, 2).log().sum(1))[:, None] - 0.5 * distance,
        0,
    )
    count = share.sum(1)
    means = share @ x / count[:, None]
    moments = (
        torch.stack([(x * row[:, None]).T @ x for row in share]) / count[:, None, None]
    )
    return count / len(x), means, moments - means[:, :, None] * means[:, None]


def fit_nmf_steps(v, w, h):
    for _ in range(10):
        h = h * (w.T @ v) / ((w.T @ w) @ h + 1e-9)
        w = w * (v @ h.T) / (w @ (h @ h.T) + 1e-9)
    return w, h


def fit_pca(x):
    centred = x - x.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / (len(x) - 1))
    scores = centred @ axes[:, -10:]
    return variances[-10:], np.vecdot(centred, centred) - np.vecdot(scores, scores)


@on_tensors
def fit_mlp_adam_step(x, labels, parameters, first, second, step):
    weights, biases = parameters[::2], parameters[1::2]
    inputs = [x]
    for w, b in zip(weights[:-1], biases[:-1], strict=True):
        inputs.append(torch.addmm(b, inputs[-1], w).tanh_())
    logits = torch.addmm(biases[-1], inputs[-1], weights[-1])
    delta = (F.softmax(logits, 1) - F.one_hot(labels, logits.shape[1])) / len(x)
    gradients = []
    for layer in reversed(range(len(weights))):
        gradients = [inputs[layer].T @ delta, delta.sum(0), *gradients]
        if layer:
            delta = torch.ops.aten.tanh_backward(
                delta @ weights[layer].T, inputs[layer]
            )
    steps = [torch.tensor(step - 1.0) for _ in parameters]
    settings = {
        "amsgrad": False,
        "beta1": 0.9,
        "beta2": 0.999,
        "lr": 1e-3,
        "weight_decay": 0,
        "eps": 1e-8,
        "maximize": False,
    }
    adam(
        list(parameters),
        gradients,
        list(first),
        list(second),
        [],
        steps,
        fused=True,
        **settings,
    )
    return F.cross_entropy(logits, labels)
