"""Scalar float64 losses, each differentiable in its first argument."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Statistics


def logistic(w, x, y):
    z = x @ w[1:] + w[0]
    return np.mean(np.logaddexp(0, z) - y * z) + 1e-3 * w[1:] @ w[1:]


def gaussian_process(theta, x, y):
    scaled = x * np.exp(theta[2:])
    distances = np.sum((scaled[:, None] - scaled[None]) ** 2, axis=-1)
    k = np.exp(theta[0] - distances / 2) + np.exp(theta[1]) * np.eye(len(x))
    factor = np.linalg.cholesky(k)
    white = np.linalg.solve(factor, y)
    return white @ white / 2 + np.sum(np.log(np.diag(factor)))


def mixture(theta, x):
    """Gaussians with full covariances. Each has a mean and then a matrix."""
    means, roots = theta[:, 0], theta[:, 1:]
    covariances = roots @ roots.mT + np.eye(x.shape[1])
    centred = x[None] - means[:, None]
    squares = np.sum(centred @ np.linalg.inv(covariances) * centred, axis=-1)
    logs = -(squares + np.linalg.slogdet(covariances)[1][:, None]) / 2
    top = logs.max(axis=0)
    return -np.mean(top + np.log(np.exp(logs - top).sum(axis=0)))


def survival(w, x, times, is_seen):
    """Cox's partial likelihood."""
    order = np.argsort(-times)
    risk = (x @ w)[order]
    return -np.sum((risk - np.log(np.cumsum(np.exp(risk))))[is_seen[order]])


def ratings(factors, users, items, stars):
    guesses = np.sum(factors[0][users] * factors[1][items], axis=1)
    return np.mean((guesses - stars) ** 2) + 1e-4 * np.sum(factors**2)


def tsne(y, p):
    q = 1 / (1 + np.sum((y[:, None] - y[None]) ** 2, axis=-1))
    np.fill_diagonal(q, 0)
    q /= q.sum()
    return np.sum(p * np.log((p + 1e-12) / (q + 1e-12)))


# Networks


def convnet(theta, images, labels):
    filters, head = theta[:72].reshape(8, 3, 3), theta[72:].reshape(-1, 10)
    patches = sliding_window_view(images, (3, 3), axis=(1, 2))
    h = np.maximum(np.einsum("nhwij,cij->nhwc", patches, filters, optimize=True), 0)
    n, rows, cols, c = h.shape
    logits = (
        h.reshape(n, rows // 2, 2, cols // 2, 2, c).mean(axis=(2, 4)).reshape(n, -1)
        @ head
    )
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(n), labels])


def message_passing(w, x, source, target, y):
    for layer in w:
        total = np.zeros_like(x)
        np.add.at(total, target, x[source])
        x = np.tanh((x + 0.1 * total) @ layer)
    return np.mean((x.sum(axis=1) - y) ** 2)


def self_attention(w, x, y):
    h = (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True)
    scores = (h @ w[0]) @ (h @ w[1]).mT / np.sqrt(x.shape[-1])
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return np.mean((x + weights @ (h @ w[2]) @ w[3] - y) ** 2)


def rnn(w, xs, ys):
    h = np.zeros((xs.shape[1], w.shape[1]))
    outputs = np.empty_like(ys)
    for t, x in enumerate(xs):
        h = np.tanh(np.concatenate([x, h], axis=1) @ w)
        outputs[t] = h[:, 0]
    return np.mean((outputs - ys) ** 2)


# Physics and imaging


def heat_inverse(conductivity, start, seen):
    u = start.copy()
    for _ in range(30):
        laplacian = (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u[1:-1, 1:-1] += conductivity * laplacian
    return np.mean((u - seen) ** 2)


def elastic_energy(points, cells, rest):
    """Of a neo-Hookean solid, in tetrahedra."""
    corners = points[cells]
    strain = (corners[:, 1:] - corners[:, :1]).mT @ np.linalg.inv(rest)
    volume = np.log(np.linalg.det(strain) ** 2) / 2
    return np.sum(np.sum(strain**2, axis=(1, 2)) / 2 - volume + 2 * volume**2)


def deblurring(image, transfer, seen):
    blurred = np.fft.irfft2(np.fft.rfft2(image) * transfer, image.shape)
    down, across = np.diff(image, axis=0)[:, :-1], np.diff(image, axis=1)[:-1]
    variation = np.sum(np.sqrt(down**2 + across**2 + 1e-3))
    return np.sum((blurred - seen) ** 2) + 0.1 * variation


def transport(points, targets):
    """Sinkhorn's distance between two clouds."""
    cost = np.sum((points[:, None] - targets[None]) ** 2, axis=-1)
    kernel, v = np.exp(-cost), np.ones(len(targets))
    for _ in range(20):
        u = 1 / (kernel @ v)
        v = 1 / (kernel.T @ u)
    return np.sum(u[:, None] * kernel * v * cost)


# Series


def predators(rates, seen):
    """Lotka and Volterra's equations, by the midpoint rule."""

    def slope(y):
        prey, hunters = y
        meetings = prey * hunters
        growth = rates[0] * prey - rates[1] * meetings
        return np.array([growth, rates[2] * meetings - rates[3] * hunters])

    y, misfit = seen[0], 0.0
    for row in seen[1:]:
        y = y + 0.002 * slope(y + 0.001 * slope(y))
        misfit += np.sum((y - row) ** 2)
    return misfit / len(seen)


def state_space(f, h, seen):
    """The likelihood from a Kalman filter."""
    x, p, total = np.zeros(len(f)), np.eye(len(f)), 0.0
    for z in seen:
        x, p = f @ x, f @ p @ f.T + 0.1 * np.eye(len(f))
        error, s = z - h @ x, h @ p @ h.T + np.eye(len(h))
        gain = np.linalg.solve(s, h @ p).T
        total += error @ np.linalg.solve(s, error) + np.linalg.slogdet(s)[1]
        x, p = x + gain @ error, p - gain @ h @ p
    return total / len(seen)


def hidden_markov(logits, emissions, seen):
    moves = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    belief, total = np.ones(len(moves)) / len(moves), 0.0
    for symbol in seen:
        belief = belief @ moves * emissions[:, symbol]
        total -= np.log(belief.sum())
        belief = belief / belief.sum()
    return total
