"""The families ``loop`` and ``scalar``."""

import math

import numpy as np
from numba import prange

from benchmarks.loops.experts import kernel


@kernel(fastmath=True, parallel=True)
def _wave_step(prev, cur, courant2):
    for i in prange(len(cur) - 2):
        up, row, down, out, c = (
            cur[i],
            cur[i + 1],
            cur[i + 2],
            prev[i + 1],
            courant2[i + 1],
        )
        for j in range(len(row) - 2):
            lap = down[j + 1] + up[j + 1] + row[j + 2] + row[j] - 4 * row[j + 1]
            out[j + 1] = 2 * row[j + 1] - out[j + 1] + c[j + 1] * lap


@kernel(fastmath=True)
def loop_wave(velocity, wavelet, dt, dx, nt):
    nz, nx = velocity.shape
    courant2 = (velocity * dt / dx) ** 2
    prev, cur = np.zeros((nz, nx)), np.zeros((nz, nx))
    seismogram = np.empty((nt, nx))
    for it in range(nt):
        _wave_step(prev, cur, courant2)
        prev[nz // 4, nx // 2] += wavelet[it]
        for j in range(nx):
            seismogram[it, j] = prev[2, j]
        prev, cur = cur, prev
    return cur, seismogram


@kernel(fastmath=True, parallel=True)
def loop_conjugate_gradient(b, kappa, tol, maxiter):
    n, m = b.shape
    x, r, ap, p = np.zeros((n, m)), b.copy(), np.empty((n, m)), np.zeros((n + 2, m + 2))
    p[1:-1, 1:-1] = b
    rs = np.sum(r * r)
    target = tol * np.sqrt(rs)
    done = 0
    while done < maxiter:
        done += 1
        curvature = 0.0
        for i in prange(n):
            up, row, down, out, part = p[i], p[i + 1], p[i + 2], ap[i], 0.0
            for j in range(m):
                value = (
                    (4 + kappa) * row[j + 1]
                    - up[j + 1]
                    - down[j + 1]
                    - row[j]
                    - row[j + 2]
                )
                out[j] = value
                part += value * row[j + 1]
            curvature += part
        alpha, rs_new = rs / curvature, 0.0
        for i in prange(n):
            row, xi, ri, api, part = p[i + 1], x[i], r[i], ap[i], 0.0
            for j in range(m):
                xi[j] += alpha * row[j + 1]
                ri[j] -= alpha * api[j]
                part += ri[j] * ri[j]
            rs_new += part
        if np.sqrt(rs_new) < target:
            break
        beta, rs = rs_new / rs, rs_new
        for i in prange(n):
            row, ri = p[i + 1], r[i]
            for j in range(m):
                row[j + 1] = ri[j] + beta * row[j + 1]
    return x, done


@kernel(fastmath=True, parallel=True)
def _nearest_centre(points, centres, labels):
    for i in prange(len(points)):
        best, nearest = 1e300, 0
        for j in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[j, d]) ** 2
            if distance < best:
                best, nearest = distance, j
        labels[i] = nearest


@kernel(fastmath=True)
def loop_kmeans(points, k, max_iter):
    n, dims = points.shape
    centres, labels = points[:k].copy(), np.empty(n, np.int64)
    for _ in range(max_iter):
        _nearest_centre(points, centres, labels)
        sums, counts = np.zeros((k, dims)), np.zeros((k, 1))
        for i in range(n):
            counts[labels[i], 0] += 1
            for d in range(dims):
                sums[labels[i], d] += points[i, d]
        sums /= counts
        if np.all(np.abs(sums - centres) <= 1e-8 + 1e-5 * np.abs(centres)):
            break
        centres = sums
    inertia = 0.0
    for i in range(n):
        for d in range(dims):
            inertia += (points[i, d] - centres[labels[i], d]) ** 2
    return centres, labels, inertia


@kernel(fastmath=True)
def _epidemic_rhs(y, contact, recovery, travel, out):
    n = len(contact)
    s, i, ds, di, dr = y[:n], y[n : 2 * n], out[:n], out[n : 2 * n], out[2 * n :]
    dr[0], dr[n - 1] = i[n - 1] + i[1], i[n - 2] + i[0]
    for j in range(n - 2):
        dr[j + 1] = i[j] + i[j + 2]
    for j in range(n):
        ds[j] = -contact[j] * s[j] * (i[j] + travel * (dr[j] - 2 * i[j]))
    for j in range(n):
        dr[j] = recovery * i[j]
        di[j] = -ds[j] - dr[j]


@kernel(fastmath=True)
def loop_adaptive_rk(y0, t_end, tol, contact, recovery, travel):
    n, t, dt, accepted = y0.size, 0.0, 0.01, 0
    y, trial = y0.flatten(), np.empty(n)
    k1, k2, k3, k4 = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    _epidemic_rhs(y, contact, recovery, travel, k1)
    while t < t_end:
        dt = min(dt, t_end - t)
        for j in range(n):
            trial[j] = y[j] + 0.5 * dt * k1[j]
        _epidemic_rhs(trial, contact, recovery, travel, k2)
        for j in range(n):
            trial[j] = y[j] + 0.75 * dt * k2[j]
        _epidemic_rhs(trial, contact, recovery, travel, k3)
        for j in range(n):
            trial[j] = y[j] + dt * (2 * k1[j] + 3 * k2[j] + 4 * k3[j]) / 9
        _epidemic_rhs(trial, contact, recovery, travel, k4)
        worst = 0.0
        for j in range(n):
            worst = max(
                worst, abs(-5 * k1[j] / 72 + k2[j] / 12 + k3[j] / 9 - k4[j] / 8)
            )
        error = dt * worst / tol
        if error <= 1:
            t, y, trial, k1, k4 = t + dt, trial, y, k4, k1
            accepted += 1
        dt *= min(4.0, max(0.2, 0.9 * error ** (-1 / 3)))
    return y.reshape(y0.shape), accepted


@kernel(fastmath=True, inline="always")
def _product(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@kernel(fastmath=True)
def loop_kalman(observations, F, H, Q, R):
    """With S = L L' and W = inv(L) [H P | innovation], the update is W' W."""
    m, n = H.shape
    x, P, means, loglik = (
        np.zeros((n, 1)),
        np.eye(n),
        np.empty((len(observations), n)),
        0.0,
    )
    ahead, FP, W, L, e = (
        np.empty((n, 1)),
        np.empty((n, n)),
        np.empty((m, n)),
        np.empty((m, m)),
        np.empty((m, 1)),
    )
    Ft, Ht = F.T.copy(), H.T.copy()
    for t in range(len(observations)):
        _product(F, x, ahead)
        _product(F, P, FP)
        _product(FP, Ft, P)
        for i in range(n):
            for j in range(n):
                P[i, j] += Q[i, j]
        _product(H, ahead, e)
        _product(H, P, W)
        _product(W, Ht, L)
        for i in range(m):
            e[i, 0] = observations[t, i] - e[i, 0]
            for j in range(i + 1):
                total = L[i, j] + R[i, j]
                for k in range(j):
                    total -= L[i, k] * L[j, k]
                L[i, j] = math.sqrt(total) if i == j else total / L[j, j]
            for k in range(i):
                e[i, 0] -= L[i, k] * e[k, 0]
                for j in range(n):
                    W[i, j] -= L[i, k] * W[k, j]
            e[i, 0] /= L[i, i]
            for j in range(n):
                W[i, j] /= L[i, i]
            loglik -= 0.5 * (e[i, 0] ** 2 + math.log(2 * np.pi * L[i, i] ** 2))
        for i in range(n):
            x[i, 0] = ahead[i, 0]
            for k in range(m):
                x[i, 0] += W[k, i] * e[k, 0]
                for j in range(n):
                    P[i, j] -= W[k, i] * W[k, j]
            means[t, i] = x[i, 0]
    return means, loglik


@kernel()
def scalar_dtw(x, y, window):
    n, m = len(x), len(y)
    band = np.full(
        (n + 1, 2 * window + 3), np.inf
    )  # cost[i, j] is band[i, j - i + window + 1]
    band[0, window + 1] = 0.0
    for i in range(1, n + 1):
        first, last = max(1, i - window), min(m, i + window)
        above, row, ys = (
            band[i - 1, first - i + window + 1 :],
            band[i, first - i + window + 1 :],
            y[first - 1 : last],
        )
        left, xi = np.inf, x[i - 1]
        for k in range(len(ys)):
            left = (xi - ys[k]) ** 2 + min(left, min(above[k], above[k + 1]))
            row[k] = left
    i, k, length = n, m - n + window + 1, 1
    while i > 1 or k + i - window - 1 > 1:
        if band[i - 1, k] <= band[i - 1, k + 1] and band[i - 1, k] <= band[i, k - 1]:
            i -= 1
        elif band[i - 1, k + 1] <= band[i, k - 1]:
            i, k = i - 1, k + 1
        else:
            k -= 1
        length += 1
    return np.sqrt(band[n, m - n + window + 1]), length


@kernel(fastmath=True)
def scalar_tridiagonal(u, ratio, steps):
    n = len(u)
    u, c, faces = u.copy(), np.empty(n), np.zeros(n + 1)
    for _ in range(steps):
        for i in range(n - 1):
            faces[i + 1] = ratio * (1 + 0.25 * (u[i + 1] + u[i]) ** 2)
        factor = value = 0.0
        for i in range(n):
            scale = 1 / (1 + faces[i] + faces[i + 1] - faces[i] * factor)
            factor, value = faces[i + 1] * scale, (u[i] + faces[i] * value) * scale
            c[i], u[i] = factor, value
        for i in range(n - 2, -1, -1):
            value = u[i] + c[i] * value
            u[i] = value
    return u


@kernel(fastmath=True)
def scalar_csr_power(indptr, indices, data, iterations):
    n = len(indptr) - 1
    x, y = np.ones(n) / np.sqrt(n), np.empty(n)
    for _ in range(iterations):
        eigenvalue = square = 0.0
        for row in range(n):
            total = 0.0
            for k in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                total += data[k] * x[np.uint32(indices[k])]
            y[row] = total
            eigenvalue += x[row] * total
            square += total * total
        scale = 1 / math.sqrt(square)
        for row in range(n):
            x[row] = y[row] * scale
    return eigenvalue, x


@kernel(fastmath=True)
def scalar_lennard_jones(positions, box, cutoff):
    n = len(positions)
    x, y, z = positions[:, 0].copy(), positions[:, 1].copy(), positions[:, 2].copy()
    forces, energy = np.empty((n, 3)), 0.0
    for i in range(n):
        fx = fy = fz = 0.0
        for j in range(n):
            dx, dy, dz = x[i] - x[j], y[i] - y[j], z[i] - z[j]
            dx, dy, dz = (
                dx - box * np.rint(dx / box),
                dy - box * np.rint(dy / box),
                dz - box * np.rint(dz / box),
            )
            r2 = dx * dx + dy * dy + dz * dz
            inv2 = 1 / r2 if (r2 < cutoff * cutoff) & (j != i) else 0.0
            inv6 = inv2 * inv2 * inv2
            energy += 2 * inv6 * (inv6 - 1)
            push = 24 * inv6 * (2 * inv6 - 1) * inv2
            fx, fy, fz = fx + push * dx, fy + push * dy, fz + push * dz
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz
    return forces, energy


@kernel(parallel=True)
def scalar_mandelbrot(xs, ys, max_iter):
    counts = np.empty((len(ys), len(xs)), np.int32)
    for i in prange(len(ys)):
        for j in range(len(xs)):
            re, im, n = 0.0, 0.0, 0
            while n < max_iter and re * re + im * im <= 4.0:
                re, im, n = re * re - im * im + xs[j], 2 * re * im + ys[i], n + 1
            counts[i, j] = n
    return counts
