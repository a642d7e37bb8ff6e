"""Recover how well a rod conducts heat, from the readings of a few thermometers.

The simulation is plain NumPy, with a time loop and writes in place. Its gradient goes
straight to SciPy's optimiser.
"""

import numpy as np
import scipy.optimize

import tensolve

CELLS, STEPS, ZONES = 64, 2000, 4


def simulate(conductivities, start, steps):
    """The temperature of every eighth cell, at each step."""
    faces = np.repeat(conductivities, CELLS // ZONES)
    u = start.copy()
    readings = np.empty((steps, len(u[4::8])))
    for step in range(steps):
        flux = faces * (u[1:] - u[:-1])
        u[1:-1] += flux[1:] - flux[:-1]
        readings[step] = u[4::8]
    return readings


def misfit(conductivities, start, seen):
    return np.sum((simulate(conductivities, start, len(seen)) - seen) ** 2)


truth = np.array([0.10, 0.35, 0.20, 0.45])
start = np.sin(np.linspace(0, 3 * np.pi, CELLS + 1)) ** 2
seen = simulate(truth, start, STEPS)
seen += np.random.default_rng(0).normal(0, 1e-3, seen.shape)

both, guess = tensolve.value_and_grad(misfit), np.full(ZONES, 0.25)
expected = scipy.optimize.approx_fprime(guess, misfit, 1e-8, start, seen)
assert np.allclose(both(guess, start, seen)[1], expected, rtol=1e-3)
print("The gradient agrees with NumPy's differences.")

fit = scipy.optimize.minimize(
    both, guess, (start, seen), jac=True, bounds=[(0.01, 0.5)] * ZONES
)
assert np.allclose(fit.x, truth, atol=1e-3)
print(f"recovered {fit.x.round(2)} in {fit.nfev} simulations")
