"""The arrays that idioms name, each made from a generator and a matrix's side.

Capitals have two or more axes. Floats lie between 0 and 1 unless they are normal.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.workloads import Array


def _complex(rng: Generator, *shape: int) -> Array:
    return rng.random(shape) + 1j * rng.random(shape)


def _bytes(rng: Generator, *shape: int) -> Array:
    return rng.integers(256, size=shape, dtype=np.uint8)


def _definite(rng: Generator, *shape: int) -> Array:
    root = rng.standard_normal((*shape, shape[-1]))
    return root @ root.mT + shape[-1] * np.eye(shape[-1])


def _with_gaps(values: Array) -> Array:
    return np.where(values < 0.05, np.nan, values)


OPERANDS: dict[str, Callable[[Generator, int], Any]] = {
    # Long vectors.
    "v": lambda r, n: r.random(n * n),
    "w": lambda r, n: r.standard_normal(n * n),
    "f": lambda r, n: r.random(n * n, np.float32),
    "h": lambda r, n: r.random(n * n).astype(np.float16),
    "z": lambda r, n: _complex(r, n * n),
    "z2": lambda r, n: _complex(r, n * n),
    "gaps": lambda r, n: _with_gaps(r.random(n * n)),
    "times": lambda r, n: np.sort(r.random(n * n)),
    "i": lambda r, n: r.integers(1, 10**6, n * n),
    "j": lambda r, n: r.integers(1, 10**4, n * n, np.int32),
    "pcm": lambda r, n: r.integers(-(2**14), 2**14, n * n, np.int16),
    "b": lambda r, n: _bytes(r, n * n),
    "labels": lambda r, n: r.integers(100, size=n * n),
    "perm": lambda r, n: r.permutation(n * n),
    "m": lambda r, n: r.random(n * n) < 0.5,
    "m2": lambda r, n: r.random(n * n) < 0.5,
    "rare": lambda r, n: r.random(n * n) < 0.005,
    "none": lambda r, n: r.random(n * n) < 0,
    "few": lambda r, n: r.integers(4, size=n * n),
    # Vectors as long as a side.
    "x": lambda r, n: r.random(n),
    "y": lambda r, n: r.standard_normal(n),
    "xs": lambda r, n: r.random(n, np.float32),
    "zx": lambda r, n: _complex(r, n),
    "grid": lambda r, n: np.sort(r.random(n)),
    "rows": lambda r, n: r.integers(n, size=n),
    "kept": lambda r, n: r.random(n) < 0.5,
    # Short constants.
    "taps": lambda r, n: r.random(9),
    "rgb": lambda r, n: r.random(3, np.float32),
    "lut": lambda r, n: _bytes(r, 256),
    "palette": lambda r, n: _bytes(r, 256, 3),
    "R": lambda r, n: r.random((3, 3)),
    # Square matrices.
    "A": lambda r, n: r.random((n, n)),
    "B": lambda r, n: r.standard_normal((n, n)),
    "F": lambda r, n: r.random((n, n)).T,
    "S": lambda r, n: r.random((n, n), np.float32),
    "Z": lambda r, n: _complex(r, n, n),
    "I": lambda r, n: r.integers(1000, size=(n, n)),
    "U": lambda r, n: _bytes(r, n, n),
    "M": lambda r, n: r.random((n, n)) < 0.5,
    "G": lambda r, n: _with_gaps(r.random((n, n))),
    # Smaller ones, for work that is cubic.
    "Ah": lambda r, n: r.random((n // 4 + 24,) * 2),
    "Sh": lambda r, n: r.random((n // 4 + 24,) * 2, np.float32),
    "Zh": lambda r, n: _complex(r, *(n // 4 + 24,) * 2),
    "Ih": lambda r, n: r.integers(100, size=(n // 8 + 28,) * 2),
    "C": lambda r, n: _definite(r, n // 8 + 28),
    # Tall tables and stacks.
    "P": lambda r, n: r.random((n * n // 3, 3)),
    "Q": lambda r, n: r.random((n * n // 3, 3)),
    "T": lambda r, n: r.random((n * n // 8, 8)),
    "X": lambda r, n: r.random((n, 8)),
    "V": lambda r, n: r.random((n * n // 256, 16, 16), np.float32),
    "M3": lambda r, n: _definite(r, n * n // 32, 3),
    "M8": lambda r, n: _definite(r, n * n // 256, 8),
    # Images.
    "img": lambda r, n: _bytes(r, n, n, 3),
    "img2": lambda r, n: _bytes(r, n, n, 3),
    "rgba": lambda r, n: _bytes(r, n, n, 4),
    "planes": lambda r, n: _bytes(r, 3, n, n),
    "pic": lambda r, n: r.random((n, n, 3), np.float32),
}
