"""Stencils, particles, signals, root finders, integrators and optimisers."""

import cmath
import math

import numpy as np

from tests.textbook.inputs import noise, program, whole


@program(lambda n: (n, noise(n, n), noise(n, n, seed=1)))
def jacobi_2d(steps, a, b):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a, b = b, a
    return a


@program(lambda n: (noise(n), 0.4, n + 3))
def heat_with_snapshots(u, ratio, steps):
    frames = [u.copy()]
    for step in range(steps):
        un = u.copy()
        for i in range(1, len(u) - 1):
            u[i] = un[i] + ratio * (un[i + 1] - 2 * un[i] + un[i - 1])
        u[0], u[-1] = 0, u[-2]
        if step % 5 == 0:
            frames.append(u.copy())
    return np.stack(frames)


@program(lambda n: (noise(n, n + 2).astype("f4"), noise(3, 3).astype("f4")))
def filter_with_clamped_edges(image, weights):
    h, w = image.shape
    out = np.zeros_like(image)
    for y, x in np.ndindex(h, w):
        total = 0.0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                row, column = min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)
                total += weights[dy + 1, dx + 1] * image[row, column]
        out[y, x] = total
    return out


@program(lambda n: (noise(n, 3), noise(n, 3, seed=1), np.abs(noise(n)), 0.01, n // 4))
def leapfrog(position, velocity, mass, dt, steps):
    n = len(mass)
    for _ in range(steps):
        force = np.zeros((n, 3))
        for i in range(n):
            for j in range(n):
                if i != j:
                    r = position[j] - position[i]
                    force[i] += mass[j] * r / (np.dot(r, r) + 0.1) ** 1.5
        velocity += dt * force
        position += dt * velocity
    return 0.5 * sum(m * (v @ v) for m, v in zip(mass, velocity, strict=True))


@program(lambda n: (np.exp(1j * np.arange(2 ** n.bit_length())),))
def fft_radix_2(x):
    n, a, j = len(x), x.copy(), 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit
        if i < j:
            a[i], a[j] = a[j], a[i]
    size = 2
    while size <= n:
        root = cmath.exp(-2j * math.pi / size)
        for start in range(0, n, size):
            w = 1
            for k in range(start, start + size // 2):
                even, odd = a[k], w * a[k + size // 2]
                a[k], a[k + size // 2] = even + odd, even - odd
                w *= root
        size *= 2
    return a


@program(lambda n: (np.where(noise(n, seed=1) > 0.5, np.nan, noise(n)), 0.3))
def smooth_over_gaps(x, alpha):
    out, level = np.full_like(x, np.nan), None
    for i, value in enumerate(x):
        if np.isnan(value):
            continue
        level = value if level is None else alpha * value + (1 - alpha) * level
        out[i] = level
    return out


def bin_of(x, edges):
    n, low, high = edges.shape[0] - 1, edges[0], edges[-1]
    if x == high:
        return n - 1
    place = int(n * (x - low) / (high - low))
    if place < 0 or place >= n:
        return None
    return place


@program(lambda n: (noise(n, 4), np.linspace(-1, 1, n)))
def histogram(a, edges):
    counts = np.zeros(len(edges) - 1, dtype=np.intp)
    for x in a.flat:
        place = bin_of(x, edges)
        if place is not None:
            counts[place] += 1
    return counts


@program(lambda n: (lambda x: x**3 - x - 2, 1, n + 2, 1e-9))
def bisection(f, a, b, tol):
    if f(a) * f(b) > 0:
        raise ValueError("no change of sign")
    while (b - a) / 2 > tol:
        c = (a + b) / 2
        if f(c) == 0:
            return c
        if f(a) * f(c) < 0:
            b = c
        else:
            a = c
    return (a + b) / 2


def lorenz(t, state, sigma=10, rho=28, beta=8 / 3):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


@program(lambda n: (lorenz, np.ones(3), np.linspace(0, 0.3, n)))
def runge_kutta(f, y0, t):
    y = np.zeros((len(t), len(y0)))
    y[0] = y0
    for i in range(len(t) - 1):
        h = t[i + 1] - t[i]
        k1 = f(t[i], y[i])
        k2 = f(t[i] + h / 2, y[i] + k1 * h / 2)
        k3 = f(t[i] + h / 2, y[i] + k2 * h / 2)
        k4 = f(t[i] + h, y[i] + k3 * h)
        y[i + 1] = y[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


@program(lambda n: (float(n), 40, {"drag": 0.01, "dt": 0.05}))
def projectile(speed, degrees, settings):
    angle, dt = math.radians(degrees), settings["dt"]
    x, y, vx, vy = 0, 0, speed * math.cos(angle), speed * math.sin(angle)
    path = []
    while y >= 0:
        path.append((x, y))
        drag = settings["drag"] * math.hypot(vx, vy)
        vx, vy = vx - drag * vx * dt, vy - (9.81 + drag * vy) * dt
        x, y = x + vx * dt, y + vy * dt
    return np.array(path)


@program(lambda n: (noise(3 * n, 4), whole(2, 3 * n), 0.5, 2 * n))
def logistic_regression(x, y, rate, epochs):
    w, b, losses = np.zeros(x.shape[1]), 0, []
    for epoch in range(epochs):
        p = 1 / (1 + np.exp(-(x @ w + b)))
        losses.append(float(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))))
        w -= rate * x.T @ (p - y) / len(y)
        b -= rate * np.mean(p - y)
        if epoch > 0 and abs(losses[-2] - losses[-1]) < 1e-4:
            break
    return w, b, losses


@program(lambda n: (noise(2 * n, 5), noise(2 * n), n))
def adam_keeping_the_best(x, y, steps):
    w = m = v = np.zeros(x.shape[1])
    best_loss, best = np.inf, None
    for t in range(1, steps + 1):
        error = x @ w - y
        loss, g = np.mean(error**2), x.T @ error
        if loss < best_loss:
            best_loss, best = loss, w.copy()
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        w = w - 0.1 * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return {"weights": best, "loss": best_loss}


@program(lambda n: (100.0, 105.0, 0.05, 0.2, n))
def american_put(spot, strike, rate, sigma, steps):
    up = math.exp(sigma * math.sqrt(1 / steps))
    p = (math.exp(rate / steps) - 1 / up) / (up - 1 / up)
    values = np.maximum(strike - spot * up ** np.arange(-steps, steps + 1, 2), 0)
    for i in range(steps - 1, -1, -1):
        held = math.exp(-rate / steps) * (p * values[1:] + (1 - p) * values[:-1])
        values = np.maximum(held, strike - spot * up ** np.arange(-i, i + 1, 2))
    return values[0]


@program(lambda n: (np.concatenate([noise(3 * n), [9.0, -7.0, 30.0]]), 2.5))
def sigma_clip(x, limit):
    while True:
        kept = x[np.abs(x - x.mean()) < limit * x.std()]
        if len(kept) == len(x):
            return kept
        x = kept


@program(lambda n: (100 + np.cumsum(noise(3 * n)), 0.01))
def trailing_stop(prices, loss):
    state, peak, cash = "out", 0.0, 0.0
    for before, now in zip(prices[:-1], prices[1:], strict=True):  # noqa: RUF007
        if state == "out" and now > before:
            state, peak, cash = "in", now, cash - now
        elif state == "in":
            peak = max(peak, now)
            if now < peak * (1 - loss):
                state, cash = "out", cash + now
    return cash


@program(lambda n: (np.zeros((n, n), np.uint8), 0, 1, n - 1, n // 2))
def bresenham(canvas, x0, y0, x1, y1):
    dx, dy = abs(x1 - x0), -abs(y1 - y0)
    sx, sy = (1 if x0 < x1 else -1), (1 if y0 < y1 else -1)
    error = dx + dy
    while True:
        canvas[y0, x0] = 255
        if (x0, y0) == (x1, y1):
            break
        twice = 2 * error
        if twice >= dy:
            error, x0 = error + dy, x0 + sx
        if twice <= dx:
            error, y0 = error + dx, y0 + sy
