"""Each has the name and the arguments of a plain loss."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular


def _squared_distances(a, b):
    return sum((x[:, None] - y) ** 2 for x, y in zip(a.T, b.T, strict=True))


def _determinants(m):
    return jnp.sum(m[:, 0] * jnp.cross(m[:, 1], m[:, 2]), axis=-1)


def logistic(w, x, y):
    z = x @ w[1:] + w[0]
    return jnp.mean(jax.nn.softplus(z) - y * z) + 1e-3 * w[1:] @ w[1:]


def gaussian_process(theta, x, y):
    scaled = x * jnp.exp(theta[2:])
    k = jnp.exp(theta[0] - _squared_distances(scaled, scaled) / 2)
    factor = jnp.linalg.cholesky(k + jnp.exp(theta[1]) * jnp.eye(len(x)))
    white = solve_triangular(factor, y, lower=True)
    return white @ white / 2 + jnp.sum(jnp.log(jnp.diag(factor)))


def mixture(theta, x):
    means, roots = theta[:, 0], theta[:, 1:]
    covariances = roots @ roots.mT + jnp.eye(x.shape[1])
    centred = x[None] - means[:, None]
    squares = jnp.sum(centred @ jnp.linalg.inv(covariances) * centred, axis=-1)
    logs = -(squares + jnp.linalg.slogdet(covariances)[1][:, None]) / 2
    return -jnp.mean(jax.nn.logsumexp(logs, axis=0))


def survival(w, x, times, is_seen):
    order = jnp.argsort(-times)
    risk = (x @ w)[order]
    return -jnp.sum(risk - jnp.log(jnp.cumsum(jnp.exp(risk))), where=is_seen[order])


def ratings(factors, users, items, stars):
    guesses = jnp.sum(factors[0][users] * factors[1][items], axis=1)
    return jnp.mean((guesses - stars) ** 2) + 1e-4 * jnp.sum(factors**2)


def tsne(y, p):
    q = (1 - jnp.eye(len(y))) / (1 + _squared_distances(y, y))
    return jnp.sum(p * jnp.log((p + 1e-12) / (q / q.sum() + 1e-12)))


def convnet(theta, images, labels):
    n, rows, cols = images.shape
    shifts = [
        images[:, i : i + rows - 2, j : j + cols - 2]
        for i in range(3)
        for j in range(3)
    ]
    h = jax.nn.relu(jnp.stack(shifts, axis=-1) @ theta[:72].reshape(8, 9).T)
    pooled = h.reshape(n, rows // 2 - 1, 2, cols // 2 - 1, 2, 8).mean(axis=(2, 4))
    logs = jax.nn.log_softmax(pooled.reshape(n, -1) @ theta[72:].reshape(-1, 10))
    return -jnp.take_along_axis(logs, labels[:, None], axis=1).mean()


def message_passing(w, x, source, target, y):
    for layer in w:
        x = jnp.tanh((x + 0.1 * jax.ops.segment_sum(x[source], target, len(x))) @ layer)
    return jnp.mean((x.sum(axis=1) - y) ** 2)


def self_attention(w, x, y):
    h = (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True)
    weights = jax.nn.softmax((h @ w[0]) @ (h @ w[1]).mT / jnp.sqrt(x.shape[-1]))
    return jnp.mean((x + weights @ (h @ w[2]) @ w[3] - y) ** 2)


def rnn(w, xs, ys):
    def step(h, x):
        h = jnp.tanh(jnp.concatenate([x, h], axis=1) @ w)
        return h, h[:, 0]

    _, outputs = lax.scan(step, jnp.zeros((xs.shape[1], w.shape[1])), xs)
    return jnp.mean((outputs - ys) ** 2)


def heat_inverse(conductivity, start, seen):
    def step(u, _):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u + jnp.pad(conductivity * (around - 4 * u[1:-1, 1:-1]), 1), None

    return jnp.mean((lax.scan(step, start, length=30)[0] - seen) ** 2)


def elastic_energy(points, cells, rest):
    rows = [jnp.cross(rest[:, k - 2], rest[:, k - 1]) for k in range(3)]
    inverse = jnp.stack(rows, axis=-1) / _determinants(rest)[:, None, None]
    corners = points[cells]
    strain = (corners[:, 1:] - corners[:, :1]).mT @ inverse
    volume = jnp.log(_determinants(strain) ** 2) / 2
    return jnp.sum(jnp.sum(strain**2, axis=(1, 2)) / 2 - volume + 2 * volume**2)


def deblurring(image, transfer, seen):
    blurred = jnp.fft.irfft2(jnp.fft.rfft2(image) * transfer, image.shape)
    down, across = jnp.diff(image, axis=0)[:, :-1], jnp.diff(image, axis=1)[:-1]
    variation = jnp.sum(jnp.sqrt(down**2 + across**2 + 1e-3))
    return jnp.sum((blurred - seen) ** 2) + 0.1 * variation


def transport(points, targets):
    cost = _squared_distances(points, targets)
    kernel, v = jnp.exp(-cost), jnp.ones(len(targets))
    for _ in range(20):
        u = 1 / (kernel @ v)
        v = 1 / (u @ kernel)
    return u @ (kernel * cost) @ v


def predators(rates, seen):
    def slope(y):
        meetings = y[0] * y[1]
        growth = rates[0] * y[0] - rates[1] * meetings
        return jnp.array([growth, rates[2] * meetings - rates[3] * y[1]])

    def step(y, _):
        y = y + 0.002 * slope(y + 0.001 * slope(y))
        return y, y

    _, path = lax.scan(step, seen[0], length=len(seen) - 1)
    return jnp.sum((path - seen[1:]) ** 2) / len(seen)


def state_space(f, h, seen):
    def step(state, z):
        x, p = f @ state[0], f @ state[1] @ f.T + 0.1 * jnp.eye(len(f))
        error, s = z - h @ x, h @ p @ h.T + jnp.eye(len(h))
        inverse = jnp.linalg.inv(s)
        gain = (inverse @ h @ p).T
        term = error @ inverse @ error + jnp.linalg.slogdet(s)[1]
        return (x + gain @ error, p - gain @ h @ p), term

    return lax.scan(step, (jnp.zeros(len(f)), jnp.eye(len(f))), seen)[1].mean()


def hidden_markov(logits, emissions, seen):
    moves = jax.nn.softmax(logits)

    def step(belief, likelihoods):
        belief = belief @ moves * likelihoods
        return belief / belief.sum(), belief.sum()

    start = jnp.ones(len(moves)) / len(moves)
    return -jnp.log(lax.scan(step, start, emissions.T[seen])[1]).sum()
