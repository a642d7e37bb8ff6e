"""What ptxas makes of each kind of kernel, at the sizes that fill its registers."""

import re

import numpy as np
import pytest

import tensolve
from tensolve.codegen.cuda.toolchain import assemble, disassemble, find_tool
from tests.codegen.cuda.hopper.harness import softmax

pytestmark = pytest.mark.skipif(
    not (find_tool("ptxas") and find_tool("nvdisasm")), reason="needs the cuda extra"
)

N = 4096


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.79788 * (x + 0.044715 * x**3)))


def attention(q, k, v, mask):
    return softmax(q @ k.T / 8 + mask) @ v


CASES = {
    "smallest": (lambda a, b: a @ b, 64, (16, 16), (16, 16)),
    "gelu": (lambda a, b, c: gelu(a @ b + c), 256, (N, N), (N, N), N),
    "unaligned": (
        lambda a, b, c: a @ b.T * c + c.T,
        256,
        *[(N - 1, 64)] * 2,
        (N - 1,) * 2,
    ),
    "reduction": (lambda a, b, c: (a @ b * c).sum(-1), 256, (N, N), (N, 512), (N, 512)),
    "narrow hidden layer": (
        lambda x, a, b: gelu(x @ a) @ b,
        *(256, (4 * N, N), (N, 128), (128, N)),
    ),
    "attention": (attention, 128, *[(N - 1, 128)] * 3, (N - 1, N - 1)),
    "widest attention": (attention, 256, *[(N, 256)] * 3, (N, N)),
}


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_assembles_cleanly(name):
    function, width, *shapes = CASES[name]
    jitted = tensolve.jit(function, device="cuda-sim", reorder=False)
    ptx = jitted.explain(*(np.empty(x, np.float16) for x in shapes)).source("ptx")
    assembled = assemble(ptx, "sm_90a")
    assert (assembled.spilled_bytes, assembled.notes) == (0, ())
    # setmaxnreg would wait for ever for registers that the block does not have.
    assert set(assembled.registers.values()) == {168}
    sass = disassemble(assembled.cubin)
    for instruction in f"HGMMA.64x{width}x16.F32", "UTMALDG", "USETMAXREG":
        assert instruction in sass
    assert not re.search(r"\b(LDL|STL)\b", sass)
