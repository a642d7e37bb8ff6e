"""Results whose memory order NumPy decides by sizes, known or not."""

import itertools

import numpy as np
import pytest
from numpy import fft

from tensolve import jit
from tests.compiling import assert_compiles, whole
from tests.oracle import Interpreted, assert_same_outcomes, jitted

EINSUMS = [
    "ij,jk,kl->il",
    "ij,jk,kl->li",
    "ij,ik,il->jkl",
    "ijk,jl,kl->il",
    "ij,ij,jk->kij",
    "ijk,kl,lj->",
    "i,j,j,k->ki",
    "...j,jk,kl",
]


def operands(subscripts, sizes, order):
    terms = subscripts.replace("...", "i").partition("->")[0].split(",")
    extents = dict(zip("ijkl", sizes, strict=True))
    return [whole(*map(extents.get, term)).copy(order) for term in terms]


@pytest.mark.parametrize("optimize", [True, "optimal", ("greedy", 50)])
@pytest.mark.parametrize("subscripts", EINSUMS)
def test_einsum_on_any_path(subscripts, optimize):
    def function(*arrays):
        return np.einsum(subscripts, *arrays, optimize=optimize)

    sizes = [*itertools.permutations((2, 9, 10, 30)), (9,) * 4, (9, 1, 9, 10)]
    calls = [operands(subscripts, each, order) for order in "CF" for each in sizes]
    assert_same_outcomes(Interpreted(function), function, calls.copy)


def test_einsum_on_a_given_path():
    def function(*arrays):
        path = ["einsum_path", (1, 2), (0, 1)]
        return np.einsum("ijk,kl,jl->lij", *arrays, optimize=path)

    sizes = itertools.permutations((2, 9, 10, 30))
    calls = [operands("ijk,kl,jl", each, "F") for each in sizes]
    assert_same_outcomes(Interpreted(function), function, calls.copy)


def test_einsum_is_traced_once_for_all_sizes():
    def chain(a, b, c):
        return np.einsum("ij,jk,kl->il", a, b, c, optimize=True)

    compiled, orders = jit(chain, strict=True), set()
    for n in range(10, 30):
        for sizes in ((n, 2 * n, 3 * n, 4 * n), (4 * n, 3 * n, 2 * n, n)):
            arrays = operands("ij,jk,kl", sizes, "C")
            assert compiled(*arrays).flags.c_contiguous
            orders.add(chain(*arrays).flags.c_contiguous)
    assert orders == {True, False}
    assert compiled.cache_info().traces == 1


@pytest.mark.parametrize("way", [Interpreted, jitted])
@pytest.mark.parametrize(
    "expression",
    [
        "np.einsum('ni,nj->ij', x[m], x[m], optimize=True)",
        "np.einsum('ni,nj->ji', x[:k], x[:k], optimize=True)",
        "np.einsum('n,n', x[m, 0], x[m, 1], optimize=True)",
        "np.einsum('ni,ji,jk->nk', x[m], x, x, optimize=True)",
        "fft.fft(x[:k], 6, 0), fft.hfft(x[:k], 6, 0), fft.rfft(x[:k] * 2, 6, 0)",
        "fft.ifft(x.T[:, m], 6), fft.irfft(x.T[:, :k], 6), fft.fft(x[m], 6, 0)",
        "fft.fft2(x[:k], (5, 6)), fft.irfft2(x[:k], (5, 6))",
        "fft.rfft2(x.T[:, m], (5, 6))",
    ],
)
def test_the_data_may_leave_an_axis_one_element(expression, way):
    scope = {"np": np, "fft": fft}
    exec(f"def function(x, m):\n k = m.sum()\n return {expression}", scope)
    function = scope["function"]
    calls = [
        (whole(12, 10).copy(order), np.arange(12) < k)
        for order in "CF"
        for k in (1, 3, 12, 1)
    ]
    assert_same_outcomes(way(function), function, calls.copy, slack=1)


@pytest.mark.parametrize("way", [Interpreted, jitted])
def test_the_data_may_leave_an_axis_no_element(way):
    def function(x, m):
        cut = x[..., : m.sum()]
        summed = np.einsum("abc,a->ab", cut, x[:, 0, 0], optimize=True)
        return summed, fft.fft(cut, 4), fft.fft(x[..., m], 1)

    calls = [(whole(4, 5, 6).copy("F"), np.arange(6) < k) for k in (0, 1, 3)]
    assert_same_outcomes(way(function), function, calls.copy, slack=1)


def test_einsum_of_an_empty_operand():
    def function(x, v):
        return np.einsum("abc,a->ab", x, v, optimize=True)

    views = [whole(4, 5, 6).copy(order)[..., :0] for order in "CF"]
    assert_compiles(
        function, lambda: [(x, whole(4)) for x in (*views, views[1].copy())]
    )


def test_padding_an_axis_whose_stride_is_not_traced():
    def function(x):
        return fft.fft(x[:1], 6, 0)

    assert_compiles(function, lambda: [(whole(4, 5).copy(x),) for x in "CF"], slack=1)


def test_a_cast_leaves_a_product_its_operands_order():
    def function(a, b):
        return np.matmul(a, b, dtype=complex), np.vecdot(a, b, dtype=complex)

    repeated = np.broadcast_to(whole(5, 3, 3), (4, 5, 3, 3))
    others = repeated, whole(4, 5, 3, 3), whole(4, 5, 3, 3).copy("F")
    assert_compiles(function, lambda: [(repeated, other) for other in others])
