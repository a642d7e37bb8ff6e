"""The inputs of each loss. ``small`` is for tests."""

import numpy as np
from numpy.random import Generator

from benchmarks.derivatives import losses
from benchmarks.suite import Suite
from benchmarks.workloads import Inputs

DERIVATIVES = Suite(experts_need=("jax",))
_inputs_of = DERIVATIVES.inputs_of


@_inputs_of(losses.logistic, (30, 9), (200_000, 64), family="statistics")
def _logistic(rng: Generator, n: int, d: int) -> Inputs:
    return rng.normal(0, 0.1, d + 1), rng.normal(size=(n, d)), rng.random(n).round()


@_inputs_of(losses.gaussian_process, (20,), (500,), family="statistics")
def _gaussian_process(rng: Generator, n: int) -> Inputs:
    return rng.normal(-1, 0.3, 5), rng.normal(size=(n, 3)), rng.normal(size=n)


@_inputs_of(losses.mixture, (30, 3, 3), (20_000, 10, 6), family="statistics")
def _mixture(rng: Generator, n: int, k: int, d: int) -> Inputs:
    return rng.normal(size=(k, d + 1, d)), rng.normal(size=(n, d))


@_inputs_of(losses.survival, (30, 9), (100_000, 20), family="statistics")
def _survival(rng: Generator, n: int, d: int) -> Inputs:
    x, is_seen = rng.normal(size=(n, d)), rng.random(n) < 0.7
    return rng.normal(0, 0.1, d), x, rng.random(n), is_seen


@_inputs_of(losses.ratings, (40, 9, 10), (200_000, 5000, 32), family="statistics")
def _ratings(rng: Generator, n: int, people: int, rank: int) -> Inputs:
    users, items = rng.integers(0, people, (2, n))
    return rng.normal(0, 0.3, (2, people, rank)), users, items, rng.normal(size=n)


@_inputs_of(losses.tsne, (20,), (1000,), family="statistics")
def _tsne(rng: Generator, n: int) -> Inputs:
    p = rng.random((n, n))
    p = (p + p.T) * (1 - np.eye(n))
    return rng.normal(size=(n, 2)), p / p.sum()


@_inputs_of(losses.convnet, (9, 5), (200, 13), family="networks")
def _convnet(rng: Generator, n: int, pooled: int) -> Inputs:
    images = rng.normal(size=(n, 2 * pooled + 2, 2 * pooled + 2))
    return rng.normal(0, 0.1, 72 + pooled**2 * 80), images, rng.integers(0, 10, n)


@_inputs_of(losses.message_passing, (12, 40), (8000, 60_000), family="networks")
def _message_passing(rng: Generator, n: int, edges: int) -> Inputs:
    w, x = rng.normal(0, 0.2, (2, 16, 16)), rng.normal(size=(n, 16))
    return w, x, *rng.integers(0, n, (2, edges)), rng.normal(size=n)


@_inputs_of(losses.self_attention, (2, 10, 9), (16, 256, 64), family="networks")
def _self_attention(rng: Generator, batch: int, n: int, d: int) -> Inputs:
    return rng.normal(0, 0.1, (4, d, d)), *rng.normal(size=(2, batch, n, d))


@_inputs_of(losses.rnn, (12, 9), (50, 256), family="networks")
def _rnn(rng: Generator, steps: int, batch: int) -> Inputs:
    xs, ys = rng.normal(size=(steps, batch, 16)), rng.normal(size=(steps, batch))
    return rng.normal(0, 0.08, (80, 64)), xs, ys


@_inputs_of(losses.heat_inverse, (12,), (256,), family="physics")
def _heat_inverse(rng: Generator, n: int) -> Inputs:
    return rng.uniform(0.05, 0.2, (n - 2, n - 2)), *rng.random((2, n, n))


@_inputs_of(losses.elastic_energy, (20,), (50_000,), family="physics")
def _elastic_energy(rng: Generator, n: int) -> Inputs:
    points = np.tile(np.eye(4, 3), (n, 1)) + rng.normal(0, 0.05, (4 * n, 3))
    cells = np.arange(4) + 4 * rng.integers(0, n // 4, (n, 4))
    return points[:n], cells, np.eye(3) + rng.normal(0, 0.05, (n, 3, 3))


@_inputs_of(losses.deblurring, (12,), (512,), family="physics")
def _deblurring(rng: Generator, n: int) -> Inputs:
    image, spread, seen = rng.random((3, n, n))
    return image, np.fft.rfft2(spread / spread.sum()), seen


@_inputs_of(losses.transport, (12, 10), (600, 500), family="physics")
def _transport(rng: Generator, n: int, m: int) -> Inputs:
    return rng.random((n, 3)), rng.random((m, 3))


@_inputs_of(losses.predators, (20,), (10_000,), family="series")
def _predators(rng: Generator, steps: int) -> Inputs:
    return rng.uniform(0.8, 1.2, 4), rng.uniform(0.5, 1.5, (steps, 2))


@_inputs_of(losses.state_space, (20,), (1000,), family="series")
def _state_space(rng: Generator, steps: int) -> Inputs:
    f = 0.8 * np.eye(4) + rng.normal(0, 0.05, (4, 4))
    return f, rng.normal(size=(2, 4)), rng.normal(size=(steps, 2))


@_inputs_of(losses.hidden_markov, (20, 9), (5000, 20), family="series")
def _hidden_markov(rng: Generator, steps: int, states: int) -> Inputs:
    emissions = rng.dirichlet(np.ones(30), states)
    return rng.normal(size=(states, states)), emissions, rng.integers(0, 30, steps)
