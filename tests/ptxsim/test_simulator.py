"""The interpreter refuses what a real driver would."""

import numpy as np
import pytest

from tensolve.driver import Card, CudaError, DeviceMemoryError, TensorMap
from tensolve.ptxsim import MemoryFault, Simulator
from tests.ptxsim.running import kernel, run

TURING = Card("T4", (7, 5), multiprocessors=40, shared_bytes=64 * 1024)


def test_memory_is_poisoned_until_written():
    gpu, out = Simulator(), np.zeros((2, 3), np.float32)
    address = gpu.allocate(out.nbytes)
    gpu.copy_in(address + 4, np.float32([1.5, 0]).data)
    gpu.copy_out(out.data, address)
    assert address % 256 == 0
    np.testing.assert_equal(out, [[np.nan, 1.5, 0], [np.nan] * 3])


def test_copies_stay_inside_a_live_allocation():
    gpu = Simulator()
    address = gpu.allocate(8)
    for start in (address - 1, address + 1):
        with pytest.raises(MemoryFault):
            gpu.copy_in(start, memoryview(bytes(8)))
    gpu.free(address)
    for use in (
        lambda: gpu.copy_in(address, memoryview(b"0")),
        lambda: gpu.free(address),
    ):
        with pytest.raises(MemoryFault):
            use()


def test_memory_runs_out_and_comes_back():
    gpu = Simulator(memory_bytes=100)
    address = gpu.allocate(60)
    with pytest.raises(DeviceMemoryError, match="40 of 100 free"):
        gpu.allocate(41)
    gpu.free(address)
    assert gpu.allocate(100)
    assert gpu.allocate(0) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "other"}, "no kernel"),
        ({"grid": 0}, "grid"),
        ({"grid": (65535, 65535)}, "at most"),
        ({"block": 64}, "needs blocks"),
        ({"shared": 227 * 1024}, "shared memory"),
        ({"driver": Simulator(TURING)}, "does not run on T4"),
    ],
)
def test_a_wrong_launch_is_refused(change, message):
    ptx = kernel(".shared .b32 x; st.shared.u32 [x], 1;")
    with pytest.raises(CudaError, match=message):
        run(ptx.replace(")\n{", ") .reqntid 32\n{"), np.zeros(1), **change)


def test_parameters_have_their_exact_size():
    with pytest.raises(CudaError, match=r"takes \[8\] bytes, not \[4\]"):
        run(kernel(""), np.int32(0))


def test_an_older_card_runs_portable_code_but_has_no_tensor_maps():
    gpu, out = Simulator(TURING), np.zeros(32, np.int32)
    run(kernel("st.u32 [%e0], %t;", target="sm_75"), out, driver=gpu)
    assert out.tolist() == list(range(32))
    with pytest.raises(CudaError, match="no tensor maps"):
        gpu.encode(TensorMap(256, 4, (8,), (), (4,)))


def test_each_module_has_its_own_variables_until_unloaded():
    ptx = kernel(
        "atom.add.u32 %r0, [n], 1; st.u32 [%a0], %r0;", 1, ".global .u32 n = 5;"
    )
    gpu, seen = Simulator(memory_bytes=12), []
    address, first, second = gpu.allocate(4), gpu.load(ptx), gpu.load(ptx)
    for module in (first, first, second):
        out = np.zeros(1, np.int32)
        gpu.launch(
            module, "kernel", (1, 1, 1), (1, 1, 1), [np.uint64(address).tobytes()]
        )
        gpu.copy_out(out.data, address)
        seen += out.tolist()
    assert seen == [5, 6, 5]
    gpu.unload(first)
    assert gpu.allocate(4)
