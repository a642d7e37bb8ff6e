"""The inputs of each model, idiom and fit. ``small`` is for tests."""

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.learning import fits, models, operations
from benchmarks.suite import Suite
from benchmarks.workloads import Array, Inputs

LEARNING = Suite(experts_need=("torch", "numba"))
_inputs_of = LEARNING.inputs_of

_HEAD = 64
"""The width of an attention head, which the models have written in."""


def _normal(rng: Generator, *shape: int, scale: float = 1.0) -> Array:
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


def _dense(rng: Generator, inputs: int, outputs: int) -> tuple[Array, Array]:
    weights = _normal(rng, inputs, outputs, scale=inputs**-0.5)
    return weights, _normal(rng, outputs, scale=0.1)


def _filters(rng: Generator, inputs: int, outputs: int) -> tuple[Array, Array]:
    weights = _normal(rng, outputs, inputs, 3, 3, scale=(9 * inputs) ** -0.5)
    return weights, _normal(rng, outputs, scale=0.1)


def _transformer_layer(rng: Generator, width: int) -> dict[str, Any]:
    def norm() -> tuple[Array, Array]:
        return 1 + _normal(rng, width, scale=0.1), _normal(rng, width, scale=0.1)

    return {
        "ln1": norm(),
        "qkv": _dense(rng, width, 3 * width),
        "out": _dense(rng, width, width),
        "ln2": norm(),
        "up": _dense(rng, width, 4 * width),
        "down": _dense(rng, 4 * width, width),
    }


def _covariances(rng: Generator, count: int, n: int) -> Array:
    root = rng.normal(size=(count, n, n))
    return root @ root.mT + np.eye(n)


@_inputs_of(models.model_gpt_prefill, (40, 2), (768, 6))
def _gpt_prefill(rng: Generator, length: int, heads: int) -> Inputs:
    layers = [_transformer_layer(rng, heads * _HEAD) for _ in range(2)]
    return _normal(rng, length, heads * _HEAD), layers


@_inputs_of(models.model_gpt_decode, (3, 2, 20), (4, 12, 200), mutates=(2, 3))
def _gpt_decode(rng: Generator, batch: int, heads: int, position: int) -> Inputs:
    layers = [_transformer_layer(rng, heads * _HEAD) for _ in range(3)]
    caches = _normal(rng, 2, len(layers), batch, heads, position + 56, _HEAD)
    return _normal(rng, batch, heads * _HEAD), position, *caches, layers


@_inputs_of(models.model_int8_layers, (70,), (2048,))
def _int8_layers(rng: Generator, n: int) -> Inputs:
    layers = [
        (rng.integers(-127, 128, (n, n), np.int8), rng.random(n, np.float32) / 2000)
        for _ in range(6)
    ]
    return _normal(rng, 1, n), layers


@_inputs_of(models.model_residual_blocks, (2, 12, 10), (2, 64, 56))
def _residual_blocks(rng: Generator, batch: int, channels: int, side: int) -> Inputs:
    layers = [_filters(rng, channels, channels) for _ in range(4)]
    return _normal(rng, batch, channels, side, side), [layers[:2], layers[2:]]


@_inputs_of(models.model_im2col_network, (2, 5), (32, 32))
def _im2col_network(rng: Generator, batch: int, width: int) -> Inputs:
    channels = [(3, width), (width, 2 * width), (2 * width, 4 * width)]
    return _normal(rng, batch, 3, 32, 32), [_filters(rng, *pair) for pair in channels]


@_inputs_of(operations.op_top_k, (7, 300), (256, 20_000))
def _top_k(rng: Generator, rows: int, columns: int) -> Inputs:
    return (_normal(rng, rows, columns),)


@_inputs_of(operations.op_median_filter, (30,), (500,))
def _median_filter(rng: Generator, side: int) -> Inputs:
    return (_normal(rng, side, side),)


@_inputs_of(operations.op_group_moments, (30_000,), (3_000_000,))
def _group_moments(rng: Generator, n: int) -> Inputs:
    return rng.integers(0, 1000, n), rng.normal(size=n)


@_inputs_of(operations.op_calibrate, (1000, 30), (1_000_000, 1000))
def _calibrate(rng: Generator, n: int, knots: int) -> Inputs:
    return rng.random(n), *np.sort(rng.random((2, knots)))


@_inputs_of(operations.op_gaussian_log_density, (50,), (100_000,))
def _gaussian_log_density(rng: Generator, n: int) -> Inputs:
    return _covariances(rng, n, 3), rng.normal(size=(n, 3))


@_inputs_of(operations.op_complex_power_steps, (30,), (1000,))
def _complex_power_steps(rng: Generator, n: int) -> Inputs:
    shapes = (n, n), (n,)
    return tuple(rng.normal(size=x) + 1j * rng.normal(size=x) for x in shapes)


@_inputs_of(operations.op_mirror_and_pad, (3, 20), (128, 224))
def _mirror_and_pad(rng: Generator, count: int, side: int) -> Inputs:
    return (rng.integers(0, 256, (count, side, side, 3), np.uint8),)


@_inputs_of(operations.op_smooth, (1000,), (1_000_000,))
def _smooth(rng: Generator, n: int) -> Inputs:
    return rng.normal(size=n), np.hanning(31)


@_inputs_of(operations.op_cross_entropy, (20, 30), (4096, 1000))
def _cross_entropy(rng: Generator, rows: int, classes: int) -> Inputs:
    return _normal(rng, rows, classes), rng.integers(0, classes, rows)


@_inputs_of(fits.fit_gaussian_mixture_step, (200, 5, 6), (30_000, 8, 16))
def _gaussian_mixture_step(rng: Generator, n: int, k: int, width: int) -> Inputs:
    x, means = rng.normal(size=(n, width)), rng.normal(0, 0.3, (k, width))
    return x, np.full(k, 1 / k), means, _covariances(rng, k, width) / (width + 1)


@_inputs_of(fits.fit_nmf_steps, (40, 30, 5), (2000, 1000, 20))
def _nmf_steps(rng: Generator, m: int, n: int, rank: int) -> Inputs:
    return rng.random((m, n)), rng.random((m, rank)), rng.random((rank, n))


@_inputs_of(fits.fit_pca, (200, 20), (40_000, 128))
def _pca(rng: Generator, n: int, width: int) -> Inputs:
    return (rng.normal(size=(n, width)) * 0.95 ** np.arange(width),)


@_inputs_of(fits.fit_mlp_adam_step, (20, 30, 24), (256, 784, 512), mutates=(2, 3, 4))
def _mlp_adam_step(rng: Generator, batch: int, features: int, hidden: int) -> Inputs:
    shapes = [(features, 2 * hidden), (2 * hidden, hidden), (hidden, 10)]
    parameters = [p for shape in shapes for p in _dense(rng, *shape)]
    first = [np.zeros_like(p) for p in parameters]
    second = [np.full_like(p, 1e-5) for p in parameters]
    x, labels = _normal(rng, batch, features), rng.integers(0, 10, batch)
    return x, labels, parameters, first, second, 100
