"""One product on the tensor cores: its factors, its edges and its epilogue."""

from dataclasses import replace

import numpy as np
import pytest

import tensolve
from tests.codegen.cuda.hopper.harness import (
    SMALL_CARD,
    arrays,
    assert_close,
    check,
    softmax,
)

F32 = np.float32


def matmul(a, b):
    return a @ b


def test_a_ragged_product_with_an_epilogue_through_the_decorator():
    def layer(x, w, bias):
        return np.maximum(x @ w + bias, 0)

    jitted = tensolve.jit(layer, device="cuda-sim", strict=True)
    counts = []
    for rows, depth, columns in (130, 72, 88), (20, 40, 72):
        args = arrays((rows, depth), (depth, columns), columns)
        assert_close(jitted(*args), layer(*args), 2**-9)
        counts.append(jitted.cache_info().compiles)
    report = jitted.explain(*args)
    # Another test may have left the first shape's code in the cache.
    assert counts[0] == counts[1] == jitted.cache_info().compiles <= 1
    assert "wgmma.mma_async" in report.source("ptx")
    assert "smem(tile 8x64, swizzle 128)" in str(report)


def test_blocks_take_many_tiles_and_slots_are_reused():
    assert check(matmul, *arrays((260, 136), (136, 264))).kinds == ["product"]


def test_every_tile_of_several_patches_is_made_once():
    assert check(matmul, *arrays((2100, 16), (16, 16))).kinds == ["product"]


@pytest.mark.parametrize("swizzle", [128, 64, 32])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_valid_layout_gives_the_same_answer(swizzle, order):
    a, b = (np.asarray(x, order=order) for x in arrays((136, 72), (72, 88)))
    run = check(matmul, a, b, swizzle=swizzle)
    assert run.kinds == ["product"]
    shared = {run.layouts[name] for name in ("left 1", "right 1", "result 1")}
    assert shared == {f"smem(tile 8x{swizzle // 2}, swizzle {swizzle})"}


def test_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    args = arrays((70, 40), (40, 48), 48, dtype=bfloat16)
    run = check(lambda a, b, c: np.tanh((a @ b).astype(bfloat16) + c) / c[0], *args)
    assert run.kinds == ["product"]


IN_PLACE = {
    "batches": (matmul, (2, 3, 20, 16), (2, 3, 16, 24)),
    "broadcast batches": (matmul, (3, 1, 20, 16), (2, 16, 24)),
    "rows of two axes": (matmul, (9, 20, 16), (16, 24)),
    "rows that do not join": (lambda a, b: a[:, :10] @ b, (3, 20, 16), (16, 24)),
    "slices": (lambda a, b: a[3::2, 8:24] @ b[:, 8:], (40, 32), (16, 40)),
    "transposed result": (lambda a, b: (a @ b).T.copy(), (40, 16), (16, 24)),
    "two depths": (lambda a, b: np.tensordot(a, b, 2), (20, 5, 16), (5, 16, 24)),
    "float32 result": (lambda a, b: a.astype(F32) @ b.astype(F32), (20, 16), (16, 72)),
    "a result of any pitch": (lambda a, b: a @ b.T, (20, 16), (21, 16)),
    "residual": (lambda a, b, c: a @ b * c + c[::-1], (20, 16), (16, 72), (20, 72)),
    "several results": (
        lambda a, b: (c := a @ b, c > 0, (c * 9).astype(np.int16), c.astype("f8")),
        (20, 16),
        (16, 40),
    ),
    "positions": (
        lambda a, b: a @ b * (np.arange(20)[:, None] < np.arange(24)),
        (20, 16),
        (16, 24),
    ),
    "a function call": (lambda a, b: np.sin(a @ b), (20, 16), (16, 72)),
    "joined bias": (
        lambda a, b, c, d: a @ b + np.concatenate([c, d]),
        *((20, 16), (16, 24), 11, 13),
    ),
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_one_kernel_reads_the_factors_where_they_lie(name):
    function, *shapes = IN_PLACE[name]
    assert check(function, *arrays(*shapes)).kinds == ["product"]


COPIED = {
    "odd pitches": (matmul, (2, 37, 19), (2, 19, 23), 2),
    "odd start": (lambda a, b: a[:, 1:17] @ b, (20, 24), (16, 24), 1),
    "reversed": (lambda a, b: a[::-1] @ b[:, ::2], (20, 16), (16, 48), 2),
    "computed": (lambda a, b: (a + 1) @ b, (3, 20, 16), (16, 24), 1),
    "gathered": (lambda a, b: a[np.arange(30) % 7] @ b, (20, 16), (16, 24), 1),
}


@pytest.mark.parametrize("name", COPIED)
def test_a_factor_that_the_copy_engine_cannot_read_is_copied_first(name):
    function, *shapes, copies = COPIED[name]
    kinds = check(function, *arrays(*shapes)).kinds
    assert kinds[-1 - copies :] == ["map"] * copies + ["product"]


def test_a_product_is_added_in_place():
    def accumulate(a, b, c):
        c[:, 8:] += a @ b
        return c[0]

    assert "product" in check(accumulate, *arrays((70, 16), (16, 24), (70, 32))).kinds


REDUCTIONS = {
    "sum and maximum": (lambda x: (x.sum(-1), x.max(-1)), 264),
    "all below zero": (lambda x: (-np.exp(x)).max(-1), 72),
    "columns": (lambda x: x.min(0), 24),
    "count": (lambda x: ((x > 0).sum(-1), (x > 3).any(-1)), 40),
    "with the product": (lambda x: (x, (x * x).mean(-1)), 40),
    "softmax": (softmax, 40),
    "variance": (lambda x: x.astype(F32).var(-1), 40),
    "log-sum-exp": (
        lambda x: np.log(np.exp(x - x.max(-1)[:, None]).sum(-1)) + x.max(-1),
        136,
    ),
    "expectation": (lambda x: (softmax(x.astype(F32)) * x).sum(-1), 136),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_joins_the_product(name):
    after, columns = REDUCTIONS[name]
    run = check(lambda a, b: after(a @ b), *arrays((70, 16), (16, columns)))
    assert run.kinds == ["reduction"]


@pytest.mark.parametrize("after", [softmax, lambda x: x.argmax(-1)])
def test_what_cannot_join_runs_afterwards(after):
    a, b = (np.round(x * 2) for x in arrays((20, 16), (16, 136)))
    run = check(lambda a, b: after(a @ b), a, b)
    assert run.launches[0].kind == "wgmma product"
    assert len(run.launches) > 1


@pytest.mark.parametrize(
    ("dtypes", "depth", "capability"),
    [("ff", 16, (9, 0)), ("ef", 16, (9, 0)), ("ee", 0, (9, 0)), ("ee", 16, (8, 0))],
)
def test_other_products_and_cards_are_declined(dtypes, depth, capability):
    a, b = map(np.ndarray.astype, arrays((20, depth), (depth, 24)), dtypes)
    run = check(matmul, a, b, card=replace(SMALL_CARD, capability=capability))
    assert not any(launch.kind.startswith("wgmma") for launch in run.launches)
