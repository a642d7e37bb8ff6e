"""Masked attention skips keys, but only where that changes nothing."""

import numpy as np
import pytest

import tensolve
from tests.compiling import assert_compiles, plan_of
from tests.passes import assert_stages_agree

N = 211


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def causal(q, k, v):
    allowed = np.tri(q.shape[-2], k.shape[-2], k.shape[-2] - q.shape[-2], bool)
    return softmax(np.where(allowed, q @ k.mT / 3, -np.inf)) @ v


def added(q, k, v):
    return softmax(q @ k.mT / 3 + (1 - np.tri(q.shape[-2], dtype=q.dtype)) * -1e4) @ v


def divided_afterwards(q, k, v):
    at = np.arange(q.shape[-2])
    scores = np.where(at[:, None] >= at, 9 * np.tanh(q @ k.mT / 9), -1e9)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights @ v / weights.sum(axis=-1, keepdims=True)


def given(q, k, v, mask):
    return softmax(q @ k.mT + mask) @ v


def two_layers(q, k, v):
    return causal(causal(q, k, v), v, k)


def with_weights(q, k, v):
    weights = softmax(np.where(np.tri(q.shape[-2], dtype=bool), q @ k.mT, -np.inf))
    return weights @ v, weights


def operands(queries=N, keys=N):
    rng = np.random.default_rng(queries)
    return [rng.standard_normal((2, 4, n, 10), "f4") for n in (queries, keys, keys)]


def skips(function, *args):
    return [band.reach is not None for band in plan_of(function, *args).bands]


@pytest.mark.parametrize("function", [causal, added, divided_afterwards, two_layers])
def test_causal_attention_skips_keys(function):
    assert skips(function, *operands()) in ([True], [True, True])
    assert_compiles(function, lambda: [operands(n, n) for n in (N, 530)], slack=300)


def test_a_mask_from_a_formula_is_never_stored():
    plan = plan_of(added, *operands())
    tiles = {tile for band in plan.bands for tile in band.tiles}
    assert all(
        sum(n != 1 for n in x.shape) < 2 for x in plan.fusion.cuts.keys() - tiles
    )


def test_weights_that_are_returned_are_all_computed():
    assert not any(skips(with_weights, *operands()))
    assert_compiles(with_weights, lambda: [operands()], slack=300)


def test_fewer_queries_than_keys():
    assert_compiles(causal, lambda: [operands(100, 300)], slack=300)


@pytest.mark.parametrize("function", [causal, added])
def test_a_masked_key_or_value_that_shows(function):
    def changed(operand, value):
        arrays = operands()
        arrays[operand][1, 2, -1, 3] = value
        return arrays

    def calls():
        odd = [(1, np.nan), (1, np.inf), (1, 3e38), (1, 1e6), (2, np.nan), (2, np.inf)]
        return [changed(*each) for each in odd]

    assert_compiles(function, calls, slack=300)


def test_masks_from_the_caller():
    def calls():
        gap = np.arange(N)[:, None] - np.arange(N)
        low = np.finfo("f4").min
        hole = np.where(gap >= 0, 0, -np.inf)
        hole[5, 200], hole[40, 100], hole[70] = 0, np.nan, -np.inf
        masks = [
            np.where(gap >= 0, 0, -np.inf),
            np.where((gap >= 0) & (gap < 30), -0.1 * gap, low),
            np.where(gap > 0, 0, low),
            np.where(gap >= 0, 0, -3.0),
            np.where(gap <= 0, 0, -np.inf),
            hole,
        ]
        return [(*operands(), mask.astype("f4")) for mask in masks]

    assert skips(given, *calls()[0]) == [True]
    assert_compiles(given, calls, slack=300)


def test_padding_that_differs_by_sequence():
    def calls():
        is_real = np.arange(N) < np.array([50, 170])[:, None, None, None]
        return [(*operands(), np.where(is_real, 0, -1e9).astype("f4"))]

    assert skips(given, *calls()[0]) == [True]
    assert_compiles(given, calls, slack=300)


def test_two_masks_that_overflow_together_warn():
    def twice(q, k, v, mask, padding):
        return softmax(q @ k.mT + mask + padding) @ v

    def calls():
        mask = np.triu(np.full((N, N), np.finfo("f4").min), 1)
        padding = np.zeros((N, N), "f4")
        padding[0, -1] = mask.min()
        return [(*operands(), mask, padding)]

    assert_compiles(twice, calls, slack=300)


def test_the_threads_do_not_change_the_result():
    compiled, before, results = tensolve.jit(causal), tensolve.get_num_threads(), []
    try:
        for threads in (1, 7):
            tensolve.set_num_threads(threads)
            results.append(compiled(*(x[:1, :1] for x in operands(1500, 1500))))
    finally:
        tensolve.set_num_threads(before)
    assert np.array_equal(*results)


def test_each_stage_agrees(monkeypatch):
    monkeypatch.setattr("tensolve.plan.attention._FEWEST_KEYS", 0)
    monkeypatch.setattr("tensolve.plan.attention._FEWEST_SCORES", 0)
    assert_stages_agree(added, *(x[0, 0].astype("f8") for x in operands(9, 9)))
