"""Programs on which the fuzzer once saw a difference from NumPy."""

from contextlib import closing

import pytest

from tests.fuzz.cases import Array, Case
from tests.fuzz.worker import Worker

FINDS = {
    "the condition of a choice between one array and itself": Case(
        "a",
        """
        return np.where(1 / (a * 0) == a, a, a)
        """,
        [[Array("f4", (301, 257))]],
    ),
    "piece_chosen_by_an_outer_loop": Case(
        "a, b",
        "return np.stack([a, b])[:, ::-1, ::2] + 1",
        [[Array("f8", (4, 4)), Array("f8", (4, 4))]],
    ),
    "one_index_for_all_lanes": Case(
        "a, b",
        "return np.multiply.outer(a, a)[:, b]",
        [[Array("i4", (9,)), Array("i8", (), within=9)]],
    ),
    "rows_combined_with_one_number": Case(
        "a, b",
        "np.maximum.at(a, (b, slice(None)), 2); np.minimum.at(a, (b, slice(None)), 3)",
        [[Array("f4", (3, 4)), Array("i8", (33,), within=3)]],
    ),
    "scan_of_repeated_elements": Case(
        "a",
        "return np.repeat(np.isnan(a), 3).cumsum(0), np.repeat(a, 2).cumsum()",
        [[Array("u4", (16,))], [Array("u4", (33,))]],
    ),
    "one_index_for_a_row": Case(
        "a, b",
        "return np.multiply.outer(a, a)[:, b]",
        [[Array("f4", (12, 10)), Array("i8", (12,), within=10)]],
    ),
    "index_made_by_a_product": Case(
        "a, b, c",
        "return np.take(c, (a @ b).astype(int), mode='wrap')",
        [[Array("f4", (33, 17)), Array("f4", (17, 9)), Array("f4", (9,))]],
    ),
    "mask_that_lies_in_another_order": Case(
        "a, b",
        "return a.max(axis=2, where=b > 0, initial=0), a.mean(axis=2, where=b > -9)",
        [[Array("f4", (9, 11, 4), order=(1, 0, 2)), Array("f4", (9, 11, 4))]],
    ),
    "nans_replaced_in_a_copy_of_a_repeating_array": Case(
        "a",
        "return np.nancumsum(a, -1), np.nanmean(a, 0), np.nanvar(a, 2)",
        [[Array("f4", (15, 9, 9), order=(0, 2, 1), steps=(2, 0, -1))]],
    ),
    "conjugate_of_a_repeating_array": Case(
        "a, b, c",
        "return np.vecdot(a, b), np.vecmat(a, b), np.linalg.norm(c, axis=1) * 0",
        [
            [
                Array("c8", (4, 4, 4), order=(1, 0, 2), steps=(1, 0, 2)),
                Array("c8", (4, 4, 4), order=(1, 0, 2), steps=(1, 1, -1)),
                Array("c8", (5, 4, 3), order=(2, 0, 1), steps=(0, 0, -1)),
            ]
        ],
    ),
    "tile_inside_a_scan": Case(
        "a",
        "return (a % 3 - (a % 3).sum(1, keepdims=True)).cumsum(1)",
        [[Array("f4", (33, 17))]],
    ),
    "lanes_run_along_the_outer_loop_of_a_sum": Case(
        "a, b",
        """
        t = a[:, :, 0] % 3
        return np.maximum(t[:, :, None], b[:, 0]).sum((1, 2)), t
        """,
        [[Array("f4", (53, 17, 9)), Array("f4", (17, 9))]],
    ),
    "last_vector_of_a_sum_is_not_repeated": Case(
        "a, b",
        """
        t = np.concatenate([a % 3, a], 1)
        return np.maximum(t[:, :, None], b[:, 0]).sum((1, 2))
        """,
        [[Array("f4", (53, 17)), Array("f4", (9, 3))]],
    ),
    "second_difference_beside_an_empty_axis": Case(
        "a", "return np.diff(a, 2, 1)", [[Array("f8", (3, 5, 0))]]
    ),
    "sum_over_no_terms_in_fortran_order": Case(
        "a",
        "return a.sum(0), (a * 2).T.sum(2), np.einsum('ijk->jk', a)",
        [[Array("f4", (0, 3, 9), order=(2, 1, 0))], [Array("f4", (0, 3, 9))]],
    ),
    "empty_piece_beside_fortran_order": Case(
        "a, b",
        "return np.vstack([a, b]), np.vstack([a + 1, b])",
        [[Array("f8", (0, 5), order=(1, 0)), Array("f8", (4, 5), order=(1, 0))]],
    ),
    "tiles_of_nothing_are_a_view": Case(
        "a", "return np.tile(a, (3, 1))", [[Array("f4", (0, 2), steps=(0, 0))]]
    ),
    "a_checked_product_stored_inside_the_sum_of_its_check": Case(
        "a, b, c",
        "return (a @ c) @ (b @ c)",
        [[Array("f4", (1, 1)), Array("f4", (217, 1)), Array("f4", (1, 217))]],
    ),
    "a_new_order_that_ends_in_an_outer_product_has_no_negative_zero": Case(
        "a, b, c",
        "return (a @ b.mT) @ c, (-(a @ b.mT) @ c).sum(0), a @ a.T",
        [[Array("f8", (65, 1)), Array("f8", (10, 1)), Array("f8", (10, 65))]],
    ),
    "results_that_are_known_without_their_operands_still_warn": Case(
        "a",
        """
        t = 1 / a > 0
        u = (2 / a > 0) & False
        v = np.isfinite(3 / a).astype('u1') // 2
        return t < t, u, v, np.copysign(a, abs(4 / a))
        """,
        [[Array("f8", (40,))]],
    ),
    "an_einsum_whose_last_factor_sums_nothing_has_no_negative_zero": Case(
        "a, b, c",
        "return np.einsum('ii,ip,i->i', a, b, c)",
        [[Array("f8", (10, 10)), Array("f8", (10, 7)), Array("f8", (10,))]],
    ),
    "a_kernel_that_only_warns_is_not_reused_for_one_that_stores": Case(
        "a, b",
        """
        t = a.astype('f4')
        t[:] = b
        return t
        """,
        [[Array("f8", (20,)), Array("f8", (20,))]],
    ),
    "a_division_that_comes_back_once_resolved_is_not_resolved_again": Case(
        "a",
        """
        a = a.reshape(419, -1)[:, ::-1].ravel()
        a = np.tile(a, 2)[1 : 1 + a.size]
        a = np.tile(a, 2)[419 : 419 + a.size]
        a = np.roll(a, 1)
        return np.tile(a, 2)[1 : 1 + a.size] * 2
        """,
        [[Array("f4", (419,), fill="distinct")]],
    ),
    "an_extreme_that_is_narrowed_in_place_can_overflow": Case(
        "a, b",
        "np.maximum.at(a, b, np.full(20, 1e300))",
        [[Array("f4", (20,)), Array("i8", (20,), within=20)]],
    ),
    "constant_indices": Case(
        "a",
        "return (a * 2)[np.zeros(len(a), int)]",
        [[Array("f4", (33,))]],
    ),
    "order_of_a_gather_beside_axes_of_one_element": Case(
        "a, b",
        "return a[::-1, b]",
        [[Array("c16", (1, 4)), Array("i4", (4, 4), order=(1, 0), within=4)]],
    ),
    "an empty slice of a product is returned": Case(
        "b, c",
        """
        t = (b @ c.mT)[1::2, 1::2]
        return t, t.astype('f4')
        """,
        [[Array("u1", (9, 1)), Array("f4", (1, 1))]],
    ),
    "what a search among one element passes over still warns": Case(
        "a",
        "return (a % 3).argmin(-2)",
        [[Array("f8", (1, 15), fill="wild")], [Array("f8", (1, 99), fill="wild")]],
    ),
    "repeated indices into the only row add once": Case(
        "a, b",
        "a[b, ::-1] += 1",
        [[Array("f4", (1, 15)), Array("i8", (15,), within=1)]],
    ),
}


@pytest.fixture(scope="module")
def worker():
    with closing(Worker()) as worker:
        yield worker


@pytest.mark.parametrize("name", FINDS)
def test_find(worker, name):
    verdict = worker.judge(FINDS[name])
    assert not verdict.failure, verdict.failure
    assert verdict.tally.keys() <= {"compiled", "raised", "warned"}
