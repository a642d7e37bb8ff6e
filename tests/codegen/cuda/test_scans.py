"""Long scans, and writes through index arrays, run on many threads."""

import numpy as np
import pytest

import tensolve
from tensolve.ptxsim import Simulator
from tensolve.runtime.cuda.gpu import Gpu
from tests.cuda import running
from tests.cuda.running import TURING, assembled, on_turing, whole  # noqa: F401
from tests.oracle import assert_same_outcome, observe

pytestmark = pytest.mark.usefixtures("assembled")


def check(function, *calls):
    compiled = on_turing(function)
    for given in calls:
        ours, theirs = ([x.copy("K") for x in given] for _ in "12")
        actual, expected = compiled(*ours), function(*theirs)
        for x, y in zip([actual, *ours], [expected, *theirs], strict=True):
            np.testing.assert_array_equal(x, y, strict=True)
            if y is not None and y.dtype.kind == "f":
                assert (np.signbit(x) == np.signbit(y))[y == 0].all()


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *(("add", x) for x in ("f4", "c16", "i1", "?", "f2")),
        *(("maximum", "f8"), ("fmin", "f2"), ("multiply", "i4"), ("bitwise_and", "u1")),
        ("subtract", "i4"),
    ],
)
def test_scans(op, dtype):
    check(lambda x: getattr(np, op).accumulate(x), [whole(2500, dtype=dtype) + True])


def test_lengths_around_whole_pieces():
    check(np.cumsum, *([whole(n, dtype="i8")] for n in (2047, 2048, 2049, 8192, 9300)))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_any_axis_with_work_around_it(axis):
    x = np.moveaxis(whole(2100, 2, 3), 0, axis)
    check(lambda x: np.cumsum(x * 2, axis) - x, [x])


def test_a_length_that_the_data_decide():
    check(lambda x: np.cumsum(x[x > 0]), [whole(4000)], [np.zeros(30, "f4")])


def test_special_values_of_a_sum():
    zeros, infinite, huge = -np.zeros(3000), whole(3000, dtype="f8"), np.zeros(3000)
    infinite[[100, 2000]] = np.inf, np.nan
    huge[[31, 32, 33]] = -1.5e308, 1.5e308, 1.5e308
    check(np.cumsum, [zeros], [infinite], [huge])


def test_an_overflow_warns():
    x, compiled = np.full(3000, 1e36, "f4"), tensolve.jit(np.cumsum, device="cuda-sim")
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert np.isinf(compiled(x)[400:]).all()


def test_a_distribution_never_falls_and_skips_what_has_no_weight():
    weights = np.random.default_rng(0).random(9000, "f4") ** 9 * (whole(9000) > 0)
    sums = on_turing(np.cumsum)(weights)
    np.testing.assert_allclose(sums, np.cumsum(weights, dtype="f8"), rtol=1e-5)
    assert (np.diff(sums) >= 0).all() and not np.diff(sums)[weights[1:] == 0].any()


SCATTERS = """
x[i, 0] = v[:, 0]; x[i] = v; x[i] = 7; x[i] = v[0]; x.T[:, i] = v.T; x[i] += v
x[i] = x[i[::-1]] * 2; x[i, i % 5] = v.sum(axis=1); x[i[0]] = v[1]; x[::2][i // 2] = v
x[i[:, None], i[:3] % 5] = v[:, :3]; x[v.astype(int) % 9, np.arange(5)] = v
x.reshape(-1)[i] = v[:, 1]; x[x > 0] = x[x > 0][::-1]; x[i, :0] = v[:, :0]
np.add.at(x, i, v); np.subtract.at(x, i, 1); np.maximum.at(x[:, 0], i, v[:, 1])
"""


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize("text", SCATTERS.strip().replace("\n", "; ").split("; "))
def test_the_last_of_repeated_indices_wins(text, dtype):
    exec(f"def function(x, i, v): {text}", names := {"np": np})
    random = np.random.default_rng(0)
    calls = [
        (
            whole(40, 5, dtype=dtype),
            random.integers(-9, 40, n),
            whole(n, 5, dtype=dtype),
        )
        for n in ((30, 300) if dtype == "f4" else (300,))
    ]
    check(names["function"], *calls)


def test_floats_are_added_in_numpys_order():
    random = np.random.default_rng(0)
    given = np.zeros((9, 40)), random.integers(9, size=99), random.normal(size=(99, 40))
    check(lambda x, i, v: np.add.at(x, i, v), given)


def test_a_bad_index_writes_nothing():
    def function(x, i):
        x[i] = i

    outcomes = (
        observe(f, [np.zeros(299), np.arange(300)])
        for f in (on_turing(function), function)
    )
    assert_same_outcome(*outcomes)


def assign(x, i):
    x[i] = np.sqrt(x)


@pytest.mark.parametrize("function", [assign, lambda x, i: np.cumsum(x)])
def test_no_thread_does_much_of_the_work(function):
    blocks = []

    class Counting(Simulator):
        def batch(self, launches):
            blocks.extend(launch.grid[0] for launch in launches)
            return super().batch(launches)

    running.on_gpu(Gpu(Counting(TURING)), function)(np.ones(9000), np.arange(9000))
    assert sum(count > 1 for count in blocks) >= 2


def test_in_loops_and_gradients():
    def loss(x, i):
        y = x.copy()
        for _ in range(i[0]):
            y[i] = np.cumsum(y)[-200:] / len(y)
        return (y * x).sum()

    random = np.random.default_rng(0)
    x, i = random.random(2100), random.integers(2000, size=200)
    i[0] = 2
    on_cpu = tensolve.grad(loss)(x, i)
    on_gpu = tensolve.jit(tensolve.grad(loss), device="cuda-sim", strict=True)(x, i)
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-9, atol=1e-12)


def test_a_copy_outlives_its_original():
    def function(x):
        y = x.flatten()
        x[:] = 1
        return np.add.accumulate(y)

    check(function, [whole(2100)])
