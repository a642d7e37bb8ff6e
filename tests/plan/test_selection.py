"""Sorts, quantiles, searches, counts and convolutions, as compiled work."""

import warnings
from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tensolve
from tensolve.graph.nodes import Call
from tensolve.graph.selection import is_native
from tensolve.graph.traverse import walk
from tensolve.kernel.networks import comparators
from tensolve.plan.reductions import ChunkedUpdate
from tests.compiling import assert_compiles, plan_of
from tests.oracle import assert_same_outcome, observe
from tests.passes import assert_stages_agree

KINDS = "random", "ties", "ascending", "descending", "constant", "nan", "extreme"


def data(kind, shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        x, limits = rng.normal(size=shape).astype(dtype), np.finfo(dtype)
        special = [np.inf, -np.inf, limits.max, limits.min, 0.0, -0.0]
    else:
        limits = np.iinfo(dtype)
        x = rng.integers(
            max(limits.min // 2, -(10**6)), min(limits.max // 2, 10**6), shape
        )
        x, special = x.astype(dtype), [limits.min, limits.max]
    if kind == "ties":
        x = rng.integers(0, 7, shape).astype(dtype)
    elif kind in ("ascending", "descending"):
        x = np.sort(x, None)[:: 1 if kind == "ascending" else -1].reshape(shape).copy()
    elif kind == "constant":
        x[...] = 3
    elif kind == "nan" and dtype.kind == "f":
        x.flat[rng.integers(0, x.size, 1 + x.size // 400)] = [np.nan, -np.nan]
    elif kind == "extreme":
        is_special = rng.random(shape) < 0.7
        x[is_special] = rng.choice(np.array(special, dtype), is_special.sum())
    return x


def warnings_of(function, args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            function(*args)
        except (ValueError, MemoryError):
            return None
    return {str(warning.message) for warning in caught}


def assert_as_numpy(function, calls, slack=0):
    compiled = tensolve.jit(function, strict=True)
    for number, args in enumerate(calls):
        try:
            actual, expected = observe(compiled, args), observe(function, args)
            assert_same_outcome(actual, expected, slack=slack)
            assert warnings_of(compiled, args) == warnings_of(function, args)
        except AssertionError as failure:
            failure.add_note(f"in call {number}")
            raise


def left_to_python(function, *args):
    calls = (x for x in walk(plan_of(function, *args).fusion.graph) if type(x) is Call)
    return [call.function for call in calls if not is_native(call)]


def function_of(expression, names="x"):
    scope = {"np": np, "windows": sliding_window_view}
    return eval(f"lambda {names}: {expression}", scope)


ORDERINGS = [
    ("np.sort(x)", (37, 7), "f4"),
    ("np.sort(x, 0)", (70, 33), "u1"),
    ("np.sort(-x, 1)", (18, 3, 5), "i8"),
    ("np.sort(x, 0)", (300, 19), "f8"),
    ("np.sort(x.T, None)", (20, 30), "i2"),
    ("np.argsort(x)", (37, 9), "f8"),
    ("np.argsort(-x, 0, kind='stable')", (20, 21), "f4"),
    ("np.argsort(x, stable=True)", (3, 200), "f8"),
    ("np.argsort(x)", (3, 200), "u4"),
    ("np.sort(x)[:, -5:]", (5, 1000), "f4"),
    ("np.sort(x, 0)[2:9:3]", (700, 3), "u1"),
    ("np.sort(x)[[0, 1]][:, ::-1][:, :40] + 0", (3, 900), "f8"),
    ("np.argsort(-x)[:, :4]", (5, 777), "f8"),
    ("np.argsort(x, kind='stable')[::-1][:30]", (2000,), "i4"),
    ("np.argsort(x)[:, 480:490]", (3, 1000), "f4"),
    ("np.partition(x, -3)[:, -3]", (4, 500), "f8"),
    ("np.sort(np.partition(x, 6)[:, :6])", (4, 500), "i8"),
    ("np.sort(x)", (2100, 3), "f4"),
    ("np.partition(x, 4, 0)[4] + 1", (9, 2100), "f8"),
    ("np.sort(x)[:, -2:]", (2100, 6), "u1"),
    ("np.sort(x)", (66_000,), "f4"),
    ("np.sort(x, None)", (600, 111), "i8"),
    ("np.signbit(np.sort(x, kind='stable'))", (3, 100), "f8"),
    ("np.sort(x * 1)", (2100, 9), "f8"),
    ("np.argsort(x, stable=True)[:, -2:]", (37, 30), "i4"),
    ("np.argsort(x, 0)[:4]", (50, 35), "f4"),
    ("np.argsort(x, 0)", (101, 19), "f4"),
    ("np.take_along_axis(x, np.argpartition(x, 3), 1)[:, 3]", (40, 8), "f8"),
    ("np.partition(x, np.arange(4))[:, :4]", (3, 300), "f8"),
    ("(s := np.sort(x))[:, :2] * 0 + s[:, -2:]", (3, 300), "i8"),
    ("np.median(x, 1)", (2100, 5), "f4"),
    ("np.median(x, 0, keepdims=True)", (4, 2100), "f8"),
    ("np.median(windows(x, (3, 3)), (2, 3))", (50, 60), "u1"),
    ("np.median(x, (0, 2))", (5, 40, 6), "f8"),
    ("np.median(x)", (50, 101), "f4"),
    ("np.median(x, 0)", (1000, 3), "i8"),
    ("np.median(x[x > 2.5])", (3000,), "f8"),
    ("np.percentile(x, 90, 1)", (2100, 6), "f8"),
    ("np.percentile(x, [0, 33, 100], 1)", (40, 11), "f8"),
    ("np.percentile(x, [99.9, 5, 50])", (5000,), "i2"),
    ("np.quantile(x, 0.3, -1, method='nearest')", (3, 900), "f4"),
    ("np.quantile(x, np.linspace(0, 1, 20), 0, method='higher')", (300, 2), "f8"),
    ("np.nanpercentile(x, [5, 99.9])", (30, 100), "f8"),
    ("np.nanmedian(x, 1)", (40, 6), "f4"),
    ("np.nanpercentile(x, [10, 75], 0)", (300, 4), "f8"),
]


@pytest.mark.parametrize(("expression", "shape", "dtype"), ORDERINGS)
def test_orderings(expression, shape, dtype):
    function, calls = function_of(expression), [(data(x, shape, dtype),) for x in KINDS]
    assert set(left_to_python(function, *calls[0])) <= {"numpy:flatnonzero"}
    assert_as_numpy(function, calls, slack="ile" in expression)


def test_a_network_sorts_every_row_of_zeros_and_ones():
    for count in range(1, 13):
        wires = np.array(list(product((0, 1), repeat=count))).T
        for i, j in comparators(count):
            wires[[i, j]] = np.sort(wires[[i, j]], 0)
        assert (np.diff(wires, axis=0) >= 0).all()


def test_one_routine_sorts_short_rows_of_every_length():
    compiled = tensolve.jit(lambda x: np.sort(x), strict=True)
    for length in range(2, 49):
        x = data("random", (50, length), "f8")
        np.testing.assert_array_equal(compiled(x), np.sort(x))
    assert compiled.cache_info().compiles <= 2


def test_the_number_of_ranks_may_change():
    x = data("random", (3, 600), "f8")
    counts = 5, 1, 0, 40, 300, 600, 700, -2
    assert_as_numpy(lambda x, k: np.sort(x)[:, :k], [(x, k) for k in counts])
    assert_as_numpy(lambda x, k: np.partition(x, k)[:, k], [(x, k) for k in counts])


def test_a_partition_keeps_numpys_order_where_that_shows():
    def nearest(x, labels):
        return labels[np.argpartition(x, 5)[:, :5]]

    def vote(x, labels):
        return nearest(x, labels).sum(1)

    args = data("random", (4, 500), "f8"), np.arange(500)
    assert left_to_python(nearest, *args) == ["numpy:argpartition"]
    assert not left_to_python(vote, *args)
    assert_as_numpy(vote, [args])


def test_a_partition_in_place():
    def function(x):
        x.partition(2, axis=0)

    assert_compiles(function, lambda: [(data("random", (9, 4), "f8"),)])


def test_rare_quantiles_raise_and_warn():
    x = data("random", (20, 9), "f8")
    levels = 0.5, 1.5, -0.1, np.nan
    assert_as_numpy(lambda x, q: np.quantile(x, q, 1), [(x, q) for q in levels])
    x[3] = np.nan
    assert_as_numpy(lambda x: np.nanmedian(x, 1), [(x,)])


def tables(length, dtype):
    for kind in KINDS:
        yield np.sort(data(kind, length, dtype, 1))
    yield data("random", length, dtype, 1)
    yield np.sort(data("random", length, dtype, 1))[::-1].copy()


SEARCHES = [
    ("np.searchsorted(table, x)", 300, "f8", "f8"),
    ("np.searchsorted(table, x.T, 'right')", 50, "i8", "i4"),
    ("np.searchsorted(table, x, 'right')", 5, "f4", "f4"),
    ("np.searchsorted(table, x, sorter=np.argsort(table))", 60, "f8", "f8"),
    ("np.digitize(x, table)", 40, "f4", "f4"),
    ("np.digitize(x, table, True)", 9, "u1", "f8"),
    ("np.interp(x, table, np.arange(len(table)) % 5)", 100, "f8", "f8"),
    ("np.interp(x, table, table[::-1], -1, 2.5)", 6, "f8", "f4"),
    ("np.isin(x, table)", 100, "f8", "f8"),
    ("np.isin(x, table)", 100, "i8", "i2"),
    ("np.isin(x, table, invert=True)", 4, "i4", "u1"),
    ("np.histogram(x, table)[0]", 30, "f8", "f8"),
]


@pytest.mark.parametrize(("expression", "length", "dtype", "key_dtype"), SEARCHES)
def test_searches(expression, length, dtype, key_dtype):
    function, calls = function_of(expression, "table, x"), []
    for table, kind in product(tables(length, dtype), ("ties", "nan", "extreme")):
        x = data(kind, (7, 53), key_dtype)
        with np.errstate(all="ignore"):
            x[0] = np.resize(table, 53)
        calls.append((table, x))
    assert not left_to_python(function, *calls[0])
    assert_as_numpy(function, calls, slack=1)


HISTOGRAMS = [
    ("np.histogram(x, 7)", (40, 30), "f8"),
    ("np.histogram(x, 60, (-1, 5))", (150_000,), "f4"),
    ("np.histogram(x[x > 2.5], 4)", 2000, "f8"),
    ("np.histogram(x, 256, (0, 256))", (30, 40), "u1"),
    ("np.histogram(x, 6, (0.0, 6.0), True, np.cos(np.arange(len(x))) + 2)", 999, "f8"),
    ("np.histogramdd(x, (3, 4, 2), [(0, 5), None, (-1, 1)])", (1500, 3), "f4"),
    ("np.histogram2d(x[0], x[1], (4, 6))", (2, 1500), "f8"),
    ("np.histogram2d(*x, [np.arange(5), 3], [(0, 4), (-1, 2)], True)", (2, 1500), "f8"),
]


@pytest.mark.parametrize(("expression", "shape", "dtype"), HISTOGRAMS)
def test_histograms(expression, shape, dtype):
    calls = [(data(kind, shape, dtype),) for kind in KINDS]
    assert_as_numpy(function_of(expression), calls)


def test_elements_on_and_beside_the_edges():
    edges = np.linspace(0.1, 0.7, 50)
    x = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, 1)])
    narrow = 1 + np.arange(150) * 2.0**-52
    assert_as_numpy(lambda x: np.histogram(x, 49, (0.1, 0.7)), [(x,)])
    assert_as_numpy(lambda x: np.histogram(x, 100), [(narrow,)])
    times = 2**60 + np.arange(-3, 4)
    assert_as_numpy(lambda x: np.histogram(x, 4, (0, 2**60)), [(times,)])


@pytest.mark.parametrize("dtype", ["i8", "i1", "u2"])
def test_bincount(dtype):
    def moments(labels, x):
        count = np.bincount(labels, minlength=5)
        mean = np.bincount(labels, x, minlength=5) / count
        return count, mean, np.bincount(labels, (x - mean[labels]) ** 2)

    rng, calls = np.random.default_rng(0), []
    for size, top in (50, 3), (50, 100), (300_001, 90):
        calls.append((rng.integers(0, top, size).astype(dtype), rng.random(size)))
    calls.append((np.array([3, -1, 2]).astype(dtype), np.ones(3)))
    assert not left_to_python(moments, *calls[2])
    assert_as_numpy(moments, calls, slack=1)


@pytest.mark.parametrize(
    ("flags", "dtype"), [("", "i8"), ("False, True, True", "i1"), ("0, 1", "u8")]
)
def test_distinct_integers(flags, dtype):
    calls = [(data(kind, (30, 40), dtype),) for kind in KINDS]
    calls.append((np.iinfo(dtype).max - data("ties", (30, 40), dtype),))
    assert_as_numpy(function_of(f"np.unique(x, {flags})"), calls)


def test_a_long_scatter_of_integers_is_shared():
    def function(table, rows, columns):
        np.add.at(table, (rows, columns), 1)
        highest = np.zeros(9, int)
        np.maximum.at(highest, rows, columns)
        return highest

    def calls():
        indices = np.random.default_rng(0).integers(-7, 7, (2, 200_000))
        return [(np.arange(63).reshape(9, 7), *indices)]

    nodes = plan_of(function, *calls()[0]).fusion.graph.nodes
    assert sum(isinstance(node, ChunkedUpdate) for node in nodes) == 2
    assert_compiles(function, calls)


@pytest.mark.parametrize("expression", ["np.bincount(x, w)", "np.sort(zeros)"])
def test_results_do_not_depend_on_threads(expression):
    rng, before = np.random.default_rng(0), tensolve.get_num_threads()
    labels, weights = rng.integers(0, 9, 400_000), rng.normal(size=400_000)
    args, results = (labels, weights, weights.round()), []
    compiled = tensolve.jit(function_of(expression, "x, w, zeros"), strict=True)
    for count in (1, 3, 11, before):
        tensolve.set_num_threads(count)
        results.append(compiled(*args).tobytes())
    assert len(set(results)) == 1


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_sliding(name, mode):
    function, calls = function_of(f"np.{name}(a, b, {mode!r})", "a, b"), []
    for m, n in (100, 7), (100, 8), (6, 41), (7, 40), (9, 9), (50, 2):
        calls.append((data("random", m, "f8"), data("random", n, "f8", 1)))
    calls.append((data("random", 400, "f8"), data("random", 3, "f8", 1)))
    calls.append((np.ones(700), np.array([np.inf, 1, 1, 1, np.nan])))
    calls.append((np.ones(20), np.array([np.inf, 1, 1, 1, np.nan])))
    assert not left_to_python(function, *calls[0])
    assert_as_numpy(function, calls, slack=1)


def test_some_lags_of_a_complex_correlation():
    z = data("random", 90, "f8") + 1j * data("random", 90, "f8", 1)
    calls = [(z, z), (z, np.where(z.real > 1, np.nan, z))]
    assert_as_numpy(lambda a, b: np.correlate(a, b, "full")[85:99] + 1, calls, slack=1)


@pytest.mark.parametrize(
    ("size", "mode", "dtype"),
    [
        (3, "reflect", "f4"),
        ((2, 5), "mirror", "u1"),
        (8, "nearest", "i2"),
        ((1, 4), "wrap", "f8"),
        (3, "constant", "u1"),
    ],
)
@pytest.mark.parametrize("name", ["median", "maximum", "minimum"])
def test_scipys_rank_filters(name, size, mode, dtype):
    ndimage = pytest.importorskip("scipy.ndimage")

    def function(x):
        return getattr(ndimage, f"{name}_filter")(x, size, mode=mode)

    calls = [(data(kind, (41, 53), dtype),) for kind in ("random", "nan")]
    assert not left_to_python(function, *calls[0])
    assert_as_numpy(function, calls)


def test_one_key_in_each_step_of_a_loop():
    def look_up(table, heights, keys):
        out = np.zeros((len(keys), 3))
        for i in range(len(keys)):
            out[i, 0] = np.searchsorted(table, keys[i])
            out[i, 1] = np.searchsorted(table, keys[i], "right")
            out[i, 2] = np.interp(keys[i], table, heights)
        return out

    keys = np.concatenate([data("ties", 20, "f8"), [np.nan, np.inf, -np.inf, 2.5, 0.1]])
    calls = [
        (np.sort(data(kind, 31, "f8")), data(heights, 31, "f8", 1), keys)
        for kind, heights in product(("random", "ties"), ("random", "extreme"))
    ]
    assert not left_to_python(look_up, *calls[0])
    assert_as_numpy(look_up, calls)


def test_in_a_loop():
    def rolling(x, table, width):
        out = np.zeros(len(x) - width)
        for i in range(len(out)):
            window = x[i : i + width]
            out[i] = np.median(window) + np.sort(window)[1]
            out[i] += np.interp(window, table, table**2).sum()
            out[i] += np.bincount(np.searchsorted(table, window)).argmax()
        return out

    args = data("random", 90, "f8"), np.linspace(-3, 3, 30), 40
    assert not left_to_python(rolling, *args)
    assert_as_numpy(rolling, [args], slack=1)


@pytest.mark.parametrize(
    "expression",
    [
        "np.sort(x)[:, 1:3]",
        "np.argsort(-x, 0)[:2]",
        "np.percentile(x, [20, 70], 1)",
        "np.interp(x, np.arange(25) / 9, x.ravel()[:25])",
        "np.histogram(x, 5)",
        "np.convolve(x[:, 0], x[0], 'same')",
    ],
)
def test_stages_agree(expression):
    assert_stages_agree(function_of(expression), data("random", (17, 4), "f8"))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u8", "i4"])
@pytest.mark.parametrize(
    "expression",
    [
        "np.argsort(x)",
        "np.argsort(-x, stable=True)",
        "np.argsort(x.reshape(2, -1), stable=True)[:, 5:]",
        "np.lexsort((x[::-1], x))",
        "np.lexsort(x.reshape(3, -1))",
    ],
)
def test_long_orders_keep_numpys_ties(expression, dtype):
    vectors = [data(kind, 3000, dtype) for kind in KINDS]
    # Neighbours that differ only in their last bits, beside values far away.
    close = data("extreme", 3000, dtype)
    bits = close.view(f"u{close.itemsize}")
    bits[9:] = np.random.default_rng(0).permutation(2991) + bits.dtype.type(2**29)
    one_tie = data("random", 3000, dtype)
    one_tie[[5, 2000]] = one_tie[77]
    assert_as_numpy(function_of(expression), [[x] for x in (*vectors, close, one_tie)])
