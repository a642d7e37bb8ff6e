"""A new order is kept only where it is as good as the written one."""

import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest

import tensolve
from benchmarks.workloads import WORKLOADS
from tensolve.plan import blocks
from tests.plan.reorder.harness import Reordered, counting, normal

N = 120
RNG = np.random.default_rng(0)


def whole(*shape):
    """Small integers, with which the written order is exact."""
    return RNG.integers(-3, 4, shape).astype("f4")


DIFFERENCES = np.diff(np.eye(N + 1, dtype="f4"), axis=0)
PAIRS = np.diff(np.eye(2 * N, dtype="f4"), axis=0)[::2]
WEIGHTS = np.float32(2) ** RNG.integers(-20, 20, (N, 1)).astype("f4")
CENTRING = np.eye(128, dtype="f4") - np.float32(1 / 128)
OFFSETS, PLAIN = 1e6 + whole(N + 1, N), whole(N, N)
SOME_OFFSETS = whole(2 * N, N) + np.float32(1e6) * (np.arange(2 * N) // 2 == 7)[:, None]
V, ZERO_SUM = abs(whole(N)) + 1, np.repeat(whole(N // 2), 2) * np.tile([1, -1], N // 2)
X, W = 40 * whole(2000, 12) + 1, 40 * whole(12, 100) + 1
ONE_LARGE = np.where(np.arange(100) == 7, W * 1024, whole(12, 100))


UNSEEN = np.arange(2 * N) // 2 == 7
THIRDS = (ZERO_SUM * 0.3).astype("f4")
TWINS = np.where(UNSEEN[:, None], PLAIN[0], whole(2 * N, N))
PENALTY = PAIRS * np.where(np.arange(N) == 7, np.float32(2**30), 1)[:, None]
ROLLED = np.stack([np.roll(THIRDS, 2 * k) for k in range(9)], axis=1)


def chain(a, b, c):
    return a @ b @ c


def gradient(x, w, y):
    return x.T @ (x @ w - y)


CANCELLING = {
    "row sums": (lambda d, b: (d @ b).sum(axis=1), DIFFERENCES, OFFSETS),
    "a total": (lambda d, b: (d @ b).sum(), DIFFERENCES, OFFSETS),
    "differences": (chain, DIFFERENCES, OFFSETS, V),
    "from the right": (lambda d, b, v: v @ (b.T @ d.T), DIFFERENCES, OFFSETS, V),
    "in the middle": (
        lambda a, d, b, v: a @ (d @ b) @ v,
        *(PLAIN, DIFFERENCES, OFFSETS, V),
    ),
    "hidden by a second": (chain, DIFFERENCES, OFFSETS, (ZERO_SUM * 0.3).astype("f4")),
    "scaled rows": (chain, DIFFERENCES * WEIGHTS, OFFSETS, V),
    "scaled columns": (chain, DIFFERENCES, OFFSETS * WEIGHTS.T, V),
    "one pair of rows": (chain, PAIRS, SOME_OFFSETS, V),
    "one pair, hidden by a second": (chain, PAIRS, SOME_OFFSETS, THIRDS),
    "one pair, hidden by several": (chain, PAIRS, SOME_OFFSETS, ROLLED),
    "one pair, and row sums": (
        lambda d, b: (d @ b).sum(axis=1),
        *(PAIRS, whole(2 * N, N) / 8 + 1e5 * np.outer(UNSEEN, ZERO_SUM).astype("f4")),
    ),
    "a penalty on one row": (chain, PENALTY, TWINS, V / 3),
    "a diagonal": (
        lambda a, b: np.trace(a @ b),
        *(np.tile(ZERO_SUM, (N, 1)).astype("f4"), OFFSETS[1:]),
    ),
    "a scalar": (lambda d, b, v: 0.5 * (d @ b) @ v, DIFFERENCES, OFFSETS, V),
    "complex": (chain, *(x.astype("c8") * 1j for x in (DIFFERENCES, OFFSETS, V))),
    "float64": (chain, DIFFERENCES.astype("f8"), OFFSETS + np.float64(1e15), V),
    "centring": (chain, CENTRING, 65536 + whole(128, N), V),
    "a residual": (gradient, X, W, X @ W),
    "one column of a residual": (
        gradient,
        *(X, ONE_LARGE, X @ ONE_LARGE * (np.arange(100) == 7) * np.float32(1)),
    ),
    "an update that undoes": (
        lambda a, u, v: (a + u @ u.T) @ v,
        *(PLAIN - X[:N] @ X[:N].T, X[:N], V * np.float32(0.1)),
    ),
    "equal products": (
        lambda a, b: (a[:, None] * b).sum(axis=2),
        *(DIFFERENCES * np.float32(0.1), np.ones((N, N + 1), "f4") * np.float32(0.3)),
    ),
}


def assert_as_good(found, expected):
    assert (
        abs(found - expected).max()
        <= 1000 * np.finfo(found.dtype).eps * abs(expected).max()
    )


@pytest.mark.parametrize("name", CANCELLING)
def test_a_cancellation_is_kept(name):
    function, *arrays = CANCELLING[name]
    compiled = Reordered(function)
    assert_as_good(compiled(*arrays), function(*arrays))
    assert (compiled.changed, compiled.redos) == (True, 1)


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_a_redo_follows_writes_and_keeps_them(device):
    def function(d, b, v, out):
        b += 1
        out += d @ b @ v
        b[0] = 0
        return out @ d @ b

    arrays = DIFFERENCES[:60, :61], OFFSETS[:61, :60], V[:60], V[60:]
    ours, theirs = ([x.copy() for x in arrays] for _ in range(2))
    with counting() as counts:
        found = tensolve.jit(function, strict=True, device=device)(*ours)
    assert_as_good(found, function(*theirs))
    assert all(map(np.array_equal, ours, theirs))
    assert counts.redos == 1


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, lambda x: np.repeat(x[::-1], 2, axis=1)[::-1, ::2]]
)
def test_a_redo_reads_arrays_where_they_lie(layout):
    arrays = layout(DIFFERENCES), layout(OFFSETS), V
    assert np.array_equal(tensolve.jit(chain, strict=True)(*arrays), chain(*arrays))


def test_a_redo_computes_a_large_factor_again_in_blocks(monkeypatch):
    def function(d, x, v):
        return d @ (1e6 + abs(x[:, None] - x)) @ v

    monkeypatch.setattr(blocks, "BLOCK", 1 << 14)
    x = np.arange(1500, dtype="f4") % 5
    arrays = np.diff(np.eye(41, 1500, dtype="f4"), axis=0), x, x + 1
    compiled = tensolve.jit(function, strict=True)
    assert np.array_equal(compiled(*arrays), function(*arrays))
    tracemalloc.start()
    try:
        compiled(*arrays)
        assert tracemalloc.get_traced_memory()[1] < 2e6  # The factor takes 9 MB.
    finally:
        tracemalloc.stop()


def test_a_redo_comes_from_the_disk_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path))
    script = """if True:
        import sys, numpy as np, tensolve
        d = np.diff(np.eye(99, dtype="f4"), axis=0)
        b = np.float32(1e6) + np.random.default_rng(0).integers(0, 3, (99, 99), "i1")
        sums = tensolve.jit(lambda d, b: (d @ b).sum(1), strict=True)(d, b)
        print((sums == (d @ b).sum(1)).all(), "tensolve.pipeline" in sys.modules)
    """
    command = [sys.executable, "-c", script]
    runs = [subprocess.check_output(command, text=True) for _ in range(2)]
    assert runs == ["True True\n", "True False\n"]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("draw", ["standard_normal", "random"])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (chain, [(N, N), (N, N), (N,)]),
        (chain, [(900, 8), (8, 900), (900, 3)]),
        (gradient, [(900, 6), (6, 50), (900, 50)]),
        (lambda *m: np.linalg.multi_dot(m), [(40, 40)] * 12 + [(40,)]),
        (lambda a, b, v: np.linalg.inv(a) @ b @ v, [(60, 60), (60, 60), (60,)]),
    ],
)
def test_ordinary_data_pass_at_once(function, shapes, draw, dtype):
    compiled, rng = Reordered(function), np.random.default_rng(0)
    for _ in range(10):
        compiled(*(getattr(rng, draw)(shape, dtype) for shape in shapes))
    assert (compiled.changed, compiled.looks, compiled.redos) == (True, 0, 0)


@pytest.mark.parametrize(
    "name", [x.name for x in WORKLOADS.values() if x.family in ("chain", "einsum")]
)
def test_the_workloads_pass_at_once(name):
    compiled = Reordered(WORKLOADS[name].function)
    for size in ("small", "medium"):
        compiled(*WORKLOADS[name].make_inputs(size))
    assert (compiled.looks, compiled.redos) == (0, 0)


def test_a_cancellation_by_chance_is_no_better_as_written():
    u, v, x = normal(*[(400,)] * 3)
    x -= v * (v @ x - 0.005) / (v @ v)
    compiled = Reordered(lambda u, v, x: np.outer(u, v) @ x)
    compiled(u, v, x)
    assert (compiled.looks, compiled.redos) == (1, 0)


def test_a_factor_of_zeros_is_not_redone():
    a, b, c = normal((N, 9), (9, N), (N, 9))
    assert not Reordered(chain).agrees(a, 0 * b, c).redos


def gram(x, w):
    y = x @ w
    return y.T @ y


def test_a_gram_matrix_is_symmetric():
    arrays, compiled = normal((900, 6), (6, 100)), tensolve.jit(gram, strict=True)
    assert compiled.explain(*arrays).to_dict()["orders"][0]["reordered"]
    found = compiled(*arrays)
    assert np.array_equal(found, found.T)


@pytest.mark.parametrize("seed", range(4))
def test_one_null_column_of_a_gram_matrix(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((900, 5)) @ np.diff(np.eye(6), axis=0)
    w = rng.standard_normal((6, 100))
    w[:, 7] = rng.random()
    found = Reordered(gram)(x, w)
    assert 0 <= found[7, 7] < 1e-20


def small_beside_large():
    """Row 0 makes the result so large that the others' errors are within bounds."""
    rng, d = np.random.default_rng(0), DIFFERENCES.copy()
    b = np.float32(1e6) + np.zeros((N + 1, N), "f4")
    for row in range(1, N + 1):
        b[row] = rng.permutation(b[row - 1] + (np.arange(N) == row % N))
    b += np.tile(np.float32([1001, -1001]), N // 2)
    d[0, 0] = 0
    arrays = d, b, np.ones(N, "f4")
    assert (Reordered(chain)(*arrays) < 0).any()
    return arrays


def after_updates(r):
    r += 0.5
    r[::2] *= 2
    r[r > 1e4] = 3
    return np.sqrt(r)


def on_a_diagonal(r):
    square = np.ones((N, N), "f4")
    np.fill_diagonal(square, r)
    return np.sqrt(square)


@pytest.mark.parametrize(
    "then",
    [
        np.sqrt,
        np.log,
        np.reciprocal,
        lambda r: r**1.5,
        lambda r: np.ones((3, 1), "f4") / r,
        lambda r: np.log1p(r - 1),
        lambda r: np.arccosh(r + 1),
        lambda r: np.arcsin(1 - np.minimum(r, 2)),
        lambda r: np.sqrt(np.stack([r, r]).min(axis=0)[1:] * 2),
        lambda r: 1 / abs(r),
        lambda r: 1 / np.sqrt(np.maximum(r, 0)),
        lambda r: np.sqrt(np.sort(r)),
        lambda r: np.sqrt(np.minimum.accumulate(r)),
        lambda r: np.sqrt(np.minimum(r, 9) @ np.tri(N, dtype="f4")),
        lambda r: np.linalg.cholesky(np.diag(r)),
        after_updates,
        on_a_diagonal,
    ],
)
def test_a_small_error_makes_no_nan_downstream(then):
    def function(d, b, v):
        return then(d @ b @ v)

    arrays, compiled = small_beside_large(), Reordered(function)
    assert_as_good(compiled(*arrays), function(*arrays))
    assert compiled.changed


def after_writes(d, b, v, out):
    out += d @ b @ v
    b[1:] = v[:] = 0
    return np.log(out), np.linalg.cholesky(np.diag(out))


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_an_operand_is_redone_from_factors_that_were_overwritten(device):
    ours, theirs = ([*small_beside_large(), np.zeros(N, "f4")] for _ in range(2))
    found = tensolve.jit(after_writes, strict=True, device=device)(*ours)
    for pair in zip(found, after_writes(*theirs), strict=True):
        assert_as_good(*pair)
    assert all(map(np.array_equal, ours[:3], theirs[:3]))


@pytest.mark.parametrize(
    "then",
    [
        lambda r: np.sqrt((r * r).sum()),
        lambda r: 1 / (1 + np.exp(-r)),
        lambda r: np.log(np.maximum(r, 1e-9)),
        lambda r: r**2 / 3,
    ],
)
def test_an_operand_that_cannot_change_sign_needs_no_check(then):
    compiled = Reordered(lambda a, b, v: then(a @ b @ v))
    compiled.agrees(*normal((N, N), (N, N), (N,)))
    assert sum(getattr(x, "amends", 0) for x in compiled.variant.graph.nodes) == 1


def in_two_lines(a, b, v):
    square = a @ b
    v[:] = square @ v


@pytest.mark.parametrize(
    "scales", [(1e200, 1e200, 1), (1, 1e200, 1e200), (1e-200, 1e200, 1e200)]
)
def test_the_warnings_are_those_of_the_written_order(scales):
    seen = []
    for function in (in_two_lines, tensolve.jit(in_two_lines, strict=True)):
        arrays = map(np.multiply, map(abs, normal((N, N), (N, N), (N,))), scales)
        with warnings.catch_warnings(record=True, action="always") as caught:
            function(*arrays)
        seen.append([(str(x.message), x.lineno) for x in caught])
    assert seen[0] == seen[1]
