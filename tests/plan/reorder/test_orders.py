"""Which order wins, and when the written one must stay."""

import json
import random
import re
from functools import reduce

import numpy as np
import pytest
from numpy.linalg import inv, multi_dot

from benchmarks.workloads import WORKLOADS
from tensolve.graph.nodes import Check, Contract, HostOp, Iota
from tests.plan.reorder.harness import Reordered, lettered, normal

N, R = 300, 10
SQUARE, TALL, WIDE, VECTOR = (N, N), (N, R), (R, N), (N,)


def shared(a, b, c, d):
    product = a @ b
    return product @ c, product.T @ d


def also_returned(a, b, c):
    product = a @ b
    return product, product @ c


def square_of(residual):
    return (residual * residual).sum()


REWRITTEN = {
    "(a (b c))": (lambda a, b, c: a @ b @ c, SQUARE, SQUARE, VECTOR),
    "((a b) c)": (lambda a, b, c: a.dot(np.dot(b, c)), VECTOR, SQUARE, SQUARE),
    "((b c) a)": (lambda a, b, c: (b @ a).T @ c, SQUARE, SQUARE, TALL),
    "(a (b (c d)))": (lambda *m: multi_dot(m), SQUARE, SQUARE, SQUARE, VECTOR),
    "((a b) (c d))": (
        lambda a, b, c, d: a @ np.outer(b, c) @ d,
        *[SQUARE, VECTOR, VECTOR, SQUARE],
    ),
    "2.0 (a (b c))": (lambda a, b, c: 2 * (a @ b) @ c, TALL, WIDE, TALL),
    "-1/3.0 (a (b c))": (lambda a, b, c: -(a @ b / 3) @ c, TALL, WIDE, TALL),
    "(a (b (1/c d)))": (lambda a, b, c, d: (a @ b / c) @ d, TALL, WIDE, VECTOR, VECTOR),
    "(c (a b))": (lambda a, b, c: c @ a @ b, (3, N, N), (N, R), (3, N, N)),
    "((a c) b)": (
        lambda a, b, c: np.einsum("i,jk,ij", a, b, c),
        VECTOR,
        SQUARE,
        SQUARE,
    ),
    "(sum(a) sum(b))": (lambda a, b: (a @ b).sum(), TALL, WIDE),
    "(a sum(b))": (lambda a, b: (a @ b).mean(axis=1), TALL, WIDE),
    "(a b)": (lambda a, b: np.trace(a @ b), TALL, WIDE),
    "(b a)": (lambda a, b: np.sin(np.diag(b @ a)), TALL, (N, N)),
    "(a c) + (b (b c))": (lambda a, b, c: (a + b @ b.T) @ c, SQUARE, TALL, VECTOR),
    "b - (a (a b))": (lambda a, b: (np.eye(len(a)) - a @ a.T) @ b, TALL, SQUARE),
    "(a (b c)); ((a d) b)": (shared, TALL, WIDE, VECTOR, VECTOR),
    "(solve(a) b)": (lambda a, b: inv(a) @ b, SQUARE, TALL),
    "(b solve(a))": (lambda a, b: b @ inv(a), SQUARE, WIDE),
    "(solve(a) (solve(b) c))": (
        lambda a, b, c: inv(a) @ inv(b) @ c,
        SQUARE,
        SQUARE,
        VECTOR,
    ),
}

KEPT = {
    "a tie": (lambda a, b, c: a @ b @ c, SQUARE, SQUARE, SQUARE),
    "too small to pay": (lambda a, b, c: a @ b @ c, (9, 9), (9, 9), (9, 5)),
    "a difference of inputs": (lambda a, b, c: (a - b) @ c, SQUARE, SQUARE, VECTOR),
    "two exact terms": (lambda a, b, c: (a + b @ b.T - a.T) @ c, SQUARE, TALL, VECTOR),
    "centring": (lambda a, b: (a - np.outer(np.ones(len(a)), b)) @ b, SQUARE, VECTOR),
    "a squared residual": (lambda a, b, c: square_of(a - b @ c), SQUARE, TALL, WIDE),
    "a squared product": (lambda a, b: square_of(a @ b), TALL, WIDE),
    "a change of dtype": (lambda a, b, c: (a @ b).astype("f4") @ c, TALL, WIDE, VECTOR),
    "a product that is returned": (also_returned, TALL, WIDE, VECTOR),
    "a shared product that is cheaper kept": (shared, WIDE, TALL, (R, N), (R, N)),
    "an inverse for many sides": (lambda a, b: inv(a) @ b, (20, 20), (20, 5000)),
    "one loop": (lambda a, b: (np.outer(a, a) * b).sum(), VECTOR, SQUARE),
}


@pytest.mark.parametrize("winner", REWRITTEN)
def test_rewritten(winner):
    function, *shapes = REWRITTEN[winner]
    compiled = Reordered(function).agrees(*normal(*shapes))
    assert (compiled.winners, compiled.redos) == ([winner], 0)
    assert compiled.changed
    assert "inv" not in compiled.library


@pytest.mark.parametrize("name", KEPT)
def test_kept(name):
    function, *shapes = KEPT[name]
    compiled = Reordered(function).agrees(*normal(*shapes))
    assert not compiled.changed
    assert not compiled.nodes(Check)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, v: a @ np.eye(len(v)) @ a,
        lambda a, v: np.diag(v) @ a,
        lambda a, v: a @ np.diag(v) @ a.T,
        lambda a, v: (2 * np.eye(len(v))) @ v,
    ],
)
def test_diagonal_matrices_are_never_built(function):
    compiled = Reordered(function).agrees(*normal(SQUARE, VECTOR))
    assert not compiled.nodes(Iota)


@pytest.mark.parametrize(("length", "products"), [(100, 1), (5000, 0)])
def test_a_broadcast_sum_is_a_matrix_product_only_while_short(length, products):
    compiled = Reordered(lambda a, b: (a[:, None] * b).sum(axis=2))
    compiled.agrees(*normal((40, length), (40, length)))
    assert len(compiled.nodes(Contract)) == products


def test_a_product_that_exists_is_used_again():
    workload = WORKLOADS["kalman_update"]
    compiled = Reordered(workload.function).agrees(*workload.make_inputs("medium"))
    assert compiled.changed
    # Only the covariance's product with h, and the last subtraction, read it.
    (winner,) = compiled.winners
    assert re.findall(r"\bb\b", winner) == ["b", "b"]


@pytest.mark.parametrize("name", ["nbody_forces", "layer_norm", "nearest_centroid"])
def test_fused_loops_are_left_alone(name):
    workload = WORKLOADS[name]
    compiled = Reordered(workload.function).agrees(*workload.make_inputs("small"))
    assert not compiled.changed
    assert not compiled.variant.conditions


def test_disabled_only_splits_from_left_to_right():
    compiled = Reordered(lambda *m: multi_dot(m), enabled=False)
    compiled.agrees(*normal((10, 11), (11, 12), (12, 13), (13,)))
    assert [len(node.shape) for node in compiled.nodes(Contract)] == [2, 2, 1]
    assert compiled.variant.conditions == compiled.variant.decisions == ()


def test_conditions_hold_just_where_the_same_graph_is_chosen():
    compiled = Reordered(lambda a, b, c, d: a @ b @ c @ d)
    compiled(*normal((10, 11), (11, 12), (12, 13), (13, 14)))
    (trace,), (orders,) = compiled.traces, compiled.orders.values()
    rng = random.Random(0)
    points = [{s: rng.choice([9, 90, 900]) for s in trace.sizes} for _ in range(60)]
    variants = [orders.choose(point) for point in points]
    assert len({variant.graph for variant in variants}) == 5
    for variant in variants:
        for point, other in zip(points, variants, strict=True):
            holds = all(condition.holds(point) for condition in variant.conditions)
            assert holds == (other.graph is variant.graph)


def test_a_long_chain_is_planned_for_each_shape():
    compiled = Reordered(lambda matrices: reduce(np.matmul, matrices))
    compiled.agrees(normal(*[(60, 60)] * 6, (60, 9)))
    assert compiled.winners == ["(a (b (c (d (e (f g))))))"]
    assert {condition.relation for condition in compiled.variant.conditions} == {"=="}
    graph = compiled.variant.graph
    assert compiled.agrees(normal(*[(70, 70)] * 6, (70, 9))).variant.graph is graph
    assert not compiled.agrees(normal((9, 60), *[(60, 60)] * 6)).changed
    assert len(compiled.traces) == 1


def test_a_loop_longer_than_any_region():
    def power(a, x):
        for _ in range(1500):
            x = a @ x
        return x

    rotation = np.linalg.qr(normal((12, 12))[0])[0]
    assert not Reordered(power).agrees(rotation, *normal((12, 9))).redos


@pytest.mark.parametrize("empty", range(4))
def test_an_empty_extent(empty):
    compiled = Reordered(lambda a, b, c: a @ b @ c)
    for extents in ([N, R, N, R], [N, 20, N, 20]):
        compiled.agrees(*normal(extents[:2], extents[1:3], extents[2:]))
    extents[empty] = 0
    a, b, c = normal(extents[:2], extents[1:3], extents[2:])
    assert not compiled.agrees(a, b, c + np.inf).changed


def test_sizes_that_depend_on_the_data_stay_as_written():
    compiled = Reordered(lambda a, b, c: a[a[:, 0] > 0] @ b @ c)
    assert not compiled.agrees(*normal(TALL, WIDE, VECTOR)).changed
    assert "depend on the data" in str(compiled.variant.decisions[0])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "?"])
def test_integers_reorder_exactly_and_with_no_check(dtype):
    arrays = [(40 * x).astype("i8").astype(dtype) for x in normal(TALL, WIDE, VECTOR)]
    compiled = Reordered(lambda a, b, c: a @ b @ c).agrees(*arrays)
    assert compiled.changed
    assert not compiled.nodes(HostOp)


def test_narrow_integers_wrap_where_they_do_as_written():
    a, b = np.full(TALL, 100, "i1"), np.full(WIDE, 2, "i1")
    compiled = Reordered(lambda a, b, c: a @ b @ c).agrees(a, b, np.ones(N, "i4"))
    assert not compiled.changed


def test_no_read_moves_past_a_write():
    def function(a, b, c):
        product = a @ b
        a *= 2
        return product @ c

    arrays = [(9 * x).astype("i8") for x in normal(TALL, WIDE, VECTOR)]
    assert not Reordered(function).agrees(*arrays).changed


def test_floats_reorder_after_a_write_to_an_argument():
    def function(a, b, c):
        c += a @ b @ c
        c += b.T @ a.T @ c

    compiled = Reordered(function).agrees(*normal(TALL, WIDE, VECTOR))
    assert compiled.winners == ["(a (b c))", "(b (a t0))"]


def test_a_product_dissolves_into_every_step_of_a_loop():
    def history(u, x):
        states = np.zeros((30, len(x)))
        for step in range(30):
            states[step] = x = np.tanh(u @ u.T @ x / 1000)
        return states

    compiled = Reordered(history).agrees(*normal(TALL, VECTOR))
    assert all(len(node.shape) == 1 for node in compiled.nodes(Contract))
    assert all(condition.relation == ">=" for condition in compiled.variant.conditions)


def test_an_identity_gives_a_new_array():
    def function(v):
        same = np.eye(len(v)) @ v
        v += 1
        return same

    assert Reordered(function).agrees(*normal(VECTOR)).changed


@pytest.mark.parametrize("function", [lambda a, v: inv(a) @ v, lambda a, v: v @ inv(a)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_singular_matrix_raises_just_as_inv_does(function, axis):
    a, v = normal((60, 60), (60,))
    compiled = Reordered(function).agrees(a, v)
    assert compiled.changed
    np.moveaxis(a, axis, 0)[:2] = 0
    compiled.agrees(a, v)


def test_a_transposed_solve_defers_to_inv_near_singularity():
    a, v = normal((60, 60), (60,))
    a[1] = a[0]
    compiled = Reordered(lambda a, v: v @ inv(a))
    compiled.agrees(a, v)
    assert compiled.redos == 1


def test_an_inverse_does_not_move_past_another_check():
    def function(a, v, positions):
        inverse = inv(a)
        return inverse @ v[positions]

    compiled = Reordered(function).agrees(np.zeros((60, 60)), np.ones(9), np.arange(60))
    assert compiled.library[0] == "inv"


def test_a_decision_shows_every_candidate():
    compiled = Reordered(lambda a, b, c: a @ b @ c)
    compiled(*normal(TALL, WIDE, TALL))
    (decision,) = compiled.variant.decisions
    facts = json.loads(lettered(json.dumps(decision.to_dict())))
    assert facts["location"].startswith(__file__)
    assert (facts["written"], facts["winner"]) == ("((a b) c)", "(a (b c))")
    written, winner = facts["candidates"]
    assert written["value"] > 10 * winner["value"]
    assert "n0*n1*n3" in written["cost"]
    assert "* (a (b c))" in lettered(str(decision))
