"""A call's peak memory is near NumPy's."""

import gc
import tracemalloc

import numpy as np
import pytest

import tensolve
from tensolve.plan import compaction, delegation, memory
from tests.compiling import assert_compiles

SIDE = 1024
SLACK = 400_000

PROGRAMS = """
u[u > 0] += 1
u[m] = v[m] // 3
return u[m]
return f[m]
return f[u > 250].sum(), f[u > 250].max(), f.T[u > 250].mean()
u[rows] = u
u[rows[:, None], rows] += 1
u[:] = u[0]
return lut[u]
return np.take(lut, u.T)
np.add.at(lut, u, 1)
np.put_along_axis(u, v.astype("i2"), 1, 1)
return np.repeat(u.ravel(), rows[:1] % 3)
u.sort()
before = f.max(0) + f[0]; f[3:].sort(0); return before, f[-1] * 2
y = f * 2; y.sort(); return y
y = f + 1; y[0] = 0; y[1:].sort(); return y
w = f.ravel(); w[99:] = w[:-99]
w = f.ravel(); first = w[0] + 1; w[: -len(u)] = w[len(u) :]; return first, w[0]
u[m] = u[m][::-1]
u.T[m] = np.cumsum(v[m], dtype="u1"); return u.max()
z = f[:, :9] + 1j; return z @ z[::-1].T
return np.sort(u.ravel())
return np.median(f[9:].reshape(-1, 1))
return np.convolve(f.ravel(), f[0, :3])
return np.broadcast_to(1.5, u.shape)
return np.broadcast_to(f.max(), u.shape)
np.cumsum(f, 1, out=f)
np.cumsum(v, 0, "u1", u[::-1])
return np.cumsum(f, 1) / 3
return f - np.sort(f)[0, 9]
return f * (np.cumsum(f, 0).max(1, keepdims=True) + 1)
y = np.cumsum(f, 0); y[0] = 0; return y
y = np.sort(f); y += 1; return y
y = np.exp(f); y /= y.sum(0); return y
y = u.copy(); y[0] = 0; y += 1; y[1] = 2; y *= 3; return y
return sum(np.sort(f + k) for k in range(6))
return sum(np.cumsum(f + k, 1)[-1] for k in range(6))
return sum((f[:, :9] + k) @ f[:9] + np.sort(f + k) for k in range(6))
""".strip().splitlines()


def function_of(body):
    scope = {"np": np}
    exec(f"def function(u, v, f, m, rows, lut):\n    {body}", scope)
    return scope["function"]


def arguments(side):
    rng = np.random.default_rng(0)
    u, v = rng.integers(0, min(side, 256), (2, side, side), np.uint8)
    f, lut = (u % 4).astype(np.float32), np.arange(256, dtype=np.uint8)
    return u, v, f, u > 9, rng.permutation(side), lut


def peak(function):
    given = arguments(SIDE)
    tracemalloc.start()
    try:
        function(*given)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def free_spare_memory():
    tensolve.jit(lambda x: x + 1)(np.ones(9))
    gc.collect()


@pytest.mark.parametrize("body", PROGRAMS)
def test_peak(body):
    function = function_of(body)
    compiled = tensolve.jit(function, strict=True)
    compiled(*arguments(SIDE))
    free_spare_memory()
    assert peak(compiled) <= 1.5 * peak(function) + SLACK


@pytest.mark.parametrize("body", PROGRAMS)
def test_values(body):
    assert_compiles(function_of(body), lambda: [arguments(131)], slack=1)


@pytest.fixture(autouse=True)
def count_little_as_large(monkeypatch):
    monkeypatch.setattr(memory, "_LARGE_BYTES", 1000)
    for module in (compaction, delegation):
        monkeypatch.setattr(module, "LONG_MASK", 1000)
