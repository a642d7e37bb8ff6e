"""Bodies under gravity."""

import numpy as np


def _separations(position):
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    return x.T - x, y.T - y, z.T - z


def _acceleration(position, mass, softening):
    dx, dy, dz = _separations(position)
    cube = dx**2 + dy**2 + dz**2 + softening**2
    cube[cube > 0] = cube[cube > 0] ** (-1.5)
    return np.hstack(((dx * cube) @ mass, (dy * cube) @ mass, (dz * cube) @ mass))


def _energies(position, velocity, mass):
    dx, dy, dz = _separations(position)
    inverse = np.sqrt(dx**2 + dy**2 + dz**2)
    inverse[inverse > 0] = 1.0 / inverse[inverse > 0]
    potential = np.sum(np.sum(np.triu(-(mass * mass.T) * inverse, 1)))
    return 0.5 * np.sum(mass * velocity**2), potential


def leapfrog(mass, position, velocity, steps, dt, softening):
    velocity -= np.mean(mass * velocity, axis=0) / np.mean(mass)
    acceleration = _acceleration(position, mass, softening)
    kinetic, potential = np.ndarray(steps + 1), np.ndarray(steps + 1)
    kinetic[0], potential[0] = _energies(position, velocity, mass)
    for i in range(steps):
        velocity += acceleration * dt / 2.0
        position += velocity * dt
        acceleration = _acceleration(position, mass, softening)
        velocity += acceleration * dt / 2.0
        kinetic[i + 1], potential[i + 1] = _energies(position, velocity, mass)
    return kinetic, potential
