"""Programs with objects, guards, logging and SciPy: the family ``whole``."""

import logging

import numpy as np
import scipy

log = logging.getLogger(__name__)


def centred(field, axis, dx):
    return (np.roll(field, -1, axis) - np.roll(field, 1, axis)) / (2 * dx)


class ShallowWater:
    """A rotating layer on a periodic grid, stepped forward and backward."""

    def __init__(self, height, dx, gravity=9.81, coriolis=0.5):
        self.h, self.u, self.v = height, np.zeros_like(height), np.zeros_like(height)
        self.dx, self.gravity, self.coriolis = dx, gravity, coriolis
        self.time, self.steps = 0.0, 0

    def stable_step(self):
        return 0.4 * self.dx / np.sqrt(self.gravity * self.h.max())

    def step(self):
        dt = self.stable_step()
        self.u = self.u + dt * (
            self.coriolis * self.v - self.gravity * centred(self.h, 1, self.dx)
        )
        self.v = self.v - dt * (
            self.coriolis * self.u + self.gravity * centred(self.h, 0, self.dx)
        )
        self.h = self.h - dt * (
            centred(self.h * self.u, 1, self.dx) + centred(self.h * self.v, 0, self.dx)
        )
        self.time += dt
        self.steps += 1


def whole_shallow_water(model, steps):
    for _ in range(steps):
        model.step()
    return 0.5 * np.sum(
        model.h * (model.u**2 + model.v**2) + model.gravity * model.h**2
    )


def whole_clean_spectra(flux, wavelength, calibration, options):
    """Calibrate, standardise and stack spectra, leaving out cosmic rays."""
    if flux.ndim != 2 or flux.shape[1] != len(wavelength):
        raise ValueError(
            f"expected spectra of {len(wavelength)} pixels, got {flux.shape}"
        )
    if np.isnan(flux).any():
        raise ValueError("the spectra contain NaN")
    response = np.interp(wavelength, calibration["wavelength"], calibration["response"])
    calibrated = (flux - options.get("dark", 0.0)) / response
    calibrated -= calibrated.mean(axis=1, keepdims=True)
    scores = calibrated / max(calibrated.std(), 1e-8)
    good = np.abs(scores) < options["clip"]
    if good.mean() < 0.9:
        log.warning("%.1f%% of the pixels were clipped", 100 * (1 - good.mean()))
    stacked = np.where(good, scores, 0).sum(axis=0) / good.sum(axis=0)
    return {
        "stacked": stacked,
        "rms": float(np.sqrt(np.mean(scores[good] ** 2))),
        "clipped": int((~good).sum()),
    }


def whole_allen_cahn(phi, params):
    """Semi-implicit spectral steps of a phase field, logged and checked as it goes."""
    n, dt, eps = len(phi), params["dt"], params["epsilon"]
    kx, ky = 2 * np.pi * np.fft.fftfreq(n, 1 / n), 2 * np.pi * np.fft.rfftfreq(n, 1 / n)
    damping = 1 + dt * eps**2 * (kx[:, None] ** 2 + ky[None, :] ** 2)
    for step in range(params["steps"]):
        phi = np.fft.irfft2(
            np.fft.rfft2(phi + dt * (phi - phi**3)) / damping, s=phi.shape
        )
        if step % params["log_every"] == 0:
            bulk = np.mean(0.25 * (1 - phi**2) ** 2)
            log.info("step %d: bulk energy %.6f", step, bulk)
            if not np.isfinite(bulk):
                raise FloatingPointError(f"diverged at step {step}")
    return phi


def whole_sparse_reaction(laplacian, v, w, stimulus, dt, steps):
    """FitzHugh-Nagumo cells coupled by a sparse matrix."""
    peak = v.copy()
    for _ in range(steps):
        coupling = laplacian @ v
        dv = v * (v - 0.1) * (1 - v) - w + 0.5 * coupling + stimulus
        dw = 0.01 * (0.5 * v - w)
        v = v + dt * dv
        w = w + dt * dw
        peak = np.maximum(peak, v)
    return v, w, peak


def matern(a, b, length):
    r = np.sqrt(5 * ((a[:, None, :] - b[None, :, :]) ** 2).sum(axis=-1)) / length
    return (1 + r + r**2 / 3) * np.exp(-r)


def whole_expected_improvement(x, y, candidates, length, noise):
    """Where a Gaussian process would sample next."""
    factor = scipy.linalg.cholesky(
        matern(x, x, length) + noise * np.eye(len(x)), lower=True
    )
    cross = matern(x, candidates, length)
    mean = cross.T @ scipy.linalg.cho_solve((factor, True), y)
    whitened = scipy.linalg.solve_triangular(factor, cross, lower=True)
    std = np.sqrt(np.maximum(1 - np.sum(whitened**2, axis=0), 1e-12))
    z = (y.min() - mean) / std
    improvement = std * (
        z * scipy.special.ndtr(z) + np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    )
    return candidates[np.argmax(improvement)], improvement
