"""Small convolutional networks, with a loop over the pixels of each layer."""

import numpy as np


def _convolve(images, weights):
    size, channels = weights.shape[0], weights.shape[3]
    rows, columns = images.shape[1] - size + 1, images.shape[2] - size + 1
    out = np.empty((images.shape[0], rows, columns, channels), dtype=np.float32)
    for i in range(rows):
        for j in range(columns):
            window = images[:, i : i + size, j : j + size, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * weights[np.newaxis], axis=(1, 2, 3))
    return out


def _pool(x):
    out = np.empty([x.shape[0], x.shape[1] // 2, x.shape[2] // 2, x.shape[3]], x.dtype)
    for i in range(x.shape[1] // 2):
        for j in range(x.shape[2] // 2):
            out[:, i, j, :] = np.max(
                x[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2, :], axis=(1, 2)
            )
    return out


def _normalised(x):
    centred = x - np.mean(x, axis=0, keepdims=True)
    return centred / np.sqrt(np.std(x, axis=0, keepdims=True) + 1e-5)


def convolution_layer(images, weights, bias):
    return _convolve(images, weights) + bias


def digit_classifier(images, first, second, hidden, last):
    x = _pool(np.maximum(_convolve(images, first), 0))
    x = _pool(np.maximum(_convolve(x, second), 0))
    return np.maximum(np.reshape(x, (len(x), -1)) @ hidden, 0) @ last


def residual_block(images, narrow, middle, wide):
    count, rows, columns, _ = images.shape
    padded = np.zeros((count, rows + 2, columns + 2, narrow.shape[3]))
    padded[:, 1:-1, 1:-1, :] = _convolve(images, narrow)
    x = np.maximum(_normalised(padded), 0)
    x = np.maximum(_normalised(_convolve(x, middle)), 0)
    return np.maximum(_normalised(_convolve(x, wide)) + images, 0)
