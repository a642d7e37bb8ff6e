"""What fuses, what is stored, and the reason given. Each plan is also run."""

import numpy as np
import pytest

from tensolve.kernel.nodes import Read, Tile
from tests.compiling import assert_compiles, whole
from tests.passes import assert_stages_agree


def square():
    return (whole(20, 20),)


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def siblings(x):
    e = np.exp(x)
    return e + 1, e * 2


def kept_and_summed(x):
    e = np.exp(x)
    return e, e.sum(axis=1)


def with_transpose(x):
    e = np.exp(x)
    return e + e.T


def stencil_of_costly(x):
    e = np.exp(x)
    return e[2:] + e[1:-1] + e[:-2]


def stencil_of_cheap(x):
    y = x + 1
    return y[1:] - y[:-1]


def centre_rows(x):
    x -= x.max(axis=1, keepdims=True)


def shift(x):
    x[1:] += x[:-1]


def interleave(x):
    x[::2] = x[1::2] * 2


def read_then_overwrite(x):
    before = x * 2
    x[0] = 1
    return before + x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.exp(x.T[1:, ::-2]) * 2,
        lambda x: x - x.sum(axis=1, keepdims=True),
        lambda x: (x.sum(axis=1), (x * x).max(axis=1)),
        lambda x: np.maximum((x + 1) @ x.T + 1, 0),
        lambda x: np.concatenate([x * 2, x + 1], axis=1) * 3,
        softmax,
        siblings,
        kept_and_summed,
        stencil_of_cheap,
        centre_rows,
        interleave,
    ],
)
def test_one_kernel(function):
    fusion = assert_stages_agree(function, *square()).fusion
    assert (len(fusion.kernels), fusion.cuts) == (1, {})
    assert_compiles(function, lambda: [square()], slack=1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (with_transpose, "is read at [i, j] and [j, i]"),
        (stencil_of_costly, "a halo of (2, 0)"),
        (lambda x: x - x.sum(axis=0), "is read at [j], again for every i"),
        (lambda x: x - x.sum(), "by every iteration"),
        (shift, "is written at [i + 1, j] but read at [i, j]"),
        (read_then_overwrite, "overwritten before its consumer runs"),
        (lambda x: np.linalg.det(x + 9 * np.eye(len(x))), "goes to numpy.linalg"),
    ],
)
def test_a_cut_has_its_reason(function, reason):
    (given,) = assert_stages_agree(function, *square()).fusion.cuts.values()
    assert reason in given
    assert_compiles(function, lambda: [square()], slack=1)


def test_softmax_computes_exp_once_and_keeps_a_row():
    (kernel,) = assert_stages_agree(softmax, *square()).fusion.kernels
    assert [getattr(value, "op", None) for value in kernel.values].count("exp") == 1
    (tile,) = (
        x.array
        for x in kernel.accesses
        if isinstance(x, Read) and isinstance(x.array, Tile)
    )
    assert len(tile.shape) == 1


def test_sums_over_a_short_axis_share_one_loop():
    def forces(p):
        gap = p[None] - p[:, None]
        return (np.exp(-(gap**2).sum(axis=2))[..., None] * gap).sum(axis=1)

    (kernel,) = assert_stages_agree(forces, whole(30, 3)).fusion.kernels
    assert len(kernel.nests) == 2
    assert [getattr(value, "op", None) for value in kernel.values].count("exp") == 1
    assert_compiles(forces, lambda: [(whole(30, 3),)], slack=1)


def test_a_long_chain_is_cut_into_kernels_of_bounded_length():
    chain = eval("lambda x: x" + "".join(f" + {step}" for step in range(400)))
    kernels = assert_stages_agree(chain, whole(20)).fusion.kernels
    assert 1 < len(kernels) < 10
    assert_compiles(chain, lambda: [(whole(20),)])


def test_fusion_can_be_turned_off():
    assert len(assert_stages_agree(softmax, *square(), fuse=False).fusion.kernels) == 5


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect"])
def test_a_pad_is_never_stored(mode):
    def box(x):
        padded, (n, m) = np.pad(x, 1, mode), x.shape
        return sum(padded[i : i + n, j : j + m] for i in range(3) for j in range(3))

    assert not assert_stages_agree(box, *square()).fusion.cuts
    assert_compiles(box, lambda: [(whole(n, m),) for n, m in [(9, 70), (40, 9)]])


@pytest.mark.parametrize(
    ("function", "kernels"),
    [
        (lambda x: np.stack([x + k for k in range(9)], axis=1), 9),
        (lambda x: np.concatenate([np.exp(x), x[:0], np.sin(x[3:])]), 2),
        (lambda x: np.concatenate([x @ x, x.T @ x], axis=1), 2),
    ],
)
def test_many_or_costly_pieces_are_written_straight_into_place(function, kernels):
    fusion = assert_stages_agree(function, *square()).fusion
    assert (len(fusion.kernels), fusion.cuts) == (kernels, {})
    assert_compiles(function, lambda: [square()])


def test_growing_an_array_step_by_step_takes_kernels_in_proportion():
    def grow(x):
        row = x[:1]
        for _ in range(60):
            x = np.concatenate([x, row])
        return x

    kernels = assert_stages_agree(grow, *square()).fusion.kernels
    assert max(len(kernel.values) for kernel in kernels) < 30
    assert_compiles(grow, lambda: [square()])
