"""Indices, slices and shapes that follow a loop act as NumPy's do, errors included."""

import numpy as np
import pytest

import tensolve
from tensolve.graph.nodes import BindSize, Check, Gather, View
from tensolve.graph.traverse import walk
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.ranges import Ranges
from tensolve.symbolic import Condition, product
from tensolve.trace import History, trace
from tests.control_oracle import assert_same_calls
from tests.oracle import Interpreted, assert_same_outcomes
from tests.trace.index_cases import CASES

INTEGERS = [
    [1, 3, 3, 5],
    [2, 2, 2, 2],
    [0, -1, -16, 2],
    [3, 1, 16, 0],
    [1, -17, 2, 200],
]


def arguments(n, k=INTEGERS[0], rows=16, columns=16):
    """Axes this long are symbols, and loops over them are not unrolled."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, columns))
    matrix = rng.standard_normal((rows, columns))
    return x.copy(), y.copy(), matrix, np.repeat(k, 3), n


CALLS = [
    *(lambda n=n: arguments(n) for n in (9, 0, 1, 2, 16, 19)),
    *(lambda k=k: arguments(9, k) for k in INTEGERS[1:]),
    lambda: arguments(12, rows=10, columns=12),
    lambda: arguments(6, rows=3, columns=6),
    lambda: arguments(2, rows=1, columns=1),
    lambda: arguments(2, rows=0, columns=0),
]


@pytest.mark.parametrize("name", CASES)
def test_the_graph_agrees_with_numpy(name):
    function = CASES[name]
    calls = lambda: (make() for make in CALLS)  # noqa: E731
    assert_same_outcomes(Interpreted(function), function, calls, slack=100)


@pytest.mark.parametrize("name", CASES)
def test_compiled_code_agrees_with_numpy(name):
    compiled = tensolve.jit(CASES[name], strict=True)
    assert_same_calls(compiled, CASES[name], CALLS[:9], slack=100)


PROVED = ["triangular_dots", "shrinking_blocks", "moving_patch", "new_arrays"]


def traced(function, *args):
    return trace(function, args, {}, History())


@pytest.mark.parametrize("name", PROVED)
def test_what_guards_can_show_is_not_checked(name):
    nodes = list(walk(traced(CASES[name], *arguments(9)).graph))
    assert not any(isinstance(x, Check | Gather) for x in nodes)


@pytest.mark.parametrize("name", [*PROVED, "neighbours_wrap", "ring_buffer"])
@pytest.mark.parametrize("counts", [(9, 0, 1, 2, 12), (0, 1, 2, 12), (1, 12, 0)])
def test_one_trace_serves_any_count(name, counts):
    interpreted = Interpreted(CASES[name])
    for count in counts:
        interpreted(*arguments(count))
    assert len(interpreted.traces) == 1


def test_an_index_from_data_is_checked_once():
    def histogram(counts, bins):
        for i in range(len(bins)):
            counts[bins[i]] += 1

    nodes = list(walk(traced(histogram, np.zeros(20), np.arange(20)).graph))
    assert [type(x) for x in nodes if isinstance(x, Check | BindSize | Gather)] == [
        Check,
        BindSize,
    ]


def counted(a, k):
    for i in range(len(a)):
        a[i, 0] = a[i, :i].sum()


def clamped(a, k):
    for i in range(len(a)):
        a[i, 0] = a[i, : k[i]].sum()


def carried(a, k):
    i = 0
    while i < len(a):
        a[i, 0] = a[i, :i].sum()
        i += 2


@pytest.mark.parametrize("function", [counted, clamped, carried])
@pytest.mark.parametrize("side", [20, 200])
def test_the_planner_knows_how_long_a_slice_can_be(function, side):
    verdict = traced(function, np.ones((side, side)), np.arange(side))
    views = (x for x in walk(verdict.graph) if isinstance(x, View) and x.shape)
    assumptions = Assumptions(verdict.sizes, Ranges(verdict.graph))
    is_short = Condition.below(product(next(views).shape), 100)
    assert assumptions.holds(is_short) == (side < 100)
    assert assumptions.conditions
    assert all(x.holds(verdict.sizes) for x in assumptions.conditions)
