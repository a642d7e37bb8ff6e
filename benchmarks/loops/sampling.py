"""Programs that draw random numbers: the family ``random``."""

import numpy as np


def random_asian_option(rng, spot, strike, rate, sigma, maturity, n_paths, n_steps):
    """The price of an Asian call and its standard error, from antithetic paths."""
    dt = maturity / n_steps
    z = rng.standard_normal((n_paths, n_steps))
    drift = (rate - 0.5 * sigma**2) * dt
    payoffs = []
    for sign in (1, -1):
        paths = spot * np.exp(np.cumsum(drift + sign * sigma * np.sqrt(dt) * z, axis=1))
        payoffs.append(np.maximum(paths.mean(axis=1) - strike, 0))
    discounted = np.exp(-rate * maturity) * 0.5 * (payoffs[0] + payoffs[1])
    return discounted.mean(), discounted.std(ddof=1) / np.sqrt(n_paths)


def random_ising(rng, spins, beta, sweeps):
    """Checkerboard Metropolis sweeps of the square Ising model, in place."""
    rows, cols = np.indices(spins.shape)
    black = (rows + cols) % 2 == 0
    magnetisation = []
    for _ in range(sweeps):
        for colour in (black, ~black):
            field = (
                np.roll(spins, 1, 0)
                + np.roll(spins, -1, 0)
                + np.roll(spins, 1, 1)
                + np.roll(spins, -1, 1)
            )
            cost = 2 * spins * field
            flip = colour & (rng.random(spins.shape) < np.exp(-beta * cost))
            spins[flip] *= -1
        magnetisation.append(spins.mean())
    return np.array(magnetisation)


def random_first_passage(rng, n_walkers, radius, step_length, max_steps):
    """When and where walkers in the plane first leave a disc."""
    position = np.zeros((n_walkers, 2))
    exit_time = np.full(n_walkers, -1)
    inside = np.ones(n_walkers, dtype=bool)
    for step in range(1, max_steps + 1):
        position[inside] += rng.normal(0.0, step_length, size=(inside.sum(), 2))
        left = inside & (np.hypot(position[:, 0], position[:, 1]) > radius)
        exit_time[left] = step
        inside &= ~left
        if not inside.any():
            break
    return exit_time, position


def line_log_posterior(theta, t, y):
    slope, intercept, log_sigma = theta
    residual = (y - slope * t - intercept) / np.exp(log_sigma)
    return -0.5 * np.sum(residual**2) - len(y) * log_sigma - 0.005 * np.sum(theta**2)


def random_metropolis(rng, t, y, theta, step_size, n_samples):
    """Random-walk Metropolis for a straight line with unknown noise."""
    chain = np.empty((n_samples, len(theta)))
    current = line_log_posterior(theta, t, y)
    accepted = 0
    for i in range(n_samples):
        proposal = theta + step_size * rng.standard_normal(len(theta))
        candidate = line_log_posterior(proposal, t, y)
        if np.log(rng.random()) < candidate - current:
            theta, current = proposal, candidate
            accepted += 1
        chain[i] = theta
    return chain, accepted / n_samples


def random_dropout_sgd(rng, x, y, w1, w2, rate, keep, batch, epochs):
    """Minibatch descent on a network with one hidden layer and dropout, in place."""
    losses = []
    for _ in range(epochs):
        order = rng.permutation(len(x))
        total = 0.0
        for start in range(0, len(x), batch):
            rows = order[start : start + batch]
            hidden = np.tanh(x[rows] @ w1)
            mask = (rng.random(hidden.shape) < keep) / keep
            error = (hidden * mask) @ w2 - y[rows]
            grad_hidden = np.outer(error, w2) * mask * (1 - hidden**2)
            w2 -= rate * (hidden * mask).T @ error / len(rows)
            w1 -= rate * x[rows].T @ grad_hidden / len(rows)
            total += np.sum(error**2)
        losses.append(total / len(x))
    return np.array(losses)
