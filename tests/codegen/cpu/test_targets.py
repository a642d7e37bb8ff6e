"""The same programs on every kind of processor.

Each is run for the targets that this processor can stand in for, and compiled for
the rarer ones. ``.ci/arm`` runs this file on an emulated AArch64, and
``.ci/windows`` under Wine.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tensolve
from tensolve.codegen.cpu.machine import compile_assembly
from tensolve.codegen.cpu.target import Target, host
from tensolve.pipeline import Compiler, Options
from tensolve.runtime.cpu import executor
from tensolve.trace import History, trace
from tests.compiling import whole
from tests.fuzz.guarded import guarded
from tests.oracle import assert_same_outcomes
from tests.systems import WINDOWS

X86 = "x86_64-pc-windows-msvc" if WINDOWS else "x86_64-unknown-linux-gnu"
ARM = "aarch64-unknown-linux-gnu"
TARGETS = {
    "sse2": Target(X86, "x86-64", "+sse2"),
    "avx": Target(X86, "sandybridge", "+avx"),
    "avx2": Target(X86, "x86-64-v3", "+avx,+avx2,+fma"),
    "avx512": Target(X86, "x86-64-v4", "+avx,+avx2,+fma,+avx512f,+avx512bw"),
    "neon": Target(ARM, "generic", ""),
}
WIDEST_REGISTERS = {"avx512": "%zmm", "neon": "\tq"}


def runs_here(target):
    features = [name[1:] for name in target.features.split(",") if name]
    return target.triple == host().triple and all(map(host().has, features))


def tails(dtype):
    def function(x):
        backward, spaced, far = x[::-1], x[::3], x[::7]
        before = backward.max(), far * far
        spaced += spaced
        return before, backward * x

    return function, lambda: [(whole(n, dtype=dtype),) for n in (71, 128, 131)]


def grids(function, dtype="f4"):
    sizes = [(33, 65), (301, 517)]
    return function, lambda: [(whole(*size, dtype=dtype),) for size in sizes]


def products(function, dtype, *sizes):
    return function, lambda: [
        (whole(m, k, dtype=dtype), whole(k, n, dtype=dtype)) for m, k, n in sizes
    ]


def tall(function):
    return function, lambda: [(whole(9001, 17, dtype="f4"),)]


def math(dtype):
    def function(x):
        return np.exp(x), np.log(x), np.sin(x * 1e6), np.tanh(x), x**x, np.arctan(x)

    return function, lambda: [(np.linspace(0.01, 9, 67, dtype=dtype),)]


def rounding(x):
    """Baseline x86-64 has no instruction for these; the C library does the first."""
    whole_numbers = np.floor(x), np.ceil(x), np.rint(x), np.trunc(x)
    return whole_numbers, x % 3, x.astype("f2"), x.astype("i8") // 3


def guards(x):
    joined = np.concatenate([x[:, 5:], x[:, :5]], axis=1)
    return joined[:, ::-1] - np.roll(x, 3, axis=0), np.pad(x, 2)


def masks(x):
    x[x > 2] = 9
    return np.where(x > 0, x, 1), x[np.arange(len(x)), np.abs(x[:, 0]).astype(int)]


def scattered_rows(x, places):
    """It reads the places ahead of their turn, to prefetch."""
    total = np.zeros_like(x)
    np.add.at(total, places, x[places[::-1]])
    return total


def attention(x, w):
    scores = x @ w
    return (scores - scores.max(axis=1, keepdims=True)) @ w.T


def convolutions(x, w):
    windows = sliding_window_view(np.pad(np.tile(x, 7), 1), (3, 3))
    filters = w[:, None] * w
    return np.einsum("hwij,ijo->ohw", windows, filters), (windows * x[:3]).sum((2, 3))


def smooth(u):
    u[1:-1] += u[2:] + u[:-2]


def steps(x):
    """Kernels, watched scalar code and a packed square root, all in one routine."""
    for i in range(1, len(x)):
        x[i] = np.maximum(x[i], x[i - 1])
        if x[i, i % 7] > 0:
            x[i, 0] = np.sqrt(x[i, 1:4] ** 2).sum() / 2 - x[i - 1, 0]


def iteration(x):
    """Steps on threads and in lanes, whose last vector ends with the array."""
    x += x
    for i in range(len(x)):
        for j in range(x.shape[1]):
            value = x[i, j]
            while abs(value) > 1:
                value = value / 2 if value > x[i, j] / 3 else value / 4
            x[i, j] = value


PROGRAMS = {
    **{f"tails-{x}": tails(x) for x in ("?", "i1", "f2", "f4", "f8", "c8")},
    "guards-f4": grids(guards),
    "guards-i2": grids(guards, "i2"),
    "masks": grids(masks),
    "orderings": grids(
        lambda x: (
            np.sort(x[:, :19]),
            np.argsort(x, 0, stable=True)[-3:],
            np.median(x, 0),
            np.searchsorted(np.arange(-20, 20, dtype="f4"), x),
            np.histogram(x, 5),
        )
    ),
    "choices": grids(
        lambda x: (2.0 * (x > 0) - 1, np.where(x > 0, 3, x.dtype.type(1)) * 4)
    ),
    "rows": (
        scattered_rows,
        lambda: [(whole(n, 21), whole(n, dtype="i4") % n) for n in (9, 40)],
    ),
    "sums": grids(lambda x: (x.sum(axis=0), x.min(axis=1), x.sum())),
    "scans": grids(lambda x: (x.argmax(axis=1), x.cumsum(axis=1), x.T.copy())),
    "transforms": (
        lambda x: abs(np.fft.irfft2(np.fft.rfft2(x + 99))).round(),
        lambda: [(whole(*size, dtype="f4"),) for size in ((75, 90), (250, 18))],
    ),
    "product-f4": products(lambda a, b: a @ b, "f4", (25, 257, 33), (60, 70, 301)),
    "product-f8": products(lambda a, b: (a[::-1] + 1) @ b * 2, "f8", (23, 17, 25)),
    "product-thin": products(lambda a, b: a @ b, "f4", (3, 230, 301), (29, 41, 259)),
    "product-turned": products(lambda a, b: (a @ a.T, b.T @ a.T), "f8", (27, 41, 90)),
    "product-windows": products(convolutions, "f4", (29, 3, 17)),
    "product-i2": products(lambda a, b: a @ b, "i2", (27, 41, 50)),
    "product-vector": products(lambda a, b: (a @ b[:, 0], a[0] @ b), "f8", (27, 41, 9)),
    "product-symmetric": tall(lambda x: x.T @ x),
    "product-deep": tall(lambda x: x.T @ (x + 1)),
    "band": products(attention, "f8", (301, 13, 37)),
    "band-in-place": (smooth, lambda: [(whole(101, 2501),)]),
    "loop": grids(steps),
    "iteration": (iteration, lambda: [(whole(n, 2 * n + 5),) for n in (9, 40)]),
    "math-f4": math("f4"),
    "math-f8": math("f8"),
    "rounding": (rounding, lambda: [(np.linspace(-9, 9, 73, dtype=x),) for x in "fd"]),
}


@pytest.fixture
def two_threads():
    before = tensolve.get_num_threads()
    tensolve.set_num_threads(2)
    yield
    tensolve.set_num_threads(before)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("name", [x for x in TARGETS if runs_here(TARGETS[x])])
def test_it_runs_within_its_arrays(name, program, monkeypatch, two_threads):
    function, calls = PROGRAMS[program]
    monkeypatch.setattr(executor, "host", lambda: TARGETS[name])
    compiled = tensolve.jit(function, strict=True)
    for at_end in (False, True):
        with guarded(at_end):
            assert_same_outcomes(compiled, function, calls)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("name", WIDEST_REGISTERS)
def test_it_compiles_to_whole_vectors(name, program):
    (function, calls), target = PROGRAMS[program], TARGETS[name]
    traced = trace(function, calls()[-1], {}, History())
    made = Compiler(traced.graph, Options(), target).program_for(traced.sizes)
    assembly = [compile_assembly(routine.ir, target) for routine in made.routines]
    assert WIDEST_REGISTERS[name] in "".join(assembly)
