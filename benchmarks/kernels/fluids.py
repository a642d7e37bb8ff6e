"""Incompressible flow, and parts of weather and ocean models."""

import numpy as np


def _divergence_source(b, rho, dt, u, v, dx, dy):
    ux = (u[1:-1, 2:] - u[1:-1, 0:-2]) / (2 * dx)
    vy = (v[2:, 1:-1] - v[0:-2, 1:-1]) / (2 * dy)
    uy = (u[2:, 1:-1] - u[0:-2, 1:-1]) / (2 * dy)
    shear = uy * (v[1:-1, 2:] - v[1:-1, 0:-2]) / (2 * dx)
    b[1:-1, 1:-1] = rho * (1 / dt * (ux + vy) - ux**2 - 2 * shear - vy**2)


def _relaxed(old, b, dx, dy):
    across = (old[1:-1, 2:] + old[1:-1, 0:-2]) * dy**2
    along = (old[2:, 1:-1] + old[0:-2, 1:-1]) * dx**2
    weight = dx**2 * dy**2 / (2 * (dx**2 + dy**2))
    return (across + along) / (2 * (dx**2 + dy**2)) - weight * b[1:-1, 1:-1]


def _advected(f, u, v, dt, dx, dy, nu):
    middle = f[1:-1, 1:-1]
    return (
        middle
        - u[1:-1, 1:-1] * dt / dx * (middle - f[1:-1, 0:-2])
        - v[1:-1, 1:-1] * dt / dy * (middle - f[0:-2, 1:-1])
        + nu * dt / dx**2 * (f[1:-1, 2:] - 2 * middle + f[1:-1, 0:-2])
        + nu * dt / dy**2 * (f[2:, 1:-1] - 2 * middle + f[0:-2, 1:-1])
    )


def _momentum(u, v, p, dt, dx, dy, rho, nu):
    un, vn = u.copy(), v.copy()
    push = dt / (2 * rho * dx) * (p[1:-1, 2:] - p[1:-1, 0:-2])
    u[1:-1, 1:-1] = _advected(un, un, vn, dt, dx, dy, nu) - push
    push = dt / (2 * rho * dy) * (p[2:, 1:-1] - p[0:-2, 1:-1])
    v[1:-1, 1:-1] = _advected(vn, un, vn, dt, dx, dy, nu) - push


def driven_cavity(steps, sweeps, u, v, p, dt, dx, dy, rho, nu):
    b = np.zeros(u.shape)
    for _ in range(steps):
        _divergence_source(b, rho, dt, u, v, dx, dy)
        for _ in range(sweeps):
            old = p.copy()
            p[1:-1, 1:-1] = _relaxed(old, b, dx, dy)
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        _momentum(u, v, p, dt, dx, dy, rho, nu)
        u[0, :] = u[:, 0] = u[:, -1] = 0
        u[-1, :] = 1
        v[0, :] = v[-1, :] = v[:, 0] = v[:, -1] = 0


def periodic_channel(sweeps, u, v, p, dt, dx, dy, rho, nu, force):
    change, steps = 1, 0
    scale = 2 * (dx**2 + dy**2)
    while change > 0.01:
        before, b = u.copy(), np.zeros_like(u)
        _divergence_source(b, rho, dt, u, v, dx, dy)
        b[1:-1, -1] = rho / dt * (u[1:-1, 0] - u[1:-1, -2]) / (2 * dx)
        b[1:-1, 0] = rho / dt * (u[1:-1, 1] - u[1:-1, -1]) / (2 * dx)
        for _ in range(sweeps):
            old = p.copy()
            p[1:-1, 1:-1] = _relaxed(old, b, dx, dy)
            p[1:-1, -1] = (
                (old[1:-1, 0] + old[1:-1, -2]) * dy**2
                + (old[2:, -1] + old[0:-2, -1]) * dx**2
            ) / scale - dx**2 * dy**2 / scale * b[1:-1, -1]
            p[1:-1, 0] = (
                (old[1:-1, 1] + old[1:-1, -1]) * dy**2
                + (old[2:, 0] + old[0:-2, 0]) * dx**2
            ) / scale - dx**2 * dy**2 / scale * b[1:-1, 0]
            p[-1, :] = p[-2, :]
            p[0, :] = p[1, :]
        _momentum(u, v, p, dt, dx, dy, rho, nu)
        u[1:-1, 1:-1] += force * dt
        u[1:-1, 0] = u[1:-1, -2]
        u[1:-1, -1] = u[1:-1, 1]
        u[0, :] = u[-1, :] = v[0, :] = v[-1, :] = 0
        change = (np.sum(u) - np.sum(before)) / np.sum(u)
        steps += 1
    return steps


def limited_diffusion(field, out, coefficient):
    laplacian = 4.0 * field[1:-1, 1:-1] - (
        field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2]
    )
    step = laplacian[1:, 1:-1] - laplacian[:-1, 1:-1]
    east = np.where(step * (field[2:-1, 2:-2] - field[1:-2, 2:-2]) > 0, 0, step)
    step = laplacian[1:-1, 1:] - laplacian[1:-1, :-1]
    north = np.where(step * (field[2:-2, 2:-1] - field[2:-2, 1:-2]) > 0, 0, step)
    out[:, :, :] = field[2:-2, 2:-2] - coefficient * (
        east[1:] - east[:-1] + north[:, 1:] - north[:, :-1]
    )


def vertical_advection(tendency, stage, wind, position, forcing, rate):
    nx, ny, levels = tendency.shape
    upper = np.ndarray((nx, ny, levels), dtype=tendency.dtype)
    right = np.ndarray((nx, ny, levels), dtype=tendency.dtype)
    column = np.ndarray((nx, ny), dtype=tendency.dtype)
    for k in range(1):
        above = 0.125 * (wind[1:, :, k + 1] + wind[:-1, :, k + 1])
        upper[:, :, k] = above
        correction = -above * (stage[:, :, k + 1] - stage[:, :, k])
        right[:, :, k] = rate * position[:, :, k] + forcing[:, :, k] + correction
        inverse = 1.0 / (rate - upper[:, :, k])
        upper[:, :, k] = upper[:, :, k] * inverse
        right[:, :, k] = right[:, :, k] * inverse
    for k in range(1, levels - 1):
        below = -0.125 * (wind[1:, :, k] + wind[:-1, :, k])
        above = 0.125 * (wind[1:, :, k + 1] + wind[:-1, :, k + 1])
        upper[:, :, k] = above
        diagonal = rate - below - upper[:, :, k]
        correction = -below * (stage[:, :, k - 1] - stage[:, :, k]) - above * (
            stage[:, :, k + 1] - stage[:, :, k]
        )
        right[:, :, k] = (
            rate * position[:, :, k] + forcing[:, :, k] + tendency[:, :, k] + correction
        )
        inverse = 1.0 / (diagonal - upper[:, :, k - 1] * below)
        upper[:, :, k] = upper[:, :, k] * inverse
        right[:, :, k] = (right[:, :, k] - right[:, :, k - 1] * below) * inverse
    for k in range(levels - 1, levels):
        below = -0.125 * (wind[1:, :, k] + wind[:-1, :, k])
        right[:, :, k] = rate * position[:, :, k] + forcing[:, :, k]
        inverse = 1.0 / (rate - below - upper[:, :, k - 1] * below)
        right[:, :, k] = (right[:, :, k] - right[:, :, k - 1] * below) * inverse
    for k in range(levels - 1, levels - 2, -1):
        column[:] = right[:, :, k]
        tendency[:, :, k] = rate * (right[:, :, k] - position[:, :, k])
    for k in range(levels - 2, -1, -1):
        value = right[:, :, k] - upper[:, :, k] * column[:, :]
        column[:] = value
        tendency[:, :, k] = rate * (value - position[:, :, k])


def _taper(slope):
    return 0.5 * (1.0 + np.tanh((-np.abs(slope) + 0.001) / 0.001))


def neutral_slopes(mask, dx, dy, dz, salt, heat, depth, mixing, k11, k22, k33, triads):
    """Slopes of density on the faces of cells, and the mixing that follows them."""
    by_heat = mask * -(1.67e-4 + 1e-5 * heat[..., 0] + 1e-8 * np.abs(depth)) * 1024
    by_salt = mask * 0.79
    gradients = []
    for tracer in (heat[..., 0], salt[..., 0]):
        gx, gy, gz = np.zeros_like(k11), np.zeros_like(k11), np.zeros_like(k11)
        gx[:-1] = mask[:-1] * (tracer[1:] - tracer[:-1]) / dx[:-1, None, None]
        gy[:, :-1] = mask[:, :-1] * np.diff(tracer, axis=1) / dy[None, :-1, None]
        gz[:, :, :-1] = mask[:, :, :-1] * np.diff(tracer) / dz[None, None, :-1]
        gradients.append((gx, gy, gz))
    (tx, ty, tz), (sx, sy, sz) = gradients
    nx, ny, _ = mask.shape
    for axis, (tensor, th, sh) in enumerate(((k11, tx, sx), (k22, ty, sy))):
        i, j = slice(2 - (axis == 0), nx - 2), slice(2 - axis, ny - 2)
        local = np.zeros_like(k11)
        local[i, j, 1:] = 0.5 * (mixing[i, j, 1:] + mixing[i, j, :-1])
        local[i, j, 0] = mixing[i, j, 0]
        total = np.zeros_like(k11)[i, j]
        for kr in range(2):
            first, last = (1, -1) if kr == 0 else (0, None)
            for side in range(2):
                ii = slice(i.start + side * (1 - axis), i.stop + side * (1 - axis))
                jj = slice(j.start + side * axis, j.stop + side * axis)
                a, b = by_heat[ii, jj, first:], by_salt[ii, jj, first:]
                along = a * th[i, j, first:] + b * sh[i, j, first:]
                down = a * tz[ii, jj, :last] + b * sz[ii, jj, :last]
                slope = -along / (np.minimum(0.0, down) - 1e-20)
                taper = _taper(slope)
                total[:, :, first:] += (
                    dz[None, None, :last]
                    * mask[i, j, first:]
                    * np.maximum(50.0, local[i, j, first:] * taper)
                )
                triads[i, j, first:, axis, side, kr] = (
                    taper * slope * mask[i, j, first:]
                )
        tensor[i, j, :] = total / (4.0 * dz[None, None, :])
    total = np.zeros_like(k11)[2:-2, 2:-2, :-1]
    for kr in range(2):
        k = slice(kr, -1 + kr or None)
        a, b = by_heat[2:-2, 2:-2, k], by_salt[2:-2, 2:-2, k]
        down = a * tz[2:-2, 2:-2, :-1] + b * sz[2:-2, 2:-2, :-1]
        for side in range(2):
            near = slice(1 + side, -3 + side)
            for axis, along in enumerate(
                (
                    a * tx[near, 2:-2, k] + b * sx[near, 2:-2, k],
                    a * ty[2:-2, near, k] + b * sy[2:-2, near, k],
                )
            ):
                slope = -along / (np.minimum(0.0, down) - 1e-20)
                taper = _taper(slope) * mask[2:-2, 2:-2, :-1]
                total += mixing[2:-2, 2:-2, :-1] * taper * slope**2
                triads[2:-2, 2:-2, :-1, 2 + axis, side, kr] = taper * slope
    k33[2:-2, 2:-2, :-1] = total / (4 * dx[2:-2, None, None])
    k33[2:-2, 2:-2, -1] = 0.0


def _solve_columns(a, b, c, d):
    levels = a.shape[-1]
    for k in range(1, levels):
        w = a[..., k] / b[..., k - 1]
        b[..., k] += -w * c[..., k - 1]
        d[..., k] += -w * d[..., k - 1]
    out = np.empty_like(a)
    out[..., -1] = d[..., -1] / b[..., -1]
    for k in range(levels - 2, -1, -1):
        out[..., k] = (d[..., k] - c[..., k] * out[..., k + 1]) / b[..., k]
    return out


def _limited_flux(speed, tracer, mask, axis):
    def shifted(x, by):
        windows = [slice(2, -2), slice(2, -2), slice(None)]
        windows[axis] = slice(1 + by, -2 + by or None)
        return x[tuple(windows)]

    rises = [
        (shifted(tracer, k + 1) - shifted(tracer, k)) * shifted(mask, k)
        for k in (-1, 0, 1)
    ]
    u = shifted(speed, 0)
    ratio = np.where(u > 0, rises[0], rises[2]) / np.where(
        np.abs(rises[1]) < 1e-20, 1e-20, rises[1]
    )
    limit = np.maximum(
        0.0, np.maximum(np.minimum(1.0, 2 * ratio), np.minimum(2.0, ratio))
    )
    mean = u * (shifted(tracer, 1) + shifted(tracer, 0)) * 0.5
    return mean - np.abs(u) * ((1.0 - limit) + np.abs(u) * limit) * rises[1] * 0.5


def turbulent_energy(
    u, v, mask, dx, dz, bottom, kappa, length, forcing, energy, change
):
    """An implicit step down each column, then diffusion and advection across."""
    now, new, levels = 0, 1, np.arange(len(dz))[None, None, :]
    root = np.sqrt(np.maximum(0.0, energy[:, :, :, now]))
    a, b, c, d, delta = (np.zeros_like(mask[2:-2, 2:-2]) for _ in range(5))
    delta[:, :, :-1] = 0.5 / dz[1:] * (kappa[2:-2, 2:-2, :-1] + kappa[2:-2, 2:-2, 1:])
    a[:, :, 1:-1] = -delta[:, :, :-2] / dz[1:-1]
    a[:, :, -1] = -delta[:, :, -2] / (0.5 * dz[-1])
    decay = 0.7 * root[2:-2, 2:-2] / length[2:-2, 2:-2]
    b[:, :, 1:-1] = 1 + (delta[:, :, 1:-1] + delta[:, :, :-2]) / dz[1:-1]
    b[:, :, -1] = 1 + delta[:, :, -2] / (0.5 * dz[-1])
    b += decay
    c[:, :, :-1] = -delta[:, :, :-1] / dz[:-1]
    d[...] = energy[2:-2, 2:-2, :, now] + forcing[2:-2, 2:-2]
    floor = bottom[2:-2, 2:-2, None] - 1
    is_edge, is_water = (
        (floor >= 0) & (levels == floor),
        (floor >= 0) & (levels >= floor),
    )
    a = is_water * a * np.logical_not(is_edge)
    b = np.where(is_edge, 1 + delta / dz + decay, np.where(is_water, b, 1.0))
    solved = _solve_columns(a, b, is_water * c, is_water * d)
    energy[2:-2, 2:-2, :, new] = np.where(is_water, solved, energy[2:-2, 2:-2, :, new])
    surface = energy[2:-2, 2:-2, -1, new]
    lost = np.zeros(mask.shape[:2])
    lost[2:-2, 2:-2] = np.where(surface < 0.0, -surface * 0.5 * dz[-1], 0.0)
    energy[2:-2, 2:-2, -1, new] = np.maximum(0.0, surface)
    east, north, width = np.zeros_like(mask), np.zeros_like(mask), dx[:, None, None]
    east[:-1] = 2e3 * (energy[1:, :, :, now] - energy[:-1, :, :, now]) / width[:-1]
    north[:, :-1] = (
        2e3 * (energy[:, 1:, :, now] - energy[:, :-1, :, now]) * mask[:, :-1]
    )

    def outflow():
        across = (east[2:-2, 2:-2] - east[1:-3, 2:-2]) / width[2:-2]
        return mask[2:-2, 2:-2] * (across + north[2:-2, 2:-2] - north[2:-2, 1:-3])

    energy[2:-2, 2:-2, :, new] += outflow()
    east[...] = north[...] = 0.0
    east[1:-2, 2:-2] = _limited_flux(u[..., now], energy[..., now], mask, 0)
    north[2:-2, 1:-2] = _limited_flux(v[..., now], energy[..., now], mask, 1)
    change[2:-2, 2:-2, :, now] = -outflow()
    energy[:, :, :, new] += 1.6 * change[:, :, :, now] - 0.6 * change[:, :, :, 2]
    return lost
