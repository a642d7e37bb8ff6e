"""Calls with NumPy arrays and a ``device``: caching, errors, reports, the self-test."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cuda.toolchain import find_tool
from tensolve.driver import DeviceMemoryError, NoDriverError
from tensolve.ptxsim import Simulator
from tensolve.runtime.cuda import devices, gpu
from tensolve.runtime.cuda.gpu import Gpu
from tests.cuda.running import on_gpu, whole
from tests.oracle import assert_same_outcomes

simulated = tensolve.jit(strict=True, device="cuda-sim")


@simulated
def scaled(x, factor):
    return x * factor


def test_new_sizes_and_numbers_need_no_new_code():
    for length, factor in ((100, 2.0), (1001, 3.0), (17, 2.0)):
        x = whole(length)
        np.testing.assert_array_equal(scaled(x, factor), x * factor)
    assert scaled.cache_info().traces == 1
    assert scaled.cache_info().compiles <= 1


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_programs_and_ptx_come_from_the_disk_cache(dtype, monkeypatch):
    if dtype == "bfloat16":
        dtype = pytest.importorskip("ml_dtypes").bfloat16
    a = whole(16, 16, dtype=dtype)

    def function(a):
        return np.maximum(np.dot(a, a), 1)

    np.testing.assert_array_equal(on_gpu(Gpu(Simulator()), function)(a), function(a))
    monkeypatch.setattr(gpu, "compile_ptx", None)
    monkeypatch.setattr("tensolve.runtime.cuda.compiler.GpuCompiler", None)
    np.testing.assert_array_equal(on_gpu(Gpu(Simulator()), function)(a), function(a))


def test_the_device_survives_pickling():
    revived = pickle.loads(pickle.dumps(tensolve.jit(np.negative, device="cuda-sim")))
    assert revived.explain(whole(9)).to_dict()["launches"]


def test_library_calls_and_sizes_from_data():
    def function(a, x):
        kept = x[x > 0]
        return np.linalg.solve(a, x) * 2, kept + 1, len(kept)

    def calls():
        return [(np.eye(n) * 2, whole(n, dtype="f8")) for n in (9, 12)]

    assert_same_outcomes(simulated(function), function, calls)


def test_writes_before_a_failed_check_stand():
    def function(x, places):
        x += 1
        picked = x[places]
        x += 1
        return picked

    assert_same_outcomes(
        simulated(function), function, lambda: [(whole(9), np.array([1, 20]))]
    )


def test_gaps_of_a_written_view_are_left_alone():
    def function(even):
        even += 1

    x = np.zeros(20)
    simulated(function)(x[::2])
    np.testing.assert_array_equal(x, [1, 0] * 10)


def overflowing_in_the_cheap_order():
    return [
        np.full(shape, x, "f4")
        for shape, x in (((40, 40), 1e-30), ((40, 40), 1e30), (40, 1e30))
    ]


def test_a_reordered_product_that_overflows_is_redone_as_written():
    def function(a, b, v):
        v[...] = a @ b @ v

    assert (
        simulated(function)
        .explain(*overflowing_in_the_cheap_order())
        .to_dict()["orders"]
    )
    assert_same_outcomes(
        simulated(function), function, lambda: [overflowing_in_the_cheap_order()]
    )


def test_what_does_not_compile_runs_plain_or_raises():
    def opaque(x):
        return -np.frombuffer(x.tobytes())

    x = -np.ones(9)
    with pytest.warns(tensolve.NotCompiledWarning):
        assert tensolve.jit(opaque, device="cuda-sim")(x).min() == 1
    with pytest.raises(tensolve.NotCompiledError):
        simulated(opaque)(x)


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="'cuda-sim'"):
        tensolve.jit(device="gpu")


def test_no_driver_is_an_error_but_explain_needs_none(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    monkeypatch.setattr(devices, "_opened", {})
    function = tensolve.jit(lambda x: x + 1, device="cuda")
    with pytest.raises(NoDriverError):
        function(whole(9))
    assert ".target sm_90a" in function.explain(whole(9)).source("ptx")


def test_explain_shows_the_layouts_and_the_code():
    a = whole(200, 200)
    report = simulated(lambda a: a @ a).explain(a)
    assert "left in shared memory: smem(" in str(report)
    assert "ptx_kernel" in report.source("llvm")
    assert not find_tool("nvdisasm") or "FFMA" in report.source("asm")
    assert "fma.rn.f32" in tensolve.jit(lambda a: a @ a).explain(a).source("ptx")


def test_lack_of_memory_is_an_error_that_leaks_nothing():
    outer = on_gpu(Gpu(Simulator(memory_bytes=1 << 16)), lambda x: x[:, None] * x)
    for _ in range(30):
        with pytest.raises(DeviceMemoryError):
            outer(whole(1000))
    assert outer(whole(100)).shape == (100, 100)


def test_spares_are_reused_on_their_stream_and_given_up_when_memory_is_short():
    card = Gpu(Simulator(memory_bytes=1 << 16), spare_bytes=1 << 16)

    def address(size, stream):
        return card.empty((size,), (1,), np.dtype("u1"), stream).address

    first = address(20_000, 5)
    assert address(20_001, 5) == first != address(20_000, 6)
    assert address(60_000, 5)


def test_temporaries_share_one_allocation_and_reuse_each_others_room():
    def function(x):
        for _ in range(6):
            x = x[::-1].cumsum(0).T % 7
        return x

    class Counting(Simulator):
        def allocate(self, size):
            sizes.append(size)
            return super().allocate(size)

    sizes, x = [], whole(32, 32, dtype="i8")
    shared = on_gpu(Gpu(Counting(), spare_bytes=1 << 20), function)
    for _ in range(2):
        np.testing.assert_array_equal(shared(x), function(x))
    assert sorted(sizes) == [x.nbytes, x.nbytes, 2 * x.nbytes]


def test_a_call_on_the_cpu_loads_nothing_for_gpus():
    script = (
        "import sys, numpy, tensolve; tensolve.jit(lambda x: x + 1)(numpy.ones(9));"
        "print([m for m in sys.modules if 'cuda' in m or 'ptxsim' in m or 'ml_d' in m])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert done.stdout.strip() == "[]", done.stderr
