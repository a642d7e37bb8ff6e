"""The models on torch's fused layers, and a Numba kernel for int8 weights."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange

from benchmarks.learning.experts import kernel, on_tensors
from benchmarks.learning.models import silu


def _gpt_layer(x, p, attend):
    def dense(name, x):
        return torch.addmm(p[name][1], x, p[name][0])

    x = x + dense("out", attend(dense("qkv", F.layer_norm(x, x.shape[-1:], *p["ln1"]))))
    return x + dense(
        "down",
        F.gelu(
            dense("up", F.layer_norm(x, x.shape[-1:], *p["ln2"])), approximate="tanh"
        ),
    )


@on_tensors
def model_gpt_prefill(x, layers):
    def attend(qkv):
        q, k, v = qkv.view(1, len(qkv), 3, -1, 64).permute(2, 0, 3, 1, 4)
        return (
            F.scaled_dot_product_attention(q, k, v, is_causal=True)
            .transpose(1, 2)
            .reshape(len(qkv), -1)
        )

    for p in layers:
        x = _gpt_layer(x, p, attend)
    return x


@on_tensors
def model_gpt_decode(x, position, keys, values, layers):
    def attend(k_cache, v_cache, qkv):
        q, k_cache[:, :, position], v_cache[:, :, position] = qkv.view(
            len(qkv), 3, -1, 64
        ).unbind(1)
        past = k_cache[:, :, : position + 1], v_cache[:, :, : position + 1]
        return F.scaled_dot_product_attention(q[:, :, None], *past).reshape(
            len(qkv), -1
        )

    for p, k_cache, v_cache in zip(layers, keys, values, strict=True):
        x = _gpt_layer(x, p, partial(attend, k_cache, v_cache))
    return x


@kernel
def _int8_product(x, q, scale):
    out = np.empty(len(q), np.float32)
    for i in prange(len(q)):
        total = np.float32(0)
        for j in range(len(x)):
            total += np.float32(q[i, j]) * x[j]
        out[i] = total * scale[i]
    return out


def model_int8_layers(x, layers):
    for layer in layers:
        x = x + silu(_int8_product(x[0], *layer))
    return x


@on_tensors
def model_residual_blocks(x, blocks):
    x = x.contiguous(memory_format=torch.channels_last)
    for first, second in blocks:
        x = (
            F.conv2d(F.conv2d(x, *first, padding=1).relu_(), *second, padding=1)
            .add_(x)
            .relu_()
        )
    return x


@on_tensors
def model_im2col_network(x, layers):
    x = x.contiguous(memory_format=torch.channels_last)
    for w, b in layers:
        x = F.max_pool2d(F.conv2d(x, w, b, padding=1), 2).relu_()
    return x.mean((2, 3))
