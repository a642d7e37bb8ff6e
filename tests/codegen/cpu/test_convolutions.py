"""Products and sums over sliding windows, in the ways that people write them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tensolve.kernel.nodes import is_plain_read
from tensolve.plan.memory import offset, separated
from tests.compiling import assert_compiles, plan_of, whole


def windows(x, size=3, **options):
    margin = (size // 2,) * 2
    padded = np.pad(x, ((0, 0), (0, 0), margin, margin), **options)
    return sliding_window_view(padded, (size, size), axis=(2, 3))


def by_einsum(x, w):
    return np.maximum(np.einsum("nchwij,ocij->nohw", windows(x), w), 0)


def by_im2col(x, w):
    columns = windows(x).transpose(0, 2, 3, 1, 4, 5).reshape(-1, w[0].size)
    return columns @ w.reshape(len(w), -1).T


def with_a_literal_width(x, w):
    columns = sliding_window_view(x, (3, 3), axis=(2, 3)).transpose(0, 2, 3, 1, 4, 5)
    return columns.reshape(-1, 279) @ w.reshape(-1, 279).T


def strided_and_flipped(x, w):
    taps = windows(np.abs(x), mode="reflect")[:, :, ::2, ::-2, ::-1]
    return np.tensordot(taps, w, ((1, 4, 5), (1, 2, 3)))


def then_pointwise(x, w):
    return np.einsum("nohw,op->nhwp", by_einsum(x, w), w[:, :, 0, 0])


def for_the_filters(x, w):
    """The gradient with respect to them, which sums over the pixels."""
    return np.einsum("nchwij,nohw->ocij", windows(x), x[:, 2:])


CONVOLUTIONS = [by_einsum, by_im2col, with_a_literal_width, strided_and_flipped]


@pytest.mark.parametrize("function", [*CONVOLUTIONS, then_pointwise, for_the_filters])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_convolutions(function, dtype):
    def calls():
        return [
            (whole(n, 31, h, w, dtype=dtype), whole(o, 31, 3, 3, dtype=dtype))
            for n, h, w, o in [(9, 11, 13, 17), (10, 9, 30, 70)]
        ]

    assert_compiles(function, calls, layout=False)


@pytest.mark.parametrize("function", CONVOLUTIONS)
def test_windows_are_read_where_they_lie(function):
    assert_streams_in_place(
        plan_of(function, whole(9, 31, 20, 22), whole(40, 31, 3, 3))
    )


def assert_streams_in_place(plan):
    (kernel,) = [kernel for kernel in plan.fusion.kernels if kernel.product]
    node, how = kernel.product, plan.placement.orientations[kernel]
    streamed = node.right if how.swapped else node.left
    assert is_plain_read(streamed) and not how.copies_down
    strides = plan.placement.memory.strides(streamed.array)
    assert separated(offset(streamed.access, strides), node.depth)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: np.einsum("nchwij,cij->nchw", windows(x), w[:, :3, :3]),
        lambda x, w: np.einsum("nchwij,cij->nchw", windows(x, 5), w),
        lambda x, w: windows(x, constant_values=-9).max(axis=(4, 5)),
        lambda x, w: windows(x, mode="edge").sum(axis=(4, 5)),
    ],
)
def test_each_channel_by_itself(function):
    def calls():
        return [
            (whole(2, 9, 10, width, dtype="f4"), whole(9, 5, 5, dtype="f4"))
            for width in (9, 16, 49, 150)
        ]

    assert_compiles(function, calls, layout=False)


def test_an_overflow_in_a_convolution_warns():
    def calls():
        x = whole(9, 31, 10, 11, dtype="f4")
        x[3, 4, 5, 6] = 3e38
        return [(x, whole(17, 31, 3, 3, dtype="f4"))]

    assert_compiles(by_im2col, calls)


def test_patches_are_read_where_they_lie():
    def embed(x, w):
        n, c, height, width = x.shape
        patches = x.reshape(n, c, height // 4, 4, width // 4, 4)
        return patches.transpose(0, 2, 4, 1, 3, 5).reshape(n, -1, c * 16) @ w

    def calls():
        return [(whole(9, 3, side, side + 4), whole(48, 20)) for side in (12, 40)]

    assert_streams_in_place(plan_of(embed, *calls()[0]))
    assert_compiles(embed, calls)
