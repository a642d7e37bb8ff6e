"""Large arrays of zeros take memory only where they are written."""

import numpy as np
import pytest

from tensolve.plan import zeros
from tests.compiling import assert_compiles, plan_of, whole


def corner(x, order="C"):
    out = np.zeros((len(x), len(x)), order=order)
    out[0, :5] = x[:5]
    return out


def scattered(x):
    table = np.zeros((len(x), len(x)), "u1")
    np.add.at(table, (np.arange(len(x)), x.astype(int)), 1)
    return table.sum(0)


def in_a_loop(x):
    out = np.zeros((len(x), len(x)))
    for i in range(1, len(x)):
        out[i, i] = out[i - 1, i - 1] + x[i]
    return out


def is_lazy(function, n):
    nodes = plan_of(function, whole(n)).fusion.graph.nodes
    return any(isinstance(node, zeros.Zeroed) for node in nodes)


def test_only_large_and_sparse_arrays_are_left_to_the_system():
    assert is_lazy(corner, 3000) and is_lazy(scattered, 20_000)
    assert not is_lazy(corner, 1000) and not is_lazy(scattered, 9000)
    assert not is_lazy(lambda x: np.full((len(x), len(x)), -0.0), 20_000)


@pytest.mark.parametrize(
    "function",
    [
        corner,
        scattered,
        in_a_loop,
        lambda x: corner(x, "F"),
        lambda x: (np.zeros(len(x) ** 2), np.zeros(len(x) ** 2)),
        lambda x: np.zeros_like((x[:, None, None] * x[:9, None] * x).swapaxes(0, 1)),
    ],
)
def test_they_hold_zeros(function, monkeypatch):
    monkeypatch.setattr(zeros, "MAPPED_BYTES", 100)
    monkeypatch.setattr(zeros, "_NEVER_REUSED_BYTES", 100)
    assert is_lazy(function, 20)
    assert_compiles(function, lambda: [(whole(n),) for n in (20, 31, 20)])
