"""Whole programs of computational science, as their authors would write them.

The family ``loop`` repeats array steps as often as an argument or the data say. The
family ``scalar`` loops over elements, with branches.
"""

import numpy as np


def loop_wave(velocity, wavelet, dt, dx, nt):
    """Acoustic waves from a point source, recorded along a line of receivers."""
    nz, nx = velocity.shape
    courant2 = (velocity * dt / dx) ** 2
    prev, cur, new = np.zeros((nz, nx)), np.zeros((nz, nx)), np.zeros((nz, nx))
    seismogram = np.zeros((nt, nx))
    for it in range(nt):
        lap = (
            cur[2:, 1:-1]
            + cur[:-2, 1:-1]
            + cur[1:-1, 2:]
            + cur[1:-1, :-2]
            - 4 * cur[1:-1, 1:-1]
        )
        new[1:-1, 1:-1] = (
            2 * cur[1:-1, 1:-1] - prev[1:-1, 1:-1] + courant2[1:-1, 1:-1] * lap
        )
        new[nz // 4, nx // 2] += wavelet[it]
        seismogram[it] = new[2]
        prev, cur, new = cur, new, prev
    return cur, seismogram


def screened_laplacian(u, kappa):
    out = (4 + kappa) * u
    out[1:] -= u[:-1]
    out[:-1] -= u[1:]
    out[:, 1:] -= u[:, :-1]
    out[:, :-1] -= u[:, 1:]
    return out


def loop_conjugate_gradient(b, kappa, tol, maxiter):
    """Matrix-free conjugate gradients for a screened Poisson equation."""
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rs = np.sum(r * r)
    target = tol * np.sqrt(rs)
    for it in range(maxiter):  # noqa: B007
        ap = screened_laplacian(p, kappa)
        alpha = rs / np.sum(p * ap)
        x += alpha * p
        r -= alpha * ap
        rs_new = np.sum(r * r)
        if np.sqrt(rs_new) < target:
            break
        p = r + (rs_new / rs) * p
        rs = rs_new
    return x, it + 1


def loop_kmeans(points, k, max_iter):
    """Lloyd's algorithm, until the centres stop moving."""
    centres = points[:k].copy()
    for _ in range(max_iter):
        distances = np.linalg.norm(points[:, None, :] - centres[None, :, :], axis=2)
        labels = distances.argmin(axis=1)
        new_centres = np.array([points[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(new_centres, centres):
            break
        centres = new_centres
    inertia = np.sum((points - centres[labels]) ** 2)
    return centres, labels, inertia


def epidemic_rhs(y, contact, recovery, travel):
    s, i, _ = y
    exposure = i + travel * (np.roll(i, 1) + np.roll(i, -1) - 2 * i)
    infections = contact * s * exposure
    return np.array([-infections, infections - recovery * i, recovery * i])


def loop_adaptive_rk(y, t_end, tol, contact, recovery, travel):
    """An epidemic on a ring of towns, by the adaptive Bogacki-Shampine pair."""
    t, dt, accepted = 0.0, 0.01, 0
    k1 = epidemic_rhs(y, contact, recovery, travel)
    while t < t_end:
        dt = min(dt, t_end - t)
        k2 = epidemic_rhs(y + 0.5 * dt * k1, contact, recovery, travel)
        k3 = epidemic_rhs(y + 0.75 * dt * k2, contact, recovery, travel)
        y_new = y + dt * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = epidemic_rhs(y_new, contact, recovery, travel)
        error = dt * np.max(np.abs(-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8)) / tol
        if error <= 1:
            t, y, k1 = t + dt, y_new, k4
            accepted += 1
        dt *= min(4.0, max(0.2, 0.9 * error ** (-1 / 3)))
    return y, accepted


def loop_kalman(observations, F, H, Q, R):
    """Filtered means and the log-likelihood of a linear Gaussian model."""
    x, P = np.zeros(len(F)), np.eye(len(F))
    means, loglik = [], 0.0
    for z in observations:
        x = F @ x
        P = F @ P @ F.T + Q
        innovation = z - H @ x
        S = H @ P @ H.T + R
        S_inv = np.linalg.inv(S)
        K = P @ H.T @ S_inv
        x = x + K @ innovation
        P = P - K @ S @ K.T
        loglik -= 0.5 * (
            innovation @ S_inv @ innovation + np.log(np.linalg.det(2 * np.pi * S))
        )
        means.append(x)
    return np.array(means), loglik


def scalar_dtw(x, y, window):
    """Dynamic time warping in a band: the distance, and the best path's length."""
    n, m = len(x), len(y)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(max(1, i - window), min(m, i + window) + 1):
            d = (x[i - 1] - y[j - 1]) ** 2
            cost[i, j] = d + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    i, j, length = n, m, 1
    while i > 1 or j > 1:
        if (
            cost[i - 1, j - 1] <= cost[i - 1, j]
            and cost[i - 1, j - 1] <= cost[i, j - 1]
        ):
            i, j = i - 1, j - 1
        elif cost[i - 1, j] <= cost[i, j - 1]:
            i -= 1
        else:
            j -= 1
        length += 1
    return np.sqrt(cost[n, m]), length


def thomas(lower, diagonal, upper, rhs):
    n = len(rhs)
    c, d = np.empty(n), np.empty(n)
    c[0], d[0] = upper[0] / diagonal[0], rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        d[i] = (rhs[i] - lower[i] * d[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        d[i] -= c[i] * d[i + 1]
    return d


def scalar_tridiagonal(u, ratio, steps):
    """Implicit steps of a diffusion whose coefficient depends on the solution."""
    for _ in range(steps):
        faces = np.zeros(len(u) + 1)
        faces[1:-1] = ratio * (1 + 0.25 * (u[1:] + u[:-1]) ** 2)
        u = thomas(-faces[:-1], 1 + faces[:-1] + faces[1:], -faces[1:], u)
    return u


def scalar_csr_power(indptr, indices, data, iterations):
    """The leading eigenpair of a sparse matrix that is held as three arrays."""
    n = len(indptr) - 1
    x = np.ones(n) / np.sqrt(n)
    for _ in range(iterations):
        y = np.zeros(n)
        for row in range(n):
            total = 0.0
            for k in range(indptr[row], indptr[row + 1]):
                total += data[k] * x[indices[k]]
            y[row] = total
        eigenvalue = x @ y
        x = y / np.linalg.norm(y)
    return eigenvalue, x


def scalar_lennard_jones(positions, box, cutoff):
    """Forces and energy in a periodic box, each pair once."""
    n = len(positions)
    forces = np.zeros((n, 3))
    energy = 0.0
    for i in range(n - 1):
        for j in range(i + 1, n):
            d = positions[i] - positions[j]
            d -= box * np.rint(d / box)
            r2 = d[0] ** 2 + d[1] ** 2 + d[2] ** 2
            if r2 < cutoff**2:
                inv6 = 1.0 / r2**3
                energy += 4 * inv6 * (inv6 - 1)
                push = 24 * inv6 * (2 * inv6 - 1) / r2 * d
                forces[i] += push
                forces[j] -= push
    return forces, energy


def scalar_mandelbrot(xs, ys, max_iter):
    """Escape times, leaving each point as soon as it escapes."""
    counts = np.zeros((len(ys), len(xs)), dtype=np.int32)
    for i in range(len(ys)):
        for j in range(len(xs)):
            c = complex(xs[j], ys[i])
            z = 0j
            n = 0
            while n < max_iter and z.real * z.real + z.imag * z.imag <= 4.0:
                z = z * z + c
                n += 1
            counts[i, j] = n
    return counts
