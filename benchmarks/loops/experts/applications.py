"""The family ``whole``, split by hand into kernels and the Python around them."""

import math

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.special
from numba import prange

from benchmarks.loops.applications import log
from benchmarks.loops.experts import kernel


@kernel(fastmath=True, inline="always")
def _wrap(field):
    """Fill the halo of a periodic field."""
    n, m = field.shape
    for j in range(m):
        field[0, j], field[n - 1, j] = field[n - 2, j], field[1, j]
    for i in range(n):
        field[i, 0], field[i, m - 1] = field[i, m - 2], field[i, 1]


@kernel(fastmath=True, parallel=True)
def _shallow_water(h, u, v, dx, gravity, coriolis, steps):
    n, m = h.shape[0] - 2, h.shape[1] - 2
    spare, elapsed, tops = np.empty_like(h), 0.0, np.full(n, h.max())
    for _ in range(steps):
        top = tops[0]
        for i in range(n):
            top = max(top, tops[i])
        dt = 0.4 * dx / math.sqrt(gravity * top)
        ratio = dt / (2 * dx)
        for i in prange(n):
            up, row, down, ui, vi = h[i], h[i + 1], h[i + 2], u[i + 1], v[i + 1]
            for j in range(m):
                ui[j + 1] += dt * coriolis * vi[j + 1] - gravity * ratio * (
                    row[j + 2] - row[j]
                )
                vi[j + 1] -= dt * coriolis * ui[j + 1] + gravity * ratio * (
                    down[j + 1] - up[j + 1]
                )
        _wrap(u)
        _wrap(v)
        for i in prange(n):
            up, row, down, ui, v_up, v_down, out = (
                h[i],
                h[i + 1],
                h[i + 2],
                u[i + 1],
                v[i],
                v[i + 2],
                spare[i + 1],
            )
            for j in range(m):
                flux = (
                    row[j + 2] * ui[j + 2]
                    - row[j] * ui[j]
                    + down[j + 1] * v_down[j + 1]
                    - up[j + 1] * v_up[j + 1]
                )
                out[j + 1] = row[j + 1] - ratio * flux
            highest = 0.0
            for j in range(m):
                highest = max(highest, out[j + 1])
            tops[i] = highest
        _wrap(spare)
        h, spare = spare, h
        elapsed += dt
    return h, elapsed


def whole_shallow_water(model, steps):
    h, u, v = (np.pad(field, 1, mode="wrap") for field in (model.h, model.u, model.v))
    h, elapsed = _shallow_water(h, u, v, model.dx, model.gravity, model.coriolis, steps)
    model.h, model.u, model.v = (field[1:-1, 1:-1].copy() for field in (h, u, v))
    model.time, model.steps = model.time + elapsed, model.steps + steps
    return 0.5 * np.sum(
        model.h * (model.u**2 + model.v**2) + model.gravity * model.h**2
    )


@kernel(fastmath={"reassoc", "contract", "arcp", "nsz"}, parallel=True)
def _clean_spectra(flux, gain, dark, clip):
    n, m = flux.shape
    means, variance = np.empty(n), 0.0
    for i in prange(n):
        total = square = 0.0
        for j in range(m):
            total += (flux[i, j] - dark) * gain[j]
        means[i] = total / m
        for j in range(m):
            square += ((flux[i, j] - dark) * gain[j] - total / m) ** 2
        variance += square / (n * m)
    if math.isnan(variance):
        raise ValueError("the spectra contain NaN")
    scale, parts = 1 / max(math.sqrt(variance), 1e-8), 8
    sums, counts, power = np.zeros((parts, m)), np.zeros((parts, m)), 0.0
    for part in prange(parts):
        own_sum, own_count, own_power = sums[part], counts[part], 0.0
        for i in range(np.int64(part) * n // parts, (np.int64(part) + 1) * n // parts):
            row, mean = flux[i], means[i]
            for j in range(m):
                score = ((row[j] - dark) * gain[j] - mean) * scale
                good = 1.0 if abs(score) < clip else 0.0
                own_sum[j] += good * score
                own_count[j] += good
                own_power += good * score * score
        power += own_power
    return sums, counts, power


def whole_clean_spectra(flux, wavelength, calibration, options):
    gain = 1 / np.interp(wavelength, calibration["wavelength"], calibration["response"])
    sums, counts, power = _clean_spectra(
        flux, gain, options.get("dark", 0.0), options["clip"]
    )
    kept = int(counts.sum())
    return {
        "stacked": sums.sum(0) / counts.sum(0),
        "rms": math.sqrt(power / kept),
        "clipped": flux.size - kept,
    }


@kernel(fastmath=True)
def _react(phi, dt):
    out = np.empty_like(phi)
    for i in range(phi.shape[0]):
        for j in range(phi.shape[1]):
            out[i, j] = phi[i, j] + dt * (phi[i, j] - phi[i, j] ** 3)
    return out


def whole_allen_cahn(phi, params):
    n, dt, eps = len(phi), params["dt"], params["epsilon"]
    kx, ky = 2 * np.pi * np.fft.fftfreq(n, 1 / n), 2 * np.pi * np.fft.rfftfreq(n, 1 / n)
    gain = (1 / (1 + dt * eps**2 * (kx[:, None] ** 2 + ky[None, :] ** 2))).astype(
        complex
    )
    for step in range(params["steps"]):
        spectrum = scipy.fft.rfft2(_react(phi, dt))
        spectrum *= gain
        phi = scipy.fft.irfft2(spectrum, s=phi.shape, overwrite_x=True)
        if step % params["log_every"] == 0:
            bulk = np.mean(0.25 * (1 - phi**2) ** 2)
            log.info("step %d: bulk energy %.6f", step, bulk)
            if not np.isfinite(bulk):
                raise FloatingPointError(f"diverged at step {step}")
    return phi


@kernel(fastmath=True, parallel=True)
def _sparse_reaction(indptr, indices, data, v, w, stimulus, dt, steps):
    spare, peak = np.empty_like(v), v.copy()
    for _ in range(steps):
        for i in prange(len(v)):
            coupling = 0.0
            for k in range(indptr[i], indptr[i + 1]):
                coupling += data[k] * v[indices[k]]
            spare[i] = v[i] + dt * (
                v[i] * (v[i] - 0.1) * (1 - v[i]) - w[i] + 0.5 * coupling + stimulus[i]
            )
            w[i] += dt * 0.01 * (0.5 * v[i] - w[i])
            peak[i] = max(peak[i], spare[i])
        v, spare = spare, v
    return v, w, peak


def whole_sparse_reaction(laplacian, v, w, stimulus, dt, steps):
    indptr, indices = (
        laplacian.indptr.astype(np.uint32),
        laplacian.indices.astype(np.uint32),
    )
    return _sparse_reaction(
        indptr, indices, laplacian.data, v.copy(), w.copy(), stimulus, dt, steps
    )


@kernel(fastmath=True)
def _matern(a, b, length):
    out, columns = np.zeros((len(a), len(b))), b.T.copy()
    for i in range(len(a)):
        row = out[i]
        for d in range(a.shape[1]):
            for j in range(len(b)):
                row[j] += (a[i, d] - columns[d, j]) ** 2
        for j in range(len(b)):
            r = math.sqrt(5 * row[j]) / length
            row[j] = (1 + r + r * r / 3) * math.exp(-r)
    return out


def whole_expected_improvement(x, y, candidates, length, noise):
    factor = scipy.linalg.cholesky(
        _matern(x, x, length) + noise * np.eye(len(x)), lower=True
    )
    cross = _matern(candidates, x, length).T
    whitened = scipy.linalg.solve_triangular(
        factor, cross, lower=True, overwrite_b=True, check_finite=False
    )
    mean = np.einsum(
        "ij,i->j", whitened, scipy.linalg.solve_triangular(factor, y, lower=True)
    )
    std = np.sqrt(np.maximum(1 - np.einsum("ij,ij->j", whitened, whitened), 1e-12))
    z = (y.min() - mean) / std
    improvement = std * (
        z * scipy.special.ndtr(z) + np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    )
    return candidates[np.argmax(improvement)], improvement
