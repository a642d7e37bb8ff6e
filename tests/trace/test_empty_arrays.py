"""The memory order of results that have elements, though an operand has none."""

import itertools

import numpy as np
import pytest

from tests.oracle import Interpreted, assert_same_outcomes, jitted
from tests.trace.test_functions import function_of

SHAPES = (0, 3), (3, 0), (0, 3, 4), (3, 0, 4), (3, 4, 0), (3, 2, 4, 0), (3, 2, 0, 0)

FILLING = """
x.sum(0); x.max(-1, initial=1); x.sum(1, keepdims=True, where=x > 0); x.T.mean(0)
(x * 2).T.sum(-1); x.var(-1); np.nansum(x, 0); np.nanmax(x, -1, initial=0)
np.trace(x); np.count_nonzero(x, -1); la.norm(x, axis=0); np.hypot.reduce(x, -1)
x @ x.mT; np.vecdot(x, x); np.einsum('i...,i...', x, x); np.einsum('...i->...', x)
np.concatenate([x, wide(x, 0)]); np.c_[wide(x, -1), x]; np.block([x, wide(x, -1)])
np.concatenate([x.T, wide(x.T, 0)]); np.diff(x, append=wide(x, -1)); np.pad(x, 1)
np.insert(x, 0, 1, -1); np.zeros_like(x, shape=(3, 4, 5))
x.reshape(x.shape[::-1]).T.sum(-1)
np.expand_dims(x, 1).T.sum(0); x[:, None].T.sum(0)
x.reshape(x.shape, copy=True).T.sum(0); la.vector_norm(x, axis=(0, 1))
np.fft.fft(x, 4); np.median(x, 0); np.median(x, (0, 1)); np.nanmedian(x, 0)
np.nanmedian(x, -1, keepdims=True); la.det(x[..., :0, :0])
np.vecdot(x, x, dtype=complex); np.einsum('...i,...j->...', x, x, optimize=True)
"""
FILLING = FILLING.strip().replace("\n", "; ").split("; ")

EMPTY = """
np.tile(x, 2); np.tile(x, (2, 1)); np.roll(x, 1); np.isin(x, [1]); np.sort(x)
np.tensordot(x, np.ones((2, 2)), 0); np.kron(x, x); x[:, [0, 1]]; x.cumsum(0)
la.vector_norm(x[..., None], axis=-1, keepdims=True)[..., 0]
np.einsum('ijk,ilk->ilj', x, x, optimize=True)
"""
EMPTY = EMPTY.strip().replace("\n", "; ").split("; ")


def wide(x, axis):
    """What to join to ``x`` for a result in Fortran order, if ``x`` agrees."""
    shape = list(x.shape)
    shape[axis] = 2
    return np.ones(shape, order="F")


def of_x(expression):
    function = function_of([expression], "x")
    function.__globals__["wide"] = wide
    return function


def empties(shape):
    """A new array, whose strides are 0, and views that keep those of their bases."""
    whole, key = [n or 2 for n in shape], tuple(map(slice, shape))
    return [np.ones(shape, int), *(np.ones(whole, int, order)[key] for order in "CF")]


@pytest.mark.parametrize("expression", FILLING)
def test_the_order_from_an_empty_argument_is_numpys_or_unknown(expression):
    function = of_x(expression)
    for shape in SHAPES:
        calls = [(x,) for x in empties(shape)]
        for turn in (calls, calls[::-1]):
            assert_same_outcomes(Interpreted(function), function, turn.copy)


@pytest.mark.parametrize("expression", ["x.sum(0)", "np.vstack([x, wide(x, 0)])"])
def test_empty_arguments_of_any_strides_compile(expression):
    function, calls = of_x(expression), [(x,) for x in empties((0, 3, 4)) * 2]
    assert_same_outcomes(jitted(function), function, calls.copy)


def test_empty_arguments_share_a_trace():
    compiled = Interpreted(lambda x: (x * 2, x.sum(0), x.T @ x, np.pad(x, 1)))
    for x in empties((0, 3)):
        compiled(x)
    assert len(compiled.traces) == 1


@pytest.mark.parametrize("expression", EMPTY)
def test_an_empty_result_passes_on_numpys_order_or_an_unknown_one(expression):
    made, calls = of_x(expression), [(x,) for x in empties((0, 3, 4))]

    def beside_fortran(x, turns):
        (y,) = made(x)
        y = y.T if turns else y
        return np.concatenate([y, wide(y, -turns)], -turns)

    for turns in (0, 1):
        turned = [(x, turns) for (x,) in calls]
        compiled = Interpreted(beside_fortran)
        assert_same_outcomes(compiled, beside_fortran, turned.copy)


@pytest.mark.parametrize("expression", FILLING)
def test_order_holds_if_the_data_leave_nothing(expression):
    inner = of_x(expression)
    cuts = (
        lambda x, m: inner(x[m]),
        lambda x, m: inner(x[: m.sum()]),
        lambda x, m: inner(x[..., m]),
    )
    for cut, rank, order in itertools.product(cuts, (2, 3, 4), "CF"):
        x = np.ones((3,) * rank, order=order)
        calls = [(x, np.arange(3) < count) for count in (3, 0, 1)]
        assert_same_outcomes(Interpreted(cut, strict=False), cut, calls.copy)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, m: x[m].sum(0),
        lambda x, m: x[m][1:].mean(0, keepdims=True),
        lambda x, m: np.concatenate([x[m], x[~m], x]),
        lambda x, m: np.block([x[m][..., :2], x[m]]),
        lambda x, m: np.einsum("ijk,ijl->jkl", x[m], x[m]),
        lambda x, m: np.median(x[m], 0),
        lambda x, m: np.concatenate([x[:1][1:], x]),
    ],
)
def test_c_order_compiles_whatever_the_data_leave(function):
    calls = [(np.ones((3, 4, 5)), np.arange(3) < count) for count in (3, 0, 1)]
    compiled = Interpreted(function)
    assert_same_outcomes(compiled, function, calls.copy)
    assert len(compiled.traces) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, m: np.hstack([x[:, m], x[:, ~m]]),
        lambda x, m: np.hstack([np.ones((len(x), 1)), x[:, m]]),
        lambda x, m: np.stack([x, x])[..., m].T.sum(0),
    ],
)
def test_an_order_that_the_data_decide_compiles(function):
    calls = [(np.ones((3, 4)), np.arange(4) < count) for count in (2, 0, 1, 4, 3, 2)]
    for way in (Interpreted, jitted):
        assert_same_outcomes(way(function), function, calls.copy)


def test_an_axis_cut_from_one_element_to_none_compiles():
    def shifted(column, x):
        return np.hstack([column[:, 1:], x])

    x = np.ones((3, 4), order="F")
    calls = [(np.ones((3, 1), order=order), x) for order in "CF"]
    assert_same_outcomes(Interpreted(shifted), shifted, calls.copy)


def test_a_large_block_takes_no_order_from_an_empty_part():
    def function(x):
        return np.block([[x], [np.zeros((0, x.shape[1]))]])

    calls = [(np.ones((n, 512), order="F"),) for n in (512, 513, 20)]
    assert_same_outcomes(Interpreted(function), function, calls.copy)


def test_a_likeness_of_another_shape_places_axes_of_one_element():
    function = of_x("np.zeros_like(x, shape=(2, 3, 4))")
    shapes = itertools.permutations((1, 3, 4))
    calls = [(np.ones(shape, order=order),) for shape in shapes for order in "CF"]
    assert_same_outcomes(Interpreted(function), function, calls.copy)
    cuts = [(np.ones((2, 3, 4), order=order)[:1, :2],) for order in "CF"]
    assert_same_outcomes(Interpreted(function), function, cuts.copy)
