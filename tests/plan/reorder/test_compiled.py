"""Reordering through the decorator."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

import tensolve
from tensolve.order.costs import SHORT
from tensolve.plan.costs import UNROLLED
from tensolve.plan.reorder import Orders
from tests.oracle import assert_close
from tests.plan.reorder.harness import normal


def low_rank(u, v, x):
    return u @ v.T @ x


def matrices(*extents):
    return normal(*pairwise(extents))


def test_one_trace_takes_other_orders_with_no_planner_run(monkeypatch):
    compiled = tensolve.jit(lambda a, b, c, d: a @ b @ c @ d, strict=True)
    first = [matrices(200, 200, 200, 200, 10), matrices(10, 200, 200, 200, 200)]
    winners = {compiled.explain(*x).to_dict()["orders"][0]["winner"] for x in first}
    assert len(winners) == 2
    for arrays in first:
        compiled(*arrays)
    before = compiled.cache_info()

    monkeypatch.delattr(Orders, "choose")
    for a, b, c, d in (
        matrices(230, 210, 190, 220, 11),
        matrices(11, 190, 230, 210, 220),
    ):
        assert_close(compiled(a, b, c, d), a @ b @ c @ d, slack=10)
    assert compiled.cache_info() == before
    assert before.traces == 1


def test_a_square_that_no_memory_holds_is_never_made():
    u, v, x = normal(*[(200_000, 8)] * 3)
    compiled = tensolve.jit(low_rank, strict=True)
    temporaries = compiled.explain(u, v, x).to_dict()["temporaries"]
    assert sum(temporary["bytes"] for temporary in temporaries) < 1e6
    assert_close(compiled(u, v, x), u @ (v.T @ x), slack=10)


def test_reorder_off_keeps_the_written_order():
    compiled = tensolve.jit(low_rank, reorder=False)
    assert compiled.explain(*normal(*[(300, 10)] * 3)).to_dict()["orders"] == []


def test_a_redo_takes_bounded_memory():
    u, v, x = normal((5000, 9), (5000, 9), (5000,))
    compiled = tensolve.jit(low_rank, strict=True)
    expected = compiled(u, v, x) * 1e-200
    tracemalloc.start()
    try:
        found = compiled(u * 1e200, v * 1e-200, x * 1e-200)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_close(found, expected, slack=10)
    assert peak < 40e6  # The square takes 200 MB.


def test_where_only_the_written_order_overflows_the_answer_is_better():
    u, v, x = normal(*[(300, 10)] * 3)
    found = tensolve.jit(low_rank, strict=True)(u * 1e200, v * 1e200, x * 1e-200)
    assert_close(found, low_rank(u, v, x) * 1e200, slack=10)


def test_a_singular_matrix_raises_before_a_later_write():
    @tensolve.jit(strict=True)
    def solve_in_place(a, v):
        v[:] = np.linalg.inv(a) @ v

    v = np.ones(100)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        solve_in_place(np.ones((100, 100)), v)
    assert (v == 1).all()


def test_the_solver_takes_for_loops_the_products_that_are_unrolled():
    assert SHORT == UNROLLED


@pytest.mark.parametrize("reorder", [False, True])
def test_multi_dot_cancels_where_numpys_order_does(reorder):
    compiled = tensolve.jit(lambda *m: np.linalg.multi_dot(m), reorder=reorder)
    noise = np.random.default_rng(0).random((30, 30), "f4")
    counts, step = (1e6 + np.tri(30)).astype("f4"), np.zeros((30, 30), "f4")
    step[:2] = [[1], [-1]]
    for chain in [
        (noise, counts, step[:, 0]),
        (noise, counts, step),
        (noise, counts, step[:, :10]),
        (step[:, :10].T, counts.T, noise),
        (noise, noise[:, :20], counts[:20], step),
    ]:
        np.testing.assert_allclose(compiled(*chain), np.linalg.multi_dot(chain), 1e-4)


@pytest.mark.parametrize("reorder", [False, True])
@pytest.mark.parametrize("path", [True, "optimal", ["einsum_path", (1, 2), (0, 1)]])
def test_an_einsum_cancels_where_numpys_path_does(path, reorder):
    def applied(a, b, v):
        return np.einsum("ij,jk,k->i", a, b, v, optimize=path)

    differences = np.eye(40) - np.roll(np.eye(40), 1, 0)
    compiled = tensolve.jit(applied, strict=True, reorder=reorder)
    assert not compiled(*normal((40, 40)), differences, np.full(40, 1e12)).any()
