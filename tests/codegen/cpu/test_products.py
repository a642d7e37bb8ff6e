import numpy as np
import pytest

from tensolve.plan.split_k import SplitK
from tests.compiling import assert_compiles, plan_of, whole

# Either side of a tile, a strip, a vector, a block of depth and a block of columns.
EDGES = [(9, 9, 9), (23, 17, 25), (24, 256, 16), (25, 257, 33), (200, 520, 801)]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("left", "CF")
@pytest.mark.parametrize("right", "CF")
def test_every_edge_and_storage(dtype, left, right):
    def calls():
        return [
            (whole(m, k, dtype=dtype).copy(left), whole(k, n, dtype=dtype).copy(right))
            for m, k, n in [*EDGES, (10, 30, 300)]
        ]

    assert_compiles(lambda a, b: a @ b, calls)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a + 1) @ np.abs(b) - a[:, :1],
        lambda a, b: a[::-1, ::2] @ b[::2, ::-3],
        lambda a, b: (a @ b).T * 2,
        lambda a, b: a.astype("f4") @ b.astype("f4") > 0,
        lambda a, b: a.astype("i2") @ b.astype("i2"),
        lambda a, b: a.astype("f2") @ b.astype("f2"),
        lambda a, b: (a > 2) @ (b > 2),
        lambda a, b: (a + 1j) @ (b * 1j - 2),
        lambda a, b: np.concatenate([a, -a]) @ np.concatenate([b, b], axis=1),
        lambda a, b: a[:, 30:] @ b[30:],
        lambda a, b: (a @ b[:, 0], a[0] @ b, a[0] @ b[:, 0]),
    ],
)
def test_fused_factors_and_epilogues(function):
    assert_compiles(function, lambda: [(whole(27, k), whole(k, 50)) for k in (41, 30)])


@pytest.mark.parametrize(
    "function", [lambda a, b: a.T @ b, lambda a, b: (-a.T).copy() @ b]
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_copied_strips_are_kept_from_one_task_to_the_next(function, dtype):
    def calls():
        return [
            (whole(k, m, dtype=dtype), whole(k, n, dtype=dtype))
            for m, k, n in [(901, 530, 700), (385, 100, 1000), (30, 600, 2000)]
        ]

    assert_compiles(function, calls)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("bik,bkj->bij", [(11, 9, 10), (11, 10, 13)]),
        ("bik,kj->bij", [(11, 9, 10), (10, 13)]),
        ("ik,bkj->bij", [(9, 10), (11, 10, 13)]),
        ("akb,ckd->dacb", [(9, 10, 11), (12, 10, 13)]),
        ("ikl,ljk->ij", [(9, 10, 11), (11, 12, 10)]),
        ("ekil,ekjl->eij", [(30, 4, 9, 3), (30, 4, 17, 3)]),
    ],
)
def test_groups_of_axes(subscripts, shapes):
    assert_compiles(
        lambda a, b: np.einsum(subscripts, a, b),
        lambda: [tuple(whole(*s) for s in shapes)],
    )


@pytest.mark.parametrize(
    ("function", "split_k"),
    [
        (lambda x: x.T @ x, SplitK.SYMMETRIC),
        (lambda x: (x - 1).T @ (x - 1) + x[0], SplitK.SYMMETRIC),
        (lambda x: x.T @ (x + 1), SplitK.DEEP),
        (lambda x: x.T[::-1] @ x, SplitK.DEEP),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_split_k_products(function, split_k, dtype):
    plan = plan_of(function, whole(9000, 25, dtype=dtype))
    assert list(plan.split_k.values()) == [split_k]
    sizes = [(9000, 25), (12_001, 121), (128, 9), (300, 217), (530, 601)]
    assert_compiles(function, lambda: [(whole(*size, dtype=dtype),) for size in sizes])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [(1,), (2,), (4,), (9, 24, 25, 48, 49)])
def test_a_few_rows_against_a_large_matrix(rows, order):
    def function(x, w, quantised):
        return np.abs(x) @ w[1:] - 1, (w[1:].T @ x.T).T, x @ (quantised * w[0])

    def calls():
        return [
            (
                whole(m, k, dtype="f4"),
                whole(k + 1, n, dtype="f4").copy(order),
                whole(k, n, dtype="i1").copy(order),
            )
            for m in rows
            for k, n in [(257, 272), (45, 3301), (530, 401)]
        ]

    assert_compiles(function, calls)


def test_a_stack_of_thin_products():
    assert_compiles(
        lambda a, b: a.mT @ b, lambda: [(whole(9, 37, 11), whole(9, 37, 259))]
    )


@pytest.mark.parametrize(("rows", "is_thin"), [(3, True), (40, True), (100, False)])
def test_a_few_rows_pack_nothing(rows, is_thin):
    plan = plan_of(lambda x, w: x @ w, whole(rows, 300), whole(300, 400))
    (how,) = plan.placement.orientations.values()
    assert how.is_thin == is_thin


@pytest.mark.parametrize("rows", [1, 3, 9])
def test_weights_that_are_quantised_in_groups(rows):
    def function(x, packed, scales):
        nibbles = np.stack([packed & 15, packed >> 4], axis=-1)
        groups = nibbles.reshape(*scales.shape, -1) * scales[..., None]
        return x @ groups.reshape(len(packed), -1).T

    def calls():
        return [
            (whole(rows, k), whole(n, k // 2, dtype="u1"), whole(n, k // group))
            for n, k, group in [(11, 220, 20), (300, 288, 32)]
        ]

    assert_compiles(function, calls)


def test_a_centred_matrix_is_never_stored():
    def scatter(x, weights):
        centred = x - x.mean(axis=0)
        return (weights[:, None] * centred).T @ centred

    plan = plan_of(scatter, whole(9000, 20), whole(9000))
    assert not any(
        node.shape[0] == plan.fusion.graph.nodes[0].shape[0]
        for node in plan.fusion.cuts
    )
    assert_compiles(scatter, lambda: [(whole(9000, 20), whole(9000))], slack=100)
