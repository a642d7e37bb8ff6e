"""Axes, NumPy's integers and limits, as a user of the library meets them."""

from itertools import combinations

import numpy as np
import pytest

import tensolve.layout as tl
from tensolve.layout.engine import Problem


@pytest.mark.parametrize(
    ("axes", "rank", "expected"),
    [
        ([0], None, tl.WGMMA_COL),
        ([1], None, tl.WGMMA_ROW),
        ([0, -1], None, tl.WGMMA.reduce([-2, -1])),
        (np.array([0]), None, tl.WGMMA_COL),
        ([-3], None, tl.WGMMA),
        ([0], 3, tl.WGMMA),
        ([0, 1], 3, tl.WGMMA_COL),
        ([2], 3, tl.WGMMA_ROW),
    ],
)
def test_axes_count_as_in_numpy(axes, rank, expected):
    assert tl.WGMMA.reduce(axes, rank=rank) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: tl.WGMMA.reduce([2]),
        lambda: tl.WGMMA.reduce([-4], rank=3),
        lambda: tl.WGMMA.reduce([0], rank=1),
        lambda: tl.Reduce(tl.WGMMA, (-1,), 2),
        lambda: tl.evaluate(tl.Reduce(tl.Splat((8,)), (1,), 2), {}),
        lambda: tl.Transpose(tl.SMEMTransforms(), (-1, 0)),
        lambda: tl.BroadcastInDim(tl.Splat((8,)), (-1,), (8, 8)),
        lambda: tl.IsSupportedBroadcast(tl.WGMMA_COL, tl.WGMMA, (-1,)),
        lambda: tl.Tiled([(128, 2), (32, 2)], [0], [2], 3),
    ],
)
def test_an_axis_that_means_nothing_is_refused(make):
    with pytest.raises(ValueError, match=r"axis|axes|rank|permutation|dimensions"):
        make()


TILE = tl.SMEMTransforms((8, 64), 128)


def loaded(n):
    tile = tl.in_smem("tile", n([64, 64]), n(16))
    x = tl.in_registers("x", n([64, 64]), n(16))
    load = tl.IsTransferableSmemRegisters(tile, x, n([64, 64]), n([64, 1]), n(16))
    constraints = [
        load,
        tl.Divides(tile, n([64, 32])),
        tl.IsValidMmaTiling(tile, n(16)),
    ]
    return list(tl.solve(tl.System(constraints, {x: tl.WGMMA})).layouts.values())


WITH_INTS = [
    loaded,
    lambda n: tl.Splat(n([64, 64])).fits(n([64, 64])),
    lambda n: tl.Strided(n([64, 64]), n(4)).holders(n([63, 63])),
    lambda n: tl.Strided((64, 64), 4).element(tl.Holder(*n([127, 7, 3]))),
    lambda n: tl.default_strided(n([64, 64]), n(16)),
    lambda n: tl.Tiled(n([[4]]), [tl.Replicated(n(4))], [tl.Replicated(n(32))], -1),
    lambda n: tl.WGMMA.holders(n([63, 63]), n([64, 64])),
    lambda n: tl.WGMMA.element(tl.Holder(*n([127, 15, 1])), n([64, 64])),
    lambda n: tl.WGMMA.registers(n([64, 64])),
    lambda n: tl.TCGEN05.fits(n([64, 64])),
    lambda n: tl.SMEMTransforms(n([8, 32]), n(64)),
    lambda n: TILE.address(n([63, 63]), n([64, 64]), n(16), n([64, 1])),
    lambda n: TILE.fits(n([64, 64]), n([64, 1]), n(16)),
    lambda n: tl.evaluate(tl.Reduce(tl.WGMMA, n([1]), n(2)), {}),
    lambda n: tl.evaluate(
        tl.Reshape(tl.Splat((64, 64)), n([64, 64]), n([64, 8, 8])), {}
    ),
    lambda n: tl.evaluate(tl.Transpose(TILE, n([1, 0])), {}),
    lambda n: tl.evaluate(tl.CollapseShape(TILE, n([64, 64]), n([2])), {}),
    lambda n: tl.in_tmem("t", n([64, 64]), n(16)).type,
    lambda n: tl.mma_lhs(n(1), n(2)),
    lambda n: tl.mma_rhs(n(1), n(2)),
    lambda n: tl.mma_acc(n(1)),
    lambda n: tl.smem_gmem_copy(n(4), n(4), n(64), n(1)),
    lambda n: tl.tmem_half_lane(n(96), n(2)),
    lambda n: str(tl.draw(TILE, n([16, 64]), n(16))),
]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.uint64])
@pytest.mark.parametrize("make", WITH_INTS)
def test_numpys_integers_serve_as_ints(make, dtype):
    assert repr(make(lambda x: np.array(x, dtype)[()])) == repr(make(lambda x: x))


def test_a_tiled_layouts_positions_may_be_numpys():
    assert tl.Tiled(tl.WGMMA.tiles, *map(np.int64, ([-7], [-3, -2], -1))) == tl.WGMMA


def pigeons(count):
    problem = Problem()
    variables = [problem.variable(k, range(count - 1)) for k in range(count)]
    for pair in combinations(variables, 2):
        problem.require(pair, int.__ne__, "differ")
    return problem


def test_the_engine_stops_after_as_many_steps_each_time():
    spent = set()
    for _ in range(2):
        effort = tl.Effort(20_000)
        with pytest.raises(tl.SearchLimitError, match="20,000 steps"):
            pigeons(12).solve(effort=effort)
        spent.add(effort.spent)
    assert len(spent) == 1


def test_a_huge_domain_is_not_listed():
    problem = Problem()
    problem.require([problem.variable("x", range(10**15))], lambda x: x < 0, "negative")
    with pytest.raises(tl.SearchLimitError):
        problem.solve(effort=tl.Effort(10_000))


def test_candidates_that_multiply_count_as_steps():
    a, b = (tl.in_smem(name, [24] * 8, 16) for name in "ab")
    turns = (1, 0, *range(2, 8)), (*range(1, 8), 0)
    constraints = [
        tl.Distinct(a, a),
        tl.OneOf(b, (tl.SMEMTransforms((1, 2, 3, 4, 6, 8, 12, 24)),)),
        *(tl.Equals(a, tl.Transpose(b, turn)) for turn in turns),
    ]
    with pytest.raises(tl.SearchLimitError):
        tl.solve(tl.System(constraints), effort=tl.Effort(10_000))
