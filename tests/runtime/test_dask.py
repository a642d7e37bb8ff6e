"""Jitted functions on Dask arrays: lazy, fused, and with NumPy's answer."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from numpy.lib.stride_tricks import sliding_window_view

from tensolve import NotCompiledError, NotCompiledWarning, jit

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 23, 17))
W, V = RNG.normal(size=(17, 9)), RNG.normal(size=17)


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


class Tasks(Callback):
    def __init__(self):
        super().__init__()
        self.keys = []

    def _pretask(self, key, graph, state):
        self.keys.append(key)


def assert_matches(function, *pairs):
    """Each argument comes with its chunks, or with None to stay in NumPy."""
    lazy = [x if chunks is None else da.from_array(x, chunks) for x, chunks in pairs]
    found, expected = (
        jit(function, strict=True)(*lazy),
        function(*(x for x, _ in pairs)),
    )
    if not isinstance(expected, tuple):
        found, expected = (found,), (expected,)
    for array, value in zip(found, expected, strict=True):
        assert isinstance(array, da.Array)
        da.utils.assert_eq(array, np.asarray(value), rtol=1e-10, atol=1e-12)


def softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def relax(u):
    new = u.copy()
    new[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
    new[0] = 1
    return new


def strided_writes(x):
    out = np.zeros_like(x)
    out[::3, ::-2] = x[::3, ::2]
    out[5, 2] += 7
    return out


def clipped(x):
    y = 2 * x
    y[y > 1] = 0
    return y, x[x > 0].sum()


def diffuse(x):
    for _ in range(len(x) // 8):
        x = x + 0.1 * (np.roll(x, 1, 0) + np.roll(x, -1, 0) - 2 * x)
    return x


def shrink(x):
    while np.abs(x).max() > 1:
        x = x / 2
    return -x if x.sum() > 0 else x


FUNCTIONS = {
    "map": lambda x: np.where(x > 0, np.sin(x), x * x) + 1,
    "softmax": softmax,
    "standardise": lambda x: (x - x.mean(0)) / x.std(0),
    "totals": lambda x: (x.sum(), x.min(1), (x > 2).any(), x.argmax(0), x.argmin()),
    "views": lambda x: (x.T[::-2, 3:], x[:17].diagonal() * 2, x - x[0], x + x[::-1]),
    "positions": lambda x: x * np.arange(x.shape[1]) + np.tri(*x.shape),
    "relax": relax,
    "strided writes": strided_writes,
    "pad": lambda x: np.diff(np.pad(x, ((2, 1), (0, 0)), mode="edge"), axis=0),
    "windows": lambda x: sliding_window_view(x, 7, axis=0).mean(-1),
    "stack": lambda x: np.concatenate([x, -x]),
    "masks": clipped,
    "lookups": lambda x: (x[:, [3, 0, -1]], V[(x > 0).astype(int)]),
    "scans": lambda x: (x.cumsum(0), np.maximum.accumulate(x, 1)),
    "reshapes": lambda x: (x.reshape(17, 23) + 1, x[:, :16].reshape(-1, 4, 4).sum(2)),
    "products": lambda x: np.tanh(x @ W) @ W.T,
    "least squares": lambda x: np.linalg.solve(x.T @ x, x.T @ x[:, 0]),
    "chain": lambda x: x @ x.T @ x @ V,
    "loop": diffuse,
    "while": shrink,
    "empty": lambda x: (np.concatenate([x[:0] + 1, x]), x + x[:0].sum(0)),
    "indices": lambda x: x + np.indices(x.shape).cumsum(0)[1],
    "zeros": np.zeros_like,
}


@pytest.mark.parametrize("chunks", [(6, -1), ((1, 10, 0, 12), (9, 8))], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_answer_is_numpys(name, chunks):
    assert_matches(FUNCTIONS[name], (X, chunks))


def test_arguments_need_not_share_their_chunks():
    assert_matches(
        lambda x, y, v, c: x * y + c * v, (X, 5), (Y, 7), (V, None), (2.5, None)
    )


def test_a_call_computes_nothing_and_a_fused_region_is_one_task_for_each_chunk():
    x = da.from_array(X, (6, -1))
    with Tasks() as tasks:
        lazy = jit(softmax)(x)
        assert not tasks.keys
    assert len(lazy.dask) == 2 * x.npartitions
    assert lazy.chunks == x.chunks


def test_one_trace_serves_all_sizes_and_chunks_even_beyond_memory():
    function = jit(softmax, strict=True)
    function(da.ones((40, 30), chunks=(7, -1)))
    huge = function(da.ones((10**9, 10**4), chunks=(10**7, -1)))
    assert huge.shape == (10**9, 10**4)
    assert function.cache_info().traces == 1


def test_a_chain_across_chunks_never_forms_the_matrix():
    a, b = (da.from_array(x, 100) for x in RNG.normal(size=(2, 400, 400)))
    v = RNG.normal(size=400)
    largest = []
    lazy = jit(lambda a, b, v: a @ b @ v)(a, b, v)

    def note(key, result, *_):
        largest.append(np.size(result))

    with Callback(posttask=note):
        found = lazy.compute()
    np.testing.assert_allclose(found, a.compute() @ b.compute() @ v, atol=1e-9)
    assert max(largest) <= 400


def cancelling_chain():
    x = RNG.integers(-9, 9, (400, 300)).astype(np.float32)
    big = RNG.integers(1, 9, (300, 300)).astype(np.float32) * 2**8
    v = RNG.normal(size=300).astype(np.float32)
    return np.hstack([x, -x]), np.vstack([big, big + 1]), v


def test_a_reordered_value_that_loses_a_cancellation_is_redone_as_written():
    d, b, v = cancelling_chain()
    lazy = jit(lambda d, b, v: d @ b @ v)(
        da.from_array(d, 200), da.from_array(b, 200), v
    )
    np.testing.assert_allclose(lazy.compute(), d @ b @ v, rtol=1e-3, atol=1e-3)
    assert "checked" in lazy.name


def test_arrays_may_lie_in_objects_and_results_that_need_none_are_numpys():
    class Model:
        def __init__(self):
            self.u, self.t = da.from_array(X, 6), 0.0

        @jit(strict=True)
        def step(self, w):
            self.u = self.u * w.sum()
            self.t += 0.5
            return {"w": 2 * w}

    model = Model()
    doubled = model.step(V)["w"]
    assert type(doubled) is np.ndarray and model.t == 0.5
    np.testing.assert_array_equal(doubled, 2 * V)
    np.testing.assert_allclose(model.u.compute(), X * V.sum())


def test_a_later_change_to_a_numpy_argument_does_not_reach_the_result():
    for size in (17, 1700):
        v = np.ones(size)
        lazy = jit(lambda x, v: x * v)(da.ones((4, size), chunks=(2, -1)), v)
        v[:] = 5
        assert (lazy.compute() == 1).all()


@pytest.mark.parametrize(
    ("function", "dtype", "text"),
    [
        (lambda x: x.astype(float) * 2, "c16", "discards the imaginary part"),
        (lambda x: x * 1e300, "f4", "overflow encountered in cast"),
    ],
)
def test_the_call_gives_the_warnings_that_need_no_data(function, dtype, text):
    compiled = jit(function, strict=True)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=text):
            compiled(da.ones(20, chunks=7, dtype=dtype))


def test_a_task_warns_from_the_users_line():
    lazy = jit(lambda x: np.log(x))(da.from_array(X, 12))
    with pytest.warns(RuntimeWarning, match="invalid value encountered in log") as said:
        lazy.compute()
    assert said[0].filename == __file__


def test_a_failed_check_gives_the_plain_functions_error():
    with pytest.raises(IndexError):
        jit(lambda x, at: x[:, at], strict=True)(da.from_array(X, 6), np.array([40]))


def zero_the_negative(x):
    x[x < 0] = 0
    return x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (zero_the_negative, "writes to a Dask array"),
        (lambda x: x[x[:, 0] > 0], "decide a size"),
        (lambda x: x[np.arange(23)[::-1] % 20], "would need most"),
    ],
)
def test_what_no_task_can_do_is_left_to_dask(function, cause):
    with dask.config.set({"array.chunk-size": "1kB"}):
        with pytest.raises(NotCompiledError, match=cause):
            jit(function, strict=True)(da.from_array(X, (2, -1)))
        with pytest.warns(NotCompiledWarning, match=cause):
            lazy = jit(function)(da.from_array(X, (2, -1)))
    np.testing.assert_array_equal(lazy.compute(), function(X.copy()))


def test_explain_says_that_dask_runs_it():
    assert "Dask tasks" in str(jit(softmax).explain(da.from_array(X, 6), measure=True))


def test_a_task_raises_what_numpy_would():
    singular = jit(lambda x: np.linalg.inv((x / 3).T @ (x / 3)))(
        da.zeros((60, 30), chunks=30)
    )
    with pytest.raises(np.linalg.LinAlgError):
        singular.compute()
    logarithms = jit(lambda x: np.log(x))(da.from_array(X, 12))
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        logarithms.compute()


def test_on_a_cluster_data_streams_through_and_a_killed_worker_loses_nothing():
    from distributed import Client, LocalCluster

    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "500MB"}
    with (
        LocalCluster(**workers, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
        dask.config.set(scheduler=client),
    ):
        count = 300_000_000  # 2.4 GB
        x = da.arange(count, chunks=2_000_000, dtype=float)
        total = client.compute(jit(lambda x: np.diff(2 * x).sum(), strict=True)(x))
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert total.result() == 2 * (count - 1)

        d, b, v = cancelling_chain()
        lazy = [da.from_array(x, 200).persist() for x in (d, b)]
        found = jit(lambda d, b, v: d @ b @ v)(*lazy, v).compute()
        np.testing.assert_allclose(found, d @ b @ v, rtol=1e-3, atol=1e-3)
