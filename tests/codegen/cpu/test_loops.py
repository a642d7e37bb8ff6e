import math

import numpy as np
import pytest

import tensolve
from tensolve.kernel.nodes import Tile
from tests.compiling import assert_compiles, plan_of, whole


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("step", [1, -1, 3, 7])
def test_every_tail_and_step(dtype, step):
    def calls():
        lengths = [9, 15, 16, 31, 33, 64, 65, 131]
        return [(whole(n * abs(step), dtype=dtype),) for n in lengths]

    def function(x):
        view = x[::step]
        before = view.max()
        view += view
        return before, view * view

    assert_compiles(function, calls)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum(axis=0), x.min(axis=1), x.sum()),
        lambda x: (x.argmax(axis=0), x.argmin(axis=1), x.argmax()),
        lambda x: (x.cumsum(axis=0), x.cumsum(axis=1)),
        lambda x: x.T.copy() + np.arange(len(x)),
        lambda x: x.T.reshape(-1) * 2,
        lambda x: np.concatenate([x[:, 5:], x[:, :5]], axis=1)[:, ::-1] - x,
        lambda x: x[np.arange(len(x)), np.abs(x[:, 0]).astype(int)],
    ],
)
def test_nests_that_threads_share(function):
    sizes = [(9, 10), (33, 65), (301, 517)]
    assert_compiles(function, lambda: [(whole(*n, dtype="f4"),) for n in sizes])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(3_000_001,), (1, 60_000), (200_000, 9)])
def test_a_sum_stays_within_a_few_roundings(dtype, shape):
    x = np.full(shape, 0.1, dtype)
    axis = int(np.argmax(shape))
    sums = tensolve.jit(lambda x: x.sum(axis=axis), strict=True)(x)
    exact = math.fsum([float(x.flat[0])] * shape[axis])
    np.testing.assert_allclose(sums, exact, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("specials", [[np.inf], [np.inf, -np.inf], [np.nan]])
def test_a_compensated_sum_keeps_what_is_not_finite(specials):
    def calls():
        x = np.ones(100_000)
        x[500 : 500 + 900 * len(specials) : 900] = specials
        return [(x,)]

    assert_compiles(lambda x: x.sum(), calls)


def test_a_time_loop_compiles_its_body_once():
    def relax(u, steps):
        for _ in range(steps):
            u[1:-1] = np.minimum(u[2:], u[:-2]) + 41

    compiled, ours, theirs = tensolve.jit(relax, strict=True), whole(50), whole(50)
    compiled(ours, 1)
    compiles = compiled.cache_info().compiles
    compiled(ours, 40)
    relax(theirs, 41)
    assert compiled.cache_info().compiles == compiles
    np.testing.assert_array_equal(ours, theirs)


def forced(x, t):
    return x * x.dtype.type(t % 3) + x.dtype.type(5 * t + 2)


STEPS = {
    **{name: (name, forced) for name in ["f8", "f4", "f2", "i1", "u8", "c8"]},
    "complex": ("c16", lambda x, t: x * complex(0.5, -t / 64) - 1j * t),
    "quotient": ("f8", lambda x, t: (x + 1) / -(t + 2.0)),
    "flags": ("f8", lambda x, t: np.where((x > t) ^ (t % 2 == 1), x + t, -x)),
    "power": ("f8", lambda x, t: (x * x + 1) ** (1 / (t + 2.5))),
    "product": ("f8", lambda x, t: (x - t / 7) @ np.cos(x + t / 3) / (t + 40.5)),
    "band": ("f8", lambda x, t: np.cos(x @ x.T / (t + 9.5)) @ x / (t + 40.5)),
}


@pytest.mark.parametrize("name", STEPS)
def test_numbers_that_change_with_the_step_make_no_new_code(name):
    dtype, step = STEPS[name]

    def march(x):
        history = np.empty((24, *x.shape), x.dtype)
        for t in range(24):
            history[t] = x = step(x, t)
        return history

    compiled = tensolve.jit(march, strict=True)
    x = (np.arange(400).reshape(20, 20) % 5).astype(dtype)
    np.testing.assert_allclose(compiled(x), march(x), rtol=1e-9)
    assert compiled.cache_info().compiles < 20


def lagged(d):
    x = d.ravel()
    return np.array([x[k:] @ x[: len(x) - k] for k in range(len(d))])


def shortest_paths(d):
    for k in range(len(d)):
        d = np.minimum(d, d[:, k, None] + d[k])
    return d


def sliding_products(d):
    out = np.zeros((len(d), 12, 11))
    for k in range(len(d) - 12):
        out[k + 1] += d[k : k + 12] @ d[:, k + 1 : k + 12] + out[k, ::-1]
    return out


@pytest.mark.parametrize("function", [lagged, shortest_paths, sliding_products])
def test_offsets_that_change_with_the_step_make_little_new_code(function):
    compiled = tensolve.jit(function, strict=True)
    d = np.random.default_rng(0).integers(1, 99, (48, 48)).astype(float)
    np.testing.assert_array_equal(compiled(d), function(d))
    assert compiled.cache_info().compiles < 24


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c16"])
@pytest.mark.parametrize("terms", [1, 3, 9])
def test_a_sum_of_negative_zeros_is_positive(dtype, terms):
    def function(x, y):
        return x.sum(axis=1), (x * y).sum(axis=1), (x * x).sum(axis=1)

    args = -np.zeros((10, terms), dtype), np.ones((10, terms), dtype)
    sums = tensolve.jit(function, strict=True)(*args)
    assert [x.tobytes() for x in sums] == [x.tobytes() for x in function(*args)]


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "f8", "c8"])
def test_a_search_that_threads_share_finds_the_first(dtype):
    def calls():
        for places in ([0, 99_999], [70_000, 70_001, 99_000], [100_002], []):
            for best in [1, np.nan] if np.dtype(dtype).kind in "fc" else [1]:
                x = np.zeros(100_003, dtype)
                x[places] = best
                yield (x,)

    assert_compiles(lambda x: (x.argmax(), x.argmin(), x[::-1].argmax()), calls)


def _weights(x):
    e = (x - x.max(axis=-1, keepdims=True)) % 7
    return e, e.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("dtype", ["i1", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("finish", [np.subtract, lambda e, s: e[..., ::-1] * s])
def test_each_lane_may_have_a_short_row_of_its_own(dtype, finish):
    def function(x):
        return finish(*_weights(x))

    shapes = [(9, 10), (131, 11), (3001, 23), (5, 67, 7)]
    assert_compiles(function, lambda: [(whole(*n, dtype=dtype),) for n in shapes])


def test_short_rows_are_not_the_vector_loop():
    plan = plan_of(lambda x: np.subtract(*_weights(x)), whole(100, 10, dtype="f4"))
    (kernel,) = plan.fusion.kernels
    assert any(isinstance(write.array, Tile) for write in kernel.writes)
    assert plan.placement.vector_loops[kernel] == {kernel.nest.loops[0]}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[1:, 1:].ravel() * 2,
        lambda x: (x[1:, 1:].argmax(), x.T.argmin(), x[:, 2:].ravel()[5:].sum()),
        lambda x: np.roll(x[:, 1:], 7) - np.roll(x[:, :-1], -40),
        lambda x: np.tile(x, (2, 3)) + np.repeat(np.repeat(x, 2, 0), 3, 1),
        lambda x: np.kron(x[:9, :10], x[:11]),
        lambda x: np.repeat(x, 3, axis=1).sum(axis=1),
        lambda x: (x[:9, None, :11] * x[:10, :11]).transpose(1, 0, 2).ravel()[::-1] + 1,
        lambda x: (x[:9, None, 1:] - x[:10, 1:])[:, 1:].reshape(9, -1).max(axis=0),
        lambda x: x[:, 1:].reshape(-1, len(x)) @ x,
    ],
)
def test_loops_over_flattened_arrays(function):
    sizes = [(11, 12), (33, 65), (301, 517)]
    assert_compiles(function, lambda: [(whole(*n, dtype="f4"),) for n in sizes])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_extremes_skip_nan_unless_there_is_nothing_else(dtype):
    def extremes(x):
        ufuncs = np.fmax, np.fmin
        return [ufunc.reduce(x, axis) for ufunc in ufuncs for axis in (0, 1, None)]

    x = np.random.default_rng(0).standard_normal((70, 131)).astype(dtype)
    x[x > 1] = x[:3] = x[:, 5] = np.nan
    x[1, 77], x[2, 130] = -np.inf, np.inf
    actual = tensolve.jit(extremes, strict=True)(x)
    for ours, theirs in zip(actual, extremes(x), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def scatter_rows(x, rows):
    x[rows] = x[::-1][: len(rows)] * 2
    np.add.at(x, rows, 3)
    np.maximum.at(x.T, (slice(1, None), rows), x[:, 0][: len(rows)].copy())
    np.subtract.at(x[:, ::-1], (rows[:, None], rows[:3]), 1)


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("i1", "C"), ("f8", "F")])
def test_a_scatter_takes_its_rows_in_order_and_each_in_vectors(dtype, order):
    def calls():
        rows = np.array([3, 3, -1, 0, 3, 0, 5, 5, 5])
        return [(whole(11, n).astype(dtype, order), rows) for n in (9, 64, 77)]

    assert_compiles(scatter_rows, calls)
    plan = plan_of(lambda x, rows: np.add.at(x, rows, 3), *calls()[1])
    assert order == "F" or plan.placement.vector_loops[plan.fusion.kernels[-1]]


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_wide_integers_divide_exactly_on_both_sides_of_what_floats_hold(dtype):
    def calls():
        rng = np.random.default_rng(0)
        for bits in (20, 49, 50, 51, 52, 53, 62):
            low = -(2**bits) if dtype == "i8" else 0
            b = rng.integers(low, 2**bits, 256) >> rng.integers(bits, size=256) | 1
            a = rng.integers(low, 2**bits, 256) // b * b + rng.integers(-1, 2, 256)
            a = np.clip(a, low, 2**bits - 1)
            yield a.astype(dtype), b.astype(dtype)

    assert_compiles(
        lambda a, b: (a // b, a % b, a // 7, np.gcd(a, b)), lambda: [*calls()]
    )
