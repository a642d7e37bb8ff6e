"""The family ``random``, which draws the same numbers as the plain programs."""

import math

import numpy as np

from benchmarks.loops.experts import kernel


@kernel(fastmath=True)
def random_asian_option(rng, spot, strike, rate, sigma, maturity, n_paths, n_steps):
    dt = maturity / n_steps
    growth = (
        spot
        / n_steps
        * np.exp((rate - 0.5 * sigma**2) * dt * np.arange(1, n_steps + 1))
    )
    spread, values = sigma * math.sqrt(dt), np.empty(n_paths)
    for p in range(n_paths):
        walk = up = down = 0.0
        for t in range(n_steps):
            walk += spread * rng.standard_normal()
            factor = math.exp(walk)
            up, down = up + growth[t] * factor, down + growth[t] / factor
        values[p] = (
            math.exp(-rate * maturity)
            * 0.5
            * (max(up - strike, 0.0) + max(down - strike, 0.0))
        )
    return values.mean(), values.std() / math.sqrt(n_paths - 1)


@kernel()
def random_ising(rng, spins, beta, sweeps):
    n, m = spins.shape
    chance, draws, magnetisation = (
        np.exp(-2 * beta * np.arange(-4, 5)),
        np.empty(m),
        np.empty(sweeps),
    )
    for sweep in range(sweeps):
        for colour in range(2):
            for i in range(n):
                for j in range(m):
                    draws[j] = rng.random()
                up, row, down = spins[i - 1], spins[i], spins[i + 1 - n]
                for j in range((i + colour) % 2, m, 2):
                    field = up[j] + down[j] + row[j - 1] + row[j + 1 - m]
                    row[j] *= 1 - 2 * (draws[j] < chance[row[j] * field + 4])
        magnetisation[sweep] = spins.sum() / spins.size
    return magnetisation


@kernel()
def random_first_passage(rng, n_walkers, radius, step_length, max_steps):
    position, exit_time = np.zeros((n_walkers, 2)), np.full(n_walkers, -1)
    active, count = np.arange(n_walkers), n_walkers
    for step in range(1, max_steps + 1):
        kept = 0
        for w in active[:count]:
            position[w, 0] += step_length * rng.standard_normal()
            position[w, 1] += step_length * rng.standard_normal()
            if position[w, 0] ** 2 + position[w, 1] ** 2 > radius**2:
                exit_time[w] = step
            else:
                active[kept], kept = w, kept + 1
        count = kept
        if count == 0:
            break
    return exit_time, position


@kernel(fastmath=True)
def _line_log_posterior(slope, intercept, log_sigma, t, y):
    squares = 0.0
    for i in range(len(y)):
        squares += (y[i] - slope * t[i] - intercept) ** 2
    prior = 0.005 * (slope**2 + intercept**2 + log_sigma**2)
    return -0.5 * squares * math.exp(-2 * log_sigma) - len(y) * log_sigma - prior


@kernel()
def random_metropolis(rng, t, y, theta, step_size, n_samples):
    chain, accepted = np.empty((n_samples, 3)), 0
    a, b, c = theta
    current = _line_log_posterior(a, b, c, t, y)
    for i in range(n_samples):
        new_a = a + step_size * rng.standard_normal()
        new_b = b + step_size * rng.standard_normal()
        new_c = c + step_size * rng.standard_normal()
        candidate = _line_log_posterior(new_a, new_b, new_c, t, y)
        if math.log(rng.random()) < candidate - current:
            a, b, c, current, accepted = new_a, new_b, new_c, candidate, accepted + 1
        chain[i, 0], chain[i, 1], chain[i, 2] = a, b, c
    return chain, accepted / n_samples


@kernel(fastmath=True)
def _dropout_update(xb, yb, hidden, draws, w1, w2, rate, keep):
    step2, total = np.zeros(len(w2)), 0.0
    for i in range(len(yb)):
        h, mask, error = hidden[i], draws[i], -yb[i]
        for j in range(len(w2)):
            h[j] = 1 - 2 / (math.exp(2 * h[j]) + 1)
        for j in range(len(w2)):
            mask[j] = (mask[j] < keep) / keep
            error += h[j] * mask[j] * w2[j]
        for j in range(len(w2)):
            step2[j] += h[j] * mask[j] * error
            h[j] = error * w2[j] * mask[j] * (1 - h[j] * h[j]) * (rate / len(yb))
        total += error * error
    w2 -= rate / len(yb) * step2
    w1 -= xb.T @ hidden
    return total


def random_dropout_sgd(rng, x, y, w1, w2, rate, keep, batch, epochs):
    losses = np.zeros(epochs)
    for epoch in range(epochs):
        order = rng.permutation(len(x))
        xs, ys = x[order], y[order]
        for start in range(0, len(x), batch):
            xb, yb = xs[start : start + batch], ys[start : start + batch]
            hidden = xb @ w1
            losses[epoch] += _dropout_update(
                xb, yb, hidden, rng.random(hidden.shape), w1, w2, rate, keep
            )
    return losses / len(x)
