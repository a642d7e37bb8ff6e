"""``Device`` against a mock of the driver.

Where the bindings are installed without a driver, each call is also offered to the
real function, which checks its arguments before it finds the library missing.
"""

import ctypes
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from tensolve.codegen.cuda.toolchain import assemble
from tensolve.driver import (
    Card,
    CudaError,
    DeviceMemoryError,
    Launch,
    NoDriverError,
    OldCardError,
    TensorMap,
)
from tensolve.runtime.cuda import driver as device
from tensolve.runtime.cuda.driver import Device


def bindings_without_a_driver():
    try:
        bindings = import_module("cuda.bindings.driver")
    except ImportError:
        return None
    try:
        bindings.cuDriverGetVersion()
    except RuntimeError:
        return bindings
    return None


REAL = bindings_without_a_driver()
CONTEXT, MODULE, FUNCTION, STREAM, GRAPH, NODE, READY = 11, 22, 33, 44, 55, 66, 77
ENCODE = ctypes.CFUNCTYPE(
    *(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p),
    *[ctypes.POINTER(ctypes.c_uint64)] * 2,
    *[ctypes.POINTER(ctypes.c_uint32)] * 2,
    *[ctypes.c_int] * 4,
)


class Members:
    """An enumeration with every member that is asked for."""

    def __getattr__(self, name):
        return Member(name)


class Member(str):
    """The numbers are those of ``cuda.h``."""

    name = property(str)

    def __int__(self):
        return {"NONE": 0, "UINT16": 1, "64B": 2, "128B": 2}[self.rpartition("_")[2]]


class Status(str):
    name = property(str)

    def __bool__(self):
        return self != "CUDA_SUCCESS"


class Mock:
    def __init__(self):
        self.calls, self.failures, self.contexts = [], {}, []
        self.attributes = {"MAJOR": 9, "MINOR": 0, "COUNT": 132, "OPTIN": 232448}
        self._encode = ENCODE(self.encode)
        self.results = {
            "cuDriverGetVersion": [13000],
            "cuDeviceGetCount": [1],
            "cuDeviceGet": [0],
            "cuDeviceGetName": [b"NVIDIA H100\0junk"],
            "cuDevicePrimaryCtxRetain": [CONTEXT],
            "cuModuleLoadData": [MODULE],
            "cuModuleGetFunction": [FUNCTION],
            "cuStreamIsCapturing": [0],
            "cuGraphCreate": [GRAPH],
            "cuGraphAddKernelNode": [REAL.CUgraphNode(NODE) if REAL else NODE],
            "cuGraphInstantiate": [READY],
            "cuMemAlloc": [4096],
            "cuMemGetInfo": [5, 80],
            "cuGetProcAddress": [ctypes.cast(self._encode, ctypes.c_void_p).value, 0],
        }

    def encode(self, output, element, rank, address, *rest):
        """NVIDIA documents that the output must be aligned."""
        if output % 64 or self.contexts != [CONTEXT] or "encode" in self.failures:
            return 1
        lists = [x[:rank] for x in rest[:4]]
        self.calls.append(("encode", element, address, *lists, *rest[4:]))
        ctypes.memmove(output, bytes(range(128)), 128)
        return 0

    def __getattr__(self, name):
        if name == "CUDA_KERNEL_NODE_PARAMS" and not REAL:
            return SimpleNamespace
        if name.startswith(("CU", "cuuint")):
            stand_in = Members() if name.startswith("CU") else int
            return getattr(REAL, name) if REAL else stand_in
        return lambda *arguments: self.answer(name, arguments)

    def answer(self, name, arguments):
        if REAL:
            with pytest.raises(RuntimeError, match=r"(?i)cuda"):
                getattr(REAL, name)(*arguments)
        results = self.results.get(name, [])
        if name == "cuCtxPushCurrent":
            self.contexts.append(*arguments)
        elif name == "cuCtxPopCurrent":
            self.contexts.pop()
        elif name == "cuDeviceGetAttribute":
            results = [self.attributes[arguments[0].name.rpartition("_")[2]]]
        elif not name.startswith(("cuInit", "cuDriver", "cuDevice", "cuGetProc")):
            assert self.contexts == [CONTEXT] or name == "cuGraphExecDestroy"
            if name == "cuLaunchKernel":
                pointers = (ctypes.c_void_p * 2).from_address(arguments[9])
                self.parameters = [ctypes.string_at(p, 4) for p in pointers]
            self.calls.append((name, *arguments))
        return Status(self.failures.get(name, "CUDA_SUCCESS")), *results

    def names(self):
        return [call[0] for call in self.calls]


@pytest.fixture
def api(monkeypatch):
    mock = Mock()
    monkeypatch.setattr(device, "import_module", lambda name: mock)
    monkeypatch.setattr(
        device, "assemble", lambda ptx, arch: SimpleNamespace(cubin=arch.encode())
    )
    yield mock
    assert not mock.contexts


def test_the_card_is_described(api):
    assert Device().card == Card("NVIDIA H100", (9, 0), 132, 232448)


def test_a_cubin_comes_from_the_disk_cache(api, monkeypatch):
    Device().load("some PTX")
    monkeypatch.setattr(device, "assemble", None)
    Device().load("some PTX")


def test_a_driver_for_cuda_12_compiles_the_ptx(api):
    api.results["cuDriverGetVersion"] = [12000]
    assert Device().load("older") == MODULE
    assert api.calls == [("cuModuleLoadData", b"older\0")]


def test_so_does_that_of_a_card_which_the_assembler_does_not_know(api, monkeypatch):
    api.attributes["MAJOR"] = 99
    monkeypatch.setattr(device, "assemble", assemble)
    assert Device().load("newer") == MODULE
    assert api.calls == [("cuModuleLoadData", b"newer\0")]


def test_so_does_one_that_refuses_the_cubin(api):
    api.failures["cuModuleLoadData"] = "CUDA_ERROR_INVALID_IMAGE"
    with pytest.raises(CudaError, match="INVALID_IMAGE"):
        Device().load("refused")
    assert [x[1] for x in api.calls] == [b"sm_90a", b"refused\0"]


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(NoDriverError, match="'cuda' extra"):
        Device()


@pytest.mark.skipif(not REAL, reason="needs the cuda extra and no driver")
def test_without_a_driver():
    with pytest.raises(NoDriverError, match="no NVIDIA driver"):
        Device()


def test_unusable_drivers_and_cards(api):
    with pytest.raises(NoDriverError, match="no GPU 1"):
        Device(1)
    api.attributes["MAJOR"] = 7
    with pytest.raises(OldCardError):
        Device()
    api.results["cuDriverGetVersion"] = [11080]
    with pytest.raises(NoDriverError, match=r"CUDA 11\.8"):
        Device()
    api.failures["cuInit"] = "CUDA_ERROR_NO_DEVICE"
    with pytest.raises(NoDriverError, match="CUDA_ERROR_NO_DEVICE"):
        Device()


def test_launches_look_up_a_kernel_and_raise_its_shared_memory_once(api):
    gpu = Device()
    module = gpu.load("")
    for _ in range(2):
        parameters = [b"a\0b\0", b"\0\0\0c"]
        gpu.batch([Launch(module, "k", (2, 3, 4), (5, 6, 7), parameters, 99000)])(
            STREAM
        )
    load, lookup, limit, _, launch, _, again = api.calls
    assert load == ("cuModuleLoadData", b"sm_90a")
    assert lookup == ("cuModuleGetFunction", MODULE, b"k")
    assert limit[2].name.endswith("MAX_DYNAMIC_SHARED_SIZE_BYTES") and limit[3] == 99000
    assert launch[1:10] == again[1:10] == (FUNCTION, 2, 3, 4, 5, 6, 7, 99000, STREAM)
    assert api.parameters == parameters
    gpu.unload(module)
    assert api.calls[-2:] == [("cuCtxSynchronize",), ("cuModuleUnload", MODULE)]


def two_launches(gpu):
    launch = Launch(gpu.load(""), "k", (2, 3, 4), (5, 6, 7), [b"abcd"] * 2, 99)
    return gpu.batch([launch, launch])


def test_a_batch_that_keeps_returning_becomes_a_graph_in_the_same_order(api):
    batch = two_launches(Device())
    for _ in range(5):
        batch(0)
    counts = map(api.names().count, ("cuLaunchKernel", "cuGraphLaunch"))
    assert tuple(counts) == (4, 3)
    first, second = (x[2:] for x in api.calls if x[0] == "cuGraphAddKernelNode")
    assert [list(map(int, x[0])) for x in (first, second)] == [[], [NODE]]
    node = second[2]
    assert (node.gridDimZ, node.blockDimX, node.sharedMemBytes) == (4, 5, 99)
    del batch
    assert api.calls[-1] == ("cuGraphExecDestroy", READY)


def test_a_stream_that_is_being_captured_is_refused(api):
    api.results["cuStreamIsCapturing"] = [1]
    with pytest.raises(CudaError, match="captured"):
        two_launches(Device())(STREAM)
    assert "cuLaunchKernel" not in api.names()


def test_copies_are_done_on_return_and_frees_wait(api):
    gpu, array = Device(), np.ones((2, 3))
    address = gpu.allocate(48)
    gpu.copy_in(address, array.data, STREAM)
    gpu.copy_out(array.data, address, STREAM)
    gpu.free(address)
    assert api.calls == [
        ("cuMemAlloc", 48),
        ("cuMemcpyHtoDAsync", 4096, array.tobytes(), 48, STREAM),
        ("cuStreamSynchronize", STREAM),
        ("cuMemcpyDtoHAsync", array.tobytes(), 4096, 48, STREAM),
        ("cuStreamSynchronize", STREAM),
        ("cuCtxSynchronize",),
        ("cuMemFree", 4096),
    ]


def test_empty_and_read_only_memory_never_reach_the_driver(api):
    gpu = Device()
    gpu.copy_in(gpu.allocate(0), np.zeros(0).data)
    gpu.free(0)
    with pytest.raises(TypeError, match="read-only"):
        gpu.copy_out(memoryview(b"fixed"), 4096)
    assert api.calls == []


def test_failures_are_named(api):
    api.failures["cuMemAlloc"] = "CUDA_ERROR_OUT_OF_MEMORY"
    api.failures["cuStreamSynchronize"] = "CUDA_ERROR_ILLEGAL_ADDRESS"
    with pytest.raises(DeviceMemoryError, match="spare 9 bytes: 5 of 80 free"):
        Device().allocate(9)
    with pytest.raises(CudaError, match="ILLEGAL_ADDRESS"):
        Device().synchronize()


def test_a_tensor_map_is_encoded(api):
    tensor_map = TensorMap(4096, 2, (100, 9), (208,), (32, 8), 64)
    assert Device().encode(tensor_map) == bytes(range(128))
    lists = [100, 9], [208, 0], [32, 8], [1, 1]
    assert api.calls == [("encode", 1, 4096, *lists, 0, 2, 2, 0)]
    api.failures["encode"] = True
    with pytest.raises(CudaError, match="EncodeTiled"):
        Device().encode(tensor_map)
