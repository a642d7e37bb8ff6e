"""Inference: transformers, quantised layers and convolutional networks."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def _layer_norm(x, gain, bias):
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(
        x.var(axis=-1, keepdims=True) + 1e-5
    ) * gain + bias


def _gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def silu(x):
    return x / (1 + np.exp(-x))


def _windows(x):
    return sliding_window_view(
        np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), axis=(2, 3)
    )


def model_gpt_prefill(x, layers):
    n, width = x.shape
    mask = np.triu(np.full((n, n), -1e10, np.float32), 1)
    for p in layers:
        qkv = _layer_norm(x, *p["ln1"]) @ p["qkv"][0] + p["qkv"][1]
        q, k, v = (
            a.reshape(n, -1, 64).transpose(1, 0, 2) for a in np.split(qkv, 3, axis=-1)
        )
        heads = softmax(q @ k.transpose(0, 2, 1) / 8 + mask) @ v
        x = x + heads.transpose(1, 0, 2).reshape(n, width) @ p["out"][0] + p["out"][1]
        x = (
            x
            + _gelu(_layer_norm(x, *p["ln2"]) @ p["up"][0] + p["up"][1]) @ p["down"][0]
            + p["down"][1]
        )
    return x


def model_gpt_decode(x, position, keys, values, layers):
    for p, k_cache, v_cache in zip(layers, keys, values, strict=True):
        qkv = _layer_norm(x, *p["ln1"]) @ p["qkv"][0] + p["qkv"][1]
        q, k, v = qkv.reshape(len(x), 3, -1, 64).swapaxes(0, 1)
        k_cache[:, :, position] = k
        v_cache[:, :, position] = v
        scores = q[:, :, None] @ k_cache[:, :, : position + 1].swapaxes(-1, -2) / 8
        heads = softmax(scores) @ v_cache[:, :, : position + 1]
        x = x + heads.reshape(x.shape) @ p["out"][0] + p["out"][1]
        x = (
            x
            + _gelu(_layer_norm(x, *p["ln2"]) @ p["up"][0] + p["up"][1]) @ p["down"][0]
            + p["down"][1]
        )
    return x


def model_int8_layers(x, layers):
    for q, scale in layers:
        x = x + silu(x @ (q * scale[:, None]).T)
    return x


def model_residual_blocks(x, blocks):
    def convolve(x, w, b):
        return (
            np.einsum("nchwij,ocij->nohw", _windows(x), w, optimize=True)
            + b[:, None, None]
        )

    for first, second in blocks:
        x = np.maximum(x + convolve(np.maximum(convolve(x, *first), 0), *second), 0)
    return x


def model_im2col_network(x, layers):
    for w, b in layers:
        n, _, rows, cols = x.shape
        columns = _windows(x).transpose(0, 2, 3, 1, 4, 5).reshape(n * rows * cols, -1)
        x = (
            np.maximum(columns @ w.reshape(len(w), -1).T + b, 0)
            .reshape(n, rows, cols, -1)
            .transpose(0, 3, 1, 2)
        )
        x = x.reshape(n, -1, rows // 2, 2, cols // 2, 2).max(axis=(3, 5))
    return x.mean(axis=(2, 3))
