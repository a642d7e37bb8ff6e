"""Functions on simulated cards, with every kernel also put through the assembler."""

from dataclasses import replace

import numpy as np
import pytest

from tensolve.codegen.cuda.toolchain import assemble, compile_ptx, find_tool
from tensolve.driver import Card
from tensolve.ptxsim import Simulator
from tensolve.runtime.cuda import gpu
from tensolve.runtime.cuda.executor import compile_for
from tensolve.runtime.cuda.gpu import Gpu

TURING = Card("a small Turing card", (7, 5), multiprocessors=1, shared_bytes=64 * 1024)


def on_turing(function, widest_swizzle=128):
    card = Gpu(Simulator(TURING))
    card.target = replace(card.target, widest_swizzle=widest_swizzle)
    return on_gpu(card, function)


def on_gpu(card, function):
    return compile_for(card, function)


@pytest.fixture
def assembled(monkeypatch, tmp_path):
    """The PTX compiled during a test, none of which may spill or be repaired."""
    modules = []

    def checked(ir, arch):
        modules.append(compile_ptx(ir, arch))
        if find_tool("ptxas"):
            result = assemble(modules[-1], arch)
            assert (result.spilled_bytes, result.notes) == (0, ())
        return modules[-1]

    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(gpu, "compile_ptx", checked)
    return modules


def whole(*shape, dtype="f4"):
    """Small whole numbers, whose sums are exact in any order."""
    low = 0 if np.dtype(dtype).kind in "bu" else -3
    return np.random.default_rng([7, *shape]).integers(low, 4, shape).astype(dtype)
