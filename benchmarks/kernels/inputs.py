"""The inputs of each kernel. NumPy takes about a tenth of a second at ``large``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.kernels import algebra, discrete, fluids, networks, particles, stencils
from benchmarks.workloads import Array, Extents, Inputs, Workload

KERNELS: dict[str, Workload] = {}

Maker = Callable[..., Inputs]


def _add(
    function: Callable[..., Any],
    small: Extents,
    large: Extents,
    mutates: tuple[int, ...],
    maker: Maker,
) -> None:
    name, family = function.__name__, function.__module__.rpartition(".")[2]
    extents = {"small": small, "large": large}
    KERNELS[name] = Workload(name, family, function, maker, extents, mutates)


def _uniform(*arguments: str | float) -> Maker:
    """A string is a shape in the extents ``i`` to ``k``, and ``"#i"`` is a count."""

    def make(rng: Generator, *extents: int) -> Inputs:
        sizes = dict(zip("ijk", extents, strict=False))

        def one(text: str) -> Array | int:
            is_count = text.startswith("#")
            return sizes[text[1]] if is_count else rng.random([sizes[x] for x in text])

        return tuple(one(x) if isinstance(x, str) else x for x in arguments)

    return make


def _definite(rng: Generator, n: int) -> Array:
    root = rng.standard_normal((n, n))
    return np.asarray(root @ root.T / n + np.eye(n))


def _complex(rng: Generator, *shape: int) -> Array:
    return np.asarray(rng.random(shape) + 1j * rng.random(shape))


def _singles(rng: Generator, *shapes: Extents) -> Inputs:
    return tuple(rng.random(shape, np.float32) - np.float32(0.4) for shape in shapes)


def _resolvent(rng: Generator, n: int, probes: int, points: int) -> Inputs:
    return _complex(rng, 3, n, n), _complex(rng, n, probes), _complex(rng, points)


def _scattering(rng: Generator, energies: int, atoms: int) -> Inputs:
    neighbours = rng.integers(atoms, size=(atoms, 4), dtype=np.int32)
    green = _complex(rng, 4, energies, atoms, 4, 4)
    coupling, phonon = _complex(rng, atoms, 4, 3, 4, 4), _complex(rng, 4, atoms, 4, 3)
    return neighbours, coupling, green, phonon, np.zeros_like(green)


def _at_rest(n: int) -> Inputs:
    step = 2 / (n - 1)
    return *np.zeros((3, n, n)), step * step, step, step, 1.0, 0.1


def _diffusion(rng: Generator, n: int, levels: int) -> Inputs:
    return rng.random((n + 4, n + 4, levels)), *_uniform("iij", "iij")(rng, n, levels)


def _advection(rng: Generator, n: int, levels: int) -> Inputs:
    tendency, stage, *rest = _uniform(*["iij"] * 4, 3.0)(rng, n, levels)
    return tendency, stage, rng.random((n + 1, n, levels)), *rest


def _slopes(rng: Generator, n: int, levels: int) -> Inputs:
    mask = (rng.random((n, n, levels)) < 0.8).astype(float)
    widths = (1 + rng.random(size) for size in (n, n, levels))
    tracers = (rng.standard_normal((n, n, levels, 3)) for _ in range(2))
    fields = _uniform("j", *["iij"] * 4)(rng, n, levels)
    return mask, *widths, *tracers, *fields, np.zeros((n, n, levels, 4, 2, 2))


def _turbulence(rng: Generator, n: int, levels: int) -> Inputs:
    u, v, energy, change = (rng.standard_normal((n, n, levels, 3)) for _ in range(4))
    mask = (rng.random((n, n, levels)) < 0.8).astype(float)
    grid = 1 + rng.random(n), 1 + rng.random(levels), rng.integers(levels, size=(n, n))
    fields = (1 + rng.random((n, n, levels)) for _ in range(3))
    return u, v, mask, *grid, *fields, energy, change


def _sparse(rng: Generator, n: int, each: int) -> Inputs:
    starts = np.cumsum([0, *rng.integers(2 * each, size=n)], dtype=np.uint32)
    columns = rng.integers(n, size=starts[-1], dtype=np.uint32)
    return starts, columns, rng.random(starts[-1]), rng.random(n)


def _hidden_states(rng: Generator, states: int, n: int) -> Inputs:
    return *_uniform("ii", "ij")(rng, states, 12), rng.integers(12, size=n)


def _signal(rng: Generator, stages: int) -> Inputs:
    return 2, stages, _complex(rng, 2**stages), np.zeros(2**stages, complex)


def _plane(rng: Generator, n: int, most: int) -> Inputs:
    return np.linspace(-2.0, 0.6, n), np.linspace(-1.2, 1.2, n), most


def _bodies(rng: Generator, n: int, steps: int) -> Inputs:
    return (
        np.full((n, 1), 20 / n),
        rng.random((n, 3)),
        rng.random((n, 3)),
        steps,
        1e-4,
        0.1,
    )


def _layer(rng: Generator, n: int, size: int) -> Inputs:
    return _singles(rng, (8, n, n, 3), (size, size, 3, 16), (16,))


def _digits(rng: Generator, count: int, n: int) -> Inputs:
    features = 16 * (((n - 4) // 2 - 4) // 2) ** 2
    weights = (5, 5, 1, 6), (5, 5, 6, 16), (features, 120), (120, 10)
    return _singles(rng, (count, n, n, 1), *weights)


def _residual(rng: Generator, n: int, narrow: int) -> Inputs:
    wide = 4 * narrow
    weights = (1, 1, wide, narrow), (3, 3, narrow, narrow), (1, 1, narrow, wide)
    return _singles(rng, (8, n, n, wide), *weights)


_add(
    algebra.scaled_product,
    (9, 10, 11),
    (1000, 1100, 1200),
    (2,),
    _uniform(1.5, 1.2, "ij", "ik", "kj"),
)
_add(algebra.normal_product, (20, 30), (4000, 5000), (), _uniform("ij", "j"))
_add(algebra.both_sides, (20, 30), (4000, 5000), (), _uniform("ij", "i", "j"))
_add(algebra.two_matrices, (20,), (2500,), (), _uniform(1.5, 1.2, "ii", "ii", "i"))
_add(algebra.rank_two_step, (20,), (2000,), (1, 4, 6), _uniform(1.5, "ii", *"iiiii"))
_add(algebra.basis_change, (9, 10, 11), (100, 110, 192), (0,), _uniform("ijk", "kk"))
_add(algebra.cholesky_by_rows, (20,), (400,), (0,), lambda rng, n: (_definite(rng, n),))
_add(
    algebra.doolittle,
    (20,),
    (300,),
    (0,),
    lambda rng, n: (_definite(rng, n), rng.random(n)),
)
_add(algebra.elimination, (20,), (300,), (0,), _uniform("ii"))
_add(algebra.gram_schmidt, (20, 12), (300, 240), (0,), _uniform("ij"))
_add(algebra.levinson, (20,), (6000,), (), lambda rng, n: (0.5 / np.arange(1, n + 1),))
_add(
    algebra.forward_substitution,
    (20,),
    (4000,),
    (1,),
    lambda rng, n: (rng.random((n, n)) + n * np.eye(n), np.zeros(n), rng.random(n)),
)
_add(algebra.rank_k_update, (20, 12), (250, 200), (2,), _uniform(1.5, 1.2, "ii", "ij"))
_add(
    algebra.rank_2k_update,
    (20, 12),
    (200, 160),
    (2,),
    _uniform(1.5, 1.2, "ii", "ij", "ij"),
)
_add(
    algebra.symmetric_product,
    (12, 20),
    (160, 200),
    (2,),
    _uniform(1.5, 1.2, "ij", "ii", "ij"),
)
_add(algebra.triangular_product, (12, 20), (250, 300), (2,), _uniform(1.5, "ii", "ij"))
_add(algebra.correlations, (20, 12), (1200, 1000), (0,), _uniform("ij"))
_add(algebra.resolvent_moments, (10, 12, 9), (150, 250, 24), (), _resolvent)
_add(algebra.self_energies, (5, 9), (10, 16), (4,), _scattering)

_add(stencils.smooth_line, (9, 50), (2000, 16_000), (1, 2), _uniform("#i", "j", "j"))
_add(stencils.smooth_plane, (9, 20), (60, 400), (1, 2), _uniform("#i", "jj", "jj"))
_add(stencils.heat_block, (9, 10), (30, 60), (1, 2), _uniform("#i", "jjj", "jjj"))
_add(stencils.swapped_plates, (20, 9), (1500, 12), (0,), _uniform("ii", "#j"))
_add(
    stencils.yee_grid,
    (9, 20, 22),
    (60, 400, 450),
    (1, 2, 3),
    _uniform("#i", "jk", "jk", "jk", "i"),
)
_add(stencils.nine_point_sweep, (9, 12), (10, 160), (1,), _uniform("#i", "jj"))
_add(stencils.alternating_directions, (9, 20), (12, 250), (1,), _uniform("#i", "jj"))
_add(stencils.recursive_blur, (20, 30), (1500, 1000), (), _uniform(0.25, "ij"))

_add(
    fluids.driven_cavity,
    (9, 10, 12),
    (40, 30, 101),
    (2, 3, 4),
    lambda rng, steps, sweeps, n: (steps, sweeps, *_at_rest(n)),
)
_add(
    fluids.periodic_channel,
    (9, 12),
    (15, 81),
    (1, 2, 3),
    lambda rng, sweeps, n: (sweeps, *_at_rest(n), 1.0),
)
_add(fluids.limited_diffusion, (9, 10), (160, 120), (1,), _diffusion)
_add(fluids.vertical_advection, (9, 10), (128, 100), (0,), _advection)
_add(fluids.neutral_slopes, (12, 10), (90, 32), (8, 9, 10, 11), _slopes)
_add(fluids.turbulent_energy, (12, 10), (140, 40), (9, 10), _turbulence)

_add(
    discrete.shortest_paths,
    (20,),
    (600,),
    (0,),
    lambda rng, n: (rng.integers(1, 999, (n, n), np.int32),),
)
_add(
    discrete.base_pairs,
    (14,),
    (120,),
    (),
    lambda rng, n: (rng.integers(4, size=n, dtype=np.int32),),
)
_add(
    discrete.edit_distance,
    (14, 20),
    (300, 400),
    (),
    lambda rng, m, n: (rng.integers(4, size=m), rng.integers(4, size=n)),
)
_add(discrete.viterbi, (10, 12), (64, 500), (), _hidden_states)
_add(discrete.sparse_rows, (30, 9), (32_000, 16), (), _sparse)
_add(discrete.ring_means, (2000, 9), (400_000, 200), (), _uniform("i", "i", "#j"))
_add(
    discrete.ring_histogram, (2000, 9), (2_000_000, 1000), (), _uniform("i", "i", "#j")
)
_add(
    discrete.checksum, (30,), (16_000,), (), lambda rng, n: (rng.integers(256, size=n),)
)
_add(discrete.autosort_transform, (4,), (17,), (3,), _signal)
_add(discrete.diagonal_shift, (20,), (4000,), (), _uniform("ii"))
_add(discrete.masked_escapes, (12, 20), (400, 40), (), _plane)
_add(discrete.shrinking_escapes, (12, 20), (600, 40), (), _plane)

_add(particles.leapfrog, (12, 9), (100, 300), (1, 2), _bodies)

_add(networks.convolution_layer, (12, 3), (64, 5), (), _layer)
_add(networks.digit_classifier, (3, 20), (8, 64), (), _digits)
_add(networks.residual_block, (9, 4), (20, 32), (), _residual)
