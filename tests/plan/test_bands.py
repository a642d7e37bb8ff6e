import numpy as np
import pytest

from tests.compiling import assert_compiles, plan_of, whole


def two_layers(x, a, b):
    return np.maximum(x @ a, 0) @ b


def transposed_layers(x, a, b):
    return b.T @ np.maximum(a.T @ x.T, 0)


def row_maxima(x, a, b):
    return (x @ a).max(axis=1)


def hidden_is_returned_too(x, a, b):
    hidden = np.maximum(x @ a, 0)
    return hidden, np.abs(hidden @ b).sum(axis=1)


@pytest.mark.parametrize(
    "function", [two_layers, transposed_layers, row_maxima, hidden_is_returned_too]
)
def test_what_passes_between_products_is_a_tile(function):
    def arguments(rows):
        return whole(rows, 13), whole(13, 37), whole(37, 11)

    plan = plan_of(function, *arguments(300))
    (band,) = plan.bands
    assert band.kernels == tuple(plan.fusion.kernels)
    assert set(band.tiles) == set(plan.fusion.cuts)
    assert not plan_of(function, *arguments(30)).bands
    assert_compiles(function, lambda: [arguments(n) for n in (192, 193, 1001)])


def test_batches_of_attention_run_one_head_at_a_time():
    def attend(q, k, v):
        scores = q @ k.swapaxes(-1, -2)
        return (scores - scores.max(axis=-1, keepdims=True)) @ v

    def arguments():
        return [(whole(3, 5, 49, 9), whole(3, 5, 31, 9), whole(3, 5, 31, 10))]

    (band,) = plan_of(attend, *arguments()[0]).bands
    assert len(band.fixed) == 2
    assert_compiles(attend, arguments)


def test_a_tile_read_along_its_diagonal():
    def function(a, b):
        square = a @ b.T
        return square.diagonal() * 2, square.max(axis=1)

    assert plan_of(function, whole(530, 20), whole(530, 20)).bands
    assert_compiles(function, lambda: [(whole(530, 20), whole(530, 20)[::-1])])


def test_rows_that_mix_are_not_banded():
    def mixing(x, a):
        hidden = np.maximum(x @ a, 0)
        return hidden @ hidden.T

    assert not plan_of(mixing, whole(300, 13), whole(13, 37)).bands


def smooth(u):
    u[1:-1] += u[2:] + u[:-2]


def reach_back(u):
    u[3:] = u[:-3] * 2


def mirror_columns(u):
    u += u[..., ::-1]


@pytest.mark.parametrize(("function", "halo"), [(smooth, 1), (reach_back, 3)])
@pytest.mark.parametrize("width", [(), (2500,), (9, 300)])
def test_an_update_in_place_needs_no_copy(function, halo, width):
    # Heights either side of a block's, which is 32 halos and one when rows are long.
    heights = [9, 10, 35, 36, 37, 68, 101, 102, 200] if width else [9, 21_849, 70_001]
    (band,) = plan_of(function, whole(heights[-1], *width)).bands
    assert band.halo == halo
    assert_compiles(function, lambda: [(whole(n, *width),) for n in heights])


def test_rows_that_need_only_themselves_have_no_halo():
    (band,) = plan_of(mirror_columns, whole(50, 3000)).bands
    assert band.halo == 0
    assert_compiles(mirror_columns, lambda: [(whole(50, 3000),), (whole(3000, 50).T,)])


def test_a_product_waits_for_unrelated_steps():
    def distances(x, centres, scale):
        products = x @ centres.T
        offsets = np.linalg.solve(scale, (centres * centres).sum(axis=1))
        return (offsets - 2 * products).min(axis=1)

    def calls():
        return [(whole(400, 20), whole(30, 20), np.eye(30) * 2)]

    assert len(plan_of(distances, *calls()[0]).bands) == 1
    assert_compiles(distances, calls)


def test_a_product_does_not_wait_for_a_write_to_its_factor():
    def function(x, w):
        products = x @ w
        w[0] += 1
        return products.min(axis=1)

    assert_compiles(function, lambda: [(whole(400, 20), whole(20, 30))])
