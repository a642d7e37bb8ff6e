"""Sums that NumPy rounds alike cancel exactly."""

import numpy as np
import pytest

import tensolve
from tests.oracle import assert_close
from tests.plan.reorder.harness import Reordered, normal


def by_einsum(a, b):
    left, right = (np.einsum("...k,...k", x, x) for x in (a, b))
    table = np.einsum("...ik,...jk->...ij", a, b)
    return left[..., :, None] + right[..., None, :] - 2 * table


def by_sum(a, b):
    return (a * a).sum(1, keepdims=True) + (b**2).sum(1) - 2 * (a[:, None] * b).sum(2)


def weighted(a, b):
    w = np.linspace(1, 2, a.shape[1])
    left, right = ((x * x * w).sum(1) for x in (a, b))
    return left[:, None] + right - 2 * (a[:, None] * b * w).sum(2)


def weighted_einsum(a, b):
    w = np.linspace(1, 2, a.shape[1])
    left, right = (np.einsum("ik,k,ik->i", x, w, x) for x in (a, b))
    return left[:, None] + right - 2 * np.einsum("ik,k,jk->ij", a, w, b)


def weighted_first(a, b):
    w = np.linspace(1, 2, a.shape[1])
    left, right = ((x * w * x).sum(1) for x in (a, b))
    return left[:, None] + right - 2 * (a[:, None] * w * b).sum(2)


def to_itself(a, b):
    return by_einsum(a, a)


def to_one_point(a, b):
    return ((a * a).sum(1) + (b[0] * b[0]).sum() - 2 * (a * b[0]).sum(1))[:, None]


def to_one_point_by_einsum(a, b):
    left, right = np.einsum("ik,ik->i", a, a), np.einsum("k,k", b[0], b[0])
    return (left + right - 2 * np.einsum("ik,k->i", a, b[0]))[:, None]


def assert_cancels(function, shape, rows, dtype, device="cpu"):
    (a,) = normal(shape, dtype=dtype)
    b = a[..., :rows, :].copy()
    found = tensolve.jit(function, strict=True, device=device)(a, b)
    assert_close(found, function(a, b), slack=100)
    assert not function(a, b).diagonal(0, -2, -1).any()
    assert not found.diagonal(0, -2, -1).any()


@pytest.mark.parametrize(
    ("function", "shape", "rows", "dtype"),
    [
        (by_einsum, (50, 40), 30, "f8"),
        (by_einsum, (3, 13, 20), 2, "f4"),
        (by_einsum, (7, 6000), 6, "f8"),
        (to_itself, (30, 1500), 1, "f8"),
        (by_sum, (43, 9), 20, "f4"),
        (weighted, (20, 13), 9, "f8"),
        (weighted_einsum, (20, 13), 9, "f8"),
        (weighted_first, (20, 13), 9, "f8"),
        (to_one_point, (300, 11), 1, "f8"),
        (to_one_point, (5, 70001), 1, "f4"),
        (to_one_point_by_einsum, (40, 333), 1, "f4"),
    ],
)
def test_the_distance_between_equal_rows_is_zero(function, shape, rows, dtype):
    assert_cancels(function, shape, rows, dtype)


def test_terms_that_were_made_before_a_write():
    def function(a, b):
        squares = a * a
        table = (a[:, None] * b).sum(2)
        a += 1
        return squares.sum(1)[:, None] - table

    Reordered(function).agrees(*normal((20, 9), (10, 9)))


@pytest.mark.parametrize("rows", [0, 1, 9])
def test_sums_for_one_point_are_loops(rows):
    def function(p, q):
        own = (q * q).sum()
        return own, (p * p).sum(1) + own - 2 * (p * q).sum(1)

    compiled, arrays = Reordered(function), normal((rows, 20), (20,))
    compiled.agrees(*normal((5, 20), (20,))).agrees(*arrays)
    assert all(type(x).__name__ != "InOrder" for x in compiled.variant.graph.nodes)
    assert_close(tensolve.jit(function, strict=True)(*arrays)[0], function(*arrays)[0])


def test_on_a_gpu():
    assert_cancels(to_one_point, (19, 40), 1, "f4", "cuda-sim")
    assert_cancels(by_einsum, (19, 40), 9, "f4", "cuda-sim")


@pytest.mark.parametrize("rows", [2, 5, 8, 9, 23, 64])
def test_every_row_gets_its_own_sum(rows):
    Reordered(by_sum).agrees(*normal((rows, 7), (6, 7)))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a * a).sum(1) - a @ a.T,
        lambda a: (a * a[0]).sum(1) / (a * a).sum(1),
    ],
)
def test_other_sums_stay_loops(function):
    compiled = Reordered(function).agrees(*normal((30, 20)))
    assert all(type(x).__name__ != "InOrder" for x in compiled.variant.graph.nodes)
