"""Series of calls at changing sizes, as a server or a study makes them."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

import tensolve
from benchmarks.learning.models import softmax
from benchmarks.workloads import Array, Inputs

Calls = Callable[[Generator], Iterator[Inputs]]

SERIES: dict[str, tuple[Callable[..., Any], Calls]] = {}

_HEADS, _WIDTH = 4, 128
_INSIDE = (slice(1, -1),) * 3


def _calls_of(function: Callable[..., Any]) -> Callable[[Calls], Calls]:
    def register(calls: Calls) -> Calls:
        SERIES[function.__name__] = function, calls
        return calls

    return register


def _normalised(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def encoder(x, layers):
    batch, length, _ = x.shape
    for *projections, out, up, down in layers:
        q, k, v = (
            (_normalised(x) @ w).reshape(batch, length, _HEADS, -1).swapaxes(1, 2)
            for w in projections
        )
        mixed = softmax(q @ k.swapaxes(2, 3) / 6) @ v
        x = x + mixed.swapaxes(1, 2).reshape(x.shape) @ out
        x = x + np.maximum(_normalised(x) @ up, 0) @ down
    return x.mean(axis=1)


@_calls_of(encoder)
def _requests(rng: Generator) -> Iterator[Inputs]:
    shapes = [(_WIDTH, _WIDTH)] * 4 + [(_WIDTH, 4 * _WIDTH), (4 * _WIDTH, _WIDTH)]
    layers = [[rng.standard_normal(x, "f") / 16 for x in shapes] for _ in range(2)]
    for batch, length in rng.integers((1, 4), (17, 257), (30, 2)):
        yield rng.standard_normal((batch, length, _WIDTH), "f"), layers


def four_totals(a, b, c, d):
    return a.sum() + (b * b).sum() + np.abs(c).sum() + np.exp(d).sum()


@_calls_of(four_totals)
def _empty_or_single(rng: Generator) -> Iterator[Inputs]:
    for lengths in itertools.product((20, 1, 0), repeat=4):
        yield tuple(map(rng.random, lengths))


def seven_matrices(a, b, c, d, e, f, g):
    return a @ b @ c @ d @ e @ f @ g


@_calls_of(seven_matrices)
def _chains(rng: Generator) -> Iterator[Inputs]:
    for extents in rng.integers(10, 200, (40, 8)):
        yield tuple(map(rng.random, itertools.pairwise(extents)))


def nearest_by_blocks(x, centres, block):
    parts = []
    for start in range(0, len(x), block):
        gaps = x[start : start + block, None] - centres
        parts.append((gaps**2).sum(axis=2).min(axis=1))
    return np.concatenate(parts)


@_calls_of(nearest_by_blocks)
def _points(rng: Generator) -> Iterator[Inputs]:
    for count in rng.integers(300, 5000, 20):
        yield rng.random((count, 16)), rng.random((50, 16)), 256


def _shifted(field: Array, axis: int, by: int) -> Array:
    key = [*_INSIDE]
    key[axis] = slice(1 + by, by - 1 or None)
    return field[tuple(key)]


def _slope(field: Array, axis: int) -> Array:
    return (_shifted(field, axis, 1) - _shifted(field, axis, -1)) / 2


def _laplacian(field: Array) -> Array:
    around = sum(_shifted(field, k, 1) + _shifted(field, k, -1) for k in range(3))
    return around - 6 * field[_INSIDE]


def _advection(field: Array, winds: tuple[Array, ...]) -> Array:
    total, here = 0.0, field[_INSIDE]
    for axis, wind in enumerate(winds):
        behind, ahead = (
            here - _shifted(field, axis, -1),
            _shifted(field, axis, 1) - here,
        )
        total = total + wind[_INSIDE] * np.where(wind[_INSIDE] > 0, behind, ahead)
    return total


def moist_convection(u, v, w, pressure, heat, vapour, dt):
    """Three stages over six fields: about two thousand array operations."""
    winds, fields = (u, v, w), (u, v, w, heat, vapour)
    for weight in (1 / 3, 1 / 2, 1.0):
        saturated = 3.8 * np.exp(17.27 * heat / (heat + 237)) / (pressure + 1000)
        condensed = weight * np.maximum(vapour - saturated, 0)
        vapour -= condensed
        heat += 2.5 * condensed
        strain = sum(_slope(wind, axis) ** 2 for axis, wind in enumerate(winds))
        viscosity = 0.01 + 0.02 * np.sqrt(strain)
        rates = [viscosity * _laplacian(x) - _advection(x, winds) for x in fields]
        rates[2] += (heat[_INSIDE] - heat[_INSIDE].mean(axis=(0, 1))) / 30
        for axis in range(3):
            rates[axis] -= _slope(pressure, axis)
        for field, rate in zip(fields, rates, strict=True):
            field[_INSIDE] += weight * dt * rate
            field[0], field[-1] = field[-2], field[1]
            field[:, 0], field[:, -1] = field[:, -2], field[:, 1]
        divergence = sum(_slope(wind, axis) for axis, wind in enumerate(winds))
        pressure[_INSIDE] += weight * (0.1 * _laplacian(pressure) - dt * divergence)
    return np.abs(divergence).max()


@_calls_of(moist_convection)
def _grids(rng: Generator) -> Iterator[Inputs]:
    for shape in rng.integers(30, 50, (4, 3)):
        yield *(rng.random(shape) / 10 for _ in range(6)), 0.01


def _loss(layers, x, labels):
    for weights, bias in layers[:-1]:
        x = np.tanh(x @ weights + bias)
    chances = softmax(x @ layers[-1][0] + layers[-1][1])
    return -np.log(chances[np.arange(len(labels)), labels]).mean()


_loss_and_gradient = tensolve.value_and_grad(_loss)


def train_with_adam(layers, x, labels, epochs, batch):
    arrays = [array for layer in layers for array in layer]
    means, squares = ([np.zeros_like(a) for a in arrays] for _ in range(2))
    history = []
    for _ in range(epochs):
        for start in range(0, len(x) - batch + 1, batch):
            rows = slice(start, start + batch)
            loss, gradient = _loss_and_gradient(layers, x[rows], labels[rows])
            history.append(loss)
            rate = 1e-3 * (1 - 0.999 ** len(history)) ** 0.5 / (1 - 0.9 ** len(history))
            for k, slope in enumerate(g for layer in gradient for g in layer):
                means[k] = 0.9 * means[k] + 0.1 * slope
                squares[k] = 0.999 * squares[k] + 0.001 * slope**2
                arrays[k] -= rate * means[k] / (np.sqrt(squares[k]) + 1e-8)
    return np.array(history)


@_calls_of(train_with_adam)
def _data_sets(rng: Generator) -> Iterator[Inputs]:
    for count in rng.integers(200, 500, 3):
        shapes = itertools.pairwise((50, 128, 64, 10))
        layers = [[rng.standard_normal(x) / 10, np.zeros(x[1])] for x in shapes]
        yield layers, rng.random((count, 50)), rng.integers(10, size=count), 2, 64
