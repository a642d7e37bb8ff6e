"""Long chains of views: right values, and indices that stay small."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tensolve
from tensolve import index
from tensolve.kernel.nodes import guards_of
from tensolve.symbolic import Symbol
from tensolve.trace import History, trace
from tests.compiling import assert_compiles, plan_of


def ramp(*shape):
    return np.arange(float(np.prod(shape))).reshape(shape)


def repeated(step, count):
    """A loop over a list of functions is written out, and so makes a chain."""
    steps = [step] * count

    def function(x, *others):
        for each in steps:
            x = each(x, *others)
        return x

    return function


def written_through(step, count):
    def function(x, *others):
        view = repeated(step, count)(x, *others)
        view += np.arange(view.size).reshape(view.shape)

    return function


def riffle(x, width=2):
    return x.reshape(-1, width).T.ravel()


SHUFFLE = np.random.default_rng(0).permutation(60)

READ = {
    "wide": (lambda x: riffle(x, 1000), 9, [ramp(30_000)]),
    "narrow": (riffle, 70, [ramp(2000)]),
    "deep": (lambda x: x.reshape(2, -1).T.ravel(), 70, [ramp(52)]),
    "width given": (riffle, 9, [ramp(30_000), 1000]),
    "with arithmetic": (lambda x: riffle(x, 1000) + 1, 9, [ramp(30_000)]),
    "turned": (lambda x: np.rot90(x).reshape(x.shape), 14, [ramp(6, 10)]),
    "repeated": (lambda x: np.repeat(x, 1000)[: len(x)] + x[0], 9, [ramp(60)]),
    "count given": (lambda x, n: np.repeat(x, n)[1 : len(x) + 1], 9, [ramp(60), 999]),
    "tiled": (lambda x: np.tile(x, 10_000)[::10_000], 9, [ramp(61)]),
    "rolled": (lambda x: np.roll(riffle(x, 1000), 7), 8, [ramp(3000)]),
    "gathered": (lambda x, p: riffle(x[p]), 30, [ramp(60), SHUFFLE]),
    "windows": (lambda x: sliding_window_view(x, 3).ravel()[: len(x)], 45, [ramp(60)]),
}


def copies(arguments):
    return [tuple(x.copy() if isinstance(x, np.ndarray) else x for x in arguments)]


@pytest.mark.parametrize("name", READ)
def test_a_chain_gives_numpys_values(name):
    step, count, arguments = READ[name]
    assert_compiles(repeated(step, count), lambda: copies(arguments))


@pytest.mark.parametrize("name", READ)
def test_indices_stay_cheap_and_within_64_bits(name):
    step, count, arguments = READ[name]
    function = repeated(step, count)
    sizes = trace(function, tuple(arguments), {}, History()).sizes
    for kernel in plan_of(function, *arguments).fusion.kernels:
        for touch in kernel.accesses:
            values = [*touch.access.coordinates, *(x.value for x in guards_of(touch))]
            assert index.peak(values, lambda x: abs(sizes[x])) < 2**63
            assert index.cost(touch.access) <= 32


def test_a_program_admits_only_sizes_at_which_its_indices_fit():
    calls = [(ramp(12), 3), (ramp(60), 5), (ramp(300_000), 100_000), (ramp(12), 3)]
    assert_compiles(repeated(riffle, 7), lambda: [(x.copy(), n) for x, n in calls])


def test_a_short_chain_is_one_kernel_for_all_usual_sizes():
    def function(x):
        return x.T.reshape(x.shape).T.ravel() + 1

    plan = plan_of(function, ramp(6, 10))
    assert len(plan.fusion.kernels) == 1
    for condition in plan.conditions:
        symbols = (x for x in condition.value.atoms if isinstance(x, Symbol))
        assert condition.holds(dict.fromkeys(symbols, 20_000))


def test_steps_multiply_past_64_bits_where_the_data_leave_one_element():
    def function(x, start):
        y = np.concatenate([x, x + 1])[start[0] :]
        return y[:: 2**16][:: 2**16][:: 2**16][:: 2**16] * 2

    assert_compiles(function, lambda: [(ramp(40), np.array([k])) for k in (3, 50, 90)])


def trimmed(x):
    return x.reshape(-1, 2)[::-1, ::-1].reshape(-1, 3)[1:].reshape(-1)[3:]


def picked(x, first):
    return trimmed(x.reshape(1, -1, 2)[first[0]])


WRITTEN = {
    "dense": (trimmed, lambda: (ramp(600),)),
    "strided": (trimmed, lambda: (ramp(1200)[::-2],)),
    "two runs": (
        lambda x: x.reshape(2, -1, 2)[::-1, 1:].reshape(2, -1)[:, ::-1],
        lambda: (ramp(2, 400)[:, :300],),
    ),
    "picked by data": (picked, lambda: (ramp(600), np.array([0]))),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_a_write_through_a_chain_lands_where_numpys_does(name):
    step, arguments = WRITTEN[name]
    assert_compiles(written_through(step, 48), lambda: [arguments()])


def test_a_write_that_cannot_be_folded_looks_up_its_places():
    plan = plan_of(written_through(picked, 48), ramp(600), np.array([0]))
    (write,) = plan.fusion.kernels[-1].writes
    assert write.access.is_data_dependent and index.cost(write.access) == 1


def test_a_write_at_every_link_keeps_the_graph_linear():
    def nodes(count):
        def function(x):
            for _ in range(count):
                x = trimmed(x)
                x += 1

        return len(trace(function, (ramp(600),), {}, History()).graph.nodes)

    assert nodes(60) - nodes(40) <= nodes(40) - nodes(20)


def test_the_report_says_why_a_link_is_stored():
    report = tensolve.jit(repeated(riffle, 70)).explain(ramp(2000))
    assert "would make its operand's index too" in str(report)
