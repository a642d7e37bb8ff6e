"""Stencils, sweeps and recursive filters in one to three dimensions."""

import numpy as np


def smooth_line(steps, a, b):
    for _ in range(1, steps):
        b[1:-1] = 0.33333 * (a[:-2] + a[1:-1] + a[2:])
        a[1:-1] = 0.33333 * (b[:-2] + b[1:-1] + b[2:])


def smooth_plane(steps, a, b):
    for _ in range(1, steps):
        b[1:-1, 1:-1] = 0.2 * (
            a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1]
        )
        a[1:-1, 1:-1] = 0.2 * (
            b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1]
        )


def _conducted(u):
    middle = u[1:-1, 1:-1, 1:-1]
    return (
        0.125 * (u[2:, 1:-1, 1:-1] - 2.0 * middle + u[:-2, 1:-1, 1:-1])
        + 0.125 * (u[1:-1, 2:, 1:-1] - 2.0 * middle + u[1:-1, :-2, 1:-1])
        + 0.125 * (u[1:-1, 1:-1, 2:] - 2.0 * middle + u[1:-1, 1:-1, :-2])
        + middle
    )


def heat_block(steps, a, b):
    for _ in range(1, steps):
        b[1:-1, 1:-1, 1:-1] = _conducted(a)
        a[1:-1, 1:-1, 1:-1] = _conducted(b)


def swapped_plates(u, steps):
    new = u.copy()
    for _ in range(steps):
        new[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u, new = new, u
    return u


def yee_grid(steps, ex, ey, hz, source):
    for t in range(steps):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def nine_point_sweep(steps, a):
    n = len(a)
    for _ in range(steps - 1):
        for i in range(1, n - 1):
            above = a[i - 1, :-2] + a[i - 1, 1:-1] + a[i - 1, 2:]
            a[i, 1:-1] += (
                above + a[i, 2:] + a[i + 1, :-2] + a[i + 1, 1:-1] + a[i + 1, 2:]
            )
            for j in range(1, n - 1):
                a[i, j] += a[i, j - 1]
                a[i, j] /= 9.0


def alternating_directions(steps, u):
    n = len(u)
    v, p, q = np.empty_like(u), np.empty_like(u), np.empty_like(u)
    rate = n * n / steps
    a, b, d, e = -rate, 1.0 + 2 * rate, -rate / 2, 1.0 + rate
    for _ in range(steps):
        v[0, 1 : n - 1] = 1.0
        p[1 : n - 1, 0] = 0.0
        q[1 : n - 1, 0] = v[0, 1 : n - 1]
        for j in range(1, n - 1):
            p[1 : n - 1, j] = -a / (a * p[1 : n - 1, j - 1] + b)
            q[1 : n - 1, j] = (
                -d * u[j, 0 : n - 2]
                + (1.0 + 2.0 * d) * u[j, 1 : n - 1]
                - d * u[j, 2:n]
                - a * q[1 : n - 1, j - 1]
            ) / (a * p[1 : n - 1, j - 1] + b)
        v[n - 1, 1 : n - 1] = 1.0
        for j in range(n - 2, 0, -1):
            v[j, 1 : n - 1] = p[1 : n - 1, j] * v[j + 1, 1 : n - 1] + q[1 : n - 1, j]
        v[:, 0] = v[:, n - 1] = 1.0
        u[1 : n - 1, 0] = 1.0
        p[1 : n - 1, 0] = 0.0
        q[1 : n - 1, 0] = u[1 : n - 1, 0]
        for j in range(1, n - 1):
            p[1 : n - 1, j] = -d / (d * p[1 : n - 1, j - 1] + e)
            q[1 : n - 1, j] = (
                -a * v[0 : n - 2, j]
                + (1.0 + 2.0 * a) * v[1 : n - 1, j]
                - a * v[2:n, j]
                - d * q[1 : n - 1, j - 1]
            ) / (d * p[1 : n - 1, j - 1] + e)
        u[1 : n - 1, n - 1] = 1.0
        for j in range(n - 2, 0, -1):
            u[1 : n - 1, j] = p[1 : n - 1, j] * u[1 : n - 1, j + 1] + q[1 : n - 1, j]


def recursive_blur(alpha, image):
    decay = np.exp(-alpha)
    gain = (1.0 - decay) ** 2 / (1.0 + alpha * decay - decay**2)
    a1, a2, a3 = gain, gain * decay * (alpha - 1.0), gain * decay * (alpha + 1.0)
    a4, b1, b2 = -gain * decay**2, 2.0**-alpha, -(decay**2)
    forward, backward = np.empty_like(image), np.empty_like(image)
    forward[:, 0] = a1 * image[:, 0]
    forward[:, 1] = a1 * image[:, 1] + a2 * image[:, 0] + b1 * forward[:, 0]
    for j in range(2, image.shape[1]):
        forward[:, j] = (
            a1 * image[:, j]
            + a2 * image[:, j - 1]
            + b1 * forward[:, j - 1]
            + b2 * forward[:, j - 2]
        )
    backward[:, -1] = 0.0
    backward[:, -2] = a3 * image[:, -1]
    for j in range(image.shape[1] - 3, -1, -1):
        backward[:, j] = (
            a3 * image[:, j + 1]
            + a4 * image[:, j + 2]
            + b1 * backward[:, j + 1]
            + b2 * backward[:, j + 2]
        )
    out = forward + backward
    forward[0, :] = a1 * out[0, :]
    forward[1, :] = a1 * out[1, :] + a2 * out[0, :] + b1 * forward[0, :]
    for i in range(2, image.shape[0]):
        forward[i, :] = (
            a1 * out[i, :]
            + a2 * out[i - 1, :]
            + b1 * forward[i - 1, :]
            + b2 * forward[i - 2, :]
        )
    backward[-1, :] = 0.0
    backward[-2, :] = a3 * out[-1, :]
    for i in range(image.shape[0] - 3, -1, -1):
        backward[i, :] = (
            a3 * out[i + 1, :]
            + a4 * out[i + 2, :]
            + b1 * backward[i + 1, :]
            + b2 * backward[i + 2, :]
        )
    out[:] = forward + backward
    return out
