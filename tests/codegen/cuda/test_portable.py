"""Each way in which the portable kernels use a block's threads, against NumPy."""

import re
from functools import partial

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cuda.toolchain import assemble, find_tool
from tests.cuda.running import assembled, on_turing, whole  # noqa: F401
from tests.oracle import assert_same_outcomes


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def centre_in_place(x):
    x -= x.sum(axis=1, keepdims=True)


def scatter(x, places):
    np.add.at(x, places, 1)


def nested_tile(x, y):
    weights = np.exp(-abs(x[:, None, :] - y))
    return (weights / weights.sum(axis=2, keepdims=True) * y).max(axis=2).sum(axis=1)


def with_nan(x):
    x.flat[5::97] = np.nan
    return x


NESTS = {
    "misaligned stencil": (lambda x: x[1:, 2:] - x[:-1, :-2], lambda: [whole(9, 37)]),
    "reversed and spaced": (lambda x: x[::-1, ::3] + 1, lambda: [whole(9, 37)]),
    "bytes": (lambda x: x + x[0] > 2, lambda: [whole(11, 48, dtype="u1")]),
    "rectified shorts": (
        lambda x: np.maximum(np.minimum(x, x[::-1]), 0),
        lambda: [whole(11, 48, dtype="i2")],
    ),
    "halves": (lambda x: x * x / 3, lambda: [whole(1001, dtype="f2")]),
    "complex": (
        lambda x: (x * x[::-1]).sum(1),
        lambda: [whole(9, 99, dtype="c8") * 1j],
    ),
    "joined": (lambda x: np.concatenate([x, -x], 1), lambda: [whole(9, 21)]),
    "gather": (lambda x, i: x[i], lambda: [whole(9, 21), whole(33, dtype="i8")]),
    "rare angles": (lambda x: np.sin(x), lambda: [whole(50, dtype="f8") * 1e22]),
    "short rows": (lambda x: x.max(1), lambda: [with_nan(whole(300, 10))]),
    "long rows": (lambda x: x.argmax(1), lambda: [with_nan(whole(3, 2500))]),
    "columns": (lambda x: (x.sum(0), x.argmin(0)), lambda: [whole(130, 35)]),
    "long columns": (lambda x: x.sum(0), lambda: [whole(1100, 9, dtype="i2")]),
    "everything": (lambda x: (x.sum(), (x > 2).any()), lambda: [whole(40_001)]),
    "short axis first": (lambda x: x.sum(), lambda: [whole(3, 11_001)]),
    "separate axes": (lambda x: x.sum((0, 2)), lambda: [whole(9, 10, 11)[:, :, 1:]]),
    "in order": (lambda x: (x.prod(1), x.cumsum(0)), lambda: [whole(9, 12)]),
    "softmax": (softmax, lambda: [whole(5, 1003)]),
    "softmax past shared memory": (softmax, lambda: [whole(10, 6200, dtype="f8")]),
    "softmax of columns": (lambda x: softmax(x, 0), lambda: [whole(40, 21)]),
    "tile in one thread": (nested_tile, lambda: [whole(10, 13), whole(11, 13)]),
    "rows in place": (centre_in_place, lambda: [whole(9, 700)]),
    "scatter": (scatter, lambda: [whole(9), whole(20, dtype="i8")]),
}

PRODUCTS = {
    "ragged": (lambda a, b: a @ b, lambda: [whole(67, 19), whole(19, 70)]),
    "transposed": (
        lambda a, b: (a.T @ b.T).T * 2,
        lambda: [whole(19, 67), whole(9, 19)],
    ),
    "spaced": (
        lambda a: a[::2, 1:] @ a[:0:-1, ::3],
        lambda: [whole(40, 40, dtype="f8")],
    ),
    "batched": (lambda a, b: a @ b + 1, lambda: [whole(3, 9, 20), whole(3, 20, 11)]),
    "halves": (lambda a: a @ a.T, lambda: [whole(35, 21, dtype="f2")]),
    "wrapping": (lambda a: a * 50 @ a.T, lambda: [whole(35, 21, dtype="i1")]),
    "long integers": (lambda a: (a << 40) @ a.T, lambda: [whole(12, 21, dtype="i8")]),
    "bools": (lambda a: (a > 2) @ (a < -2).T, lambda: [whole(35, 21)]),
    "complex": (lambda a: a @ a.T, lambda: [whole(12, 21, dtype="c8") + 1j]),
    "deep": (lambda a: abs(a.T @ a - 9), lambda: [whole(531, 12)]),
    "infinite": (lambda a: 1 / a @ abs(a.T), lambda: [whole(12, 21)]),
}


def check(compiled, function, arguments):
    assert_same_outcomes(compiled(function), function, lambda: [arguments()])


def simulated(function):
    return tensolve.jit(function, strict=True, device="cuda-sim")


@pytest.mark.usefixtures("assembled")
@pytest.mark.parametrize("name", NESTS)
def test_nest(name):
    check(simulated, *NESTS[name])


@pytest.mark.usefixtures("assembled")
@pytest.mark.parametrize("name", PRODUCTS)
def test_product(name):
    check(simulated, *PRODUCTS[name])


@pytest.mark.parametrize(
    "case", [NESTS["halves"], NESTS["softmax past shared memory"], PRODUCTS["ragged"]]
)
def test_oldest_card_has_code_for_every_newer_one(case, assembled):  # noqa: F811
    check(on_turing, *case)
    (ptx,) = assembled
    assert ".target sm_75" in ptx
    if find_tool("ptxas"):
        assert assemble(ptx, "sm_120").spilled_bytes == 0


def test_another_answer_of_the_solver_is_as_right(assembled):  # noqa: F811
    for swizzle in (128, 0):
        check(partial(on_turing, widest_swizzle=swizzle), *PRODUCTS["ragged"])
    assert len(set(assembled)) == 2


def test_long_sums_keep_their_accuracy():
    x = np.full(200_000, 0.1, "f4")
    total = simulated(lambda x: x.sum())(x)
    assert abs(total / x.sum(dtype="f8") - 1) < 2e-7


def test_float32_products_keep_every_bit():
    a = (1 + np.arange(144).reshape(12, 12) * 2.0**-23).astype("f4")
    product = simulated(lambda a, b: a @ b)(a, np.eye(12, dtype="f4"))
    np.testing.assert_array_equal(product, a)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("function", [lambda x: x * 2, softmax, lambda x: x - x.sum(0)])
def test_memory_moves_sixteen_bytes_at_a_time(function, dtype):
    ptx = simulated(function).explain(np.ones((512, 512), dtype)).source("ptx")
    for instruction in ("ld", "st"):
        assert re.search(rf"{instruction}\.global\.(v4\.b32|v2\.b64)", ptx)


@pytest.mark.usefixtures("assembled")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, 4:] * 2,
        softmax,
        lambda x: (x - x.sum(0), x.argmax(1)),
        lambda x: x[:20] @ x.T,
        centre_in_place,
    ],
)
def test_large_kernels_follow_the_alignment_of_each_call(function):
    def calls():
        shapes = (700, 0, 696), (700, 0, 695), (700, 1, 697), (701, 0, 696)
        return [(whole(100, n)[:, start:stop],) for n, start, stop in shapes]

    assert_same_outcomes(simulated(function), function, calls)


def test_a_large_aligned_kernel_has_only_whole_loads():
    ptx = simulated(softmax).explain(np.ones((512, 512), "f4")).source("ptx")
    assert set(re.findall(r"ld\.global\.(\S+)", ptx)) == {"v4.b32"}


def test_softmax_and_layer_norm_are_one_launch():
    def normalise(x):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)

    for function in (softmax, normalise):
        report = simulated(function).explain(np.ones((512, 512), "f4")).to_dict()
        assert [launch["kind"] for launch in report["launches"]] == ["reduction"]
        assert not report["temporaries"]


def test_few_results_are_shared_among_many_blocks():
    x = np.ones((1 << 16, 16), "f4")
    for function in (lambda x: x.T.sum(), lambda x: x.max(0), lambda x: x.T @ x):
        first, _ = simulated(function).explain(x).to_dict()["launches"]
        assert first["blocks"] >= 132


def test_a_row_is_kept_in_shared_memory_if_it_fits_and_else_in_bounded_scratch():
    def launch(length):
        rows = np.empty((2000, length), "f4")
        (only,) = simulated(softmax).explain(rows).to_dict()["launches"]
        return only

    assert launch(3000)["shared_bytes"] >= 3000 * 4
    assert launch(30_000)["shared_bytes"] < 3000 * 4
    assert launch(30_000)["blocks"] < 1500
