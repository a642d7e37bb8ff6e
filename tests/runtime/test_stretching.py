"""Calls at new sizes that wait for no new trace or program."""

import itertools

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cpu.target import host
from tensolve.codegen.ir import UNOPTIMISED
from tensolve.graph.warnings import WATCHFUL
from tensolve.pipeline import Compiler, Options
from tensolve.runtime.cache import ProgramCache
from tensolve.trace import History, trace
from tests.compiling import assert_compiles
from tests.oracle import assert_same_outcomes


def sample(*shape):
    return np.random.default_rng(shape).random(shape) + 0.5


@pytest.fixture
def loads(monkeypatch):
    """The sizes for which a program has been planned, or fetched from the disk."""
    found, load = [], ProgramCache.load

    def counted(cache, graph, sizes):
        found.append(sizes)
        return load(cache, graph, sizes)

    monkeypatch.setattr(ProgramCache, "load", counted)
    return found


def row_norms(x):
    return np.sqrt((x * x).sum(axis=1))


def test_a_program_serves_sizes_just_past_its_preferences(loads):
    f = tensolve.jit(row_norms, strict=True)
    for columns in (30, 20, 13):
        x = sample(50, columns)
        np.testing.assert_allclose(f(x), row_norms(x))
    assert len(loads) == 1


def test_sizes_far_past_its_preferences_get_their_own(loads):
    f = tensolve.jit(row_norms, strict=True)
    f(sample(50, 12)), f(sample(50, 3000))
    assert len(loads) == 2


def test_equal_calls_give_equal_bits_whatever_comes_between():
    f, x = tensolve.jit(row_norms, strict=True), sample(50, 20)
    f(sample(50, 30))
    first = f(x).tobytes()
    f(sample(50, 9))  # Its program would be the best for `x` too.
    assert f(x).tobytes() == first
    with pytest.warns(RuntimeWarning, match="overflow"):
        f(x * 1e200)
    assert f(x).tobytes() == first


def test_the_disk_cache_has_no_say_in_the_choice():
    def bits(*widths):
        f = tensolve.jit(row_norms, strict=True)
        return [f(sample(50, columns)).tobytes() for columns in widths]

    assert [bits(20), bits(30, 20), bits(20)][::2] == [bits(20)] * 2
    assert bits(30, 20) == bits(30, 20)


def attention(x, wq, wk):
    scores = np.exp((x @ wq) @ (x @ wk).transpose(0, 2, 1) / 1e5)
    return scores / scores.sum(axis=-1, keepdims=True) @ x


def test_requests_of_random_batch_and_length_need_few_programs(loads):
    f, rng = tensolve.jit(attention, strict=True), np.random.default_rng(0)
    weights = sample(40, 41), sample(40, 41)
    for batch, length in [(9, 50), *rng.integers((2, 9), (17, 130), (30, 2))]:
        x = sample(int(batch), int(length), 40)
        np.testing.assert_allclose(f(x, *weights), attention(x, *weights))
    assert f.cache_info().traces == 1 and len(loads) <= 3


def chain(a, b, c, d, e, f, g):
    return a @ b @ c @ d @ e @ f @ g


def matrices(extents):
    return [sample(*map(int, shape)) for shape in itertools.pairwise(extents)]


def test_a_long_chain_keeps_an_order_that_is_nearly_the_best(loads):
    f = tensolve.jit(chain, strict=True)
    calls = [matrices(x) for x in np.random.default_rng(0).integers(30, 120, (40, 8))]
    first = [f(*call) for call in calls]
    assert len(loads) <= 6
    for _ in range(10):  # By then the last shapes are in the script.
        for call, result in zip(calls[-3:], first[-3:], strict=True):
            np.testing.assert_array_equal(f(*call), result)
    for call, result in zip(calls, first, strict=True):
        np.testing.assert_allclose(result, chain(*call))


def test_a_long_chain_changes_an_order_that_is_far_from_the_best(loads):
    f = tensolve.jit(chain, strict=True)
    f(*matrices([30, *[200] * 7])), f(*matrices([*[200] * 7, 30]))
    assert len(loads) == 2


def totals(a, b, c, d):
    return a.sum() + (b * b).sum() + np.abs(c).sum() + len(d), d * 2


def joined(a, b, c, d):
    return np.concatenate([a, b[1:], c[::-1], d * 2])


def statistics(a, b, c, d):
    return a.mean(), np.cumsum(b), np.outer(c, d).sum(axis=0)


def written(a, b, c, d):
    a[1:] += 1
    for i in range(len(b)):
        b[i] += c.sum()
    return d.max() if len(d) else -1.0


@pytest.mark.parametrize("function", [totals, joined, statistics, written])
def test_extents_of_0_and_1_stop_making_traces(function):
    def calls():
        for lengths in itertools.product((20, 1, 0), repeat=4):
            yield tuple(map(sample, lengths))

    f = tensolve.jit(function, strict=True)
    assert_same_outcomes(f, function, calls)
    assert f.cache_info().traces <= 7


def test_extents_that_are_broadcast_keep_their_own_traces():
    f = tensolve.jit(lambda a, b, c: a + b + c, strict=True)
    for lengths in itertools.product((20, 1), repeat=3):
        a, b, c = map(sample, lengths)
        np.testing.assert_array_equal(f(a, b, c), a + b + c)
    assert f.cache_info().traces == 8


def relax(u, steps):
    for _ in range(steps):
        u[1:-1] = (u[2:] + u[:-2]) * 0.5 - u.mean()
    return u


@pytest.mark.parametrize(("length", "is_optimised"), [(50, True), (200_000, False)])
def test_a_loop_around_long_kernels_is_not_optimised(length, is_optimised):
    traced = trace(relax, (sample(length), 3), {}, History())
    compiler = Compiler(traced.graph, Options(), host())
    routines = compiler.program_for(traced.sizes | {WATCHFUL: 0}).routines
    assert any(UNOPTIMISED in x.ir for x in routines) != is_optimised
    assert_compiles(relax, lambda: [(sample(length), 3)], slack=1)
