"""CuPy, PyTorch and JAX themselves. Each test needs its library and a real card."""

from functools import cache

import numpy as np
import pytest

import tensolve
from tensolve.driver import CudaError, DeviceMemoryError
from tensolve.runtime.cuda.driver import Device
from tests.cuda.running import whole


@cache
def has_card():
    try:
        return bool(Device())
    except CudaError:
        return False


pytestmark = pytest.mark.skipif("not has_card()", reason="needs a GPU")


@pytest.fixture(params=["cupy", "torch", "jax"])
def transfers(request):
    """How to put an array on the GPU, and how to get it back."""
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda x: library.from_numpy(x).cuda(), lambda x: x.cpu().numpy()
    if request.param == "cupy":
        return library.asarray, library.asnumpy
    return lambda x: library.device_put(x, library.devices("gpu")[0]), np.asarray


@pytest.mark.parametrize("dtype", ["f2", "f4", "i4"])
def test_results_are_of_the_callers_kind(transfers, dtype):
    def function(a, b):
        product = a @ b.T
        return product, product.T, a[::-1], product.max()

    put, get = transfers
    hosts = whole(70, 40, dtype=dtype), whole(50, 40, dtype=dtype)
    arrays = list(map(put, hosts))
    results = tensolve.jit(function)(*arrays)
    for ours, theirs in zip(results, function(*hosts), strict=True):
        assert type(ours) is type(arrays[0])
        np.testing.assert_array_equal(get(ours), theirs)


def test_work_is_ordered_on_the_current_stream():
    torch = pytest.importorskip("torch")

    @tensolve.jit
    def double(x):
        x *= 2

    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 26, dtype=torch.int32, device="cuda")
        for _ in range(20):
            x += 1
            double(x)
        assert x.unique().tolist() == [2**21 - 2]


def test_cupy_work_is_ordered_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    double = tensolve.jit(lambda x: x * 2)
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(1 << 26, "i4")
        for _ in range(20):
            x = double(x + 1)
        assert (x.min().item(), x.max().item()) == (2**21 - 2,) * 2


def test_repeated_calls_see_new_values_and_leave_earlier_results_alone(transfers):
    def function(a, b, v, scale):
        return a @ b @ v * scale, np.linalg.solve(np.eye(len(a)) * 2, a @ a)

    put, get = transfers
    compiled, kept = tensolve.jit(function), []
    for step in range(24):
        hosts = whole(90, 90) + step, whole(90, 70), whole(70)
        results = compiled(*map(put, hosts), step / 2)
        kept = [*kept[-1:], (results, function(*hosts, step / 2))]
        for ours, theirs in zip(*kept[0], strict=True):
            np.testing.assert_array_equal(get(ours), theirs.astype(get(ours).dtype))


@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "i8", "f8", "c8", "c16"])
def test_dtypes_orders_and_empty_arrays(transfers, dtype):
    put, get = transfers
    square = tensolve.jit(lambda x: x.T * x.T)
    for rows in (20, 0, 1, 20):
        x = put(whole(rows, 12, dtype=dtype))
        np.testing.assert_array_equal(get(square(x)), get(x).T * get(x).T, strict=True)


def test_tensors_that_are_more_than_their_memory_are_refused():
    torch = pytest.importorskip("torch")
    function = tensolve.jit(lambda x: x + 1)
    x = torch.ones(9, 9, dtype=torch.complex64, device="cuda")
    function(x)
    for odd in (x.conj(), x.conj().imag, x.clone().requires_grad_(), x.to_sparse()):
        with pytest.raises(tensolve.NotCompiledError):
            function(odd)
    parameter = torch.nn.Parameter(x, requires_grad=False)
    assert torch.equal(function(parameter), x + 1)


def test_lack_of_memory(transfers):
    put, _ = transfers
    with pytest.raises(DeviceMemoryError):
        tensolve.jit(lambda x: x[:, None] * x)(put(whole(1 << 20)))


def test_a_call_is_not_captured_in_a_graph():
    torch = pytest.importorskip("torch")
    function, x = tensolve.jit(lambda x: x + 1), torch.ones(9, device="cuda")
    function(x)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x += 1
        with pytest.raises(CudaError, match="captured"):
            function(x)
